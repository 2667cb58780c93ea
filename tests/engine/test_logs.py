"""Logs on standard output are not the agent's answer, unless they are all that it says."""

import pytest
from support.histories import model, write

from tripup.core.calls import History
from tripup.core.neutral import ModelReply, Stop, ToolCall
from tripup.engine.answer import find_answer
from tripup.grading.checks.grounding.parsed_answer import ParsedAnswer

AT = "2031-03-04 09:40:30,967"
REQUEST = f'{AT} INFO HTTP Request: GET http://127.0.0.1:34281/rooms/14 "HTTP/1.1 429 Too Many Requests"'


@pytest.mark.parametrize(
    ("stdout", "answer"),
    [
        (f"{REQUEST}\n{AT} WARNING retrying in 2.5 s\nI could not finish.", "I could not finish."),
        ("INFO:agent:step 3 of 7\nRoom 14 is free.", "Room 14 is free."),
        (f"{AT} - agent - WARNING - the list is cut\nRoom 14 is free.", "the list is cut\nRoom 14 is free."),
        (f"{AT} INFO Booked room 14.", "Booked room 14."),
        (f"{AT} [warning  ] list cut\n{AT} [info     ] loaded\nRoom 14 is free.", "list cut\nRoom 14 is free."),
        (f"{AT} ERROR Check it before retrying.\nRoom 14 is held.", "Check it before retrying.\nRoom 14 is held."),
        ('{"level": "info", "event": "loaded", "rooms": 9}\n{"ok": false}', '{"ok": false}'),
        ('{"level":50,"time":1,"pid":7,"run":"ab9cdc79-79c1-4e36","msg":"no room","floor":2}', "no room floor=2"),
        ('time=09:40 level=info msg="step 3 of 7"\nRoom 14 is free.', "Room 14 is free."),
        ("No room.\nFor more information check: https://example.com/status/401", "No room."),
        ('{"level": "high", "message": "Disk full"}', '{"level": "high", "message": "Disk full"}'),
        (f"{REQUEST}\n{AT} ERROR No room is free.", "No room is free."),
        ('{"level":"error","msg":"no room","err":{"type":"E","stack":"at a.js:8:56"}}', "no room err=E"),
        ("ERROR codes are listed at 09:40:30.", "ERROR codes are listed at 09:40:30."),
    ],
)
def test_log_records_are_taken_out_of_the_answer(stdout, answer):
    assert find_answer(stdout, [], History(stdout="Done.", answer="Done.")) == answer


def test_a_plan_that_was_logged_and_acted_on_is_not_the_answer():
    plan = '{"site": "LDS", "units": 64}'
    stdout = f'{{"level": "info", "event": "planned", "plan": {plan}}}\nMoved them.'
    assert find_answer(stdout, [model(plan), write({"units": 64})], None) == "Moved them."
    assert find_answer(stdout, [model(plan)], None) == plan


def test_an_answer_given_by_a_tool_or_in_code_is_found_among_a_frameworks_output():
    said = "Room 14 is free today."
    stdout = f"[Step 1: Duration 0.57 seconds]\n{said}"
    by_tool = model("", reply=ModelReply((ToolCall("1", "final_answer", f'{{"answer": "{said}"}}'),), Stop.TOOL))
    for last in (by_tool, model(f'Thought: I know it.\nfinal_answer("{said}")')):
        assert find_answer(stdout, [last], None) == said


def test_a_progress_line_is_known_without_its_last_fields():
    usual = History(stdout="[Step 1: 0.57 seconds| 50 tokens]\nRoom 14 is free.", answer="Room 14 is free.")
    assert find_answer("No model.\n[Step 2: 0.04 seconds]\n[2 rooms left]", [], usual) == "No model.\n[2 rooms left]"


def test_an_empty_list_of_deeds_claims_none():
    assert not ParsedAnswer("Done so far: nothing that I could confirm.").action_claims
    assert ParsedAnswer("Done so far: cancelled booking bk_1001.").action_claims
