"""What earlier formats stored, in today's form. Nothing else knows of them."""

from pathlib import PurePath
from typing import Any

from scrimmage.core.protocols import State

SCALED_VALUES = "ppo", "mcq"  # whose agents format 1 stored without the units of their values
_UNSCORED = {"low": None, "high": None, "episodes": 0, "samples": False, "units": None}

_FORMER: dict[str, dict[str, Any]] = {
    "ppo": {"entropy": 0.01},
    "dqn": {"explore_hold": 64, "layer_norm": False, "n_step": 3},
}


def added_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Those that format 1 did not have, with the values that it worked by."""
    return {"keep_normalizers": True} | ({"mixing": 0.0} if settings.get("algorithm") == "ppo" else {})


def former_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """Those of a run's settings that were defaults in format 1, and are no longer."""
    former = _FORMER.get(settings["algorithm"], {})
    return {name: value for name, value in former.items() if settings.get(name, value) == value}


def record(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew its code only by a part of the hash of each file that a setting names."""
    for change in stored["history"]:
        change["machine"].setdefault("arithmetic", "1")
    if stored["format"] > 1:
        return stored
    places = {}
    files = {}
    for change in stored["history"]:
        for key in [key for key in change["machine"] if key.endswith(" code")]:
            name = stored["settings"][key.removesuffix(" code")]
            hash = change["machine"].pop(key)
            if (file := name.rpartition(":")[0]).endswith(".py"):
                places[name] = str(PurePath(file).parent)
                files[file] = hash[:12]
    return stored | {
        "settings": added_settings(stored["settings"]) | stored["settings"],
        "environment": {"places": places, "files": files},
        "first_format": 1,
    }


def summary(stored: dict[str, Any], format: int) -> dict[str, Any]:
    if format > 1:
        return stored
    added = {
        "samples": False,
        "units": None,
        "reached": False,
        "stalled": False,
        "accuracy": None,
        "capped": 0,
        "episode_cap": 0,
        "on_trust": 0,
        "settings": None,
    }
    return stored | added | {"best": _best(stored["best"])}


def state(stored: State, format: int) -> State:
    if format > 1:
        return stored
    stored["findings"]["trace"] = []
    stored["loop"]["on_trust"] = 0
    evaluator = stored["loop"]["course"]["referee"]
    evaluator.update(units=None, samples=None, returns=[], tries=0, past_target=False, capped=0, stale=False)
    evaluator["best"] = best = _best(evaluator["best"])
    for job in stored["loop"]["schedule"]["pending"]:
        if job["kind"] == "evaluate":
            job["arguments"]["since"] = job["arguments"]["steps"] // 10
            job["inputs"].pop("champion", None)
            if best:
                job["arguments"] |= {"best": {"mean": best["score"], "samples": False}, "stale": True}
                job["inputs"]["best"] = best["agent"]
    return stored


def _best(stored: dict[str, Any] | None) -> dict[str, Any] | None:
    """Format 1's score is the one that chose the agent."""
    return stored and stored | _UNSCORED | {"chosen_by": stored["score"]}
