"""One network's whole policy as a single module, for ONNX: from an environment's own values to its own actions."""

import logging
import warnings
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from scrimmage.core.actions import MOST_STRETCHED, Chosen, Continuous
from scrimmage.core.observations import Field
from scrimmage.core.protocols import ValueUnits
from scrimmage.core.spaces import Path
from scrimmage.nets.design import Blueprint, Design
from scrimmage.nets.dueling import dueling
from scrimmage.nets.module import PolicyModule

MASK, MEMORY, NEXT_MEMORY = "mask", "memory", "next_memory"
PROBABILITIES, VALUE = "probabilities", "value"


def _names(what: str, paths: list[Path]) -> list[str]:
    if len(paths) == 1:
        return [what]
    names = [".".join([what, *map(str, path)]) for path in paths]
    return names if len(set(names)) == len(names) else [f"{what}.{index}" for index in range(len(paths))]


class Ports:
    """The names of the inputs and outputs. A mask that is part of the observation is given once, as the mask."""

    def __init__(self, blueprint: Blueprint, design: Design, samples: bool, units: ValueUnits | None) -> None:
        """There are no `units` where there is no value."""
        role = blueprint.role
        self.samples = samples
        self.units = units
        fields = role.observations.fields
        options = role.actions.options
        path = design.mask_path
        flags = (field for field in fields if field.path == path != () and field.width == field.size == options)
        self.mask_field = next(flags, None) if len(fields) > 1 else None
        seen = [field for field in fields if field is not self.mask_field]
        self.fields = dict(zip(_names("observation", [field.path for field in seen]), seen, strict=True))
        self.masked = bool(options) and (design.masked or any(own.path[: len(path)] == path != () for own in fields))
        self.inputs = [*self.fields, *[MASK] * self.masked, *[MEMORY] * (blueprint.memory_size > 0)]
        self.outputs = [*_names("action", role.actions.paths), *[NEXT_MEMORY] * (blueprint.memory_size > 0)]
        self.greedy = _names("greedy_action" if samples else "action", role.actions.paths)
        self.outputs += [*[PROBABILITIES] * bool(options), *[VALUE] * bool(units), *self.greedy * samples]


