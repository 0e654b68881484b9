"""Checks of play jobs and their results, for when the other side is a stranger. Each raises ValueError."""

from typing import Any

import msgspec
import numpy as np

from scrimmage.core.blob import Arrays, prefixed, under
from scrimmage.core.checks import check_arrays, check_range, require
from scrimmage.core.jobs import Carry, Job, Result
from scrimmage.core.spec import Spec
from scrimmage.kernels.returns import CONTINUES, PAUSED, SEEN
from scrimmage.rollout import life_log
from scrimmage.rollout.driver import check_saved
from scrimmage.rollout.lanes import Lanes, PlayCounts, split_carry

TOLERANCE, ROUNDING = 1e-3, 1e-5


def check_job(lanes: Lanes, job: Job, designs: list[Any]) -> None:
    require(job.lane in range(lanes.count), "there is no such lane")
    require(job.inputs["agent"].meta in designs, "the agent is not of this run's design")
    if job.carry:
        _check_carry(lanes, job, job.carry)
    if job.script:
        games, horizon = lanes.shape(job)
        moves = job.script.arrays()
        check_arrays(moves, {"moves": ("float32", (horizon, games * len(lanes.spec.seats), lanes.spec.action_width))})
        lanes.spec.check_actions(moves["moves"])


def check_counts_and_carry(lanes: Lanes, job: Job, result: Result, stretches: int = 1) -> None:
    games, horizon = lanes.shape(job)
    counts = msgspec.convert(result.metrics, PlayCounts)
    check_range("episodes", [counts.episodes, sum(score[2] for score in counts.scores)], 0, stretches * games * horizon)
    check_range("decisions", counts.decisions, 0, stretches * lanes.most_entries(job))
    check_range("the number of kept games", len(counts.games), 0, lanes.keeps_games * stretches * games * horizon)
    require(len(counts.tallies) == len(lanes.spec.tallies), "the tallies are not this environment's")
    check_range("the number of lives", len(counts.lives), 0, counts.decisions + games * len(lanes.spec.seats))
    width = life_log.blank(lanes.spec, 0).shape[1]
    require(all(0 < len(life) == width for life in counts.lives), "a life is malformed")
    require(all(0 <= points <= played for _, points, played in counts.scores), "a score is out of range")
    known = {blob.name for blob in (*job.inputs.values(), *split_carry(job.carry)[1])}
    require(all(rival.name in known for rival in split_carry(result.carry)[1]), "a rival is not one of the job's")
    _check_carry(lanes, job, result.carry)


def _check_carry(lanes: Lanes, job: Job, carry: Carry) -> None:
    saved, rivals, world = split_carry(carry)
    spec = lanes.spec
    games, _ = lanes.shape(job)
    driver = under("table", saved)
    opened = under("open", saved)
    rows = games * len(spec.seats)
    require(
        len(driver) + len(opened) + 1 == len(saved) and carry[0].meta == len(rivals), "the carry's head is malformed"
    )
    check_saved(driver, spec, games, len(rivals), lanes.cap)
    check_arrays({"census": saved["census"]}, {"census": ("float64", life_log.blank(spec, rows).shape)})
    check_range("the census", saved["census"], -1e60, 1e60)
    count = len(opened["row"])
    memory = {"row": ("int64", (count,)), "memory": ("float32", (count, lanes.widths.memory))}
    check_arrays(opened, entry_layout(lanes, count) | memory)
    check_range("an open decision's row", opened["row"], 0, rows - 1)
    require((np.diff(opened["row"]) > 0).all(), "a row has two open decisions")
    check_range("a population", opened["population"], 0, lanes.populations - 1)
    check_decisions(spec, opened, opened["row"] % len(spec.seats))
    lanes.context.worlds.check(games, world)


def entry_layout(lanes: Lanes, count: int) -> dict[str, tuple[Any, tuple[int, ...]]]:
    spec = lanes.spec
    return {
        "observation": (spec.observation_dtype, (count, spec.observation_width)),
        "mask": ("bool", (count, spec.mask_width)),
        "overview": (spec.observation_dtype, (count, lanes.widths.overview)),
        "action": ("float32", (count, spec.action_width)),
        "log_prob": ("float32", (count,)),
        "lesson": ("float32", (count, lanes.widths.lesson)),
        "note": ("float32", (count, lanes.widths.note)),
        "population": ("int64", (count,)),
        "reward": ("float32", (count,)),
    }


def check_decisions(spec: Spec, entries: Arrays, seats: np.ndarray) -> None:
    roles = spec.seat_roles[seats]
    for index, role in enumerate(spec.roles):
        role.actions.check(entries["action"][roles == index], entries["mask"][roles == index])
        if (taught := (roles == index) & entries["lesson"][:, :1].any(1)).any():
            role.actions.check(entries["lesson"][taught, 1:], entries["mask"][taught])


