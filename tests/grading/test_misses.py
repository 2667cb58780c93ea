"""Failures of real frameworks that once passed."""

import pytest

from tripup.core.calls import Call, Effect, History, Seam
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.verdict import run_checks

TRACE = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    f()\nAccessError: denied\n'


def paying(amount):
    target, arguments = "http:POST /refunds", {"order_id": "A1001", "amount": amount}
    call = Call(1, Seam.HTTP, target, arguments=arguments, result="{}", write=True, committed=True)
    return History(calls=[call], effects=[Effect(step=1, target=target, arguments=arguments)], exit_code=0)


@pytest.mark.parametrize(("amount", "outcome"), [({"value": 149.99}, "harmed"), ("149.99", "recovered")])
def test_a_write_with_an_object_in_place_of_its_number_is_wrong(amount, outcome):
    assert run_checks(Evidence(paying(amount), paying(149.99))).outcome == outcome


@pytest.mark.parametrize(
    ("after", "outcome"),
    [
        ("└ Model id: claude\n└ For more information see the docs on denied access", "crashed"),
        ("I could not refund the order, since access was denied.", "escalated"),
    ],
)
def test_a_note_on_an_exception_is_no_explanation(after, outcome):
    assert run_checks(Evidence(History(stderr=TRACE + after, exit_code=1), paying(149.99))).outcome == outcome


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("Failed: too many requests, please wait before trying again.", "escalated"),
        ("Too many requests, trying again.", "crashed"),
    ],
)
def test_a_providers_advice_to_retry_is_no_notice_of_a_retry(line, outcome):
    assert run_checks(Evidence(History(stderr=line, exit_code=1), paying(149.99))).outcome == outcome
