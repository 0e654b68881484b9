"""The settings of mcq."""

from typing import Annotated, Any

from scrimmage.algorithms.parts.on_lanes import OnLanesSettings
from scrimmage.core.settings import about
from scrimmage.core.spec import Role, Spec
from scrimmage.nets.design import Activation, Hidden


class McqSettings(OnLanesSettings):
    hidden: Hidden = (128, 128)
    activation: Activation = "relu"
    offline_steps: Annotated[int, about("The first steps, which come from logs or else the expert's play.", ge=0)] = 0
    logs: Annotated[str, about("A folder of recorded games, for the offline steps.")] | None = None
    log_games: Annotated[int, about("Games of the logs that each lane reads in a round.", ge=1, le=4096)] = 16
    imitation: Annotated[float, about("Share of the online jobs that the expert plays, at first.", ge=0, le=1)] = 0.0
    expert_plays: Annotated[float, about("mcq learns from the expert's own play, so this is 1.", ge=1, le=1)] = 1.0
    conservative: Annotated[float, about("Weight of the term that favours what logs and experts did.", ge=0)] = 5.0
    conservative_steps: (
        Annotated[int, about("Steps over which that weight falls to zero. auto: it stays.", ge=1)] | None
    ) = None
    gamma: Annotated[float, about("Discount per decision.", ge=0, le=1)] = 0.99
    return_lambda: Annotated[float, about("1 learns from whole returns; less trusts Q sooner.", ge=0, le=1)] = 0.8
    temperature: Annotated[float, about("Of the softmax over Q, where returns are of size 1.", gt=0)] = 0.05
    explore: Annotated[float, about("Share of the decisions that are drawn from that softmax.", ge=0, le=1)] = 1.0
    top_p: Annotated[float, about("The draw is among the best actions that hold this much of it.", gt=0, le=1)] = 1.0
    epochs: Annotated[int, about("Passes over each round's experience.", ge=1, le=1000)] = 4
    minibatch: Annotated[int, about("Decisions in each update, at most.", ge=1, le=2**24)] = 256
    learning_rate: Annotated[float, about("Adam's step size.", gt=0)] = 1e-3
    anneal: Annotated[bool, about("Lower the learning rate to zero over the offline steps, and again after.")] = True
    weight_decay: Annotated[float, about("AdamW's.", ge=0, le=100)] = 0.0
    max_grad_norm: Annotated[float, about("Longer gradients are shortened to this.", gt=0)] = 10.0
    compile: Annotated[bool, about("Learn through torch.compile, which needs a C++ compiler.")] = False

    @property
    def is_taught(self) -> bool:
        return bool(self.expert or self.logs)

    def is_offline(self, steps: int) -> bool:
        return steps < self.offline_steps

    def imitating(self, steps: int, number: int, lanes: int) -> int:
        return lanes if self.is_offline(steps) else super().imitating(steps, number, lanes)

    def rate(self, steps: int) -> float:
        first, last = (0, self.offline_steps) if self.is_offline(steps) else (self.offline_steps, self.steps)
        return self.learning_rate * (max(last - steps, 0) / max(last - first, 1) if self.anneal else 1)

    def caution(self, steps: int) -> float:
        return self.conservative * (max(1 - steps / self.conservative_steps, 0) if self.conservative_steps else 1)

    def network_parts(self, spec: Spec, role: Role) -> dict[str, Any]:
        return {"head": "dueling"}
