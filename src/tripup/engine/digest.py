"""Makes a trial's digest, of its calls, replies, faults and outcome, and no times, ports or random ids."""

import hashlib

from tripup.core.calls import Call, History, Seam
from tripup.core.values import canonical, significant_values
from tripup.core.verdicts import Outcome
from tripup.store.recording.masks import MARK, MODEL_SCOPE, Masker


def _call_digest(call: Call, masker: Masker, varying: list[str], volatile: list[str]) -> str:
    if call.seam is Seam.FUNCTION or call.is_local:  # its result is part of the next model request
        return f"{call.target} {call.fault}"
    request = call.key
    response = call.result or ""
    if call.write:
        request = canonical(significant_values(call.arguments, volatile))
        response = ""
    if call.reply:
        response = canonical([call.reply.parts, call.reply.stop])
    return masked(masker, varying, f"{call.target} {request} {call.fault} {call.status} {response}")


def masked(masker: Masker, varying: list[str], text: str) -> str:
    """Returns a digest of the text, less what differs from run to run. `varying` is longest first."""
    for value in varying:
        text = text.replace(value, MARK)
    return masker.mask(MODEL_SCOPE, (text,)).key


def digest(
    history: History, outcome: Outcome, masker: Masker, varying: set[str], volatile: dict[str, list[str]]
) -> str:
    """Returns a digest that is equal for two runs that went alike. Calls are sorted, as parallel ones have no order."""
    values = sorted(varying, key=len, reverse=True)
    fields = [name for names in volatile.values() for name in names]
    parts = [_call_digest(call, masker, values, fields) for call in history.calls]
    faults = [(fault.name, fault.on, fault.at, fault.times, fault.options) for fault in history.faults]
    if outcome is Outcome.HUNG:  # how often a hung agent got round its loop is left out
        parts = list(set(parts))
    content = [sorted(parts), faults, outcome]
    return hashlib.sha256(canonical(content).encode()).hexdigest()[:32]
