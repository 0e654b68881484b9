"""What is given or typed for an environment reaches its constructor, or is refused as ambiguous."""

import enum
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from support import TESTS, cli, train

import scrimmage
from scrimmage import InputError
from scrimmage.api.planning import plan_of
from scrimmage.cli.words import grid_in, settings_in
from scrimmage.core.arguments import decode
from scrimmage.core.typed import merge
from scrimmage.recipes import commands, files

GIVEN = {
    "goal": (2, 1), "nothing": None, "walls": {(0, 1), (2, 2)}, "pay": {3: [None, (1.0,)], "a.b": frozenset("x")},
    "table": np.eye(2, dtype=np.float32), "none": np.zeros((0, 3), bool), "count": np.int8(3), "level": Path("a/b"),
    "limit": float("inf"), "seeds": range(3), "grid": "SF\nFG", "raw": b"\0", "whole": 2.0, "order": {"z": {}, "a": 1},
}  # fmt: skip


def strict(**arguments):
    assert repr(arguments) == repr(GIVEN)
    arguments["table"][0] = 7  # which the next instance must not see
    return tiny.Cue()


def typed(lives=1, speed: float = 1, name="", flag=True, mode=None, goal=(0, 0), size: int | None = None, **others):
    return tiny.Cue()


@pytest.mark.slow
def test_what_python_gave_reaches_the_constructor_everywhere():
    run = train(env=f"{__file__}:strict", env_args=GIVEN, steps=16, envs=2, workers=1, out="run")
    assert scrimmage.resume("run", steps=32, workers=0, quiet=True).exact
    assert scrimmage.evaluate(scrimmage.export(run, out="a.safetensors"), episodes=1).changed == []
    assert train("run/settings.toml", steps=16).digest == run.digest
    assert run.digest in cli(*shlex.split(commands.command(run.settings))[1:], "--workers", 0).stdout


def test_what_cannot_be_stored_is_refused():
    for value in (enum.IntEnum("Level", "easy").easy, np.array([object()]), np.zeros(2**20), len):
        with pytest.raises(InputError, match="pass a function as env"):
            train(env=tiny.Cue, env_args={"length": value})


def reaches(word):
    plan = plan_of("ppo", merge({"env": f"{__file__}:typed"}, settings_in([f"env_args.{word}"])))
    return decode(plan.chosen["env_args"])[word.partition("=")[0]]


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("a=[True,False]", [True, False]), ("a=[true, null]", [True, None]), ("a=[.5,.25]", [0.5, 0.25]),
        ("a=[(0,0),(1,1)]", [(0, 0), (1, 1)]), ("a={'k':1}", {"k": 1}), ('a={"k":1}', {"k": 1}), ("a={k=1}", {"k": 1}),
        ("a=(2,1)", (2, 1)), ("a=None", None), ("a=-inf", -np.inf), ("a=1_000", 1000), ("a=1e3", 1000.0), ("a=7", 7),
        ('a="no"', "no"), ("a=4x4", "4x4"), ("a=1M", "1M"), ("a=a,b", "a,b"), ("a=2020-01-02", "2020-01-02"),
        ("a=1.2.3", "1.2.3"), (r"a='data\new'", r"data\new"), ("a=\u22125", -5), ("a=", ""), ("a=1.000", 1.0),
        ("lives=1e3", 1000), ("lives=1k", 1000), ("lives=1,000", 1000), ("lives=007", 7), ("size=1e2", 100),
        ("speed=1e3", 1000.0), ("name=0050", "0050"), ("name=2020_01", "2020_01"), ("name=no", "no"),
        ("name=none", "none"), ("flag=no", False), ("flag=On", True), ("mode=none", None), ("goal=2,1", (2, 1)),
    ],
)  # fmt: skip
def test_what_is_typed(word, expected):
    assert repr(reaches(word)) == repr(expected)


@pytest.mark.parametrize(
    "word",
    ["a=no", "a=none", "a=0050", "a=2020_01", "a=[a,b]", "a={k:1}", "a=[1,2", "a=1,000", "speed=0,5", "lives=100.000"],
)
def test_what_is_ambiguous_is_refused(word):
    with pytest.raises(InputError, match=r"env_args\.\w+ is .* several things"):
        reaches(word)


def test_a_recipes_numbers_are_read_as_the_command_lines():
    Path("mine.toml").write_text(f"env = '{__file__}:typed'\n[env_args]\nlives = 1e3\nspeed = 1e3\nother = [1e3]")
    assert repr(plan_of("mine.toml", {}).chosen["env_args"]) == "{'lives': 1000, 'speed': 1000.0, 'other': [1000.0]}"
    Path("mine.toml").write_text("steps = 100.000")
    with pytest.raises(InputError, match="could mean 100 or 100000"):
        plan_of("mine.toml", {})


def test_a_setting_below_the_table_and_a_path_with_escapes_are_both_named():
    Path("mine.toml").write_text(f"env = '{__file__}:typed'\n[env_args]\npath = \"data\\new\\table.csv\"\nsteps = 3000")
    for command in ("recipes", "check", "train"):
        errors = cli(command, "mine.toml", status=2).stderr
        assert "steps stands below [env_args]" in errors and "holds a line break and a tab" in errors
    Path("mine.toml").write_text('env = "builtin:maze"\n[env_args]\nsteps = 1e1')
    assert plan_of("mine.toml", {}).chosen["env_args"] == {"steps": 10}


def test_a_comma_in_a_sweeps_number_is_refused():
    with pytest.raises(InputError, match="one number or two"):
        grid_in(["steps=100,000"])


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters(), max_size=8)
    | st.binary(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.dictionaries(st.text(max_size=3) | st.integers(), inner, max_size=3)
    ),
)


@given(values)
def test_a_written_recipe_and_a_printed_command_read_back(value):
    settings = files.parse({"env_args": {"a": value}})
    assert repr(decode(settings.env_args)) == repr({"a": value})
    for again in (
        files.from_text(files.write(settings), "saved"),
        json.loads(json.dumps({"env_args": settings.env_args})),
        merge(settings_in([f"env_args.a={commands.typed('env_args.a', settings.env_args['a'])}"])),
    ):
        assert repr(decode(files.parse(again).env_args)) == repr({"a": value})


def test_arguments_without_effect_are_refused_but_a_recipes_own_give_way():
    depot = shutil.copy(TESTS.parent / "examples/depot.map", ".")
    plan_of("maze", {"env_args": {"map": depot, "agents": 2}})
    for attempt in (train, lambda **settings: scrimmage.evaluate("bot:pibt", **settings)):
        with pytest.raises(InputError, match="size has no effect, because a map is given"):
            attempt(env="builtin:maze", env_args={"map": depot, "agents": 2, "size": 12})


@pytest.mark.parametrize("word", ["auto", "none", None])
def test_a_recipes_expert_can_be_switched_off(word):
    seen = []
    train("primal2", {"env_args.agents": 2}, expert=word, steps=1, eval_every=0, callback=seen.append)
    assert seen and "train/imitation" not in seen[0]
