"""A world of Python environments, which is restored by replaying its action log."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scrimmage.core import generators, pulse, trees
from scrimmage.core.blob import Blob
from scrimmage.core.checks import check_arrays, check_range, require
from scrimmage.core.curriculum import Level
from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.core.jobs import Carry
from scrimmage.core.protocols import Reach, Relabelled, View
from scrimmage.core.seeds import derive
from scrimmage.core.spec import Spec
from scrimmage.kernels.jit import kernel
from scrimmage.kernels.noise import mixed
from scrimmage.worlds.adapter import Originals, declared
from scrimmage.worlds.copies import Copies
from scrimmage.worlds.env_pool import EnvPool
from scrimmage.worlds.episodes import Episode, Sample
from scrimmage.worlds.goals import Goals

OTHER_SPACES = "The curriculum changes the spaces or the agents, but one network has to play at all of its levels."


class AdaptedWorld:
    """The carry is a head, then the log's pieces: one for each job that a running episode reaches back to.

    Games that share the global generators can be replayed one by one only if the generators are seeded
    before every call, which is called *guarded* here. That costs more than a cheap environment's step,
    so a single-seat world does without until it sees a draw, and then starts its games afresh.
    """

    level: Level = ()  # of a curriculum, for the next episodes

    def __init__(
        self, env_pool: EnvPool, spec: Spec, games: int, guarded: bool = False, sample: Sample | None = None
    ) -> None:
        """`sample` is shown the episodes that are played."""
        self.view = View.blank(spec, games)
        self._sample = sample or Sample()
        self._actions: list[list[np.ndarray]] = [[] for _ in range(games)]  # since each game's reset
        self._ended = np.zeros(games, bool)  # by the environment itself
        self._is_foreign = np.zeros(games, bool)  # its hash so far is another machine's
        self._env_pool = env_pool
        self._spec = spec
        self._seats = len(spec.seats)
        self.adapters = [env_pool.take() for _ in range(games)]
        for game, adapter in enumerate(self.adapters):
            adapter.bind(self.view, game, spec)
        self._roles = np.tile(spec.seat_roles, games)
        self._seeds = [0] * games
        self._ages = [0] * games
        self.checks = np.zeros(games, np.uint32)  # a running hash of all that each episode showed
        shown = self.view.observation, self.view.reward, self.view.mask
        self._shown = tuple(array.reshape(games, -1).view(np.uint8) for array in shown)
        self._guarded = guarded or self._seats > 1  # duplicate deals need it too
        self._untouched: list[Any] = []
        self._pieces: list[Blob] = []
        self._log: list[np.ndarray] | None = None  # kept only by a world that has a carry

    def reset(self, games: np.ndarray, seeds: np.ndarray, levels: list[Level] | None = None) -> None:
        """`levels` has one for each game of the world."""
        self._watch_generators()
        for game, seed in zip(games.tolist(), seeds.tolist(), strict=True):
            self._note(game, finished=True)
            self._seat(game, levels[game] if levels else self.level)
            self._actions[game] = []
            self._is_foreign[game] = False
            self._seeds[game] = seed
            self._ages[game] = 0
            self.checks[game] = 0
            rows = self.adapters[game].rows
            for array in (rows.observation, rows.acting, rows.reward, rows.terminated, rows.truncated, rows.over):
                array.fill(0)
            rows.mask.fill(True)
            self._call(game, self.adapters[game].reset, seed)
            if witness := self.adapters[game].witness:
                witness.reset_is_over()
        self._hash(games)
        self._refuse_nan()

    def _seat(self, game: int, level: Level) -> None:
        """Gives a game an environment of this level."""
        if self.adapters[game].level != level:
            self._env_pool.give([self.adapters.pop(game)])
            self.adapters.insert(game, adapter := self._env_pool.take(level))
            if not adapter.spec.suits(self._spec):
                raise InputError(OTHER_SPACES)
            adapter.bind(self.view, game, self._spec)

    def step(self, actions: np.ndarray) -> None:
        self._watch_generators()
        view = self.view
        seats = self._seats
        moves: list[Any] = [None] * len(actions)
        for index, role in enumerate(self._spec.roles):
            rows = (view.acting & (self._roles == index)).nonzero()[0]
            for row, move in zip(rows.tolist(), role.actions.decode(actions[rows]), strict=True):
                moves[row] = move
        actions = actions.copy()
        if self._log is not None:
            self._log.append(actions)
        for array in (view.acting, view.reward, view.tally, view.terminated, view.truncated):
            array.fill(0)
        games = np.flatnonzero(~view.over)
        for game in games.tolist():
            self._ages[game] += 1
            self._actions[game].append(actions)
            self._call(game, self.adapters[game].step, moves[game * seats : (game + 1) * seats])
        self._sample.steps += len(games)
        self._hash(games)
        self._refuse_nan()

    def _call(self, game: int, method: Callable[[Any], None], argument: Any) -> None:
        if self._guarded:
            generators.seed(derive(self._seeds[game], self._ages[game]))
        pulse.beats += 1
        try:
            method(argument)
        except ScrimmageError as error:
            raise type(error)(f"{error} That was {self._when(game)}.") from None
        except Exception as error:
            error.add_note(f"It failed {self._when(game)}:")
            raise

    def _hash(self, games: np.ndarray) -> None:
        _fold(self._shown, games, self.checks, self.view.over, self._ended)

    def _note(self, game: int, finished: bool) -> None:
        """Shows a game's episode to the sample, if it was played here from its start."""
        actions = self._actions[game]
        steps = self._ages[game]
        if finished:
            self.adapters[game].steps += len(actions)
        if steps and steps == len(actions) and not self._is_foreign[game]:
            rows = slice(game * self._seats, (game + 1) * self._seats)
            shown = int(self.checks[game]), bool(self._ended[game]), self.adapters[game].level
            self._sample.add(Episode(self._seeds[game], self._guarded, actions, rows, steps, *shown), finished)

    def repeats(self, episode: Episode) -> bool:
        """Whether a world of one game shows the same again."""
        self.reset(np.array([0]), np.array([episode.seed]), [episode.level])
        for step, actions in enumerate(episode.actions[: episode.steps]):
            if self._spec.saves and step == episode.steps // 2 and not self.view.over[0]:
                self.restore(self.save())
            self.step(actions[episode.rows])
        return (self.checks[0], self._ended[0]) == (episode.check, episode.ended)

    def _when(self, game: int) -> str:
        age = self._ages[game]
        return f"{f'in step {age}' if age else 'at the reset'} of the episode with seed {self._seeds[game]}"

    def _refuse_nan(self) -> None:
        for values in (self.view.reward, self.view.observation):
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                row, *column = np.argwhere(~np.isfinite(values))[0].tolist()
                game, seat = divmod(row, self._seats)
                what = self._spec.role(seat).observations.name_column(column[0]) if column else "reward"
                whose = f" for {self._spec.seats[seat].name}" if self._seats > 1 else ""
                value = "NaN" if np.isnan(values[row, *column]) else "an infinite value"
                raise ScrimmageError(f"The environment gave {value} as its {what}{whose}. That was {self._when(game)}.")
        if self._spec.tallies and not np.isfinite(self.view.tally).all():
            raise ScrimmageError("The environment gave NaN or an infinite value as a tally.")

    def _watch_generators(self) -> None:
        if not self._guarded and not self._untouched:
            generators.seed(derive(*self._seeds, *self._ages))
            self._untouched = generators.fingerprints()

    def _guard_if_it_drew(self) -> None:
        if self._untouched and self._untouched != generators.fingerprints()[: len(self._untouched)]:
            self._guarded = True
            self._end_games()
            self._sample.drop_unguarded()
        self._untouched = []

    def save(self) -> Carry:
        self._guard_if_it_drew()
        self._note(self._ages.index(max(self._ages)), finished=False)
        if self._log:
            self._pieces.append(Blob.of({"actions": np.stack(self._log)}, len(self._log)))
            self._log = []
        ages = [0 if over else age for age, over in zip(self._ages, self.view.over, strict=True)]
        while self._pieces and sum(piece.meta for piece in self._pieces[1:]) >= max(ages):
            del self._pieces[0]
        head = {"seeds": self._seeds, "ages": self._ages, "checks": self.checks.tolist(), "guarded": self._guarded}
        head["over"] = self.view.over
        if any(pays_late := [adapter.pays_late for adapter in self.adapters]):
            head["pays_late"] = pays_late
        if any(levels := [adapter.level for adapter in self.adapters]):
            head["levels"] = levels
        if self._spec.saves:
            head["states"] = [adapter.save() for adapter in self.adapters]  # type: ignore[attr-defined]
            head["shown"] = self.view.observation, self.view.mask
        return trees.pack(head)[0], *self._pieces

    def restore(self, carry: Carry, lenient: bool = False) -> bool:
        restored = True
        if carry:
            head = trees.unpack(carry[0])
            self._guarded = head["guarded"]
            restored = self._spec.repeats and (
                self._load(head) if self._spec.saves else self._replay(head, carry[1:], lenient)
            )
            for adapter, pays_late in zip(self.adapters, head.get("pays_late", ()), strict=False):
                adapter.pays_late = bool(pays_late)
            self._seeds = head["seeds"]
            self._ages = head["ages"]
            self.checks[:] = head["checks"]
            self._pieces = list(carry[1:])
        self._is_foreign[:] = lenient
        if not restored:
            self._end_games()
        self._untouched = []
        self._log = [] if self._spec.repeats and not self._spec.saves else None
        return restored

    def _load(self, head: dict[str, Any]) -> bool:
        games = np.flatnonzero(~head["over"])
        self.reset(games, np.array(head["seeds"])[games], _levels(head))
        for game in games:
            self.adapters[game].restore(head["states"][game])  # type: ignore[attr-defined]
        self.view.observation[:], self.view.mask[:] = head["shown"]
        return True

    def _replay(self, head: dict[str, Any], pieces: Carry, lenient: bool) -> bool:
        """All games step together, so each episode is the last `age` entries of the log."""
        log = [actions for piece in pieces for actions in piece.arrays()["actions"]]
        ages = np.where(head["over"], -1, head["ages"])
        seeds = np.array(head["seeds"])
        try:
            for left in range(ages.max(), -1, -1):
                if len(games := np.flatnonzero(ages == left)):
                    self.reset(games, seeds[games], _levels(head))
                if left:
                    self.step(log[-left])
        except Exception:  # an episode that went another way can make the logged actions illegal
            return False
        agree = ((self.checks == head["checks"]) | lenient) & ~self.view.over
        return bool((agree | head["over"]).all())

    def relabel(self, game: int, stretches: np.ndarray, reach: Reach) -> list[Relabelled]:
        return self._goals(game).relabel(np.stack([own[game] for own in self._actions[game]]), stretches, reach)

    def reach(self, game: int) -> Reach:
        return self._goals(game).reach()

    def _goals(self, game: int) -> Goals:
        goals = self.adapters[game].goals
        assert goals
        return goals

    def keep_originals(self) -> list[Originals]:
        """From now on, for each game."""
        kept = [Originals([None] * self._seats, np.zeros(self._seats)) for _ in self.adapters]
        for adapter, own in zip(self.adapters, kept, strict=True):
            adapter.originals = own
        return kept

    def positions(self, games: np.ndarray, slots: int) -> Copies:
        return Copies([self.adapters[game] for game in games.tolist()], self._spec, slots)

    def move_name(self, game: int, seat: int, move: int) -> str | None:
        adapter: Any = self.adapters[game]
        return adapter.move_name(seat, move) if self._spec.turn_based else None

    def shows_move(self, game: int, seat: int) -> bool:
        return bool(declared(self.adapters[game].env, "public_moves"))

    def picture(self, game: int) -> np.ndarray | str | None:
        return self.adapters[game].picture()

    def text(self, game: int, seat: int) -> str:
        return self.adapters[game].text(seat, self._spec.hidden)

    def _end_games(self) -> None:
        self.view.over.fill(True)
        self.view.acting.fill(False)
        self._actions = [[] for _ in self._actions]

    def close(self) -> None:
        self._guard_if_it_drew()
        for game in range(len(self.adapters)):
            self._note(game, finished=True)
        self._env_pool.give(self.adapters)
        self.adapters = []


