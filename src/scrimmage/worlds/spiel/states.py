"""Reading an OpenSpiel state, and drawing its chance."""

from typing import Any

import numpy as np

from scrimmage.core.errors import InputError
from scrimmage.core.seeds import derive

CHANCE, SIMULTANEOUS, OVER = -1, -2, -4  # what OpenSpiel gives for the player to move


def name_of(game: Any) -> str:
    """What tells it from any other."""
    return f"{game} {game.num_players()} {game.num_distinct_actions()}"


def settle(state: Any, key: int) -> int:
    """Lets chance act, until a player has to or the game is over. Returns the player."""
    while (player := state.current_player()) == CHANCE:
        left = derive(key, state.move_number()) / 2**63
        for outcome, probability in state.chance_outcomes():  # noqa: B007
            if (left := left - probability) < 0:
                break
        state.apply_action(outcome)
    return int(player)


class Eyes:
    """What a player may know, as a row of numbers: the information state's tensor, or else the observation's."""

    def __init__(self, game: Any) -> None:
        import pyspiel
        from open_spiel.python.observation import INFO_STATE_OBS_TYPE, make_observation

        kind = game.get_type()
        self.recalls = kind.provides_information_state_tensor
        if kind.dynamics == pyspiel.GameType.Dynamics.MEAN_FIELD:
            raise InputError(f"OpenSpiel's {kind.short_name} is a mean-field game, which has no players to train.")
        if not self.recalls and not kind.provides_observation_tensor:
            raise InputError(f"OpenSpiel's {kind.short_name} gives its players no tensor to observe.")
        self.shape = tuple(game.information_state_tensor_shape() if self.recalls else game.observation_tensor_shape())
        observer = make_observation(game, INFO_STATE_OBS_TYPE if self.recalls else None)
        self.look = getattr(observer, "_observation", observer).set_from  # (state, player), into `tensor`
        self.tensor = observer.tensor


def known(state: Any, seat: int, kind: Any) -> str:
    """What a seat knows, as text, where the game has that."""
    if kind.provides_information_state_string:
        return str(state.information_state_string(seat))
    return str(state.observation_string(seat)) if kind.provides_observation_string else ""


def show(eyes: Eyes, asked: list[tuple[int, Any, int]], observation: np.ndarray, mask: np.ndarray) -> list[int]:
    """For each row, state and seat: writes what that seat sees. Returns the rows that have a legal move."""
    options = mask.shape[1]
    tensors = observation[:, options:]
    look = eyes.look
    tensor = eyes.tensor
    rows = []
    counts = []
    moves = []
    for row, state, seat in asked:
        if legal := state.legal_actions(seat):
            look(state, seat)
            tensors[row] = tensor
            rows.append(row)
            counts.append(len(legal))
            moves += legal
    mask[rows] = False
    mask[np.array(rows, int).repeat(counts), moves] = True
    observation[rows, :options] = mask[rows]
    return rows
