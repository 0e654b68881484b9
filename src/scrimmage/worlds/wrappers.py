"""Reaching into Gymnasium's wrappers, where they would hide something that training needs."""

import contextlib
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from scrimmage.worlds.adapter import layers_of

_SMALL = np.array([-0.5, 0.0, 0.25, 1.0])
_LARGE = np.array([1e6, 1e7])


def without_normalisers(env: Any) -> tuple[Any, list[str]]:
    """Also returns the names of those that were left out.

    Their statistics belong to one instance, so the agent could not take them along, and scores would drift. Our own
    scaling does their job. A wrapper that clips what they give would clip raw numbers, so it goes too.
    """
    *outer, inner = layers_of(env)
    left_out = list[str]()
    clipped = tuple[type, ...]()
    for layer in reversed(outer):
        if isinstance(layer, wrappers.NormalizeObservation | wrappers.vector.NormalizeObservation):
            clipped += (wrappers.TransformObservation, wrappers.vector.TransformObservation)
        elif isinstance(layer, wrappers.NormalizeReward | wrappers.vector.NormalizeReward):
            clipped += (wrappers.TransformReward, wrappers.vector.TransformReward)
        elif not (isinstance(layer, clipped) and _only_clips(layer.func)):  # type: ignore[attr-defined]
            if left_out:
                layer.env = inner
            inner = layer
            continue
        left_out.append(type(layer).__name__)
    return inner, left_out


def _only_clips(function: Callable[[Any], Any]) -> bool:
    with contextlib.suppress(Exception):
        return all(function(own) == own for own in _SMALL) and function(_LARGE[0]) == function(_LARGE[1])
    return False


class Tap(gymnasium.ObservationWrapper[Any, Any, Any]):
    latest: Any = None

    def observation(self, observation: Any) -> Any:
        self.latest = observation
        return observation


def tap_dict(env: Any) -> Callable[[], Any] | None:
    """What gives the latest observation as it was before a wrapper dropped or flattened its keys."""
    for layer in layers_of(env)[:-1]:
        inside = layer.env.observation_space
        if isinstance(inside, gymnasium.spaces.Dict) and not inside.keys() <= set(
            getattr(layer.observation_space, "spaces", ())
        ):
            layer.env = tap = Tap(layer.env)
            return lambda: tap.latest
    return None
