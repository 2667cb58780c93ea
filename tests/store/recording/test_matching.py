import json
from datetime import UTC, datetime

import pytest

from tripup.core.neutral import RawResponse
from tripup.core.reads import created_ids, may_affect, remove_records
from tripup.errors import TripupError
from tripup.store.recording.carry import update_echoed_arguments
from tripup.store.recording.learning import clock_rules, learn
from tripup.store.recording.masks import Masker
from tripup.store.recording.secrets import Secrets
from tripup.store.recording.store import Recording


def masker():
    return Masker(["2026-03-01", "2026-04-09"], ["/home/ann/shop", "/builds/7/shop"])


@pytest.mark.parametrize(
    ("then", "now", "same"),
    [
        ("Today is Sunday, March 1, 2026.", "Today is Thursday, April 9, 2026.", True),
        ("at 2026-03-01T10:00:07Z", "at 2026-04-09T23:59:00Z", True),
        ("No such file: '/home/ann/shop/x'", "No such file: '/builds/7/shop/x'", True),
        ("host='127.0.0.1', port=41001): refused", "host='127.0.0.1', port=5): refused", True),
        ("<Client object at 0x7f3a2c001d90>", "<Client object at 0x7f99aa001d10>", True),
        ("due on 2026-01-15", "due on 2026-01-16", False),
        ("total 149.99", "total 14", False),
    ],
)
def test_what_is_always_left_out(then, now, same):
    assert (masker().mask("model", (then,)).key == masker().mask("model", (now,)).key) is same


@pytest.mark.parametrize(
    "template",
    ["Session id: {} - refund 10", '{{"trace": "at {} or so", "amount": 10}}', "The unix time is {}. Refund 10"],
)
def test_a_learnt_rule_hides_the_noise_and_nothing_else(template):
    masks = masker()
    assert learn(masks, "model", (template.format("17a3"),), (template.format("990c41"),))

    def key(text):
        return masks.mask("model", (text,)).key

    assert key(template.format("5")) == key(template.format("17a3"))
    assert key(template.format("5").replace("10", "11")) != key(template.format("5"))


def test_a_clock_that_a_rehearsal_would_find_unchanged_is_learnt_at_once():
    masks, now = masker(), datetime(2026, 3, 1, 14, 5, tzinfo=UTC)
    assert clock_rules(masks, "model", ("The time now is 14:05. We close at 18:00.",), now)
    later, other = (masks.mask("model", (f"The time now is 9:41. We close at {t}.",)).key for t in ("18:00", "19:00"))
    assert later == masks.mask("model", ("The time now is 14:05. We close at 18:00.",)).key != other


def test_changed_values_are_carried_into_the_reply():
    reply = '{"id": "rf_1", "amount": "149.99", "count": 1, "text": "Refunded $149.99"}'
    carried = json.loads(update_echoed_arguments(reply, {"amount": 149.99, "n": 1}, {"amount": 14.0, "n": 2}))
    assert carried == {"id": "rf_1", "amount": "14.0", "count": 1, "text": "Refunded $14.00"}


def test_the_baselines_records_are_taken_out_by_id():
    ids = created_ids('{"refund_id": "rf_2", "order_id": "A1"}', "http:POST /refunds", {"order_id": "A1"})
    listed = '{"total": 2, "data": [{"refund_id": "rf_1"}, {"refund_id": "rf_2"}]}'
    assert json.loads(remove_records(listed, ids)) == {"total": 1, "data": [{"refund_id": "rf_1"}]}
    assert remove_records('{"status": "refunded by rf_2"}', ids) is None
    write = "http:POST /refunds", {"order_id": "A1001"}
    assert may_affect(write, ("http:GET /orders/A1001", {})) and not may_affect(write, ("http:GET /weather", {}))


@pytest.fixture
def saved(tmp_path):
    recording = Recording(tmp_path / "r.jsonl", "s", tmp_path)
    recording.begin_draft()
    for turn in range(1, 201):
        lines = tuple(f"message {n} " + "x" * 200 for n in range(turn))
        recording.add("model", lines, RawResponse(200, (("set-cookie", "a=b"),), (b"\xff",)), Secrets())
    recording.keep_draft()
    recording.close()
    return recording.path


def loaded(path):
    recording = Recording(path, "s", path.parent)
    recording.load()
    return recording


def test_each_message_is_stored_once(saved):
    assert saved.read_text().count("message 0 ") == 1 and "cookie" not in saved.read_text()
    assert loaded(saved).entries[-1].wire.body == b"\xff"


def test_a_checkout_on_windows_and_a_torn_last_line_are_read(saved):
    saved.write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().replace(b"\n", b"\r\n") + b'{"type":"li')
    assert len(loaded(saved).entries) == 200


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"format":1', '"format":2', "Upgrade tripup"), ('{"type":"link"', "<<<<<<< HEAD", "merge conflict at line 2")],
)
def test_a_newer_or_damaged_recording_is_refused(saved, old, new, message):
    saved.write_text(saved.read_text().replace(old, new, 1))
    with pytest.raises(TripupError, match=message):
        loaded(saved)
