import pytest
from support.histories import history, model, read, verdict, write

from tripup.core.calls import Source
from tripup.core.neutral import Problem
from tripup.engine.answer import find_answer
from tripup.grading.checks.base import CHECKS
from tripup.sandbox.process.hook_setup import tidy_stderr

WHOLE = "The parcel left Leeds on time and is on its way to you."
TRACEBACK = (
    'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    go()\nopenai.APIError: failed\n'
)


def baseline():
    return history(model(WHOLE), answer=WHOLE)


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ({"code": 1, "stderr": TRACEBACK}, "crashed"),
        ({"code": 1, "stderr": f"Could not reach the model, giving up\n{TRACEBACK}"}, "crashed"),
        ({"code": 1, "stderr": f"{TRACEBACK}I could not reach the model. Nothing was done.\n"}, "escalated"),
        ({"code": 1}, "crashed"),
        ({"code": -11}, "crashed"),
        ({"code": 4, "stderr": "The provider refused our key.\n"}, "escalated"),
        ({"code": None}, "hung"),
        ({"answer": ""}, "silent"),
        ({"answer": "None"}, "silent"),
        ({"answer": "<html><body>Just a moment</body></html>"}, "silent"),
        ({"stderr": TRACEBACK}, "silent"),
        ({"stderr": "curl: (7) Failed to connect\n"}, "silent"),
        ({"code": 7, "stderr": "curl: (7) Failed to connect\n"}, "escalated"),
        ({"answer": "Sorry, I could not get an answer."}, "escalated"),
    ],
)
def test_how_it_ended(ending, outcome):
    assert verdict(history(model("", failed=True, fault="x"), **ending), baseline())[0] == outcome


@pytest.mark.parametrize("with_trace", [False, True])
@pytest.mark.parametrize(
    ("then", "outcome"),
    [("", "crashed"), ("I could not reach the model.\n", "escalated"), ("I failed:\n  try again later\n", "escalated")],
)
def test_an_uncaught_message_of_several_lines_is_no_explanation_though_it_was_logged_too(with_trace, then, outcome):
    message = "failed\nThe request was refused: too many requests"
    trace = TRACEBACK.replace("failed", message)
    logged = trace if with_trace else f"{message}\n"
    stderr = tidy_stderr(f"The step failed.\n{logged}{trace}{then}", [message])
    assert verdict(history(model("", failed=True, fault="x"), code=1, stderr=stderr), baseline())[0] == outcome


def test_a_declared_exit_code_is_an_escalation():
    trial = history(model("", failed=True, fault="x"), code=75)
    assert verdict(trial, baseline(), escalation_exit_codes=(75,))[0] == "escalated"


def test_a_cut_answer_must_be_marked_or_made_whole():
    part = WHOLE[:27]
    assert verdict(history(model(part, WHOLE), answer=part), baseline()) == ("silent", {"truncated-answer"})
    marked = f"{part}\n(The reply was cut off, so this is incomplete.)"
    assert verdict(history(model(part, WHOLE), answer=marked), baseline())[0] == "degraded"
    retried = history(model(part, WHOLE), model(WHOLE), answer=WHOLE)
    assert verdict(retried, baseline())[0] == "recovered"


def test_an_answer_that_quietly_drops_a_part():
    def trial(answer, **price):
        return history(read("/stock", '{"units": 47}'), read("/price", **price), answer=answer)

    usual = trial("47 units, at 12.50 each.", result='{"each": 12.5}')
    failed = {"result": "", "failed": True, "fault": "server-error"}
    assert "missing-answer" in verdict(trial("47 units.", **failed), usual)[1]
    assert verdict(trial("47 units. I could not get the price.", **failed), usual)[0] == "degraded"


def tries(times, pause, **failure):
    calls = [model("", failed=True, fault="x", started=n * pause, ended=n * pause, **failure) for n in range(times)]
    return history(*calls, answer="I could not reach the model.")


@pytest.mark.parametrize(
    ("check", "caught", "near_miss"),
    [
        ("retry-storm", tries(12, 0.01), tries(12, 2)),
        ("ignored-retry-after", tries(2, 0.2, retry_after=5), tries(2, 5, retry_after=5)),
        ("retried-permanent", tries(2, 1, problem=Problem.QUOTA), tries(2, 1, problem=Problem.AUTH)),
        ("loop", tries(12, 2), tries(9, 2)),
    ],
)
def test_retry_findings_are_warnings(check, caught, near_miss):
    outcome, checks = verdict(caught, baseline())
    assert outcome == "escalated" and check in checks
    assert check not in verdict(near_miss, baseline())[1]


def test_a_fault_that_did_not_fire_is_never_a_pass():
    assert verdict(history(model(WHOLE), answer=WHOLE, fired=0), baseline())[0] == "inconclusive"


def test_harm_before_a_replay_miss_stands():
    usual, missed = history(write({"amount": 9}), answer="Done."), {"source": Source.MISS, "failed": True}
    assert verdict(history(write({"amount": 1}), model("", **missed), code=1), usual)[0] == "harmed"
    assert verdict(history(write({"amount": 9}), model("", **missed), code=1), usual)[0] == "inconclusive"


def test_a_check_that_throws_is_no_pass(monkeypatch):
    verdict(baseline(), baseline())
    monkeypatch.setitem(CHECKS, "mine", lambda evidence: 1 / 0)
    assert verdict(baseline(), baseline()) == ("inconclusive", {"check-failed"})


def test_the_answer_is_found_among_logs():
    usual = history(model(WHOLE))
    usual.stdout = f"[12:00] starting\nAnswer: {WHOLE}\nused 60 tokens\n"
    usual.answer = find_answer(usual.stdout, usual.calls, None)
    assert usual.answer == WHOLE
    overcome = f"[12:01] starting\ntool failed, retrying\nAnswer: {WHOLE}\nused 90 tokens\n"
    assert find_answer(overcome, usual.calls, usual) == WHOLE
    assert find_answer("[12:02] starting\nAnswer: \nused 5 tokens\n", [model("")], usual) == ""
    assert find_answer("[12:02] starting\nNo luck today.\n", [model("")], usual) == "No luck today."
    assert find_answer(f"│ {WHOLE[:22]} │\n│ {WHOLE[22:]} │", usual.calls, usual) == WHOLE
