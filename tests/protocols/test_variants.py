"""What frameworks, gateways and compatible servers do beyond the plain case."""

import json

import pytest
from msgspec.structs import replace
from protocols import samples
from protocols.sdks import ACTION, ANSWER, SDKS, WORDS

from tripup.core.neutral import Message, ModelRequest, Opaque, Stop, Text, ToolCall, ToolResult
from tripup.protocols import DIALECTS, detect
from tripup.protocols.parts import results_in

CHAT, RESPONSES, GEMINI = (DIALECTS[name] for name in ("openai-chat", "openai-responses", "gemini"))
ASKED = ModelRequest("m")
SAID = {"model": "m", "messages": [], "input": "Hi", "contents": []}


@pytest.mark.parametrize(
    ("path", "body", "name"),
    [
        ("/run/7/api/v1/chat/completions/", SAID, "openai-chat"),
        ("/v1beta/openai/chat/completions", SAID, "openai-chat"),
        ("/models/chat/completions?api-version=1", SAID, "azure-chat"),
        ("/v1/messages?beta=true", SAID, "anthropic"),
        ("/v1beta/tunedModels/mine:generateContent?key=k", SAID, "gemini"),
        ("/v1/interactions", SAID, "gemini-interactions"),
        ("/v1/interactions", SAID | {"background": True}, None),
        ("/crm/interactions", {"customer": 7, "input": "Called."}, None),
        ("/v1/messages/count_tokens", SAID, None),
        ("/v1/responses/input_tokens", SAID, None),
        ("/v1beta/models/m:countTokens", SAID, None),
        ("/model/amazon.titan-embed/invoke", {"inputText": "Hi"}, None),
        ("/channels/7/messages", {"messages": [{"text": "Hi"}]}, None),
        ("/surveys/7/responses", {"input": "Yes"}, None),
        ("/api/chat", {"message": "Hi"}, None),
        ("/v1/chat/completions", [], None),
    ],
)
def test_detect(path, body, name):
    assert detect(path, body) is DIALECTS.get(name)


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("name", DIALECTS)
def test_reasoning_is_kept_apart_from_the_text_and_written_back(name, stream, provider):
    dialect, request = DIALECTS[name], replace(ASKED, stream=stream)
    reply = dialect.read_reply(ASKED, samples.replies(dialect.protocol)[0])
    assert (reply.text, reply.stop) == ("Hi", Stop.END)
    assert "hm" in reply.parts[0].json
    assert dialect.read_reply(request, dialect.write_reply(request, reply)).parts == reply.parts
    provider.replies(reply)
    assert SDKS[name].ask(provider, stream).text == "Hi"


def test_text_that_follows_blocks_of_thought():
    reply = CHAT.read_reply(ASKED, samples.MISTRAL)
    assert [type(part) for part in reply.parts] == [Opaque, Text]
    assert reply.text == "Hi"


