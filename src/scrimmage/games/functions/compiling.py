"""From a game's two functions to kernels for many games, and from Numba's errors to the user's own line."""

import linecache
import random
import re
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import register_jitable

from scrimmage.core import generators
from scrimmage.core.errors import ContractError, ScrimmageError
from scrimmage.games.functions.game import CompiledGame, uniform
from scrimmage.kernels.jit import helper, kernel

_CAUSE = r"^.*(?:Untyped global|Unknown attribute|No implementation|Cannot|Invalid use|Unsupported|Use of|No conv).*"


class Kernels(NamedTuple):
    """Each leaves in `latest` the last game that it began on, as that was before."""

    reset: Callable[..., None]
    step: Callable[..., None]
    draws: bool  # its step may


def _batched(reset: Any, step: Any) -> list[Callable[..., None]]:
    def reset_games(games: np.ndarray, blank: np.ndarray, chosen: np.ndarray, seeds: np.ndarray, latest: Any) -> None:
        for index, own in enumerate(chosen):
            games[own] = blank[0]
            games[own].dice[0] = seeds[index]
            latest[0] = games[own]
            reset(games[own])

    def step_games(games: np.ndarray, chosen: np.ndarray, actions: np.ndarray, latest: Any, at: np.ndarray) -> None:
        for index, own in enumerate(chosen):
            games[own].ages += 1
            latest[0] = games[own]
            at[0] = index
            step(games[own], actions[index])

    return [reset_games, step_games]


def our_kernels(game: CompiledGame) -> Kernels:
    """Of a built-in game, which are kept on disk, and check no bounds."""
    reset, step = map(kernel, _batched(helper(game.reset), helper(game.step)))
    return Kernels(reset, step, draws=False)


@cache
def users_kernels(reset: Any, step: Any) -> Kernels:
    """They check every index, which costs little beside learning. Without that, a slip could corrupt a run unseen."""
    compile = numba.njit(boundscheck=True, error_model="python")
    functions = []
    for function in (reset, step):
        called = _called_by(function := getattr(function, "py_func", function))
        for own in called - {function, uniform}:
            _make_callable(own)
        functions.append(compile(_seeded(compile(function)) if _uses_global(function) else function))
    draws = _uses_global(function) or uniform in called
    return Kernels(*map(compile, _batched(*functions)), draws)  # type: ignore[call-arg]


@cache
def _make_callable(function: FunctionType) -> None:
    register_jitable(boundscheck=True)(function)


def _seeded(function: Any) -> Callable[..., None]:
    def seeded(game: Any, *action: Any) -> None:
        seed = int(uniform(game) * 2**32)
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed ^ 1)
        function(game, *action)

    return seeded


def _names(function: FunctionType) -> set[str]:
    codes = [function.__code__]
    for code in codes:
        codes += [own for own in code.co_consts if hasattr(own, "co_names")]
    return {name for code in codes for name in code.co_names}


def _named_by(function: FunctionType) -> list[Any]:
    names = _names(function)
    things = [function.__globals__.get(name) for name in names]
    things += [cell.cell_contents for cell in function.__closure__ or ()]
    modules = [own for own in things if isinstance(own, ModuleType) and own is not np]
    return things + [getattr(module, name, None) for module in modules for name in names]


def _uses_global(function: FunctionType) -> bool:
    """Whether it may draw from np.random or random, which then have to be seeded before each call."""
    return any("random" in _names(own) or _imports_random(own) for own in _called_by(function))


def _imports_random(function: FunctionType) -> bool:
    owners = (getattr(own, "__self__", own) for own in _named_by(function))
    return any(
        own is random or own is np.random or isinstance(own, random.Random | np.random.RandomState) for own in owners
    )


def _called_by(function: FunctionType) -> set[FunctionType]:
    """The function, and those of the user's that it reaches."""
    found = [function]
    for caller in found:
        for own in (getattr(thing, "py_func", thing) for thing in _named_by(caller) if caller is not uniform):
            is_library = str(getattr(own, "__module__", "")).partition(".")[0] in ("numpy", "numba", "random")
            if isinstance(own, FunctionType) and not is_library and own not in found:
                found.append(own)
    return set(found)


def explain(error: Exception, function: Any, latest: np.ndarray, *action: Any) -> ScrimmageError:
    """Compiled code has no traceback, so the call that failed is made again in plain Python."""
    if isinstance(error, NumbaError | UnsupportedBytecodeError):
        text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
        places = re.findall(r'File "(.+?)", line (\d+)', text) + re.findall(r'" at (.+?) \((\d+)\)', text)
        file, line = next((own for own in places if not _is_ours(own[0])), ("", "0"))
        linecache.checkcache(file)
        where = f" {Path(file).name}, line {line}:\n  {linecache.getline(file, int(line)).strip()}" * bool(file)
        causes = re.findall(_CAUSE, text.partition(f'File "{file}"')[0], re.MULTILINE)  # from the outside in
        return ContractError(f"Numba cannot compile the game.{where}\n{causes[-1].strip() if causes else text[:500]}")
    plain = getattr(function, "py_func", function)
    try:
        with generators.preserved():
            (_seeded(plain) if _uses_global(plain) else plain)(latest.view(np.recarray)[0], *action)
    except Exception as twin:
        frames = [own for own in traceback.extract_tb(twin.__traceback__) if not _is_ours(own.filename)]
        return ContractError(f"The game failed:\n{''.join(traceback.format_list(frames))}{type(twin).__name__}: {twin}")
    return ContractError(f"The game's {function.__name__} failed: {type(error).__name__}: {error}")


def _is_ours(file: str) -> bool:
    return Path(file).resolve().is_relative_to(Path(__file__).parents[2]) or bool(
        {"numba", "numpy"} & {*Path(file).parts}
    )
