"""What DQN asks of a network in training."""

from abc import abstractmethod
from typing import Any, NamedTuple

from scrimmage.algorithms.parts.memories import Batch
from scrimmage.core.blob import Arrays
from scrimmage.nets.trainee import Trainee

STATISTICS = ("td", "q")


class Loss(NamedTuple):
    double: bool
    huber: float  # infinite for squared errors


class Learner(Trainee):
    @abstractmethod
    def aim_at(self, weights: Arrays) -> None:
        """Takes the target network's weights. Until then, the learner is its own target."""

    @abstractmethod
    def gradient(self, batch: Batch, loss: Loss) -> tuple[Any, Any, Any]:
        """The flat gradient of the mean loss, its STATISTICS, and each transition's error. All stay on the device."""
