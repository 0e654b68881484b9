"""Feeds mutated inputs to the parsers that we wrote. Each has to give a result or a refusal, within limits.

python benchmarks/fuzz.py [INPUTS] [PARSER...]
"""

import json
import logging
import random
import re
import resource
import shutil
import sys
import tempfile
import time
import zlib
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from jansou.io.mjai import parse_mjai
from jansou.io.mjlog import dump_mjlog
from jansou.io.tenhou_json import dump_tenhou_json

from scrimmage import ScrimmageError
from scrimmage.api.runs import describe
from scrimmage.cli.words import grid_in, settings_in
from scrimmage.core.arguments import decode
from scrimmage.core.blob import Blob
from scrimmage.core.jobs import Job
from scrimmage.core.text import text_of
from scrimmage.core.typed import merge
from scrimmage.engine.checkpoints import _checksum
from scrimmage.engine.executors import wire
from scrimmage.engine.executors.volunteers import messages
from scrimmage.engine.folder import RunFolder
from scrimmage.games.mahjong import logs, stats
from scrimmage.games.mahjong.decisions import decisions
from scrimmage.games.mahjong.engine import Games, transcript
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.maze import movingai
from scrimmage.games.maze.grid import Grid
from scrimmage.recipes import files, sharing
from scrimmage.reporting import results

STORED = sorted((Path(__file__).parents[1] / "tests/stored").iterdir())
MOST_SECONDS, MOST_BYTES = 2.0, 2**30  # for one input, and on top of what the libraries take
PIECES = [
    *b'0 -1 1e999 nan 99999999999999999999999 null None true "" 1M 0,5 $python'.split(),
    *b"[] {} [ ] { } ( ) , . : = \" ' \\ # ?".split(),
    *(b"\n", b"\r", b" ", b"\0", b"\xff\xfe", b"\xef\xbb\xbf", "\u0663\u00b2".encode(), b"[" * 2000, b"9" * 5000),
    *(b"\xdd\xff\xff\xff\xff", b"\xc9\x7f\xff\xff\xff\x01", b"\xcf" + b"\xff" * 8, b"\x91" * 2000, b"\xc0"),
]


def mutated(data, chance):
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        at = chance.randrange(len(data) + 1)
        word = re.compile(rb'"[^"]*"|[\w.+-]+').search(data, at)
        start, end = word.span() if word and chance.random() < 0.6 else (at, at + chance.choice([0, 1, 1, 4, 60]))
        other = chance.randrange(len(data) + 1)
        new = chance.choice(
            [b"", chance.choice(PIECES), chance.choice(PIECES), chance.randbytes(1), data[other : other + 30]]
        )
        data = data[:start] + new + (data[end:] if chance.random() < 0.97 else b"")
    return data


def wire_messages(folder):
    stored = STORED[-1] / "wire"
    blobs = {path.name: Blob(path.read_bytes()) for path in stored.glob("?" * 64)}

    def read_result(data):
        try:
            messages.unpack_result(zlib.compress(data, 1), blobs, 2**20)
        except messages.RefusalError as error:
            raise ScrimmageError from error

    def read_job(data):
        try:
            wire.decode(data, Job, lambda name: blobs.get(name, Blob(b"")))
        except messages.UNREADABLE as error:
            raise ScrimmageError from error

    return [(read_result, zlib.decompress((stored / "result").read_bytes())), (read_job, (stored / "job").read_bytes())]


def manifests(folder):
    def reader(run, path):
        sound = path.read_bytes()

        def read(data):
            try:  # with a checksum that is in order, since any other is refused at once
                body = json.loads(data)
                if body.pop("checksum", None):
                    data = json.dumps(body | {"checksum": _checksum(body)}).encode()
            except (ValueError, AttributeError, TypeError, RecursionError):
                pass
            path.write_bytes(data)
            try:
                found = describe(own := RunFolder(run), own.checkpoints.read(dict))
                results.run(found), results.settings(found)
            finally:
                path.write_bytes(sound)

        return read, sound

    runs = [shutil.copytree(release / "ppo", folder / release.name) for release in STORED]
    return [reader(run, path) for run in runs for path in (run / "run.json", *run.glob("checkpoints/*"))]


