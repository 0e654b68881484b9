"""Small pieces of text that several views share."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from typing import Any


def printable(text: object) -> str:
    """Users' text, without characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def one_line(text: object) -> str:
    """For a name, which must not pass for a line of ours."""
    return printable(text).replace("\n", "\\n")


def columns(rows: Sequence[Sequence[Any]]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows)


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def shell_line(*words: str) -> str:
    """A command, quoted for this system's shell. On Windows that is for both cmd and PowerShell."""
    if os.name != "nt":
        return shlex.join(words)
    quoted = (subprocess.list2cmdline([f"{word} "]) if re.search(r"[^\w=.:/\\+-]|^$", word) else word for word in words)
    return " ".join(re.sub(r'(\\*) "\Z', r'\1\1"', word) for word in quoted)  # the space had it quoted


def amount(value: float) -> str:
    """A score, to four figures or in full."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:,.4g}"
