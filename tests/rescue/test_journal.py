"""Which calls a restarted agent gets from the journal, which are made, and which stop it. No process is started."""

import asyncio
import uuid

import pytest

from tripup.core.calls import Call, Seam
from tripup.core.neutral import Message, ModelRequest, Text, ToolResult
from tripup.core.targets import without_ids
from tripup.core.values import canonical
from tripup.protocols import DIALECTS, http_responses
from tripup.proxy.exchange import UNSENT, Exchange
from tripup.proxy.http_codec import HttpCodec
from tripup.rescue.entries import Opened, Started
from tripup.rescue.journal import Journal
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.record import JobRecord
from tripup.store.recording.identity import model_lines
from tripup.store.recording.secrets import Secrets

IDS = [str(uuid.UUID(int=0xABCDEF << 100 | number)) for number in range(8)]


def ask(text, model="m", role="user"):
    part = ToolResult("call_1", text) if role == "tool" else Text(text)
    request = ModelRequest(model, (Message(role, (part,)),))
    call = Call(0, Seam.MODEL, "model", request=request)
    return Exchange(call, "model", model_lines(DIALECTS["openai-chat"].name, request), HttpCodec(Secrets()), None)


def http(line, **arguments):
    call = Call(0, Seam.HTTP, f"http:{line}", arguments=arguments, write=not line.startswith("GET"))
    return Exchange(call, without_ids(call.target), (call.target, canonical(arguments)), HttpCodec(Secrets()), None)


def batch(items, prompt="Describe {}", **more):
    return [step for n in items for step in (ask(prompt.format(n)), http("POST /blurbs", item=n, **more))]


@pytest.fixture
def record(tmp_path):
    return JobRecord.create(tmp_path, Opened(1, "job", "agent", [], {}, str(tmp_path)))


def start(record, checkpoint=""):
    journal = Journal(record, Secrets(), record.path.parent, checkpoint)
    record.append(Started(), durable=False)
    return journal


def make(journal, steps, together=False):
    """A step is an exchange, or a pair of one and its reply."""
    steps = [step if isinstance(step, tuple) else (step, http_responses.json_response({})) for step in steps]
    numbers = [journal.begin(exchange, "") for exchange, _ in steps] if together else []
    for exchange, response in steps:
        number = numbers.pop(0) if together else journal.begin(exchange, "")
        exchange.call.failed = not 0 < response.status < 400
        journal.finish(number, exchange, response, "", delivered=True)


def fates(record, steps, checkpoint=""):
    """A letter for each: from the journal, made anew, or stopped."""
    journal, letters = start(record, checkpoint), ""
    for exchange in steps:
        request = journal.matcher.of(exchange.lines)
        if journal.replay.take(request):
            letters += "j"
        elif journal.divergence.check(exchange, request):
            return letters + "!"
        else:
            letters += "n"
    return letters


def shipping(ids):
    return [step for id in ids for step in (ask(f"Check order {id}"), http(f"POST /orders/{id}/ship"))]


def timed(items, second):
    return [ask(f"It is 09:41:{second + n}, trace {uuid.uuid4().hex}. Describe {n}") for n in items]


