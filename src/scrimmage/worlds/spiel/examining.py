"""What an OpenSpiel game is like: from its type, and from a few random games."""

from typing import Any

from scrimmage.core.seeds import derive
from scrimmage.core.spaces import Box, Group, discrete
from scrimmage.core.spec import HIDES, NOT_IN_TURNS, Role, Rules, Seat, Spec
from scrimmage.worlds.spiel.states import OVER, SIMULTANEOUS, Eyes, name_of, settle

TRIALS, MOST_TRIED = 8, 500  # random games that show what a game is like, and moves in each
EFFORT = 0.15
MOST_ENDINGS, MOST_DEEP = 600_000, 200  # of a game whose whole tree is listed
ESTIMATES = 512

_specs: dict[str, Spec] = {}


def spec_of(game: Any) -> Spec:
    if (name := name_of(game)) not in _specs:
        _specs[name] = _examine(game)
    return _specs[name]


def _examine(game: Any) -> Spec:
    import pyspiel

    kinds = pyspiel.GameType
    kind = game.get_type()
    eyes = Eyes(game)
    players = range(game.num_players())
    options = game.num_distinct_actions()
    seen = Group(
        "Dict", ("action_mask", "observation"), (Box((options,), "int8", (0,), (1,)), Box(eyes.shape, "float32"))
    )
    role = Role(seen, discrete(options))
    _ = role.observations, role.actions  # building the layouts checks their sizes

    hidden = kind.information != kinds.Information.PERFECT_INFORMATION
    lengths = []
    returns = []
    views = set()
    for trial in range(TRIALS):
        state = game.new_initial_state()
        for length in range(MOST_TRIED):
            if (player := settle(state, trial)) == OVER:
                break
            if length < 8:
                views.add(len({eyes.look(state, own) or eyes.tensor.tobytes() for own in players}))
            legal = [state.legal_actions(own) or [0] for own in (players if player == SIMULTANEOUS else [player])]
            moves = [own[derive(trial, length, index) % len(own)] for index, own in enumerate(legal)]
            state.apply_actions(moves) if player == SIMULTANEOUS else state.apply_action(*moves)
        lengths.append(length)
        returns += state.returns()

    turn_based = kind.dynamics == kinds.Dynamics.SEQUENTIAL
    reasons = {
        NOT_IN_TURNS: not turn_based,
        HIDES: hidden,
        "it draws its own chance, so a copy would know the future": kind.chance_mode
        == kinds.ChanceMode.SAMPLED_STOCHASTIC,
    }
    unsearchable = next((reason for reason, applies in reasons.items() if applies), "")
    limit = max(abs(game.min_utility()), abs(game.max_utility()))
    is_win_or_loss = kind.reward_model == kinds.RewardModel.TERMINAL and limit <= 3 * len(players)
    same_view = len(players) > 1 and views == {1}
    rules = Rules(
        length=max(sum(lengths) / TRIALS, 1),
        effort=EFFORT,
        chance=kind.chance_mode != kinds.ChanceMode.DETERMINISTIC,
        stakes=(limit if is_win_or_loss else max(map(abs, returns))) or 1.0,
        win=game.max_utility() if is_win_or_loss else None,
        zero_sum=kind.utility == kinds.Utility.ZERO_SUM,
    )
    # Seats that are shown the same get a role each, and so a network each: one could not tell whose turn it is.
    return Spec(
        (role,) * (len(players) if same_view else 1),
        tuple(Seat(f"player_{own}", "player", own * same_view) for own in players),
        turn_based=turn_based,
        competitive=len(players) > 1 and kind.utility != kinds.Utility.IDENTICAL,
        hidden=hidden and turn_based,
        solvable=kind.chance_mode != kinds.ChanceMode.SAMPLED_STOCHASTIC and _is_small(game),
        time_limit=game.max_game_length(),
        usual_games=64,
        rules=None if unsearchable else rules,
        unsearchable=unsearchable,
    )


def _is_small(game: Any) -> bool:
    """By Knuth's estimate of a tree's size: the mean, over random paths, of the product of the branches passed."""
    total = 0
    for trial in range(ESTIMATES):
        state = game.new_initial_state()
        endings = 1
        while (
            not state.is_terminal() and total + endings <= ESTIMATES * MOST_ENDINGS and state.move_number() < MOST_DEEP
        ):
            moves = state.legal_actions()  # where moves are simultaneous, these stand for their combinations
            endings *= len(moves)
            state.apply_action(moves[derive(trial, state.move_number()) % len(moves)])
        total += endings
        if not state.is_terminal() or total > ESTIMATES * MOST_ENDINGS:
            return False
    return True
