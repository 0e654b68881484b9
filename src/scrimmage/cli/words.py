"""What all commands share: reading their words, and the form of their results."""

import os
import re
from argparse import Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

from scrimmage.core.errors import InputError
from scrimmage.core.literals import TABLES, has_dotted_thousands, literal, number, split_at_commas

AGENT = "a run folder, RUN:latest, an exported file, builtin:NAME, bot:NAME or file.py:my_bot"
FORCE = "replace a file that this command did not write"


class Outcome(NamedTuple):
    data: Any  # None if the command has done its own talking
    text: str
    status: int = 0


def whole_number(text: str) -> int:
    if has_dotted_thousands(text) or (found := number(text)) % 1 != 0:
        raise ValueError
    return int(found)


def real_number(text: str) -> float:
    return float(number(text))


# argparse shows these in its messages.
whole_number.__name__ = "whole number"
real_number.__name__ = "number"


def is_setting(word: str) -> bool:
    """Where a path may stand too, which can hold an = as a sweep's folders do."""
    return bool(re.match(r"[\w.-]+=", word)) and not os.path.exists(word)


def _pairs(words: list[str]) -> Iterator[tuple[str, str]]:
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key:
            hint = f" Did you mean env={word}?" if re.search(r":|-v\d+$", word) else ""
            hint = f" A recipe comes first: {word} algorithm=NAME" if word.endswith(".toml") else hint
            raise InputError(f"{word!r} is not a setting. Write KEY=VALUE, with no spaces around the =.{hint}")
        yield key, text


def _value(key: str, text: str) -> Any:
    return literal(text) if key.replace("-", "_").startswith(TABLES) else text


def settings_in(words: list[str]) -> dict[str, Any]:
    return {key: _value(key, text) for key, text in _pairs(words)}


def grid_in(words: list[str]) -> dict[str, list[Any]]:
    return {key: [_value(key, own) for own in _alternatives(text)] for key, text in _pairs(words)}


def _alternatives(text: str) -> list[str]:
    if found := re.search(r"(?<![\d.])\d{1,3},0\d\d(?![\d.])", text):
        raise InputError(f"{found[0]} could be one number or two. In a sweep commas part values, so leave it out.")
    return split_at_commas(text)


def _amount(text: str) -> int | float | str:
    try:
        return number(text)
    except ValueError:
        return text  # which the flag's own check names


def flags_in(arguments: Namespace) -> dict[str, Any]:
    others = "command", "subject", "settings", "json", "output"
    flags = {key: value for key, value in vars(arguments).items() if key not in others}
    if words := flags.get("resources"):
        flags["resources"] = {}
        for kind, _, amounts in (word.partition(":") for word in words):
            flags["resources"][kind] = {name: _amount(text) for name, text in _pairs(amounts.split(","))}
    return flags
