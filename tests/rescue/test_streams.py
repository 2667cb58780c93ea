"""A model's words reach the agent as they come. What it would act on waits for the journal."""

import asyncio
from types import SimpleNamespace

import pytest
from support.agents import script
from support.jobs import asked

from tripup.core.neutral import Message, ModelReply, ModelRequest, RawResponse, Stop, Text, ToolCall
from tripup.demo.backend import say
from tripup.protocols import DIALECTS, http_responses
from tripup.proxy.model_codec import ModelCodec
from tripup.rescue.entries import Started
from tripup.rescue.stream_buffer import StreamBuffer
from tripup.store.recording.secrets import Secrets

WORDS = "A blurb that is long enough to take several frames."
# It says at the store when it has heard a first word, and its provider sends no more until then.
LISTENER = script("""
for item in http("GET", "/items")["items"]:
    body = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": item}]}).encode()
    asking = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    asking.add_header("content-type", "application/json")
    text = ""
    for line in urllib.request.urlopen(asking):
        for choice in json.loads(line[6:])["choices"] if line.startswith(b"data: {") else ():
            if not text and choice["delta"].get("content"):
                print("heard", item, flush=True)
            text += choice["delta"].get("content") or ""
    http("POST", "/blurbs", {"item": item, "text": text})
    if "NOTES" in os.environ:
        print(item, file=open("notes.csv", "a"), flush=True)
""")


def through_a_buffer(dialect, reply, piece):
    """What had passed when the provider was done, and what had once the buffer was released."""
    request, passed = ModelRequest("m", (Message("user", (Text("go"),)),), stream=True), []
    wire = dialect.write_reply(request, reply)
    pieces = iter([wire.body[start : start + piece] for start in range(0, len(wire.body), piece)])

    async def pass_on(status, headers, chunk):
        passed.append(chunk)

    async def readany():
        return next(pieces, b"")

    async def play():
        codec = ModelCodec(dialect, request, Secrets(), {}, None, SimpleNamespace(headers={}, stream_chunk=pass_on))
        content, kind = SimpleNamespace(readany=readany, at_eof=bool), wire.header("content-type").partition(";")[0]
        upstream = SimpleNamespace(status=200, headers={}, content_type=kind, content_length=None, content=content)
        buffer = StreamBuffer(codec)
        assert await buffer.read(upstream, ()) == wire.body
        early = b"".join(passed)
        await buffer.release()
        assert b"".join(passed) == (wire.body if early else b"")
        return early and dialect.read_reply(request, RawResponse(200, (), (early,), streamed=True))

    return asyncio.run(play())


@pytest.mark.parametrize(
    "name", ["openai-chat", "openai-responses", "anthropic", "gemini", "gemini-interactions", "ollama"]
)
@pytest.mark.parametrize("piece", [7, 100])
def test_words_pass_and_a_tool_call_and_the_end_are_held(name, piece):
    dialect, call = DIALECTS[name], ToolCall("c1", "save", '{"item": "a"}')
    for reply in (say(WORDS), ModelReply((Text(WORDS), call), Stop.TOOL)):
        early = through_a_buffer(dialect, reply, piece)
        assert early.text.startswith(WORDS[:30]) and not early.tool_calls and early.stop is None
    assert not through_a_buffer(dialect, ModelReply((call,), Stop.TOOL), piece)


def haltingly(job, cut=()):
    """Half of each reply, and the rest once the agent has heard that. A reply to an item in `cut` breaks off, once."""
    cut, broken = list(cut), []

    def model(request):
        item, whole = request.messages[-1].text, DIALECTS["openai-chat"].write_reply(request, say(WORDS)).chunks

        def frames():
            yield from whole[:4]
            assert broken or f"heard {item}\n" in iter(job.process.stdout.readline, "")
            if item in cut and not broken:
                broken.append(item)
                raise ConnectionError
            yield from whole[4:]

        return RawResponse(200, http_responses.stream_response(()).headers, frames(), streamed=True)

    return model


def test_a_stream_flows_from_the_provider_and_from_an_alternate(job):
    job.have(3)
    job.first.script = flowing = haltingly(job)
    job.second.script = lambda request: say(WORDS) if asked(job.second) == ["item-2"] else flowing(request)
    job.start("--fault", "quota,at=2", "--alternate", job.backup, source=LISTENER)
    job.answer()
    assert job.process.wait() == 0
    assert [blurb["text"] for blurb in job.store.blurbs] == [WORDS] * 3


def test_half_a_reply_is_never_taken_for_the_whole(job):
    job.have(3)
    job.first.script = haltingly(job, cut=["item-2"])
    job.start(source=LISTENER)
    assert job.process.wait() == 0 and "had received its start" in job.end().err
    assert job.store.blurbs == [{"item": item, "text": WORDS} for item in job.items]
    assert asked(job.first) == ["item-1", "item-2", "item-2", "item-3"] and len(job.record.all(Started)) == 2


def test_an_agent_that_wrote_a_file_is_not_started_again_unasked(job, project):
    job.have(2)
    job.first.script = haltingly(job, cut=["item-2"])
    job.start(source=LISTENER, env={"NOTES": "1"})
    assert job.process.wait() == 3 and "notes.csv" in job.end().err
    assert (project.folder / "notes.csv").read_text() == "item-1\n"
    assert project.tripup("resume").code == 0 and job.store.written == job.items
    assert asked(job.first) == ["item-1", "item-2", "item-2"]
