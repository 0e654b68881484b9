"""OpenSpiel's games as worlds, and exploitability beside OpenSpiel's own."""

import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy as policies
from support import cli_json, rows, train

import scrimmage
from scrimmage import InputError
from scrimmage.api.planning import plan_of
from scrimmage.api.players import open_context
from scrimmage.core.blob import Blob
from scrimmage.nets.random import RandomPolicy
from scrimmage.recipes import files
from scrimmage.recipes.catalogue import world_maker
from scrimmage.rollout.driver import Driver

BRIEF = {"steps": 256, "envs": 8, "lanes": 2, "horizon": 8, "hidden": [8], "minibatch": 32, "learning_rate": 0.03}
GAMES = "othello", "backgammon", "leduc_poker", "goofspiel(num_cards=4)", "kuhn_poker(players=3)", "cliff_walking"


def started(name, games=3):
    world = world_maker(f"open_spiel/{name}", {})(games)
    driver = Driver(world, world.spec, [RandomPolicy(world.spec)], 10**4)
    driver.deal(np.arange(games), np.array([[seed, 0, 0] for seed in range(games)]), 0)
    return world, driver


@pytest.mark.parametrize("name", [*GAMES, "negotiation", "phantom_ttt", "matrix_mp"])
def test_a_world_shows_what_open_spiel_does_and_goes_on_from_its_carry(name):
    world, driver = started(name, 1)
    view, state, returns = world.view, world._states[0], 0
    recalls = world.game.get_type().provides_information_state_tensor
    assert [seat.name for seat in world.spec.seats] == [f"player_{own}" for own in range(state.num_players())]
    while not view.over[0]:
        for seat in np.flatnonzero(view.acting).tolist():
            seen = world.spec.role(seat).observations.read_one(view.observation[seat])
            tensor = state.information_state_tensor(seat) if recalls else state.observation_tensor(seat)
            assert seen["observation"].ravel().tolist() == tensor
            assert np.flatnonzero(seen["action_mask"]).tolist() == state.legal_actions(seat)
        twin = type(world)(world.game, 1)
        twin.check(world.save())
        driver.step()
        twin.step(driver.actions)
        assert twin.save()[0].name == world.save()[0].name and (twin.view.reward == view.reward).all()
        returns += view.reward
    assert state.is_terminal() and returns.tolist() == pytest.approx(state.returns())


def test_chance_has_its_probabilities():
    world, _ = started("kuhn_poker", 1800)
    deals = np.unique([state.history() for state in world._states], axis=0, return_counts=True)[1]
    assert len(deals) == 6 and np.abs(deals - 300).max() < 60


@pytest.mark.parametrize("move", [0, 99, -1])
def test_a_forged_history_is_refused(move):
    world, driver = started("othello")
    driver.step()
    saved = world.save()[0].arrays()
    with pytest.raises(ValueError, match="illegal"):
        world.check((Blob.of(saved | {"moves": saved["moves"] * 0 + move}),))


@pytest.mark.parametrize(
    "words",
    [
        ["env=open_spiel/hex(board_size=3)"],
        ["env=open_spiel/hex( board_size = 3 )"],
        ["env=open_spiel/hex", "env_args.board_size=3", "env_args.swap=false"],
    ],
)
def test_parameters_go_in_the_name_or_in_env_args(words):
    assert "Discrete(9)" in cli_json("check", words[0], *words[1:])["spaces"][0]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("otello", "Did you mean othello"),
        ("hex(boardsize=3)", "Did you mean board_size"),
        ("hex(board_size=3", "Write an OpenSpiel game as"),
        ("hex(board_size=big)", "must be like 11"),
        ("kuhn_poker(players=99)", "OpenSpiel cannot make"),
        ("efg_game(filename=/etc/passwd)", "would read a file"),
        ("misere(game=efg_game(filename=x))", "would read a file"),
        ("mfg_garnet", "mean-field"),
        ("coin_game", "no tensor"),
    ],
)
def test_a_game_that_cannot_be_made_is_named(name, message):
    with pytest.raises(InputError, match=message):
        scrimmage.check(f"open_spiel/{name}")


def by_open_spiel(agent, name, sample):
    """Its own figure, for the policy that the agent shows through the public API."""
    game = pyspiel.load_game(name)
    table = policies.TabularPolicy(game)
    for state in table.states:
        agent.reset()
        past = game.new_initial_state()
        for move in state.history():  # for its memory
            if past.current_player() == state.current_player():
                agent.act(past)
            past.apply_action(move)
        shares = agent.probabilities(state).astype(float)
        wanted = shares / shares.sum() if sample else np.arange(len(shares)) == agent.act(state)
        table.policy_for_key(state.information_state_string())[:] = wanted
    return pyspiel.nash_conv(game, policies.python_policy_to_pyspiel_policy(table)) / game.num_players()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [("leduc_poker", {}), ("kuhn_poker(players=3)", {"acting": "greedy"}), ("kuhn_poker", {"lstm": 4, "frames": 2})],
)
def test_exploitability_is_open_spiels_and_is_the_runs_score(name, settings):
    run = train("equilibrium", BRIEF | settings, env=f"open_spiel/{name}", steps=640, eval_every=320)
    found = scrimmage.exploit(run)
    assert found.exact and found.exploitability == pytest.approx(
        by_open_spiel(scrimmage.load(run), name, run.best["samples"]), abs=1e-5
    )
    curve = [row["eval/exploitability"] for row in rows(run) if "eval/return" in row]
    assert run.best["score"] == -found.exploitability == -min(curve)


@pytest.mark.parametrize(("name", "expected"), [("kuhn_poker", 11 / 24), ("matrix_rps", 0), ("matrix_pd", 1.5)])
def test_what_uniform_play_loses(name, expected):
    assert scrimmage.exploit("bot:random", env=f"open_spiel/{name}").exploitability == pytest.approx(expected)


@pytest.mark.slow
def test_equilibrium_learns_to_bluff_and_the_report_draws_it():
    run = train(
        "equilibrium",
        env="open_spiel/kuhn_poker",
        steps=300_000,
        envs=256,
        horizon=2,
        minibatch=128,
        hidden=[32, 32],
        magnet=1,
        learning_rate=2e-3,
    )
    assert cli_json("exploit", run.path)["exploitability"] < 0.06  # uniform play has 0.46
    scrimmage.report(run, out="report.html", pictures=False)
    assert "Exploitability" in open("report.html").read()  # noqa: SIM115


@pytest.mark.slow
def test_plain_self_play_does_not_settle_on_one_throw():
    agent = scrimmage.load(train("ppo", env="classic/rps-v2", steps=30_000, eval_episodes=2))
    assert agent.samples and agent.probabilities([0, 1, 2, 3]).max() < 0.5


@pytest.mark.slow
def test_a_trained_response_gives_a_lower_bound():
    found = scrimmage.exploit(
        lambda _: 0, env="classic/rps-v2", steps=8000, envs=16, episodes=20, workers=0, quiet=True
    )
    assert (found.exact, found.exploitability) == (False, 15) and found.low <= 15 <= found.high


@pytest.mark.parametrize(("env", "most"), [("open_spiel/kuhn_poker", 0), ("open_spiel/othello", 4)])
def test_random_openings_do_not_decide_a_hand(env, most):
    with open_context([], {"env": env}) as (context, _):
        assert files.parse(plan_of("ppo", {"env": env}).chosen).openings(context.spec, np.arange(99)).max() == most
