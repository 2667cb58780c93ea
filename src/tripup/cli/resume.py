"""`tripup resume [RUN]` finishes a rescued job from its journal."""

import argparse
import os
import re
import sys
from pathlib import Path

from msgspec.structs import replace

from tripup.cli.rescue import EXIT_CODES, add_rescue_options, rescue_rules, terminal_reader
from tripup.cli.terminal_loop import asker, run_async
from tripup.config.load import load_config
from tripup.core.calls import History
from tripup.core.terminal import Style, say
from tripup.engine.context import open_context, secrets_of
from tripup.engine.settings import Settings
from tripup.errors import TripupError
from tripup.rescue import chain_head, job, jobs, timeline
from tripup.rescue.approvals import note
from tripup.rescue.entries import Started
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.record import JobRecord
from tripup.rescue.rerun import rerun
from tripup.store.recording.secrets import HIDDEN


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup resume`."""
    parser.epilog = EXIT_CODES
    parser.add_argument("run", nargs="?", metavar="RUN", help="the job (default: the latest)")
    add_rescue_options(parser)


def execute(args: argparse.Namespace) -> int:
    """Checks the job's record, and runs the job on unless it has completed. Returns one of the EXIT_CODES."""
    root = Path.cwd()
    path = jobs.find(root, args.run)
    with jobs.owning(path.parent):
        record = JobRecord(path)
        chain_head.check(root, record)
        if jobs.is_completed(record):
            note(f"job {record.job} has already completed. Nothing was run.")
            return 0
        return run_async(_resume(root, record, _settings(args, root, record)))


def replay(root: Path, run: str) -> int:
    """Carries out `tripup replay` for a trial that was a real job. Returns 1 if it differs from the record."""
    record = JobRecord(jobs.find(root, run))
    chain_head.check(root, record)

    async def again() -> tuple[History, str]:
        async with open_context(root, _stored_settings(root, record), asker()) as context:
            return await rerun(context, record)

    history, difference = run_async(again())
    style = Style.of(sys.stdout)
    same = f"The same as on the record: {JournalIndex(record).progress()}, and none of them was made again."
    say(sys.stdout, [*timeline.timeline_lines(record, style), style.field("answer", history.answer), ""])
    say(sys.stdout, [style(difference or same)])
    return 1 if difference else 0


def _stored_settings(root: Path, record: JobRecord) -> Settings:
    """Restores the settings on a job's record. Raises TripupError if a secret in them cannot be restored."""
    settings = Settings.restored(record.opened.settings, secrets_of(root, None, os.environ))
    agent = settings.jobs[0].agent
    stored = " ".join([*agent.resume_words, *agent.env.values()])
    missing = []
    if HIDDEN in " ".join(record.opened.command):
        missing = re.findall(r"\$\{(\w+)\}", stored)  # the variables that could not be filled in
    if missing or HIDDEN in stored:
        fix = f"Set {missing[0]} again" if missing else "Keep it in a variable named like API_KEY next time"
        raise TripupError(f"the job's command held a secret, which is not on the record. {fix}.")
    return settings


def _settings(args: argparse.Namespace, root: Path, record: JobRecord) -> Settings:
    """Returns the settings to resume with, which are the job's own.

    Only the webhook, which is never stored, and new alternates come from the current config.
    """
    settings = _stored_settings(root, record)
    current = load_config(root, args.config).rescue
    starts = record.all(Started)
    known = starts[-1].alternates if starts else settings.config.rescue.alternate
    known_names = {alternate.name for alternate in known}
    added = [alternate for alternate in current.alternate if alternate.name not in known_names]
    rules = replace(settings.config.rescue, alternate=[*known, *added], webhook=current.webhook)
    config = replace(settings.config, rescue=rescue_rules(args, root, rules))
    return replace(settings, config=config)


async def _resume(root: Path, record: JobRecord, settings: Settings) -> int:
    async with open_context(root, settings) as context:
        return await job.resume(context, record, terminal_reader())
