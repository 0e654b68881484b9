"""How far a run has got through its curriculum."""

from numbers import Real

from scrimmage.core.curriculum import PARTS, Level, courses_of
from scrimmage.core.errors import InputError, suggestion
from scrimmage.core.jobs import Done, Metrics
from scrimmage.core.settings import Settings
from scrimmage.core.spec import Spec
from scrimmage.core.state import Stored

LEAST_EPISODES = 20  # over which a goal has to be met


class Standing(Stored):
    """Of an argument that goes by goals."""

    passed: int = 0
    unsure: int = 0  # episodes to leave out, since they may have begun before the last goal was passed
    recent: list[tuple[float, int]] = []  # the metric's mean and the episodes, in the latest rounds


class Pacer:
    def __init__(self, settings: Settings, spec: Spec) -> None:
        self._courses = courses_of(settings.curriculum)
        self._games = settings.games(spec)
        known = "return", "length", *spec.tallies
        for name, course in self._courses.items():
            if odd := next((goal.metric for goal in course.goals if goal.metric not in known), None):
                hint = suggestion(odd, known) or f" It has {', '.join(known)}."
                raise InputError(f"curriculum.{name} waits for {odd}, which this run does not measure.{hint}")

    def level(self, steps: int, standings: dict[str, Standing]) -> Level:
        level = tuple(
            PARTS * standings.get(name, Standing()).passed if course.goals else course.level_at(steps)
            for name, course in self._courses.items()
        )
        return () if level == tuple(course.last for course in self._courses.values()) else level

    def is_under_way(self, steps: int) -> bool:
        return any(steps < course.steps[-1] for course in self._courses.values() if course.steps)

    def note(self, done: Done, metrics: Metrics, standings: dict[str, Standing]) -> Metrics:
        """Takes a round of training, and returns the arguments that it was played with."""
        level = done[0][0].arguments.get("level") or [course.last for course in self._courses.values()]
        shown = {}
        for (name, course), own in zip(self._courses.items(), level, strict=True):
            value = course.value(own)
            shown[f"curriculum/{name}"] = float(value) if isinstance(value, Real) else own // PARTS
            standing = standings.get(name, Standing())
            if course.goals[standing.passed :] and own == PARTS * standing.passed:
                metric, least = course.goals[standing.passed]
                if (mean := metrics.get(f"train/{metric}")) is not None:
                    standings[name] = self._after(standing, mean, metrics["train/episodes"] or 1, least)
        return shown

    def _after(self, standing: Standing, mean: float, episodes: int, least: float) -> Standing:
        if standing.unsure > 0:
            return Standing(standing.passed, standing.unsure - episodes)
        recent = [*standing.recent, (mean, episodes)]
        enough = max(LEAST_EPISODES, self._games)
        while sum(count for _, count in recent[1:]) >= enough:
            del recent[0]
        total = sum(count for _, count in recent)
        is_met = total >= enough and sum(own * count for own, count in recent) >= least * total
        return Standing(standing.passed + 1, self._games) if is_met else Standing(standing.passed, 0, recent)
