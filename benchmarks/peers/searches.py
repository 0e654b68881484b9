"""Times Gumbel search on one core (set OPENBLAS_NUM_THREADS=1): 32 simulations, 18 actions, 16 considered, roots given.

python searches.py scrimmage|mctx tabular|mlp BATCH
"""

import json
import os
import statistics
import sys
import time

import numpy as np

SIMULATIONS, ACTIONS, CONSIDERED, STATES, WIDTH, DISCOUNT, SECONDS = 32, 18, 16, 64, 128, 0.997, 3
generator = np.random.default_rng(0)


def numbers(*shape, scale=1.0):
    return (scale * generator.normal(size=shape)).astype(np.float32)


TABLES = (
    generator.integers(STATES, size=(STATES, ACTIONS)),
    numbers(STATES, ACTIONS),
    numbers(STATES),
    numbers(STATES, ACTIONS),
)
LAYERS = [
    numbers(*shape, scale=WIDTH**-0.5)
    for shape in [(WIDTH + ACTIONS, WIDTH), *[(WIDTH, WIDTH)] * 2, (WIDTH, 2 + ACTIONS)]
]


def tabular(_, tables, state, action):
    following, reward, value, logits = tables
    after = following[state, action]
    return after, reward[state, action], value[after], logits[after]


def mlp(relu, layers, state, action):
    first, second, third, last = layers
    hidden = state @ first[:WIDTH]
    hidden += first[WIDTH:].take(action, 0)
    after = relu(hidden) @ second
    outputs = relu(after @ third) @ last
    return after, outputs[:, 0], outputs[:, 1], outputs[:, 2:]


def scrimmage(step, weights, state, value, logits):
    from scrimmage.kernels.noise import draws
    from scrimmage.kernels.search import Rules, search

    rows, legal, discount = np.arange(len(state)), np.ones(logits.shape, bool), np.full(len(state), DISCOUNT)

    def relu(array):
        return np.maximum(array, 0, out=array)

    def once(seed):
        states = np.empty((SIMULATIONS + 1, *state.shape), state.dtype)
        states[0], flat = state, states.reshape(-1, *state.shape[1:])

        def model(node, parents, actions):
            states[node], reward, value, logits = step(relu, weights, flat.take(parents * len(rows) + rows, 0), actions)
            return reward, discount, value, logits

        noise = draws(rows + seed * len(rows), ACTIONS, True)
        return search(model, value, logits, legal, noise, Rules(SIMULATIONS, CONSIDERED))

    return once


def mctx(step, weights, state, value, logits):
    import jax
    import mctx

    def model(weights, _, action, state):
        after, reward, value, logits = step(jax.nn.relu, weights, state, action)
        return mctx.RecurrentFnOutput(
            reward=reward, discount=jax.numpy.full_like(reward, DISCOUNT), prior_logits=logits, value=value
        ), after

    @jax.jit
    def search(weights, root, seed):
        key = jax.random.key(seed)
        found = mctx.gumbel_muzero_policy(weights, key, root, model, SIMULATIONS, max_num_considered_actions=CONSIDERED)
        return found.action, found.action_weights, found.search_tree.node_values[:, 0]

    given = jax.device_put((weights, mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)))
    return lambda seed: jax.block_until_ready(search(*given, seed))


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    side, kind, batch = *sys.argv[1:3], int(sys.argv[3])
    model = (
        (tabular, TABLES, generator.integers(STATES, size=batch))
        if kind == "tabular"
        else (mlp, LAYERS, numbers(batch, WIDTH))
    )
    once, times = globals()[side](*model, numbers(batch), numbers(batch, ACTIONS)), []
    once(0)
    while sum(times) < SECONDS:
        began = time.perf_counter()
        once(len(times))
        times.append(time.perf_counter() - began)
    print(json.dumps({"simulations_per_second": batch * SIMULATIONS / statistics.median(times)}))
