"""Whether a game in Python can be searched, and what a search needs to know of it, from a fixed amount of play."""

import math
import numbers
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice, pairwise
from typing import Any

import numpy as np

from scrimmage.core.errors import ContractError
from scrimmage.core.protocols import Reached
from scrimmage.core.seeds import derive, episode_seeds, stream
from scrimmage.core.spec import HIDES, NOT_IN_TURNS, Rules, Spec, cancel_out
from scrimmage.worlds.adapted import AdaptedWorld
from scrimmage.worlds.adapter import declared
from scrimmage.worlds.copies import copied, differences
from scrimmage.worlds.env_pool import EnvPool
from scrimmage.worlds.hidden import seen_by

MOST_GAMES, MOST_MOVES = 12, 400
COPIED = 32  # the first moves, before each of which the game is copied. After those, before every eighth
PAIRS, TWINS, TWIN_MOVES = 8, 3, 24
_GAME = np.array([0])

UNFAITHFUL = (
    "a copy of it does not play as the game does. Keep all of its state in plain attributes of the environment: "
    "none in its class, a global variable, a closure or a space's generator, and no array that is a view of another"
)
KNOWS_FUTURE = (
    "games that look alike go on differently, so it holds something that a player does not see, such as a secret, a "
    "shuffled deck or dice that were rolled ahead. Draw each card or die from self.np_random only when it is needed"
)
IF_OPEN = '. If it hides nothing, set its metadata["hidden_information"] to False'


class _UnsearchableError(Exception):
    pass


def rules_of(env_pool: EnvPool, spec: Spec) -> tuple[Rules | None, str]:
    """The rules, or else why there are none."""
    if not spec.turn_based or len(spec.seats) < 2:
        return None, NOT_IN_TURNS + " by several players" * spec.turn_based
    with closing(AdaptedWorld(env_pool, spec, 1, guarded=True)) as world:
        env = world.adapters[0].env
        reasons = {
            HIDES: declared(env, "hidden_information"),
            HIDES + IF_OPEN: spec.hidden,
            'its metadata["is_parallelizable"] says that its players move at once': declared(env, "is_parallelizable"),
            "a move must be one Discrete action": any(
                own.actions.width > 1 or own.actions.continuous for own in spec.roles
            ),
            "it does not repeat from a seed. Draw only from a generator that reset seeds": not spec.repeats,
            "its instances share their state": spec.one_instance,
        }
        if reason := next((reason for reason, applies in reasons.items() if applies), ""):
            return None, reason
        try:
            return _Trial(world, spec).rules(), ""
        except _UnsearchableError as error:
            return None, str(error)
        except ContractError:
            raise
        except Exception as error:
            return None, f"it cannot be copied and played on ({type(error).__name__}: {error!s:.200})"


def _pick(mask: np.ndarray, *key: int) -> np.ndarray:
    legal = np.flatnonzero(mask)
    return legal[[derive("move", *key) % len(legal)]]


def _summary(reached: Reached) -> bytes:
    return b"".join(own.tobytes() for own in (reached.mover, reached.observation, reached.mask, reached.reward))


