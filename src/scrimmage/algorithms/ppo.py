"""Proximal policy optimisation (Schulman et al., 2017).

Lanes play with the latest weights. `PpoLearner.update` turns their experience into advantages, and makes a few epochs
of minibatch steps down `ppo_loss`. With compute=gradients, workers send the gradient of that loss instead.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from scrimmage.algorithms.average import Average
from scrimmage.algorithms.on_lanes import Learner, OnLanes, OnLanesSettings
from scrimmage.algorithms.own_learners import loss_term, refuse_stray_terms
from scrimmage.core.blob import Arrays, Blob, prefixed, under
from scrimmage.core.checks import check_arrays, require
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Carry, Done, Job, Metrics, Result
from scrimmage.core.protocols import Context, State, ValueUnits
from scrimmage.core.seeds import stream
from scrimmage.core.settings import LearningRate, scheduled
from scrimmage.core.shards import split
from scrimmage.core.spec import Role, Spec
from scrimmage.core.typed import Points, about
from scrimmage.data.experience import Experience
from scrimmage.kernels import distributions, returns
from scrimmage.kernels.elementary import exp, exp_of, log_of
from scrimmage.kernels.jit import kernel
from scrimmage.kernels.moments import column_moments
from scrimmage.nets.design import CriticHidden, Lstm
from scrimmage.nets.distributions import ActionDistribution
from scrimmage.nets.network import Loss, Outputs, Start, make_network
from scrimmage.nets.sequences import Chunks
from scrimmage.rollout import play_checks, whole_lives
from scrimmage.rollout.offline import OfflineSettings

GRADIENT = "gradient"  # the kind of job with compute=gradients
USUAL_MIXING = 0.1  # without it, self-play circles among fixed strategies, each of which can be beaten
USUAL_ENTROPY = 0.01
TABULAR_ENTROPY = 0.2  # what is learned in one discrete state says nothing of another, so each needs trying out
OF_PLAY = ("policy", "value", "entropy", "kl", "clipped", "valid", "invalid_moves")  # of the policy's own decisions
STATISTICS = (*OF_PLAY, "imitation", "taught")
POLICY, VALUE, ENTROPY, KL, CLIPPED, VALID, INVALID_MOVES, IMITATION, TAUGHT = range(len(STATISTICS))


class PpoSettings(OnLanesSettings, OfflineSettings):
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
    learning_rate: LearningRate = 1e-3
    anneal: Annotated[bool, about("Lower the learning rate and the entropy bonus to zero over the run.")] = True
    gamma: Annotated[float, about("Discount per decision.", ge=0, le=1)] = 0.99
    gae_lambda: Annotated[float, about("0 trusts the critic; 1 trusts the rewards that followed.", ge=0, le=1)] = 0.95
    clip: Annotated[float, about("How far from 1 an action's probability ratio still earns a gain.", gt=0)] | Points = (
        0.2
    )
    entropy: (
        Annotated[float, about("Weight of the entropy bonus. auto: 0.01, or 0.2 in discrete states.", ge=0)]
        | Points
        | None
    ) = None
    mixing: (
        Annotated[
            float,
            about("A lasting entropy bonus; the agent is then an average. auto: 0.1 in self-play that needs it.", ge=0),
        ]
        | None
    ) = None
    averaged: Annotated[float, about("mixing: that average trails by this share of the steps so far.", gt=0, le=1)] = (
        0.45
    )
    magnet: Annotated[
        float, about("mixing: weight of a pull toward that average. With anneal it rises to this.", ge=0)
    ] = 0.5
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
    critic_hidden: CriticHidden | None = None
    lstm: Lstm = 0
    bptt: Annotated[int, about("With an LSTM: the steps that gradients flow back through.", ge=1, le=2**16)] = 32

    def network_parts(self, spec: Spec, role: Role) -> dict[str, Any]:
        overview = self.central_critic * len(spec.seats) * spec.observation_width
        return {"lstm": self.lstm, "overview": overview, "critic_hidden": self.critic_hidden}


class Batch(NamedTuple):
    """A round's experience, as the loss reads it. Each array has a row for each entry."""

    mask: np.ndarray  # [rows, options]
    action: np.ndarray  # [rows, width]: the expert's, where it taught
    log_prob: np.ndarray  # of that action, when it was played
    taught: np.ndarray  # whether an expert labelled it
    advantage: np.ndarray
    target: np.ndarray  # for the critic


