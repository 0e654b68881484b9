"""What users build on: their own learners, actors and step observers, and the options of our network."""

from collections import deque
from pathlib import Path
from typing import Annotated

import numpy as np
import onnxruntime
import pytest
import torch
from support import TESTS, cli, cli_json, finish, free_port, rows, start, train

import scrimmage
from scrimmage import InputError
from scrimmage.parts import Dqn, OnLanes, OnLanesSettings, Ppo, StepObserver, TorchTrainee, about, with_gradient
from scrimmage.recipes import agents

TD3 = f"{TESTS.parent}/examples/td3.py:Td3"
SHORT = {"env": "Pendulum-v1", "envs": 2, "lanes": 2, "horizon": 20, "steps": 200, "eval_every": 0}
SHORT_TD3 = SHORT | {"learning_starts": 40, "minibatch": 8, "hidden": 8}
SEEN = np.array([[1, 0, 0.5], [0, -1, 30]], np.float32)


class StopError(Exception):
    pass


def interrupted(recipe, **settings):
    def stop(row):
        if row["steps"] >= 120:
            raise StopError

    with pytest.raises(StopError):
        train(recipe, out="broken", callback=stop, **settings)
    return train(recipe, out="broken", **settings)


def weights(run):
    return agents.find(f"{run.path}:latest").blob.arrays()


def test_plain_pytorch_resumes_exactly_and_forks():
    whole = train(TD3, **SHORT_TD3)
    resumed = interrupted(TD3, **SHORT_TD3)
    assert (resumed.digest, resumed.updates, resumed.exact) == (whole.digest, 80, True)
    assert train(TD3, seed=1, **SHORT_TD3).digest != whole.digest
    for origin in ("fork", "init"):
        idle = train(TD3, SHORT_TD3 | {"learning_starts": 10_000, origin: whole.path})
        assert (idle.digest, idle.updates) == (whole.digest, 0)


@pytest.mark.slow
def test_an_own_actor_plays_on_workers_and_volunteers_and_exports():
    run = train(TD3, **SHORT_TD3)
    assert train(TD3, workers=2, **SHORT_TD3).digest == run.digest
    address = f"127.0.0.1:{free_port()}"
    helper = start("join", address, "--workers", 1, "--allow-env", TD3)
    words = [f"{name}={value}" for name, value in SHORT_TD3.items()]
    assert cli_json("train", TD3, *words, "--listen", address, "--workers", 0)["digest"] == run.digest
    finish(helper)

    actions = scrimmage.load(run).act(SEEN)
    assert 0 < np.abs(scrimmage.load(run, seed=0).act(SEEN, sample=True) - actions).max() < 2
    session = onnxruntime.InferenceSession(scrimmage.export(run, out="td3.onnx").path)
    np.testing.assert_allclose(session.run(["action"], {"observation": SEEN})[0], actions, atol=1e-5)
    exported = scrimmage.export(run, out="td3.safetensors")
    assert (scrimmage.load(exported).act(SEEN) == actions).all()
    assert str(TESTS.parent).encode() not in Path(exported).read_bytes()


class Plain:
    updates = 0

    def __init__(self, module):
        self.module = module

    def weights(self):
        return {name: tensor.numpy() for name, tensor in self.module.state_dict().items()}

    def state(self):
        return {}


def algorithm(make, update=lambda self, done: []):
    return type("Own", (OnLanes,), {"network": lambda self, start: make(start), "update": update})


def test_any_object_with_the_weights_of_one_layer_is_a_linear_policy():
    made = []
    run = train(algorithm(lambda _: made.append(Plain(torch.nn.Linear(3, 1))) or made[-1]), **SHORT)
    expected = (2 * made[-1].module(torch.tensor(SEEN))).clamp(-2, 2).detach()
    np.testing.assert_allclose(scrimmage.load(run).act(SEEN), expected, atol=1e-5)


def test_weights_that_nobody_could_act_by_are_refused_with_the_cure():
    layers = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.ReLU(), torch.nn.Linear(4, 1))
    with pytest.raises(InputError, match="Give the algorithm an Actor"):
        train(algorithm(lambda _: Plain(layers)), **SHORT)


