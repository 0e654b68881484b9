"""Your own network: any PyTorch module from observations to features. The algorithm adds its heads.

python examples/own_network.py
scrimmage train ppo env=CartPole-v1 encoder=examples/own_network.py:Residual
"""

from torch import nn

import scrimmage


class Residual(nn.Module):
    def __init__(self, space, width=32):
        super().__init__()
        self.first = nn.Linear(space.shape[0], width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())

    def forward(self, observations):  # a batch, shaped like the space and already normalised
        features = self.first(observations)
        return features + self.block(features)


if __name__ == "__main__":
    returns = []  # in place of a tracker: wandb.log would do as the callback
    run = scrimmage.train(
        "ppo",
        env="builtin:cartpole",
        encoder=f"{__file__}:Residual",
        steps=12_000,
        out="runs/residual",
        callback=lambda metrics: returns.append(metrics.get("train/return")),
    )
    print("returns in training:", returns)
    print("mean return:", scrimmage.evaluate(run, episodes=16).mean)
    print(scrimmage.export(run, out="residual.onnx").path)
