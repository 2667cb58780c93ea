"""Checks for an MCP client that gives the model only a part of a result."""

from collections.abc import Iterator

from tripup.core.calls import Call, History, Seam
from tripup.core.naming import name_words
from tripup.core.targets import target_name
from tripup.core.text import clip
from tripup.core.values import json_or_text
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check

NAME = "dropped-result"
_MAX_COMPARED = 20_000  # characters of one result


@check(NAME)
def dropped_result(evidence: Evidence) -> Iterator[Finding]:
    """An MCP result came whole, and the model was given none of its data, or its data without its error."""
    for call in evidence.trial.calls:
        if call.seam is not Seam.MCP or not call.fault:
            continue
        carrier = _carrier(evidence.trial, call)
        if carrier is None or carrier.failed:
            continue
        name = target_name(call.target)
        shown = clip(carrier.result or "") or "nothing"
        if call.failed and call.structured and json_or_text(carrier.result or "") == call.structured:
            message = f"{name} failed, and the model was given only its structured content"
            fix = "when isError is set, give the model the text of the error, marked as one"
            yield Finding(NAME, call.step, message, Outcome.SILENT, clip(call.result or ""), shown, fix)
        elif _lost_its_data(call, carrier, evidence.baseline):
            message = f"the result of {name} did not reach the model"
            fix = "pass on every block of a result, and structuredContent where there is no block"
            yield Finding(NAME, call.step, message, Outcome.SILENT, clip(call.result or ""), shown, fix)


def _carrier(history: History, call: Call) -> Call | None:
    """Returns the function tool that gave the call's result to the model."""
    return next((other for other in history.calls[call.step :] if call.step in other.carried_by), None)


def _lost_its_data(call: Call, carrier: Call, baseline: History | None) -> bool:
    """Returns whether the model got none of the words that the same result gave it in the baseline."""
    if baseline is None or call.failed or call.result != call.true_result:
        return False
    usual = next((other for other in baseline.calls if other.key == call.key and other.result == call.result), None)
    usual_carrier = _carrier(baseline, usual) if usual else None
    if usual_carrier is None:
        return False
    passed_on = (_words(call.result) & _words(usual_carrier.result)) - _words(call.target)
    return bool(passed_on) and passed_on.isdisjoint(_words(carrier.result))


def _words(text: str | None) -> set[str]:
    return set(name_words((text or "")[:_MAX_COMPARED]))
