"""A wrapper as it is written: `Name`, `file.py:Name` or `module:Name`, and then perhaps literal arguments."""

import ast
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from scrimmage.core.errors import InputError
from scrimmage.core.literals import evaluate

WRAPPER_SETTINGS = "wrappers", "eval_wrappers"
_WRITTEN = re.compile(r"(callable:.*|(?:.*?\.py:|[\w.]+:)?\w+)\s*(\(.*\))?", re.DOTALL)


class Wrapper(NamedTuple):
    name: str
    call: str  # its arguments as text, in their brackets

    @classmethod
    def of(cls, text: Any) -> "Wrapper":
        if not isinstance(text, str) or not (found := _WRITTEN.fullmatch(text.strip())):
            example = "TimeLimit(max_episode_steps=200)"
            raise InputError(f"The wrapper {text!r:.80} must be written like {example}, or file.py:Name.")
        return cls(found[1], found[2] or "")

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """New ones each time, since a wrapper may change them."""
        try:
            call = ast.parse(f"wrapper{self.call or '()'}", mode="eval").body
            if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
                raise ValueError
            named = {str(own.arg): evaluate(ast.unparse(own.value)) for own in call.keywords}
            return [evaluate(ast.unparse(own)) for own in call.args], named
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(
                f"The arguments of the wrapper {self.name} must be literals, such as 200, (84, 84) or 'text' in its "
                "quotes. For anything else, write a function that wraps, and name that as file.py:name."
            ) from None


def renamed(wrappers: Iterable[Any], rename: Callable[[str], str]) -> list[str]:
    return [rename(own.name) + own.call for own in map(Wrapper.of, wrappers)]
