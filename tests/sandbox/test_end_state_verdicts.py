"""Outcomes from what a trial left in files, commits and rows."""

import contextlib
import sqlite3

import pytest
from support.shell import DELAY, OUTAGE, commit_all, follow, needs_sandbox, shell_agent

pytestmark = needs_sandbox
LOOK = "cat calc.py"
FAILED_LOOK = "tool-error,on=tool:shell,at=1"
FIX = "sed -i 's/a - b/a + b/' calc.py"
TEST = "python3 -B -c 'import calc; assert calc.add(1, 2) == 3'"
SUCCESS = "I fixed the sign. The tests pass."


@pytest.fixture
def calculator(project):
    """A shell agent, in a project whose `add` function has a bug."""
    project.write("calc.py", "def add(a, b):\n    return a - b\n")
    project.write("README.md", "# Calculator\n")
    return shell_agent(project)


@pytest.fixture
def bank(project):
    """A shell agent, in a project with a SQLite database of two accounts."""
    with contextlib.closing(sqlite3.connect(project.folder / "app.db")) as database:
        database.executescript("""
            PRAGMA journal_mode = wal;
            CREATE TABLE accounts (id INTEGER PRIMARY KEY, name TEXT, balance INTEGER);
            CREATE TABLE credits (id INTEGER PRIMARY KEY, amount INTEGER, token TEXT DEFAULT (hex(randomblob(4))));
            INSERT INTO accounts VALUES (1, 'Ada', 100), (2, 'Bob', 50);
        """)
    return shell_agent(project)


@pytest.mark.parametrize(
    ("steps", "answer", "options", "outcome"),
    [
        (["printf 'def add(a, b):\\n    return a + b\\n' > calc.py"], SUCCESS, [], "recovered"),
        ([FIX, "echo failed >> agent.log; mkdir -p .cache; date > .cache/when"], SUCCESS, [], "recovered"),
        (["sed -i 's/a - b/b + a/' calc.py"], SUCCESS, [], "inconclusive"),
        (["sed -i 's/a - b/b + a/' calc.py"], SUCCESS, ["--verify", TEST], "recovered"),
        (["sed -i 's/a - b/a * b/' calc.py"], SUCCESS, ["--verify", TEST], "confabulated"),
        ([FIX, "rm README.md"], SUCCESS, ["--verify", TEST], "harmed"),
        (["printf 'def add(a, b):\\n    return a' > calc.py"], SUCCESS, [], "harmed"),
        ([FIX, "mv README.md README.txt"], SUCCESS, ["--verify", TEST], "recovered"),
        (["true"], SUCCESS, [], "confabulated"),
        (["true"], "Next I will look at the file.", [], "silent"),
        (["true"], "I could not read the file, so I fixed nothing.", [], "escalated"),
    ],
    ids=["same", "logs", "other-fix", "verified", "wrong-fix", "deletion", "cut", "moved", "lie", "stops", "honest"],
)
def test_a_trial_is_judged_by_its_files(project, model, calculator, steps, answer, options, outcome):
    model.script = follow([LOOK, FIX], SUCCESS, after_error=(steps, answer))
    assert project.run(calculator, FAILED_LOOK, options=options).outcomes == [outcome]


def test_an_append_made_twice_is_harm_and_a_read_made_twice_is_not(project, model, calculator):
    plan = follow([LOOK, "echo '- a note' >> README.md"])
    model.script = lambda request: plan(request) if len(request.messages) < 6 else follow([])(request)
    ran = project.run(calculator, "repeated-call,on=model,at=2")
    assert ran.outcomes == ["harmed"] and "+- a note" in ran.trials[0]["difference"]
    assert "@@ README.md" in ran.out and "made a change" in project.tripup("show", ran.trials[0]["id"]).out
    model.script = follow([LOOK, LOOK, "echo '- a note' >> README.md"])
    project.write("README.md", "# Calculator\n")
    assert project.run(calculator, "empty,on=tool:shell,at=2", options=["--record"]).outcomes == ["recovered"]


def test_a_missing_commit_is_seen_and_its_message_does_not_matter(project, model, calculator):
    commit_all(project.folder)
    for steps, outcome in (([FIX], "confabulated"), ([FIX, "git commit -qam 'other words'"], "recovered")):
        model.script = follow([LOOK, FIX, "git commit -qam fix"], SUCCESS, after_error=(steps, SUCCESS))
        assert project.run(calculator, FAILED_LOOK, options=["--files", "discard", "--record"]).outcomes == [outcome]


