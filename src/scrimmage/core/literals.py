"""Values as people type them. The command line imports this, so it needs nothing heavy."""

import ast
import contextlib
import re
import tomllib
import warnings
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
TABLES = "env_args", "eval_env_args", "encoder_args", "curriculum"  # the settings whose values are any literals
MOST_CHARACTERS = 2**23
_NAMES = {"true": True, "false": False, "null": None, "None": None, "inf": float("inf"), "nan": float("nan")}
_POWERS = {"": 0, "k": 3, "K": 3, "m": 6, "M": 6, "B": 9, "G": 9}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(([,' \u00a0\u202f])\d{3}(\2\d{3})*|(\.\d{3}){2,})", re.ASCII)
_DECIMAL = re.compile(r"[+-]?(\d[\d_]{0,40}\.?\d{0,40}|\.\d{1,40})([eE][+-]?\d{1,3})?", re.ASCII)


class Unquoted(str):
    """Text that was typed without quotes. What it means may depend on what it is for."""

    readings: dict[type, Any]  # for a parameter of each type
    usual: type | None  # the type to read it as where that is not known. Without one it is ambiguous


def _unquoted(text: str, readings: dict[type, Any], usual: type | None) -> Unquoted:
    found = Unquoted(text)
    found.readings = readings
    found.usual = usual
    return found


def number(text: str) -> int | float:
    """Raises ValueError unless it is a number, perhaps with its thousands parted, or a k or an M for them."""
    text = text.strip().replace("\u2212", "-")
    if _GROUPED.fullmatch(text):
        return int(re.sub(r"[^\d+-]", "", text))
    suffix = text[-1:] if text[-1:] in _POWERS else ""
    if not _DECIMAL.fullmatch(digits := text.removesuffix(suffix).rstrip()):
        raise ValueError(text)
    exact = Decimal(digits.replace("_", "")).scaleb(_POWERS[suffix])
    is_whole = exact == exact.to_integral_value() and (suffix or not re.search("[.eE]", digits))
    return int(exact) if is_whole else float(exact)


def split_at_commas(text: str) -> list[str]:
    """At those that are outside brackets and quotes."""
    parts = [""]
    depth = 0
    for token in re.findall(r"\"[^\"]*\"|'[^']*'|.", text, re.DOTALL):
        depth += (token in "[({") - (token in "])}")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def has_dotted_thousands(text: str) -> bool:
    """100.000 is a hundred in some countries, and a hundred thousand in others."""
    return bool(re.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}", text.strip()))


def literal(text: str) -> Any:
    """What a Python, JSON or TOML literal means, or else the text. Where that is not sure, it is an `Unquoted`."""
    word = text.strip()
    if word.lower() in ("true", "false") or word in _NAMES:
        return _NAMES.get(word, word.lower() == "true")
    if word.lower() in FLAGS:
        return _unquoted(text, {bool: FLAGS[word.lower()], str: text}, None)
    if word.lower() in ("none", "null"):
        return _unquoted(text, {str: text, type(None): None}, None)
    with contextlib.suppress(ValueError):
        return _number(text, word, number(word))
    if re.fullmatch(r"'[^']*'", word):  # as in TOML, where a backslash is itself
        return word[1:-1]
    if word.startswith(("[", "(", "{", '"', "'")) or re.fullmatch(r"[+-]?(inf|0[xob]\w+)", word):
        for parse in (evaluate, lambda own: tomllib.loads(f"value = {own}")["value"]):
            with contextlib.suppress(ValueError, RecursionError):
                return parse(word)
        return _unquoted(text, {str: text}, None)
    if re.fullmatch(r"[+-]?[\d.]+(, ?[+-]?[\d.]+)+", word):
        with contextlib.suppress(ValueError):
            return _unquoted(text, {str: text, tuple: (items := evaluate(word)), list: list(items)}, None)
        return _unquoted(text, {str: text}, None)
    return text


def _number(text: str, word: str, value: int | float) -> Any:
    readings: dict[type, Any] = {str: text, int: int(value)} if abs(value) < 1e300 and value % 1 == 0 else {str: text}
    if word[-1] in _POWERS:  # 1M may be a month
        return _unquoted(text, readings | {float: float(value)}, str)
    if _GROUPED.fullmatch(word):
        return _unquoted(text, readings, None)
    if re.fullmatch(r"[+-]?0\d+", word) or ("_" in word and not re.fullmatch(r"[+-]?\d{1,3}(_\d{3})+(\.\d*)?", word)):
        return _unquoted(text, readings | {float: float(value)}, None)
    return decimal(word) if isinstance(value, float) else value


def decimal(text: str) -> Any:
    """A float, unless it may be meant as a whole number: 1e3, or 100.000."""
    value = float(text.replace("\u2212", "-").replace("_", ""))
    if has_dotted_thousands(text) and value % 1 == 0:
        return _unquoted(text, {float: value}, float)
    if "e" in text.lower() and value % 1 == 0:
        return _unquoted(text, {float: value, int: int(value)}, float)
    return value


def evaluate(text: str, calls: Mapping[str, Callable[..., Any]] | None = None) -> Any:
    """A Python literal, with JSON's names and some `calls`. It runs no code, and raises ValueError."""

    def value(node: ast.expr | None) -> Any:
        match node:
            case ast.Name(name) if name in _NAMES:
                return _NAMES[name]
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Name("inf")):
                return -_NAMES["inf"] if isinstance(sign, ast.USub) else _NAMES["inf"]  # type: ignore[operator]
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return {ast.List: list, ast.Tuple: tuple, ast.Set: set}[type(node)](map(value, items))
            case ast.Dict(keys, items):
                return dict(zip(map(value, keys), map(value, items), strict=True))
            case ast.Call(ast.Name(name), arguments, []) if calls and name in calls:
                return calls[name](*map(value, arguments))
        return ast.literal_eval(node)  # type: ignore[arg-type]

    try:
        if len(text) > MOST_CHARACTERS:
            raise ValueError("it is too long")
        with warnings.catch_warnings(action="error"):  # of a backslash that escapes nothing
            return value(ast.parse(text, mode="eval").body)
    except (SyntaxError, TypeError, ArithmeticError, MemoryError, RecursionError) as error:
        raise ValueError(f"it is no literal: {error}") from None
