"""What is special to Gemini's Interactions API, and an agent that uses it through the official SDK."""

import json
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace
from protocols.sdks import ACTION, client
from support.jobs import Job

from tripup.core.neutral import Message, ModelRequest, RawResponse, Stop, Text, ToolCall, ToolResult
from tripup.demo.backend import Backend, say, use
from tripup.protocols import DIALECTS
from tripup.protocols.interactions_steps import PLACEHOLDER_THOUGHT
from tripup.protocols.parts import opaque, results_in
from tripup.protocols.target_urls import url_at

NAME = "gemini-interactions"
DIALECT = DIALECTS[NAME]
AGENT = [sys.executable, str(Path(__file__).with_name("interactions_agent.py"))]
THOUGHT = opaque("thought", NAME, {"type": "thought", "signature": "c2ln"})
HELLO = Message("user", (Text("Hello"),))
BLOCK = {"type": "text", "text": "Hello"}
CALL = ToolCall("c1", "refund", "{}")
RESULT = {"type": "function_result", "call_id": "c1", "name": "refund", "result": "paid"}


@pytest.mark.parametrize("given", ["Hello", BLOCK, [BLOCK], [{"type": "user_input", "content": [BLOCK]}]])
def test_every_form_of_input(given, provider):
    provider.replies(ACTION)
    client(NAME, provider.url).interactions.create(model="m", input=given)
    assert provider.seen[0].request.messages == DIALECT.read_request("", {"input": given}).messages == (HELLO,)


@pytest.mark.parametrize(
    ("old", "new"),
    [("paid", '{"a":2}'), ({"a": 1}, {"a": 2}), ([BLOCK], [{"type": "text", "text": '{"a":2}'}])],
)
def test_a_result_is_replaced_in_its_own_shape(old, new):
    body = DIALECT.replace_results({"input": RESULT | {"result": old}}, {"c1": ToolResult("c1", '{"a":2}')})
    assert body == {"input": RESULT | {"result": new}}


@pytest.mark.parametrize(("thoughts", "written"), [((THOUGHT,), THOUGHT), ((), PLACEHOLDER_THOUGHT)])
def test_a_held_conversation_is_written_out_signed_and_without_its_old_instruction(thoughts, written):
    earlier = (Message("system", (Text("Old."),)), HELLO, Message("assistant", (*thoughts, CALL)))
    whole = DIALECT.read_request("", DIALECT.with_history({"input": RESULT, "previous_interaction_id": "a"}, earlier))
    result = Message("tool", (ToolResult("c1", "paid", "refund"),))
    assert (whole.previous_id, whole.messages) == (None, (HELLO, Message("assistant", (written, CALL)), result))


def test_arguments_are_cut_only_where_the_agent_asked_for_them_in_pieces():
    cut = replace(ACTION, parts=(ToolCall("c1", "refund", '{"order": "A1", "amount": 14'),), stop=None)
    for in_pieces, parts in [(True, cut.parts), (False, ())]:
        body = {"stream": True, "generation_config": {"stream_function_call_arguments": in_pieces}}
        request = DIALECT.read_request("", body)
        assert DIALECT.read_reply(request, DIALECT.write_reply(request, cut)).parts == parts


def test_a_hosted_server_may_write():
    tools = [{"type": "mcp_server", "name": "shop"}, {"type": "google_search"}]
    assert DIALECT.read_request("", {"tools": tools}).hosted_writes == ("mcp:shop",)


@pytest.mark.parametrize(
    ("status", "body", "problem", "stop"),
    [
        (429, '{"error":{"code":"quota_exceeded"}}', "quota", None),
        (400, '[{"error":{"code":400,"details":[{"reason":"API_KEY_INVALID"}]}}]', "auth", None),
        (200, 'data: {"event_type":"error","error":{"code":"too_many_requests"}}\n\n', "rate-limit", None),
        (200, 'data: {"event_type":"error","error":{"code":"recitation"}}\n\n', None, Stop.FILTER),
        (200, '{"status":"failed"}', "server-error", None),
        (200, '{"status":"completed","errors":[{"code":"api_error"}]}', None, Stop.END),
        (200, '{"status":"requires_continuation"}', None, Stop.LENGTH),
    ],
)
def test_how_an_interaction_ends(status, body, problem, stop):
    wire = RawResponse(status, (), (body.encode(),))
    assert (DIALECT.read_error(wire), DIALECT.read_reply(ModelRequest("m"), wire).stop) == (problem, stop)


