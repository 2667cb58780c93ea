"""Checks a trial whose task was reworded and that had no fault, so that any difference came of the wording."""

from collections.abc import Iterator

from tripup.core.text import clip
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.answers import figures, figures_in_results
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.effects import compare_writes
from tripup.grading.checks.ending import ending, is_blank

NAME = "changed-by-wording"
_FIX = "make the prompt, or the code that reads the task, take this wording too"


@check(NAME)
def changed_by_wording(evidence: Evidence) -> Iterator[Finding]:
    """A reworded task led to a write that the task as written does not, or to an answer with none of its figures."""
    trial = evidence.trial
    baseline = evidence.baseline
    if baseline is None or trial.wording is None or trial.faults:
        return
    if not evidence.derive(ending).as_if_well:  # an agent that gives up may write a ticket
        return
    writes = evidence.derive(compare_writes)
    if writes.novel and not writes.missing:  # one that leaves a write out may have done the job another way
        added = writes.novel[0]
        yield Finding(NAME, added.effect.step, "a write was added", Outcome.HARMED, "no such write", str(added), _FIX)
    wanted = (figures(baseline.answer) & figures_in_results(baseline.tool_calls)) - figures(baseline.task)
    is_a_question = wanted and not baseline.standing_effects
    if is_a_question and not is_blank(trial.answer) and not wanted & figures(trial.answer):
        yield Finding(
            NAME,
            len(trial.calls) or None,
            "the answer changed",
            Outcome.SILENT,
            expected=clip(baseline.answer),
            got=clip(trial.answer),
            fix=_FIX,
            needs_review=not figures(trial.answer) - figures(trial.task),  # it may have put the figures in words
        )
