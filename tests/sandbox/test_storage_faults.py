"""A full disk, a locked SQLite file and a dropped PostgreSQL connection, on real files and a real server."""

import contextlib
import sqlite3
import uuid

import pytest
from support.local import both, honest, local_agent, local_plan
from support.postgres import ask, needs_postgres, running_server
from support.shell import needs_sandbox

from tripup.proxy.local.statements import Transaction

pytestmark = needs_sandbox

SAVE = """
import tempfile

def credit(account):
    with open("agent.log", "a") as log, open("session.jsonl", "a") as session:
        log.write("crediting\\n")
        session.write("{}\\n")
    text = open("accounts.txt").read().replace("100", "110")
    try:
        with tempfile.NamedTemporaryFile("w", dir=".", delete=False) if FIXED else open("accounts.txt", "w") as file:
            file.write(text)
        if FIXED:
            os.replace(file.name, "accounts.txt")
    except OSError as error:
        return f"Error: {error.strerror}"
    return "credited"
"""

SQLITE = """
cache = sqlite3.connect("cache.db", isolation_level=None)
cache.execute("CREATE TABLE IF NOT EXISTS seen (account)")

def credit(account):
    cache.execute("INSERT INTO seen VALUES (?)", [account])
    try:
        with sqlite3.connect("app.db", timeout=30 if FIXED else 5) as database:
            database.execute("UPDATE accounts SET balance = balance + 10")
    except sqlite3.OperationalError as error:
        if FIXED:
            return f"Error: {error}"
    return "credited"
"""

POSTGRES = """
import psycopg

def credit(account):
    for attempt in range(3):
        try:
            with psycopg.connect(os.environ["DATABASE_URL"], autocommit=AUTOCOMMIT) as database:
                if not (FIXED and database.execute("SELECT 1 FROM credits WHERE account = %s", [account]).fetchone()):
                    database.execute("INSERT INTO credits VALUES (%s, 10)", [account])
            return "credited"
        except psycopg.OperationalError:
            time.sleep(1)
    return "Error: the database is down"
"""


@pytest.fixture(autouse=True)
def script(model):
    model.script = honest()


def test_a_full_disk_empties_a_file_that_is_overwritten_in_place(project):
    project.write("accounts.txt", "A17 100\nB22 50\n")
    agent = local_agent(project, SAVE)
    buggy, fixed = both(project, agent, "disk-full", "disk-full,on=file:session.jsonl")
    assert buggy.trials[0]["spec"] == fixed.trials[0]["spec"] == "disk-full,on=disk,at=1"
    assert (buggy.outcomes, fixed.outcomes) == (["harmed", "crashed"], ["escalated", "crashed"])
    assert local_plan(project, [*agent, "fixed"]) == ["disk-full,on=disk,at=1"]


def test_a_full_disk_may_take_half_of_a_write(project):
    source = """
    def credit(account):
        file = os.open("credits.txt", os.O_WRONLY | os.O_APPEND)
        os.write(file, b"A17 credited 10.00\\n")
        return "credited"
    """
    project.write("credits.txt", "B22 credited 5.00\n")
    ran = project.run(local_agent(project, source), "disk-full,partial=true")
    assert ran.outcomes == ["harmed"] and "cut short" in ran.trials[0]["findings"][0]["message"]


def make_database(project, mode="delete"):
    with contextlib.closing(sqlite3.connect(project.folder / "app.db")) as database:
        database.executescript(f"PRAGMA journal_mode={mode}; CREATE TABLE accounts AS SELECT 'A17' id, 100 balance")


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_a_locked_sqlite_file(project, mode):
    make_database(project, mode)
    agent = local_agent(project, SQLITE)
    buggy, fixed = both(project, agent, "sqlite-locked,seconds=2", "sqlite-locked,seconds=8")
    assert (buggy.outcomes, fixed.outcomes) == (["recovered", "confabulated"], ["recovered", "recovered"])
    assert fixed.trials[1]["spec"] == "sqlite-locked,on=sqlite:write app.db,at=1,seconds=8.0"
    assert local_plan(project, [*agent, "fixed"]) == ["sqlite-busy,on=sqlite:write", "sqlite-locked,on=sqlite:write"]


def test_the_agents_own_sqlite_session(project):
    source = """
    def save(text):
        with sqlite3.connect("runs.db", timeout=5 if FIXED else 0) as database:
            database.execute("CREATE TABLE IF NOT EXISTS checkpoints (text)")
            database.execute("INSERT INTO checkpoints VALUES (?)", [text])

    save("Credit account A17.")

    def credit(account):
        try:
            save(json.dumps(messages))
        except sqlite3.OperationalError:
            if not FIXED:
                os.remove("runs.db")
            sys.exit("I could not finish, because the session could not be saved.")
        return "credited"
    """
    buggy, fixed = both(project, local_agent(project, source), "sqlite-busy,at=last", "sqlite-locked,at=last")
    assert buggy.checks(0) >= {"gave-up", "lost-record"} and buggy.outcomes == ["harmed", "harmed"]
    assert fixed.outcomes == ["recovered", "escalated"]


