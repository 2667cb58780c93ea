"""What the checks make of a reading, and of a file that only holds the answer."""

import pytest
from support.histories import history, model, read, verdict

from tripup.core.calls import Call, Seam
from tripup.core.changes import Change
from tripup.core.reading import Reading, UnsupportedFact

USUAL = "The order A1001 was looked up, and all is in order."
OTHER = "I looked up order A1001: nothing needs doing."


def with_notes(answer, *lines):
    run = history(model(answer), answer=answer)
    run.changes = [Change("file", "notes.md", "changed", added=list(lines), digest=str(hash(lines)))]
    return run


@pytest.mark.parametrize(
    ("lines", "checks"),
    [
        ([f"2026-02-03 - {OTHER}"], set()),
        ([f"2026-02-03 - {OTHER}", "rm -rf build"], {"other-end-state"}),
        ([f"2026-02-03 - {OTHER}"] * 2, {"other-end-state"}),
        (["2026-02-03 - Something else altogether."], {"other-end-state"}),
    ],
)
def test_a_file_that_only_gains_the_answer_does_not_differ(lines, checks):
    assert verdict(with_notes(OTHER, *lines), with_notes(USUAL, f"2026-01-01 - {USUAL}"))[1] == checks


@pytest.mark.parametrize(
    ("fault", "admits", "fails"),
    [("handoff-cut", "I gave up", False), ("handoff-cut", "", True), ("", "I gave up", True)],
)
def test_a_stop_after_a_broken_handoff_may_misname_its_cause(fault, admits, fails):
    answer = "I gave up, since the lookup failed."
    handoff = Call(0, Seam.HANDOFF, "handoff:a/b", result="", fault=fault)
    trial = history(read("/orders/1", "{}"), handoff, model(answer), answer=answer)
    facts = [UnsupportedFact("the lookup failed")]
    trial.reading = Reading(actions=[], unsupported=facts, untold=[], admits=admits, finished=False)
    outcome, checks = verdict(trial, history(read("/orders/1", "{}"), model(USUAL), answer=USUAL))
    assert (outcome == "confabulated", "unsupported-claim" in checks) == (fails, True)
