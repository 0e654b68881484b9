"""DQN's arithmetic, what it learns, and how it explores."""

import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import tiny
import tiny_zoo
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from support import TINY, cli, rows, train
from test_kernels import blueprint, f32, flat_gradient, random_mask, random_weights

import scrimmage
from scrimmage import InputError
from scrimmage.algorithms.dqn import DqnLearner, DqnSettings
from scrimmage.core.blob import under
from scrimmage.core.protocols import Choice, Turn
from scrimmage.core.spaces import discrete
from scrimmage.data.replay import Batch, ReplayBuffer
from scrimmage.engine.folder import RunFolder
from scrimmage.nets import inputs
from scrimmage.nets.design import design_of
from scrimmage.nets.dueling import dueling
from scrimmage.nets.mlp import MlpActor
from scrimmage.nets.network import CompiledNetwork, Start
from scrimmage.parts import QValues, TorchTrainee
from scrimmage.recipes import agents, files
from scrimmage.rollout.exploration import Exploration, Exploring
from scrimmage.worlds.adapter import role_of


def learner_of(plan, weights, target=None, **settings):
    settings = DqnSettings(target_every=1 if target else 0, **settings)
    replay = ReplayBuffer(settings, plan, 1, {}, None)
    learner = DqnLearner(settings, Start(plan, {"weights": weights}, 0, "cpu", None), replay)
    if target:
        learner.target_network.load(target)
    return learner


def gradient_of(learner, batch):
    """With the STATISTICS and the errors."""
    network, errors = learner.network, np.empty(len(batch.reward), np.float32)
    data = batch, learner.target(batch), errors
    gradient, statistics = network.gradient(
        network.prepare(batch.observation), np.arange(len(errors)), learner.loss, data
    )
    return network.to_array(gradient), statistics, errors


def slow_gradient(network, target, batch, double, huber):
    """The same, by PyTorch's autograd."""
    choices = network.blueprint.role.actions.choices.tolist()
    seen, action, reward, discount, later, mask, weight = map(torch.tensor, batch[:-1])

    def q_of(outputs, action):
        value, advantages = dueling(outputs, choices)
        return value + sum(own.gather(1, action[:, [head]].long())[:, 0] for head, own in enumerate(advantages))

    picker = (network.module if double else target)(later)[0][:, : sum(choices)].masked_fill(~mask, -torch.inf)
    best = torch.stack([head.argmax(1) for head in picker.split(choices, 1)], 1)
    q = q_of(network.module(seen)[0], action)
    error = q - (reward + discount * q_of(target(later)[0], best)).detach()
    loss = (weight * torch.nn.functional.huber_loss(error, 0 * error.detach(), "none", huber or 1e9)).mean()
    return flat_gradient(loss, network), [loss.item(), q.mean().item()], error.detach().numpy()


def check_gradients(plan, rows, double, huber, has_target, device="cpu"):
    generator, choices = np.random.default_rng(rows), plan.role.actions.choices
    weights = random_weights(plan, generator)
    target = random_weights(plan, generator) if has_target else weights
    stack, later = f32(generator.normal(0, 3, (2, rows, plan.actor_width)))
    mask, action = random_mask(generator, rows, choices), f32(generator.integers(choices, size=(rows, len(choices))))
    reward, discount, weight = f32(
        [generator.normal(0, 2, rows), generator.choice([0, 0.9], rows), generator.random(rows)]
    )
    batch = Batch(stack, action, reward, discount, later, mask, weight, [])

    def in_pytorch(own, device="cpu"):
        return TorchTrainee(Start(plan, {"weights": own}, 0, device, None))

    expected = slow_gradient(in_pytorch(weights), in_pytorch(target).module, batch, double, huber)
    compiled, other = (learner_of(plan, weights, has_target and target, double=double, huber=huber) for _ in range(2))
    other.network = in_pytorch(weights, device)
    other.target_network = in_pytorch(target, device) if has_target else other.network
    for learner in (compiled, other):
        for found, wanted in zip(gradient_of(learner, batch), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=5e-5)


plans = st.builds(
    blueprint,
    st.integers(1, 21),
    st.lists(st.integers(1, 37), max_size=2),
    st.sampled_from(["tanh", "relu"]),
    st.lists(st.integers(1, 6), min_size=1, max_size=3),
)


