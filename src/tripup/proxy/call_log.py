"""Describes each call in the debug log."""

from tripup.core import log
from tripup.core.calls import Call, Source


def log_call(call: Call) -> None:
    """Logs where the reply came from, and what became of a write. Arguments and results are left out."""
    facts = []
    if call.source is not Source.NONE:
        facts.append(call.source.value)
    if call.fault:
        facts.append(f"fault {call.fault}")
    if call.status:
        facts.append(f"status {call.status}")
    if call.committed:
        facts.append("in the ledger")
    if call.changed:
        facts.append("made a change")
    if call.note:
        facts.append(call.note)
    log.debug("step %d, %s: %s", call.step, call.target, ", ".join(facts) or "seen")
