"""One network's whole policy as a single module, for ONNX: from an environment's own values to its own actions."""

import logging
import warnings
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from scrimmage.core.actions import Chosen, Continuous
from scrimmage.core.observations import Field
from scrimmage.core.spaces import Path
from scrimmage.nets.design import Blueprint
from scrimmage.nets.module import TorchNetwork

MASK, MEMORY, NEXT_MEMORY = "mask", "memory", "next_memory"


def _names(what: str, paths: list[Path]) -> list[str]:
    if len(paths) == 1:
        return [what]
    names = [".".join([what, *map(str, path)]) for path in paths]
    return names if len(set(names)) == len(names) else [f"{what}.{index}" for index in range(len(paths))]


class Ports:
    """The names of the inputs and outputs. A mask that is part of the observation is given once, as the mask."""

    def __init__(self, blueprint: Blueprint, masked: bool) -> None:
        role = blueprint.role
        fields, options = role.observations.fields, role.actions.options
        flags = (field for field in fields if field.path == ("action_mask",) and field.width == field.size == options)
        self.mask_field = next(flags, None) if len(fields) > 1 else None
        seen = [field for field in fields if field is not self.mask_field]
        self.fields = dict(zip(_names("observation", [field.path for field in seen]), seen, strict=True))
        self.masked = bool(options) and (masked or any(field.path[:1] == ("action_mask",) for field in fields))
        self.inputs = [*self.fields, *[MASK] * self.masked, *[MEMORY] * (blueprint.memory_size > 0)]
        self.outputs = [*_names("action", role.actions.paths), *[NEXT_MEMORY] * (blueprint.memory_size > 0)]


class Portable(nn.Module):
    """The twin of `Observations.write`, `NetworkPolicy` and `Actions.decode`."""

    def __init__(self, network: TorchNetwork, ports: Ports) -> None:
        super().__init__()
        self.network, self._ports, self._blueprint = network, ports, network.blueprint

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        blueprint, ports = self._blueprint, self._ports
        given = dict(zip(ports.inputs, values, strict=True))
        by_field = {field: given[name] for name, field in ports.fields.items()}
        fields = blueprint.role.observations.fields
        inputs = torch.cat([_columns(field, by_field.get(field, given.get(MASK))) for field in fields], 1)
        memory, kept = given.get(MEMORY), []
        if blueprint.frames > 1 and memory is not None:
            begun, earlier = memory[:, :1], memory[:, 1 : blueprint.frame_memory]
            inputs = torch.cat([torch.where(begun != 0, earlier, inputs.repeat(1, blueprint.frames - 1)), inputs], 1)
            kept = [torch.ones_like(begun), inputs[:, blueprint.role.observations.width :]]
        if blueprint.inputs:
            first, second, limit = map(torch.tensor, blueprint.table)
            inputs = inputs.index_select(1, first) - inputs.index_select(1, second.clamp(min=0)) * (second >= 0)
            inputs = torch.minimum(torch.maximum(inputs, -limit), limit)
        recalled = memory[:, blueprint.frame_memory :] if blueprint.lstm and memory is not None else None
        outputs, recalled = self.network(inputs, recalled)
        kept += [recalled] if blueprint.lstm else []
        return *self._actions(outputs, given.get(MASK)), *([torch.cat(kept, 1)] if kept else [])

    def _actions(self, outputs: Tensor, mask: Tensor | None) -> Iterator[Tensor]:
        blueprint, actions = self._blueprint, self._blueprint.role.actions
        scores, means = outputs[:, : actions.options], outputs[:, actions.options :]
        if blueprint.only_actions:
            offered = torch.tensor(blueprint.offered)
            mask = offered if mask is None else mask & (offered | ((mask & offered).float().sum(1, keepdim=True) == 0))
        if mask is not None:
            scores = torch.where(mask, scores, -torch.inf)
        heads = torch.split(scores, actions.choices.tolist(), 1) if actions.options else ()
        for decoder in actions.decoders:
            if isinstance(decoder, Chosen):
                value = torch.stack([head.argmax(1) for head in heads[decoder.columns]], 1) + torch.tensor(
                    decoder.starts
                )
            else:
                value = _scaled(
                    decoder, means[:, decoder.columns.start - len(heads) : decoder.columns.stop - len(heads)]
                )
            yield value.to(getattr(torch, decoder.leaf.dtype)).reshape(outputs.shape[0], *decoder.leaf.shape)


def _columns(field: Field, value: Tensor | None) -> Tensor:
    assert value is not None
    value = value.reshape(value.shape[0], field.size)
    if field.one_hot:
        element = np.arange(field.size).repeat(field.counts)
        option = np.concatenate(
            [start + np.arange(count) for start, count in zip(field.starts, field.counts, strict=True)]
        )
        return (value.long().index_select(1, torch.tensor(element)) == torch.tensor(option)).float()
    if field.origin is not None:
        wide = "int64" if field.origin.dtype.kind == "i" else "float64"
        value = value.to(getattr(torch, wide)) - torch.tensor(field.origin.astype(wide))
    return value.float()


def _scaled(decoder: Continuous, means: Tensor) -> Tensor:
    centre, scale, low, high = (
        torch.tensor(np.array(array, np.float64))
        for array in (decoder.centre, decoder.scale, decoder.low, decoder.high)
    )
    values = torch.minimum(torch.maximum(centre + scale * means.double(), low), high)
    return values if decoder.low.dtype.kind == "f" else values.round()


def to_onnx(network: TorchNetwork, ports: Ports, example: dict[str, np.ndarray]) -> bytes:
    """`example` holds a batch of two or more for each input."""
    values, batch = tuple(torch.from_numpy(example[name]) for name in ports.inputs), torch.export.Dim("batch")
    levels = {logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnx_ir"))}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                Portable(network, ports).eval(), values, input_names=ports.inputs, output_names=ports.outputs,
                dynamic_shapes=(tuple({0: batch} for _ in values),), verbose=False,
            )  # fmt: skip
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
    assert program
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    return model.SerializeToString()
