"""What a new run takes over from an earlier one."""

import json
from pathlib import PurePath

from msgspec.structs import asdict

from scrimmage.core.blob import Blob, under
from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Context, State
from scrimmage.core.settings import Settings
from scrimmage.nets.design import Design, design_of

_SHAPING = ("hidden", "activation", "encoder", "lstm", "frames", "image_features", "inputs", "layer_norm", "residual")


def inherited(settings: Settings, context: Context, design: Design) -> list[State]:
    """The state that each network starts from, by `init` or `fork`."""
    if settings.init and settings.fork:
        raise InputError("init and fork both give the first weights. Leave one out.")
    if settings.init:
        return _weights(f"init={settings.init}", context.agent(settings.init), context, design)
    if not settings.fork:
        return [{} for _ in design.networks]
    agent, states = networks_of("fork", settings.fork, settings, context, design)
    weights = _weights(f"fork={settings.fork}", agent, context, design)
    return [state | own | {"progress": {}} for state, own in zip(states, weights, strict=True)]


def networks_of(key: str, run: str, settings: Settings, context: Context, design: Design) -> tuple[Blob, list[State]]:
    """Another run's last agent, and the state of its network for each of ours."""
    algorithm, state = context.run(run)
    if algorithm != settings.algorithm:
        raise InputError(f"{key}={run} is a run of {algorithm}, but this is one of {settings.algorithm}.")
    sources = _sources(f"{key}={run}", state["agent"], context, design)
    for ours, source in zip(design.networks, sources, strict=True):
        if (theirs := design_of(state["agent"]).networks[source]).search and theirs.note_size != ours.note_size:
            raise InputError(f"{key}={run} holds other searches. It needs considered={theirs.search.considered}.")
    return state["agent"], [state["networks"][index] for index in sources]


def _sources(what: str, agent: Blob, context: Context, design: Design) -> list[int]:
    if "bot" in agent.meta:
        raise InputError(f"{what} is a bot, which has no weights.")
    try:
        theirs = design_of(agent).seating(context.spec)
        ours = design.seating(context.spec)
    except InputError as error:
        raise InputError(f"{what} does not fit. {error}") from None
    places = (divmod(index, design.populations) for index in range(len(design.networks)))
    return [
        theirs[ours.index(first * design.populations)] + own % design_of(agent).populations for first, own in places
    ]


def _weights(what: str, agent: Blob, context: Context, design: Design) -> list[State]:
    sources = _sources(what, agent, context, design)
    weights = agent.arrays()
    for ours, source in zip(design.networks, sources, strict=True):
        theirs = design_of(agent).networks[source]
        is_alike = theirs.head == ours.head or (theirs.learns_values and ours.learns_values)
        if not is_alike or bool(theirs.model) != bool(ours.model):
            raise InputError(f"{what} was trained by another algorithm, whose network has other outputs.")
        needed = {name: getattr(theirs, name) for name in _SHAPING if getattr(theirs, name) != getattr(ours, name)}
        if PurePath(theirs.encoder).name == PurePath(ours.encoder).name:  # an agent does not name its folder
            needed.pop("encoder", None)
        for name in ("critic_hidden", "encoder_args"):
            if getattr(theirs, name) != getattr(ours, name):
                needed[name] = getattr(theirs, name) or ("auto" if name == "critic_hidden" else {})
        needed |= {"dueling": theirs.head == "dueling"} if theirs.head != ours.head else {}
        needed |= {"foresight": 0.3 if theirs.foretold else 0} if theirs.foretold != ours.foretold else {}
        needed |= {"central_critic": theirs.overview > 0} if theirs.overview != ours.overview else {}
        if theirs.model and ours.model:
            needed |= {name: own for name, own in asdict(theirs.model).items() if own != getattr(ours.model, name)}
        if needed:
            words = (f"{name}={json.dumps(value, separators=(',', ':'))}" for name, value in needed.items())
            raise InputError(f"{what} has another network. It needs these settings: {' '.join(words)}")
    return [{"weights": under(str(source), weights)} for source in sources]
