"""What an algorithm of your own is made of. docs/extending.md explains them."""

from scrimmage.algorithms.dqn import Dqn
from scrimmage.algorithms.on_lanes import OnLanes, OnLanesSettings
from scrimmage.algorithms.on_replay import OnReplay, OnReplaySettings
from scrimmage.algorithms.ppo import Ppo
from scrimmage.algorithms.sac import Sac
from scrimmage.core.typed import about
from scrimmage.data.experience import Experience
from scrimmage.data.replay import Batch, ReplayBuffer
from scrimmage.kernels.returns import CONTINUES, PAUSED, SEEN, TERMINAL, advantages
from scrimmage.nets.autograd import log_prob_and_entropy, with_gradient
from scrimmage.nets.distributions import ActionDistribution, QValues, SquashedGaussian
from scrimmage.nets.torch_network import TorchTrainee
from scrimmage.rollout.observers import StepObserver

__all__ = [
    "CONTINUES",
    "PAUSED",
    "SEEN",
    "TERMINAL",
    "ActionDistribution",
    "Batch",
    "Dqn",
    "Experience",
    "OnLanes",
    "OnLanesSettings",
    "OnReplay",
    "OnReplaySettings",
    "Ppo",
    "QValues",
    "ReplayBuffer",
    "Sac",
    "SquashedGaussian",
    "StepObserver",
    "TorchTrainee",
    "about",
    "advantages",
    "log_prob_and_entropy",
    "with_gradient",
]
