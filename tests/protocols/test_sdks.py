"""Requests as the official SDKs send them, and replies as they take them."""

import json

import pytest
from msgspec.structs import replace
from protocols.sdks import ACTION, ANSWER, REFUNDS, SCHEMA, SDKS, STEPS, SYSTEM, TASK, WORDS, Seen

from tripup.core.neutral import Stop, Text, ToolCall, ToolResult, ToolSpec
from tripup.protocols import DIALECTS, detect
from tripup.protocols.parts import results_in

pytestmark = pytest.mark.parametrize("sdk", SDKS.values(), ids=SDKS)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
CUT = (Text("On it."), ToolCall("call_r0", "refund", '{"order": "A1", "amount": 14'))


def sent(sdk, provider, stream=False):
    provider.replies(ANSWER)
    sdk.ask(provider, stream)
    return provider.seen[-1]


@both_ways
def test_request_is_read_into_the_neutral_form(sdk, provider, stream):
    dialect, request, *_ = sent(sdk, provider, stream)
    assert (dialect.name, request.model, request.stream) == (sdk.dialect, sdk.model, stream)
    assert [message.role for message in request.messages] == ["system", "user", "assistant", "tool", "tool"]
    assert [message.text for message in request.messages[:2]] == [SYSTEM, TASK]
    calls = request.messages[2].parts
    assert [json.loads(call.arguments) for call in calls] == [arguments for _, arguments, _ in STEPS]
    assert calls[0].id != calls[1].id
    assert results_in(request.messages) == [
        ToolResult(c.id, s[2], "look_up") for c, s in zip(calls, STEPS, strict=True)
    ]
    assert request.tools == (ToolSpec("look_up", "Finds an order.", SCHEMA),)
    assert request.options["max_tokens"] == 500


@both_ways
def test_request_survives_being_written_again(sdk, provider, stream):
    dialect, request, *_ = sent(sdk, provider, stream)
    path, body = dialect.write_request(request)
    assert detect(path, body) is dialect
    assert dialect.read_request(path, body) == request


@both_ways
def test_text(sdk, provider, stream):
    provider.replies(ANSWER)
    assert sdk.ask(provider, stream) == Seen(WORDS, [], sdk.stops[Stop.END], (11, 7))


@both_ways
def test_tool_calls(sdk, provider, stream):
    provider.replies(ACTION)
    assert sdk.ask(provider, stream) == Seen("On it.", REFUNDS, sdk.stops[Stop.TOOL], (11, 7))


@both_ways
@pytest.mark.parametrize("reply", [ANSWER, ACTION, replace(ANSWER, stop=Stop.LENGTH)], ids=["text", "calls", "length"])
def test_reply_is_read_as_it_was_written(sdk, provider, stream, reply):
    dialect, request, *_ = sent(sdk, provider, stream)
    wire = dialect.write_reply(request, reply)
    read = dialect.read_reply(request, wire)
    assert (wire.streamed, dialect.read_error(wire)) == (stream, None)
    assert (read.text, read.stop, read.usage) == (reply.text, reply.stop, reply.usage)
    assert [(call.name, json.loads(call.arguments)) for call in read.tool_calls] == REFUNDS[: len(reply.tool_calls)]
    ids = [call.id for call in (*request.messages[2].parts, *read.tool_calls)]
    assert len(set(ids)) == len(ids)
    assert dialect.read_reply(request, dialect.write_reply(request, read)) == read


@both_ways
def test_empty_reply(sdk, provider, stream):
    provider.replies(replace(ANSWER, parts=()))
    stop = "no choices" if sdk.name.endswith("chat") else sdk.stops[Stop.END]
    assert sdk.ask(provider, stream)[:3] == ("", [], stop)


@both_ways
def test_content_filter(sdk, provider, stream):
    provider.replies(replace(ANSWER, parts=(), stop=Stop.FILTER))
    assert sdk.ask(provider, stream)[:3] == ("", [], sdk.stops[Stop.FILTER])


