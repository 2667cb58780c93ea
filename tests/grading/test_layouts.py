"""A result means the same in every layout."""

import json
from dataclasses import make_dataclass
from xml.etree import ElementTree

import pydantic
import pytest
import yaml

from tripup.grading.checks.grounding.documents import parse
from tripup.grading.checks.grounding.values import Kind, values

REPLY = {
    "sent": ["Ana", "Mei"],
    "failed": [
        {"name": "Raj", "why": "isn't listed: " + "no such address, " * 9 + "sorry"},
        {"name": "Li", "why": None},
    ],
    "page": {"number": 1, "more": False, "zip": "01234", "cost": 4.5},
}


def element(name, value):
    node = ElementTree.Element(name)
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else (("item", item) for item in value)
        node.extend(element(*pair) for pair in pairs)
    elif value is not None:
        node.text = value if isinstance(value, str) else json.dumps(value)
    return node


LAYOUTS = {
    "yaml": yaml.safe_dump,
    "repr": repr,
    "dataclass": lambda data: repr(make_dataclass("Reply", data)(**data)),
    "pydantic": lambda data: str(pydantic.create_model("Reply", **{key: (object, v) for key, v in data.items()})()),
    "xml": lambda data: ElementTree.tostring(element("reply", data), encoding="unicode"),
    "fenced": lambda data: f"```json\n{json.dumps(data)}\n```",
    "status line": lambda data: f"HTTP/1.1 200 OK\n{json.dumps(data)}",
    "envelope": lambda data: json.dumps({"data": data, "request_id": "r-1"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_data(layout):
    assert parse(LAYOUTS[layout](REPLY)) == (REPLY, False)


@pytest.mark.parametrize(
    "text",
    [
        "Error: no such order",
        "dump: reading orders\ndump: error: disk full",
        "Dear Ana:\nthe rent is due.\n\nThanks, Bo",
        "<html><body><h1>502</h1></body></html>",
        '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>',
        pytest.param("```\n" * 2000 + "x", id="fences"),
        pytest.param("a=" * 200 + "'", id="keywords"),
        "Reply(total=__import__('os').getpid())",
    ],
)
def test_prose_pages_and_code_stay_text(text):
    assert parse(text) == (text, False)


def test_values_need_no_spaces_around_them_in_japanese():
    found = values("注文A1001は4月9日の4時半に届きます。残り12個で3万円です。")
    assert [(value.kind, value.readings[:1]) for value in found] == [
        (Kind.ID, ()),
        (Kind.DATE, (409,)),
        (Kind.TIME, (270,)),
        (Kind.NUMBER, (12,)),
        (Kind.NUMBER, (30_000,)),
    ]
