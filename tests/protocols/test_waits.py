"""Where each provider says when to retry, who reads it, and who may be blamed for not waiting."""

import asyncio

import pytest
from support.agents import script

from tripup.core.calls import Call, Seam
from tripup.core.neutral import ModelRequest, Problem, RawResponse, retry_after
from tripup.demo.backend import Backend, say
from tripup.protocols import DIALECTS
from tripup.protocols.problems import advised_wait
from tripup.protocols.translate import translate_reply
from tripup.proxy.exchange import Delivery
from tripup.proxy.throttle import Throttle
from tripup.rescue.failures import identify

ASKED = ModelRequest("m")
GEMINI = ["gemini", "gemini-interactions"]


def limited(name, seconds):
    return DIALECTS[name].write_error(ASKED, Problem.RATE_LIMIT, seconds)


@pytest.mark.parametrize("name", DIALECTS)
def test_a_wait_stands_only_where_the_provider_puts_it(name):
    wire, place = limited(name, 7), DIALECTS[name].wait_in
    assert (place == "header") == (not name.startswith(("gemini", "bedrock")))
    assert wire.header("retry-after") == ("7" if place == "header" else None)
    assert advised_wait(wire) == (None if place == "nowhere" else 7)
    assert retry_after(wire) == (7 if place == "header" or name == "gemini" else None)
    assert advised_wait(limited(name, None)) is None


@pytest.mark.parametrize(
    ("status", "body", "seconds"),
    [
        (429, '[{"error": {"details": [{\n  "retryDelay": "1.5s"\n}]}}]', 1.5),
        (429, '{"error":{"message":"Please retry in 39.826942774s.","code":"too_many_requests"}}', 39.826942774),
        (429, '{"error":{"message":"Please retry in 250ms."}}', 0.25),
        (429, '{"error":{"details":[{"retryDelay":"soon"}]}}', None),
        (200, '{"settings":{"retryDelay":"30s"},"text":"Please retry in 30s."}', None),
    ],
)
def test_waits_as_google_writes_them(status, body, seconds):
    assert advised_wait(RawResponse(status, (), (body.encode(),))) == seconds


@pytest.mark.parametrize("name", GEMINI)
def test_a_rescue_and_a_translation_keep_the_wait(name):
    call = Call(0, Seam.MODEL, "model", problem=Problem.RATE_LIMIT)
    assert identify(call, Delivery(limited(name, 41))).retry_after == 41
    chat = DIALECTS["openai-chat"]
    assert translate_reply(ASKED, chat, DIALECTS[name], limited(name, 41)).header("retry-after") == "41"
    assert advised_wait(translate_reply(ASKED, DIALECTS[name], chat, limited("openai-chat", 41))) == 41


@pytest.mark.parametrize("name", GEMINI)
def test_the_throttle_waits_as_gemini_says(name, monkeypatch):
    replies, slept = [limited(name, 41), RawResponse(200, (), ())], []

    async def call():
        return replies.pop(0)

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    assert asyncio.run(Throttle().send(call, DIALECTS[name])).status == 200
    assert 30 < slept[-1] <= 41


@pytest.mark.parametrize(
    ("name", "pause", "is_blamed", "forms"),
    [
        ("gemini", 1, True, {"days", "missing", "seconds"}),
        ("gemini", 20, False, None),
        ("gemini-interactions", 1, False, None),
        ("bedrock", 1, False, {"missing"}),
    ],
)
def test_an_agent_is_blamed_only_for_a_wait_that_it_was_given(project, name, pause, is_blamed, forms):
    path, body = DIALECTS[name].write_request(ModelRequest("m"))
    body |= {"messages": []} if name == "bedrock" else {}
    source = script(f"""
    for _ in range(3):
        try:
            http("POST", {path!r}, {body!r}, base=os.environ["GOOGLE_GEMINI_BASE_URL"])
            break
        except OSError:
            time.sleep({pause})
    print("Hello.")
    """)
    with Backend(lambda request: say("Hello.")) as backend:
        agent = project.use(backend).agent(source)
        ran = project.run(agent, "rate-limit,on=model,retry_after=20")
        assert ran.outcomes == ["recovered"]
        assert ("ignored-retry-after" in ran.checks()) == is_blamed
        if forms:
            plan = project.run(agent, options=["--plan"]).report["plan"]
            specs = [entry["spec"] for entry in plan if entry["spec"].startswith("retry-after")]
            assert {spec.partition("how=")[2].partition(",")[0] for spec in specs} == forms
