"""Mahjong's files and conversations: logs of every kind, statistics, reviews and the bot."""

import gzip
import io
import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
import riichienv
from mahjong_support import REAL_LOGS, as_events, as_text, dealt, masked, prompts, wild_games
from support import cli, cli_json, finish, start

import scrimmage
from scrimmage import InputError
from scrimmage.games.mahjong import mjai
from scrimmage.games.mahjong.decisions import decisions
from scrimmage.games.mahjong.logs import Log
from scrimmage.games.mahjong.seat import action_of, event_of
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.mahjong.tiles import ABORT, PASS, WIN
from scrimmage.reporting.placings import WINDOW, Placings

READY = "1m 2m 3m 4p 5pr 6p 7s 8s 9s 2s 3s E E"


def original_dialect(text):
    """No scores at a hand's start, but after each payment, and a riichi's stick as a change."""
    ledger, events = mjai.Ledger(), []
    for event, (_, parsed) in zip(as_events(text), Log("", 1, text).events(), strict=True):
        ledger.follow(parsed)
        event = {name: value for name, value in event.items() if name not in ("scores", "kyotaku")}
        if event["type"] == "reach_accepted":
            event["deltas"] = [-1000 * (seat == event["actor"]) for seat in range(4)]
        events.append(event | ({"scores": list(ledger.scores)} if "deltas" in event else {}))
    return as_text(events)


def without_deltas(events):
    results = [index for index, event in enumerate(events) if event["type"] in ("hora", "ryukyoku")]
    for index in results[:-1]:
        if index - 1 not in results and index + 1 not in results:
            events[index].pop("deltas", None)
    return as_text(events)


