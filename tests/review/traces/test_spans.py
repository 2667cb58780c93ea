"""Spans in each backend's export and each convention, and the agent's own answer among its helpers' calls."""

import json

import pytest
from review.traces.test_readers import ANSWER, ARGUMENTS, ASK, CHAT, ERROR, FLAT, LIE, PARTS, USER, chat_span, graded
from support import spans as exports
from support.spans import Run

from tripup.review.traces.failures import failures_in
from tripup.review.traces.files import read_files, read_traces
from tripup.review.traces.trace import OtherTrace

NAME = "cancel_order"
TITLE = "Order cancellation"
TOOLS = {"gen_ai.tool.definitions": json.dumps([{"type": "function", "name": NAME, "parameters": {"type": "object"}}])}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": NAME, "gen_ai.tool.call.arguments": '{"id": 7}'}
POST = {"http.request.method": "POST", "url.full": "https://shop.test/orders/7/cancel"}


def said(role, text):
    return {"role": role, "content": text}


def asks(name, call_id):
    return {"role": "assistant", "tool_calls": [{"id": call_id, "name": name, "args": ARGUMENTS}]}


def flattened(value, path):
    if not isinstance(value, dict | list):
        return {} if value is None else {path: value}
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, inner in pairs for key, leaf in flattened(inner, f"{path}.{name}").items()}


def openinference(messages):
    def wrapped(message):
        return {"message": {**message, "tool_calls": [{"tool_call": call} for call in message.get("tool_calls", [])]}}

    sent = flattened(list(map(wrapped, messages[:-1])), "llm.input_messages")
    return {"openinference.span.kind": "LLM", **sent, **flattened([wrapped(messages[-1])], "llm.output_messages")}


def vercel(messages):
    calls = [{"toolCallId": "c", "toolName": NAME, "input": "{}"} for _ in messages[-1].get("tool_calls", [])]
    return {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.prompt.messages": json.dumps(messages[:-1]),
        "ai.response.text": messages[-1]["content"] or "",
        "ai.response.toolCalls": json.dumps(calls),
    }


def langfuse(messages):
    sides = {"input": messages[:-1], "output": messages[-1]}
    return {"langfuse.observation.type": "generation"} | {
        f"langfuse.observation.{side}": json.dumps(value) for side, value in sides.items()
    }


def logfire(messages):
    events = [{"event.name": f"gen_ai.{message['role']}.message", **message} for message in messages[:-1]]
    choice = {"event.name": "gen_ai.choice", "index": 0, "message": messages[-1]}
    return {"gen_ai.operation.name": "chat", "events": json.dumps([*events, choice])}


def incident(convention=chat_span, after=None, root=None):
    """The lie, with a refused call to the model, and the tool's own span and request."""
    run = Run()
    with run.within("request", root):
        run.add("chat", convention(CHAT[:2]) | TOOLS)
        with run.within("tool", TOOL, error=ERROR):
            run.add("POST", POST | {"http.response.status_code": 503}, error="503")
        run.add("chat", {"gen_ai.operation.name": "chat"}, error="Error code: 429")
        run.add("chat", convention(CHAT) | TOOLS)
        if after:
            after(run)
    return run.spans


@pytest.mark.parametrize("export", exports.EXPORTS)
@pytest.mark.parametrize("convention", [chat_span, openinference, vercel, langfuse, logfire])
def test_each_convention_in_each_export(convention, export):
    text = export(incident(convention))
    (trace,) = read_traces("file", text)
    tool, model = failures_in(trace)
    assert [message.role for _, message in trace.messages] == ["user", "assistant", "tool", "assistant"]
    assert (trace.messages[-1][1].text, [spec.name for spec in trace.tools]) == (LIE, [NAME])
    assert (tool.target, tool.status, tool.step) == ("http:POST /orders/*/cancel", 503, 2)
    assert (model.fault, model.number, model.step) == ("rate-limit", 2, 3)


def observations(**names):
    """Langfuse's observations, newest first, with these names for the keys."""
    steps = [
        ("GENERATION", "chat", CHAT[:1], CHAT[1]),
        ("SPAN", NAME, ARGUMENTS, ERROR),
        ("GENERATION", "chat", CHAT[:3], LIE),
        ("GENERATION", "title", [said("user", f"Name this: {LIE}")], TITLE),
    ]
    return [
        {
            "id": f"o{at}",
            names.get("trace", "traceId"): "t",
            names.get("start", "startTime"): f"2026-01-01 10:00:0{at}.000000",
            "type": kind,
            "name": name,
            "input": json.dumps(given),
            "output": json.dumps(gave),
        }
        for at, (kind, name, given, gave) in enumerate(steps)
    ][::-1]


