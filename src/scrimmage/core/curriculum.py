"""Arguments of an environment that change in the course of a run."""

import bisect
import re
from collections.abc import Mapping
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

from scrimmage.core.arguments import decode, encode
from scrimmage.core.errors import InputError

PARTS = 100  # in which a number goes from one point to the next. Each costs new instances of the environment
MOST_POINTS = 1000
# For each argument in order of name: PARTS times the points that it has passed. It is empty where all are final.
Level = tuple[int, ...]
_GOAL = re.compile(r"\s*(\w+)\s*>=?\s*([+-]?\d+\.?\d*(?:e[+-]?\d+)?)\s*")


class Goal(NamedTuple):
    metric: str  # of training's episodes
    least: float


class Course(NamedTuple):
    """Of one argument. Each value but the first is reached at a number of steps, or else at a goal."""

    values: list[Any]
    steps: list[float]
    goals: list[Goal]

    @classmethod
    def of(cls, name: str, points: Any) -> "Course":
        def complain(complaint: str) -> InputError:
            examples = '[[0, 2.0], [1e5, 10.0]], or [[0, 2.0], ["return>=150", 10.0]]'
            return InputError(f"curriculum.{name} {complaint}. It is written like {examples}.")

        points = decode(points)
        is_list = isinstance(points, list | tuple) and 2 <= len(points) <= MOST_POINTS
        if not is_list or not all(isinstance(own, list | tuple) and len(own) == 2 for own in points):
            raise complain(f"must be a list of 2 to {MOST_POINTS} pairs, each of a time and a value")
        marks, values = map(list, zip(*points, strict=True))
        if all(_is_number(mark) for mark in marks):
            if not marks[0] >= 0 or not all(earlier < later < 1e16 for earlier, later in pairwise(marks)):
                raise complain("must have steps that rise, from 0 or more")
            return cls(values, marks, [])
        goals = [found for mark in marks[1:] if isinstance(mark, str) and (found := _GOAL.fullmatch(mark))]
        if marks[0] != 0 or len(goals) < len(marks) - 1:
            raise complain("must go by steps alone, or begin at 0 and go by goals alone")
        return cls(values, [], [Goal({"score": "return"}.get(own[1], own[1]), float(own[2])) for own in goals])

    @property
    def last(self) -> int:
        return PARTS * (len(self.values) - 1)

    def level_at(self, steps: int) -> int:
        point = max(bisect.bisect(self.steps, steps) - 1, 0)
        if point == len(self.steps) - 1:
            return self.last
        share = max(steps - self.steps[point], 0) / (self.steps[point + 1] - self.steps[point])
        part = int(PARTS * share)
        while part and self.value(PARTS * point + part - 1) == self.value(PARTS * point + part):
            part -= 1  # so that one value has one level
        return PARTS * point + part

    def value(self, level: int) -> Any:
        """Numbers move evenly, and whole ones stay whole. Anything else changes at its point."""
        point, part = divmod(level, PARTS)
        ends = self.values[point : point + 2]
        if not part or not all(map(_is_number, ends)):
            return ends[0]
        between = ends[0] + (ends[1] - ends[0]) * part / PARTS
        return round(between) if all(isinstance(own, int) for own in self.values) else between


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def courses_of(curriculum: Mapping[str, Any]) -> dict[str, Course]:
    return {name: Course.of(name, curriculum[name]) for name in sorted(curriculum)}


def arguments_at(curriculum: Mapping[str, Any], level: Level = ()) -> dict[str, Any]:
    """As `env_args` hold them."""
    courses = courses_of(curriculum)
    places = level or [course.last for course in courses.values()]
    return {name: encode(course.value(own)) for (name, course), own in zip(courses.items(), places, strict=True)}


def checked_level(curriculum: Mapping[str, Any], level: Any) -> Level:
    """Raises ValueError unless it is one of this curriculum's."""
    lasts = [course.last for course in courses_of(curriculum).values()] if level else []
    if not all(type(own) is int and 0 <= own <= last for own, last in zip(level, lasts, strict=True)):
        raise ValueError("a level is not one of the curriculum's")
    return tuple(level)
