"""The shortest command that trains a run's settings again."""

import json
from collections.abc import Sequence
from typing import Any

from scrimmage.core.arguments import PYTHON, decode, source
from scrimmage.core.literals import TABLES, Unquoted, literal
from scrimmage.core.typed import merge
from scrimmage.core.wrappers import WRAPPER_SETTINGS
from scrimmage.recipes import code, files
from scrimmage.recipes.catalogue import RECIPES
from scrimmage.reporting.text import shell_line


def command(settings: dict[str, Any], withheld: Sequence[str] = ()) -> str:
    """The reader has to fill in the `withheld` keys."""
    settings = merge(settings, dict.fromkeys(withheld, "VALUE"))
    algorithm = settings["algorithm"]
    if code.is_code(algorithm):  # whose defaults cannot be known without importing it
        options = [[algorithm, *_words(settings, {"algorithm": algorithm})]]
    else:
        recipes = {name: files.as_stored(files.read(name)) for name in RECIPES}
        options = [
            [name, *_words(settings, usual)]
            for name, usual in recipes.items()
            if usual["algorithm"] == algorithm and usual["env_args"].keys() <= settings["env_args"].keys()
        ]
    return shell_line("scrimmage", "train", *min(options, key=len, default=[algorithm]))


def _words(settings: dict[str, Any], usual: dict[str, Any]) -> list[str]:
    ours = dict(sorted(flattened(settings).items(), key=_order))
    theirs = flattened(usual)
    return [f"{key}={typed(key, value)}" for key, value in ours.items() if key not in theirs or theirs[key] != value]


def _order(item: tuple[str, Any]) -> str:
    """The environment first, with its arguments as they were given."""
    return "" if item[0] == "env" else " " if item[0].startswith("env_args.") else item[0]


def flattened(settings: dict[str, Any]) -> dict[str, Any]:
    """With a dotted key for each argument of the environment and the encoder."""
    flat = {key: value for key, value in settings.items() if key not in TABLES}
    return flat | {f"{table}.{key}": value for table in TABLES for key, value in settings.get(table, {}).items()}


def typed(key: str, value: Any) -> str:
    """A value as it is written on the command line."""
    if key.startswith(TABLES):
        value = decode(value)
        if type(value) is str and type(literal(value)) is str and literal(value) == value:
            return value
        text = json.dumps(value, ensure_ascii=False) if type(value) is str else source(value)
        is_typable = not isinstance(found := literal(text), Unquoted) and type(found) is type(value)
        return text if is_typable or isinstance(value, float) else json.dumps({PYTHON: text})
    if isinstance(value, list) and key in WRAPPER_SETTINGS:
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, list):
        return "[" + ",".join(map(str, value)) + "]"
    return "auto" if value is None else value if isinstance(value, str) else json.dumps(value)