class Coefficients(NamedTuple):
    clip: float
    entropy: float
    value: float
    imitation: float


class LossData(NamedTuple):
    batch: Batch
    coefficients: Coefficients
    choices: np.ndarray  # the number of options in each discrete choice
    own_policy: np.ndarray = np.empty((0, 0))  # [2, rows]: a subclass's policy loss and its gradient, if it has one
    own_value: np.ndarray = np.empty((0, 0))  # likewise


@kernel
def ppo_loss(data: LossData, rows: np.ndarray, outputs: Outputs, weight: float) -> tuple[Outputs, np.ndarray]:
    """The gradient of the loss with respect to the outputs for some rows, and the sums of their STATISTICS.

    A row's loss is policy_loss + value * value_loss - entropy * its entropy, and it counts by `weight`. Where an expert
    taught, it is imitation * the cross-entropy with the expert's action.
    """
    batch, coefficients, choices, own_policy, own_value = data
    log_prob, entropy, probabilities, surprises = distributions.evaluate(
        choices, outputs.actor, outputs.log_std, batch.mask, batch.action, rows
    )
    log_prob_grad = np.zeros(len(rows))
    entropy_grad = np.zeros(len(rows))
    value_grad = np.zeros(len(rows), np.float32)
    sums = np.zeros(TAUGHT + 1)
    for i, row in enumerate(rows):
        if batch.taught[row]:
            log_prob_grad[i] = -coefficients.imitation * weight
            sums[IMITATION] -= log_prob[i]
            sums[TAUGHT] += 1
            continue

        # The clipped surrogate: nothing is gained by moving the ratio further than `clip` from 1.
        log_ratio = log_prob[i] - batch.log_prob[row]
        ratio = exp(log_ratio)
        advantage = batch.advantage[row]
        gain = ratio * advantage
        clipped_gain = min(max(ratio, 1 - coefficients.clip), 1 + coefficients.clip) * advantage
        policy_loss = -min(gain, clipped_gain)
        ratio_grad = -advantage if gain <= clipped_gain else 0.0
        if len(own_policy):
            policy_loss = own_policy[0, i]
            ratio_grad = own_policy[1, i]
        log_prob_grad[i] = ratio_grad * ratio * weight

        error = outputs.critic[i] - batch.target[row]
        value_loss = error * error
        error_grad = 2.0 * error
        if len(own_value):
            value_loss = own_value[0, i]
            error_grad = own_value[1, i]
        value_grad[i] = coefficients.value * weight * error_grad

        entropy_grad[i] = -coefficients.entropy * weight

        sums[POLICY] += policy_loss
        sums[VALUE] += value_loss
        sums[ENTROPY] += entropy[i]
        sums[KL] += ratio - 1 - log_ratio
        sums[CLIPPED] += abs(ratio - 1) > coefficients.clip
    actor_grad, log_std_grad = distributions.backward(
        choices,
        outputs.actor,
        outputs.log_std,
        batch.action,
        rows,
        probabilities,
        surprises,
        log_prob_grad,
        entropy_grad,
    )
    return Outputs(actor_grad, value_grad, log_std_grad), sums


class ReturnSums(NamedTuple):
    """Running sums over the whole run, which give the scale and the level of its returns."""

    decisions: float = 0.0
    squared_returns: float = 0.0
    rewards: float = 0.0
    decay: float = 0.0  # the share of a value that each decision loses, to discount or to an ending

    @classmethod
    def of(cls, experience: Experience, gamma: float) -> "ReturnSums":
        decisions = int(experience.decided.sum())
        going_on = int((experience.kind == returns.CONTINUES).sum())
        squares = returns.sum_of_squared_returns(experience.reward, experience.kind, gamma)
        return cls(float(decisions), squares, float(experience.reward.sum(dtype=float)), decisions - gamma * going_on)


