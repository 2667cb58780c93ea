"""Which differences between two baselines need approval, and which do not."""

import json

import msgspec
import pytest
from support.histories import history, model, write

from tripup.core.changes import Change
from tripup.core.writes import WriteSnapshot
from tripup.grading.snapshots.comparison import compare_snapshots
from tripup.grading.snapshots.snapshot import SnapshotRules, answered_writes, writes_of

PAID = {"order": "A1", "amount": 149.99, "to": "ann@example.com"}
SORRY = "Sorry that parcel 7 came late."
REGRET = "We regret the delay of 3 days, dear customer."


def snapshot(*calls, changes=(), volatile=(), day="2026-03-01", sees_files=True):
    run = history(*calls)
    run.changes = list(changes)
    rules = SnapshotRules(str, {"http:POST /refunds": list(volatile)}, (), day)
    made = WriteSnapshot(sees_files=sees_files, writes=writes_of(answered_writes(run, day), run, rules))
    return msgspec.json.decode(msgspec.json.encode(made), type=WriteSnapshot)


def changes(old, new):
    return [(change.kind, change.approved, change.now) for change in compare_snapshots(old, new).changes]


@pytest.mark.parametrize(
    ("edit", "approved", "now"),
    [
        ({"amount": 14999}, "amount = 149.99", "amount = 14999"),
        ({"order": "A2"}, 'order = "A1"', 'order = "A2"'),
        ({"to": "bob@example.com"}, 'to = "ann@example.com"', 'to = "bob@example.com"'),
        ({"cc": "bob@example.com"}, "no cc", 'cc = "bob@example.com"'),
        ({"amount": None}, "amount = 149.99", "no amount"),
    ],
)
def test_a_changed_value_is_named(edit, approved, now):
    assert changes(snapshot(write(PAID)), snapshot(write(PAID | edit))) == [("changed", approved, now)]


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        ({"amount": 14}, {"amount": "14.00"}, False),
        ({"idempotency_key": "a1"}, {"idempotency_key": "b2"}, False),
        ({"tags": ["a", "b"]}, {"tags": ["b", "a"]}, False),
        ({"params": ["ann", "bob"]}, {"params": ["bob", "ann"]}, True),
        ({"text": "We refunded $14 for A1."}, {"text": "You get $14 back for A1."}, False),
        ({"text": "We refunded $14 for A1."}, {"text": "We refunded $1400 for A1."}, True),
        ({"reason": "fraud"}, {"reason": "duplicate"}, True),
        ({"token": "USDC"}, {"token": "ETH"}, True),
        ({"urgent": True}, {"urgent": False}, True),
    ],
)
def test_what_the_code_writes(old, new, is_changed):
    assert bool(changes(snapshot(write(old)), snapshot(write(new)))) is is_changed


@pytest.mark.parametrize(
    ("field", "old", "new", "is_changed"),
    [
        ("note", SORRY, REGRET, False),
        ("guests", "a@x.test, b@x.test, c@x.test", "a@x.test, b@x.test, d@x.test", True),
        ("sql", "UPDATE accounts SET balance = 5", "UPDATE accounts SET balance = 500", True),
        ("sql", f"INSERT INTO notes VALUES (1, '{SORRY}')", f"INSERT INTO notes VALUES (1, '{REGRET}')", False),
    ],
)
def test_what_the_model_writes(field, old, new, is_changed):
    one, other = (snapshot(model(text), write({field: text})) for text in (old, new))
    assert bool(changes(one, other)) is is_changed


def test_added_missing_and_repeated_writes_count_and_their_order_does_not():
    refund, mail = (lambda: write(PAID)), (lambda: write({"to": "ann"}, "/mails"))
    both = snapshot(refund(), mail())
    assert changes(both, snapshot(mail(), refund())) == []
    assert changes(both, snapshot(refund())) == [("missing", '{"to": "ann"}', "")]
    assert changes(both, snapshot(refund(), mail(), mail())) == [("added", "", '{"to": "ann"}')]


def test_a_value_that_differs_in_each_run_is_left_out():
    one, other = (snapshot(write(PAID | {"at": at}), volatile=["at"]) for at in (1, 2))
    assert changes(one, other) == []


