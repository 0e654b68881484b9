"""A Gymnasium vector environment as a world.

Its games share a generator and cannot be seeded one by one. So all of them follow from one seed and a log of actions,
and now and then they begin anew, which keeps that log short.
"""

import zlib
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from msgspec.structs import replace

from scrimmage.core import generators, pulse, trees
from scrimmage.core.blob import Blob
from scrimmage.core.checks import check_arrays, check_range, require
from scrimmage.core.curriculum import Level
from scrimmage.core.errors import ContractError, InputError, ScrimmageError
from scrimmage.core.jobs import Carry
from scrimmage.core.protocols import View
from scrimmage.core.seeds import derive
from scrimmage.core.settings import EnvSettings
from scrimmage.core.sketch import sketch
from scrimmage.core.spec import Remarks, Spec
from scrimmage.worlds.adapter import layers_of, reset_values, role_of, step_values, tallies_of
from scrimmage.worlds.masks import OFF, is_usual, key_in
from scrimmage.worlds.probe import Survey
from scrimmage.worlds.repeats import random_play, trace_of
from scrimmage.worlds.wrappers import without_normalisers

LEAST_LOGGED, EPISODES_LOGGED = 2048, 8  # the games begin anew after so many steps, and so many of the longest episode
USUAL_GAMES, PROBED_GAMES = 128, 3
CANNOT_CUT = (
    "An episode reached the episode_cap, but this vector environment cannot reset one of its games alone. "
    "Give it a time limit of its own, or have its reset heed options['reset_mask']."
)

Make = Callable[[int, Level], Any]