class PpoLearner(Learner):
    """Trains one actor and its critic.

    A subclass may replace a term of the loss with a method `policy_loss(ratio, advantage)` or `value_loss(value,
    target)`. It takes arrays, and returns each row's loss and the gradient of that with respect to the first.
    """

    policy_loss: Callable[..., tuple[np.ndarray, np.ndarray]] | None = None
    value_loss: Callable[..., tuple[np.ndarray, np.ndarray]] | None = None

    def __init__(self, settings: PpoSettings, start: Start) -> None:
        self.settings = settings
        self.network = make_network(start._replace(log_std=settings.log_std))
        self.sums = ReturnSums(*start.state.get("sums", ()))
        self._choices = start.blueprint.role.actions.choices
        self._is_tabular = start.blueprint.role.observations.is_discrete
        self._seed = start.seed
        self._mixing = 0.0
        self.steps = 0  # of the run, by which schedules go
        self.average: Average | None = None

    def mix(self, mixing: float, start: Start) -> None:
        """Has it learn to mix its moves."""
        self._mixing = mixing
        self.average = Average(self.network, start, self.settings.averaged)

    def update(self, experience: Experience, remaining: float) -> Metrics:
        """Learns from a round. Annealing leaves the share `remaining` of the learning rate and entropy bonus."""
        settings = self.settings
        network = self.network
        inputs = self._inputs(experience)
        if settings.normalize_observations:
            network.measure(inputs)
        self._add(ReturnSums.of(experience, settings.gamma))

        prepared, units = self._prepare(experience, inputs)
        batch, critic_metrics = self.batch(experience, network.values(prepared))
        if self.average and settings.magnet:
            spent = 1 - remaining if settings.anneal else 1
            strayed = self.average.strayed(prepared, batch.mask, batch.action, batch.log_prob)
            pull = np.float32(settings.magnet * spent * spent)  # an early average would hold the policy back
            batch = batch._replace(advantage=batch.advantage - pull * strayed)
        loss, data = self.choose_loss(batch, scheduled(settings.clip, self.steps), remaining)
        rate = scheduled(settings.learning_rate, self.steps, remaining)

        minibatches = min(math.ceil(experience.decided.sum() / settings.minibatch), len(units))
        generator = stream(self._seed, "minibatches", network.updates)
        statistics = []
        norms = []
        for _ in range(settings.epochs):
            order = generator.permutation(units)
            for part in split(len(units), minibatches):
                gradient, means = network.gradient(prepared, order[part], loss, data)
                norms.append(network.step(gradient, rate, settings.max_grad_norm))
                statistics.append(means)
        return self._metrics(statistics, norms, *critic_metrics)

    def batch(self, experience: Experience, critic: np.ndarray) -> tuple[Batch, tuple[float, float]]:
        """Advantages by GAE, from the critic's outputs. Also its mean value, and the variance that it explained."""
        settings = self.settings
        scale, offset, _ = self.value_units
        value = critic + offset / scale  # the critic learns what there is beyond this constant level
        reward = experience.reward / scale
        advantage = returns.advantages(reward, value, experience.kind, settings.gamma, settings.gae_lambda)
        target = advantage + critic

        played = experience.decided & ~experience.taught
        own = advantage[played]
        explained = 1 - float(own.var()) / (float(target[played].var()) or 1.0) if len(own) else 0.0
        is_usual = settings.normalize_advantages is None and settings.compute == "experience"
        if (is_usual or settings.normalize_advantages) and len(own) > 1:
            # Where returns are known to be of size 1, the critic's own jitter need not pass for a signal.
            floor = np.float32(3e-3 if self.sums.squared_returns else 1e-8)
            advantage = (advantage - own.mean()) / (own.std() + floor)
        advantage = advantage * np.float32(settings.policy_weight)

        mask = self.network.blueprint.legal(experience.mask)
        batch = Batch(mask, experience.label, experience.log_prob, experience.taught, advantage, target)
        return batch, (float(value[experience.decided].mean()) * scale, explained)

    def choose_loss(self, batch: Batch, clip: float, remaining: float) -> tuple[Loss, LossData]:
        """The loss for `Network.gradient`, and its data."""
        settings = self.settings
        usual = TABULAR_ENTROPY if self._is_tabular and not self._mixing else USUAL_ENTROPY
        entropy = scheduled(usual if settings.entropy is None else settings.entropy, self.steps, remaining)
        weights = entropy + self._mixing, settings.value_weight, settings.imitation_weight
        data = LossData(batch, Coefficients(*map(float, (clip, *weights))), self._choices)
        has_other_terms = self.policy_loss or self.value_loss or settings.valid_weight
        return self._loss_with_other_terms if has_other_terms else ppo_loss, data

    def _loss_with_other_terms(
        self, data: LossData, rows: np.ndarray, outputs: Outputs, weight: float
    ) -> tuple[Outputs, np.ndarray]:
        """`ppo_loss`, with a subclass's terms in place of its own, and with PRIMAL2's loss for foretelling the mask."""
        whole, coefficients, choices, own_policy, own_value = data
        batch = Batch(*(column[rows] for column in whole))
        played = ~batch.taught
        if self.policy_loss:
            policy = ActionDistribution(choices, outputs.actor, outputs.log_std, batch.mask, batch.action)
            ratio = exp_of((policy.log_prob - batch.log_prob) * played)
            own_policy = loss_term(self.policy_loss, ratio, batch.advantage)
        if self.value_loss:
            own_value = loss_term(self.value_loss, outputs.critic, batch.target)
        if not (self.settings.valid_weight and len(choices)):
            return ppo_loss(LossData(whole, coefficients, choices, own_policy, own_value), rows, outputs, weight)

        # The critic learns nothing where the actor would have chosen an illegal action.
        valid_loss, valid_grad, invalid = valid_loss_of(outputs.actor, batch.mask, choices)
        outputs = outputs._replace(critic=np.where(invalid, batch.target, outputs.critic))
        own_value = own_value * ~invalid if len(own_value) else own_value
        grads, sums = ppo_loss(LossData(whole, coefficients, choices, own_policy, own_value), rows, outputs, weight)
        grads.actor[played, : valid_grad.shape[1]] += self.settings.valid_weight * weight * valid_grad[played]
        sums[VALID] = valid_loss[played].sum()
        sums[INVALID_MOVES] = invalid[played].sum()
        return grads, sums

    @property
    def value_units(self) -> ValueUnits:
        count, squares, rewards, decay = self.sums
        # The critic adds to the best constant value. Left to find that level by bootstrapping, it gets there
        # last for the rarest states, and a policy whose rewards are negative runs off to those.
        level = rewards / decay if decay and self.settings.gamma < 1 else 0.0
        return ValueUnits(math.sqrt(squares / count) if squares else 1.0, level)

    def state(self) -> State:
        return self.network.state() | {"sums": list(self.sums)} | (self.average.state() if self.average else {})

    def _inputs(self, experience: Experience) -> np.ndarray:
        inputs = experience.inputs(self.network.blueprint)
        return np.hstack([inputs, experience.overview]) if self.network.blueprint.overview else inputs

    def _prepare(self, experience: Experience, inputs: np.ndarray) -> tuple[Any, np.ndarray]:
        """The inputs for the network, and what minibatches are made of: decisions, or with an LSTM, chunks of them."""
        blueprint = self.network.blueprint
        if not blueprint.lstm:
            return self.network.prepare(inputs), np.flatnonzero(experience.decided)
        starts, lengths, memory = experience.stretches(blueprint.memory_size)
        chunks = Chunks.of(starts, lengths, memory[:, blueprint.frame_memory :], experience.decided, self.settings.bptt)
        return self.network.prepare(inputs, chunks), np.flatnonzero(experience.decided[chunks.start])

    def _add(self, sums: ReturnSums) -> None:
        if self.settings.normalize_returns:
            self.sums = ReturnSums(*(old + new for old, new in zip(self.sums, sums, strict=True)))

    def _metrics(self, statistics: list[np.ndarray], norms: list[float], value: float, explained: float) -> Metrics:
        means = self.network.report(STATISTICS, statistics, norms)
        taught = means.pop("loss/taught")
        imitation = means.pop("loss/imitation")
        of_play = {f"loss/{name}": means.pop(f"loss/{name}") for name in OF_PLAY}
        if not self.settings.valid_weight:
            del of_play["loss/valid"], of_play["loss/invalid_moves"]
        if taught < 1 - 1e-6:
            means |= {name: mean / (1 - taught) for name, mean in of_play.items()}
            means["loss/explained_variance"] = explained
        return means | {"train/value": value} | ({"loss/imitation": imitation / taught} if taught else {})

    # The rest is for compute=gradients.

    def gradient(self, experience: Experience, remaining: float) -> Arrays:
        """On a worker: the gradient of the loss over a job's experience, and what else `apply` needs."""
        inputs = self._inputs(experience)
        sums = ReturnSums.of(experience, self.settings.gamma)
        self._add(sums)
        is_stale = self.settings.whole_lives  # else these very weights played it all
        clip = scheduled(self.settings.clip, self.steps) if is_stale else math.inf
        prepared, units = self._prepare(experience, inputs)
        batch, critic_metrics = self.batch(experience, self.network.values(prepared))
        gradient, statistics = self.network.gradient(prepared, units, *self.choose_loss(batch, clip, remaining))
        return {
            "gradient": self.network.to_array(gradient),
            "statistics": np.append(statistics, critic_metrics),
            "inputs": column_moments(inputs),
            "entries": np.array(len(inputs)),
            "sums": np.array(sums),
        }

    def apply(self, parts: list[Arrays], remaining: float) -> Metrics:
        """One update, from the mean of the workers' gradients over all their decisions."""
        settings = self.settings
        sums = [ReturnSums(*part["sums"].tolist()) for part in parts]
        shares = [own.decisions / sum(other.decisions for other in sums) for own in sums]

        def mean(name: str) -> np.ndarray:
            return np.sum([part[name] * share for part, share in zip(parts, shares, strict=True)], 0)

        rate = scheduled(settings.learning_rate, self.steps, remaining)
        norm = self.network.step(mean("gradient"), rate, settings.max_grad_norm)
        for part, own in zip(parts, sums, strict=True):
            if settings.normalize_observations:
                self.network.add_moments(part["inputs"], int(part["entries"]))
            self._add(own)
        statistics = mean("statistics")
        return self._metrics([statistics[:-2]], [norm], *statistics[-2:].tolist())


