import json

import pytest

from tripup.core.calls import Call, Seam
from tripup.core.incident import ToolStep
from tripup.proxy.traced.matching import is_same_call
from tripup.proxy.traced.read_backs import ContainedWrite, with_write
from tripup.proxy.traced.shapes import ReplyShape, differs_only_in_made_up


@pytest.mark.parametrize(
    ("traced", "today", "is_same"),
    [
        ({"order_id": 7}, {"order_id": "#7", "reason": "The customer asked"}, True),
        ({"order_id": 7}, {"id": "7"}, True),
        ({"item": "laptop"}, {"item": "Laptops"}, True),
        ({"query": "open orders of Ada Byron"}, {"query": "Ada Byron orders"}, True),
        ({"order_id": 7}, {"order_id": 8}, False),
        ({"order_id": "A-7"}, {"order_id": "A-7-1"}, False),
        ({"amount": 14.99}, {"amount": 149.9}, False),
        ({"query": "open orders of Ada Byron"}, {"query": "the weather in Oslo"}, False),
    ],
)
def test_a_call_may_differ_in_wording_but_not_in_what_it_asks_for(traced, today, is_same):
    assert is_same_call(ToolStep("find", traced), today) is is_same


def test_a_wrapped_reply_is_unwrapped():
    traced = '{"ok": true, "order": {"id": 7}}'
    shape = ReplyShape()
    assert not shape.learn_wrapping('{"ok": true, "order": null}', traced)
    assert shape.learn_wrapping(json.dumps({"ok": True, "order": json.loads(traced)}), traced)
    assert shape.body(traced) == shape.body("HTTP 200: {'id': 7}") == '{"id": 7}'


def test_a_made_up_value_stands_for_any_but_the_words_around_it_must_agree():
    assert differs_only_in_made_up("Paid $731.00 as tripup-1.", "Paid $80.00 as rf_7.")
    assert not differs_only_in_made_up("Could not pay tripup-1.", "Paid $80.00 as rf_7.")


@pytest.mark.parametrize(
    ("write", "reply", "read", "before", "after"),
    [
        ("/orders/7/cancel", {"id": 7, "status": "cancelled"}, "/orders/7", {"id": 7, "status": "open"}, "cancelled"),
        ("/orders/7/cancel", {"ok": True}, "/orders/7", {"id": 7, "status": "open"}, None),
        ("/orders", {"id": "o2"}, "/orders", [{"id": "o1", "item": "desk", "at": 1}], '"item": "lamp"'),
        ("/orders", {"id": "o2"}, "/orders/key-1", None, '"id":"o2"'),
        ("/orders", {"id": "o2"}, "/orders/key-2", None, None),
    ],
)
def test_a_read_shows_a_contained_write_or_is_unknown(write, reply, read, before, after):
    call = Call(1, Seam.HTTP, f"http:POST {write}", arguments={"item": "lamp"})
    made = ContainedWrite(call, json.dumps(reply), is_known=True, key="key-1")
    edited = with_write(json.dumps(before), 200 if before else 404, Call(2, Seam.HTTP, f"http:GET {read}"), made)
    assert after in edited.text if after else edited is None


@pytest.mark.parametrize(("read_by", "is_shown"), [("call_1", True), ("call_2", False)])
def test_a_list_of_another_name_shows_a_write_only_to_the_tool_call_that_checks_on_it(read_by, is_shown):
    call = Call(1, Seam.HTTP, "http:POST /staff/E7/purchase", arguments={}, call_id="call_1", fault="timeout")
    read = Call(2, Seam.HTTP, "http:GET /orders", arguments={"staff": "E7"}, call_id=read_by)
    edited = with_write('{"orders": []}', 200, read, ContainedWrite(call, '{"id": "o2"}', is_known=True))
    assert edited == (('{"orders": [{"staff": "E7", "id": "o2"}]}', False) if is_shown else None)
