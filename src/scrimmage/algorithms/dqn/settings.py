"""DQN's settings."""

from typing import Annotated, Any

from scrimmage.algorithms.parts.exploration import ExplorationSettings
from scrimmage.algorithms.parts.lanes import Lag
from scrimmage.algorithms.parts.memories import MemorySettings
from scrimmage.algorithms.parts.on_lanes import OnLanesSettings
from scrimmage.core.settings import about
from scrimmage.core.spec import Role, Spec
from scrimmage.nets.design import Activation, Hidden


class DqnSettings(ExplorationSettings, MemorySettings, OnLanesSettings):
    hidden: Hidden = (128, 128)
    activation: Activation = "relu"
    lag: Lag = 1
    expert_plays: Annotated[float, about("DQN learns from the expert's own play, so this is 1.", ge=1, le=1)] = 1.0
    minibatch: Annotated[int, about("Transitions in each update.", ge=1, le=2**20)] = 128
    learning_rate: Annotated[float, about("Adam's step size.", gt=0)] = 1e-3
    anneal: Annotated[bool, about("Lower the learning rate to zero over the run.")] = True
    weight_decay: Annotated[float, about("AdamW's. It helps where most inputs are of no use.", ge=0, le=100)] = 0.0
    max_grad_norm: Annotated[float, about("Longer gradients are shortened to this.", gt=0)] = 10.0
    gamma: Annotated[float, about("Discount per decision.", ge=0, le=1)] = 0.99
    n_step: Annotated[int, about("Rewards that are added up before a value takes over.", ge=1, le=10_000)] = 3
    dueling: Annotated[bool, about("Q is the state's value, plus the action's advantage over the mean.")] = True
    double: Annotated[bool, about("The learner picks the next action, and the target network values it.")] = True
    target_every: Annotated[int, about("Updates between copies to the target network; 0 for none.", ge=0)] = 200
    huber: Annotated[float, about("The loss grows linearly past this error; 0 for squared errors.", ge=0)] = 10.0
    clip_rewards: Annotated[bool, about("Learn from rewards clipped to between -1 and 1.")] = False
    reward_ends_return: Annotated[bool, about("Look no further than the next reward, for games of points.")] = False

    def network_parts(self, spec: Spec, role: Role) -> dict[str, Any]:
        return {"head": "dueling" if self.dueling else "values"}
