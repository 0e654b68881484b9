"""PyTorch modules that turn rows of stacked observations into features."""

import copy
import inspect
import math
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from scrimmage.core.arguments import decode
from scrimmage.core.errors import InputError
from scrimmage.core.observations import Field
from scrimmage.core.spaces import assemble, to_gymnasium
from scrimmage.nets.design import Blueprint
from scrimmage.nets.devices import UnorderedOnCpu

MOST_CELLS = 144  # of the last feature map


class ImageEncoder(nn.Module):
    """The three convolutions of Mnih et al. (2015) for large images, and 3 by 3 ones for the rest."""

    def __init__(self, field: Field, frames: int, features: int) -> None:
        super().__init__()
        assert field.image
        self._image = field.image
        self._columns = field.columns
        channels = frames * field.width // (field.image.height * field.image.width)
        sides = [field.image.height, field.image.width]
        plan = (
            [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if min(sides) >= 36 else [(32, 3, 1 + (math.prod(sides) > MOST_CELLS))]
        )
        layers: list[nn.Module] = []
        while plan or math.prod(sides) > MOST_CELLS:
            outputs, size, stride = plan.pop(0) if plan else (channels, 3, 2)
            # Just enough padding that no row or column at the edge is left unseen.
            padding = [(max(size - side, (size - side) % stride) + 1) // 2 for side in sides]
            layers += [nn.Conv2d(channels, outputs, size, stride, (padding[0], padding[1])), nn.ReLU(inplace=True)]
            channels = outputs
            sides = [(a + 2 * b - size) // stride + 1 for a, b in zip(sides, padding, strict=True)]
        dense = nn.Linear(channels * sides[0] * sides[1], features)
        self.convolutions = nn.Sequential(*layers)
        self.dense = dense
        for layer in (*layers, dense):
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_uniform_(layer.weight, a=1.0)
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]

    def forward(self, frames: Tensor) -> Tensor:
        channels, height, width, channels_last = self._image
        pixels = frames[:, :, self._columns]
        if channels_last:
            pixels = pixels.reshape(pixels.shape[0], -1, height, width, channels).movedim(-1, 2)
        planes = pixels.reshape(pixels.shape[0], -1, height, width)
        planes = planes.movedim(1, -1).contiguous().movedim(-1, 1)  # channels last in memory is faster
        return self.dense(self.convolutions(planes).movedim(1, -1).flatten(1)).relu()


class ConvolutionalEncoder(nn.Module):
    """Each image goes through its own convolutions. Everything else is passed on as it is."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        fields = blueprint.role.observations.fields
        self._frames = blueprint.frames
        self._plain = [field.columns for field in fields if field not in blueprint.images]
        self.images = nn.ModuleList(
            ImageEncoder(field, blueprint.frames, blueprint.image_features) for field in blueprint.images
        )

    def forward(self, inputs: Tensor) -> Tensor:
        frames = torch.unflatten(inputs, 1, (self._frames, -1))
        plain = [frames[:, :, columns].flatten(1) for columns in self._plain]
        return torch.cat([image(frames) for image in self.images] + plain, 1)


class OwnEncoder(nn.Module):
    """The user's module, which reads each frame as batched tensors, nested and shaped like the space."""

    def __init__(self, blueprint: Blueprint, source: Any) -> None:
        super().__init__()
        self._layout = blueprint.role.observations
        if isinstance(source, nn.Module):
            if blueprint.encoder_args:
                raise InputError("The encoder is a finished module, so it takes no encoder_args. Pass its class.")
            module = copy.deepcopy(source)
        else:
            arguments = decode(blueprint.encoder_args or {})
            signature = inspect.signature(source)
            open_ones = (own for own in signature.parameters.values() if own.name not in arguments)
            wants_space = any(own.default is own.empty and own.kind < own.VAR_POSITIONAL for own in open_ones)
            space = [to_gymnasium(self._layout.space)] if wants_space else []
            try:
                signature.bind(*space, **arguments)
            except TypeError as error:
                raise InputError(
                    f"The encoder {blueprint.encoder} does not take these encoder_args: {error}."
                ) from None
            module = source(*space, **arguments)
        if not isinstance(module, nn.Module):
            raise InputError(f"The encoder {blueprint.encoder} made a {type(module).__name__}, not an nn.Module.")
        self.module = module.cpu()  # where its weights are drawn and its width is tried

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, self._layout.width)
        parts = (
            rows[:, field.columns] if field.one_hot else rows[:, field.columns].reshape(-1, *field.leaf.shape)
            for field in self._layout.fields
        )
        with nullcontext() if inputs.is_cpu else UnorderedOnCpu():
            return self.module(assemble(self._layout.space, parts)).reshape(inputs.shape[0], -1)


class Floats(nn.Module):
    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.float()


def own_actor(blueprint: Blueprint, source: Any) -> nn.Module:
    """The `Actor` of an algorithm. `source` is the algorithm, or that class itself."""
    actor = getattr(source, "Actor", source)(blueprint)
    if not isinstance(actor, nn.Module):
        raise InputError(f"The algorithm's Actor made a {type(actor).__name__}, not an nn.Module.")
    with torch.no_grad():
        outputs = actor.cpu().eval()(torch.zeros(2, blueprint.actor_width))
    found = tuple(outputs.shape) if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
    if found != (2, blueprint.outputs):
        raise InputError(f"For 2 rows the Actor must give a tensor of shape (2, {blueprint.outputs}), not {found}.")
    return actor
