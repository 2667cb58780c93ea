"""`tripup publish DIR` writes the catalog and its suite as a static site."""

import argparse
import os
import sys
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.engine.context import secrets_of
from tripup.errors import TripupError
from tripup.report import builds, files, redaction, suite
from tripup.report.pages import publishing, site
from tripup.store.catalog.event_writer import committer
from tripup.store.catalog.store import Catalog

BUILDS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup publish`."""
    parser.add_argument("folder", metavar="DIR", type=Path, help="where to write it; nothing is uploaded")
    parser.add_argument("--author", metavar="NAME", help="who stands behind these results (default: git's user.name)")
    parser.add_argument("--messages", action="store_true", help="include prompts, answers, and tools' data")
    parser.add_argument("--build", metavar="LABEL", action="append", help=f"may be repeated (default: last {BUILDS})")


def execute(args: argparse.Namespace) -> int:
    """Writes the site, with secrets and local paths taken out."""
    root = Path.cwd()
    author = committer(root) if args.author is None else args.author
    author = author.strip()
    if not author:
        raise TripupError('a published catalog names who stands behind it. Pass --author "NAME".')
    scrub = redaction.scrubber(_PrivateText(root).hide)

    def redact(record: Any) -> Any:
        record = redaction.without_commands(record)
        if not args.messages:
            record = redaction.without_messages(record)
        return scrub(record)

    publication = site.Publication(author, f"{datetime.now(UTC):%Y-%m-%d}", args.messages)
    with Catalog.open(root, create=False) as catalog:
        catalog.last_run()  # refuses an empty catalog
        runs = publishing.runs_to_publish(catalog, args.build or builds.labels(catalog)[-BUILDS:])
        pages = publishing.pages(catalog, runs, publication, redact)
        tables = [("suite.toml", suite.dumps(catalog, runs, scrub))]
        written = files.write_folder(args.folder, chain(tables, pages), site.MARK, suite.MARK)
    held = "every message" if args.messages else "the tasks' text and the names of tools and paths, but no messages"
    lines = [
        f"wrote {count(written, 'file')} in the name of {author}; start at {args.folder / 'index.html'}",
        f"They hold {held}. Read them before you share them.",
    ]
    say(sys.stdout, map(Style(), lines))
    return 0


class _PrivateText:
    """What this machine knows to be private: its secrets, and its paths."""

    def __init__(self, root: Path) -> None:
        self._secrets = secrets_of(root, None, os.environ)
        self._paths = {f"{path}/": short for path, short in ((root, "./"), (Path.home(), "~/"))}

    def hide(self, text: str) -> str:
        """Returns the text with secrets hidden, and the project's and the home folder's paths shortened."""
        text = self._secrets.hide_output(text)
        for path, short in self._paths.items():
            if path != "//":  # that is the root folder, and it would match in every URL
                text = text.replace(path, short)
        return text
