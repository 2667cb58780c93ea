"""Switching provider: the target takes the request, and the agent's SDK takes the reply."""

import json
from itertools import permutations

import pytest
from google.genai import types
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from protocols.rules import RULES
from protocols.sdks import ACTION, ANSWER, REFUNDS, SCHEMA, SDKS, STEPS, SYSTEM, TASK, WORDS

from tripup.core.neutral import Message, ModelRequest, Problem, RawResponse, Stop, Text, ToolCall, ToolResult, ToolSpec
from tripup.protocols import DIALECTS
from tripup.protocols.parts import results_in
from tripup.protocols.target_rules import apply_rules, known_rules
from tripup.protocols.translate import translate, translate_reply

each_pair = pytest.mark.parametrize(("source", "target"), list(permutations(RULES, 2)))
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
HELLO = Message("user", (Text("Hello"),))
TOOLS = (ToolSpec("look_up", "", SCHEMA),)
PIXEL = "iVBOR/w0+Go="


def carried(request, source, target, model="other"):
    """The translation, once it has passed the target's rules, and the request that the target reads in it."""
    translation = translate(request, DIALECTS[source], DIALECTS[target], model)
    rules = [rule for rule in known_rules() if rule.knows(model)]
    body, losses = apply_rules(rules, target, translation.body)
    translation = translation._replace(body=body, losses=translation.losses + losses)
    RULES[target](translation.body)
    for content in translation.body.get("contents", ()):
        types.Content.model_validate_json(json.dumps(content))
    return translation, DIALECTS[target].read_request(translation.path, translation.body)


def asking(*messages, tools=(), **options):
    return ModelRequest("m", messages or (HELLO,), tools, options={"max_tokens": 100, **options})


def switched(provider, target, answer):
    def handle(source, request):
        _, asked = carried(request, source.name, target)
        return translate_reply(request, source, DIALECTS[target], answer(DIALECTS[target], asked))

    provider.answer = handle


@each_pair
@both_ways
def test_an_sdk_carries_on_with_another_provider(source, target, stream, provider):
    sdk = SDKS[source]
    switched(provider, target, lambda dialect, asked: dialect.write_reply(asked, ACTION))
    assert sdk.ask(provider, stream) == ("On it.", REFUNDS, sdk.stops[Stop.TOOL], (11, 7))
    switched(provider, target, lambda dialect, asked: dialect.write_reply(asked, replace(ANSWER, stop=Stop.LENGTH)))
    assert sdk.ask(provider, stream) == (WORDS, [], sdk.stops[Stop.LENGTH], (11, 7))

    translation, asked = carried(provider.seen[0].request, source, target)
    assert translation.losses == []
    assert (asked.model, asked.stream, asked.options["max_tokens"]) == ("other", stream, 500)
    assert [message.text for message in asked.messages[:2]] == [SYSTEM, TASK]
    assert [result.content for result in results_in(asked.messages)] == [result for *_, result in STEPS]
    assert asked.tools == provider.seen[0].request.tools


@each_pair
def test_the_targets_error_comes_back_in_the_sources_words(source, target, provider):
    switched(provider, target, lambda dialect, asked: dialect.write_error(asked, Problem.MODEL_GONE, message="Gone."))
    with pytest.raises(Exception, match=r"404.*Gone\."):
        SDKS[source].ask(provider, False)


@each_pair
def test_a_broken_reply_stays_broken(source, target):
    source, target, request = DIALECTS[source], DIALECTS[target], replace(asking(), stream=True)
    cut = target.write_reply(request, replace(ANSWER, stop=None))
    assert source.read_reply(request, translate_reply(request, source, target, cut)).stop is None
    failed = replace(cut, chunks=(*cut.chunks, target.error_frame(request)))
    assert source.read_error(translate_reply(request, source, target, failed))
    assert translate_reply(asking(), source, target, RawResponse(200, (), (b"<html>",))).status == 500


def test_a_model_with_nothing_to_add_still_gives_a_choice(provider):
    switched(provider, "anthropic", lambda dialect, asked: dialect.write_reply(asked, replace(ANSWER, parts=())))
    assert SDKS["openai-chat"].ask(provider, False)[:3] == ("", [], "stop")


