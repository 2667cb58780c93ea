"""`tripup run -- COMMAND` runs an agent under each planned fault, and reports what it did."""

import argparse
import os
import re
from collections.abc import Collection
from contextlib import aclosing
from pathlib import Path

from msgspec.structs import replace

from tripup.cli.arguments import positive_int
from tripup.cli.outputs import add_output_options, report_events
from tripup.cli.scenario_options import add_judge_option, add_scenario_options, scenario_settings
from tripup.cli.terminal_loop import asker, run_async
from tripup.config.load import load_config
from tripup.engine.context import open_context, secrets_of
from tripup.engine.incident.jobs import with_saved_cases
from tripup.engine.settings import Settings
from tripup.engine.sweep import sweep
from tripup.errors import TripupError
from tripup.report.known_problems import known_problems
from tripup.store.catalog.store import Catalog


def _parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]+)/([0-9]+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f'write I/N with I from 1 to N, such as 2/4, not "{text}"')
    return int(found[1]), int(found[2])


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup run`."""
    parser.usage = "tripup run [options] -- COMMAND..."
    group = parser.add_argument_group("what to break")
    group.add_argument(
        "--fault",
        metavar="SPEC",
        action="append",
        help="a fault, such as rate-limit,on=model,at=2,times=forever (default: every fault that tripup plans)",
    )
    group.add_argument("--plan", action="store_true", help="print the plan, and run no trial")
    group.add_argument(
        "--quick",
        action="store_true",
        help="run a small plan: each kind of fault, each write, and one case of every known problem",
    )
    group.add_argument(
        "--exhaustive", action="store_true", help="inject each fault at every call, and ask the model at every step"
    )
    group.add_argument(
        "--repeat", metavar="K", type=positive_int, default=1, help="run each case on K samples of the model"
    )
    group.add_argument("--models", metavar="A,B", default="", help="run the same faults on each of these models")
    group = add_scenario_options(parser)
    group.add_argument(
        "--shard", metavar="I/N", type=_parse_shard, help="run one part of the plan; `tripup merge` joins them"
    )
    group.add_argument(
        "--executor", choices=("local", "ray"), default="local", help="ray spreads the trials over RAY_ADDRESS"
    )
    group.add_argument("--resume", action="store_true", help="complete the last run, which was cut short")
    add_judge_option(parser)
    add_output_options(parser)


def execute(args: argparse.Namespace) -> int:
    """Runs the sweep and reports it. Returns the gate's exit code."""
    root = Path.cwd()
    if args.resume:
        return _resume(args, root)
    if args.repeat > 1 and args.model != "live":
        raise TripupError(
            f"--repeat draws fresh samples of the model, which --model {args.model} cannot. Leave one out."
        )
    models = list(dict.fromkeys(args.models.replace(",", " ").split()))
    settings = replace(
        scenario_settings(args, root),
        plan_only=args.plan,
        exhaustive=args.exhaustive,
        repeat=args.repeat,
        models=models,
        shard=args.shard,
        executor=args.executor,
    )
    if args.quick:
        problems = known_problems(root, settings.config.gate, is_shared=args.shard is not None)
        settings = replace(settings, quick=True, known_problems=problems)
    if not (args.fault or args.task or args.tasks):
        settings = with_saved_cases(settings, root)
    return run_async(_run(args, root, settings))


def _resume(args: argparse.Namespace, root: Path) -> int:
    """Runs the remaining trials of the run that was cut short, with that run's own settings."""
    load_config(root, args.config)  # for its plugins
    with Catalog.open(root, create=False) as catalog:
        unfinished = catalog.unfinished_run()
        if unfinished is None:
            raise TripupError("--resume: the last run was completed, so there is nothing to resume.")
        run, stored = unfinished
        finished = catalog.finished(run)
    settings = Settings.restored(stored, secrets_of(root, None, os.environ))
    if settings.command != "run":
        raise TripupError(f"--resume: the run that was cut short was `tripup {settings.command}`. Run that again.")
    if finished:  # its baseline is recorded, and must not write again
        settings = replace(settings, record=False, refresh_model=False)
    return run_async(_run(args, root, settings, run, finished))


async def _run(
    args: argparse.Namespace, root: Path, settings: Settings, run: str = "", done: Collection[tuple[str, str, int]] = ()
) -> int:
    async with open_context(root, settings, asker()) as context, aclosing(sweep(context, run, done)) as events:
        return await report_events(events, args, root, settings.config.gate)
