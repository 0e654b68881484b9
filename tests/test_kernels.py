"""Every compiled kernel against a slow, obvious twin."""

import gc
import itertools
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pins
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import scrimmage
from scrimmage.algorithms.ppo import Batch, PpoLearner, PpoSettings, ppo_loss
from scrimmage.core.actions import _sinh
from scrimmage.core.spaces import Box, Choices, Group
from scrimmage.core.spec import Role
from scrimmage.kernels import elementary, mlp, returns, simd
from scrimmage.kernels.adam import adam_step
from scrimmage.kernels.jit import kernel
from scrimmage.kernels.moments import column_moments
from scrimmage.kernels.returns import CONTINUES, SEEN, TERMINAL
from scrimmage.kernels.sampling import sample, sample_uniformly
from scrimmage.nets.design import Blueprint
from scrimmage.nets.mlp import Mlp, MlpActor, flatten, head_shapes
from scrimmage.nets.module import PolicyModule
from scrimmage.nets.network import CompiledNetwork, Start, _fused
from scrimmage.nets.normaliser import Normaliser
from scrimmage.nets.torch_actor import ModuleActor
from scrimmage.parts import TorchTrainee, log_prob_and_entropy
from scrimmage.trainer import rehearsal
from scrimmage.worlds import adapted


def f32(values):
    return np.array(values, np.float32)


def blueprint(inputs, hidden, activation="tanh", choices=(2,), continuous=0, overview=0):
    chosen = Choices("MultiDiscrete", (len(choices),), "int64", tuple(choices), (0,) * len(choices))
    action = Group("Tuple", (0, 1), (chosen, Box((continuous,), "float32")))
    return Blueprint(Role(Box((inputs,), "float32"), action), tuple(hidden), activation, "mlp", 0, 1, overview)


def random_weights(plan, generator):
    weights = PolicyModule(plan, None, int(generator.integers(1000))).weights()
    weights["log_std"] = f32(generator.normal(0, 0.3, weights["log_std"].shape))
    weights |= {name: f32(generator.normal(1, 0.2, own.shape)) for name, own in weights.items() if "gain" in name}
    weights |= {name: f32(generator.normal(0, 0.2, own.shape)) for name, own in weights.items() if "shift" in name}
    weights["normaliser"] = f32(generator.uniform(0.5, 1.5, weights["normaliser"].shape))
    return weights


def random_mask(generator, rows, choices):
    parts = [
        (generator.random((rows, n)) < 0.6) | np.eye(n, dtype=bool)[generator.integers(n, size=rows)] for n in choices
    ]
    return np.hstack([np.ones((rows, 0), bool), *parts])


blueprints = st.builds(
    blueprint,
    st.integers(1, 40),
    st.lists(st.integers(1, 37), max_size=3),
    st.sampled_from(["tanh", "relu"]),
    st.lists(st.integers(1, 6), min_size=1, max_size=3) | st.just([]),
    st.integers(1, 3),
    st.sampled_from([0, 5]),
) | st.builds(blueprint, st.integers(1, 9), st.just([64, 64]))
blueprints |= st.builds(
    replace,
    st.builds(
        blueprint, st.integers(2, 20), st.sampled_from([[9, 9, 9], [12, 7, 7]]), st.sampled_from(["tanh", "relu"])
    ),
    layer_norm=st.booleans(),
    residual=st.booleans(),
    critic_hidden=st.sampled_from([None, (), (11, 11)]),
)


def slow_ppo_loss(module, inputs, batch, settings):
    """The mean loss and the means of the STATISTICS, by PyTorch's autograd."""
    mask, action, old_log_prob, taught, advantage, target = map(torch.tensor, batch)
    played = 1 - taught.float()
    choices = module.blueprint.role.actions.choices.tolist()
    for_actor, for_critic, _ = module.features(torch.tensor(inputs), None)
    outputs = module.outputs(for_actor)
    log_prob, entropy = log_prob_and_entropy(outputs, module.log_std, choices, mask, action)
    valid = invalid = torch.zeros(len(inputs))
    if settings.valid_weight and choices:
        logits = outputs[:, : sum(choices)]
        valid = torch.nn.functional.binary_cross_entropy_with_logits(logits, mask.float(), reduction="none").mean(1)
        heads = zip(logits.split(choices, 1), mask.split(choices, 1), strict=True)
        invalid = 1 - torch.cat([flags.gather(1, own.argmax(1, True)) for own, flags in heads], 1).all(1).float()
    ratio = (log_prob - old_log_prob).exp()
    policy = -torch.minimum(ratio * advantage, ratio.clamp(1 - settings.clip, 1 + settings.clip) * advantage)
    error = (module.critic(for_critic)[:, 0] - target) ** 2 * (1 - invalid)
    own = policy + settings.value_weight * error - settings.entropy * entropy + settings.valid_weight * valid
    clipped = ((ratio - 1).abs() > settings.clip).float()
    of_play = torch.stack([policy, error, entropy, ratio - 1 - ratio.log(), clipped, valid, invalid]) * played
    statistics = torch.cat([of_play, torch.stack([-log_prob * (1 - played), 1 - played])])
    return (played * own - (1 - played) * settings.imitation_weight * log_prob).mean(), statistics.detach().mean(1)


