"""Values as people type them. The command line imports this, so it needs nothing heavy."""

import contextlib
import json
import re
import tomllib
from typing import Any


def literal(text: str) -> Any:
    """What a value typed on a command line means: a TOML or Python number, flag or list, or else text."""
    words = {"true": True, "false": False, "None": None}
    if (word := text if text == "None" else text.lower()) in words:
        return words[word]
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    spelled = re.sub(r"^\((.*)\)$", r"[\1]", text)
    try:
        value = tomllib.loads(f"value = {spelled}")["value"]
        json.dumps(value)  # a date stays text
    except (ValueError, TypeError, RecursionError):
        return text
    return value