class VectorWorld:
    """Where the step after an ending only resets, the game is under way for that step, but nobody acts in it."""

    archive = None
    frames_per_second = 10
    level: Level = ()  # of a curriculum, for when the games next begin anew

    def __init__(self, make: Make, settings: EnvSettings, spec: Spec | None, games: int) -> None:
        self._make = make
        self._settings = settings
        self._games = games
        self._open(())
        self.spec = spec = spec or _spec_of(self.env)
        self._role = spec.roles[0]
        self.view = View.blank(spec, games)
        self._latest = View.blank(spec, games)  # what the environment shows, which may be of its next episodes
        self._resetting = np.zeros(games, bool)  # in its next step
        self._fresh = np.zeros(games, bool)  # at the start of an episode, or resetting
        self._began = np.zeros(games, np.int64)
        self._seed = self._steps = self._longest = 0
        self._log: list[np.ndarray] = []  # each step's actions, and then whether the game was dealt anew after it
        self._pieces: list[Blob] = []
        self.mask_source = ""

    def _open(self, level: Level) -> None:
        generators.seed(0)
        env = self._make(self._games, level)
        if getattr(env, "num_envs", None) != self._games or not hasattr(env, "single_action_space"):
            raise InputError(f"env takes num_envs, so it has to make a Gymnasium VectorEnv of {self._games} games.")
        self.env, self.left_out = (env, []) if self._settings.keep_normalizers else without_normalisers(env)
        self._level = level
        declared = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = declared and AutoresetMode(declared)

    @property
    def checks(self) -> np.ndarray:
        """A hash of what it shows."""
        view = self.view
        return np.array([zlib.crc32(view.observation[view.acting].tobytes() + view.reward.tobytes())])

    def reset(self, games: np.ndarray, seeds: np.ndarray) -> None:
        if len(games) == self._games:
            self._begin(int(seeds[0]), self.level)
        else:
            self._deal(games)

    def _begin(self, seed: int, level: Level) -> None:
        if level != self._level:
            self.env.close()
            self._open(level)
        self._seed = seed
        self._steps = self._longest = 0
        self._log = []
        self._pieces = []
        generators.seed(derive(seed))
        observation, info = reset_values(self.env.reset(seed=seed))
        self._read(observation, info, slice(None))
        self._resetting[:] = self.view.reward[:] = 0
        self._fresh[:] = True
        self._deal(np.arange(self._games))

    def _deal(self, games: np.ndarray) -> None:
        view = self.view
        if len(cut := games[~self._fresh[games]]):
            self._reset_some(cut)
        if self._log:
            self._log[-1][games, -1] = 1
        self._began[games] = self._steps
        view.over[games] = False
        view.acting[games] = ~self._resetting[games]
        view.observation[games] = self._latest.observation[games]
        view.mask[games] = self._latest.mask[games]

    def _reset_some(self, games: np.ndarray) -> None:
        if self.spec.resets_all:
            raise InputError(CANNOT_CUT)
        chosen = np.isin(np.arange(self._games), games)
        generators.seed(derive(self._seed, self._steps, "reset"))
        observation, info = reset_values(self.env.reset(options={"reset_mask": chosen.copy()}))
        self._read(observation, info, chosen)
        self._fresh[games] = True

    def step(self, actions: np.ndarray) -> None:
        view = self.view
        acting = view.acting.copy()
        logged = np.zeros((self._games, actions.shape[1] + 1), np.float32)
        logged[:, :-1] = actions
        if not acting.all():  # those that nobody plays take their first legal options
            logged[~acting] = 0
            for column, flags in enumerate(self._role.actions.split(self._latest.mask) if self.mask_source else ()):
                logged[~acting, column] = flags[~acting].argmax(1)
        self._log.append(logged)
        self._steps += 1
        generators.seed(derive(self._seed, self._steps))
        observation, reward, terminated, truncated, info = step_values(
            self.env.step(self._role.actions.decode_batch(logged))
        )
        reward, terminated, truncated = self._columns(reward, terminated, truncated)
        ended = terminated | truncated
        self._mode = self._mode or self._shown_mode(reward, ended, info)
        ended &= ~self._resetting
        self._read(observation, info, slice(None), ended)
        view.observation[:] = self._latest.observation
        view.mask[:] = self._latest.mask
        view.reward[:] = reward * acting
        view.terminated[:] = terminated & acting
        view.truncated[:] = ended & ~terminated & acting
        self._count(info, acting, ended)
        self._fresh = ended | self._resetting
        self._resetting = ended & (self._mode in (None, AutoresetMode.NEXT_STEP))
        if len(games := ended.nonzero()[0]):
            self._longest = max(self._longest, self._steps - int(self._began[games].min()))
            self._after_endings(games, info)
        np.logical_or(view.over, ended & acting, out=view.over)
        view.acting[:] = ~(view.over | self._resetting)
        if not (np.isfinite(view.reward).all() and np.isfinite(view.observation).all()):
            raise ScrimmageError(f"The environment gave NaN or an infinite value, {self._steps} steps after a reset.")

    def _columns(self, reward: Any, terminated: Any, truncated: Any) -> list[np.ndarray]:
        columns = [np.asarray(reward, np.float32), np.asarray(terminated, bool), np.asarray(truncated, bool)]
        for name, own in zip(("reward", "terminated", "truncated"), columns, strict=True):
            if own.shape != (self._games,):
                raise ContractError(f"{name} has the shape {own.shape}, but there are {self._games} games.")
        return columns

    def _shown_mode(self, reward: np.ndarray, ended: np.ndarray, info: Any) -> AutoresetMode | None:
        """Of an environment that declares none. Gymnasium's usual one is assumed for as long as nothing belies it."""
        if ended.any() and "final_obs" in info:
            return AutoresetMode.SAME_STEP
        if (reward[self._resetting].any() or ended[self._resetting].any()) or "final_observation" in info:
            raise ContractError('The vector environment must say how it resets, in metadata["autoreset_mode"].')
        return None

    def _after_endings(self, games: np.ndarray, info: Any) -> None:
        if self._mode is AutoresetMode.DISABLED:
            self._reset_some(games)
        elif self._mode is AutoresetMode.SAME_STEP:
            if "final_obs" in info:
                for game in games.tolist():
                    self._role.observations.write(info["final_obs"][game], self.view.observation[game])
            elif self.view.truncated.any():
                raise ContractError('With SAME_STEP, a truncated game has to leave its last view in info["final_obs"].')
            self.view.mask[games] = True

    def _read(self, observation: Any, info: Any, games: Any, ended: np.ndarray | None = None) -> None:
        latest = self._latest
        pulse.beat()
        latest.observation[games] = self._role.observations.rows(observation, self._games)[games]
        if self._role.actions.options and (mask := self._mask(observation, info)) is not None:
            flags = np.hstack(mask) if isinstance(mask, tuple) else np.asarray(mask)
            if flags.shape != latest.mask.shape or not np.isin(flags, (0, 1)).all():
                complaint = f"must have the shape {latest.mask.shape}, with a 1 for each legal option and else a 0"
                raise ContractError(f"The action mask {self.mask_source} {complaint}. If it is none, set mask=off.")
            is_empty = np.any([~own.any(1) for own in self._role.actions.split(flags)], 0)
            if (is_empty if ended is None else is_empty & ~ended)[games].any():
                raise ContractError(f"The action mask {self.mask_source} is empty for a game that has to act.")
            latest.mask[games] = (flags.astype(bool) | is_empty[:, None])[games]

    def _mask(self, observation: Any, info: Any) -> Any:
        if self._settings.mask.lower() in OFF:
            return None
        name = key_in(self._settings.mask)
        for where, table in (("observation", observation), ("info", info)):
            for key in table if isinstance(table, Mapping) else ():
                if key == name.rpartition(".")[2] if name else is_usual(key):
                    self.mask_source = f"{where}[{key!r}]"
                    return table[key]
        name = name or "action_masks"
        if (found := getattr(self.env.unwrapped, name, None)) is not None:
            self.mask_source = f"env.{name}" + "()" * callable(found)
        return found() if callable(found) else found

    def _count(self, info: Any, acting: np.ndarray, ended: np.ndarray) -> None:
        for column, name in enumerate(self.spec.tallies):
            last = info["final_info"].get(name, 0) if "final_info" in info else info.get(name, 0)
            self.view.tally[:, column] = np.where(ended, last, info.get(name, 0)) * acting

    def save(self) -> Carry:
        is_long = self._steps >= max(LEAST_LOGGED, EPISODES_LOGGED * self._longest)
        is_outdated = self.level != self._level and self._steps >= 2 * self._longest
        if self._longest and (is_long or is_outdated):
            self.view.over.fill(True)
            self.view.acting.fill(False)
            return (trees.pack({})[0],)
        if self._log:
            self._pieces.append(Blob.of({"actions": np.stack(self._log)}, len(self._log)))
            self._log = []
        head = {"seed": self._seed, "level": list(self._level), "checks": self.checks.tolist()}
        return trees.pack(head)[0], *self._pieces

    def restore(self, carry: Carry, lenient: bool = False) -> bool:
        if not carry or not (head := trees.unpack(carry[0])):
            return True
        restored = False
        with suppress(Exception):  # games that went another way can make the logged actions illegal
            self._begin(head["seed"], tuple(head["level"]))
            for logged in (own for piece in carry[1:] if self.spec.repeats for own in piece.arrays()["actions"]):
                self.step(logged[:, :-1])
                self._deal(logged[:, -1].nonzero()[0])
                self._log = []
            agrees = lenient or self.checks.tolist() == head["checks"]
            restored = self.spec.repeats and agrees and not self.view.over.any()
        self._pieces = list(carry[1:])
        if not restored:
            self.view.over.fill(True)
            self.view.acting.fill(False)
        return restored

    def picture(self, game: int) -> np.ndarray | str | None:
        frames = self.env.render() if self.env.render_mode else None
        return frames[game] if frames else None

    def text(self, game: int, seat: int) -> str:
        return sketch(self._role.observations.read_one(self.view.observation[game]), self._role.actions.options)

    def close(self) -> None:
        self.env.close()