class _Trial:
    def __init__(self, world: AdaptedWorld, spec: Spec) -> None:
        self._world = world
        self._spec = spec
        self._seeds = episode_seeds(0, "play", (MOST_GAMES, 1))
        self._chance = bool(declared(world.adapters[0].env, "chance"))
        self._moves = 0

    def rules(self) -> Rules:
        games = []
        for seed in self._seeds:
            if self._moves < MOST_MOVES:
                games.append(self._play(seed))
        self._refuse_secrets()
        returns = np.array([game.sum(0) for game in games])
        best = returns.max(1)[returns.any(1)]
        is_win_or_loss = len(set(best)) == 1 and (best[0] == 1 or (best[0] > 0 and len(best) > 5))
        pays_at_end = not any(game[:-1].any() for game in games)
        win = declared(self._world.adapters[0].env, "max_return")
        if win is not None and not (isinstance(win, numbers.Real) and 0 < float(win) < math.inf):
            raise ContractError(f'metadata["max_return"] is {win!r:.80}, but must be a number above 0.')
        win = best[0] if win is None and is_win_or_loss else win
        return Rules(
            length=self._moves / len(games),
            chance=self._chance,
            stakes=float(max(np.abs(returns).max(), win or 0)) or 1.0,
            win=float(win) if win and pays_at_end else None,
            zero_sum=bool(returns.any()) and all(cancel_out(own.sum(), np.abs(own).sum()) for own in returns),
            same_view=self._has_same_view(),
        )

    def _mover(self) -> tuple[int, np.ndarray]:
        seat = int(self._world.view.acting.argmax())
        return seat, self._world.view.mask[seat, : self._spec.role(seat).actions.options]

    def _step(self, move: np.ndarray) -> Reached:
        view = self._world.view
        self._world.step(np.full((len(view.acting), 1), move[0], np.float32))
        seat = -1 if view.over[0] else self._mover()[0]
        shown = view.observation[[seat]], view.mask[[seat]]
        if seat < 0:
            shown = np.zeros_like(shown[0]), np.zeros_like(shown[1])
        return Reached(np.array([seat]), *shown, view.reward[None].astype(float), np.array([False]))

    def _play(self, seed: np.ndarray) -> np.ndarray:
        """The [moves, seats] rewards of a random game. Its copies have to agree with it, and leave it alone."""
        world = self._world
        world.reset(_GAME, seed)
        rewards = []
        moves = []
        while not world.view.over[0] and self._moves < MOST_MOVES:
            moves.append(move := _pick(self._mover()[1], self._moves))
            is_copied = self._moves < COPIED or self._moves % 8 == 0
            tries = self._tries(move) if is_copied else []
            real = self._step(move)
            self._chance |= len(set(tries)) > 1
            if tries and _summary(real) not in tries and not self._chance:
                self._chance = self._is_rare_chance(seed, moves)
            rewards.append(real.reward[0])
            self._moves += 1
        if self._moves - len(moves) < COPIED:
            check = world.checks[0]
            self._replay(seed, moves)
            if check != world.checks[0]:
                raise _UnsearchableError(UNFAITHFUL)
        return np.array(rewards)

    def _replay(self, seed: np.ndarray, moves: list[np.ndarray]) -> None:
        self._world.reset(_GAME, seed)
        for move in moves:
            self._step(move)

    def _tries(self, move: np.ndarray, count: int = 2) -> list[bytes]:
        """Where the move leads in copies with several keys. With the same key again it has to lead to the same."""
        positions = self._world.positions(_GAME, 2)
        keys = [derive(self._moves, index) for index in (*range(count), 0)]
        try:
            *found, again = (_summary(positions.play(_GAME, move, _GAME + 1, np.array([key]))) for key in keys)
        except (AssertionError, ContractError):  # such as a move that the first copy has made illegal
            raise _UnsearchableError(UNFAITHFUL) from None
        if again != found[0]:
            raise _UnsearchableError(UNFAITHFUL)
        return found

    def _is_rare_chance(self, seed: np.ndarray, moves: list[np.ndarray]) -> bool:
        """The game's last move led elsewhere than in its copies."""
        self._replay(seed, moves[:-1])
        if len(set(self._tries(moves[-1], 256))) == 1:
            raise _UnsearchableError(UNFAITHFUL)
        self._step(moves[-1])
        return True

    def _refuse_secrets(self) -> None:
        """Games that look alike to the player to move have to go on alike, when their copies have the same luck.

        That is tried with games from different seeds, and with games that differ in one move. Those may never look
        alike, so also with a game and its twins, in which some things are as another seed made them.
        """
        world = self._world
        starts = []
        for seed in self._seeds:
            world.reset(_GAME, seed)
            starts.append(copied(world.adapters[0].position, 0))  # type: ignore[attr-defined]
        is_declared = declared(world.adapters[0].env, "hidden_information") is not None
        for line, (one, other) in enumerate(islice(pairwise(starts), PAIRS)):
            if self._part_unseen(one, other, line, from_start=is_declared):
                raise _UnsearchableError(KNOWS_FUTURE + IF_OPEN * (not is_declared))
            if is_declared:
                continue
            if self._part_unseen(one, one, line, fork=line + 1):
                raise _UnsearchableError(KNOWS_FUTURE + IF_OPEN)
            for twin in islice(_twins(one, other, line), TWINS):
                with suppress(AssertionError, LookupError, ValueError):  # it need not be a sound position
                    if self._part_unseen(one, twin, line):
                        raise _UnsearchableError(KNOWS_FUTURE + IF_OPEN)

    def _part_unseen(self, one: Any, other: Any, line: int, from_start: bool = False, fork: int = -1) -> bool:
        """Whether two positions look alike, now or after some moves, and then the same move leads apart.

        After `fork` moves, they are given two different ones.
        """
        positions = self._world.positions(_GAME, 4)
        positions.states[:2] = one, other
        slots = np.arange(2)
        reached = Reached(*map(np.concatenate, zip(positions.shown(0), positions.shown(1), strict=True)))
        for count in range(TWIN_MOVES):
            were_alike = _are_alike(reached[:3])
            mask = np.logical_and(*reached.mask)[: self._spec.role(reached.mover[0]).actions.options]
            if reached.mover.min() < 0 or not _are_alike(reached[:1]) or not mask.any():
                break
            if not were_alike and (from_start or fork >= 0):
                break
            moves = np.concatenate([_pick(mask, line, count), _pick(mask, line, count + (count == fork))])
            reached = positions.play(slots, moves, slots := slots ^ 2, np.full(2, derive(line, count)))
            if were_alike and count != fork and not _are_alike(reached):
                return True
        return False

    def _has_same_view(self) -> bool:
        world = self._world
        with suppress(Exception):  # not every game can be observed out of turn
            for count in range(TWIN_MOVES):
                if world.view.over[0] or not count:
                    world.reset(_GAME, self._seeds[count % MOST_GAMES])
                elif len({seen_by(world, self._spec, seat).tobytes() for seat in (0, 1)}) > 1:
                    return False
                self._step(_pick(self._mover()[1], count))
            return True
        return False


def _twins(one: Any, other: Any, line: int) -> Iterator[Any]:
    """Copies of one position, each with a part of one list, array or attribute taken from the other."""
    places = [(id(own), key if isinstance(own, dict) else None) for own, key, _ in differences(one, other, set())]
    groups = list(dict.fromkeys(places))
    for group in stream("twins", line).permutation(len(groups)).tolist():
        indices = [index for index, place in enumerate(places) if place == groups[group]]
        half = len(indices) // 2
        twin = copied(one, 0)
        changes = list(differences(twin, other, set()))
        for index in (indices, indices[:half], indices[half:], indices[1:-1])[line % 4] or indices:
            container, key, value = changes[index]
            container[key] = value
        yield twin


def _are_alike(pairs: tuple[np.ndarray, ...]) -> bool:
    return all((first == second).all() for first, second in pairs)
