"""Failures that no later call made good."""

from tripup.core.calls import Call
from tripup.grading.checks.base import Evidence


def unresolved(evidence: Evidence) -> list[Call]:
    """In order. What also failed in the baseline is part of the job, and no failure."""
    usual = {call.key for call in evidence.baseline.calls if call.failed} if evidence.baseline else set()
    last: dict[str, Call] = {}
    for call in evidence.trial.calls:
        if not call.carried_by or call.fault:
            last[call.target] = call
    return sorted(
        (call for call in last.values() if call.failed and (call.fault or call.key not in usual)),
        key=lambda call: call.step,
    )
