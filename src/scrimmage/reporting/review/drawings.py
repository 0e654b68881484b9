"""The tiles as SVG symbols, 36 by 48. Characters are strokes, so that they need no font."""

from collections.abc import Sequence

from scrimmage.reporting.report.page import Markup, tag

INK, RED, GREEN, BLUE = "#1c2433", "#c81e2b", "#17753a", "#1d4f9c"
_NUMERALS = (
    "M11 14H29",
    "M14 9H26M11 18H29",
    "M13 8H27M15 13.5H25M11 19H29",
    "M11 9H29V19H11ZM17.5 9Q17.5 14 14 16M22.5 9V15H26",
    "M13 7H27M19 7L16 20M13 13H25L24 20M10 20H30",
    "M20 6V10M11 11H29M17 14L13 20M23 14L27 20",
    "M11 14L29 11M18 6V18Q18 20 21 20H28",
    "M17 8Q17 16 11 20M22 7Q23 16 29 20",
    "M12 11H23V18Q23 20 26 20H29V17M18 6Q18 16 11 20",
)
_MYRIAD = "M10 27H28M15 24.5V29M23 24.5V29M13 30.5H25V36H13ZM13 33.2H25M19 30.5V41.5M11 44V38.5H27V44H24.5M15 42L23 41"
_HONOURS = {
    "E": ("M8 15H28M11 20H25V31H11ZM11 25.5H25M18 9V43M17 31Q14 38 7 41M19 31Q22 38 29 41", INK),
    "S": ("M8 14H28M18 9V20M9 42V20H27V42H24M14.5 23L16 27M21.5 23L20 27M13 28.5H23M12.5 34H23.5M18 28.5V41", INK),
    "W": ("M7 14H29M9 22H27V40H9ZM15 14V26Q15 31 11 33M21 14V32H27", INK),
    "N": ("M14 11V41M7 22H14M6 37L14 33M21 10V38Q21 41 24 41H29V36M28 18L21 24", INK),
    "P": ("M9 11H27V39H9Z", "#9db7dd"),
    "F": (
        "M9 11H16Q13 19 6 23M9 15L12 18M19 9Q23 18 30 22M25 10L22 13M28 14L25 17M9 25H15V30H10V34H15V41H12"
        "M20 24V28L18 30M20 24H25V29H29M19 33H27Q24 39 18 42M20 35Q24 40 29 42",
        GREEN,
    ),
    "C": ("M8 18H28V30H8ZM18 8V42", RED),
}
_CORNERS = (11, 16), (25, 16), (11, 36), (25, 36)
_GRID = tuple((x, y) for y in (15, 27, 39) for x in (9, 18, 27))
# For each number: its pips' size and places.
_Pips = tuple[tuple[float, Sequence[tuple[float, float]]], ...]
_COINS: _Pips = (
    (11, [(18, 26)]),
    (6.5, [(19, 16), (19, 34)]),
    (5.2, [(26, 13), (18, 25), (10, 37)]),
    (5.5, _CORNERS),
    (4.8, [*_CORNERS, (18, 26)]),
    (4.5, [(x, y) for y in (14, 29, 39) for x in (13, 24)]),
    (3.9, [(27, 9), (19, 13), (11, 17), *((x, y) for y in (30, 39) for x in (13, 23))]),
    (4.1, [(x, y) for y in (11, 21, 31, 41) for x in (14, 25)]),
    (4, _GRID),
)
_CANES: _Pips = (
    (30, [(18, 26)]),
    (15, [(18, 15), (18, 35)]),
    (15, [(18, 15), *_CORNERS[2:]]),
    (14, [(x, y + 1) for x, y in _CORNERS]),
    (14, [(x, y + 1) for x, y in (*((9, 17), (27, 17), (9, 35), (27, 35)), (18, 26))]),
    (14, [(x, y) for y in (18, 36) for x in (9, 18, 27)]),
    (9.5, [_GRID[1], *_GRID[3:]]),
    (14, [(x, y) for y in (18, 36) for x in (7.5, 14.5, 21.5, 28.5)]),
    (9.5, _GRID),
)


def _strokes(path: str, colour: str, width: float) -> Markup:
    return tag("path", d=path, fill="none", stroke=colour, stroke_width=width)


def _face(name: str) -> list[Markup]:
    if name in _HONOURS:
        return [_strokes(*_HONOURS[name], 2.3)]
    number = int(name[0]) - 1
    colour = RED if name.endswith("r") else {"m": INK, "p": BLUE, "s": GREEN}[name[1]]
    if name[1] == "m":
        return [_strokes(_NUMERALS[number], colour, 2), _strokes(_MYRIAD, RED, 1.3)]
    if name[1] == "p":
        size, places = _COINS[number]
        rings = (1, colour), (0.62, "#fff"), (0.36, colour)
        return [tag("circle", cx=x, cy=y, r=f"{size * share:.1f}", fill=own) for x, y in places for share, own in rings]
    size, places = _CANES[number]
    canes = "".join(f"M{x} {y - size / 2 + 1}v{size - 2}" for x, y in places)
    joints = "".join(f"M{x - 1.6} {y + own * size / 6}h3.2" for x, y in places for own in (-1, 1))
    return [_strokes(canes, colour, 4 if number else 7), _strokes(joints, "#fff", 0.8)]


def symbols() -> Markup:
    """A tile's has the id t and its name. Numbers and winds also have a small index."""
    names = [*(f"{number}{suit}" for suit in "mps" for number in range(1, 10)), "5mr", "5pr", "5sr", *_HONOURS]
    found = []
    for name in [*names, "back"]:
        fill = "#d99a3d" if name == "back" else "#ffdcd6" if name.endswith("r") else "#fffdf6"
        parts = [tag("rect", x=0.5, y=0.5, width=35, height=47, rx=4, fill=fill, stroke="#7b7667")]
        parts += [] if name == "back" else _face(name)
        parts += [tag("text", name[0], x=2.5, y=9.5, font_size=9, fill=RED)] * (name[0] not in "PFCb")
        found.append(tag("symbol", *parts, id=f"t{name}", viewBox="0 0 36 48", stroke_linecap="round"))
    return tag("svg", *found, class_="symbols", aria_hidden="true")