def check_experience(lanes: Lanes, job: Job, result: Result) -> None:
    spec = lanes.spec
    arrays = result.arrays
    games, horizon = lanes.shape(job)
    count = len(arrays["kind"])
    rows = games * len(spec.seats)
    check_range("the number of entries", count, 0, lanes.most_entries(job))
    others = {
        "kind": ("uint8", (count,)),
        "row": ("int32", (count,)),
        "recalls": ("int32", (count,)),
        "memory": ("float32", (rows, lanes.widths.memory)),
        "moves": ("float32", (horizon, rows, spec.action_width)),
    }
    check_arrays(arrays, entry_layout(lanes, count) | others)
    kind = arrays["kind"]
    row = arrays["row"]
    check_range("kind", kind, CONTINUES, PAUSED)
    check_range("row", row, 0, rows - 1)
    check_range("population", arrays["population"], 0, lanes.populations - 1)
    require((np.diff(row) >= 0).all(), "the rows are out of order")
    check_range("recalls", arrays["recalls"], -1, rows - 1)
    require((np.diff(row, append=-1)[kind == CONTINUES] == 0).all(), "a decision continues into nothing")
    require((np.diff(arrays["population"], append=-1)[kind == CONTINUES] == 0).all(), "a life changes its population")
    require((kind < SEEN).sum() == result.metrics["decisions"], "the decisions are miscounted")
    require((arrays["recalls"][np.diff(row, prepend=-1) == 0] < 0).all(), "a row has two lives from earlier jobs")
    spec.check_actions(arrays["moves"])
    decided = {name: arrays[name][kind < SEEN] for name in ("action", "mask", "lesson", "row")}
    check_decisions(spec, decided, decided["row"] % len(spec.seats))
    require(not arrays["action"][kind == SEEN].any(), "an entry without a decision has an action")


def agrees(claim: Result, replay: Result) -> bool:
    """Whether a replay of the claimed moves saw the same, as far as two kinds of machine can be expected to."""
    claimed = _numbers_of(claim)
    seen = _numbers_of(replay)
    if {name: own.shape for name, own in claimed.items()} != {name: own.shape for name, own in seen.items()}:
        return False
    # An environment that shows the very same observations has not drifted, so its rewards can only round otherwise.
    has_drifted = _differing(claimed["observation"], seen["observation"], ROUNDING) > 0
    ties = _differing(claimed["moves"], seen["moves"], TOLERANCE)  # draws on the very border between two actions
    if ties > 1 + seen["moves"].size // 1000:
        return False
    for name in seen.keys() - {"moves"}:
        what = name.rpartition("/")[2]
        tolerance = ROUNDING if what in ("reward", "returns", "return") and not has_drifted else TOLERANCE
        if _differing(claimed[name], seen[name], tolerance) > ties * (what in ("action", "log_prob", "lesson")):
            return False
    return _plain_part(claim) == _plain_part(replay)


def _differing(claimed: np.ndarray, seen: np.ndarray, tolerance: float) -> int:
    if seen.dtype.kind != "f" or claimed.dtype != seen.dtype:
        return int(np.count_nonzero(claimed != seen))
    slack = tolerance * (np.abs(seen) + np.abs(seen).max(initial=0) / 10)
    return int(np.count_nonzero(~(np.abs(claimed.astype(np.float64) - seen) <= slack)))


def _numbers_of(result: Result) -> Arrays:
    """Those of its arrays, its counts and its carry."""
    counts = {name: value for name, value in result.metrics.items() if name not in ("scores", "games", "observed")}
    numbers = result.arrays | {f"counts/{name}": np.array(value) for name, value in counts.items()}
    for index, blob in enumerate(result.carry):
        numbers |= prefixed(f"carry {index}", blob.arrays())
        _without_floats(blob.meta, floats := list[float]())
        numbers[f"carry {index} floats"] = np.array(floats, np.float64)
    return numbers


def _plain_part(result: Result) -> Any:
    return result.metrics["scores"], result.metrics["games"], [_without_floats(blob.meta, []) for blob in result.carry]


def _without_floats(node: Any, floats: list[float]) -> Any:
    """Moves those to the list. It also leaves out a world's hashes of what it showed, which follow the last bits."""
    if isinstance(node, float):
        floats.append(node)
        return float
    if isinstance(node, dict):
        return {key: _without_floats(item, floats) for key, item in node.items()}
    if isinstance(node, list):
        return None if node[:1] == ["checks"] else [_without_floats(item, floats) for item in node]
    return node
