"""SAC's arithmetic, what it learns, and how it explores."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import tiny
import tiny_zoo
import torch
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from support import rows, train
from test_kernels import blueprint, f32, flat_gradient, random_weights
from torch.nn import functional

import scrimmage
from scrimmage import InputError
from scrimmage.algorithms.sac import SacLearner, SacSettings
from scrimmage.data.replay import Batch, ReplayBuffer
from scrimmage.nets.design import CRITICS
from scrimmage.nets.network import CompiledNetwork, Start
from scrimmage.parts import SquashedGaussian, TorchTrainee
from scrimmage.rollout.pink_noise import pink

QUICK = {"steps": 2000, "learning_starts": 200, "hidden": [32], "minibatch": 64, "learning_rate": 0.01, "gamma": 0.5}
QUICK |= {"eval_every": 0}


def slow_squashed(outputs, noise):
    mean, log_std = outputs.chunk(2, 1)
    normal, tanh = torch.distributions.Normal(mean, log_std.exp()), torch.distributions.TanhTransform()
    drawn = mean + log_std.exp() * noise
    return drawn.tanh(), (normal.log_prob(drawn) - tanh.log_abs_det_jacobian(drawn, drawn.tanh())).sum(1)


@given(st.integers(1, 9), st.integers(1, 5), st.sampled_from([0.1, 1, 50]))
def test_the_squashed_gaussian_is_pytorchs_also_far_out(count, axes, size):
    generator = np.random.default_rng(count)
    noise, action_grad, means = f32(generator.normal(0, 1, (3, count, axes)))
    outputs, log_prob_grad = np.hstack([means * size, f32(generator.uniform(-6, 1.9, means.shape))]), noise[:, 0] + 1
    exact = torch.tensor(outputs, dtype=float, requires_grad=True)
    action, log_prob = slow_squashed(exact, torch.tensor(noise))
    ((action * torch.tensor(action_grad)).sum() + log_prob @ torch.tensor(log_prob_grad, dtype=float)).backward()
    drawn = SquashedGaussian(outputs, noise)
    found = drawn.action, drawn.log_prob, drawn.backward(action_grad, log_prob_grad)
    for own, wanted in zip(found, (action, log_prob, exact.grad), strict=True):
        np.testing.assert_allclose(own, wanted.detach(), rtol=1e-4, atol=1e-4)


def test_a_deviation_past_its_limit_may_only_come_back():
    drawn = SquashedGaussian(f32([[0, 5], [0, 5], [0, -9], [0, -9]]), np.zeros((4, 1)))
    assert drawn.backward(np.zeros((4, 1)), f32([1, -1, 1, -1]))[:, 1].tolist() == [0, 1, -1, 0]


def slow_head(plan, weights, head, inputs):
    last = len(plan.hidden)
    for layer in range(last + 1):
        weight, bias, gain, shift = (
            weights.get(f"{head}.{layer}.{own}") for own in ("weight", "bias", "gain", "shift")
        )
        inputs = functional.linear(inputs, weight, bias)
        inputs = inputs if gain is None else functional.layer_norm(inputs, gain.shape, gain, shift)
        inputs = inputs if layer == last else getattr(torch, plan.activation)(inputs)
    return inputs


def slow_gradient(network, target, batch, noise, temperature, pessimism):
    """The three losses as the paper has them, by autograd."""
    plan, named = network.blueprint, dict(network.module.named_parameters())
    held, target = {name: own.detach() for name, own in named.items()}, {k: torch.tensor(v) for k, v in target.items()}
    seen, action, reward, discount, later, _, weight = map(torch.tensor, batch[:-1])

    def q(weights, *inputs):
        return torch.cat([slow_head(plan, weights, critic, torch.cat(inputs, 1))[:, :1] for critic in CRITICS], 1)

    def joint(values):
        return torch.lerp(values.mean(1), values.amin(1), pessimism)

    following, log_prob = slow_squashed(slow_head(plan, held, "actor", later), torch.tensor(noise[0]))
    wanted = reward + discount * (joint(q(target, later, following)) - temperature * log_prob)
    loss = 0.5 * (q(named, seen, action) - wanted[:, None]).square().sum(1)
    outcome = torch.column_stack([8 * reward, later - seen])[:, : plan.foretold].clamp(-5, 5)
    for critic in CRITICS:
        foretold = slow_head(plan, named, critic, torch.cat([seen, action], 1))[:, 1:]
        loss = loss + 0.5 * SacSettings.foresight * (foretold - outcome).square().sum(1)
    if len(noise) > 1:
        drawn, log_prob = slow_squashed(slow_head(plan, named, "actor", seen), torch.tensor(noise[1]))
        loss = loss + temperature * log_prob - joint(q(held, seen, drawn))
    return flat_gradient((weight * loss).mean(), network)


def distinct_weights(plan, generator):
    weights = {k: f32(generator.normal(0, 0.2, v.shape)) for k, v in random_weights(plan, generator).items()}
    return weights | {"normaliser": f32([[0], [1]]).repeat(plan.critic_width, 1)}


plans = st.builds(
    blueprint,
    st.integers(1, 9),
    st.lists(st.integers(2, 19), max_size=2),
    st.sampled_from(["tanh", "relu"]),
    st.just([]),
    st.integers(1, 4),
)


@given(plans, st.booleans(), st.integers(1, 150), st.booleans(), st.sampled_from([0.0, 0.5, 1.0]))
def test_the_gradient_on_both_kinds_of_network_is_autograds(plan, layer_norm, count, trains_actor, pessimism):
    plan, generator = replace(plan, head="squashed", layer_norm=layer_norm), np.random.default_rng(count)
    plan = replace(plan, foretold=(0, 1, 1 + plan.actor_width)[count % 3])
    weights, target = (distinct_weights(plan, generator) for _ in range(2))
    seen, later = f32(generator.normal(0, 0.5, (2, count, plan.actor_width)))
    action, *noise = f32(generator.uniform(-1, 1, (2 + trains_actor, count, plan.acted)))
    reward, discount, weight = f32(generator.random((3, count)))
    batch, settings = (
        Batch(seen, action, reward, discount, later, seen[:, :0], weight, []),
        SacSettings(temperature=0.3),
    )
    starts = [Start(plan, {"weights": own}, 0, "cpu", None) for own in (weights, target)]
    expected = slow_gradient(TorchTrainee(starts[0]), target, batch, noise, 0.3, pessimism)
    learner = SacLearner(settings, starts[0], ReplayBuffer(SacSettings(replay=9), plan, 1, {}, None))
    learner.pessimism = pessimism
    for kind in (CompiledNetwork, TorchTrainee):
        learner.network, learner.target_network = map(kind, starts)
        found = learner.network.to_array(learner.gradient(batch, np.array(noise), 1 / count)[0])
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("kind", [CompiledNetwork, TorchTrainee])
def test_a_target_network_moves_its_share_of_the_way_and_takes_the_scaling_whole(kind):
    plan, generator = replace(blueprint(3, [4], choices=(), continuous=2), head="squashed"), np.random.default_rng(0)
    near, far = (random_weights(plan, generator) for _ in range(2))
    target, network = (kind(Start(plan, {"weights": own}, 0, "cpu", None)) for own in (near, far))
    target.approach(network, 0.25)
    for name, own in target.weights().items():
        wanted = far[name] if name == "normaliser" else 0.75 * near[name] + 0.25 * far[name]
        np.testing.assert_allclose(own, wanted, atol=1e-6)


@pytest.mark.parametrize(("octaves", "likeness"), [(1, 0), (8, 0.75)])
def test_noise_is_standard_normal_and_drifts(octaves, likeness):
    lives = np.random.default_rng(0).integers(2**24, size=(400, 1))
    noise = pink((lives << 24 | np.arange(1, 513)).ravel(), 2, octaves).reshape(400, 512, 2)
    assert noise.mean() == pytest.approx(0, abs=0.03) and noise.std() == pytest.approx(1, abs=0.03)
    assert (noise[..., 0] * noise[..., 1]).mean() == pytest.approx(0, abs=0.02)
    assert (noise[:, 1:] * noise[:, :-1]).mean() == pytest.approx(likeness, abs=0.03)


@pytest.mark.parametrize(("env", "drifts"), [("MountainCarContinuous-v0", 1), ("Pendulum-v1", 0), ("Hopper-v5", 0)])
def test_it_drifts_where_rewards_are_sparse(env, drifts):
    assert rows(train("sac", env=env, steps=2048, eval_every=0))[-1]["train/pink_noise"] == drifts


@pytest.mark.slow
def test_noisy_rewards_are_not_taken_for_sparse_with_any_seed():
    for seed in range(8):
        run = train("sac", env="LunarLanderContinuous-v3", steps=2048, eval_every=0, seed=seed, out=str(seed))
        assert not any(row["train/pink_noise"] for row in rows(run))


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        {"acts": "far from zero", "sees": "nested"},
        {"acts": "wide integer box"},
        {"acts": "scalar", "sees": "small image"},
    ],
    ids=str,
)
def test_it_learns(arguments):
    encoder = {"encoder": "cnn", "image_features": 16} if "image" in arguments.get("sees", "") else {}
    run = train("sac", QUICK | encoder, env=tiny.Spaces, env_args=arguments, updates_per_step=0.25)
    assert scrimmage.evaluate(run, episodes=20).mean > 3.6


class Steering(tiny_zoo.Comings):
    """Agents come and go, and each answers its cue with a number."""

    def action_space(self, agent):
        return Box(-0.5, 2.5, ())

    def step(self, actions):
        cues = self.cues
        seen, _, *rest = super().step(actions)
        return seen, {agent: 1 - abs(float(own) - cues[agent]) for agent, own in actions.items()}, *rest


def test_several_agents_learn():
    assert scrimmage.evaluate(train("sac", QUICK, env=Steering), episodes=20).mean > 0.85 * Steering.best


class Rent(tiny.Cue):
    """Pays 1,000 at each step, until it ends or is cut."""

    action_space = Box(-1, 1, (1,))

    def __init__(self, cut):
        self.length, self.cut = 1, cut

    def step(self, action):
        return self.show(), 1000.0, not self.cut, self.cut, {}


@pytest.mark.parametrize(("cut", "value"), [(False, 1000), (True, 2000)])
def test_a_value_is_in_the_games_units_and_goes_on_through_a_time_limit(cut, value):
    run = train("sac", QUICK, env=Rent, env_args={"cut": cut}, temperature=1e-4, learn_temperature=False, tau=0.1)
    assert scrimmage.load(run).value([1, 0, 0]) == pytest.approx(value, rel=0.03)


@pytest.mark.parametrize("target", [-2, 0])
def test_the_temperature_holds_the_entropy_of_each_axis_at_its_target(target):
    run = train("sac", QUICK, env=tiny.Spaces, env_args={"acts": "far from zero"}, target_entropy=target, steps=5000)
    assert rows(run)[-2]["loss/entropy"] == pytest.approx(2 * target, abs=0.4)


def test_a_fork_keeps_the_temperature_and_the_replay():
    settings = QUICK | {"env": tiny.Spaces, "env_args": {"acts": "scalar"}}
    last = rows(train("sac", settings, out="first"))[-1]
    first = rows(train("sac", settings, fork="first", steps=8, horizon=1))[-1]
    assert (
        first["train/temperature"] == pytest.approx(last["train/temperature"], rel=0.1) != pytest.approx(0.1, rel=0.5)
    )
    assert first["replay/size"] >= last["replay/size"]


@pytest.mark.slow
def test_onnx_gives_the_agents_action_and_value():
    run = train("sac", QUICK, env="Pendulum-v1", steps=600, frames=1)
    session, agent = onnxruntime.InferenceSession(scrimmage.export(run, out="agent.onnx").path), scrimmage.load(run)
    seen = f32(np.random.default_rng(0).normal(size=(9, 3)))
    action, value = session.run(["action", "value"], {"observation": seen})
    np.testing.assert_allclose(action, agent.act(seen), atol=1e-4)
    np.testing.assert_allclose(value, agent.value(seen), rtol=1e-3, atol=1e-3)
    assert np.ptp(action) > 0.1


@pytest.mark.parametrize(
    ("acts", "words"),
    [
        ("infinite", "range in which useful actions lie|RescaleAction"),
        ("half bounded", "bounds"),
        ("nested", "Use ppo"),
    ],
)
def test_actions_that_it_cannot_squash_are_refused_with_the_cure(acts, words):
    with pytest.raises(InputError, match=words):
        train("sac", env=tiny.Spaces, env_args={"acts": acts})


def test_the_bundled_agent_runs_in_gymnasiums_own_environment():
    env, agent = gym.make("HalfCheetah-v5"), scrimmage.load("builtin:cheetah")
    seen, _ = env.reset(seed=0)
    for _ in range(200):
        seen, *_, info = env.step(agent.act(seen))
    assert info["x_position"] > 40
