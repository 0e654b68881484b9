"""The settings that choose an agent's networks, and the description that is stored with its weights."""

from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Literal

import msgspec

from scrimmage.core.blob import Blob
from scrimmage.core.errors import InputError
from scrimmage.core.settings import Typed, about
from scrimmage.core.spec import Role, Spec

BUILT_IN_ENCODERS = ("auto", "mlp", "cnn")
SMALL_IMAGE = 1024  # up to this many numbers, an MLP reads an image well enough and far faster
MOST_PARAMETERS = 2**28


class NetworkSettings(Typed):
    hidden: Annotated[
        tuple[Annotated[int, msgspec.Meta(ge=1, le=16384)], ...],
        about("Layer widths of the actor, and of the critic.", max_length=32),
    ] = (64, 64)
    activation: Annotated[Literal["tanh", "relu"], about("tanh or relu.")] = "tanh"
    encoder: Annotated[
        str, about("mlp, cnn, or your own nn.Module as module:factory or file.py:factory. auto: cnn for large images.")
    ] = "auto"
    lstm: Annotated[int, about("Width of an LSTM memory; 0 for none.", ge=0, le=8192)] = 0
    frames: Annotated[int, about("How many of its latest observations the agent sees.", ge=1, le=256)] = 1
    policies: Annotated[
        Literal["shared", "team", "agent"], about("shared, team or agent: who shares weights, where spaces allow.")
    ] = "shared"
    central_critic: Annotated[bool, about("The critic also sees every other agent's observation.")] = False
    normalize_observations: Annotated[bool, about("Scale inputs by their running mean and deviation.")] = True


class Blueprint(msgspec.Struct, frozen=True):
    """One network. Its input is `frames` observations, oldest first, then `overview` columns for the critic."""

    role: Role
    hidden: tuple[int, ...]
    activation: Literal["tanh", "relu"]
    encoder: str
    lstm: int
    frames: int
    overview: int

    @property
    def actor_width(self) -> int:
        return self.frames * self.role.observations.width

    @property
    def outputs(self) -> int:
        return self.role.actions.options + self.role.actions.continuous

    @property
    def frame_memory(self) -> int:
        """A memory holds a flag that the life has begun and the earlier frames, then the LSTM's state."""
        return (self.frames > 1) + (self.frames - 1) * self.role.observations.width

    @property
    def memory_size(self) -> int:
        return self.frame_memory + 2 * self.lstm

    @property
    def is_mlp(self) -> bool:
        return self.encoder == "mlp" and not self.lstm

    def sizes(self, features: int) -> dict[str, list[int]]:
        """The layer widths of the two MLPs that read the features."""
        return {"actor": [features, *self.hidden, self.outputs], "critic": [features + self.overview, *self.hidden, 1]}


class Design(msgspec.Struct, frozen=True):
    networks: tuple[Blueprint, ...]
    seats: tuple[tuple[str, int], ...]  # each seat's name and network
    masked: bool  # it was trained with masks that are not part of its observations

    def meta(self) -> dict[str, str]:
        return {"design": msgspec.json.encode(self).decode()}

    def seating(self, spec: Spec) -> list[int]:
        """The network for each of an environment's seats."""
        by_name, networks = dict(self.seats), []
        for seat in spec.seats:
            role = spec.roles[seat.role]
            fitting = [index for index, blueprint in enumerate(self.networks) if blueprint.role.fits(role)]
            if not fitting:
                raise InputError(f"The agent {self.networks[0].role}, but the environment's {seat.name} {role}.")
            if len(fitting) > 1 and by_name.get(seat.name) not in fitting:
                raise InputError(f"The agent has a policy for each of its seats, but none for {seat.name}.")
            networks.append(by_name[seat.name] if len(fitting) > 1 else fitting[0])
        return networks


_decode = lru_cache(16)(msgspec.json.Decoder(Design).decode)


def design_of(agent: Blob) -> Design:
    return _decode(agent.meta["design"])


def design(settings: NetworkSettings, spec: Spec) -> Design:
    if len(spec.seats) == 1:
        settings.refuse_unused("the environment has one agent", "policies", "central_critic")
    groups: dict[tuple[int, str], int] = {}
    seats = []
    for seat in spec.seats:
        sharers = {"shared": "", "team": seat.team, "agent": seat.name}[settings.policies]
        seats.append((seat.name, groups.setdefault((seat.role, sharers), len(groups))))
    overview = len(spec.seats) * spec.observation_width if settings.central_critic else 0
    networks = tuple(_blueprint(settings, spec.roles[role], overview) for role, _ in groups)
    return Design(networks, tuple(seats), spec.masked)


def _blueprint(settings: NetworkSettings, role: Role, overview: int) -> Blueprint:
    largest_image = max((field.width for field in role.observations.fields if field.image), default=0)
    if settings.encoder == "cnn" and not largest_image:
        raise InputError(f"encoder=cnn needs an image, but the agent {role}.")
    encoder = ("cnn" if largest_image > SMALL_IMAGE else "mlp") if settings.encoder == "auto" else settings.encoder
    blueprint = Blueprint(role, settings.hidden, settings.activation, encoder, settings.lstm, settings.frames, overview)
    sizes = blueprint.sizes(blueprint.actor_width if encoder == "mlp" else 1).values()
    parameters = sum(a * b for widths in sizes for a, b in pairwise(widths))
    if parameters > MOST_PARAMETERS:
        raise InputError(f"The network would have {parameters:,} parameters; the limit is {MOST_PARAMETERS:,}.")
    return blueprint
