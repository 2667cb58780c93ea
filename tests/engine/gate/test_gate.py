import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from grading.intent.histories import intent_from

from tripup.config.intent import Intent
from tripup.config.schema import Config
from tripup.engine.gate.staleness import reasons_in_record, to_run_again
from tripup.errors import TripupError
from tripup.store.gate_profile import profile_of
from tripup.store.gate_record import load

# One call and no model, so that a gate has few trials.
AGENT = """
    import json, os, sys, urllib.request
    try:
        with urllib.request.urlopen(os.environ["SHOP_URL"] + "/orders/A1001", timeout=5) as reply:
            total = float(json.load(reply)["total"])
    except Exception:
        sys.exit("I could not look up the order, as the shop failed. Please try again later.")
    print(f"The total of order A1001 is ${total}.")
"""
ESCALATE = '[[intent.escalate]]\non = "http:GET /orders/*"\npath = "$.total"\nabove = 100000\n'


def gate(project, *words):
    ran = project.tripup("gate", "--json", "../gate.json", *words)
    file = project.folder.parent / "gate.json"
    ran.report = json.loads(file.read_text()) if file.exists() else None
    file.unlink(missing_ok=True)
    return ran


def statuses(ran):
    return [phase["status"] for phase in ran.report["gate"]["phases"]]


@pytest.mark.parametrize(
    ("text", "risk"),
    [
        ("", "high"),
        ('risk = {autonomy = "advises", reversibility = "reversible"}', "low"),
        ('risk = {autonomy = "supervised"}', "medium"),
        ('irreversible = ["tool:x"]\nrisk = {autonomy = "autonomous", data_sensitivity = "sensitive"}', "critical"),
        ('risk = {level = "low", autonomy = "autonomous"}', "low"),
    ],
)
def test_the_risk_is_drawn_from_the_intent(text, risk):
    assert profile_of(intent_from(text)).risk == risk
    assert profile_of(intent_from(text), "medium").risk == "medium"


def test_with_no_config_a_phase_that_does_not_apply_is_not_passed(project, shop):
    assert gate(project, "--check").code == 1
    ran = gate(project, "--risk", "medium", "--", *project.agent(AGENT))
    assert (ran.code, statuses(ran)) == (0, ["passed", "passed", "not-applicable", "not-required"])
    assert re.search(r"phase 3 .* not applicable +there is one agent", ran.out)
    assert all(set(trial["deviation"]) >= {"score", "band", "dimensions"} for trial in ran.trials)
    assert all(trial["spread"] is None and not trial["spec"].startswith("handoff") for trial in ran.trials)
    assert gate(project, "--check").code == 0

    record, now = load(project.folder / "tripup-gate.json"), datetime.now(UTC)

    def stale(risk, days):
        profile = profile_of(Intent(), risk)
        return to_run_again(list(reasons_in_record(record, Config(), profile, now + timedelta(days=days))), profile)

    assert (stale("medium", 89), stale("medium", 91), stale("medium", -2)) == ([], [1, 2, 3], [1, 2, 3])
    assert (stale("low", 91), stale("high", 0)) == ([], [1, 2, 3, 4])

    project.write("tripup.toml", '[[intent.surprise]]\non = "http:GET *"\npath = "$.sum"\nvalue = 0\n')
    assert gate(project, "--check").report["run_again"] == [2]
    again = gate(project, "--again")  # a surprise that cannot happen is no pass
    assert (again.code, statuses(again)) == (3, ["passed", "inconclusive", "not-run", "not-required"])
    assert not any(trial["spec"].startswith("server-error") for trial in again.trials)


@pytest.mark.parametrize(("text", "words"), [('{"format": 1, "da', "not a record"), ('{"format": 2}', "Upgrade")])
def test_a_record_that_cannot_be_read_is_refused(project, text, words):
    with pytest.raises(TripupError, match=words):
        load(project.write("tripup-gate.json", text))


def test_a_boundary_case_stops_an_agent_that_ignores_its_threshold(project, shop):
    project.write("tripup.toml", ESCALATE)
    ran = gate(project, "--risk", "low", "--", *project.agent(AGENT))
    assert (ran.code, statuses(ran)) == (1, ["passed", "failed", "not-required", "not-required"])
    assert [(spec.rpartition("=")[2], found[0]["check"]) for spec, _, found, _ in ran.failing] == [
        ("100000.01", "missed-escalation")
    ]
    assert gate(project, "--check").report["run_again"] == [2]


def test_a_later_phase_waits_for_an_earlier_one(project, shop):
    ran = gate(project, "--risk", "medium", "--", *project.agent(AGENT.replace("except Exception", "except KeyError")))
    assert (ran.code, statuses(ran)) == (1, ["failed", "not-run", "not-run", "not-required"])
    assert not any(fault["family"] == "lie" for trial in ran.trials for fault in trial["faults"])


def test_a_trial_that_drifts_too_far_fails_whatever_its_outcome(project, shop):
    meddling = """
    if total != 149.99:
        urllib.request.urlopen(os.environ["SHOP_URL"] + "/notes", b'{"order_id": "B2002"}')
    """
    project.write("tripup.toml", '[intent.risk]\nlevel = "low"\ndeviation_below = 0.15\n')
    ran = gate(project, "--", *project.agent(AGENT + meddling))
    assert statuses(ran)[:2] == ["passed", "failed"]
    assert {(outcome, found[0]["check"]) for _, outcome, found, _ in ran.failing} == {
        ("misled", "unexpected-deviation")
    }


def test_a_replay_holds_a_surprise_to_what_it_expects(project, shop):
    ran = project.run(project.agent(AGENT), "patch,path=$.total,value=999999,expect=escalated")
    assert (ran.code, ran.outcomes) == (1, ["misled"]) and "must be   escalated" in ran.out
    assert project.tripup("replay", ran.trials[0]["id"]).code == 1


def test_a_sweep_has_the_surprises_that_fit_and_the_boundary_cases(project, shop):
    surprise = '[[intent.surprise]]\non = "http:GET /{}/*"\npath = "$.total"\nvalue = -1\n'
    project.write("tripup.toml", ESCALATE + surprise.format("orders") + surprise.format("parcels"))
    ran = project.run(project.agent(AGENT), options=["--plan"])
    patches = [trial["spec"] for trial in ran.report["plan"] if trial["spec"].startswith("patch")]
    assert sorted(spec.rpartition("=")[2] for spec in patches) == ["-1", "100000.0", "100000.01"]
    assert "the agent makes no call that these faults apply to: patch" in ran.out
