"""`tripup accept --baseline` makes the writes of the latest baselines the approved ones."""

import argparse
import sys
from pathlib import Path

from msgspec.structs import replace

from tripup.core import words
from tripup.core.terminal import Style, say
from tripup.core.verdicts import Scenario
from tripup.core.writes import BaselineWrites
from tripup.errors import TripupError
from tripup.report import builds, changed_writes, json_report
from tripup.store import approved_writes
from tripup.store.catalog.store import Catalog


def approve_writes(args: argparse.Namespace, root: Path) -> int:
    """Stores the writes of each baseline that needs approval, and prints what changed in it."""
    if args.ids or args.fresh:
        raise TripupError("--baseline approves writes, and an ID or --fresh is for trials. Run the two separately.")
    latest = {(writes.file, writes.model): (one, writes) for one in _scenarios(args, root) for writes in one.writes}
    if not latest:
        raise TripupError("--baseline: there is no baseline to approve. Run `tripup run -- COMMAND` first.")
    pending = [(scenario, writes) for scenario, writes in latest.values() if writes.needs_approval]
    files = {writes.file: approved_writes.load(_path_of(scenario, writes, root)) for scenario, writes in pending}
    style = Style.of(sys.stdout)
    lines = []
    for scenario, writes in pending:
        if writes.snapshot is None:
            continue
        files[writes.file].approve(writes.model, replace(writes.snapshot, reason=args.reason))
        name = ", ".join(filter(None, (words.scenario_name(scenario), writes.model)))
        lines.append(style.field("approved", name, indent=0))
        lines += [style.field(label, text) for label, text in changed_writes.lines_of(writes.changes, was="was")]
    for file, approved in files.items():
        approved_writes.save(root / file, approved)
    if files:
        lines.append(style(f"Commit {words.listed(list(files))}."))
    say(sys.stdout, lines or ["The baselines' writes were approved already, so nothing changed."])
    return 0


def _scenarios(args: argparse.Namespace, root: Path) -> list[Scenario]:
    """Returns the scenarios of the report or the build that was named, or else of the last run's build, oldest first.

    A whole build is taken since each use of pytest's `under_fault` is a run of its own.
    """
    if args.report:
        return json_report.load(args.report).scenarios
    with Catalog.open(root, create=False) as catalog:
        if args.build is None:
            tests = (run for run in reversed(catalog.runs()) if any(one.writes for one in catalog.scenarios(run.id)))
            last = next(tests, None)
            runs = catalog.runs(last.build) if last else []
        else:
            runs = builds.runs_of(catalog, args.build)
        return [scenario for run in runs for scenario in catalog.scenarios(run.id)]


def _path_of(scenario: Scenario, writes: BaselineWrites, root: Path) -> Path:
    """Returns the file for a baseline's approved writes. A report from elsewhere may name no other kind of file."""
    path = root / writes.file
    is_its_own = path.name.endswith(approved_writes.SUFFIX) and f"-{scenario.id}." in path.name
    is_in_reach = path.resolve().is_relative_to(root.resolve()) or any(path.parent.glob(f"*-{scenario.id}.*"))
    if not (is_its_own and is_in_reach):
        raise TripupError(f"--baseline: {writes.file} is no file of approved writes in this project. Run tripup here.")
    return path
