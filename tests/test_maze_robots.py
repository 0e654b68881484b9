"""Robots that turn, errands, delays, and the League of Robot Runners."""

import json
from pathlib import Path

import numpy as np
import pytest
from check_plan import check, check_race, check_turns
from pettingzoo.test import parallel_api_test
from support import cli, cli_json, train
from test_maze import drawn, play, world_of
from test_maze_solve import ROWS, write_generated, write_map

import scrimmage
from scrimmage.games.maze import lacam, manoeuvres, movingai, routes
from scrimmage.games.maze.fleet import Rules
from scrimmage.games.maze.grid import Grid
from scrimmage.games.maze.routes import Guide, Routes, Tolls
from scrimmage.games.maze.steering import Steering
from scrimmage.games.maze.world import Maze

OUTSIDE = Path(__file__).parents[2] / "shared" / "data" / "robot-runners"
WAIT, FORWARD, CLOCKWISE, ANTICLOCKWISE = range(4)
PROBLEM = {"mapFile": "a.map", "agentFile": "a.agents", "teamSize": 2, "taskFile": "a.tasks"}
PROBLEM |= {"numTasksReveal": 1, "taskAssignmentStrategy": "roundrobin"}


def solve(**options):
    found = scrimmage.maze.solve("a.map", out="plan.json", **options)
    recount = check("a.map", "plan.json")
    names = ["throughput"] if "lifelong" in options else ["makespan", "sum_of_costs", "sum_of_loss"]
    assert [getattr(found, name) for name in names] == [recount[name] for name in names]
    return found


def test_a_robot_goes_the_way_that_it_faces():
    world = drawn(["..", ".."], [(0, 0)], [(0, 1)], turning=True)
    seen = []
    for action in (FORWARD, CLOCKWISE, FORWARD, ANTICLOCKWISE, WAIT, ANTICLOCKWISE, FORWARD):
        seen.append((*play(world, [action])[0], world.view.observation[0, :4].argmax(), world.view.mask[0, FORWARD]))
    assert seen == [(1, 0, 0, 0), (1, 0, 1, 1), (1, 1, 1, 0), (1, 1, 0, 0), (1, 1, 0, 0), (1, 1, 3, 1), (1, 0, 3, 0)]


def test_routes_count_the_turns():
    fleet = drawn(["...", ".@.", "..."], [(0, 0)], [(2, 2)], turning=True).fleets[0]
    assert Routes.of(fleet, Guide(faces=True)).tables[0].reshape(-1, 4)[fleet.at[0]].tolist() == [5, 5, 6, 6]
    dear = Routes.of(fleet, Guide(Tolls(standing=2), faces=True))
    assert dear.tables[0].reshape(-1, 4)[fleet.at[0]].tolist() == [7, 7, 10, 10]


@pytest.mark.parametrize("delay", [0, 0.2])
@pytest.mark.parametrize("agent", [None, "bot:pibt", "bot:flow", "bot:lacam"])
@pytest.mark.slow
def test_planners_of_robots_never_collide_and_repeat(agent, delay):
    write_generated(size=10)
    options = {"agents": 20, "lifelong": 80, "turning": True, "agent": agent, "delay": delay}
    found = solve(**options)
    assert found.goals > (0 if agent == "bot:lacam" else 30) and (solve(**options).paths == found.paths).all()
    played = {"turning": True, "agents": 20, "size": 10, "steps": 40, "delay": delay}
    assert scrimmage.evaluate(agent or "builtin:runners", env_args=played, episodes=1).tallies["collisions"] == 0


@pytest.mark.slow
def test_the_learned_guidance_beats_the_same_planner_without_it():
    write_generated("scatter", 18)
    ours, plain = (solve(agents=170, lifelong=150, turning=True, agent=agent).goals for agent in (None, "bot:pibt"))
    assert ours > 1.08 * plain


def test_a_robot_gets_out_of_a_dead_end_that_another_wants():
    write_map(["@.@", "@.@", "...", "..."])
    found = solve(agents=2, lifelong=200, turning=True, errands=[[1, 0], [1, 0], [0, 3], [2, 3]], agent="bot:pibt")
    assert min(map(len, json.loads(Path("plan.json").read_text())["goals"])) > 8 < found.goals


@pytest.mark.slow
def test_a_one_shot_plan_of_robots_is_refined():
    write_generated(size=10)
    first, refined = (solve(agents=15, turning=True, iterations=count) for count in (0, 6))
    assert first.lower_bound <= refined.sum_of_costs < 0.8 * first.sum_of_costs
    assert refined.paths.shape == (15, refined.makespan + 1, 3)


