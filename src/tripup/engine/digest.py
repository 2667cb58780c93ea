"""A trial's digest: its calls, replies, faults and outcome, and no times, ports or random ids."""

import hashlib

from tripup.core.calls import Call, History, Seam
from tripup.core.values import canonical, significant_values
from tripup.core.verdicts import Outcome
from tripup.store.recording.masks import MARK, MODEL_SCOPE, Masker


def _part(call: Call, masker: Masker, varying: list[str], volatile: list[str]) -> str:
    if call.seam is Seam.FUNCTION:  # its result is part of the next model request
        return f"{call.target} {call.fault}"
    asked = canonical(significant_values(call.arguments, volatile)) if call.write else call.key
    shown = canonical([call.reply.parts, call.reply.stop]) if call.reply else "" if call.write else call.result or ""
    return masked(masker, varying, f"{call.target} {asked} {call.fault} {call.status} {shown}")


def masked(masker: Masker, varying: list[str], text: str) -> str:
    """A digest of the text, less what differs from run to run. `varying` is longest first."""
    for value in varying:
        text = text.replace(value, MARK)
    return masker.mask(MODEL_SCOPE, (text,)).key


def digest(
    history: History, outcome: Outcome, masker: Masker, varying: set[str], volatile: dict[str, list[str]]
) -> str:
    """Calls are sorted, since parallel ones arrive in any order. How often a hung agent got round is left out."""
    values = sorted(varying, key=len, reverse=True)
    fields = [name for names in volatile.values() for name in names]
    parts = [_part(call, masker, values, fields) for call in history.calls]
    faults = [(fault.name, fault.on, fault.at, fault.times, fault.options) for fault in history.faults]
    content = [sorted(set(parts) if outcome is Outcome.HUNG else parts), faults, outcome]
    return hashlib.sha256(canonical(content).encode()).hexdigest()[:32]
