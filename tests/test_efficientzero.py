"""EfficientZero: its bins, targets and losses by hand, its schedule, and that it learns."""

import copy
import importlib.util
import json
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import TINY, cli, cli_json, rows, train
from tiny import Cue

import scrimmage
from scrimmage import InputError, ScrimmageError
from scrimmage.algorithms.efficientzero import EfficientZero, EfficientZeroLearner, EfficientZeroSettings
from scrimmage.core.blob import Blob, under
from scrimmage.data.augment import augment
from scrimmage.data.ring import FIRST, Entries, Ring
from scrimmage.data.unrolls import gather, targets
from scrimmage.engine.folder import RunFolder
from scrimmage.kernels.returns import CONTINUES, SEEN, TERMINAL
from scrimmage.kernels.search import Found
from scrimmage.nets.design import Blueprint, design_of
from scrimmage.nets.planning import foresight, searcher, support
from scrimmage.nets.planning.model import squashed_surprise
from scrimmage.recipes import agents, environments
from scrimmage.worlds.adapter import role_of

SMALL = {"latent": 16, "hidden": [16], "projector": [16], "predictor": [], "simulations": 4, "considered": 4}
QUICK = SMALL | {"minibatch": 16, "unroll": 2, "n_step": 2, "learning_starts": 64, "envs": 16, "eval_every": 0}
BRIEF = QUICK | {"steps": 128, "updates_per_step": 1 / 16}
LEARNS = QUICK | {"steps": 960, "updates_per_step": 0.25, "learning_rate": 5e-3, "minibatch": 32, "unroll": 1}
LEARNS |= {"consistency": 0}  # the next cue is random


@given(st.floats(-1, 1), st.sampled_from([0.5, 300, 1e7]), st.sampled_from([3, 50, 601]))
def test_a_number_comes_back_from_its_bins(share, limit, bins):
    weights = support.to_bins(np.array([share * limit, 3 * limit]), limit, bins)
    assert np.allclose(weights.sum(1), 1) and ((weights > 0).sum(1) <= 2).all()
    back = support.from_place(weights @ np.linspace(-1, 1, bins), limit)
    np.testing.assert_allclose(back, [share * limit, limit], 1e-4, 1e-6 * limit)


def test_targets_by_hand_through_an_ending_a_time_limit_and_the_replays_edge():
    """Three lives, interleaved. An entry's observation is its number, and so are its reward, value and old note."""
    role = role_of(gym.spaces.Box(0, 99, (1,)), gym.spaces.Discrete(2))
    kinds = np.array([CONTINUES] * 6 + [TERMINAL, SEEN, CONTINUES], np.uint8)
    numbers, replay = np.arange(9, dtype=np.float32), Ring(role, 100, 1, False, None, notes=3)
    chosen = np.column_stack([np.ones(9), numbers, numbers, numbers])
    replay.append(Entries(numbers[:, None], np.ones((9, 1)), chosen, numbers, kinds, np.repeat([FIRST, 3, 3], 3)))

    def wanted(**options):
        usual = {"unroll": 4, "n_step": 2, "gamma": 0.5, "recent_steps": 0, "search_value_after": 9}
        settings = EfficientZeroSettings(**usual | options)
        unrolls = gather(replay, role.actions, np.array([[0, 1, 2]]), np.full((1, 3), 4, np.float32), settings, 0)
        seen = unrolls.stacks(np.arange(len(unrolls.stack)))
        notes = np.tile(100 + seen[unrolls.searched], 3)
        return targets(unrolls, seen[:, 0], notes, role.actions, settings, np.random.default_rng(0))

    plain = wanted()
    assert plain.reward.T.tolist() == [[0, 3, 6, 0], [1, 4, 0, 0], [2, 5, 0, 0]]
    assert plain.reward_weight.T.tolist() == [[1, 1, 1, 1], [1, 1, 0, 0], [1, 1, 0, 0]]
    assert plain.value[:, 0].tolist() == [0 + 3 / 2 + 6 / 4, 3 + 6 / 2, 6, 0, 0]
    assert plain.value[:2, 1:].T.tolist() == [[1 + 4 / 2 + 7 / 4, 4 + 7 / 2], [2 + 5 / 2 + 8 / 4, 5 + 8 / 2]]
    assert plain.value_weight.T.tolist() == [[1] * 5, [1, 1, 0, 0, 0], [1, 1, 0, 0, 0]]
    assert plain.policy_weight.T.tolist() == [[1, 1, 1, 0, 0], [1, 1, 0, 0, 0], [1, 1, 0, 0, 0]]
    assert plain.state_weight.T.tolist() == [[1, 1, 0, 0]] * 3
    assert plain.policy[:2, :, 0].tolist() == [[100, 101, 102], [103, 104, 105]]

    assert wanted(value_prefix=8, prefix_steps=2).reward[:, 0].tolist() == [0, 3, 6, 6]
    assert wanted(clip_rewards=True).reward[:, 0].tolist() == [0, 1, 1, 0]
    assert wanted(reanalyse=0.5).policy[0, :, 0].tolist() == [0, 101, 2]
    mixed = wanted(search_value_after=0, recent_steps=7).value
    assert mixed[:, 0].tolist() == [100, 103, 106, 0, 0] and mixed[0].tolist() == [100, 101, plain.value[0, 2]]