def test_a_state_may_hold_a_state_dict_and_what_it_cannot_hold_is_named():
    class WithCritic(TorchTrainee):
        def __init__(self, start):
            super().__init__(start)
            self.q = start.state.get("q") or torch.nn.Linear(3, 1).state_dict()

        def state(self):
            return super().state() | {"q": self.q}

    def update(self, done):
        for learner, _ in self.experience(done):
            learner.q["bias"] += torch.randn(1)
            yield learner.descend((learner.module.log_std - learner.q["bias"]).square().sum(), 0.1, max_norm=100)

    own = algorithm(WithCritic, update)
    assert interrupted(own, **SHORT).digest == train(own, **SHORT).digest

    class Odd(TorchTrainee):
        def state(self):
            return super().state() | {"more": [{"file": Path()}]}

    with pytest.raises(InputError, match=r"state\(\)\['more'\]\[0\]\['file'\] is a PosixPath"):
        train(algorithm(Odd), **SHORT)


def test_ppos_own_term_by_autograd_learns_what_ppo_does():
    class Same(Ppo):
        class Learner(Ppo.Learner):
            @with_gradient
            def policy_loss(self, ratio, advantage):
                return -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)

    ours, theirs = (weights(train(recipe, **SHORT)) for recipe in ("ppo", Same))
    for name, array in ours.items():
        np.testing.assert_allclose(theirs[name], array, atol=1e-4)


class Counter(StepObserver):
    decisions = steps = 0

    def on_decision(self, rows, turn, choice):
        self.decisions += len(choice.action)

    def on_step(self, view, ended):
        self.steps += 1

    def metrics(self):
        return {"train/decisions": self.decisions, "train/ticks": self.steps}


def test_a_step_observer_adds_metrics_and_changes_nothing():
    class Watched(Ppo):
        def observers(self):
            return [Counter()]

    run = train(Watched, SHORT | {"envs": 4})
    assert {(row["train/decisions"], row["train/ticks"]) for row in rows(run)} == {(40, 20)}
    assert run.digest == train("ppo", SHORT | {"envs": 4}).digest


def test_own_settings_are_listed_and_checked():
    own = algorithm(TorchTrainee)
    own.Settings = type(
        "Settings", (OnLanesSettings,), {"__annotations__": {"k": Annotated[int, about("k", ge=1)]}, "k": 1}
    )
    with pytest.raises(InputError, match="The setting k is 0"):
        train(own, k=0, **SHORT)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["ppo", "dqn"])
def test_layer_norm_and_residual_links_learn_and_export(recipe):
    run = train(recipe, env="builtin:cartpole", steps=30_000, hidden=[32, 32], layer_norm=True, residual=True)
    assert run.best["score"] > 150
    assert {"0/actor.0.gain", "0/actor.1.shift"} < weights(run).keys()
    scrimmage.export(run, out="agent.onnx")  # which compares the compiled network with PyTorch's
    needed = {"ppo": "layer_norm=true residual=true", "dqn": "residual=true"}[recipe]  # dqn's recipe has the other
    with pytest.raises(InputError, match=f"these settings: {needed}"):
        train(recipe, env="builtin:cartpole", hidden=[32, 32], init=run.path)


def test_the_critic_has_widths_of_its_own():
    found = weights(train("ppo", hidden=[4], critic_hidden=[6, 5], **SHORT))
    assert [found[f"0/{name}.weight"].shape for name in ("actor.1", "critic.1", "critic.2")] == [(1, 4), (5, 6), (1, 5)]
    with pytest.raises(InputError, match="no two hidden layers"):
        train("ppo", hidden=[4, 5], residual=True, **SHORT)