def flat_gradient(loss, network):
    named = dict(network.module.named_parameters())
    parts = torch.autograd.grad(loss, [named[name] for name in network.learned], materialize_grads=True)
    return torch.cat([part.flatten() for part in parts]).numpy()


@given(blueprints, st.integers(1, 1400), st.integers(0, 1000))
def test_ppos_gradient_on_both_kinds_of_network_is_autograds(plan, rows, seed):
    generator, actions = np.random.default_rng(seed), plan.role.actions
    weights = random_weights(plan, generator)
    inputs = f32(generator.normal(0, 4, (rows, plan.actor_width + plan.overview)))
    mask = random_mask(generator, rows, actions.choices)
    outputs, _ = MlpActor(plan, [weights])(inputs[:, : plan.actor_width], None, None)
    action, log_prob = sample(
        outputs, mask, actions.choices, weights["log_std"], generator.integers(2**62, size=rows), False
    )
    # Old probabilities lie clearly inside or clearly outside the clipping range, on both sides.
    old_log_prob, played = log_prob + f32(generator.choice([-0.5, 0.05, 0.5], rows)), generator.random(rows) > 0.3
    batch = Batch(mask, action, old_log_prob, ~played, *f32(generator.normal(size=(2, rows))))
    minibatch = generator.permutation(rows)[: rows - rows // 7]
    settings = PpoSettings(entropy=0.03, value_weight=0.7, imitation_weight=0.4, expert="any", valid_weight=seed % 2)

    start = Start(plan, {"weights": weights}, 0, "cpu", None)
    twin = TorchTrainee(start)
    loss, expected = slow_ppo_loss(twin.module, inputs[minibatch], [own[minibatch] for own in batch], settings)
    expected_gradient, found = flat_gradient(loss, twin), []
    for network in (CompiledNetwork(start), twin):
        prepared = network.prepare(inputs)
        values = network.values(prepared)
        gradient, statistics = network.gradient(
            prepared, minibatch, *PpoLearner(settings, start).choose_loss(batch, 0.2, 1)
        )
        np.testing.assert_allclose(network.to_array(gradient), expected_gradient, rtol=1e-3, atol=1e-4)
        np.testing.assert_allclose(statistics, expected, rtol=1e-3, atol=1e-4)
        norm = network.step(expected_gradient.copy(), 1e-3, 0.4)
        found.append({"norm": norm, "values": values, "moments": network.moments()} | network.weights())
    assert found[0].keys() == found[1].keys()
    for name, own in found[1].items():
        np.testing.assert_allclose(found[0][name], own, rtol=1e-3, atol=2e-6 if name == "moments" else 1e-4)


@given(blueprints, st.integers(1, 600))
def test_the_gradient_of_the_inputs_is_autograds(plan, rows):
    generator = np.random.default_rng(rows)
    weights = random_weights(plan, generator)
    inputs = torch.tensor(f32(generator.normal(0, 6, (rows, plan.actor_width))), requires_grad=True)
    output_grads = f32(generator.normal(size=(rows, plan.outputs)))
    PolicyModule(plan, None, 0, weights)(inputs)[0].backward(torch.tensor(output_grads))

    parameters = flatten(weights, [name for name in head_shapes(plan, plan.actor_width) if "actor" in name])
    _, backward = Mlp.of(plan, "actor", parameters, weights["normaliser"]).forward(
        inputs.detach().numpy(), np.arange(rows)
    )
    found = backward(output_grads, np.zeros_like(parameters), to_inputs=plan.actor_width)
    assert np.isclose(found, inputs.grad, rtol=1e-2, atol=1e-4).all(1).mean() > 0.99  # a ReLU may be on its very edge


@given(blueprints, st.integers(1, 600))
def test_the_compiled_actor_agrees_with_the_module_and_ignores_its_neighbours(plan, rows):
    generator = np.random.default_rng(rows)
    weights = [random_weights(plan, generator) for _ in range(1 + rows % 3)]
    inputs, population = (
        f32(generator.normal(0, 5, (rows, plan.actor_width))),
        generator.integers(len(weights), size=rows),
    )
    actor, turn = MlpActor(plan, weights), (inputs, np.empty((rows, 0), np.float32), population)
    for critic in [False] if plan.overview else [False, True]:
        outputs, _ = actor(*turn, critic)
        np.testing.assert_allclose(outputs, ModuleActor(plan, weights, None)(*turn, critic)[0], atol=2e-5)
        assert (MlpActor(plan, [weights[population[-1]]])(inputs[-1:], None, None, critic)[0] == outputs[-1:]).all()


class Branching(torch.nn.Module):
    def forward(self, x):
        return x if x.sum() < 1e9 else -x


@pytest.mark.parametrize("encoder", [torch.nn.Identity, Branching])
def test_populations_with_a_memory_act_together_as_they_do_alone(encoder):
    plan, generator = replace(blueprint(3, [4]), encoder="own:encoder", lstm=2), np.random.default_rng(0)
    weights = [PolicyModule(plan, lambda _: encoder(), seed).weights() for seed in range(3)]
    turn = f32(generator.normal(size=(9, 3))), f32(generator.normal(size=(9, 4))), generator.integers(2, size=9) * 2
    together = ModuleActor(plan, weights, lambda _: encoder())(*turn)
    for index, own in enumerate(weights):
        for part, alone in zip(together, ModuleActor(plan, [own], lambda _: encoder())(*turn), strict=True):
            np.testing.assert_allclose(part[turn[2] == index], alone[turn[2] == index], atol=1e-6)


def test_tanh():
    x = f32(np.linspace(-10, 10, 20_001))[:, None]
    through_one_unit = Mlp([1, 1, 1], f32([1, 0, 1, 0]), f32([[0], [1]]), "tanh")(x)
    assert np.abs(through_one_unit - np.tanh(x.astype(float))).max() < 1e-6


def test_adam_agrees_with_pytorchs():
    generator = np.random.default_rng(0)
    parameters, moments = f32(generator.normal(size=600)), np.zeros((2, 600), np.float32)
    twin = torch.nn.Parameter(torch.tensor(parameters))
    optimiser = torch.optim.Adam([twin], 0.01, eps=1e-5)
    for step in range(1, 30):
        gradient = f32(generator.normal(0, 0.03 * (step % 3), 600))
        twin.grad = torch.tensor(gradient)
        norm = torch.nn.utils.clip_grad_norm_(twin, 1.0)
        optimiser.step()
        assert adam_step(parameters, moments, gradient, step, 0.01, 1.0) == pytest.approx(float(norm), rel=1e-5)
    np.testing.assert_allclose(parameters, twin.detach(), atol=1e-5)


def test_advantages_by_hand():
    # A life that ends after two steps, then one that a time limit cuts after one, in a state worth 8.
    kind = np.array([CONTINUES, TERMINAL, CONTINUES, SEEN], np.uint8)
    found = returns.advantages(f32([1, 2, 1, 0]), f32([1, 4, 2, 8]), kind, 0.5, 0.5)
    assert found.tolist() == [(1 + 2 - 1) + 0.25 * (2 - 4), 2 - 4, 1 + 4 - 2, 0]


@given(st.lists(st.sampled_from([CONTINUES, CONTINUES, TERMINAL, SEEN]), max_size=30), st.floats(0, 1), st.floats(0, 1))
def test_returns_agree_with_their_sums(kinds, gamma, lam):
    kind = np.array([*kinds, SEEN], np.uint8)
    reward, value = f32(np.random.default_rng(len(kind)).normal(size=(2, len(kind))))
    advantages, squares = np.zeros(len(kind)), 0.0
    for t in range(len(kind)):
        end = next(end for end in range(t, len(kind)) if kind[end] != CONTINUES)
        decisions = range(t, end + (kind[end] == TERMINAL))
        errors = [reward[u] + (gamma * value[u + 1] if kind[u] == CONTINUES else 0) - value[u] for u in decisions]
        advantages[t] = sum((gamma * lam) ** k * error for k, error in enumerate(errors))
        squares += sum(gamma**k * reward[u] for k, u in enumerate(decisions)) ** 2
    np.testing.assert_allclose(returns.advantages(reward, value, kind, gamma, lam), advantages, atol=1e-5)
    assert returns.sum_of_squared_returns(reward, kind, gamma) == pytest.approx(squares, rel=1e-4, abs=1e-6)


def test_sampling_follows_the_masked_distribution():
    rows, choices, log_std = 40_000, np.array([4, 2]), f32([np.log(0.5)])
    outputs = np.tile(f32([0, 50, np.log(3), 0, 0, np.log(4), 2]), (rows, 1))
    mask = np.tile(np.array([1, 0, 1, 1, 1, 1], bool), (rows, 1))
    action, log_prob = sample(outputs, mask, choices, log_std, np.arange(rows), False)
    assert np.bincount(action[:, 0].astype(int)) / rows == pytest.approx([0.2, 0, 0.6, 0.2], abs=0.01)
    assert 1 not in action[:, 0]
    assert (action[:, 1].mean(), action[:, 2].mean(), action[:, 2].std()) == pytest.approx((0.8, 2, 0.5), abs=0.01)
    assert np.abs(np.corrcoef(action.T) - np.eye(3)).max() < 0.02

    logits = torch.tensor(outputs[:, :6]).masked_fill(~torch.tensor(mask), -torch.inf).split([4, 2], 1)
    parts = [*(torch.distributions.Categorical(logits=part) for part in logits), torch.distributions.Normal(2.0, 0.5)]
    expected = sum(part.log_prob(torch.tensor(action[:, index])) for index, part in enumerate(parts))
    np.testing.assert_allclose(log_prob, expected, atol=1e-5)
    twin, entropy = log_prob_and_entropy(
        *map(torch.tensor, (outputs, log_std)), [4, 2], *map(torch.tensor, (mask, action))
    )
    np.testing.assert_allclose(twin, expected, atol=1e-5)
    np.testing.assert_allclose(entropy, sum(part.entropy() for part in parts), atol=1e-5)

    assert sample(outputs[:1], mask[:1], choices, log_std, np.arange(1), True)[0].tolist() == [[2, 1, 2]]
    uniform = sample_uniformly(mask, choices, 1, np.arange(rows))
    assert np.bincount(uniform[:, 0].astype(int)) / rows == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], abs=0.01)
    assert np.percentile(uniform[:, 2], [0, 25, 100]) == pytest.approx([-1, -0.5, 1], abs=0.02)