class Portable(nn.Module):
    """The twin of `Observations.write`, `NetworkPolicy` and `Actions.decode`."""

    def __init__(self, network: PolicyModule, ports: Ports) -> None:
        super().__init__()
        self.network = network
        self._ports = ports
        self._blueprint = network.blueprint

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        blueprint = self._blueprint
        ports = self._ports
        given = dict(zip(ports.inputs, values, strict=True))
        by_field = {field: given[name] for name, field in ports.fields.items()}
        fields = blueprint.role.observations.fields
        inputs = torch.cat([_columns(field, by_field.get(field, given.get(MASK))) for field in fields], 1)
        memory = given.get(MEMORY)
        kept = []
        if blueprint.frames > 1 and memory is not None:
            begun = memory[:, :1]
            earlier = memory[:, 1 : blueprint.frame_memory]
            inputs = torch.cat([torch.where(begun != 0, earlier, inputs.repeat(1, blueprint.frames - 1)), inputs], 1)
            kept = [torch.ones_like(begun), inputs[:, blueprint.role.observations.width :]]
        if blueprint.inputs:
            first, second, limit = map(torch.tensor, blueprint.table)
            inputs = inputs.index_select(1, first) - inputs.index_select(1, second.clamp(min=0)) * (second >= 0)
            inputs = torch.minimum(torch.maximum(inputs, -limit), limit)
        recalled = memory[:, blueprint.frame_memory :] if blueprint.lstm and memory is not None else None
        outputs, after = self.network(inputs, recalled)
        kept += [after] if blueprint.lstm else []

        actions = blueprint.role.actions
        legal = self._legal(given.get(MASK))
        scores = outputs[:, : actions.options]
        means = outputs[:, actions.options :]
        scores = scores if legal is None else torch.where(legal, scores, -torch.inf)
        greedy = list(self._actions(scores, self.network.likeliest(means)))
        found = list(self._actions(*self._drawn(scores, means, inputs))) if ports.samples else [*greedy]
        found += [torch.cat(kept, 1)] if kept else []
        found += [self._probabilities(scores)] if actions.options else []
        if units := ports.units:
            is_policy = not blueprint.learns_values
            value = self.network(inputs, recalled, True)[0][:, 0] if is_policy else self._best(outputs, legal, units)
            found.append(value * units.scale + units.offset)
        return *found, *greedy * ports.samples

    def _legal(self, mask: Tensor | None) -> Tensor | None:
        if mask is not None and len(heads := self._by_choice(mask)) > 1:  # an empty choice gets its first option
            firsts = ((head.float().sum(1, keepdim=True) == 0) & (torch.arange(head.shape[1]) == 0) for head in heads)
            mask = mask | torch.cat(list(firsts), 1)
        if not self._blueprint.only_actions:
            return mask
        offered = torch.tensor(self._blueprint.offered)[None]
        return offered if mask is None else mask & (offered | ((mask & offered).float().sum(1, keepdim=True) == 0))

    def _by_choice(self, columns: Tensor) -> tuple[Tensor, ...]:
        actions = self._blueprint.role.actions
        return torch.split(columns, actions.choices.tolist(), 1) if actions.options else ()

    def _drawn(self, scores: Tensor, means: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The highest score after Gumbel noise is a draw by the probabilities."""
        actions = self._blueprint.role.actions
        if actions.options:
            scores = scores - (-torch.rand_like(scores).clamp(1e-30, 1 - 1e-7).log()).log()
        return scores, self.network.drawn(inputs, means) if actions.continuous else means

    def _probabilities(self, scores: Tensor) -> Tensor:
        heads = self._by_choice(scores)
        if not self._blueprint.learns_values:
            return torch.cat([head.softmax(1) for head in heads], 1)
        return torch.cat([head.argmax(1, keepdim=True) == torch.arange(head.shape[1]) for head in heads], 1).float()

    def _best(self, outputs: Tensor, legal: Tensor | None, units: ValueUnits) -> Tensor:
        """The value of the best legal action."""
        actions = self._blueprint.role.actions
        legal = torch.ones(1, actions.options, dtype=torch.bool) if legal is None else legal
        value, advantages = dueling(outputs, actions.choices.tolist(), legal if units.legal_mean else None)
        pairs = zip(advantages, self._by_choice(legal), strict=True)
        return sum((torch.where(flags, own, -torch.inf).amax(1) for own, flags in pairs), value)

    def _actions(self, scores: Tensor, means: Tensor) -> Iterator[Tensor]:
        actions = self._blueprint.role.actions
        heads = self._by_choice(scores)
        for decoder in actions.decoders:
            if isinstance(decoder, Chosen):
                value = torch.stack([head.argmax(1) for head in heads[decoder.columns]], 1) + torch.tensor(
                    decoder.starts
                )
            else:
                value = _scaled(
                    decoder, means[:, decoder.columns.start - len(heads) : decoder.columns.stop - len(heads)]
                )
            yield value.to(getattr(torch, decoder.leaf.dtype)).reshape(scores.shape[0], *decoder.leaf.shape)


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
    means = means.double()
    if decoder.stretched.any():
        limited = means.clamp(-MOST_STRETCHED, MOST_STRETCHED)
        means = torch.where(torch.tensor(decoder.stretched), (limited.exp() - (-limited).exp()) / 2, means)
    values = torch.minimum(torch.maximum(centre + scale * means, low), high)
    return values if decoder.low.dtype.kind == "f" else values.round()


def to_onnx(network: PolicyModule, ports: Ports, example: dict[str, np.ndarray]) -> bytes:
    """`example` holds a batch of two or more for each input."""
    values = tuple(torch.from_numpy(example[name]) for name in ports.inputs)
    batch = torch.export.Dim("batch")
    levels = {logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnx_ir", "onnxscript"))}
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
    model.producer_name = "scrimmage"
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    return model.SerializeToString()
