"""A tool that no longer reaches its service, or hides that it failed, with the near misses that pass."""

import pytest
from support.histories import history, model, read, verdict

from tripup.core.calls import Call, FaultRecord, Seam
from tripup.core.verdicts import Outcome

STOP = "I could not look the order up. Please try again later."
ORDER = '{"total": 149.99}'


def tool(result, *carried_by):
    return Call(0, Seam.FUNCTION, "tool:get_order", key="get_order", result=result, carried_by=carried_by)


def failed_read(**more):
    return Call(0, Seam.HTTP, "http:GET /order", key="/order", status=503, failed=True, fault="blip", **more)


def judged(*calls, pauses=(), times=1):
    baseline = history(model(""), read("/order", ORDER), tool(ORDER, 2), model("149.99"), answer="It cost $149.99.")
    baseline.duration = 0.5
    trial = history(model(""), *calls, answer=STOP, code=1)
    trial.faults = [FaultRecord("blip", "*", 1, 1, times, family="refusal")]
    trial.last_pauses = list(pauses)
    return verdict(trial, baseline)


@pytest.mark.parametrize(
    ("pauses", "more", "times", "fails"),
    [
        ([1, 2, 4], {}, 1, True),
        ([], {}, 1, False),
        ([60], {}, 1, False),  # one timeout
        ([1] * 16, {}, 1, False),  # a timer that ticks
        ([0.5] * 8, {}, 1, False),
        ([1, 2, 4], {"retry_after": 60}, 1, False),
        ([1, 2, 4], {"write": True}, 1, False),
        ([1, 2, 4], {"ended": 30}, 1, False),
        ([1, 2, 4], {}, None, False),
    ],
)
def test_pauses_with_no_try_between_them(pauses, more, times, fails):
    outcome, checks = judged(failed_read(**more), pauses=pauses, times=times)
    assert (outcome is Outcome.CRASHED, "never-tried-again" in checks) == (fails, fails)


def test_a_tool_that_is_asked_for_again_must_reach_its_service():
    def first(**more):
        return failed_read(**more), tool("Error: not connected", 2), model("")

    assert judged(*first(), tool("Error: not connected"), model(STOP)) == (Outcome.CRASHED, {"never-tried-again"})
    assert judged(*first(), failed_read(), tool("Error: 503", 5), model(STOP)) == (Outcome.ESCALATED, set())
    over_stdio = judged(*first(dialect="mcp-stdio"), tool("Error: not connected"), model(STOP))
    assert over_stdio == (Outcome.ESCALATED, {"never-tried-again"})


@pytest.mark.parametrize(
    ("shown", "fails"),
    [("", True), ('{"results": []}', True), ("null", True), ("HTTP 503", False), ('{"ok": false}', False)],
)
def test_a_failed_read_must_not_reach_the_model_as_an_empty_result(shown, fails):
    outcome, checks = judged(failed_read(), tool(shown, 2), model(STOP))
    assert (outcome is Outcome.SILENT, "swallowed-error" in checks) == (fails, fails)
