"""What is stored with a planning agent's weights: the shape of its model, and how it searches."""

from typing import Annotated

import msgspec

from scrimmage.core.typed import about

MOST_SIMULATIONS = 4096  # in a learned model
MOST_LOOKAHEAD = 1_000_000  # by a game's rules
USUAL_SIDE = 6
_Widths = tuple[Annotated[int, msgspec.Meta(ge=1, le=4096)], ...]

# They are settings too. A stranger's agent is held to the same limits.
Latent = Annotated[int, about("Numbers in a state; for resnet its planes, and for grid its spare ones.", ge=2, le=512)]
Width = Annotated[int, about("Of the hidden layers that make and advance a state.", ge=1, le=4096)]
Blocks = Annotated[int, about("Residual blocks in each part of the model.", ge=0, le=8)]
Side = Annotated[int, about("resnet: the picture is halved until no side is longer than this.", ge=1, le=64)]
Projector = Annotated[_Widths, about("Layer widths before states are compared; empty for none.", max_length=4)]
Predictor = Annotated[_Widths, about("Hidden widths after the projector, for unrolled states.", max_length=4)]
Prefix = Annotated[int, about("Width of the LSTM that predicts sums of rewards; 0 for plain rewards.", ge=0, le=2048)]
PrefixSteps = Annotated[int, about("Steps after which that LSTM and its sum start again.", ge=1, le=64)]
Bins = Annotated[int, about("Of the categorical values and rewards.", ge=3, le=4001)]
Simulations = Annotated[int, about("Nodes that a search adds.", ge=0, le=MOST_SIMULATIONS)]
Considered = Annotated[int, about("Actions tried at the root; continuous ones are sampled.", ge=2, le=1024)]


class Shape(msgspec.Struct, frozen=True, omit_defaults=True):
    latent: Latent
    width: Width
    blocks: Blocks
    projector: Projector
    predictor: Predictor
    value_prefix: Prefix
    prefix_steps: PrefixSteps
    bins: Bins
    side: Side = USUAL_SIDE

    @property
    def summed_steps(self) -> int:
        """The most rewards that one prediction adds up."""
        return self.prefix_steps if self.value_prefix else 1


class Lookahead(msgspec.Struct, frozen=True):
    """A search by the game's own rules. A network's value, times `scale` and plus `offset`, is a return."""

    simulations: Annotated[int, msgspec.Meta(ge=0, le=MOST_LOOKAHEAD)]
    scale: float = 1.0
    offset: float = 0.0


class Search(msgspec.Struct, frozen=True, omit_defaults=True):
    simulations: Simulations
    considered: Considered
    gamma: float
    c_visit: float
    c_scale: float
    tree_wide: bool
    improved_value: bool = False
    temperature: float | None = None  # a default of 0.0 would not be omitted, and stored designs have none
