"""The memories, against lives written down one step at a time."""

import json
import tracemalloc
from collections import Counter
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import tiny_zoo
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from support import train

import scrimmage
from scrimmage import InputError
from scrimmage.algorithms.dqn import Dqn
from scrimmage.core import trees
from scrimmage.core.blob import Blob
from scrimmage.core.spaces import Box, discrete
from scrimmage.core.spec import Role
from scrimmage.data.ring import FIRST, Entries, Returns, Ring
from scrimmage.kernels import sum_tree
from scrimmage.kernels.returns import CONTINUES, SEEN, TERMINAL
from scrimmage.recipes import files
from scrimmage.recipes.context import Context

ONE_STEP = Returns(1, 0.5, False, False)


def everything(memory, returns=ONE_STEP):
    """Each transition that can be drawn, once."""
    if not len(memory):
        return []
    slots = np.flatnonzero(memory.priorities(np.arange(memory._slots)))
    assert set(memory.draw(50 * len(memory), 0)) <= set(slots)
    assert len(slots) == len(memory)
    drawn = memory.transitions(slots, returns)
    columns = drawn.observation, drawn.action[:, 0], drawn.reward, drawn.discount, drawn.next_observation
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return sorted((tuple(s), a, r, d, tuple(later) if d else None) for s, a, r, d, later in rows)


def through_a_checkpoint(state):
    root, blobs = trees.pack(state)
    return trees.unpack(root, {blob.name: Blob(blob.data) for blob in blobs}.get)


steps = st.tuples(
    st.integers(0, 2), st.sampled_from([CONTINUES] * 6 + [TERMINAL, SEEN]), st.sampled_from([0, 0, 3, -2])
)


@given(
    st.lists(st.lists(steps, max_size=30), max_size=8),
    st.integers(2, 60),
    st.integers(1, 4),
    st.builds(Returns, st.integers(1, 4), st.just(0.5), st.booleans(), st.booleans()),
    st.sampled_from([1, 2000]),
)
def test_stacks_and_returns_agree_with_lists_of_lives(batches, capacity, frames, returns, width):
    """Three lives are interleaved. Wide observations make for small chunks."""
    role = Role(Box((width,), "float32"), discrete(3))
    memory, lives, running, log = Ring(role, capacity, frames, False, None), [], {}, []
    for batch in batches:
        backs = []
        for player, kind, reward in batch:
            if player not in running:
                lives.append(running.setdefault(player, []))
            backs.append(len(log) - running[player][-1] if running[player] else FIRST)
            running[player].append(len(log))
            log.append((kind, reward))
            if kind != CONTINUES:
                del running[player]
        numbers = np.arange(len(log) - len(batch), len(log))[:, None]
        kinds, rewards = np.array(log[len(log) - len(batch) :]).reshape(-1, 2).T
        before = memory.state()
        expected_before = everything(memory, returns)
        memory.append(Entries(numbers, np.zeros((len(batch), 1)), numbers % 3, rewards, kinds, np.array(backs)))
        # A snapshot stays whole, whatever has been overwritten since.
        assert everything(Ring(role, capacity, frames, False, through_a_checkpoint(before)), returns) == expected_before

    expected = []
    for life in lives:

        def stack(t, life=life):
            return tuple(life[max(t - ago, 0)] for ago in reversed(range(frames)) for _ in range(width))

        for t, number in enumerate(life):
            usable = [u for u in range(t, len(life)) if u + 1 < len(life) or log[life[u]][0] == TERMINAL]
            if not usable or stack(t)[0] < len(log) - capacity:
                continue
            total, discount = 0.0, 1.0
            for u in usable[: returns.steps]:
                kind, reward = log[life[u]]
                total += discount * (np.sign(reward) if returns.clip else reward)
                discount *= 0 if kind == TERMINAL or (returns.stop_at_reward and reward) else 0.5
                if not discount:
                    break
            expected.append((stack(t), number % 3, total, discount, stack(u + 1) if discount else None))
    assert everything(memory, returns) == sorted(expected)


@given(st.lists(st.sampled_from([0, 0, 1e-9, 1, 2.5, 40]), min_size=2, max_size=40).filter(any))
def test_the_tree_draws_in_proportion(weights):
    tree, weights = np.zeros(2 * len(weights)), np.array(weights, float)
    sum_tree.put_all(tree, np.arange(len(weights)), weights[::-1].copy())
    sum_tree.put_all(tree, np.arange(len(weights)), weights)
    counts = np.bincount(sum_tree.draw(tree, 10_000, 1), minlength=len(weights))
    np.testing.assert_allclose(counts, 10_000 * weights / weights.sum(), atol=2)
    assert not counts[weights == 0].any()


