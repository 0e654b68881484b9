"""Environments as people really write them train as their clean twins do, or are refused with the cause."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import tiny
from gymnasium import spaces, wrappers
from pettingzoo import AECEnv, ParallelEnv
from support import TESTS, cli, rows, train

import scrimmage
from scrimmage import InputError

QUICK = {"steps": 4000, "envs": 8, "horizon": 32, "learning_rate": 5e-3}


def score(env, **settings):
    return train(env=env, **QUICK | settings).best["score"]


def refusal(env, **settings):
    """`train` and `check` give the same."""
    with pytest.raises(InputError) as found:
        train(env=env, **QUICK | settings)
    assert str(found.value)[:60] in " ".join(scrimmage.check(env, **settings).problems)
    return str(found.value)


class Table(tiny.Cue):
    """The cue is a return near 0.01, beside a volume near 1e6."""

    def __init__(self, shape, bound=np.inf, flat=False):
        super().__init__()
        self.shape, self.observation_space = shape, spaces.Box(-bound, bound, (np.prod(shape),) if flat else shape)

    def show(self):
        table = np.zeros(self.shape, np.float32)
        table[..., 0], table[..., 1] = self.np_random.uniform(1e6, 2e6, self.shape[:-1]), 0.01 * self.cue
        return table.reshape(self.observation_space.shape)


@pytest.mark.parametrize(
    ("shape", "bound"), [((3, 10, 5), np.inf), ((3, 10, 5), 1e7), ((4, 30, 9), 1e7), ((40, 32), 1e7)]
)
@pytest.mark.parametrize("frames", [1, 2])
@pytest.mark.slow
def test_a_table_learns_as_its_flattened_form(shape, bound, frames):
    settings = {"steps": 512, "horizon": 16, "frames": frames, "eval_every": 0}
    runs = [train(env=Table, env_args={"shape": shape, "bound": bound, "flat": flat}, **settings) for flat in (0, 1)]
    assert rows(runs[0])[-1]["loss/policy"] == rows(runs[1])[-1]["loss/policy"]


@pytest.mark.slow
def test_a_stacked_table_is_a_table_and_a_picture_of_floats_is_not():
    assert score(lambda: wrappers.FrameStackObservation(Table((10, 5)), 3), steps=10_000) > 3.9
    assert "table" not in " ".join(scrimmage.check(tiny.Spaces, env_args={"sees": "grey float image"}).notes)


def showing(space, show):
    return type("Showing", (tiny.Cue,), {"observation_space": space, "show": lambda self: show(self.cue)})


BYTES = spaces.Box(0, 255, (2,), np.uint8)


@pytest.mark.parametrize(
    ("space", "show", "cause"),
    [
        (BYTES, lambda cue: np.array([0.1, cue / 3]), "no byte"),
        (BYTES, lambda cue: np.array([256 * cue, 0]), "no byte"),
        (BYTES, lambda cue: [-cue, 0], "no byte"),
        (spaces.Box(0, 1, (2, 3)), lambda cue: np.zeros((3, 2)), "Transpose"),
        (spaces.Box(0, 9, (1,)), lambda cue: np.array([cue * 1j]), "complex"),
        (spaces.Box(0, np.inf, (1,), np.float64), lambda cue: np.array([1e12 + cue]), "float32 rounds"),
        (spaces.Box(0, 2**62, (1,), np.int64), lambda cue: np.array([2**40 + cue]), "float32 rounds"),
    ],
)
def test_nothing_is_cast_away_in_silence(space, show, cause):
    assert cause in refusal(showing(space, show))


def test_what_loses_nothing_is_taken(caplog):
    assert score(showing(BYTES, lambda cue: np.array([[100.0 * cue, 0]]))) == 4
    assert "has the dtype float64" in caplog.text and "has the shape (1, 2)" in caplog.text
    assert score(showing(spaces.Box(0, 1, (1,), np.int64), lambda cue: np.array([cue / 3]))) == 4


def test_act_refuses_a_picture_in_another_form():
    (_, show), agent = (
        tiny.OBSERVATIONS["small image"],
        scrimmage.load(train(env=tiny.Spaces, env_args={"sees": "small image"}, **QUICK)),
    )
    assert agent.act(show(1)) == agent.act(show(1).astype(float)) == agent.act(show(1).ravel()) == 1
    for changed in (show(1).transpose(2, 0, 1), show(1) / 255, show(1) / 2, show(1).astype(int) * 2):
        with pytest.raises(InputError):
            agent.act(changed)


LEGAL = np.array([1, 1, 1, 0], np.int8)


class Tempting(tiny.Cue):
    """The last action pays most, and is never legal."""

    action_space = spaces.Discrete(4)

    def score(self, action):
        return 5 if action == 3 else action == self.cue


def tempting(**members):
    return type("Tempting", (Tempting,), members)


def in_observation(key):
    space = spaces.Dict({"seen": tiny.Cue.observation_space, key: spaces.MultiBinary(4)})
    return tempting(observation_space=space, show=lambda self: {"seen": tiny.Cue.show(self), key: LEGAL})


SPELLINGS = {
    "observation['mask']": in_observation("mask"),
    "observation['avail_actions']": in_observation("avail_actions"),
    "observation['action_mask']": lambda: wrappers.FrameStackObservation(in_observation("action_mask")(), 2),
    "the inner observation['action_mask']": lambda: wrappers.FlattenObservation(in_observation("action_mask")()),
    "info['legalActions']": tempting(info=lambda _: {"legalActions": [0, 2, 1]}),
    "info['action_masks']": tempting(info=lambda _: {"action_masks": LEGAL > 0}),
    "env.action_masks": tempting(action_masks=property(lambda _: LEGAL)),
    "env.valid_action_mask": lambda: wrappers.TimeLimit(tempting(valid_action_mask=lambda _: LEGAL)(), 9),
    "env.get_legal_moves": tempting(get_legal_moves=lambda _: {0, 1, 2}),
}


@pytest.mark.parametrize("source", SPELLINGS)
@pytest.mark.slow
def test_a_mask_is_found_and_named_under_its_usual_names(source):
    run = train(env=SPELLINGS[source], **QUICK)
    assert run.best["score"] == 4 >= max(row["train/return"] for row in rows(run))
    assert f"The action mask is {source}." in scrimmage.check(SPELLINGS[source]).notes
    if source.startswith("observation"):
        seen = SPELLINGS[source]().reset(seed=0)[0]
        assert scrimmage.load(run).probabilities(seen)[3] == 0


@pytest.mark.slow
def test_a_setting_names_a_mask_or_turns_it_off(capsys):
    env = in_observation("move_is_allowed_mask")
    assert "set mask=move_is_allowed_mask" in refusal(env)
    assert "is in neither" in refusal(env, mask="other")
    run = scrimmage.train("ppo", env=env, mask="move_is_allowed_mask", workers=0, **QUICK)
    assert "The action mask is observation['move_is_allowed_mask']" in capsys.readouterr().err.splitlines()[0]
    assert scrimmage.evaluate(run, episodes=5).mean == 4
    assert "mask" in [
        own.name for own in onnxruntime.InferenceSession(scrimmage.export(run, out="a.onnx").path).get_inputs()
    ]
    run = train(env=(env := in_observation("action_mask")), mask="none", **QUICK)
    assert (scrimmage.evaluate(run, episodes=5).mean, scrimmage.load(run).act(env().reset()[0])) == (20, 3)


def test_a_mask_that_is_missing_only_at_reset_is_refused():
    assert "missing at reset" in refusal(tempting(info=lambda self: {"action_mask": LEGAL} if self.age else {}))
    assert scrimmage.check(tempting(info=lambda self: {"action_mask": LEGAL} if self.age % 2 else {})).valid


def test_an_absent_unit_takes_its_first_option():
    def pay(self, action):
        assert action[1] == 0
        return action[0] == self.cue

    masks = np.ones(3, np.int8), np.zeros(2, np.int8)
    assert score(tempting(action_space=spaces.MultiDiscrete([3, 2]), action_masks=lambda _: masks, score=pay)) == 4


class Pair(ParallelEnv):
    metadata, possible_agents = {}, ["a_0", "a_1"]

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def see(self):
        return {agent: self.possible_agents.index(agent) for agent in self.agents}

    def reset(self, seed=None, options=None):
        self.agents, self.age = self.possible_agents[:], 0
        return self.see(), {}


class LateReward(Pair):
    """a_0 acts once and leaves. Keeping pays it 1 now, and giving pays both 5 at the end."""

    def step(self, actions):
        self.age += 1
        self.gave = actions.get("a_0", getattr(self, "gave", 0))
        rewards = (
            {"a_0": float(self.age == 1 and not self.gave)}
            if self.age < 6
            else dict.fromkeys(self.possible_agents, 5 * self.gave)
        )
        ended = {agent: agent == "a_0" or self.age == 6 for agent in self.agents}
        self.agents = [agent for agent in self.agents if not ended[agent]]
        return self.see(), rewards, ended, {}, {}


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
@pytest.mark.slow
def test_a_reward_after_leaving_is_learned_from(algorithm):
    settings = {"env": LateReward, "steps": 5000, "envs": 8, "lanes": 2, "horizon": 4, "learning_rate": 3e-3}
    run = train(algorithm, **settings)
    assert scrimmage.evaluate(f"{run.path}:latest", episodes=4).mean == 5
    with pytest.raises(ZeroDivisionError):
        train(algorithm, **settings, out="cut", callback=lambda row: 1 / (row["steps"] < 1000))
    assert scrimmage.resume("cut", workers=0, quiet=True).digest == run.digest


class FromRllib:
    """Its agents stay listed, its spaces are dicts, and one flag ends the game."""

    possible_agents = agents = ["a_0", "a_1"]
    observation_spaces = action_spaces = dict.fromkeys(agents, spaces.Discrete(2))

    def __init__(self, flag):
        self.flag = flag

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        self.age += 1
        ended = {"a_0": True} if self.age == 1 else {self.flag: self.age == 3}
        return {"a_1": 0}, dict.fromkeys(actions, 1), ended, {}, {"__common__": {}}


@pytest.mark.parametrize("flag", ["__all__", "a_1"])
def test_rllibs_conventions_end_a_game(flag):
    found = scrimmage.evaluate("bot:random", env=FromRllib, env_args={"flag": flag}, episodes=2)
    assert (found.length, found.mean) == (3, 2)


class Turns(AECEnv):
    """Each of two players moves 5 times, and earns 1 for each move."""

    metadata, possible_agents = {}, Pair.possible_agents
    observation_space, action_space = Pair.observation_space, Pair.action_space

    def __init__(self, zeroes="first"):
        super().__init__()
        self.zeroes = zeroes

    def observe(self, agent):
        return 0

    def reset(self, seed=None, options=None):
        self.agents, self.age, self.agent_selection = self.possible_agents[:], 0, "a_0"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def pay(self, mover, action):
        return {mover: 1}

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        self._cumulative_rewards[mover] *= self.zeroes != "first"
        self.age += 1
        self.rewards = dict.fromkeys(self.agents, 0) | self.pay(mover, action)
        self.terminations, self.agent_selection = dict.fromkeys(self.agents, self.age == 10), self.agents[self.age % 2]
        self._accumulate_rewards()
        self._cumulative_rewards[mover] *= self.zeroes != "last"


def test_sloppy_bookkeeping_is_put_right_or_refused():
    for zeroes in ("first", "never"):
        assert scrimmage.evaluate("bot:random", env=Turns, env_args={"zeroes": zeroes}, episodes=2).mean == 5
        assert ("_cumulative_rewards" in " ".join(scrimmage.check(Turns, env_args={"zeroes": zeroes}).advice)) == (
            zeroes == "never"
        )
    assert "last() never gives it" in refusal(Turns, env_args={"zeroes": "last"})


class Fireworks(Turns):
    """As in Hanabi, all score together, and a mistake takes the points back."""

    def pay(self, mover, action):
        return dict.fromkeys(self.agents, {1: 1, 10: -1}.get(self.age, 0))


class RareTeam(Turns):
    def pay(self, mover, action):
        self.streak = (self.streak if self.age > 1 else 0) + action
        return dict.fromkeys(self.agents, int(self.streak == 10))


class RareDuel(Pair):
    def step(self, actions):
        self.age, self.streak = self.age + 1, (self.streak if self.age else 0) + sum(actions.values())
        won, seen, ended = int(self.streak == 10), self.see(), dict.fromkeys(self.agents, self.age == 5)
        self.agents = self.agents if self.age < 5 else []
        return seen, {"a_0": won, "a_1": -won}, ended, {}, {}


@pytest.mark.parametrize(
    ("env", "rivals", "late"), [(Fireworks, False, False), (RareTeam, False, True), (RareDuel, True, True)]
)
@pytest.mark.slow
def test_the_first_rewards_tell_a_team_from_rivals(env, rivals, late, caplog):
    settings = {"env": env, "steps": 1000 if not late else 40_000, "lag": 1, "epochs": 1, "learning_rate": 0.02}
    run = train(**settings)
    assert ("By its first rewards" in caplog.text) == late
    assert run.best["samples"] == rivals
    assert rows(run)[-1]["eval/episodes"] >= 10 and run.best["score"] == (1 if env is RareTeam else run.best["score"])
    if late:
        assert train(**settings, workers=2).digest == run.digest


@pytest.mark.slow
def test_normalising_wrappers_change_nothing():
    def as_cleanrl():
        env = wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(gym.make("Pendulum-v1")))
        env = wrappers.TransformObservation(env, lambda seen: np.clip(seen, -5, 5), env.observation_space)
        return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda reward: np.clip(reward, -10, 10))

    plain, wrapped = (train(env=env, steps=2048) for env in ("Pendulum-v1", as_cleanrl))
    assert (wrapped.digest, wrapped.best, wrapped.exact) == (plain.digest, plain.best, True)
    assert "give it raw observations" in " ".join(scrimmage.check(as_cleanrl).notes)
    assert not train(env=as_cleanrl, steps=2048, keep_normalizers=True).exact


def test_an_agent_of_format_1_keeps_its_scaling():
    old = TESTS / "stored/1/efficientzero"
    plain, wrapped = (
        scrimmage.evaluate(old, env=env, episodes=1, episode_cap=5, simulations=0).mean
        for env in ("Pendulum-v1", lambda: wrappers.NormalizeReward(gym.make("Pendulum-v1")))
    )
    assert plain != wrapped


class Aim(tiny.Cue):
    def __init__(self, low, high, size):
        super().__init__()
        self.action_space, self.size = spaces.Box(low, high, (1,)), size

    def score(self, action):
        return 1 - abs(action[0] / self.size - (self.cue + 1) / 3)


@pytest.mark.parametrize(
    ("low", "high", "size"),
    [(-1e9, 1e9, 1), (-1e3, 1e3, 1), (0, 1e9, 1), (-1e3, 1e3, 600), (0, 1e3, 1e3), (-100, 100, 90)],
)
@pytest.mark.slow
def test_wide_bounds_are_learned_whether_or_not_they_are_meant(low, high, size):
    run = train(env=Aim, env_args={"low": low, "high": high, "size": size}, **QUICK | {"steps": 20_000})
    assert run.best["score"] > 3.6
    if size == 600:
        scrimmage.export(run, out="a.onnx")  # which checks its own actions


def test_a_wrappers_tallies_count_and_a_misspelt_one_is_named(caplog):
    class Counting(gym.Wrapper):
        def __init__(self, names):
            super().__init__(tiny.Cue())
            self.metadata = {"tallies": names}

        def step(self, action):
            return *self.env.step(action)[:4], {"coins": 2}

    found = scrimmage.evaluate("bot:random", env=Counting, env_args={"names": ["coins", "gems"]}, episodes=2)
    assert found.tallies == {"coins": 8, "gems": 0} and "tally gems" in caplog.text and "coins" not in caplog.text
    assert "but coins is" in refusal(Counting, env_args={"names": ["coin"]})


def test_text_is_an_observation():
    missions = "go to the red door", "go to the door red", "Köln"
    agent = scrimmage.load(train(env=showing(spaces.Text(30), missions.__getitem__), **QUICK))
    assert [agent.act(missions[2]), *agent.act(list(missions))] == [2, 0, 1, 2]


@pytest.mark.parametrize("env", ["MiniGrid-Fetch-5x5-N2-v0", "PongNoFrameskip-v4", "HalfCheetah-v5"])
@pytest.mark.slow
def test_usual_environments_train_as_they_come(env):
    assert (
        "exact   yes" in cli("train", "ppo", f"env={env}", "steps=8", "envs=1", "eval_every=0", "--workers", 0).stdout
    )


def test_an_unknown_id_gets_the_hint_of_a_module():
    assert "env=MODULE:Mine-v0" in cli("check", "Mine-v0", status=2).stderr
