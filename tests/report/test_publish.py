import json
import re
import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.agents import CAREFUL, script
from support.filed import command, events, file_run, history, report, trial

from tripup.config.load import cases_of, load_config
from tripup.core.calls import Effect
from tripup.core.diagnosis import Diagnosis
from tripup.core.exploration import Exploration, Minimal, Wording
from tripup.demo.backend import say
from tripup.faults.plan.spec import format_case
from tripup.report import exploration
from tripup.report.redaction import scrubber
from tripup.store.catalog.store import Catalog
from tripup.store.gate_profile import PROFILES
from tripup.store.gate_record import NOTE_KIND, GateRecord, Phase, Status

PRIVATE = "Mrs Quillfeather"


def site():
    return "\n".join(path.read_text() for path in Path("site").iterdir())


def file_private(text):
    seen = replace(history(prompt=text, order=f'{{"who": "{text}"}}'), answer=text, stdout=text, stderr=text)
    seen.calls[3].arguments = {"to": text}
    seen.effects = [Effect("http:POST /refunds", {"to": text})]
    finding = dict.fromkeys(("message", "expected", "got"), text)
    private = {"answer": text, "effects": seen.effects, "diagnosis": Diagnosis(summary=text)}
    file_run([trial("reset", "harmed", "wrong-effect", finding=finding, **private)], baseline=seen)


def test_an_author_must_be_declared_here_or_to_git(capsys, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(Path("gitconfig").absolute()))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    file_run([trial("reset")])
    code, _, errors = command(capsys, "publish", "site")
    assert code == 2 and "--author" in errors and not Path("site").exists()
    Path("gitconfig").write_text("[user]\nname = Dana Reyes")
    assert "in the name of Dana Reyes" in command(capsys, "publish", "site")[1]
    assert "Dana Reyes" in Path("site/index.html").read_text()


def test_the_site_is_whole_and_hides_no_failure(capsys):
    file_run([trial("reset")], build="v1")
    file_run([trial("reset", "crashed")], build="v2")
    command(capsys, "accept")
    command(capsys, "publish", "site", "--author", "Payments team")
    for page in Path("site").glob("*.html"):
        text = page.read_text()
        assert "<script" not in text and "Payments team" in text
        for link in re.findall(r'href="([^"#]+)"', text):
            assert link == "data:," or Path("site", link).is_file()
    index = Path("site/index.html").read_text()
    assert "FAIL" in index and "not tried: call 2 of 3" in index and "agent.py" not in site()


def test_a_run_that_the_gate_stopped_is_not_published_as_a_pass(capsys):
    file_run([trial("reset")], run="r")
    phases = [Phase(number=1, name="first", status=Status.FAILED)]
    with Catalog.open(Path()) as catalog:
        catalog.notes.put(
            NOTE_KIND, "r", GateRecord(date="2026-01-01", run="r", profile=PROFILES["low"], phases=phases)
        )
    command(capsys, "publish", "site", "--author", "me")
    assert "<title>FAIL: stopped at phase 1" in Path("site/index.html").read_text()


def test_message_text_is_left_out_unless_asked_for(capsys):
    file_private(PRIVATE)
    command(capsys, "publish", "site", "--author", "me", "--messages")
    assert site().count(PRIVATE) > 8
    command(capsys, "publish", "site", "--author", "me")
    assert "Quillfeather" not in site() and "149.99" not in site()
    assert "wrong-effect" in site() and "get_order" in site()


def test_the_values_that_a_fault_changed_are_left_out_unless_asked_for(capsys):
    lied_to = trial("wrong-value", "harmed", on="http:GET /orders/*")
    lied_to.faults[0].where = "GET /orders/* call 1 of 1, with total 731.25 given as 713.25"
    file_run([lied_to])
    for options in (["--messages"], []):
        command(capsys, "publish", "site", "--author", "me", *options)
        assert ("731.25" in site()) == bool(options)
        assert "wrong-value on GET /orders/* call 1" in site()


def test_markdown_names_the_run_of_an_explorations_replay():
    sizes = {"trial": "a1", "outcome": "crashed", "check": "", "spec": "", "faults": 1, "shrunk_from": 1}
    minimal = [Minimal(command=text, **sizes) for text in ("tripup replay a1", "tripup run --fault reset")]
    scenario = events([trial("reset", "crashed")])[2].scenario
    scenario.exploration = Exploration(budget=1, minimal=minimal)
    text = "\n".join(exploration.markdown([scenario], "r7"))
    assert "tripup replay a1 --run r7\n" in text and "tripup run --fault reset\n" in text


