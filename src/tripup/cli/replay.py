"""`tripup replay ID` runs one trial again, against the agent as it is now."""

import argparse
import dataclasses
import os
import sys
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tripup.cli.terminal_loop import asker, run_async
from tripup.cli.trial_options import add_trial_options, named_trial
from tripup.cli.verbose import add_verbose_option
from tripup.config.load import load_config
from tripup.core.calls import History
from tripup.core.terminal import Style, say
from tripup.core.verdicts import Baseline, Report, Scenario, Trial
from tripup.engine.context import open_context, secrets_of
from tripup.engine.incident.trial import entry_of as incident_entry
from tripup.engine.loop import replay_scenario
from tripup.engine.parallel import run_sample
from tripup.engine.scenario import PreparedScenario
from tripup.engine.settings import Settings
from tripup.engine.trial import Sample
from tripup.errors import TripupError
from tripup.faults.plan.planner import PlanEntry
from tripup.faults.plan.spec import parse_case
from tripup.report import changed_writes, files, incidents, timeline
from tripup.store.catalog.store import Catalog

_EXIT_CODES = {True: 0, False: 1, None: 3}  # by whether the trial passed; None is inconclusive


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup replay`."""
    add_trial_options(parser)
    parser.add_argument("--cold", action="store_true", help="start a new process, and use the real clock")
    parser.add_argument(
        "--model",
        choices=("live", "replay", "scripted"),
        help="who answers model calls (default: as in the trial's run)",
    )
    parser.add_argument("--full", action="store_true", help="print long texts in full")
    add_verbose_option(parser)
    parser.add_argument("--json", metavar="FILE", help="write the report as JSON; - is standard output")


def execute(args: argparse.Namespace) -> int:
    """Runs the trial again and prints its timeline. Returns the exit code for its verdict."""
    root = Path.cwd()
    load_config(root)  # for its plugins
    if args.json:
        files.check_writable(args.json, "--json")
    with Catalog.open(root, create=False) as catalog:
        found = named_trial(catalog, args)
    if found.trial.kind == "rescue":
        from tripup.cli.resume import replay

        if args.json:
            raise TripupError("--json: this trial was a real job. `tripup verify --json` gives its record.")
        return replay(root, found.run)
    if found.trial.kind == "soak":
        raise TripupError(f"trial {args.id} is a whole soak. Run it again with `tripup soak --model replay`.")
    if not found.settings.get("jobs"):
        raise TripupError(f"trial {args.id} was not run by tripup here, so it cannot be. `tripup show` prints it.")
    settings = _settings(args, root, found.settings)
    trial, history, baseline, scenario = run_async(_run_again(root, settings, found.trial))
    console = sys.stderr if args.json == files.STDOUT else sys.stdout
    rendered = timeline.render(trial, history, baseline, Style.of(console), args.full)
    say(console, [rendered, *incidents.console(trial, history, Style.of(console)), "", _comparison(found.trial, trial)])
    say(console, changed_writes.console(changed_writes.changed_baselines([scenario]), Style.of(console)))
    if args.json:
        summary = Baseline(answer=baseline.answer, effects=baseline.effects, replayed=True)
        report = Report(run=found.run, seed=settings.seed, baseline=summary, trials=[trial], sandbox=scenario.sandbox)
        report.scenarios = [scenario]
        report.notices = scenario.notes
        files.write(args.json, [msgspec.json.encode(report)])
    if scenario.changed_writes:
        return 1
    return _EXIT_CODES[trial.passed]


def _settings(args: argparse.Namespace, root: Path, stored: dict[str, Any]) -> Settings:
    """Returns the settings of the trial's run, with this command's options, and with nothing to be recorded anew."""
    settings = Settings.restored(stored, secrets_of(root, None, os.environ))
    if any(job.agent.in_process for job in settings.jobs):
        raise TripupError(f"trial {args.id} ran a function in another program. Run that again, or `tripup show` it.")
    model = args.model or settings.model
    return replace(settings, record=False, refresh_model=False, cold=args.cold or settings.cold, model=model)


def _comparison(before: Trial, now: Trial) -> str:
    if now.digest == before.digest:
        return "The same as before, call for call."
    return f"It was {before.outcome} before, and is {now.outcome} now; its calls or its outcome differ."


async def _run_again(root: Path, settings: Settings, before: Trial) -> tuple[Trial, History, History, Scenario]:
    """Runs a trial again. Returns the new trial, its history, the baseline and the scenario."""
    async with open_context(root, settings, asker()) as context:
        job = next((job for job in settings.jobs if job.identity(context.secrets) == before.scenario), None)
        if job is None:
            raise TripupError(f"the run that holds trial {before.id} does not say how to start its agent.")
        async with replay_scenario(context, job, before.model) as prepared:
            say(sys.stderr, [Style.of(sys.stderr).field("note", text, indent=0) for text in prepared.notices])
            sample = Sample(_entry_of(before, prepared), before.index, before.repeat, before.wording)
            finished = await run_sample(prepared, sample)
            scenario = replace(prepared.scenario(), notes=list(prepared.notices))
            return replace(finished.trial, id=before.id), finished.history, prepared.baseline, scenario


def _entry_of(trial: Trial, prepared: PreparedScenario) -> PlanEntry:
    """Returns the entry of today's plan that repeats a stored trial."""
    if prepared.traced and trial.id == incident_entry(prepared).id:
        return incident_entry(prepared)
    planner = prepared.planner()
    # Steps may have shifted since. The id names the case, and the spec only says where it was then.
    entry = next((entry for entry in planner.sweep().entries if entry.id == trial.id), None)
    if entry is None:
        case = parse_case(trial.spec) if trial.spec else ()
        entry = planner.named([case]).entries[0]
    if trial.expected and entry.case:  # a spec, as it is spelt, does not say what it expects
        first = replace(entry.case[0], expect=tuple(trial.expected))
        entry = dataclasses.replace(entry, case=(first, *entry.case[1:]))
    return entry
