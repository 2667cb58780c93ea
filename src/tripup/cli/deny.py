"""`tripup deny ID --by NAME` refuses what a rescued job has proposed."""

import argparse

from tripup.cli.approve import add_decision_options, decide

configure = add_decision_options


def execute(args: argparse.Namespace) -> int:
    """Denies the proposal."""
    return decide(args, "denied")