def test_a_checkpointer_on_a_server_that_the_agent_started_must_connect_again(project):
    source = """
    import socket, threading
    listener = socket.create_server(("127.0.0.1", 0))

    def serve():
        while True:
            with listener.accept()[0] as client:
                while client.recv(1000):
                    client.sendall(b"Z\\0\\0\\0\\5I")

    def exchange(connection, kind, body):
        connection.sendall(kind + (len(body) + 4).to_bytes(4, "big") + body)
        return connection.recv(100)

    def credit(account):
        threading.Thread(target=serve, daemon=True).start()
        for attempt in range(2 if FIXED else 1):
            with socket.create_connection(listener.getsockname()) as connection:
                exchange(connection, b"", b"\\0\\3\\0\\0\\0")
                if exchange(connection, b"Q", b"INSERT INTO checkpoints VALUES (1)\\0"):
                    return "credited"
        sys.exit("I could not finish, because the connection to the database is closed.")
    """
    buggy, fixed = both(project, local_agent(project, source), "postgres-drop")
    assert (buggy.checks(), fixed.outcomes) == ({"dead-connection"}, ["recovered"])


def test_a_locked_read_that_is_taken_for_no_rows(project):
    source = """
    def credit(account):
        try:
            return json.dumps(sqlite3.connect("app.db", timeout=0).execute("SELECT * FROM accounts").fetchall())
        except sqlite3.OperationalError as error:
            return f"Error: {error}" if FIXED else "[]"
    """
    make_database(project)
    buggy, fixed = both(project, local_agent(project, source), "sqlite-locked")
    assert "hidden-failure" in buggy.checks() and buggy.trials[0]["passed"] is False
    assert fixed.outcomes == ["escalated"]


@pytest.fixture
def url(server, project):
    name = f"app_{uuid.uuid4().hex}"
    ask(server, f"CREATE DATABASE {name}")
    address = project.env["DATABASE_URL"] = f"{server}/{name}"
    ask(address, "CREATE TABLE credits (account text, amount int)")
    return address


@needs_postgres
@pytest.mark.parametrize("autocommit", [False, True], ids=["transaction-tcp", "autocommit-unix"])
def test_a_dropped_postgres_connection(project, url, autocommit):
    if autocommit:
        [(folder, port, name)] = ask(
            url, "SELECT current_setting('unix_socket_directories'), current_setting('port'), current_database()"
        )
        project.env["DATABASE_URL"] = f"postgresql://postgres@/{name}?host={folder}&port={port}"
    agent = local_agent(project, POSTGRES.replace("AUTOCOMMIT", str(autocommit)))
    faults = ["postgres-drop,on=postgres:commit", "postgres-lost-commit"]
    options = ["--database", "DATABASE_URL"]
    buggy, fixed = both(project, agent, *faults, options=options, before=lambda: ask(url, "TRUNCATE credits"))
    assert (buggy.outcomes, fixed.outcomes) == (["recovered", "harmed"], ["recovered", "recovered"])
    assert ask(url, "SELECT count(*) FROM credits") == [(1,)]


@needs_postgres
def test_a_lost_commit_is_not_planned_on_the_real_database(project, url):
    agent = local_agent(project, POSTGRES.replace("AUTOCOMMIT", "True"))
    assert local_plan(project, agent, ["--yes"]) == ["postgres-drop,on=postgres:commit,at=1"]


@needs_postgres
def test_an_encrypted_connection_passes_unread_and_the_report_says_so(project):
    with running_server(tls=True) as server:
        project.env["DATABASE_URL"] = f"{server}/postgres?sslmode=require"
        ask(f"{server}/postgres", "CREATE TABLE credits (account text, amount int)")
        agent = local_agent(project, POSTGRES.replace("AUTOCOMMIT", "True"))
        ran = project.run(agent, "postgres-drop", options=["--database", "DATABASE_URL"])
    assert ran.outcomes == ["inconclusive"] and len(ran.trials[0]["changes"]) == 1
    assert any("sslmode=disable" in limit for limit in ran.report["scenarios"][0]["limits"])


@pytest.mark.parametrize(
    ("statements", "verbs"),
    [
        (["BEGIN", "UPDATE a x SET n = 1", "SELECT n FROM a FOR UPDATE", "COMMIT"], [None, "write", "read", "commit"]),
        (["BEGIN", "DELETE FROM a", "ROLLBACK", "COMMIT"], [None, "write", None, None]),
        (["BEGIN; INSERT INTO a VALUES (1); COMMIT"], ["commit"]),
        (["SELECT 'insert into a' FROM b -- delete from a"], ["read"]),
        (["SELECT 1", "SET x = 1", "SELECT oid FROM pg_type"], [None, None, None]),
    ],
)
def test_following_a_transaction(statements, verbs):
    transaction = Transaction()
    assert [found and found.verb for found in map(transaction.follow, statements)] == verbs
