"""From the name of an OpenSpiel game, and its parameters, to the game."""

import re
from collections.abc import Mapping
from typing import Any

from scrimmage.core.errors import InputError, require_extra, suggestion
from scrimmage.core.literals import FLAGS, number

PREFIX = "open_spiel/"
MOST_NAME = 2000  # characters


def load(name: str, arguments: Mapping[str, Any]) -> Any:
    """`arguments` are parameters, as those in the name's brackets are."""
    require_extra(name, "open-spiel", "pyspiel")
    import pyspiel

    text = re.sub(r"\s*([(),=])\s*", r"\1", name.removeprefix(PREFIX).strip())
    kinds = {kind.short_name: kind for kind in pyspiel.registered_games()}
    if (short := text.partition("(")[0]) not in kinds:
        raise InputError(f"OpenSpiel has no game {short!r:.80}.{suggestion(short, kinds)}")
    if len(text) > MOST_NAME or text.count("(") != text.count(")") or ("(" in text and not text.endswith(")")):
        raise InputError(f"Write an OpenSpiel game as {PREFIX}hex(board_size=7), in at most {MOST_NAME} characters.")
    if re.search(r"(file|path|root)\w*['\"]?[=:]", f"{text} {arguments}"):
        raise InputError(f"{name} would read a file, which a run could not keep. Choose a game that needs none.")
    try:
        given = pyspiel.game_parameters_from_string(text) | dict(arguments)
        known = kinds[given.pop("name")].parameter_specification
        if unknown := given.keys() - known.keys():
            hint = suggestion(min(unknown), known) or f" It has {', '.join(known) or 'none'}."
            raise InputError(f"{PREFIX}{short} has no parameter {min(unknown)}.{hint}")
        return pyspiel.load_game(short, {key: _as_wanted(key, value, known[key]) for key, value in given.items()})
    except (pyspiel.SpielError, TypeError) as error:
        raise InputError(f"OpenSpiel cannot make {text}: {str(error).splitlines()[0]:.300}") from None


def _as_wanted(key: str, value: Any, default: Any) -> Any:
    kind = type(default)
    if kind is dict:
        return {"name": value} if isinstance(value, str) else value
    try:
        if kind is bool:
            return FLAGS[str(value).lower()]
        if kind is int and number(str(value)) % 1:
            raise ValueError
        return str(value) if kind is str else kind(number(str(value)))
    except (KeyError, ValueError):
        raise InputError(f"The parameter {key} is {value!r:.80}, but must be like {default!r}.") from None
