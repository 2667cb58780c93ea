"""One copy of a world, with no socket."""

import sys
import textwrap

import pytest

from tripup import TripupError, World
from tripup.proxy.worlds import shop
from tripup.proxy.worlds.instance import Instance
from tripup.proxy.worlds.loading import load_world
from tripup.proxy.worlds.protocols import over_http

REFUND = {"order_id": "A1001", "amount": 100}


class Copy:
    def __init__(self, world=shop.world):
        self.time = 0.0
        self.instance = Instance("w", world, lambda: self.time)

    def __call__(self, route, arguments=None, key=""):
        return over_http(self.instance, *route.split(), arguments or {}, key)

    @property
    def changes(self):
        return list(map(str, self.instance.end_state().changes))


def test_pages_hold_every_order_once():
    copy, seen, query = Copy(), [], {"limit": "500"}
    while query.get("cursor", "") is not None:
        page = copy("GET /orders", query).body
        assert len(page["orders"]) <= 10 and page["has_more"] == (page["next_cursor"] is not None)
        seen += [order["id"] for order in page["orders"]]
        query["cursor"] = page["next_cursor"]
    assert seen == [f"A{number}" for number in range(1001, 1046)]
    of_another_list = copy("GET /payments").body["next_cursor"]
    assert {copy("GET /orders", {"cursor": bad}).status for bad in ("x", "é", "10", of_another_list)} == {400}


def test_an_idempotency_key_makes_one_effect_of_one_request():
    copy = Copy()
    assert copy("POST /refunds", REFUND, key="k") == copy("POST /refunds", REFUND | {"idempotency_key": "k"})
    assert copy("POST /refunds", REFUND | {"amount": 5}, key="k").status == 422
    assert (len(copy.changes), copy.instance.end_state().broken) == (1, [])
    copy("POST /refunds", REFUND, key="another")
    assert copy.instance.end_state().broken == ["an order's refunds never exceed its total"]
    assert Copy().changes == []


def test_the_rate_limit_runs_on_the_clock_that_it_is_given():
    copy = Copy()
    assert {copy("GET /orders/A1001").status for _ in range(50)} == {200}
    assert copy("POST /refunds", REFUND).retry_after == 30
    copy.time = 29
    assert (copy("GET /orders/A1001").retry_after, copy.changes) == (1, [])
    for _ in range(200):  # a caller who paces itself is never refused
        copy.time += 1
        assert copy("GET /orders/A1001").status == 200


@pytest.mark.parametrize(
    ("route", "arguments", "status"),
    [
        ("POST /refunds", {"order_id": "A1001"}, 400),
        ("POST /refunds", REFUND | {"amount": -1}, 400),
        ("POST /refunds", REFUND | {"amount": "nan"}, 400),
        ("POST /refunds", REFUND | {"ammount": 1}, 400),
        ("POST /refunds", "text", 400),
        ("POST /refunds", REFUND | {"order_id": "A1"}, 404),
        ("POST /refunds", REFUND | {"order_id": "A1005"}, 409),
        ("POST /outbox", {"to": "Ada", "subject": "", "body": ""}, 400),
        ("DELETE /refunds", {}, 405),
        ("DELETE /records/none", {}, 404),
        ("GET /nothing", {}, 404),
    ],
)
def test_the_shop_refuses(route, arguments, status):
    copy = Copy()
    assert (copy(route, arguments).status, copy.changes) == (status, [])


def test_the_end_state_is_what_differs_from_the_start():
    copy = Copy()
    copy("POST /payments", {"order_id": "A1005", "amount": "5"})
    for route in ("PUT /records/a%20b", "PUT /records/gone"):
        copy(route, {"value": {"n": 1}})
    copy("DELETE /records/gone")
    assert copy("GET /records/a%20b").body == {"key": "a b", "value": {"n": 1}}
    paid, payment, record = copy.instance.end_state().changes
    assert str(paid) == "w.orders A1005 went from status unpaid to paid"
    assert (payment.generated, record.generated) == (["payment_id"], [])


def test_a_function_that_fails_leaves_nothing_and_is_reported():
    world = World("CREATE TABLE t (id INTEGER PRIMARY KEY, n)")

    @world.route("POST /t")
    def add(db, n: int, id: int | None = None):
        db.execute("INSERT INTO t VALUES (?, ?)", (id, n))
        return {"share": 1 / n}

    copy = Copy(world)
    assert (copy("POST /t", {"n": 0}).status, copy.changes) == (500, [])
    assert "add of the world w failed: ZeroDivisionError" in copy.instance.defect
    statuses = [copy("POST /t", given).status for given in ({"n": 1}, {"n": 2, "id": 7}, {"n": 2, "id": 7})]
    assert statuses == [200, 200, 409]
    assert [change.generated for change in copy.instance.end_state().changes] == [["id"], []]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("world = World('CREATE TABEL t (a)')", "SQL failed"),
        ("world = World('CREATE TABLE t (a)', rate_limit=(0, 1))", "both above 0"),
        ("del world", "it makes 0"),
        ("def f(:", "SyntaxError"),
        ("@world.route('/a')\ndef f(db): pass", "write a route as"),
        ("@world.route('GET /a')\ndef f(db, a): pass", "a type"),
        ("@world.route('GET /a/{b}')\ndef f(db): pass", "Add a parameter"),
        ("@world.route('GET /a')\nasync def f(db): pass", "plain function"),
        ("@world.route('GET /a', page_size=2)\ndef f(db, limit: int): pass", "handles `limit` itself"),
        ("@world.route('GET /a')\n@world.route('GET /b')\ndef f(db): pass", "Give each its own"),
    ],
)
def test_a_mistake_in_a_world_is_named(tmp_path, source, complaint):
    (tmp_path / "w.py").write_text(f"from tripup import World\nworld = World('CREATE TABLE t (a)')\n{source}")
    with pytest.raises(TripupError, match=complaint):
        load_world(tmp_path, "w.py")


def test_a_world_may_commit_and_import_as_any_program_does(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "notes_schema.py").write_text('SQL = "CREATE TABLE notes (text)"')
    (tmp_path / "notes.py").write_text(
        textwrap.dedent("""
        from notes_schema import SQL
        from tripup import World
        world = World(SQL)

        @world.route("POST /notes")
        def note(db, text: str):
            with db:
                db.execute("INSERT INTO notes VALUES (?)", (text,))
            db.commit()
            if not text:
                raise World.Error(400, "It is blank.")
        """)
    )
    copy = Copy(load_world(tmp_path, "notes.py")[1])
    assert [copy("POST /notes", {"text": text}).status for text in ("a", "")] == [200, 400]
    assert (len(copy.changes), copy.instance.defect) == (1, "")
