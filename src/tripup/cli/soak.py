"""`tripup soak -- COMMAND` takes an agent through hundreds of turns, and looks for a lasting decline."""

import argparse
import sys
from contextlib import aclosing
from pathlib import Path

from msgspec.structs import replace

from tripup.cli.arguments import non_negative_int, positive_int
from tripup.cli.outputs import add_output_options, report_events
from tripup.cli.scenario_options import add_agent_options, add_judge_option, add_sandbox_options, agent_settings
from tripup.cli.terminal_loop import asker, run_async
from tripup.config.schema import Task
from tripup.config.soak import MOST_TURNS, SoakPlan
from tripup.engine.context import open_context
from tripup.engine.loop import run_strategy
from tripup.engine.settings import DEFAULT_TOKEN_BUDGET, Job, Settings
from tripup.engine.soak.poison import Poison
from tripup.engine.soak.prompts import prompts_of
from tripup.engine.soak.strategy import SoakStrategy
from tripup.errors import TripupError
from tripup.faults.base import TOOLS
from tripup.faults.plan.spec import parse_case

_EXAMPLE = '\n  [[soak.probe]]\n  ask = "What is the total of order A1001?"\n  expect = "149.99"'


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup soak`."""
    parser.usage = "tripup soak [options] -- COMMAND..."
    group = parser.add_argument_group("the soak")
    group.add_argument(
        "--turns",
        metavar="N",
        type=positive_int,
        help="how many turns to run (default: 400, or 800 if it is then unclear whether the agent got worse)",
    )
    group.add_argument(
        "--poison", metavar="TURN", type=positive_int, help="falsify the first tool result from this turn on"
    )
    group.add_argument("--fault", metavar="SPEC", dest="poison_fault", help="how to falsify it (default: wrong-value)")
    group.add_argument(
        "--model", choices=("live", "replay"), default="live", help="replay repeats the last live soak, with no key"
    )
    group.add_argument("--recordings", metavar="DIR", help="the folder of recordings (default: tripup-recordings)")
    group.add_argument(
        "--token-budget",
        metavar="N",
        type=non_negative_int,
        default=DEFAULT_TOKEN_BUDGET,
        help="the most tokens that live calls may spend",
    )
    group.add_argument(
        "--yes", "-y", action="store_true", help="do not ask before running tools whose writes tripup cannot intercept"
    )
    group.add_argument(
        "--seed", metavar="N", type=int, default=0, help="the seed for --poison and for the agent's `random`"
    )
    group.add_argument("--cold", action="store_true", help="start a new process for each turn, and use the real clock")
    add_agent_options(parser)
    add_sandbox_options(parser)
    add_judge_option(parser)
    add_output_options(parser)


def execute(args: argparse.Namespace) -> int:
    """Runs one soak for each agent and reports them. Returns the gate's exit code."""
    root = Path.cwd()
    settings = agent_settings(args, root)
    plan = settings.config.soak = _plan(settings, args.turns)
    poison = _poison(args, plan)
    task = Task(name="tripup soak poisoned" if poison else "tripup soak", text=prompts_of(plan)[0].text)
    agents = {(job.agent.name, *job.agent.words): job.agent for job in settings.jobs}
    settings = replace(
        settings,
        jobs=[Job(agent, task) for agent in agents.values()],
        cases=[],
        model=args.model,
        seed=args.seed,
        recordings=args.recordings or settings.config.recordings,
        token_budget=args.token_budget,
        yes=args.yes,
        cold=args.cold,
    )
    return run_async(_run(args, root, settings, poison))


def _plan(settings: Settings, turns: int | None) -> SoakPlan:
    """Returns the config's plan with `--turns` applied. With no chatter of its own, it uses the tasks' texts."""
    plan = settings.config.soak
    tasks = [job.task for job in settings.jobs if job.task.texts[0]] or settings.config.task
    says_included_tasks = not plan.chatter and any(task.included for task in tasks)
    if says_included_tasks and any(job.runs_its_task for job in settings.jobs):
        raise TripupError(
            "an included suite's tasks would be run as code by this command. Give `chatter` under [soak]."
        )
    chatter = plan.chatter or _distinct_texts(tasks)
    if not plan.probe:
        raise TripupError(f"a soak needs a question whose answer is known. Add one to tripup.toml:{_EXAMPLE}")
    if not chatter and plan.probe_every > 1:
        raise TripupError('a soak needs something to say between probes. Add chatter = ["..."] under [soak].')
    if turns and turns > MOST_TURNS:
        raise TripupError(f"--turns: a soak has at most {MOST_TURNS:,}.")
    if turns:
        return replace(plan, turns=turns, most_turns=None, chatter=chatter)
    return replace(plan, chatter=chatter)


def _distinct_texts(tasks: list[Task]) -> list[str]:
    texts = dict.fromkeys(text for task in tasks for text in task.texts)
    return [text for text in texts if text]


def _poison(args: argparse.Namespace, plan: SoakPlan) -> Poison | None:
    """Returns the poison that `--poison` and `--fault` ask for, if any."""
    if not args.poison:
        if args.poison_fault:
            raise TripupError("--fault says how to poison a result. Add --poison TURN, to say when.")
        return None
    if args.poison >= plan.length:
        raise TripupError(f"--poison {args.poison}: the soak has {plan.length} turns. Name an earlier one.")
    case = parse_case(args.poison_fault or "wrong-value")
    if len(case) > 1 or not (case[0].fault.reaches and case[0].fault.seams & TOOLS):
        raise TripupError("--fault: give one fault that changes a tool's result, such as wrong-value, stale or patch.")
    return Poison(args.poison, case)


async def _run(args: argparse.Namespace, root: Path, settings: Settings, poison: Poison | None) -> int:
    async with (
        open_context(root, settings, asker()) as context,
        aclosing(run_strategy(context, SoakStrategy(poison, _show_progress))) as events,
    ):
        return await report_events(events, args, root, settings.config.gate)


def _show_progress(turn: int, turns: int) -> None:
    if sys.stderr.isatty():
        line = f"turn {turn} of {turns} " if turn < turns else ""
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