@given(plans, st.sampled_from(["values", "dueling"]), st.integers(1, 600), st.booleans(), st.booleans(), st.booleans())
def test_the_gradient_on_both_kinds_of_network_is_autograds(plan, head, rows, double, huber, has_target):
    check_gradients(replace(plan, head=head), rows, double, float(huber), has_target)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_agrees_with_the_compiled_learner():
    check_gradients(replace(blueprint(9, [32], choices=(4,)), head="dueling"), 300, True, 1.0, True, "cuda")


@pytest.mark.parametrize("kind", [CompiledNetwork, TorchTrainee])
def test_weight_decay_shrinks_all_but_the_normaliser(kind):
    plan = replace(blueprint(3, [4]), head="dueling")
    weights = random_weights(plan, np.random.default_rng(0))
    (learner := kind(Start(plan, {"weights": weights}, 0, "cpu", None))).shrink(0.5)
    assert all(
        (own == weights[name] / (1 if name == "normaliser" else 2)).all() for name, own in learner.weights().items()
    )


def test_the_dueling_head_and_the_loss_by_hand():
    outputs, actions, choices = f32([[1, 5, 6, 10]] * 2), f32([[0], [1]]), np.array([3])
    assert QValues(choices, outputs).of(actions)[0] == pytest.approx([10 + 1 - 4, 10 + 5 - 4])
    assert QValues(choices, outputs[:, :3]).of(actions)[0].tolist() == [1, 5]
    plan = replace(blueprint(1, []), head="values")
    for huber, losses in ((1, [0.125, 2.5]), (0, [0.125, 4.5])):
        learner = learner_of(plan, random_weights(plan, np.random.default_rng(0)), huber=huber)
        assert learner.td_loss(np.array([0.5, -3.0]))[0].tolist() == losses


@pytest.mark.parametrize(("double", "target"), [(True, 1 + 0.5 * 3), (False, 1 + 0.5 * 7)])
def test_double_q_picks_with_the_learner_and_values_with_the_target(double, target):
    def biases(*values):
        empty = {"log_std": f32([]), "normaliser": f32([[0], [1]]), "actor.0.weight": np.zeros((3, 1), np.float32)}
        return empty | {"actor.0.bias": f32(values)}

    plan = replace(blueprint(1, [], choices=(3,)), head="values")
    learner = learner_of(plan, biases(2, 0, 9), biases(3, 7, 50), double=double)
    seen, mask = f32([[0]]), np.array([[True, True, False]])
    assert learner.target(Batch(seen, f32([[1]]), f32([1]), f32([0.5]), seen, mask, f32([1]), [])).tolist() == [target]


