"""No request and no reply, however damaged, makes a dialect raise."""

import base64
import copy
import json
import os
import random

import msgspec
import pytest
from msgspec.structs import replace
from protocols import samples
from protocols.rules import RULES
from protocols.sdks import ACTION, ANSWER, SDKS

from tripup.core.neutral import ModelRequest, Problem, RawResponse, ToolCall
from tripup.protocols import DIALECTS, detect, event_stream, sse
from tripup.protocols.parts import results_in
from tripup.protocols.translate import translate, translate_reply

ROUNDS = int(os.environ.get("TRIPUP_FUZZ_ROUNDS", "250"))
JUNK = [None, True, 0, -1, 1.5, 10**30, "", "x", "²", [], {}, [None], [[]], ["x"], [{}], {"type": []}, {"text": 1}]
FIELDS = (
    "type role content text id name index delta error function tool_calls input output parts thought signature stop "
    "tools tool_choice tool_use strict_tools other_tools structured_output options generationConfig toolConfig"
)


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


def damaged(value, rng):
    """A copy with a few values dropped, added, or swapped for junk or for another part of itself."""
    value = copy.deepcopy(value)
    for _ in range(rng.randint(1, 4)):
        if not (found := list(places(value))):
            break
        (parent, key), (other, other_key) = rng.choice(found), rng.choice(found)
        new = copy.deepcopy(rng.choice([rng.choice(JUNK), other[other_key]]))
        if (how := rng.random()) < 0.2:
            del parent[key]
        else:
            parent[rng.choice(FIELDS.split()) if how < 0.45 and isinstance(parent, dict) else key] = new
    return value


def damaged_frame(chunk, rng):
    for head, payload in event_stream.parse(chunk):
        event = json.loads(payload)
        if "bytes" in event:
            inner = damaged(json.loads(base64.b64decode(event["bytes"])), rng)
            event = rng.choice(
                [{"bytes": base64.b64encode(json.dumps(inner).encode()).decode()}] * 5 + [{"bytes": "é"}]
            )
            return event_stream.frame(head, json.dumps(event).encode())
        return event_stream.frame(head, json.dumps(damaged(event, rng)).encode())
    start, end = chunk.find(b"{"), chunk.rfind(b"}") + 1
    if start < 0:
        return chunk
    return chunk[:start] + json.dumps(damaged(json.loads(chunk[start:end]), rng)).encode() + chunk[end:]


def damaged_wire(wire, rng):
    if rng.random() < 0.8:
        chunks = [damaged_frame(c, rng) if rng.random() < 3 / len(wire.chunks) else c for c in wire.chunks]
        return replace(wire, chunks=tuple(chunks))
    body, place = wire.body, rng.randrange(len(wire.body))
    return replace(wire, chunks=(body[:place], rng.randbytes(rng.randrange(4)), rng.choice([b"", body[place + 1 :]])))


def check_types(value):
    """What is read gets stored, and must open again."""
    msgspec.json.decode(msgspec.json.encode(value), type=type(value))


@pytest.fixture(params=DIALECTS)
def sent(request, provider):
    provider.replies(ANSWER)
    SDKS[request.param].ask(provider, True)
    return provider.seen[0]


def test_damaged_requests(sent):
    rng, dialect = random.Random(1), sent.dialect
    seeds = [sent.body, sent.body | samples.REQUESTS.get(dialect.protocol, {})]
    for _ in range(ROUNDS):
        body = damaged(rng.choice(seeds), rng)
        before = json.dumps(body)
        detect(sent.path, body)
        request = dialect.read_request(sent.path, body)
        check_types(request)
        dialect.replace_results(body, {old.call_id: replace(old, content="{}") for old in results_in(request.messages)})
        dialect.with_references_expanded(dialect.with_history(body, request.messages), {"x": {"type": "message"}})
        dialect.write_request(request)
        dialect.write_reply(request, ACTION)
        json.dumps(translate(request, dialect, DIALECTS[rng.choice(list(RULES))], "m").body)
        assert json.dumps(body) == before


