"""The commands' results, as text for people."""

import json
import math
import textwrap
from collections.abc import Callable
from typing import Any

from scrimmage.core.formats import EXPLOITER
from scrimmage.reporting.text import amount, clock, columns, one_line


def score(best: dict[str, Any]) -> str:
    if best["against"] == EXPLOITER:
        return f"{amount(best['score'])}, which is minus its exact exploitability"
    if not best["episodes"]:
        return f"{amount(best['score'])} in the episodes that chose it, which flatter it (see scrimmage eval)"
    interval = "no interval" if best["low"] is None else f"95% interval {amount(best['low'])} to {amount(best['high'])}"
    against = f" against {one_line(best['against'].rpartition('/')[2])}" * bool(best["against"])
    return f"{amount(best['score'])}{against} over {best['episodes']:,} fresh episodes ({interval})"


def changes(found: list[str]) -> str:
    return one_line(f"the environment is not the one it was trained in: {'; '.join(found)}")


def cuts(capped: int, cap: int) -> str:
    return f"{capped:,} episodes were cut at the episode_cap of {cap:,} steps"


def run(run: Any) -> str:
    best = run.best and f"at {run.best['steps']:,} steps{', sampling' * run.best['samples']}: {score(run.best)}"
    return columns([
        ("run", one_line(run.path)),
        ("status", run.status + ", at its target" * run.reached_target + ", since it no longer improved" * run.stalled),
        ("steps", f"{run.steps:,} of {run.settings['steps']:,}, with {run.updates:,} updates"),
        ("time", f"{clock(run.seconds)} at {run.steps_per_second:,.0f} steps/s"),
        ("best", best or "none evaluated"),
        *[("accuracy", f"{run.accuracy or 0:.1%} on held-out episodes")] * (run.accuracy is not None),
        *[("cut", f"{cuts(run.capped, run.episode_cap)}; raise it to play them out")] * bool(run.capped),
        ("digest", run.digest or "none yet"),
        ("exact", "yes" if run.exact else f"no: {run.inexact}"),
        *[("changed", changes(run.changed))] * bool(run.changed),
    ])  # fmt: skip


def settings(run: Any) -> str:
    rows = [(f"  {key}", "auto" if value is None else json.dumps(value)) for key, value in run.settings.items()]
    history = (
        "; ".join([f"from round {own['round']}: steps={own['steps']} on {own['device']}", *own["differences"]])
        for own in run.history
    )
    packages = ["packages", columns([(f"  {name}", version) for name, version in run.packages.items()])]
    return "\n".join(
        ["settings", columns(rows), *packages * bool(run.packages), *(history if len(run.history) > 1 else ())]
    )


def evaluation(found: Any) -> str:
    def interval(score: Any) -> str:
        return (
            f"95% interval {amount(score.low)} to {amount(score.high)}" if math.isfinite(score.low) else "no interval"
        )

    what = "lifetime" if found.persistent else "return"
    lines = [
        f"mean {what} {amount(found.mean)} over {found.episodes:,} episodes ({interval(found)})"
        + ", sampling" * found.samples
    ]
    if found.average_rank:
        span = f"95% interval {found.rank_low:.3f} to {found.rank_high:.3f}" if math.isfinite(found.rank_low) else ""
        lines.append(f"average rank {found.average_rank:.3f} ({span or 'no interval'})")
    if found.against:
        lines.append(f"the opponent's is {amount(found.against.mean)} ({interval(found.against)})")
    totals = {"steps": found.length} | found.tallies
    lines.append("an episode has " + ", ".join(f"{n:,.1f} {name.replace('_', ' ')}" for name, n in totals.items()))
    if found.wins is not None:
        lines.append(f"{found.wins:,} wins, {found.draws:,} draws, {found.losses:,} losses")
    if found.capped:
        lines.append(cuts(found.capped, found.episode_cap))
    if found.changed:
        lines.append(changes(found.changed))
    return "\n".join(lines)


def exploitation(found: Any) -> str:
    if found.exact:
        gains = ", ".join(f"{one_line(seat)} {amount(gain)}" for seat, gain in found.gains.items())
        return (
            f"exploitability {amount(found.exploitability)}, exactly\nwhat a best response gains in each seat: {gains}"
        )
    ends = f"{amount(found.low)} to {amount(found.high)}"
    if found.low <= 0:
        return (
            f"No exploitability was shown: a response that trained for {found.steps:,} steps gains "
            f"{ends} (95% interval). That does not make the agent safe. With more steps it may gain more."
        )
    return (
        f"exploitability at least {amount(found.exploitability)} (95% interval {ends})\n"
        f"A response that trained for {found.steps:,} steps gains that, over {found.episodes:,} fresh episodes. "
        "With more steps it may gain more."
    )


