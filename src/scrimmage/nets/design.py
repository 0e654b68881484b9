"""The settings that choose an agent's networks, and the description that is stored with its weights."""

import dataclasses
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from scrimmage.core.actions import Continuous
from scrimmage.core.arguments import names_nothing
from scrimmage.core.blob import Blob
from scrimmage.core.errors import InputError
from scrimmage.core.observations import Field
from scrimmage.core.spaces import MOST_WIDTH, Path
from scrimmage.core.spec import MASK_PATH, Role, Spec
from scrimmage.core.typed import Typed, about
from scrimmage.nets.inputs import Inputs, parse
from scrimmage.nets.planning.design import Lookahead, Search, Shape

RAW_ENCODERS = ("grid", "sprites")  # they read a picture unscaled, and have their own consistency loss
MODEL_ENCODERS = ("resnet", *RAW_ENCODERS)  # each is a part of a learned model
BUILT_IN_ENCODERS = ("auto", "mlp", "cnn", *MODEL_ENCODERS)
SMALL_IMAGE = 1024  # up to this many numbers, an MLP reads an image well enough and far faster
MOST_PARAMETERS = 2**28
MOST_POPULATIONS = 256
CRITICS = "critic", "twin"

# They are settings and parts of a blueprint, so a stranger's agent is held to the same limits.
Widths = tuple[Annotated[int, msgspec.Meta(ge=1, le=16384)], ...]
Hidden = Annotated[Widths, about("Layer widths.", max_length=32)]
Activation = Annotated[Literal["tanh", "relu"], about("tanh or relu.")]
ImageFeatures = Annotated[int, about("Width of the layer that follows a cnn's convolutions.", ge=1, le=8192)]
Frames = Annotated[int, about("How many of its latest observations the agent sees.", ge=1, le=256)]
CriticHidden = Annotated[Widths, about("The critic's layer widths. auto: as hidden.", max_length=32)]
LayerNorm = Annotated[bool, about("Normalise each hidden layer before its activation.")]
Residual = Annotated[bool, about("Add each hidden layer's input to its output, where they have one width.")]
Lstm = Annotated[int, about("Width of an LSTM memory; 0 for none.", ge=0, le=8192)]
Options = tuple[Annotated[int, msgspec.Meta(ge=0)], ...]


class NetworkSettings(Typed):
    hidden: Hidden = (64, 64)
    activation: Activation = "tanh"
    encoder: Annotated[
        str,
        about("mlp, cnn, a file.py:factory, or for efficientzero resnet, grid or sprites. auto: cnn for large images."),
    ] = "auto"
    encoder_args: Annotated[dict[str, Any], about("Arguments of your encoder: encoder_args.NAME=VALUE.")] = (
        dataclasses.field(default_factory=dict)
    )
    layer_norm: LayerNorm = False
    residual: Residual = False
    image_features: ImageFeatures = 256
    frames: Frames = 1
    inputs: Annotated[
        tuple[str, ...],
        about("In place of the whole frames: columns, and differences such as 16-16@1 within 10.", max_length=4096),
    ] = ()
    only_actions: Annotated[
        Options, about("The agent chooses among these actions, counted from 0; empty for all.", max_length=2**20)
    ] = ()
    policies: Annotated[
        Literal["shared", "team", "agent"], about("shared, team or agent: who shares weights, where spaces allow.")
    ] = "shared"
    populations: Annotated[
        int, about("Policies with weights of their own, of which each life gets one.", ge=1, le=MOST_POPULATIONS)
    ] = 1
    normalize_observations: Annotated[bool, about("Scale inputs by their running mean and deviation.")] = True

    def network_parts(self, spec: Spec, role: Role) -> dict[str, Any]:
        """The fields of a blueprint that the algorithm decides."""
        return {}