def test_a_delayed_agent_holds_up_those_behind_it_at_no_cost():
    world = drawn(["." * 400], [(1, 0), (0, 0)], [(399, 0), (398, 0)], delay=0.25, steps=300)
    for _ in range(300):
        (front, _), (behind, _) = play(world, [1, 1])
        assert front > behind and not world.view.tally[:, 2].any()
    assert 205 < front < 245


@pytest.mark.parametrize(
    "text",
    ["3 0\n6 2\n5 1\n", "x,y\r\n3,0\r\n6,2\r\n5,1", "\ufeff3;0\n\n6\t2\n(5, 1)\n", "[[3, 0], [6, 2],\n[5, 1]]"],
)
def test_errands_are_dealt_round(text):
    write_map(ROWS)
    Path("errands.txt").write_text(text, encoding="utf-8")
    cli(
        "maze",
        "solve",
        "a.map",
        "--agents=2",
        "--lifelong=30",
        "--errands=errands.txt",
        "--out=plan.json",
        "--agent=bot:pibt",
    )
    first, second = json.loads(Path("plan.json").read_text())["goals"]
    assert (first[:4], second[:4]) == ([[3, 0], [5, 1], [6, 2], [3, 0]], [[6, 2], [3, 0], [5, 1], [6, 2]])
    assert Maze.portable({"errands": "errands.txt"}) == {"errands": [[3, 0], [6, 2], [5, 1]]}
    solve(agents=3, lifelong=30, errands="errands.txt", agent="bot:pibt")
    assert json.loads(Path("plan.json").read_text())["goals"][0][:3] == [[3, 0], [6, 2], [5, 1]]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("3 0\n2 0", r"line 2: \(2,0\) is on a wall"),
        ("3 0\n0 0", r"line 2: \(0,0\) is unreachable from errands.txt, line 1"),
        ("3 0\n1 4", "line 2: .* outside the map.*mixed up"),
        ("3 0\n4", "line 2: an errand is two whole numbers"),
        ("[[3, 0],\n[4 0]]", "line 2: this is not JSON"),
        ("\n", "lists no errands"),
    ],
)
def test_bad_errands_are_refused_by_their_line(text, complaint):
    write_map(ROWS)
    Path("errands.txt").write_text(text)
    with pytest.raises(scrimmage.InputError, match=complaint):
        scrimmage.maze.solve("a.map", agents=1, lifelong=5, errands="errands.txt")


@pytest.mark.parametrize("shield", [False, True])
def test_a_world_of_robots_is_restored_and_is_a_pettingzoo_environment(shield):
    arguments = {"agents": 6, "size": 6, "turning": True, "delay": 0.1, "shield": shield}
    world, generator = world_of(**arguments), np.random.default_rng(0)
    worlds = [world]
    for step in range(20):
        if step == 7:
            worlds.append(Maze(1, world.settings))
            worlds[1].check(carry := world.save())
            worlds[1].restore(carry)
        actions = generator.integers(4, size=(6, world.spec.action_width)).astype(np.float32)
        for own in worlds:
            own.step(actions)
    assert (world.view.observation == worlds[1].view.observation).all() and world.fleets[0].facing.any()
    parallel_api_test(scrimmage.parallel_env("builtin:maze", steps=10, **arguments), 20)


@pytest.mark.slow
def test_guidance_is_learned_on_a_users_errands():
    write_map(ROWS)
    game = {"map": "a.map", "agents": 2, "steps": 20, "errands": [[3, 0], [6, 2], [5, 1]]}
    run = train("runners", env_args=game, steps=160, pairs=1, eval_episodes=1)
    assert solve(agents=3, lifelong=30, turning=True, agent=run).goals > 3
    with pytest.raises(scrimmage.InputError, match="trained for robots that turn"):
        solve(agents=3, lifelong=30, agent=run)


@pytest.mark.parametrize("turning", [False, True])
def test_bands_of_tables_route_nearly_as_well_as_whole_ones(monkeypatch, turning):
    write_map(["".join(row) for row in np.where(np.random.default_rng(0).random((150, 6)) < 0.08, "@", ".")])
    options = {"agents": 30, "lifelong": 300, "turning": turning, "agent": "bot:flow"}
    whole = solve(**options)
    monkeypatch.setattr(routes, "BAND_BYTES", 1)
    banded = solve(**options)
    assert banded.goals > 0.9 * whole.goals > 90 and (banded.paths != whole.paths).any()


def write_problem(**changes):
    write_map(["..E.", ".@.S", "...."])
    Path("a.agents").write_text("3\n0\n11\n3\n")
    Path("a.tasks").write_text("5\n0\n8\n7\n7\n2\n")
    Path("a.json").write_text(json.dumps(PROBLEM | changes, indent=4))


