"""`tripup prune` removes old runs from the catalog, and the records of the rescues among them."""

import argparse
import math
import shutil
import sys
import time
from datetime import datetime
from pathlib import Path

from tripup.core import words
from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.errors import TripupError
from tripup.report import builds
from tripup.rescue import jobs
from tripup.store.catalog.store import Catalog, Run

KEEP = 20
_SECONDS_PER_DAY = 86_400


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup prune`."""
    parser.add_argument("--keep", metavar="N", type=int, help=f"spare the newest N runs (with no option, {KEEP})")
    parser.add_argument("--older-than", metavar="DAYS", type=float, help="remove only runs older than this")
    parser.add_argument("--build", metavar="LABEL", help="remove only runs of this build")
    parser.add_argument("--dry-run", action="store_true", help="list what would go, and remove nothing")


def execute(args: argparse.Namespace) -> int:
    """Removes the old runs, or lists them under --dry-run. A job that can still be resumed is kept."""
    if not all(0 <= (value or 0) < math.inf for value in (args.keep, args.older_than)):
        raise TripupError("--keep and --older-than take a number from 0.")
    root = Path.cwd()
    with Catalog.open(root, create=False) as catalog:
        old = _old_runs(catalog, args)
        records = {path.parent.name: path for path in jobs.paths(root)}  # of rescues, by run
        unfinished = [run for run in old if run.id in records and not jobs.ends_completed(records[run.id])]
        old = [run for run in old if run not in unfinished]
        rescue_folders = [records[run.id].parent for run in old if run.id in records]
        left = len(catalog.runs()) - len(old)
        if old and args.dry_run:
            rows = [[run.id, run.build, words.moment(run.started)] for run in old]
            say(sys.stdout, Style.of(sys.stdout).table(["run", "build", "started"], rows))
        elif old:
            for folder in rescue_folders:  # the folder first: with its run gone, no later prune would find it
                shutil.rmtree(folder)
            catalog.remove([run.id for run in old])
    verb = "would remove" if args.dry_run else "removed"
    removed = count(len(old), "run")
    if rescue_folders:
        removed += f", with the records of {count(len(rescue_folders), 'rescue')}"
    lines = [f"{verb} {removed}, leaving {left:,}"]
    lines += [f"kept job {run.id}, which `tripup resume` can still finish" for run in unfinished]
    say(sys.stdout, lines)
    return 0


def _old_runs(catalog: Catalog, args: argparse.Namespace) -> list[Run]:
    """Returns the runs that the options select for removal, except those that are still running."""
    keep = args.keep or 0
    if args.keep is None and args.older_than is None and args.build is None:
        keep = KEEP
    cutoff = math.inf
    if args.older_than:
        cutoff = time.time() - args.older_than * _SECONDS_PER_DAY
    runs = catalog.runs(args.build)
    if args.build is not None and not runs:
        builds.runs_of(catalog, args.build)  # which says what builds there are
    running = catalog.running()
    older = runs[: max(0, len(runs) - keep)]
    return [run for run in older if run.id not in running and datetime.fromisoformat(run.started).timestamp() < cutoff]