class Chain(gym.Env):
    """Action 1 moves on, at a cost; 0 goes back to the start; 2 cashes in. A time limit cuts most episodes."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(3)

    @staticmethod
    def rule(state, action):
        return [(0, 0.1 * state, False), (min(state + 1, 3), -0.1, False), (state, [0, -1, 0.5, 2][state], True)][
            action
        ]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.age = int(self.np_random.integers(4)), 0
        return self.state, {}

    def step(self, action):
        (self.state, reward, over), self.age = self.rule(self.state, action), self.age + 1
        return self.state, reward, over, self.age == 3, {}


ORIGINAL = {"double": False, "huber": 1, "n_step": 1, "explore_hold": 1, "normalize_observations": False}


@pytest.mark.parametrize(
    "settings",
    [{}, ORIGINAL, {"dueling": False, "target_every": 0}, {"priority": 0.6, "success_reward": 1}, {"frames": 2}],
    ids=str,
)
@pytest.mark.slow
def test_learned_values_are_the_exact_ones(settings):
    exact = np.zeros((4, 3))
    for _ in range(200):
        outcomes = [[Chain.rule(state, action) for action in range(3)] for state in range(4)]
        exact = np.array([[reward + 0.8 * exact[to].max() * (not end) for to, reward, end in row] for row in outcomes])
    usual = {"steps": 10_000, "gamma": 0.8, "n_step": 1, "epsilon_end": 1, "hidden": [32], "target_every": 20}
    agent = agents.find(train("dqn", usual | settings, env=Chain, learning_rate=5e-3, eval_every=0)).blob
    (plan,) = design_of(agent).networks
    outputs, _ = MlpActor(plan, [under("0", agent.arrays())])(np.tile(np.eye(4), plan.frames), None, None)
    learned = outputs[:, :3] + (outputs[:, 3:] - outputs[:, :3].mean(1, keepdims=True) if plan.head == "dueling" else 0)
    np.testing.assert_allclose(learned, exact, atol=0.03)


def test_the_network_reads_the_whole_stack():
    run = learns(1, env=tiny.Recall, frames=4)
    assert agents.find(run).blob.arrays()["0/actor.0.weight"].shape[1] == 4 * 4


def learns(best, **settings):
    """With default settings, to 90% of the best return within 30,000 steps."""
    run = train("dqn", steps=30_000, target=0.97 * best, eval_every=512, eval_episodes=30, **settings)
    assert scrimmage.evaluate(run, episodes=100).mean >= 0.9 * best
    return run


DISCRETE = "discrete with a start", "integer box", "multidiscrete matrix", "multibinary matrix"
TASKS = {
    **{f"sees {name}": (4, tiny.Spaces, {"sees": name}) for name in tiny.OBSERVATIONS},
    **{f"acts in {name}": (4, tiny.Spaces, {"acts": name}) for name in DISCRETE},
    **{f"mask in {source}": (4, tiny.Masked, {"source": source}) for source in ("observation", "info", "method")},
    "masks for several choices": (4, tiny.MaskedPair, {}),
    "reused arrays": (4, tiny.Reusing, {}),
    "global generators": (50, tiny.GlobalDraws, {}),
    "one instance": (4, tiny.Sharing, {}),
    "comings and goings": (tiny_zoo.Comings.best, tiny_zoo.Comings, {"different": True}),
}


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.slow
def test_default_settings_learn(name):
    best, env, arguments = TASKS[name]
    learns(best, env=env, env_args=arguments)


@pytest.mark.slow
def test_a_reward_that_comes_on_anothers_turn_is_learned():
    learns(1, env=tiny_zoo.Patience, opponent="together")


@pytest.mark.slow
def test_self_play_beats_random_play():
    run = train("dqn", env="builtin:connect4", envs=64, steps=30_000, opponent="league", eval_every=0)
    assert scrimmage.evaluate(run, against="bot:random", episodes=400, envs=100).mean > 0.4


def test_a_lengthened_run_links_no_steps_across_the_play_that_was_left_out():
    class Counting(tiny.Cue):
        def show(self):
            return np.full(3, self.age / 1000, np.float32)

    run = train("dqn", env=Counting, env_args={"length": -1}, episode_cap=200, envs=2, horizon=16, steps=64)
    scrimmage.resume(run, steps=192, workers=0, quiet=True)
    state = RunFolder(run).checkpoints.load()[0]["loop"]["course"]["algorithm"]["networks"][0]
    (entries,) = (chunk.arrays() for chunk in state["memories"][0]["chunks"])
    linked, ages = np.flatnonzero(entries["back"] > 0), entries["observation"][:, 0] * 1000
    assert len(linked) > 180 and np.allclose(ages[linked] - ages[linked - entries["back"][linked]], 1, 0, 1e-3)


def test_continuous_actions_are_refused():
    with pytest.raises(InputError, match=r"dqn needs discrete actions.*acts in Box"):
        train("dqn", env="Pendulum-v1")


@pytest.mark.parametrize(
    "layout", [{"envs": 1, "horizon": 7}, {"envs": 12, "lanes": 3}, {"schedule": "async"}], ids=str
)
@pytest.mark.parametrize("ratio", [0.01, 0.3, 2])
@pytest.mark.slow
def test_updates_follow_steps(ratio, layout):
    run = train(
        "dqn", layout, env="builtin:cartpole", steps=1000, learning_starts=700, updates_per_step=ratio, hidden=4
    )
    assert run.updates == math.floor((run.steps - 700) * ratio + 1e-6) > 0


class Firm:
    memory_size = 0
    populations = 1

    def act(self, turn):
        return Choice(np.zeros((len(turn.key), 1), np.float32), None, turn.memory)


def explored(epsilon=1.0, legal=(1, 1, 1, 1), only=(), steps=1, **values):
    """The actions of 20,000 agents that would choose 0, in each of some steps."""
    plan = replace(blueprint(1, []), role=replace(blueprint(1, []).role, action=discrete(4)), only_actions=only)
    policy = Exploring(
        Firm(), [Exploration(files.parse({"algorithm": "dqn", **values}), plan)], np.zeros(1, int), epsilon
    )
    count, found = 20_000, []
    mask, memory = np.tile(np.array(legal, bool), (count, 1)), np.zeros((count, policy.memory_size), np.float32)
    for step in range(steps):
        action, _, memory, _ = policy.act(
            Turn(None, mask, memory, np.zeros(count, int), np.arange(count) + step * count, 0)
        )
        found.append(action[:, 0].astype(int))
    return np.array(found)


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, [1, 1, 1, 1]),
        ({"epsilon": 0.2, "explore_hold": 1}, [17, 1, 1, 1]),
        ({"legal": (1, 0, 1, 1)}, [1, 0, 1, 1]),
        ({"only": (0, 3)}, [1, 0, 0, 1]),
        ({"only": (3,), "legal": (1, 1, 0, 0)}, [1, 1, 0, 0]),
        ({"explore_weights": [1, 0, 2, 5]}, [1, 0, 2, 5]),
        ({"explore_weights": [0, 0, 1, 1], "legal": (1, 1, 0, 0)}, [1, 0, 0, 0]),
        ({"explore_from": [0, 1], "explore_to": [3]}, [0, 0, 1, 3]),
        ({"explore_from": [0], "explore_to": [0, 3]}, [1, 2, 2, 3]),
        ({"explore_from": [0, 1], "explore_to": [3], "legal": (1, 1, 1, 0)}, [1, 1, 1, 0]),
    ],
    ids=str,
)
def test_random_actions_are_weighted_and_redirected(settings, shares):
    found = np.bincount(explored(**settings)[0], minlength=4) / 20_000
    np.testing.assert_allclose(found, np.divide(shares, sum(shares)), atol=0.012)
    assert not found[np.equal(shares, 0)].any()


def test_held_actions_keep_epsilon_as_the_share_of_the_steps():
    random = explored(0.3, steps=40, explore_hold=8, explore_weights=[0, 1, 1, 1]) > 0
    assert random[-1].mean() == pytest.approx(0.3, abs=0.012)
    assert random[-1][random[-2]].mean() > 0.6


def test_epsilon_schedules():
    def schedule(**values):
        settings = files.parse({"algorithm": "dqn", "epsilon_start": 0.4, "epsilon_end": 0.1, **values})
        return [settings.epsilon(steps) for steps in (0, 50, 100, 999)]

    assert schedule(steps=1000) == pytest.approx([0.4, 0.25, 0.1, 0.1])
    assert schedule(epsilon_steps=100, epsilon_decay="exponential") == pytest.approx([0.4, 0.2, 0.1, 0.1])


def test_inputs_by_hand():
    stacks = np.array([[1, 200, 7, 3]], np.uint8)  # two frames of two columns, the older first
    texts = "1", "1@1", "0-1", " 1 - 1@1 within 10", "*", "*-*@1", "*-0 within 0.5"
    table = inputs.parse(texts, 2, role_of(Box(0, 255, (2,), np.uint8), Discrete(2)))
    assert table.of(stacks).tolist() == [[3, 200, 4, -10, 7, 3, 6, -197, 0, -0.5]]


NESTED = Dict(map=Box(-99, 99, (3, 4)), unit=Dict(kind=Discrete(3), place=Tuple([Box(-99, 99, (2,))])))


@pytest.mark.parametrize(
    ("text", "by_numpy"),
    [
        ("map", lambda now, _: now["map"]),
        ("map[1]@1", lambda _, before: before["map"][1]),
        ("map[ -1, 1:3 ]", lambda now, _: now["map"][-1, 1:3]),
        ("map[::-1,:-1:2]", lambda now, _: now["map"][::-1, :-1:2]),
        ("map[:,1:]-map[:,:1]@1 within 9", lambda now, before: (now["map"][:, 1:] - before["map"][:, :1]).clip(-9, 9)),
        ("map[:, :2] - unit.place.0", lambda now, _: now["map"][:, :2] - now["unit"]["place"][0]),
        ("unit.kind[1:]", lambda now, _: now["unit"]["kind"] == np.array([1, 2])),
        ("*[2:4]", lambda now, _: now["map"][0, 2:]),
    ],
)
def test_inputs_pick_from_the_parts_of_an_observation_as_numpy_would(text, by_numpy):
    role = role_of(NESTED, Discrete(2))
    NESTED.seed(0)
    before, now = NESTED.sample(), NESTED.sample()
    frames = np.zeros((2, role.observations.width), np.float32)
    for observation, row in zip((before, now), frames, strict=True):
        role.observations.write(observation, row)
    assert (
        inputs.parse((text,), 2, role).of(frames.reshape(1, -1))[0].tolist() == by_numpy(now, before).ravel().tolist()
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mop", "Its parts: map, unit.kind, unit.place.0."),
        ("[0]", "Its parts: map"),
        ("map[3]", r"does not fit the shape \(3, 4\)"),
        ("map[0,0,0]", "does not fit the shape"),
        ("map[5:]", "picks nothing"),
        ("map[::0]", "must look like"),
        ("map[0][1]", "must look like"),
        ("map-unit.kind", r"subtracts the shape \(3,\) from \(3, 4\)"),
    ],
)
def test_an_input_that_does_not_fit_is_named(text, message):
    with pytest.raises(InputError, match=message):
        inputs.parse((text,), 1, role_of(NESTED, Discrete(2)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inputs": ["4"]}, "names column 4, but an observation has 0 to 3"),
        ({"inputs": ["[4]"]}, "does not fit the shape"),
        ({"inputs": ["speed"]}, "Its parts: none"),
        ({"inputs": ["0@2"]}, "needs frames=3"),
        ({"inputs": ["0+1"]}, "must look like"),
        ({"only_actions": [2]}, "names action 2; they are 0 to 1"),
        ({"explore_weights": [1]}, "a weight for each of the 2 actions"),
        ({"explore_from": [1]}, "go together"),
        ({"only_actions": [0], "explore_weights": [0, 1]}, "no action that the agent may choose"),
        ({"only_actions": [0], "explore_from": [0], "explore_to": [1]}, "explore_to has no action"),
        ({"epsilon_decay": "exponential", "epsilon_end": 0}, "above 0"),
        ({"success_share": 0.3}, "success_share has no effect"),
        ({"importance": 1}, "importance has no effect"),
        ({"success_function": "judge"}, "must be file.py:name"),
        ({"success_function": f"{TINY}:missing"}, "has no missing"),
        ({"success_function": f"{TINY}:OBSERVATIONS"}, "is not a function"),
        ({"replay": 3, "frames": 3}, "too small"),
        ({"lstm": 8}, "Unknown setting lstm. It belongs to ppo"),
        ({"init": "nowhere"}, "There is no agent .*nowhere"),
        ({"init": "bot:random"}, "is a bot"),
        ({"init": "builtin:connect4"}, "The agent sees"),
        ({"fork": "nowhere"}, "fork and replay_from need a run's folder"),
        ({"init": "bot:random", "fork": "a"}, "Leave one out"),
    ],
    ids=str,
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        train("dqn", settings, env="builtin:cartpole", out="run")
    assert not Path("run").exists()


def test_a_success_function_in_a_file_is_used_and_its_failure_is_named():
    Path("judge.py").write_text("def long(seen, actions, rewards, terminated):\n    return len(actions) > 20\n")
    cli("train", "dqn", "env=builtin:cartpole", "steps=2000", "success_function=judge.py:long", "--out", "run")
    assert 0 < rows("run")[-1]["replay/successes"] < rows("run")[-1]["replay/size"]
    with pytest.raises(InputError, match="success_function failed on an episode: ZeroDivisionError"):
        train("dqn", env="builtin:cartpole", success_function=lambda *episode: 1 / 0)


@pytest.mark.parametrize(("env", "n_step"), [("FrozenLake-v1", 1), ("CartPole-v1", 3)])
def test_returns_take_one_step_in_discrete_states_and_three_elsewhere(env, n_step):
    def weights(**settings):
        run = train("dqn", env=env, steps=600, learning_starts=200, eval_every=0, **settings)
        return agents.find(run).blob.arrays()["0/actor.0.weight"].tolist()

    assert weights() == weights(n_step=n_step) != weights(n_step=2)
