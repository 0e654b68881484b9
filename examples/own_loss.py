"""One term of PPO's loss changed: a penalty on the ratio of the probabilities, in place of clipping it.

scrimmage train examples/own_loss.py:PenalisedPpo env=CartPole-v1
"""

import scrimmage
from scrimmage.parts import Ppo, with_gradient


class PenalisedPpo(Ppo):
    class Learner(Ppo.Learner):
        @with_gradient
        def policy_loss(self, ratio, advantage):
            return -ratio * advantage + advantage.abs() * (ratio - 1) ** 2 / (2 * self.settings.clip)


if __name__ == "__main__":
    run = scrimmage.train(f"{__file__}:PenalisedPpo", env="builtin:cartpole", steps=40_000, out="runs/penalised")
    print("mean return:", scrimmage.evaluate(run, episodes=16).mean)
