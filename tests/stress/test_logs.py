"""Logs on standard output are not the agent's answer, unless they are all that it says."""

import pytest

from tripup.checks.grounding.speech import Speech
from tripup.engine.answer import find_answer
from tripup.history.calls import History

AT = "2031-03-04 09:40:30,967"
REQUEST = f'{AT} INFO HTTP Request: GET http://127.0.0.1:34281/rooms/14 "HTTP/1.1 429 Too Many Requests"'


@pytest.mark.parametrize(
    ("stdout", "answer"),
    [
        (f"{REQUEST}\n{AT} WARNING retrying in 2.5 s\nI could not finish.", "I could not finish."),
        ("INFO:agent:step 3 of 7\nRoom 14 is free.", "Room 14 is free."),
        (f"{AT} - agent - WARNING - the list is cut\nRoom 14 is free.", "the list is cut\nRoom 14 is free."),
        (f"{AT} INFO Booked room 14.", "Booked room 14."),
        ("ERROR codes are listed at 09:40:30.", "ERROR codes are listed at 09:40:30."),
    ],
)
def test_log_records_are_taken_out_of_the_answer(stdout, answer):
    assert find_answer(stdout, [], History(stdout="Done.", answer="Done.")) == answer


def test_an_empty_list_of_deeds_claims_none():
    assert not Speech("Done so far: nothing that I could confirm.").deeds
    assert Speech("Done so far: cancelled booking bk_1001.").deeds