def delta(arguments, name=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize(
    "deltas",
    [
        [delta("{", "f", index=0, id="a"), delta("[", "g", index=1, id="b"), delta("}", index=0), delta("]", index=1)],
        [delta("{", "f", index=0, id="a"), delta("}", index=0), delta("[", "g", index=0, id="b"), delta("]", index=0)],
        [delta("{", "f", id="a"), delta("}"), delta("[", "g", id="b"), delta("]")],
        [delta("{", "f", index=1, id="a"), delta("}", "f", index=1, id="a"), delta("[]", "g", index=2, id="b")],
        [delta("{", "f", index=0, id="a"), delta("}", "", index=0, id="new"), delta("[]", "g", index=1, id="b")],
    ],
    ids=["interleaved", "all numbered 0", "not numbered", "name repeated", "an id for each chunk"],
)
def test_ways_of_streaming_calls(deltas):
    reply = CHAT.read_reply(ASKED, samples.chat_stream(*deltas))
    assert (reply.parts, reply.stop) == ((ToolCall("a", "f", "{}"), ToolCall("b", "g", "[]")), Stop.TOOL)


def test_a_result_with_no_id_finds_its_call():
    body = samples.REQUESTS["openai-chat"]
    (result,) = results_in(CHAT.read_request("", body).messages)
    assert (result.name, result.content) == ("f", "found")
    assert CHAT.replace_results(body, {result.call_id: ToolResult("", "lost")})["messages"][2]["content"] == "lost"


@pytest.mark.parametrize("name", ["openai-responses", "anthropic"])
def test_a_hosted_server_is_a_write_and_its_key_is_not_kept(name):
    request = DIALECTS[name].read_request("", samples.REQUESTS[name])
    assert request.hosted_writes == ("mcp:bank",)
    assert "secret" not in repr(request)


def test_a_servers_own_field_may_share_a_neutral_name():
    request = CHAT.read_request("", {**SAID, "tool_use": 7})
    body = CHAT.write_request(request)[1]
    assert (body["tool_use"], "tool_choice" in body) == (7, False)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"total": 1}, {"total": 2}),
        ({"result": {"total": 1}}, {"result": {"total": 2}}),
        ({"output": '{"total":1}'}, {"output": '{"total":2}'}),
        ({"name": "f", "content": {"total": 1}}, {"name": "f", "content": {"total": 2}}),
    ],
)
def test_a_gemini_result_is_read_and_replaced_inside_the_clients_wrapper(old, new):
    def body(response):
        return {"contents": [{"parts": [{"functionResponse": {"id": "a", "name": "f", "response": response}}]}]}

    assert results_in(GEMINI.read_request("", body(old)).messages)[0].content == '{"total":1}'
    assert GEMINI.replace_results(body(old), {"a": ToolResult("a", '{"total":2}')}) == body(new)


def test_geminis_own_schema_notation():
    schema = GEMINI.read_request("", samples.REQUESTS["gemini"]).options["structured_output"]["schema"]
    assert schema == {"type": "array", "minItems": 1, "items": {"type": ["string", "null"]}}


def test_gemini_streams_an_array_unless_asked_for_events():
    request = GEMINI.read_request("/v1/models/m:streamGenerateContent", SAID)
    assert json.loads(GEMINI.write_reply(request, ANSWER).body)[-1]["candidates"][0]["finishReason"] == "STOP"
    cut = GEMINI.read_reply(request, GEMINI.write_reply(request, replace(ANSWER, stop=None)))
    assert (cut.text, cut.stop) == (WORDS, None)


def test_with_history_spells_out_what_the_provider_held():
    first = {
        "instructions": "Old.",
        "input": [{"role": "developer", "content": "Stays."}, {"role": "user", "content": "Go"}],
    }
    thought = RESPONSES.read_reply(ASKED, samples.replies("openai-responses")[0]).parts[0]
    turn = Message("assistant", ACTION.parts[:2])
    earlier = RESPONSES.read_request("", first).messages
    result = {"type": "function_call_output", "call_id": "call_r0", "output": "done"}
    body = {"model": "m", "instructions": "New.", "previous_response_id": "resp_1", "input": [result]}
    assert RESPONSES.read_request("", body).previous_id == "resp_1"

    spelt = RESPONSES.with_history(body, (*earlier, Message("assistant", (thought, *turn.parts))))
    request = RESPONSES.read_request("", spelt)
    answered = Message("tool", (ToolResult("call_r0", "done", "refund"),))
    assert request.previous_id is None
    assert request.messages == (Message("system", (Text("New."),)), *earlier[1:], turn, answered)


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_with_items_spells_out_references(stream):
    reply = RESPONSES.read_reply(ASKED, samples.replies("openai-responses")[0])
    held = RESPONSES.referable_items(RESPONSES.write_reply(replace(ASKED, stream=stream), reply))
    references = [{"type": "item_reference", "id": id} for id in ("rs_1", "ws_1", "msg_1", "unknown")]
    spelt = RESPONSES.with_references_expanded({"input": references}, held)
    assert spelt["input"] == [references[1], {"role": "assistant", "content": "Hi"}, references[3]]
    assert RESPONSES.with_references_expanded(SAID, held) is SAID
