"""AlphaZero (Silver et al., 2018), with Gumbel search at the root (Danihelka et al., 2022).

Lanes play by a search over the game's own rules, and note its values and its improved policy. Those go into a replay
buffer. `AlphaZeroLearner.update` draws from the latest of them, and makes a step down `alphazero_loss` for each batch.
"""

from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from msgspec.structs import replace

from scrimmage.algorithms.on_lanes import OnLanesSettings
from scrimmage.algorithms.on_replay import OnReplay, ReplayLearner
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done, Job, Metrics
from scrimmage.core.protocols import Context, Player, ValueUnits
from scrimmage.core.seeds import derive
from scrimmage.core.settings import LearningRate, scheduled
from scrimmage.core.spec import Role, Spec
from scrimmage.core.typed import about
from scrimmage.data.experience import Experience
from scrimmage.data.replay import LearningStarts, ReplayBuffer, ReplaySettings, UpdatesPerStep
from scrimmage.kernels.elementary import exp, log
from scrimmage.kernels.jit import kernel
from scrimmage.nets.design import Activation, Hidden, LayerNorm, Residual
from scrimmage.nets.network import Outputs, Start
from scrimmage.nets.planning.design import MOST_LOOKAHEAD, MOST_SIMULATIONS, Lookahead
from scrimmage.rollout.lanes import Lag
from scrimmage.rollout.lookahead import Explorer

STATISTICS = ("policy", "value")
POLICY, VALUE = range(len(STATISTICS))
LEAST_WINDOW = 8192  # positions


class AlphaZeroSettings(ReplaySettings, OnLanesSettings):
    looks_first: ClassVar[bool] = True
    usual_replay: ClassVar[int] = 1_000_000

    steps: Annotated[int, about("Moves to learn from. auto: more for a longer game.", ge=1, le=10**15)] | None = None  # type: ignore[assignment]
    simulations: Annotated[int, about("Positions searched for a move in training.", ge=2, le=MOST_SIMULATIONS)] = 16
    play_simulations: Annotated[int, about("The same for the trained agent.", ge=1, le=MOST_LOOKAHEAD)] = 800
    sharpness: Annotated[float, about("How far the search's values move the policy.", gt=0, le=100)] = 0.1
    outcome_weight: Annotated[
        float, about("0 learns a position's value from its search, and 1 from how the game ended.", ge=0, le=1)
    ] = 0.7
    hidden: Hidden = (256, 256, 256)
    activation: Activation = "relu"
    layer_norm: LayerNorm = True
    residual: Residual = True
    encoder: Annotated[str, about("mlp, cnn, or your nn.Module as file.py:factory.")] = "mlp"
    lag: Lag = 1
    replay: Annotated[int, about("Positions in the memory. auto: a million, or 2 GiB.", ge=1, le=10**15)] | None = None
    window: Annotated[float, about("Batches come from this latest share of the positions so far.", gt=0, le=1)] = 0.3
    learning_starts: LearningStarts = 512
    updates_per_step: UpdatesPerStep = 1 / 48
    minibatch: Annotated[int, about("Positions in each update.", ge=1, le=2**20)] = 256
    learning_rate: LearningRate = 3e-3
    anneal: Annotated[bool, about("Lower the learning rate to zero over the run.")] = True
    weight_decay: Annotated[float, about("Shrinks the weights, in proportion to the learning rate.", ge=0, le=1)] = 0.03
    value_weight: Annotated[float, about("Weight of the values' loss, beside the policy's.", ge=0)] = 1.0
    max_grad_norm: Annotated[float, about("Longer gradients are shortened to this.", gt=0)] = 5.0
    priority: Annotated[float, about("Positions are drawn evenly, so this is 0.", ge=0, le=0)] = 0.0
    importance: Annotated[float, about("There are no priorities.", ge=1, le=1)] = 1.0
    frames: Annotated[int, about("A search judges a position by itself, so this is 1.", ge=1, le=1)] = 1
    populations: Annotated[int, about("A search has one policy for each seat, so this is 1.", ge=1, le=1)] = 1

    @property
    def work_of_decision(self) -> int:
        return self.simulations

    def has_champion(self, spec: Spec) -> bool:
        """Matches of searching players are dear, and good ones mostly draw."""
        return False

    def suited(self, spec: Spec) -> dict[str, Any]:
        rules = spec.require_rules("alphazero")
        steps = int(float(f"{min(max(120 * rules.length**2.5, 10_000), 4e6):.1g}"))
        return {"steps": steps} | ({"policies": "agent"} if rules.same_view else {})

    def games(self, spec: Spec) -> int:
        """Enough for the network to judge many positions at once."""
        return self.envs or (1024 if spec.require_rules("alphazero").effort < 0.1 else 128)

    def usual_opening(self, spec: Spec) -> int:
        """Long ones, so that it also learns the positions that good play never reaches."""
        return min(round(spec.require_rules("alphazero").length / 2), 30)

    def network_parts(self, spec: Spec, role: Role) -> dict[str, Any]:
        rules = spec.require_rules("alphazero")
        return {
            "head": "joint",
            "values": 1 if rules.zero_sum and len(spec.seats) == 2 else len(spec.seats),
            "bounded": rules.win is not None,
            "lookahead": Lookahead(self.play_simulations, rules.stakes),
        }


