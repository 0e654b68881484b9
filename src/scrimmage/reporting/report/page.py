"""The page. All text goes through `tag`, which escapes whatever is not already `Markup`."""

import base64
import gzip
import hashlib
import html
import json
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any

COLOURS = ("#3b82f6", "#f97316", "#10b981", "#e11d74", "#a06cf5", "#c99a06", "#06aed4", "#8a8f98")
DASHES = ("solid", "dash", "dot")


class Markup(str):
    pass


def tag(name: str, /, *content: object, **attributes: object) -> Markup:
    pairs = "".join(f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(v))}"' for key, v in attributes.items())
    inside = "".join(part if isinstance(part, Markup) else html.escape(str(part)) for part in content)
    return Markup(f"<{name}{pairs}>" + ("" if name in ("img", "meta", "link") else f"{inside}</{name}>"))


def table(heads: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    whole = tag("table", tag("thead", tag("tr", *(tag("th", head) for head in heads))), tag("tbody", *body))
    return tag("div", whole, class_="scrolls", tabindex=0)


def share(part: float, whole: float) -> Markup:
    fraction = part / whole if whole else 0
    return tag("span", tag("meter", value=f"{fraction:.3f}"), f" {fraction:.0%}", class_="share")


def line_style(index: int) -> dict[str, str]:
    return {"color": COLOURS[index % len(COLOURS)], "dash": DASHES[index // len(COLOURS) % len(DASHES)]}


def swatch(index: int, name: str) -> Markup:
    colour, dash = line_style(index).values()
    border = {"dash": "dashed", "dot": "dotted"}.get(dash, dash)
    return tag("span", tag("i", style=f"border-top: 3px {border} {colour}"), name, class_="key")


def picture(data: bytes, caption: object) -> Markup:
    kind, shows = ("gif", "The agent playing") if data.startswith(b"GIF") else ("png", "A map of the agent's play")
    image = tag("img", src=f"data:image/{kind};base64,{base64.b64encode(data).decode()}", alt=shows)
    return tag("figure", image, tag("figcaption", caption))


def data_tag(name: str, data: Any) -> Markup:
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return tag("script", Markup(text), type="application/json", id=name)


def document(title: str, style: str, body: Iterable[Markup], data: Iterable[Markup], scripts: Sequence[str]) -> bytes:
    """The browser is told to run these scripts only, and to fetch nothing. The last is the page's own."""
    hashes = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in scripts)
    policy = "default-src 'none'; img-src data: blob:; style-src 'unsafe-inline'; script-src "
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy + " ".join(f"'sha256-{h}'" for h in hashes)),
        tag("link", rel="icon", href="data:,"),
        tag("title", title),
        tag("style", Markup(style)),
    )
    main = tag("main", tag("h1", title), *body)
    whole = tag("html", head, tag("body", main, *data, tag("script", Markup(scripts[-1]))), lang="en")
    return f"<!doctype html>\n{whole}\n".encode("utf-8", "replace")


def page(title: str, body: Iterable[Markup], charts: Any) -> bytes:
    from plotly.offline import get_plotlyjs

    library = get_plotlyjs()
    own = resources.files(__package__)
    script, style = (own.joinpath(name).read_text("utf-8") for name in ("report.js", "report.css"))
    packed = base64.b64encode(gzip.compress(library.encode(), mtime=0)).decode()  # to under half its size
    data = data_tag("charts", charts), tag("script", Markup(packed), type="application/gzip", id="plotly")
    return document(title, style, body, data, [library, script])
