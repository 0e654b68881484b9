"""The referee's twin: the same games on riichienv, an engine by other authors."""

import riichienv

from scrimmage.core.seeds import stream
from scrimmage.games.mahjong.tiles import ABORT, CHI, KAN, PASS, WIN

RED_IDS = {16: 34, 52: 35, 88: 36}
OURS = (*range(WIN), None, None, None, WIN, ABORT, PASS)  # for each of its action numbers


def offered(seen):
    legal = {}
    for action in seen.legal_actions():  # the drawn tile comes last, so a discard takes that if it can
        if (number := OURS[action.encode()]) in (4, 13, 22):
            number = RED_IDS.get(action.tile, number)
        elif number in legal and CHI <= number < KAN and RED_IDS.keys().isdisjoint(action.consume_tiles):
            continue
        legal[number] = action
    return legal


def replay(record, rounds):
    """The seat and the legal actions of each decision, the log, and the final scores. It stops where it disagrees."""
    seed, *actions = record
    mode = "4p-red-east" if rounds == 4 else "4p-red-half"
    env = riichienv.RiichiEnv(game_mode=mode, seed=seed, rule=riichienv.GameRule.default_tenhou())
    env.reset()
    asked, log = [], []
    while not env.done():
        hand = env.oya, env.honba
        wall = stream(seed, "wall", env.round_wind, *hand).permutation(136).tolist()
        table = {"oya": env.oya, "round_wind": env.round_wind, "honba": env.honba, "kyotaku": env.riichi_sticks}
        waiting = env.reset(**table, scores=env.scores(), wall=wall)
        while not env.done() and (env.oya, env.honba) == hand:
            chosen = {}
            for seat in sorted(waiting):
                legal = offered(waiting[seat])
                if len(legal) > 1:
                    asked.append((seat, sorted(legal)))
                    if len(asked) > len(actions) or actions[len(asked) - 1] not in legal:
                        return asked, log + env.mjai_log[1:], None
                chosen[seat] = legal[actions[len(asked) - 1]] if len(legal) > 1 else legal.popitem()[1]
            waiting = env.step(chosen)
        events = env.mjai_log
        log += events[1 : None if env.done() else 1 + [event["type"] for event in events].index("end_kyoku")]
    return asked, log, list(env.scores())
