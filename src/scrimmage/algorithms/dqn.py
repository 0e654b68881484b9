"""Deep Q-learning (Mnih et al., 2015), with a dueling head, double Q, n-step returns and a success memory.

Lanes play epsilon-greedily, and their experience goes into a replay buffer. `DqnLearner.update` draws batches from
that, and makes a step down `DqnLearner.loss` for each.
"""

import math
from typing import Annotated, Any

import numpy as np
from msgspec.structs import replace

from scrimmage.algorithms.on_replay import OnReplay, OnReplaySettings, ReplayLearner
from scrimmage.algorithms.own_learners import loss_term, refuse_stray_terms
from scrimmage.core.blob import Blob
from scrimmage.core.checks import check_range
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done, Job, Metrics
from scrimmage.core.protocols import Context, Policy, State
from scrimmage.core.seeds import derive
from scrimmage.core.settings import LearningRate, scheduled
from scrimmage.core.spec import Role, Spec
from scrimmage.core.state import Stored
from scrimmage.core.typed import about
from scrimmage.data.replay import Batch, ReplayBuffer, SuccessReplaySettings
from scrimmage.data.ring import Returns
from scrimmage.nets.design import Activation, Hidden
from scrimmage.nets.distributions import QValues
from scrimmage.nets.network import Network, Outputs, Start, make_network
from scrimmage.rollout.exploration import Exploration, ExplorationSettings, Exploring
from scrimmage.rollout.lanes import Lag

STATISTICS = ("td", "q")
# As in DQfD, a demonstration's action should be worth this much more than the others, of which it tells nothing.
MARGIN = 0.8
FOLLOWED = 0.5  # the share of a run over which that fades, so that the agent can pass its teacher


class DqnSettings(ExplorationSettings, SuccessReplaySettings, OnReplaySettings):
    hidden: Hidden = (128, 128)
    activation: Activation = "relu"
    lag: Lag = 1
    expert_plays: Annotated[float, about("DQN learns from the expert's own play, so this is 1.", ge=1, le=1)] = 1.0
    learning_rate: LearningRate = 1e-3
    anneal: Annotated[bool, about("Lower the learning rate to zero over the run.")] = True
    weight_decay: Annotated[float, about("AdamW's. It helps where most inputs are of no use.", ge=0, le=100)] = 0.0
    max_grad_norm: Annotated[float, about("Longer gradients are shortened to this.", gt=0)] = 10.0
    n_step: (
        Annotated[int, about("Steps of rewards in a target. auto: 3, or 1 in discrete states.", ge=1, le=10_000)] | None
    ) = None  # type: ignore[assignment]
    dueling: Annotated[bool, about("Q is the state's value, plus the action's advantage over the mean.")] = True
    double: Annotated[bool, about("The learner picks the next action, and the target network values it.")] = True
    target_every: Annotated[int, about("Updates between copies to the target network; 0 for none.", ge=0)] = 200
    huber: Annotated[float, about("The loss grows linearly past this error; 0 for squared errors.", ge=0)] = 10.0
    clip_rewards: Annotated[bool, about("Learn from rewards clipped to between -1 and 1.")] = False
    reward_ends_return: Annotated[bool, about("Look no further than the next reward, for games of points.")] = False

    def network_parts(self, spec: Spec, role: Role) -> dict[str, Any]:
        return {"head": "dueling" if self.dueling else "values"}


class DqnProgress(Stored):
    target: Blob | None = None  # the target network's weights


