"""EfficientZero's settings."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from scrimmage.algorithms.on_lanes import OnLanesSettings
from scrimmage.core.actions import Continuous
from scrimmage.core.errors import InputError
from scrimmage.core.settings import about
from scrimmage.core.spec import Role, Spec
from scrimmage.data.replay import LearningStarts, ReplaySettings, UpdatesPerStep
from scrimmage.nets.design import Blueprint, Hidden
from scrimmage.nets.planning import design
from scrimmage.rollout.lanes import Lag

MOST_OPTIONS = 4096


class EfficientZeroSettings(ReplaySettings, OnLanesSettings):
    spare_workers: ClassVar[int] = 3  # beside those of the lanes, for reanalysis

    hidden: Hidden = (64,)
    activation: Annotated[Literal["relu"], about("The model has no other.")] = "relu"
    populations: Annotated[int, about("EfficientZero trains one.", ge=1, le=1)] = 1
    expert_plays: Annotated[float, about("It learns from the expert's own play, so this is 1.", ge=1, le=1)] = 1.0
    lag: Lag = 1

    latent: design.Latent = 64
    width: design.Width = 128
    blocks: design.Blocks = 0
    projector: design.Projector = (128, 64)
    predictor: design.Predictor = (64,)
    value_prefix: design.Prefix = 0
    prefix_steps: design.PrefixSteps = 5
    bins: design.Bins = 51
    reward_limit: Annotated[float, about("Of the bins. It grows when a reward needs more.", gt=0, le=1e30)] = 1.0
    value_limit: (
        Annotated[float, about("Of the bins. It grows with reward_limit. auto: the most possible.", gt=0, le=1e30)]
        | None
    ) = None

    simulations: design.Simulations = 16
    considered: design.Considered = 8
    value_range: Annotated[
        Literal["node", "tree"], about("Search scales values by their range in each node, or in the whole tree.")
    ] = "node"
    c_visit: Annotated[float, about("Scaled values add (c_visit + most visits) x c_scale to logits.", ge=0, le=1e6)] = (
        50.0
    )
    c_scale: Annotated[float, about("See c_visit.", gt=0, le=1e6)] = 0.1
    gamma: Annotated[float, about("Discount per decision.", ge=0, le=1)] = 0.99
    clip_rewards: Annotated[bool, about("Learn from rewards clipped to between -1 and 1.")] = False

    learning_starts: LearningStarts = 500
    updates_per_step: UpdatesPerStep = 0.5
    offline_updates: Annotated[int, about("Further updates after the last step.", ge=0, le=10**9)] = 0
    updates_per_job: (
        Annotated[int, about("Batches that one job reanalyses. auto: 32, or what fits in 64 MiB.", ge=1, le=4096)]
        | None
    ) = None
    self_play_every: Annotated[int, about("Updates between new weights for self-play.", ge=1)] = 32
    reanalyse_every: Annotated[int, about("The same for reanalysis, whose weights are that much older.", ge=1)] = 32
    reanalyse: Annotated[
        float, about("Of each batch that is searched again; the rest keeps its old search.", ge=0, le=1)
    ] = 1.0
    search_value_after: Annotated[int, about("Updates before a fresh search's value can be the target.", ge=0)] = 2000
    recent_steps: Annotated[int, about("The newest so many transitions keep the n-step target.", ge=0)] = 1000

    minibatch: Annotated[int, about("Unrolls in each update.", ge=2, le=2**14)] = 64
    unroll: Annotated[int, about("Steps of the model in each.", ge=1, le=64)] = 5
    n_step: Annotated[int, about("Rewards that are added up before a value takes over.", ge=1, le=256)] = 5
    value_weight: Annotated[float, about("Of the value's loss.", ge=0, le=1e6)] = 0.25
    consistency: Annotated[float, about("Of the loss that draws unrolled states to the real ones.", ge=0, le=1e6)] = 2.0
    entropy: Annotated[float, about("Bonus for the entropy of continuous actions.", ge=0, le=1e6)] = 0.05
    shift: (
        Annotated[int, about("Pixels by which images are moved at random. auto: a 24th of a side.", ge=0, le=1024)]
        | None
    ) = None
    intensity: Annotated[float, about("Deviation of the random factor on an image's brightness.", ge=0, le=0.5)] = 0.05

    optimiser: Annotated[Literal["adam", "sgd"], about("adam, or sgd with a momentum of 0.9.")] = "adam"
    learning_rate: Annotated[float, about("The step size, after a warm-up over 1% of the run.", gt=0)] = 1e-3
    anneal: Annotated[bool, about("Lower it to offline_rate times itself over the steps, not at their end.")] = True
    offline_rate: Annotated[float, about("Factor on the learning rate in offline updates.", gt=0, le=1)] = 0.1
    weight_decay: Annotated[float, about("Adds this much of each weight to its gradient.", ge=0, le=100)] = 2e-5
    max_grad_norm: Annotated[float, about("Longer gradients are shortened to this.", gt=0)] = 5.0

    def network_parts(self, spec: Spec, role: Role) -> dict[str, Any]:
        actions = role.actions
        if actions.options and (actions.width > 1 or actions.options > MOST_OPTIONS):
            raise InputError(
                f"efficientzero needs one choice of up to {MOST_OPTIONS:,} actions, or only continuous ones, "
                f"but the agent {role}. Use ppo."
            )
        if not all(
            np.abs([own.low, own.high]).max() < 2.0**62 for own in actions.decoders if isinstance(own, Continuous)
        ):
            raise InputError(f"efficientzero needs bounds on continuous actions, but the agent {role}. Use ppo.")
        if role.opens:
            raise InputError(f"efficientzero needs real bounds, but the agent {role}. Wrap it in RescaleAction.")
        if self.value_prefix and self.prefix_steps > self.unroll:
            raise InputError(
                f"prefix_steps is {self.prefix_steps}, but only unroll={self.unroll} steps would be learned."
            )
        if not self.simulations:
            raise InputError("Training needs simulations of 1 or more. A trained agent can act with none.")
        shape = design.Shape(**{name: getattr(self, name) for name in design.Shape.__struct_fields__})
        scaling = self.c_visit, self.c_scale, self.value_range == "tree"
        return {"model": shape, "search": design.Search(self.simulations, self.considered, self.gamma, *scaling)}

    def refuse_all_unused(self, networks: Sequence[Blueprint]) -> None:
        has_images = any(
            field.image for own in networks if own.encoder != "mlp" for field in own.role.observations.fields
        )
        for unused, reason, *names in (
            (not self.priority, "priority is 0", "importance"),
            (not self.value_prefix, "value_prefix is 0", "prefix_steps"),
            (not (self.offline_updates or self.anneal), "there is no anneal and offline_updates is 0", "offline_rate"),
            (not self.projector, "there is no projector", "predictor"),
            (not self.reanalyse, "reanalyse is 0", "search_value_after", "recent_steps"),
            (self.encoder == "resnet", "the encoder is resnet", "width"),
            (not has_images, "no encoder reads an image", "shift", "intensity"),
            (not any(own.role.actions.continuous for own in networks), "no action is continuous", "entropy"),
        ):
            if unused:
                self.refuse_unused(reason, *names)
