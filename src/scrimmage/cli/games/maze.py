"""scrimmage maze solve"""

from argparse import ArgumentParser, Namespace

import scrimmage
from scrimmage.cli.words import FORCE, Outcome, flags_in, whole_number

SUMMARY = "plan collision-free paths on a MovingAI map"
ACTIONS = ("solve",)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("map", metavar="MAP", help="a .map file")
    add("--agents", metavar="N", type=whole_number, required=True, help="with --scen, its first N rows")
    add("--scen", metavar="FILE", help="starts and first goals (default: random)")
    add("--lifelong", metavar="STEPS", type=whole_number, help="give a new goal at each arrival, for so many steps")
    add("--agent", metavar="AGENT", help="who plans (default: bot:lacam, or with --lifelong, builtin:maze)")
    add("--seed", metavar="S", type=int, default=0, help="(default: 0)")
    add("--diagonal", action="store_true", help="allow diagonal moves that cut no corner")
    add("--out", metavar="FILE", help="for the plan, as mapf-visualizer reads it")
    add("--goals-out", metavar="FILE", help="for each agent's goals in order, as JSON")
    add("--force", action="store_true", help=FORCE)


def run(arguments: Namespace) -> Outcome:
    flags = flags_in(arguments)
    found = scrimmage.maze.solve(flags.pop("map"), **flags)
    if isinstance(found, scrimmage.maze.Throughput):
        reached = f"{found.agents:,} agents reached {found.goals:,} goals in {found.steps:,} steps"
        return Outcome(found, f"{reached}: {found.throughput:.3f} a step.")
    if not found.solved:
        return Outcome(found, f"Not solved: {found.reason}.", 1)
    costs = f"makespan {found.makespan:,}, sum of costs {found.sum_of_costs:,}"
    return Outcome(found, f"Solved for {found.agents:,} agents: {costs}.")
