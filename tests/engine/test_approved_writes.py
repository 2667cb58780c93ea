"""A baseline whose writes have changed fails every kind of run, until `tripup accept --baseline`."""

import json
import shutil
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import pytest
from support.agents import script
from support.project import KEY, Project
from support.shell import commit_all, follow, needs_sandbox, shell_agent

from tripup.demo.backend import say
from tripup.errors import TripupError
from tripup.store import approved_writes

PAYS = script("""
    paid = {"amount": int(os.environ.get("AMOUNT", 5)), "note": ask("Apologise."), "by": os.environ["OPENAI_API_KEY"]}
    paid |= {"at": time.strftime("%H:%M"), "password": "hunter2-Xq81"}
    print("I refunded it:", http("POST", "/refunds", paid)["refund_id"])
""")
DELAY = "slow,on=model,seconds=0.01"
MORE = {"AMOUNT": "500"}


@pytest.fixture
def run(project, shop):
    shop.script = lambda request: say("Sorry that parcel 7 came late.")
    agent = project.agent(PAYS)
    return lambda *options, env=None, at=project: at.run(agent, DELAY, options=["--judge", "off", *options], env=env)


def approved_file(project):
    (path,) = project.folder.glob("tripup-recordings/*.approved.json")
    return path


def clone_of(project, shop):
    clone = Project(project.folder.with_name("clone")).use(shop)
    shutil.copytree(project.folder, clone.folder, ignore=shutil.ignore_patterns(".tripup"), dirs_exist_ok=True)
    return clone


def test_a_changed_amount_is_in_every_report_until_it_is_approved(project, shop, run):
    assert run("--build", "main").code == 0
    shop.script = lambda request: say("We regret the delay of 3 days.")
    assert run("--refresh-model", "--build", "main").code == 0

    reports = ["--markdown", "a.md", "--junit", "a.xml", "--html", "a.html"]
    ran = run("--record", "--build", "pr", *reports, env=MORE)
    assert (ran.code, ran.report["gate"]["changed_writes"], ran.failing) == (1, 1, [])
    (failure,) = ElementTree.parse(project.folder / "a.xml").iter("failure")
    diff = project.tripup("diff", "main", "pr")
    texts = [ran.out, failure.text, diff.out, *((project.folder / name).read_text() for name in ("a.md", "a.html"))]
    assert diff.code == 1 and all("amount = 500" in text for text in texts)
    assert project.tripup("publish", "site").code == 0
    published = (project.folder / "site" / "index.html").read_text()
    assert "1 changed write" in published and "amount = 500" not in published

    clone = clone_of(project, shop)
    assert run("--model", "replay", env=MORE, at=clone).code == 1
    assert project.tripup("accept").code == 0 and "500" not in approved_file(project).read_text()
    report = clone.folder.with_name("clone-report.json")
    assert project.tripup("accept", "--baseline", "--report", report, "--reason", "a new policy").code == 0
    stored = approved_file(project).read_text()
    assert '"amount": 500' in stored and "a new policy" in stored and KEY not in stored
    assert '"at": "[varies]"' in stored and "hunter2" not in stored
    assert run("--model", "replay", env=MORE).code == 0


def test_a_write_that_was_never_recorded_is_shown_before_it_is_made(project, shop, run):
    assert run().code == 0
    project.agent(PAYS + 'http("POST", "/mails", {"to": "boss@example.test"})')
    ran = run()
    assert (ran.code, ran.trials, ran.report["gate"]["changed_writes"]) == (1, [], 1)
    assert "boss@example.test" in ran.out and "--record" in ran.err
    assert project.tripup("accept", "--baseline").code == 0
    approved = run()
    assert approved.code == 2 and "--record" in approved.err
    assert all(request.path != "/mails" for request in shop.requests)


def test_an_older_recording_stands_for_the_approved_writes(project, run):
    run("--plan")
    approved_file(project).unlink()
    assert run("--model", "replay").code == 0
    assert run("--model", "replay", env=MORE).code == 1
    assert not list(project.folder.glob("tripup-recordings/*.approved.json"))
    assert run("--record", env=MORE).code == 1
    assert json.loads(approved_file(project).read_text())["baseline"]["writes"][0]["values"]["amount"] == 5


