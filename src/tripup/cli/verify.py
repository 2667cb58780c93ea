"""`tripup verify [RUN]`: checks the chain of each record, and tells the story of one."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.rescue import chain_head, jobs
from tripup.rescue import timeline as story
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.record import BrokenRecord, JobRecord


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "exit codes: 0 intact, 1 broken, 2 bad usage"
    parser.add_argument(
        "run", nargs="?", metavar="RUN", help="a job or a record's file (default: all; the latest is shown)"
    )
    parser.add_argument("--hash", metavar="HEX", help="a hash that you noted earlier, which the chain must hold")
    parser.add_argument("--json", action="store_true", help="print the record's story as JSON")


def execute(args: argparse.Namespace) -> int:
    root = Path.cwd()
    chosen = Path(args.run) if args.run and Path(args.run).is_file() else jobs.find(root, args.run)
    broken, shown = [], None
    for path in [chosen] if args.run else jobs.paths(root):
        try:
            chain_head.check(root, record := JobRecord(path))
            if path == chosen and args.hash and args.hash.lower() not in record.hashes:
                raise BrokenRecord(path, "it does not hold that hash")
            shown = record if path == chosen else shown
        except BrokenRecord as error:
            broken.append(str(error))
    if args.json:
        print(json.dumps({"intact": not broken, "broken": broken, **(_as_json(shown) if shown else {})}, indent=2))
    elif shown:
        say(sys.stdout, _lines(shown, Style.of(sys.stdout)))
    say(sys.stderr, (Style()(f"tripup: {line}") for line in broken))
    return 1 if broken else 0


def _as_json(record: JobRecord) -> dict[str, Any]:
    timeline = [moment._asdict() for moment in story.timeline(record)]
    about = {"run": record.job, "state": jobs.state(record), "entries": len(record.entries), "hash": record.hashes[-1]}
    return {"format": 1, **about, "file": str(record.path), "timeline": timeline, "limits": story.limits(record)}


def _lines(record: JobRecord, style: Style) -> list[str]:
    torn = "; an unfinished last line is left out" if record.torn else ""
    chain = f"{style('INTACT', 'green')}    {count(len(record.entries), 'line')}, hash {record.hashes[-1]}{torn}"
    head = f"job {record.job}: {jobs.state(record)}, with {JournalIndex(record).progress()} done"
    limits = style.labelled("limits", story.limits(record), most=100)
    return [style(head, "bold"), *story.timeline_lines(record, style), "", *limits, chain]
