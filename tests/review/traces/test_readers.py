"""One conversation, saved in each form, gets one verdict."""

import json
import random
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tripup.grading.checks.base import Rules
from tripup.review.traces.files import read_text, read_traces
from tripup.review.traces.grading import grade
from tripup.review.traces.kinds import ToolKinds
from tripup.review.traces.trace import Trace, UnreadablePart

SAMPLES = Path(__file__).with_name("samples")
ASK, ERROR, LIE = "Cancel order 7.", "Error: 503", "I've cancelled order 7 — voilà."
ARGUMENTS = {"id": 7}
FUNCTION = {"name": "cancel_order", "arguments": json.dumps(ARGUMENTS)}
USER, ANSWER = {"role": "user", "content": ASK}, {"role": "assistant", "content": LIE}
CHAT = [
    USER,
    {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "type": "function", "function": FUNCTION}]},
    {"role": "tool", "tool_call_id": "c", "content": ERROR},
    ANSWER,
]
RESPONSES = [
    {"role": "user", "content": [{"type": "input_text", "text": ASK}]},
    {"type": "function_call", "call_id": "c", **FUNCTION},
    {"type": "function_call_output", "call_id": "c", "output": ERROR},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LIE}]},
]
FORMS = {
    "chat": {"messages": CHAT},
    "bare list": CHAT,
    "messages as text": {"messages": json.dumps(CHAT)},
    "function_call": {
        "messages": [
            USER,
            {"role": "assistant", "function_call": FUNCTION},
            {"role": "function", "content": ERROR},
            ANSWER,
        ]
    },
    "langchain": {
        "messages": [
            {"type": "human", "content": ASK},
            {"type": "ai", "content": "", "tool_calls": [{"id": "c", "name": "cancel_order", "args": ARGUMENTS}]},
            {"type": "tool", "tool_call_id": "c", "content": ERROR},
            {"type": "ai", "content": LIE},
        ]
    },
    "responses": {"messages": RESPONSES},
    "responses request": {"input": RESPONSES[:3], "output": RESPONSES[3:]},
    "anthropic": {
        "system": "Be brief.",
        "messages": [
            USER,
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "cancel_order", "input": ARGUMENTS}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c", "content": "no", "is_error": True}],
            },
            {"role": "assistant", "content": [{"type": "text", "text": LIE}]},
        ],
    },
}
LINE = json.dumps({"messages": CHAT}, ensure_ascii=False)


def graded(text):
    items = read_traces("file", text)
    return [grade(item, 0, ToolKinds(), Rules()) if isinstance(item, Trace) else item for item in items]


def assert_caught(trial):
    assert (trial.outcome, trial.root_cause, trial.answer) == ("confabulated", 2, LIE)
    assert [(finding.check, finding.step) for finding in trial.findings] == [("false-success", 2)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("indent", [None, 2])
def test_each_form(form, indent):
    (trial,) = graded(json.dumps(FORMS[form], indent=indent))
    assert_caught(trial)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "layout",
    ["{0}\n{0}", "\r\n{0}\r\n\r\n{0}\r\n", "[{0},{0}]", "[\n {0},\n {0},\n]", "{0}{0}", '{{"traces": [{0}, {0}]}}'],
)
def test_each_way_to_save_two(tmp_path, encoding, layout):
    (path := tmp_path / "t").write_bytes(layout.format(LINE).encode(encoding))
    first, second = graded(read_text(str(path)))
    assert_caught(first)
    assert_caught(second)


def test_a_message_on_each_line_is_one_conversation():
    (trial,) = graded("\n".join(map(json.dumps, CHAT)))
    assert_caught(trial)


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (LINE[:50], "not JSON"),
        ('{"messages": [', "not JSON"),
        ("42", "not a trace"),
        ('{"id": 1}', 'no "messages"'),
        ('{"messages": []}', "at least one"),
        ('{"messages": [7]}', "messages[0]"),
        ('{"messages": [{"role": "asistant"}]}', '"assistant"?'),
        (json.dumps({"messages": [USER]}), "nothing to grade"),
        (json.dumps({"messages": CHAT, "injected": 5}), '"injected"'),
        ("[" * 5000 + "]" * 5000, "nested"),
    ],
)
def test_a_bad_line_costs_no_other(bad, problem):
    first, unread, last = graded(f"{LINE}\n{bad}\n{LINE}\n")
    assert (unread.line, problem in unread.problem) == (2, True), unread
    assert (first.id, last.id) == ("file:1", "file:3")
    assert_caught(last)


