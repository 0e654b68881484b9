"""A player's own logs of mahjong, in each format, and their review as a page."""

import gzip
import json
import zipfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import quote

import msgspec
import pytest
from jansou.io.mjai import parse_mjai
from jansou.io.mjlog import dump_mjlog
from jansou.io.tenhou_json import dump_tenhou_json, dump_tenhou_json_url
from mahjong_support import REAL_LOGS, as_events, as_text, dealt, wild_games
from support import cli, cli_json

import scrimmage
from scrimmage import InputError
from scrimmage.mahjong import review, stats

NAMES = ["ツモ太郎", "</script><img src=x onerror=alert(1)>", "Aé & B", "NoName"]
READY = "1m 2m 3m 4p 5pr 6p 7s 8s 9s 2s 3s E E"


def named(text):
    return as_text([{"type": "start_game", "names": NAMES}, *as_events(text)[1:]])


def parsed(text):
    Path("for jansou").write_bytes(text)
    return parse_mjai(Path("for jansou"))


def as_xml(game):
    players = " ".join(f'n{seat}="{quote(name)}"' for seat, name in enumerate(NAMES))
    return dump_mjlog(game).replace("<INIT", f'<UN {players} dan="9,9,9,9"/><TAIKYOKU oya="0"/><INIT', 1)


def as_json(game, **style):
    return json.dumps({"title": ["", ""]} | dump_tenhou_json(game) | {"name": NAMES}, ensure_ascii=False, **style)


FORMATS = {
    "game.mjlog": lambda game: gzip.compress(as_xml(game).encode()),
    "game.xml": lambda game: f'<?xml version="1.0" encoding="utf-16"?>\r\n{as_xml(game)}\r\n'.encode("utf-16"),
    "game.json": lambda game: as_json(game).encode(),
    "indented.json.gz": lambda game: gzip.compress(as_json(game, indent=2).encode("utf-8-sig")),
}


def figures(path, agent="bot:cautious"):
    found = msgspec.to_builtins(review(path, seat=NAMES[0], agent=agent))
    for part in (*found["decisions"], *found["games"]):
        part.pop("file", None) or part.pop("line")
    return stats(path), found


@cache
def with_kans():
    return max((text for text, _, _ in wild_games()), key=lambda text: text.count(b'kan"'))


@pytest.mark.slow
@pytest.mark.parametrize("source", [None, *REAL_LOGS[:2]], ids=lambda path: path.name if path else "kans")
def test_a_game_gives_the_same_figures_in_every_format(source):
    Path("game.jsonl").write_bytes(text := named(source.read_bytes() if source else with_kans()))
    expected = figures("game.jsonl")
    assert expected[0].table["average_rank"] == 2.5 and set(expected[0].players) == set(NAMES)
    for name, write in FORMATS.items():
        Path(name).write_bytes(write(parsed(text)))
        assert figures(name) == expected, name


def test_every_game_is_known_to_be_whole_and_a_part_of_one_is_not():
    for text, _, _ in wild_games():
        Path("whole.json").write_text(as_json(game := parsed(text)), "utf-8")
        assert stats("whole.json").table["average_rank"] == 2.5
    Path("part.json").write_text(as_json(replace(game, rounds=game.rounds[:2])), "utf-8")
    links = [dump_tenhou_json_url(replace(game, rounds=game.rounds[:1]))]
    links.append("https://tenhou.net/6/#json=" + as_json(replace(game, rounds=game.rounds[1:2])))
    Path("links").write_text("\n".join(links), "utf-8")
    found = stats("part.json").table
    assert found == stats("links").table and (found["hands"], found["average_rank"]) == (8, None)


def test_a_log_that_breaks_off_in_a_hand_is_read_alike_in_every_format():
    game = parsed(text := named(with_kans()))
    Path("east.xml").write_text(as_xml(game).replace('<GO type="1"', '<GO type="9"'), "utf-8")
    assert min(review("east.xml", seat=0).games[0].scores) < 0 or stats("east.xml").table["average_rank"] is None
    Path("cut.jsonl").write_bytes(text[: text.rindex(b'{"type": "dahai"')])
    xml = as_xml(game)
    Path("cut.xml").write_text(
        xml[: max(xml.rindex(f"<{tag}") for tag in "DEFG" if not xml[xml.rindex(f"<{tag}") + 2].isalpha()) + 2], "utf-8"
    )
    assert stats("cut.xml") == stats("cut.jsonl") and stats("cut.xml").table["average_rank"] is None
    document = json.loads(as_json(game))
    document["log"][-1][-1] = ["不明"]
    Path("cut.json").write_text(json.dumps(document))
    assert stats("cut.json").table["win_rate"] == stats("cut.xml").table["win_rate"]
    assert stats("cut.json").table["average_rank"] is None


