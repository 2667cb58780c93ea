"""The chain, the config, and where an alternate's requests go."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tripup.cli.main import main
from tripup.config.load import load_config
from tripup.config.rescue import Alternate, parse_alternate
from tripup.errors import TripupError
from tripup.protocols import detect
from tripup.protocols.target import Target
from tripup.proxy.failover import Failover
from tripup.proxy.model_codec import ModelCodec, PortableRequest
from tripup.rescue import chain_head, jobs, proposals
from tripup.rescue.entries import Decided, Ended, Opened, Proposed, Started
from tripup.rescue.record import JobRecord
from tripup.store.recording.secrets import Secrets


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = jobs.new_folder(tmp_path)
    record = JobRecord.create(folder, Opened(1, folder.name, "agent.py", ["python", "agent.py"], {}, str(tmp_path)))
    record.append(Started())
    record.append(Proposed("ab12cd34", "switch", "quota \x1b[2J", "HTTP 429", "2 calls", "send it", provider="p"))
    return record


def finished(record):
    assert main(["approve", "ab12", "--by", "dana"]) == 0
    record.append(Ended("completed"))
    chain_head.put(record.path.parents[3], record)
    return record.path.read_bytes().splitlines(keepends=True)


EDITS = {
    "a name": lambda lines: [line.replace(b"dana", b"dave") for line in lines],
    "a line taken out": lambda lines: [*lines[:3], *lines[4:]],
    "two lines swapped": lambda lines: [*lines[:2], lines[3], lines[2], *lines[4:]],
    "the end cut off": lambda lines: lines[:-1],
    "the last line torn": lambda lines: [*lines[:-1], lines[-1][:-20]],
    "a line added": lambda lines: [*lines, lines[3]],
    "a key added": lambda lines: [*lines[:-1], b'{"by":"eve",' + lines[-1][1:]],
    "emptied": lambda lines: [],
}


@pytest.mark.parametrize("edit", EDITS)
def test_verify_finds_any_edit_and_resume_refuses_it(record, capsys, edit):
    lines = finished(record)
    assert main(["verify"]) == 0
    record.path.write_bytes(b"".join(EDITS[edit](lines)))
    assert (main(["verify"]), main(["resume"])) == (1, 2)
    assert "is broken" in capsys.readouterr().err


def test_a_chain_made_anew_is_found_by_the_catalog_and_by_a_noted_hash(record, capsys):
    finished(record)
    assert main(["verify", "--hash", record.hashes[-1]]) == 0
    assert main(["verify", "--hash", "0" * 64]) == 1
    forged = JobRecord.create(record.path.parent, record.opened)
    for entry in record.entries[1:]:
        forged.append(Decided("ab12cd34", "approved", "eve") if isinstance(entry, Decided) else entry)
    assert main(["verify"]) == 1 and "rewritten" in capsys.readouterr().err


@pytest.mark.parametrize("tear", [lambda data: data + b'{"hash":"12', lambda data: data.rstrip()])
def test_a_line_that_a_kill_tore_is_left_out_and_the_chain_goes_on(record, tear):
    record.path.write_bytes(tear(record.path.read_bytes()))
    assert main(["verify"]) == main(["deny", "ab12", "--by", "dana"]) == 0
    assert len(JobRecord(record.path).entries) == 4


def test_of_several_answers_at_once_one_stands(record):
    def answer(number):
        own = JobRecord(record.path)
        return proposals.close(own, own.all(Proposed)[0], "approved" if number % 2 else "denied", f"person {number}")

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(answer, range(8))) == 1
    assert len(JobRecord(record.path).all(Decided)) == 1


def test_approvals_and_their_refusals(record, capsys):
    assert main(["approvals"]) == 0 and "quota \\x1b[2J" in capsys.readouterr().out
    for words in (["ff", "--by", "dana"], ["ab12", "--by", " "], ["ab12", "--by", "dana", "--made"]):
        assert main(["approve", *words]) == 2
    assert main(["approvals", "--json"]) == 0
    assert [(found["id"], found["state"]) for found in json.loads(capsys.readouterr().out)] == [
        ("ab12cd34", "interrupted")
    ]


def test_a_newer_format_is_refused(record, capsys):
    record.path.write_bytes(record.path.read_bytes().replace(b'"format":1', b'"format":2'))
    assert main(["verify"]) == 2 and "Upgrade tripup" in capsys.readouterr().err


def test_an_empty_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert [main([name]) for name in ("resume", "verify", "rescue")] == [2, 2, 2]
    assert main(["approvals", "--json"]) == 0 and capsys.readouterr().out == "[]\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("https://a.example/v1", "write NAME=URL"),
        ("b=a.example", "http or https"),
        ("b=https://me:pw@a.example", "no login or query"),
        ("b=https://a.example,dialect=antropic", 'Did you mean "anthropic"'),
        ("b=https://a.example,modle=x", 'Did you mean "model"'),
        ("b=https://a.example,key=sk-ant-123456", "never the key itself"),
    ],
)
def test_a_bad_alternate_is_explained_and_no_secret_is_echoed(text, said):
    with pytest.raises(TripupError, match=said) as refusal:
        parse_alternate(text)
    assert "sk-ant" not in str(refusal.value) and "me:pw" not in str(refusal.value)


def test_alternates_in_the_config(tmp_path):
    table = (
        '[[rescue.alternate]]\nname = "eu"\nurl = "https://a.example"\ndialect = "gemini"\nmodel = "g"\nkey = "G_KEY"\n'
    )
    (tmp_path / "tripup.toml").write_text(table)
    assert load_config(tmp_path).rescue.alternate == [
        parse_alternate("eu=https://a.example,dialect=gemini,model=g,key=G_KEY")
    ]
    (tmp_path / "tripup.toml").write_text(table * 2)
    with pytest.raises(TripupError, match='more than one alternate named "eu"'):
        load_config(tmp_path)


GEMINI = "/v1beta/models/g:streamGenerateContent"


@pytest.mark.parametrize(
    ("path", "base", "dialect", "expected"),
    [
        ("/v1/chat/completions", "", "", "/v1/chat/completions"),
        ("/v1/chat/completions", "/v1/", "", "/v1/chat/completions"),
        ("/openai/v1/chat/completions", "/api/v1", "", "/api/v1/chat/completions"),
        ("/v1/chat/completions", "/v1", "anthropic", "/v1/messages"),
        ("/v1/chat/completions", "/claude", "anthropic", "/claude/v1/messages"),
        ("/gateway/v1/messages", "", "", "/v1/messages"),
        ("/v1/messages", "", "openai-responses", "/v1/responses"),
        (f"{GEMINI}?key=AIza0123456789&alt=sse", "", "", f"{GEMINI}?alt=sse"),
    ],
)
def test_where_a_request_goes(path, base, dialect, expected):
    body = {"contents": []} if "models" in path else {"model": "m", "messages": [], "max_tokens": 5}
    source = detect(path, body)
    codec = ModelCodec(source, source.read_request(path, body), Secrets(), {}, PortableRequest(path, body), None)
    alternate = Alternate(name="b", url=f"https://b.example{base}", dialect=dialect)
    assert Failover(codec, alternate, {}, Target(dialect)).url == f"https://b.example{expected}"
