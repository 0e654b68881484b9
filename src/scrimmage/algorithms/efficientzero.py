"""EfficientZero V2 (Wang et al., 2024): planning in a learned model.

Lanes play by search. Other jobs search stretches of the replay again, which gives them fresh targets, and
`EfficientZeroLearner.update` makes a step down `EfficientZeroLearner.loss` for each batch of those.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec.structs import replace

from scrimmage.algorithms.on_lanes import Learner, OnLanes, OnLanesSettings
from scrimmage.algorithms.on_replay import OnReplay
from scrimmage.core import pulse
from scrimmage.core.blob import Blob, under
from scrimmage.core.checks import check_arrays, require
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import OFFLINE_UPDATES, Done, Job, Metrics, Result
from scrimmage.core.protocols import Context, State
from scrimmage.core.seeds import derive, stream
from scrimmage.core.settings import scheduled
from scrimmage.core.spaces import Box
from scrimmage.core.spec import Role, Spec
from scrimmage.core.state import Stored
from scrimmage.core.typed import Points, about
from scrimmage.data.augment import augment
from scrimmage.data.experience import Experience
from scrimmage.data.replay import LearningStarts, ReplayBuffer, ReplaySettings, UpdatesPerStep
from scrimmage.data.unrolls import Targets, Unrolls, gather, targets
from scrimmage.nets.design import RAW_ENCODERS, Blueprint, Hidden, require_bounds
from scrimmage.nets.network import Start
from scrimmage.nets.normaliser import are_flags
from scrimmage.nets.planning import design
from scrimmage.rollout.lanes import MOST_ROUND_BYTES, Lag

if TYPE_CHECKING:  # PyTorch takes longer to import than many runs of other algorithms take
    from torch import Tensor

    from scrimmage.nets.planning.network import ModelNetwork

MOST_OPTIONS = 4096
REANALYSE = "reanalyse"
USUAL_UPDATES = 32  # in a job
USUAL_BYTES = 2**26  # of a job
OFFLINE_JOBS = 4  # in a round
WARM_UP = 0.01
LEAST_WEIGHT = 0.1
MOST_FORESEEN = 5  # steps, for which the model's error is reported
LEAST_SPRITE_SIDE = 16
_UNAUGMENTED = ("mlp", "sprites")  # the latter tells what moves by a still background
STATISTICS = ("reward", "value", "policy", "consistency")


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
    side: design.Side = design.USUAL_SIDE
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
    temperature: Annotated[
        float, about("In training, a continuous action is drawn by the softmax of its value over this.", ge=0, le=1e30)
    ] = 0.0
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
    stretch: Annotated[
        int, about("Unrolls of a job that start on successive steps, and so share their searches.", ge=1, le=4096)
    ] = 1
    search_value: Annotated[
        Literal["mean", "improved"], about("A search's value: of all that it tried, or of its improved policy.")
    ] = "mean"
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
    learning_rate: Annotated[float, about("The step size, after a warm-up over 1% of the run.", gt=0)] | Points = 1e-3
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
        require_bounds("efficientzero", role)
        if self.value_prefix and self.prefix_steps > self.unroll:
            raise InputError(
                f"prefix_steps is {self.prefix_steps}, but only unroll={self.unroll} steps would be learned."
            )
        if not self.simulations:
            raise InputError("Training needs simulations of 1 or more. A trained agent can act with none.")
        shape = design.Shape(**{name: getattr(self, name) for name in design.Shape.__struct_fields__})
        if self.encoder == "grid":
            _require_cells(role)
        if self.encoder == "sprites":
            _require_room(role)
        if self.encoder in RAW_ENCODERS:
            shape = replace(shape, projector=())
        scaling = self.c_visit, self.c_scale, self.value_range == "tree", self.search_value == "improved"
        search = design.Search(self.simulations, self.considered, self.gamma, *scaling, self.temperature or None)
        return {"model": shape, "search": search}

    def refuse_all_unused(self, networks: Sequence[Blueprint]) -> None:
        has_images = any(own.images for own in networks if own.encoder not in _UNAUGMENTED)
        for unused, reason, *names in (
            (not self.value_prefix, "value_prefix is 0", "prefix_steps"),
            (not (self.offline_updates or self.anneal), "there is no anneal and offline_updates is 0", "offline_rate"),
            (self.priority > 0, "each unroll is drawn by its own priority", "stretch"),
            (not self.projector, "there is no projector", "predictor"),
            (not self.reanalyse, "reanalyse is 0", "search_value", "search_value_after", "recent_steps"),
            (self.encoder == "resnet", "the encoder is resnet", "width"),
            (self.encoder != "resnet", "the encoder is not resnet", "side"),
            (self.encoder == "grid", "the encoder is grid", "blocks"),
            (
                self.encoder in RAW_ENCODERS,
                f"the encoder is {self.encoder}",
                "normalize_observations",
                "projector",
                "predictor",
            ),
            (not has_images, "no image is augmented", "shift", "intensity"),
            (
                not any(own.role.actions.continuous for own in networks),
                "no action is continuous",
                "entropy",
                "temperature",
            ),
        ):
            if unused:
                self.refuse_unused(reason, *names)


def _require_cells(role: Role) -> None:
    leaves = [field.leaf for field in role.observations.fields]
    if not all(isinstance(own, Box) and are_flags(own) for own in leaves):
        raise InputError(f"encoder=grid needs planes of values from 0 to 1, but the agent {role}. Use resnet.")


def _require_room(role: Role) -> None:
    images = [field.image for field in role.observations.fields if field.image]
    if any(min(own.height, own.width) < LEAST_SPRITE_SIDE for own in images):
        raise InputError(f"encoder=sprites needs sides of {LEAST_SPRITE_SIDE} or more, but the agent {role}. Use grid.")


class EfficientZeroProgress(Stored):
    updates: int = 0
    planned: int = 0  # updates whose batches have been drawn
    extra: int = 0  # the offline ones among them, of a run that was then lengthened


class EfficientZeroLearner(Learner):
    """Trains one model. It draws the replay for the updates that it owes, and learns once that is reanalysed."""

    network: "ModelNetwork"

    def __init__(self, settings: EfficientZeroSettings, start: Start, replay: ReplayBuffer, longest_life: int) -> None:
        from scrimmage.nets.planning.network import ModelNetwork  # which imports PyTorch

        horizon = 1 / (1 - settings.gamma) if settings.gamma < 1 else longest_life
        limits = settings.reward_limit, settings.value_limit or settings.reward_limit * horizon
        self.network = ModelNetwork(start, limits, settings.optimiser, settings.weight_decay)
        self._settings = settings
        self._blueprint = start.blueprint
        self._seed = start.seed
        self._replay = replay
        self._ring = replay.all[0]
        progress = EfficientZeroProgress.load(start.state.get("progress"))
        self.planned = progress.planned
        self._extra = progress.extra

    def state(self) -> State:
        return self.network.state() | {
            "progress": EfficientZeroProgress(self.updates, self.planned, self._extra).save()
        }

    def go_online(self) -> None:
        """Before new play is remembered: offline updates that were planned do not count against what that earns."""
        self._extra += max(self.planned - self._online_updates, 0)

    def measure(self, experience: Experience) -> None:
        is_scaled = self._settings.normalize_observations and self._blueprint.encoder not in RAW_ENCODERS
        if is_scaled and (decisions := int(experience.decided.sum())):
            self.network.measure(experience.inputs(self._blueprint), decisions)

    def errors(self, experience: Experience) -> Metrics:
        """Of the model, on play that it has yet to learn from."""
        settings = self._settings
        actions = self._blueprint.role.actions
        action = experience.action[:, : actions.width].clip(-1, None if actions.options else 1)
        reward = experience.reward.clip(-1, 1) if settings.clip_rewards else experience.reward
        entries = experience.inputs(self._blueprint), action, reward, experience.kind
        return self.network.errors(*entries, min(settings.unroll, MOST_FORESEEN), settings.gamma)

    @property
    def _online_updates(self) -> int:
        return self._replay.earned + self._extra

    def owed(self, played_out: bool) -> int:
        """The updates that have been earned, and not yet planned."""
        earned = self._online_updates + played_out * self._settings.offline_updates
        return max(earned - self.planned, 0) if len(self._ring) else 0

    def draw(self, updates: int, progress: float) -> Unrolls:
        """`progress` through the run is from 0 to 1."""
        settings = self._settings
        replay = self._ring
        first = self.planned
        self.planned += updates
        drawn = updates if settings.priority else -(-updates // settings.stretch)  # the other batches follow them
        keys = (derive(self._seed, "batch", first + update) >> 1 for update in range(drawn))
        batches = [replay.draw(settings.minibatch, key) for key in keys]
        while len(batches) < updates:
            batches.append(replay.onward(batches[-drawn]))
        slots = np.stack(batches)
        weight = np.stack([self._replay.weights(replay, own, progress) for own in slots]).clip(LEAST_WEIGHT)
        return gather(replay, self._blueprint.role.actions, slots, weight, settings, first)

    def update(self, unrolls: Unrolls, values: np.ndarray, notes: np.ndarray) -> Metrics:
        settings = self._settings
        network = self.network
        generator = stream(self._seed, "updates", self.updates)
        wanted = targets(unrolls, values, notes, self._blueprint.role.actions, settings, generator)
        network.make_room(float(np.abs(unrolls.reward).max()))
        statistics = []
        norms = []
        errors = []
        for start in range(0, len(unrolls.number), settings.minibatch):
            batch = Targets(*(field[:, start : start + settings.minibatch] for field in wanted))
            loss, found, value_logits = self.loss(self._inputs(unrolls, batch, generator), batch, generator)
            statistics.append(found)
            norms.append(network.step(network.gradient_of(loss), rate := self._rate(), settings.max_grad_norm))
            if settings.priority:
                errors.append(network.module.number(value_logits, network.limits[1]) - batch.value[0])
        if errors:
            kept, slots = self._ring.drawable(unrolls.number)
            self._ring.prioritise(slots, self._replay.priorities(np.concatenate(errors)[kept]))
        metrics = network.report(STATISTICS, statistics, norms)
        if self.updates > self._online_updates:
            metrics[OFFLINE_UPDATES] = self.updates - self._online_updates
        return metrics | {
            "train/value": float(wanted.value[0].mean()),
            "train/values_clipped": float((np.abs(wanted.value[0]) > network.limits[1]).mean()),
            "train/by_search": float(unrolls.by_search.mean()),
            "train/learning_rate": rate,
            "replay/size": len(self._ring),
        }

    def loss(
        self, inputs: np.ndarray, targets: Targets, generator: np.random.Generator
    ) -> tuple["Tensor", np.ndarray, "Tensor"]:
        """`inputs` are those of every step in turn, or without consistency, of the first.

        Returns the loss, the STATISTICS, and the logits of the first step's values.
        """
        import torch

        from scrimmage.nets.planning.support import to_bins

        tensor = self.network.tensor
        model = self.network.module
        settings = self._settings
        steps, count = targets.reward.shape
        seen = tensor(inputs)
        states = [model.represent(seen[:count])]
        for action in tensor(targets.action):
            state = model.advance(states[-1], action)
            states.append(state.detach().lerp(state, 0.5))  # which halves its gradient
        every = torch.cat(states)
        value_logits, outputs = model.predict(every)
        blank = every.new_zeros(count, 2 * model.shape.value_prefix)
        stretches = torch.split(every[count:], count * (settings.prefix_steps if settings.value_prefix else steps))
        reward_logits = torch.cat([model.rewards(stretch, blank)[0] for stretch in stretches])

        def mean(losses: "Tensor", weight: np.ndarray) -> "Tensor":
            return losses @ tensor(weight.ravel()) / count

        def surprise(logits: "Tensor", numbers: np.ndarray, limit: float) -> "Tensor":
            return -(tensor(to_bins(numbers.ravel(), limit, settings.bins)) * logits.log_softmax(1)).sum(1)

        reward = mean(surprise(reward_logits, targets.reward, self.network.limits[0]), targets.reward_weight)
        value = mean(surprise(value_logits, targets.value, self.network.limits[1]), targets.value_weight)
        improved = tensor(targets.policy.reshape(len(outputs), -1))
        policy = mean(self._policy_losses(outputs, improved, generator), targets.policy_weight)
        consistency = torch.zeros_like(policy)
        if settings.consistency:
            consistency = mean(model.inconsistency(every[count:], seen[count:]), targets.state_weight)
        total = reward + settings.value_weight * value + policy + settings.consistency * consistency
        statistics = self.network.to_array(torch.stack([reward, value, policy, consistency]))
        return total, statistics, value_logits[:count].detach()

    def _policy_losses(self, outputs: "Tensor", improved: "Tensor", generator: np.random.Generator) -> "Tensor":
        from scrimmage.nets.planning.model import gaussian, squashed_surprise

        if self._blueprint.role.actions.options:
            return -(improved * outputs.log_softmax(1)).sum(1)
        mean, deviation = gaussian(outputs)
        weights, candidates = improved.tensor_split([self._settings.considered], 1)
        before_tanh = candidates.reshape(*weights.shape, -1).atanh()
        log_deviation = deviation.log()
        z = (before_tanh - mean[:, None]) / deviation[:, None]
        surprises = squashed_surprise(z, log_deviation[:, None], before_tanh)
        drawn = self.network.tensor(generator.standard_normal(mean.shape, np.float32))
        entropy = squashed_surprise(drawn, log_deviation, mean + deviation * drawn)
        return (weights * surprises).sum(1) - self._settings.entropy * entropy

    def _inputs(self, unrolls: Unrolls, batch: Targets, generator: np.random.Generator) -> np.ndarray:
        settings = self._settings
        stacks = unrolls.stacks(batch.position.ravel() if settings.consistency else batch.position[0])
        if self._blueprint.encoder in _UNAUGMENTED:
            return self._blueprint.read(stacks)
        return augment(stacks, self._blueprint, settings.shift, settings.intensity, generator)

    def _rate(self) -> float:
        settings = self._settings
        updates = self.updates
        progress = (updates + 1) / (settings.steps * settings.updates_per_step)
        lowered = min(progress, 1) * settings.anneal if updates < self._online_updates else 1
        if isinstance(settings.learning_rate, tuple):
            return scheduled(settings.learning_rate, progress * settings.steps)
        return settings.learning_rate * min(progress / WARM_UP, 1) * (1 - lowered * (1 - settings.offline_rate))


class EfficientZero(OnReplay[EfficientZeroLearner]):
    Settings = EfficientZeroSettings
    settings: EfficientZeroSettings
    usual_round = 64

    def __init__(self, settings: EfficientZeroSettings, context: Context) -> None:
        super().__init__(settings, context)
        settings.refuse_all_unused(self._design.networks)
        spec = context.spec
        steps = settings.unroll + settings.n_step + settings.frames
        entry_bytes = spec.observation_width * spec.observation_dtype.itemsize + 4 * self._lanes.widths.note + 64
        batch_bytes = settings.minibatch * steps * entry_bytes
        self._job_updates = settings.updates_per_job or int(np.clip(USUAL_BYTES // batch_bytes, 1, USUAL_UPDATES))
        batches = max(self._lanes.decisions * settings.updates_per_step, self._job_updates)
        if (size := batches * batch_bytes) > MOST_ROUND_BYTES:
            raise InputError(
                f"A round's batches could take {size / 2**30:,.1f} GiB, over {MOST_ROUND_BYTES / 2**30:g}. "
                "Lower envs, horizon, minibatch or updates_per_job."
            )

    @staticmethod
    def job_kinds(settings: EfficientZeroSettings) -> dict[str, bool]:
        """A search magnifies the rounding of another kind of machine, so an audit could not tell that from forgery."""
        return dict.fromkeys([*OnLanes.job_kinds(settings), REANALYSE], False)

    def load(self, state: State | None, device: str) -> None:
        super().load(state, device)
        # The weights of each kind of job, and those that reanalysis gets next.
        self._named = dict(state["named"]) if state else dict.fromkeys(("self_play", REANALYSE, "next"), self._agent)

    def state(self) -> State:
        return super().state() | {"named": dict(self._named)}

    def network(self, start: Start) -> EfficientZeroLearner:
        return EfficientZeroLearner(self.settings, start, self.replays[start.number], self._lanes.cap)

    @property
    def _played_out(self) -> bool:
        return self.steps >= self.settings.steps

    @property
    def busy(self) -> bool:
        return any(learner.owed(self._played_out) or learner.planned > learner.updates for learner in self._learners)

    def plan(self, round: int) -> list[Job]:
        settings = self.settings
        jobs = []
        for job in [] if self._played_out else super().plan(round):
            jobs.append(replace(job, inputs=job.inputs | {"agent": self._named["self_play"]}, trust="trusted"))
        for index, learner in enumerate(self._learners):
            owed = learner.owed(self._played_out)
            owed = min(owed, OFFLINE_JOBS * self._job_updates) if self._played_out else owed
            for done in range(0, owed, self._job_updates):
                seed = derive(settings.seed, REANALYSE, index, learner.planned)
                unrolls = learner.draw(min(self._job_updates, owed - done), min(self.steps / settings.steps, 1))
                job = Job(kind=REANALYSE, seed=seed, due=round + settings.lag, trust="trusted")
                inputs = {"agent": self._named[REANALYSE], "unrolls": Blob.of(unrolls._asdict())}
                most_bytes = 2**16 + unrolls.note.nbytes + 4 * len(unrolls.note)
                jobs.append(replace(job, arguments={"network": index}, inputs=inputs, most_bytes=most_bytes))
        return jobs

    def work(self, job: Job) -> Result:
        if job.kind != REANALYSE:
            return super().work(job)
        from scrimmage.nets.devices import exact_device  # which imports PyTorch
        from scrimmage.nets.planning.searcher import Searcher

        exact_device(self._context.device)
        index = job.arguments["network"]
        context = self._context
        unrolls = Unrolls(**job.inputs["unrolls"].arrays())
        blueprint = self._design.networks[index]
        weights = under(str(index), job.inputs["agent"].arrays())
        searcher = Searcher(blueprint, weights, False, context.code, context.device)
        count = len(unrolls.stack)
        keys = stream(job.seed).integers(2**62, size=count)
        values = np.empty(count, np.float32)
        notes = [unrolls.note[:0]]
        for searched in (True, False):
            positions = np.flatnonzero(unrolls.searched == searched)
            for start in range(0, len(positions), searcher.chunk):
                inputs = blueprint.read(unrolls.stacks(own := positions[start : start + searcher.chunk]))
                if searched:
                    _, note, values[own] = searcher.search(inputs, blueprint.legal(unrolls.legal[own]), keys[own])
                    notes.append(note)
                else:
                    values[own] = searcher.values(inputs)
                pulse.beat()
        return Result(arrays={"values": values, "notes": np.concatenate(notes)})

    def learn(self, done: Done) -> Metrics:
        before = self._clock()
        if self._played_out:  # play that ran ahead is left out, so that a run learns from no more than its steps
            self.discard(done)
            done = [(job, result) for job, result in done if job.lane is None]
        metrics = super().learn(done)
        named = self._named
        settings = self.settings
        if self._clock() // settings.self_play_every > before // settings.self_play_every:
            named["self_play"] = self._agent
        if self._clock() // settings.reanalyse_every > before // settings.reanalyse_every:
            named[REANALYSE] = named["next"]
            named["next"] = self._agent
        return metrics

    def _clock(self) -> int:
        return max(learner.updates for learner in self._learners)

    def update(self, done: Done) -> list[Metrics]:
        found = []
        for job, result in done:
            if job.kind == REANALYSE:
                unrolls = Unrolls(**job.inputs["unrolls"].arrays())
                found.append(self._learners[job.arguments["network"]].update(unrolls, **result.arrays))
                continue
            for learner in self._learners:
                learner.go_online()
            for learner, experience in self.remember([(job, result)]):
                found += [learner.errors(experience)] if learner.updates and experience.decided.any() else []
                learner.measure(experience)
        return found

    def check_job(self, job: Job) -> None:
        if job.kind != REANALYSE:
            super().check_job(job)
            return
        require(job.inputs["agent"].meta == self._meta, "the agent is not of this run's design")
        require(job.arguments["network"] in range(len(self._design.networks)), "there is no such network")
        options = self._design.networks[job.arguments["network"]].role.actions.options
        require(job.inputs["unrolls"].arrays()["legal"].shape[1:] == (options,), "the masks have another width")

    def check_result(self, job: Job, result: Result) -> None:
        if job.kind != REANALYSE:
            super().check_result(job, result)
            return
        unrolls = Unrolls(**job.inputs["unrolls"].arrays())
        shapes = {"values": unrolls.searched.shape, "notes": unrolls.note[unrolls.searched].shape}
        check_arrays(result.arrays, {name: ("float32", shape) for name, shape in shapes.items()})
        require(not result.metrics and not result.carry, "a reanalysis has no metrics and no carry")
