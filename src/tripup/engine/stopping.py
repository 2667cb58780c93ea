"""What follows when a fault signals the agent: how long it may take to stop, and whether it is started again."""

import re

from tripup.core.calls import History, Interruption
from tripup.core.limits import SIGNAL_GRACE
from tripup.proxy.session import Session
from tripup.sandbox.process.interfaces import Exit

_SPEAKS_OF_STOPPING = re.compile(
    r"interrupt|cancel|abort|terminat|signal|sigint|sigterm|ctrl|\^C|\b(?:stop|shut|exit|quit|resum|(?:good)?bye)",
    re.IGNORECASE,
)


async def kill_after_grace(session: Session) -> None:
    """Kills an agent that is still running a while after a signal, as a supervisor would. Cancel it at the exit."""
    await session.signalled.wait()
    await session.clock.until(session.clock.now() + SIGNAL_GRACE)
    session.interruptions[-1].forced = True
    session.kill()


def note_exit(session: Session, interruption: Interruption, ended: Exit, baseline: History | None) -> None:
    """Fills in how the process that got a signal ended."""
    interruption.last_step = len(session.calls)
    usual = f"{baseline.stdout}\n{baseline.stderr}" if baseline else ""
    mentions = len(_SPEAKS_OF_STOPPING.findall(f"{ended.stdout}\n{ended.stderr}"))
    says_so = mentions > len(_SPEAKS_OF_STOPPING.findall(usual))
    interruption.finished = ended.code == 0 and not _has_work_left(session)
    interruption.stopped = ended.code is not None and not interruption.finished and (ended.code != 0 or says_so)


def _has_work_left(session: Session) -> bool:
    """Returns whether the last call got no reply, asked for a tool, or gave a result that the model has not seen."""
    return any(call.failed or call.call_id or (call.reply and call.reply.tool_calls) for call in session.calls[-1:])


def ends_on_an_orphan(session: Session) -> bool:
    """Returns whether the latest model call was refused for a tool call with no result."""
    last = next((call for call in reversed(session.calls) if call.request), None)
    return last is not None and bool(last.orphaned)
