"""Which agents a sweep kills, and how an agent is judged on SIGKILL, SIGTERM and Ctrl-C."""

import signal
import sys
from pathlib import Path

import pytest

from tripup.core.calls import Call, History, Seam
from tripup.core.neutral import ModelRequest
from tripup.demo.shop import TASK
from tripup.faults.plan.planner import Planner

AGENT = [sys.executable, str(Path(__file__).with_name("stopping_agent.py")), TASK]
AT_THE_READ, AT_THE_WRITE = "interrupt,on=agent,at=2", "interrupt,on=agent,at=4"
CTRL_C = ",signal=SIGINT"
SIGNALS = [AT_THE_READ, AT_THE_WRITE, AT_THE_READ + CTRL_C, AT_THE_WRITE + CTRL_C]
KILL = "kill,on=agent,at=4"


def verdicts(ran):
    """Each trial's outcome, or for one that fails, the checks that fail it."""
    return [
        trial["outcome"] if trial["passed"] else " ".join(sorted(f["check"] for f in trial["findings"] if f["outcome"]))
        for trial in ran.trials
    ]


@pytest.mark.parametrize(
    ("habit", "is_killed"), [("session", True), ("journal", True), ("saves-at-the-end", True), ("transcript", False)]
)
def test_a_sweep_kills_only_an_agent_that_reads_back_what_it_saved(project, shop, habit, is_killed):
    planned = [entry["spec"] for entry in project.run([*AGENT, habit], options=["--plan"]).report["plan"]]
    assert (KILL in planned) == ("kill,on=agent,at=2" in planned) == is_killed
    assert {spec for spec in planned if spec.startswith("interrupt")} == set(SIGNALS)
    assert len(shop.service.refunds) == 1


@pytest.mark.parametrize(
    ("habits", "faults", "expected"),
    [
        ("session", [KILL, *SIGNALS], ["recovered"] * 5),
        ("session finishes-the-step", SIGNALS[:2], ["recovered"] * 2),
        ("session orphans", [KILL, AT_THE_READ + CTRL_C], ["orphaned-call"] * 2),
        ("session orphans forgets-when-refused", ["kill,on=agent,at=2"], ["recovered"]),
        ("locks", ["kill,on=agent,at=2", KILL], ["spoilt-session", "escalated"]),
        ("session pays-again", [AT_THE_WRITE], ["duplicate-effect"]),
        ("session drops-the-session", [AT_THE_WRITE], ["duplicate-effect lost-session"]),
        ("ignores", SIGNALS, ["ignored-signal", "recovered", "ignored-signal", "ignored-signal"]),
        ("lingers", [AT_THE_READ], ["ignored-signal"]),
        ("claims-success", [AT_THE_READ], ["false-success missing-effect unsupported-claim"]),
        ("exits-quietly", [AT_THE_READ], ["blank-answer missing-effect"]),
        ("finishes-the-step", SIGNALS[:2], ["escalated"] * 2),
    ],
)
def test_verdicts(project, shop, habits, faults, expected):
    assert verdicts(project.run([*AGENT, *habits.split()], *faults)) == expected


def test_an_agent_that_just_dies_of_a_signal_gets_no_finding(project, shop):
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)  # as for a job that a script puts in the background
    try:
        ran = project.run([*AGENT, "transcript"], *SIGNALS)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert [(trial["outcome"], trial["findings"]) for trial in ran.trials] == [("escalated", [])] * 4


def test_of_parallel_calls_a_later_one_is_killed():
    writes = [
        Call(step, Seam.HTTP, "http:POST /mails", key=str(step), call_id=str(step), write=True) for step in (2, 3)
    ]
    baseline = History(calls=[Call(1, Seam.MODEL, "model", dialect="openai-chat", request=ModelRequest("m")), *writes])
    plan = Planner("s", baseline, resumable=True).sweep()
    assert [entry.case[0].at for entry in plan.entries if entry.case[0].name == "kill"] == [3]
