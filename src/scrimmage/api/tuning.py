"""A search for good settings: Optuna proposes trials, and successive halving stops the weak ones early.

Trials come in brackets of a fixed size, and a bracket is proposed only when the last is over. So nothing depends on the
order in which runs end, and a search that was killed finds its way back from the scores that it has stored.
"""

import math
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from scrimmage.api import trials as stored
from scrimmage.api.planning import PathLike, Plan, Recipe, plan_of
from scrimmage.api.players import whole
from scrimmage.api.side_by_side import Leg
from scrimmage.api.stable import MOST_SEEDS, Cell, Stable, root_of, value_of
from scrimmage.api.trials import BEST, Trial, Tuning
from scrimmage.core import typed
from scrimmage.core.errors import InputError, ScrimmageError, require_extra
from scrimmage.core.literals import number
from scrimmage.engine.folder import RunFolder
from scrimmage.engine.store import write_whole
from scrimmage.recipes import commands, files
from scrimmage.reporting.text import one_line
from scrimmage.trainer.flags import take_flags

BRACKET, CUT = 9, 3  # one in CUT of a bracket's trials goes on, for CUT times the steps
SHARES = 1 / 9, 1 / 3, math.inf  # of its steps, after which a trial is scored
MOST_TRIALS = 900
WIDE = 10  # a positive range whose ends are so many times apart is searched on a log scale
SEARCH_DEALS = 1  # the seed of the episodes that rank trials. Those of the confirmation are others
# Where no setting is named: those of these that the algorithm has. None of them makes a step much dearer.
USUAL: dict[str, Any] = {
    "learning_rate": (1e-4, 1e-2),
    "gamma": [0.9, 0.95, 0.98, 0.99, 0.995, 0.999],
    "gae_lambda": (0.8, 1.0),
    "entropy": (1e-4, 0.1),
    "n_step": (1, 6),
    "target_every": (30, 1000),
    "explore_hold": (1, 64),
    "target_entropy": (-2.0, 0.3),
    "sharpness": (0.03, 0.3),
    "nudge": (0.01, 0.5),
}


def tune(
    recipe: Recipe,
    space: Mapping[str, Any] | None = None,
    /,
    *,
    out: PathLike,
    trials: int = 27,
    seeds: int = 5,
    episodes: int = 100,
    **options: Any,
) -> Tuning:
    """Searches settings, or carries that on. The winner is confirmed on `seeds` fresh seeds, and written as best.toml.

    In `space`, a setting has a range, as (low, high) or "low..high", or a list of choices. Keywords are flags, and
    settings that all trials share.
    """
    flags = take_flags(options)
    trials, seeds = whole(trials, "trials", MOST_TRIALS), whole(seeds, "seeds", MOST_SEEDS)
    episodes = whole(episodes)
    require_extra("tune", "tune", "optuna")
    root = root_of(out)
    search = _Search(recipe, {} if space is None else space, typed.merge(options), root)
    with Stable.open(root, search.corners(), flags) as stable:
        record = stored.read(root.path, search.definition(episodes))
        for first in range(0, trials, BRACKET):
            search.run_bracket(stable, min(BRACKET, trials - first), record, episodes)
        if not (
            finalists := [own for own in search.trials if len(own.scores) == len(SHARES) and own.score is not None]
        ):
            raise ScrimmageError(f"No trial came to its end. {' '.join(stable.failures[:1])}")
        winner = max(finalists, key=lambda own: own.rank)
        cells = [search.cell("defaults", {}, seeds), search.cell(f"winner-{winner.number}", winner.settings, seeds)]
        confirmation = stable.compare(cells, episodes)
        if (confirmation.rows[1].improvement or 0) <= 0.5 and confirmation.rows[0].iqm is not None:
            confirmation.notes.append("On fresh seeds the winner did no better than the defaults.")
        best = search.plan(winner.settings)
        if not (record.found and record.found.winner == winner.number and (root.path / BEST).exists()):  # and edited
            write_whole(root.path / BEST, files.write(files.parse(best.chosen, best.known)).encode())
        record.found = Tuning(search.trials, winner.number, search.importance(), confirmation, str(root.path / BEST))
        stored.write(root.path, record)
    return record.found


