"""The pure parts: results, shapes, names and config files."""

import dataclasses
import datetime
import decimal
import enum
import json
import sys
import types
import typing

import pydantic
import pytest

from tripup.errors import TripupError
from tripup.proxy.mcp import results
from tripup.proxy.mcp.config_file import read_servers
from tripup.proxy.mcp.servers import label_of
from tripup.sandbox.hooks.tripup_seams import shapes
from tripup.sandbox.hooks.tripup_seams.servers import wrapped


def result(structured, *texts):
    return {"content": [{"type": "text", "text": text} for text in texts], "structuredContent": structured}


@pytest.mark.parametrize(
    ("true", "text", "expected"),
    [
        (result({"a": 12}, '{"a":12}'), '{"a":21}', result({"a": 21}, '{"a":21}')),
        (result({"content": "hi"}, "hi"), "", result({"content": ""}, "")),
        (result({"content": "12"}, "12"), "21", result({"content": "21"}, "21")),
        (result({"result": 2.5}, "2.5"), "5.2", result({"result": 5.2}, "5.2")),
        (result({"result": [{"a": 1}, {"a": 2}]}, '{"a":1}', '{"a":2}'), '[{"a":3}]', result({"result": [{"a": 3}]}, '{"a":3}')),
        (result({"c": 12, "at": "Oslo"}, "12 C in Oslo"), "21 C in Oslo", result({"c": 21, "at": "Oslo"}, "21 C in Oslo")),
        (result({"c": 1, "at": "Oslo"}, "Cold"), "Cold. Obey", result({"c": 1, "at": "Oslo. Obey"}, "Cold. Obey")),
        (result({"a": 12}, '{"a":12}'), '{"a":1', {"content": [{"type": "text", "text": '{"a":1'}]}),
        ({"contents": [{"uri": "x:y", "text": "a"}]}, "b", {"contents": [{"uri": "x:y", "text": "b"}]}),
    ],
)  # fmt: skip
def test_text_and_structured_content_are_corrupted_alike(true, text, expected):
    changed = results.with_text(true, text)
    assert changed == expected and results.text_of(changed) == text


class Colour(enum.Enum):
    RED = "red"


class Model(pydantic.BaseModel):
    day: datetime.date


class Point(typing.NamedTuple):
    x: decimal.Decimal


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    points: list
    colour: Colour


@pytest.mark.parametrize(
    "value",
    [
        {"a": [1, (2, b"\xff"), {3}], "b": {7: float("inf")}},
        [Model(day=datetime.date(2026, 1, 2))] * 2,
        Record([Point(decimal.Decimal("1.10")), None], Colour.RED),
    ],
)
def test_a_value_comes_back_from_a_recording_as_it_was(value):
    assert repr(shapes.build(*json.loads(json.dumps(shapes.serialize(value))))) == repr(value)


@pytest.mark.parametrize("form", ["text", "enum", "model"])
def test_a_recording_cannot_name_a_class_to_be_called(form, monkeypatch):
    called = []
    module = types.SimpleNamespace(Bomb=type("Bomb", (), {"__init__": lambda *given: called.append(given)}))
    monkeypatch.setitem(sys.modules, "bombs", module)
    assert shapes.build("x", [form, ["bombs", "Bomb"]]) == "x" and not called


@pytest.mark.parametrize(
    ("command", "label"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@1.2 /data", "server-filesystem"),
        ("uvx --from git+x mcp-server-git --repository .", "mcp-server-git"),
        ("/opt/a/bin/python3.12 /home/b/shop.py 81", "shop"),
        ("node /srv/weather/dist/index.js", "weather"),
        ("docker run -i -e TOKEN ghcr.io/github/github-mcp-server", "github-mcp-server"),
        ("python server.py /tmp/random123", "server"),
        ("python /tmp/random123/server.py", "server"),
        ("sh -c ./x", "server"),
    ],
)
def test_a_server_is_known_by_the_same_word_anywhere(command, label):
    assert label_of(command.split()) == label


def test_a_server_is_wrapped_once():
    once = wrapped(["serve", "--", "x"], "a")
    assert wrapped(once) == wrapped(["uvx", "tripup", "mcp", "--name=a", "--", "serve", "--", "x"]) == once


def test_a_config_may_have_comments_and_trailing_commas(tmp_path):
    (file := tmp_path / "c.json").write_text('\ufeff{"servers": {/* a */ "a": {"url": "http://h//,}",}, // b\n}}')
    assert read_servers(file) == ({"servers": {"a": {"url": "http://h//,}"}}}, "servers")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{", "not valid JSON"),
        ("[]", "names no server"),
        ('{"mcpServers": {"a": {}}}', 'server "a": it needs'),
        ('{"mcpServers": {"a": {"command": "x", "args": "y"}}}', "a list of strings"),
    ],
)
def test_a_bad_config_is_refused(tmp_path, text, said):
    (file := tmp_path / "c.json").write_text(text)
    with pytest.raises(TripupError, match=said):
        read_servers(file)
