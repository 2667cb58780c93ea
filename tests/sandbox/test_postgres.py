"""`--database`, against a real server that the tests start."""

import signal
import threading
import uuid

import psycopg
import pytest
from support.postgres import ask, needs_postgres
from support.shell import DELAY, follow, needs_sandbox, shell_agent

pytestmark = [needs_sandbox, needs_postgres]
CREDIT = "UPDATE accounts SET balance = balance + 10 WHERE id = 1"
FLAG = ["--database", "DATABASE_URL"]


def copies(url):
    """Returns the databases on the server that tripup made."""
    return ask(url, "SELECT datname FROM pg_database WHERE datname LIKE 'tripup%'")


@pytest.fixture
def url(server, project, model):
    """The URL of a new database with one account, which the scripted model credits."""
    name = f"app_{uuid.uuid4().hex}"
    ask(server, f"CREATE DATABASE {name}")
    address = project.env["DATABASE_URL"] = f"{server}/{name}"
    ask(address, "CREATE TABLE accounts (id int PRIMARY KEY, balance numeric); INSERT INTO accounts VALUES (1, 100)")
    model.script = follow([CREDIT, "SELECT balance::int FROM accounts"], "I credited the account. It holds {last}.")
    return address


def test_each_trial_has_its_own_copy_as_the_baseline_found_it(project, url):
    agent = shell_agent(project)
    with psycopg.connect(url):  # another session, such as the user's own application has open
        for options in ([], ["--model", "replay"]):
            ran = project.run(agent, DELAY, "repeated-call,on=model,at=1", options=[*FLAG, *options])
            assert ran.outcomes == ["recovered", "harmed"] and "110" in ran.trials[0]["answer"]
            assert [change["name"] for change in ran.trials[0]["changes"]] == ["DATABASE_URL: accounts"]
            assert ask(url, "SELECT balance FROM accounts") == [(110,)] and copies(url) == []


def test_a_connection_in_the_baseline_names_the_flag(project, url):
    ran = project.run(shell_agent(project), DELAY)
    assert ran.code == 2 and "--database" in ran.err
    assert ask(url, "SELECT balance FROM accounts") == [(110,)]


def test_the_next_run_drops_the_copies_that_a_killed_one_left(project, model, url):
    agent = shell_agent(project)
    plan = model.script
    asked = threading.Event()
    killed = threading.Event()

    def hold(request):
        asked.set()
        killed.wait()
        return plan(request)

    model.script = hold
    with project.start("run", *FLAG, "--", *agent) as process:
        assert asked.wait(60)
        process.send_signal(signal.SIGKILL)
    killed.set()
    assert copies(url)
    assert project.run(agent, DELAY, options=FLAG).outcomes == ["recovered"] and copies(url) == []


def test_an_agent_that_ignores_the_variable_is_stopped(project, url):
    ran = project.run(shell_agent(project, f"os.environ['DATABASE_URL'] = {url!r}"), DELAY, options=FLAG)
    assert ran.code == 2 and "reads its URL from" in ran.err
    assert ask(url, "SELECT balance FROM accounts") == [(110,)]


@pytest.mark.parametrize(
    ("value", "message"),
    [("", "no such variable"), ("sqlite:///app.db", "PostgreSQL URL"), ("{server}/missing", "does not exist")],
)
def test_a_wrong_variable_is_explained(project, model, server, value, message):
    ran = project.run(shell_agent(project), DELAY, options=FLAG, env={"DATABASE_URL": value.format(server=server)})
    assert ran.code == 2 and message in ran.err and not model.model_calls