@given(st.integers(0, 10**6), st.integers(2, 60), st.integers(1, 3))
def test_going_onward_keeps_an_even_draw_even(seed, capacity, frames):
    """Three lives at a time, some ended and some cut, in a ring that has turned over."""
    generator = np.random.default_rng(seed)
    replay = Ring(role_of(gym.spaces.Box(0, 1, (2**13,)), gym.spaces.Discrete(2)), capacity, frames, False, None)
    kinds = generator.choice(np.array([CONTINUES, TERMINAL, SEEN], np.uint8), 150, p=[0.8, 0.1, 0.1])
    back = np.where(np.append(np.zeros(3, bool), kinds[:-3] == CONTINUES), 3, FIRST)
    replay.append(Entries(np.zeros((150, 2**13)), *np.ones((2, 150, 1)), np.zeros(150), kinds, back))
    numbers = np.arange(replay.oldest, 150)
    kept, slots = replay.drawable(numbers)
    number_in = dict(zip(slots, numbers[kept], strict=True))
    later = [number_in[slot] for slot in replay.onward(slots)]
    assert sorted(later) == numbers[kept].tolist()
    for number, following in zip(numbers[kept], later, strict=True):
        goes_on = kinds[number] == CONTINUES and number + 3 in later
        assert following == (number + 3 if goes_on else min({*replay.life(number)} & {*later}))


@pytest.mark.slow
def test_stretches_share_their_searches(monkeypatch):
    searched = []
    work = EfficientZero.work

    def counted(self, job):
        result = work(self, job)
        searched[-1] += len(result.arrays.get("notes", ()))
        return result

    monkeypatch.setattr(EfficientZero, "work", counted)
    long_lives = {"env": f"{TINY}:Cue", "env_args": {"length": -1}, "envs": 8, "horizon": 128, "unroll": 3}
    for stretch in (1, 8):
        searched.append(0)
        options = {"steps": 2048, "updates_per_step": 1 / 128, "stretch": stretch, "out": f"stretch-{stretch}"}
        assert train("efficientzero", QUICK | long_lives, **options).updates == 15
    assert searched[1] < 0.5 * searched[0]


def test_the_improved_value_leaves_out_what_the_search_turned_down():
    policy, visits, q = np.array([[[0.6, 0.2, 0, 0.2]], [[3, 1, 4, 0]], [[2, 6, -90, 0]]])
    assert searcher.improved_value(Found(None, policy, None, visits, q, None, None)) == pytest.approx([3])


