"""The model in training: its loss over a batch of unrolls, and its optimiser."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, softplus
from torch.nn.utils import parameters_to_vector

from scrimmage.algorithms.efficientzero.settings import EfficientZeroSettings
from scrimmage.algorithms.efficientzero.unrolls import Targets
from scrimmage.nets.network import Start
from scrimmage.nets.planning.model import WorldModel, gaussian
from scrimmage.nets.planning.support import to_bins
from scrimmage.nets.torch_network import TorchTrainee

STATISTICS = ("reward", "value", "policy", "consistency")
MOMENTUM = 0.9
HEADROOM = 1.25  # when the bins grow, so that they seldom do


class ModelNetwork(TorchTrainee):
    Module = WorldModel
    module: WorldModel

    def __init__(self, start: Start, settings: EfficientZeroSettings, longest_life: int) -> None:
        super().__init__(start)
        self._settings = settings
        summed = self.module.shape.summed_steps
        self.module.train().encoder.eval()
        if not start.state.get("progress"):  # bins that came with another run's weights are never narrowed
            horizon = 1 / (1 - settings.gamma) if settings.gamma < 1 else longest_life
            limits = settings.reward_limit * summed, settings.value_limit or settings.reward_limit * horizon
            least = self.module.limits * ("weights" in start.state)
            self.module.limits.copy_(least.maximum(least.new_tensor(limits)))
        self.limits: list[float] = self.module.limits.tolist()

    def make_room(self, reward: float) -> None:
        """Widens the bins, if they could not hold such rewards."""
        if (factor := abs(reward) * self.module.shape.summed_steps / self.limits[0]) > 1 + 1e-6:
            self.limits = self.module.limits.mul_(factor * HEADROOM).tolist()

    def loss_gradient(
        self, inputs: np.ndarray, targets: Targets, generator: np.random.Generator
    ) -> tuple[Tensor, np.ndarray, Tensor]:
        """`inputs` are those of every step in turn, or without consistency, of the first.

        Returns the flat gradient, the STATISTICS, and the logits of the first step's values.
        """
        model = self.module
        settings = self._settings
        steps, count = targets.reward.shape
        seen = self.tensor(inputs)
        states = []
        states.append(model.represent(seen[:count]))
        for action in self.tensor(targets.action):
            states.append(_halve_gradient(model.advance(states[-1], action)))
        every = torch.cat(states)
        value_logits, outputs = model.predict(every)
        blank = every.new_zeros(count, 2 * model.shape.value_prefix)
        stretches = torch.split(every[count:], count * (settings.prefix_steps if settings.value_prefix else steps))
        reward_logits = torch.cat([model.rewards(stretch, blank)[0] for stretch in stretches])

        def mean(losses: Tensor, weight: np.ndarray) -> Tensor:
            return losses @ self.tensor(weight.ravel()) / count

        def surprise(logits: Tensor, numbers: np.ndarray, limit: float) -> Tensor:
            return -(self.tensor(to_bins(numbers.ravel(), limit, settings.bins)) * logits.log_softmax(1)).sum(1)

        reward = mean(surprise(reward_logits, targets.reward, self.limits[0]), targets.reward_weight)
        value = mean(surprise(value_logits, targets.value, self.limits[1]), targets.value_weight)
        improved = self.tensor(targets.policy.reshape(len(outputs), -1))
        policy = mean(self._policy_losses(outputs, improved, generator), targets.policy_weight)
        consistency = torch.zeros_like(policy)
        if settings.consistency:
            consistency = mean(self._inconsistency(every[count:], seen[count:]), targets.state_weight)
        total = reward + settings.value_weight * value + policy + settings.consistency * consistency
        statistics = self.to_array(torch.stack([reward, value, policy, consistency]))
        return self._adam.gradient(total), statistics, value_logits[:count].detach()

    def _inconsistency(self, unrolled: Tensor, inputs: Tensor) -> Tensor:
        model = self.module
        with torch.no_grad():
            real = model.represent(inputs)
            real = model.projector(real) if model.shape.projector else real
        if model.shape.projector:
            return 1 - cosine_similarity(model.predictor(model.projector(unrolled)), real, eps=1e-5)
        return (unrolled - real).square().mean(1) / (real.var(0).mean() + 1e-4)  # or shrinking all states would pay

    def _policy_losses(self, outputs: Tensor, improved: Tensor, generator: np.random.Generator) -> Tensor:
        if self._choices:
            return -(improved * outputs.log_softmax(1)).sum(1)
        mean, deviation = gaussian(outputs)
        weights, candidates = improved.tensor_split([self._settings.considered], 1)
        before_tanh = torch.unflatten(candidates, 1, (weights.shape[1], -1)).atanh()
        log_deviation = deviation.log()
        z = (before_tanh - mean[:, None]) / deviation[:, None]
        surprises = _surprise(z, log_deviation[:, None], before_tanh)
        drawn = self.tensor(generator.standard_normal(mean.shape, np.float32))
        entropy = _surprise(drawn, log_deviation, mean + deviation * drawn)
        return (weights * surprises).sum(1) - self._settings.entropy * entropy

    @torch.no_grad()
    def _optimise(self, gradient: Tensor | np.ndarray, count: int, rate: float, max_norm: float) -> Tensor:
        adam = self._adam
        settings = self._settings
        gradient = torch.as_tensor(gradient).add(parameters_to_vector(adam.parameters), alpha=settings.weight_decay)
        if settings.optimiser == "adam":
            return adam.step(gradient, count, rate, max_norm)
        return adam.momentum_step(gradient, MOMENTUM, rate, max_norm)


def _halve_gradient(state: Tensor) -> Tensor:
    return state.detach().lerp(state, 0.5)


def _surprise(z: Tensor, log_deviation: Tensor, before_tanh: Tensor) -> Tensor:
    """Minus the log density of a squashed Gaussian's sample, which lies z deviations from the mean."""
    log_slope = 2 * (math.log(2) - before_tanh - softplus(-2 * before_tanh))
    return (z.square() / 2 + log_deviation + math.log(2 * math.pi) / 2 + log_slope).sum(-1)
