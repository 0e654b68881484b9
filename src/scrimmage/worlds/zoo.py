"""PettingZoo environments, parallel and turn-based, with a seat for each possible agent."""

import contextlib
import inspect
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from scrimmage.core.errors import ContractError
from scrimmage.core.spec import Role, Seat, Spec
from scrimmage.worlds.driver import Driver, reset_values, role_of, step_values

MOST_SEATS = 100_000


def _team(agent: Any) -> str:
    """PettingZoo's convention: red_0 and red_1 are team red."""
    return re.sub(r"[_\- ]?\d+$", "", str(agent))


def _by_agent(**returned: Any) -> None:
    for name, value in returned.items():
        if not isinstance(value, Mapping):
            raise ContractError(f"The environment's {name} are a {type(value).__name__}, but must be a dict by agent.")


class _ZooDriver(Driver):
    turn_based: bool

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._agents = list(getattr(env, "possible_agents", ()))
        if not 0 < len(self._agents) <= MOST_SEATS:
            raise ContractError(f"The environment must list 1 to {MOST_SEATS:,} agents in possible_agents.")
        self._seats = {agent: seat for seat, agent in enumerate(self._agents)}
        if not callable(env.observation_space) or not callable(env.action_space):
            raise ContractError("observation_space and action_space must be methods that take an agent.")
        roles: dict[Role, int] = {}
        seats = []
        for agent in self._agents:
            role = role_of(env.observation_space(agent), env.action_space(agent))
            seats.append(Seat(str(agent), _team(agent), roles.setdefault(role, len(roles))))
        self.spec = Spec(tuple(roles), tuple(seats), self.turn_based)
        self._masks = [self._mask_method(agent) for agent in self._agents]

    def _mask_method(self, agent: Any) -> Callable[[], Any] | None:
        """action_masks may take the agent, return a mask for each agent, or mean the agent to move."""
        method = getattr(self.env, "action_masks", None) or getattr(self.env.unwrapped, "action_masks", None)
        if not callable(method):
            return None
        if inspect.signature(method).parameters:
            return partial(method, agent)
        return lambda: masks[agent] if isinstance(masks := method(), dict) and agent in masks else masks

    def _seat(self, agent: Any) -> int:
        if agent not in self._seats:
            raise ContractError(f"The agent {agent!r} took part, but is not in the environment's possible_agents.")
        return self._seats[agent]


class ParallelDriver(_ZooDriver):
    turn_based = False

    def reset(self, seed: int) -> None:
        self._living: list[Any] = []
        observations, infos = reset_values(self._reset_env(seed))
        if not hasattr(self.env, "agents"):
            raise ContractError("The environment's reset must set self.agents.")
        _by_agent(observations=observations)
        self._read(observations, {}, {}, infos)

    def step(self, moves: list[Any]) -> None:
        actions = {agent: move for agent, move in zip(self._agents, moves, strict=True) if move is not None}
        observations, rewards, terminations, truncations, infos = step_values(self.env.step(actions))
        _by_agent(observations=observations, rewards=rewards, terminations=terminations, truncations=truncations)
        for agent, reward in rewards.items():
            self._pay(self._seat(agent), reward)
        self._read(observations, terminations, truncations, infos)

    def _read(self, observations: Any, terminations: Any, truncations: Any, infos: Any) -> None:
        infos = infos if isinstance(infos, dict) else {}
        living = [agent for agent in self.env.agents if not (terminations.get(agent) or truncations.get(agent))]
        for agent in set(self._living).difference(living):
            cut_short = truncations.get(agent) and not terminations.get(agent)
            seat = self._seats[agent]
            self._end(seat, not cut_short, observations.get(agent), infos.get(agent), self._masks[seat])
        for agent in living:
            seat = self._seat(agent)
            if (observation := observations.get(agent)) is not None:
                self._ask(seat, observation, infos.get(agent), self._masks[seat])
        if living and observations and self._seats.keys().isdisjoint(observations):
            raise ContractError(
                f"The observations are for {next(iter(observations))!r}, but agents are like {living[0]!r}."
            )
        self._living = living
        self.rows.over[0] = not living


class TurnDriver(_ZooDriver):
    turn_based = True

    def reset(self, seed: int) -> None:
        self._reset_env(seed)
        self._paid: dict[Any, Any] = {}  # of each agent's rewards since its own last action
        self._advance()

    def step(self, moves: list[Any]) -> None:
        self.env.step(moves[self._seats[self._mover]])
        self._paid.pop(self._mover, None)
        if self.inspect:
            self.promised |= any(getattr(self.env, "rewards", {}).values())
        # Paid now, since an episode that is cut, or whose agents are just dropped, gives nobody a last turn.
        for agent, owed in getattr(self.env, "_cumulative_rewards", {}).items():
            self._settle(agent, owed)
        self._advance()

    def observation(self, seat: int) -> Any:
        with contextlib.suppress(Exception):  # not every game can still be observed once it has ended
            return self.env.observe(self._agents[seat])
        return super().observation(seat)

    def _settle(self, agent: Any, owed: Any) -> None:
        if due := owed - self._paid.get(agent, 0):
            self._pay(self._seat(agent), due)
            self._paid[agent] = owed + 0  # a copy, should it be an array

    def _advance(self) -> None:
        """Goes through the last turns of finished agents, up to an agent that has to act."""
        for _ in range(len(self._agents) + 1):
            if not self.env.agents:
                self.rows.over[0] = True
                return
            self._mover = self.env.agent_selection
            seat = self._seat(self._mover)
            observation, reward, terminated, truncated, info = self.env.last()
            self._settle(self._mover, reward)
            if not (terminated or truncated):
                self._ask(seat, observation, info, self._masks[seat])
                return
            self._end(seat, terminated, observation, info, self._masks[seat])
            self.env.step(None)
            self._paid.pop(self._mover, None)
        raise ContractError("A finished agent stays in env.agents after step(None). Call self._was_dead_step there.")
