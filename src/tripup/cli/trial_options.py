"""The arguments by which `tripup show` and `tripup replay` name a stored trial."""

import argparse

from tripup.errors import TripupError
from tripup.store.catalog.store import Catalog, StoredTrial

_LARGEST_INDEX = 2**63 - 1  # that SQLite can hold


def add_trial_options(parser: argparse.ArgumentParser) -> None:
    """Adds a trial's id, and the options that choose among the records which have it."""
    parser.add_argument("id", metavar="ID", help="a trial's id, or any unique start of it")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--run", metavar="RUN", help="as it went in this run or job (default: the latest that has it)")
    source.add_argument("--build", metavar="LABEL", help="as it last went in this build")
    parser.add_argument(
        "--index", metavar="N", type=int, help="with --run: which sample or model, by its `index` (default: the first)"
    )


def named_trial(catalog: Catalog, args: argparse.Namespace) -> StoredTrial:
    """Returns the trial that the arguments name."""
    if args.index is not None and not (args.run and 0 <= args.index <= _LARGEST_INDEX):
        raise TripupError("--index takes a trial's place in the plan of a run, from 0, so it needs --run RUN too.")
    if args.run is None:
        return catalog.find_trial(args.id, args.build)
    return catalog.find_trial_of_run(args.id, args.run, args.index)
