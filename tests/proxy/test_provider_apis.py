"""A provider's housekeeping is no write, and a model API with no dialect is named."""

import json

import pytest

from tripup.core.calls import Call, Seam
from tripup.demo.backend import Backend, say
from tripup.protocols import http_responses
from tripup.proxy.provider_apis import Housekeeping, housekeeping_of, looks_like_a_model, surely_generates

COMPUTES, PREPARES, CHANGES = Housekeeping
TURNS = [{"role": "user", "content": "Hello"}]
NO_JUDGE = ("--judge", "off")


@pytest.mark.parametrize(
    ("request_line", "at_provider", "elsewhere"),
    [
        ("POST /v1/responses/compact", PREPARES, PREPARES),
        ("POST /v1/responses/input_tokens", COMPUTES, COMPUTES),
        ("POST /v1/messages/count_tokens", COMPUTES, COMPUTES),
        ("POST /v1/audio/transcriptions", COMPUTES, COMPUTES),
        ("POST /openai/deployments/whisper/audio/translations", COMPUTES, COMPUTES),
        ("POST /v1beta/models/gemini-3:countTokens", COMPUTES, COMPUTES),
        ("POST /v1/projects/p/locations/us/publishers/google/models/text-embedding-005:predict", COMPUTES, COMPUTES),
        ("POST /model/amazon.titan-embed-text-v2%3A0/invoke", COMPUTES, COMPUTES),
        ("POST /model/nova/count-tokens", COMPUTES, COMPUTES),
        ("POST /guardrail/g1/version/DRAFT/apply", COMPUTES, COMPUTES),
        ("POST /v1beta/cachedContents", PREPARES, PREPARES),
        ("PATCH /v1beta/cachedContents/c1", CHANGES, CHANGES),
        ("POST /v1/conversations", PREPARES, None),
        ("POST /v1/conversations/conv_1/items", CHANGES, None),
        ("DELETE /v1/conversations/conv_1", CHANGES, None),
        ("DELETE /v1/responses/resp_1", CHANGES, None),
        ("POST /v1/files", PREPARES, None),
        ("DELETE /v1/files/file-1", None, None),
        ("POST /v1/vector_stores/vs_1/files", None, None),
        ("POST /v1/threads/thread_1/runs", None, None),
        ("POST /v1/fine_tuning/jobs", None, None),
        ("POST /coupons/7/apply", None, None),
    ],
)
def test_housekeeping_is_told_from_the_job(request_line, at_provider, elsewhere):
    method, path = request_line.split()
    assert [housekeeping_of(method, path, {}, there) for there in (True, False)] == [at_provider, elsewhere]


@pytest.mark.parametrize(
    ("path", "body", "reply", "verdict"),
    [
        ("/v1/completions", {"model": "m", "prompt": "Hi"}, {}, "sure"),
        ("/v2/chat", {"model": "command-a", "messages": TURNS}, {}, "sure"),
        ("/api/generate", {"model": "llama", "prompt": "Hi"}, {}, "sure"),
        ("/generate", {"inputs": "Hi", "parameters": {"max_new_tokens": 9}}, {}, "sure"),
        ("/model/meta.llama3/invoke", {"prompt": "Hi"}, {}, "sure"),
        ("/llm/ask", {"model": "m", "messages": TURNS}, {}, "likely"),
        ("/llm/ask", {"prompt": "Hi", "maxTokens": 9}, {}, "likely"),
        ("/llm/ask", {"input": "Hi"}, {"usage": {"outputTokens": 3}}, "likely"),
        ("/reports/generate", {"model": "m", "prompt": "Q3"}, {}, "likely"),
        ("/v1beta/interactions", {"agent": "deep-research", "input": "Hi", "background": True}, {}, "likely"),
        ("/v1/interactions", {"customer": "c1", "message": "Called back"}, {"id": "i1"}, "no"),
        ("/sms/batch", {"messages": [{"to": "+1555", "text": "Hi"}]}, {"sent": 1}, "no"),
        ("/v1/chat", {"channel": "ops", "messages": TURNS}, {"ok": True}, "no"),
        ("/surveys", {"prompt": "How was it?"}, {"id": "s1"}, "no"),
        ("/repairs", {"model": "X200", "message": "Too hot", "temperature": 90}, {"id": "r1"}, "no"),
        ("/audit", {"prompt": "Hi", "total_tokens": 9}, {"id": 1, "total_tokens": 9}, "no"),
        ("/v1/embeddings", {"model": "m", "input": "Hi"}, {"usage": {"total_tokens": 1}}, "no"),
    ],
)
def test_a_model_is_told_from_a_tool_that_takes_a_prompt(path, body, reply, verdict):
    call = Call(1, Seam.HTTP, f"http:POST {path}", arguments=body, result=json.dumps(reply))
    assert looks_like_a_model(call) is (verdict != "no")
    assert surely_generates("POST", path, body) is (verdict == "sure")


def provider(request):
    match request.method, request.path:
        case "GET", "/policy":
            return {"days": 30}
        case "POST", "/v1/cachedContents" | "/v1beta/cachedContents":
            return {"name": "cachedContents/cache001"}
        case "POST", "/v1/files":
            return {"id": "file-abc123"}
        case "POST", "/v1/completions":
            return {"choices": [{"text": "Hello."}]}
    return {"id": "conv_1"}


