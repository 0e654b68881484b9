"""`maze solve` as users run it, with every plan put to the independent checker."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from check_plan import check, check_moves, read_plan
from PIL import Image
from support import cli, cli_json, train
from test_maze import world_of

import scrimmage
from scrimmage.core import shards
from scrimmage.games.maze import lacam, maps, refinement, timetable
from scrimmage.games.maze.routes import SHORTEST, Routes

OUTSIDE = Path(__file__).parents[2] / "shared" / "data" / "movingai"
FILES = "--out", "plan.txt", "--goals-out", "goals.json"
ROWS = ["..T....", "..@.G..", "OWT..S."]  # two regions


def write_map(rows, name="a.map"):
    Path(name).write_text(f"type octile\nheight {len(rows)}\nwidth {len(rows[0])}\nmap\n" + "\n".join(rows) + "\n")


def write_scenario(rows, *tasks):
    lines = ["\t".join(map(str, [0, "maps/a b.map", len(rows[0]), len(rows), *task, 1.5])) for task in tasks]
    Path("a.scen").write_text("\n".join(["version 1", *lines]) + "\n")


def write_generated(kind="rooms", size=20):
    write_map(["".join(row) for row in np.where(maps.KINDS[kind](np.random.default_rng(7), size, 0.2, 4), "@", ".")])


def solve(map="a.map", **options):
    options = options if "lifelong" in options else {"iterations": 0} | options
    found = scrimmage.maze.solve(map, out="plan.txt", goals_out="goals.json", **options)
    recount = check(map, "plan.txt", "goals.json", options.get("diagonal", False))
    names = ["throughput"] if "lifelong" in options else ["makespan", "sum_of_costs", "sum_of_loss"]
    assert [getattr(found, name) for name in names] == [recount[name] for name in names]
    return found


def test_two_agents_swap_ends_through_a_niche():
    write_map(rows := ["@.@", "...", "@@@"])
    write_scenario(rows, (0, 1, 2, 1), (2, 1, 0, 1))
    found = cli_json("maze", "solve", "a.map", "--scen", "a.scen", "--agents", 2, *FILES)
    assert found["solved"] and found["sum_of_costs"] == check("a.map", "plan.txt", "goals.json")["sum_of_costs"]
    lines = Path("plan.txt").read_text().splitlines()
    assert (lines[0], lines[-1]) == ("0:(0,1),(2,1),", f"{found['makespan']}:(2,1),(0,1),")
    assert solve(scen="a.scen", agents=2, agent="bot:pibt").solved


def test_no_plan_is_said_so_and_writes_nothing():
    write_map(["..."])
    write_scenario(["..."], (0, 0, 2, 0), (2, 0, 0, 0))
    words = "maze", "solve", "a.map", "--scen", "a.scen", "--agents", 2, *FILES
    assert "no plan exists" in cli(*words, status=1).stdout
    assert json.loads(cli(*words, "--agent", "bot:pibt", "--json", status=1).stdout)["solved"] is False
    assert not Path("plan.txt").exists()


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("agent", [None, "bot:pibt", "bot:lanes", "bot:flow", "bot:lacam", "bot:random"])
def test_lifelong_plans_pass_the_checker_and_repeat(agent, diagonal):
    write_generated(size=12)
    options = {"agents": 12, "lifelong": 40, "agent": agent, "diagonal": diagonal}
    assert solve(**options).goals >= (0 if agent == "bot:random" else 12)
    first = Path("plan.txt").read_text()
    assert solve(**options) and Path("plan.txt").read_text() == first
    assert solve(**options, seed=1) and Path("plan.txt").read_text() != first


@pytest.mark.parametrize("options", [{}, {"diagonal": True}, {"agent": "builtin:maze", "agents": 10}])
def test_one_shot_plans_pass_the_checker(options):
    write_generated()
    assert solve(**{"agents": 100} | options).solved


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.slow
def test_refinement_improves_a_plan_and_repeats_on_any_cores(diagonal, monkeypatch):
    write_generated(size=12)
    options = {"agents": 50, "diagonal": diagonal}
    first = solve(**options)
    timed = solve(**options, seconds=0.6, iterations=None)
    assert first.lower_bound == timed.lower_bound < timed.sum_of_loss <= timed.sum_of_costs <= first.sum_of_costs
    monkeypatch.setattr(shards, "_taken", [None] * 16)
    assert (solve(**options, iterations=timed.iterations).paths == timed.paths).all()
    assert solve(**options, iterations=30).sum_of_costs < 0.75 * first.sum_of_costs


def test_refinement_stops_at_the_best_plan_of_a_small_problem():
    write_map(rows := ["@.@@", "....", "@@@@"])
    write_scenario(rows, (0, 1, 3, 1), (3, 1, 0, 1))
    found = solve(scen="a.scen", agents=2, iterations=None)
    assert (found.sum_of_costs, found.lower_bound) == (8, 6) and found.iterations < 20


@pytest.mark.parametrize("rules", [{}, {"diagonal": True}, {"turning": True}])
def test_the_search_by_words_finds_what_a_plain_search_does(rules):
    fleet = world_of(agents=14, size=6, mode="stay", kinds="scatter", **rules).fleets[0]
    turning, grid = fleet.rules.turning, fleet.grid
    paths = np.ascontiguousarray(refinement.followed(fleet, lacam.search(fleet, 10**5).cells), np.int32)
    cells, after = paths >> 2 * turning, grid.poses(turning).after
    ground = timetable.Ground.of(grid, turning, Routes.of(fleet, SHORTEST).tables)
    for agent in range(len(paths)):
        others, goal = np.delete(cells, agent, 0), cells[agent, -1]
        reached, step = {paths[agent, 0]}, 0
        while goal not in {pose >> 2 * turning for pose in reached} or (others[:, step:] == goal).any():
            step += 1
            middles = {tuple(own) for own in (grid.xy(others[:, step - 1]) + grid.xy(others[:, step])).tolist()}
            reached = {
                onward
                for pose in reached
                for onward in after[pose].tolist()
                if onward >= 0
                and onward >> 2 * turning not in others[:, step]
                and tuple(grid.xy(np.array([pose, onward]) >> 2 * turning).sum(0)) not in middles
            }
        table, path = timetable.Timetable.of(ground, paths), np.empty_like(paths[0])
        timetable._toggle(ground, table.barred, paths[agent])
        assert timetable._search(ground, table, agent, 10**6, np.zeros(2, int), path) > 0
        assert refinement.Plan.of(path[None], turning).sum_of_costs == step


def test_ctrl_c_keeps_the_best_plan_so_far(monkeypatch):
    def interrupted(*arguments, **options):
        yield from islice(whole(*arguments, **options), 2)
        raise KeyboardInterrupt

    write_generated(size=12)
    whole, expected = refinement.refinements, solve(agents=50, iterations=2)
    monkeypatch.setattr(refinement, "refinements", interrupted)
    assert solve(agents=50, iterations=None) == expected


def test_a_plan_is_written_as_its_name_says():
    write_map(rows := ["...", "..."])
    write_scenario(rows, (0, 0, 2, 0), (1, 1, 1, 1))
    for name in 2 * ["plan.json", "plan.CSV", "plan.gif"]:
        found = scrimmage.maze.solve("a.map", scen="a.scen", agents=2, out=name)
    paths = [[[0, 0], [1, 0], [2, 0]], [[1, 1]] * 3]
    assert found.paths.tolist() == json.loads(Path("plan.json").read_text())["paths"] == paths
    assert Path("plan.CSV").read_text().splitlines()[:4] == ["step,agent,x,y", "0,0,0,0", "0,1,1,1", "1,0,1,0"]
    assert Image.open("plan.gif").n_frames == 3


def test_the_bundled_agent_beats_the_planners():
    write_generated("scatter", 24)
    ours, *others = (solve(agents=170, lifelong=200, agent=agent).goals for agent in (None, "bot:pibt", "bot:flow"))
    assert ours > 1.1 * others[0] and ours > others[1]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("\t", "  ").replace("version 1", "version 1.0").encode(),
        lambda text: text.replace("\n", " \n\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
    ],
    ids=["CRLF", "CR", "no last newline", "spaces", "blank lines", "UTF-16"],
)
def test_files_read_alike_however_they_were_saved(spoil):
    write_map(ROWS)
    write_scenario(ROWS, (0, 0, 1, 1), (3, 2, 6, 0), (4, 1, 4, 1))
    options = {"scen": "a.scen", "agents": 3, "lifelong": 200, "agent": "bot:pibt"}
    solve(**options)
    visited = [set(map(tuple, own)) for own in json.loads(Path("goals.json").read_text())]
    assert visited[:2] == [
        {(x, y) for x in xs for y in ys} for xs, ys in ((range(2), range(2)), (range(3, 7), range(3)))
    ]
    for path in map(Path, ("a.map", "a.scen")):
        path.write_bytes(spoil(path.read_text()))
    scrimmage.maze.solve("a.map", out="other.txt", **options)
    assert Path("other.txt").read_text() == Path("plan.txt").read_text()


@pytest.mark.parametrize(
    ("task", "complaint"),
    [
        ((1, 2, 0, 0), r"line 3: the start \(1,2\) is on a wall"),
        ((2, 0, 0, 0), r"line 3: the start \(2,0\) is on a wall"),
        ((1, 4, 5, 1), r"line 3: the start \(1,4\) is outside the map.*mixed up"),
        ((-1, 0, 0, 0), r"line 3: the start \(-1,0\) is outside"),
        ((0, 1, 2, 1), r"line 3: the goal \(2,1\) is on a wall"),
        ((0, 0, 1, 0), r"line 3: the start \(0,0\) is also that of line 2"),
        ((1, 0, 1, 1), r"line 3: the goal \(1,1\) is also that of line 2"),
        ((1, 0, 5, 0), r"line 3: the goal \(5,0\) is unreachable"),
        ((1, 0, 0), "line 3: a row must be"),
        ((1, 0, "x", 1), "line 3: a row must be"),
        ((1, 0, 0, 1), "line 3: the file ends after 2 rows, but there are 3 agents"),
    ],
)
def test_a_bad_scenario_is_refused_by_its_line(task, complaint):
    write_map(ROWS)
    write_scenario(ROWS, (0, 0, 1, 1), task)
    with pytest.raises(scrimmage.InputError, match=f"a.scen, {complaint}"):
        scrimmage.maze.solve("a.map", scen="a.scen", agents=3)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("..@.G..", "..@.G.", "line 6: the row has 6 cells"),
        ("..@.G..", "..@.G...", "line 6: the row has 8 cells"),
        ("..@.G..", "..#.G..", "line 6: '#', at x=2"),
        ("height 3", "height 4", "line 7: the file ends after 3 rows"),
        ("height 3", "height 2", "line 7: the height is 2, but there are more rows"),
        ("height 3", "height 99999", "line 2: the height must be"),
        ("width 7\n", "", "line 3: the map's width is not given"),
        ("map\n", "", "line 4: a map begins with"),
    ],
)
def test_a_bad_map_is_refused_by_its_line(old, new, complaint):
    write_map(ROWS)
    Path("a.map").write_text(Path("a.map").read_text().replace(old, new))
    with pytest.raises(scrimmage.InputError, match=f"a.map, {complaint}"):
        scrimmage.maze.solve("a.map", agents=1)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--agents", 17], "room for only 16"),
        (["--agents", 1, "--lifelong", 0], "lifelong is 0"),
        (["--agents", 1, "--scen", "a.scen"], "line 2: it is for a map of 3 by 1, not 7 by 3"),
        (["--agents", 1, "--seconds", 0], "seconds is 0"),
        (["--agents", 1, "--lifelong", 5, "--iterations", 1], "is not refined"),
        (["--agents", 1, "--delay", 0.1], "Add --lifelong"),
        (["--agents", 1, "--steps", 5], "Did you mean --lifelong"),
        ([], "add --agents"),
        (["--agents", 1, "--out", "a.map"], "named twice"),
        (["--agents", 1, "--agent", "builtin:connect4"], "trained on builtin:connect4"),
    ],
)
def test_bad_commands_exit_with_one_message(words, complaint):
    write_map(ROWS)
    write_scenario(["..."], (0, 0, 1, 0))
    errors = cli("maze", "solve", "a.map", *words, status=2).stderr
    assert complaint in errors and errors.count("\n") == 1


@pytest.mark.parametrize(
    "plan",
    [
        [[(0, 0), (1, 0)], [(1, 0), (0, 0)]],
        [[(0, 0), (1, 1)], [(0, 1), (0, 1)]],
        [[(0, 0)], [(1, 1)]],
        [[(1, 0)], [(2, 0)]],
    ],
    ids=["swap", "shared cell", "jump", "wall"],
)
def test_the_checker_can_fail(plan):
    with pytest.raises(ValueError, match="at step 1"):
        check_moves(ROWS, plan)


@pytest.mark.slow
def test_the_agent_trains_on_at_a_users_map_which_the_run_keeps():
    write_generated(size=10)
    own = {
        "env_args.map": "a.map",
        "env_args.agents": 16,
        "env_args.steps": 24,
        "envs": 2,
        "pairs": 1,
        "anneal": False,
    }
    options = {"init": "builtin:maze", "eval_episodes": 2, "eval_every": 10**6}
    whole = train("maze", own, steps=3072, out="whole", workers=2, **options)
    train("maze", own, steps=512, out="run", **options)
    Path("a.map").rename("b.map")
    assert scrimmage.resume("run", steps=3072, workers=0, quiet=True).digest == whole.digest
    assert solve("b.map", agents=20, lifelong=50, agent="run").goals > 20


if OUTSIDE.is_dir():

    @pytest.mark.parametrize("path", sorted(OUTSIDE.glob("*.map")), ids=lambda path: path.stem)
    def test_real_maps(path):
        scenario = path.with_name(f"{path.stem}-random-1.scen")
        assert solve(path, scen=scenario, agents=100).solved
        rows = [line.split() for line in scenario.read_text().splitlines()[1:101]]
        plan = read_plan("plan.txt")
        assert [(*start, *goal) for start, goal in zip(plan[0], plan[-1], strict=True)] == [
            tuple(map(int, row[4:8])) for row in rows
        ]