def mjai(folder):
    games, chance = Games(1, 4), random.Random(0)
    games.begin(0, 1)
    while not games.is_over[0]:
        games.play(np.array([0]), np.array([chance.choice(np.flatnonzero(games.masks[0, games.seats[0]]))]))
    (folder / "whole").write_bytes(text := transcript(games.records[0], 4, "abcd"))
    one_hand = replace(game := parse_mjai(folder / "whole"), rounds=game.rounds[:1])
    events = [json.loads(line) for line in text.splitlines()]
    end = [event["type"] for event in events].index("end_kyoku")
    events = events[:14] + events[end - 1 : end + 4]

    def read(data):
        (folder / "log").write_bytes(data)
        for log in logs.games_in(str(folder / "log")):
            stats.table(stats.count(log).seats[0])
            list(decisions(log, [0], MahjongSettings(outlook=True)))

    texts = "\n".join(map(json.dumps, events)), json.dumps(events, indent=1)
    return [(read, own.encode()) for own in (*texts, dump_mjlog(one_hand), json.dumps(dump_tenhou_json(one_hand)))]


def moving_ai(folder):
    def read(data, parse):
        (folder / "file").write_bytes(data)
        return parse(folder / "file")

    drawn = b"type octile\nheight 3\nwidth 4\nmap\n..@.\n....\nT..G\n"
    grid = Grid(read(drawn, movingai.read_map), False)
    rows = b"version 1\n0\ta.map\t4\t3\t0\t0\t3\t2\t5.0\n0\ta.map\t4\t3\t1\t1\t0\t1\t1.0\n"
    return [
        (lambda data: read(data, movingai.read_map), drawn),
        (lambda data: read(data, lambda path: movingai.read_scenario(path, grid, 2, False)), rows),
    ]


def words(folder):
    def use(values):
        settings = files.parse(values)
        decode(settings.env_args), sharing.shared(msgspec.to_builtins(settings)), files.write(settings)

    def read(data):
        typed = data.decode("utf-8", "surrogateescape").split(" ")
        use(merge(settings_in(typed)))
        grid_in(typed)

    line = "steps=1e6 hidden=64,64 gamma=.9 anneal=no activation=ReLU env_args.a=[(0,1),{'k':None}] env_args.b=1e3"
    recipe = b'steps = 1e6\nhidden = [8]\n[env_args]\na = {"$python" = "array([1], \'int8\', (1,))"}\nb = "x" # y\n'
    return [(read, line.encode()), (lambda data: use(files.from_text(text_of(data), "recipe")), recipe)]


PARSERS = {parser.__name__: parser for parser in (wire_messages, manifests, mjai, moving_ai, words)}


def fuzz(name, count, seed=0):
    """Returns how many inputs were refused, the longest time for one, and a line for each kind of failure."""
    chance, refused, longest, failures = random.Random(seed), 0, 0.0, {}
    with tempfile.TemporaryDirectory() as folder:
        readers = PARSERS[name](Path(folder))
        for read, sound in readers:
            read(sound)
        for _ in range(count):
            read, sound = chance.choice(readers)
            data, began = mutated(sound, chance), time.process_time()
            try:
                read(data)
            except ScrimmageError:
                refused += 1
            except Exception as error:
                trace = error.__traceback__
                while trace.tb_next:
                    trace = trace.tb_next
                failures[type(error), trace.tb_lineno] = f"{error!r:.200} at {trace.tb_frame!r:.200}"
            longest = max(longest, time.process_time() - began)
    return refused, longest, list(failures.values())


if __name__ == "__main__":
    logging.disable()
    total, names = int(float((sys.argv[1:] or ["1e6"])[0])), sys.argv[2:] or list(PARSERS)
    for name in names:
        fuzz(name, 1)  # which loads what it needs
    taken = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (taken + MOST_BYTES,) * 2)
    is_sound = True
    for name in names:
        refused, longest, failures = fuzz(name, total // len(names))
        print(
            f"{name}: {total // len(names):,} inputs, {refused:,} refused, the slowest in {longest:.2f} s",
            *failures,
            sep="\n  ",
            flush=True,
        )
        is_sound &= not failures and longest < MOST_SECONDS
    sys.exit(not is_sound)
