"""The sandbox's pure parts."""

import ssl
from pathlib import Path

import pytest

from tripup.core.statements import graphql_effect, sql_effect
from tripup.proxy import sniffing
from tripup.sandbox import mounts
from tripup.sandbox.places import Places

PLACES = Places(Path("/tmp/case/project"), Path("/tmp/case/home"), [Path("/tmp/case/tmp"), Path("/tmp")])


@pytest.mark.parametrize(
    ("text", "effect"),
    [
        ("SELECT * FROM orders WHERE note = 'please delete me'", "reads"),
        ("select replace(name, 'a', 'b') from users", "reads"),
        ("WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone", "writes"),
        ("SELECT 1; DROP TABLE orders", "writes"),
        ("SELECT * INTO copy FROM orders", "writes"),
        ("-- credit\nUPDATE accounts SET balance = 1", "writes"),
        ("update the customer about the delay, please", None),
    ],
)
def test_sql_is_parsed(text, effect):
    assert sql_effect(text) == effect


@pytest.mark.parametrize(
    ("text", "effect"),
    [
        ('{ search(text: "mutation { x }") { id } }', "reads"),
        ("fragment F on Order { id } mutation { refund(id: 1) { ...F } }", "writes"),
        ('{"not": "graphql"}', None),
    ],
)
def test_graphql_is_parsed(text, effect):
    assert graphql_effect(text) == effect


@pytest.mark.parametrize("name", ["agent.log", ".aider.chat.history.md", "logs/run.txt", "a/__pycache__/b.pyc"])
def test_housekeeping_is_not_the_job(name):
    assert PLACES.is_housekeeping(PLACES.path(name))


@pytest.mark.parametrize("name", ["CHANGELOG.md", "HISTORY.md", "src/cache.py", "catalog.json", "../ledger.txt"])
def test_files_with_like_names_are_the_job(name):
    path = PLACES.path(name)
    assert (
        not PLACES.is_housekeeping(path)
        and not PLACES.is_temporary_or_hidden(path, existed=False)
        and PLACES.name(path) == name
    )


@pytest.mark.parametrize("path", ["/tmp/case/tmp/x", "/tmp/x", "/tmp/case/home/.tool/x", "/tmp/case/project/.new"])
def test_temporary_and_hidden_places_are_aside(path):
    assert PLACES.is_temporary_or_hidden(path, existed=False)


def test_a_folder_with_a_mount_below_it_is_covered_in_parts(tmp_path, monkeypatch):
    for name in ("project", "cloud", "documents"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(mounts, "mount_points", lambda: {tmp_path / "cloud"})
    assert mounts.overlay_roots([tmp_path / "project", tmp_path]) == [tmp_path / "documents", tmp_path / "project"]


def test_a_real_client_hello_is_read():
    context = ssl.create_default_context()
    sent = ssl.MemoryBIO()
    context.set_alpn_protocols(["h2", "http/1.1"])
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="shop.example").do_handshake()
    hello = sent.read()
    assert sniffing.read_hello(hello) == sniffing.Hello("shop.example", [b"h2", b"http/1.1"])
    assert all(sniffing.read_hello(hello[:size]).server_name in "shop.example" for size in range(len(hello)))


@pytest.mark.parametrize(
    ("first", "is_http"),
    [(b"GET / HTTP/1.1\r\n", True), (b"PRI * HTTP/2.0\r\n", False), (b"GET /key\r\n", False), (b"*1\r\n$4\r\n", False)],
)
def test_http_is_told_from_what_looks_like_it(first, is_http):
    assert sniffing.is_http(first) == is_http
