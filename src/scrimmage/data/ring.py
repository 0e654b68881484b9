"""The storage of a replay buffer: the latest entries of many lives, each observation stored once.

Entries are numbered from the start of the run, and lie in a ring. Each names the one before it in its life, and
stacks of frames and n-step returns are put together by following those links.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scrimmage.core.blob import Arrays, Blob
from scrimmage.core.checks import check_arrays, check_range
from scrimmage.core.protocols import Life, State
from scrimmage.core.spec import Role
from scrimmage.kernels import sum_tree
from scrimmage.kernels.jit import helper, kernel
from scrimmage.kernels.noise import uniform
from scrimmage.kernels.returns import CONTINUES, SEEN, TERMINAL

FIRST = 0  # `back` at the start of a life
UNKNOWN = -1  # `back` of an entry whose past was not kept
PRIORITY_BYTES = 16 + 4  # in the tree, and in a checkpoint
CHUNKS = 256
LEAST_CHUNK_BYTES = 2**16
MOST_CHUNK_BYTES = 2**25


class Entries(NamedTuple):
    observation: np.ndarray
    mask: np.ndarray  # packed into bits
    action: np.ndarray  # then the policy's note
    reward: np.ndarray
    kind: np.ndarray
    back: np.ndarray  # how many entries ago its life's previous one came


class Returns(NamedTuple):
    """How rewards add up to the target of a decision."""

    steps: int
    gamma: float
    clip: bool  # rewards to between -1 and 1
    stop_at_reward: bool


class Transitions(NamedTuple):
    """The target of each is reward + discount * the value of `next_observation`."""

    observation: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    next_observation: np.ndarray
    next_mask: np.ndarray


def _blank(role: Role, notes: int, count: int) -> Entries:
    return Entries(
        np.zeros((count, role.observations.width), role.observations.dtype),
        np.zeros((count, -(-role.actions.options // 8)), np.uint8),
        np.zeros((count, role.actions.width + notes), np.float32),
        *(np.zeros(count, dtype) for dtype in (np.float32, np.uint8, np.int32)),
    )


def entry_bytes(role: Role, notes: int = 0) -> int:
    """With its link forward, and its flag that it can be drawn. A priority takes PRIORITY_BYTES more."""
    return sum(array.nbytes for array in _blank(role, notes, 1)) + 4 + 1


class Ring:
    """An entry can be drawn while it has a whole stack of frames behind it, and an ending or a successor ahead.

    A checkpoint holds the ring as chunks that are written once. Their blobs take no memory: they are made from
    the ring when asked for, and keep their bytes only if the ring is about to overwrite them.
    """

    def __init__(
        self, role: Role, capacity: int, frames: int, prioritised: bool, state: State | None, notes: int = 0
    ) -> None:
        self._notes = notes
        self._role = role
        self.capacity = capacity
        self.frames = frames
        self._prioritised = prioritised
        least, most = (max(size // entry_bytes(role, notes), 1) for size in (LEAST_CHUNK_BYTES, MOST_CHUNK_BYTES))
        self._chunk = min(max(capacity // CHUNKS, least), most)
        self._slots = (-(-capacity // self._chunk) + 1) * self._chunk  # so that the oldest chunk stays whole
        self._ring = _blank(role, notes, self._slots)
        self._ahead = np.zeros(self._slots, np.int32)
        self._can_draw = np.zeros(self._slots, bool)
        self._tree = np.zeros(2 * self._slots * prioritised)
        self._lent: dict[int, tuple[int, Blob]] = {}  # by a chunk's number: the entry that it ends before, and its blob
        self._start = self.total = state["start"] if state else 0
        self._drawable = 0
        self._highest = 1.0
        if state:
            self._load(state)

    def __len__(self) -> int:
        """The entries that can be drawn."""
        return self._drawable

    @property
    def oldest(self) -> int:
        return max(self.total - self.capacity, self._start)

    def append_life(self, life: Life) -> None:
        role = self._role
        kind = np.full(len(life.action), CONTINUES, np.uint8)
        kind[-1] = TERMINAL if life.ended else SEEN
        seen = life.observation[:, : role.observations.width]
        mask = np.packbits(life.mask[:, : role.actions.options], 1)
        back = np.where(np.arange(len(kind)), 1, FIRST)
        self.append(Entries(seen, mask, life.action[:, : role.actions.width], life.reward, kind, back))

    def append(self, entries: Entries) -> None:
        at = 0
        while at < len(entries.kind):
            number, offset = divmod(self.total, self._chunk)
            if lent := self._lent.pop(number - self._slots // self._chunk, None):
                lent[1].source = lent[1].data  # a snapshot may still have to write it
            count = min(self._chunk - offset, len(entries.kind) - at)
            slot = self.total % self._slots
            for ring, new in zip(self._ring, entries, strict=True):
                ring[slot : slot + count] = new[at : at + count]
            self._drawable += _admit(
                self._tree, self._can_draw, self._ring.kind, self._ring.back, self._ahead,
                self._start, self.total, count, self.capacity, self.frames, self._highest,
            )  # fmt: skip
            self.total += count
            at += count

    def take(self, numbers: np.ndarray) -> Entries:
        return Entries(*(ring.take(numbers % self._slots, 0) for ring in self._ring))

    def life(self, number: int, after: int = -1, most: int = 2**62) -> np.ndarray:
        """The numbers of an entry and of those before it in its life, oldest first, as far as they are held."""
        return _life(self._ring.back, number, max(self.oldest, after + 1), most)

    def draw(self, count: int, key: int, latest: int = 2**62) -> np.ndarray:
        """Slots of the ring. Without priorities they may be limited to the `latest`, of which some must be drawable."""
        if self._prioritised:
            return sum_tree.draw(self._tree, count, key)
        return _draw_uniformly(self._can_draw, max(self.oldest, self.total - latest), self.total, count, key)

    def onward(self, slots: np.ndarray) -> np.ndarray:
        """The next of each life that can be drawn, or after its last, its first. So an even draw stays even."""
        return _onward(self._can_draw, self._ring.back, self._ahead, slots)

    def stacks(self, slots: np.ndarray) -> np.ndarray:
        return self._ring.observation.take(_frames(self._ring.back, slots, self.frames), 0).reshape(len(slots), -1)

    def transitions(self, slots: np.ndarray, returns: Returns) -> Transitions:
        ring = self._ring
        reward, discount, later = _follow(ring.kind, ring.reward, self._ahead, slots, *returns)
        mask = np.unpackbits(ring.mask.take(later, 0), 1, self._role.actions.options).view(bool)
        action = ring.action.take(slots, 0)
        return Transitions(self.stacks(slots), action, reward, discount, self.stacks(later), mask)

    def noted(self, slots: np.ndarray, trace: float, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """The masks and the notes. The first note is a value, which is replaced by its lambda-return.

        That mixes in the life's later rewards, divided by `scale`, and its later values. `trace` is lambda.
        """
        ring = self._ring
        first = self._role.actions.width
        notes = ring.action.take(slots, 0)[:, first:].copy()
        notes[:, 0] = _lambda_returns(ring.kind, ring.reward, self._ahead, ring.action[:, first], slots, trace, scale)
        return np.unpackbits(ring.mask.take(slots, 0), 1, self._role.actions.options).view(bool), notes

    def paths(self, slots: np.ndarray, length: int) -> np.ndarray:
        """The numbers of each entry and those after it in its life. The last that there is repeats."""
        path = [self.total - 1 - (self.total - 1 - slots) % self._slots]
        for _ in range(length - 1):
            path.append(path[-1] + self._ahead[path[-1] % self._slots])
        return np.stack(path, 1)

    def frames_of(self, numbers: np.ndarray) -> np.ndarray:
        """The slots of each entry's stack."""
        return _frames(self._ring.back, numbers % self._slots, self.frames)

    def column(self, name: str, numbers: np.ndarray) -> np.ndarray:
        return getattr(self._ring, name).take(numbers % self._slots, 0)

    def drawable(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these entries can still be drawn, and the slots of those."""
        slots = numbers % self._slots
        return (kept := (numbers >= self.oldest) & self._can_draw[slots]), slots[kept]

    def priorities(self, slots: np.ndarray) -> np.ndarray:
        """Without any, each entry that can be drawn has 1."""
        return self._tree[self._slots + slots] if self._prioritised else self._can_draw[slots].astype(float)

    def prioritise(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        """New entries get the highest priority that there has been."""
        sum_tree.put_all(self._tree, slots, priorities.astype(np.float32))
        self._highest = max(self._highest, float(np.float32(priorities.max(initial=0))))

    def _source(self, first: int, stop: int) -> Callable[[], bytes]:
        """It holds no reference to the memory itself, which is thus freed as soon as it is let go."""
        part = slice(first % self._slots, first % self._slots + stop - first)
        arrays = {name: ring[part] for name, ring in self._ring._asdict().items()}
        return lambda: Blob.of(arrays).data

    def _span(self, number: int) -> tuple[int, int]:
        return max(number * self._chunk, self._start), min((number + 1) * self._chunk, self.total)

    def state(self) -> State:
        numbers = range(self.oldest // self._chunk, -(-self.total // self._chunk))
        for number in numbers:
            if (lent := self._lent.get(number)) and lent[0] == (number + 1) * self._chunk:
                continue
            first, stop = self._span(number)
            if not lent or lent[0] != stop:
                self._lent[number] = stop, Blob(self._source(first, stop))
        state = {"start": self._span(numbers.start)[0], "chunks": [self._lent[number][1] for number in numbers]}
        if self._prioritised:
            leaves = np.roll(self._tree[self._slots :].astype(np.float32), -self.oldest % self._slots)
            state |= {"priorities": leaves[: self.total - self.oldest], "highest": self._highest}
        return state

    def _load(self, state: State) -> None:
        """Also from a memory of another capacity or stack."""
        for blob in state["chunks"]:
            first = self.total
            arrays = blob.arrays()
            self._check(arrays)
            self.append(Entries(**arrays))
            if self._span(first // self._chunk) == (first, self.total):
                blob.source = self._source(first, self.total)
                self._lent[first // self._chunk] = self.total, blob
        if self._prioritised and "priorities" in state:
            saved = state["priorities"]
            self._highest = state["highest"]
            saved = saved[max(len(saved) - (self.total - self.oldest), 0) :]
            slots = np.arange(self.total - len(saved), self.total) % self._slots
            kept = (self.priorities(slots) > 0) & (saved > 0)
            self.prioritise(slots[kept], saved[kept])

    def _check(self, arrays: Arrays) -> None:
        """Kernels check no bounds, and the run may be a stranger's."""
        count = len(arrays["kind"])
        blank = _blank(self._role, self._notes, 0)._asdict()
        check_arrays(arrays, {name: (array.dtype, (count, *array.shape[1:])) for name, array in blank.items()})
        check_range("kind", arrays["kind"], CONTINUES, SEEN)
        check_range("back", arrays["back"], UNKNOWN, 2**31)
        self._role.actions.check(arrays["action"])


@helper
def _has_stack(back: np.ndarray, number: int, oldest: int, frames: int) -> bool:
    for _ in range(frames - 1):
        distance = back[number % len(back)]
        number -= distance
        if distance == UNKNOWN or number < oldest:
            return False
    return True


@helper
def _weigh(tree: np.ndarray, can_draw: np.ndarray, slot: int, weight: float) -> int:
    """Returns the change in the number of entries that can be drawn."""
    change = int(weight > 0) - int(can_draw[slot])
    can_draw[slot] = weight > 0
    if len(tree):
        sum_tree.put(tree, slot, weight)
    return change


@kernel
def _draw_uniformly(can_draw: np.ndarray, oldest: int, total: int, count: int, key: int) -> np.ndarray:
    """One slot from each of `count` equal stretches, or else from anywhere. At least one must be drawable."""
    slots = np.empty(count, np.int64)
    tries = count
    for index in range(count):
        share = (index + uniform(key, index)) / count
        slots[index] = (oldest + int(share * (total - oldest))) % len(can_draw)
        while not can_draw[slots[index]]:
            slots[index] = (oldest + int(uniform(key, tries) * (total - oldest))) % len(can_draw)
            tries += 1
    return slots


@kernel
def _onward(can_draw: np.ndarray, back: np.ndarray, ahead: np.ndarray, slots: np.ndarray) -> np.ndarray:
    later = (slots + ahead[slots]) % len(back)
    for index, slot in enumerate(slots):
        if later[index] == slot or not can_draw[later[index]]:
            while back[slot] > FIRST:
                before = (slot - back[slot]) % len(back)
                if not can_draw[before] or ahead[before] != back[slot]:  # as when a newer entry has its slot
                    break
                slot = before
            later[index] = slot
    return later


@kernel
def _admit(
    tree: np.ndarray,
    can_draw: np.ndarray,
    kind: np.ndarray,
    back: np.ndarray,
    ahead: np.ndarray,
    start: int,
    first: int,
    count: int,
    capacity: int,
    frames: int,
    priority: float,
) -> int:
    """Links in the entries that were just written. Each pushes out the oldest, with the stacks that need that."""
    slots = len(kind)
    change = 0
    for number in range(first, first + count):
        if number - capacity >= start:
            slot = (number - capacity) % slots
            for _ in range(frames):
                change += _weigh(tree, can_draw, slot, 0.0)
                slot = (slot + ahead[slot]) % slots
        slot = number % slots
        oldest = max(number + 1 - capacity, start)
        ahead[slot] = 0
        before = number - back[slot]
        if oldest <= before < number:
            ahead[before % slots] = back[slot]
            if _has_stack(back, before, oldest, frames):
                change += _weigh(tree, can_draw, before % slots, priority)
        if kind[slot] == TERMINAL and _has_stack(back, number, oldest, frames):
            change += _weigh(tree, can_draw, slot, priority)
    return change


@kernel
def _life(back: np.ndarray, number: int, oldest: int, most: int) -> np.ndarray:
    numbers: list[int] = []
    while number >= oldest and len(numbers) < most:
        numbers.append(number)
        number = number - back[number % len(back)] if back[number % len(back)] > FIRST else -1
    return np.array(numbers[::-1], np.int64)


@kernel
def _frames(back: np.ndarray, slots: np.ndarray, frames: int) -> np.ndarray:
    """The slots of each stack, oldest first. At the start of a life, its first frame repeats."""
    stacks = np.empty((len(slots), frames), np.int64)
    for index, slot in enumerate(slots):
        for frame in range(frames - 1, -1, -1):
            stacks[index, frame] = slot
            slot = (slot - back[slot]) % len(back)
    return stacks


@kernel
def _follow(
    kind: np.ndarray,
    reward: np.ndarray,
    ahead: np.ndarray,
    slots: np.ndarray,
    steps: int,
    gamma: float,
    clip: bool,
    stop_at_reward: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fewer steps are taken where the life ends, is cut, or has not gone further yet."""
    sums = np.empty(len(slots), np.float32)
    discounts = np.empty(len(slots), np.float32)
    later = np.empty(len(slots), np.int64)
    for index, slot in enumerate(slots):
        total = 0.0
        discount = 1.0
        for _ in range(steps):
            if kind[slot] != TERMINAL and not ahead[slot]:
                break
            total += discount * (min(max(reward[slot], -1.0), 1.0) if clip else reward[slot])
            if kind[slot] == TERMINAL or (stop_at_reward and reward[slot] != 0):
                discount = 0.0
                break
            discount = discount * gamma
            slot = (slot + ahead[slot]) % len(kind)
        sums[index] = total
        discounts[index] = discount
        later[index] = slot
    return sums, discounts, later


@kernel
def _lambda_returns(
    kind: np.ndarray,
    reward: np.ndarray,
    ahead: np.ndarray,
    value: np.ndarray,
    slots: np.ndarray,
    trace: float,
    scale: float,
) -> np.ndarray:
    """Where a life is cut, or has not gone further yet, its last decision's value stands for the rest."""
    returns = np.zeros(len(slots), np.float32)
    for index, slot in enumerate(slots):
        weight = 1.0
        while weight:
            following = (slot + ahead[slot]) % len(kind)
            is_known = kind[slot] == TERMINAL or (following != slot and kind[following] != SEEN)
            share = trace if is_known and weight > 1e-3 else 0.0
            returns[index] += weight * ((1 - share) * value[slot] + share * reward[slot] / scale)
            weight = 0.0 if kind[slot] == TERMINAL else weight * share
            slot = following
    return returns
