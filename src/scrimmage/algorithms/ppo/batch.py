"""A round's experience in the form that one network learns from, and what a learner offers."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from scrimmage.algorithms.parts.experience import Experience
from scrimmage.nets.design import Blueprint
from scrimmage.nets.trainee import Trainee

STATISTICS = ("policy", "value", "entropy", "kl", "clipped", "valid", "invalid_moves", "imitation", "taught")
PLAYED = 7  # the first are summed over the decisions that the policy played, the rest over those that were taught


class Chunks(NamedTuple):
    """Runs, cut into pieces that an LSTM is unrolled over."""

    start: np.ndarray
    length: np.ndarray
    depth: np.ndarray  # how many chunks of its run come before it
    memory: np.ndarray  # the LSTM's state before it: the learner fills in all but those of depth 0


class Batch(NamedTuple):
    inputs: np.ndarray
    mask: np.ndarray
    action: np.ndarray  # the expert's, where it taught
    log_prob: np.ndarray
    taught: np.ndarray
    decided: np.ndarray
    chunks: Chunks | None

    def units(self) -> np.ndarray:
        """What minibatches are made of: decisions, or with an LSTM, the chunks that hold any."""
        return np.flatnonzero(self.decided[self.chunks.start] if self.chunks else self.decided)


class Loss(NamedTuple):
    clip: float
    entropy_weight: float
    value_weight: float
    imitation_weight: float = 0.0
    valid_weight: float = 0.0  # only the learner in PyTorch has this loss


class Learner(Trainee):
    @abstractmethod
    def take(self, batch: Batch) -> np.ndarray:
        """Takes the batch that the next gradients are about, and returns the critic's value of each entry."""

    @abstractmethod
    def aim(self, advantage: np.ndarray, target: np.ndarray, loss: Loss) -> None: ...

    @abstractmethod
    def gradient(self, units: np.ndarray) -> tuple[Any, Any]:
        """The flat gradient of the mean loss over some units, and their STATISTICS. Both stay on the device."""


def batch_of(experience: Experience, blueprint: Blueprint, bptt: int) -> Batch:
    inputs, chunks = experience.inputs(blueprint), None
    if blueprint.lstm:
        starts, lengths, memory = experience.runs(blueprint.memory_size)
        chunks = _chunks(starts, lengths, memory[:, blueprint.frame_memory :], bptt)
    inputs = np.hstack([inputs, experience.overview]) if blueprint.overview else inputs
    mask = blueprint.legal(experience.mask)
    return Batch(inputs, mask, experience.label, experience.log_prob, experience.taught, experience.decided, chunks)


def _chunks(starts: np.ndarray, lengths: np.ndarray, memory: np.ndarray, bptt: int) -> Chunks:
    counts = -(-lengths // bptt)
    run = np.arange(len(starts)).repeat(counts)
    depth = places(counts)
    return Chunks(starts[run] + depth * bptt, np.minimum(lengths[run] - depth * bptt, bptt), depth, memory[run])


def places(lengths: np.ndarray) -> np.ndarray:
    """For lengths 2 and 3: 0, 1, 0, 1, 2."""
    return np.asarray(np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths))