IDS = st.sampled_from(["call_1", "call_2", "functions.look_up:0", "x" * 80, ""])
NAMES = st.sampled_from(["look_up", "files.read/all", "9" * 70])
TEXTS = st.sampled_from(["Hello", "Bye", " "]).map(Text)
CALLS = st.builds(ToolCall, IDS, NAMES, st.sampled_from(['{"a":1}', "", '{"a":']))
RESULTS = st.builds(ToolResult, IDS, st.sampled_from(["", "found"]), NAMES, st.booleans())
MESSAGES = st.one_of(
    st.builds(Message, st.sampled_from(["system", "user"]), st.tuples(TEXTS)),
    st.builds(Message, st.just("assistant"), st.lists(TEXTS | CALLS, max_size=3).map(tuple)),
    st.builds(Message, st.just("tool"), st.tuples(RESULTS)),
)


@pytest.mark.parametrize("target", RULES)
@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(MESSAGES, max_size=7))
def test_any_history_is_made_acceptable_and_keeps_its_words(target, messages):
    request = asking(*messages, Message("system", (Text("Be brief."),)), tools=TOOLS)
    written = json.dumps(carried(request, "ollama", target)[0].body)
    for word in ("Hello", "Bye", "found"):
        assert written.count(word) == repr(messages).count(word)


@pytest.mark.parametrize("target", RULES)
def test_the_rules_refuse_a_history_that_was_not_translated(target):
    _, body = DIALECTS[target].write_request(asking(HELLO, Message("assistant", (ToolCall("a", "look_up", "{}"),))))
    with pytest.raises(AssertionError):
        RULES[target](body)


@pytest.mark.parametrize("target", RULES)
def test_results_keep_their_calls_whatever_their_order(target):
    calls = Message("assistant", (ToolCall("a.1", "first", "{}"), ToolCall("a.2", "second", "{}")))
    results = [Message("tool", (ToolResult(f"a.{n}", name, name),)) for n, name in [(2, "second"), (1, "first")]]
    translation, asked = carried(asking(HELLO, calls, HELLO, *results, calls, *results), "ollama", target)
    assert [(result.name, result.content) for result in results_in(asked.messages)] == [
        ("first",) * 2,
        ("second",) * 2,
    ] * 2
    assert translation.losses == []


@pytest.mark.parametrize("target", ["openai-chat", "openai-responses", "anthropic"])
def test_a_tool_is_renamed_on_the_way_out_and_back(target):
    request = asking(tools=(ToolSpec("files.read"),), tool_use={"name": "files.read"})
    _, asked = carried(request, "gemini", target)
    assert asked.options["tool_use"] == {"name": asked.tools[0].name}
    wire = DIALECTS[target].write_reply(asked, replace(ACTION, parts=(ToolCall("c", asked.tools[0].name, "{}"),)))
    back = translate_reply(request, DIALECTS["gemini"], DIALECTS[target], wire)
    part = json.loads(back.body)["candidates"][0]["content"]["parts"][0]
    assert part["functionCall"]["name"] == "files.read"
    assert part["thoughtSignature"]


IMAGES = {
    "openai-chat": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}},
    "openai-responses": {"type": "input_image", "image_url": f"data:image/png;base64,{PIXEL}"},
    "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}},
    "gemini": {"inlineData": {"mime_type": "image/png", "data": "iVBOR_w0-Go="}},
    "gemini-interactions": {"type": "image", "mime_type": "image/png", "data": PIXEL},
}


@each_pair
def test_an_image_is_carried(source, target):
    said = [{"role": "user", "content": [IMAGES[source]], "parts": [IMAGES[source]]}]
    if source == "gemini-interactions":
        said = [IMAGES[source]]
    body = {
        {"gemini": "contents", "openai-responses": "input", "gemini-interactions": "input"}.get(
            source, "messages"
        ): said
    }
    request = replace(DIALECTS[source].read_request("", body), options={"max_tokens": 100})
    translation, _ = carried(request, source, target)
    assert PIXEL in json.dumps(translation.body)
    assert translation.losses == []


UNION = {"oneOf": [{"properties": {"path": {"type": "array"}}}, {"properties": {"url": {"type": "string"}}}]}
BOUNDED = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}
CALLED = Message("assistant", (ToolCall("a", "look_up", "{}"),))


