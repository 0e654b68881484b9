"""Mahjong's compiled referee and scoring, each beside a twin by other authors."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import riichienv
import slow_mahjong
from mahjong_support import as_events

from scrimmage.games.mahjong import board, bots, engine, scoring
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.mahjong.tiles import ABORT, KAN, NUMBERS, PASS, RIICHI, WIN
from scrimmage.games.mahjong.world import Mahjong
from scrimmage.kernels.jit import kernel


def comparable(event):
    event = {name: value for name, value in event.items() if (event["type"], name) != ("ankan", "pai")}
    return event | ({"consumed": sorted(event["consumed"])} if "consumed" in event else {})


def agreed_events(seeds, length, choose):
    """Plays games, and finds each decision, event and final score the same on riichienv."""
    settings = MahjongSettings(length=length)
    world = Mahjong(len(seeds), settings)
    world.reset(np.arange(len(seeds)), np.array(seeds))
    view, asked, found = world.view, [[] for _ in seeds], []
    while not view.over.all():
        actions = bots._choose(view.observation, True)
        for row in np.flatnonzero(view.acting).tolist():
            asked[row // 4].append((row % 4, legal := np.flatnonzero(view.mask[row]).tolist()))
            actions[row] = choose(legal, actions[row, 0])
        world.step(actions)
    for game in range(len(seeds)):
        events = as_events(engine.transcript(world.record(game), settings.rounds, "abcd"))[1:]
        their_asked, theirs, scores = slow_mahjong.replay(world.record(game), settings.rounds)
        assert [*map(comparable, events)] == [*map(comparable, theirs)]
        assert (asked[game], world._games.scores[game].tolist()) == (their_asked, scores)
        found += events
    return found


@pytest.mark.slow
@pytest.mark.parametrize(("length", "wildness", "count"), [("hanchan", 0.02, 20), ("east", 0.4, 40)])
def test_games_go_as_on_another_engine(length, wildness, count):
    generator = np.random.default_rng(0)

    def choose(legal, usual):
        is_wild = generator.random() < (wildness if legal[-1] >= RIICHI else wildness / 10)
        return generator.choice([own for own in legal if KAN <= own < WIN] or legal) if is_wild else usual

    kinds = Counter(event["type"] for event in agreed_events(range(count), length, choose))
    assert kinds["hora"] > 40 and kinds["ryukyoku"] > 20 and kinds["reach"] > 40


@pytest.mark.slow
def test_rare_endings_go_as_on_another_engine(monkeypatch):
    """Walls that are only a little shuffled give kans, limit hands, and several winners at once."""
    generator = np.random.default_rng(0)

    class Clumped:
        def __init__(self, *key):
            self.generator = np.random.default_rng([own for own in key if own != "wall"])

        def permutation(self, count):
            spread, shift = self.generator.choice([5, 12, 25]), self.generator.integers(count)
            order = np.argsort(np.arange(count) + spread * self.generator.normal(size=count))
            return np.roll(order, shift)

    def choose(legal, usual):
        bold = [own for own in legal if KAN - 1 <= own < WIN or own == ABORT] * (WIN not in legal or PASS not in legal)
        return generator.choice(bold) if bold and generator.random() < 0.7 else usual

    for module in (engine, slow_mahjong):
        monkeypatch.setattr(module, "stream", Clumped)
    events = agreed_events(range(250), "east", choose)
    reasons = Counter(event.get("reason") for event in events)
    wins = [event for event in events if event["type"] == "hora"]
    doubles = sum(one["type"] == other["type"] == "hora" for one, other in pairwise(events))
    assert reasons["suukansansen"] and reasons["kyushu_kyuhai"] and doubles
    assert sum(max(own["deltas"]) >= 32_000 for own in wins) >= 3


@kernel
def han_and_fu(hand, melds, last, is_drawn, winds):
    found = scoring.Melds(0, 0, 0, 0, 0)
    for move, lowest in melds:
        found = scoring.with_meld(found, move, lowest)
    return scoring.han_and_fu(hand, found, last, is_drawn, scoring.Winds(winds[0], winds[1]))


def complete_hands(generator):
    """From few kinds, so that rare yaku come up. Yields the counts in the hand, and the melds."""
    pools = range(34), range(9), [0, 6, 8, 9, 15, 17, 18, 24, 26, 27, 31], range(27, 34), [19, 20, 21, 23, 25, 32]
    pools += [1, 10, 19, 4, 13, 22, 27], [0, 3, 6, 30, 31, 32, 33], [0, 8, 9, 17, 18, 26]
    while True:
        pool = pools[generator.integers(len(pools))]
        hand, laid, melds = np.zeros(34, int), np.zeros(34, int), []
        hand[generator.choice(pool)] = 2
        for lowest in generator.choice(pool, 4):
            is_run = lowest < 27 and lowest % 9 < 7 and generator.random() < 0.6
            move = board.CHI if is_run else generator.choice([board.PON, board.OPEN_KAN, board.CLOSED_KAN])
            is_laid = generator.random() < 0.25
            counts = 1 if is_run else 3 + (is_laid and move != board.PON)
            (laid if is_laid else hand)[lowest : lowest + 1 + 2 * is_run] += counts
            melds += [(move, lowest)] * is_laid
        if generator.random() < 0.1:
            hand, laid, melds = 2 * np.bincount(generator.choice(pool, 7), minlength=34), 0, []
        if (hand + laid).max() <= 4 and (hand.max() < 4 or hand[hand > 0].min() != 2 or hand.sum() != 14):
            yield hand, melds


@pytest.mark.slow
def test_hands_score_as_in_another_library():
    generator = np.random.default_rng(0)
    names = {board.CHI: "Chi", board.PON: "Pon", board.OPEN_KAN: "Daiminkan", board.CLOSED_KAN: "Ankan"}
    yaku = set()
    for _, (hand, melds) in zip(range(6000), complete_hands(generator), strict=False):
        last, is_drawn, winds = (
            generator.choice(np.flatnonzero(hand)),
            generator.random() < 0.5,
            generator.integers(4, size=2),
        )
        han, fu = han_and_fu(hand, np.array(melds, int).reshape(-1, 2), last, is_drawn, 27 + winds)
        theirs = []
        for move, lowest in melds:
            kinds = range(lowest, lowest + 3) if move == board.CHI else [lowest] * (3 + (move != board.PON))
            kind = getattr(riichienv.MeldType, names[move])
            theirs.append(riichienv.Meld(kind, [4 * int(own) + 1 for own in kinds], bool(move != board.CLOSED_KAN)))
        held = [4 * int(kind) + 1 for kind in np.arange(34).repeat(hand - (np.arange(34) == last))]
        occasion = riichienv.Conditions(tsumo=bool(is_drawn), player_wind=int(winds[0]), round_wind=int(winds[1]))
        found = riichienv.HandEvaluator(held, theirs).calc(4 * int(last) + 1, conditions=occasion)
        yaku |= set(found.yaku)
        assert (han > 0, han >= scoring.YAKUMAN) == (found.is_win, found.is_win and found.yakuman), (hand, melds)
        assert not 0 < han < scoring.YAKUMAN or (han, fu * (han < 5)) == (found.han, found.fu * (han < 5)), (
            hand,
            melds,
        )
    assert len(yaku) > 30


@pytest.mark.parametrize(
    ("tiles", "han"),
    [
        ("1m 9m 1p 9p 1s 9s E S W N P F C C", scoring.YAKUMAN),
        ("1p 1p 1p 2p 3p 4p 5p 6p 7p 8p 9p 9p 9p 5p", scoring.YAKUMAN),
        ("2m 2m 3m 3m 4m 4m 6s 6s 7s 7s 8s 8s 5p 5p", 4),
        ("1m 1m 1m 2m 2m 2m 3m 3m 3m 7p 8p 9p 9s 9s", 4),  # as runs, with a terminal in each group
    ],
)
def test_hands_that_chance_rarely_makes(tiles, han):
    kinds = [NUMBERS[name] for name in tiles.split()]
    found, _ = han_and_fu(np.bincount(kinds, minlength=34), np.zeros((0, 2), int), kinds[-1], False, np.array([27, 27]))
    assert min(found, scoring.YAKUMAN) == han