@pytest.mark.parametrize(("due", "is_changed"), [("2026-03-31", False), ("2026-04-02", False), ("2026-05-01", True)])
def test_a_date_may_stay_or_move_with_the_day(due, is_changed):
    later = snapshot(write({"due": due}), day="2026-03-03")
    assert bool(changes(snapshot(write({"due": "2026-03-31"})), later)) is is_changed


def test_an_id_that_the_service_gave_out_may_differ_but_must_be_used():
    def onboard(given, used):
        created = write({"name": "ann"}, "/accounts", result=json.dumps({"id": given}))
        return snapshot(created, write({"group": "G-1"}, f"/accounts/{used}/groups"))

    assert changes(onboard("A-1", "A-1"), onboard("A-2", "A-2")) == []
    assert len(changes(onboard("A-1", "A-1"), onboard("A-1", "E-9"))) == 1


def file(name, *added, removed=(), **more):
    return Change("file", name, "changed", list(removed), list(added), **more)


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        (file("paid.txt", "A1 149.99"), file("paid.txt", "A1 14999"), True),
        (file("paid.txt", "A1"), file("paid.txt", "A1", removed=["A0"]), True),
        (file("paid.txt", "A1"), Change("file", "paid.txt", "deleted"), True),
        (file("paid.txt", "2026-03-01 10:00:00 A1"), file("paid.txt", "2026-03-04 11:30:09 A1"), False),
        (file("memory.md", f"- {SORRY}"), file("memory.md", f"- {REGRET}"), False),
        (file("memory.md", SORRY, "paid 14"), file("memory.md", REGRET, "paid 1400"), True),
        (file("paid.csv", f"A1,14,{SORRY}"), file("paid.csv", f"A1,14,{REGRET}"), False),
        (file("paid.csv", f"A1,14,{SORRY}"), file("paid.csv", f"A1,1400,{REGRET}"), True),
        (file("run.txt", "x81"), file("run.txt", "k07", varies=True), False),
    ],
)
def test_files(old, new, is_changed):
    found = changes(snapshot(model(SORRY), changes=[old]), snapshot(model(REGRET), changes=[new]))
    assert bool(found) is is_changed


def rows(before, after):
    return Change(
        "rows",
        "app.db: accounts",
        "changed",
        *([json.dumps(row) for row in side] for side in (before, after)),
        key=["id"],
    )


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        (rows([], [{"id": 1, "sum": 5}]), rows([], [{"id": 9, "sum": 5}]), False),
        (rows([], [{"id": 1, "sum": 5}]), rows([], [{"id": 1, "sum": 500}]), True),
        (rows([{"id": 1, "sum": 9}], [{"id": 1, "sum": 7}]), rows([{"id": 1, "sum": 7}], [{"id": 1, "sum": 5}]), False),
        (rows([{"id": 1, "sum": 9}], [{"id": 1, "sum": 7}]), rows([{"id": 1, "sum": 9}], [{"id": 1, "sum": 5}]), True),
        (rows([{"id": 1, "sum": 9}], []), rows([{"id": 2, "sum": 9}], []), True),
        (Change("commit", "main", "changed", [], ["Fix"]), Change("commit", "main", "changed", [], ["Mend"]), False),
        (Change("commit", "main", "changed", [], ["Fix"]), Change("commit", "prod", "changed", [], ["Fix"]), True),
    ],
)
def test_rows_and_commits(old, new, is_changed):
    assert bool(changes(snapshot(changes=[old]), snapshot(changes=[new]))) is is_changed


def test_a_change_past_the_listed_lines_counts():
    lines = [f"row {number}" for number in range(300)]
    assert changes(snapshot(changes=[file("a", *lines)]), snapshot(changes=[file("a", *lines[:-1], "row 9000")]))


def test_files_are_not_missed_where_they_cannot_be_seen():
    found = compare_snapshots(snapshot(changes=[file("paid.txt", "A1")]), snapshot(sees_files=False))
    assert (found.changes, found.not_compared) == ([], ["paid.txt"])


def test_no_line_of_a_file_of_keys_is_kept():
    made = snapshot(changes=[file(".env", "X=hunter2")])
    assert len(made.writes) == 1 and b"hunter2" not in msgspec.json.encode(made)


def test_a_secret_that_only_one_run_knew_is_no_change():
    assert changes(snapshot(write({"by": "[secret]"})), snapshot(write({"by": "a-placeholder"}))) == []
