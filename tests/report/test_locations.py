"""Problems name the line at which their fix belongs, and the fix clears the trials that they promise."""

import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
import yaml
from support.project import Project

from tripup.core.locations import Frame, Remedy, RemedyKind
from tripup.core.terminal import Style
from tripup.core.verdicts import Trial
from tripup.demo.backend import Backend
from tripup.demo.shop import Shop, refunding_model
from tripup.report import console
from tripup.report.problems import Grouping
from tripup.report.proven_fixes import frameworks, proven_fix

REPOSITORY = Path(__file__).parents[2]
AGENT = """\
import json, os, sys, urllib.request

def send(method, url, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as reply:  # send
        return reply.read().decode()

def get_order(order_id):
    return send("GET", f"{os.environ['SHOP_URL']}/orders/{order_id}")

def refund(**body):
    try:
        return send("POST", os.environ["SHOP_URL"] + "/refunds", body)
    except Exception as error:
        return f"Error: {error}"

def ask(messages):
    tools = [{"type": "function", "function": {"name": name}} for name in ("get_order", "refund")]
    body = {"model": "m", "messages": messages, "tools": tools}
    choice = json.loads(send("POST", os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))["choices"][0]  # ask
    return choice["message"]

messages = [{"role": "user", "content": "Refund order A1001 in full."}]
while True:
    messages.append(ask(messages))
    if not messages[-1].get("tool_calls"):
        break
    for call in messages[-1]["tool_calls"]:
        result = globals()[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
print(messages[-1]["content"] or "")
"""
FAULTS = {
    "lost-reply,on=http:POST /refunds": "idempotency-key",
    "repeated-call,on=model,at=2": "idempotency-key",
    "max-tokens,on=model,at=3": "check-reply",
    "stuck-reply,on=model,at=1,how=blank": "check-reply",
    "timeout,on=model,at=1": "timeout",
    "timeout,on=http:GET /orders/*": "timeout",
    "auth,on=model,at=1": "catch-errors",
    "empty-reply,on=model,at=1": "catch-errors",
    "server-error,on=http:GET /orders/*": "catch-tool-errors",
}
KEY = ('{"Content-Type": "application/json"}', '{"Content-Type": "application/json", "Idempotency-Key": url}')
CHECK = """\
    if choice["finish_reason"] == "length" or not (choice["message"].get("content") or choice["message"].get("tool_calls")):
        sys.exit("I could not finish: the model's reply was incomplete. Check whether the refund was made.")
    return choice["""


def line_of(remark):
    return next(number for number, line in enumerate(AGENT.splitlines(), 1) if line.endswith(f"# {remark}"))


