"""A real job's events are shown as events, and a report of traces is refused by name."""

import pytest

from tripup.core.verdicts import Finding, Outcome, Report, Trial
from tripup.errors import TripupError
from tripup.report import json_report, timeline
from tripup.report.problems import warnings


def test_a_jobs_events_are_no_warnings_and_its_ending_is_still_a_finding():
    findings = [
        Finding("rescue", None, "nobody approved", Outcome.ESCALATED),
        Finding("rescue", None, "waited: for 3 s: in vain"),
    ]
    job = Trial(id="a1", outcome=Outcome.ESCALATED, passed=True, kind="rescue", findings=findings)
    shown = timeline.render(job, None, None)
    assert "EVENTS\n  waited    for 3 s: in vain" in shown and "nobody approved" in shown
    assert "WARNING" not in shown and not list(warnings(job))


def test_a_report_of_traces_is_refused_with_its_cause(tmp_path):
    path = tmp_path / "graded.json"
    path.write_bytes(json_report.encode(Report(run="")))
    with pytest.raises(TripupError, match="holds no run: `tripup grade`"):
        json_report.load(path)
