"""A review's sentences, which its text and its page share."""

from typing import Any

DEAREST = 5


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def summary(review: Any) -> str:
    if not review.decisions:
        return f"{review.player} had no choice to make."
    games = f" in {counted(len(review.games), 'game')}" * (len(review.games) > 1)
    text = (
        f"The agent agrees with {review.agreement:.0%} of {review.player}'s {len(review.decisions):,} decisions{games}."
    )
    text += f" It counts {counted(len(review.mistakes), 'mistake')}, at a cost of {review.cost:.1f} rank points."
    return text + left_out(review)


def left_out(found: Any) -> str:
    skipped = f" Skipped: {counted(found.skipped, 'bad game')}." * bool(found.skipped)
    return skipped + f" Passed over: {counted(found.passed_over, 'other file')}." * bool(found.passed_over)


def named(option: Any) -> str:
    """Such as "chi with 3m 4m, then 9p"."""
    verb = option.action.split(" (")[0]
    laid = f" with {' '.join(option.shows)}" * (verb in ("chi", "pon"))
    return verb + laid + f", then {option.then}" * bool(option.then)


def headline(review: Any, mistake: Any) -> str:
    options = {own.action: own for own in mistake.options}
    played = named(options[mistake.played]).partition(", then")[0]  # what followed is a decision of its own
    where = f"Game {mistake.game + 1}, " * (len(review.games) > 1) + f"{mistake.hand}, turn {mistake.turn}"
    return f"{where}: {played} costs {mistake.cost:.1f}. Better: {named(options[mistake.choice])}"
