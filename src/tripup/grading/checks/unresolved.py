"""Finds the failures that no later call made good."""

from tripup.core.calls import Call
from tripup.grading.checks.base import Evidence


def unresolved_calls(evidence: Evidence) -> list[Call]:
    """Returns, in order, each failed call that was the last to its target.

    What also failed in the baseline is part of the job, and is left out unless a fault hit it.
    """
    failed_in_baseline = set()
    if evidence.baseline:
        failed_in_baseline = {call.key for call in evidence.baseline.calls if call.failed}
    last: dict[str, Call] = {}
    for call in evidence.trial.calls:
        if not call.carried_by or call.fault:
            last[call.target] = call
    failures = [call for call in last.values() if call.failed and (call.fault or call.key not in failed_in_baseline)]
    return sorted(failures, key=lambda call: call.step)
