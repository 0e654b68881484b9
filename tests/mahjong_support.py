"""Games of mahjong, played and read back."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from scrimmage.games.mahjong import bots, mjai, tiles
from scrimmage.games.mahjong.engine import transcript
from scrimmage.games.mahjong.logs import Log
from scrimmage.games.mahjong.seat import Seat
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.mahjong.world import Mahjong

REAL_LOGS = sorted((Path(__file__).parents[2] / "shared/data/mjai").glob("*json*"))
EAST = MahjongSettings(length="east", outlook=True)


def play(seeds, length="east", wildness=0.5):
    """Greedy, but with random calls, kans and passed wins. Returns each game's log, and what its seats were shown."""
    settings, generator = MahjongSettings(length=length, outlook=True), np.random.default_rng(seeds[0])
    world = Mahjong(len(seeds), settings)
    view, shown, rewards = world.view, [[] for _ in range(4 * len(seeds))], np.zeros(4 * len(seeds))
    world.reset(np.arange(len(seeds)), np.array(seeds))
    while not view.over.all():
        actions = bots._choose(view.observation, False)
        for row in np.flatnonzero(view.acting):
            legal = np.flatnonzero(view.mask[row])
            if generator.random() < (wildness if legal[-1] >= tiles.RIICHI else wildness / 10):
                kans = legal[(legal >= tiles.KAN) & (legal < tiles.WIN)]
                actions[row] = generator.choice(kans if len(kans) else legal)
            shown[row].append((view.mask[row].copy(), view.observation[row].copy(), int(actions[row, 0])))
        world.step(actions)
        rewards += view.reward
    texts = [transcript(world.record(game), settings.rounds, list("abcd")) for game in range(len(seeds))]
    return [(text, shown[4 * game : 4 * game + 4], rewards[4 * game : 4 * game + 4]) for game, text in enumerate(texts)]


@cache
def wild_games():
    return play(list(range(12)))


def prompts(text, seat):
    ledger, follower = mjai.Ledger(), Seat(seat, EAST)
    for line, event in Log("log", 1, text).events():
        ledger.follow(event)
        if prompt := follower.follow(event):
            yield line, prompt


def as_text(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def as_events(text):
    return [json.loads(line) for line in text.splitlines()]


def masked(event, seat):
    if event["type"] == "start_kyoku":
        return event | {"tehais": [hand if own == seat else ["?"] * 13 for own, hand in enumerate(event["tehais"])]}
    return event | {"pai": "?"} if event["type"] == "tsumo" and event["actor"] != seat else event


def dealt(hand, *moves):
    """The events of a hand as seat 0 sees them. A move is like "3 pon 4s 4s 4s": the actor, the type and the tiles."""
    start = {"bakaze": "E", "kyoku": 2, "honba": 0, "kyotaku": 0, "oya": 1, "dora_marker": "N", "scores": [25000] * 4}
    events = [{"type": "start_game"}, {"type": "start_kyoku", "tehais": [hand.split(), *[["?"] * 13] * 3]} | start]
    for actor, kind, *own in map(str.split, moves):
        event = {"type": kind, "actor": int(actor)}
        if kind in ("chi", "pon", "daiminkan"):
            event["target"] = events[-1]["actor"]
        if own and kind != "ankan":
            event["pai"] = own.pop(0)
        events.append(event | ({"consumed": own} if own else {}))
    return events
