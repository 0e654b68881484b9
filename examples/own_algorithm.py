"""Your own algorithm: REINFORCE. Workers, Ray, volunteers, self-play and exact resuming come with OnLanes.

python examples/own_algorithm.py
scrimmage train examples/own_algorithm.py:Reinforce env=CartPole-v1 steps=1e5 --workers 2
"""

from typing import Annotated

import numpy as np

import scrimmage
from scrimmage.parts import OnLanes, OnLanesSettings, TorchTrainee, about, advantages, log_prob_and_entropy


class Reinforce(OnLanes):
    class Settings(OnLanesSettings):
        learning_rate: Annotated[float, about("Adam's step size.", gt=0)] = 1e-2
        gamma: Annotated[float, about("Discount per decision.", ge=0, le=1)] = 0.98

    def network(self, start):
        return TorchTrainee(start)  # weights and optimiser, which checkpoints keep

    def update(self, done):
        """Called with each round's results. It draws no random numbers, and keeps no state of its own."""
        for network, experience in self.experience(done):
            blueprint, decided = network.blueprint, experience.decided  # other entries only end a stretch of play
            inputs = experience.inputs(blueprint)[decided]
            if self.settings.normalize_observations:
                network.measure(inputs)

            # With values of zero and a lambda of one, advantages are the discounted returns.
            zeros = np.zeros_like(experience.reward)
            returns = advantages(experience.reward, zeros, experience.kind, self.settings.gamma, 1.0)[decided]
            weights = network.tensor((returns - returns.mean()) / (returns.std() + 1e-8))

            outputs, _ = network.module(network.tensor(inputs))
            log_probs, _ = log_prob_and_entropy(
                outputs,
                network.module.log_std,
                blueprint.role.actions.choices.tolist(),
                network.tensor(blueprint.legal(experience.mask)[decided]),
                network.tensor(experience.action[decided]),
            )
            yield network.descend(-(weights * log_probs).mean(), self.settings.learning_rate)


if __name__ == "__main__":
    run = scrimmage.train(f"{__file__}:Reinforce", env="builtin:cartpole", steps=50_000, out="runs/reinforce")
    print("mean return:", scrimmage.evaluate(run, episodes=16).mean)
