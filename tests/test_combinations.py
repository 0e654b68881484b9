"""Every cell of docs/combinations.md trains, or is refused before the run starts. ray_cases.py has Ray's rows."""

import contextlib
import os
from pathlib import Path

import pytest
from support import TESTS, finish, free_port, start, train

import scrimmage
from scrimmage.api.planning import plan_of
from scrimmage.api.training import carry_out
from scrimmage.cli.words import settings_in
from scrimmage.engine.executors.scoped import Scoped
from scrimmage.engine.executors.volunteers.tokens import BanList
from scrimmage.engine.folder import RunFolder
from scrimmage.recipes import files
from scrimmage.recipes.catalogue import ALGORITHMS, WORLDS
from scrimmage.trainer.executors import open_executor
from scrimmage.trainer.flags import Flags
from scrimmage.trainer.session import Shared

LANES = {"lanes": 2, "horizon": 8}
REPLAY = LANES | {"learning_starts": 8, "minibatch": 4, "replay": 100}
OWN = {
    "ppo": LANES,
    "dqn": REPLAY,
    "sac": REPLAY,
    "mcq": LANES,
    "alphazero": REPLAY | {"simulations": 2, "play_simulations": 2, "updates_per_step": 0.125},
    "efficientzero": REPLAY | {"simulations": 2, "latent": 4, "updates_per_step": 0.125},
    "es": {"pairs": 2},
}
SMALL = {"steps": 64, "envs": 2, "hidden": [4], "episode_cap": 12, "eval_episodes": 1, "eval_every": 10**6}


def table(index):
    """For each row: its first two cells, and the cell of each algorithm."""
    text = [part for part in (TESTS.parent / "docs/combinations.md").read_text().split("\n\n") if part.startswith("|")]
    head, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in text[index].splitlines())
    assert head[2:] == list(ALGORITHMS)
    return [(row[0], row[1], dict(zip(ALGORITHMS, row[2:], strict=True))) for row in rows]


@contextlib.contextmanager
def refused(words):
    with pytest.raises(scrimmage.InputError, match=words):
        yield
    assert not Path("refused").exists()


def test_every_built_in_world_has_a_row():
    assert {example.split()[0] for _, example, _ in table(0)} >= set(WORLDS)


@pytest.mark.parametrize(("world", "cells"), [pytest.param(*row[1:], id=row[0]) for row in table(0)])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.slow
def test_a_world(algorithm, world, cells):
    settings = SMALL | OWN[algorithm] | settings_in(f"env={world}".split())
    if cells[algorithm] == "yes":
        run = train(algorithm, settings)
        assert (run.status, run.exact) == ("finished", True) and run.updates and run.best
    else:
        with refused(cells[algorithm]):
            train(algorithm, settings, out="refused")


def check_rows(name, **options):
    """All runs share one executor, as those of a sweep do, since starting it takes longer than they do."""
    flags, bans, rows = Flags(quiet=True, **options), BanList(Path()), [row for row in table(1) if row[0] == name]
    assert [schedule for _, schedule, _ in rows] == ["exact", "async"]
    settings = {algorithm: SMALL | own | {"env": "builtin:cartpole"} for algorithm, own in OWN.items()}
    settings["sac"]["env"] = "Pendulum-v1"
    settings["alphazero"] |= {"env": "builtin:connect4", "eval_against": "bot:mcts:2"}
    kinds = [files.parse(plan_of(*item).chosen) for item in settings.items()]
    with open_executor(flags, kinds, {}, bans) as executor:
        for _, schedule, cells in rows:
            for algorithm, cell in cells.items():
                plan, scope = plan_of(algorithm, settings[algorithm] | {"schedule": schedule}), algorithm + schedule
                with contextlib.closing(Scoped(executor, scope)) as scoped:
                    if cell != "yes":
                        with refused(cell):
                            carry_out(plan, RunFolder("refused"), flags, None, Shared(scoped, bans))
                        continue
                    run = carry_out(plan, RunFolder(scope), flags, None, Shared(scoped, bans))
                assert (run.status, run.exact) == ("finished", schedule == "exact") and run.updates
                assert scrimmage.reproduce(run, workers=0).identical, scope


@pytest.mark.parametrize(("name", "workers"), [("One process", 0), ("Local workers", 2)])
@pytest.mark.slow
def test_an_executor(name, workers):
    check_rows(name, workers=workers)


@pytest.mark.slow
def test_volunteers():
    address, token = f"127.0.0.1:{free_port()}", scrimmage.issue_token("combinations", trusted=True)
    helper = start("join", address, "--workers", 1, env=os.environ | {"SCRIMMAGE_TOKEN": token})
    check_rows("Volunteers", workers=0, listen=address)
    assert "contributed" in finish(helper)[0]
