"""scrimmage maze solve and runners"""

from argparse import ArgumentParser, Namespace

import scrimmage
from scrimmage.cli.words import FORCE, Outcome, flags_in, real_number, whole_number
from scrimmage.core.errors import InputError

SUMMARY = "plan collision-free paths on a MovingAI map, or for the League of Robot Runners"
ACTIONS = ("solve", "runners")
OF_BOTH = {"agent", "seed", "out", "force", "quiet", "allow_env"}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="solve: a .map file; runners: a problem's .json")
    add("--agents", metavar="N", type=whole_number, help="solve: how many; with --scen, its first N rows")
    add("--steps", metavar="N", type=whole_number, help="runners: how many")
    add("--scen", metavar="FILE", help="starts and first goals (default: random)")
    add("--seconds", metavar="S", type=real_number, help="refine the plan for so long (default: about 10 s of work)")
    add("--iterations", metavar="N", type=whole_number, help="or for so much work, which repeats a plan; 0 for none")
    add("--lifelong", metavar="STEPS", type=whole_number, help="give a new goal at each arrival, for so many steps")
    add("--errands", metavar="FILE", help="with --lifelong: the goals to deal round, an x and a y on each line")
    add("--delay", metavar="CHANCE", type=real_number, help="with --lifelong: that an agent does nothing in a step")
    add("--agent", metavar="AGENT", help="who plans (default: bot:lacam, builtin:maze or builtin:runners)")
    add("--seed", metavar="S", type=int, default=0, help="(default: 0)")
    add("--diagonal", action="store_true", help="allow diagonal moves that cut no corner")
    add("--turning", action="store_true", help="agents face a way, and go forward or turn")
    add("--out", metavar="FILE", help="for the plan: .json, .csv, .gif, or else text for mapf-visualizer")
    add("--goals-out", metavar="FILE", help="for each agent's goals in order, as JSON")
    add("--force", action="store_true", help=FORCE)
    add("--quiet", action="store_true", help="show no progress")


def run(arguments: Namespace) -> Outcome:
    action = arguments.subject
    flags = {name: value for name, value in flags_in(arguments).items() if value is not None and value is not False}
    file = flags.pop("file")
    needed = "agents" if action == "solve" else "steps"
    if extra := flags.keys() & {"steps"} if action == "solve" else flags.keys() - OF_BOTH - {needed}:
        hint = " Did you mean --lifelong?" * (action == "solve")
        raise InputError(f"maze {action} takes no --{min(extra).replace('_', '-')}.{hint}")
    if needed not in flags:
        raise InputError(f"Say how many {needed} there are: add --{needed} N.")
    found = getattr(scrimmage.maze, action)(file, **flags)
    if isinstance(found, scrimmage.maze.Throughput):
        reached = f"{found.agents:,} agents reached {found.goals:,} goals in {found.steps:,} steps"
        text = f"{reached}: {found.throughput:.3f} a step."
        if isinstance(found, scrimmage.maze.Race):
            text += f"\nPreparing took {found.preparation_seconds:.1f} s"
            text += f", and the slowest step {found.slowest_step_seconds:.2f} s."
        return Outcome(found, text)
    if not found.solved:
        return Outcome(found, f"Not solved: {found.reason}.", 1)
    costs = f"makespan {found.makespan:,}, sum of costs {found.sum_of_costs:,}, sum of loss {found.sum_of_loss:,}"
    repeat = (
        f"The lower bound of both sums is {found.lower_bound:,}. --iterations {found.iterations} repeats this plan."
    )
    return Outcome(found, f"Solved for {found.agents:,} agents: {costs}.\n{repeat}")