CASES = {
    "the same job": (batch([1, 2]), batch([1, 2, 3]), "", "jjjjnn"),
    "another order": (batch([1, 2]), batch([2, 1, 3]), "", "jjjjnn"),
    "times and ids": (timed([1, 2], 11), timed([1, 2, 3], 21), "", "jjn"),
    "times and ids, with a checkpoint": (timed([1, 2], 11), timed([2, 3], 21), "done.json", "jn"),
    "a checkpoint": (batch([1, 2, 3]), batch([4, 5]), "done.json", "nnnn"),
    "a checkpoint one item behind": (batch([1, 2, 3]), batch([3, 4]), "done.json", "jjnn"),
    "a checkpoint, and items named by ids": (shipping(IDS[:3]), shipping(IDS[3:5]), "done.json", "nnnn"),
    "a checkpoint after one such item": (shipping(IDS[:1]), shipping(IDS[1:2]), "done.json", "nn"),
    "a checkpoint that tripup cannot see, and ids": (shipping(IDS[:3]), shipping(IDS[3:5]), "", "!"),
    "a write to another id": (shipping(IDS[:1])[1:], shipping(IDS[1:2])[1:], "", "!"),
    "ids in another order": (shipping(IDS[:2]), shipping([IDS[1], IDS[0], IDS[2]]), "", "jjjjnn"),
    "a checkpoint, and appointments": (
        [http("POST /book", at="10:00:00")],
        [http("POST /book", at="11:00:00")],
        "a",
        "n",
    ),
    "the same write on purpose": ([http("POST /tick")] * 2, [http("POST /tick")] * 3, "", "jjn"),
    "the same write, and a checkpoint": ([http("POST /tick")] * 2, [http("POST /tick")], "done.json", "!"),
    "a queue, and a checkpoint": ([http("GET /next")] * 2, [http("GET /next")], "done.json", "n"),
    "a new read": (batch([1]), [http("GET /health"), *batch([1])], "", "njj"),
    "other input": (batch([1, 2, 3]), batch([7]), "", "!"),
    "a changed item part of the way": (batch([1, 2, 3]), batch([1, 7]), "results.jsonl", "jj!"),
    "a changed prompt, and a file": (batch([1, 2, 3]), batch([1], "Praise {}"), "results.jsonl", "!"),
    "a changed model, and a file": (batch([1, 2, 3]), [ask("Describe 4", "other")], "results.jsonl", "!"),
    "a changed write, and a file": (batch([1, 2, 3]), batch([2], lang="fr")[1:], "results.jsonl", "!"),
}


@pytest.mark.parametrize("name", CASES)
def test_what_a_restarted_agent_gets(record, name):
    before, after, checkpoint, expected = CASES[name]
    make(start(record), before)
    assert fates(record, after, checkpoint) == expected


def test_workers_may_run_ahead_of_the_journal_but_not_rewrite_an_item(record):
    make(start(record), batch([1, 2, 3]), together=True)
    assert fates(record, batch([4, 1, 3, 2])) == "nnjjjjjj"
    assert fates(record, batch([4, 1], text="new")) == "nnj!"


def test_a_checkpoint_kept_elsewhere_is_believed_if_the_job_goes_on_where_it_broke_off(record):
    make(journal := start(record), batch([1, 2]))
    journal.begin(ask("Describe 3"), "")
    assert fates(record, batch([3, 4])) == "nnnn"


def test_a_failure_is_replayed_only_if_the_job_built_on_it(record):
    missing, busy = http_responses.json_response({}, 404), http_responses.json_response({}, 503)
    steps = [http("GET /a"), http("GET /b"), ask("HTTP 503", role="tool"), http("GET /c"), ask("next"), http("GET /d")]
    make(
        start(record),
        [(steps[0], missing), (steps[1], busy), steps[2], (steps[3], busy), steps[4], (steps[5], missing)],
    )
    assert fates(record, steps) == "jjjnjn"


def test_which_writes_have_an_unknown_fate(record):
    replies = {
        "refused": http_responses.json_response({}, 429),
        "unsent": UNSENT,
        "gateway": http_responses.json_response({}, 502),
    }
    steps = [(http(f"POST /{name}"), reply) for name, reply in replies.items()]
    make(journal := start(record), [(http("POST /retried"), replies["gateway"]), http("POST /retried"), *steps])
    journal.begin(http("POST /cut"), "")
    journal.begin(http("GET /read"), "")
    assert [call.sent.target for call in JournalIndex(record).unknown_writes()] == [
        "http:POST /gateway",
        "http:POST /cut",
    ]


def test_a_binary_reply_comes_back_whole(record):
    picture = http_responses.RawResponse(200, (), (bytes(range(256)),))
    make(start(record), [(http("GET /picture"), picture)])
    journal, exchange = start(record), http("GET /picture")
    journal.claim(exchange, journal.replay.take(journal.matcher.of(exchange.lines)))
    assert asyncio.run(journal.resolve(exchange, True)).body == picture.body


def test_a_conversation_is_stored_once(record):
    journal, messages = start(record), ()
    for turn in range(40):
        messages += (Message("user", (Text(f"{turn} " + "word " * 400),)),)
        exchange = ask("")
        exchange.lines = model_lines("openai-chat", ModelRequest("m", messages))
        journal.begin(exchange, "")
    assert record.path.stat().st_size < 2 * 40 * 2000
