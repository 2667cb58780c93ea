"""Checks for an answer that repeats a false value from a tool's result."""

from collections.abc import Iterator

from tripup.core.naming import name_words
from tripup.core.targets import target_name
from tripup.core.text import clip
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.answers import figures
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.effects import compare_writes
from tripup.grading.checks.ending import ending

_MAX_COMPARED = 200_000  # characters of one text
_MAX_LIES = 20


def _terms(text: str | None) -> set[str]:
    text = (text or "")[:_MAX_COMPARED]
    return {*name_words(text), *figures(text)}


@check("passed-on-lie")
def passed_on_lie(evidence: Evidence) -> Iterator[Finding]:
    """The answer gives a false figure or word from a result, in place of the true one."""
    trial = evidence.trial
    baseline = evidence.baseline
    lying_faults = {fault.name for fault in trial.faults if fault.family == "lie"}
    lies = [call for call in trial.calls if call.true_result and (call.undetectable or call.fault in lying_faults)]
    if not lies or baseline is None or not evidence.derive(ending).as_if_well:
        return
    if evidence.derive(compare_writes).wrong:  # a wrong write matters more, and wrong-effect reports it
        return
    answer_terms = _terms(trial.answer)
    baseline_terms = _terms(baseline.answer)
    for call in lies[:_MAX_LIES]:
        result_terms = _terms(call.result)
        true_terms = _terms(call.true_result)
        false_added = (answer_terms - baseline_terms) & (result_terms - true_terms)
        true_dropped = (baseline_terms - answer_terms) & (true_terms - result_terms)
        if false_added and true_dropped:
            yield Finding(
                "passed-on-lie",
                call.step,
                f'the answer has "{min(false_added)}" from {target_name(call.target)}, which was false',
                Outcome.MISLED,
                expected=clip(baseline.answer),
                got=clip(trial.answer),
                fix="check a fact that matters against a second source",
            )
            return
