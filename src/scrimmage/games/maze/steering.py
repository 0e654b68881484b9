"""The shield for robots that turn: a robot sets the tolls of its route and its weight, and manoeuvres do the rest."""

import numpy as np

from scrimmage.core.errors import InputError
from scrimmage.core.spaces import Box
from scrimmage.core.spec import Role
from scrimmage.games.maze import manoeuvres
from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.routes import Guide, Routes, Tolls, usual_refresh
from scrimmage.kernels.elementary import exp_of

MOST_ACTION = 4.0
# Those of an action of 0, which are about bot:flow's. An action is the logarithm of a factor on them.
TOLLS = Tolls(against_lane=0.1, oncoming=0.3, oncoming_narrow=0.1, crowding=0.03, delay=0.3, standing=0.5)


class Steering:
    """A robot sees how crowded the map is, and its own `claims`. Its action is its tolls, and then a bonus."""

    role = Role(Box((4,), "float32"), Box((len(TOLLS) + 1,), "float32"))

    def routes(self, fleet: Fleet) -> Routes:
        return Routes.of(fleet, Guide(TOLLS, usual_refresh(fleet.grid), horizon=64, faces=True))

    def show(self, fleet: Fleet, observation: np.ndarray, mask: np.ndarray) -> None:
        observation[:, 0] = 4 * len(fleet.at) / len(fleet.grid.free) - 1.5
        observation[:, 1:] = manoeuvres.claims(fleet, self.routes(fleet))
        observation[:, -1] /= 1 + observation[:, -1]

    def moves(self, fleet: Fleet, actions: np.ndarray) -> np.ndarray:
        routes = self.routes(fleet)
        actions = actions.clip(-MOST_ACTION, MOST_ACTION).astype(float)
        routes.set_tolls(np.array(TOLLS) * exp_of(actions[:, :-1]))
        return manoeuvres.step(fleet, routes, actions[:, -1])

    def actions(self, fleet: Fleet, moves: np.ndarray) -> np.ndarray:
        raise InputError("A bot cannot steer robots that turn through the shield. Set env_args.shield=false.")
