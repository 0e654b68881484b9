"""AlphaZero's arithmetic, what it learns, and the agent that comes with it."""

import io

import boards
import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import TESTS, rows, train

import scrimmage
from scrimmage import InputError
from scrimmage.algorithms.alphazero import Targets, alphazero_loss
from scrimmage.api.planning import plan_of
from scrimmage.core.spaces import Box, discrete
from scrimmage.core.spec import Role
from scrimmage.data.ring import FIRST, Entries, Ring
from scrimmage.kernels.returns import CONTINUES, SEEN, TERMINAL
from scrimmage.nets.network import Outputs

SMALL = {"simulations": 4, "play_simulations": 50, "hidden": [32, 32], "envs": 32, "lanes": 1, "horizon": 4}
SMALL |= {"learning_starts": 64, "minibatch": 64, "updates_per_step": 0.25, "learning_rate": 0.01, "eval_every": 0}
POSITIONS = TESTS.parent.parent / "shared/data/connect4/positions.txt"


@given(st.integers(1, 9), st.integers(1, 6), st.integers(1, 3), st.booleans())
def test_the_gradient_is_autograds(count, options, values, bounded):
    generator = np.random.default_rng(count)
    mask = (generator.random((count, options)) < 0.6) | (np.arange(options) == 0)
    policy = generator.random((count, options)) * mask
    notes = np.hstack([generator.uniform(-1, 1, (count, values)), policy / policy.sum(1, keepdims=True)], dtype="f")
    outputs, nothing = generator.normal(0, 1, (count, options + values)).astype("f"), np.zeros(0, "f")
    found, _ = alphazero_loss(
        Targets(mask, notes, bounded, 0.5), np.arange(count), Outputs(outputs, nothing, nothing), 1.0
    )

    exact, (worth, wanted) = torch.tensor(outputs, requires_grad=True), torch.tensor(notes).split([values, options], 1)
    logits, guess = exact.split([options, values], 1)
    loss = -(wanted * logits.masked_fill(~torch.tensor(mask), -1e9).log_softmax(1)).sum()
    squashed = torch.nn.functional.binary_cross_entropy_with_logits(2 * guess, (1 + worth) / 2, reduction="sum")
    (loss + 0.5 * (squashed if bounded else 0.5 * (guess - worth).square().sum())).backward()
    np.testing.assert_allclose(found.actor, exact.grad, atol=1e-5)


@pytest.mark.parametrize(
    ("last", "expected"), [(TERMINAL, [1.1875, 1.375, 1.75]), (CONTINUES, [0.875, 0.75]), (SEEN, [0.75, 0.5])]
)
def test_a_values_target_is_its_lambda_return(last, expected):
    """With a lambda of a half, and rewards that are halved: target = (value + reward / 2 + the next target) / 2."""
    ring = Ring(Role(Box((1,), "float32"), discrete(2)), 10, 1, False, None, notes=2)
    action = np.array([[0, 0, 7], [0, 0.5, 8], [0, 0.5, 9]], "f")
    kind, back = np.array([CONTINUES, CONTINUES, last], np.uint8), np.array([FIRST, 1, 1])
    ring.append(Entries(np.zeros((3, 1)), np.full((3, 1), 128), action, np.array([2, 1, 6]), kind, back))
    mask, notes = ring.noted(np.arange(len(expected)), 0.5, 2.0)
    assert notes.tolist() == [[*pair] for pair in zip(expected, (7, 8, 9), strict=False)]
    assert mask[0].tolist() == [True, False]


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    return train("alphazero", SMALL, env=boards.Race, steps=3000, out=tmp_path_factory.mktemp("race") / "run")


def at(count):
    (game := boards.Race()).reset()
    for _ in range(count):
        game.step(1)
    return game


@pytest.mark.slow
def test_its_network_alone_learns_a_game_and_exports(raced):
    agent, winning = scrimmage.load(raced, simulations=0), [0, 1, 3, 4, 5, 7, 8, 9]
    seen = [at(count).last()[0] for count in range(10)]
    assert [agent.act(seen[count]) for count in winning] == [(10 - count) % 4 for count in winning]
    assert [value > 0 for value in agent.value(seen)] == [count in winning for count in range(10)]
    assert "without a search" in " ".join(scrimmage.export(raced, out="race.onnx").notes)
    given = {"observation": seen[3]["observation"][None], "mask": seen[3]["action_mask"][None] > 0}
    [action], _, [value] = onnxruntime.InferenceSession("race.onnx").run(None, given)
    assert (action, value) == (3, pytest.approx(agent.value(seen[3]), abs=1e-5))
    scrimmage.export(raced, out="race.safetensors")
    assert scrimmage.load("race.safetensors").value(at(0)) == 1  # which only a search can be sure of


@pytest.mark.slow
def test_it_says_when_it_has_to_do_without_its_search(raced):
    with pytest.warns(UserWarning, match=r"act\(env\)"):
        scrimmage.load(raced).act(at(0).last()[0])


@pytest.mark.slow
def test_each_of_three_players_gets_a_value_and_chance_is_learned():
    run = train("alphazero", SMALL, env=boards.Dice, env_args={"players": 3}, steps=2000, outcome_weight=0.9)
    (game := boards.Dice(3)).reset()
    agent = scrimmage.load(run, simulations=0)
    assert agent.act(game) == 3 and 0.3 < agent.value(game) < 0.8  # it wins 9 of 13, which is a return of 0.54


@pytest.mark.slow
def test_an_experts_moves_are_learned():
    run = train("alphazero", SMALL, env=boards.Race, steps=600, expert=boards.Timid, imitation=1, expert_plays=0)
    assert scrimmage.load(run, simulations=0).act(at(8)) == 1 and rows(run)[-1]["train/imitation"] == 1


def test_a_longer_game_gets_a_longer_run_and_seats_that_see_the_same_get_a_network_each():
    class Alike(boards.Race):
        def observe(self, agent):
            return super().observe("player_0")

    short, long = (plan_of("alphazero", {"env": env}).chosen for env in (Alike, "open_spiel/othello"))
    assert short["steps"] < 50_000 < 1_000_000 < long["steps"]
    assert (short["policies"], long["policies"]) == ("agent", "shared")
    assert plan_of("alphazero", {"env": Alike, "steps": 7}).chosen["policies"] == "agent"
    assert plan_of("alphazero", {"env": Alike, "policies": "shared"}).chosen["policies"] == "shared"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"opponent": "league"}, "no opponent=league"),
        ({"only_actions": [1]}, "every legal move"),
        ({"frames": 2}, "at most 1"),
        ({"champion_seeds": 30}, "newest agent counts as its best"),
    ],
)
def test_what_does_not_go_with_it(settings, message):
    with pytest.raises(InputError, match=message):
        train("alphazero", settings, env="builtin:connect4")


def test_the_bundled_agent_does_not_lose_to_a_beginner(monkeypatch):
    for seed in range(3):
        monkeypatch.setattr("sys.stdin", io.StringIO("3\n5\n4\n2\n"))
        assert scrimmage.play("builtin:connect4", seed=seed).result != "win"


if POSITIONS.exists():

    @pytest.mark.slow
    def test_the_bundled_agent_seldom_errs_in_solved_positions():
        import yardsticks

        assert yardsticks.mistakes(scrimmage.load("builtin:connect4"), POSITIONS, every=10)["score"] < 0.03
