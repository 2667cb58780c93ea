"""`tripup merge REPORT...` joins the reports of shards into one run, with the usual gate and outputs."""

import argparse
import secrets
from datetime import UTC, datetime
from pathlib import Path

from tripup.cli.outputs import Outputs, add_output_options, configured_gate
from tripup.core import words
from tripup.core.verdicts import failing_on
from tripup.errors import TripupError
from tripup.report import json_report
from tripup.report.merging import store_reports, whole_sweeps
from tripup.store.catalog.event_writer import UNLABELLED
from tripup.store.catalog.store import Catalog, Run


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup merge`."""
    parser.add_argument("reports", metavar="REPORT", nargs="+", help="a file that `tripup run --json` wrote")
    add_output_options(parser)


def execute(args: argparse.Namespace) -> int:
    """Files the reports in the catalog as one run, and reports it. Returns the gate's exit code."""
    root = Path.cwd()
    outputs = Outputs(args, root, configured_gate(root))
    reports = {name: json_report.load(Path(name)) for name in args.reports}
    sweeps = whole_sweeps(reports)
    labels = sorted({report.build or UNLABELLED for report in reports.values()})
    if len(labels) > 1 and not args.build:
        raise TripupError(f"these reports are of builds {words.listed(labels)}. To merge them even so, pass --build.")
    for report in reports.values():
        report.trials = [failing_on(outputs.fail_on, trial) for trial in report.trials]
    first = sweeps[0][0]
    with Catalog.open(root) as catalog:
        source = catalog.run(first.run) if len(sweeps) == 1 else None
        run = Run(
            id=secrets.token_hex(6),
            started=datetime.now(UTC).isoformat(),
            build=args.build or labels[0],
            seed=first.seed,
            settings=source.settings if source else {},
            finished=True,
        )
        store_reports(catalog, run, sweeps)
        return outputs.conclude(catalog, run)