class DqnLearner(ReplayLearner):
    """Trains one Q network from its replay buffer."""

    def __init__(self, settings: DqnSettings, start: Start, replay: ReplayBuffer) -> None:
        super().__init__(settings, start, replay)
        self.settings = settings
        self.target_network = make_network(start._replace(state={})) if settings.target_every else self.network
        self._choices = start.blueprint.role.actions.choices
        self._has_own_term = type(self).td_loss is not DqnLearner.td_loss
        # Longer returns hold random actions, whose bias decides between close values once those are learned exactly.
        self._n_step = settings.n_step or (1 if start.blueprint.role.observations.is_discrete else 3)
        self._following = 0.0
        self._target = DqnProgress.load(start.state.get("progress")).target
        if self._target:
            self.target_network.load(self._target.arrays())

    def update(self, progress: float) -> Metrics:
        """Makes the updates that the decisions so far have earned. `progress` through the run is from 0 to 1."""
        settings = self.settings
        network = self.network
        replay = self.replay
        if not self.owes_updates:
            return replay.metrics()
        self.measure_inputs()
        returns = Returns(self._n_step, settings.gamma, settings.clip_rewards, settings.reward_ends_return)
        rate = scheduled(settings.learning_rate, progress * settings.steps, 1 - progress if settings.anneal else 1)
        self._following = max(1 - progress / FOLLOWED, 0) * bool(settings.data)
        rows = np.arange(settings.minibatch)
        statistics = []
        norms = []
        while network.updates < replay.earned:
            if settings.target_every and network.updates % settings.target_every == 0:
                self._target = Blob.of(network.weights())
                self.target_network.load(self._target.arrays())
            batch = replay.sample(settings.minibatch, derive(self.seed, "batch", network.updates), returns, progress)
            errors = np.empty(len(batch.reward), np.float32)
            target = np.asarray(self.target(batch))
            if target.shape != errors.shape:
                raise InputError(f"target must return an array of shape {errors.shape}, not {target.shape}.")
            data = batch, target, errors
            gradient, means = network.gradient(network.prepare(batch.observation), rows, self.loss, data)
            if settings.weight_decay:
                network.shrink(max(1 - rate * settings.weight_decay, 0))
            norms.append(network.step(gradient, rate, settings.max_grad_norm))
            statistics.append(means)
            replay.prioritise(batch, errors)
        return replay.metrics() | network.report(STATISTICS, statistics, norms) | {"train/learning_rate": rate}

    def target(self, batch: Batch) -> np.ndarray:
        """Each row's n-step return, plus the discounted value of the best action after that."""

        def next_q(network: Network) -> QValues:
            return QValues(self._choices, network.outputs(batch.next_observation))

        by_target = next_q(self.target_network)
        is_double = self.settings.double and self.target_network is not self.network
        best_action = (next_q(self.network) if is_double else by_target).best_action(batch.next_mask)
        next_value, _ = by_target.of(best_action)
        return np.asarray(batch.reward + batch.discount * next_value.astype(np.float32))

    def loss(
        self, data: tuple[Batch, np.ndarray, np.ndarray], rows: np.ndarray, outputs: Outputs, weight: float
    ) -> tuple[Outputs, np.ndarray]:
        """The gradient of the loss with respect to the outputs of some rows, and the sums of their STATISTICS.

        `data` is the batch, its targets, and an array for its errors, which become its priorities.
        """
        batch, target, errors = data
        q, output_grads = QValues(self._choices, outputs.actor).of(batch.action.take(rows, 0))
        error = q - target[rows]
        errors[rows] = error
        td_loss, error_grad = loss_term(self.td_loss, error) if self._has_own_term else self.td_loss(error)
        importance = batch.weight[rows]
        q_grad = importance / np.float32(1 / weight) * error_grad  # divided by the size of the batch
        actor_grads = (q_grad[:, None] * output_grads).astype(np.float32)
        if self._following:
            shown = rows >= len(target) - len(batch.slots[-1])  # the last rows are demonstrations
            values = QValues(self._choices, outputs.actor[shown])
            actor_grads[shown] += self._following * weight * values.margin_gradient(batch.action[rows[shown]], MARGIN)
        grads = Outputs(actor_grads, outputs.critic, outputs.log_std)
        return grads, np.array([importance @ td_loss, q.sum()])

    def td_loss(self, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's Huber loss, and its gradient with respect to the error."""
        limit = self.settings.huber or math.inf
        clipped = np.minimum(np.maximum(error, -limit), limit)
        return clipped * (error - clipped / 2), clipped

    def state(self) -> State:
        state = super().state()
        return state | {"progress": state["progress"] | DqnProgress(self._target).save()}


class Dqn(OnReplay[DqnLearner]):
    """To change its loss or its target, subclass it with another `Learner`."""

    Learner = DqnLearner
    Settings = DqnSettings
    settings: DqnSettings

    def __init__(self, settings: DqnSettings, context: Context) -> None:
        if continuous := next((role for role in context.spec.roles if role.actions.continuous), None):
            raise InputError(f"dqn needs discrete actions, but the agent {continuous}. Use ppo.")
        refuse_stray_terms(self, "td_loss", "target")
        super().__init__(settings, context)
        self._explorations = [Exploration(settings, blueprint) for blueprint in self._design.networks]

    def network(self, start: Start) -> DqnLearner:
        return self.Learner(self.settings, start, self.replays[start.number])

    def plan(self, round: int) -> list[Job]:
        epsilon = {"epsilon": self.settings.epsilon(self.steps)}
        return [replace(job, arguments=job.arguments | epsilon) for job in super().plan(round)]

    def explore(self, job: Job, policy: Any) -> Policy:
        return Exploring(policy, self._explorations, self._seating, float(job.arguments["epsilon"]))

    def update(self, done: Done) -> list[Metrics]:
        self.remember(done)
        metrics = [learner.update(self.steps / self.settings.steps) for learner in self._learners]
        return [*metrics, {"train/epsilon": done[0][0].arguments["epsilon"]}]

    def check_job(self, job: Job) -> None:
        super().check_job(job)
        check_range("epsilon", float(job.arguments["epsilon"]), 0, 1)
