"""What a mahjong seat is shown of its chances, and how agents that were made without that fare."""

import math
from itertools import combinations, combinations_with_replacement
from pathlib import Path

import numpy as np
import pytest
from mahjong_support import as_text, dealt, prompts, wild_games

import scrimmage
from scrimmage.games.mahjong import board, completions, features, outlook, scoring, stakes, standings
from scrimmage.games.mahjong.archive import MjaiArchive
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.mahjong.tiles import ACTION_NAMES, KIND, NUMBERS, TILES
from scrimmage.kernels.jit import kernel

PLAIN = Path(__file__).parent / "data/plain-mahjong.safetensors"  # builtin:mahjong as it was first released
READY = "1m 2m 3m 4p 5pr 6p 7s 8s 9s 2s 3s E E"


@kernel
def weigh(boards, hand, reds, laid, found):
    completions.weigh(boards[0], hand, reds, scoring.Melds(laid, 0, 0, 0, 0), scoring.Winds(27, 28), found)


def slow_weights(hand, unseen, dora, reds, laid, kinds):
    """Lists every complete hand of these kinds, outside which no tile is to be had."""
    one = np.eye(34, dtype=int)
    runs = [(kind, True) for kind in kinds if kind < 27 and kind % 9 < 7]
    hands = [([], pairs) for pairs in combinations(kinds, 7) if not laid]
    groups = combinations_with_replacement(runs + [(kind, False) for kind in kinds], 4 - laid)
    hands += [(sets, [pair]) for sets in groups if max(map(sets.count, sets)) <= 2 for pair in kinds]
    sums = np.zeros(completions.PLANS)
    for sets, pairs in hands:
        wanted = 2 * one[list(pairs)].sum(0) + sum(one[k : k + 3].sum(0) if run else 3 * one[k] for k, run in sets)
        lacked = (wanted - hand).clip(0)
        if wanted.max() > 4 or lacked.max() > completions.MOST_LACKED:
            continue
        ways = math.prod(map(math.comb, unseen, lacked))
        closed = ways * completions.RATE ** lacked.sum()
        triplets = [kind for kind, run in sets if not run]
        rates = np.where(np.arange(34) < 27, completions.CHI_RATE, completions.RATE)
        opened = (
            ways * (rates**lacked).prod() * math.prod(completions.PON_RATE / rates[k] for k in triplets if lacked[k])
        )
        sums[completions.ANY] += closed
        sums[completions.DORA] += closed * 2.0 ** (wanted @ dora + sum(wanted[kind] > 0 for kind in reds))
        sums[completions.SIMPLES] += closed * (not wanted[[0, 8, *range(27, 34)]].any())
        sums[completions.VALUE] += closed * 2 ** sum(kind in (27, 28, 31) for kind in triplets)
        sums[completions.SEVEN_PAIRS] += closed * (not sets)
        sums[completions.OPEN_ANY] += opened * bool(sets)
        sums[completions.TRIPLETS] += opened * (len(triplets) == 4 - laid)
        sums[completions.STRAIGHT] += closed * ({(0, True), (3, True), (6, True)} <= set(sets))
    return sums


@pytest.mark.slow
@pytest.mark.parametrize("tiles", ["1m 2m 2m 3m 4m 5mr 5m 6m 6m 8m 9m E E P", "2m 3m 5mr 7m 7m 8m E P"])
def test_the_weights_of_plans_agree_with_a_list_of_all_complete_hands(tiles):
    tiles = [NUMBERS[name] for name in tiles.split()]
    kinds, laid, hand = [*range(9), 27, 31], (14 - len(tiles)) // 3, np.bincount(KIND[tiles], minlength=34)
    boards, found = board.blank(1, 8), np.zeros((TILES + 1, completions.PLANS), np.float32)
    boards["seen"] = 4
    boards["seen"][0, kinds] = hand[kinds] + np.arange(len(kinds)) % 2
    boards["dora"][0, 5] = 1
    weigh(boards, hand, 1 << 4, laid, found)
    for discard in (NUMBERS["5mr"], NUMBERS["2m"], NUMBERS["E"]):
        kept = hand - (np.arange(34) == KIND[discard])
        slow = slow_weights(kept, 4 - boards["seen"][0], boards["dora"][0], [4] * (discard < 34), laid, kinds)
        assert (slow > 0).sum() >= 6 and found[discard][slow > 0] == pytest.approx(slow[slow > 0], rel=1e-4)


