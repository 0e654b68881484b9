"""Mahjong's world: shanten, what a seat may do and see, duplicate walls, and its bots."""

import subprocess
import sys
from collections import Counter
from functools import cache
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import pytest
from mahjong_support import EAST, REAL_LOGS, as_events, as_text, dealt, masked, play, prompts, wild_games
from support import cli, cli_json

import scrimmage
from scrimmage.core.blob import Blob
from scrimmage.games.mahjong import bots, features, shanten, standings
from scrimmage.games.mahjong.decisions import decisions
from scrimmage.games.mahjong.engine import IllegalMoveError
from scrimmage.games.mahjong.logs import Log, games_in
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.mahjong.tiles import ACTION_NAMES, CHI, KAN, NUMBERS, PASS, PON, RIICHI
from scrimmage.games.mahjong.world import Mahjong

ORPHANS = [0, 8, 9, 17, 18, 26, *range(27, 34)]


@cache
def suit_goals(size):
    """Every way to make so many sets and pairs in one suit."""
    one = np.eye(size, dtype=np.int8)
    sets = [*3 * one, *(one[first : first + 3].sum(0, dtype=np.int8) for first in range(7 * (size == 9)))]
    found = {}
    for count in range(5):
        made = np.array([sum(own, 0 * one[0]) for own in combinations_with_replacement(sets, count)])
        for pairs, goals in enumerate((made, (made[:, None] + 2 * one).reshape(-1, size))):
            found[count, pairs] = goals[goals.max(1) <= 4]
    return found


@cache
def suit_lacks(counts):
    return {key: int((goals - np.int8(counts)).clip(0).sum(1).min()) for key, goals in suit_goals(len(counts)).items()}


def slow_lacks(hand, melds):
    """The fewest tiles that any complete hand has, and this one does not."""
    best = {(melds, 0): 0}
    for first in range(0, 34, 9):
        before, best = best, {}
        for (sets, pairs), so_far in before.items():
            for (more_sets, more_pairs), lacks in suit_lacks(tuple(hand[first : first + 9])).items():
                key = sets + more_sets, pairs + more_pairs
                best[key] = min(best.get(key, 99), so_far + lacks)
    pairs = sum(sorted(max(2 - count, 0) for count in hand)[:7])
    orphans = sum(not hand[kind] for kind in ORPHANS) + (hand[ORPHANS].max() < 2)
    return best[4, 1] if melds else min(best[4, 1], pairs, orphans)


@pytest.mark.slow
def test_shanten_and_useful_tiles_agree_with_their_twin():
    generator, one = np.random.default_rng(0), np.eye(34, dtype=np.int64)
    pools = range(34), range(9), ORPHANS, [*range(5), 27, 28], range(6, 12)
    for trial in range(100):
        melds = trial // 5 % 5 * (trial % 2)
        hand = np.bincount(generator.permutation(np.repeat(pools[trial % 5], 4))[: 13 - 3 * melds], minlength=34)
        found, lacks = shanten.lacking(shanten.TABLE, hand, melds), slow_lacks(hand, melds)
        useful = [kind for kind in range(34) if hand[kind] < 4 and slow_lacks(hand + one[kind], melds) < lacks]
        assert found == (lacks, sum(1 << kind for kind in useful))


def test_a_seat_that_is_fed_its_own_events_sees_and_may_do_what_it_did_live():
    played = Counter()
    for text, shown, _ in wild_games():
        for seat in range(4):
            own = as_text(masked(event, seat) for event in as_events(text))
            fed = [prompt for _, prompt in prompts(own, seat) if prompt.mask.sum() > 1]
            assert len(fed) == len(shown[seat])
            for prompt, (mask, observation, action) in zip(fed, shown[seat], strict=True):
                assert (prompt.mask == mask).all() and (prompt.observation == observation).all()
                played[ACTION_NAMES[action].split()[0]] += 1
        played.update(event["type"] for event in as_events(text))
    assert all(played[name] for name in ("riichi", "chi", "pon", "win", "pass", "daiminkan", "kakan", "ankan"))


@pytest.mark.slow
def test_features_do_not_change_when_the_hidden_tiles_are_reshuffled():
    generator = np.random.default_rng(0)
    for seat, (text, shown, _) in enumerate(wild_games()[:4]):
        events, shuffled = as_events(text), as_events(text)
        places = [(event, "pai") for event in shuffled if event["type"] == "tsumo" and event["actor"] != seat]
        hands = (hand for event in shuffled for own, hand in enumerate(event.get("tehais", ())) if own != seat)
        places += [(hand, index) for hand in hands for index in range(13)]
        tiles = generator.permutation([holder[key] for holder, key in places]).tolist()
        for (holder, key), tile in zip(places, tiles, strict=True):
            holder[key] = tile
        assert shuffled != events
        seen = [prompt.observation for _, prompt in prompts(as_text(shuffled), seat) if prompt.mask.sum() > 1]
        assert np.array_equal(seen, [observation for _, observation, _ in shown[seat]])


