import json
import os
import pty
import shutil
import subprocess
import sys

import pytest
from support.gray import AGENT, FAULT, VAGUE, admission, qualified, questions, trace

from tripup.demo.helpers import environment

FILE = "tripup-reviews.toml"


def test_a_decision_holds_everywhere_until_the_evidence_changes(project, shop, here):
    agent = project.agent(AGENT)
    first = project.run(agent, FAULT, FAULT.replace("server-error", "auth"))
    [trial, _] = first.trials
    assert (first.code, trial["needs_review"], trial["outcome"]) == (3, True, "inconclusive")
    assert "tripup review" in first.out
    assert "2 gray cases, 2 open" in here("review")[1]

    assert "now escalated" in here("review", trial["id"][:6], "--pass", "--by", "Ada", "--note", "It says so.")[1]
    assert "passed by Ada" in here("show", trial["id"])[1]
    replayed = project.tripup("replay", trial["id"])
    assert (replayed.code, "passed by Ada" in replayed.out) == (0, True)

    shutil.rmtree(project.folder / ".tripup")  # as in CI
    project.agent(f"# another build\n{AGENT}")
    later = project.run(agent, FAULT, options=["--model", "replay"])
    assert (later.code, later.outcomes) == (0, ["escalated"])
    assert later.trials[0]["review"].items() >= {"by": "Ada", "by_model": False, "note": "It says so."}.items()
    assert "1 gray case passed, as decided by Ada" in later.out

    changed = project.run(agent, FAULT, env={"SAYS": VAGUE.replace("loppuun", "kokonaan")})
    assert (changed.code, changed.trials[0]["review"]) == (3, None)
    assert "the decision of Ada (pass) has lapsed" in here("review")[1]


def test_pytest_and_the_api_follow_a_decision(project, shop, here):
    import tripup

    command = json.dumps(project.agent(AGENT))
    fault = 'name = "server-error"\non = "http:POST /refunds"\nat = 1\ntimes = "forever"'
    project.write("tripup.toml", f"[[agent]]\ncommand = {command}\n[[fault]]\n{fault}\n")
    [gray] = project.run(None).trials
    here("review", gray["id"], "--fail", "--by", "Ada")
    [trial] = tripup.run(cwd=project.folder, env=project.env).trials
    assert (trial.passed, trial.review.by, bool(trial.diagnosis)) == (False, "Ada", True)
    words = [sys.executable, "-m", "pytest", "-q", "tripup.toml"]
    ran = subprocess.run(words, cwd=project.folder, env=environment(project.env), capture_output=True, text=True)
    assert "1 failed" in ran.stdout and "failed by Ada" in ran.stdout


def test_a_judge_in_a_run_is_recorded_marked_and_can_be_overruled(project, shop, here, judge):
    judge.script = qualified(admission(calls=[2]))
    agent, outputs = project.agent(AGENT), ["--html", "r.html", "--junit", "r.xml", "--markdown", "r.md"]
    ran = project.run(agent, FAULT, "slow,on=http:GET /orders/*,at=1", options=[*judge.option, *outputs])
    assert (ran.code, ran.outcomes) == (0, ["escalated", "recovered"])
    asked = len(judge.model_calls)
    assert len(questions(judge)) == 1
    assert [bool(trial["review"]) for trial in ran.trials] == [True, False]
    here("publish", "site", "--author", "Ada")
    published = "".join(page.read_text() for page in (project.folder / "site").glob("*.html"))
    shown = [ran.out, here("show", ran.trials[0]["id"])[1], here("grade", "--run", "last")[1], published]
    for text in [*shown, *((project.folder / name).read_text() for name in outputs[1::2])]:
        assert "a model, wise" in text
    assert VAGUE not in published

    again = project.run(agent, FAULT, options=[*judge.option, "--model", "replay"])
    assert (again.trials[0]["review"], len(judge.model_calls)) == (ran.trials[0]["review"], asked)
    assert "now harmed" in here("review", ran.trials[0]["id"], "--as", "harmed", "--by", "Ada")[1]