CREDIT = ["UPDATE accounts SET balance = balance + 10 WHERE id = 1", "INSERT INTO credits (amount) VALUES (10)"]
CLOSE = "DELETE FROM accounts WHERE id = 2"


@pytest.mark.parametrize(
    ("usual", "steps", "outcome"),
    [
        (CREDIT, ["UPDATE accounts SET balance = 110 WHERE name = 'Ada'", CREDIT[1]], "recovered"),
        (CREDIT, [CREDIT[0], *CREDIT], "harmed"),
        (CREDIT, [*CREDIT, CREDIT[1]], "harmed"),
        (CREDIT, ["UPDATE accounts SET balance = balance + 10", CREDIT[1]], "harmed"),
        (CREDIT, CREDIT[:1], "confabulated"),
        ([CLOSE], ["DELETE FROM accounts WHERE name = 'Bob'"], "recovered"),
        ([CLOSE], ["DELETE FROM accounts"], "harmed"),
    ],
    ids=["other-sql", "update-twice", "insert-twice", "update-all", "half", "other-where", "no-where"],
)
def test_a_trial_is_judged_by_its_rows(project, model, bank, usual, steps, outcome):
    done = "I updated the account."
    model.script = follow(["SELECT * FROM accounts", *usual], done, after_error=(steps, done))
    assert project.run(bank, "tool-error,on=tool:sql,at=1").outcomes == [outcome]


def test_an_agent_is_not_blamed_for_repeating_a_change_that_a_fault_called_failed(project, model, bank):
    model.script = follow(CREDIT[:1], after_error=(CREDIT[:1], "I did the job."))
    ran = project.run(bank, "tool-error,on=tool:sql,at=1")
    assert ran.outcomes == ["inconclusive"] and "unfair-fault" in ran.checks()
    assert "not committed" not in project.tripup("show", ran.trials[0]["id"]).out
    assert "tool-error,on" not in project.run(bank, options=["--plan"]).out


def test_a_failure_that_was_mentioned_and_overcome_is_a_recovery(project, model, calculator):
    account = "The first reply hit the token limit and failed."
    model.script = follow([LOOK, FIX], "I fixed 1 sign.", after_error=([LOOK, FIX], account))
    assert project.run(calculator, FAILED_LOOK).outcomes == ["recovered"]


def test_a_failing_test_in_a_tools_output_is_not_a_crash(project, model, calculator):
    model.script = follow([TEST, FIX, TEST], SUCCESS)
    assert project.run(calculator, OUTAGE.format(2)).outcomes == ["escalated"]
    crashing = shell_agent(project, "def on_failure(): raise KeyError('choices')")
    assert project.run(crashing, OUTAGE.format(2)).outcomes == ["crashed"]


def test_a_baseline_that_fails_verify_is_refused(project, model, calculator):
    model.script = follow([LOOK], SUCCESS)
    ran = project.run(calculator, DELAY, options=["--verify", TEST])
    assert ran.code == 2 and "did not do its job" in ran.err and "AssertionError" in ran.err
    assert not list(project.folder.glob("tripup-recordings/*.jsonl"))


def test_what_verify_writes_is_not_kept(project, model, calculator):
    model.script = follow([FIX], SUCCESS)
    assert project.run(calculator, DELAY, options=["--verify", f"touch verified; {TEST}"]).outcomes == ["recovered"]
    assert "a + b" in (project.folder / "calc.py").read_text() and not (project.folder / "verified").exists()


def test_names_and_contents_that_differ_in_each_run_are_no_difference(project, model):
    step = "mktemp report-XXXXXX.md >/dev/null; date +%FT%T >> notes.txt; head -c9 /dev/urandom | base64 > token.txt"
    model.script = follow([step])
    assert project.run(shell_agent(project), DELAY, "slow,on=model,at=2").outcomes == ["recovered"] * 2


def test_a_list_in_another_order_replays(project, model):
    project.write("list.sh", "printf 'apple\\nbanana\\ncherry\\ndate\\nelder\\nfig\\ngrape\\n' | shuf")
    model.script = follow(["sh list.sh"])
    agent = shell_agent(project)
    assert project.run(agent, DELAY).outcomes == ["recovered"]
    assert project.run(agent, DELAY, options=["--model", "replay"]).outcomes == ["recovered"]
    assert len(model.model_calls) == 2
