"""PettingZoo environments, parallel and turn-based, with a seat for each possible agent."""

import contextlib
import copy
import re
import warnings
from collections.abc import Mapping
from typing import Any

from scrimmage.core.errors import ContractError
from scrimmage.core.protocols import View
from scrimmage.core.spec import Role, Seat, Spec
from scrimmage.worlds.adapter import Adapter, layers_of, reset_values, role_of, step_values, tallies_of

MOST_SEATS = 100_000
ALL = "__all__"
NOT_ZEROED = (
    "It does not set _cumulative_rewards[agent] to 0 when the agent steps, so last() repeats rewards. Here each counts "
    "once, but other trainers need that line."
)


def _team(agent: Any) -> str:
    """PettingZoo's convention: red_0 and red_1 are team red."""
    return re.sub(r"[_\- ]?\d+$", "", str(agent))


def _by_agent(**returned: Any) -> None:
    for name, value in returned.items():
        if not isinstance(value, Mapping):
            raise ContractError(f"The environment's {name} are a {type(value).__name__}, but must be a dict by agent.")


class _ZooAdapter(Adapter):
    turn_based: bool

    def __init__(self, env: Any, mask: str) -> None:
        agents = list(getattr(env, "possible_agents", ()))
        if not 0 < len(agents) <= MOST_SEATS:
            raise ContractError(f"The environment must list 1 to {MOST_SEATS:,} agents in possible_agents.")
        super().__init__(env, mask, agents)
        self._seats = {agent: seat for seat, agent in enumerate(agents)}
        self._left: set[Any] = set()  # the agents whose lives have ended in this episode
        roles: dict[Role, int] = {}
        seats = []
        for agent in agents:
            role = role_of(self._space("observation", agent), self._space("action", agent))
            seats.append(Seat(str(agent), _team(agent), roles.setdefault(role, len(roles))))
        self.spec = Spec(tuple(roles), tuple(seats), self.turn_based, tallies=tallies_of(layers_of(env)))

    def _space(self, what: str, agent: Any) -> Any:
        """RLlib, and PettingZoo at first, have a dict of them."""
        if callable(method := getattr(self.env, f"{what}_space", None)):
            with warnings.catch_warnings(action="ignore"):  # that it falls back on the dict
                return method(agent)
        if agent in (spaces := getattr(self.env, f"{what}_spaces", None) or {}):
            return spaces[agent]
        raise ContractError("observation_space and action_space must be methods that take an agent.")

    def _seat(self, agent: Any) -> int:
        if agent not in self._seats:
            raise ContractError(f"The agent {agent!r} took part, but is not in the environment's possible_agents.")
        return self._seats[agent]

    def _pay_agent(self, agent: Any, reward: Any) -> None:
        self._pay(seat := self._seat(agent), reward)
        if agent in self._left and self.rows.reward[seat]:
            self.pays_late = True

    def _hold_lives(self) -> None:
        """Leaves the last decision of an agent that has left open, so that it is credited with what comes later."""
        if self.pays_late and not self.rows.over[0]:
            self.rows.terminated[:] = self.rows.truncated[:] = False


class ParallelAdapter(_ZooAdapter):
    turn_based = False

    def reset(self, seed: int) -> None:
        self._living: list[Any] = []
        self._left.clear()
        observations, infos = reset_values(self._reset_env(seed))
        if not hasattr(self.env, "agents"):
            raise ContractError("The environment's reset must set self.agents.")
        _by_agent(observations=observations)
        self._read(observations, {}, {}, infos if isinstance(infos, dict) else {})

    def step(self, moves: list[Any]) -> None:
        actions = {agent: move for agent, move in zip(self.agents, moves, strict=True) if move is not None}
        observations, rewards, terminations, truncations, infos = step_values(self.env.step(actions))
        _by_agent(observations=observations, rewards=rewards, terminations=terminations, truncations=truncations)
        infos = infos if isinstance(infos, dict) else {}
        for agent, reward in rewards.items():
            self._pay_agent(agent, reward)
        for agent in self._seats.keys() & infos if self._tallies else ():
            self._count(self._seats[agent], infos[agent])
        self._read(observations, terminations, truncations, infos)
        self._hold_lives()

    def _read(self, observations: Any, terminations: Any, truncations: Any, infos: dict[Any, Any]) -> None:
        def is_alive(agent: Any) -> bool:
            # As in RLlib, an agent may stay listed after its end, and one flag may end the game for all.
            return not (
                terminations.get(agent) or truncations.get(agent) or (agent in self._left and agent not in observations)
            )

        living = [] if terminations.get(ALL) or truncations.get(ALL) else list(filter(is_alive, self.env.agents))
        for agent in (gone := set(self._living).difference(living)):
            is_cut = not terminations.get(agent) and (truncations.get(agent) or truncations.get(ALL))
            self._end(self._seats[agent], not is_cut, observations.get(agent), infos.get(agent))
        self._left = (self._left | gone).difference(living)
        for agent in living:
            seat = self._seat(agent)
            if (observation := observations.get(agent)) is not None:
                self._ask(seat, observation, infos.get(agent))
        if living and observations and self._seats.keys().isdisjoint(observations):
            raise ContractError(
                f"The observations are for {next(iter(observations))!r}, but agents are like {living[0]!r}."
            )
        self._living = living
        self.rows.over[0] = not living


