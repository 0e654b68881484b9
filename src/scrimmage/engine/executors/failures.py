"""Why an attempt at a job came to nothing, and when to stop trying."""

import traceback
from pathlib import Path
from typing import Literal, Self

import msgspec

from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.core.jobs import Job

Cause = Literal["input", "stated", "raised", "crashed", "hung", "killed"]

# A fault of the job's own gets three tries. A kill may have been the system's answer to its appetite
# for memory, so it counts a little. Errors of ours are not tried again.
MOST_STRIKES = 30
STRIKES: dict[Cause, int] = {
    "input": 30, "stated": 30, "raised": 10, "crashed": 10, "hung": 10, "killed": 2,
}  # fmt: skip
_PACKAGE = str(Path(__file__).parents[2])


class Failure(msgspec.Struct, frozen=True):
    cause: Cause
    text: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if isinstance(error, ScrimmageError):
            return cls("input" if isinstance(error, InputError) else "stated", str(error))
        report = traceback.TracebackException.from_exception(error)
        ours = [index for index, frame in enumerate(report.stack) if frame.filename.startswith(_PACKAGE)]
        if ours and ours[-1] + 1 < len(report.stack):
            del report.stack[: ours[-1] + 1]  # what is left is the environment's own traceback
        notes = report.__notes__ or []
        report.__notes__ = None  # first, so that the last line is the error
        return cls("raised", "\n".join([*notes, "".join(report.format()).rstrip()]))

    @classmethod
    def hang(cls, patience: float) -> Self:
        return cls("hung", f"Its worker hung for {patience:g} s. If it is only slow, raise --patience.")

    def final(self, job: Job) -> ScrimmageError:
        if self.cause == "input":
            return InputError(self.text)
        if self.cause == "stated":
            return ScrimmageError(f"In {job}: {self.text}")
        return ScrimmageError(f"{str(job).capitalize()} keeps failing. The last time:\n{self.text}")

    def brief(self) -> str:
        return self.text.splitlines()[-1]
