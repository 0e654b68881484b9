"""Tiny environments: see a cue, answer it. The best return of each is 1 for each cue."""

import ctypes
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Box, Dict, Discrete, Tuple = spaces.Box, spaces.Dict, spaces.Discrete, spaces.Tuple


class Cue(gym.Env):
    observation_space, action_space = Box(0, 1, (3,)), Discrete(3)

    def __init__(self, length=4):
        self.length = length

    def show(self):
        return np.eye(3, dtype=np.float32)[self.cue]

    def score(self, action):
        return action == self.cue

    def draw(self):
        return int(self.np_random.integers(3))

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.cue = 0, self.draw()
        return self.show(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = float(self.score(action))
        self.age, self.cue = self.age + 1, self.draw()
        return self.show(), reward, self.age == self.length, False, self.info()


def _picture(shape, rows, columns, dtype=np.uint8, bright=255):
    """The cue is which corner has a bright pixel, the very last row and column included."""

    def show(cue):
        image = np.zeros(shape, dtype)
        index = [slice(None)] * len(shape)
        index[rows], index[columns] = [(0, -1), (-1, 0), (-1, -1)][cue]
        image[tuple(index)] = bright
        return image

    return Box(0, bright, shape, dtype), show


OBSERVATIONS = {
    "scalar": (Box(-1, 5, ()), lambda cue: np.array(cue, np.float32)),
    "infinite": (Box(-np.inf, np.inf, (2,)), lambda cue: np.array([5e4 + 1e3 * cue, -7], np.float32)),
    "minute": (Box(-1, 1, (1,)), lambda cue: np.array([1e-9 * cue], np.float32)),
    "float64 far from zero": (Box(1e12, 1e12 + 3, (1,), np.float64), lambda cue: np.array([1e12 + cue])),
    "integer matrix": (Box(-9, 9, (2, 3), np.int64), lambda cue: np.full((2, 3), cue - 5)),
    "bool": (Box(0, 1, (3,), bool), lambda cue: np.arange(3) == cue),
    "bytes": (Box(0, 255, (4,), np.uint8), lambda cue: np.full(4, 100 * cue, np.uint8)),
    "discrete with a start": (Discrete(3, start=-7), lambda cue: cue - 7),
    "multidiscrete matrix": (
        spaces.MultiDiscrete([[2, 3], [4, 3]], start=[[1, 1], [0, -1]]),
        lambda cue: np.array([[1, 2], [3, cue - 1]]),
    ),
    "multibinary matrix": (spaces.MultiBinary([3, 2]), lambda cue: np.eye(3, 2, dtype=np.int8)[np.arange(3) - cue]),
    "nested": (
        Dict([("z.a", Tuple([Discrete(2), Dict({"é /": Discrete(3), "": Box(0, 1, (1,))})])), ("keys", Discrete(2))]),
        lambda cue: {"keys": 1, "z.a": (0, {"": np.ones(1, np.float32), "é /": cue})},
    ),
    "small image": _picture((5, 7, 3), 0, 1),
    "image, channels last": _picture((38, 41, 1), 0, 1),
    "image, channels first": _picture((3, 9, 40), 1, 2),
    "grey float image": _picture((33, 33), 0, 1, np.float32, 1),
    "image and vector": (
        Dict({"pixels": Box(0, 255, (20, 20, 3), np.uint8), "cue": Discrete(3)}),
        lambda cue: {"pixels": np.zeros((20, 20, 3), np.uint8), "cue": cue},
    ),
}


def _near(action, target, scale):
    return max(0.0, 1 - float(np.mean(((np.asarray(action, float) - target) / scale) ** 2)))


ACTIONS = {
    "discrete with a start": (Discrete(3, start=10), lambda action, cue: action == cue + 10),
    "scalar": (Box(-1, 1, ()), lambda action, cue: _near(action, 0.7 * (cue - 1), 0.7)),
    "far from zero": (Box(1000, 1010, (2,), np.float64), lambda action, cue: _near(action, 1001 + 4 * cue, 4)),
    "infinite": (Box(-np.inf, np.inf, (1, 2)), lambda action, cue: _near(action, cue - 1, 1.5)),
    "half bounded": (Box(50, np.inf, (1,)), lambda action, cue: _near(action, 50 + cue, 1.5)),
    "integer box": (Box(-2, 2, (2,), np.int8), lambda action, cue: (action == cue - 2).all()),
    "wide integer box": (Box(0, 1000, (1,), np.int32), lambda action, cue: _near(action, 100 + 400 * cue, 400)),
    "multidiscrete matrix": (
        spaces.MultiDiscrete([[3, 4], [3, 5]], start=[[5, 5], [5, 5]]),
        lambda action, cue: (action == cue + 5).mean(),
    ),
    "multibinary matrix": (spaces.MultiBinary([1, 3]), lambda action, cue: (action[0] == np.eye(3)[cue]).all()),
    "nested": (
        Dict([("b", Tuple([Box(2, 4, (1,)), Discrete(3)])), ("a.", spaces.MultiBinary(1))]),
        lambda a, cue: (_near(a["b"][0], 2.2 + 0.8 * cue, 1) + (a["b"][1] == cue) + (a["a."][0] == cue % 2)) / 3,
    ),
}


class Spaces(Cue):
    def __init__(self, sees=None, acts=None):
        super().__init__()
        if sees:
            self.observation_space, show = OBSERVATIONS[sees]
            self.show = lambda: show(self.cue)
        if acts:
            self.action_space, score = ACTIONS[acts]
            self.score = lambda action: score(action, self.cue)


class Unbounded(Cue):
    action_space = Box(-1e9, 1e9, (2,), np.float64)

    def score(self, action):
        return -abs(action[0] - self.cue)


class Bounded(Unbounded):
    action_space = Box(-3, 3, (2,), np.float64)


class Parent(Cue):
    """Starts a process that would sleep on. Its own number and that one's are written down."""

    def __init__(self):
        super().__init__()
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
        Path(f"{os.getpid()}-{child.pid}.family").touch()


class Masked(Cue):
    """Four of the actions are legal, the right one among them. An illegal one is an error."""

    def __init__(self, source="info", actions=1000):
        super().__init__()
        self.source, self.action_space = source, Discrete(actions)
        self.answers = [0, actions // 2, actions - 1]
        if source == "observation":
            self.observation_space = Dict(observation=Cue.observation_space, action_mask=spaces.MultiBinary(actions))
        if source == "method":
            self.action_masks = lambda: self.mask.astype(bool).tolist()

    def show(self):
        self.mask = np.zeros(self.action_space.n, np.int8)
        self.mask[[self.answers[self.cue], self.answers[self.draw()], *self.np_random.choice(len(self.mask), 2)]] = 1
        if self.source == "observation":
            return {"observation": super().show(), "action_mask": self.mask}
        return super().show()

    def info(self):
        return {"action_mask": self.mask} if self.source == "info" else {}

    def score(self, action):
        assert self.mask[action], "illegal action"
        return action == self.answers[self.cue]


class MaskedPair(Cue):
    action_space = spaces.MultiDiscrete([4, 3])

    def info(self):
        return {"action_mask": (np.array([1, 1, 1, 0], np.int8), np.eye(3, dtype=np.int8)[self.age % 3])}

    def score(self, action):
        assert action[0] != 3 and action[1] == self.age % 3, "illegal action"
        return action[0] == self.cue


class Recall(Cue):
    """The cue is shown at the start, and asked for `length` steps later."""

    observation_space = Box(0, 1, (4,))

    def show(self):
        shown = np.zeros(4, np.float32)
        shown[self.cue], shown[3] = self.age == 0, self.age == self.length - 1
        return shown

    def step(self, action):
        self.age += 1
        over = self.age == self.length
        return self.show(), float(over and action == self.cue), over, False, {}


class Reusing(Cue):
    def __init__(self):
        super().__init__()
        self.array = np.zeros(3, np.float32)

    def show(self):
        self.array[:] = super().show()
        return self.array

    def info(self):
        return {"self": self, "generator": (x for x in ()), "episode": "mine", "final_obs": None, 3: time.time()}


class Endless(Cue):
    def __init__(self):
        super().__init__(length=-1)


class GlobalDraws(Cue):
    """Draws on the global generators, in its constructor too, and perhaps only after `after` steps."""

    def __init__(self, length=50, after=0):
        super().__init__(length)
        self.after, self.shift = after, np.random.randint(3)

    def draw(self):
        if getattr(self, "age", 0) < self.after:
            return super().draw()
        return (np.random.randint(3) + random.randrange(3)) % 3

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return super().reset(seed=seed)

    def score(self, action):
        return action == (self.cue + self.shift) % 3


class Single(Cue):
    """A process can make only one, ever."""

    made = False

    def __init__(self, length=50):
        if Single.made:
            raise RuntimeError("the simulator is already running")
        Single.made = True
        super().__init__(length)


class Sharing(Cue):
    """All instances are silently the same simulator."""

    shared = {}

    def __init__(self):
        self.__dict__ = Sharing.shared
        super().__init__()


class Spawning(Cue):
    def __init__(self):
        super().__init__()
        self.server = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.sleeper = subprocess.Popen(["sleep", "600"])

    def score(self, action):
        self.server.stdin.write(bytes([action]))
        self.server.stdin.flush()
        return self.server.stdout.read(1)[0] == self.cue

    def close(self):
        for process in (self.server, self.sleeper):
            process.kill()
            process.communicate()


class Slow(Cue):
    def __init__(self, seconds=1.0, length=4):
        super().__init__(length)
        self.seconds = seconds

    def step(self, action):
        time.sleep(self.seconds)
        return super().step(action)


class Unrepeatable(Cue):
    """Ignores its seed, from step `after` of an episode on."""

    def __init__(self, after=0, length=500):
        super().__init__(length)
        self.after = after

    def draw(self):
        return os.urandom(1)[0] % 3 if getattr(self, "age", 0) >= self.after else super().draw()

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return super().reset(seed=seed)


class Saving(Cue):
    def __init__(self, forgetful=False):
        super().__init__(length=300)
        self.forgetful = forgetful

    def save(self):
        return {"age": self.age, "cue": np.array(0 if self.forgetful else self.cue)}

    def restore(self, state):
        self.age, self.cue = state["age"], int(state["cue"]) + 5 * self.forgetful


class Noisy(Cue):
    def __init__(self):
        super().__init__()
        print("{made")
        os.write(1, b"written\n")
        ctypes.CDLL(None).printf(b"buffered in C\n")
        print("past the redirect", file=sys.__stdout__)
        subprocess.run(["echo", "from a child"], check=True)


class Faulty(Cue):
    """Goes wrong at step `at` of an episode: always, or only while the file `trigger` exists, which it removes."""

    def __init__(self, fault, at=300, trigger=None, lasting=False):
        super().__init__(length=1000)
        self.fault, self.at, self.trigger, self.lasting = fault, at, trigger and Path(trigger), lasting

    def due(self):
        if self.age != self.at or not self.trigger or self.lasting:
            return self.age == self.at and (not self.trigger or self.trigger.exists())
        try:
            self.trigger.unlink()
        except FileNotFoundError:
            return False
        return True

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        match self.due() and self.fault:
            case "raise":
                raise ZeroDivisionError("the reactor melted")
            case "exit":
                os._exit(3)
            case "segfault":
                ctypes.string_at(0)
            case "hang":
                time.sleep(600)
            case "hang with the GIL":
                re.match("(a+)+$", "a" * 99 + "b")
            case "nan observation":
                observation[1] = np.nan
            case "nan reward":
                reward = np.nan
            case "infinite reward":
                reward = np.inf
            case "empty mask":
                info = {"action_mask": np.zeros(3)}
            case "short mask":
                info = {"action_mask": np.ones(2)}
            case "additive mask":
                info = {"action_mask": np.array([0, -np.inf, 0])}
            case "misnamed mask":
                info = {"action_mask": {"move": np.ones(3)}}
            case "sys.exit":
                sys.exit()
            case "wrong shape":
                observation = observation[:1]
            case "out of bounds":
                observation = observation + 5
            case "old step":
                return observation, reward, terminated, info
        return observation, reward, terminated, truncated, info
