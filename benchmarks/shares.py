"""Where one core's time goes in a recipe, by sampling the stack (Linux). It prints one JSON line.

python benchmarks/shares.py RECIPE [KEY=VALUE...]
"""

import json
import os
import re
import signal
import sys
import tempfile
import time
from collections import Counter

import scrimmage
from scrimmage.cli.words import settings_in

INTERVAL, WARM_UP_ROUNDS = 0.002, 3
# A sample counts for the first of these that has a match among its frames, which read "path:function".
PARTS = {
    "exactness": r"checkpoints.py|logs.py:(sync|write_entry)|blob.py:name|runner.py:state|factory.py:park|:_hash",
    "features": r"mahjong/world.py:_show|maze/world.py:_show|survival/world.py:show",
    "world": r"games/(?!.*(encoders|coach|bots|four_ways))|worlds/",
    "bots": r"games/.*bots",
    "network": r"nets/|torch/|algorithms/\w+.py:(loss|target|batch)|games/",
    "engine": "",
}
PATTERNS = {name: re.compile(pattern) for name, pattern in PARTS.items()}


class Sampler:
    """A signal waits for compiled code to return, so each sample weighs the time since the last."""

    def __init__(self):
        self.stacks, self._rounds = Counter(), 0
        signal.signal(signal.SIGALRM, self._sample)

    def after_round(self, _):
        self._rounds, self.until_last_round = self._rounds + 1, self.stacks.copy()
        if self._rounds == WARM_UP_ROUNDS:
            self._last = time.perf_counter()
            signal.setitimer(signal.ITIMER_REAL, INTERVAL, INTERVAL)

    def _sample(self, _, frame):
        seconds, stack = time.perf_counter() - self._last, []
        while frame:
            stack.append((frame.f_code, frame.f_lineno))
            frame = frame.f_back
        self.stacks[tuple(stack)] += seconds
        self._last = time.perf_counter()


def part_of(stack):
    frames = " ".join(f"{code.co_filename}:{code.co_name}" for code, _ in stack)
    return next(name for name, pattern in PATTERNS.items() if pattern.search(frames))


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    sampler, parts, lines = Sampler(), Counter(dict.fromkeys(PARTS, 0.0)), Counter()
    with tempfile.TemporaryDirectory() as folder:
        settings = settings_in(sys.argv[2:])
        run = scrimmage.train(sys.argv[1], settings, out=folder, workers=0, quiet=True, callback=sampler.after_round)
        signal.setitimer(signal.ITIMER_REAL, 0)
    total = sampler.until_last_round.total()
    for stack, seconds in sampler.until_last_round.items():
        parts[part_of(stack)] += seconds / total
        code, line = next(((code, line) for code, line in stack if "scrimmage/" in code.co_filename), stack[0])
        lines[f"{code.co_filename.rpartition('scrimmage/')[2]}:{line} {code.co_name}"] += seconds / total
    for line, share in lines.most_common(25):
        print(f"{share:6.1%} {line}", file=sys.stderr)
    print(json.dumps({"steps_per_second": run.steps_per_second, "shares": parts}))
