"""A running average of a policy's weights, for games in which a good player has to mix.

Self-play circles round an equilibrium, so the average lies far nearer to that than any one version does. A pull toward
the average, as in magnetic mirror descent (Sokota et al., 2023), narrows the circles.
"""

from typing import Any

import numpy as np

from scrimmage.core.blob import Arrays, Blob
from scrimmage.core.protocols import State
from scrimmage.core.state import Stored
from scrimmage.nets.distributions import ActionDistribution
from scrimmage.nets.network import Network, Start, make_network

MOST_STRAYED = 10.0


class AverageState(Stored):
    weights: Blob
    rounds: int = 0


class Average:
    def __init__(self, network: Network, start: Start, trailing: float) -> None:
        """It trails the network by about that share of the rounds so far. A fork begins a new one."""
        saved = AverageState(Blob.of(network.weights()))
        if start.state.get("progress") and "average" in start.state:
            saved = AverageState.load(start.state["average"])
        self._network = network
        self._copy = make_network(start._replace(state={"weights": saved.weights.arrays()}))
        self._rounds = saved.rounds
        self._trailing = trailing

    def follow(self) -> None:
        """After each round."""
        self._rounds += 1
        self._copy.approach(self._network, min(1 / (self._trailing * self._rounds), 1.0))

    def strayed(self, prepared: Any, mask: np.ndarray, action: np.ndarray, log_prob: np.ndarray) -> np.ndarray:
        """The log of how much likelier each action was than under the average. Its mean is their divergence."""
        choices = self._copy.blueprint.role.actions.choices
        slow = ActionDistribution(choices, self._copy.all_outputs(prepared), self.weights()["log_std"], mask, action)
        return np.clip(log_prob - slow.log_prob, -MOST_STRAYED, MOST_STRAYED).astype(np.float32)

    def weights(self) -> Arrays:
        return self._copy.weights()

    def state(self) -> State:
        return {"average": AverageState(Blob.of(self.weights()), self._rounds).save()}