def test_the_normaliser_agrees_with_all_the_data_at_once():
    generator = np.random.default_rng(0)
    seen = Group(
        "Tuple",
        (0, 1, 2),
        (Box((2,), "float32"), Box((4, 4, 2), "uint8"), Choices("MultiBinary", (1,), "int8", (2,), (0,))),
    )
    normaliser = Normaliser(Blueprint(Role(seen, Box((1,), "float32")), (), "tanh", "mlp", 0, 1, 0))
    data = f32(generator.normal(0, 1, (300, 35)) + np.arange(300)[:, None] / 50)
    data[:, 0], data[:, 1], data[:, 3:34:2] = data[:, 0] + 1e5, 0.1, 9 * data[:, 3:34:2]
    for part in np.split(data, [10, 200]):
        normaliser.update(column_moments(part), len(part))
    data, channels = data.astype(float), [data[:, 2:34:2], data[:, 3:34:2]]
    mean, scale = normaliser.array()
    assert mean == pytest.approx([data[:, 0].mean(), 0.1, *[channel.mean() for channel in channels] * 16, 0], rel=1e-5)
    assert 1 / scale == pytest.approx([data[:, 0].std(), 1, *[channel.std() for channel in channels] * 16, 1], rel=1e-5)


@given(st.integers(0, 300), st.integers(0, 1000))
def test_the_hash_of_what_a_game_shows_agrees_with_its_twin(width, seed):
    shown = tuple(np.random.default_rng(seed).integers(256, size=(3, n), dtype=np.uint8) for n in (width, 4))
    checks, expected = np.array([7, 8, 2**32 - 1], np.uint32), [7, 8, 2**32 - 1]
    adapted._fold(shown, np.array([0, 2]), checks, np.ones(3, bool), ended := np.zeros(3, bool))
    assert ended.tolist() == [True, False, True]
    for game, array in itertools.product((0, 2), shown):
        weights = [index * 0x9E3779B1 % 2**32 for index in range(1, 1 + array.shape[1])]
        for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
            weights = [(w ^ w >> shift) * factor % 2**32 for w in weights]
        total = sum(byte * (w | 1) for byte, w in zip(array[game].tolist(), weights, strict=True)) % 2**32
        z = (expected[game] + (total + 1) * 0x9E3779B97F4A7C15) % 2**64
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
            z = (z ^ z >> shift) * factor % 2**64
        expected[game] = z % 2**32
    assert checks.tolist() == expected