class Targets(NamedTuple):
    mask: np.ndarray  # [rows, options]
    notes: np.ndarray  # [rows, values + options]: the values to learn, and then the policy
    bounded: bool
    value_weight: float


@kernel
def alphazero_loss(data: Targets, rows: np.ndarray, outputs: Outputs, weight: float) -> tuple[Outputs, np.ndarray]:
    """The gradient of the loss with respect to the outputs for some rows, and the sums of their STATISTICS.

    A row's loss is the cross-entropy with the search's policy, and half the squared error of each value. A bounded
    value is a tanh, and its loss is the cross-entropy that has the same gradient.
    """
    mask, notes, bounded, value_weight = data
    options = mask.shape[1]
    values = notes.shape[1] - options
    grads = np.zeros_like(outputs.actor)
    sums = np.zeros(VALUE + 1)
    for i, row in enumerate(rows):
        top = -np.inf
        for move in range(options):
            top = max(top, outputs.actor[i, move]) if mask[row, move] else top
        mass = 0.0
        for move in range(options):
            if mask[row, move]:
                grads[i, move] = exp(outputs.actor[i, move] - top)
                mass += grads[i, move]
        log_mass = log(mass)
        for move in range(options):
            if mask[row, move]:
                target = notes[row, values + move]
                grads[i, move] = weight * (grads[i, move] / mass - target)
                sums[POLICY] -= target * (outputs.actor[i, move] - top - log_mass)

        for seat in range(values):
            value = 1.0 * outputs.actor[i, options + seat]
            target = notes[row, seat]
            if bounded:
                value = 1 - 2 / (1 + exp(2 * value))
                target = min(max(target, -1), 1)
            grads[i, options + seat] = weight * value_weight * (value - target)
            sums[VALUE] += (value - target) * (value - target) / values
    return Outputs(grads, outputs.critic, np.zeros_like(outputs.log_std)), sums


class AlphaZeroLearner(ReplayLearner):
    def __init__(self, settings: AlphaZeroSettings, start: Start, replay: ReplayBuffer, stakes: float) -> None:
        super().__init__(settings, start, replay)
        self.settings = settings
        self._stakes = stakes

    def update(self, rate: float, least_window: int) -> Metrics:
        """Makes the updates that the moves so far have earned."""
        settings = self.settings
        network = self.network
        blueprint = network.blueprint
        ring = self.replay.all[0]
        if not self.owes_updates:
            return self.replay.metrics()
        self.measure_inputs(spikes=True)
        window = max(int(settings.window * ring.total), least_window)
        rows = np.arange(settings.minibatch)
        statistics = []
        norms = []
        while network.updates < self.replay.earned:
            slots = ring.draw(settings.minibatch, derive(self.seed, "batch", network.updates), window)
            mask, notes = ring.noted(slots, settings.outcome_weight, self._stakes)
            targets = Targets(mask, notes, blueprint.bounded, float(settings.value_weight))
            inputs = network.prepare(blueprint.read(ring.stacks(slots)))
            gradient, means = network.gradient(inputs, rows, alphazero_loss, targets)
            norms.append(network.step(gradient, rate, settings.max_grad_norm))
            network.shrink(1 - rate * settings.weight_decay)
            statistics.append(means)
        return self.replay.metrics() | network.report(STATISTICS, statistics, norms) | {"train/learning_rate": rate}

    @property
    def value_units(self) -> ValueUnits:
        return ValueUnits(self._stakes)


class AlphaZero(OnReplay[AlphaZeroLearner]):
    Settings = AlphaZeroSettings
    settings: AlphaZeroSettings

    def __init__(self, settings: AlphaZeroSettings, context: Context) -> None:
        self._stakes = context.spec.require_rules("alphazero").stakes
        if settings.opponent in ("league", "champion"):
            raise InputError(f"alphazero plays itself, or an agent or bot. It has no opponent={settings.opponent}.")
        if settings.only_actions:
            raise InputError("A search tries every legal move, so alphazero does not go with only_actions.")
        super().__init__(settings, context)
        self._values = self._design.networks[0].values

    def network(self, start: Start) -> AlphaZeroLearner:
        return AlphaZeroLearner(self.settings, start, self.replays[start.number], self._stakes)

    def explore(self, job: Job, policy: Any) -> Player:
        settings = self.settings
        return Explorer(self._context.spec, policy.policy, settings.simulations, settings.sharpness, self._values)

    def update(self, done: Done) -> list[Metrics]:
        self.remember([(job, replace(result, arrays=self._as_taught(result.arrays))) for job, result in done])
        remaining = max(1 - self.steps / self.settings.steps, 0) if self.settings.anneal else 1  # type: ignore[operator]
        least_window = max(LEAST_WINDOW, 4 * self._lanes.row_count)  # each life's last position cannot be drawn yet
        rate = scheduled(self.settings.learning_rate, self.steps, remaining)
        return [learner.update(rate, least_window) for learner in self._learners]

    def _as_taught(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Where an expert was asked, its move stands for the search's policy."""
        if not self.settings.expert:
            return arrays
        experience = Experience.join([arrays])
        taught = experience.taught
        note = experience.note.copy()
        note[taught, self._values :] = experience.label[taught] == np.arange(experience.mask.shape[1])
        return arrays | {"note": note}
