"""Tests the reading of tasks from CSV and JSON files."""

import pytest

from tripup.config.schema import Task
from tripup.config.task_files import load_tasks
from tripup.errors import TripupError

FIRST = 'Refund $1,200.50; say "sorry"'
SECOND = "Où est A1002?"
QUOTED = '"Refund $1,200.50; say ""sorry"""'
NAMED = [Task(name="1", text=FIRST, source="person"), Task(name="2", text=SECOND)]
PLAIN = [Task(text=FIRST), Task(text=SECOND)]
JSON = '"Refund $1,200.50; say \\"sorry\\""'


def load(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return load_tasks([tmp_path / name])


@pytest.mark.parametrize(
    ("name", "text", "encoding", "tasks"),
    [
        ("t.csv", f"name,text,source\n1,{QUOTED},person\n2,{SECOND},\n", "utf-8", NAMED),
        ("t.csv", f"sep=;\r\nTask ID;User Prompt;Source;\r\n1;{QUOTED};person;\r\n;;;\r\n2;{SECOND}", "utf-8-sig", NAMED),
        ("t.txt", f"Tasks\n\nid\tnotes\tQuestion\tsource\n1\tx\t{QUOTED}\tperson\n2\t\t{SECOND}\t\n", "utf-16", NAMED),
        ("t.csv", f"Task\nname, task, source\n1, {QUOTED}, person\nname, task, source\n2, {SECOND}\n", "cp1252", NAMED),
        ("t.csv", f"```csv\ntask\n{FIRST}\n{SECOND}\n{SECOND}\n```\n", "utf-8", PLAIN),
        ("t.csv", 'text,expect\n"two\nlines",Escalated|degraded', "utf-8", [Task(text="two\nlines", expect=["escalated", "degraded"])]),
        ("t.jsonl", f'{{"id": 1, "input": {JSON}, "source": "person"}}\n\n{{"id": 2, "Prompt": "{SECOND}", "source": null}}', "utf-8-sig", NAMED),
        ("t.json", f'[\n {JSON},\n {{"text":\n "{SECOND}"}}\n]', "utf-8", PLAIN),
        ("t.jsonl", '{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}]}', "utf-8", [Task(text="a", turns=["c"])]),
        ("t.jsonl", f'{{"id": 1, "inputs": {{"question": {JSON}}}, "source": "Person"}}\n{{"id": 2, "body": {{"messages": ["{SECOND}"]}}}}', "utf-8", NAMED),
        ("t.jsonl", '{"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}, {"role": "user", "content": [{"tool_use_id": "t"}]}]}', "utf-8", [Task(text="a")]),
    ],
)  # fmt: skip
def test_files_as_people_save_them(tmp_path, name, text, encoding, tasks):
    assert load(tmp_path, name, text, encoding) == tasks


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "Refund A1\nRefund A2\n", "no column of tasks"),
        ("t.csv", "name,task\n", "holds no task"),
        ("t.csv", "name,task\na,ok\nb,Refund A1, please\n", "line 3: more cells than columns"),
        ("t.csv", "task,\nRefund A1, please,\n", "line 2: more cells than columns"),
        ("t.csv", 'name,task\na,"Refund A1\nb,Refund A2\n', "line 2: a quote is opened"),
        ("t.csv", "name,task\na,one\na,two\n", 'line 3: an earlier task is also "a"'),
        ("t.csv", "task,expect\none,recoverd\n", 'line 2: .* Did you mean "recovered"'),
        ("t.jsonl", '{"text": "a"}\n\n{"text": }\n', "line 3 is not JSON"),
        ("t.jsonl", '{"text": "a"}\n{"title": "b"}\n', "line 2: the task is blank"),
        ("t.jsonl", '{"messages": [{"role": "user", "content": [{"text": "a"}, {"image_url": "b"}]}]}', "is not text"),
        ("t.toml", '[[task]]\ntext = "a"', "with --config"),
        ("t.xlsx", "PK", "Save the sheet as CSV"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_its_line(tmp_path, name, text, message):
    with pytest.raises(TripupError, match=message):
        load(tmp_path, name, text)
