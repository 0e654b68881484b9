"""The report, in a real browser."""

import json
import shlex
import signal
from pathlib import Path

import pytest
import tiny
from support import cli, cli_json, rows, start, train, wait_for_rows

import scrimmage
from scrimmage import InputError
from scrimmage.engine.folder import RunFolder

MARKUP = "<img src=x onerror=alert(1)><b>&amp;$x$%{y}\"'<!--<script>"
CHARTS = "[...document.querySelectorAll('.chart')]"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    scrimmage.sweep(
        "cartpole",
        {"gamma": [0.5, 0.99]},
        steps=20_000,
        eval_every=5000,
        seeds=3,
        episodes=5,
        out=folder / "runs",
        quiet=True,
    )
    return scrimmage.report(folder / "runs", out=folder / "report.html")


@pytest.mark.slow
def test_charts_are_drawn_with_bands_and_answer_to_the_mouse(visit, swept):
    page = visit(swept)
    lengths = page.evaluate(f"{CHARTS}.map(chart => chart.querySelector('.js-line').getTotalLength())")
    assert len(lengths) > 10
    assert min(lengths) > 100
    assert page.locator("#chart-0 .js-fill").count() == 2
    text = page.inner_text("main")
    for part in (
        "gamma=0.5 (3 seeds)",
        "Losses",
        "loss/value",
        "Too few seeds",
        "Waiting for play jobs",
        "the learner",
    ):
        assert part in text
    assert page.locator("h2:text('Settings that differ') + div th").all_inner_texts() == ["Runs like", "gamma"]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [320, 320]

    runs = [rows(path) for path in Path(swept).parent.glob("runs/gamma=0.99/*")]
    low, high, mean = page.evaluate("document.getElementById('chart-0').data.slice(3).map(trace => trace.y[0])")
    firsts = [run[0]["train/return"] for run in runs]
    assert [low, high, mean] == pytest.approx([min(firsts), max(firsts), sum(firsts) / 3], rel=1e-3)

    def span():
        return page.evaluate("(([a, b]) => b - a)(document.getElementById('chart-0').layout.xaxis.range)")

    page.locator("#chart-0").scroll_into_view_if_needed()
    box, whole = page.locator("#chart-0").bounding_box(), span()
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.wait_for_selector("#chart-0 .hoverlayer :text('gamma=0.99')")
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 100, steps=4)
    page.mouse.up()
    page.wait_for_timeout(300)
    assert span() < whole / 3
    page.click("text=By time")
    page.wait_for_selector("body[data-drawn=seconds]")
    assert span() < 100 < whole


@pytest.mark.slow
def test_it_is_readable_on_a_narrow_screen_in_dark_mode(visit, swept):
    page = visit(swept, viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert all(
        280 <= width <= 360 for width in page.evaluate(f"{CHARTS}.map(chart => chart.querySelector('svg').clientWidth)")
    )

    def brightness(selector, name):
        colour = page.evaluate(f"getComputedStyle(document.querySelector({selector!r})).{name}")
        return sum(map(int, colour[4:-1].split(","))) / 3

    assert brightness("body", "backgroundColor") < 40
    assert min(brightness("td", "color"), brightness("p", "color"), brightness(".xtick text", "fill")) > 160


@pytest.mark.slow
def test_markup_in_names_stays_text_and_a_league_is_rated(visit):
    league = {"env": "builtin:connect4", "opponent": "league", "envs": 32, "horizon": 20, "eval_every": 0}
    run = train(**league, steps=6000, out=f"runs/{MARKUP}")
    train(env=lambda name: tiny.Cue(), env_args={"name": f"</script>{MARKUP}"}, steps=1, out="runs/other")
    checkpoints = RunFolder(run).checkpoints
    state, summary = checkpoints.load()
    checkpoints.save(
        state,
        summary | {"workers": {f"worker {MARKUP}": [1, 2, 3]}, "latest": state["loop"]["course"]["algorithm"]["agent"]},
    )
    page = visit(scrimmage.report("runs", out="report.html"))
    text = page.inner_text("main")
    for part in (f"worker {MARKUP}", f"</script>{MARKUP}", "League ratings", "cannot be drawn"):
        assert part in text
    assert page.locator("main b, main script, img[src=x]").count() == 0
    assert page.evaluate(f"{CHARTS}.at(-1).data[2].x.length") >= 3
    page.hover("#chart-0", position={"x": 150, "y": 100})
    assert page.wait_for_selector("#chart-0 .hoverlayer .legendtext").text_content().startswith(MARKUP[:39])


def test_markup_in_a_runs_name_stays_text_in_the_terminal():
    name = "\x1b[2J[red]a\nb"
    for words in (("train", "cartpole", "steps=1", "--out", name), ("report", name, "--out", f"{name}.html")):
        done = cli(*words)
        assert "\x1b" not in done.stdout + done.stderr
        assert r"\x1b[2J[red]a\nb" in done.stdout


@pytest.mark.slow
def test_the_command_in_it_trains_the_same_agent(visit):
    settings = {"inputs": ["*", "0-0@1 within 2"], "frames": 2, "hidden": [], "success_reward": -0.5, "dueling": False}
    arguments = {"desc": ["SF", "FG"], "is_slippery": False, "map_name": None}
    run = train("dqn", settings, env="FrozenLake-v1", env_args=arguments, steps=1200, eval_episodes=1)
    program, *words = shlex.split(visit(scrimmage.report(run, out="a.html", pictures=False)).inner_text("pre"), True)
    assert (program, cli_json(*words, "--out", "again", "--workers", 0)["digest"]) == ("scrimmage", run.digest)


@pytest.mark.slow
def test_a_run_in_progress_and_each_workers_share():
    process = start("train", "cartpole", "steps=1e9", "--out", "run", "--workers", 2, "--checkpoint-every", 0)
    wait_for_rows("run", 20)
    with Path("run/metrics.jsonl").open("a") as file:
        process.send_signal(signal.SIGSTOP)
        file.write('{"steps": 12')
    page = Path(scrimmage.report("run", out="a.html", pictures=False)).read_text()
    assert "<td>unfinished</td>" in page
    assert "<td>local " in page
    summary = RunFolder("run").checkpoints.read(dict)
    assert sum(steps for _, steps, _ in summary["workers"].values()) == summary["steps"] > 0


@pytest.mark.slow
def test_a_million_rounds_stay_under_5_mb_with_their_rare_evaluations():
    run = train("cartpole", steps=2048)
    first = {name: value for name, value in rows(run)[0].items() if name.startswith(("loss/", "train/return"))}
    tail = json.dumps({name: round(value, 3) for name, value in first.items()})[1:]
    with Path(run, "metrics.jsonl").open("w") as file:
        for step in range(1_000_000):
            rare = f'"eval/return":{step},"eval/steps":{step},' if step % 100_000 == 7 else ""
            file.write(f'{{"steps":{step},"time/seconds":{step},{rare}{tail}\n')
    written = scrimmage.report(run, out="a.html")
    Path(run, "metrics.jsonl").unlink()
    assert written.bytes < 5e6
    charts = json.loads(Path(written).read_text().partition('id="charts">')[2].partition("</script>")[0])["charts"]
    training, evaluation = (chart["series"][0]["steps"]["x"] for chart in charts[:2])
    assert training[0] < 5000 < 995_000 < training[-1]
    assert evaluation == list(range(7, 1_000_000, 100_000))


def test_bad_reports():
    with pytest.raises(InputError, match="no run in"):
        scrimmage.report(".", out="a.html")
    with pytest.raises(InputError, match="must end in"):
        scrimmage.report(".", out="a")
