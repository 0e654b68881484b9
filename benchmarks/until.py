"""Trains until an evaluation first reaches a score, for speed.py. It prints one JSON line.

python benchmarks/until.py SCORE RECIPE [KEY=VALUE...]
"""

import contextlib
import json
import sys
import tempfile

import scrimmage
from scrimmage.cli.words import settings_in


class Reached(Exception):
    pass


def check(row):
    if row.get("eval/return", -1e30) >= float(sys.argv[1]):
        print(json.dumps({"steps": row["steps"], "score": row["eval/return"]}))
        raise Reached


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Reached):
        scrimmage.train(sys.argv[2], settings_in(sys.argv[3:]), out=folder, quiet=True, callback=check)
        sys.exit("The run ended below the score.")
