"""Workload A as one jitted JAX function: the rollout, the advantages and every update. It prints one JSON line."""

import json
import time

import gymnax
import jax
import jax.numpy as jnp
import optax
from jax import lax, random

ENVS, STEPS, EPOCHS, MINIBATCH = 64, 128, 4, 2048
env, env_params = gymnax.make("CartPole-v1")
optimiser = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(1e-3, eps=1e-5))


def new_net(key, outputs, gain):
    shapes = [(4, 64, 2**0.5), (64, 64, 2**0.5), (64, outputs, gain)]
    return [
        (random.normal(k, (i, o)) * g / max(i, o) ** 0.5, jnp.zeros(o))
        for k, (i, o, g) in zip(random.split(key, 3), shapes, strict=True)
    ]


def forward(net, x):
    for w, b in net[:-1]:
        x = jnp.tanh(x @ w + b)
    return x @ net[-1][0] + net[-1][1]


def log_prob(logits, action):
    return (jax.nn.log_softmax(logits) * jax.nn.one_hot(action, 2)).sum(-1)


def loss(nets, obs, action, old, advantage, target):
    ratio = jnp.exp(log_prob(forward(nets[0], obs), action) - old)
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    gain = jnp.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage).mean()
    return 0.5 * ((forward(nets[1], obs)[:, 0] - target) ** 2).mean() - gain


@jax.jit
def start(key):
    k = random.split(key, 4)
    nets = new_net(k[0], 2, 0.01), new_net(k[1], 1, 1.0)
    world = jax.vmap(env.reset, (0, None))(random.split(k[2], ENVS), env_params)
    return nets, optimiser.init(nets), world, k[3]


@jax.jit
def iteration(nets, opt, world, key):
    key, play_key, shuffle_key = random.split(key, 3)

    def play(world, key):
        obs, state = world
        keys = random.split(key, ENVS + 1)
        logits = forward(nets[0], obs)
        action = random.categorical(keys[0], logits)
        after, state, reward, *ends, _ = jax.vmap(env.step, (0, 0, 0, None))(keys[1:], state, action, env_params)
        return (after, state), (obs, action, log_prob(logits, action), reward, ends[0] | ends[-1])

    world, (obs, action, old, reward, done) = lax.scan(play, world, random.split(play_key, STEPS))
    value = forward(nets[1], jnp.concatenate([obs, world[0][None]]))[..., 0]
    keep = 0.99 * (1.0 - done)
    delta = reward + keep * value[1:] - value[:-1]
    _, advantage = lax.scan(lambda s, x: (x[0] + 0.95 * x[1] * s,) * 2, jnp.zeros(ENVS), (delta, keep), reverse=True)
    data = [x.reshape(ENVS * STEPS, *x.shape[2:]) for x in (obs, action, old, advantage, advantage + value[:-1])]
    order = jax.vmap(lambda k: random.permutation(k, ENVS * STEPS))(random.split(shuffle_key, EPOCHS))

    def learn(carry, rows):
        change, opt = optimiser.update(jax.grad(loss)(carry[0], *[x[rows] for x in data]), carry[1])
        return (optax.apply_updates(carry[0], change), opt), None

    (nets, opt), _ = lax.scan(learn, (nets, opt), order.reshape(-1, MINIBATCH))
    return (nets, opt, world, key), done.sum()


state, marks = start(random.key(0)), []
while len(marks) < 12 or marks[-1] - marks[10] < 5:
    state, ended = iteration(*state)
    ended.block_until_ready()
    marks.append(time.perf_counter())
print(json.dumps({"steps_per_second": (len(marks) - 11) * ENVS * STEPS / (marks[-1] - marks[10])}))
