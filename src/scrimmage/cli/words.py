"""What all commands share: reading their words, and the form of their results."""

import re
from argparse import Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

from scrimmage.core.errors import InputError
from scrimmage.core.literals import literal

AGENT = "a run folder, RUN:latest, an exported file, builtin:NAME or bot:NAME"
FORCE = "replace a file that this command did not write"


class Outcome(NamedTuple):
    data: Any  # None if the command has done its own talking
    text: str
    status: int = 0


def whole_number(text: str) -> int:
    if not float(text).is_integer():
        raise ValueError
    return int(float(text))


whole_number.__name__ = "whole number"  # argparse shows this in its message


def _pairs(words: list[str]) -> Iterator[tuple[str, str]]:
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key:
            hint = f" Did you mean env={word}?" if re.search(r":|-v\d+$", word) else ""
            hint = f" A recipe comes first: {word} algorithm=NAME" if word.endswith(".toml") else hint
            raise InputError(f"{word!r} is not a setting. Write KEY=VALUE, with no spaces around the =.{hint}")
        yield key, text


def _value(key: str, text: str) -> Any:
    return literal(text) if key.startswith(("env_args", "env-args")) else text


def settings_in(words: list[str]) -> dict[str, Any]:
    return {key: _value(key, text) for key, text in _pairs(words)}


def grid_in(words: list[str]) -> dict[str, list[Any]]:
    return {key: [_value(key, own) for own in _alternatives(text)] for key, text in _pairs(words)}


def _alternatives(text: str) -> list[str]:
    """Splits at the commas that are outside brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r"\"[^\"]*\"|'[^']*'|.", text, re.DOTALL):
        depth += (token in "[({") - (token in "])}")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def flags_in(arguments: Namespace) -> dict[str, Any]:
    others = "command", "subject", "settings", "json", "output"
    flags = {key: value for key, value in vars(arguments).items() if key not in others}
    if words := flags.get("resources"):
        flags["resources"] = {}
        for kind, _, amounts in (word.partition(":") for word in words):
            flags["resources"][kind] = {name: literal(text) for name, text in settings_in(amounts.split(",")).items()}
    return flags
