"""Checking a stored agent before any network is built from it."""

from scrimmage.core.blob import Blob, under
from scrimmage.core.checks import require
from scrimmage.nets.design import CRITICS, design_of
from scrimmage.nets.mlp import can_look_ahead, has_own_critic, head_shapes


def check_agent(agent: Blob) -> None:
    """Raises ValueError unless its design is whole, and no larger than its weights. PyTorch's own layers come later."""
    design = design_of(agent)
    arrays = agent.arrays()
    firsts = range(0, len(design.networks), design.populations)
    require("bot" not in agent.meta, "it is a bot too")
    require(design.seats and all(index in firsts for _, index in design.seats), "a seat has no network")
    for index in range(len(firsts) * design.populations):
        blueprint = design.networks[index - index % design.populations]
        weights = under(str(index), arrays)
        require(bool(blueprint.model) == bool(blueprint.search), "a model and a search go together")
        require((blueprint.head == "joint") == bool(blueprint.values), "a joint head and its values go together")
        require(blueprint.values <= len(design.seats), "it has more values than seats")
        require(
            not design.simulations or (blueprint.lookahead and can_look_ahead(blueprint, weights)), "it cannot search"
        )
        width = blueprint.actor_width
        shapes = {"normaliser": (2, blueprint.critic_width), **head_shapes(blueprint, width)}
        for name, shape in shapes.items():
            is_used = has_own_critic(blueprint, weights) or not name.startswith(CRITICS)
            if "." not in name or (blueprint.is_mlp and is_used):
                fits = name in weights and weights[name].shape == shape and weights[name].dtype == "float32"
                require(fits, f"the weights do not have the shapes of their design: {name} differs")
