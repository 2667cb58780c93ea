"""`tripup prune`: remove old runs from the catalog, and the records of the rescues among them."""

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
from tripup.store.catalog.store import Catalog

KEEP = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--keep", metavar="N", type=int, help=f"spare the newest N runs (with no option, {KEEP})")
    parser.add_argument("--older-than", metavar="DAYS", type=float, help="remove only runs older than this")
    parser.add_argument("--build", metavar="LABEL", help="remove only runs of this build")
    parser.add_argument("--dry-run", action="store_true", help="list what would go, and remove nothing")


def execute(args: argparse.Namespace) -> int:
    if not all(0 <= (value or 0) < math.inf for value in (args.keep, args.older_than)):
        raise TripupError("--keep and --older-than take a number from 0.")
    keep = KEEP if (args.keep, args.older_than, args.build) == (None, None, None) else args.keep or 0
    before = time.time() - args.older_than * 86400 if args.older_than else math.inf
    root, style = Path.cwd(), Style.of(sys.stdout)
    with Catalog.open(root, create=False) as catalog:
        runs = catalog.runs(args.build)
        if args.build is not None and not runs:
            builds.runs_of(catalog, args.build)  # which says what builds there are
        running = catalog.running()
        old = [
            run
            for run in runs[: max(0, len(runs) - keep)]
            if run.id not in running and datetime.fromisoformat(run.started).timestamp() < before
        ]
        records = {path.parent.name: path for path in jobs.paths(root)}
        unfinished = [run for run in old if run.id in records and not jobs.ends_completed(records[run.id])]
        old = [run for run in old if run not in unfinished]
        if args.dry_run and old:
            rows = [[run.id, run.build, words.moment(run.started)] for run in old]
            say(sys.stdout, style.table(["run", "build", "started"], rows))
        left = len(catalog.runs()) - len(old)
        if old and not args.dry_run:
            for run in old:  # the folder first: with its run gone, no later prune would find it
                if run.id in records:
                    shutil.rmtree(records[run.id].parent)
            catalog.remove([run.id for run in old])
    rescues = sum(run.id in records for run in old)
    gone = count(len(old), "run") + (f", with the records of {count(rescues, 'rescue')}" if rescues else "")
    lines = [f"{'would remove' if args.dry_run else 'removed'} {gone}, leaving {left:,}"]
    lines += [f"kept job {run.id}, which `tripup resume` can still finish" for run in unfinished]
    say(sys.stdout, lines)
    return 0