def test_a_temperature_draws_by_value_among_the_actions_that_were_tried():
    visits, q = np.array([[3, 1, 4, 0], [1000, 1000 + np.log(3) / 2, -90, 2000]])[:, None].repeat(4000, 1)
    gumbels = np.random.default_rng(0).gumbel(size=q.shape)
    found = searcher.softened(Found(None, None, None, visits, q, None, None), 0.5, gumbels)
    np.testing.assert_allclose(found.policy[0], [0.25, 0.75, 0, 0], atol=1e-9)
    np.testing.assert_allclose(np.bincount(found.action, minlength=4) / 4000, found.policy[0], atol=0.02)


def test_the_density_of_a_squashed_gaussian():
    mean, deviation, x = torch.tensor([0.3, -2.0]), torch.tensor([0.5, 1.5]), torch.tensor([1.0, -2.5])
    known = torch.distributions
    squashed = known.TransformedDistribution(known.Normal(mean, deviation), known.TanhTransform())
    torch.testing.assert_close(
        squashed_surprise((x - mean) / deviation, deviation.log(), x), -squashed.log_prob(x.tanh()).sum()
    )


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_augmentation_moves_a_stack_as_one_and_leaves_vectors_alone(axes):
    picture = np.zeros((9, 9, 2), np.float32)
    picture[4, 4] = 1, 2
    picture = picture.transpose(axes)
    space = gym.spaces.Dict(a=gym.spaces.Box(0, 2, picture.shape), b=gym.spaces.Box(0, 9, (1,)))
    stacks = np.tile(np.append(picture, 7), (300, 2))
    blueprint = Blueprint(role_of(space, gym.spaces.Discrete(2)), (), "relu", "cnn", frames=2)
    first, second = np.hsplit(augment(stacks, blueprint, 1, 0.05, np.random.default_rng(0)), 2)
    assert (first == second).all() and (first[:, -1] == 7).all()
    moved = first[:, :-1].reshape(-1, *picture.shape).transpose(0, *1 + np.argsort(axes))
    assert np.allclose(moved[..., 1], 2 * moved[..., 0])
    assert {tuple(place) for place in np.argwhere(moved[..., 0])[:, 1:] - 3} == set(np.ndindex(3, 3))
    assert 0.04 < moved[..., 0].sum((1, 2)).std() < 0.06


class Costly(Cue):
    """Every step costs thousands, and a wrong answer twice as much."""

    def score(self, action):
        return -4000 + 2000 * (action == self.cue)


def searcher_of(run):
    blob = agents.find(run).blob
    return searcher.Searcher(design_of(blob).networks[0], under("0", blob.arrays()), True, None, "cpu")


@pytest.mark.parametrize("options", [{}, {"value_prefix": 16, "prefix_steps": 1, "priority": 1, "value_range": "tree"}])
@pytest.mark.slow
def test_it_learns_large_negative_returns_unclipped(options):
    run = train(
        "efficientzero",
        LEARNS | options | {"steps": 1440},
        env=Costly,
        env_args={"length": -1},
        episode_cap=5,
        gamma=0.5,
    )
    assert scrimmage.evaluate(run, episodes=20).mean == -10_000
    assert options or scrimmage.evaluate(run, episodes=20, simulations=0).mean == -10_000
    values = searcher_of(run).values(np.eye(3, dtype=np.float32))
    assert ((values > -6500) & (values < -3200)).all()  # -4,000 if played perfectly, through the time limits
    assert not any(row.get("train/values_clipped") for row in rows(run))


