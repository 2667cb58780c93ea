"""`tripup reproduce TRACE -- COMMAND` runs a production incident against the agent as it is today."""

import argparse
import os
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tripup.cli import scenario_options
from tripup.cli.arguments import positive_int
from tripup.cli.incident_input import read_incident
from tripup.cli.outputs import REPORT_FORMATS, add_output_options, report_events
from tripup.cli.terminal_loop import asker, run_async
from tripup.core.events import Event, TrialFinished
from tripup.core.incident import Incident
from tripup.core.terminal import Style, say
from tripup.core.text import printable
from tripup.engine.context import Ask, RunContext, open_context, secrets_of
from tripup.engine.incident import jobs
from tripup.engine.incident.bad_data import with_named_bad_data
from tripup.engine.incident.strategy import Reproduce
from tripup.engine.loop import run_strategy
from tripup.engine.scenario import incident_recording
from tripup.engine.settings import Settings
from tripup.errors import TripupError
from tripup.faults.plan.spec import format_case, parse_case
from tripup.report.redaction import scrubber
from tripup.store import incidents

USAGE = "tripup reproduce TRACE [options] -- COMMAND..."
_OWN_RECORDINGS = ".tripup/incidents"


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup reproduce`."""
    parser.usage = USAGE
    parser.set_defaults(argument_before_options=True)
    parser.add_argument("file", metavar="TRACE", help="a file that `tripup grade` reads, or a saved case")
    group = parser.add_argument_group("the incident")
    group.add_argument("--trace", metavar="ID", help="of a file with many traces: the id of one, or a start of it")
    group.add_argument(
        "--fault", metavar="SPEC", action="append", help="run this fault in place of the trace's own failures"
    )
    group.add_argument(
        "--bad-data",
        metavar="TOOL",
        action="append",
        default=[],
        help="this tool's results in the trace were wrong, and today's service gives the true ones",
    )
    group.add_argument("--save", action="store_true", help=f"keep it in {incidents.FOLDER}/, for every later run")
    group.add_argument("--name", metavar="NAME", help="the name of the saved case (default: from the tool that failed)")
    group.add_argument(
        "--yes", "-y", action="store_true", help="do not ask before saving, or before using --sandbox off"
    )
    scenario_options.add_agent_options(parser, with_tasks=False)
    group = parser.add_argument_group("the model")
    scenario_options.add_model_options(group)
    group.add_argument("--repeat", metavar="K", type=positive_int, default=1, help="run it on K samples of the model")
    scenario_options.add_sandbox_options(parser)
    scenario_options.add_seed_and_clock_options(parser.add_argument_group("running the trials"))
    scenario_options.add_judge_option(parser)
    add_output_options(parser)


def execute(args: argparse.Namespace) -> int:
    """Runs the incident and reports it. Returns the exit code that `tripup run` would."""
    root = Path.cwd()
    _check_arguments(args)
    settings = scenario_options.agent_settings(args, root)
    agents = list({job.title: job.agent for job in settings.jobs}.values())
    if len(agents) > 1:
        raise TripupError("tripup.toml has several agents. Name the one that made this trace with --agent.")
    scrub = scrubber(secrets_of(root, settings, os.environ).hide_output)
    incident = read_incident(args.file, args.trace, settings.config, root, scrub)
    agent, incident = jobs.as_typed(agents[0], incident)
    incident = replace(incident, name=args.name or incident.name, given=scrub(incident.given))
    incident = with_named_bad_data(incident, args.bad_data)
    if args.fault:
        incident.faults = format_case(tuple(spec for text in args.fault for spec in parse_case(text)))
    job = jobs.job_for(agent, incident)
    incident.agent = job.title
    if args.save:
        _check_name_is_free(root, incident)
    replays_saved_case = args.model == "replay" and (root / incidents.file_of(incident)).exists()
    settings = replace(
        settings,
        command="reproduce",
        jobs=[job],
        cases=[],
        recordings=settings.config.recordings if replays_saved_case else _OWN_RECORDINGS,
        refresh_model=args.model == "live",  # the question is what the model does today
        model=args.model,
        token_budget=args.token_budget,
        repeat=args.repeat,
        seed=args.seed,
        cold=args.cold,
        yes=args.yes,
    )
    return run_async(_run(args, root, settings, incident))


def _check_arguments(args: argparse.Namespace) -> None:
    if args.command and args.command[0].startswith("-"):
        raise TripupError(f"give the trace first, then the options, and the agent after --: {USAGE}")
    if args.fault and args.bad_data:
        raise TripupError("--fault takes the place of every other failure, so leave out either it or --bad-data.")
    if args.repeat > 1 and args.model != "live":
        raise TripupError(f"--repeat draws fresh samples of the model, which --model {args.model} cannot.")
    if args.name is not None and not incidents.NAME.fullmatch(args.name):
        raise TripupError("--name takes up to 60 letters, digits, - and _, such as double-refund.")
    for option in REPORT_FORMATS:
        file = getattr(args, option)
        if file and Path(file).resolve() == Path(args.file).resolve():
            raise TripupError(f"--{option} {file} would overwrite the trace. Name another file.")


def _check_name_is_free(root: Path, incident: Incident) -> None:
    path = root / incidents.file_of(incident)
    if path.exists() and incidents.load(path).steps != incident.steps:
        raise TripupError(f"{incidents.file_of(incident)} holds another case. Choose a --name, or delete that file.")


async def _run(args: argparse.Namespace, root: Path, settings: Settings, incident: Incident) -> int:
    ask = asker()
    if ask:
        settings = await jobs.with_portable_mode_if_agreed(settings, ask)
    async with open_context(root, settings, ask) as context, aclosing(run_strategy(context, Reproduce())) as events:
        reported = _saving(events, context, incident, None if args.yes else ask) if args.save else events
        return await report_events(reported, args, root, settings.config.gate)


async def _saving(
    events: AsyncIterator[Event], context: RunContext, incident: Incident, ask: Ask | None
) -> AsyncIterator[Event]:
    """Passes the events on, and saves the case once its trial has shown that it can be run."""
    is_saved = None
    async for event in events:
        if isinstance(event, TrialFinished) and event.trial.incident:
            if is_saved is None:
                is_decided = event.trial.incident.result != "not-reproduced"
                is_saved = await _save(context, incident, ask, is_decided)
            event.trial.incident.saved_in = incidents.file_of(incident) if is_saved else ""
        yield event


async def _save(context: RunContext, incident: Incident, ask: Ask | None, is_decided: bool) -> bool:
    """Shows the text of a case and saves it, unless the user declines. Returns whether it was saved."""
    style = Style.of(sys.stderr)
    if not is_decided:
        say(sys.stderr, [style.field("note", "The case is not saved, since it would be inconclusive in every run.", 0)])
        return False
    # The run may have shown a value to be a secret, as when a header bore it.
    incident = msgspec.convert(context.secrets.hide_in(msgspec.to_builtins(incident)), Incident)
    file = incidents.file_of(incident)
    say(sys.stderr, ["", style(f"This text goes in {file}, to be committed:", "bold")])
    say(sys.stderr, [printable(incidents.text_of(incident))])
    advice = (
        "The secrets that tripup recognises are removed, but personal data is not. The model's replies to this text "
        f"go in {context.settings.config.recordings}/."
    )
    say(sys.stderr, [style.field("note", advice, 0)])
    if ask and not await ask("Save it?"):
        return False
    incidents.save(context.root, incident)
    _keep_recording(context)
    return True


def _keep_recording(context: RunContext) -> None:
    """Copies the model's replies to the project's recordings, so that the saved case runs under `--model replay`."""
    name = incident_recording(context.settings.jobs[0].id)
    made = context.root / context.settings.recordings / name
    kept = context.root / context.settings.config.recordings / name
    if made.exists() and made != kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(made, kept)