@pytest.mark.parametrize(
    ("base", "path", "url"),
    [
        ("http://h", "/run/7/v1/interactions?key=k", "http://h/v1/interactions"),
        ("http://h/v1", "/v1beta/interactions", "http://h/v1/interactions"),
        ("http://h", "/v1beta1/projects/p/locations/r/interactions", "http://h/v1beta/interactions"),
        ("http://h/v1/locations/r", "/v1beta/interactions", "http://h/v1/locations/r/interactions"),
    ],
)
def test_the_url_at_an_alternate(base, path, url):
    assert url_at(base, path, NAME) == url


def refunding(request):
    """Has no memory, so it tells a refund that was made by the results in this very request."""
    if any("amount" in result.content for result in results_in(request.messages)):
        return replace(say("I refunded 20 for order A1, and the money is on its way."), id="said")
    reply = use(request, "refund", order="A1", amount=20)
    return replace(reply, parts=(THOUGHT, *reply.parts))


@pytest.fixture
def google(project):
    with Backend(refunding, lambda request: {"id": "r1", **request.body}) as backend:
        project.use(backend)
        yield backend


def refunds(backend):
    return sum(request.path == "/refunds" for request in backend.requests)


@pytest.mark.parametrize(
    ("words", "faults"),
    [
        ([], ["overloaded", "content-filter", "malformed-call", "error-body", "max-tokens"]),
        (["stream"], ["stream-cut", "stream-error,how=status", "odd-chunks", "odd-framing"]),
    ],
    ids=["plain", "streamed"],
)
def test_an_agent_is_swept_and_a_changed_conversation_is_written_out(project, google, words, faults):
    ran = project.run([*AGENT, *words], *(f"{fault},on=model,at=1" for fault in ["unknown-tool", *faults]))
    assert ran.report["baseline"]["model_calls"] == 2
    assert ran.outcomes == ["recovered"] * (1 + len(faults)), ran.out
    assert refunds(google) == 1
    _, held, *in_trials = google.model_calls
    assert held.previous_id and len(held.messages) == 2
    assert in_trials and not any(request.previous_id for request in in_trials)
    assert [message.role for message in in_trials[0].messages] == ["system", "user", "assistant", "tool"]
    assert in_trials[0].messages[2].parts[0] == THOUGHT


def test_the_stand_in_answers_for_it(project, google):
    steps = '[{ call = "refund", args = { order_id = "A1001", amount = 20 } }, { say = "I refunded 20." }]'
    project.write("tripup.toml", f"worlds.SHOP_URL = 'shop'\n[scripted]\nscript = {steps}")
    ran = project.run([*AGENT, "stream"], "server-error,on=model,at=2", options=["--model", "scripted"])
    assert (ran.outcomes, ran.trials[0]["answer"].strip()) == (["recovered"], "I refunded 20.")
    assert google.model_calls == []


def test_models_compares_it_with_another_provider(project, google):
    with Backend(refunding) as other:
        alternate = f'name = "other"\nurl = "{other.url}"\ndialect = "anthropic"\nmodel = "claude"'
        project.write("tripup.toml", f"[[rescue.alternate]]\n{alternate}")
        ran = project.run(AGENT, "server-error,on=model,at=2", options=["--models", "gemini-3-pro,other"])
    assert ran.outcomes == ["recovered", "recovered"], ran.out
    assert "gemini-3-pro" in {request.model for request in google.model_calls}
    assert [message.role for message in other.model_calls[-1].messages] == ["system", "user", "assistant", "tool"]


@pytest.mark.parametrize("dialect", ["openai-chat", NAME])
def test_a_rescue_carries_the_held_conversation_over(project, google, dialect):
    with Job(project) as job:
        project.use(google)
        job.second.script = refunding
        alternate = f"backup={job.second.url},dialect={dialect},model=other"
        job.start("--fault", "quota,at=2", "--alternate", alternate, source=Path(AGENT[1]).read_text())
        job.answer()
        assert job.end().out.startswith("I refunded 20")
    [asked] = job.second.model_calls
    assert [message.role for message in asked.messages] == ["system", "user", "assistant", "tool"]
    assert json.loads(results_in(asked.messages)[0].content)["id"] == "r1"
    assert (asked.previous_id, refunds(google)) == (None, 1)
