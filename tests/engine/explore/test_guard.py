"""Tests the guards against overfitting: held-out tasks and faults, and the count of attempts."""

import subprocess
import sys

import pytest

from tripup.demo.backend import Backend, say
from tripup.demo.helpers import environment
from tripup.engine.held_out import held_out_names
from tripup.report.overfitting import family, gap_between
from tripup.report.statistics import wilson


def test_seeds_hold_out_each_name_in_turn_and_never_all():
    names = [f"task {number}" for number in range(10)]
    turns = [held_out_names(names, 0.2, seed) for seed in range(5)]
    assert [len(turn) for turn in turns] == [2] * 5
    assert set().union(*turns) == set(names)
    assert held_out_names(reversed(names), 0.2, 1) == turns[1]
    assert (held_out_names(["only"], 0.9, 0), held_out_names([], 0.5, 0), held_out_names(names, 0, 0)) == (
        set(),
        set(),
        set(),
    )


def test_the_gaps_interval_is_newcombes():
    gap = gap_between(wilson(56, 70), wilson(48, 80))
    assert (gap.gap, gap.low, gap.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=0.0005)
    assert gap_between(wilson(5, 5), wilson(0, 0)) is None


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("model:openai/gpt-4.1-mini", "gpt"),
        ("o3", "gpt"),
        ("us.anthropic.claude-sonnet-4-5-v1:0", "claude"),
        ("ollama/phi4", "phi"),
        ("ministral-8b", "mistral"),
        ("Production", ""),
    ],
)
def test_families(name, expected):
    assert family(name) == expected


def test_an_agent_tuned_to_the_seen_tasks_shows_a_gap_and_every_attempt_is_counted(project, shop, example):
    example("held-out")
    seen = project.run([])
    assert (seen.code, len(seen.report["scenarios"]), seen.report["guard"]["gap"]) == (0, 4, None)
    assert "2 tasks held out by seed 0" in seen.out
    assert "attempt" not in seen.out

    revealed = project.run([], options=["--reveal"])
    assert all(trial["passed"] is not trial["held_out"] for trial in revealed.trials)
    assert revealed.report["guard"]["gap"]["gap"] == 1
    assert "may be tuned" in revealed.out
    assert revealed.report["guard"]["sources"]["production"]["count"] == 2

    project.write("one.csv", "task\nWhere is order A1001?\n")
    assert "3 of 3 by this build on these tasks; besides: 1 with no failure, 1 with failures" in (
        project.run([], options=["--tasks", "one.csv"]).out
    )
    assert project.tripup("prune", "--keep", "1").code == 0
    assert project.run([], options=["--tasks", "one.csv"]).report["guard"]["attempts"] == 4
    assert project.run([], options=["--tasks", "one.csv", "--build", "next"]).report["guard"]["attempts"] == 1


def test_pytest_collects_no_held_out_task(project, shop, example):
    example("held-out")
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-p", "tripup.pytest_plugin", "tripup.toml"]
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # the others take seconds to import
    ran = subprocess.run(command, cwd=project.folder, env=environment(project.env), capture_output=True, text=True)
    assert "8 tests collected" in ran.stdout  # two faults on four of the six tasks


def test_fault_variants_are_held_out_of_a_sweep(project, shop, example):
    example("explore")

    def planned(*options):
        ran = project.run(["python", "agent.py", "Refund A1001."], options=["--plan", "--hold-out", "50%", *options])
        return {entry["spec"] for entry in ran.report["plan"]}

    first = planned()
    everything = planned("--reveal")
    assert set() < first < everything
    assert planned("--seed", "1") - first


@pytest.mark.parametrize(("judge", "warned"), [("o3", {"gpt": 1}), ("claude-haiku-4-5", {})])
def test_one_family_in_all_three_roles_is_warned_of(project, example, judge, warned):
    example("contracts")
    project.write("agent.py", (project.folder / "agent.py").read_text().replace("demo-1", "gpt-4.1"))
    project.write("contracts.py", f'import tripup\n@tripup.contract(judge="{judge}")\ndef polite(answer): return True')
    project.write("tasks.csv", "task,source\nLunch is moved.,model:gpt-4o\n")
    with Backend(lambda request: say("Lunch moved.")) as backend:
        project.use(backend)
        ran = project.run([], "slow,seconds=1", options=["--tasks", "tasks.csv"])
    assert ran.report["guard"]["one_family"] == warned
    assert ("wrote, ran and judged" in ran.out) == bool(warned)