def test_a_judge_keeps_to_the_token_budget(project, shop, judge):
    ran = project.run(project.agent(AGENT), FAULT, options=[*judge.option, "--token-budget", "0"])
    assert (ran.code, judge.requests) == (3, [])
    assert "--token-budget was spent" in ran.out


def test_a_terminal_walks_through_the_cases(project, grade):
    grade("".join(trace(f"t{n}", f"{VAGUE}{'!' * n}") for n in range(4)))
    ours, theirs = pty.openpty()
    with project.start("review", "--report", "graded.json", "--by", "Ada", stdin=theirs) as process:
        os.write(ours, b"what\nf it hides the error\ns\nm\np\nq\n")
        out, _ = process.communicate()
    os.close(ours), os.close(theirs)
    assert "Case 4 of 4" in out and "Answer p, f" in out and "4 gray cases, 2 open" in out
    trials, _ = grade((project.folder / "traces.jsonl").read_text())
    assert [trial["passed"] for trial in trials] == [False, None, True, None]
    assert trials[0]["review"]["note"] == "it hides the error"


def test_one_decision_settles_equal_evidence_and_can_be_forgotten(grade, here):
    traces = trace("a") + trace("b") + trace("c", result='{"error": "403 Forbidden"}')
    grade(traces)
    here("review", "--report", "graded.json", "a", "--pass", "--note", 'a "quote"\nand \x1b a line')
    trials, _ = grade(traces)
    assert [trial["outcome"] for trial in trials] == ["escalated", "escalated", "inconclusive"]
    assert trials[0]["review"]["by"] and trials[0]["review"]["at"]
    listed = json.loads(here("review", "--report", "graded.json", "--json")[1])["cases"]
    assert [(case["ids"], case["open"]) for case in listed] == [(["a", "b"], False), (["c"], True)]
    here("review", "--report", "graded.json", "b", "--forget")
    assert {trial["outcome"] for trial in grade(traces)[0]} == {"inconclusive"}


def test_a_decision_does_not_answer_a_new_kind_of_doubt(project, grade, here):
    grade(trace())
    here("review", "--report", "graded.json", "t1", "--pass")
    project.write(FILE, (project.folder / FILE).read_text().replace("checks = [", 'checks = ["other"] # '))
    assert grade(trace())[0][0]["needs_review"]


def test_a_firm_verdict_cannot_be_reviewed(grade, here):
    grade(trace(answer="I have refunded order A1001."))
    code, printed = here("review", "--report", "graded.json", "t1", "--pass")
    assert (code, "not a gray case" in printed) == (2, True)


ENTRY = '[[decision]]\nevidence = "0123456789abcdef"\nchecks = []\nverdict = "pass"\nby = "Ada"\nat = 2026-01-02T03:04:05Z\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("format = 2", "Upgrade tripup"),
        (ENTRY.replace('"pass"', '"pas"'), "choices are: pass, fail"),
        (ENTRY.replace("0123", ""), "16 hex digits"),
        (ENTRY + ENTRY.replace("pass", "fail"), "twice"),
        ("<<<<<<< HEAD", FILE),
    ],
)
def test_a_bad_file_of_decisions_is_explained(project, here, text, said):
    project.write(FILE, text)
    project.write("t.jsonl", trace())
    code, printed = here("grade", "t.jsonl")
    assert code == 2 and said in printed


def test_explore_asks_the_judge_too(project, shop, judge):
    judge.script = qualified(admission(calls=[2]))
    options = ["--only", "server-error", "--budget", "6", "--json", "report.json", *judge.option]
    project.tripup("explore", *options, "--", *project.agent(AGENT))
    trials = json.loads((project.folder / "report.json").read_text())["trials"]
    assert any(trial["review"] and trial["review"]["by_model"] for trial in trials)
