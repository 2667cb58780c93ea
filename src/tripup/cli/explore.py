"""`tripup explore -- COMMAND` searches combinations of faults, and of inputs, for failures."""

import argparse
import importlib.util
import shlex
from collections.abc import Iterable
from contextlib import aclosing
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tripup.cli.arguments import positive_int, share
from tripup.cli.outputs import add_output_options, report_events
from tripup.cli.scenario_options import add_judge_option, add_scenario_options, scenario_settings
from tripup.cli.terminal_loop import asker, run_async
from tripup.engine.context import open_context
from tripup.engine.explore.candidates import candidate_faults
from tripup.engine.explore.paraphrase import paraphrase_endpoint
from tripup.engine.explore.random_faults import PROFILES, FaultProfile
from tripup.engine.explore.reliability import Grid
from tripup.engine.explore.search import MOST_FAULTS
from tripup.engine.explore.strategy import ExploreOptions, explore
from tripup.engine.settings import Job, Settings
from tripup.errors import TripupError

DEFAULT_BUDGET = 200
DEFAULT_RATES = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2)
# An option, and the options of which it needs one.
_NEEDS = {"rates": ("profile",), "repeat": ("profile", "variants"), "paraphrase": ("variants",)}
# An option, and the options that cannot go with it.
_EXCLUDES = {
    "generate": ("profile", "variants", "only", "depth"),
    "only": ("profile", "variants"),
    "depth": ("profile", "variants"),
}


def _parse_rates(text: str) -> tuple[float, ...]:
    words = text.replace(",", " ").split() or [""]  # so that `share` refuses an empty list
    return tuple(sorted({share(word) for word in words}))


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup explore`."""
    parser.usage = "tripup explore [options] -- COMMAND..."
    parser.add_argument(
        "--budget",
        metavar="N",
        type=positive_int,
        help=f"the most runs of the agent, for each task (default: {DEFAULT_BUDGET})",
    )
    group = parser.add_argument_group("combinations of faults (the default)")
    group.add_argument(
        "--depth", metavar="N", type=positive_int, help=f"the most faults in a trial (default: {MOST_FAULTS})"
    )
    group.add_argument("--only", metavar="A,B", help="use just these faults, or classes of fault")
    group = parser.add_argument_group("background failure and rewording")
    group.add_argument("--profile", metavar="NAME", help=f"{', '.join(PROFILES)}, or one of tripup.toml")
    group.add_argument(
        "--rates",
        metavar="A,B",
        type=_parse_rates,
        help="the shares of calls that fail (default: 0,1%%,2%%,5%%,10%%,20%%)",
    )
    group.add_argument(
        "--variants", metavar="N", type=positive_int, help="reword the task in N ways, and expect the same writes"
    )
    group.add_argument("--paraphrase", metavar="PROVIDER:MODEL", help="let this model write some of the variants")
    group.add_argument(
        "--repeat",
        metavar="K",
        type=positive_int,
        help="run each case K times, and report how often all K pass (pass^k)",
    )
    group = parser.add_argument_group("generated inputs")
    group.add_argument("--generate", action="store_true", help="let Hypothesis look for inputs that break a contract")
    add_scenario_options(parser)
    add_judge_option(parser)
    add_output_options(parser)


def execute(args: argparse.Namespace) -> int:
    """Runs the search and reports it. Returns the gate's exit code."""
    root = Path.cwd()
    _check_combination(args)
    settings = replace(scenario_settings(args, root), cases=[], command="explore", repeat=args.repeat or 1)
    return run_async(_explore(args, root, settings, _explore_options(args, root, settings)))


def _check_combination(args: argparse.Namespace) -> None:
    """Refuses options that do not go together, or that need a package which is not installed."""
    for option, needed in _NEEDS.items():
        if getattr(args, option) and not any(getattr(args, other) for other in needed):
            raise TripupError(f"--{option} goes with --{' or --'.join(needed)}. Add that, or leave it out.")
    for option, others in _EXCLUDES.items():
        for other in others:
            if getattr(args, option) and getattr(args, other):
                raise TripupError(f"--{option} and --{other} belong to different explorations. Run one at a time.")
    if args.generate and importlib.util.find_spec("hypothesis") is None:
        raise TripupError("--generate needs Hypothesis. Install it with: pip install 'tripup[hypothesis]'")


def _explore_options(args: argparse.Namespace, root: Path, settings: Settings) -> ExploreOptions:
    """Returns the options of the search. It refuses all that it can before a baseline makes its real writes."""
    config = settings.config
    only = tuple((args.only or "").replace(",", " ").split())
    candidate_faults(only)  # refuses an unknown fault
    budget = args.budget or DEFAULT_BUDGET
    grid = None
    if args.profile or args.variants:
        grid = _grid(args, settings)
        if not args.budget:
            budget = max(DEFAULT_BUDGET, grid.smallest + DEFAULT_BUDGET // 4)
        grid.check(budget)
    paraphrase = args.paraphrase or config.explore.paraphrase
    if paraphrase:
        paraphrase_endpoint(paraphrase, {})  # refuses a bad name
    if args.variants or args.generate:
        for job in settings.jobs:
            job.reworded(job.opening)  # refuses a job whose task cannot be replaced
    return ExploreOptions(
        budget=budget,
        most_faults=args.depth or MOST_FAULTS,
        only=only,
        grid=grid,
        profile=args.profile or "",
        paraphrase=paraphrase,
        generate=args.generate,
        command=partial(_run_command, args),
    )


def _grid(args: argparse.Namespace, settings: Settings) -> Grid:
    """Returns the fault rates and the wordings to measure. With no profile, no call fails."""
    if args.profile:
        profile = FaultProfile.named(args.profile, settings.config.explore.profiles)
        rates = args.rates or DEFAULT_RATES
    else:
        profile = FaultProfile()
        rates = (0.0,)
    return Grid(profile, rates, args.variants or 0, args.repeat or 1)


def _run_command(args: argparse.Namespace, job: Job, spec: str) -> str:
    """Returns the `tripup run` command that repeats a trial, with each option that bears on how it goes."""
    values: dict[str, Iterable[object]] = {
        "config": [args.config],
        "tasks": args.tasks or [],
        "agent": [job.agent.name],
        "task": [job.task.name],
        "service": args.service,
        "world": map("=".join, args.world),
        "mcp-config": args.mcp_config,
        "approver": [args.approver],
        "recordings": [args.recordings],
        "seed": [args.seed],
        "hold-out": [args.hold_out] if args.reveal else [],
        "timeout": [args.timeout],
        "model": [] if args.model == "live" else [args.model],
        "writes": ["live"] if args.writes == "live" else [],
        "reset": [args.reset],
        "fail-on": args.fail_on or [],
        "judge": [args.judge],
        "sandbox": [args.sandbox],
        "verify": [args.verify],
        "database": args.database,
    }
    words = ["tripup", "run", "--fault", spec]
    for name, given in values.items():
        for value in given:
            if value:
                words += [f"--{name}", str(value)]
    words += [f"--{flag}" for flag in ("cold", "yes", "reveal") if getattr(args, flag)]
    if args.command:
        words += ["--", *args.command]
    return shlex.join(words)


async def _explore(args: argparse.Namespace, root: Path, settings: Settings, options: ExploreOptions) -> int:
    async with open_context(root, settings, asker()) as context, aclosing(explore(context, options)) as events:
        return await report_events(events, args, root, settings.config.gate)
