"""An agent as one file, checked against the agent before it is written."""

import json
import os
import warnings
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from scrimmage.api import outputs
from scrimmage.api.agent import Agent, load
from scrimmage.api.outputs import Written
from scrimmage.core import formats
from scrimmage.core.blob import Blob, under
from scrimmage.core.errors import InputError, ScrimmageError, require_extra
from scrimmage.core.observations import Field
from scrimmage.core.seeds import stream
from scrimmage.core.spaces import Box, Text, assemble, leaves, pick
from scrimmage.nets.design import Blueprint, design_of
from scrimmage.nets.mlp import has_value
from scrimmage.recipes import agents, code, sharing
from scrimmage.recipes.agents import with_simulations
from scrimmage.recipes.commands import command
from scrimmage.trainer import machine

CHECKED = (1, 3, 96)  # the sizes of the batches, each of which plays some steps
CHECKED_STEPS = 4
MOST_CHECKED_NUMBERS = 2**22  # in a batch
TIES = 0.01  # the share of actions that may differ, since rounding decides between options that are all but equal


def export(
    agent: Agent | str | os.PathLike[str],
    /,
    *,
    out: str | os.PathLike[str],
    seat: str | None = None,
    half: bool = False,
    force: bool = False,
    allow_env: bool = False,
) -> Written:
    """Writes a .safetensors file, which `load` opens, or an .onnx file, which needs nothing of ours.

    An ONNX file holds one policy; where seats have their own, `seat` says whose. With `half` a safetensors file
    has 16-bit weights. `force` replaces any file.
    """
    path = outputs.destination(out, force, ".safetensors", ".onnx")
    agent = Agent(agent.name, agent._stored) if isinstance(agent, Agent) else load(agent, allow_env=allow_env)
    with machine.borrowed_process():
        if path.suffix.lower() == ".onnx":
            if half:
                raise InputError("Only a safetensors file can have weights of half the size.")
            return outputs.write(path, *_as_onnx(agent, seat))
        if seat is not None:
            raise InputError("A safetensors file holds the policies of all seats, so it takes no seat.")
        return outputs.write(path, *_as_safetensors(agent, half))


def _as_safetensors(agent: Agent, half: bool) -> tuple[bytes, list[str]]:
    stored = agent._stored
    design = design_of(agent._stored.blob)
    settings, withheld = sharing.shared(stored.settings)
    withheld = [*stored.withheld, *withheld]
    environment = sharing.shared_environment(stored.environment, code.named_in(stored.settings, ("env", "eval_env")))
    origin = agents.Exported(
        format=formats.AGENT,
        settings=settings,
        env_args=json.dumps(settings["env_args"]),
        withheld=tuple(withheld),
        environment=environment,
        machine=stored.machine,
        units=stored.known_units,
    )
    encoders = {
        own.encoder: settings["algorithm" if own.own_actor else "encoder"]
        for own in design.networks
        if code.is_code(own.encoder)
    }
    bare = agents.bare(stored.blob, lambda name: encoders.get(name, name))
    weights = bare.arrays()
    kept = {name: own.astype(np.float16) if half and name.endswith(".weight") else own for name, own in weights.items()}
    blob = Blob.of(kept, bare.meta | msgspec.to_builtins(origin) | {"command": command(settings, withheld)})

    known = stored.code | {new: code.find(old, stored.code) for old, new in encoders.items()}
    if half:  # the rounding is asked for
        stored = stored._replace(blob=agents.widened(Blob.of(kept, stored.blob.meta)))
    twins = [
        _unsearched(agent.name, own)
        for own in (stored, stored._replace(blob=agents.widened(Blob(blob.data)), code=known))
    ]
    for index, blueprint in list(enumerate(design.networks))[:: design.populations]:
        seat = next(name for name, network in design.seats if network == index)
        for step, values, mask in _trials(blueprint, weights[f"{index}/normaliser"], True):
            _compare([_act(own, blueprint, seat, step, values, mask) for own in twins], [])
    agents.remember_export(blob, stored)
    notes = [
        f"It holds no code, so whoever loads it needs {name}, or passes encoder=. ONNX would hold all."
        for name in {*encoders.values()}
    ]
    if withheld:
        notes.append(f"It leaves out {', '.join(withheld)}, which whoever runs it supplies.")
    return blob.data, notes


def _unsearched(name: str, stored: agents.Stored) -> Agent:
    """A random observation is no position of a game."""
    return Agent(name, with_simulations(stored, 0) if design_of(stored.blob).simulations else stored)