def test_a_win_that_the_games_rules_may_have_barred_is_no_mistake():
    hand = "2m 3m 4m 4p 5p 6p 6s 7s 2s 2s 8m 8m C"
    events = dealt(hand, "1 dahai 8m", "0 pon 8m 8m 8m", "0 dahai C", "1 dahai 5s", "2 tsumo ?")
    for allowed in (True, False):
        Path("log").write_bytes(as_text([events[0] | {"open_simples": allowed}, *events[1:]]))
        assert any(own.choice == "win" for own in review("log", seat=0, agent="bot:greedy").decisions) == allowed


def test_a_link_to_a_log_is_not_taken_for_one():
    Path("link").write_text(link := "https://tenhou.net/0/?log=2026010100gm-00a9-0000-00000000&tw=1")
    for name in (link, "link"):
        with pytest.raises(InputError, match="save the log itself"):
            stats(name)


def test_a_game_without_red_fives_has_none():
    Path("log").write_text(as_xml(parsed(with_kans())).replace('<GO type="1"', '<GO type="3"'), "utf-8")
    assert "r" not in "".join(own.tiles for own in review("log", seat=0, agent="bot:greedy").decisions)


THREE = {
    "three.xml": '<mjloggm ver="2.3"><GO type="185"/></mjloggm>',
    "three.json": json.dumps({"name": ["a", "b", "c", ""], "log": [[[0, 0, 0], [35000] * 3 + [0], *[[]] * 15]]}),
    "three.jsonl": json.dumps({"type": "start_kyoku", "scores": [35000] * 3, "tehais": [[]] * 3}),
}
BROKEN = {
    "a.xml": '<mjloggm><GO type="9"/><INIT seed="x"/><RYUUKYOKU/></mjloggm>',
    "b.xml": '<!DOCTYPE a [<!ENTITY b "c">]><mjloggm><GO type="9"/>&b;<UN/></mjloggm>',
    "c.json": '{"name": ["a", "b", "c", "d"], "log": [7]}',
    "d.json": '{"log": [' + "[" * 10**5,
}