def tournament(found: Any) -> str:
    order = sorted(range(len(found.agents)), key=lambda index: -found.ratings[index].rating)
    rows = [("", "agent", "Elo", "95% interval", *(f"v {place + 1}" for place in range(len(order))))]
    for place, index in enumerate(order, 1):
        rating = found.ratings[index]
        shares = (found.table[index][other] for other in order)
        rated = f"{rating.rating:+.0f}", f"{rating.low:+.0f} to {rating.high:+.0f}"
        rows.append((str(place), one_line(rating.agent), *rated, *("" if s is None else f"{s:.0%}" for s in shares)))
    lines = [columns(rows), f"Shares of the points, over {found.episodes:,} episodes for each pair."]
    if found.persistent:
        means = [
            (str(place), *("" if (m := found.means[i][j]) is None else f"{amount(m)}" for j in order))
            for place, i in enumerate(order, 1)
        ]
        lines += [columns([("", *rows[0][4:]), *means]), "Lifetimes, in a world that each pair shares."]
    return "\n".join(lines)


def checkup(found: Any) -> str:
    rows = [("env", found.env), ("valid", "yes" if found.valid else "no")]
    if found.steps_per_second:
        rows.append(("repeatable", "yes" if found.repeatable else "no"))
        rows.append(("speed", f"{found.steps_per_second:,.{1 if found.steps_per_second < 100 else 0}f} steps/s"))
    rows += [("agents", str(found.agents)), *(("", spaces) for spaces in found.spaces)] if found.agents else []
    rows += [("note", text) for text in found.notes]
    return columns([*rows, *(("problem", text) for text in found.problems), *(("advice", a) for a in found.advice)])


COMPARISON = (
    "IQM is the interquartile mean of the runs' scores. Improvement is the probability that a run beats one of the "
    "first row. The intervals are 95%, by bootstrap over the seeds."
)


def comparison_rows(found: Any) -> list[list[str]]:
    def cells(value: float | None, interval: Any, shown: Callable[[float], str], missing: str) -> list[str]:
        return [missing if value is None else shown(value), " to ".join(map(shown, interval or ()))]

    rows = [["Settings", "Seeds", "IQM", "Interval", "Improvement", "Interval"]]
    for row in found.rows:
        score = cells(row.iqm, row.interval, amount, "failed")
        chance = cells(row.improvement, row.improvement_interval, "{:.0%}".format, "")
        rows.append([one_line(row.name), str(len(row.scores)), *score, *chance])
    return rows


def comparison(found: Any) -> str:
    return "\n".join([columns(comparison_rows(found)), textwrap.fill(COMPARISON, 100), *found.notes])


def trial_rows(found: Any) -> list[list[str]]:
    """The farthest and best come first."""
    rows = [["Trial", *map(one_line, found.trials[0].settings), "At a ninth", "At a third", "At the end"]]
    for trial in sorted(found.trials, key=lambda own: own.rank, reverse=True):
        scores = ["failed" if own is None else f"{amount(own)}" for own in trial.scores]
        values = (one_line(str(own)) for own in trial.settings.values())
        rows.append([str(trial.number), *values, *scores, *[""] * (3 - len(scores))])
    return rows


def importance(found: Any) -> str:
    shares = ", ".join(f"{one_line(name)} {share:.0%}" for name, share in found.importance.items())
    return f"What mattered: {shares}." if shares else "These trials do not tell which settings mattered."


def tuning(found: Any) -> str:
    trials = columns(trial_rows(found)[:11])
    ending = f"The winner's recipe is {one_line(found.recipe)}."
    return "\n\n".join([f"{trials}\n{importance(found)}", comparison(found.confirmation), ending])


def written(found: Any) -> str:
    return "\n".join([f"Wrote {one_line(found.path)} ({found.bytes / 1000:,.0f} kB).", *found.notes])


def recorded(found: Any) -> str:
    lives = f", as {found.lives:,} lives" * (found.lives != found.episodes)
    return (
        f"Wrote {found.episodes:,} episodes to {one_line(found.path)}{lives}. "
        f"They have {found.steps:,} steps, and a mean return of {amount(found.mean)}."
    )


def game(found: Any) -> str:
    if found.result == "abandoned":
        return "You left the game."
    verdict = {"win": "You win", "loss": "You lose", "draw": "A draw"}[found.result]
    return f"{verdict}: {found.own_return:g} to {found.agent_return:g}."


def reproduction(found: Any) -> str:
    if found.identical:
        return f"identical over {found.rounds:,} rounds: {found.digest}"
    return f"round {found.first_difference} differs: the run has {found.recorded}, but redoing it gave {found.digest}"


def contribution(found: Any) -> str:
    traffic = f"{found.megabytes_sent:,.1f} MB sent, {found.megabytes_fetched:,.1f} MB fetched"
    return f"contributed {found.jobs:,} jobs and {clock(found.seconds)} of work; {traffic}"
