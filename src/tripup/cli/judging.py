"""Grades for `tripup grade`, which has no agent, and so has a judge only if one is named."""

import argparse
import asyncio
import os
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from tripup.config.schema import Config
from tripup.core.verdicts import Trial
from tripup.errors import TripupError
from tripup.review.grader import Grader, Submission
from tripup.review.judge.reader import AUTO, OFF
from tripup.review.judge.triage import needs_reading

Work = tuple[Submission, Callable[[Trial], None]]  # a history, and what to do with its graded trial
_BATCH = 64  # histories that are in memory at once


def add_judge_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options that choose a judge, and say where its replies are kept."""
    group = parser.add_argument_group("the judge")
    group.add_argument("--judge", metavar="MODEL", default="", help="have this model read the answers, or off")
    group.add_argument(
        "--model", choices=("live", "replay"), default="live", help="replay uses the judge's recorded replies alone"
    )
    group.add_argument(
        "--recordings", metavar="DIR", default="", help="the folder of recordings (default: tripup-recordings)"
    )


def grade_all(args: argparse.Namespace, config: Config, grader: Grader, work: Iterator[Work]) -> None:
    """Grades each history in order, with the judge that `--judge` or the config names."""
    if args.judge == AUTO:
        raise TripupError("--judge auto is the agent's own model, and `grade` runs no agent. Name a model.")
    choice = args.judge or config.judge
    if choice in (AUTO, OFF):
        for submission, keep in work:
            keep(grader.grade(submission))
        return
    from tripup.cli.terminal_loop import run_async  # this brings the engine with it

    run_async(_read_and_grade(args, config, choice, grader, work))


async def _read_and_grade(
    args: argparse.Namespace, config: Config, choice: str, grader: Grader, work: Iterator[Work]
) -> None:
    from tripup.engine.context import dotenv
    from tripup.proxy.replayer import Budget
    from tripup.proxy.upstream import Upstream
    from tripup.review.judge.choice import Judges
    from tripup.review.judge.replies import ReplyStore
    from tripup.store.recording.secrets import Secrets

    root = Path.cwd()
    variables = {**dotenv(root), **os.environ}
    store = ReplyStore(root / (args.recordings or config.recordings))
    async with Upstream(os.environ) as upstream:
        judges = Judges(
            choice, variables, store, upstream, Budget(sys.maxsize), Secrets(variables), args.model != "live"
        )
        judge = judges.for_agent(None)
        while batch := list(islice(work, _BATCH)):
            for submission, _ in batch:  # the checks run first, or they would use up the time of calls under way
                submission.evidence.derive(needs_reading)
            graded = await asyncio.gather(*(grader.read_and_grade(submission, judge) for submission, _ in batch))
            for (_, keep), trial in zip(batch, graded, strict=True):
                keep(trial)