class _Search:
    def __init__(self, recipe: Recipe, space: Mapping[str, Any], shared: dict[str, Any], root: RunFolder) -> None:
        import optuna

        if not isinstance(space, Mapping):
            raise InputError('The space must be a dict, such as {"learning_rate": (1e-4, 1e-2), "gamma": [0.9, 0.99]}.')
        given = {key: _range_in(key, own) or _choices(key, own) for key, own in space.items()}
        fixed = {key: own[0] for key, own in given.items() if isinstance(own, list) and len(own) == 1}
        self._recipe = recipe
        self._shared = typed.merge(shared, fixed)
        self._named = {key.partition(".")[0].replace("-", "_") for key in (*shared, *space)}
        self._root = root
        self._defaults = self.plan({})
        usual = {key: own for key, own in USUAL.items() if key in self._defaults.chosen and key not in self._shared}
        self._space = {key: own for key, own in given.items() if key not in fixed} or usual
        if not self._space or self._space.keys() & {"seed", "steps"}:
            raise InputError("Name settings to search, other than seed and steps: KEY=LOW..HIGH or KEY=A,B.")
        self._distributions = {key: self._distribution(key, own) for key, own in self._space.items()}
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=self._defaults.chosen["seed"] % 2**32, n_startup_trials=BRACKET)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self.trials: list[Trial] = []

    def plan(self, settings: dict[str, Any]) -> Plan:
        plan = plan_of(self._recipe, typed.merge(self._shared, settings))
        return plan._replace(given=plan.given & self._named)  # one of the usual may well have no effect

    def definition(self, episodes: int) -> str:
        return repr([sorted(self._defaults.chosen.items()), self._space, episodes])

    def _distribution(self, key: str, values: tuple[Any, Any] | list[Any]) -> Any:
        """A choice is drawn as its index, since it may be a list. Of numbers in order, neighbours are alike."""
        from optuna import distributions

        if isinstance(values, list) and all(type(own) in (int, float) for own in values) and values == sorted(values):
            return distributions.IntDistribution(0, len(values) - 1)
        if isinstance(values, list):
            return distributions.CategoricalDistribution(range(len(values)))
        low, high = (value_of(self.plan({key: end}).chosen, key) for end in values)
        is_whole = type(low) is type(high) is int
        kind = distributions.IntDistribution if is_whole else distributions.FloatDistribution
        return kind(low, high, log=low > 0 and high >= WIDE * low)

    def corners(self) -> list[Cell]:
        """With every value that was named, so that a bad one is refused before any training."""
        most = max(map(len, self._space.values()))
        corners = ({key: own[index % len(own)] for key, own in self._space.items()} for index in range(most))
        return [Cell(_name(own), own, [self._leg(own, f"corner-{index}")]) for index, own in enumerate(corners)]

    def cell(self, name: str, settings: dict[str, Any], seeds: int) -> Cell:
        first = self._defaults.chosen["seed"] + 1  # the trials have the one before
        legs = [self._leg(settings | {"seed": seed}, f"{name}/seed-{seed}") for seed in range(first, first + seeds)]
        return Cell(name, settings, legs)

    def _leg(self, settings: dict[str, Any], name: str) -> Leg:
        return Leg(self.plan(settings), RunFolder(self._root.path / name), name)

    def run_bracket(self, stable: Stable, size: int, record: stored.Record, episodes: int) -> None:
        from optuna.trial import TrialState

        asked = [self._study.ask(self._distributions) for _ in range(size)]
        bracket = going = [Trial(own.number, self._settings(own.params), []) for own in asked]
        legs = {own.number: self._leg(own.settings, f"trial-{own.number}") for own in bracket}
        stable.check(list(legs.values()))
        warm_up = max(leg.plan.chosen.get("learning_starts", 0) for leg in legs.values())  # in which all are alike
        for share in SHARES:
            steps = warm_up + share * max(self._defaults.chosen["steps"] - warm_up, 1)
            keys = {f"{own.number} at {share:.2f}": own for own in going}
            due = {key: legs[own.number]._replace(until=steps) for key, own in keys.items() if key not in record.scores}
            record.scores |= zip(due, stable.scores(list(due.values()), episodes, SEARCH_DEALS), strict=True)
            stored.write(self._root.path, record)
            for key, trial in keys.items():
                trial.scores.append(record.scores[key])
            going = sorted(going, key=lambda own: own.rank, reverse=True)[: math.ceil(len(going) / CUT)]
        for own, trial in zip(asked, bracket, strict=True):
            if trial.score is not None:
                own.report(trial.score, len(trial.scores))
            self._study.tell(own, state=TrialState.PRUNED)  # which are ranked by how far they came, and then by score
        self.trials += bracket
        if not stable.flags.quiet:
            best = max(self.trials, key=lambda own: own.rank)
            print(f"The best of {len(self.trials)} trials: {one_line(_name(best.settings))}", file=sys.stderr)

    def _settings(self, drawn: dict[str, Any]) -> dict[str, Any]:
        """Rounded, so that they can be typed."""

        def value(own: Any, values: Any) -> Any:
            if isinstance(values, list):
                return values[own]
            rounded = float(f"{own:.3g}") if isinstance(own, float) else own
            return rounded if values[0] <= rounded <= values[1] else own

        settings = {key: value(drawn[key], values) for key, values in self._space.items()}
        chosen = self.plan(settings).chosen
        return {key: value_of(chosen, key) for key in settings}

    def importance(self) -> dict[str, float]:
        """From the first scores, which every trial has."""
        import optuna

        study = optuna.create_study(direction="maximize")
        for asked, trial in zip(self._study.trials, self.trials, strict=True):
            if (score := trial.scores[0]) is not None:
                study.add_trial(
                    optuna.create_trial(value=score, params=asked.params, distributions=asked.distributions)
                )
        if len(study.trials) < BRACKET or len({own.value for own in study.trials}) < 2:
            return {}
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=1 / CUT)
        return {
            key: float(own) for key, own in optuna.importance.get_param_importances(study, evaluator=evaluator).items()
        }


def _name(settings: dict[str, Any]) -> str:
    return " ".join(f"{key}={commands.typed(key, value)}" for key, value in settings.items())


def _range_in(key: str, given: Any) -> tuple[Any, Any] | None:
    if isinstance(given, list) and len(given) == 1:  # as from the command line
        given = given[0] if isinstance(given[0], str) else None
    if isinstance(given, str) and (found := re.fullmatch(r"([-+.]?\d[^/\\]*?)\.\.([-+.]?\d[^/\\]*)", given)):
        try:
            given = number(found[1]), number(found[2])
        except ValueError:
            raise InputError(f"{key} is {given!r:.60}, but a range is two numbers, such as 1e-4..1e-2.") from None
    if not isinstance(given, tuple):
        return None
    if len(given) != 2 or not all(isinstance(end, int | float) for end in given) or not given[0] < given[1] < math.inf:
        raise InputError(f"The range of {key} must be two numbers, with the lower first. Choices go in a list.")
    return given


def _choices(key: str, given: Any) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Sequence) or not given:
        raise InputError(f"{key} must have a range, as (low, high), or a list of choices.")
    return list(given)