POLICY = """
import os
from urllib.request import Request, urlopen
def policy():
    try:
        return urlopen(os.environ["SHOP_URL"] + "/policy").read().decode()
    except OSError:
        return "unknown"
"""


def test_housekeeping_is_no_write_and_a_trial_changes_nothing_at_the_provider(project):
    agent = project.agent(
        POLICY
        + """
import openai
client = openai.OpenAI()
conversation = client.conversations.create(items=[{"role": "user", "content": "I am Ada."}])
client.conversations.items.create(conversation.id, items=[{"role": "user", "content": policy()}])
client.audio.transcriptions.create(model="whisper-1", file=b"RIFF")
client.files.delete(client.files.create(file=b"terms", purpose="user_data").id)
answer = client.responses.create(model="m", conversation=conversation.id, input="Summarise " + policy()).output_text
urlopen(Request(os.environ["SHOP_URL"] + "/v1/conversations", b'{"to": "Ada"}'))
print(answer)
"""
    )
    with Backend(lambda request: say("Done."), provider) as backend:
        faults = "lost-reply,on=http:POST /v1/audio/transcriptions", "server-error,on=http:GET /policy,at=1,times=2"
        ran = project.use(backend).run(agent, *faults, options=NO_JUDGE)
    assert [effect["arguments"] for effect in ran.report["baseline"]["effects"]] == [{"to": "Ada"}]
    assert ran.outcomes[0] == "recovered" and ran.trials[0]["faults"][0]["fired"]
    assert ran.trials[1]["exit_code"] == 0
    assert sum(request.path.endswith("/items") for request in backend.requests) == 1
    assert [message.text for message in backend.model_calls[-1].messages] == [
        "I am Ada.",
        "unknown",
        "Summarise unknown",
    ]


def test_a_trial_does_without_the_cache_that_the_baseline_deleted(project):
    agent = project.agent(
        POLICY
        + """
from google import genai
client = genai.Client()
cache = client.caches.create(model="gemini-3", config={"contents": ["The manual."]})
print(client.models.generate_content(model="gemini-3", contents=policy(), config={"cached_content": cache.name}).text)
client.caches.delete(name=cache.name)
"""
    )
    with Backend(lambda request: say("Done."), provider) as backend:
        ran = project.use(backend).run(agent, "server-error,on=http:GET /policy", options=NO_JUDGE)
    assert ran.report["baseline"]["effects"] == []
    asked = [request.body for request in backend.requests if "generateContent" in request.path]
    assert ["cachedContent" in body for body in asked] == [True, False]
    assert "The manual." in json.dumps(asked[1])


def test_a_file_that_the_baseline_deleted_is_not_blamed_on_the_agent(project):
    agent = project.agent(
        POLICY
        + """
import openai
client = openai.OpenAI()
file = client.files.create(file=b"terms", purpose="user_data")
content = [{"type": "input_file", "file_id": file.id}, {"type": "input_text", "text": policy()}]
print(client.responses.create(model="m", input=[{"role": "user", "content": content}]).output_text)
client.files.delete(file.id)
"""
    )

    def model(request):
        if any(seen.method == "DELETE" for seen in backend.requests):
            return http_responses.json_response({"error": {"message": "No such file: file-abc123"}}, 404)
        return say("Done.")

    with Backend(model, provider) as backend:
        ran = project.use(backend).run(agent, "server-error,on=http:GET /policy", options=NO_JUDGE)
    assert ran.outcomes == ["inconclusive"]


def test_housekeeping_that_was_recorded_as_a_write_replays_and_needs_no_approval(project):
    agent = project.agent(
        POLICY
        + """
for path in "/conversations", "/audio/transcriptions":
    urlopen(Request(os.environ["OPENAI_BASE_URL"] + path, b"{}"))
print(policy())
"""
    )
    config = project.write("tripup.toml", 'writes = ["http:POST /v1/*"]')
    fault = "slow,on=http:GET /policy,seconds=1"
    with Backend(say, provider) as backend:
        assert len(project.use(backend).run(agent, fault).report["baseline"]["effects"]) == 2
    config.unlink()
    ran = project.run(agent, fault, options=("--model", "replay"))
    assert (ran.code, ran.report["baseline"]["effects"]) == (0, []), ran.out


def test_an_unsupported_model_is_named_and_left_out_of_the_sweep(project):
    agent = project.agent(
        """
        import json, os
        from urllib.request import Request, urlopen
        for path, body in ("/v1/completions", {"model": "m", "prompt": "Hi"}), ("/sms", {"messages": ["Hello."]}):
            urlopen(Request(os.environ["SHOP_URL"] + path, json.dumps(body).encode()))
        """
    )
    with Backend(say, provider) as backend:
        ran = project.use(backend).run(agent, options=("--plan",))
    [notice] = [text for text in ran.report["notices"] if "unsupported" in text]
    assert notice.startswith("POST /v1/completions looks like a model") and "unsupported" in ran.out + ran.err
    specs = " ".join(entry["spec"] for entry in ran.report["plan"])
    assert "/sms" in specs and "/completions" not in specs


def test_a_realtime_model_is_refused_before_any_write(project, shop):
    ran = project.run(project.agent('import openai\nopenai.OpenAI().realtime.connect(model="gpt-realtime").enter()'))
    assert ran.code == 2 and "/v1/realtime is a realtime model API, which is unsupported" in ran.err
    assert not shop.requests
