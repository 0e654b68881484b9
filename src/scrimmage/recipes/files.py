"""Reading recipes from TOML, however an editor saved them, and writing settings back as TOML."""

import glob
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import msgspec.inspect
import tomlkit

from scrimmage.core import typed
from scrimmage.core.arguments import PYTHON
from scrimmage.core.errors import InputError, suggestion
from scrimmage.core.formats import RECORD
from scrimmage.core.literals import decimal
from scrimmage.core.settings import Settings
from scrimmage.core.text import text_of
from scrimmage.core.wrappers import WRAPPER_SETTINGS, renamed
from scrimmage.recipes import code, imports
from scrimmage.recipes.catalogue import ALGORITHMS, RECIPES
from scrimmage.recipes.parameters import parameters_of
from scrimmage.reporting.text import shell_line

MOST_BYTES = 2**23
_ESCAPES = {"\n": "a line break", "\t": "a tab", "\r": "a carriage return", "\b": "a backspace", "\f": "a form feed"}
_BACKSLASH = "Put a path with backslashes in 'single quotes'."
# What is likely wrong with a line, which is followed here by the parser's message.
_CAUSES = [
    (r"\x00", "It is not text. Save it as UTF-8."),
    (r"\A\s*```", "That line belongs to Markdown. Delete it, and the one at the end."),
    (r"\A[^#\n]*[\u00a0\u2000-\u200d\u202f\u3000]", "It has an unusual space, as web pages do. Type a plain one."),
    (r"Cannot (overwrite|declare)|Duplicate", "That is given twice."),
    (r"[“”‘’„]", 'Text goes in straight "quotes".'),  # noqa: RUF001
    (r'\A[^#\n]*"[^"\n]*\\', _BACKSLASH),
    (r"\A\s*(//|;)", "A comment begins with #."),
    (r"\A\s*[\w.-]+\s*:", "Write name = value, with = in place of the colon."),
    (r"=\s*(#.*)?\n", "The value is missing."),
    (r"[=\[,]\s*(True|False|TRUE|FALSE|[Yy]es|[Nn]o|[Oo]n|[Oo]ff)\b", "A flag is true or false, in lower case."),
    (
        r"[=\[,]\s*(None|none|null)\b",
        'TOML has no None. Write "auto" for a setting, and {"$python" = "None"} in env_args.',
    ),
    (r"=\s*\(", "A list goes in [square brackets]."),
    (r"=\s*[+-]?[\d.]+[ ,]+\d", "A number has no commas or spaces, and a list goes in [square brackets]."),
    (r"[=\[,]\s*[+-]?(\.\d|\d+\.(?!\d)|0\d)", "A number has a digit on each side of its point, and no 0 in front."),
    (r"=\s*[+-]?\d[\d.]*[^\d\s.#eE_]|=\s*\d+(\.\d+){2}", "A number is digits alone, such as 1_000_000 or 1e6."),
    (r"\{.*:", "A table is written {name = value}."),
    (r"[=\[,]\s*[A-Za-z/~]", 'Text goes in "quotes".'),
    (r"Unclosed|Unterminated|end of document|Illegal character", "A quote or a bracket is not closed."),
    (r"", "Each line is name = value."),
]
_USUAL, _OWN = "The usual settings", "The algorithm"
# The headings of a written recipe, and the order of the settings under each. Any other name is the algorithm's own.
_GROUPS = {
    _USUAL: "algorithm env env_args steps seed hidden learning_rate gamma envs horizon minibatch entropy "
    "updates_per_step simulations play_simulations pairs trial_episodes nudge",
    _OWN: "",
    "Network": "activation layer_norm residual critic_hidden central_critic encoder encoder_args image_features "
    "frames inputs lstm bptt normalize_observations",
    "Environment": "wrappers curriculum mask only_actions episode_cap keep_normalizers keep_games",
    "Evaluation": "target plateau eval_every eval_episodes eval_against acting eval_env eval_env_args eval_wrappers",
    "Exploration": "epsilon_start epsilon_end epsilon_steps epsilon_decay explore_hold explore_weights explore_from "
    "explore_to explore temperature top_p pink_noise",
    "Replay": "replay learning_starts priority importance hindsight",
    "Success memory": "success_reward success_return success_function success_window success_replay success_share",
    "Several agents and self-play": "policies populations opponent opening champion_seeds champion_share "
    "mixing averaged magnet league_size league_every league_share",
    "Imitation": "expert imitation imitation_steps expert_plays imitation_weight offline_steps data "
    "data_share logs log_games conservative conservative_steps",
    "Starting from another run": "init fork replay_from",
    "Jobs and their schedule": "lanes lag schedule staleness compute whole_lives life_cap",
}


def read(recipe: str | os.PathLike[str]) -> dict[str, Any]:
    name = os.fspath(recipe)
    if name in RECIPES:
        return typed.merge(tomllib.loads(RECIPES[name].read_text("utf-8")))
    if imports.file_of(name):
        return {"algorithm": code.anchored(name)}
    if name.endswith(".py"):
        raise InputError(f"Say what the file holds: {name}:CLASS for an algorithm, or ppo env={name}:NAME.")
    path = Path(name).expanduser()
    if os.path.isdir(path) and os.path.exists(path / RECORD):
        raise InputError(f"{name} is a run, not a recipe. Carry it on with: {shell_line('scrimmage', 'resume', name)}")
    if not os.path.exists(path) or os.path.isdir(path):
        hint = suggestion(name, [*RECIPES, *glob.glob("*.toml")])
        hint = hint or f" The built-in ones are {', '.join(RECIPES)}; for an id, use ppo env=ID."
        raise InputError(f"{name} is neither a built-in recipe nor a file.{hint}")
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise InputError(f"{name} is larger than {MOST_BYTES // 2**20} MB, so it cannot be a recipe.")
    values = from_text(text := text_of(data), name)
    for key in code.CODE_SETTINGS:
        if isinstance(value := values.get(key), str):
            values[key] = code.anchored(value, path.parent)
    for key in values.keys() & WRAPPER_SETTINGS:
        if values[key] != "auto":
            values[key] = renamed(typed.wrappers_in(values[key]), lambda own: code.anchored(own, path.parent))
    if complaints := [*_misplaced(text, values), *_escaped(values)]:
        raise InputError(f"In {name}: {' '.join(complaints)}")
    return _completed(values)


