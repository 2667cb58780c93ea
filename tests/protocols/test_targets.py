"""What one model takes and another refuses. Each refusal is in the words that its rule's sources report."""

import copy
import json
import re

import botocore.session
import pytest
from botocore.validate import validate_parameters
from google.genai import types
from protocols.sdks import ANSWER, SDKS, STEPS, WORDS

from tripup.core.neutral import Problem
from tripup.protocols import DIALECTS
from tripup.protocols.parts import results_in
from tripup.protocols.target import Target, WireRequest
from tripup.protocols.target_edits import EDITS
from tripup.protocols.target_rules import known_rules
from tripup.protocols.target_urls import url_at
from tripup.protocols.translate import refusal_in, translate_reply


def replies(body):
    return [message for message in body.get("messages", ()) if message["role"] == "assistant"]


def calls(body):
    return [call for message in replies(body) for call in message.get("tool_calls", ())]


def gemini(body):
    for content in body.get("contents", ()):
        types.Content.model_validate_json(json.dumps(content))
    parts = [part for content in body.get("contents", ()) for part in content["parts"] if "functionCall" in part]
    signatures = [part.get("thoughtSignature") for part in parts]
    signatures += [call.get("extra_content", {}).get("google", {}).get("thought_signature") for call in calls(body)]
    if not signatures[0]:
        return "Function call is missing a thought_signature in functionCall parts."
    if "forgedAA" in signatures:
        return "Corrupted thought signature."
    if "store" in body:
        return 'Invalid JSON payload received. Unknown name "store": Cannot find field.'
    return None


def mistral(body):
    unknown = [["body", name] for name in ("max_completion_tokens", "store", "seed", "user") if name in body]
    unknown += [["body", "messages", 2, "assistant", "annotations"] for one in replies(body) if "annotations" in one]
    if unknown:
        errors = [{"type": "extra_forbidden", "loc": loc, "msg": "Extra inputs are not permitted"} for loc in unknown]
        return json.dumps({"detail": errors})
    ids = [call["id"] for call in calls(body)]
    assert ids == [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]
    if not all(re.fullmatch("[a-zA-Z0-9]{9}", one) for one in ids):
        return f"Tool call id was {ids[0]} but must be a-z, A-Z, 0-9, with a length of 9."
    if "tool user" in " ".join(message["role"] for message in body["messages"]):
        return "Unexpected role 'user' after role 'tool'"
    return None


def deepseek(body):
    if body["messages"][0]["role"] == "developer":
        return "messages[0].role: unknown variant `developer`, expected one of `system`, `user`, `assistant`, `tool`"
    if not all(message.get("reasoning_content") for message in replies(body)):
        return "The `reasoning_content` in the thinking mode must be passed back to the API."
    if body.get("tool_choice", "auto") != "auto":
        return "Thinking mode does not support this tool_choice"
    return None


def gpt(*efforts_with_tools):
    def refusal(body):
        if "max_tokens" in body:
            return "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
        if "temperature" in body:
            return "Unsupported value: 'temperature' does not support 0 with this model."
        if "messages" in body and body.get("reasoning_effort") not in efforts_with_tools:
            return "Function tools with reasoning_effort are not supported for it in /v1/chat/completions."
        if "gAAA" in json.dumps(body):
            return "The encrypted content gAAA...wXBV could not be verified."
        return None

    return refusal


def claude(body):
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        return 'tool_choice: type "tool" and "any" are not supported for this model.'
    if "temperature" in body:
        return "`temperature` is deprecated for this model."
    if "forgedAA" in json.dumps(body):
        return "messages.1.content.0: Invalid `signature` in `thinking` block"
    if body.get("thinking", {}).get("type") == "enabled" and replies(body)[0]["content"][0]["type"] != "thinking":
        return "When `thinking` is enabled, a final `assistant` message must start with a thinking block."
    return None


def bedrock(body):
    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    validate_parameters({"modelId": "m", **body}, service.operation_model("Converse").input_shape)
    if "toolConfig" not in body:
        return "The toolConfig field must be defined when using toolUse and toolResult content blocks."
    if "toolChoice" in body["toolConfig"]:
        return 'tool_choice: type "tool" and "any" are not supported for this model.'
    return None


def put(**fields):
    return lambda body: body.update(fields)


def no_tools(body):
    body.pop("tools" if "tools" in body else "toolConfig")


def forge_thinking(body):
    body["messages"][1]["content"].insert(0, {"type": "thinking", "thinking": "Hm.", "signature": "forgedAA"})
    body["thinking"] = {"type": "enabled", "budget_tokens": 1024}


def forge_signature(body):
    body["contents"][1]["parts"][0]["thoughtSignature"] = "forgedAA"