class Diary(gym.Env):
    """Shows a number that no other step shows, and writes its lives down. Some steps pay 1 or 2."""

    observation_space, action_space = gym.spaces.Box(0, np.inf, (1,)), gym.spaces.Discrete(2)

    def __init__(self, lives, length=9, ending="terminal", paid=()):
        self.lives, self.length, self.ending, self.paid = lives, length, ending, paid

    def reset(self, *, seed=None, options=None):
        self.first, self.steps = seed % 100_000 * 100, []
        self.lives.append((self.first, self.steps))
        return np.float32([self.first]), {}

    def step(self, action):
        self.steps.append((action, (1 + self.first // 100 % 2) * (len(self.steps) in self.paid)))
        over = len(self.steps) == self.length
        ending = over and self.ending == "terminal", over and self.ending == "time limit"
        return np.float32([self.first + len(self.steps)]), self.steps[-1][1], *ending, {}


def memories_after(env, rounds, code=None, **values):
    """Of a learner that makes no update, and is taken through a checkpoint after every round."""
    usual = {"algorithm": "dqn", "env": "callable:env", "lanes": 2, "envs": 3, "replay": 2000, "learning_starts": 10**6}
    settings = files.parse(usual | values)
    context = Context(settings, {"callable:env": env, **(code or {})})
    context.worlds.probe()
    if isinstance(lives := getattr(context.worlds.env_pool.take().env, "lives", None), list):
        lives.clear()
    dqn, carries = Dqn(settings, context), {}
    dqn.load(None, "cpu")
    for round in range(rounds):
        done = [(job, dqn.work(replace(job, carry=carries.get(job.lane, ())))) for job in dqn.plan(round)]
        carries = {job.lane: result.carry for job, result in done}
        dqn.learn(done)
        dqn.load(through_a_checkpoint(dqn.state()), "cpu")
    return dqn.replays[0]


def written(lives, frames, wanted=lambda first, t: True, terminal_at=9):
    def stack(first, t):
        return tuple(first + max(t - ago, 0) for ago in reversed(range(frames)))

    return sorted(
        (stack(first, t), action, reward, *((0, None) if t + 1 == terminal_at else (0.5, stack(first, t + 1))))
        for first, life in lives
        for t, (action, reward) in enumerate(life)
        if wanted(first, t)
    )


@pytest.mark.parametrize("horizon", [1, 4, 36])
@pytest.mark.parametrize("ending", ["terminal", "time limit", "cap"])
def test_each_frame_is_stored_once_and_no_stack_crosses_an_episode(ending, horizon):
    """Terminal steps are kept with their rewards, and only they are not bootstrapped."""
    lives = []
    env = lambda: Diary(lives, 99 if ending == "cap" else 9, ending, paid=(3, 8))  # noqa: E731
    (memory,) = memories_after(env, 36 // horizon, horizon=horizon, frames=3, episode_cap=9 + (ending != "cap")).all
    assert everything(memory) == written(lives, 3, terminal_at=9 if ending == "terminal" else None)
    assert len(memory) == 3 * 36
    assert max(Counter(memory.take(np.arange(memory.total)).observation[:, 0]).values()) == 1


@pytest.mark.parametrize("ending", ["time limit", "cap"])
def test_a_cut_episode_is_bootstrapped_over_its_last_legal_actions(ending):
    class Masking(Diary):
        def step(self, action):
            return *super().step(action)[:4], {"action_mask": np.arange(2) == len(self.steps) % 2}

    (memory,) = memories_after(lambda: Masking([], 4 + (ending == "cap"), ending), 2, horizon=6, episode_cap=4).all
    drawn = memory.transitions(memory.draw(200, 0), ONE_STEP)
    assert 4 in drawn.next_observation % 100
    assert (drawn.next_mask == (drawn.next_observation % 2 == [0, 1])).all()


def test_lives_go_on_across_jobs_in_which_another_has_the_turn():
    (memory,) = memories_after(lambda: tiny_zoo.Patience(turns=4), 40, horizon=1, opening=0, opponent="together").all
    assert len(memory) == 3 * 40 // 5
    assert all(
        reward == (stack.index(1) == action) and not more for stack, action, reward, more, _ in everything(memory)
    )


@pytest.mark.parametrize("horizon", [1, 5, 40])
@pytest.mark.parametrize(
    ("paid", "window", "kept"),
    [
        ((10,), 3, {8, 9, 10}),
        ((19,), 2, {18, 19}),
        ((18,), 2, {17, 18}),
        ((5, 6, 8), 3, {3, 4, 5, 6, 7, 8}),
        ((1,), 9, {0, 1}),
    ],
)
@pytest.mark.slow
def test_the_success_memory_holds_the_steps_that_led_to_a_reward_above_the_threshold(paid, window, kept, horizon):
    lives, rule = [], {"success_reward": 1, "success_window": window}
    _, successes = memories_after(
        lambda: Diary(lives, 20, paid=paid), 40 // horizon, horizon=horizon, frames=3, **rule
    ).all
    assert everything(successes) == written(lives, 3, lambda first, t: first // 100 % 2 and t in kept, 20) != []
    assert max(Counter(successes.take(np.arange(successes.total)).observation[:, 0]).values()) == 1


@pytest.mark.parametrize("ending", ["terminal", "time limit"])
@pytest.mark.parametrize("rule", [{"success_return": 3}, {"success_function": "callable:judge"}], ids=str)
def test_the_success_memory_holds_whole_episodes(rule, ending):
    def judge(observations, actions, rewards, terminated):
        assert terminated == (ending == "terminal")
        assert observations.shape == (9 + (not terminated), 1)
        assert list(zip(actions, rewards, strict=True)) == dict(lives)[observations[0, 0]]
        return rewards.sum() > 3

    lives = []
    env = lambda: Diary(lives, 9, ending, paid=(0, 7))  # noqa: E731
    _, successes = memories_after(env, 9, {"callable:judge": judge}, horizon=4, frames=2, **rule).all
    expected = written(lives, 2, lambda first, t: first // 100 % 2, 9 if ending == "terminal" else None)
    assert everything(successes) == expected != []


@pytest.mark.parametrize(("share", "count", "expected"), [(0.5, 8, 4), (0.25, 8, 2), (0.5, 100, None), (1, 100, None)])
def test_a_batch_takes_its_share_of_successes_and_is_topped_up(share, count, expected):
    """It is never one transition, and successes that outnumber it do not fill it."""
    rule = {"success_reward": 0, "success_window": 1, "success_share": share}
    memories = memories_after(lambda: Diary([], paid=(8,)), 1, horizon=45, **rule)
    assert len(memories.all[1]) == 15
    batch = memories.sample(count, 0, ONE_STEP, 0)
    normal, successes = map(len, batch.slots)
    assert (normal + successes, successes) == (count, expected or 15)
    assert all(len(column) == count for column in batch[:-1])
    assert (batch.reward[normal:] > 0).all()
    assert len(set(batch.slots[0])) >= 0.7 * normal


def test_priorities_steer_the_draws_and_weights_undo_that():
    memories = memories_after(lambda: Diary([]), 1, horizon=9, priority=1, importance=0.5)
    first = memories.sample(27, 0, ONE_STEP, 0)
    memories.prioritise(first, np.where(first.slots[0] == 5, -74, 1))
    for progress, weight in ((0, 74**-0.5), (1, 1 / 74)):
        batch = memories.sample(1000, 1, ONE_STEP, progress)
        assert (batch.slots[0] == 5).mean() == pytest.approx(0.74, abs=0.01)
        np.testing.assert_allclose(batch.weight, np.where(batch.slots[0] == 5, weight, 1), rtol=2e-3)


def test_200_000_ram_transitions_take_under_40_mb_also_after_a_resume():
    role, generator = Role(Box((128,), "uint8"), discrete(18)), np.random.default_rng(0)
    zeros = np.zeros(1000)
    rest = np.zeros((1000, 3)), zeros[:, None], zeros, zeros, zeros + 1
    Ring(role, 10, 5, False, None).append(Entries(zeros[:, None], *rest))  # loads the kernels
    tracemalloc.start()
    try:
        memory = Ring(role, 200_000, 5, False, None)
        for _ in range(230):
            memory.append(Entries(generator.integers(256, size=(1000, 128), dtype=np.uint8), *rest))
            state = memory.state()
        assert len(memory) > 199_990
        assert tracemalloc.get_traced_memory()[1] < 40e6
        state = through_a_checkpoint(state)
        assert sum(len(blob.data) for blob in state["chunks"]) < 30e6
        memory = Ring(role, 200_000, 5, False, state)
        assert tracemalloc.get_traced_memory()[0] < 40e6
    finally:
        tracemalloc.stop()


def test_a_checkpoint_of_a_full_replay_writes_only_what_is_new():
    train("dqn", env="builtin:cartpole", envs=256, horizon=8, steps=300_000, replay=200_000, learning_starts=10**6,
          eval_every=0, checkpoint_every=1000, out="run")  # fmt: skip
    before = {path: path.stat() for path in Path("run/blobs").iterdir()}
    scrimmage.resume("run", steps=302_000, workers=0, quiet=True)
    newest = json.loads(max(Path("run/checkpoints").iterdir()).read_text())["blobs"]
    after = {path: path.stat() for path in Path("run/blobs").iterdir() if path.name in newest}
    fresh = sum(
        stat.st_size for path, stat in after.items() if path not in before or stat.st_ino != before[path].st_ino
    )
    assert sum(stat.st_size for stat in after.values()) > 6e6
    assert fresh < 6e5


@pytest.mark.slow
def test_a_resumed_run_lets_go_of_the_replay_that_it_loaded():
    settings = {"env": "builtin:cartpole", "envs": 256, "horizon": 8, "replay": 100_000, "learning_starts": 10**6}
    train("dqn", settings, steps=100_000, eval_every=0, out="run")
    sizes = []
    tracemalloc.start()
    try:
        scrimmage.resume(
            "run", steps=220_000, quiet=True, callback=lambda _: sizes.append(tracemalloc.get_traced_memory()[0])
        )
    finally:
        tracemalloc.stop()
    assert sizes[-1] - sizes[0] < 1e6  # the chunks are 3 MB


def test_a_replay_that_would_not_fit_is_refused_with_the_figure():
    with pytest.raises(InputError, match=r"replay would take 35,000\.0 GB of memory, at 35 bytes a transition"):
        train("dqn", env="builtin:cartpole", replay=10**12, out="run")
    assert not Path("run").exists()