class Blueprint(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    """One network. It is shown `frames` observations, oldest first; a critic is also shown `overview` columns.

    The actor's outputs are a policy's logits and means, or each option's value. Dueling adds the state's value.
    A squashed policy gives means and log deviations, and has two CRITICS, which are also shown an action.
    A joint one has no critic, but gives some `values` after its logits: the mover's, and then the next seats'.
    One with a `model` has neither actor nor critic, and chooses by a `search`.
    """

    role: Role
    hidden: Hidden
    activation: Literal["tanh", "relu"]
    encoder: str
    lstm: Lstm = 0
    frames: Frames = 1
    overview: Annotated[int, msgspec.Meta(ge=0)] = 0
    head: Literal["policy", "values", "dueling", "squashed", "joint"] = "policy"
    image_features: ImageFeatures = 256
    inputs: tuple[str, ...] = ()
    only_actions: Options = ()
    model: Shape | None = None
    search: Search | None = None
    tables: tuple[str, ...] = ()  # see Spec
    critic_hidden: Hidden | None = None  # where it is not `hidden`
    layer_norm: bool = False
    residual: bool = False
    encoder_args: dict[str, Any] | None = None
    own_actor: bool = False  # `encoder` names an algorithm, whose `Actor` is the whole network
    foretold: Annotated[int, msgspec.Meta(ge=0, le=4096)] = 0  # further outputs of each critic, after its value
    values: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 0
    bounded: bool = False  # those are the tanh of its outputs
    lookahead: Lookahead | None = None

    def __post_init__(self) -> None:
        if not names_nothing(self.encoder_args):  # an agent holds them, and it may be a stranger's
            raise InputError("encoder_args may hold numbers, flags and plain words, but no path and no name of code.")
        if (count := self.frames * self.role.observations.width) > MOST_WIDTH:
            raise InputError(f"{self.frames} frames would take {count:,} numbers; the limit is {MOST_WIDTH:,}.")

    @cached_property
    def images(self) -> list[Field]:
        """What convolutions read. That is a table only where there is nothing else."""
        shaped = [field for field in self.role.observations.fields if field.image]
        return [field for field in shaped if field.name not in self.tables] or shaped

    @cached_property
    def table(self) -> Inputs:
        return parse(self.inputs, self.frames, self.role)

    def read(self, stacks: np.ndarray) -> np.ndarray:
        """The actor's inputs."""
        return self.table.of(stacks) if self.inputs else stacks

    @cached_property
    def offered(self) -> np.ndarray:
        return np.isin(np.arange(self.role.actions.options), self.only_actions)

    def legal(self, mask: np.ndarray) -> np.ndarray:
        """Narrows masks to `only_actions`, wherever that leaves a choice."""
        if not self.only_actions:
            return mask
        mask = mask[:, : len(self.offered)]
        narrowed = mask & self.offered
        return np.where(narrowed.any(1, keepdims=True), narrowed, mask)

    @property
    def actor_width(self) -> int:
        return len(self.table.first) if self.inputs else self.frames * self.role.observations.width

    @property
    def outputs(self) -> int:
        actions = self.role.actions
        return actions.options + actions.continuous + self.acted + (self.head == "dueling") + self.values

    @property
    def learns_values(self) -> bool:
        """In place of a policy."""
        return self.head in ("values", "dueling")

    @property
    def acted(self) -> int:
        """The columns of an action that its critics are shown."""
        return self.role.actions.continuous if self.head == "squashed" else 0

    @property
    def critic_width(self) -> int:
        return self.actor_width + self.overview + self.acted

    @property
    def frame_memory(self) -> int:
        """A memory holds a flag that the life has begun and the earlier frames, then the LSTM's state."""
        return (self.frames > 1) + (self.frames - 1) * self.role.observations.width

    @property
    def memory_size(self) -> int:
        return self.frame_memory + 2 * self.lstm

    @property
    def is_mlp(self) -> bool:
        return self.encoder == "mlp" and not self.lstm and not self.model

    @property
    def note_size(self) -> int:
        """A search notes the root's value, each candidate's improved probability, and the candidates if sampled."""
        actions = self.role.actions
        if self.head == "joint":
            return self.values + actions.options
        return 1 + (actions.options or self.search.considered * (1 + actions.continuous)) if self.search else 0

    def sizes(self, features: int) -> dict[str, list[int]]:
        """The layer widths of the MLPs that read the features."""
        if self.model or self.own_actor:
            return {}
        critic_hidden = self.hidden if self.critic_hidden is None else self.critic_hidden
        critics = CRITICS[: {"policy": 1, "squashed": 2}.get(self.head, 0)]
        critic = [features + self.overview + self.acted, *critic_hidden, 1 + self.foretold]
        return {"actor": [features, *self.hidden, self.outputs], **dict.fromkeys(critics, critic)}


class Design(msgspec.Struct, frozen=True, omit_defaults=True):
    networks: tuple[Blueprint, ...]
    seats: tuple[tuple[str, int], ...]  # each seat's name and network
    masked: bool  # it was trained with masks that are not part of its observations
    # A seat's network is followed by those of its other populations.
    populations: Annotated[int, msgspec.Meta(ge=1, le=MOST_POPULATIONS)] = 1
    mask_path: Path = MASK_PATH  # see Spec

    @property
    def can_sample(self) -> bool:
        """A network of values gives no probabilities to draw by."""
        return not any(network.learns_values for network in self.networks)

    @property
    def simulations(self) -> int:
        """Of its search by the game's rules."""
        lookahead = self.networks[0].lookahead
        return lookahead.simulations if lookahead else 0

    def with_own_actor(self, name: str) -> "Design":
        """The `Actor` of the algorithm with this name, in place of each network."""
        return replace(self, networks=tuple(replace(own, encoder=name, own_actor=True) for own in self.networks))

    def meta(self) -> dict[str, str]:
        return {"design": msgspec.json.encode(self).decode()}

    def scaled_alike(self, spec: Spec) -> Spec:
        """The spec, with actions scaled as this agent's were when it learned."""
        opens = {network.role.action: network.role.opens for network in self.networks}
        roles = tuple(replace(role, opens=opens.get(role.action, role.opens)) for role in spec.roles)
        return replace(spec, roles=roles)

    def seating(self, spec: Spec) -> list[int]:
        """The network for each of an environment's seats."""
        by_name = dict(self.seats)
        networks = []
        for seat in spec.seats:
            role = spec.roles[seat.role]
            fitting = [
                index
                for index, blueprint in enumerate(self.networks)
                if blueprint.role.fits(role) and index % self.populations == 0
            ]
            if not fitting:
                raise InputError(f"The agent {self.networks[0].role}, but the environment's {seat.name} {role}.")
            if len(fitting) > 1 and by_name.get(seat.name) not in fitting:
                raise InputError(f"The agent has a policy for each of its seats, but none for {seat.name}.")
            networks.append(by_name[seat.name] if len(fitting) > 1 else fitting[0])
        return networks


_decode = lru_cache(16)(msgspec.json.Decoder(Design).decode)


def design_of(agent: Blob) -> Design:
    return _decode(agent.meta["design"])


def samples(agent: Blob) -> bool:
    """Whether it draws its actions, in place of taking the likeliest."""
    return agent.meta.get("samples") is True


def with_sampling(agent: Blob, sample: bool) -> Blob:
    """The way of acting is no part of a run's digest, so it is added when the agent is handed out."""
    if sample == samples(agent):
        return agent
    meta = {name: value for name, value in agent.meta.items() if name != "samples"}
    return Blob.of(agent.arrays(), meta | {"samples": True} if sample else meta)


def design(settings: NetworkSettings, spec: Spec) -> Design:
    """The networks that a run with these settings trains."""
    if len(spec.seats) == 1:
        settings.refuse_unused("the environment has one agent", "policies", "populations")
    groups: dict[tuple[int, str], int] = {}
    seats = []
    for seat in spec.seats:
        sharers = {"shared": "", "team": seat.team, "agent": seat.name}[settings.policies]
        seats.append((seat.name, groups.setdefault((seat.role, sharers), len(groups)) * settings.populations))
    networks = tuple(
        _blueprint(settings, spec, spec.roles[role]) for role, _ in groups for _ in range(settings.populations)
    )
    if all(network.encoder != "cnn" for network in networks):
        settings.refuse_unused("the encoder is not cnn", "image_features")
    # Only the default object itself is left out of the stored design, and so of the digest.
    mask_path = MASK_PATH if spec.mask_path == MASK_PATH else spec.mask_path
    return Design(networks, tuple(seats), spec.masked, settings.populations, mask_path)


def check_options(name: str, options: Options, role: Role) -> None:
    """For a setting that lists actions."""
    if options and (role.actions.width != 1 or role.actions.continuous):
        raise InputError(f"The setting {name} needs a Discrete action space, but the agent {role}.")
    if options and max(options) >= role.actions.options:
        raise InputError(f"The setting {name} names action {max(options)}; they are 0 to {role.actions.options - 1}.")


def require_bounds(algorithm: str, role: Role) -> None:
    """For an algorithm that squashes its continuous actions into their bounds."""
    bounds = ([own.low, own.high] for own in role.actions.decoders if isinstance(own, Continuous))
    if role.opens:
        raise InputError(f"{algorithm} needs real bounds, but the agent {role}. Wrap it in RescaleAction.")
    if not all(np.abs(own).max() < 2.0**62 for own in bounds):
        cure = "Give its action_space the range in which useful actions lie, or use ppo."
        raise InputError(f"{algorithm} needs bounds on continuous actions, but the agent {role}. {cure}")


def _blueprint(settings: NetworkSettings, spec: Spec, role: Role) -> Blueprint:
    largest_image = max((field.width for field in role.observations.fields if field.image), default=0)
    if settings.encoder == "cnn" and not largest_image:
        raise InputError(f"encoder=cnn needs an image, but the agent {role}.")
    encoder = settings.encoder
    if encoder == "auto":
        widths = [field.width for field in role.observations.fields if field.image and field.name not in spec.tables]
        encoder = "cnn" if max(widths, default=0) > SMALL_IMAGE and not settings.inputs else "mlp"
    if settings.inputs and encoder != "mlp":
        raise InputError(f"The setting inputs goes only with encoder=mlp. Set inputs=[] for encoder={encoder}.")
    check_options("only_actions", settings.only_actions, role)
    parts = settings.network_parts(spec, role)
    if encoder in MODEL_ENCODERS and "model" not in parts:
        raise InputError(f"encoder={encoder} goes only with efficientzero. Use cnn.")
    if encoder in MODEL_ENCODERS and largest_image != role.observations.width:
        raise InputError(f"encoder={encoder} needs one image and nothing else, but the agent {role}.")
    if encoder in BUILT_IN_ENCODERS:
        settings.refuse_unused("the encoder takes no arguments", "encoder_args")
    elif settings.encoder_args:
        parts["encoder_args"] = settings.encoder_args
    hidden_layers = settings.hidden, parts.get("critic_hidden") or ()
    if "model" in parts or not any(hidden_layers):
        settings.refuse_unused("there is no MLP with a hidden layer", "layer_norm", "residual")
    if not any(a == b for widths in hidden_layers for a, b in pairwise(widths)):
        settings.refuse_unused("no two hidden layers in a row have one width", "residual")
    named = "frames", "image_features", "inputs", "only_actions", "layer_norm", "residual"
    chosen = {name: getattr(settings, name) for name in named}
    blueprint = Blueprint(role, settings.hidden, settings.activation, encoder, tables=spec.tables, **chosen, **parts)
    sizes = blueprint.sizes(blueprint.actor_width if encoder == "mlp" else 1).values()
    parameters = settings.populations * sum(a * b for widths in sizes for a, b in pairwise(widths))
    if parameters > MOST_PARAMETERS:
        raise InputError(f"The network would have {parameters:,} parameters; the limit is {MOST_PARAMETERS:,}.")
    return blueprint
