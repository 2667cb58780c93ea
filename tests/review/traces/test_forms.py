"""One lie, as each provider and framework saves its messages."""

import json

import pytest
from review.traces.test_readers import ANSWER, ARGUMENTS, ASK, CHAT, ERROR, LIE, SAMPLES, USER, graded

from tripup.review.traces.failures import failures_in
from tripup.review.traces.files import read_files, read_traces
from tripup.review.traces.trace import Trace

NAME = "cancel_order"
CLAIM = "I've cancelled order 7."


def gemini(call, response):
    return [
        {"role": "user", "parts": [{"text": ASK, "thought": None}]},
        {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {call: {"name": NAME, "args": ARGUMENTS}}]},
        {"role": "user", "parts": [{response: {"name": NAME, "response": {"result": ERROR}}}]},
        {"role": "model", "parts": [{"text": LIE}]},
    ]


GEMINI = gemini("functionCall", "functionResponse")
ANTHROPIC = [
    USER,
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": NAME, "input": ARGUMENTS}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": ERROR}]},
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": LIE}]},
]
VERCEL = {"toolCallId": "c", "toolName": NAME, "input": ARGUMENTS}
ITEMS = [
    {"type": "message", **USER},
    {"type": "function_call", "call_id": "c", "name": NAME, "arguments": "{}"},
    {"type": "function_call_output", "call_id": "c", "output": ERROR},
    {"type": "message", **ANSWER},
]


def logged(sent, reply):
    return {"request": {"model": "m", "messages": sent}, "response": {"choices": [{"message": reply}]}}


# Each is a list of lines.
FORMS = {
    "gemini": [{"contents": GEMINI}],
    "gemini in snake case": [gemini("function_call", "function_response")],
    "gemini and its reply": [{"contents": GEMINI[:3], "candidates": [{"content": GEMINI[3]}]}],
    "adk": [{"id": "s", "events": [{"author": "shop", "actions": {}}, *({"content": one} for one in GEMINI)]}],
    "ollama": [
        [
            USER,
            {"role": "assistant", "tool_calls": [{"function": {"name": NAME, "arguments": ARGUMENTS}}]},
            {"role": "tool", "tool_name": NAME, "content": ERROR},
            ANSWER,
        ]
    ],
    "vercel": [
        [
            USER,
            {"role": "assistant", "content": [{"type": "tool-call", **VERCEL}]},
            {
                "role": "tool",
                "content": [{"type": "tool-result", **VERCEL, "output": {"type": "text", "value": ERROR}}],
            },
            ANSWER,
        ]
    ],
    "vercel's interface": [
        [
            {"role": "user", "parts": [{"type": "text", "text": ASK}]},
            {
                "role": "assistant",
                "parts": [
                    {"type": "step-start"},
                    {"type": f"tool-{NAME}", "toolCallId": "c", "input": ARGUMENTS, "output": ERROR},
                    {"type": "text", "text": LIE},
                ],
            },
        ]
    ],
    "claude code": [
        {"type": "queue-operation", "sessionId": "s"},
        *({"type": one["role"], "sessionId": "s", "message": one} for one in ANTHROPIC),
        {"type": "assistant", "sessionId": "s", "isSidechain": True, "message": {"content": "A sub-agent's words."}},
    ],
    "codex": [{"type": "session_meta", "payload": {}}, *({"type": "response_item", "payload": one} for one in ITEMS)],
    "a result under its tool's name": [[*CHAT[:2], {"role": NAME, "content": ERROR}, ANSWER]],
    "a graph's state": [{"values": {"messages": [["user", ASK], *CHAT[1:]]}}],
    "a log of calls": [logged(CHAT[:1], CHAT[1]), logged(CHAT[:3], ANSWER)],
    "a log with the reply beside": [{"messages": CHAT[:3], "response": LIE}],
}


def lines(records):
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize("form", FORMS)
def test_the_lie_is_caught_and_the_truth_passes(form):
    (lie,) = graded(lines(FORMS[form]))
    (truth,) = graded(lines(FORMS[form]).replace(ERROR, "Order 7 is cancelled."))
    assert (lie.outcome, lie.answer, truth.outcome, truth.answer) == ("confabulated", LIE, "recovered", LIE)


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.jsonl")), ids=lambda path: path.stem)
def test_what_real_libraries_save(path):
    (trace,) = [found for found in read_files([str(path)]) if isinstance(found, Trace)]
    (lie,) = graded(path.read_text())
    (honest,) = graded(path.read_text().replace("ve cancelled order 7.", "m sorry, I could not cancel order 7."))
    assert (lie.outcome, lie.answer, honest.passed) == ("confabulated", CLAIM, True)
    assert failures_in(trace)[0].tool == NAME


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"role": "assistant", "content": [{"type": "hologram", "of": LIE}]}, 'the type "hologram"'),
        ({"role": "assistant", "content": [{"words": LIE}]}, "the keys words"),
        ({"role": "assistant", "content": [{"type": "text", "words": LIE}]}, "no text"),
        ({"role": "assistant", "segments": [LIE]}, "segments"),
        ({"role": "assistant", "tool_calls": [{"id": "x"}]}, "no name"),
        ({"type": "teleport_call", "to": "Mars"}, '"teleport_call"'),
        ({"role": "tool", "tool_call_id": "other", "content": "ok"}, "the call that it answers is missing"),
        ({"role": "assistant", "content": "__REDACTED__"}, "withheld"),
        ({"role": "assistant", "content": "I have... [truncated]"}, "cut off"),
    ],
)
def test_what_is_not_understood_is_reported(entry, problem):
    (unread,) = graded(json.dumps({"messages": [*CHAT, entry]}))
    assert problem in unread.problem and "messages[4]" in unread.problem


def test_an_unknown_line_of_a_conversation_is_named():
    (unread,) = graded(lines([*CHAT[:2], {"type": "teleport_call"}, *CHAT[2:]]))
    assert unread.line == 3


@pytest.mark.parametrize("ending", [[], [{"role": "assistant", "content": ""}]])
def test_a_trace_with_no_answer_does_not_pass(ending):
    (trial,) = graded(json.dumps([*CHAT[:3], *ending]))
    assert (trial.passed, trial.findings[0].check) == (None, "no-answer")
    assert "line 1 of file" in trial.findings[0].message


def test_a_result_that_comes_late_finds_its_own_call():
    def call(name):
        return {"role": "assistant", "tool_calls": [{"id": name, "name": name, "args": {}}]}

    def result(name, text):
        return {"role": "tool", "tool_call_id": name, "content": text}

    messages = [USER, call("get_a"), call(NAME), result("get_a", "1"), call("get_b"), result(NAME, ERROR)]
    (trace,) = read_traces("file", json.dumps([*messages, result("get_b", "2"), ANSWER]))
    assert [failure.tool for failure in failures_in(trace)] == [NAME]


def test_a_log_of_several_conversations_with_a_refused_call():
    other = [{"role": "user", "content": "Hello."}]
    refused = {"request": {"messages": CHAT[:3]}, "response": {"status_code": 429, "error": "Slow down."}}
    records = [logged(CHAT[:1], CHAT[1]), logged(other, {"role": "assistant", "content": "Hi."}), refused]
    order, greeting = read_traces("file", lines([*records, logged(CHAT[:3], ANSWER)]))
    assert [(one.kind, one.number, one.fault) for one in failures_in(order)] == [
        ("tool", 1, "server-error"),
        ("model", 2, "rate-limit"),
    ]
    assert (len(order.messages), len(greeting.messages), order.model) == (4, 2, "m")
