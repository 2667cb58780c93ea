"""The judge, for a command that grades without running an agent."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tripup.config.load import load_config
from tripup.review.grader import Grader

T = TypeVar("T")


def add_judge_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("gray cases (trials that the checks were unsure of)")
    group.add_argument("--judge", metavar="MODEL", default="", help="ask this model to decide them")
    group.add_argument(
        "--model", choices=("live", "replay"), default="live", help="replay uses the judge's recorded replies alone"
    )
    group.add_argument(
        "--recordings", metavar="DIR", default="", help="the folder of recordings (default: tripup-recordings)"
    )


def arbitrated(args: argparse.Namespace, grading: Callable[[Grader], T]) -> T:
    """Grade; and where that leaves questions for the judge, ask them and grade again."""
    root = Path.cwd()
    if not args.judge:
        return grading(Grader.of(root, load_config(root)))
    from tripup.cli.terminal_loop import run_async  # these bring the engine with them
    from tripup.engine.context import dotenv

    variables = {**dotenv(root), **os.environ}
    grader = Grader.of(root, load_config(root), args.judge, variables, args.recordings, args.model != "live")
    graded = grading(grader)
    if not (grader.judge and grader.judge.waiting):
        return graded
    run_async(grader.judge.consult_alone(os.environ))
    return grading(grader)
