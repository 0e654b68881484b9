"""A review's dearest mistakes as text."""

from typing import Any

from scrimmage.reporting.review import words
from scrimmage.reporting.text import columns, one_line


def text(review: Any) -> str:
    parts = [one_line(words.summary(review))]
    for number, mistake in enumerate(review.mistakes[: words.DEAREST], 1):
        rows = [("", "option", "liked", "points", "shanten", "danger", "useful tiles")]
        for place, own in enumerate(mistake.options):
            mark = {mistake.played: "played", mistake.choice: "agent"}.get(own.action, "")
            useful = f"{sum(own.useful.values())}: {' '.join(own.useful)}" * bool(own.useful)
            figures = f"{own.preference:.0%}", f"{own.points:.1f}", f"{own.shanten}".replace("None", "-")
            rows += [(mark, words.named(own), *figures, f"{own.danger:.1%}", useful)] * bool(mark or place < 3)
        parts += [f"{number}. {words.headline(review, mistake)}", str(mistake.table), columns(rows)]
    return "\n\n".join(
        [*parts, *[own.table.KEY for own in review.mistakes[:1]], "For every decision, add --out review.html."]
    )