def offered(hand, *moves):
    """What seat 0 may do after the last of these moves."""
    events = dealt(hand, *moves)
    found = dict(prompts(as_text(events), 0)).get(len(events))
    return found and {ACTION_NAMES[action].removeprefix("discard ") for action in np.flatnonzero(found.mask)}


READY = "1m 2m 3m 4p 5pr 6p 7s 8s 9s 2s 3s E E"
DECLARED = "0 tsumo 4m", "0 reach", "0 dahai 4m", "0 reach_accepted"


@pytest.mark.parametrize(
    ("hand", "moves", "expected"),
    [
        (READY, ["0 tsumo 4m", "0 reach"], "1m 4m"),
        (READY, ["0 tsumo 5p", "0 reach"], "5p 5pr"),
        ("1m 1m 4m 4m 7p 7p 9p 9p 2s 2s E E S", ["0 tsumo W", "0 reach"], "S W"),
        (READY, [*DECLARED, "0 tsumo E"], "E"),
        (READY, [*DECLARED, "3 dahai E"], None),
        (READY, [*DECLARED, "3 dahai 4s"], "win pass"),
        (READY, [*DECLARED, "1 dahai 1s", "0 tsumo C", "0 dahai C", "3 dahai 4s"], None),  # furiten for good
        (READY, [*DECLARED, "1 dahai 1s", "0 tsumo 4s"], "4s win"),
        (READY, ["2 dahai 4s"], None),  # no yaku
        (READY, ["3 dahai 4s", "0 chi 4s 2s 3s"], "1m 2m 3m 4p 5pr 6p 7s 8s 9s E"),
    ],
)
def test_riichi_furiten_and_yaku_limit_what_is_legal(hand, moves, expected):
    assert offered(hand, *moves) == (expected and set(expected.split()))


def test_a_call_bars_the_tiles_that_would_undo_it():
    assert offered("1m 2m 3m 4m 4m 6p 6p 6p 9s 9s E E S", "3 dahai 1m", "0 chi 1m 2m 3m") == {"6p", "9s", "E", "S"}


def test_a_kan_never_allows_chi_or_pon():
    hand, pon = "1m 2m 3m 4p 5p 6p 7s 8s 9s 2s 3s E E", ("1 dahai 4s", "3 pon 4s 4s 4s", "3 dahai C")
    assert offered(hand, "3 dahai 4s") == {"chi (high)", "pass"}
    assert offered(hand, "3 ankan 4s 4s 4s 4s") is None
    assert offered(hand, "1 dahai 4s", "3 daiminkan 4s 4s 4s 4s") is None
    assert offered(hand, *pon, "0 tsumo P", "0 dahai P", "3 kakan 4s 4s 4s 4s") == {"win", "pass"}  # robbing it
    assert offered(hand.replace("1m", "9m"), *pon, "3 kakan 4s 4s 4s 4s") is None
    for text, _, _ in wild_games()[:6]:
        kans = {line for line, event in enumerate(as_events(text), 1) if event["type"].endswith("kan")}
        asked = (found for seat in range(4) for found in prompts(text, seat))
        assert not any(prompt.mask[CHI:KAN].any() for line, prompt in asked if line in kans)


if REAL_LOGS:

    @pytest.mark.parametrize("path", REAL_LOGS, ids=lambda path: path.name)
    def test_every_action_of_a_real_log_is_legal_at_its_turn(path):
        (log,) = games_in(str(path))
        made, types = (
            list(decisions(log, range(4), MahjongSettings())),
            Counter(event["type"] for event in as_events(log.text)),
        )
        assert sum(own.action == RIICHI for own in made) == types["reach"] > 0
        assert sum(CHI <= own.action < KAN for own in made) == types["chi"] + types["pon"] > 0


def test_an_options_features_are_as_counted_by_hand():
    moves = "1 dahai 1m", "1 reach", "1 dahai 6p", "1 reach_accepted", "2 dahai 4s", "0 tsumo C"
    *_, (_, prompt) = prompts(as_text(dealt(READY, *moves)), 0)
    rows = prompt.observation[features.OPTIONS_AT :][: 16 * len(features.OPTION_SIZES)].reshape(16, -1)
    options = {ACTION_NAMES[row[features.ACTION] - 1]: row for row in rows if row[features.ACTION]}
    columns = [features.SHANTEN, features.UKEIRE, features.BEST, features.SAFE, features.DORA_KEPT]
    assert len(options) == 14
    assert options["discard C"][columns].tolist() == options["riichi"][columns].tolist() == [0, 7, 1, 0, 3]
    assert options["discard 1m"][[features.SHANTEN, features.SLOWER, features.SAFE]].tolist() == [1, 1, 1]
    assert options["discard 5pr"][[features.DORA, features.DORA_KEPT]].tolist() == [1, 2]
    assert options["discard 9s"][features.RIICHI_DANGER] > options["discard E"][features.RIICHI_DANGER] > 0


