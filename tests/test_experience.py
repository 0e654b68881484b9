"""The acting loop and the recorder, against lives written down one step at a time."""

from collections import Counter

import pettingzoo
import pytest
import tiny
import tiny_zoo
from msgspec.structs import replace

from scrimmage.algorithms.ppo import STATISTICS, Ppo, PpoLearner, PpoSettings
from scrimmage.core.blob import Blob, under
from scrimmage.data.experience import Experience
from scrimmage.kernels.returns import CONTINUES, PAUSED, SEEN, TERMINAL
from scrimmage.nets.design import design_of
from scrimmage.nets.network import Start
from scrimmage.recipes import files
from scrimmage.recipes.context import Context


def play(env, jobs, scale=1, **values):
    """The experience of one lane's first jobs, and the agent that played them."""
    settings = files.parse({"env": "callable:env", "lanes": 1, "envs": 3, "opening": 0, **values})
    context = Context(settings, {"callable:env": env})
    context.worlds.probe()
    ppo, carry, parts = Ppo(settings, context), (), []
    ppo.load(None, "cpu")
    weights = {name: a * (scale if "actor" in name else 1) for name, a in ppo.agent().arrays().items()}
    agent = Blob.of(weights, ppo.agent().meta)
    for index in range(jobs):
        result = ppo.work(replace(ppo.plan(0)[0], seed=index, carry=carry, inputs={"agent": agent}))
        carry = result.carry
        parts.append(result.arrays)
    return Experience.join(parts), agent, carry


def transitions(experience):
    """Each decision as (observation, action, reward, next observation or None), with one-hot observations."""
    seen = experience.observation.argmax(1).tolist()
    return Counter(
        (seen[t], int(experience.action[t, 0]), float(experience.reward[t]), seen[t + 1] if kind == CONTINUES else None)
        for t, kind in enumerate(experience.kind)
        if kind not in (SEEN, PAUSED)
    )


@pytest.mark.parametrize("ending", ["terminal", "time limit", "cap"])
def test_every_step_is_recorded_once_and_only_true_ends_are_terminal(ending):
    diary = []

    class Diarist(tiny.Reusing):
        def step(self, action):
            before = self.cue
            observation, reward, over, _, info = super().step(action)
            diary.append((before, action, reward, None if over and ending == "terminal" else self.cue))
            return observation, reward, over and ending == "terminal", over and ending == "time limit", info

    experience, *_ = play(Diarist, 6, horizon=5, **{"episode_cap": 3} if ending == "cap" else {})
    assert transitions(experience) == Counter(diary[-3 * 5 * 6 :])
    assert (TERMINAL in experience.kind) == (ending == "terminal")


@pytest.mark.parametrize("horizon", [1, 2, 7, 40])
def test_a_reward_on_anothers_turn_goes_to_the_earlier_decision_whatever_the_jobs(horizon):
    experience, *_ = play(lambda: tiny_zoo.Patience(turns=4), 280 // horizon, horizon=horizon)
    asked = transitions(experience.select(experience.row % 3 == 0))
    assert asked.total() == 3 * 280 // 5
    assert all(reward == (cue == action) and after is None for cue, action, reward, after in asked)
    assert experience.decided.sum() == 3 * 280


@pytest.mark.parametrize(
    "memory",
    [
        {"lstm": 8, "bptt": 3},
        {"frames": 3},
        {"lstm": 8, "frames": 2, "bptt": 4},
        {"frames": 2, "inputs": ["*", "*-*@1 within 0.5"], "only_actions": [0, 2]},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "env",
    [lambda: tiny.Cue(length=11), lambda: pettingzoo.make("aec", "classic/tictactoe-v3")],
    ids=["alone", "in turns"],
)
def test_the_learner_sees_what_the_actor_saw(env, memory):
    """Memory is carried across jobs and cleared between lives alike on both sides, so every ratio is 1."""
    experience, agent, _ = play(env, 8, scale=5, horizon=7, **memory)
    (blueprint,), weights = design_of(agent).networks, under("0", agent.arrays())

    def mismatch(experience):
        settings = PpoSettings(clip=1e-4, whole_lives=1, bptt=memory.get("bptt", 1))  # whole lives keep the clip
        learner = PpoLearner(settings, Start(blueprint, {"weights": weights}, 0, "cpu", None))
        return learner.gradient(experience, 1.0)["statistics"][STATISTICS.index("clipped")]

    assert mismatch(experience) == 0
    assert mismatch(experience._replace(memory=0 * experience.memory)) > 0.05


def test_memory_is_cleared_between_lives():
    experience, *_ = play(lambda: tiny.Cue(length=5), 4, horizon=5, lstm=4)
    assert not experience.memory.any()
    assert play(lambda: tiny.Cue(length=6), 4, horizon=5, lstm=4)[0].memory.any()


def test_the_action_log_stays_bounded_in_an_endless_game():
    sizes = [len(play(tiny.Endless, jobs, horizon=10, episode_cap=50)[2]) for jobs in (1, 4, 5, 54)]
    assert sizes == [3, 6, 2, 6]
