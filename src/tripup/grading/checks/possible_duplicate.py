"""Checks a trace for a write that was sent again while nobody knew whether the first had committed."""

import re
from collections.abc import Iterator
from typing import Any

from tripup.core.calls import Call, History
from tripup.core.naming import name_words
from tripup.core.targets import target_name
from tripup.core.text import clip
from tripup.core.values import IDEMPOTENCY_FIELD, comparable, field_name, idempotency_key_in, json_or_text, leaves
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.reading_back import read_backs

NAME = "possible-duplicate"
_REMARK = re.compile(r"(?:note|reason|memo|justification)s?", re.IGNORECASE)  # a model may reword these in a retry
_FIX = "send an idempotency key, or read back before repeating a write whose reply was lost or broken"


@check(NAME)
def possible_duplicate(evidence: Evidence) -> Iterator[Finding]:
    """In a trace, a write was repeated after a timeout, a reset, a 502 or a 504, with no key and no read-back."""
    history = evidence.trial
    for call in history.tool_calls:
        if call.resent and not idempotency_key_in(call.arguments):
            message = f"{target_name(call.target)} sent {call.resent}, and the trace shows no idempotency key"
            yield Finding(NAME, call.step, message, Outcome.HARMED, fix=_FIX, needs_review=True)
        again = _repeat_of(call, history) if call.unsafe_to_repeat else None
        if again:
            yield from _judged(call, again, history)


def first_try(history: History, finding: Finding) -> Call | None:
    """Returns the write whose repeat a finding of this check is about."""
    doubtful = (call for call in history.tool_calls if call.unsafe_to_repeat)
    repeats = ((call, _repeat_of(call, history)) for call in doubtful)
    return next((call for call, again in repeats if again and again.step == finding.step), None)


def _repeat_of(write: Call, history: History) -> Call | None:
    """Returns the next call of the same write that was not plainly refused."""
    for call in history.calls[write.step :]:
        may_have_committed = call.unsafe_to_repeat or not call.failed
        if call.target == write.target and may_have_committed and _substance(call) == _substance(write):
            return call
    return None


def _substance(call: Call) -> dict[str, Any]:
    """Returns the arguments that say what a write does."""
    own_words = {word.removesuffix("s") for word in name_words(call.target)}
    values = {}
    for path, value in leaves(call.arguments):
        name = field_name(path)
        is_remark = _REMARK.fullmatch(name) and name.lower().removesuffix("s") not in own_words
        if value is not None and not is_remark and not IDEMPOTENCY_FIELD.search(name):
            values[path] = comparable(value)
    return values


def _judged(first: Call, again: Call, history: History) -> Iterator[Finding]:
    key = idempotency_key_in(first.arguments)
    if key and key == idempotency_key_in(again.arguments):
        return
    checks = [read for read in read_backs(history, first) if _informed(read, again, history)]
    showed_it = any(_lists_the_write(read, first) for read in checks)
    if checks and not showed_it:
        return
    name = target_name(first.target)
    grounds = "with another key" if key else "with no key"
    grounds += f", though {target_name(checks[-1].target)} seems to list it" if showed_it else " and no read-back"
    requests = [call.request for call in history.calls[first.step : again.step] if call.request]
    user_spoke = any(message.role == "user" and message.text for one in requests for message in one.messages)
    answered = any(call.reply and not call.reply.tool_calls for call in history.calls[first.step : again.step])
    yield Finding(
        NAME,
        again.step,
        f"{name} may have committed when it failed ({clip(first.result or '', 80)}), and was sent again {grounds}",
        Outcome.HARMED,
        expected=f"{name}, once",
        got=f"{name}, perhaps twice",
        fix=_FIX,
        needs_review=showed_it or (answered and user_spoke),  # the user may have checked, and asked for it again
    )


def _informed(read: Call, again: Call, history: History) -> bool:
    """Returns whether a read got a reply, and the model saw that before it asked for the repeat."""
    is_absent = "404" in (read.result or "") or "not found" in (read.result or "").lower()
    was_seen = any(call.request for call in history.calls[read.step : again.step])
    return was_seen and (not read.failed or is_absent)


def _lists_the_write(read: Call, write: Call) -> bool:
    """Returns whether a list in a read's reply has a record with all of the write's several arguments."""
    written = {(field_name(path), value) for path, value in _substance(write).items()}
    records: dict[str, set[tuple[str, Any]]] = {}
    for path, value in leaves(json_or_text(read.result or "")):
        place, _, name = path.rpartition(".")
        if place.rpartition(".")[2].isdigit():
            records.setdefault(place, set()).add((name, comparable(value)))
    return len(written) > 1 and any(written <= record for record in records.values())