def results_in(path):
    [run] = json.loads(path.read_text())["runs"]
    assert {result["ruleId"] for result in run["results"]} == {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    return [result for result in run["results"] if result["level"] == "error"]


def place_of(result):
    [location] = result["locations"]
    physical = location["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical["region"]["startLine"]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """A project in a folder of its repository: a run, and a second after two of its fixes and an acceptance."""
    repository = tmp_path_factory.mktemp("repository")
    (repository / ".git").mkdir()
    project = Project(repository / "the shop, v2")
    with Backend(refunding_model, Shop()) as backend:
        project.use(backend)
        files = ["--sarif=report.sarif", "--markdown=report.md", "--junit=junit.xml", "--html=report.html"]
        project.first = project.run(project.agent(AGENT), *FAULTS, options=files)
        assert project.tripup("publish", "site", "--author", "A", "--messages").code == 0
        assert project.tripup("accept").code == 0
        fixed = "# A new first line.\n" + AGENT.replace(*KEY).replace("    return choice[", CHECK)
        project.second = project.run(project.agent(fixed), *FAULTS, options=["--sarif=second.sarif"])
    return project


def test_each_problem_is_one_change_at_its_line(swept):
    report = swept.first.report
    problems = [(one["outcome"], one["location"]["line"], one["trials"], one["clears"]) for one in report["problems"]]
    assert problems == [
        ("harmed", line_of("send"), 2, 2),
        ("silent", line_of("ask"), 2, 2),
        ("hung", line_of("send"), 2, 2),
        ("crashed", line_of("ask"), 2, 2),
        ("crashed", line_of("send"), 1, 1),
    ]
    for trial, kind in zip(report["trials"], FAULTS.values(), strict=True):
        failing = [finding for finding in trial["findings"] if finding["outcome"]]
        assert {(one["remedy"]["kind"], one["location"]["file"]) for one in failing} == {(kind, "agent.py")}


def test_the_named_changes_clear_the_trials_that_they_promise_and_no_others(swept):
    passed = [trial["passed"] for trial in swept.second.trials]
    assert passed == [kind in ("idempotency-key", "check-reply") for kind in FAULTS.values()]


def test_every_report_names_the_line_and_none_that_is_published_names_the_machine(swept):
    written = [(swept.folder / name).read_text() for name in ("report.md", "junit.xml", "report.html")]
    site = "".join(path.read_text() for path in (swept.folder / "site").glob("*.html"))
    for text in (swept.first.out, site, *written):
        assert f"agent.py:{line_of('ask')}, in ask" in text
    assert re.search(r"clears +2 failing trials", swept.first.out)
    assert str(swept.folder.parent) not in site + (swept.folder / "report.sarif").read_text()


def test_sarif_has_paths_from_the_repository_and_fingerprints_that_outlive_an_edit(swept):
    first = results_in(swept.folder / "report.sarif")
    second = results_in(swept.folder / "second.sarif")
    assert place_of(first[0]) == ("the%20shop%2C%20v2/agent.py", line_of("send"))
    assert len({str(result["partialFingerprints"]) for result in first}) == 5
    assert [one["partialFingerprints"] for one in second] == [one["partialFingerprints"] for one in first[2:]]
    assert [place_of(one)[1] for one in second] == [place_of(one)[1] + 1 for one in first[2:]]
    assert not any(result["suppressions"] for result in first)
    assert {result["suppressions"][0]["status"] for result in second} == {"accepted"}


def test_the_action_annotates_what_is_new_and_not_what_is_accepted(swept, tmp_path):
    steps = yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["steps"]
    script = next(step["run"] for step in steps if step.get("name") == "Annotate the code")
    (tmp_path / "tripup/bin").mkdir(parents=True)
    (tmp_path / "tripup/bin/python").symlink_to(os.path.realpath(sys.executable))

    def annotations(name):
        (tmp_path / "report.sarif").write_text((swept.folder / name).read_text())
        env = os.environ | {"RUNNER_TEMP": tmp_path, "REPORTS": tmp_path, "GATE": "true", "LIBPYTHON_PATH": ""}
        return subprocess.check_output(["bash", "-e", "-c", script], env=env, text=True).splitlines()

    lines = annotations("report.sarif")
    assert len(lines) == 5 and "%0AFix: send an idempotency key" in lines[0]
    assert lines[0].startswith(
        f"::error title=tripup%3A idempotency-key,file=the shop%2C v2/agent.py,line={line_of('send')}::"
    )
    assert annotations("second.sarif") == []


def test_a_merged_report_keeps_its_problems_and_one_with_no_locations_still_opens(swept, project):
    project.write("new.json", json.dumps(swept.first.report))
    project.tripup("merge", "new.json", "--json", "merged.json")
    assert json.loads((project.folder / "merged.json").read_text())["problems"] == swept.first.report["problems"]
    old = REPOSITORY / "tests/store/catalog/samples/report-1.json"
    assert project.tripup("merge", old, "--json", "old.json", "--sarif", "old.sarif").code == 1
    problems = json.loads((project.folder / "old.json").read_text())["problems"]
    assert {(problem["location"], problem["clears"]) for problem in problems} == {(None, None)}
    assert len(results_in(project.folder / "old.sarif")) == len(problems)


PASSING_OVER = """\
        send("POST", os.environ["SHOP_URL"] + "/refunds", body)  # refund
    except urllib.error.HTTPError:
        pass
    return json.dumps({"refund_id": "R1", "status": "refunded", **body})

def deny(*error):
    print("I could not refund order A1001. No refund was made.")
sys.excepthook = deny
"""


def test_a_passed_over_call_is_one_problem_and_a_denied_write_is_blamed_only_if_it_failed(project, shop):
    source = re.sub(r'        return send\("POST".*?\{error\}"\n', PASSING_OVER, AGENT, flags=re.DOTALL)
    refund = next(number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# refund"))
    ask = next(number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# ask"))
    faults = [f"{name},on=http:POST /refunds" for name in ("server-error", "html-page", "lost-reply")]
    ran = project.run(project.agent(source), *faults, "auth,on=model,at=3")
    remedies = [next(one["remedy"] for one in trial["findings"] if one["outcome"]) for trial in ran.trials]
    assert [(one["kind"], one["frame"]["line"]) for one in remedies] == [
        ("check-result", refund),
        ("check-result", refund),
        ("false-failure", refund),
        ("false-failure", ask),
    ]
    assert [problem["clears"] for problem in ran.report["problems"]] == [2, 1, 1]


def remedy(kind, line, **more):
    frames = {name: Frame("agent.py", number) for name, number in more.items()}
    scope = str(frames.get("helper", Frame("agent.py", line)))
    return Remedy(kind=kind, scope=scope, frame=Frame("agent.py", line), **frames)


def problems_of(*trials):
    """Groups trials, each given as an outcome and the remedies of its findings."""
    grouping = Grouping()
    for index, (outcome, *remedies) in enumerate(trials):
        findings = [{"check": outcome, "step": 1, "message": "", "outcome": outcome, "remedy": one} for one in remedies]
        trial = {"id": str(index), "outcome": outcome, "passed": False, "findings": msgspec.to_builtins(findings)}
        grouping.add(msgspec.convert(trial, Trial))
    grouping.worst_first()  # asking twice must not count twice
    return [(one.outcome, one.frame.line, one.trials, one.clears) for one in grouping.worst_first()]


def test_one_change_joins_outcomes_and_does_not_clear_a_trial_that_needs_another():
    check, key = remedy("check-reply", 9), remedy("idempotency-key", 3)
    assert problems_of(("silent", check), ("harmed", check), ("silent", check, key)) == [("harmed", 9, 3, 2)]


def test_the_same_change_at_two_lines_is_two_problems_and_crashes_come_last():
    first, second = remedy("idempotency-key", 3), remedy("idempotency-key", 5)
    crash = ("crashed", remedy("catch-errors", 9))
    found = problems_of(crash, crash, ("misled", remedy("passed-on-lie", 7)), ("harmed", first), ("harmed", second))
    assert [line for _, line, _, _ in found] == [3, 5, 7, 9]


def test_a_helper_is_named_only_if_several_of_its_callers_fail():
    first, second = (("silent", remedy("check-result", line, helper=2)) for line in (5, 7))
    assert problems_of(first, first) == [("silent", 5, 2, 2)]
    assert problems_of(first, second) == [("silent", 2, 2, 2)]


def test_a_hang_joins_a_deadline_only_if_it_is_always_inside_that_line():
    model, inside, outside = remedy("timeout", 9), remedy("timeout", 3, within=9), remedy("timeout", 3)
    assert problems_of(("hung", inside), ("hung", model)) == [("hung", 9, 2, 2)]
    assert problems_of(("hung", inside)) == [("hung", 3, 1, 1)]
    assert len(problems_of(("hung", inside), ("hung", outside), ("hung", model))) == 2


def test_a_proven_fix_is_shown_only_for_its_framework_and_its_protocol():
    def shown(*packages, dialect="openai-responses"):
        return proven_fix(msgspec.structs.replace(remedy("check-reply", 1), packages=packages, dialect=dialect))

    assert "+    if not result.final_output:" in shown("agents", "openai").diff
    assert shown("anyio", "pydantic_ai", "openai").framework == "Pydantic AI"
    assert shown("openai", "httpx") is None
    assert shown("agents", "openai", dialect="openai-chat") is None


def test_the_field_guide_holds_each_fix_that_the_package_ships():
    guide = (REPOSITORY / "docs/field-guide.md").read_text()
    for name, framework in frameworks().items():
        assert (REPOSITORY / "examples/frameworks" / name / "guide.toml").exists()
        for edit in framework.fixed:
            assert "\n".join(edit.diff) in guide
            assert set(edit.mends) <= {*RemedyKind, "ignored-signal", "lost-task"}


@pytest.mark.parametrize(("kind", "is_printed"), [("idempotency-key", True), ("check-reply", False)])
def test_the_console_prints_a_short_proven_fix_and_points_to_a_long_one(kind, is_printed):
    dialect = "" if is_printed else "openai-chat"
    needed = msgspec.structs.replace(remedy(kind, 1), packages=("langgraph", "langchain"), dialect=dialect)
    problem = SimpleNamespace(proven_fix=proven_fix(needed))
    lines = list(console._proven_fix(problem, Style.of(io.StringIO())))
    assert len(lines) == 1 + is_printed * len(problem.proven_fix.diff)
    assert ("tripup view" in lines[0]) is not is_printed