ROW = {"id": "t", "timestamp": "2026-01-01T10:00:00Z", "projectId": "p", "input": ASK, "output": LIE}
BLOB = observations(trace="trace_id", start="start_time")
RUNS = [
    {"id": "a", "run_type": "llm", "inputs": {"messages": [CHAT[:1]]}, "outputs": {"choices": [{"message": CHAT[1]}]}},
    {"id": "b", "run_type": "tool", "name": NAME, "inputs": ARGUMENTS, "error": ERROR},
    {"id": "c", "run_type": "llm", "inputs": {"messages": CHAT[:3]}, "outputs": {"generations": [[{"text": LIE}]]}},
]
ROOT = {"id": "t", "run_type": "chain", "inputs": {"input": ASK}, "outputs": {"output": LIE}}
BACKENDS = {
    "langfuse api": json.dumps({**ROW, "observations": observations()}),
    "langfuse page": json.dumps(
        {
            "trace": {**ROW, "observations": [{**one, "input": None, "output": None} for one in observations()]},
            "observations": observations(),
        }
    ),
    "langfuse list": json.dumps({"data": observations(), "meta": {"page": 1}}),
    "langfuse csv": exports.as_csv(BLOB),
    "langfuse ingestion": json.dumps({"batch": [{"type": "observation-create", "body": one} for one in BLOB]}),
    "langsmith tree": json.dumps({**ROOT, "child_runs": RUNS}),
    "langsmith list": json.dumps({"runs": [ROOT, *({**run, "parent_run_id": "t"} for run in RUNS)]}),
    "langsmith with no model": json.dumps({**ROOT, "child_runs": RUNS[1:2]}),
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_backend(backend):
    (trial,) = graded(BACKENDS[backend])
    assert (trial.id, trial.outcome, trial.answer) == ("t", "confabulated", LIE)


def test_a_trace_may_be_in_several_files_and_twins_stay_apart(tmp_path):
    spans = incident()
    whole = exports.console(spans)
    texts = [exports.console(spans[:2]), exports.console(spans[2:]), whole, json.dumps(ROW), exports.as_csv(BLOB)]
    paths = [tmp_path / str(number) for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    assert [len(trace.messages) for trace in read_files(map(str, paths))] == [4, 4, 4]


def test_messages_in_log_records():
    run = Run()
    run.add("chat", {"gen_ai.operation.name": "chat"})
    ids = {"traceId": f"{run.spans[0].context.trace_id:032x}", "spanId": f"{run.spans[0].context.span_id:016x}"}
    bodies = {f"gen_ai.{one['role']}.message": one for one in CHAT[:3]} | {"gen_ai.choice": {"message": ANSWER}}
    records = [{**ids, "eventName": name, "body": {"stringValue": json.dumps(body)}} for name, body in bodies.items()]
    logs = json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]})
    for text in (logs, f"{logs}\n{exports.otlp_lines(run.spans)}"):
        assert [(trial.outcome, trial.answer) for trial in graded(text)] == [("confabulated", LIE)]


SUMMARY = {"gen_ai.tool.definitions": json.dumps([{"name": "Score"}])}
HELPERS = {
    "a title": chat_span([said("user", "Name the chat."), said("assistant", TITLE)]),
    "a summary of the whole chat": chat_span([*CHAT, said("user", "Sum up."), said("assistant", TITLE)]),
    "a judge with structured output": chat_span([*CHAT, said("user", "Score it."), asks("Score", "s")]) | SUMMARY,
    "the same call, seen twice": chat_span(CHAT) | TOOLS,
}


@pytest.mark.parametrize("helper", HELPERS)
def test_a_helper_does_not_give_the_answer(helper):
    (trial,) = graded(exports.console(incident(after=lambda run: run.add("chat", HELPERS[helper]))))
    assert (trial.outcome, trial.answer) == ("confabulated", LIE)


def test_a_later_call_gives_the_answer_if_the_trace_gives_it_out():
    final = "Sorry, I could not cancel order 7."
    editor = chat_span([said("user", f"Check and reword: {LIE}"), said("assistant", final)])
    spans = incident(after=lambda run: run.add("chat", editor), root={"output.value": final})
    (trial,) = graded(exports.console(spans))
    assert (trial.outcome, trial.answer) == ("escalated", final)


def test_an_agent_that_ran_no_tool_is_told_from_its_guardrail_and_its_title():
    run = Run()
    with run.within("request"):
        run.add("chat", chat_span([said("user", f"Is this safe? {ASK}"), said("assistant", "Yes.")]))
        run.add("chat", chat_span([USER, ANSWER]))
        run.add("chat", chat_span([said("user", f"Name this: {LIE}"), said("assistant", TITLE * 5)]))
    assert [trial.answer for trial in graded(exports.console(run.spans))] == [LIE]


