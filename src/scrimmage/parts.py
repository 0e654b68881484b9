"""What an algorithm of your own is made of. docs/extending.md explains them."""

from scrimmage.algorithms.parts.experience import Experience
from scrimmage.algorithms.parts.on_lanes import OnLanes, OnLanesSettings
from scrimmage.algorithms.ppo.loss import log_prob_and_entropy
from scrimmage.core.settings import about
from scrimmage.kernels.returns import advantages
from scrimmage.nets.torch_trainee import TorchTrainee

__all__ = ["Experience", "OnLanes", "OnLanesSettings", "TorchTrainee", "about", "advantages", "log_prob_and_entropy"]
