"""Putting the `wrappers` round an environment."""

import sys
from collections.abc import Sequence
from typing import Any

from scrimmage.core.errors import InputError, suggestion
from scrimmage.core.wrappers import Wrapper
from scrimmage.recipes import code


def _find(name: str, known: code.Code, is_vector: bool = False) -> Any:
    from gymnasium import wrappers

    if code.is_code(name):
        return code.find(name, known)
    module = wrappers.vector if is_vector else wrappers
    if name not in module.__all__ or not name[0].isupper():
        hint = suggestion(name, module.__all__) or " One of your own is written file.py:Name."
        raise InputError(f"Gymnasium has no wrapper {name}{' for vector environments' * is_vector}.{hint}")
    return getattr(module, name)


def wrapped(env: Any, wrappers: Sequence[str], known: code.Code) -> Any:
    """The first is the innermost."""
    zoo = sys.modules.get("pettingzoo")
    for wrapper in map(Wrapper.of, wrappers):
        if not hasattr(env, "reset") or callable(env):
            raise InputError(f"env made a {type(env).__name__}, which takes no wrappers.")
        if not code.is_code(wrapper.name) and zoo and isinstance(env, zoo.AECEnv | zoo.ParallelEnv):
            raise InputError(f"{wrapper.name} is Gymnasium's, for one agent. Name a PettingZoo wrapper as module:Name.")
        wrap = _find(wrapper.name, known, hasattr(env, "single_action_space"))
        positional, named = wrapper.arguments()
        try:
            env = wrap(env, *positional, **named)
        except (TypeError, ValueError, AssertionError, AttributeError) as error:
            raise InputError(f"The wrapper {code.plain(wrapper.name)} failed: {error!r:.300}") from error
        if not hasattr(env, "step"):
            raise InputError(f"The wrapper {code.plain(wrapper.name)} returned no environment, but {env!r:.80}.")
    return env


def keeps_rewards(text: str, known: code.Code) -> bool:
    """Whether a wrapper is sure to leave rewards as they are."""
    import gymnasium
    from gymnasium import vector

    if not code.is_code(name := Wrapper.of(text).name):
        return "Reward" not in name
    kinds = gymnasium.ObservationWrapper, gymnasium.ActionWrapper
    kinds += vector.VectorObservationWrapper, vector.VectorActionWrapper  # type: ignore[assignment]
    wrap = _find(name, known)
    step = getattr(getattr(wrap, "func", wrap), "step", None)
    return any(step is kind.step for kind in kinds)