SPELLINGS = {
    "gzipped": gzip.compress,
    "a mark, CRLF and blank lines": lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n \r\n"),
    "no last newline": bytes.rstrip,
    "unknown fields": lambda text: as_text({"é": [{"type": None}]} | event for event in as_events(text)),
    "the original dialect": original_dialect,
    "one array": lambda text: json.dumps(as_events(text)).encode(),
    "an indented array": lambda text: json.dumps(as_events(text), indent=1).encode(),
    "indented events": lambda text: "\n".join(json.dumps(event, indent=2) for event in as_events(text)).encode(),
    "UTF-16": lambda text: text.decode().replace("\n", "\r\n").encode("utf-16"),
    "no deltas but the last": lambda text: without_deltas(as_events(text)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_log_reads_the_same(spelling):
    text = wild_games()[0][0]
    Path("plain.jsonl").write_bytes(text)
    Path("other").write_bytes(SPELLINGS[spelling](text))
    assert scrimmage.mahjong.stats("other") == scrimmage.mahjong.stats("plain.jsonl")
    plain, other = (scrimmage.mahjong.review(name, seat=1, agent="bot:cautious") for name in ("plain.jsonl", "other"))
    assert [own.preferences for own in other.decisions] == [own.preferences for own in plain.decisions] != []


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_log_that_is_cut_short_counts_as_far_as_it_goes(pack):
    whole = pack(wild_games()[0][0])
    Path("cut").write_bytes(whole[: 2 * len(whole) // 3])
    found = scrimmage.mahjong.stats("cut")
    assert found.games == 1 and 1 < found.hands <= wild_games()[0][0].count(b"tehais")
    assert found.table["average_rank"] is None
    assert scrimmage.mahjong.review("cut", seat=0, agent="bot:greedy").decisions


@pytest.mark.parametrize(
    "line",
    [
        b"{oops",
        b"\xff\xfe",
        b"7",
        b'{"type":"dance"}',
        b'{"type":"dahai","actor":4,"pai":"1m"}',
        b'{"type":"dahai","actor":0,"pai":"0z"}',
        b'{"type":"pon","actor":0,"target":1,"pai":"E","consumed":[]}',
        b'{"type":"none","deep":' + b"[" * 10**5 + b"]" * 10**5 + b"}",
        b" " * 2**21,
    ],
    ids=lambda line: repr(line[:20]),
)
def test_a_bad_line_is_named_and_in_a_folder_its_game_is_skipped(line, caplog):
    good, lines = wild_games()[0][0], wild_games()[1][0].split(b"\n")
    Path("logs/inner").mkdir(parents=True)
    Path("logs/inner/bad.jsonl").write_bytes(b"\n".join([*lines[:40], line, *lines[40:]]))
    Path("logs/two.MJSON").write_bytes(good + good)
    Path("logs/notes.txt").write_text("not a log")
    with pytest.raises(InputError, match=r"bad\.jsonl, line 41: "):
        scrimmage.mahjong.stats("logs/inner/bad.jsonl")
    found = scrimmage.mahjong.stats("logs")
    assert (found.games, found.skipped) == (2, 1) and "bad.jsonl, line 41" in caplog.text


@pytest.mark.parametrize("kept", [lambda kind: kind != "start_game", lambda kind: "game" not in kind])
def test_games_without_their_starts_are_still_two(kept):
    Path("two").write_bytes(as_text([event for event in as_events(wild_games()[0][0]) if kept(event["type"])] * 2))
    assert scrimmage.mahjong.stats("two").games == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda event: event["type"] not in ("hora", "ryukyoku") and event, "neither a hora nor a ryukyoku"),
        (lambda event: {key: event[key] for key in event.keys() - {"deltas", "reason"}}, "no later scores"),
        (lambda event: event | {"deltas": [1, 0, 0, -1]}, "the payments so far"),
    ],
)
def test_a_log_whose_payments_cannot_be_known_is_refused(change, cause):
    Path("log").write_bytes(as_text(filter(None, map(change, as_events(wild_games()[0][0])))))
    with pytest.raises(InputError, match=cause):
        scrimmage.mahjong.stats("log")


def test_what_is_not_a_log_is_refused():
    Path("empty").mkdir()
    Path("nothing.jsonl").touch()
    Path("broken.json.gz").write_bytes(b"\x1f\x8b" + bytes(99))
    for name, cause in (
        ("empty", "with logs"),
        ("nothing.jsonl", "empty"),
        ("broken.json.gz", "unpacked"),
        ("x", "read"),
    ):
        assert cause in cli("mahjong", "stats", name, status=2).stderr
    Path("own.jsonl").write_bytes(as_text(dealt(READY)))
    assert (
        "line 2: the tiles of seat 2 are hidden" in cli("mahjong", "review", "own.jsonl", "--seat", 2, status=2).stderr
    )
    assert "--seat" in cli("mahjong", "review", "own.jsonl", status=2).stderr


def test_the_table_is_as_counted_by_hand():
    first = dealt(READY, "1 dahai C", "2 pon C C C", "2 dahai 9m", "0 dahai 1p", "0 reach", "0 dahai 4m")
    first += [{"type": "reach_accepted", "actor": 0}, {"type": "dahai", "actor": 2, "pai": "4s"}]
    first += [{"type": "hora", "actor": 0, "target": 2, "deltas": [9000, 0, -8000, 0]}]
    second = [first[1] | {"scores": [33000, 25000, 17000, 25000], "oya": 2, "kyoku": 3}]
    second += [{"type": "reach", "actor": 3}, {"type": "reach_accepted", "actor": 3}]
    second += [{"type": "ryukyoku", "deltas": [-1000, -1000, -1000, 3000]}, {"type": "end_game"}]
    first[0]["names"] = ["\x1b[2Ja", "b", "c", "b"]
    Path("game.jsonl").write_bytes(as_text(first + second))
    found = cli_json("mahjong", "stats", "game.jsonl")
    assert [found[name] for name in ("games", "hands", "wins", "riichis")] == [1, 2, 1, 2]
    expected = {
        "\x1b[2Ja": {"rank_points": 90, "win_rate": 0.5, "riichi_win_value": 8000, "win_turn": 2, "riichi_turn": 1},
        "b": {"games": 2, "average_rank": 2.5, "draw_payment": 1000, "score_change_per_game": 500},
        "c": {
            "fourth_rate": 1,
            "deal_in_cost": 8000,
            "deal_in_rate_after_call": 1,
            "call_rate": 0.5,
            "win_value": None,
        },
    }
    for name, figures in expected.items():
        assert {row: found["players"][name][row] for row in figures} == figures
    assert found["table"]["score_change_per_game"] == 0
    assert "\x1b" not in cli("mahjong", "stats", "game.jsonl").stdout


if REAL_LOGS:

    def test_real_logs_have_their_known_totals():
        found = scrimmage.mahjong.stats(REAL_LOGS[0].parent)
        assert (found.games, found.hands, found.wins, found.riichis, found.skipped) == (3, 33, 29, 20, 0)
        assert found.table["score_change_per_game"] == 0


def test_a_review_puts_the_largest_disagreements_first():
    Path("game.jsonl").write_bytes(wild_games()[0][0])
    found = cli_json("mahjong", "review", "game.jsonl", "--seat", 2)
    gaps = [own["disagreement"] for own in found["decisions"]]
    assert gaps == sorted(gaps, reverse=True) and gaps[0] > 0.5 and gaps[-1] == 0 and 0.2 < found["agreement"] < 1
    for own in found["decisions"]:
        assert sum(own["preferences"].values()) == pytest.approx(1) and next(iter(own["preferences"])) == own["choice"]
    shown = cli("mahjong", "review", "game.jsonl", "--seat", 2, "--agent", "bot:greedy").stdout
    assert shown.count("tiles left") == shown.count("played  ") == 5 and f"{len(gaps)} decisions" in shown


def replies(lines, agent="bot:cautious", **options):
    scrimmage.mahjong.bot(agent, events=io.BytesIO(as_text(lines)), replies=(found := io.BytesIO()), **options)
    return as_events(found.getvalue())


def test_every_legal_action_becomes_an_event_that_means_it():
    for text, _, _ in wild_games()[:6]:
        for _, prompt in prompts(text, 0):
            for action in np.flatnonzero(prompt.mask).tolist():
                event = mjai.decode(msgspec.json.encode(event_of(prompt, action)))
                assert action_of(event) == (None if action in (ABORT, PASS) else action)


def test_the_bot_answers_each_chance_although_the_table_does_otherwise():
    text = wild_games()[0][0]
    events, asked = [masked(event, 3) for event in as_events(text)], dict(prompts(text, 3))
    by_line = replies(events, seat=3)
    answered = zip(by_line, asked, strict=True)
    assert sum(reply["type"] == "dahai" and reply["pai"] != events[line].get("pai") for reply, line in answered) > 3
    for reply, prompt in zip(by_line, asked.values(), strict=True):
        action = action_of(mjai.decode(json.dumps(reply)))
        assert prompt.mask[PASS if action is None else action] and reply.get("actor", 3) == 3

    events[0]["id"] = 3
    assert replies(events + events) == by_line * 2
    in_arrays = replies([[event] for event in events] + [[]])
    assert len(in_arrays) == len(events) + 1 and [in_arrays[line - 1] for line in asked] == by_line
    assert replies([{"type": "hello"}, *events])[1:] == in_arrays[:-1]


def test_the_bot_discards_only_when_its_riichi_comes_back():
    events = dealt(READY, "0 tsumo C", "0 reach")
    discard = {"type": "dahai", "actor": 0, "pai": "C", "tsumogiri": True}
    assert replies(events, seat=0) == [{"type": "reach", "actor": 0}, discard]
    assert replies([events], seat=0) == replies([*events[:2], events[2] | {"can_act": False}, events[3]], seat=0)
    with pytest.raises(InputError, match="line 2: the seat is not known"):
        replies(events)
    with pytest.raises(InputError, match="line 3: this event does not fit"):
        replies(dealt(READY, "0 dahai C"), seat=0)
    with pytest.raises(InputError, match="must be 0, 1, 2 or 3"):
        replies(events, seat=4)
    with pytest.raises(InputError, match="but the environment"):
        replies(events, "builtin:connect4", seat=0)


# What the original server requires of each reply.
FIELDS = {
    "none": "", "reach": "actor", "dahai": "actor pai tsumogiri", "hora": "actor target pai",
    "ryukyoku": "actor reason", "ankan": "actor consumed", "kakan": "actor pai consumed",
    **dict.fromkeys(("chi", "pon", "daiminkan"), "actor target pai consumed"),
}  # fmt: skip


@pytest.mark.slow
def test_four_bots_play_a_whole_game_on_a_server_as_strict_as_the_original():
    bots = [start("mahjong", "bot", name, stdin=-1) for name in ("builtin:mahjong", *["bot:greedy"] * 3)]
    table, drawn = riichienv.RiichiEnv(game_mode="4p-red-east", seed=5), {}

    def tell(seat, event):
        print(
            json.dumps(event | ({"id": seat} if event["type"] == "start_game" else {})),
            file=bots[seat].stdin,
            flush=True,
        )
        return json.loads(bots[seat].stdout.readline())

    assert all(tell(seat, {"type": "hello"}).keys() == {"type", "name", "room"} for seat in range(4))
    waiting = table.reset()
    while not table.done():
        chosen = {}
        for seat, seen in waiting.items():
            events = list(map(json.loads, seen.new_events()))
            drawn[seat] = next(
                (own["pai"] for own in events if own["type"] == "tsumo" and own["actor"] == seat), drawn.get(seat)
            )
            reply = [answer for event in events if (answer := tell(seat, event)) and event["type"] != "dora"][-1]
            assert reply.keys() == {"type", *FIELDS[reply["type"]].split()} and reply.get("actor", seat) == seat
            assert not reply.get("tsumogiri") or reply["pai"] == drawn[seat]
            chosen[seat] = seen.select_action_from_mjai(reply)
            assert chosen[seat]
        waiting = table.step(chosen)
    assert "Illegal" not in json.dumps(table.mjai_log) and len(table.mjai_log) > 300
    assert tell(0, {"type": "error", "message": "Error in player 2's response"}) == {"type": "none"}
    assert "player 2's response" in finish(bots[0])[1]


def test_an_abortive_draw_gives_its_reason():
    events = dealt("1m 9m 1p 9p 1s 9s E S W N 2m 3p 4s", "0 tsumo 6m")
    _, prompt = list(prompts(as_text(events), 0))[-1]
    assert prompt.mask[ABORT]
    assert msgspec.to_builtins(event_of(prompt, ABORT)) == {"type": "ryukyoku", "actor": 0, "reason": "kyushukyuhai"}


def test_the_bot_replies_before_its_input_ends():
    bot = start("mahjong", "bot", "bot:greedy", "--seat", 0, stdin=-1)
    print(json.dumps(dealt(READY, "0 tsumo 4s")), file=bot.stdin, flush=True)
    assert json.loads(bot.stdout.readline()) == {"type": "hora", "actor": 0, "target": 0, "pai": "4s"}
    assert finish(bot) == ("", "")


def test_placings_cover_the_last_batch_and_a_window():
    placings = Placings((90, 45, 0, -135))
    for counts in [0, 0, 0, 50], [0, WINDOW, 0, 0], [0, 0, 0, 0], [3, 0, 0, 1]:
        placings.add(counts)
    last, window = (" ".join(line.split()) for line in placings.lines())
    assert last == "last batch placings 75% 0% 0% 25% average rank 1.75 rank points +33.8 of 4"
    assert window.endswith("average rank 2.00 rank points +45.0 of 2,004")


def test_a_claim_that_a_win_overruled_is_no_decision():
    count = 0
    for text, _, _ in wild_games():
        log = Log("", 1, text)
        events = dict(log.events())
        for decision in decisions(log, range(4), MahjongSettings()):
            if isinstance(events.get(decision.line + 1), mjai.Win):
                assert decision.prompt.mask[WIN]
                count += 1
    assert count