def test_each_model_is_approved_by_itself(project, shop):
    shop.script = lambda request: say("500" if request.model == "rash" else "5")
    agent = project.agent(script("print('I paid', http('POST', '/refunds', {'amount': ask('How much?')})['amount'])"))

    def changed():
        ran = project.run(agent, DELAY, options=["--models", "rash,calm", "--judge", "off"])
        return {writes["model"]: len(writes["changes"]) for writes in ran.report["scenarios"][0]["writes"]}

    assert changed() == {"rash": 1, "calm": 0}
    assert project.tripup("accept", "--baseline").code == 0
    assert changed() == {"rash": 0, "calm": 0}


@needs_sandbox
def test_a_changed_file_fails_in_a_fresh_clone_and_after_recording_anew(project, shop):
    source = """
        http("GET", "/orders/A1")
        open("done.txt", "w").write("A1")
        if os.environ.get("PAID") != "":
            print("A1", os.environ.get("PAID", 5), file=open("paid.txt", "a"))
    """
    agent = project.agent(script(source))

    def changes(at, *options, **env):
        ran = at.run(agent, options=["--plan", *options], env=env)
        return [(one["kind"], one["target"]) for one in ran.report["scenarios"][0]["writes"][0]["changes"]]

    assert changes(project) == []
    clone = clone_of(project, shop)
    assert changes(clone, "--model", "replay", PAID="500") == [("changed", "the file paid.txt")]
    assert changes(clone, "--model", "replay", PAID="") == [("missing", "the file paid.txt")]
    assert changes(project, "--record", PAID="") == [("missing", "the file paid.txt")]


@needs_sandbox
def test_rows_and_commits_count_and_the_models_words_in_them_do_not(project, shop):
    with closing(sqlite3.connect(project.folder / "app.db")) as database:
        database.execute("CREATE TABLE credits (id INTEGER PRIMARY KEY, amount, note)")
    project.write(".gitignore", "app.db\ntripup-recordings\n")
    agent = shell_agent(project)
    commit_all(project.folder)

    def changes(amount, words, commit):
        insert = f"INSERT INTO credits (amount, note) VALUES ({amount}, '{words}')"
        shop.script = follow([insert, f"echo '{words}' > NOTES.md", f"git add -A; {commit} -qm '{words}'"])
        ran = project.run(agent, options=["--plan", "--refresh-model"])
        return [(one["target"], one["now"]) for one in ran.report["scenarios"][0]["writes"][0]["changes"]]

    assert changes(10, "Credited for the late parcel", "git commit") == []
    assert changes(1000, "A gesture after 3 days of delay", "true") == [
        ("the table app.db: credits", "insert.amount = 1000"),
        ("the branch main", ""),
    ]


def test_notices_holds_the_consoles_notes(project, shop):
    project.write("run.sh", " ".join(project.agent(script("http('GET', '/orders/A1')"))))
    for options in (["--plan"], []):
        ran = project.run(["sh", "run.sh"], "slow,seconds=0.01", options=options)
        printed = [line.removeprefix("note").strip() for line in ran.err.splitlines() if line.startswith("note ")]
        assert printed and ran.report["notices"] == printed


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"format": 2, "other": 1}', "Upgrade tripup"),
        ('{\n<<<<<<< HEAD\n"format": 1\n=======\n>>>>>>> pr\n}', "merge conflict"),
        ('{"format": 1, "baselines": {}}', "unknown field `baselines`"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, said):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(TripupError, match=said):
        approved_writes.load(tmp_path / "a.json")


def test_a_file_from_windows_is_read(tmp_path):
    (tmp_path / "a.json").write_bytes(b'\xef\xbb\xbf{"format": 1,\r\n"baseline": {"writes": [{"target": "tool:pay"}]}}')
    assert approved_writes.load(tmp_path / "a.json").for_model("any").writes[0].target == "tool:pay"
