"""`tripup show ID` prints a trial's timeline."""

import argparse
import sys
from pathlib import Path

from tripup.cli.trial_options import add_trial_options, named_trial
from tripup.core.terminal import Style, say
from tripup.report import incidents, timeline
from tripup.store.catalog.store import Catalog


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup show`."""
    add_trial_options(parser)
    parser.add_argument("--full", action="store_true", help="print long texts in full")


def execute(args: argparse.Namespace) -> int:
    """Finds the trial in the catalog, and prints its timeline."""
    with Catalog.open(Path.cwd(), create=False) as catalog:
        found = named_trial(catalog, args)
        history = catalog.find_history(found.run, found.trial.index)
        baseline = catalog.find_baseline(found.run, found.trial.scenario)
    say(sys.stdout, [timeline.render(found.trial, history, baseline, Style.of(sys.stdout), args.full)])
    say(sys.stdout, incidents.console(found.trial, history, Style.of(sys.stdout)))
    return 0
