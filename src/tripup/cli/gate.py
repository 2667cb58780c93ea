"""`tripup gate -- COMMAND` tests an agent against its intent in phases, and writes a record of the result.

`tripup gate --check` says whether that record still holds.
"""

import argparse
import os
import sys
from contextlib import aclosing
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from tripup.cli.outputs import REPORT_FORMATS, add_output_options, report_events
from tripup.cli.scenario_options import add_judge_option, add_scenario_options, scenario_settings
from tripup.cli.terminal_loop import asker, run_async
from tripup.config.load import load_config
from tripup.core import words
from tripup.core.terminal import Style, say
from tripup.core.writes import WriteChange
from tripup.engine.baseline_errors import OutgrewRecording
from tripup.engine.context import RunContext, open_context, secrets_of
from tripup.engine.gate import staleness
from tripup.engine.gate.staleness import Reason
from tripup.engine.gate.strategy import PhaseRunner, fingerprint_of
from tripup.engine.loop import replay_scenario, run_strategy
from tripup.engine.settings import Job, Settings
from tripup.errors import TripupError
from tripup.report import changed_writes, files, json_report
from tripup.review import decisions
from tripup.store import gate_record as records
from tripup.store.catalog.event_writer import default_build
from tripup.store.catalog.store import Catalog
from tripup.store.gate_profile import AS_ASKED, PROFILES, GateProfile, profile_of
from tripup.store.gate_record import GateRecord, Phase


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup gate`."""
    parser.usage = "tripup gate [options] -- COMMAND..."
    group = parser.add_argument_group("the gate")
    group.add_argument(
        "--risk", choices=PROFILES, help="sets the phases, repeats and thresholds (default: [intent.risk], or high)"
    )
    group.add_argument(
        "--result",
        metavar="FILE",
        default=records.FILE,
        help=f"the file for the gate's result (default: {records.FILE})",
    )
    mode = group.add_mutually_exclusive_group()
    mode.add_argument(
        "--check", action="store_true", help="run no trial, and fail unless the stored result is still valid"
    )
    mode.add_argument("--again", action="store_true", help="run only the phases that --check names")
    group.add_argument(
        "--phase", metavar="N", type=int, choices=records.TITLES, help="run only this phase, and add it to the result"
    )
    mode.add_argument("--plan", action="store_true", help="print each phase's trials, and run none")
    add_scenario_options(parser)
    add_judge_option(parser)
    add_output_options(parser)


def execute(args: argparse.Namespace) -> int:
    """Runs the gate, or checks its earlier record. Returns 0 if it passes."""
    root = Path.cwd()
    path = root / args.result
    _check_combination(args)
    earlier = None
    if args.check or args.again:
        if path.exists():
            earlier = records.load(path)
        elif args.check:
            reason = Reason(f"there is no {args.result}: the gate has not been run here")
            return _report_check(args, None, [reason], [])
    elif args.phase and path.exists() and not (args.record or args.plan):
        earlier = records.load(path)
    settings = _settings(args, root, earlier)
    profile = _profile(args, settings, earlier)
    if args.phase and args.phase > profile.phases:
        raise TripupError(f"--phase {args.phase}: {profile.risk} risk does not ask for it. Pass a higher --risk.")
    if not args.check:
        files.check_writable(str(path), "--result")
        if args.model != "live":  # only a live model gives a fresh sample on each repeat
            profile = replace(profile, repeats=1)
    settings = replace(settings, repeat=profile.repeats, exhaustive=profile.exhaustive, plan_only=args.plan)
    return run_async(_gate(args, root, settings, profile, earlier))


def _check_combination(args: argparse.Namespace) -> None:
    """Refuses the options that make no sense for the gate, or for a check of its record."""
    if args.fail_on:
        raise TripupError("--fail-on: any failing outcome fails the gate. Leave it out, or use `tripup run`.")
    if args.phase and (args.check or args.again):
        raise TripupError("--phase names a phase to run, and --check and --again find their own. Leave one out.")
    if args.record and (args.check or args.again):
        raise TripupError("--record makes real writes, and a check must make none. Leave one of them out.")
    if args.check:
        for name in REPORT_FORMATS:
            if name != "json" and getattr(args, name):
                raise TripupError(f"--check runs no trial, so --{name} would have nothing to show. Use --json.")


def _profile(args: argparse.Namespace, settings: Settings, earlier: GateRecord | None) -> GateProfile:
    """Returns the profile for the risk. A record made with --risk is checked at that risk, unless another is given."""
    intent = settings.config.intent
    is_risk_given = args.risk or intent.risk.level
    if earlier and earlier.profile.basis == AS_ASKED and not is_risk_given:
        return profile_of(intent, earlier.profile.risk)
    return profile_of(intent, args.risk)


def _settings(args: argparse.Namespace, root: Path, earlier: GateRecord | None) -> Settings:
    """Returns the run's settings. With no agent on the command line or in the config, it takes the record's."""
    if earlier is None or args.command or load_config(root, args.config).agent:
        return scenario_settings(args, root)
    try:
        jobs: list[Job] = Settings.restored({"jobs": earlier.jobs}, secrets_of(root, None, os.environ)).jobs
        args.command = jobs[0].agent.words
        args.service = [*earlier.services, *args.service]
    except (ValueError, IndexError):
        raise TripupError(f"{args.result} does not say what was run. Put the agent's command after --.") from None
    return replace(scenario_settings(args, root), jobs=jobs)


async def _gate(
    args: argparse.Namespace, root: Path, settings: Settings, profile: GateProfile, earlier: GateRecord | None
) -> int:
    """Runs the phases, but not those that still hold in the `earlier` record. Under --check it runs none."""

    def save_record(record: GateRecord) -> None:
        record.build = args.build or default_build(root)
        files.write(root / args.result, json_report.pretty(record))
        with Catalog.open(root) as catalog:
            catalog.notes.put(records.NOTE_KIND, record.run, record, format=records.FORMAT)

    settings.config.gate = replace(settings.config.gate, fail_on=None, thresholds=[])  # the profile has its own
    async with open_context(root, settings, asker()) as context:
        kept: list[Phase] = []
        if earlier:
            reasons = await _stale_reasons(context, earlier, profile)
            again = staleness.to_run_again(reasons, profile)
            if args.check or (args.again and not reasons):
                return _report_check(args, earlier, reasons, again)
            kept = [phase for phase in earlier.phases if phase.number not in (*again, args.phase)]
        runner = PhaseRunner(context, profile, save_record, kept, args.phase)
        async with aclosing(run_strategy(context, runner)) as events:
            return await report_events(events, args, root, settings.config.gate)


async def _stale_reasons(context: RunContext, record: GateRecord, profile: GateProfile) -> list[Reason]:
    """Returns the reasons why a record no longer holds.

    The build's fingerprint comes from its baseline, which is replayed with its writes contained.
    """
    if context.settings.model != "live":
        profile = replace(profile, repeats=min(profile.repeats, record.profile.repeats))
    reasons = list(staleness.reasons_in_record(record, context.settings.config, profile, datetime.now(UTC)))
    decided = decisions.load(context.root / context.settings.config.gate.reviews)
    reasons += staleness.reasons_in_decisions(record, decided)
    fingerprints = {}
    for job in context.held_out.jobs:
        if job.identity(context.secrets) not in record.fingerprint:
            return [*reasons, Reason(f"{job.title}, on this task, is not in the record")]
        try:
            async with replay_scenario(context, job) as prepared:
                fingerprints[prepared.id] = fingerprint_of(prepared)
                reasons += map(_unapproved, prepared.scenario().changed_writes)
        except OutgrewRecording as error:
            return [*reasons, Reason(f"the prompt, a tool or the model changed: {error}")]
    return [*reasons, *staleness.reasons_in_build(record, fingerprints)]


def _unapproved(change: WriteChange) -> Reason:
    values = " -> ".join(filter(None, (change.approved, change.now)))
    return Reason(f"a write is not approved: {changed_writes.summary_of(change)} ({values})")


def _report_check(args: argparse.Namespace, record: GateRecord | None, reasons: list[Reason], again: list[int]) -> int:
    """Prints whether the record holds, and if not, which phases to run `again`. Returns the exit code."""
    stream = sys.stderr if args.json == files.STDOUT else sys.stdout
    style = Style.of(stream)
    lines = list(style.labelled("stale", [reason.text for reason in reasons]))
    if record and not reasons:
        when = f"passed on {words.moment(record.date)}, at {record.profile.risk} risk"
        lines.append(style("PASS      ", "green") + style(f"the gate was {when}, and nothing has changed since"))
    elif again:
        noun = "phases" if len(again) > 1 else "phase"
        numbers = ", ".join(map(str, again))
        lines.append(style("FAIL      ", "red") + f"run {noun} {numbers} again: tripup gate --again")
    else:
        lines.append(style("FAIL      ", "red") + "run `tripup gate`")
    say(stream, lines)
    if args.json:
        found = {"format": records.FORMAT, "holds": not reasons, "reasons": [reason.text for reason in reasons]}
        files.write(args.json, json_report.pretty(found | {"run_again": again, "record": record}))
    return 1 if reasons else 0
