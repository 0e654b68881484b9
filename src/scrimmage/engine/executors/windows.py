"""What Windows has in place of process groups and signals."""

import ctypes
import sys

# The exit statuses that Task Manager and taskkill, os.kill, PowerShell and a closed console leave.
KILLED = (1, 9, 15, 0xFFFFFFFF, 0xC000013A) if sys.platform == "win32" else ()
_LIMITS, _KILL_ON_CLOSE = 9, 0x2000


class ProcessTree:
    """A job object: the process and all that it starts from now on end when this is closed, or its maker dies."""

    def __init__(self, process: int = -1) -> None:
        """Takes the process's handle; -1 is this one's. It does nothing on other systems."""
        self._job = None
        if sys.platform == "win32":
            kernel = ctypes.WinDLL("kernel32")
            kernel.CreateJobObjectW.restype = ctypes.c_void_p
            self._job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
            limits = (ctypes.c_uint32 * 36)(0, 0, 0, 0, _KILL_ON_CLOSE)  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
            kernel.SetInformationJobObject(self._job, _LIMITS, limits, ctypes.sizeof(limits))
            kernel.AssignProcessToJobObject(self._job, ctypes.c_void_p(process))

    def close(self) -> None:
        job, self._job = self._job, None
        if sys.platform == "win32" and job:
            ctypes.WinDLL("kernel32").CloseHandle(job)
