"""Imitation jobs: a lane plays as usual, while an expert says what it would have done."""

from typing import Annotated

import numpy as np

from scrimmage.core.blob import Blob
from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Choice, Context, Turn
from scrimmage.core.seeds import stream
from scrimmage.core.settings import Settings
from scrimmage.core.typed import about
from scrimmage.rollout.driver import Driver, ask

IMITATE = "imitate"
_GOLDEN = 0.6180339887498949  # its multiples spread evenly over the unit interval


class ImitationSettings(Settings):
    expert: Annotated[str, about("A bot, or an agent without memory, to imitate.")] | None = None
    imitation: Annotated[float, about("Share of the jobs that imitate the expert, at first.", ge=0, le=1)] = 0.5
    imitation_steps: (
        Annotated[int, about("Steps over which that share falls to zero. auto: it stays.", ge=1)] | None
    ) = None
    expert_plays: Annotated[
        float, about("Share of those jobs that the expert plays; in the rest it labels the learner's play.", ge=0, le=1)
    ] = 0.5

    @property
    def is_taught(self) -> bool:
        return bool(self.expert)

    def imitating(self, steps: int, number: int, lanes: int) -> int:
        """How many lanes imitate in the `number`-th plan. On average, that is the share exactly."""
        if not self.expert:
            return 0
        share = self.imitation * (max(1 - steps / self.imitation_steps, 0) if self.imitation_steps else 1)
        return int(share * lanes + number * _GOLDEN % 1)


def find_expert(settings: ImitationSettings, context: Context) -> Blob | None:
    if not settings.expert:
        settings.refuse_unused("no expert is named", "imitation", "imitation_steps", "expert_plays")
        return None
    expert = context.agent(settings.expert)
    if "bot" not in expert.meta and context.policy(expert).memory_size:
        raise InputError(f"The expert {settings.expert} has a memory or stacked frames, so it cannot join in midway.")
    return expert


class Teacher:
    """Of one job."""

    def __init__(self, settings: ImitationSettings, context: Context, expert: Blob, seed: int, driver: Driver) -> None:
        self.expert = context.policy(expert)
        self._spec = context.spec
        self._driver = driver
        self.plays = stream(seed, IMITATE).random() < settings.expert_plays

    def teach(self, rows: np.ndarray, turn: Turn, choice: Choice) -> tuple[Turn, Choice, np.ndarray]:
        """The turn and the choice as they are recorded, and the lesson. Whatever the expert does counts as legal."""
        spec = self._spec
        mask = turn.mask.copy()
        lesson = np.zeros((len(rows), 1 + spec.action_width), np.float32)
        label = ask(self.expert, self._driver.world, rows, turn._replace(memory=turn.memory[:, :0])).action
        lesson[:, 0] = 1
        lesson[:, 1 : 1 + label.shape[1]] = label
        for index, role in enumerate(spec.roles):
            own = np.flatnonzero(spec.seat_roles[turn.seat] == index)
            mask[own[:, None], role.actions.chosen(label[own])] = True
        return turn._replace(mask=mask), choice._replace(action=label) if self.plays else choice, lesson
