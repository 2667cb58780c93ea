"""`tripup verify [RUN]` checks the hash chain of each rescue's record, and prints the timeline of one."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.rescue import chain_head, jobs, timeline
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.record import BrokenRecord, JobRecord


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup verify`."""
    parser.epilog = "exit codes: 0 intact, 1 broken, 2 bad usage"
    parser.add_argument(
        "run", nargs="?", metavar="RUN", help="a job or a record's file (default: all; the latest is shown)"
    )
    parser.add_argument(
        "--hash", metavar="HEX", help="check that the record still holds this hash, which you noted earlier"
    )
    parser.add_argument("--json", action="store_true", help="print the record's timeline as JSON")


def execute(args: argparse.Namespace) -> int:
    """Checks the named record, or else all of them. Returns 1 if any is broken."""
    root = Path.cwd()
    names_a_file = args.run and Path(args.run).is_file()
    chosen = Path(args.run) if names_a_file else jobs.find(root, args.run)
    paths = [chosen] if args.run else jobs.paths(root)
    broken = []
    chosen_record = None  # stays None if it is broken
    for path in paths:
        try:
            record = JobRecord(path)
            chain_head.check(root, record)
            if path == chosen:
                if args.hash and args.hash.lower() not in record.hashes:
                    raise BrokenRecord(path, "it does not hold that hash")
                chosen_record = record
        except BrokenRecord as error:
            broken.append(str(error))
    if args.json:
        result = {"intact": not broken, "broken": broken}
        if chosen_record:
            result |= _as_json(chosen_record)
        print(json.dumps(result, indent=2))
    elif chosen_record:
        say(sys.stdout, _lines(chosen_record, Style.of(sys.stdout)))
    say(sys.stderr, (Style()(f"tripup: {line}") for line in broken))
    return 1 if broken else 0


def _as_json(record: JobRecord) -> dict[str, Any]:
    return {
        "format": 1,
        "run": record.job,
        "state": jobs.state(record),
        "entries": len(record.entries),
        "hash": record.hashes[-1],
        "file": str(record.path),
        "timeline": [moment._asdict() for moment in timeline.timeline(record)],
        "limits": timeline.limits(record),
    }


def _lines(record: JobRecord, style: Style) -> list[str]:
    chain = f"{style('INTACT', 'green')}    {count(len(record.entries), 'line')}, hash {record.hashes[-1]}"
    if record.torn:
        chain += "; an unfinished last line is left out"
    head = f"job {record.job}: {jobs.state(record)}, with {JournalIndex(record).progress()} done"
    limits = style.labelled("limits", timeline.limits(record), most=100)
    return [style(head, "bold"), *timeline.timeline_lines(record, style), "", *limits, chain]
