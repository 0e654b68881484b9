"""Modules that have acted, kept for the next version of the weights. Building one can take longer than a job."""

import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from scrimmage.core.blob import Arrays
from scrimmage.nets.design import BUILT_IN_ENCODERS, Blueprint
from scrimmage.nets.module import PolicyModule

M = TypeVar("M", bound=PolicyModule)

spares = deque[tuple[Any, Any]](maxlen=8)  # what each was made for, and the module


def lend(
    borrower: object,
    kind: type[M],
    blueprint: Blueprint,
    weights: Arrays,
    find_encoder: Callable[[str], Any],
    device: torch.device,
) -> M:
    """A module with these weights, on the device. It comes back when the borrower is gone."""
    code = None if blueprint.encoder in BUILT_IN_ENCODERS else find_encoder(blueprint.encoder)
    purpose = kind, blueprint, code, sorted(weights), device
    if spare := next((own for own in list(spares) if own[0] == purpose), None):
        spares.remove(spare)
        module = spare[1]
        module.load(weights)
    else:
        module = kind(blueprint, find_encoder, 0, weights).to(device)
    weakref.finalize(borrower, spares.append, (purpose, module))
    return module
