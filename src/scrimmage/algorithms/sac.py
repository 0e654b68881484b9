"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature, n-step returns and critics that foresee.

Lanes play with the latest policy, and their experience goes into a replay buffer. `SacLearner.update` draws batches
from that, and makes a step down `SacLearner.gradient` for each.
"""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec.structs import replace

from scrimmage.algorithms.on_replay import OnReplay, OnReplaySettings, ReplayLearner
from scrimmage.core.blob import Blob
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done, Job, Metrics
from scrimmage.core.protocols import Policy, State, ValueUnits
from scrimmage.core.seeds import derive, stream
from scrimmage.core.settings import LearningRate, scheduled
from scrimmage.core.shards import sharded
from scrimmage.core.spec import Role, Spec
from scrimmage.core.state import Stored
from scrimmage.core.typed import about
from scrimmage.data.experience import Experience
from scrimmage.data.replay import Batch, LearningStarts, ReplayBuffer, SuccessReplaySettings, UpdatesPerStep
from scrimmage.data.ring import Returns
from scrimmage.kernels.adam import adam_step
from scrimmage.kernels.elementary import exp_of, log_of
from scrimmage.nets.design import CRITICS, Activation, CriticHidden, Hidden, LayerNorm, require_bounds
from scrimmage.nets.distributions import SquashedGaussian
from scrimmage.nets.network import Start, add_up, make_network
from scrimmage.rollout.lanes import Lag
from scrimmage.rollout.pink_noise import OCTAVES, PinkNoise, are_sparse

REWARD_SIZE = 0.25  # the root mean square that rewards are scaled to
SPIKY, MOST_MAGNIFIED = 2.0, 8.0  # the root mean square over the mean size
SPIKY_STEPS = 3
MOST_ENTROPY = 0.6932  # of an axis: that of uniform noise between -1 and 1
MOST_FORETOLD = 64  # inputs whose changes the critics foretell
FORETOLD_REWARD_SIZE, FORETOLD_LIMIT = 2.0, 5.0
STATISTICS = ("td", "q", "entropy")
ENTROPY = STATISTICS.index("entropy")


class SacSettings(SuccessReplaySettings, OnReplaySettings):
    usual_replay: ClassVar[int] = 1_000_000
    usual_lanes: ClassVar[int] = 2

    hidden: Hidden = (128, 128)
    critic_hidden: CriticHidden | None = None
    activation: Activation = "relu"
    layer_norm: LayerNorm = True
    lag: Lag = 1
    replay: Annotated[int, about("Transitions in the memory. auto: a million, or 2 GiB.", ge=1, le=10**15)] | None = (
        None
    )
    learning_starts: LearningStarts = 4000
    updates_per_step: UpdatesPerStep = 1.0
    n_step: (
        Annotated[int, about("Steps of rewards in a target. auto: 3 while rewards are spiky, or 1.", ge=1, le=1000)]
        | None
    ) = None  # type: ignore[assignment]
    expert_plays: Annotated[float, about("SAC learns from the expert's own play, so this is 1.", ge=1, le=1)] = 1.0
    learning_rate: LearningRate = 1e-3
    anneal: Annotated[bool, about("Lower the learning rate to zero over the second half of the run.")] = True
    max_grad_norm: Annotated[float, about("Longer gradients are shortened to this.", gt=0)] = 100.0
    foresight: Annotated[
        float, about("Weight of the critics' foretelling the reward and how the inputs change.", ge=0, le=1000)
    ] = 0.3
    tau: Annotated[float, about("Share of the way that the target critics move in each update.", gt=0, le=1)] = 0.02
    pessimism: Annotated[
        float,
        about("0 takes the two critics' mean, and 1 the lower. It falls from 1 over a third of the run.", ge=0, le=1),
    ] = 0.5
    actor_every: Annotated[int, about("Updates of the critics for each one of the actor.", ge=1, le=1000)] = 2
    temperature: Annotated[float, about("The entropy's first weight, beside scaled rewards.", gt=0, le=1e6)] = 0.1
    target_entropy: Annotated[
        float,
        about("For each axis of an action, scaled to between -1 and 1. The temperature keeps it so.", ge=-10, le=0.69),
    ] = -0.5
    learn_temperature: Annotated[bool, about("Or else it keeps its first value.")] = True
    normalize_rewards: Annotated[bool, about("Scale rewards by their running size.")] = True
    pink_noise: Annotated[bool, about("Exploring noise drifts. auto: if the rewards are sparse.")] | None = None

    def games(self, spec: Spec) -> int:
        """Few, so that episodes begin often. A robot that has fallen over teaches little until then."""
        return self.envs or self.lanes or self.usual_lanes

    def network_parts(self, spec: Spec, role: Role) -> dict[str, Any]:
        if role.actions.options:
            raise InputError(f"sac needs continuous actions alone, but the agent {role}. Use ppo or dqn.")
        require_bounds("sac", role)
        is_vector = not self.inputs and not any(field.image for field in role.observations.fields)
        foretold = 1 + is_vector * min(role.observations.width, MOST_FORETOLD) if self.foresight else 0
        return {"head": "squashed", "critic_hidden": self.critic_hidden, "foretold": foretold}


class Rewards(Stored):
    """Sums over all decisions so far."""

    count: float = 0.0
    squares: float = 0.0
    paid: float = 0.0  # those with a reward other than 0
    sizes: float = 0.0

    def adding(self, rewards: np.ndarray, count: int) -> "Rewards":
        return Rewards(
            self.count + count,
            self.squares + float(np.square(rewards, dtype=float).sum()),
            self.paid + int(np.count_nonzero(rewards)),
            self.sizes + float(np.abs(rewards, dtype=float).sum()),
        )

    @property
    def are_spiky(self) -> bool:
        """As where a fall costs as much as hundreds of steps earn."""
        return self.squares * self.count > (SPIKY * self.sizes) ** 2

    @property
    def size(self) -> float:
        """Their root mean square. Spikes count less, or the other rewards would be lost in the critics' noise."""
        spread = math.sqrt(self.squares / self.count)
        return min(max(SPIKY * self.sizes / self.paid, spread / MOST_MAGNIFIED), spread)


