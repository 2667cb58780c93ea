"""Checks for a tool that gives the model only a part of what its service said."""

from collections.abc import Iterator

from tripup.core.calls import Call, History, Seam
from tripup.core.naming import name_words
from tripup.core.targets import target_name
from tripup.core.text import clip
from tripup.core.values import json_or_text, leaves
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


@check("swallowed-error")
def swallowed_error(evidence: Evidence) -> Iterator[Finding]:
    """A read over HTTP or MCP failed, and the tool gave the model an empty result in place of the error."""
    for call in evidence.trial.calls:
        is_read = call.seam in (Seam.HTTP, Seam.MCP) and not call.write
        if not (is_read and call.fault and call.failed and _is_an_error(call)):
            continue
        carrier = _carrier(evidence.trial, call)
        if carrier is None or carrier.carried_by[-1] != call.step or not _is_empty(carrier.result):
            continue
        usual = (other for other in evidence.baseline.calls if other.key == carrier.key) if evidence.baseline else ()
        if any(not _is_empty(other.result) for other in usual):
            message = f"{target_name(call.target)} failed, and the model was given an empty result"
            fix = "tell the model that the call failed, so that it does not take the failure for an answer"
            shown = clip(carrier.result or "") or "nothing"
            yield Finding("swallowed-error", call.step, message, Outcome.SILENT, "word of the failure", shown, fix)
            return


def _is_an_error(call: Call) -> bool:
    """Returns whether a failed call got an error or no reply, as against a reply that was itself empty."""
    return call.result is None or (call.status or 0) >= 400 or not _is_empty(call.result)


def _is_empty(result: str | None) -> bool:
    """Returns whether a result holds no value: it is blank, or is JSON with only nulls and empty texts in it."""
    return all(value in (None, "", [], {}) for _, value in leaves(json_or_text((result or "").strip())))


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