def forge_reasoning(body):
    body["input"].insert(1, {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"})


CHAT = "openai-chat"
NAMED = {"type": "function", "function": {"name": "look_up"}}
FORCED = "guarantee of a tool call"
# The agent's SDK, a change to its request, the target's dialect and model, what the target refuses, and a loss.
CASES = [
    ("gemini", put(), "", "gemini-3-flash", gemini, ""),
    ("gemini", forge_signature, "", "gemini-3-flash", gemini, "earlier reasoning"),
    (CHAT, put(store=True), "", "gemini-3-flash", gemini, '"store"'),
    ("anthropic", put(), CHAT, "gemini-3-flash", gemini, ""),
    (CHAT, put(store=False), "", "mistral-large-latest", mistral, ""),
    (CHAT, put(seed=1, user="dana"), "", "mistral-large-latest", mistral, '"user"'),
    (CHAT, lambda body: body["messages"].append({"role": "user", "content": "Go on."}), "", "devstral", mistral, ""),
    (CHAT, lambda body: body["messages"][2].update(annotations=[]), "", "codestral", mistral, "fields of earlier"),
    ("anthropic", put(), CHAT, "mistral-large-latest", mistral, ""),
    (CHAT, lambda body: body["messages"][0].update(role="developer"), "", "deepseek-reasoner", deepseek, ""),
    (CHAT, put(tool_choice=NAMED), "", "deepseek-v4-pro", deepseek, FORCED),
    (CHAT, put(tool_choice="required"), "", "kimi-k2.5", deepseek, FORCED),
    ("gemini", put(), CHAT, "deepseek-v4-flash", deepseek, ""),
    (CHAT, put(temperature=0, max_tokens=500), "", "o3", gpt(None), '"temperature"'),
    (CHAT, put(reasoning_effort="high"), "", "gpt-5.5", gpt(None), '"reasoning_effort"'),
    (CHAT, put(reasoning_effort="high"), "", "gpt-5.6-terra", gpt("none"), "must be off"),
    ("anthropic", put(), CHAT, "gpt-6-sol", gpt("none"), "must be off"),
    (CHAT, put(), "", "gpt-6-astra", gpt(), ""),
    ("azure-chat", put(), "", "gpt-6.2-sol", gpt(), ""),
    ("openai-responses", forge_reasoning, "", "gpt-5.5", gpt(), "earlier reasoning"),
    (CHAT, put(tool_choice=NAMED), "anthropic", "claude-opus-5-5", claude, FORCED),
    ("anthropic", put(tool_choice={"type": "any"}, temperature=0), "", "claude-sonnet-5-5", claude, FORCED),
    ("anthropic", forge_thinking, "", "claude-sonnet-4-5", claude, "earlier reasoning"),
    ("bedrock", no_tools, "", "amazon.nova-pro-v1:0", bedrock, ""),
    (CHAT, no_tools, "bedrock", "amazon.nova-pro-v1:0", bedrock, ""),
    (CHAT, put(tool_choice="required"), "bedrock", "us.anthropic.claude-opus-5-5-v1:0", bedrock, FORCED),
]


def sent_by(sdk, provider):
    provider.replies(ANSWER)
    SDKS[sdk].ask(provider, False)
    seen = provider.seen[-1]
    return WireRequest(seen.dialect, seen.path, seen.body)


@pytest.mark.parametrize("is_known", [True, False], ids=["by-name", "by-refusal"])
@pytest.mark.parametrize(("sdk", "change", "dialect", "model", "refuses", "loss"), CASES)
def test_a_target_gets_a_request_that_it_takes(provider, sdk, change, dialect, model, refuses, loss, is_known):
    asked = sent_by(sdk, provider)
    change(asked.body)
    original = copy.deepcopy(asked.body)
    target = Target(dialect, model if is_known else "deployment-1")
    sent, losses = target.fit(asked)
    while message := refuses(sent.body):
        error = sent.dialect.write_error(provider.seen[-1].request, Problem.BAD_REQUEST, message=message)
        assert target.learn(asked, sent, refusal_in(error, sent.dialect)), message
        sent, losses = target.fit(asked)
    assert asked.body == original
    assert any(loss in listed for listed in losses) if loss else losses == []
    request = sent.dialect.read_request(sent.path, sent.body)
    assert [result.content for result in results_in(request.messages)] == [result for *_, result in STEPS]
    assert ("must answer by calling" in request.messages[0].text) == (loss == FORCED)
    reply = sent.dialect.write_reply(request, ANSWER)
    provider.answer = lambda source, own: translate_reply(own, source, sent.dialect, reply)
    assert SDKS[sdk].ask(provider, False).text == WORDS


@pytest.mark.parametrize(
    ("sdk", "change", "dialect", "model", "refuses", "loss"), [CASES[n] for n in (0, 2, 4, 6, 10, 14, 15, 17, 20, 23)]
)
def test_a_known_model_takes_the_first_request(provider, sdk, change, dialect, model, refuses, loss):
    asked = sent_by(sdk, provider)
    change(asked.body)
    assert dialect or refuses(asked.body)
    assert not refuses(Target(dialect, model).fit(asked).request.body)


@pytest.mark.parametrize(
    ("sdk", "options", "model"),
    [
        (CHAT, {"temperature": 0, "tool_choice": "required"}, "gpt-4.1-mini"),
        (CHAT, {"reasoning_effort": "high", "tools": []}, "gpt-5.6"),
        (CHAT, {"reasoning_effort": "none"}, "gpt-5.4"),
        ("anthropic", {"tool_choice": {"type": "any"}}, "claude-opus-5"),
        ("anthropic", {"tool_choice": {"type": "none"}}, "claude-opus-5-5"),
        ("anthropic", {"top_p": 0.9}, "claude-sonnet-4-5"),
    ],
)
def test_what_a_model_takes_is_left_alone(provider, sdk, options, model):
    asked = sent_by(sdk, provider)
    asked.body.update(options)
    sent, losses = Target(model=model).fit(asked)
    assert (sent.body, losses) == ({**asked.body, "model": model}, [])


def test_a_request_for_the_same_model_is_left_alone(provider):
    asked = sent_by(CHAT, provider)
    asked.body.update(model="gpt-5.1", temperature=0)
    assert Target().fit(asked) == (asked, [])


@pytest.mark.parametrize(
    "refusal",
    [
        "Not supported for this model.",
        "Unsupported parameter: 'tools'.",
        "'response_format' is not supported.",
        "Unknown user, so we stop.",
        "The temperature of the room is wrong.",
    ],
)
def test_other_refusals_teach_nothing(provider, refusal):
    asked = sent_by(CHAT, provider)
    asked.body.update(temperature=0, user="dana", stop=["END"], response_format={"type": "json_object"})
    target = Target(model="deployment-1")
    assert not target.learn(asked, target.fit(asked).request, refusal)


def test_calls_that_are_refused_together_teach_one_rule(provider):
    asked = sent_by(CHAT, provider)
    asked.body["reasoning_effort"] = "high"
    target = Target(model="deployment-1")
    sent = target.fit(asked).request
    assert all(target.learn(asked, sent, gpt(None)(sent.body)) for _ in range(3))
    assert target.fit(asked).losses == ['the option "reasoning_effort"']


def test_each_rule_has_a_source_a_trigger_and_a_change():
    rules = known_rules()
    assert len({rule.name for rule in rules}) == len(rules)
    assert {rule.edit for rule in rules} == {"", *EDITS}
    for rule in rules:
        assert rule.sources and (rule.models or rule.refusal)
        assert rule.drop or rule.rename or rule.put or rule.edit or rule.use_responses
        assert set(rule.protocols) <= {dialect.protocol for dialect in DIALECTS.values()}


DEPLOYED = "/openai/deployments/d/chat/completions?api-version=2024-10-21"
VERTEX = "/v1/projects/p/locations/l/publishers/google"
GENERATE = "/models/g:generateContent"


@pytest.mark.parametrize(
    ("dialect", "base", "path", "expected"),
    [
        ("azure-chat", "", DEPLOYED, DEPLOYED),
        ("azure-chat", "/openai/", DEPLOYED, DEPLOYED),
        ("azure-chat", "/openai/deployments/e", DEPLOYED, DEPLOYED.replace("/d/", "/e/")),
        ("azure-chat", "/openai/v1/", DEPLOYED, "/openai/v1/chat/completions"),
        ("azure-chat", "/team", f"/other{DEPLOYED}", f"/team{DEPLOYED}"),
        ("azure-responses", "/openai", "/openai/v1/responses", "/openai/v1/responses"),
        ("azure-responses", "/openai/v1", "/openai/responses?api-version=preview", "/openai/v1/responses"),
        ("azure-responses", "/openai/deployments/d", "/openai/v1/responses", "/openai/v1/responses"),
        ("openai-chat", "", "/chat/completions", "/v1/chat/completions"),
        ("openai-chat", "/v1beta/openai", "/v1/chat/completions", "/v1beta/openai/chat/completions"),
        ("openai-chat", "/v1/chat/completions", "/v1/chat/completions", "/v1/chat/completions"),
        ("anthropic", "/v1", "/v1/messages?beta=true", "/v1/messages?beta=true"),
        ("anthropic", "/anthropic", "/v1/messages", "/anthropic/v1/messages"),
        ("gemini", "/v1", f"/v1beta{GENERATE}?key=secret&alt=sse", f"/v1{GENERATE}?alt=sse"),
        ("gemini", VERTEX, f"/v1beta{GENERATE}", VERTEX + GENERATE),
        ("gemini", "/v1/projects/p/locations/l", f"/v1beta{GENERATE}", VERTEX + GENERATE),
        ("gemini", VERTEX, VERTEX.replace("/p/", "/q/") + GENERATE, VERTEX + GENERATE),
        ("gemini", "", VERTEX + GENERATE, VERTEX + GENERATE),
        ("bedrock", "", "/model/a%3A0/converse", "/model/a%3A0/converse"),
        ("ollama", "/api", "/api/chat", "/api/chat"),
    ],
)
def test_no_part_of_a_path_is_doubled(dialect, base, path, expected):
    assert url_at(f"http://127.0.0.1:9{base}", path, dialect) == f"http://127.0.0.1:9{expected}"
