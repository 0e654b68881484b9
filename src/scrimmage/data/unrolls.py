"""Stretches of replay to learn from, and the targets that they get once their positions are reanalysed."""

from typing import NamedTuple, Protocol

import numpy as np

from scrimmage.core.actions import Actions
from scrimmage.data.ring import Ring
from scrimmage.kernels.returns import TERMINAL

_GOLDEN = 0.6180339887  # its multiples never bunch up


class UnrollSettings(Protocol):
    """Those of EfficientZero's settings that are read here."""

    @property
    def clip_rewards(self) -> bool: ...
    @property
    def gamma(self) -> float: ...
    @property
    def n_step(self) -> int: ...
    @property
    def prefix_steps(self) -> int: ...
    @property
    def reanalyse(self) -> float: ...
    @property
    def recent_steps(self) -> int: ...
    @property
    def search_value_after(self) -> int: ...
    @property
    def unroll(self) -> int: ...
    @property
    def value_prefix(self) -> int: ...


class Unrolls(NamedTuple):
    """Several batches. Each position and each frame is held once, and so is searched and sent once."""

    frames: np.ndarray
    # For each position:
    stack: np.ndarray  # its frames
    legal: np.ndarray
    action: np.ndarray
    note: np.ndarray  # of the search in self-play
    searched: np.ndarray  # whether it is to be searched again
    # [unroll, step], for unroll + n_step + 1 steps:
    position: np.ndarray  # the last one that there is repeats
    reward: np.ndarray
    known: np.ndarray  # the step was played, and what followed it is known
    ended: np.ndarray  # the life ended before it
    # For each unroll:
    number: np.ndarray  # in the replay
    weight: np.ndarray
    fresh: np.ndarray  # it learns from the new searches
    by_search: np.ndarray  # its values too

    def stacks(self, positions: np.ndarray) -> np.ndarray:
        return self.frames[self.stack[positions]].reshape(len(positions), -1)


class Targets(NamedTuple):
    """[step, unroll, ...]. Each kind has a weight for each step, which is 0 where it has no target."""

    position: np.ndarray
    action: np.ndarray
    reward: np.ndarray  # or the value prefix
    reward_weight: np.ndarray
    value: np.ndarray
    value_weight: np.ndarray
    policy: np.ndarray  # a note without its value
    policy_weight: np.ndarray
    state_weight: np.ndarray


def gather(
    replay: Ring,
    actions: Actions,
    slots: np.ndarray,
    weight: np.ndarray,
    settings: UnrollSettings,
    updates: int,
) -> Unrolls:
    """`slots` are [batch, unroll], and `updates` come before the first batch."""
    paths = replay.paths(slots.ravel(), settings.unroll + settings.n_step + 1)
    numbers, position = np.unique(paths, return_inverse=True)
    slots_of_frames, stack = np.unique(replay.frames_of(numbers), return_inverse=True)
    terminal = replay.column("kind", paths) == TERMINAL
    ended = terminal.cumsum(1) > terminal
    known = ~ended & (terminal | (np.diff(paths, append=paths[:, -1:]) > 0))
    reward = replay.column("reward", paths) * known

    # A draw is in the replay's order, so the reanalysed share is spread evenly over it, and elsewhere in each batch.
    batches = updates + np.arange(len(slots))[:, None]
    fresh = np.diff(np.floor(np.arange(slots.shape[1] + 1) * settings.reanalyse + batches * _GOLDEN % 1)).ravel() > 0
    searched = np.zeros(len(numbers), bool)
    near = slice(settings.unroll + 1)
    searched[position[:, near][known[:, near] & fresh[:, None]]] = True
    is_late = batches.repeat(slots.shape[1]) >= settings.search_value_after
    by_search = fresh & is_late & (paths[:, 0] < replay.total - settings.recent_steps)

    legal = np.unpackbits(replay.column("mask", numbers), 1, actions.options).view(bool)
    action, note = np.hsplit(replay.column("action", numbers), [actions.width])
    return Unrolls(
        *(replay.column("observation", slots_of_frames), stack, legal, action, note, searched),
        *(position, reward.clip(-1, 1) if settings.clip_rewards else reward, known, ended),
        *(paths[:, 0], weight.ravel(), fresh, by_search),
    )


def targets(
    unrolls: Unrolls,
    values: np.ndarray,
    notes: np.ndarray,
    actions: Actions,
    settings: UnrollSettings,
    generator: np.random.Generator,
) -> Targets:
    """From each position's value, and the searched ones' new notes.

    Search never learns that a life has ended. So the model is taught that after an end, any action gives nothing.
    """
    steps = settings.unroll
    position, reward, known, ended = (
        array.T for array in (unrolls.position, unrolls.reward, unrolls.known, unrolls.ended)
    )
    value = np.where(ended, 0.0, values[position])
    for _ in range(settings.n_step):  # where play has gone no further, by a time limit too, a value takes over sooner
        value = np.where(known[: len(value) - 1], reward[: len(value) - 1] + settings.gamma * value[1:], value[:-1])
    position, reward, known, ended = (array[: steps + 1] for array in (position, reward, known, ended))

    renewed = unrolls.note.copy()
    renewed[unrolls.searched] = notes
    note = np.where(unrolls.fresh[:, None], renewed[position], unrolls.note[position])
    value = np.where(known & unrolls.by_search, note[..., 0], value)

    played = unrolls.action[position[:-1]].clip(-1, None if actions.options else 1)  # an expert may go past a bound
    random = (
        generator.integers(actions.options, size=played.shape)
        if actions.options
        else generator.uniform(-1, 1, played.shape)
    )
    summed = settings.prefix_steps if settings.value_prefix else 1
    prefix = np.concatenate([reward[start : min(start + summed, steps)].cumsum(0) for start in range(0, steps, summed)])
    weight = unrolls.weight / np.float32(steps)
    certain = known | ended
    return Targets(
        position,
        np.where(known[:-1, :, None], played, random).astype(np.float32),
        *(prefix, weight * certain[:-1], value, weight * certain, note[..., 1:], weight * known),
        weight * (known[:-1] & ~ended[1:]),
    )
