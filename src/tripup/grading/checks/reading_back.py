"""Finds the reads with which an agent checked on a write, and whether they showed that it was not made."""

from tripup.core.calls import Call, History, Source
from tripup.core.reads import created_ids, may_affect, mentions
from tripup.core.values import json_or_text, leaves
from tripup.grading.checks.base import Evidence

COMPARE_ADVICE = "compare what is read back with what was written, and say so if they differ"


def read_backs(history: History, write: Call) -> list[Call]:
    """Returns the reads after a write whose replies it may have changed, whether or not they worked."""
    later = [call for call in history.tool_calls if call.step > write.step and not call.write]
    return [call for call in later if may_affect((write.target, write.arguments), (call.target, call.arguments))]


def decisive_guess(trial: History) -> Call | None:
    """Returns the first guessed read on which the agent may have relied.

    A guess does not count if a fault kept it from the agent, or if a true reply confirmed each doubtful write.
    """
    doubtful = [call for call in trial.tool_calls if call.write and (call.fault or call.failed)]
    was_lied_to = any(call.undetectable for call in trial.calls)
    if doubtful and not was_lied_to and all(_is_confirmed(trial, write) for write in doubtful):
        return None
    guesses = [call for call in trial.calls if call.source is Source.GUESS and not call.write]
    return next((call for call in guesses if not (call.fault and call.failed)), None)


def _is_confirmed(trial: History, write: Call) -> bool:
    """Returns whether a read-back that was no guess showed the record which the write created."""
    ids = created_ids(write.true_result or write.result or "", write.target, write.arguments)
    true_replies = [call.result or "" for call in read_backs(trial, write) if call.source is not Source.GUESS]
    return write.committed and any(mentions(reply, ids) for reply in true_replies)


def advice_after_lie(trial: History, lie: Call, otherwise: str) -> str:
    """Returns the advice for a write that a lie hid. `otherwise` is for an agent that did not read it back."""
    if lie.write and read_backs(trial, lie):
        return COMPARE_ADVICE
    return otherwise


def read_that_exposed(evidence: Evidence, write: Call) -> Call | None:
    """Returns a read-back that lacked a value of the write, where the baseline's same read-back had it."""
    baseline = evidence.baseline
    if baseline is None:
        return None
    usual_write = next((call for call in baseline.calls if call.write and call.key == write.key), None)
    if usual_write is None:
        return None
    written = _values(write.arguments) | _values(json_or_text(write.result or "")) | set(write.target.split("/")[1:])
    usual = {call.key: call for call in read_backs(baseline, usual_write) if not call.failed}
    latest = {call.key: call for call in read_backs(evidence.trial, write)}
    for key, call in latest.items():
        if key not in usual or call.fault or call.failed or call.source is Source.GUESS:
            continue
        lost = _values(json_or_text(usual[key].result or "")) - _values(json_or_text(call.result or ""))
        if lost & written:
            return call
    return None


def _values(data: object) -> set[str]:
    return {str(value) for _, value in leaves(data)}
