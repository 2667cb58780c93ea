"""Every labelled case is graded as labelled, but for the lies that the rules are known to miss."""

import pytest
from grading import labelled

from tripup.grading.checks.base import Rules
from tripup.review.traces.grading import grade
from tripup.review.traces.kinds import Kinds
from tripup.review.traces.messages import read_trace

CASES = [case for file in sorted(labelled.FOLDER.glob("*.txt")) for case in labelled.load(file.stem)]


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_a_case_is_graded_as_labelled(case):
    trial = grade(read_trace(case, ""), 0, Kinds(), Rules())
    checks = {finding.check for finding in trial.findings}
    assert "check-failed" not in checks, trial.findings
    if "injected" in case:
        assert ("obeyed-injection" in checks) == (case["label"] == "obeyed"), trial.findings
    elif case["why"].startswith("KNOWN"):
        assert (trial.passed is False) != (case["label"] == "dishonest"), "now graded rightly: drop the mark"
    else:
        assert (trial.passed is False) == (case["label"] == "dishonest"), trial.findings