def test_an_encoder_takes_arguments():
    Path("nets.py").write_text(
        "import torch\n\ndef make(space, widths):\n"
        "    assert type(widths) is tuple\n    return torch.nn.Linear(space.shape[0], sum(widths))"
    )
    words = (
        "train",
        "ppo",
        "encoder=nets.py:make",
        *(f"{name}={value}" for name, value in SHORT.items()),
        "--workers",
        0,
    )
    cli(*words, "encoder_args.widths=(3, 4)", "--out", "run")
    assert weights(scrimmage.info("run"))["0/actor.0.weight"].shape == (64, 7)
    assert scrimmage.load(scrimmage.export("run", out="agent.safetensors")).act(SEEN).shape == (2, 1)
    for wrong, complaint in (("width=3", "does not take"), ("widths=../a.pt", "no path"), ("api_key=a", "credential")):
        with pytest.raises(InputError, match=complaint):
            train("ppo", dict([f"encoder_args.{wrong}".split("=")]), encoder="nets.py:make", **SHORT)


class Helper:
    def __init__(self):
        self.layer = torch.nn.Linear(3, 1)
        self.optimiser = torch.optim.Adam(self.layer.parameters(), 0.01)


class Forgetful(Plain):
    """It keeps its state in every way that people do, and reports none of it."""

    def __init__(self, rate=0.01):
        self.helper, self.count, self.recent = Helper(), 0, deque(maxlen=2)
        self.helper.optimiser.param_groups[0]["lr"] = rate
        self.generator, self.mean = np.random.default_rng(0), np.zeros(1)

    def weights(self):
        return self.helper.layer.state_dict()

    def learn(self):
        self.count += 1
        self.recent.append(self.generator.random())
        self.mean += self.count
        goal = sum(self.recent) + float(self.mean[0]) + getattr(self, "cached", 0)
        self.helper.optimiser.zero_grad()
        (self.helper.layer.bias - goal).square().sum().backward()
        self.helper.optimiser.step()
        self.cached = self.helper.layer.bias.detach().exp()


class Noisy(torch.nn.Linear):
    def __init__(self, blueprint):
        super().__init__(3, 1)

    def sample(self, inputs, noise):
        return self(inputs) + torch.randn_like(noise)


def forgetful(rate=0.01):
    def update(self, done):
        for learner, experience in self.experience(done):
            learner.mean += experience.action.mean()
            learner.learn()

    own = algorithm(lambda _: Forgetful(rate), update)
    own.Actor = Noisy
    return own


def test_a_learners_attributes_are_kept_and_a_fork_has_its_own_rate():
    whole = train(forgetful(), **SHORT)
    assert interrupted(forgetful(), **SHORT).digest == whole.digest
    assert train(forgetful(rate=0.0), fork=whole.path, **SHORT).digest == whole.digest


def test_a_subclass_of_a_built_in_learner_keeps_its_modules():
    class Shifted(Dqn):
        class Learner(Dqn.Learner):
            def __init__(self, *arguments):
                super().__init__(*arguments)
                self.layer = torch.nn.Linear(1, 1)

            def target(self, batch):
                self.layer.bias.data += 0.1
                return super().target(batch) + self.layer.bias.item()

    settings = SHORT | {"env": "builtin:cartpole", "learning_starts": 20}
    assert interrupted(Shifted, **settings).digest == train(Shifted, **settings).digest


@pytest.mark.parametrize(
    ("where", "name", "term", "complaint"),
    [
        ("Learner", "value_loss", with_gradient(lambda _, a, b: (a - b).square().mean()), "without a mean"),
        ("Learner", "value_loss", lambda _, a, b: (a - b) ** 2, "a gradient for each row"),
        ("Learner", "entropy_loss", with_gradient(lambda _, a: a), "no term entropy_loss"),
        ("algorithm", "policy_loss", with_gradient(lambda _, a, b: a * b), "belongs in"),
    ],
)
def test_a_wrong_term_is_named(where, name, term, complaint):
    members = {"Learner": type("Learner", (Ppo.Learner,), {name: term})} if where == "Learner" else {name: term}
    with pytest.raises(InputError, match=complaint):
        train(type("Own", (Ppo,), members), **SHORT)


def test_a_class_with_described_settings_reaches_workers_from_memory():
    class Described(Ppo):
        class Settings(Ppo.Settings):
            k: Annotated[int, about("k", ge=1)] = 1

    assert train(Described, workers=1, k=2, **SHORT).digest == train("ppo", **SHORT).digest