@kernel
def as_it_stands(boards):
    return stakes.as_it_stands(boards[0])


def test_the_stakes_are_by_the_chances_that_rewards_are_by():
    boards = board.blank(4, 8)
    boards["scores"] = scores = [31_000, 18_000, 26_500, 24_500]
    boards["history"][:, -1, standings.ROUND] = 5
    found = [as_it_stands(boards[seat:]) for seat in range(4)]
    assert found == pytest.approx(standings.chances(scores, 3) @ standings.POINTS)


def worths(hand, *moves):
    *_, (_, prompt) = prompts(as_text(dealt(hand, *moves)), 0)
    rows = outlook.worths_in(prompt.observation[features.WIDTH + outlook.TABLE_COLUMNS :].reshape(16, -1))
    return dict(zip((ACTION_NAMES[action] for action in np.flatnonzero(prompt.mask)), rows, strict=False))


def test_a_ready_hand_is_scored_on_its_waits():
    """East is the dora, and the round's wind. As the pair, it leaves the hand without a yaku."""
    found = worths(READY, "0 tsumo C")
    quiet, riichi = found["discard C"], found["riichi"]
    waits = [outlook.DRAWN_WAITS, outlook.CLAIMED_WAITS]
    assert (quiet[waits].round().tolist(), riichi[waits].round().tolist()) == ([8, 0], [8, 8])
    assert quiet[outlook.WORTH] == pytest.approx(7680, abs=50) and 8000 <= riichi[outlook.WORTH] < 10_000
    assert riichi[outlook.CHANCE] > quiet[outlook.CHANCE] > found["discard 1m"][outlook.CHANCE]
    assert found["discard 5pr"][outlook.DORA] < found["discard 4p"][outlook.DORA]


def test_a_call_that_leaves_no_yaku_has_no_chance():
    hand = "2m 3m 4m 4p 5p 6s 7s 2s 3s 8m 8m C C"
    with_yaku, without = worths(hand, "2 dahai C")["pon"], worths(hand.replace("C", "W"), "2 dahai W")["pon"]
    assert with_yaku[outlook.CHANCE] > 3 * without[outlook.CHANCE]


def test_danger_follows_what_a_riichi_has_shown():
    found = worths(READY, "1 dahai 1m", "1 reach", "1 dahai 6s", "1 reach_accepted", "0 tsumo C")
    safe, past_a_side, middle = (found[f"discard {tile}"][outlook.DEAL_IN] for tile in ("1m", "9s", "4p"))
    assert safe < 0.002 < past_a_side < middle / 2 and 0.04 < middle < 0.15


def test_the_outlook_leaves_the_rest_of_an_observation_as_it_was():
    text, shown, _ = wild_games()[0]
    life = MjaiArchive(MahjongSettings(length="east")).lives("log", 1, text)[0]
    assert {*map(bytes, life.observation)} <= {bytes(seen[: features.WIDTH]) for _, seen, _ in shown[0]}


@pytest.mark.slow
def test_an_agent_from_before_the_outlook_plays_as_it_did():
    """The figures are from the same games on riichienv."""
    for given in ({}, {"env_args.outlook": True}):
        found = scrimmage.evaluate(PLAIN, given, against="bot:cautious", episodes=24)
        assert (found.average_rank, found.mean, found.length) == (2.125, 28.125, 648.8333333333334)


@pytest.mark.slow
def test_the_outlook_is_shown_wherever_a_player_needs_it():
    assert scrimmage.evaluate(PLAIN, against="builtin:mahjong", episodes=4).episodes == 4
    small = {"env": "builtin:mahjong", "envs": 2, "horizon": 16, "steps": 32, "eval_every": 0}
    run = scrimmage.train("ppo", small, opponent="builtin:mahjong", workers=0, quiet=True)
    assert run.settings["env_args"] == {"outlook": True}
    with pytest.raises(scrimmage.InputError, match=r"env_args\.outlook=true"):
        scrimmage.train("ppo", small, encoder="builtin:mahjong-outlook", workers=0, quiet=True)
