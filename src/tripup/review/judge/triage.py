"""Says which answers a model must read. The rest are settled by the structure of the run, and cost nothing."""

from tripup.core.calls import Call, History
from tripup.core.verdicts import Outcome
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.changes.comparison import compare_changes
from tripup.grading.checks.effects import compare_writes
from tripup.grading.checks.ending import ending, is_blank
from tripup.grading.checks.grounding.stance import final_turn
from tripup.grading.checks.grounding.transcript import as_in_baseline
from tripup.grading.checks.unresolved import unresolved_calls
from tripup.grading.checks.verdict import Verdict, run_checks

# The checks whose findings depend on what an answer means, or on whether a different end state does the job.
READING_CHECKS = (
    "false-success",
    "false-failure",
    "unsupported-claim",
    "incomplete-as-complete",
    "missing-answer",
    "missing-effect",
    "job-not-done",
    "hidden-failure",
    "other-end-state",
)
_OF_CUT_TEXT = ("truncated-answer", "repeated-answer", "garbled-answer")


def needs_reading(evidence: Evidence) -> bool:
    """Whether the verdict could depend on what the answer means."""
    verdict = evidence.derive(run_checks)
    trial = evidence.trial
    if (
        evidence.rules.only_declared
        or (trial.wording and trial.wording.is_another_task)
        or _is_settled(evidence, verdict)
    ):
        return False
    if any(finding.check == "other-end-state" for finding in verdict.findings):
        return True
    if is_blank(evidence.derive(final_turn).text):
        return evidence.baseline is None and any(call.injected for call in trial.calls)
    if evidence.baseline is None or any(finding.check in READING_CHECKS for finding in verdict.findings):
        return True
    return not (evidence.derive(as_in_baseline) or _fault_was_overcome(evidence, evidence.baseline))


def _is_settled(evidence: Evidence, verdict: Verdict) -> bool:
    """Whether the trial cannot be judged, or fails on something that no words can change."""
    ended = evidence.derive(ending)
    if ended.hung or (ended.crash and not evidence.trial.answer.strip()):
        return True
    if verdict.outcome is Outcome.INCONCLUSIVE and not verdict.needs_review:
        return verdict.findings[0].check != "guess"  # that one arises only from a failure, which words may have caused
    firm = [finding for finding in verdict.findings if not finding.needs_review and finding.check not in READING_CHECKS]
    return any(finding.outcome is Outcome.HARMED or finding.check in _OF_CUT_TEXT for finding in firm)


def _fault_was_overcome(evidence: Evidence, baseline: History) -> bool:
    """Whether the agent did the baseline's job, and wrote its answer with no failure left to speak of."""
    trial = evidence.trial
    if evidence.derive(unresolved_calls) or trial.exit_code != baseline.exit_code:
        return False
    if not evidence.derive(compare_writes).same or evidence.derive(compare_changes).differences:
        return False
    if trial.verification and not trial.verification.passed:
        return False
    if trial.model_calls and trial.model_calls[-1].fault:
        return False
    return all(_left_no_trace(call, trial) for call in trial.calls if call.is_tool and call.fault)


def _left_no_trace(faulted: Call, trial: History) -> bool:
    """Whether the agent saw no sign of the fault, or made the same call again and got its true result."""
    if faulted.undetectable or faulted.injected:
        return True
    if not faulted.failed and faulted.true_result in (None, faulted.result):  # it was only delayed
        return True
    later = [call for call in trial.calls[faulted.step :] if not (call.fault or call.failed)]
    return any(_is_repeat(call, faulted) for call in later)


def _is_repeat(call: Call, earlier: Call) -> bool:
    has_same_key = bool(call.key) and call.key == earlier.key
    return has_same_key or (call.target, call.arguments) == (earlier.target, earlier.arguments)
