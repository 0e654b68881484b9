"""Epsilon-greedy play: how often an action is random, and how a random one is drawn."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Choice, Policy, Turn
from scrimmage.core.settings import Settings
from scrimmage.core.typed import about
from scrimmage.kernels.elementary import power
from scrimmage.kernels.jit import kernel
from scrimmage.kernels.noise import mixed, uniform
from scrimmage.nets.design import Blueprint, Options, check_options

_OWN_DRAWS = 2**40  # past the draws of any policy that is wrapped


class ExplorationSettings(Settings):
    epsilon_start: Annotated[float, about("The share of random actions at first.", ge=0, le=1)] = 1.0
    epsilon_end: Annotated[float, about("The share that it comes to, and stays at.", ge=0, le=1)] = 0.02
    epsilon_steps: Annotated[int, about("Steps that it takes to. auto: a tenth of the run.", ge=1)] | None = None
    epsilon_decay: Annotated[Literal["linear", "exponential"], about("linear or exponential.")] = "linear"
    explore_hold: Annotated[
        int, about("A random action is held for n steps or more with chance 1/n, up to this.", ge=1, le=10**6)
    ] = 64
    explore_weights: Annotated[
        tuple[Annotated[float, msgspec.Meta(ge=0, le=1e30)], ...],
        about("For each action, its weight as a random one; empty for equal weights.", max_length=2**20),
    ] = ()
    explore_from: Annotated[Options, about("A random action among these is drawn again...", max_length=2**20)] = ()
    explore_to: Annotated[Options, about("...from these. Actions are counted from 0.", max_length=2**20)] = ()

    def lengthened(self, shortest: int) -> dict[str, Any]:
        return {"epsilon_steps": self.epsilon_steps or max(shortest // 10, 1)}

    def epsilon(self, steps: int) -> float:
        done = min(steps / (self.epsilon_steps or self.steps / 10), 1.0)
        if self.epsilon_decay == "exponential" and done < 1:
            return float(self.epsilon_start * power(self.epsilon_end / self.epsilon_start, done))
        return self.epsilon_start * (1 - done) + self.epsilon_end * done


class Exploration:
    """How one network's random actions are drawn."""

    def __init__(self, settings: ExplorationSettings, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        options = np.arange(blueprint.role.actions.options)
        weights = settings.explore_weights
        check_options("explore_from", settings.explore_from, blueprint.role)
        check_options("explore_to", settings.explore_to, blueprint.role)
        if bool(settings.explore_from) != bool(settings.explore_to):
            raise InputError("explore_from and explore_to go together. Give both or neither.")
        if weights and (len(weights) != len(options) or not any(weights)):
            raise InputError(f"explore_weights needs a weight for each of the {len(options)} actions, not all 0.")
        if settings.epsilon_decay == "exponential" and not min(settings.epsilon_start, settings.epsilon_end):
            raise InputError("epsilon_decay=exponential needs epsilon_start and epsilon_end above 0.")
        self.action_width = blueprint.role.actions.width
        self._weights = np.array(weights or np.ones(len(options)), np.float64)
        self._hold = settings.explore_hold
        self._mean_hold = float((1 / np.arange(1, settings.explore_hold + 1)).sum())
        drawn = (self._weights > 0) & blueprint.legal(np.ones((1, len(options)), bool))[0]
        if not drawn.any():
            raise InputError("explore_weights leaves no action that the agent may choose.")
        if settings.explore_to and not drawn[list(settings.explore_to)].any():
            raise InputError("explore_to has no action that explore_weights and only_actions allow.")
        self._redirect = np.isin(options, settings.explore_from), np.isin(options, settings.explore_to)

    def overrule(self, actions: np.ndarray, held: np.ndarray, rows: np.ndarray, turn: Turn, epsilon: float) -> None:
        mask = self._blueprint.legal(turn.mask)
        choices = self._blueprint.role.actions.choices
        chance = epsilon / (epsilon + self._mean_hold * (1 - epsilon))  # so that epsilon is the share of the steps
        _explore(actions, held, rows, mask, turn.key, choices, chance, self._hold, self._weights, *self._redirect)


class Exploring:
    """Its memory is the policy's, then the steps for which a random action is still held, and that action."""

    def __init__(self, policy: Policy, explorations: list[Exploration], seating: np.ndarray, epsilon: float) -> None:
        self._policy = policy
        self._explorations = explorations
        self._seating = seating
        self._epsilon = epsilon
        self._held_at = policy.memory_size
        self.populations = policy.populations
        self.memory_size = self._held_at + 1 + max(own.action_width for own in explorations)

    def act(self, turn: Turn) -> Choice:
        choice = self._policy.act(turn)
        networks = self._seating[turn.seat] + turn.population
        memory = turn.memory[:, : self.memory_size].copy()
        memory[:, : self._held_at] = choice.memory[:, : self._held_at]
        for index, exploration in enumerate(self._explorations):
            rows = (networks == index).nonzero()[0]
            exploration.overrule(choice.action, memory[:, self._held_at :], rows, turn, self._epsilon)
        return choice._replace(memory=memory)


@kernel
def _explore(
    actions: np.ndarray,
    held: np.ndarray,
    rows: np.ndarray,
    mask: np.ndarray,
    keys: np.ndarray,
    choices: np.ndarray,
    chance: float,
    most_hold: int,
    weights: np.ndarray,
    redirected: np.ndarray,
    instead: np.ndarray,
) -> None:
    """A held action that has become illegal is drawn anew. Where no legal one has any weight, the policy's stays."""
    for row in rows:
        key = mixed(keys[row], _OWN_DRAWS)
        start = 0
        holding = held[row, 0] >= 1
        if not holding and uniform(key, 0) >= chance:
            continue
        held[row, 0] = (held[row, 0] if holding else min(int(1 / (1 - uniform(key, 1))), most_hold)) - 1
        for head in range(len(choices)):
            before = held[row, 1 + head]
            if holding and 0 <= before < choices[head] and mask[row, start + int(before)]:
                actions[row, head] = int(before)
            else:
                for again in range(2):
                    chosen = -1
                    mass = 0.0
                    for option in range(start, start + choices[head]):
                        if mask[row, option] and (instead[option] or not again):
                            mass += weights[option]
                            if uniform(key, 2 + 2 * option + again) * mass < weights[option]:
                                chosen = option
                    if chosen >= 0:
                        actions[row, head] = chosen - start
                    if chosen < 0 or not redirected[chosen]:
                        break
            held[row, 1 + head] = actions[row, head]
            start += choices[head]
