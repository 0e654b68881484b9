"""The examples run as they stand, and do what they say."""

import json
import re
import runpy
from pathlib import Path

import pytest
import torch
from support import TESTS, cli, cli_json, finish, free_port, rows, start, train, wait_for_rows

from scrimmage import InputError
from scrimmage.parts import OnLanes, OnLanesSettings, TorchTrainee

EXAMPLES = TESTS.parent / "examples"
REINFORCE = f"{EXAMPLES}/own_algorithm.py:Reinforce"


@pytest.mark.parametrize(
    ("name", "least", "made"),
    [
        ("own_environment", 0.9, "grid.gif"),
        ("own_game", 0.6, "runs/nim"),
        ("own_network", 100, "residual.onnx"),
        ("own_algorithm", 200, "runs/reinforce"),
        ("own_loss", 200, "runs/penalised"),
        ("td3", -400, "runs/td3"),
    ],
)
@pytest.mark.slow
def test_an_example_learns(name, least, made, capsys):
    path = EXAMPLES / f"{name}.py"
    runpy.run_path(str(path), run_name="__main__")
    assert float(re.search(r"mean return.*: (.*)", capsys.readouterr().out)[1]) > least
    assert Path(made).exists()
    assert len(path.read_text().splitlines()) < 100


@pytest.mark.slow
def test_an_own_algorithm_ends_on_one_digest_with_volunteers_and_a_kill():
    words = "train", REINFORCE, "env=builtin:cartpole", "steps=40000", "gamma=0.9"
    address = f"127.0.0.1:{free_port()}"
    helper = start("join", address, "--workers", 1, "--allow-env", REINFORCE)
    trainer = start(*words, "--out", "run", "--listen", address, "--workers", 0, "--checkpoint-every", 0)
    wait_for_rows("run", 5)
    for process in (trainer, helper):
        process.kill()
        finish(process, -9)
    assert cli_json("resume", "run")["digest"] == cli_json(*words)["digest"]

    record = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps(record | {"signature": "a stranger's"}))
    assert "--allow-env" in cli("resume", "run", "steps=1e5", status=2).stderr
    assert cli_json("eval", "run", "--episodes", 2)["mean"] > 9


def test_an_own_algorithm_may_be_a_class_with_plain_settings_and_tensors_as_metrics():
    class Idle(OnLanes):
        class Settings(OnLanesSettings):
            level: float = 0.5

        def network(self, start):
            return TorchTrainee(start)

        def update(self, done):
            return {"loss/level": torch.full([int(self.settings.level)], 3.0)}

    assert rows(train(Idle, env="builtin:cartpole", steps=1, level=1))[0]["loss/level"] == 3
    with pytest.raises(InputError, match="one number for each metric"):
        train(Idle, env="builtin:cartpole", steps=1, level=2)


def test_what_is_not_an_algorithm_is_refused():
    assert "is not an algorithm" in cli("train", f"{TESTS}/tiny.py:Cue", "env=CartPole-v1", status=2).stderr
