from pathlib import Path

import pytest
from support.filed import command, file_run, read_json, trial

from tripup.cli.outputs import failing_names
from tripup.config.gate import Gate, Threshold
from tripup.core.verdicts import Cost
from tripup.errors import TripupError
from tripup.report.statistics import wilson
from tripup.review.grader import Grader

ACCEPTED = Path("tripup-accepted.toml")


@pytest.mark.parametrize(
    ("trials", "code"),
    [
        ([trial("reset", "silent", "blank-answer")], 0),
        ([trial("reset", "crashed")], 0),
        ([trial("reset")], 0),
        ([trial("reset", "harmed")], 1),
        ([trial("reset", "silent", "missing-effect")], 1),
        ([trial("reset", "silent", "blank-answer", at=2)], 1),
        ([trial("reset", "inconclusive")], 3),
    ],
    ids=["the same", "milder", "fixed", "worse", "a new finding", "a new case", "unjudged"],
)
def test_after_accept_only_what_is_new_or_worse_fails(trials, code, capsys):
    assert file_run([trial("reset", "silent", "blank-answer")]) == 1
    assert command(capsys, "accept")[0] == 0
    assert file_run(trials) == code


def test_a_fix_is_announced_and_once_accepted_must_stay(capsys):
    file_run([trial("reset", "crashed"), trial("slow", "hung")])
    command(capsys, "accept", "--reason", 'see "the ticket"')
    file_run([trial("reset")])
    assert "reset,on=model,at=1 (was crashed)" in capsys.readouterr().out
    assert "1 dropped" in command(capsys, "accept")[1]
    assert file_run([trial("slow", "hung")]) == 0
    command(capsys, "accept")
    assert r'reason = "see \"the ticket\""' in ACCEPTED.read_text()
    assert file_run([trial("reset", "crashed")]) == 1
    command(capsys, "accept", "--fresh")
    assert "slow" not in ACCEPTED.read_text()


def test_accept_takes_chosen_trials_a_build_or_a_report(capsys):
    reset, slow = trial("reset", "crashed"), trial("slow", "hung")
    file_run([reset, slow], "--json", "ci.json", build="old")
    command(capsys, "accept", slow.id[:5])
    assert slow.id in ACCEPTED.read_text() and reset.id not in ACCEPTED.read_text()
    assert command(capsys, "accept", "zzzz")[0] == 2
    file_run([trial("empty")], build="new")
    for source in (["--build", "old"], ["--report", "ci.json"]):
        ACCEPTED.unlink()
        assert "accepts 2 failures" in command(capsys, "accept", *source)[1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_may_be_saved_on_windows(encoding, capsys):
    file_run([trial("reset", "crashed")])
    command(capsys, "accept")
    ACCEPTED.write_text(ACCEPTED.read_text(), encoding=encoding, newline="\r\n")
    assert file_run([trial("reset", "crashed")]) == 0


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("format = 2", "Upgrade tripup"),
        ("<<<<<<< HEAD", "not valid TOML"),
        ('[[failure]]\nid = "7c1e"\noutcome = "hung"', "not a whole trial id"),
        ('[[failure]]\nid = "7c1e00000000"\noutcome = "hang"', 'Did you mean "hung"'),
        ("[[failures]]", 'Did you mean "failure"'),
    ],
)
def test_a_bad_file_is_refused_before_any_trial(text, said):
    ACCEPTED.write_text(text)
    with pytest.raises(TripupError, match=said):
        file_run([trial("reset")])
    assert not Path(".tripup").exists()


@pytest.mark.parametrize(("fail_on", "code"), [("harmed", 0), ("none", 0), ("harmed,escalated", 1), ("crashed", 1)])
def test_fail_on(fail_on, code):
    grader = Grader(fail_on=failing_names([fail_on], Gate()))
    trials = [grader.passed_or_failed(one) for one in (trial("reset", "crashed"), trial("slow", "escalated"))]
    assert file_run(trials) == code


def test_the_interval_matches_a_published_value_and_is_never_printed_narrower():
    rate = wilson(81, 263)  # Newcombe (1998), table II, the score method
    assert (rate.low, rate.high) == (0.2553, 0.3662)
    assert str(rate) == "81/263 (25-37%)"
    assert str(wilson(10_000, 10_000)) == "10,000/10,000 (99-100%)"
    assert str(wilson(1, 1)) == "seen once"


@pytest.mark.parametrize(
    ("bound", "recovered", "escalated", "code", "said"),
    [
        ({"at_least": 0.9}, 35, 0, 0, "met"),
        ({"at_least": 0.9}, 34, 0, 3, "too few runs to tell, 34/34 (89-100%); it takes at least 35"),
        ({"at_least": 0.9}, 10, 10, 1, "missed"),
        ({"at_most": 0.1}, 0, 35, 0, "met"),
        ({"at_most": 0.0}, 1, 35, 1, "missed"),
        ({"at_least": 0.9, "family": "refusals"}, 35, 0, 3, 'Did you mean "refusal"?'),
    ],
)
def test_a_threshold_is_judged_on_the_interval(bound, recovered, escalated, code, said, capsys):
    trials = [trial("a", at=n) for n in range(recovered)] + [trial("b", "escalated", at=n) for n in range(escalated)]
    assert file_run(trials, gate=Gate(thresholds=[Threshold("recovery", **bound)])) == code
    assert said in capsys.readouterr().out


def test_repeats_give_pass_k_and_name_what_is_flaky(capsys):
    outcomes = {"steady": ["recovered"] * 3, "varies": ["recovered", "silent", "recovered"], "bad": ["hung"] * 3}
    outcomes["unjudged"] = ["recovered", "inconclusive", "recovered"]
    trials = [trial(name, one, repeat=n) for name, samples in outcomes.items() for n, one in enumerate(samples)]
    file_run(trials, "--json", "r.json")
    statistics = read_json("r.json")["statistics"]
    rates = {name: (rate["count"], rate["of"]) for name, rate in statistics["overall"]["rates"].items()}
    assert (rates["pass^k"], rates["pass"], rates["silent-failure"]) == ((1, 3), (7, 11), (1, 11))
    assert [case["id"] for case in statistics["flaky"]] == [trial("varies").id]
    assert "pass^3" in capsys.readouterr().out


def test_models_stand_side_by_side_with_their_costs(capsys):
    quick, slow = Cost(extra_calls=1, recovered_after=2.0), Cost(extra_calls=3, recovered_after=4.0)
    trials = [trial("a", model="big", cost=quick), trial("b", model="big", cost=slow)]
    file_run([*trials, trial("a", "crashed", model="small"), trial("b", model="small")], "--json", "r.json")
    lines = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert ["big", "2/2"] in lines and ["small", "1/2"] in lines
    big = read_json("r.json")["statistics"]["models"]["big"]
    assert (big["extra_calls"], big["recovered_after"]) == (2, 3)
