"""`tripup gate -- COMMAND`, and `tripup gate --check`."""

import argparse
import os
import sys
from contextlib import aclosing
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from tripup.cli.outputs import FILES, add_output_options, deliver
from tripup.cli.scenario_options import add_judge_option, add_scenario_options, scenario_settings
from tripup.cli.terminal_loop import asker, run_async
from tripup.config.load import load_config
from tripup.core import words
from tripup.core.terminal import Style, say
from tripup.engine.baseline_errors import OutgrewRecording
from tripup.engine.context import RunContext, open_context, secrets_of
from tripup.engine.gate import staleness
from tripup.engine.gate.staleness import Reason
from tripup.engine.gate.strategy import PhaseRunner, fingerprint_of
from tripup.engine.loop import prepare_scenario, run_strategy
from tripup.engine.settings import Job, Settings
from tripup.errors import TripupError
from tripup.report import files, json_report
from tripup.store import gate_record as records
from tripup.store.catalog.event_writer import default_build
from tripup.store.catalog.store import Catalog
from tripup.store.gate_profile import PROFILES, GateProfile, profile_of
from tripup.store.gate_record import GateRecord, Phase


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "tripup gate [options] -- COMMAND..."
    group = parser.add_argument_group("the gate")
    group.add_argument(
        "--risk", choices=PROFILES, help="sets the phases, repeats and thresholds (default: [intent.risk], or high)"
    )
    group.add_argument("--result", metavar="FILE", default=records.FILE, help=f"its record (default: {records.FILE})")
    mode = group.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="run no trial: fail unless the record still holds")
    mode.add_argument("--again", action="store_true", help="run only the phases that --check names")
    mode.add_argument("--plan", action="store_true", help="print each phase's trials, and run none")
    add_scenario_options(parser)
    add_judge_option(parser)
    add_output_options(parser)


def execute(args: argparse.Namespace) -> int:
    root = Path.cwd()
    path = root / args.result
    if args.fail_on:
        raise TripupError("--fail-on: any failing outcome fails the gate. Leave it out, or use `tripup run`.")
    if args.check or args.again:
        if args.record:
            raise TripupError("--record makes real writes, and a check must make none. Leave one of them out.")
        if args.check and (other := next((name for name in FILES if name != "json" and getattr(args, name)), None)):
            raise TripupError(f"--check runs no trial, so --{other} would have nothing to show. Use --json.")
        if not path.exists() and args.check:
            return _tell(args, None, [Reason(f"there is no {args.result}: the gate has not been run here")], [])
    earlier = records.load(path) if (args.check or args.again) and path.exists() else None
    settings = _settings(args, root, earlier)
    intent = settings.config.intent
    # A record that was made with --risk is checked at that risk, unless another is given.
    as_before = earlier and earlier.profile.basis == "as asked" and not (args.risk or intent.risk.level)
    profile = profile_of(intent, earlier.profile.risk if earlier and as_before else args.risk)
    if not args.check:
        files.check_writable(str(path), "--result")
        if args.model != "live":  # which draws no fresh sample
            profile = replace(profile, repeats=1)
    settings = replace(settings, repeat=profile.repeats, exhaustive=profile.exhaustive, plan_only=args.plan)
    return run_async(_gate(args, root, settings, profile, earlier))


def _settings(args: argparse.Namespace, root: Path, earlier: GateRecord | None) -> Settings:
    """With no agent on the command line or in the config, the record's own."""
    if earlier is None or args.command or load_config(root, args.config).agent:
        return scenario_settings(args, root)
    try:
        jobs: list[Job] = Settings.restored({"jobs": earlier.jobs}, secrets_of(root, None, os.environ)).jobs
        args.command, args.service = jobs[0].agent.words, [*earlier.services, *args.service]
    except (ValueError, IndexError):
        raise TripupError(f"{args.result} does not say what was run. Put the agent's command after --.") from None
    return replace(scenario_settings(args, root), jobs=jobs)


async def _gate(
    args: argparse.Namespace, root: Path, settings: Settings, profile: GateProfile, earlier: GateRecord | None
) -> int:
    def conclude(record: GateRecord) -> None:
        record.build = args.build or default_build(root)
        files.write(root / args.result, json_report.pretty(record))
        with Catalog.open(root) as catalog:
            catalog.notes.put(records.NOTE, record.run, record, format=records.FORMAT)

    async with open_context(root, settings, asker()) as context:
        kept: list[Phase] = []
        if earlier:
            reasons = await _reasons(context, earlier, profile)
            again = staleness.to_run_again(reasons, profile)
            if args.check or not reasons:
                return _tell(args, earlier, reasons, again)
            kept = [phase for phase in earlier.phases if phase.number not in again]
        gate = replace(settings.config.gate, fail_on=None, thresholds=[])  # the profile has its own
        async with aclosing(run_strategy(context, PhaseRunner(context, profile, conclude, kept))) as events:
            return await deliver(events, args, root, gate)


async def _reasons(context: RunContext, record: GateRecord, profile: GateProfile) -> list[Reason]:
    """The build's fingerprint comes from its baseline, which is replayed with its writes contained."""
    if context.settings.model != "live":
        profile = replace(profile, repeats=min(profile.repeats, record.profile.repeats))
    reasons = list(staleness.of_the_record(record, context.settings.config, profile, datetime.now(UTC)))
    now = {}
    for job in context.held_out.jobs:
        if job.identity(context.secrets) not in record.fingerprint:
            return [*reasons, Reason(f"{job.title}, on this task, is not in the record")]
        try:
            async with prepare_scenario(context, job, recorded=True) as prepared:
                now[prepared.id] = fingerprint_of(prepared)
        except OutgrewRecording as error:
            return [*reasons, Reason(f"the prompt, a tool or the model changed: {error}")]
    return [*reasons, *staleness.of_the_build(record, now)]


def _tell(args: argparse.Namespace, record: GateRecord | None, reasons: list[Reason], again: list[int]) -> int:
    stream = sys.stderr if args.json == files.STDOUT else sys.stdout
    style = Style.of(stream)
    lines = list(style.labelled("stale", [reason.text for reason in reasons]))
    if record and not reasons:
        when = f"passed on {words.moment(record.date)}, at {record.profile.risk} risk"
        lines.append(style("PASS      ", "green") + style(f"the gate was {when}, and nothing has changed since"))
    else:
        phases = f"phase{'s' * (len(again) > 1)} {', '.join(map(str, again))}"
        lines.append(
            style("FAIL      ", "red") + (f"run {phases} again: tripup gate --again" if again else "run `tripup gate`")
        )
    say(stream, lines)
    if args.json:
        found = {"format": records.FORMAT, "holds": not reasons, "reasons": [reason.text for reason in reasons]}
        files.write(args.json, json_report.pretty(found | {"run_again": again, "record": record}))
    return 1 if reasons else 0
