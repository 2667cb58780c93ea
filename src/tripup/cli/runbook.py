"""`tripup runbook [DIR]` writes a page for each dependency, for whoever is on call."""

import argparse
import os
import sys
from pathlib import Path

from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.report import builds, files, runbook
from tripup.store.catalog.store import Catalog


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup runbook`."""
    parser.add_argument(
        "folder", metavar="DIR", nargs="?", default="runbook", help="default: runbook; - is standard output"
    )
    parser.add_argument("--build", metavar="LABEL", help="from this build (default: that of the last run)")


def execute(args: argparse.Namespace) -> int:
    """Writes the pages to the folder, or to standard output."""
    with Catalog.open(Path.cwd(), create=False) as catalog:
        build = builds.named(catalog, args.build or builds.last_test_run(catalog).build)
        project = os.curdir if args.folder == files.STDOUT else os.path.relpath(Path.cwd(), args.folder)
        pages = runbook.pages(catalog, build, project)
        if args.folder == files.STDOUT:
            say(sys.stdout, (text for _, text in pages))
            return 0
        written = files.write_folder(Path(args.folder), pages, runbook.MARK)
    say(sys.stdout, [Style()(f"wrote {count(written, 'page')}; start at {Path(args.folder, 'README.md')}")])
    return 0
