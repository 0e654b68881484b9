"""Settings and recipes, as people type and save them."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TINY, cli, train

from scrimmage import InputError
from scrimmage.api.planning import plan_of
from scrimmage.core import typed
from scrimmage.core.settings import Settings
from scrimmage.recipes import files
from scrimmage.recipes.catalogue import ALGORITHMS, RECIPES


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("steps", "1e6", 1_000_000),
        ("steps", 2.5e5, 250_000),
        ("steps", "1_000", 1000),
        ("steps", np.int64(7), 7),
        ("learning_rate", "5e-4", 0.0005),
        ("learning_rate", ".001", 0.001),
        ("gamma", "1", 1.0),
        ("gamma", "1.", 1.0),
        ("seed", "007", 7),
        ("target", "-200", -200.0),
        ("target", "none", None),
        ("anneal", "False", False),
        ("hidden", "128,64", (128, 64)),
        ("hidden", "[32]", (32,)),
        ("hidden", 32, (32,)),
        ("hidden", "[]", ()),
        ("env", "123", "123"),
        ("steps", "1M", 10**6),
        ("steps", "2.5k", 2500),
        ("steps", "100,000", 100_000),
        ("steps", "1.000.000", 10**6),
        ("steps", "1 000 000", 10**6),
        ("seed", str(2**63 - 1), 2**63 - 1),
        ("target", "\u2212200", -200.0),
        ("anneal", "no", False),
        ("anneal", 1, True),
        ("activation", "ReLU", "relu"),
    ],
)
def test_spellings(name, given, expected):
    found = getattr(files.parse({name: given}), name)
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"learning_rat": 1}, "Unknown setting learning_rat. Did you mean learning_rate"),
        ({"lr": 1}, "Did you mean learning_rate"),
        ({"n_envs": 1}, "Did you mean envs"),
        ({"gamma": "1.5"}, "gamma is '1.5', but must be a number, at least 0 and at most 1"),
        ({"gamma": "0,99"}, "must be a number"),
        ({"steps": "100.000"}, "could mean 100 or 100000"),
        ({"hidden": "1,024"}, "one number or two"),
        ({"target": "1,500"}, "several things"),
        ({"learning_rate": "1m"}, "several things"),
        ({"steps": "1.5"}, "must be a whole number"),
        ({"steps": 0}, "at least 1"),
        ({"steps": True}, "whole number"),
        ({"steps": "1e400"}, "whole number"),
        ({"learning_rate": "nan"}, "above 0"),
        ({"anneal": "maybe"}, "true or false"),
        ({"activation": "rellu"}, "one of .*Did you mean relu"),
        ({"hidden": "64,0"}, "each a whole number, at least 1"),
        ({"algorithm": "pp0"}, "Did you mean ppo"),
        ({"env_args": {"thing": object()}}, "pass a function as env"),
        ({"workers": 2}, "Did you mean --workers"),
        ({"log_std": 0}, "log_std has no effect, because no action is continuous"),
        ({"bptt": 5}, "lstm is 0"),
        ({"league_size": 5}, "opponent is not league"),
        ({"central_critic": True}, "one agent"),
        ({"opponent": "league"}, "no seat for an opponent"),
        ({"eval_every": 0, "target": 5}, "target has no effect"),
        ({"envs": 2, "lanes": 3}, "each lane needs a game"),
        ({"envs": 10**6, "horizon": 10**6}, "GiB"),
        ({"hidden": [16384] * 4}, "parameters"),
        ({"encoder": "cnn"}, "needs an image"),
        ({"encoder": "vgg"}, "must be auto, mlp, cnn"),
    ],
)
def test_refusals_name_the_cause_and_leave_nothing(values, message):
    with pytest.raises(InputError, match=message):
        train("ppo", {"env": "builtin:cartpole", **values}, out="run")
    assert not Path("run").exists()


TEXT = '# für später\nenv = "Pendulum-v1"\nsteps = 1e4\nhidden = [\n  8,\n]\n[env_args]\ng = 5.0\ntown = "Köln €"\n'


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=repr)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(ending, encoding):
    mark = codecs.BOM_UTF16_BE if encoding == "utf-16-be" else b""
    Path("mine.toml").write_bytes(mark + TEXT.replace("\n", ending).encode(encoding))
    expected = {"env": "Pendulum-v1", "steps": 10_000, "hidden": [8], "env_args": {"g": 5.0, "town": "Köln €"}}
    assert vars(files.parse(files.read("mine.toml"))) == vars(files.parse(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps = 1\nenv = CartPole-v1\n", "(?s)line 2.*quotes"),
        ('env = "C:\\Users\\me\\game.py:Env"', "single quotes"),
        ('env = "envs\\new.py:Env"', "single quotes"),
        ("a = " + "[" * 5000, "nested"),
        ("#" * 2**24, "larger than"),
    ],
    ids=["bare", "bad escape", "silent escape", "deep", "large"],
)
def test_bad_files(text, message):
    Path("mine.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        files.read("mine.toml")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("anneal = False", "lower case"), ("steps = 1,000", "no commas"), ("steps = 1M", "digits alone"),
        ("gamma = .9", "each side of its point"), ("steps: 5", "in place of the colon"), ("seed = 2", "given twice"),
        ("hidden = (8, 8)", "square brackets"), ("target = None", "has no None"), ("steps =", "is missing"),
        ("```toml", "Markdown"), ("steps\u00a0= 5", "unusual space"),
        ("env = \u201cA\u201d", "straight"), ("// steps", "begins with #"), ("hidden = [8, 8", "not closed"),
    ],
)  # fmt: skip
def test_a_toml_error_names_its_cause(line, cause):
    with pytest.raises(InputError, match=cause):
        files.from_text(f"seed = 1\n{line}\n", "mine.toml")


def test_an_environment_file_is_found_beside_its_recipe():
    Path("project/envs").mkdir(parents=True)
    Path("project/envs/game.py").write_text(TINY.read_text())
    Path("project/mine.toml").write_text("env = 'envs\\game.py:Cue'\nsteps = 1\nenv_args.length = 9")
    run = train("project/mine.toml", {"env_args.length": 2})
    assert (run.path, run.settings["env_args"]) == (str(Path("runs/mine").absolute()), {"length": 2})


@pytest.mark.parametrize("name", RECIPES)
def test_a_printed_recipe_reads_back_the_same(name):
    Path("saved.toml").write_text(files.write(files.parse(files.read(name))))
    assert vars(files.parse(files.read("saved.toml"))) == vars(files.parse(files.read(name)))


def test_recipes_are_listed_and_explained():
    assert all(name in cli("recipes").stdout for name in ("cartpole", "workload-a"))
    assert "# Discount per decision.\ngamma = 0.99" in cli("recipes", "cartpole").stdout


def listed(settings):
    """The names under each heading."""
    parts = re.split(r"^# ---- (.*?) -+$", files.write(settings), flags=re.MULTILINE)[1:]
    return {heading: list(tomllib.loads(text)) for heading, text in zip(parts[::2], parts[1::2], strict=True)}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_printed_recipe_begins_with_the_usual_settings(algorithm):
    groups = listed(files.parse({"algorithm": algorithm}))
    usual = next(iter(groups.values()))
    assert {"env", "steps", "hidden", "learning_rate"} <= set(usual) and len(usual) <= 14
    assert "eval_every" in groups["Evaluation"] and all(groups.values())


def test_a_setting_that_cannot_vary_is_accepted_but_not_listed():
    Path("saved.toml").write_text(text := files.write(files.parse({"algorithm": "efficientzero", "env": "Game-v0"})))
    assert not {"activation", "populations", "expert_plays"} & tomllib.loads(text).keys()
    assert files.parse({"algorithm": "efficientzero", "activation": "relu", "populations": 1}).activation == "relu"
    assert not plan_of("saved.toml", {}).given  # so none of its values is refused for having no effect


def test_settings_that_no_group_names_are_the_algorithms_own():
    class Mine(Settings):
        boldness: Annotated[float, typed.about("How bold it is.")] = 0.5
        unexplained: int = 3
        only: Literal["one"] = "one"

    assert listed(Mine())["The algorithm"] == ["boldness", "unexplained"]


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
)


@pytest.mark.parametrize("name", typed.fields(type(files.parse({}))))
@given(value=values)
@pytest.mark.slow
def test_any_value_is_read_or_refused_by_name(name, value):
    try:
        settings = files.parse({name: value})
    except InputError as error:
        assert name in str(error)
    else:
        assert repr(getattr(files.parse(vars(settings)), name)) == repr(getattr(settings, name))


def test_a_table_without_effect_is_refused():
    with pytest.raises(InputError, match="encoder_args"):
        train("ppo", env="builtin:cartpole", encoder_args={"width": 1}, steps=1)


def test_each_name_that_a_written_recipe_groups_is_a_setting():
    names = {
        name
        for recipe in ALGORITHMS
        for name in typed.fields(type(files.parse({"algorithm": recipe, "env": "builtin:cartpole"})))
    }
    assert {name for group in files._GROUPS.values() for name in group.split()} <= names
