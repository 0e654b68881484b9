"""The replay buffer: how play enters its normal ring and its ring of successes, and how a batch is drawn from both."""

import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from scrimmage.core import computer
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import Reach, Relabelled, State
from scrimmage.core.spec import Role
from scrimmage.core.state import Stored
from scrimmage.core.typed import Typed, about, fields
from scrimmage.data.experience import Experience
from scrimmage.data.ring import FIRST, PRIORITY_BYTES, UNKNOWN, Entries, Returns, Ring, Transitions, entry_bytes
from scrimmage.kernels.elementary import power
from scrimmage.kernels.returns import CONTINUES, PAUSED, SEEN, TERMINAL
from scrimmage.nets.design import Blueprint

HINDSIGHT, DEMONSTRATIONS = "hindsight", "demonstrations"
USUAL_BYTES = 2**31
USUAL_WINDOW = 64
LEAST_ERROR = 1e-3  # so that every entry keeps some priority
_TAIL, _COPIED, _COPY = range(3)  # of a life: its latest entry, the latest that went to the successes, and the copy


UpdatesPerStep = Annotated[float, about("Updates for each decision, once learning starts.", gt=0, le=1000)]
LearningStarts = Annotated[int, about("Decisions before the first update, with those inherited.", ge=0)]


class ReplaySettings(Typed):
    usual_replay: ClassVar[int] = 200_000

    updates_per_step: UpdatesPerStep = 0.125
    learning_starts: LearningStarts = 1000
    replay: (
        Annotated[int, about("Transitions in the memory. auto: 200000, or what fits in 2 GiB.", ge=1, le=10**15)] | None
    ) = None
    replay_from: Annotated[str, about("Start with this run's memories.")] | None = None
    priority: Annotated[float, about("Draw by error to this power; 0 is uniform, 0.6 usual.", ge=0, le=4)] = 0.0
    importance: Annotated[
        float, about("How fully the bias of priorities is corrected at first. It rises to 1.", ge=0, le=1)
    ] = 0.4

    def memory(self) -> "SuccessReplaySettings":
        """Without a success memory."""
        settings = SuccessReplaySettings(**{name: getattr(self, name) for name in fields(ReplaySettings)})
        object.__setattr__(settings, "usual_replay", self.usual_replay)
        return settings