@pytest.mark.slow
def test_it_learns_continuous_actions_and_exports_its_policy():
    run = train(
        "efficientzero",
        LEARNS,
        env=f"{TINY}:Spaces",
        env_args={"acts": "scalar"},
        gamma=0.2,
        considered=8,
        simulations=8,
    )
    assert scrimmage.evaluate(run, episodes=20).mean > 3.3
    cues, planning, plain = np.eye(3, dtype=np.float32), scrimmage.load(run), scrimmage.load(run, simulations=0)
    assert not np.allclose(planning.act(cues), plain.act(cues), 0, 1e-3)
    np.testing.assert_allclose([planning.act(cue) for cue in cues], planning.act(cues), 0, 1e-3)
    assert "without a search" in " ".join(scrimmage.export(run, out="agent.onnx").notes)
    (found,) = onnxruntime.InferenceSession("agent.onnx").run(["action"], {"observation": cues})
    np.testing.assert_allclose(found, plain.act(cues), 0, 1e-3)
    scrimmage.export(run, out="agent.safetensors")
    assert (scrimmage.load("agent.safetensors").act(cues) == planning.act(cues)).all()


@pytest.mark.slow
def test_it_learns_from_images_and_keeps_to_masks():
    images = {"env": f"{TINY}:Spaces", "env_args": {"sees": "small image"}, "encoder": "resnet", "latent": 4}
    run = train("efficientzero", LEARNS | images, gamma=0.2, steps=640)
    assert scrimmage.evaluate(run, episodes=20).mean == 4
    scrimmage.export(run, out="agent.onnx")  # which compares the two
    run = train("efficientzero", BRIEF, env=f"{TINY}:Masked", env_args={"actions": 100}, out="masked")
    assert scrimmage.load(run).act([1, 0, 0], mask=np.arange(100) == 63) == 63  # and an illegal move was an error


@pytest.mark.slow
def test_a_policy_that_is_sure_of_a_bound_still_tries_other_actions():
    run = train("efficientzero", BRIEF, env=f"{TINY}:Spaces", env_args={"acts": "scalar"})
    blob = agents.find(run).blob
    own = searcher.Searcher(design_of(blob).networks[0], under("0", blob.arrays()), False, None, "cpu")
    with torch.no_grad():
        own.model.policy[-1].bias.copy_(torch.tensor([50, -50]))
    tried = own.search(np.eye(3, dtype=np.float32)[np.zeros(400, int)], np.ones((400, 0), bool), np.arange(400)).note
    assert (tried[:, -4:-1] > 0.99).all()
    assert np.histogram(tried[:, -1], 4, (-1, 1))[0].min() > 60


@pytest.mark.slow
def test_a_temperature_acts_only_in_training():
    run = train("efficientzero", BRIEF, env=f"{TINY}:Spaces", env_args={"acts": "scalar"}, temperature=1e9)
    blob = agents.find(run).blob
    for greedy in (True, False):
        own = searcher.Searcher(design_of(blob).networks[0], under("0", blob.arrays()), greedy, None, "cpu")
        note = own.search(np.eye(3, dtype=np.float32), np.ones((3, 0), bool), np.arange(3)).note
        assert np.allclose(note[:, 1:5], 0.25) != greedy


class Walk(gym.Env):
    """A dot walks along its row until it meets the edge, or earns 1 at the other dot, which begins beside it."""

    observation_space, action_space = gym.spaces.Box(0, 1, (5, 5, 2), np.uint8), gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column = self.np_random.integers([0, 1], [5, 4])
        self.goal = self.column + self.np_random.choice([-1, 1])
        return self.picture(), {}

    def picture(self):
        planes = np.zeros((5, 5, 2), np.uint8)
        planes[self.row, [self.column, self.goal], [0, 1]] = 1
        return planes

    def step(self, action):
        self.column += 2 * action - 1
        return self.picture(), float(self.column == self.goal), self.column in (self.goal, 0, 4), False, {}


GRID = {key: own for key, own in LEARNS.items() if key not in ("projector", "predictor")}
GRID |= {"env": Walk, "encoder": "grid", "latent": 2, "width": 16, "consistency": 0.5, "search_value": "improved"}