SLOW_TO_COMPILE = """
import time
from numba.extending import overload
from scrimmage.kernels.jit import kernel

def one(): ...

@overload(one)
def _():
    time.sleep(1)
    return lambda: 1

@kernel
def answer():
    return one()

print(answer(), answer.stats.cache_misses.total())
"""


@pytest.mark.slow
def test_of_two_processes_that_need_a_kernel_only_one_compiles_it():
    Path("slow.py").write_text(SLOW_TO_COMPILE)
    both = [subprocess.Popen([sys.executable, "slow.py"], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert sorted(process.communicate()[0] for process in both) == ["1 0\n", "1 1\n"]


@pytest.mark.slow
def test_a_new_machine_says_that_it_compiles_and_the_cache_is_then_hit(tmp_path):
    """On x86 it compiles for AVX2, so that this machine's wider vectors are also seen to change no bit."""
    script = """if True:
        import gc, json, numba, pins, scrimmage
        digest = scrimmage.train("cartpole", steps=8192, workers=0).digest
        kernels = [own for own in gc.get_objects() if isinstance(own, numba.core.dispatcher.Dispatcher)]
        stats = [own.stats for own in kernels if own.stats.cache_path]
        print(json.dumps([digest, *map(sum, zip(*((len(s.cache_hits), len(s.cache_misses)) for s in stats)))]))
    """
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": os.pathsep.join(sys.path)}
    if "avx2" in simd.instructions():
        variables |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
        variables["NPY_DISABLE_CPU_FEATURES"] = "X86_V4 AVX512_ICL AVX512_SPR AVX512F AVX512_SKX"
    cold, warm = (
        subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True) for _ in range(2)
    )
    assert "Compiling" in cold.stderr and "Compiling" not in warm.stderr
    digest, hits, misses = json.loads(warm.stdout)
    assert hits > 10 and misses == 0
    assert digest == json.loads(cold.stdout)[0] == json.loads(pins.FILE.read_text())["cartpole"]["digest"]


def test_the_rehearsal_compiles_what_a_run_calls():
    scrimmage.train("cartpole", steps=1, workers=0, quiet=True)
    kernels = _fused(ppo_loss), adam_step, mlp.forward
    before = [list(own.signatures) for own in kernels]
    rehearsal.rehearse()
    assert [own.signatures for own in kernels] == before


def test_a_users_own_numba_functions_compile_as_ever():
    adam_step(f32([1]), f32([[0], [0]]), f32([1]), 1, 0.1, 1.0)
    assert numba.cfunc("float64(int64)")(lambda count: np.ones(count).sum()).ctypes(3) == 3
    assert gc.isenabled()


@kernel
def sines_and_cosines(angles):
    found = np.empty((len(angles), 2))
    for index, angle in enumerate(angles):
        found[index, 0], found[index, 1] = elementary.sine_and_cosine(angle)
    return found


def test_our_elementary_functions_are_within_two_units_of_the_systems():
    generator = np.random.default_rng(0)
    x = np.concatenate([generator.uniform(-700, 700, 10**4), generator.normal(size=10**4), [0, 1e-200]])
    np.testing.assert_array_max_ulp(elementary.exp_of(x), np.array([math.exp(own) for own in x]), 2)
    np.testing.assert_array_max_ulp(elementary.log_of(np.exp(x)), np.array([math.log(own) for own in np.exp(x)]), 2)
    np.testing.assert_array_max_ulp(sines_and_cosines(x), np.array([(math.sin(own), math.cos(own)) for own in x]), 2)
    np.testing.assert_equal(elementary.exp_of([0, -800, 800, -np.inf, np.nan]), [1, 0, np.inf, 0, np.nan])
    np.testing.assert_equal(elementary.log_of([1, 0, -1, np.inf, np.nan]), [0, -np.inf, np.nan, np.inf, np.nan])
    np.testing.assert_allclose(elementary.power([0, 0.3, 7], 0.6), np.power([0, 0.3, 7], 0.6), 1e-15)
    assert elementary.power(0.0, 0) == 1
    np.testing.assert_allclose(_sinh(x.clip(-50, 50)), np.sinh(x.clip(-50, 50)), 1e-12)
