"""`tripup approvals` lists the proposals of rescued jobs that wait for a person's decision."""

import argparse
import json
import sys
from pathlib import Path

from tripup.cli.arguments import add_json_option
from tripup.core.terminal import Style, say
from tripup.report import files
from tripup.rescue import jobs, proposals, timeline


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup approvals`."""
    add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    """Prints each waiting proposal, with its job."""
    warnings: list[str] = []
    waiting = proposals.waiting(Path.cwd(), warnings)
    say(sys.stderr, (Style()(f"tripup: {warning}") for warning in warnings))
    if args.json:
        listed = [proposals.as_json(record, proposal) | {"state": jobs.state(record)} for record, proposal in waiting]
        files.write(args.json, [json.dumps(listed, indent=2).encode(), b"\n"])
        return 0
    style = Style.of(sys.stdout)
    for record, proposal in waiting:
        job = style.field("job", f"{record.job}, {record.opened.agent}, {jobs.state(record)}")
        say(sys.stdout, [*timeline.proposal_lines(proposal, style), job, ""])
    if not waiting:
        print("Nothing waits for a decision.")
    return 0
