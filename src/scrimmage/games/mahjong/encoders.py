"""Networks for mahjong. Each gives every legal action a score of its own, from that action's features."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mish

from scrimmage.games.mahjong.coach import Coach
from scrimmage.games.mahjong.features import ACTION, OPTION_SIZES, PLANE_SIZES, STATE_SIZES, TILE
from scrimmage.games.mahjong.outlook import TABLE_COLUMNS, WORTH_COLUMNS
from scrimmage.games.mahjong.standings import CHANCES
from scrimmage.games.mahjong.tiles import ABORT, ACTIONS, CHI, HONOURS, KAN, KIND, KINDS, PASS, PON, RIICHI, WIN

_USUAL_BYTE = 100


def _sorts() -> Tensor:
    """Actions that are alike share what is learned of them: a discard is known by its distance from a suit's end."""
    discards = [5 if kind >= HONOURS else min(kind % 9, 8 - kind % 9) for kind in KIND.tolist()]
    firsts = RIICHI, CHI, PON, KAN, WIN, ABORT, PASS
    others = [5 + sum(action >= first for first in firsts) for action in range(RIICHI, ACTIONS)]
    return nn.functional.one_hot(torch.tensor([0, *discards, *others])).float()


class Options(nn.Module):
    """One small MLP reads each option beside the state of the table. The strongest of each feature sums them up."""

    raw = True
    scored = range(ACTIONS)
    sorts: Tensor
    option_scales: Tensor
    state_scales: Tensor
    option_sizes: tuple[int, ...] = OPTION_SIZES
    state_sizes: tuple[int, ...] = STATE_SIZES

    def __init__(self, width: int = 48, extra: int = 0) -> None:
        super().__init__()
        self.register_buffer("sorts", _sorts(), persistent=False)
        self.register_buffer("option_scales", 1 / torch.tensor(self.option_sizes[2:]), persistent=False)
        self.register_buffer("state_scales", 1 / torch.tensor((*self.state_sizes, *[128] * 4)), persistent=False)
        self.option = nn.Linear(len(self.option_scales) + self.sorts.shape[1] + extra, width, bias=False)
        self.state = nn.Linear(len(self.state_scales), width)
        self.mix = nn.Linear(width, 32)
        self.score = nn.Linear(32, 1)
        for layer in (self.option, self.mix):
            nn.init.kaiming_uniform_(layer.weight)
        nn.init.zeros_(self.score.weight)

    def forward(self, observation: dict[str, Tensor], by_kind: Tensor | None = None) -> Tensor:
        """`by_kind` is [batch, kind, extra]: more features, for the options that are about each kind."""
        options = observation["options"]
        count = observation["options"].shape[0]
        state = torch.cat([observation["state"], observation["history"][:, -1, CHANCES:]], 1) * self.state_scales
        rows, slots = options[..., ACTION].nonzero(as_tuple=True)  # over half of the slots are spare
        legal = options.flatten(0, 1).index_select(0, rows * options.shape[1] + slots)
        action = legal[:, ACTION].long().clamp(1, ACTIONS)
        kind = legal[:, TILE].long().clamp(0, KINDS - 1)
        parts = [legal[:, 2:] * self.option_scales, self.sorts.index_select(0, action)]
        if by_kind is not None:
            parts.append(by_kind.flatten(0, 1).index_select(0, rows * KINDS + kind))
        hidden = self.mix((self.option(torch.cat(parts, 1)) + self.state(state).index_select(0, rows)).relu()).relu()
        score = self.score(hidden)[:, 0]
        scores = state.new_zeros(count * ACTIONS).index_add(0, rows * ACTIONS + action - 1, score).view(count, -1)
        # The summary is of the options that it favours.
        weight = (score.detach() - _most(score.detach(), rows, count).index_select(0, rows)).exp()[:, None]
        sums = state.new_zeros(count, hidden.shape[1] + 1).index_add(0, rows, torch.cat([hidden * weight, weight], 1))
        return torch.cat([state, sums[:, :-1] / sums[:, -1:].clamp(min=1), scores], 1)


class Outlook(Options):
    """The same, and each option is also shown what it leads to."""

    option_sizes = *OPTION_SIZES, *[_USUAL_BYTE] * WORTH_COLUMNS
    state_sizes = *STATE_SIZES, *[_USUAL_BYTE] * TABLE_COLUMNS

    def __init__(self, width: int = 64) -> None:
        super().__init__(width)

    def forward(self, observation: dict[str, Tensor], by_kind: Tensor | None = None) -> Tensor:
        if "worths" not in observation:
            raise ValueError("it needs env_args.outlook=true")
        options = torch.cat([observation["options"], observation["worths"]], 2)
        state = torch.cat([observation["state"], observation["table"]], 1)
        return super().forward(observation | {"options": options, "state": state})


def _most(values: Tensor, rows: Tensor, count: int) -> Tensor:
    return values.new_full((count,), -torch.inf).scatter_reduce(0, rows, values, "amax")


class _Block(nn.Module):
    """Residual, with a gate for each channel that is set by the channels' means and maxima over the kinds."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Linear(3 * channels, channels)
        self.second = nn.Linear(3 * channels, channels)
        squeezed = max(channels // 16, 4)
        self.gate = nn.Sequential(nn.Linear(channels, squeezed), nn.Mish(), nn.Linear(squeezed, channels))
        nn.init.zeros_(self.second.weight)  # each block starts as the identity, so no depth needs batch statistics

    def forward(self, x: Tensor) -> Tensor:
        change = self.second(_neighbours(self.first(_neighbours(x.relu())).relu()))
        return x + change * (self.gate(change.mean(1)) + self.gate(change.amax(1))).sigmoid()[:, None]


def _neighbours(x: Tensor) -> Tensor:
    """With a linear layer, a convolution of width 3, which on a CPU is faster than PyTorch's own."""
    padded = nn.functional.pad(x, (0, 0, 1, 1))
    return torch.cat([padded[:, :-2], x, padded[:, 2:]], 2)


class ResNet(nn.Module):
    """Channel attention over the planes. Each option is also shown what that makes of its kind."""

    raw = True
    scored = range(ACTIONS)
    scales: Tensor

    def __init__(self, blocks: int = 1, channels: int = 8, last_channels: int = 4, features: int = 16) -> None:
        super().__init__()
        self.register_buffer("scales", 1 / torch.tensor(PLANE_SIZES), persistent=False)
        self.first = nn.Linear(len(PLANE_SIZES), channels)
        self.last = nn.Linear(3 * channels, last_channels)
        self.blocks = nn.Sequential(*(_Block(channels) for _ in range(blocks)))
        self.dense = nn.Linear(KINDS * last_channels, features)
        self.options = Options(extra=last_channels)
        self.coach = Coach(features + len(self.options.state_scales) + self.options.mix.out_features)

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        planes = observation["planes"].transpose(1, 2) * self.scales
        by_kind = self.last(_neighbours(self.blocks(self.first(planes)).relu()))
        return torch.cat([mish(self.dense(by_kind.flatten(1))), self.options(observation, by_kind)], 1)


def published() -> ResNet:
    return ResNet(blocks=40, channels=192, last_channels=32, features=1024)
