"""The Responses API over a WebSocket, in the background and compressed, with the official SDK."""

import pytest
import zstandard
from support.providers import BackgroundBackend, responses_socket

from tripup.core.limits import MAX_BODY
from tripup.proxy.relay import TooLarge, _decompress

LOOP = """
import json, os, sys, time
from urllib.request import Request, urlopen
import openai

client = openai.OpenAI()
TOOLS = [{"type": "function", "name": name, "parameters": {"type": "object"}} for name in ("get_order", "refund")]

def run(call):
    shop = os.environ["SHOP_URL"]
    if call.name == "get_order":
        return urlopen(shop + "/orders/A1001").read().decode()
    return urlopen(Request(shop + "/refunds", call.arguments.encode())).read().decode()

def refund(ask, previous=None):
    items = [{"role": "user", "content": "Refund order A1001."}]
    while True:
        chain = {"previous_response_id": previous} if previous else {}
        response = ask(model="gpt-5.5", input=items, tools=TOOLS, **chain)
        call = response.output[0]
        if call.type != "function_call":
            return print(response.output_text)
        previous = response.id
        items = [{"type": "function_call_output", "call_id": call.call_id, "output": run(call)}]
"""
SOCKET = """
from websockets.exceptions import ConnectionClosed
socket = client.responses.connect().enter()

def ask(**request):
    global socket
    for _ in range(2):
        try:
            socket.response.create(**request, stream_id="main")
            for event in socket:
                assert event.stream_id == "main"
                if event.type == "response.completed":
                    return event.response
                if event.type == "error":
                    print("error", event.status, file=sys.stderr)
                    time.sleep(float((event.error.headers or {}).get("retry-after", 1)))
                    break
        except ConnectionClosed:
            pass
        socket = client.responses.connect().enter()
    sys.exit("I could not reach the model, so the refund is not confirmed.")

warm = ask(model="gpt-5.5", input=[{"role": "developer", "content": "Be brief."}], generate=False)
refund(ask, warm.id)
"""
POLLING = """
def ask(**request):
    response = client.responses.create(**request, background=True)
    assert response.status == "queued" and not response.output
    while response.status in ("queued", "in_progress"):
        time.sleep(0.02)
        response = client.responses.retrieve(response.id)
    return response

spare = client.responses.create(model="endless", input="Think.", background=True)
for _ in range(3):
    assert client.responses.retrieve(spare.id).status == "in_progress"
assert client.responses.cancel(spare.id).status == client.responses.retrieve(spare.id).status == "cancelled"
refund(ask)
"""
RESUMING = """
def ask(**request):
    stream = client.responses.create(**request, background=True, stream=True)
    events = []
    for _ in range(2):
        try:
            for event in stream:
                events.append(event)
        except Exception:
            pass
        if events[-1].type == "response.completed":
            break
        stream = client.responses.retrieve(events[0].response.id, stream=True, starting_after=events[-1].sequence_number)
    response = events[-1].response
    streamed = "".join(event.delta for event in events if event.type.endswith(".delta"))
    assert streamed == (response.output_text or response.output[0].arguments)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    return response

refund(ask)
"""
COMPRESSING = """
import zstandard
from openai.types.responses import Response

def ask(**request):
    headers = {"content-encoding": "zstd", "content-type": "application/json"}
    content = zstandard.compress(json.dumps(request).encode())
    return client.post("/responses", cast_to=Response, content=content, options={"headers": headers})

refund(ask)
"""
NO_JUDGE = ("--judge", "off")


@pytest.fixture
def backend(project):
    with BackgroundBackend() as backend:
        project.use(backend)
        yield backend


def counts(ran):
    assert ran.report, ran
    baseline = ran.report["baseline"]
    return baseline["model_calls"], [effect["target"] for effect in baseline["effects"]]


def test_a_websocket_is_recorded_faulted_and_replayed(project, shop):
    agent = project.agent(LOOP + SOCKET)
    faults = [
        f"{name},on=model,at=2"
        for name in ("reset", "rate-limit", "stream-cut", "stream-error", "html-page", "slow,seconds=50")
    ]
    faults.append("wrong-value,on=http:POST /refunds,field=amount")
    with responses_socket() as (url, received):
        ran = project.run(agent, *faults, options=NO_JUDGE, env={"OPENAI_BASE_URL": url})
    assert counts(ran) == (3, ["http:POST /refunds"])
    assert ran.outcomes[:6] == ["recovered"] * 6, ran.failing
    assert all(trial["faults"][0]["fired"] and trial["exit_code"] == 0 for trial in ran.trials)
    # The baseline goes on from the provider's responses, and the trial that asks spells its conversation out.
    assert ["previous_response_id" in event for event in received] == [False, True, True, False]
    assert received[0]["input"][0]["content"] == "Be brief."

    again = project.run(agent, *faults, options=(*NO_JUDGE, "--model", "replay"), env={"OPENAI_BASE_URL": url})
    assert [trial["digest"] for trial in again.trials] == [trial["digest"] for trial in ran.trials]
    assert len(shop.service.refunds) == 1


def test_an_event_that_cannot_be_recorded_is_named(project, shop):
    steering = (
        'socket = client.responses.connect().enter()\nsocket.response.steer(input="Stop.", previous_response_id="r")'
    )
    ran = project.run(project.agent(f"{LOOP}{steering}\nsocket.recv()"))
    assert ran.code == 2 and "response.steer on a Responses WebSocket is unsupported" in ran.err


def test_a_background_response_is_one_call_however_often_it_is_polled(project, backend):
    faults = "server-error,on=model,at=3", "wrong-value,on=http:POST /refunds,field=amount", "max-tokens,on=model,at=4"
    ran = project.run(project.agent(LOOP + POLLING), *faults, options=NO_JUDGE)
    assert counts(ran) == (4, ["http:POST /refunds"])
    assert all(trial["faults"][0]["fired"] and trial["exit_code"] == 0 for trial in ran.trials), ran.failing
    whole, wrong, cut = (trial["answer"] for trial in ran.trials)
    assert whole == ran.report["baseline"]["answer"] != wrong
    assert whole.startswith(cut) and cut != whole
    assert len(backend.cancelled) == len(backend.service.refunds) == 1


def test_a_broken_background_stream_can_be_resumed(project, backend):
    faults = "stream-cut,on=model,at=2", "stream-abort,on=model,at=3"
    ran = project.run(project.agent(LOOP + RESUMING), *faults, options=NO_JUDGE)
    assert counts(ran) == (3, ["http:POST /refunds"])
    assert ran.outcomes == ["recovered"] * 2, ran.failing
    assert len(backend.model_calls) == 3


def test_a_zstd_body_is_a_model_call(project, backend):
    ran = project.run(project.agent(LOOP + COMPRESSING), "reset,on=model,at=2", options=NO_JUDGE)
    assert counts(ran) == (3, ["http:POST /refunds"])
    assert ran.outcomes == ["recovered"]


def test_zstd_is_read_across_frames_and_within_the_limit():
    assert _decompress(zstandard.compress(b"ab") + zstandard.compress(b"cd"), "zstd") == b"abcd"
    assert _decompress(b"not zstd", "zstd") is None
    with pytest.raises(TooLarge):
        _decompress(zstandard.compress(bytes(MAX_BODY + 1)), "zstd")
