"""`tripup import FILE...` adds the runs of exports or JSON reports to this catalog."""

import argparse
import sys
from datetime import UTC, datetime
from pathlib import Path

from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.report import json_report
from tripup.report.merging import store_reports
from tripup.store.catalog import transfer
from tripup.store.catalog.event_writer import UNLABELLED
from tripup.store.catalog.store import Catalog, Run


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup import`."""
    parser.add_argument("files", metavar="FILE", nargs="+", type=Path, help="an export, or a report from --json")


def execute(args: argparse.Namespace) -> int:
    """Imports each file, and says how many of its runs were new."""
    with Catalog.open(Path.cwd()) as catalog:
        for path in args.files:
            if transfer.is_export(path):
                added, total = _import_export(catalog, path)
            else:
                added, total = _import_report(catalog, path)
            line = f"imported {count(added, 'run')} from {path}"
            if total > added:
                line += f"; {total - added:,} already here"
            say(sys.stdout, [Style()(line)])
    return 0


def _import_export(catalog: Catalog, path: Path) -> tuple[int, int]:
    """Adds the runs of an export. Returns how many were new, and how many it holds."""
    with transfer.open_export(path) as source:
        runs = source.runs()
        return len(transfer.copy_new_runs(source, catalog, runs)), len(runs)


def _import_report(catalog: Catalog, path: Path) -> tuple[int, int]:
    """Adds the one run of a JSON report. Returns how many were new, and how many it holds."""
    report = json_report.load(path)
    if catalog.run(report.run):
        return 0, 1
    run = Run(
        id=report.run,
        started=report.started or datetime.now(UTC).isoformat(),
        build=report.build or UNLABELLED,
        seed=report.seed,
        shard=report.shard,
        finished=True,
        imported=True,
    )
    store_reports(catalog, run, [[report]])
    return 1, 1