def valid_loss_of(outputs: np.ndarray, mask: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's cross-entropy of the logits' sigmoids with the mask, its gradient, and if its favourite is illegal."""
    logits = outputs[:, : choices.sum()]
    legal = mask[:, : choices.sum()]
    softplus = np.maximum(logits, 0) + log_of(1 + exp_of(-np.abs(logits)))
    invalid = np.zeros(len(logits), bool)
    for start, count in zip(choices.cumsum() - choices, choices, strict=True):
        invalid |= ~legal[np.arange(len(logits)), start + logits[:, start : start + count].argmax(1)]
    return (softplus - logits * legal).mean(1), (exp_of(logits - softplus) - legal) / choices.sum(), invalid


class Ppo(OnLanes[PpoLearner]):
    """To change its loss, subclass it with another `Learner`."""

    Learner = PpoLearner
    Settings = PpoSettings
    settings: PpoSettings

    def __init__(self, settings: PpoSettings, context: Context) -> None:
        refuse_stray_terms(self, "policy_loss", "value_loss")
        self._on_workers = settings.compute == "gradients"
        self.usual_round = 1024 if self._on_workers else 2048  # a round of gradients is one update
        super().__init__(settings, context)
        if self._on_workers:
            settings.refuse_unused("compute=gradients makes one pass", "epochs", "minibatch", "magnet")
        else:
            settings.refuse_unused("compute is not gradients", "whole_lives")
        self._whole_lives = settings.whole_lives * self._on_workers
        if not self._whole_lives:
            settings.refuse_unused("whole_lives is 0", "life_cap")
            if self._on_workers:
                settings.refuse_unused("compute=gradients learns from the weights that played", "clip")
        elif self._lanes.widths.memory:
            raise InputError("whole_lives goes with neither lstm nor frames.")
        if settings.data and self._on_workers:
            raise InputError("The trainer reads the data itself, so data does not go with compute=gradients.")
        if not settings.is_taught:
            settings.refuse_unused("no expert is named", "imitation_weight", "offline_steps")
        elif settings.only_actions:
            raise InputError("An expert may choose any action, so it does not go with only_actions.")
        if not any(role.actions.options for role in context.spec.roles):
            settings.refuse_unused("no action is discrete", "valid_weight")
        usual = USUAL_MIXING * (context.spec.needs_mixing and settings.is_self_play(context.spec))
        self._mixing = usual if settings.mixing is None else settings.mixing
        if not self._mixing:
            settings.refuse_unused("mixing is 0", "averaged", "magnet")
        if not settings.lstm:
            settings.refuse_unused("lstm is 0", "bptt")
        if len(context.spec.seats) == 1:
            settings.refuse_unused("the environment has one agent", "central_critic")
        if not any(role.actions.continuous for role in context.spec.roles):
            settings.refuse_unused("no action is continuous", "log_std")

    @staticmethod
    def job_kinds(settings: PpoSettings) -> dict[str, bool]:
        return {GRADIENT: False} if settings.compute == "gradients" else OnLanes.job_kinds(settings)

    def network(self, start: Start) -> PpoLearner:
        learner = self.Learner(self.settings, start)
        if self._mixing:
            learner.mix(self._mixing, start)
        return learner

    def agent(self) -> Blob:
        if not self._mixing:
            return super().agent()
        return self._agent_of([learner.average for learner in self._learners])

    @property
    def _remaining(self) -> float:
        return 1 - self.steps / self.settings.steps if self.settings.anneal else 1.0

    def plan(self, round: int) -> list[Job]:
        jobs = super().plan(round)
        if not self._on_workers:
            return jobs
        # Nothing short of redoing it can check a gradient, so only trusted workers get these.
        arguments = {"left": self._remaining, "steps": self.steps, "sums": [list(own.sums) for own in self._learners]}
        room = 8 * len(self._agent.data)
        if self._whole_lives:
            room += self._lanes.most_bytes(jobs[0], self.settings.life_cap + self._whole_lives)
        return [
            replace(job, kind=GRADIENT, arguments=arguments, trust="trusted", most_bytes=job.most_bytes + room)
            for job in jobs
        ]

    def work(self, job: Job) -> Result:
        if self._whole_lives:
            result = whole_lives.work(job, super().work, self._whole_lives, self.settings.life_cap)
        else:
            result = super().work(job)
        if job.kind == GRADIENT:
            experience = Experience.join([result.arrays])
            result.arrays = {}
            weights = job.inputs["agent"].arrays()
            sums = job.arguments["sums"]
            for index, own in self._by_network(experience):
                if own.decided.any():
                    learner = self._blanks[index // self._design.populations]
                    learner.network.load(under(str(index), weights))
                    learner.sums = ReturnSums(*sums[index])
                    learner.steps = job.arguments.get("steps", 0)
                    result.arrays |= prefixed(str(index), learner.gradient(own, job.arguments["left"]))
        return result

    @cached_property
    def _blanks(self) -> list[PpoLearner]:
        """One for each shape of network, for any job's weights. Making one costs as much as a job."""
        firsts = range(0, len(self._design.networks), self._design.populations)
        return [self.network(self._start(index, {}, self._context.device)) for index in firsts]

    def update(self, done: Done) -> list[Metrics]:
        remaining = self._remaining
        metrics = []
        for learner in self._learners:
            learner.steps = self.steps
        if not self._on_workers:
            metrics = [learner.update(experience, remaining) for learner, experience in self.experience(done)]
        for index, learner in enumerate(self._learners if self._on_workers else ()):
            if gradients := [own for _, result in done if (own := under(str(index), result.arrays))]:
                metrics.append(learner.apply(gradients, remaining))
        for learner in self._learners:
            if learner.average:
                learner.average.follow()
        values = vars(self.settings)
        shown = ["learning_rate", *(name for name in ("entropy", "clip") if isinstance(values[name], tuple))]
        return [*metrics, {f"train/{name}": scheduled(values[name], self.steps, remaining) for name in shown}]

    @cached_property
    def _parameter_counts(self) -> list[int]:
        return [learner.network.moments().shape[1] for learner in self._blanks]

    def _without_held(self, job: Job, carry: Carry) -> Carry:
        """Checks the lives under way, and returns the rest of a carry."""
        if self._whole_lives and carry:
            whole_lives.check_held(self._lanes, job, carry[0].arrays(), self.settings.life_cap)
        return carry[bool(self._whole_lives) :]

    def check_job(self, job: Job) -> None:
        super().check_job(replace(job, carry=self._without_held(job, job.carry)))

    def check_result(self, job: Job, result: Result) -> None:
        if job.kind != GRADIENT:
            super().check_result(job, result)
            return
        rest = self._without_held(job, result.carry)
        job = replace(job, carry=job.carry[bool(self._whole_lives) :])
        stretches = whole_lives.MOST_STRETCHES + 1 if self._whole_lives else 1
        play_checks.check_counts_and_carry(self._lanes, job, replace(result, carry=rest), stretches)
        unclaimed = dict(result.arrays)
        for index, blueprint in enumerate(self._design.networks):
            if part := under(str(index), result.arrays):
                shapes = {
                    "gradient": ("float32", (self._parameter_counts[index // self._design.populations],)),
                    "statistics": ("float64", (len(STATISTICS) + 2,)),
                    "inputs": ("float64", (2, blueprint.critic_width)),
                    "entries": ("int64", ()),
                    "sums": ("float64", (len(ReturnSums._fields),)),
                }
                check_arrays(part, shapes)
                sums = ReturnSums(*part["sums"])
                require(
                    min(float(part["entries"]), sums.decisions) >= 1 and min(sums.squared_returns, sums.decay) >= 0,
                    "a count is out of range",
                )
                unclaimed = {name: array for name, array in unclaimed.items() if not name.startswith(f"{index}/")}
        require(not unclaimed, "an array belongs to no network")
