"""Drawing without a screen. Libraries read how to draw from environment variables."""

import contextlib
import ctypes.util
import os
import sys
from collections.abc import Iterator, Mapping

OPENGL_CURE = "On Linux without a screen, MuJoCo draws with OSMesa: apt install libosmesa6."


@contextlib.contextmanager
def variables(defaults: Mapping[str, str]) -> Iterator[None]:
    """Sets those that the user has not, for a while."""
    new = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(new)
    try:
        yield
    finally:
        for name in new:
            os.environ.pop(name, None)


def without_screen() -> contextlib.AbstractContextManager[None]:
    """For pygame and MuJoCo."""
    defaults = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        found = [name.lower() for name in ("OSMesa", "EGL") if ctypes.util.find_library(name)]
        defaults["MUJOCO_GL"] = found[0] if found else "disable"
    return variables(defaults)
