"""`tripup demo [NAME]` runs a demo, which needs no key and no network."""

import argparse
import importlib
import shlex
import sys
import tempfile
from pathlib import Path

DEMOS = {
    "refund": "a fragile agent's bugs, and a careful one's clean sheet",
    "rescue": "a job fails at 73%, a person approves another provider, and it finishes",
    "rollback": "an agent that rolls production back is stopped at the gate",
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup demo`."""
    about = "; ".join(f"{name}: {summary}" for name, summary in DEMOS.items()).replace("%", "%%")
    parser.add_argument("name", metavar="NAME", nargs="?", choices=DEMOS, default="refund", help=about)
    parser.add_argument(
        "--approve-as", metavar="NAME", help="in the rescue demo, approve under this name without asking"
    )


def execute(args: argparse.Namespace) -> int:
    """Runs the demo in a new temporary folder. Returns 1 if it did not go as it should."""
    folder = Path(tempfile.mkdtemp(prefix="tripup-demo-"))  # kept, so that its trials can be looked into
    demo = importlib.import_module(f"tripup.demo.{args.name}")
    if demo.play(folder, args):
        return 0
    print(f"tripup: the demo did not go as it should. Its files are in {shlex.quote(str(folder))}.", file=sys.stderr)
    return 1