def _levels(head: dict[str, Any]) -> list[Level]:
    return head.get("levels") or [()] * len(head["seeds"])


@kernel
def _fold(
    shown: tuple[np.ndarray, ...], games: np.ndarray, checks: np.ndarray, over: np.ndarray, ended: np.ndarray
) -> None:
    """Each byte counts with a random odd weight, so a change in one always shows, and in several nearly always."""
    for game in games:
        ended[game] = over[game]
        for array in shown:
            total = np.uint32(0)
            for index in range(array.shape[1]):
                weight = np.uint32(np.uint32(index + 1) * np.uint32(0x9E3779B1))
                weight = np.uint32((weight ^ weight >> 16) * np.uint32(0x85EBCA6B))
                weight = np.uint32((weight ^ weight >> 13) * np.uint32(0xC2B2AE35))
                total = np.uint32(total + array[game, index] * np.uint32(weight ^ weight >> 16 | 1))
            checks[game] = mixed(int(checks[game]), int(total))


def check_carry(spec: Spec, games: int, cap: int, carry: Carry, check_level: Callable[[Any], Level]) -> None:
    """Raises unless restoring is a replay of actions inside their space, and no longer than an episode."""
    head = trees.unpack(carry[0])
    steps = []
    require(
        head.keys() - {"states", "shown", "pays_late", "levels"} == {"seeds", "ages", "checks", "guarded", "over"},
        "the head is malformed",
    )
    require(type(head.get("pays_late", [])) is list, "pays_late is not a list")
    require(type(head["guarded"]) is bool, "guarded is not a flag")
    check_arrays({"over": head["over"]}, {"over": ("bool", (games,))})
    require(head["over"].all() or not head["over"].any(), "only some games are over")
    for name, most in (("seeds", 2**31 - 1), ("ages", cap), ("checks", 2**32 - 1)):
        require(type(head[name]) is list and [*map(type, head[name])] == [int] * games, f"{name} must be integers")
        check_range(name, head[name], 0, most)
    require(len(_levels(head)) == games and all(own == check_level(own) for own in _levels(head)), "a level is odd")
    for piece in carry[1:]:
        steps.append(piece.meta)
        require(type(piece.meta) is int and piece.meta > 0 and sum(steps[1:]) < cap, "the log is too long")
        arrays = piece.arrays()
        check_arrays(arrays, {"actions": ("float32", (piece.meta, games * len(spec.seats), spec.action_width))})
        spec.check_actions(arrays["actions"])
    if spec.repeats and not spec.saves and not head["over"].any():
        require(sum(steps) >= max(head["ages"]), "the log is shorter than an episode")
