"""TD3 (Fujimoto et al., 2018) in plain PyTorch. Workers, exact resuming and export come with OnReplay.

scrimmage train examples/td3.py:Td3 env=Pendulum-v1 steps=2e4
"""

import copy
from typing import Annotated

import torch
from torch import nn

import scrimmage
from scrimmage.parts import OnReplay, OnReplaySettings, about


def mlp(inputs, hidden, outputs):
    layers = []
    for width in hidden:
        layers += [nn.Linear(inputs, width), nn.ReLU()]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


class Actor(nn.Module):
    """Workers and exports act with this. Its actions run from -1 to 1, which spans the environment's bounds."""

    def __init__(self, blueprint):
        super().__init__()
        self.layers = mlp(blueprint.actor_width, blueprint.hidden, blueprint.outputs)

    def forward(self, observation):
        return self.layers(observation).tanh()

    def sample(self, observation, noise):
        return (self(observation) + 0.2 * noise).clamp(-1, 1)


class Learner:
    """Checkpoints keep every module and optimiser that is an attribute, so `state` has nothing to add."""

    def __init__(self, blueprint, rate):
        self.actor = Actor(blueprint)
        critic_inputs = blueprint.actor_width + blueprint.outputs
        self.critics = nn.ModuleList(mlp(critic_inputs, blueprint.hidden, 1) for _ in range(2))
        self.online = nn.ModuleDict({"actor": self.actor, "critics": self.critics})
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.actor_optimiser = torch.optim.Adam(self.actor.parameters(), rate)
        self.critic_optimiser = torch.optim.Adam(self.critics.parameters(), rate)
        self.updates = 0

    def weights(self):
        return self.actor.state_dict()

    def state(self):
        return {}

    def update(self, batch):
        seen, action, reward, discount, seen_next = (torch.tensor(array).float() for array in batch[:5])
        noise = (0.2 * torch.randn_like(action)).clamp(-0.5, 0.5)
        next_inputs = torch.cat([seen_next, (self.target.actor(seen_next) + noise).clamp(-1, 1)], 1)
        target = reward + discount * torch.minimum(*(critic(next_inputs)[:, 0] for critic in self.target.critics))
        loss = sum((critic(torch.cat([seen, action], 1))[:, 0] - target).square().mean() for critic in self.critics)
        descend(self.critic_optimiser, loss)
        self.updates += 1
        if self.updates % 2 == 0:
            descend(self.actor_optimiser, -self.critics[0](torch.cat([seen, self.actor(seen)], 1)).mean())
            for slow, fast in zip(self.target.parameters(), self.online.parameters(), strict=True):
                slow.lerp_(fast.detach(), 0.01)
        return {"loss/critic": loss.item()}


def descend(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


class Td3(OnReplay):
    Actor = Actor

    class Settings(OnReplaySettings):
        learning_rate: Annotated[float, about("Adam's step size.", gt=0)] = 2e-3
        updates_per_step: Annotated[float, about("Updates for each decision.", gt=0)] = 0.5

    def network(self, start):
        return Learner(start.blueprint, self.settings.learning_rate)

    def update(self, done):
        for learner, batch in self.batches(done):
            yield learner.update(batch)


if __name__ == "__main__":
    run = scrimmage.train(f"{__file__}:Td3", env="Pendulum-v1", steps=16_000, envs=4, gamma=0.98, out="runs/td3")
    print("mean return:", scrimmage.evaluate(run, episodes=16).mean)
