"""The manual's quick commands run as they are written, its long ones parse, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import reference
from support import TESTS, cli

from scrimmage.api.planning import plan_of
from scrimmage.cli import parser
from scrimmage.cli.words import settings_in
from scrimmage.core.typed import merge
from scrimmage.recipes.catalogue import ALGORITHMS

ROOT = TESTS.parent
PAGES = {
    path.relative_to(ROOT).as_posix().removeprefix("docs/").removesuffix(".md"): path
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
TEMPLATE = ["Usage", "Settings", "Metrics", "Differences from the published method"]


def blocks(page):
    return re.findall(r"^```(sh|sh long|python)\n(.*?)^```", PAGES[page].read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
@pytest.mark.slow
def test_a_pages_commands_work(page):
    """A block of Python that begins with a file's name, such as `# game.py`, is saved as that file."""
    for name in ("examples", "tools"):
        Path(name).symlink_to(ROOT / name)
    for kind, text in blocks(page):
        if kind == "python" and (named := re.match(r"# (\w+\.py)\n", text)):
            Path(named[1]).write_text(text)
            continue
        if kind == "python" and any(Path().glob("*.py")):  # which it may import, as other tests do their own
            subprocess.run([sys.executable, "-c", text], check=True)
            continue
        if kind == "python":
            exec(text, {"__name__": "__main__"})
            continue
        for line in filter(str.strip, text.replace("\\\n", "").splitlines()):
            program, *words = shlex.split(line.removeprefix("SCRIMMAGE_TOKEN=..."), comments=True)
            if kind == "sh long":
                if (arguments := parser.parse(words)).command == "train":
                    plan_of(arguments.subject, merge(settings_in(arguments.settings)))
            elif program == "scrimmage":
                cli(*words)
            elif program == "python":
                subprocess.run([sys.executable, *words], check=True, capture_output=True)
            else:
                assert program == "make" and f"\n{words[0]}:" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("page", [*ALGORITHMS, "classic", "atari", "maze", "survival", "mahjong"])
def test_algorithms_and_games_share_one_template(page):
    assert re.findall(r"^## (.*)", PAGES[page].read_text(), re.MULTILINE) == TEMPLATE
    assert "](results/" in PAGES[page].read_text()


def test_the_python_reference_is_up_to_date():
    assert PAGES["python"].read_text("utf-8") == reference.page(), "Run python tools/reference.py"
    assert not re.search(r"scrimmage\.\w+\.\w+\.", reference.page())  # a private module's path


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES.values():
        for link in re.findall(r'(?:]\(|src=")(?!https:)([^)"]+)', page.read_text()):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), (page.name, link)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings], link
    readme = PAGES["README"].read_text()
    listed = {name for name, page in PAGES.items() if f"]({page.relative_to(ROOT).as_posix()})" in readme}
    assert listed == PAGES.keys() - {"README"}
