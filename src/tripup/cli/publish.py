"""`tripup publish DIR`: the catalog and its suite as a static site."""

import argparse
import os
import sys
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from tripup.config.load import load_config
from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.errors import TripupError
from tripup.report import builds, files, redaction, suite
from tripup.report.pages import publishing, site
from tripup.store.catalog.event_writer import committer
from tripup.store.catalog.store import Catalog
from tripup.store.recording.secrets import Secrets

BUILDS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="where to write it; nothing is uploaded")
    parser.add_argument("--author", metavar="NAME", help="who stands behind these results (default: git's user.name)")
    parser.add_argument("--messages", action="store_true", help="include prompts, answers, and tools' data")
    parser.add_argument("--build", metavar="LABEL", action="append", help=f"may be repeated (default: last {BUILDS})")


def execute(args: argparse.Namespace) -> int:
    root = Path.cwd()
    if not (author := (committer(root) if args.author is None else args.author).strip()):
        raise TripupError('a published catalog names who stands behind it. Pass --author "NAME".')
    scrub = redaction.scrubber(_Known(root).hide)

    def edit(record: Any) -> Any:
        record = redaction.without_commands(record)
        return scrub(record if args.messages else redaction.without_messages(record))

    publication = site.Publication(author, f"{datetime.now(UTC):%Y-%m-%d}", args.messages)
    with Catalog.open(root, create=False) as catalog:
        catalog.last_run()
        runs = publishing.evidence(catalog, args.build or builds.labels(catalog)[-BUILDS:])
        pages = publishing.pages(catalog, runs, publication, edit)
        tables = [("suite.toml", suite.dumps(catalog, runs, scrub))]
        written = files.write_folder(args.folder, chain(tables, pages), site.MARK, suite.MARK)
    held = "every message" if args.messages else "the tasks' text and the names of tools and paths, but no messages"
    lines = [
        f"wrote {count(written, 'file')} in the name of {author}; start at {args.folder / 'index.html'}",
        f"They hold {held}. Read them before you share them.",
    ]
    say(sys.stdout, map(Style(), lines))
    return 0


class _Known:
    """What this machine knows to be private: its secrets, and its paths."""

    def __init__(self, root: Path) -> None:
        saved = {name: value or "" for name, value in dotenv_values(root / ".env", encoding="latin-1").items()}
        self._secrets = [Secrets(one) for one in (os.environ, saved, *(a.env for a in load_config(root).agent))]
        self._paths = {f"{path}/": short for path, short in ((root, "./"), (Path.home(), "~/"))}

    def hide(self, text: str) -> str:
        for secrets in self._secrets:
            text = secrets.hide(text)
        for path, short in self._paths.items():
            text = text.replace(path, short) if path != "//" else text
        return text