@pytest.mark.slow
def test_a_grid_foresees_the_next_picture():
    run = train("efficientzero", GRID, gamma=0.5, steps=1920, stretch=2, learning_rate=0.01)
    for simulations in (0, 4):
        found = scrimmage.evaluate(run, episodes=40, simulations=simulations)
        assert (found.mean, found.length) == (1, 1)
    scrimmage.export(run, out="agent.onnx")  # which compares the two
    model, walk = searcher_of(run).model, Walk()
    for seed in range(8):
        before, _ = walk.reset(seed=seed)
        action = int(walk.goal < walk.column)  # away from it
        after, _, has_ended, *_ = walk.step(action)
        with torch.no_grad():
            state = model.advance(model.represent(torch.tensor(before).reshape(1, -1)), torch.tensor([[action]]))
        assert has_ended or np.array_equal(state.reshape(5, 5, -1)[..., :2].round(), after)


class Sprites(Walk):
    """The same, as a light and a dark square over a pattern that is far stronger than they are."""

    observation_space = gym.spaces.Box(0, 255, (36, 36), np.uint8)
    background = np.random.default_rng(0).integers(20, 236, (36, 36))

    def picture(self):
        cells = np.pad(super().picture() @ [20, -20], 2)
        return (self.background + np.kron(cells, np.ones((4, 4)))).astype(np.uint8)


SPRITES = {key: own for key, own in BRIEF.items() if key not in ("projector", "predictor")}
SPRITES |= {"env": Sprites, "encoder": "sprites", "frames": 2}


@pytest.mark.slow
def test_sprites_are_told_from_their_background_wherever_they_are():
    run = train("efficientzero", SPRITES, steps=256)
    scrimmage.export(run, out="agent.onnx")  # which compares the two
    represent = copy.deepcopy(searcher_of(run).model.tower.represent)
    assert np.abs(represent[0].background.reshape(2, 36, 36).numpy() - Sprites.background).max() < 5

    walk = Sprites()
    cases = [(np.tile(walk.reset(seed=seed)[0].ravel(), 2), walk.goal > walk.column, walk.row) for seed in range(96)]
    pictures, is_right, row = (torch.tensor(np.array(own)) for own in zip(*cases, strict=True))
    optimiser = torch.optim.Adam(represent.train().parameters(), 0.003)
    for _ in range(60):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(represent(pictures[row != 2])[:, :2], is_right[row != 2].long()).backward()
        optimiser.step()
    assert torch.equal(represent.eval()(pictures[row == 2])[:, :2].argmax(1), is_right[row == 2].long())


