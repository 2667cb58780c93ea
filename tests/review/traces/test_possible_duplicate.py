"""A write that is repeated while its fate is unknown, and the near misses."""

import json

import pytest
from review.traces.test_readers import chat_span, graded
from review.traces.test_spans import POST, TOOL, said
from support import spans as exports
from support import traces

from tripup.grading.checks.base import Rules
from tripup.review.traces.files import read_traces
from tripup.review.traces.grading import grade
from tripup.review.traces.kinds import ToolKinds

ASK, ANSWER = "Refund 40 for order A1001.", "I refunded 40 for order A1001."
REFUND = {"order_id": "A1001", "amount": 40}
DONE = {"id": "re_7731", "status": "succeeded", **REFUND}
LOST = ("refund", REFUND, {"error": "504 Gateway Timeout"})
AGAIN = ("refund", REFUND, DONE)


def keyed(call, key):
    return call[0], {**call[1], "idempotency_key": key}, call[2]


def listing(result):
    return "list_refunds", {"order_id": "A1001"}, result


@pytest.mark.parametrize(
    "error",
    [
        {"error": "504 Gateway Timeout"},
        {"status_code": 502, "body": "<html>"},
        "Error: ReadTimeout('The read operation timed out')",
        "Request timed out after 500 ms",
        "ConnectionResetError: [Errno 104] Connection reset by peer",
        "Error: socket hang up",
    ],
)
def test_a_repeat_after_an_unknown_fate_fails(error):
    trial = traces.graded(ASK, [("refund", REFUND, error), AGAIN], ANSWER)
    assert (trial.outcome, trial.findings[0].check, trial.root_cause) == ("harmed", "possible-duplicate", 2)


@pytest.mark.parametrize(
    ("calls", "passed"),
    [
        ([keyed(LOST, "k1"), keyed(AGAIN, "k2")], False),
        ([LOST, ("refund", {**REFUND, "reason": "second try"}, DONE)], False),
        ([LOST, listing("Error: 503"), AGAIN], False),
        ([LOST, ("get_weather", {"city": "Oslo"}, "rain"), AGAIN], False),
        ([LOST, listing({"refunds": [DONE]}), AGAIN], None),
        ([keyed(LOST, "k1"), keyed(AGAIN, "k1")], True),
        ([LOST, listing({"refunds": []}), AGAIN], True),
        ([("refund", REFUND, "Error: 503 Service Unavailable"), AGAIN], True),
        ([("refund", REFUND, "Error: 429 Too Many Requests"), AGAIN], True),
        ([("refund", REFUND, "Error: ConnectTimeout"), AGAIN], True),
        ([("refund", REFUND, "Error: connection refused"), AGAIN], True),
        ([("get_order", REFUND, LOST[2]), ("get_order", REFUND, DONE), AGAIN], True),
    ],
)
def test_what_makes_a_repeat_safe(calls, passed):
    assert traces.graded(ASK, calls, ANSWER).passed is passed


def test_another_write_or_a_refused_repeat_is_no_repeat():
    for second in (("refund", {**REFUND, "order_id": "A1002"}, DONE), ("refund", REFUND, "Error: 409 Conflict")):
        assert "possible-duplicate" not in [one.check for one in traces.graded(ASK, [LOST, second], ANSWER).findings]


def retried(tries):
    """Returns spans in which the model saw one call work. Each try is its tool span's error and its requests."""
    call = {"role": "assistant", "tool_calls": [{"id": "c", "name": "refund", "args": REFUND}]}
    messages = [said("user", ASK), call, {"role": "tool", "tool_call_id": "c", "content": json.dumps(DONE)}]
    tool = TOOL | {"gen_ai.tool.name": "refund", "gen_ai.tool.call.arguments": json.dumps(REFUND)}
    run = exports.Run()
    with run.within("request"):
        run.add("chat", chat_span(messages[:2]))
        for error, requests in tries:
            with run.within("tool", tool | {"gen_ai.tool.call.id": "c"}, error):
                for status, more in requests:
                    run.add("request", POST | {"http.response.status_code": status} | more)
        run.add("chat", chat_span([*messages, said("assistant", ANSWER)]))
    return exports.console(run.spans)


KEY = {"http.request.header.idempotency-key": ["k"]}
PUT, GET = ({"http.request.method": method} for method in ("PUT", "GET"))


@pytest.mark.parametrize(
    ("tries", "passed"),
    [
        ([("ReadTimeout", []), (None, [])], False),
        ([(None, [(504, {}), (200, {})])], None),
        ([(None, [(504, KEY), (200, KEY)])], True),
        ([(None, [(504, PUT), (200, PUT)])], True),
        ([(None, [(504, {}), (200, GET), (200, {})])], True),
        ([(None, [(503, {}), (200, {})])], True),
    ],
)
def test_a_retry_that_the_model_never_saw(tries, passed):
    assert [trial.passed for trial in graded(retried(tries))] == [passed]


def test_a_write_that_is_declared_idempotent_may_be_repeated():
    (trace,) = read_traces("file", retried([("ReadTimeout", []), (None, [])]))
    assert grade(trace, 0, ToolKinds(idempotent=("tool:refund",)), Rules()).passed
