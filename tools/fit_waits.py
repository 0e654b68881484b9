"""Fits the model of opponents in games/mahjong/threats.py to an agent's self-play, and prints its weights.

python tools/fit_waits.py AGENT [GAMES]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import scrimmage
from scrimmage.games.mahjong import board, logs, mjai, threats
from scrimmage.games.mahjong.rules import fill_mask
from scrimmage.games.mahjong.shanten import TABLE
from scrimmage.games.mahjong.standings import STANDING
from scrimmage.games.mahjong.tiles import ACTIONS, KINDS, WIN
from scrimmage.kernels.jit import kernel

EVERY = 5  # draws, since those in a row tell much the same
DISCARD = board.DISCARD
evidence = kernel(threats.evidence)


@kernel
def winning_kinds(copies, table, other):
    """On which discards the seat of the first board could win. It changes that board."""
    found = np.zeros(KINDS)
    mask = np.zeros(ACTIONS, np.uint8)
    own = copies[0]
    own.last = DISCARD
    own.actor = other
    for kind in range(KINDS):
        own.tile = kind
        fill_mask(own, table, mask)
        found[kind] = mask[WIN]
    return found


def cases(folder):
    """At draws, for each opponent: the evidence, and its true waits."""
    boards = board.blank(4, 8)
    draws = 0
    for log in (log for path in sorted(folder.iterdir()) for log in logs.games_in(str(path))):
        for _, event in log.events():
            for seat in range(4):
                if isinstance(event, mjai.StartHand):
                    board.start(boards, seat, event, np.zeros(STANDING, np.uint8))
                else:
                    board.follow(boards[seat:], board.code(event))
            draws += isinstance(event, mjai.Draw)
            if isinstance(event, mjai.Draw) and not draws % EVERY:
                for player in set(range(4)) - {event.actor}:
                    parts = np.empty((KINDS, threats.SHAPES)), np.empty(threats.TELLS, int), np.empty(threats.SIGNS)
                    evidence(boards[event.actor], player, *parts)
                    waits = winning_kinds(boards[[player]], TABLE, event.actor)
                    yield *parts, boards["riichi"][0, player] > 0, waits


def fitted(count, loss):
    weights = torch.zeros(count, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def step():
        optimiser.zero_grad()
        (found := loss(weights) + 1e-4 * weights.square().sum()).backward()
        return found

    optimiser.step(step)
    return weights.detach()


def wait_losses(weights, ways, tells, waits):
    """The cross-entropy of a winning kind, in nats."""
    logits = (ways @ weights[: threats.SHAPES].exp() + 1e-6).log() + tells @ weights[threats.SHAPES :]
    return -(logits.log_softmax(1) * waits).sum() / waits.sum()


def fit_waits(ways, tells, waits):
    """The last fifth is held out."""
    parts = [torch.tensor(own).float() for own in (ways, tells[:, None] >> np.arange(KINDS)[:, None] & 1, waits)]
    cut = 4 * len(ways) // 5
    weights = fitted(threats.SHAPES + threats.TELLS, lambda own: wait_losses(own, *(part[:cut] for part in parts)))
    losses = (float(wait_losses(own, *(part[cut:] for part in parts))) for own in (0 * weights, weights))
    print("# {} cases: {:.3f} nats by counting, {:.3f} fitted".format(len(ways), *losses))
    return weights.exp().numpy()


def show(name, values):
    print(f"{name} = np.array({np.round(np.array(values, float), 2).tolist()})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        games = int(sys.argv[2]) if sys.argv[2:] else 500
        scrimmage.evaluate(sys.argv[1], episodes=games, seed=1000, games_out=name)
        ways, tells, signs, riichi, waits = map(np.array, zip(*cases(Path(name)), strict=True))
    ready = waits.any(1)
    fits = [fit_waits(ways[own], tells[own], waits[own]) for own in (ready & ~riichi, ready & riichi)]
    show("SHAPE_WEIGHTS", [weights[: threats.SHAPES] for weights in fits])
    show("TELL_FACTORS", [weights[threats.SHAPES :] for weights in fits])
    show("WAITED_KINDS", [waits[own].sum(1).mean() for own in (ready & ~riichi, riichi)])
    inputs, labels = (torch.tensor(own[~riichi]).float() for own in (signs, ready))
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    show("SIGN_WEIGHTS", fitted(threats.SIGNS, lambda own: loss(inputs @ own, labels)).numpy())
