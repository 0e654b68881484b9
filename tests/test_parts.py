"""Parts that any world can use: imitation, populations and whole lives. And evolution strategies."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from msgspec.structs import replace
from support import rows, train

import scrimmage
from scrimmage.algorithms.ppo import valid_loss_of
from scrimmage.core.blob import under
from scrimmage.data.experience import Experience
from scrimmage.kernels.returns import CONTINUES, PAUSED, TERMINAL
from scrimmage.recipes import agents, files
from scrimmage.recipes.context import Context
from scrimmage.rollout import whole_lives

CARTPOLE, CONNECT4 = {"env": "builtin:cartpole"}, {"env": "builtin:connect4"}
SURVIVAL = {"env": "builtin:survival", "env_args": {"cap": 8, "side": 12}}


def learner(**values):
    settings = files.parse(values)
    context = Context(settings, {})
    context.worlds.probe()
    algorithm = context.algorithm(settings.algorithm)(settings, context)
    algorithm.load(None, "cpu")
    return algorithm


@pytest.fixture(scope="module")
def expert(tmp_path_factory):
    return train("cartpole", out=tmp_path_factory.mktemp("expert") / "run").path


@pytest.mark.parametrize(
    "settings",
    [{"expert_plays": 0}, {"expert_plays": 1}, {"compute": "gradients", "horizon": 8, "learning_rate": 0.01}],
    ids=str,
)
@pytest.mark.slow
def test_imitation_alone_clones_an_expert_without_any_reward(expert, settings):
    run = train("ppo", CARTPOLE | settings, expert=expert, imitation=1, steps=8000, eval_every=0)
    assert scrimmage.evaluate(run, episodes=10).mean > 300
    assert "loss/policy" not in rows(run)[-1] and rows(run)[-1]["loss/imitation"] < rows(run)[0]["loss/imitation"]
    if "expert_plays" in settings:  # the expert's returns are not passed off as the learner's
        assert any(row["train/episodes"] for row in rows(run)) != settings["expert_plays"]


def test_the_share_of_imitation_is_kept_and_annealed():
    options = {"expert": "bot:random", "envs": 2, "lanes": 2, "horizon": 2, "steps": 800, "eval_every": 0}
    run = train("ppo", CARTPOLE, imitation=0.8, imitation_steps=400, **options)
    shares = np.reshape([row["train/imitation"] for row in rows(run)], (4, -1)).mean(1)
    np.testing.assert_allclose(shares, [0.6, 0.2, 0, 0], atol=0.04)


@pytest.mark.parametrize("plays", [0, 1])
def test_the_expert_labels_every_state_and_plays_only_when_it_should(plays):
    ppo = learner(
        **CONNECT4, expert="bot:alphabeta:2", imitation=0.5, expert_plays=plays, lanes=2, opponent="bot:random"
    )
    jobs = ppo.plan(0)
    results = [ppo.work(job) for job in jobs]
    taught, played = (Experience(**{name: own.arrays[name] for name in Experience._fields}) for own in results)
    assert (
        [job.kind for job in jobs] == ["imitate", "play"]
        and (taught.taught == taught.decided).all()
        and not played.taught.any()
    )
    agreement = (taught.label == taught.action)[taught.decided].mean()
    assert agreement == 1 if plays else agreement < 0.3
    ppo.check_result(jobs[0], results[0])
    results[0].arrays["lesson"][taught.decided, 1] = 7
    with pytest.raises(ValueError, match="out of range"):
        ppo.check_result(jobs[0], results[0])


def test_dqn_learns_from_an_experts_play(expert):
    run = train("dqn", CARTPOLE, expert=expert, imitation=1, steps=2000, envs=2, eval_every=0)
    assert run.updates and not any(row["train/episodes"] for row in rows(run))


def test_the_valid_loss_on_numbers_that_can_be_redone_by_hand():
    logits, mask = np.array([[0.0, 2, 0, -1], [0, 2, 0, -1]]), np.array([[1, 1, 1, 0], [1, 0, 1, 1]], bool)
    loss, _, invalid = valid_loss_of(logits, mask, np.array([2, 2]))
    np.testing.assert_allclose(
        loss, np.array([0.693 + 0.127 + 0.693 + 0.313, 0.693 + 2.127 + 0.693 + 1.313]) / 4, atol=1e-3
    )
    assert invalid.tolist() == [0, 1]


@pytest.mark.slow
def test_the_valid_loss_teaches_the_mask_and_primal2_logs_its_figures():
    small = {"env_args.agents": 8, "env_args.size": 10, "env_args.steps": 16, "env_args.conventions": True}
    run = train("primal2", small, valid_weight=16, imitation=0.25, steps=12_000, minibatch=256, eval_every=0)
    first, last = rows(run)[0], rows(run)[-1]
    assert last["loss/invalid_moves"] < first["loss/invalid_moves"] / 2
    names = (
        "train/value train/stops train/return train/goals loss/valid loss/imitation loss/policy loss/value loss/entropy"
    )
    assert set(names.split()) <= {name for row in rows(run) for name in row}


def test_primal2_at_full_size_has_the_published_weights_and_learns():
    tiny = {"env_args.agents": 2, "env_args.size": 6, "envs": 2, "horizon": 2, "steps": 1, "eval_every": 0}
    run = train("primal2", tiny, encoder="builtin:primal2-full", lstm=512, hidden=[])
    assert run.updates and 3.6e6 < sum(array.size for array in agents.find(run).blob.arrays().values()) < 4e6


@pytest.mark.parametrize(
    ("recipe", "settings", "complaint"),
    [
        ("ppo", {"imitation": 0.2}, "no expert is named"),
        ("ppo", {"expert": "bot:pibt"}, "plays only env=builtin:maze"),
        ("ppo", {"expert": "builtin:connect4"}, "The agent sees"),
        ("ppo", {"expert": "bot:random", "only_actions": [0]}, "does not go with only_actions"),
        ("ppo", {"populations": 2}, "one agent"),
        ("ppo", {"whole_lives": 10}, "compute is not gradients"),
        ("ppo", {"whole_lives": 10, "compute": "gradients", "frames": 2}, "neither lstm nor frames"),
        ("es", CONNECT4, "opponent=together"),
        ("es", {"schedule": "async"}, "no schedule=async"),
    ],
)
def test_what_cannot_work_is_refused(recipe, settings, complaint):
    with pytest.raises(scrimmage.InputError, match=complaint):
        train(recipe, CARTPOLE | settings, steps=1)


@pytest.mark.parametrize(
    "values", [{}, {"compute": "gradients"}, {"algorithm": "dqn", "learning_starts": 0, "updates_per_step": 1}], ids=str
)
def test_only_the_populations_that_played_are_updated(values):
    algorithm = learner(**CONNECT4, **values, populations=8, envs=1, lanes=1, horizon=6, opening=0)
    before, (job,) = algorithm.agent().arrays(), algorithm.plan(0)
    algorithm.learn([(job, algorithm.work(job))])
    weights = [
        [under(str(index), own)["actor.0.weight"] for own in (before, algorithm.agent().arrays())] for index in range(8)
    ]
    assert sum((old != new).any() for old, new in weights) == 2  # no game ends within six moves
    assert len({old.tobytes() for old, _ in weights}) == 8


@pytest.mark.parametrize(("world", "count"), [(CONNECT4, 5), (SURVIVAL, 4), (SURVIVAL, 11)])
@pytest.mark.slow
def test_each_life_has_one_population_and_all_get_their_share(world, count):
    ppo, carry, lives = learner(**world, populations=count, envs=4, lanes=1, horizon=100), (), []
    for round in range(4):
        (job,) = ppo.plan(round)
        result = ppo.work(job := replace(job, carry=carry))
        ppo.check_result(job, result)  # which also sees that no life changes its population
        carry, own = result.carry, result.arrays
        lives += own["population"][own["kind"] == TERMINAL].tolist()
    assert np.bincount(lives, minlength=count).min() > len(lives) / count / 2


def test_a_life_that_is_cut_at_once_keeps_its_population():
    ppo = learner(**SURVIVAL, populations=3, episode_cap=1, envs=2, lanes=1, horizon=10)
    (job,) = ppo.plan(0)
    ppo.check_result(job, result := ppo.work(job))
    assert len(set(result.arrays["population"])) == 3


def test_a_league_is_played_in_a_world_that_would_never_end():
    options = {"envs": 1, "lanes": 1, "horizon": 700, "league_share": 1, "eval_every": 0}
    run = train("ppo", SURVIVAL, opponent="league", epochs=1, steps=30_000, **options)
    assert rows(run)[-1]["opponents/win_rate"] != 0.5


def test_populations_act_with_their_own_weights_and_can_start_from_one():
    one = train("ppo", CONNECT4, steps=1, envs=2, horizon=8, eval_every=0, out="one")
    options = {"populations": 3, "steps": 1, "envs": 8, "horizon": 8, "eval_every": 0}
    boards = {"observation": np.random.default_rng(0).integers(2, size=(50, 6, 7, 2)), "action_mask": np.ones((50, 7))}
    for out, settings, different in (("own", {}, 3), ("copies", {"init": one.path, "learning_rate": 1e-12}, 1)):
        agent = scrimmage.load(
            scrimmage.export(train("ppo", CONNECT4 | settings, out=out, **options), out="a.safetensors")
        )
        assert len({agent.act(boards, population=index).tobytes() for index in range(3)}) == different
    with pytest.raises(scrimmage.InputError, match="0 to 2"):
        agent.act(boards, population=3)


@pytest.mark.parametrize("cap", [1000, 12])
def test_whole_lives_lose_no_step_and_bootstrap_past_the_cap(cap):
    ppo = learner(
        **SURVIVAL,
        compute="gradients",
        whole_lives=1,
        envs=1,
        lanes=1,
        horizon=2,
        expert="bot:forager",
        imitation=1,
        expert_plays=1,
    )
    carry, played, released, lengths = (), 0, 0, []
    for round in range(12):
        job = replace(ppo.plan(round)[0], carry=carry)
        result = whole_lives.work(job, ppo._lanes.work, 40, cap)
        carry, lives = result.carry, Experience(**result.arrays)
        whole_lives.check_held(ppo._lanes, job, held := carry[0].arrays(), cap)
        played, released = played + result.metrics["decisions"], released + lives.decided.sum()
        assert len(lives.kind) >= 40 and played == released + len(held["row"])
        for start, length, _ in zip(*lives.stretches(), strict=True):
            ages, kinds = lives.observation[start : start + length, 1].astype(int), lives.kind[start : start + length]
            assert (np.diff(ages) == (ages[:-1] < 255)).all() and (kinds[:-1] == CONTINUES).all()
            assert kinds[-1] == TERMINAL or (kinds[-1] == PAUSED and cap < length <= cap + 2)
            assert lives.reward[start : start + length].sum() == -int(kinds[-1] == TERMINAL) and (
                ages[0] == 1 or cap == 12
            )
            lengths.append(length)
    assert max(lengths) > 50 if cap == 1000 else max(lengths) > cap


class Late(gym.Env):
    """Only the first action counts, and it is paid for last."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted, self.actions = self.np_random.uniform(-1, 1, 1).astype(np.float32), []
        return self.wanted, {}

    def step(self, action):
        self.actions.append(action[0])
        ended = len(self.actions) == 3
        return 0 * self.wanted, -abs(self.actions[0] + self.wanted[0] / 2) * ended, ended, False, {}


def test_evolution_strategies_count_decisions_and_leave_constants_alone():
    def encoder():
        return torch.nn.BatchNorm1d(4)

    run = train("es", CARTPOLE, encoder=encoder, pairs=2, steps=1, eval_every=0)
    weights = under("0", agents.find(run).blob.arrays())
    assert (weights["encoder.module.running_var"] == 1).all() and (weights["encoder.module.weight"] != 1).all()
    assert run.steps == 4 * rows(run)[0]["train/return"]


def test_evolution_strategies_learn_from_returns_alone():
    run = train("es", env=Late, hidden=[], pairs=4, trial_episodes=2, steps=2500, eval_every=0)
    assert scrimmage.load(run).act([0.8])[0] == pytest.approx(-0.4, abs=0.08)
    assert rows(run)[-1]["train/return"] > rows(run)[0]["train/return"]