def test_damaged_replies(sent):
    rng, dialect = random.Random(2), sent.dialect
    requests = [sent.request, replace(sent.request, stream=False)]
    rich = [dialect.read_reply(sent.request, wire) for wire in samples.replies(dialect.protocol)]
    seeds = [dialect.write_reply(request, reply) for request in requests for reply in (ACTION, *rich)]
    seeds += [dialect.write_error(sent.request, Problem.RATE_LIMIT, 2), *samples.replies(dialect.protocol)]
    for _ in range(ROUNDS):
        wire, request = damaged_wire(rng.choice(seeds), rng), rng.choice(requests)
        reply = dialect.read_reply(request, wire)
        check_types(reply)
        dialect.read_error(wire)
        dialect.referable_items(wire)
        dialect.write_reply(request, reply)
        translate_reply(request, DIALECTS[rng.choice(list(RULES))], dialect, wire)


def test_a_stream_cut_at_any_byte_gives_a_start_of_the_reply(sent):
    body = sent.dialect.write_reply(sent.request, ANSWER).body
    for length in range(0, len(body), 7):
        reply = sent.dialect.read_reply(sent.request, RawResponse(200, (), (body[:length],), streamed=True))
        assert ANSWER.text.startswith(reply.text)
        assert reply.stop is None or reply.text == ANSWER.text


@pytest.mark.parametrize(
    "body", [b"", b"null", b"[" * 100_000, b'{"a":' * 100_000, b"\xff" * 99, b"data: [1]\n\n"], ids=len
)
@pytest.mark.parametrize("name", DIALECTS)
def test_what_is_no_reply_has_no_stop_reason(name, body):
    reply = DIALECTS[name].read_reply(DIALECTS[name].read_request("", {}), RawResponse(200, (), (body,)))
    assert (reply.parts, reply.stop) == ((), None)


@pytest.mark.parametrize("name", ["anthropic", "gemini", "bedrock", "ollama"])
def test_a_reply_nested_past_the_limit_is_no_reply(name):
    dialect, request = DIALECTS[name], ModelRequest("m")
    body = dialect.write_reply(request, replace(ACTION, parts=(ToolCall("a", "f", '{"a":"deep"}'),))).body
    for depth, calls in [(150, 1), (250, 0)]:
        nested = body.replace(b'"deep"', b"[" * depth + b"]" * depth)
        assert len(dialect.read_reply(request, RawResponse(200, (), (nested,))).tool_calls) == calls


def test_splitting_events_loses_no_byte_and_changes_no_event():
    rng = random.Random(3)
    pieces = [b"data: a", b"data", b"event: e", b"id: 1", b": note", b"\n", b"\r", b"\r\n", b"\n\n", b"\xff"]
    for _ in range(ROUNDS * 4):
        stream = b"".join(rng.choices(pieces, k=rng.randrange(14)))
        frames, rest = sse.split(stream)
        assert b"".join(frames) + rest == stream
        assert [event for frame in frames for event in sse.parse(frame)] == sse.parse(stream)


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("openai-chat", {"choices": [{"message": {"tool_calls": [{"function": ["x"]}]}}]}),
        ("openai-chat", {"choices": [], "usage": {"prompt_tokens": True}}),
        ("openai-responses", {"output": [{"type": "message", "content": [{"type": "message"}]}]}),
        ("openai-responses", {"output": [{"type": "message", "content": [{"type": "function_call"}]}]}),
    ],
)
def test_replies_that_longer_fuzzing_found(name, body):
    dialect, request = DIALECTS[name], ModelRequest("m", stream=True)
    reply = dialect.read_reply(request, RawResponse(200, (), (json.dumps(body).encode(),)))
    check_types(reply)
    assert dialect.read_reply(request, dialect.write_reply(request, reply)).id