@pytest.mark.parametrize(("name", "text"), (THREE | BROKEN).items(), ids=list(THREE | BROKEN))
def test_a_log_that_cannot_be_used_is_refused_with_the_cause(name, text):
    Path(name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{'three-player' if name in THREE else 'cannot be read'}"):
        stats(name)


@pytest.mark.slow
def test_folders_and_zip_files_are_read_alike_and_what_is_left_out_is_counted():
    files = {f"2026/{name}": write(parsed(with_kans())) for name, write in FORMATS.items()}
    files |= {
        "others.jsonl": wild_games()[0][0],
        "notes.txt": b"",
        ".hidden": b"",
        "three.xml": THREE["three.xml"].encode(),
    }
    Path("outer").mkdir()
    with zipfile.ZipFile("outer/games.ZIP", "w", zipfile.ZIP_DEFLATED) as packed:
        for name, data in files.items():
            packed.writestr(name, data)
        packed.extractall("folder")
    found = stats("folder")
    assert found == stats("outer") == stats("outer/games.ZIP")
    assert (found.games, found.skipped, found.passed_over) == (5, 1, 1)
    assert "Skipped: 1 bad game. Passed over: 1 other file." in cli("mahjong", "stats", "outer").stdout
    reviewed = review("outer/games.ZIP", seat=" Ae\u0301 & B", agent="bot:greedy")
    assert [game.seat for game in reviewed.games] == [2] * 4 and reviewed.player == NAMES[2]

    settings = {"logs": "outer/games.ZIP", "steps": 1500, "envs": 2, "log_games": 2, "eval_every": 0}
    run = scrimmage.train("mortal", settings, workers=0, quiet=True)
    assert json.loads(Path(run.path, "metrics.jsonl").read_text().splitlines()[-1])["logs/read"] >= 4
    Path("cut.zip").write_bytes(Path("outer/games.ZIP").read_bytes()[:-50])
    with pytest.raises(InputError, match="damaged or cut short"):
        stats("cut.zip")


def test_a_name_that_is_missing_or_doubled_is_refused_with_the_seats():
    Path("log").write_bytes(as_text([{"type": "start_game", "names": list("abbc")}, *dealt(READY)[1:]]))
    for name, cause in (("d", "Nobody in log is named 'd'"), ("b", "Several players")):
        with pytest.raises(InputError, match=f"{cause}.* 0: 'a', 1: 'b'"):
            review("log", seat=name)


def test_riichi_comes_with_its_tile_and_declining_it_again_counts_once():
    turns = [move for tile in ("C", "F", "N") for move in (f"0 tsumo {tile}", f"0 dahai {tile}")]
    Path("log").write_bytes(as_text(dealt(READY, "1 dahai 9m", *turns)))
    found = review("log", seat=0)
    first = min(found.decisions, key=lambda own: own.line)
    riichi = first.options[0]
    assert (riichi.action, riichi.then, riichi.shanten, riichi.useful) == ("riichi", "C", 0, {"1s": 4, "4s": 4})
    assert first.cost == pytest.approx(riichi.points - next(own.points for own in first.options if own.shows == ["C"]))
    assert len(found.decisions) == 3 and len(found.mistakes) == 1
    assert found.cost == max(own.cost for own in found.decisions) > 0
    assert first.table.dora == ["E"] and first.table.places[1].river[0].tile == "9m"


@pytest.mark.slow
def test_the_agent_finds_no_fault_in_its_own_games_and_foretells_their_points():
    scrimmage.evaluate("builtin:mahjong", episodes=3, games_out="games")
    errors = []
    for seat in range(4):
        found = review("games", seat=seat)
        assert found.agreement > 0.99 and found.cost < 1
        for index, game in enumerate(found.games):
            last = max((own for own in found.decisions if own.game == index), key=lambda own: own.line)
            errors.append(
                last.options[0].points - (90, 45, 0, -135)[sum(own > game.scores[seat] for own in game.scores)]
            )
    assert sum(map(abs, errors)) / len(errors) < 30  # without a look at the game, it would be 67


@pytest.mark.slow
def test_the_page_in_a_browser(visit):
    Path("game.mjlog").write_bytes(FORMATS["game.mjlog"](parsed(with_kans())))
    found = cli_json("mahjong", "review", "game.mjlog", "--seat", NAMES[1], "--out", "review.html")
    ordered = sorted(found["decisions"], key=lambda own: own["line"])
    page = visit("review.html", viewport={"width": 360, "height": 740})
    assert NAMES[1] in page.inner_text("h1") and not page.query_selector("img")
    assert f"{found['agreement']:.0%}" in page.inner_text("#summary") and f"{found['cost']:.1f}" in page.inner_text(
        "#summary"
    )

    def shown():
        number = int(page.inner_text("#options h2").split("decision ")[1].split()[0])
        own = ordered[number - 1]
        places = own["table"]["places"]
        expected = {
            ".river use": sum(len(place["river"]) for place in places),
            ".meld use": sum(len(meld["tiles"]) for place in places for meld in place["melds"]),
            ".hand use": len(own["table"]["tiles"]),
            ".stick": sum(place["riichi"] for place in places),
            "tbody": len(own["options"]),
        }
        assert {part: page.locator(f"#decision {part}").count() for part in expected} == expected
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        return number

    for key, number in (("ArrowLeft", 1), ("ArrowRight", 2), ("ArrowRight", 3), ("ArrowLeft", 2)):
        page.keyboard.press(key)
        assert shown() == number
    page.get_by_text("Mistake »").click()
    assert shown() > 2 and "This costs" in page.inner_text("#options")
    costs = []
    for link in page.locator("#summary a").all():
        link.click()
        costs.append(ordered[shown() - 1]["cost"])
    assert costs == sorted((own["cost"] for own in ordered if not own["repeated"]), reverse=True)[:5]
    assert page.evaluate("[...document.querySelectorAll('use')].every(own => document.querySelector(own.href.baseVal))")

    Path("mine.html").write_text("mine")
    assert "--force" in cli("mahjong", "review", "game.mjlog", "--seat", 0, "--out", "mine.html", status=2).stderr
