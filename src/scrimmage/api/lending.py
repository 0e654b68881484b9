"""Our worlds, for use with other trainers."""

from typing import Any

from scrimmage.core.errors import InputError, require_extra
from scrimmage.recipes.catalogue import WORLDS, look_up


def parallel_env(env: str, /, *, render_mode: str | None = None, **arguments: Any) -> Any:
    """A built-in world as a PettingZoo parallel environment. Keywords are its `env_args`."""
    kind = look_up(WORLDS, env, "world")
    world = kind.maker(kind.portable(arguments))(1)
    if world.spec.turn_based:
        raise InputError(f"{env} is played in turns, so it has no parallel form.")
    if render_mode not in (None, "rgb_array"):
        raise InputError(f"render_mode is {render_mode!r}, but must be None or 'rgb_array'.")
    require_extra("parallel_env", "multi", "pettingzoo")
    from scrimmage.worlds.as_zoo import AsZoo

    return AsZoo(world, world.spec, env, world.reborn, render_mode)
