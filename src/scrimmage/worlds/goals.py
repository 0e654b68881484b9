"""An environment with goals: what an episode would have been, had it aimed at something that it achieved."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.errors import ContractError
from scrimmage.core.protocols import Reach, Relabelled
from scrimmage.core.spec import Role
from scrimmage.kernels.returns import CONTINUES, SEEN, TERMINAL

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
SUCCESS_KEYS = "is_success", "success"


def success_in(info: Any) -> Any:
    """None where the info does not say."""
    said = (info[key] for key in SUCCESS_KEYS if key in info) if isinstance(info, Mapping) else ()
    return next((own for own in said if isinstance(own, int | float | np.number | np.bool_)), None)


def has_goals(layers: list[Any], role: Role) -> bool:
    widths = [[own.width for own in role.observations.fields if own.path[:1] == (key,)] for key in (ACHIEVED, DESIRED)]
    return bool(widths[0]) and widths[0] == widths[1] and any(hasattr(own, "compute_reward") for own in layers)


class _Moment(NamedTuple):
    """After a reset or a step."""

    observation: np.ndarray  # as a row
    mask: np.ndarray
    achieved: Any
    desired: Any  # that the step was taken for
    info: Any
    reward: float
    terminated: bool


class Goals:
    """Keeps one environment's episode so far. Restoring a world plays that again, so no carry has to hold it."""

    def __init__(self, layers: list[Any], role: Role) -> None:
        self._methods = {
            name: getattr(layer, name)
            for layer in reversed(layers)
            for name in ("compute_reward", "compute_terminated")
            if hasattr(layer, name)
        }
        self._batched: set[str] = set()  # those that take nothing else
        self._role = role
        self._goal_fields = [field for field in role.observations.fields if field.path[:1] == (DESIRED,)]
        self._moments: list[_Moment] = []
        self._desired: Any = None

    def reset(self) -> None:
        self._moments = []

    def note(
        self, observation: Any, mask: np.ndarray, info: Any, reward: float = 0.0, terminated: bool = False
    ) -> None:
        row = np.zeros(self._role.observations.width, self._role.observations.dtype)
        self._role.observations.write(observation, row)
        kept = {key: copy.copy(value) for key, value in info.items()} if isinstance(info, Mapping) else {}
        achieved = copy.deepcopy(observation[ACHIEVED])
        self._moments.append(_Moment(row, mask.copy(), achieved, self._desired, kept, reward, bool(terminated)))
        self._desired = copy.deepcopy(observation[DESIRED])

    def _call(self, name: str, moment: _Moment, goal: Any) -> float:
        """For one step, or else for a batch of one: stable-baselines3 only ever asks for batches."""
        arguments = moment.achieved, goal, moment.info
        failures = []
        for is_batch in (True,) if name in self._batched else (False, True):
            try:
                given = [np.array([own]) for own in arguments] if is_batch else arguments
                found = float(np.asarray(self._methods[name](*given)).item())
            except Exception as error:
                failures.append(error)
            else:
                self._batched |= {name} if is_batch else set()
                return found
        raise ContractError(
            f"Hindsight replay needs {name}(achieved_goal, desired_goal, info) to give one number for one step, or for "
            f"a batch of one, but it raised {type(failures[0]).__name__}: {failures[0]!s:.200}. "
            "Mend that, or train into a new folder with hindsight=0."
        ) from failures[0]

    def _shortfall(self, moment: _Moment, goal: Any) -> float:
        best = self._call("compute_reward", moment._replace(achieved=goal), goal)
        return best - self._call("compute_reward", moment, goal)

    def _succeeded(self, moment: _Moment) -> bool:
        if "compute_terminated" in self._methods and self._call("compute_terminated", moment, moment.desired):
            return True
        said = success_in(moment.info)
        return self._shortfall(moment, moment.desired) <= 0 if said is None else bool(said)

    def reach(self) -> Reach:
        """As this episode has shown it."""
        found = Reach()
        for moment in self._moments[1:]:
            shortfall = self._shortfall(moment, moment.desired)
            is_last = moment is self._moments[-1]
            found = found.joined(Reach(is_last, shortfall) if self._succeeded(moment) else Reach(far=shortfall))
        return found

    def relabel(self, actions: np.ndarray, stretches: np.ndarray, reach: Reach) -> list[Relabelled]:
        moments = self._moments
        # Whatever else is in a reward, such as the cost of a crash, stays in it.
        rest = [own.reward - self._call("compute_reward", own, own.desired) for own in moments[1:]]
        has_failed = moments[-1].terminated and not self._succeeded(moments[-1])
        parts = []
        for first, stop, source, may_stay in stretches.tolist():
            goal = moments[source].achieved
            start = moments[first]._replace(info=moments[first + 1].info)  # a reset's info may lack what a step's has
            if not may_stay and reach.covers(self._shortfall(start, goal)):
                continue
            rewards = []
            kinds = []
            for step in range(first, stop):
                after = moments[step + 1]
                rewards.append(rest[step] + self._call("compute_reward", after, goal))
                is_over = self._ends(after, goal, reach) or (has_failed and after is moments[-1])
                kinds.append(TERMINAL if is_over else CONTINUES)
                if is_over:
                    break
            parts.append(self._stretch(actions, first, goal, rewards, kinds))
        return parts

    def _ends(self, moment: _Moment, goal: Any, reach: Reach) -> bool:
        if "compute_terminated" in self._methods:
            return bool(self._call("compute_terminated", moment, goal))
        return reach.ends and reach.covers(self._shortfall(moment, goal))

    def _stretch(
        self, actions: np.ndarray, first: int, goal: Any, rewards: list[float], kinds: list[int]
    ) -> Relabelled:
        taken = actions[first : first + len(kinds)]
        if kinds[-1] == CONTINUES:  # so an observation to bootstrap from follows
            taken = np.vstack([taken, np.zeros_like(taken[:1])])
            rewards = [*rewards, 0.0]
            kinds = [*kinds, SEEN]
        moments = self._moments[first : first + len(kinds)]
        observations = np.stack([own.observation for own in moments])
        for field in self._goal_fields:
            field.write({DESIRED: goal}, observations[0])
            observations[:, field.columns] = observations[0, field.columns]
        masks = np.stack([own.mask for own in moments])
        ages = np.arange(first, first + len(kinds), dtype=np.int32)
        return Relabelled(observations, masks, taken, np.array(rewards, np.float32), np.array(kinds, np.uint8), ages)
