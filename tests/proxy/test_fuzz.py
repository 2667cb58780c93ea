"""Seeded noise for the parsers of HTTP bodies, JSON-RPC, masks and recordings."""

import contextlib
import json
from datetime import date
from random import Random

import pytest

from tripup.core.calls import Call, Seam
from tripup.core.neutral import RawResponse
from tripup.core.operations import operation_of
from tripup.core.reads import add_record, created_ids, lists_record, may_affect, remove_records
from tripup.core.values import canonical, json_or_text, significant_values
from tripup.errors import TripupError
from tripup.proxy.bodies import read_body
from tripup.proxy.classify import is_known_read
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.codec import McpCodec
from tripup.proxy.mcp.servers import McpServer
from tripup.store.recording.carry import update_echoed_arguments
from tripup.store.recording.learning import is_now, learn
from tripup.store.recording.masks import Masker, Rule
from tripup.store.recording.secrets import Secrets
from tripup.store.recording.store import Recording

KEYS = "id jsonrpc method params result error content contents text structuredContent tools name _meta query count"
SCALARS = [
    None, True, 0, -1, 1.5, 10**400, 1e308, "", "rf_0001", "é\\", "\u2060", "²", "mutation { a(b: 1) }", "[", "tools/call",
    "0001-01-01T00:00:01+23:59", "9999-99-99T00:00", "9999999999",
]  # fmt: skip
SCRAPS = [b"\xff", b"\x00", b'"', b"\\ud83d", b"NaN", b"\n", b"\r\n\r\n", b"--b", b"%", b"=", b"&", b"[", b"1e999"]
TYPES = ["application/json", "application/x-www-form-urlencoded", "multipart/form-data; boundary=b", "text/plain"]


def value(random, depth=3):
    kind = random.randrange(4) if depth else 0
    if kind == 1:
        return [value(random, depth - 1) for _ in range(random.randrange(3))]
    if kind > 1:
        return {key: value(random, depth - 1) for key in random.sample(KEYS.split(), random.randrange(5))}
    return random.choice(SCALARS)


def damaged(random, data):
    for _ in range(random.randrange(3)):
        at = random.randrange(len(data) + 1)
        data = data[:at] + random.choice(SCRAPS) + data[at + random.randrange(3) :]
    return data


def test_any_body_is_read_classified_and_stored():
    random = Random(0)
    for _ in range(2000):
        body = read_body(damaged(random, json.dumps(value(random)).encode()), random.choice(TYPES))
        assert json.loads(canonical(body)) == body
        assert isinstance(is_known_read("POST", random.choice(["/query", "/rpc"]), body), bool)
        assert canonical([significant_values(body), operation_of(body)])


def test_a_reply_that_is_edited_stays_json():
    random = Random(0)
    for _ in range(3000):
        reply, then, now = json.dumps({"result": value(random)}), value(random), value(random)
        ids = created_ids(json.dumps(value(random)), "http:POST /a/1", then)
        may_affect(("http:POST /a/1", then), ("http:GET /a", now)), lists_record(reply, ids, then), is_now(then)
        edits = (
            update_echoed_arguments(reply, then, now),
            remove_records(reply, ids) or reply,
            add_record(reply, {"id": "x"}, ids),
        )
        assert all(isinstance(json_or_text(text), dict) for text in edits)


def test_any_json_rpc_reply_is_observed_edited_and_addressed():
    random = Random(0)
    for _ in range(2000):
        request = {
            "id": 7,
            "method": random.choice(["tools/call", "tools/list", "initialize"]),
            "params": value(random),
        }
        line = json.dumps({"id": 1, random.choice(["result", "result", "error"]): value(random)}).encode()
        wire = messages.reply_of(line := damaged(random, line) if random.random() < 0.3 else line)
        codec, call = McpCodec(Secrets(), McpServer("s", "s", True), request), Call(1, Seam.MCP, "tool:t")
        codec.observe(call, wire)
        assert call.failed or "result" in messages.response_in(wire)
        assert canonical(call)
        assert "result" in messages.response_in(codec.with_text(wire, json.dumps(value(random))))
        if messages.is_response(messages.decode(line)) and messages.decode(line).get("id") is not None:
            assert messages.decode(messages.addressed(line, request))["id"] == 7


def test_what_is_learnt_makes_two_requests_match_in_a_later_run_too():
    random = Random(0)
    words = ['"id": "', '"', "'", "\\", "\n", " ", "(", "é", "\u2060", "12:30", "a1b2c3d4", "order ", str(date.today())]
    matched = 0
    for _ in range(300):
        old = random.choices(words, k=12)
        new = [random.choice(words) if random.random() < 0.15 else word for word in old]
        lines = ("".join(old),), ("".join(new),)
        if (rules := learn(Masker([str(date.today())], []), "model", *lines)) is not None:
            masker, matched = Masker([str(date.today())], [], rules), matched + 1
            assert masker.mask("model", lines[0]).key == masker.mask("model", lines[1]).key
    assert matched > 100


@pytest.fixture
def stored(tmp_path):
    recording = Recording(tmp_path / "r.jsonl", "s", tmp_path)
    recording.begin_draft()
    recording.facts.rules.append(Rule("model", "at ", r"\d+"))
    recording.add("model", ("settings", "user: at 12"), RawResponse(200, (("a", "b"),), (b"\xff",)), Secrets())
    recording.add("http:GET /a", ("http:GET /a",), RawResponse(200, (), (b"{}",)), Secrets(), ('["http:POST /a",{}]',))
    recording.keep_draft()
    recording.close()
    return recording.path


def test_a_damaged_recording_is_read_or_refused(stored):
    random, whole, refused = Random(0), stored.read_text(), 0
    for _ in range(400):
        records = [json.loads(line) for line in whole.splitlines()]
        record = random.choice(records)
        record[random.choice(list(record))] = value(random, 1)
        text = "".join(json.dumps(record) + "\n" for record in records).encode()
        stored.write_bytes(damaged(random, whole.encode()) if random.random() < 0.4 else text)
        refused += 1
        with contextlib.suppress(TripupError):
            Recording(stored, "s", stored.parent).load()
            refused -= 1
    assert 100 < refused < 400


@pytest.mark.parametrize(("old", "new"), [("\\\\d+", "("), (str(date.today()), "0001-01-01"), ("{}]", "[" * 5000)], ids=["rule", "day", "depth"])  # fmt: skip
def test_a_recording_that_was_edited_badly_is_refused(stored, old, new):
    stored.write_text(stored.read_text().replace(old, new))
    with pytest.raises(TripupError, match="is damaged"):
        Recording(stored, "s", stored.parent).load()
