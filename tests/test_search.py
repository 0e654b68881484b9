"""The search, against mctx's results and a slow twin."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrimmage.kernels.noise import draws
from scrimmage.kernels.search import Rules, search

CASES = Path(os.environ.get("GUMBEL_CASES") or Path(__file__).parent / "data/gumbel.json").resolve()


def random_mdp(generator, actions, states=12, scale=1.0):
    return {
        "next_state": generator.integers(states, size=(states, actions)),
        "reward": scale * generator.normal(size=(states, actions)),
        "discount": generator.choice([0.97, 0.97, 0.97, 0, -1], (states, actions)),
        "value": scale * generator.normal(size=states),
        "prior_logits": 2 * generator.normal(size=(states, actions)).astype(np.float32),
    }


def searched(mdp, roots, legal, noise, rules):
    """With `prefix_steps`, the model gives exact sums of rewards."""
    shape, rows = (rules.simulations + 1, len(roots)), np.arange(len(roots))
    states, depths, sums = np.zeros(shape, int), np.zeros(shape, int), np.zeros(shape)
    states[0] = roots

    def model(node, parents, actions):
        edge, depth = (states[parents, rows], actions), depths[parents, rows]
        states[node], depths[node] = mdp["next_state"][edge], depth + 1
        sums[node] = mdp["reward"][edge] + sums[parents, rows] * (depth % rules.prefix_steps > 0)
        return sums[node].copy(), mdp["discount"][edge], mdp["value"][states[node]], mdp["prior_logits"][states[node]]

    return search(model, mdp["value"][roots], mdp["prior_logits"][roots], np.array(legal), np.array(noise), rules)


def test_golden_gumbel():
    cases = json.loads(CASES.read_text())["cases"]
    assert cases
    for case in cases:
        kinds = {"next_state": int, "prior_logits": np.float32}
        mdp = {name: np.array(table, kinds.get(name, float)) for name, table in case["mdp"].items()}
        rules = Rules(case["num_simulations"], case["max_considered"], case["c_visit"], case["c_scale"])
        found = searched(mdp, [case["root_state"]], [case["legal"]], [case["gumbel"]], rules)
        names = "action", "policy", "root_value", "visit_counts", "q_values", "parents", "actions"
        for name, (ours,) in zip(names, found, strict=True):
            np.testing.assert_allclose(ours, case["expected"][name], 0, 1e-4, err_msg=f"{case['name']}: {name}")


def softmax(logits):
    return np.exp(logits - logits.max()) / np.exp(logits - logits.max()).sum()


class Node:
    def __init__(self, mdp, state, legal=True):
        self.mdp, self.state, self.children, self.returns = mdp, state, {}, [mdp["value"][state]]
        self.logits = np.where(legal, mdp["prior_logits"][state].astype(float), -np.inf)

    def visits(self):
        return np.array([len(self.children[a].returns) if a in self.children else 0 for a in range(len(self.logits))])

    def back_up(self, action, value):
        return self.mdp["reward"][self.state, action] + self.mdp["discount"][self.state, action] * value

    def scores(self, seen, rules):
        q = {action: self.back_up(action, np.mean(child.returns)) for action, child in self.children.items()}
        if not q:
            return self.logits
        visits, mean = self.visits(), np.average(list(q.values()), weights=softmax(self.logits)[list(q)])
        mixed = (self.returns[0] + visits.sum() * mean) / (1 + visits.sum())
        completed = np.array([q.get(action, mixed) for action in range(len(visits))])
        among, least = (seen, 0.01) if rules.tree_wide else (completed, 1e-8)
        shares = ((completed - min(among)) / max(np.ptp(among), least)).clip(0, 1)
        return self.logits + (rules.c_visit + visits.max()) * rules.c_scale * shares

    def simulate(self, action, seen, rules):
        if child := self.children.get(action):
            lack = softmax(child.scores(seen, rules)) - child.visits() / (1 + child.visits().sum())
            child.simulate(lack.argmax(), seen, rules)
        else:
            child = self.children[action] = Node(self.mdp, self.mdp["next_state"][self.state, action])
        self.returns.append(self.back_up(action, child.returns[-1]))
        seen.append(self.returns[-1])


def slow_search(mdp, state, legal, noise, rules):
    root, seen, schedule = Node(mdp, state, legal), [], []
    first = left = min(rules.considered, legal.sum())
    while len(schedule) < rules.simulations:
        for _ in range(max(rules.simulations // (int(np.ceil(np.log2(first))) * left), 1) if first > 1 else 1):
            schedule += [len(set(schedule))] * left
        left = max(left // 2, 2) if first > 1 else 1

    def best(visits):
        return np.where(root.visits() == visits, root.scores(seen, rules) + noise, -np.inf).argmax()

    for visits in schedule[: rules.simulations]:
        root.simulate(best(visits), seen, rules)
    return best(root.visits().max()), softmax(root.scores(seen, rules)), np.mean(root.returns), root.visits()


@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(0, 40), st.integers(1, 12), st.booleans())
def test_the_kernel_matches_its_slow_twin(seed, actions, simulations, considered, tree_wide):
    generator = np.random.default_rng(seed)
    mdp, rules = random_mdp(generator, actions), Rules(simulations, considered, tree_wide=tree_wide)
    legal, noise = generator.random(actions) < 0.7, generator.gumbel(size=actions)
    legal[generator.integers(actions)] = True
    found = searched(mdp, [0], [legal], [noise], rules)
    for (ours,), expected in zip(found, slow_search(mdp, 0, legal, noise, rules), strict=False):
        np.testing.assert_allclose(ours, expected, atol=1e-9)


@pytest.mark.parametrize("tree_wide", [False, True])
@pytest.mark.parametrize(("actions", "allowed"), [(4, [1, 2, 3]), (5, [3]), (5, [0]), (100, [7, 58, 99])])
def test_masked_actions_are_never_visited_and_the_best_legal_one_wins(actions, allowed, tree_wide):
    generator = np.random.default_rng(actions)
    mdp, legal = random_mdp(generator, actions), np.isin(np.arange(actions), allowed)
    mdp["prior_logits"][:], mdp["reward"][:, allowed[-1]], mdp["discount"][:] = 200 * ~legal, 100, 0.1
    found = searched(mdp, np.arange(12), [legal] * 12, np.zeros((12, actions)), Rules(16, 16, tree_wide=tree_wide))
    assert all(np.isfinite(field).all() for field in found)
    assert not found.visits[:, ~legal].any() and not found.policy[:, ~legal].any()
    assert (found.visits.sum(1) == 16).all() and np.allclose(found.policy.sum(1), 1)
    assert (found.action == allowed[-1]).all()


def test_a_root_without_a_legal_action_is_refused():
    with pytest.raises(ValueError, match="no legal action"):
        searched(random_mdp(np.random.default_rng(0), 2), [0], [[False, False]], [[0.0, 0.0]], Rules(4, 4))


def test_searches_of_a_flat_root_differ_by_their_keys_alone():
    mdp = random_mdp(np.random.default_rng(0), 8, scale=0)
    mdp["prior_logits"][:] = 0
    noise = draws(np.tile(np.arange(400), 2), 8, True)
    first, again = np.split(searched(mdp, np.zeros(800, int), np.ones((800, 8), bool), noise, Rules(8, 4)).action, 2)
    assert (first == again).all() and np.bincount(first, minlength=8).min() > 30


@pytest.mark.parametrize("tree_wide", [False, True])
def test_a_root_gives_the_same_alone_in_a_batch_and_shuffled(tree_wide):
    generator = np.random.default_rng(1)
    mdp, rules = random_mdp(generator, 6), Rules(24, 4, tree_wide=tree_wide)
    mdp["value"] *= 10.0 ** generator.integers(-2, 3, 12)
    legal, noise = (
        (generator.random((12, 6)) < 0.5) | np.eye(6, dtype=bool).repeat(2, 0),
        generator.gumbel(size=(12, 6)),
    )
    together = searched(mdp, np.arange(12), legal, noise, rules)
    for roots in (generator.permutation(12), *np.arange(12)[:, None]):
        for ours, expected in zip(searched(mdp, roots, legal[roots], noise[roots], rules), together, strict=True):
            assert np.array_equal(ours, expected[roots])


@pytest.mark.parametrize("steps", [2, 3, 5])
def test_exact_prefixes_search_like_plain_rewards_in_deep_trees(steps):
    generator = np.random.default_rng(steps)
    mdp = random_mdp(generator, 2)
    roots = np.arange(12), np.ones((12, 2), bool), generator.gumbel(size=(12, 2))
    plain, summed = (searched(mdp, *roots, Rules(64, 2, prefix_steps=own)) for own in (1, steps))
    depths = [0]
    for parent in plain.parents[0]:
        depths.append(depths[parent] + 1)
    assert max(depths) > 2 * steps
    for ours, expected in zip(summed, plain, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-9)