def _as_onnx(agent: Agent, seat: str | None) -> tuple[bytes, list[str]]:
    require_extra("Exporting to ONNX", "export", "onnx", "onnxscript", "onnxruntime")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or importing it starts to report to its makers
    import onnxruntime

    from scrimmage.nets.module import PolicyModule
    from scrimmage.nets.planning.model import WorldModel
    from scrimmage.nets.portable import MASK, MEMORY, NEXT_MEMORY, PROBABILITIES, VALUE, Ports, to_onnx

    stored = agent._stored
    design = design_of(agent._stored.blob)
    seat, index = design.seats[agent._seat(seat)]
    blueprint = design.networks[index]
    weights = under(str(index), stored.blob.arrays())
    ports = Ports(blueprint, design, agent.samples, stored.units[index] if has_value(blueprint, weights) else None)
    kind = WorldModel if blueprint.model else PolicyModule
    network = kind(blueprint, lambda name: code.find(name, stored.code), 0, weights)
    agent = Agent(agent.name, with_simulations(stored, 0)) if blueprint.model or blueprint.lookahead else agent
    trials = list(_trials(blueprint, weights["normaliser"], ports.masked))

    def inputs(values: dict[Field, np.ndarray], mask: np.ndarray | None) -> dict[str, Any]:
        if ports.mask_field and mask is not None:
            values[ports.mask_field] = mask.astype(ports.mask_field.leaf.dtype).reshape(values[ports.mask_field].shape)
        given = {name: values[field] for name, field in ports.fields.items()}
        return given | {MASK: mask, MEMORY: np.zeros((len(given[ports.inputs[0]]), blueprint.memory_size), np.float32)}

    try:
        data = to_onnx(network, ports, inputs(*trials[CHECKED_STEPS][1:]))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
        pairs = []
        memory = dict[str, Any]()
        for step, values, mask in trials:
            given = inputs(values, mask) | (memory if step else {})
            found = dict(
                zip(ports.outputs, session.run(None, {name: given[name] for name in ports.inputs}), strict=True)
            )
            memory = {MEMORY: found[NEXT_MEMORY]} if blueprint.memory_size else {}
            asked = [name for name in (PROBABILITIES, VALUE) if name in found]
            ours = _act(agent, blueprint, seat, step, values, mask, asked)
            pairs.append((ours, [found[name] for name in (*asked, *ports.greedy)]))
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ScrimmageError(f"This network cannot be put into ONNX: {cause:.300}") from error
    sides = ([np.concatenate(parts) for parts in zip(*side, strict=True)] for side in zip(*pairs, strict=True))
    count = _compare(list(sides), ["An encoder of your own must treat every batch size and value alike."])
    ends = {"inputs": session.get_inputs(), "outputs": session.get_outputs()}
    notes = [
        f"Its {what}: "
        + ", ".join(f"{end.name} {end.type[7:-1]}[{', '.join(map(str, end.shape))}]" for end in own)
        + "."
        for what, own in ends.items()
    ]
    notes += [f"It holds the first of {design.populations} populations."] * (design.populations > 1)
    notes += ["It holds the policy, which acts without a search."] * bool(blueprint.model or design.simulations)
    notes += ["It draws its actions, as the agent does. greedy_action is the likeliest."] * agent.samples
    notes += [agents.UNSCALED] * bool(ports.units and stored.unscaled)
    notes += ["Text goes in as flags, which docs/environments.md describes."] * any(
        isinstance(field.leaf, Text) for field in blueprint.role.observations.fields
    )
    notes += ["Start memory at zeros, and pass next_memory on to the next step."] * (blueprint.memory_size > 0)
    return data, [*notes, f"ONNX Runtime chose as the agent does in {count:,} random situations."]


def _trials(blueprint: Blueprint, normaliser: np.ndarray, masked: bool) -> Any:
    """Each is a step's number, a batch of values for each field of the observation, and perhaps masks."""
    generator = stream("export")
    role = blueprint.role
    for size in CHECKED:
        size = min(size, max(MOST_CHECKED_NUMBERS // role.observations.width, 3))
        for step in range(CHECKED_STEPS):
            seen = None if blueprint.inputs else normaliser
            values = {field: _sample(field, size, seen, generator) for field in role.observations.fields}
            mask = generator.random((size, role.actions.options)) < 0.5
            firsts = role.actions.first_options
            np.put_along_axis(
                mask, firsts + generator.integers(role.actions.choices, size=(size, len(firsts))), True, 1
            )
            yield step, values, mask if masked and role.actions.options else None


def _sample(field: Field, size: int, normaliser: np.ndarray | None, generator: np.random.Generator) -> np.ndarray:
    """Like what the network saw in training, where its statistics tell."""
    leaf = field.leaf
    if isinstance(leaf, Box):
        low, high = leaf.bounds()
        values: np.ndarray = generator.normal(size=(size, leaf.size))
        if leaf.dtype == "uint8":
            values = generator.integers(low, high, values.shape, endpoint=True)
        elif normaliser is not None:
            mean, scale = normaliser[:, field.columns]
            values = values / scale + mean + (0 if field.origin is None else field.origin)
        values = (values if low.dtype.kind == "f" else np.rint(values)).clip(low, high)
    else:
        values = generator.integers(leaf.counts, size=(size, leaf.size)) + leaf.starts
    return values.astype(leaf.dtype).reshape(size, *leaf.shape)


def _act(
    agent: Agent,
    blueprint: Blueprint,
    seat: str,
    step: int,
    values: dict[Field, np.ndarray],
    mask: np.ndarray | None,
    asked: Sequence[str] = (),
) -> list[np.ndarray]:
    """What the `asked` methods give, and then each part of its likeliest action."""
    if not step:
        agent.reset()
    role = blueprint.role
    observation = assemble(blueprint.role.observation, iter(values.values()))
    with warnings.catch_warnings(action="ignore"):
        found = [getattr(agent, method)(observation, mask, seat=seat) for method in asked]
    action = agent.act(observation, mask, seat=seat, sample=False)
    return [*found, *(pick(action, path) for path, _ in leaves(role.action))]


def _compare(sides: list[list[np.ndarray]], advice: list[str]) -> int:
    """Takes the agent's actions and the export's. Returns their number."""
    differ = np.zeros(len(sides[0][0]), bool)
    for ours, theirs in zip(*sides, strict=True):
        slack = 1e-3 * ours.std() + 1e-5 * np.abs(ours) + 1e-6 if ours.dtype.kind == "f" else 0
        differ |= ~(np.abs(ours.astype(float) - theirs) <= slack).reshape(len(ours), -1).all(1)
    if differ.mean() > TIES:
        complaint = (
            f"The export acted otherwise than the agent in {differ.mean():.0%} of the checks, and was not written."
        )
        raise ScrimmageError(" ".join([complaint, *advice]))
    return len(differ) - int(differ.sum())
