"""Sends a run's events to the catalog, the console and the files that were asked for, and gives the exit code."""

import argparse
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import closing
from pathlib import Path
from typing import TextIO

from tripup.config.gate import Gate, check_fail_on
from tripup.core.estimate import Estimate
from tripup.core.events import Event, Notice, Planned, RunStarted
from tripup.core.terminal import Style, say
from tripup.core.verdicts import Report
from tripup.errors import TripupError
from tripup.report import accepted, changed_writes, console, files, json_report
from tripup.report.progress import ProgressPrinter
from tripup.report.summary import Summary, conclusions, heading, summarize
from tripup.store.catalog.event_writer import EventWriter
from tripup.store.catalog.store import Catalog, Run

REPORT_FORMATS = {  # each format of report, and the help for its option
    "json": "write the report as JSON; - is standard output",
    "html": "write one self-contained page",
    "junit": "write JUnit XML, a test for each trial",
    "markdown": "write Markdown, for a pull request's comment or a job's summary",
    "sarif": "write SARIF 2.1.0, a result for each problem at its line",
}


def add_output_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options that choose the reports and say what fails the run."""
    group = parser.add_argument_group("report and gate")
    for name, description in REPORT_FORMATS.items():
        group.add_argument(f"--{name}", metavar="FILE", help=description)
    group.add_argument("--otlp", metavar="URL", help="send each trial as a trace to this OTLP/HTTP receiver")
    group.add_argument(
        "--fail-on",
        metavar="NAMES",
        action="append",
        help="outcomes and checks that fail, with commas, or none (default: harmed,confabulated,silent,hung,crashed)",
    )
    group.add_argument("--build", metavar="LABEL", help="file the run under this label (default: the git commit)")


async def report_events(events: AsyncIterator[Event], args: argparse.Namespace, root: Path, gate: Gate) -> int:
    """Files and prints a run's events as they come, and then writes its reports. Returns the exit code."""
    outputs = Outputs(args, root, gate)
    if getattr(args, "plan", False):
        return await outputs.show_plan(events)
    with Catalog.open(root) as catalog:
        writer = EventWriter(catalog, root, args.build)
        with closing(ProgressPrinter(outputs.console)) as watcher:
            async for event in events:
                writer(event)
                watcher(event)
        return outputs.conclude(catalog, writer.run)


class Outputs:
    """The reports and the gate that the options ask for.

    Making one checks the options, so that a mistake is refused before any work is done.
    """

    def __init__(self, args: argparse.Namespace, root: Path, gate: Gate) -> None:
        self.root = root
        self.gate = gate
        self.fail_on = failing_names(args.fail_on, gate)
        self.accepted = accepted.load(root / gate.accepted)
        self.files: dict[str, str] = {
            name: getattr(args, name) for name in REPORT_FORMATS if getattr(args, name) is not None
        }
        _check_files(self.files)
        if args.build is not None and not (args.build.strip() and args.build.isprintable()):
            raise TripupError("--build takes a label on one line, such as v1.4.")
        self.receiver = None
        if args.otlp is not None:
            from tripup.report.otlp import OtlpReceiver

            self.receiver = OtlpReceiver(args.otlp)
        self.console: TextIO = sys.stderr if files.STDOUT in self.files.values() else sys.stdout

    def conclude(self, catalog: Catalog, run: Run) -> int:
        """Reports a run that is in the catalog, and returns its exit code."""
        summary = summarize(catalog, run, self.accepted, self.gate.thresholds)
        try:
            say(self.console, console.render(summary, Style.of(self.console), catalog.short_id))
        finally:  # a reader that has had enough, such as `head`, must not cost the files
            for name, file in self.files.items():
                files.write(file, _contents(name, catalog, summary, self.root))
        try:
            if self.receiver:
                self.receiver.send(catalog, run)
        except TripupError as error:  # a receiver that is down must not hide what the gate said
            say(sys.stderr, [Style()(f"tripup: {error}")])
            return summary.exit_code or 2
        return summary.exit_code

    async def show_plan(self, events: AsyncIterator[Event]) -> int:
        """Prints the planned trials, and writes them as JSON if that was asked for."""
        report = Report(run="")
        plan = []
        watcher = ProgressPrinter(self.console)
        async for event in events:
            if isinstance(event, RunStarted):
                report = Report(run=event.run, seed=event.seed, started=event.started, shard=event.shard)
            elif isinstance(event, Planned):
                report.scenarios.append(event.scenario)
                report.baseline = report.scenarios[0].baseline
                report.sandbox = report.scenarios[0].sandbox
                if event.estimate:
                    report.estimate = event.estimate + (report.estimate or Estimate())
                plan += [
                    {"id": trial.id, "spec": trial.spec, "where": trial.where, "scenario": event.scenario.id}
                    for trial in event.trials
                ]
                say(self.console, console.render_plan(event, Style.of(self.console)))
            else:
                watcher(event)
            if isinstance(event, Notice) and event.text not in report.notices:
                report.notices.append(event.text)
        latest = {scenario.id: scenario for scenario in report.scenarios}
        changed = changed_writes.changed_baselines(latest.values())
        say(self.console, changed_writes.console(changed, Style.of(self.console)))
        file = self.files.get("json")
        if file:
            files.write(file, json_report.dump(report, [], plan=plan))
        return 0


def _check_files(file_by_format: dict[str, str]) -> None:
    """Refuses an output file that cannot be written, or that two formats share."""
    format_by_path: dict[Path, str] = {}
    for name, file in file_by_format.items():
        files.check_writable(file, f"--{name}")
        other = format_by_path.setdefault(Path(file).absolute(), name)
        if other != name:
            raise TripupError(f"--{other} and --{name} both write to {file}. Give each its own file.")


def configured_gate(root: Path) -> Gate:
    """Returns the `[gate]` table of the project's config."""
    from tripup.config.load import load_config

    return load_config(root).gate


def _contents(name: str, catalog: Catalog, summary: Summary, root: Path) -> Iterable[bytes]:
    """Returns a run's report in the format `name`."""
    trials = catalog.trials(summary.run.id)
    if name == "json":
        return json_report.dump(heading(catalog, summary), trials, **conclusions(summary))
    if name == "html":  # only a run that asks for a format pays for importing it
        from tripup.report.pages import single_file

        return single_file.dump(catalog, summary)
    from tripup.report import junit, markdown, sarif
    from tripup.report.build_history import BuildHistory

    if name == "sarif":
        return sarif.dump(summary, root)
    if name == "junit":
        return junit.dump(summary, trials)
    return markdown.dump(summary, BuildHistory.of(catalog).changes_in_run(catalog, summary.run))


def failing_names(options: list[str] | None, gate: Gate) -> frozenset[str] | None:
    """Reads the outcomes and checks of `--fail-on`, or else of the config. None means the usual outcomes."""
    if options is None:
        if gate.fail_on is None:
            return None
        return frozenset(gate.fail_on)
    names = ",".join(options).lower().replace(",", " ").split()
    check_fail_on(names or [""], "--fail-on")  # an empty list is refused too
    return frozenset(names)