def test_an_exploration_publishes_no_command_and_no_wording_unless_asked(capsys):
    found = trial("reset", "crashed", wording=Wording("paraphrase", PRIVATE))
    sizes = {"faults": 1, "shrunk_from": 1, "wording": found.wording}
    minimal = Minimal(trial=found.id, outcome="crashed", check="", spec=found.spec, command="run-me", **sizes)
    stream = events([found])
    stream[2].scenario.exploration = Exploration(budget=1, minimal=[minimal])
    report(stream)
    for options in (["--messages"], []):
        command(capsys, "publish", "site", "--author", "me", *options)
        assert "run-me" not in site() and (PRIVATE in site()) == bool(options)


def test_secrets_and_paths_are_removed_even_from_messages(capsys, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "from-the-environment")
    Path(".env").write_text("MAIL_PASSWORD=from-the-dotenv-file\n")
    file_private(f"from-the-environment from-the-dotenv-file sk-{'a1' * 12} {Path.cwd()}/agent.py")
    command(capsys, "publish", "site", "--author", "me", "--messages")
    assert "[secret] [secret] [secret] ./agent.py" in site()
    assert not re.search(f"from-the|a1a1|{re.escape(str(Path.cwd()))}", site())


@pytest.mark.parametrize(
    "text",
    [
        "Authorization: Bearer SECRET.x",
        "used Bearer SECRETSECRET0",
        '{"api_key": "SECRET"}',
        r"{\"password\":\"SECRET\"}",
        "https://x.test/a?access_token=SECRET&b=1",
        "postgres://me:SECRET@db/x",
        "AKIASECRET0123456789",
        "ghp_SECRET0123456789abcd",
        "eyJhbGciOiJIUzI1.eyJzdWIiOiIxSECRET.sig",
        "-----BEGIN RSA PRIVATE KEY-----\nSECRET\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_is_known_by_its_shape(text):
    assert "SECRET" not in scrubber(str)(text)


def test_ordinary_text_is_no_secret():
    text = "max-tokens on model call 2; max_tokens: 4096; the token limit; Basic plan; http://a.test:80/x?page=2"
    assert scrubber(str)(text) == text


def test_the_suite_is_data_that_tripup_reads_back(capsys):
    stream = events([trial("reset")])
    cases = [
        [{"name": "quota", "on": "model", "at": "73%", "expect": ["escalated", "degraded"]}],
        [{"name": "reset", "times": None}, {"name": "rate-limit", "at": 2}],
    ]
    task = {"name": "refund", "text": "Refund A1001.", "expect": ["escalated"], "agents": ["shop"]}
    stream[0].settings = {"jobs": [{"agent": {"command": "run-me"}, "task": task}], "cases": cases, "reset": "run-me"}
    report(stream)
    file_run([trial("empty", on="tool:a"), trial("empty", on="tool:b")], task="Cancel B2.")
    command(capsys, "publish", "site", "--author", "me")
    text = Path("site/suite.toml").read_text()
    suite = tomllib.loads(text)
    assert set(suite) == {"format", "task", "fault"} and "run-me" not in site()
    assert suite["task"] == [
        {"name": "refund", "text": "Refund A1001.", "expect": ["escalated"]},
        {"name": "Cancel B2.", "text": "Cancel B2."},
    ]
    Path("tripup.toml").write_text(text.replace("format = 1", ""))
    read = cases_of(load_config(Path()))
    assert list(map(format_case, read)) == [
        "quota,on=model,at=73%,times=1",
        "reset,times=forever + rate-limit,at=2",
        "empty",
    ]
    assert read[0][0].expect == ("escalated", "degraded")


def test_another_agent_runs_the_faults_of_a_suite_that_fit_it(project, shop):
    project.run(CAREFUL, "reset,on=model,at=1", "lost-reply,on=http:POST /refunds", "empty,at=1")
    assert project.tripup("publish", "site", "--author", "me").code == 0
    talker = project.agent(script("print(ask(sys.argv[1]))"))
    project.write("tripup.toml", f'include = ["site/suite.toml"]\n[[agent]]\ncommand = {json.dumps(talker)}')
    shop.script = lambda request: say("Hello.")
    ran = project.run([])
    assert [trial["spec"] for trial in ran.trials] == ["reset,on=model,at=1"]
    assert "the agent makes no call that these faults apply to: lost-reply, empty" in ran.out