def _completed(values: dict[str, Any]) -> dict[str, Any]:
    """A file with all that `write` lists counts as having every setting, which exempts it from refusals."""
    if kind := ALGORITHMS.get(str(values.get("algorithm"))):
        fields = typed.fields(kind.Settings)
        fixed = {name: getattr(kind.Settings, name) for name, field in fields.items() if _is_fixed(field)}
        if values.keys() | fixed.keys() == fields.keys():
            return fixed | values
    return values


def from_text(text: str, name: str) -> dict[str, Any]:
    try:
        return typed.merge(tomllib.loads(text, parse_float=decimal))
    except RecursionError:
        raise InputError(f"{name} is nested too deeply.") from None
    except InputError:
        raise
    except ValueError as error:
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
        cause = next((cause for pattern, cause in _CAUSES if re.search(pattern, f"{line:.200}\n{error}")), "")
        raise InputError(f"{name} is not valid TOML: {error!s:.200}:\n  {line.strip():.100}\n{cause}".strip()) from None


def _misplaced(text: str, values: Mapping[str, Any]) -> list[str]:
    """All that follows [env_args] belongs to it, though a setting that was added at the end was not meant to."""
    given = values.get("env_args")
    if not isinstance(given, Mapping) or not re.search(r"^\s*\[\s*env[_-]args\s*\]", text, re.MULTILINE):
        return []
    kind = ALGORITHMS.get(str(values.get("algorithm", "ppo")))
    names = [name for name in given if name in typed.fields(kind.Settings if kind else Settings) and name not in values]
    taken = parameters_of(values.get("env"), code.named_in(values)) if names else {}
    return [
        f"{name} stands below [env_args], but the environment names no such argument. The setting {name} goes above "
        f"that line. For an argument, write env_args.{name} = ... in place of the table."
        for name in names
        if name not in taken
    ]


def _escaped(values: Mapping[str, Any], within: str = "") -> Iterator[str]:
    """A backslash in "double quotes" turns data\\new into data, a line break and ew."""
    for key, value in values.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, Mapping):
                yield from _escaped(item, f"{within}{key}.")
            elif isinstance(item, str) and (not within or _is_path(key, item)):
                found = " and ".join(name for own, name in _ESCAPES.items() if own in item)
                yield from [f"{within}{key} holds {found}. {_BACKSLASH}"] * bool(found)


def _is_path(key: str, text: str) -> bool:
    return bool(re.search(r"path|file|dir|folder", key, re.I) or re.search(r"^\w:|\w\.[A-Za-z]\w{0,4}\Z", text))


def parse(values: Mapping[str, Any], known: code.Code | None = None) -> Settings:
    kind = code.find_algorithm(algorithm := values.get("algorithm", "ppo"), known or {}).Settings
    for owner, other in ALGORITHMS.items():
        if foreign := [name for name in values if name in typed.fields(other.Settings).keys() - typed.fields(kind)]:
            raise InputError(f"Unknown setting {foreign[0]}. It belongs to {owner}, but the algorithm is {algorithm}.")
    settings: Settings = typed.parse(kind, values)
    return settings


def as_stored(values: Mapping[str, Any], known: code.Code | None = None) -> dict[str, Any]:
    """Every setting, as it would be read back from a run's record."""
    return json.loads(json.dumps(msgspec.to_builtins(parse(values, known))))


def summary(name: str) -> str:
    """A built-in recipe's opening comment."""
    return RECIPES[name].read_text("utf-8").splitlines()[0].removeprefix("# ")


def write(settings: Settings) -> str:
    """A recipe that explains every setting that can vary, in groups, and reads back as the same settings."""
    fields = {name: field for name, field in typed.fields(type(settings)).items() if not _is_fixed(field)}
    groups = {heading: [name for name in names.split() if name in fields] for heading, names in _GROUPS.items()}
    groups[_OWN] = [name for name in fields if not any(name in names for names in groups.values())]
    lines = []
    for heading, names in groups.items():
        lines += [f"# ---- {heading} ".ljust(80, "-"), ""] * bool(names)
        for name in names:
            value = getattr(settings, name)
            description = " ".join(fields[name].description.split())
            lines += [f"# {description}"] * bool(description)
            lines += [f"{name} = {_item('auto' if value is None else value).as_string()}", ""]
    return "\n".join(lines)


def _is_fixed(field: typed.Field) -> bool:
    """Whether its type allows one value only."""
    if field.optional:
        return False
    if isinstance(kind := field.type, msgspec.inspect.LiteralType):
        return len(kind.values) == 1
    if isinstance(kind, msgspec.inspect.IntType | msgspec.inspect.FloatType):
        return kind.ge is not None and kind.ge == kind.le
    return False


def _item(value: Any) -> Any:
    """Tables are inline, which keeps the order of their keys."""
    if value is None:
        return _item({PYTHON: "None"})
    if isinstance(value, dict):
        (table := tomlkit.inline_table()).update({key: _item(item) for key, item in value.items()})
        return table
    if isinstance(value, list | tuple):
        (array := tomlkit.array()).extend(map(_item, value))
        return array
    return tomlkit.item(value)
