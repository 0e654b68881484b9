"""What lets any object with `weights()`, `state()` and `updates` be a learner, with PyTorch's tensors and modules."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from scrimmage.core.blob import Arrays, Blob
from scrimmage.core.errors import InputError
from scrimmage.core.protocols import State
from scrimmage.nets.design import Blueprint
from scrimmage.nets.network import Network

TENSOR, MODULES = "$tensor", "$modules"
LINEAR = "builtin:linear"


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _frozen(value: Any, name: str) -> Any:
    """A copy that a checkpoint can hold, and that later updates leave alone."""
    if _is_tensor(value):
        return {TENSOR: value.detach().cpu().numpy().copy()}
    if isinstance(value, Mapping):
        return {key: _frozen(item, f"{name}[{key!r}]") for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_frozen(item, f"{name}[{index}]") for index, item in enumerate(value)]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.copy()
    if value is None or isinstance(value, int | float | str | bytes | np.number | np.bool_ | Blob):
        return value
    raise InputError(f"{name} is a {type(value).__name__}, but a checkpoint holds only plain data, arrays and tensors.")


def thawed(value: Any) -> Any:
    """A saved state as its learner gave it."""
    if isinstance(value, dict) and TENSOR in value:
        import torch

        return torch.tensor(value[TENSOR])
    if isinstance(value, dict):
        return {key: thawed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(thawed, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _stateful(learner: Any) -> Iterator[tuple[str, Any]]:
    """Its modules, optimisers and tensors, also in lists and dicts, except those that a `Network` keeps itself."""
    for name, attribute in getattr(learner, "__dict__", {}).items():
        if isinstance(learner, Network) and name == "module":
            continue
        items: Any = enumerate(attribute) if isinstance(attribute, list | tuple) else [("", attribute)]
        for key, item in attribute.items() if isinstance(attribute, dict) else items:
            if hasattr(item, "load_state_dict") or (_is_tensor(item) and item.requires_grad and item.is_leaf):
                yield f"{name}.{key}".removesuffix("."), item


def saved(learner: Any) -> State:
    state = learner.state()
    if not isinstance(state, Mapping):
        raise InputError(f"The learner's state() gave a {type(state).__name__}, but must give a dict.")
    modules = {name: item if _is_tensor(item) else item.state_dict() for name, item in _stateful(learner)}
    own = {} if isinstance(learner, Network) else {"weights": learner.weights(), "$updates": learner.updates}
    return _frozen({**own, **state, MODULES: modules}, "The learner's state()")


def restore(learner: Any, state: State, blueprint: Blueprint) -> None:
    """After the learner has been made from a thawed state."""
    if blueprint.own_actor and "weights" in state and MODULES not in state and not isinstance(learner, Network):
        _start_from(learner, state["weights"])
    if state.get("progress") != {} and "$updates" in state and learner.updates != state["$updates"]:  # as after no fork
        learner.updates = state["$updates"]
    for name, item in _stateful(learner):
        if (own := state.get(MODULES, {}).get(name)) is not None:
            item.data.copy_(own) if _is_tensor(item) else item.load_state_dict(own)


def _start_from(learner: Any, agent: Arrays) -> None:
    """With init: writes an agent's weights into the learner's own, which a state_dict shares with its module."""
    wanted = {name: agent[name if name == "log_std" else f"actor.{name}"] for name in learner.weights()}
    for name, array in weights_of(learner).items():
        array[...] = wanted[name]
    if not all(np.array_equal(array, wanted[name]) for name, array in weights_of(learner).items()):
        raise InputError('init needs a learner whose weights() are no copies, or that loads start.state["weights"].')


def weights_of(learner: Any) -> Arrays:
    given = learner.weights().items()
    return {name: value.detach().cpu().numpy() if _is_tensor(value) else np.asarray(value) for name, value in given}


def needs_actor(weights: Arrays, blueprint: Blueprint) -> bool:
    """Whether these are not the weights of the agent's usual network. They are refused unless they are one layer."""
    if blueprint.own_actor or blueprint.model or "actor.0.weight" in weights:
        return False
    layer = (blueprint.outputs, blueprint.actor_width)
    if sorted(array.shape for array in weights.values()) != [layer[:1], layer]:
        raise InputError(
            f"The learner's weights ({', '.join(list(weights)[:4])}) are not those of scrimmage's network, so workers "
            "cannot act by them. Give the algorithm an Actor: the nn.Module that they are the state_dict of."
        )
    return True


def published(weights: Arrays, blueprint: Blueprint) -> Arrays:
    """As an agent stores them."""
    if "normaliser" in weights:
        return weights
    if blueprint.encoder == LINEAR:
        weights = {"weight" if array.ndim == 2 else "bias": array for array in weights.values()}
    if blueprint.own_actor:
        weights = {name if name == "log_std" else f"actor.{name}": array for name, array in weights.items()}
    width = blueprint.actor_width + blueprint.overview
    unscaled = np.stack([np.zeros(width, np.float32), np.ones(width, np.float32)])
    return {"normaliser": unscaled, "log_std": np.zeros(blueprint.role.actions.continuous, np.float32)} | weights
