"""PPO's settings."""

from typing import Annotated, Any, Literal

from scrimmage.algorithms.parts.on_lanes import OnLanesSettings
from scrimmage.core.settings import about
from scrimmage.core.spec import Role, Spec
from scrimmage.nets.design import Lstm


class PpoSettings(OnLanesSettings):
    compute: Annotated[
        Literal["experience", "gradients"], about("What workers send. gradients: one actor-critic update a round.")
    ] = "experience"
    whole_lives: Annotated[
        int,
        about(
            "gradients: a job plays until lives of this many decisions have ended, and uses only those.", ge=0, le=2**24
        ),
    ] = 0
    life_cap: Annotated[int, about("whole_lives: decisions after which a life is bootstrapped.", ge=1, le=2**20)] = 512
    epochs: Annotated[int, about("Passes over each round's experience.", ge=1, le=1000)] = 6
    minibatch: Annotated[int, about("Decisions in each update, at most.", ge=1, le=2**24)] = 256
    learning_rate: Annotated[float, about("Adam's step size.", gt=0)] = 1e-3
    anneal: Annotated[bool, about("Lower the learning rate and the entropy bonus to zero over the run.")] = True
    gamma: Annotated[float, about("Discount per decision.", ge=0, le=1)] = 0.99
    gae_lambda: Annotated[float, about("0 trusts the critic; 1 trusts the rewards that followed.", ge=0, le=1)] = 0.95
    clip: Annotated[float, about("How far from 1 an action's probability ratio still earns a gain.", gt=0)] = 0.2
    entropy: Annotated[float, about("Weight of the entropy bonus.", ge=0)] = 0.01
    value_weight: Annotated[float, about("Weight of the critic's squared error.", ge=0)] = 0.5
    policy_weight: Annotated[float, about("Weight of the policy gradient.", ge=0)] = 1.0
    imitation_weight: Annotated[float, about("Weight of the cross-entropy with the expert's actions.", ge=0)] = 1.0
    valid_weight: Annotated[float, about("Weight of a loss that has the logits foretell the mask.", ge=0)] = 0.0
    max_grad_norm: Annotated[float, about("Longer gradients are shortened to this.", gt=0)] = 0.5
    normalize_returns: Annotated[bool, about("Scale rewards so that returns are of size 1, and centre the critic.")] = (
        True
    )
    normalize_advantages: (
        Annotated[bool, about("To mean 0 and deviation 1. auto: unless workers send gradients, from small batches.")]
        | None
    ) = None
    log_std: Annotated[
        float, about("Continuous actions: the first log deviation; the range is -1 to 1.", ge=-10, le=3)
    ] = -0.5
    central_critic: Annotated[bool, about("The critic also sees every other agent's observation.")] = False
    lstm: Lstm = 0
    bptt: Annotated[int, about("With an LSTM: the steps that gradients flow back through.", ge=1, le=2**16)] = 32

    def network_parts(self, spec: Spec, role: Role) -> dict[str, Any]:
        return {"lstm": self.lstm, "overview": self.central_critic * len(spec.seats) * spec.observation_width}
