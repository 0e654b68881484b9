"""Gathering what a report on some runs shows."""

import os
import pkgutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from scrimmage.api import outputs, trials
from scrimmage.api.comparing import Comparison, Row, compare, have_one_judge, stored_score
from scrimmage.api.outputs import Written
from scrimmage.api.players import open_context
from scrimmage.api.runs import describe
from scrimmage.api.watching import shoot
from scrimmage.core.checks import reading
from scrimmage.core.errors import InputError, require_extra
from scrimmage.core.formats import RECORD
from scrimmage.engine.folder import RunFolder
from scrimmage.evaluation.ratings import against_one
from scrimmage.recipes import agents, code, commands, sharing
from scrimmage.recipes.catalogue import STUDIES
from scrimmage.reporting.report import curves
from scrimmage.reporting.report.sections import Group, Report, Shown
from scrimmage.reporting.text import shell_line

MOST_RUNS = 1000
MOST_FILMS, FILM_BYTES, FILM_FRAMES, FILM_SIDE = 4, 600_000, 150, 320  # the bytes are for all films together


def report(
    *runs: str | os.PathLike[str],
    out: str | os.PathLike[str],
    pictures: bool = True,
    force: bool = False,
    allow_env: bool = False,
) -> Written:
    """Writes one HTML file on some runs, which may be in progress. A folder of runs stands for all of them.

    With `pictures`, it makes the environment, to film the best agents.
    """
    path = outputs.destination(out, force, ".html", ".htm")
    require_extra("report", "report", "plotly")
    if odd := [run for run in runs if not isinstance(run, str | os.PathLike)]:
        raise InputError(f"report takes each run as an argument of its own, but was given {odd[0]!r:.80}.")
    paths = list(dict.fromkeys(found for run in runs for found in _runs_in(RunFolder(run))))
    search = trials.stored_in(RunFolder(runs[0]).path) if len(runs) == 1 else None
    if tuning := search and search.found and trials.as_shared(search.found):  # whose trials have a table of their own
        paths = [own for own in paths if own.parent.name in [row.name for row in tuning.confirmation.rows]]
    if not 1 <= len(paths) <= MOST_RUNS:
        raise InputError(f"A report takes 1 to {MOST_RUNS:,} runs, but there are {len(paths):,}.")
    alike: dict[tuple[tuple[str, str], ...], list[Shown]] = {}
    for shown in map(_read, paths, _names(paths)):
        settings = commands.flattened(shown.run.settings).items()
        key = tuple(sorted((name, commands.typed(name, value)) for name, value in settings if name != "seed"))
        alike.setdefault(key, []).append(shown)
    tables = [dict(key) for key in alike]
    names = dict.fromkeys(name for table in tables for name in table)
    differing = [name for name in names if len({table.get(name) for table in tables}) > 1]
    groups: list[Group] = []
    notes = []
    for table, members in zip(tables, alike.values(), strict=True):
        settings_shown, withheld = sharing.shared(members[0].run.settings)
        public = commands.flattened(settings_shown)
        own = {
            name: commands.typed(name, public[name]) if name in public else "(withheld)" * (name in table)
            for name in differing
        }
        by_settings = " ".join(f"{name}={value}" for name, value in own.items())
        name = members[0].name if len(members) == 1 else by_settings if 0 < len(own) <= 3 else f"like {members[0].name}"
        room = FILM_BYTES // min(len(alike), MOST_FILMS)
        film = _film(members[0], room, allow_env) if pictures and len(groups) < MOST_FILMS else ""
        drawn = _pictures(members[0], allow_env) if isinstance(film, bytes) else []
        if film and isinstance(film, str):
            notes.append(f"{name}: {film}")
            if withheld or sharing.is_private(film):  # the reason may quote a path or a credential
                film = "No picture. The command that wrote this page said why."
        groups.append(Group(name, own, members, film, drawn))
    return outputs.write(path, Report(groups, _comparison(groups), tuning).html(), notes)