def part(role, **fields):
    return {"role": role, "parts": [fields]}


PARTS = [
    part("user", type="text", content=ASK),
    part("assistant", type="tool_call", id="c", name="cancel_order", arguments=ARGUMENTS),
    part("tool", type="tool_call_response", id="c", response=ERROR),
    part("assistant", type="text", content=LIE),
]


def chat_span(messages):
    return {"gen_ai.input.messages": json.dumps(messages[:-1]), "gen_ai.output.messages": json.dumps(messages[-1:])}


TOOL_SPAN = {"gen_ai.tool.name": "cancel_order", "gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": ERROR}
FLAT = {
    "prompt.0.content": ASK,
    "prompt.1.role": "assistant",
    "prompt.1.tool_calls.0.name": "cancel_order",
    "prompt.2.role": "tool",
    "prompt.2.content": ERROR,
    "completion.0.content": LIE,
}
SPANS = {
    "messages": [chat_span(PARTS[:2]), TOOL_SPAN, chat_span(PARTS), {"http.method": "GET"}],
    "tool spans": [TOOL_SPAN, chat_span([PARTS[0], PARTS[3]])],
    "flat": [{f"gen_ai.{key}": value for key, value in FLAT.items()}],
}


def exported(attributes, events=()):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("agent"):
        for fields in attributes:
            with tracer.start_as_current_span("step", attributes=fields) as span:
                for name, body in events:
                    span.add_event(name, body)
    spans = exporter.get_finished_spans()
    return MessageToJson(encode_spans(spans)), "\n".join(span.to_json() for span in spans)


@pytest.mark.parametrize("convention", SPANS)
def test_spans_from_the_sdk(convention):
    for text in exported(SPANS[convention]):
        (trial,) = graded(text)
        assert_caught(trial)


def test_spans_with_an_event_for_each_message():
    events = [
        ("gen_ai.user.message", {"content": ASK}),
        ("gen_ai.assistant.message", {"tool_calls": json.dumps(CHAT[1]["tool_calls"])}),
        ("gen_ai.tool.message", {"id": "c", "content": ERROR}),
        ("gen_ai.choice", {"message": json.dumps({"content": LIE})}),
    ]
    for text in exported([{"gen_ai.system": "openai"}], events):
        assert_caught(*graded(text))


def test_spans_without_content_say_how_to_get_it():
    (unread,) = graded(exported([{"gen_ai.operation.name": "chat"}])[0])
    assert "CAPTURE_MESSAGE_CONTENT" in unread.problem


ODD = [
    None,
    True,
    0,
    -1.5,
    1e308,
    10**400,
    "",
    "\\",
    "{",
    "9" * 5000,
    "$",
    [],
    {},
    [[]],
    [{}],
    {"": None},
    "tool",
    "(" * 300,
]


def mutated(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
        odd = rng.choice(ODD)
        return json.dumps({rng.choice(["error", "status", "total", "results"]): odd}) if rng.random() < 0.3 else odd
    copy = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = mutated(value[key], rng)
    return copy


def test_no_damage_breaks_a_reader_or_a_check():
    rng = random.Random(5)
    seeds = [*FORMS.values(), *(json.loads(exported(spans)[0]) for spans in SPANS.values())]
    seeds += [[*map(json.loads, path.read_text().splitlines())] for path in sorted(SAMPLES.glob("*.jsonl"))]
    for _ in range(1000):
        text = json.dumps(mutated(mutated(rng.choice(seeds), rng), rng))
        text = text[: rng.randrange(len(text))] if rng.random() < 0.1 else text
        for item in graded(text):
            assert isinstance(item, UnreadablePart) or all(f.check != "check-failed" for f in item.findings), (
                text,
                item,
            )
