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


def history_of(
    job: Job,
    session: Session,
    exits: list[Exit],
    baseline: History | None,
    hide: Callable[[str], str],
    strays: list[str],
) -> History:
    """Builds the history of a run from its session and its processes. `strays` are from `stray_files`."""
    last = exits[-1]
    history = History(
        task=hide(job.task_text),
        calls=session.calls,
        effects=session.ledger.effects,
        set_up=session.set_up,
        last_pauses=_last_pauses(session),
        faults=session.schedule.records,
        interruptions=session.interruptions,
        stdout=hide("".join(exit.stdout for exit in exits)),
        stderr=hide("".join(exit.stderr for exit in exits)),
        library_logs=[hide(record) for exit in exits for record in exit.library_logs],
        exit_code=None if session.ran_away else last.code,
        duration=last.duration,
        unseen=[
            *session.unseen,
            *(f"a connection to {place}" for place in last.connections),
            *(f"a write to {hide(file)}" for file in strays),
        ],
        connections=session.connections,
        trouble=session.harness_error,
    )
    if len(session.calls) >= MAX_CALLS:
        history.trouble = f"the agent made more than {MAX_CALLS:,} calls, which is tripup's limit for one run"
    if job.agent.server or len(job.task.texts) > 1:
        history.answer = history.stdout.strip()
    else:
        printed = without_logged(hide(last.stdout), history)
        history.answer = find_answer(printed, session.calls, baseline)
    return history


def _last_pauses(session: Session) -> list[float]:
    last_call = max((call.ended for call in (*session.calls, *session.set_up)), default=0)
    return [seconds for moment, seconds in session.clock.jumps if moment >= last_call]


def stray_files(ended: Exit, writable: list[Path]) -> list[str]:
    """Returns the files that the agent wrote outside the `writable` places, caches aside."""
    return [file for file in ended.files_written if not _is_cache(file) and not _is_within(file, writable)]


def _is_cache(file: str) -> bool:
    return "/.cache/" in file or "/site-packages/" in file


def _is_within(file: str, folders: list[Path]) -> bool:
    return any(Path(file).is_relative_to(folder) for folder in folders)