def _runs_in(folder: RunFolder) -> Iterator[Path]:
    """Those in a folder come oldest first, which keeps a sweep's order."""
    inside = [] if folder.holds_run() else [*folder.path.glob(f"*/{RECORD}"), *folder.path.glob(f"*/*/{RECORD}")]
    if not inside:
        folder.record()
        yield folder.path
    yield from (path.parent for path in sorted(inside, key=lambda path: (path.stat().st_mtime_ns, path)))


def _names(paths: list[Path]) -> list[str]:
    """The last folders of each run's path, as far back as a sweep's go. Those before them may name a home."""
    depth = min(max(len(own.parts) for own in paths) - len(Path(os.path.commonpath(paths)).parts), 2) or 1
    names = []
    seen = Counter[str]()
    for path in paths:
        withheld = [name.lower() for name in sharing.shared(RunFolder(path).record().settings)[1]]
        folders = (folder for folder in [*path.parents[: depth - 1], path] if folder == path or folder != Path.home())
        name = "/".join("withheld" if any(key in own.name for key in withheld) else own.name for own in folders)
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _read(path: Path, name: str) -> Shown:
    folder = RunFolder(path)
    record = folder.record()
    state, summary = folder.checkpoints.peek() or ({}, {})
    with reading(f"The state of {path}"):
        league = _league(state) if state and record.settings.get("opponent") == "league" else np.empty((0, 4))
    settings, withheld = sharing.shared(record.current_settings())
    lines = [f"# {name!r}" if not name.isprintable() else f"# {name}", commands.command(settings, withheld)]
    if withheld:
        lines.append("# In place of VALUE, put the credential or the path that this page leaves out.")
    if any(name.startswith(code.IN_MEMORY) for name in code.named_in(record.settings)):
        lines.append("# What is named callable: was passed from Python. Name its file, or pass it again.")
    if len(record.history) > 1 or record.settings.get("schedule") == "async":
        lines.append("# The run was changed on the way, or asynchronous, so only this gives the very same weights:")
        lines.append(shell_line("scrimmage", "reproduce", name))
    return Shown(name, describe(folder, summary), summary, league, curves.read(path), lines)


def _league(state: dict[str, Any]) -> np.ndarray:
    members = state["loop"]["course"]["algorithm"]["opponents"]["members"]
    played = [(own["steps"], own["games"] - own["points"], own["games"]) for own in members if own["games"]]
    steps, points, games = curves.thinned(np.array(played, float).reshape(-1, 3), curves.MOST_POINTS).T
    return np.column_stack([steps, *against_one(points, games)])


def _film(shown: Shown, room: int, allow_env: bool) -> bytes | str:
    try:
        film = shoot([agents.find(shown.run, allow_env)], {}, 1, FILM_FRAMES, FILM_SIDE)
    except Exception as error:  # the rest of the report is worth having, whatever an environment does
        return f"No picture. {error}"
    from scrimmage.reporting.film import gif

    count = len(film.frames)
    while len(data := gif(film.frames[:count], film.seconds[:count])) > room and count > 1:
        count = max(min(count * room // len(data), count - 1), 1)
    return data


def _pictures(shown: Shown, allow_env: bool) -> list[bytes]:
    if not (study := STUDIES.get(shown.run.settings["env"])):
        return []
    with open_context([agent := agents.find(shown.run, allow_env)], {}) as (context, settings):
        return list(pkgutil.resolve_name(study)(context, settings, agent.blob).pictures.values())


def _has_two_versions(groups: list[Group]) -> bool:
    """Whether one file of an environment was not the same for all runs."""
    files = {
        item
        for group in groups
        for shown in group.runs
        for item in RunFolder(shown.run).record().environment.files.items()
    }
    return len(files) > len(dict(files))


def _comparison(groups: list[Group]) -> Comparison | None:
    """Only where sweeps have scored every run alike."""
    scores = [[stored_score(shown.run) for shown in group.runs] for group in groups]
    episodes = {score and score.episodes for own in scores for score in own}
    if (
        None in episodes
        or len(episodes) > 1
        or _has_two_versions(groups)
        or not have_one_judge([own.runs[0].run.settings for own in groups])
    ):
        return None
    means = ([score.mean if score else None for score in own] for own in scores)
    return compare([Row(group.name, group.settings, own) for group, own in zip(groups, means, strict=True)])