class SuccessReplaySettings(ReplaySettings):
    success_reward: Annotated[float, about("A reward above this is a success. auto: none is.")] | None = None
    success_return: Annotated[float, about("An episode that returns more is a success. auto: none is.")] | None = None
    success_function: (
        Annotated[str, about("file.py:name of your f(observations, actions, rewards, terminated), true of a success.")]
        | None
    ) = None
    success_window: (
        Annotated[int, about("Steps kept of each success. auto: 64 up to a reward, all of an episode.", ge=1, le=2**40)]
        | None
    ) = None
    success_replay: (
        Annotated[int, about("Transitions in the success memory. auto: as replay.", ge=1, le=10**15)] | None
    ) = None
    success_share: Annotated[float, about("Of each batch that comes from the success memory.", ge=0, le=1)] = 0.5

    def memory(self) -> "SuccessReplaySettings":
        return self

    def capacities(self, role: Role, notes: int = 0) -> list[int]:
        normal = self.replay or min(self.usual_replay, max(USUAL_BYTES // entry_bytes(role, notes), 1))
        rules = self.success_reward, self.success_return, self.success_function
        has_rule = any(rule is not None for rule in rules)
        return [normal, self.success_replay or normal] if has_rule and self.success_share else [normal]


def check_replay(settings: SuccessReplaySettings, roles: list[Role], frames: int, notes: int = 0) -> None:
    """On the learner, before anything is allocated."""
    capacities = settings.capacities(roles[0], notes)
    if len(capacities) == 1 and settings.success_share:
        reason = "none of success_reward, success_return and success_function is set"
        settings.refuse_unused(reason, "success_window", "success_replay", "success_share")
    if min(capacities) <= frames:
        raise InputError(f"A memory of {min(capacities)} is too small for one transition with frames={frames}.")
    sizes = [entry_bytes(role, notes) + PRIORITY_BYTES * (settings.priority > 0) for role in roles]
    needed = sum(sum(settings.capacities(role, notes)) * size for role, size in zip(roles, sizes, strict=True))
    if needed > (room := 0.8 * computer.memory()):
        raise InputError(
            f"The replay would take {needed / 1e9:,.1f} GB of memory, "
            f"at {entry_bytes(roles[0], notes):,} bytes a transition, but this process has room for "
            f"{room / 1e9:,.1f} GB. Lower replay."
        )


class Batch(NamedTuple):
    """Transitions from a replay buffer. The target of each is reward + discount * the value of next_observation."""

    observation: np.ndarray  # [rows, inputs], as the network is shown it
    action: np.ndarray  # [rows, width]
    reward: np.ndarray  # [rows]: the discounted sum over n steps
    discount: np.ndarray  # [rows]: gamma to the power of those steps, or 0 where the life ended
    next_observation: np.ndarray
    next_mask: np.ndarray  # [rows, options]
    weight: np.ndarray  # [rows]: what undoes the bias of priorities
    slots: list[np.ndarray]  # where they lie in each ring

    def part(self, rows: slice) -> "Batch":
        """Some of its rows, without their slots."""
        return Batch._make([*(column[rows] for column in self[:-1]), []])


class ReplayProgress(Stored):
    """What a new run does not inherit."""

    lives: np.ndarray  # [rows, 3], of the lives under way
    returns: np.ndarray  # [rows], likewise
    decisions: int  # since learning started
    sampled: int = 0  # batches that `OnReplay.batches` has given


class ReplayBuffer:
    """One network's latest transitions, and perhaps rings of successes and hindsight. `OnReplay` makes and fills it."""

    def __init__(
        self,
        settings: SuccessReplaySettings,
        blueprint: Blueprint,
        rows: int,
        state: State,
        find: Callable[[str], Any],
        hindsight: float = 0.0,
    ) -> None:
        """`state` may be another run's. Then it has no `progress`, and no life goes on from its entries.

        `hindsight` is the share of a batch that comes from a further ring, of relabelled transitions.
        """
        self._settings = settings
        self._blueprint = blueprint
        self._role = blueprint.role
        self._notes = blueprint.note_size
        saved = [*state.get("memories", ()), None, None]
        self.all = [
            Ring(self._role, capacity, blueprint.frames, settings.priority > 0, own, self._notes)
            for capacity, own in zip(settings.capacities(self._role, self._notes), saved, strict=False)
        ]
        self._successes = self.all[1] if len(self.all) > 1 else None
        self._shares = {"successes": settings.success_share} if self._successes is not None else {}
        if hindsight:
            self.all.append(self._another_ring(state.get(HINDSIGHT)))
            self._shares[HINDSIGHT] = hindsight
        self.has_hindsight = bool(hindsight)
        self.reach = Reach(*state.get("reach", ()))
        progress = ReplayProgress(np.full((rows, 3), -1), np.zeros(rows), min(len(self) - settings.learning_starts, 0))
        if state.get("progress"):
            progress = ReplayProgress.load(state["progress"])
        self._lives = progress.lives.copy()
        self._returns = progress.returns.copy()
        self.decisions = progress.decisions
        self.sampled = progress.sampled
        self._judge = find(settings.success_function) if settings.success_function else None
        if self._judge is not None and not callable(self._judge):
            raise InputError(f"success_function={settings.success_function} is not a function.")

    def _another_ring(self, state: State | None) -> Ring:
        return Ring(self._role, self.all[0].capacity, self._blueprint.frames, self._settings.priority > 0, state)

    def __len__(self) -> int:
        """The transitions that can be drawn, without the successes."""
        return len(self.all[0])

    @property
    def earned(self) -> int:
        """The updates that the decisions so far pay for, by `learning_starts` and `updates_per_step`."""
        return max(math.floor(self.decisions * self._settings.updates_per_step + 1e-6), 0)

    def keep_demonstrations(self, share: float, state: State | None) -> Ring:
        """In a further ring, which play does not overwrite. Room that is never filled takes no memory."""
        self.all.append(self._another_ring(state))
        self._shares[DEMONSTRATIONS] = share
        return self.all[-1]

    def metrics(self) -> Metrics:
        return {f"replay/{name}": len(ring) for name, ring in zip(("size", *self._shares), self.all, strict=True)}

    def state(self) -> State:
        progress = ReplayProgress(self._lives.copy(), self._returns.copy(), self.decisions, self.sampled)
        rings = {name: ring.state() for name, ring in zip(("size", *self._shares), self.all, strict=True)}
        memories = [rings.pop(name) for name in ("size", "successes") if name in rings]
        goals = {"reach": list(self.reach)} if HINDSIGHT in rings else {}
        return {"memories": memories, "progress": progress.save()} | rings | goals

    @property
    def _relabelled(self) -> int:
        """The place of that ring."""
        return 1 + list(self._shares).index(HINDSIGHT)

    def add_relabelled(self, reach: Reach, new: Relabelled | None) -> None:
        """Once goals turn out not to end episodes, what was relabelled as if they did is forgotten."""
        if self.reach.ends and not reach.ends:
            self.all[self._relabelled] = self._another_ring(None)
        self.reach = self.reach.joined(reach)
        if new is None or reach.ends != self.reach.ends:
            return
        is_start = np.append(True, new.kind[:-1] != CONTINUES)
        back = np.where(is_start, np.where(new.age == 0, FIRST, UNKNOWN), 1)
        self.all[self._relabelled].append(
            Entries(new.observation, np.packbits(new.mask, 1), new.action, new.reward, new.kind, back)
        )

    def add(self, experience: Experience, rows: slice) -> None:
        """Takes a job of the lane that has these rows. An entry at which it paused comes again with the next job."""
        normal = self.all[0]
        role = self._role
        kept = experience.kind != PAUSED
        self.decisions += int(experience.decided.sum())
        starts, lengths, _ = experience.stretches()
        lasts = starts + lengths - 1
        own_rows = rows.start + experience.row[starts]
        recalled = experience.recalls[starts] >= 0
        lives = np.where(recalled[:, None], self._lives[own_rows], -1)
        returns = np.where(recalled, self._returns[own_rows], 0) + np.add.reduceat(
            experience.reward, starts, dtype=float
        )

        numbers = normal.total + kept.cumsum() - 1
        back = np.ones(len(kept), np.int64)
        back[starts] = np.where(lives[:, _TAIL] < 0, FIRST, numbers[starts] - lives[:, _TAIL])
        lives[:, _TAIL] = np.where(kept[starts], numbers[lasts], lives[:, _TAIL])
        new = experience.select(kept)
        actions = role.actions
        seen = new.observation[:, : role.observations.width]
        mask = np.packbits(new.mask[:, : actions.options], 1)
        chosen = np.hstack([new.action[:, : actions.width], new.note[:, : self._notes]])
        normal.append(Entries(seen, mask, chosen, new.reward, new.kind, back[kept]))

        ended = kept[lasts]
        if self._successes is not None:
            runs = np.arange(len(starts)).repeat(lengths)
            self._keep_rewarded(numbers[kept], back[kept], runs[kept], lives)
            for last, total in zip(lives[ended, _TAIL].tolist(), returns[ended].tolist(), strict=True):
                if self._is_success(last, total):
                    self._keep(np.full(3, -1), last, self._settings.success_window or normal.capacity)
        self.forget_lives(rows)
        self._lives[own_rows[~ended]] = lives[~ended]
        self._returns[own_rows[~ended]] = returns[~ended]

    def forget_lives(self, rows: slice) -> None:
        """What these rows do next is not linked to what they have done."""
        self._lives[rows] = -1
        self._returns[rows] = 0

    def _keep_rewarded(self, numbers: np.ndarray, back: np.ndarray, runs: np.ndarray, lives: np.ndarray) -> None:
        """A rewarded step is kept once what followed it is known, which may be a job later."""
        normal = self.all[0]
        threshold = self._settings.success_reward
        if threshold is None:
            return
        follows = (back > 0) & (numbers - back >= normal.oldest) & (normal.column("reward", numbers - back) > threshold)
        ends = (
            (numbers >= normal.oldest)
            & (normal.column("kind", numbers) == TERMINAL)
            & (normal.column("reward", numbers) > threshold)
        )
        for index in np.flatnonzero(follows | ends).tolist():
            window = self._settings.success_window or USUAL_WINDOW
            self._keep(lives[runs[index]], int(numbers[index]), window, is_step=bool(ends[index]))

    def _is_success(self, last: int, total: float) -> bool:
        normal = self.all[0]
        threshold = self._settings.success_return
        if last < normal.oldest:
            return False
        if threshold is not None and total > threshold:
            return True
        if self._judge is None:
            return False
        entries = normal.take(normal.life(last))
        decided = entries.kind != SEEN
        role = self._role
        observations = role.observations.read(entries.observation)
        actions = entries.action[decided]
        try:
            return bool(
                self._judge(
                    observations, role.actions.decode_batch(actions), entries.reward[decided], bool(decided[-1])
                )
            )
        except Exception as error:
            raise InputError(f"success_function failed on an episode: {type(error).__name__}: {error}") from error

    def _keep(self, life: np.ndarray, last: int, window: int, is_step: bool = True) -> None:
        """Copies the steps up to `last`, and the frames that their stacks need, unless the life's have been already.

        `last` is one of those steps if it ended the life and `is_step`. Otherwise it is what the agent saw next.
        """
        normal, successes, *_ = self.all
        is_step = is_step and normal.column("kind", np.array(last)) == TERMINAL
        numbers = normal.life(last, int(life[_COPIED]), window + normal.frames - is_step)
        entries = normal.take(numbers)
        if entries.back[0] != FIRST:
            joins = numbers[0] - entries.back[0] == life[_COPIED] and life[_COPY] >= successes.oldest
            entries.back[0] = successes.total - life[_COPY] if joins else UNKNOWN
        entries.back[1:] = 1
        if entries.kind[-1] == TERMINAL and not is_step:
            entries.kind[-1] = SEEN
        successes.append(entries)
        life[_COPIED] = last
        life[_COPY] = successes.total - 1

    def observations(self, count: int, seed: int) -> np.ndarray:
        """A sample of the [count, inputs] that the network was shown."""
        normal = self.all[0]
        return self._blueprint.read(normal.stacks(normal.draw(count, seed)))

    def sample(self, count: int, seed: int, returns: Returns, progress: float) -> Batch:
        """The normal ring tops up what the others are short of. `progress` through the run is from 0 to 1."""
        key = seed >> 1  # so that the next ones are 64-bit numbers too
        blueprint = self._blueprint
        counts = [count]
        for share, memory in zip(self._shares.values(), self.all[1:], strict=True):
            counts.append(min(round(share * counts[0]), len(memory)))
            counts[0] -= counts[-1]
        slots = [memory.draw(n, key + index) for index, (memory, n) in enumerate(zip(self.all, counts, strict=True))]
        drawn = [(memory, own) for memory, own in zip(self.all, slots, strict=True) if len(own)]
        parts = [memory.transitions(own, returns) for memory, own in drawn]
        weight = np.concatenate([self.weights(memory, own, progress) for memory, own in drawn])
        joined = Transitions(*map(np.concatenate, zip(*parts, strict=True))) if len(parts) > 1 else parts[0]
        shown = joined._replace(
            observation=blueprint.read(joined.observation),
            next_observation=blueprint.read(joined.next_observation),
            next_mask=blueprint.legal(joined.next_mask),
        )
        return Batch(*shown, weight, slots)

    def weights(self, memory: Ring, slots: np.ndarray, progress: float) -> np.ndarray:
        """They undo the bias of priorities."""
        if not self._settings.priority:
            return np.ones(len(slots), np.float32)
        exponent = self._settings.importance + (1 - self._settings.importance) * progress
        priorities = memory.priorities(slots)
        return power(priorities.min() / priorities, exponent).astype(np.float32)

    def priorities(self, errors: np.ndarray) -> np.ndarray:
        return power(np.abs(np.nan_to_num(errors)).clip(max=1e6) + LEAST_ERROR, self._settings.priority)

    def prioritise(self, batch: Batch, errors: np.ndarray) -> None:
        """With the setting `priority`, a batch's transitions are drawn from now on by the size of these errors."""
        if not self._settings.priority:
            return
        parts = np.split(self.priorities(errors), np.cumsum([len(own) for own in batch.slots[:-1]], dtype=int))
        for memory, slots, own in zip(self.all, batch.slots, parts, strict=False):
            memory.prioritise(slots, own)
