"""The entry point: exit statuses, and keeping standard output for the result alone."""

import contextlib
import logging
import os
import sys
from typing import NoReturn

from scrimmage.cli import parser
from scrimmage.core.computer import ONE_THREAD, spare_the_collector
from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.reporting.text import printable


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print("warning:", printable(record.getMessage()), file=sys.stderr)  # which the dashboard may have replaced


def main() -> NoReturn:
    try:
        status = _run(sys.argv[1:])
    except ScrimmageError as error:
        print("error:", printable("\n".join([str(error), *getattr(error, "__notes__", [])])), file=sys.stderr)
        status = 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as error:
        print("Interrupted.", *map(printable, getattr(error, "__notes__", [])), file=sys.stderr)
        status = 130
    sys.exit(status)


def _run(words: list[str]) -> int:
    arguments = parser.parse(words)
    # From here on, whatever anything prints, in Python or in C, goes to standard error.
    arguments.output = output = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    os.environ.update(ONE_THREAD)
    spare_the_collector()
    log = logging.getLogger("scrimmage")
    log.addHandler(_Warnings())
    log.propagate = False

    import msgspec

    from scrimmage.cli.commands import COMMANDS

    outcome = COMMANDS[arguments.command](arguments)
    with contextlib.suppress(BrokenPipeError), output:
        if outcome.data is not None:
            text = msgspec.json.encode(outcome.data).decode() if arguments.json else printable(outcome.text)
            print(text, file=output)
    return outcome.status
