"""`tripup approve ID --by NAME`."""

import argparse
import sys
from pathlib import Path

from tripup.core.terminal import Style, say
from tripup.rescue import jobs, proposals, timeline
from tripup.rescue.entries import Answer


def add_decision_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="from `tripup approvals`")
    parser.add_argument("--by", metavar="NAME", required=True, help="who decides; it goes on the record")


def configure(parser: argparse.ArgumentParser) -> None:
    add_decision_options(parser)
    fate = parser.add_argument_group("a write whose fate is unknown").add_mutually_exclusive_group()
    fate.add_argument("--made", dest="fate", action="store_const", const="made", help="go on without sending it")
    fate.add_argument("--not-made", dest="fate", action="store_const", const="not-made", help="let it be sent again")


def execute(args: argparse.Namespace) -> int:
    return decide(args, args.fate or "approved")


def decide(args: argparse.Namespace, answer: Answer) -> int:
    record, proposal, decided = proposals.decide(Path.cwd(), args.id, answer, args.by, "the command line")
    lines = [f"{proposal.id} was {timeline.verdict(decided)}."]
    if not jobs.is_running(record) and not jobs.is_completed(record):
        lines.append(f"The job is not running. To finish it: tripup resume {record.job}")
    say(sys.stdout, map(Style(), lines))
    return 0