def test_the_cautious_bot_folds_and_calls_where_the_greedy_one_does_not():
    def choices(hand, *moves):
        *_, (_, prompt) = prompts(as_text(dealt(hand, *moves)), 0)
        return [int(bots._choose(prompt.observation[None], cautious)[0, 0]) for cautious in (False, True)]

    hand = "1m 2m 3m 4p 5p 7s 8s 2s 3s 9m C C S"
    assert choices(hand, "1 reach", "1 dahai 2m", "1 reach_accepted", "0 tsumo 9m") == [NUMBERS["S"], NUMBERS["2m"]]
    assert [ACTION_NAMES[action] for action in choices(hand.replace("S", "9m"), "2 dahai C")] == ["pass", "pon"]


def test_a_seeds_hands_have_the_same_walls_however_they_are_played():
    def deals(seed, wildness):
        starts = (event for event in as_events(play([seed], "hanchan", wildness)[0][0]) if "tehais" in event)
        return {(own["bakaze"], own["kyoku"], own["honba"]): (own["tehais"], own["dora_marker"]) for own in starts}

    calm, wild, next_seed = deals(5, 0), deals(5, 1), deals(6, 0)
    assert list(calm) != list(wild) and len(shared := calm.keys() & wild.keys()) > 1
    assert all(calm[hand] == wild[hand] for hand in shared) and "S" in {wind for wind, _, _ in calm}
    assert not any(deal in next_seed.values() for deal in calm.values())


def test_rewards_add_up_to_the_rank_points_and_a_log_gives_the_same_lives():
    for text, shown, rewards in wild_games()[:3]:
        assert sorted(rewards) == sorted(standings.POINTS)
        for life in Mahjong(1, EAST).archive.lives("log", 1, text):
            live = {bytes(observation): action for _, observation, action in shown[life.seat]}
            for seen, (action,) in zip(map(bytes, life.observation), life.action, strict=True):
                assert action == live[seen] or (action == PASS and CHI <= live[seen] < PON)  # which a pon overruled
            assert len(life.action) > 0.9 * len(live)
            assert life.ended and life.reward.sum() == rewards[life.seat]
    assert standings.places([100, 300, 100, 300]) == [2, 0, 3, 1]


def test_an_illegal_move_raises_and_a_forged_game_is_not_restored():
    world, twin = (Mahjong(1, MahjongSettings()) for _ in range(2))
    world.reset(np.array([0]), np.array([3]))
    for _ in range(150):
        world.step(bots._choose(world.view.observation, True))
    acting = world.view.acting
    assert twin.restore(world.save()) and (twin.view.observation[acting] == world.view.observation[acting]).all()
    saved = world.save()[0].arrays()
    saved["records"][1] = ACTION_NAMES.index("pass")
    assert not Mahjong(1, MahjongSettings()).restore((Blob.of(saved),))
    with pytest.raises(IllegalMoveError, match="may not play"):
        world.step(world.view.mask.argmin(1)[:, None])


@pytest.mark.slow
def test_identical_players_are_exactly_level_and_their_logs_pass_an_independent_checker():
    found = cli_json("eval", "bot:cautious", "--against", "bot:cautious", "--episodes", 8, "--games-out", "games")
    assert (found["average_rank"], found["rank_low"], found["rank_high"], found["mean"]) == (2.5, 2.5, 2.5, 0)
    assert scrimmage.mahjong.stats("games").players["agent"]["average_rank"] == 2.5
    assert "in use" in cli("eval", "bot:greedy", "--games-out", "games", status=2).stderr

    for index, (text, _, _) in enumerate(wild_games()):
        Path(f"games/{index}.jsonl").write_bytes(text)
    checker = Path(sys.executable).with_name("jansou-validate")
    checked = subprocess.run([checker, "-j1", "games/*"], capture_output=True, text=True)
    assert f"wins passed: {scrimmage.mahjong.stats('games').wins}  failed: 0  file errors: 0" in checked.stdout


@pytest.mark.slow
def test_the_bundled_agent_beats_the_greedy_bot():
    found = scrimmage.evaluate("builtin:mahjong", against="bot:greedy", episodes=80)
    assert found.rank_low < found.average_rank < 2.4 and found.mean > 0


def test_decisions_name_the_line_of_an_illegal_action():
    text = as_text(dealt(READY, "0 tsumo 4m", "0 reach", "0 dahai E"))
    with pytest.raises(scrimmage.InputError, match="game, line 5: seat 0 may not play discard E"):
        list(decisions(Log("game", 1, text), [0], EAST))