@pytest.mark.parametrize(
    ("target", "model", "request_", "loss"),
    [
        ("anthropic", "m", ModelRequest("m", (HELLO,)), "8192 tokens"),
        ("anthropic", "m", asking(temperature=0), '"temperature"'),
        ("anthropic", "m", asking(stop=["\n", "END"]), "white space"),
        ("anthropic", "m", asking(structured_output={}), "JSON output"),
        ("anthropic", "m", asking(structured_output={"schema": BOUNDED}), "minimum"),
        ("anthropic", "m", asking(tools=(ToolSpec("get", "", UNION),)), 'oneOf at the top of the schema of "get"'),
        ("anthropic", "m", asking(tools=TOOLS, strict_tools=["look_up"]), 'calls to "look_up"'),
        ("anthropic", "m", asking(HELLO, Message("system", HELLO.parts)), "system message"),
        ("anthropic", "m", asking(HELLO, Message("assistant", HELLO.parts)), "Continue."),
        ("openai-chat", "m", asking(tools=(ToolSpec("get", "", UNION),)), "oneOf"),
        ("openai-chat", "m", asking(stop=list("abcde")), "after the first 4"),
        ("openai-chat", "m", asking(structured_output={"schema": BOUNDED}), "only shown"),
        ("openai-chat", "m", asking(HELLO, CALLED), 'unanswered call to "look_up"'),
        ("openai-chat", "m", asking(Message("tool", (ToolResult("a", "found"),))), "answers no call"),
        ("openai-chat", "gpt-5", asking(temperature=0.2), '"temperature"'),
        ("openai-responses", "m", asking(stop=["END"]), '"stop"'),
        ("openai-responses", "m", asking(max_tokens=1), "below 16"),
        ("gemini", "gemini-2.5-flash", asking(tools=TOOLS, structured_output={"schema": SCHEMA}), "JSON output"),
        ("gemini", "m", asking(other_tools=[{"type": "web_search"}]), '"web_search"'),
        ("gemini", "m", asking(tools=TOOLS, parallel_tool_calls=False), '"parallel_tool_calls"'),
        ("gemini", "m", asking(logit_bias={"7": 1}), '"logit_bias"'),
        ("gemini", "m", replace(asking(), previous_id="resp_1"), "earlier conversation"),
        ("gemini", "m", replace(asking(), hosted_writes=("mcp:bank",)), '"mcp:bank"'),
    ],
)
def test_what_is_lost_is_listed(target, model, request_, loss):
    (listed,) = carried(request_, "ollama", target, model)[0].losses
    assert loss in listed


@pytest.mark.parametrize(
    ("target", "model", "request_"),
    [
        ("openai-chat", "gpt-4.1", asking(temperature=0.2, stop=list("abcd"), structured_output={})),
        ("anthropic", "m", asking(n=1, presence_penalty=0, tool_use="auto", parallel_tool_calls=False)),
        ("gemini", "gemini-3-pro", asking(tools=(ToolSpec("get", "", UNION),), structured_output={"schema": BOUNDED})),
    ],
)
def test_what_is_kept_or_has_no_effect_is_not_listed(target, model, request_):
    assert carried(request_, "ollama", target, model)[0].losses == []


def test_reasoning_is_listed_and_not_sent():
    blocks = [{"type": "thinking", "thinking": "private", "signature": "s"}, {"type": "text", "text": "Hi"}]
    said = [
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": blocks},
        {"role": "user", "content": "b"},
    ]
    request = DIALECTS["anthropic"].read_request("", {"messages": said, "thinking": {"type": "adaptive"}})
    translation, _ = carried(request, "anthropic", "openai-chat")
    assert translation.losses == ['the option "thinking" (type)', 'the "thinking" parts of assistant messages']
    assert "private" not in json.dumps(translation.body)


def test_gemini_behind_the_chat_protocol_gets_a_signature_too():
    request = asking(HELLO, CALLED, Message("tool", (ToolResult("a", "found"),)))
    for model, signed in [("gemini-3-pro", True), ("gpt-4.1", False)]:
        assert (
            "thought_signature" in json.dumps(carried(request, "anthropic", "openai-chat", model)[0].body)
        ) == signed
