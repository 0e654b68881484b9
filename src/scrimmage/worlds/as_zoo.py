"""A compiled world as a PettingZoo parallel environment, for other trainers."""

from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from scrimmage.core.errors import InputError
from scrimmage.core.protocols import KnowsPlayers, World
from scrimmage.core.seeds import episode_seeds
from scrimmage.core.spaces import to_gymnasium
from scrimmage.core.spec import Spec


class AsZoo(ParallelEnv):  # type: ignore[misc]
    """PettingZoo's agents never come back, so a seat's second life is named SEAT#2, and so on."""

    def __init__(self, world: World, spec: Spec, name: str, reborn: bool, render_mode: str | None) -> None:
        self.metadata = {"name": name, "render_modes": ["rgb_array"]}
        self.render_mode = render_mode
        self._world = world
        self._spec = spec
        self._role = spec.roles[0]
        self._spaces = to_gymnasium(self._role.observation), to_gymnasium(self._role.action)
        self._seats: dict[str, int] = {}
        if isinstance(world, KnowsPlayers):
            world.seat_players(np.arange(len(spec.seats)))  # nothing says who shares a policy
        self._generator = np.random.default_rng()
        self.agents = list[str]()
        if not reborn:
            self.possible_agents = [seat.name for seat in spec.seats]

    def observation_space(self, agent: str) -> Any:
        return self._spaces[0]

    def action_space(self, agent: str) -> Any:
        return self._spaces[1]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        self._world.reset(np.array([0]), episode_seeds(int(self._generator.integers(2**62)), "evaluate", 1))
        self._seats = {}
        self._lives = np.zeros(len(self._spec.seats), np.int64)
        self._welcome()
        return self._shown(self._seats)

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        view = self._world.view
        acted = self._seats
        rows = np.zeros((len(self._spec.seats), self._spec.action_width), np.float32)
        if not acted:
            raise InputError("No episode is under way. Call reset first.")
        for name, seat in acted.items():
            rows[seat] = self._row(name, actions)
        self._world.step(rows)
        self._seats = {
            name: seat for name, seat in acted.items() if not (view.terminated[seat] or view.truncated[seat])
        }
        observations, infos = self._shown(acted)
        arrays = view.reward, view.terminated, view.truncated
        rewards, terminated, truncated = (
            {name: array[seat].item() for name, seat in acted.items()} for array in arrays
        )
        while not view.acting.any() and not view.over[0]:  # to PettingZoo, a world without agents has ended
            self._world.step(rows)
        self._welcome()
        born, their_infos = self._shown({name: seat for name, seat in self._seats.items() if name not in acted})
        going_on = dict.fromkeys(born, False)
        return (
            observations | born,
            rewards | dict.fromkeys(born, 0.0),
            terminated | going_on,
            truncated | going_on,
            infos | their_infos,
        )

    def _row(self, name: str, actions: dict[str, Any]) -> np.ndarray:
        """Compiled worlds' actions are all choices counted from 0, or all unbounded numbers."""
        try:
            row = np.asarray(actions[name], np.float32).reshape(1, self._role.actions.width)
            self._role.actions.check(row)
            if not np.isfinite(row).all():
                raise ValueError
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"The action of {name} is {actions.get(name)!r:.80}, which is not in {self._spaces[1]}."
            ) from None
        return row[0]

    def _welcome(self) -> None:
        for seat in sorted(set(np.flatnonzero(self._world.view.acting).tolist()) - set(self._seats.values())):
            self._lives[seat] += 1
            self._seats[self._spec.seats[seat].name + (f"#{self._lives[seat]}" if self._lives[seat] > 1 else "")] = seat
        self.agents = list(self._seats)

    def _shown(self, seats: dict[str, int]) -> tuple[dict[str, Any], dict[str, Any]]:
        view = self._world.view
        observations = {name: self._role.observations.read_one(view.observation[seat]) for name, seat in seats.items()}
        infos: dict[str, Any] = {
            name: dict(zip(self._spec.tallies, view.tally[seat].tolist(), strict=True)) for name, seat in seats.items()
        }
        for name, seat in seats.items() if self._spec.masked else ():
            masks = [own[0] for own in self._role.actions.split(view.mask[[seat]].astype(np.int8))]
            infos[name]["action_mask"] = masks[0] if len(masks) == 1 else tuple(masks)
        return observations, infos

    def render(self) -> Any:
        return self._world.picture(0) if self.render_mode else None

    def close(self) -> None:
        self._world.close()