def cut_calls(sdk, stream):
    """What each SDK makes of arguments that end inside 149.99."""
    if sdk.dialect in ("gemini", "gemini-interactions", "ollama"):
        return []
    if "anthropic" in sdk.name:
        return [("refund", {"order": "A1", "amount": 14} if stream else {"order": "A1"})]
    return [("refund", {"order": "A1"} if sdk.name == "bedrock" and not stream else CUT[1].arguments)]


@both_ways
def test_max_tokens_inside_a_call(sdk, provider, stream):
    provider.replies(replace(ACTION, parts=CUT, stop=Stop.LENGTH))
    assert sdk.ask(provider, stream)[:3] == ("On it.", cut_calls(sdk, stream), sdk.stops[Stop.LENGTH])


def test_a_clean_cut_raises_nothing_and_has_no_stop_reason(sdk, provider):
    reply = replace(ACTION, parts=CUT, stop=None)
    provider.replies(reply)
    assert sdk.ask(provider, True)[:3] == ("On it.", cut_calls(sdk, True), None)
    dialect, request, *_ = provider.seen[-1]
    read = dialect.read_reply(request, dialect.write_reply(request, reply))
    assert (read.parts, read.stop) == (CUT if cut_calls(sdk, True) else CUT[:1], None)


def test_pings_change_nothing(sdk, provider):
    def answer(dialect, request):
        wire = dialect.write_reply(request, ACTION)
        wire = replace(wire, chunks=tuple(part for chunk in wire.chunks for part in (chunk, dialect.ping_frame())))
        assert dialect.read_reply(request, wire).stop is Stop.TOOL
        return wire

    provider.answer = answer
    assert sdk.ask(provider, True)[:2] == ("On it.", REFUNDS)


@both_ways
def test_malformed_arguments_reach_the_agent_where_the_dialect_says_so(sdk, provider, stream):
    dialect, request, *_ = sent(sdk, provider, stream)
    broken = '{"amount": $149.99}'
    provider.replies(replace(ACTION, parts=(ToolCall("call_r0", "refund", broken),)))
    if not dialect.can_carry_broken_arguments(request):
        assert sdk.name == "ollama" or ("anthropic" in sdk.name and not stream)
    elif "anthropic" in sdk.name:
        with pytest.raises(ValueError, match="expected value"):
            sdk.ask(provider, stream)
    else:
        seen = sdk.ask(provider, stream)
        assert seen.calls == [("refund", broken)] or (not seen.calls and "malformed" in seen.stop.lower())


def test_replace_results_changes_only_the_one_named(sdk, provider):
    dialect, request, path, body, _, raw = sent(sdk, provider)
    new = replace(results_in(request.messages)[1], content="paid 2000")
    changed = dialect.replace_results(body, {new.call_id: new})
    assert results_in(dialect.read_request(path, changed).messages) == [results_in(request.messages)[0], new]
    assert json.loads(json.dumps(changed).replace("paid 2000", "paid 20")) == body == json.loads(raw)


def test_an_error_result_is_flagged_where_the_protocol_can(sdk, provider):
    dialect, request, path, body, *_ = sent(sdk, provider)
    new = replace(results_in(request.messages)[0], content="timed out", is_error=True)
    read = results_in(dialect.read_request(path, dialect.replace_results(body, {new.call_id: new})).messages)
    assert (read[0].content, read[0].is_error) == (
        "timed out",
        dialect.protocol.startswith(("anthropic", "gemini", "bedrock")),
    )


@both_ways
def test_with_model(sdk, provider, stream):
    dialect, request, path, body, *_ = sent(sdk, provider, stream)
    path, body = dialect.with_model(path, body, "other-4.1")
    assert detect(path, body) is DIALECTS[sdk.dialect]
    assert dialect.read_request(path, body) == replace(request, model="other-4.1")
