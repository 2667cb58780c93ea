"""`tripup show ID` prints a trial's timeline."""

import argparse
import sys
from pathlib import Path

from tripup.core.terminal import Style, say
from tripup.report import timeline
from tripup.store.catalog.store import Catalog


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup show`."""
    parser.add_argument("id", metavar="ID", help="a trial's id, or any unique start of it")
    parser.add_argument("--build", metavar="LABEL", help="as it went in this build (default: the latest run)")
    parser.add_argument("--full", action="store_true", help="print long texts in full")


def execute(args: argparse.Namespace) -> int:
    """Finds the trial in the catalog, and prints its timeline."""
    with Catalog.open(Path.cwd(), create=False) as catalog:
        found = catalog.find_trial(args.id, args.build)
        history = catalog.find_history(found.run, found.trial.index)
        baseline = catalog.find_baseline(found.run, found.trial.scenario)
    say(sys.stdout, [timeline.render(found.trial, history, baseline, Style.of(sys.stdout), args.full)])
    return 0
