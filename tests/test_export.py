"""An exported agent acts as the agent does."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import tiny
import tiny_zoo
import torch
from support import TINY, cli, cli_json, train

import scrimmage
from scrimmage import InputError, ScrimmageError
from scrimmage.core.blob import Blob
from scrimmage.nets import portable


class Everything(tiny.Cue):
    """Every kind of space at once, and at random."""

    def __init__(self, discrete=False, images=False):
        super().__init__()
        sees = {
            name: space
            for name, (space, _) in tiny.OBSERVATIONS.items()
            if images or len(space.shape or ()) < 2 or "matrix" in name
        }
        if not images:
            del sees["image and vector"]
        acts = {name: space for name, (space, _) in tiny.ACTIONS.items()}
        chosen = "discrete with a start", "integer box", "multidiscrete matrix", "multibinary matrix"
        self.observation_space = gym.spaces.Dict(sees, seed=0)
        self.action_space = gym.spaces.Dict({name: acts[name] for name in (chosen if discrete else acts)})
        self.show, self.score = self.observation_space.sample, lambda action: self.cue


def by_port(prefix, value):
    if not isinstance(value, dict | tuple):
        return {prefix: np.asarray(value)}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {port: leaf for key, part in parts for port, leaf in by_port(f"{prefix}.{key}", part).items()}


def lively(algorithm, **settings):
    """An agent whose actions vary with what it sees."""
    quick = {"learning_starts": 0} if algorithm == "dqn" else {"epochs": 2}
    return train(algorithm, steps=64, envs=4, learning_rate=0.01, eval_every=0, hidden=[16], **quick, **settings)


@pytest.mark.parametrize(
    ("algorithm", "arguments", "settings"),
    [
        ("ppo", {"images": True}, {"lstm": 8, "frames": 2, "image_features": 8}),
        ("dqn", {"discrete": True}, {"frames": 3, "inputs": ["*", "*@1-*@2 within 0.5"]}),
    ],
    ids=["recurrent ppo with images", "dqn with frames"],
)
@pytest.mark.slow
def test_onnx_picks_the_agents_actions_in_every_kind_of_space(algorithm, arguments, settings):
    run, env = lively(algorithm, env=Everything, env_args=arguments, **settings), Everything(**arguments)
    session, agent = onnxruntime.InferenceSession(scrimmage.export(run, out="agent.onnx").path), scrimmage.load(run)
    assert str(Path(scrimmage.__file__).parent).encode() not in Path("agent.onnx").read_bytes()
    names, seen = [output.name for output in session.get_outputs()], set()
    for size in (1, 17):
        space, memory = gym.vector.utils.batch_space(env.observation_space, size), session.get_inputs()[-1]
        memory = np.zeros((size, memory.shape[1]), np.float32)
        agent.reset()
        for _ in range(4):
            observation = space.sample()
            given = by_port("observation", observation) | {"memory": memory}
            for port in session.get_inputs():  # Gymnasium batches a Discrete as 64 bits, whatever it is
                given[port.name] = given[port.name].astype({"float": "float32"}.get(port.type[7:-1], port.type[7:-1]))
            found = dict(zip(names, session.run(None, given), strict=True))
            memory, expected = found.pop("next_memory"), by_port("action", agent.act(observation))
            assert found.keys() - {"probabilities", "value"} == expected.keys()
            for name, action in expected.items():
                np.testing.assert_allclose(found[name], action, rtol=1e-5, atol=1e-4, err_msg=name, strict=True)
            seen.update(map(tuple, found["action.multidiscrete matrix"].reshape(size, -1).tolist()))
    assert len(seen) > 2


@pytest.mark.slow
def test_onnx_takes_a_mask_that_came_in_the_info():
    run = lively("dqn", env=tiny.Masked, env_args={"actions": 12}, only_actions=[0, 1, 2, 6, 11])
    session, agent = onnxruntime.InferenceSession(scrimmage.export(run, out="agent.onnx").path), scrimmage.load(run)
    generator = np.random.default_rng(0)
    seen, mask = generator.random((200, 3), np.float32), generator.random((200, 12)) < 0.2
    mask[:, 5] = True
    (action,) = session.run(["action"], {"observation": seen, "mask": mask})
    assert action.tolist() == agent.act(seen, mask).tolist()
    assert mask[np.arange(200), action].all()
    assert 5 in action


@pytest.mark.slow
def test_onnx_holds_an_encoder_and_takes_pettingzoos_mask_as_the_mask():
    written = scrimmage.export("builtin:connect4-league", out="agent.onnx")
    assert "observation int8[batch, 6, 7, 2], mask bool[batch, 7]" in written.notes[0]
    board = np.zeros((2, 6, 7, 2), np.int8)
    board[:, 3:, 6, 0] = board[:, 5, :2, 1] = board[:, 4, 0, 1] = 1
    mask = np.array([[True] * 7, [True] * 6 + [False]])
    wins, other = onnxruntime.InferenceSession("agent.onnx").run(None, {"observation": board, "mask": mask})[0]
    assert (wins, other) == (
        6,
        scrimmage.load("builtin:connect4-league").act({"observation": board[1], "action_mask": mask[1]}),
    )


def test_weights_of_half_the_size_act_alike():
    whole, half = (scrimmage.export("builtin:cheetah", out=f"{own}.safetensors", half=own) for own in (False, True))
    assert half.bytes < 0.6 * whole.bytes
    seen = np.linspace(-1, 1, 17)
    assert scrimmage.load(half.path).act(seen) == pytest.approx(scrimmage.load(whole.path).act(seen), abs=0.01)


@pytest.mark.slow
def test_onnx_holds_the_policy_of_one_seat():
    run = lively("ppo", env=tiny_zoo.Comings, env_args={"different": True})
    with pytest.raises(InputError, match="which seat"):
        scrimmage.export(run, out="agent.onnx")
    assert "observation float[batch, 1]" in scrimmage.export(run, out="agent.onnx", seat="blue_0").notes[0]


def test_an_export_that_differs_is_not_written(monkeypatch):
    run, columns = lively("ppo", env="Pendulum-v1"), portable._columns
    Path("agent.onnx").write_text("the one before")
    monkeypatch.setattr(portable, "_columns", lambda field, value: 1.2 * columns(field, value))
    with pytest.raises(ScrimmageError, match="acted otherwise than the agent"):
        scrimmage.export(run, out="agent.onnx", force=True)
    assert Path("agent.onnx").read_text() == "the one before"


def test_a_safetensors_file_stands_for_the_run_anywhere():
    cli("train", "cartpole", "steps=6000", "frames=2", "--out", "run")
    expected = cli_json("eval", "run", "--episodes", 9)
    assert cli_json("export", "run", "--out", "new folder/a.safetensors")["bytes"] < 50_000
    Path("run").rename("gone")
    assert cli_json("eval", "new folder/a.safetensors", "--episodes", 9) == expected
    blob = Blob(Path("new folder/a.safetensors").read_bytes())
    assert blob.meta["command"] == "scrimmage train cartpole frames=2 steps=6000"
    cli("export", "new folder/a.safetensors", "--out", "b.safetensors")
    assert Path("b.safetensors").read_bytes() == blob.data


def test_an_exported_agent_imports_its_environment_only_for_its_trainer(monkeypatch, tmp_path):
    written = scrimmage.export(train(env=f"{TINY}:Cue", steps=1), out="a.safetensors")
    assert scrimmage.evaluate(written, episodes=1).length == 4
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "stranger"))
    with pytest.raises(InputError, match="--allow-env"):
        scrimmage.evaluate(written)


def test_an_own_encoder_is_left_out_of_safetensors_and_that_is_said():
    written = scrimmage.export(lively("ppo", env=tiny.Cue, encoder=torch.nn.Linear(3, 5)), out="a.safetensors")
    assert "or passes encoder=" in written.notes[0]
    assert scrimmage.load(written, encoder=torch.nn.Linear(3, 5)).act([1, 0, 0]) in range(3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("builtin:connect4 --out a.pt", "must end in .safetensors or .onnx"),
        ("bot:random --out a.onnx", "is a bot"),
        (f"builtin:connect4 --out {TINY}/a.safetensors", "Cannot write"),
        ("builtin:connect4 --out a.safetensors --seat player_0", "takes no seat"),
    ],
)
def test_bad_exports(words, message):
    assert message in cli("export", *words.split(), status=2).stderr
    assert not list(Path().iterdir())
