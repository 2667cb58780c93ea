"""`tripup approve ID --by NAME` allows what a rescued job has proposed."""

import argparse
import sys
from pathlib import Path

from tripup.core.terminal import Style, say
from tripup.rescue import jobs, proposals, timeline
from tripup.rescue.entries import Answer


def add_decision_options(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments that `tripup approve` and `tripup deny` share."""
    parser.add_argument("id", metavar="ID", help="from `tripup approvals`")
    parser.add_argument("--by", metavar="NAME", required=True, help="who decides; it goes on the record")


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup approve`."""
    add_decision_options(parser)
    fate = parser.add_argument_group("a write that may or may not have been made").add_mutually_exclusive_group()
    fate.add_argument(
        "--made", dest="fate", action="store_const", const="made", help="it was made, so go on without sending it"
    )
    fate.add_argument(
        "--not-made",
        dest="fate",
        action="store_const",
        const="not-made",
        help="it was not made, so let it be sent again",
    )


def execute(args: argparse.Namespace) -> int:
    """Approves the proposal, or records whether an uncertain write was made."""
    return decide(args, args.fate or "approved")


def decide(args: argparse.Namespace, answer: Answer) -> int:
    """Records a person's answer to a proposal, and says how to finish the job if it has stopped."""
    record, proposal, decided = proposals.decide(Path.cwd(), args.id, answer, args.by, "the command line")
    lines = [f"{proposal.id} was {timeline.verdict(decided)}."]
    if not jobs.is_running(record) and not jobs.is_completed(record):
        lines.append(f"The job is not running. To finish it: tripup resume {record.job}")
    say(sys.stdout, map(Style(), lines))
    return 0