class TurnAdapter(_ZooAdapter):
    turn_based = True

    def reset(self, seed: int) -> None:
        self._reset_env(seed)
        self._paid: dict[Any, Any] = {}  # of each agent's cumulative reward
        self._sets_rewards = False  # so far in this episode
        self._left.clear()
        self._advance()

    def step(self, moves: list[Any]) -> None:
        self.env.step(moves[seat := self._seats[self._mover]])
        rewards = getattr(self.env, "rewards", {})
        owed = getattr(self.env, "_cumulative_rewards", {})
        if not self._was_not_zeroed(rewards, owed):
            self._paid.pop(self._mover, None)
        elif self.witness:
            self.witness.note(NOT_ZEROED)
        self._sets_rewards = self._sets_rewards or any(rewards.values())
        for agent in [agent for agent, reward in rewards.items() if reward] if self.witness else ():
            self.witness.promised(self._seat(agent))  # type: ignore[union-attr]
        if self._tallies:
            self._count(seat, self.env.infos.get(self._mover, {}))
        # Paid now, since an episode that is cut, or whose agents are just dropped, gives nobody a last turn.
        for agent, total in owed.items():
            self._settle(agent, total)
        self._advance()
        self._hold_lives()

    @property
    def position(self) -> list[Any]:
        """All that changes in a game."""
        return [self.env, self._paid, list(self._left), self._sets_rewards, self._seats[self._mover]]

    @position.setter
    def position(self, position: list[Any]) -> None:
        self.env, self._paid, left, self._sets_rewards, seat = position
        self._left = set(left)
        self._mover = self.agents[seat]
        if self.masks.has_attributes:
            self.masks = self.masks.of(layers_of(self.env))

    def reader(self, view: View, spec: Spec) -> "TurnAdapter":
        """Another adapter, to be given positions that were copied from this one's."""
        reader = copy.copy(self)
        reader.witness = reader.originals = None
        reader.bind(view, 0, spec)
        return reader

    def play(self, option: int) -> int:
        """Steps with the mover's option of this number. Returns the next seat, or -1 at the end."""
        seat = self._seats[self._mover]
        self.rows.over[0] = False
        self.step({seat: self._roles[seat].actions.option(option)})  # type: ignore[arg-type]
        return -1 if self.rows.over[0] else self._seats[self._mover]

    def join(self) -> None:
        """In place of `reset`, for an environment whose game is under way."""
        self._paid = dict(getattr(self.env, "_cumulative_rewards", {}))
        self._sets_rewards = False
        self.rows.over[0] = False
        self._advance()

    def move_name(self, seat: int, option: int) -> str | None:
        name = getattr(getattr(self.env, "unwrapped", self.env), "move_name", None)
        return str(name(self._roles[seat].actions.option(option))) if callable(name) else None

    def _was_not_zeroed(self, rewards: Mapping[Any, Any], owed: Mapping[Any, Any]) -> bool:
        """Whether the mover's cumulative reward still holds what it was paid before this step."""
        if not (self._sets_rewards and (paid := self._paid.get(self._mover))):
            return False
        left_over = owed.get(self._mover, 0) - rewards.get(self._mover, 0)
        return bool(abs(left_over - paid) < abs(paid) / 1000)

    def observation(self, seat: int) -> Any:
        with contextlib.suppress(Exception):  # not every game can still be observed once it has ended
            return self.env.observe(self.agents[seat])
        return super().observation(seat)

    def _settle(self, agent: Any, owed: Any) -> None:
        if due := owed - self._paid.get(agent, 0):
            self._pay_agent(agent, due)
            self._paid[agent] = owed + 0  # a copy, should it be an array

    def _advance(self) -> None:
        """Goes through the last turns of finished agents, up to an agent that has to act."""
        for _ in range(len(self.agents) + 1):
            if not self.env.agents:
                self.rows.over[0] = True
                return
            self._mover = self.env.agent_selection
            seat = self._seat(self._mover)
            observation, reward, terminated, truncated, info = self.env.last()
            self._settle(self._mover, reward)
            if not (terminated or truncated):
                self._left.discard(self._mover)
                self._ask(seat, observation, info)
                return
            self._end(seat, terminated, observation, info)
            self._left.add(self._mover)
            self.env.step(None)
            if getattr(self.env, "_cumulative_rewards", {}).get(self._mover) != self._paid.get(self._mover):
                self._paid.pop(self._mover, None)
        raise ContractError("A finished agent stays in env.agents after step(None). Call self._was_dead_step there.")