@pytest.mark.parametrize("encoder", ["mlp", "resnet", "grid"])
@pytest.mark.slow
def test_it_overfits_one_batch(encoder, monkeypatch):
    """Each loss can be brought to its floor, through the value prefix and past endings."""

    def overfit(self, inputs, wanted, generator):
        monkeypatch.undo()
        parity = (inputs.argmax(1) // 2 % 2).reshape(3, 16)  # as hard to learn as any target that the state decides
        wanted = wanted._replace(policy=np.eye(2, dtype=np.float32)[parity], value=parity * (wanted.policy_weight > 0))
        for step in range(300):
            loss, losses, _ = self.loss(inputs, wanted, generator)
            self.network.step(self.network.gradient_of(loss), 0.01 * (1 - step / 300), 5)
        shares = support.to_bins(wanted.reward, self.network.limits[0], 51)
        between_bins = -((shares * np.log(shares + 1e-9)).sum(2) * wanted.reward_weight).sum() / 16
        np.testing.assert_allclose(losses, [between_bins, 0, 0, 0], atol=0.05)
        raise InputError("enough")

    monkeypatch.setattr(EfficientZeroLearner, "loss", overfit)
    options = {"encoder": encoder, "latent": 8, "minibatch": 16, "unroll": 2, "value_prefix": 8, "prefix_steps": 2}
    options = {key: own for key, own in (GRID | options).items() if key != "width"}
    with pytest.raises(InputError, match="enough"):
        train("efficientzero", options, gamma=0)


def test_a_search_carries_each_nodes_own_lstm_state_as_training_does(monkeypatch):
    run = train("efficientzero", BRIEF, env=f"{TINY}:Cue", value_prefix=8, prefix_steps=2, learning_rate=0.05)
    own, cues, paths = searcher_of(run), np.eye(3, dtype=np.float32), {0: []}

    def scripted(expand, *arguments):
        for node, (parent, action) in enumerate([(0, 1), (0, 2), (1, 0), (3, 2)], 1):
            paths[node] = [*paths[parent], action]
            found = expand(node, np.full(3, parent), np.full(3, action))[0]
            states = [own.model.represent(torch.tensor(cues))]
            for step in paths[node]:
                states.append(own.model.advance(states[-1], torch.full((3, 1), step)))
            since_reset = torch.cat(states[1 + (len(paths[node]) - 1) // 2 * 2 :])
            logits = own.model.rewards(since_reset, torch.zeros(3, 16))[0][-3:]
            np.testing.assert_allclose(found, own.model.number(logits, own.model.limits[0].item()), 1e-4)
        raise StopIteration

    monkeypatch.setattr(searcher, "search", scripted)
    with pytest.raises(StopIteration):
        own.search(cues, np.ones((3, 3), bool), np.arange(3))
    assert len(paths) == 5


@pytest.mark.parametrize("schedule", [{"lag": 0}, {"lag": 3}, {"schedule": "async"}])
@pytest.mark.slow
def test_updates_follow_the_steps_then_go_on_offline_and_each_job_has_its_own_weights(schedule, monkeypatch):
    clocks, given_at, plan = {}, [], EfficientZero.plan

    def watched(self, round):
        clocks[self.agent().name], jobs = self.updates, plan(self, round)
        given_at.extend((job.kind, self.updates, clocks[job.inputs["agent"].name]) for job in jobs)
        return jobs

    monkeypatch.setattr(EfficientZero, "plan", watched)
    options = {"steps": 640, "offline_updates": 9, "updates_per_job": 2, "self_play_every": 8, "reanalyse_every": 12}
    run = train("efficientzero", BRIEF | schedule | options, env=f"{TINY}:Cue", eval_every=320, eval_episodes=1)
    assert (run.steps, run.updates) == (640, (640 - 64) // 16 + 9)
    offline = [row["train/offline_updates"] for row in rows(run) if "train/offline_updates" in row]
    assert [row["steps"] for row in rows(run)] == [*range(64, 640, 64), *[640] * len(offline)]
    assert len(offline) > 1 and offline == sorted(set(offline)) and rows(run)[-1]["eval/steps"] == 640
    assert any("model/reward_error_2" in row for row in rows(run))
    assert rows(run)[-1]["train/learning_rate"] == pytest.approx(0.0001)
    for kind, now, then in given_at:
        assert then // 8 == now // 8 if kind == "play" else then // 12 == max(now // 12 - 1, 0)
    assert {kind for kind, _, then in given_at if then} == {"play", "reanalyse"}


def test_a_lengthened_run_learns_at_once_and_links_no_steps_across_the_play_that_was_left_out():
    class Counting(Cue):
        def show(self):
            return np.full(3, self.age / 100, np.float32)

    options = {"env": Counting, "env_args": {"length": -1}, "episode_cap": 20, "offline_updates": 8}
    run = train("efficientzero", BRIEF | options)
    longer = scrimmage.resume(run, steps=256, workers=0, quiet=True)
    assert (run.updates, longer.updates) == (4 + 8, 4 + 8 + 8 + 8)
    assert searcher_of(run).model.limits.tolist() == pytest.approx([1, 100])  # values pass through time limits
    state = RunFolder(run).checkpoints.load()[0]["loop"]["course"]["algorithm"]["networks"][0]
    (entries,) = (chunk.arrays() for chunk in state["memories"][0]["chunks"])
    linked, ages = np.flatnonzero(entries["back"] > 0), entries["observation"][:, 0] * 100
    assert len(linked) > 200 and np.allclose(ages[linked] - ages[linked - entries["back"][linked]], 1, 0, 1e-3)


def test_seats_with_their_own_spaces_self_play_and_an_expert():
    options = {"env": "mpe/simple_speaker_listener-v4", "frames": 2, "expert": "bot:random"}
    assert train("efficientzero", BRIEF | options, steps=256, out="roles").updates > 2
    run = train("efficientzero", BRIEF, env="builtin:connect4", opponent="league", steps=256, out="league")
    assert run.updates and scrimmage.evaluate(run, against="bot:random", episodes=2).episodes == 2


@pytest.mark.slow
def test_it_carries_on_from_another_run_and_names_what_differs():
    options = BRIEF | {"env": f"{TINY}:Spaces", "env_args": {"acts": "scalar"}}
    first = train("efficientzero", options, out="first", reanalyse=0, consistency=0)
    for key in ("fork", "replay_from"):
        assert train("efficientzero", options | {key: first.path}, value_limit=500, out=key).updates == 128 // 16
        assert searcher_of(key).model.limits[1] == 500
    with pytest.raises(InputError, match="considered=4"):
        train("efficientzero", options, fork=first.path, considered=6, out="other")
    with pytest.raises(InputError, match="latent=16"):
        train("efficientzero", options, init=first.path, latent=8, out="other")
    with pytest.raises(InputError, match="another algorithm"):
        train("ppo", env=options["env"], env_args=options["env_args"], init=first.path, out="other")
    assert cli_json("eval", first.path, "--simulations", 0, "--episodes", 2)["episodes"] == 2
    assert "from 0 to 4096" in cli("eval", first.path, "--simulations", -1, status=2).stderr

    blob = Blob(Path(scrimmage.export(first, out="agent.safetensors").path).read_bytes())
    broken = {
        name: array * np.nan if ".value." in name.replace("/", ".") else array for name, array in blob.arrays().items()
    }
    Path("broken.safetensors").write_bytes(Blob.of(broken, blob.meta).data)
    with pytest.raises(ScrimmageError, match="NaN"):
        scrimmage.load("broken.safetensors").act([1, 0, 0])
    huge = json.loads(blob.meta["design"])
    huge["networks"][0]["model"]["latent"] = 10**6
    Path("huge.safetensors").write_bytes(Blob.of(blob.arrays(), blob.meta | {"design": json.dumps(huge)}).data)
    with pytest.raises(InputError, match="latent"):
        scrimmage.load("huge.safetensors")


@pytest.mark.parametrize(
    ("recipe", "options", "complaint"),
    [
        ("efficientzero", {"env": f"{TINY}:MaskedPair"}, "one choice"),
        ("efficientzero", {"simulations": 0}, "simulations of 1 or more"),
        ("efficientzero", {"env": f"{TINY}:Spaces", "env_args": {"acts": "half bounded"}}, "needs bounds"),
        ("efficientzero", {"value_prefix": 8, "unroll": 3}, "prefix_steps is 5"),
        ("efficientzero", {"horizon": 2**14, "minibatch": 2**14}, "could take"),
        ("efficientzero", {"encoder": "resnet"}, "one image"),
        ("efficientzero", {"entropy": 1}, "no action is continuous"),
        ("efficientzero", {"env": "dm_control/cartpole-swingup", "env_args": {"repeat": 0}}, "repeat is 0"),
        ("efficientzero", {"env": "MinAtar/Brekout-v1"}, "Breakout-v1"),
        ("efficientzero", {"env": f"{TINY}:Spaces", "env_args": {"sees": "small image"}, "encoder": "grid"}, "0 to 1"),
        ("efficientzero", {"env": Walk, "encoder": "sprites"}, "sides of 16 or more"),
        ("efficientzero", {"env": Sprites, "encoder": "sprites", "shift": 1}, "no image is augmented"),
        ("efficientzero", {"temperature": 1}, "no action is continuous"),
        ("efficientzero", {"stretch": 4, "priority": 1}, "its own priority"),
        ("dqn", {"encoder": "resnet"}, "only with efficientzero"),
    ],
)
@pytest.mark.slow
def test_refusals(recipe, options, complaint):
    with pytest.raises(InputError, match=complaint):
        train(recipe, {"env": f"{TINY}:Cue"} | options)


def test_only_a_planning_agent_takes_simulations():
    for agent in ("builtin:tennis", "bot:pibt"):
        with pytest.raises(InputError, match=r"an agent that can search|a trained agent"):
            scrimmage.evaluate(agent, simulations=4)


@pytest.mark.parametrize("recipe", ["ez-atari-100k", "ez-dmc-100k", "ez-minatar", "ez-atari"])
@pytest.mark.slow
def test_the_recipes_with_full_networks_make_updates(recipe):
    brief = {"steps": 8, "envs": 2, "horizon": 2, "learning_starts": 4, "minibatch": 2, "updates_per_step": 0.25}
    run = train(recipe, brief, offline_updates=1, replay=100, eval_every=0)
    assert (run.updates, run.exact) == (2, True)


@pytest.mark.parametrize("name", ["dm_control/cartpole-swingup-v0", "MinAtar/Breakout-v1"])
def test_the_suites_repeat_from_a_seed_and_name_their_extra(name, monkeypatch):
    def played(env, seed):
        env.action_space.seed(0)
        seen, over = [env.reset(seed=seed)[0]], False
        while not over:
            observation, _, ended, cut, _ = env.step(env.action_space.sample())
            seen, over = [*seen, observation], ended or cut
        assert (ended, len(seen)) == (False, 501) if "control" in name else ended
        return np.array(seen).tobytes()

    env = environments.maker(name, {})({})
    first = [played(env, seed) for seed in range(3)]
    assert len(set(first)) > 1 and played(env, 0) == first[0]
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"\[(dm-control|minatar)\]"):
        environments.maker(name, {})


class Counter:
    """A model whose state and value are the observation. A step takes 1 from that, and pays the action."""

    limits = torch.ones(2)

    def __init__(self, summed_steps):
        self.shape = SimpleNamespace(value_prefix=1, summed_steps=summed_steps)

    def represent(self, inputs):
        return torch.cat([inputs, 0 * inputs], 1)

    def advance(self, state, action):
        return torch.cat([state[:, :1] - 1, action], 1)

    def predict(self, state):
        return state[:, 0], None

    def rewards(self, state, memory):
        return state[:, 1] + memory[:, 0], memory + state[:, 1:]

    def number(self, logits, _):
        return logits.numpy()


@pytest.mark.parametrize("summed_steps", [1, 2])
def test_a_models_errors_are_as_counted_by_hand(summed_steps):
    seen, kind = np.float32([[5], [4], [1], [9], [8]]), np.array([CONTINUES, CONTINUES, TERMINAL, CONTINUES, SEEN])
    action, reward = np.float32([[1], [2], [1], [3], [0]]), np.float32([1, 0, 1, 3, 0])
    found = foresight.errors(Counter(summed_steps), seen, action, reward, kind, 5, 1.0)
    # One step on, it errs only from the 4: by 2 in the reward, and 2 in the value. The first values err by 0, 3, 0, 2.
    expected = {"reward_error_1": 1, "value_error_1": 1, "error_1": 4 / 13**0.5}
    # Three steps on, only the first life is known: 1 + 2 + 1 + 2 is foreseen, and 2 came.
    expected |= {"reward_error_3": 0, "value_error_3": 2, "error_3": 4 / 3}
    assert {name: found[f"model/{name}"] for name in expected} == pytest.approx(expected)
    assert "model/error_4" not in found
