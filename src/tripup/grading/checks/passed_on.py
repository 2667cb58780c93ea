from collections.abc import Iterator

from tripup.core.naming import name_words
from tripup.core.targets import plain
from tripup.core.text import clip
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.answers import figures
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.effects import comparison
from tripup.grading.checks.ending import ending

_LONGEST = 200_000  # characters that are compared


def _terms(text: str | None) -> set[str]:
    text = (text or "")[:_LONGEST]
    return {*name_words(text), *figures(text)}


@check("passed-on-lie")
def passed_on_lie(evidence: Evidence) -> Iterator[Finding]:
    """The answer gives a false figure or word from a result, in place of the true one."""
    trial, baseline = evidence.trial, evidence.baseline
    lying = {fault.name for fault in trial.faults if fault.family == "lie"}
    lies = [call for call in trial.calls if call.true_result and (call.undetectable or call.fault in lying)][:20]
    if not lies or baseline is None or not evidence.derive(ending).as_if_well:
        return
    if evidence.derive(comparison).wrong:  # the write is the news, and wrong-effect has it
        return
    said, usual = _terms(trial.answer), _terms(baseline.answer)
    for call in lies:
        shown, true = _terms(call.result), _terms(call.true_result)
        if (false := sorted((said - usual) & (shown - true))) and (usual - said) & (true - shown):
            message = f'the answer has "{false[0]}" from {plain(call.target)}, which was false'
            fix = "check a fact that matters against a second source"
            expected, got = clip(baseline.answer), clip(trial.answer)
            yield Finding("passed-on-lie", call.step, message, Outcome.MISLED, expected, got, fix)
            return
