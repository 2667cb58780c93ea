"""`tripup import FILE...`: add the runs of exports or JSON reports to this catalog."""

import argparse
import sys
from datetime import UTC, datetime
from pathlib import Path

from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.report import json_report
from tripup.report.merging import file_reports
from tripup.store.catalog import transfer
from tripup.store.catalog.event_writer import UNLABELLED
from tripup.store.catalog.store import Catalog, Run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", type=Path, help="an export, or a report from --json")


def execute(args: argparse.Namespace) -> int:
    with Catalog.open(Path.cwd()) as catalog:
        for path in args.files:
            added, held = _export(catalog, path) if transfer.is_export(path) else _report(catalog, path)
            known = f"; {held - added:,} already here" if held > added else ""
            say(sys.stdout, [Style()(f"imported {count(added, 'run')} from {path}{known}")])
    return 0


def _export(catalog: Catalog, path: Path) -> tuple[int, int]:
    with transfer.opened(path) as source:
        runs = source.runs()
        return len(transfer.absorb(source, catalog, runs)), len(runs)


def _report(catalog: Catalog, path: Path) -> tuple[int, int]:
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
    file_reports(catalog, run, [[report]])
    return 1, 1