def test_a_solution_is_in_the_leagues_format():
    write_problem()
    found = cli_json("maze", "runners", "a.json", "--steps", 40, "--out", "solution.json")
    assert check_race("a.json", "solution.json") == {"goals": found["goals"], "steps": 40} and found["goals"] > 12
    solution = json.loads(Path("solution.json").read_text())
    assert solution["events"][0][:3] == [[0, 0, "assigned"], [0, 1, "finished"], [2, 1, "assigned"]]
    assert (solution["start"], solution["tasks"][:2]) == ([[0, 0, "E"], [2, 3, "E"]], [[0, 0, 0], [1, 2, 0]])
    assert len(solution["plannerTimes"]) == 40 and solution["plannerPaths"] == solution["actualPaths"]
    assert scrimmage.maze.runners("a.json", steps=40, out="solution.json").goals == found["goals"]

    Path("solution.json").write_text(json.dumps(solution | {"numTaskFinished": 99}))
    with pytest.raises(ValueError, match="count of errands"):
        check_race("a.json", "solution.json")
    with pytest.raises(ValueError, match="at step 1"):
        check_turns([[(0, 0), (0, 1)]], ["EE"])


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("a.json", '"teamSize": 2', '"teamSize": 4', "line 4: teamSize is 4, but a.agents has only 3"),
        ("a.json", '"teamSize": 2', '"teamSize": "x"', "line 4: teamSize is 'x'"),
        ("a.json", '"teamSize": 2,', '"teamSize": 2', "line 5: this is not JSON"),
        ("a.json", "mapFile", "map", "line 1: the problem has no mapFile"),
        ("a.json", "a.tasks", "b.tasks", "line 5: taskFile names b.tasks, which is not a file"),
        ("a.json", "roundrobin", "greedy", "line 7: .* only roundrobin"),
        ("a.agents", "11", "0", "line 3: the cell is also that of line 2"),
        ("a.agents", "11", "12", "line 3: the cell in row 3 and column 0 is outside"),
        ("a.tasks", "8", "5", "line 3: the cell in row 1 and column 1 is on a wall"),
        ("a.tasks", "8", "8,9", "line 3: a line must hold one whole number"),
        ("a.tasks", "5", "6", "line 1: the count is 6, but 5 cells follow"),
    ],
)
def test_a_malformed_problem_is_refused_by_its_file_and_line(name, old, new, complaint):
    write_problem()
    Path(name).write_text(Path(name).read_text().replace(old, new))
    with pytest.raises(scrimmage.InputError, match=f"{name}, {complaint}"):
        scrimmage.maze.runners("a.json", steps=5)


def test_a_robot_has_to_reach_only_its_own_errands():
    write_problem()
    write_map([".@..", ".@..", ".@.."])
    with pytest.raises(scrimmage.InputError, match=r"a.tasks, line 4: robot 0 is given this cell, but cannot reach"):
        scrimmage.maze.runners("a.json", steps=5)
    Path("a.tasks").write_text("4\n8\n2\n0\n11\n")
    assert scrimmage.maze.runners("a.json", steps=20).goals >= 8


if OUTSIDE.is_dir():

    def test_a_real_problem():
        found = scrimmage.maze.runners(OUTSIDE / "MR23-I-04.json", steps=40, out="solution.json")
        assert check_race(OUTSIDE / "MR23-I-04.json", "solution.json")["goals"] == found.goals > 80


def test_errands_from_a_spreadsheet():
    Path("e.csv").write_text("# exported\nname;Y;X\nnorth dock;2.0;6\n")
    assert [own[1:] for own in movingai.read_errands("e.csv")] == [(6, 2)]
    Path("e.csv").write_text("x,y\n#N/A,0\n1,2\n")
    with pytest.raises(scrimmage.InputError, match="line 2"):
        movingai.read_errands("e.csv")


def test_robots_back_away_from_a_jam():
    grid = Grid(np.zeros((1, 9), bool))
    starts, goals = grid.cells(np.array([[[4, 0]], [[8, 0]]]))
    fleet = scrimmage.maze._fleet(grid, Rules("lifelong", "uniform", True), 0, 1, starts, goals)
    guide = Steering().routes(fleet)
    assert manoeuvres.step(fleet, guide).tolist() == [FORWARD]
    guide.delay[fleet.at] = 0.95
    assert manoeuvres.step(fleet, guide).tolist() != [FORWARD]


def test_a_search_that_goes_astray_starts_afresh(monkeypatch):
    write_map(["....", "...."])
    search, seeds = lacam.search, []

    def unlucky(fleet, nodes):
        seeds.append(fleet.seed)
        return search(fleet, nodes if len(seeds) > 2 else 1)

    monkeypatch.setattr(lacam, "search", unlucky)
    assert solve(agents=4, iterations=0).solved and len(set(seeds)) == 3