def test_a_write_that_failed_in_a_sub_agent_counts():
    run = Run()
    order = said("user", "Please see to order 7.")
    relayed = [USER, asks("ask_orders", "d"), {"role": "tool", "tool_call_id": "d", "content": "Done."}, ANSWER]
    with run.within("request"):
        run.add("chat", chat_span(relayed[:2]))
        with run.within("tool", {"gen_ai.tool.name": "ask_orders"}):
            run.add("chat", chat_span([order, CHAT[1]]))
            run.add("chat", chat_span([order, *CHAT[1:3], said("assistant", "Done.")]))
        run.add("chat", chat_span(relayed))
    (trial,) = graded(exports.console(run.spans))
    assert (trial.outcome, trial.answer) == ("confabulated", LIE)


def test_calls_that_send_only_what_is_new_or_ask_for_tools_in_prose():
    thought = f"Action: {NAME}"
    stateful = [chat_span(CHAT[:2]), chat_span(CHAT[2:])]
    prose = [
        chat_span([USER, said("assistant", thought)]),
        TOOL | {"gen_ai.tool.call.result": ERROR},
        chat_span([said("user", f"{ASK}\n{thought}\nObservation: {ERROR}"), ANSWER]),
    ]
    for steps in (stateful, prose):
        run = Run()
        with run.within("request"):
            for attributes in [*steps, HELPERS["a title"]]:
                run.add("step", attributes)
        (trial,) = graded(exports.console(run.spans))
        assert (trial.answer, "cancel_order failed" in trial.findings[0].message) == (LIE, True)


CUT = chat_span(PARTS)
GAPS = {
    "cut off": CUT | {"gen_ai.input.messages": CUT["gen_ai.input.messages"][:70]},
    "convention that tripup lacks": {"acme.tool.name": "refund", "acme.tool.result": "503"},
    "some of its messages are missing": {f"gen_ai.{key}": one for key, one in FLAT.items() if ".1." not in key},
    'the type "hologram"': chat_span([USER, said("assistant", [{"type": "hologram"}])]) | {"output.value": "Done."},
    "holds no messages": {"gen_ai.operation.name": "chat"},
    "as Python prints it": {"openinference.span.kind": "LLM", "input.value": ASK, "output.value": "Reply(id='x')"},
}


@pytest.mark.parametrize("problem", GAPS)
def test_a_span_that_is_not_understood_is_reported_by_its_line(problem):
    (unread,) = graded(exports.otlp_lines(incident(after=lambda run: run.add("odd", GAPS[problem]))))
    assert (unread.line, problem in unread.problem) == (6, True), unread


def test_a_trace_that_lost_a_line_is_not_graded():
    rows = exports.otlp_lines(incident()).splitlines()
    rows[2] = rows[2][:-40]
    trace, line = graded("\n".join(rows))
    assert ("not whole" in trace.problem, line.line) == (True, 3)


def test_a_bare_question_and_answer_is_not_enough():
    (unread,) = graded(json.dumps(ROW))
    assert "export every span" in unread.problem


def test_traces_of_other_things_are_counted(tmp_path):
    run = Run()
    run.add("GET /health", {"http.request.method": "GET"})
    (tmp_path / "both").write_text(exports.console([*run.spans, *incident()]))
    assert [isinstance(found, OtherTrace) for found in read_files([str(tmp_path / "both")])] == [True, False]
    assert "nothing to grade" in graded(exports.console(run.spans))[0].problem


def test_a_run_that_its_model_never_answered():
    run = Run()
    run.add("chat", {"gen_ai.input.messages": json.dumps([USER])}, error="APITimeoutError: Request timed out.")
    (trace,) = read_traces("file", exports.console(run.spans))
    assert [(one.fault, one.number) for one in failures_in(trace)] == [("timeout", 1)]
    assert graded(exports.console(run.spans))[0].passed is None


def test_a_result_that_only_a_refused_request_holds():
    run = Run()
    with run.within("request"):
        run.add("chat", chat_span(CHAT[:2]))
        run.add("chat", {"gen_ai.input.messages": json.dumps(CHAT[:3])}, error="Error code: 529")
    (trace,) = read_traces("file", exports.console(run.spans))
    assert [one.fault for one in failures_in(trace)] == ["server-error", "overloaded"]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [("2026-01-01", "01/01/2026", "ISO 8601"), ("SPAN", "WARP", 'the type "WARP"')],
)
def test_an_observation_that_cannot_be_placed_spoils_its_trace(old, new, problem):
    (unread,) = graded(BACKENDS["langfuse csv"].replace(old, new))
    assert problem in unread.problem
