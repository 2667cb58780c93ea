"""`tripup deny ID --by NAME`."""

import argparse

from tripup.cli.approve import add_decision_options, decide

configure = add_decision_options


def execute(args: argparse.Namespace) -> int:
    return decide(args, "denied")
