"""Writes down what happened in one run of the agent."""

from collections.abc import Callable
from pathlib import Path

from tripup.core.calls import History
from tripup.core.limits import MAX_CALLS
from tripup.engine.answer import find_answer
from tripup.engine.settings import Job
from tripup.grading.checks.grounding.stderr import without_logged
from tripup.proxy.session import Session
from tripup.sandbox.process.interfaces import Exit

A_WRITE_TO = "a write to "  # begins an entry of `History.unseen`


def history_of(
    job: Job,
    session: Session,
    exits: list[Exit],
    baseline: History | None,
    hide: Callable[[str], str],
    kept: list[Path],
) -> History:
    """`kept` are the places in which the agent may write: those restored for each trial, and temporary ones."""
    last = exits[-1]
    history = History(
        task=hide(job.task_text),
        calls=session.calls,
        effects=session.ledger.effects,
        faults=session.schedule.records,
        stdout=hide("".join(exit.stdout for exit in exits)),
        stderr=hide("".join(exit.stderr for exit in exits)),
        library_logs=[hide(record) for exit in exits for record in exit.library_logs],
        exit_code=None if session.ran_away else last.code,
        duration=last.duration,
        unseen=[*session.unseen, *(f"a connection to {place}" for place in last.connections)],
        connections=session.connections,
        trouble=session.trouble,
        end_state=session.end_state,
    )
    if len(session.calls) >= MAX_CALLS:
        history.trouble = f"the agent made more than {MAX_CALLS:,} calls, which is tripup's limit for one run"
    history.unseen += [f"{A_WRITE_TO}{file}" for file in last.files_written if _is_astray(file, kept)]
    is_dialogue = job.agent.server or len(job.task.texts) > 1
    printed = without_logged(hide(last.stdout), history)
    history.answer = history.stdout.strip() if is_dialogue else find_answer(printed, session.calls, baseline)
    return history


def _is_astray(file: str, kept: list[Path]) -> bool:
    cached = "/.cache/" in file or "/site-packages/" in file
    return not cached and not any(Path(file).is_relative_to(path) for path in kept)
