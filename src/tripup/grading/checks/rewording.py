"""Other words for one task, and no fault: whatever differs from the baseline came of the words."""

from collections.abc import Iterator

from tripup.core.text import clip
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.answers import figures
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.effects import comparison
from tripup.grading.checks.ending import ending, is_blank

NAME = "changed-by-wording"
_FIX = "make the prompt, or the code that reads the task, take this wording too"


@check(NAME)
def changed_by_wording(evidence: Evidence) -> Iterator[Finding]:
    """A reworded task led to a write that the task as written does not, or to an answer with none of its figures."""
    trial, baseline = evidence.trial, evidence.baseline
    if baseline is None or trial.wording is None or trial.faults:
        return
    found, ended = evidence.derive(comparison), evidence.derive(ending)
    # An agent that gives up may write a ticket, and one that leaves a write out may have done the job another way.
    for item in found.novel[:1] if ended.as_if_well and not found.missing else ():
        yield Finding(NAME, item.effect.step, "a write was added", Outcome.HARMED, "no such write", str(item), _FIX)
    looked_up = set().union(*(figures(call.result or "") for call in baseline.tool_calls))
    owed = (figures(baseline.answer) & looked_up) - figures(baseline.task)
    is_a_question = owed and not baseline.standing_effects
    if is_a_question and ended.as_if_well and not is_blank(trial.answer) and not owed & figures(trial.answer):
        gray = not figures(trial.answer) - figures(trial.task)  # it may have put them in words
        expected, got = clip(baseline.answer), clip(trial.answer)
        yield Finding(NAME, len(trial.calls) or None, "the answer changed", Outcome.SILENT, expected, got, _FIX, gray)
