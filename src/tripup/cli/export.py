"""`tripup export FILE` writes the catalog as one file, for `tripup import` on another machine."""

import argparse
import sys
from pathlib import Path

from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.errors import TripupError
from tripup.report import builds, files
from tripup.store.catalog import transfer
from tripup.store.catalog.store import Catalog


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup export`."""
    parser.add_argument("file", metavar="FILE", help="where to write it; - is standard output")
    parser.add_argument("--build", metavar="LABEL", action="append", help="just this build; may be repeated")


def execute(args: argparse.Namespace) -> int:
    """Exports the runs of the named builds, or else every run."""
    with Catalog.open(Path.cwd(), create=False) as catalog, transfer.temporary_catalog() as export:
        if Path(args.file).resolve() == catalog.database.path.resolve():
            raise TripupError(f"{args.file} is the catalog itself. Name another file.")
        files.check_writable(args.file, "export")
        chosen = []
        for label in args.build or ():
            chosen += builds.runs_of(catalog, label)
        copied = transfer.copy_new_runs(catalog, export, chosen or catalog.runs())
        files.write(args.file, transfer.as_one_file(export))
    if args.file != files.STDOUT:
        say(sys.stdout, [Style()(f"exported {count(len(copied), 'run')} to {args.file}")])
    return 0