def _spec_of(env: Any) -> Spec:
    role = role_of(env.single_observation_space, env.single_action_space)
    spec = Spec.single(role, None, tallies_of(layers_of(env)))
    limit = getattr(env.unwrapped, "max_episode_steps", None) or getattr(env.spec, "max_episode_steps", None)
    return replace(spec, kind="vector", usual_games=USUAL_GAMES, time_limit=limit if isinstance(limit, int) else None)


def probe(make: Make, settings: EnvSettings, steps: int) -> Survey:
    """Plays a few games at random: twice in one instance, and then in another."""

    def hashes(world: Any) -> list[int]:
        world.view.over.fill(True)
        return [own for (own,) in islice(random_play(world, world.spec, list(range(PROBED_GAMES))), steps)]

    with closing(VectorWorld(make, settings, None, PROBED_GAMES)) as world:
        first = hashes(world)
        repeats = hashes(world) == first
        others = world._latest.observation[1:].copy()
        try:
            shown = world.env.reset(options={"reset_mask": np.arange(PROBED_GAMES) == 0})[0]
            resets_all = not np.array_equal(world.spec.roles[0].observations.rows(shown, PROBED_GAMES)[1:], others)
        except Exception:
            resets_all = True
    with closing(VectorWorld(make, settings, None, PROBED_GAMES)) as other:
        repeats = repeats and hashes(other) == first
    mode = (world._mode or AutoresetMode.NEXT_STEP).name
    if resets_all and world._mode is AutoresetMode.DISABLED:
        raise ContractError("With the mode DISABLED, reset has to leave the games alone that reset_mask does not flag.")
    if settings.mask != "auto" and settings.mask.lower() not in OFF and not world.mask_source:
        raise InputError(f"mask={settings.mask} is in neither the observation nor the info, and is no method.")
    notes = [f"It is a vector environment, whose autoreset mode is {mode}."]
    notes += [f"The action mask is {world.mask_source}."] * bool(world.mask_source)
    notes += [f"{', '.join(world.left_out)}: left out. The agent scales what it sees."] * bool(world.left_out)
    is_outside = bool(world.mask_source) and world.mask_source != "observation['action_mask']"
    spec = replace(world.spec, repeats=repeats, resets_all=resets_all, masked=is_outside)
    return Survey(spec, trace_of(first) if repeats else [], Remarks(notes=notes))


def check_carry(spec: Spec, games: int, cap: int, carry: Carry, check_level: Callable[[Any], Level]) -> None:
    """Raises unless restoring is a replay of actions inside their space, and no longer than it can be."""
    if head := trees.unpack(carry[0]):
        require(head.keys() == {"seed", "level", "checks"} and type(head["seed"]) is int, "the head is malformed")
        check_range("the seed", head["seed"], 0, 2**31 - 1)
        check_level(head["level"])
    steps = [piece.meta for piece in carry[1:]]
    require(all(type(own) is int for own in steps), "a piece of the log is malformed")
    require(sum(steps[:-1]) <= LEAST_LOGGED + EPISODES_LOGGED * (cap + 1), "the log is too long")
    for piece in carry[1:]:
        check_arrays(logged := piece.arrays(), {"actions": ("float32", (piece.meta, games, spec.action_width + 1))})
        spec.check_actions(logged["actions"][..., :-1])