class SacState(Stored):
    """What it has learned beside its network. A fork keeps this."""

    target: Blob  # the target network's weights
    temperature: np.ndarray  # [3, 1]: its logarithm, and Adam's two moments
    age: int  # the steps of that
    rewards: Rewards
    is_sparse: bool | None = None  # of the rewards, as the first play showed them
    highest: float = 0.0  # of the rewards that it has learned from, or 0
    first_rewards: tuple[float, ...] = ()  # until they are enough to tell whether they are sparse


class SacLearner(ReplayLearner):
    """Trains an actor and its two critics from their replay buffer."""

    def __init__(self, settings: SacSettings, start: Start, replay: ReplayBuffer) -> None:
        super().__init__(settings, start, replay)
        self.settings: SacSettings = settings
        first = np.array([[log_of(settings.temperature)], [0], [0]], np.float32)
        saved = SacState(Blob.of(self.network.weights()), first, 0, Rewards())
        saved = SacState.load(start.state["sac"]) if "sac" in start.state else saved
        self.target_network = make_network(start._replace(state={"weights": saved.target.arrays()}))
        temperature = saved.temperature if settings.learn_temperature else first
        self._temperature = np.array(temperature, np.float32).reshape(3, 1)
        self.temperature = float(exp_of(self._temperature[0, 0]))
        self._age = saved.age
        self._rewards = saved.rewards
        self.is_sparse = saved.is_sparse
        self._highest = saved.highest
        self._first_rewards = saved.first_rewards
        self.pessimism = 1.0
        self._axes = start.blueprint.acted
        self._input_scales = self.network.weights()["normaliser"][1]

    def update(self, progress: float) -> Metrics:
        """Makes the updates that the decisions so far have earned. `progress` through the run is from 0 to 1."""
        settings = self.settings
        network = self.network
        replay = self.replay
        if not self.owes_updates:
            return replay.metrics()
        self.measure_inputs(spikes=True)
        self.target_network.approach(network, 0.0)  # which brings it the scaling of the inputs
        self._input_scales = network.weights()["normaliser"][1]
        returns = Returns(
            settings.n_step or (SPIKY_STEPS if self._rewards.are_spiky else 1), settings.gamma, False, False
        )
        remaining = min(2 - 2 * progress, 1) if settings.anneal else 1
        rate = scheduled(settings.learning_rate, progress * settings.steps, remaining)
        self.pessimism = max(1 - 3 * progress * (1 - settings.pessimism), settings.pessimism)  # young critics err most
        generator = stream(self.seed, "noise", network.updates)
        statistics = []
        norms = []
        while network.updates < replay.earned:
            batch = replay.sample(settings.minibatch, derive(self.seed, "batch", network.updates), returns, progress)
            self._highest = max(self._highest, float(batch.reward.max()))
            trains_actor = network.updates % settings.actor_every == 0
            noise = generator.standard_normal((1 + trains_actor, settings.minibatch, self._axes)).astype(np.float32)
            errors = np.empty(settings.minibatch, np.float32)
            gradient, means = self._shared_gradient(batch, noise, errors)
            norms.append(network.step(gradient, rate, settings.max_grad_norm))
            self.target_network.approach(network, settings.tau)
            if trains_actor and settings.learn_temperature:
                self._adjust_temperature(means[ENTROPY], rate)
            statistics.append(means)
            replay.prioritise(batch, errors)
        found = {"train/temperature": self.temperature, "train/learning_rate": rate}
        return replay.metrics() | network.report(STATISTICS, statistics, norms) | found

    def _shared_gradient(self, batch: Batch, noise: np.ndarray, errors: np.ndarray) -> tuple[Any, np.ndarray]:
        """Threads share the rows."""
        count = len(errors)

        def of_shard(rows: slice) -> tuple[Any, np.ndarray]:
            gradient, sums, errors[rows] = self.gradient(batch.part(rows), noise[:, rows], 1 / count)
            return gradient, sums

        return add_up(sharded(of_shard, count, self.network.shard_rows(count)), 1 / count)

    def gradient(self, batch: Batch, noise: np.ndarray, weight: float) -> tuple[Any, np.ndarray, np.ndarray]:
        """The gradient of the losses over some rows, the sums of their STATISTICS, and each row's error.

        `noise` is [1 or 2, rows, continuous]: for the next action, and if the actor is to learn, for the present one.
        """
        temperature = self.temperature
        weights = batch.weight * np.float32(weight)

        # The soft Bellman target: the target critics' value of the next action, plus its entropy.
        outputs, _ = self.network.graph(batch.next_observation, learns=False).call("actor")
        following = SquashedGaussian(outputs, noise[0])
        slow = self.target_network.graph(batch.next_observation, learns=False)
        first, second = (slow.call(critic, following.action)[0][:, 0] for critic in CRITICS)
        share = self._first_share(first, second)
        next_q = np.minimum(share * first + (1 - share) * second, self.highest_value)
        soft_value = next_q - temperature * following.log_prob
        target = batch.reward / self.value_units.scale + batch.discount * soft_value

        # Each critic's loss is half its squared error, plus `foresight` times those of what it foretells.
        targets = np.column_stack([target, self._outcome(batch)]).astype(np.float32)
        emphasis = weights[:, None] * np.where(np.arange(targets.shape[1]), self.settings.foresight, 1).astype(
            np.float32
        )
        graph = self.network.graph(batch.observation)
        for critic in CRITICS:
            q, backward = graph.call(critic, batch.action)
            errors = q - targets
            backward(emphasis * errors)

        # The actor's loss is temperature * log-probability - the critics' value, of an action that it draws.
        if len(noise) > 1:
            outputs, actor_backward = graph.call("actor")
            drawn = SquashedGaussian(outputs, noise[1])
            (first, first_backward), (second, second_backward) = (graph.call(own, drawn.action) for own in CRITICS)
            share = self._first_share(first[:, 0], second[:, 0])
            of_value = np.eye(1, targets.shape[1], dtype=np.float32)
            action_grad = first_backward((-weights * share)[:, None] * of_value, to_action=True)
            action_grad += second_backward((-weights * (1 - share))[:, None] * of_value, to_action=True)
            actor_backward(drawn.backward(action_grad, temperature * weights))

        error = errors[:, 0]
        sums = np.array([np.square(error).sum(), q[:, 0].sum(), -following.log_prob.sum()], float)
        return graph.gradient(), sums, error

    def _outcome(self, batch: Batch) -> np.ndarray:
        """What the critics foretell: the reward, and how the first numbers of the latest frame change.

        A value shows little of what an action does, and through much noise. These show it plainly, so the critics'
        hidden layers learn it far sooner.
        """
        blueprint = self.network.blueprint
        first = (blueprint.frames - 1) * blueprint.role.observations.width
        columns = slice(first, first + max(blueprint.foretold - 1, 0))
        change = batch.next_observation[:, columns].astype(np.float32) - batch.observation[:, columns]
        reward = batch.reward * np.float32(FORETOLD_REWARD_SIZE / REWARD_SIZE / self.value_units.scale)
        outcome = np.column_stack([reward, change * self._input_scales[columns]])
        return outcome[:, : blueprint.foretold].clip(-FORETOLD_LIMIT, FORETOLD_LIMIT)

    def _first_share(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The first critic's weight in their joint value, which leans toward the lower of the two."""
        return 0.5 + 0.5 * self.pessimism * np.sign(second - first)

    @property
    def highest_value(self) -> float:
        """That rewards and entropy could add up to. Where episodes never end, nothing else holds the critics down."""
        # Hindsight tells of goals that are held for ever, so an allowance for entropy would be used up.
        entropy = 0 if self.replay.has_hindsight else self.temperature * self._axes * MOST_ENTROPY
        gamma = self.settings.gamma
        return (self._highest / self.value_units.scale + entropy) / (1 - gamma) if gamma < 1 else math.inf

    def _adjust_temperature(self, entropy: float, rate: float) -> None:
        """It rises while the policy has less entropy than its target, and falls while it has more."""
        self._age += 1
        excess = np.array([entropy / self._axes - self.settings.target_entropy], np.float32)
        adam_step(self._temperature[0], self._temperature[1:], excess, self._age, rate, math.inf)
        self.temperature = float(exp_of(self._temperature[0, 0]))

    def note_rewards(self, experience: Experience) -> None:
        if self.is_sparse is None:
            rewards = (*self._first_rewards, *experience.reward[experience.decided].tolist())
            self.is_sparse = are_sparse(np.array(rewards))
            self._first_rewards = rewards if self.is_sparse is None else ()
        self._rewards = self._rewards.adding(experience.reward, int(experience.decided.sum()))

    @property
    def value_units(self) -> ValueUnits:
        is_scaled = self.settings.normalize_rewards and self._rewards.squares
        return ValueUnits(self._rewards.size / REWARD_SIZE if is_scaled else 1.0)

    def state(self) -> State:
        own = SacState(
            target=Blob.of(self.target_network.weights()),
            temperature=self._temperature.copy(),
            age=self._age,
            rewards=self._rewards,
            is_sparse=self.is_sparse,
            highest=self._highest,
            first_rewards=self._first_rewards,
        )
        return super().state() | {"sac": own.save()}


class Sac(OnReplay[SacLearner]):
    """To change its losses, subclass it with another `Learner`."""

    Learner = SacLearner
    Settings = SacSettings
    settings: SacSettings
    usual_round = 256

    def network(self, start: Start) -> SacLearner:
        return self.Learner(self.settings, start, self.replays[start.number])

    def plan(self, round: int) -> list[Job]:
        is_sparse = any(learner.is_sparse for learner in self._learners)
        pink = {"pink": is_sparse if self.settings.pink_noise is None else self.settings.pink_noise}
        return [replace(job, arguments=job.arguments | pink) for job in super().plan(round)]

    def explore(self, job: Job, policy: Any) -> Policy:
        return PinkNoise(policy, OCTAVES if job.arguments["pink"] else 1)

    def update(self, done: Done) -> list[Metrics]:
        for learner, experience in self.remember(done):
            learner.note_rewards(experience)
        metrics = [learner.update(min(self.steps / self.settings.steps, 1)) for learner in self._learners]
        return [*metrics, {"train/pink_noise": float(done[0][0].arguments["pink"])}]
