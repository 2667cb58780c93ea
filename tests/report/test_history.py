"""The rules of the history, as `diff`, `catalog`, the Markdown and the pages all give it."""

import hashlib
import json
import random
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.filed import command, file_run, history, trial
from support.versions import file_job, file_version

from tripup.core.calls import Call, Seam
from tripup.core.verdicts import Outcome
from tripup.report import diff, matrix
from tripup.report.build_history import BuildHistory
from tripup.report.pages.site import Site
from tripup.store.catalog.store import Catalog

AGENTS = ("shop", "billing")
CASES = [(fault, at) for fault in ("reset", "timeout", "empty") for at in (1, 2, 3)]
FLAKY = ("slow", 1)
FAIL_ON = (None, None, ["none"], ["crashed"], ["harmed", "degraded", "inconclusive"])


@pytest.fixture
def catalog():
    with Catalog.open(Path()) as opened:
        yield opened


def one_trial(agent, case, outcome, repeat=0):
    made = trial(case[0], outcome, at=case[1], repeat=repeat)
    return replace(made, id=hashlib.sha256(f"{agent}{case}".encode()).hexdigest()[:12])


def random_agents(rng):
    outcomes = ("recovered", "recovered", "escalated", "degraded", "crashed", "crashed", "silent")
    return {agent: {case: rng.choice(outcomes) for case in CASES} for agent in AGENTS}


def random_run(rng, catalog, build, code, agents):
    """Files a run of any kind. Its flaky case ends as chance has it."""
    kind = rng.choice(("sweep", "quick", "one fault", "shard", "gate", "cut short", "job"))
    if kind == "job":
        return file_job(catalog, build, rng.choice(("recovered", "crashed", "escalated")))
    agent = rng.choice(AGENTS)
    outcomes = agents[agent] | {FLAKY: None}
    cases = {
        "quick": rng.sample(list(outcomes), 4),
        "one fault": rng.sample(list(outcomes), 1),
        "shard": list(outcomes)[rng.randrange(3) :: 3],
        "cut short": list(outcomes)[: rng.randint(1, 9)],
    }.get(kind, list(outcomes))
    trials = []
    for case in cases:
        for repeat in range(2 if kind == "gate" else 1):
            outcome = outcomes[case] or rng.choice(("recovered", "crashed"))
            made = one_trial(agent, case, "inconclusive" if rng.random() < 0.1 else outcome, repeat)
            if kind == "gate" and outcome == "degraded":  # it deviates more than the gate allows
                made = replace(made, passed=False)
            trials.append(made)
    return file_version(catalog, build, code, trials, agent, rng.choice(FAIL_ON), finished=kind != "cut short")


def sweep(catalog, build, code, agents, **options):
    """Files a whole sweep of each agent, with enough samples to show that the flaky case varies."""
    for agent, outcomes in agents.items():
        trials = [one_trial(agent, case, outcome) for case, outcome in outcomes.items()]
        trials += [one_trial(agent, FLAKY, outcome, n) for n, outcome in enumerate(("recovered", "crashed"))]
        file_version(catalog, build, code, trials, agent, **options)


def moved(found):
    return [(change.after.trial.id, change.was, change.now) for change in found.regressed + found.changes["fixed"]]


@pytest.mark.parametrize("seed", range(25))
def test_the_same_code_never_shows_a_regression_or_a_fix(seed, catalog):
    rng = random.Random(seed)
    agents = random_agents(rng)
    labels = [rng.choice(("a", "b", "c", "d", "d-dirty")) for _ in range(10)]
    sampled_at = rng.randrange(len(labels))
    for place, label in enumerate(labels):
        if place == sampled_at:  # no later run may take these samples' place, so they have a label of their own
            for agent in AGENTS:
                samples = [one_trial(agent, FLAKY, one, n) for n, one in enumerate(("recovered", "crashed"))]
                file_version(catalog, "sampled", "x", samples, agent)
        random_run(rng, catalog, label, "x", agents)
    account = BuildHistory.of(catalog)
    found = [account.changes(build) for build in account.tested]
    found += [account.changes_in_run(catalog, run) for run in catalog.runs()]
    found += [account.between(one, other) for one in account.tested for other in account.tested]
    assert [moved(one) for one in found if one and (moved(one) or one.regressions)] == []
    assert [row for row in matrix.rows(account, split=True) if row.fixed_in] == []


@pytest.mark.parametrize("seed", range(15))
def test_a_planted_change_shows_as_just_those_cases(seed, catalog):
    rng = random.Random(seed)
    old = random_agents(rng)
    planted = rng.sample(CASES, 4)
    became = {"recovered": "hung", "escalated": "hung", "degraded": "harmed", "silent": "harmed"}
    new = old | {"shop": old["shop"] | {case: became.get(old["shop"][case], "recovered") for case in planted}}
    sweep(catalog, "v1", "x", old, fail_on=rng.choice(FAIL_ON))
    for _ in range(4):
        random_run(rng, catalog, rng.choice(("v1", "v1.1", "v1.2")), "x", old)
    for _ in range(2):
        random_run(rng, catalog, "v2", "y", new)
    sweep(catalog, "v2", "y", new, fail_on=rng.choice(FAIL_ON))
    for _ in range(4):  # more of the new code, and a return to the old
        random_run(rng, catalog, *rng.choice((("v2", "y", new), ("v3", "y", new), ("v1", "x", old))))

    account = BuildHistory.of(catalog)
    expected = sorted((one_trial("shop", case, "hung").id, old["shop"][case], new["shop"][case]) for case in planted)
    v1, v2 = account.builds["v1"], account.builds["v2"]
    for found in (account.changes(v2), account.between(v1, v2)):
        assert sorted(moved(found)) == expected
        assert [change.first_seen for change in found.regressed] == ["v2"] * len(found.regressed)
    for build in account.tested:
        found = account.changes(build)
        assert build is v2 or not (found and moved(found))
    rows = matrix.rows(account, split=True)
    cases = {case.id: (row.first_seen, row.fixed_in) for row in rows for case in row.cases if case.first_seen}
    site = Site(catalog)
    top = site.build_page(v2).partition('id="problems"')[0]
    for id, _, now in expected:
        assert cases.pop(id) == (("v1", "v2") if now == "recovered" else ("v2", None))
        case = v2.cases[id, ""]
        assert f'href="{site.links.trial(case.run, case.trial.index)}"' in top
    assert set(cases.values()) == {("v1", None)}


def kinds(capsys, *builds):
    code, output, _ = command(capsys, "diff", *builds, "--json")
    found = json.loads(output)
    return code, {kind: [one["spec"] for one in found[kind]] for kind in diff.HEADINGS if found[kind]}


def test_a_change_that_no_fingerprint_shows_is_still_a_regression(catalog, capsys):
    file_version(catalog, "a", "x", [trial("reset")])
    file_version(catalog, "b", "x", [trial("reset", "crashed")])
    code, output, _ = command(capsys, "diff")
    assert code == 1 and "a library or a setting did, or these cases are flaky" in output
    file_version(catalog, "b", "x", [trial("reset")])
    file_version(catalog, "b", "x", [trial("reset", "crashed")])
    assert kinds(capsys) == (0, {"changed": [trial("reset").spec]})


def test_a_case_is_held_against_its_last_result_however_old(catalog, capsys):
    file_version(catalog, "v1", "x", [trial("reset"), trial("slow")])
    file_version(catalog, "v2", "y", [trial("slow")])
    file_version(catalog, "v3", "y", [trial("reset", "crashed"), trial("slow")])
    code, output, _ = command(capsys, "diff")
    assert code == 1 and "recovered in v1  crashed" in output and "code changed in shop.py" in output
    assert kinds(capsys, "v2", "v3") == (0, {"first_judged": [trial("reset").spec]})


def test_a_failure_with_no_earlier_result_regresses_only_at_a_new_call(catalog, capsys):
    longer = history()
    longer.calls.append(Call(6, Seam.HTTP, "http:GET /stock", result="{}"))
    untried, new = trial("reset", "crashed"), trial("reset", "crashed", on="http:GET /stock")
    file_version(catalog, "v1", "x", [trial("slow")])
    file_version(catalog, "v2", "y", [untried], baseline=longer)
    assert kinds(capsys) == (3, {"first_judged": [untried.spec]})
    file_version(catalog, "v2", "y", [new], baseline=longer)
    assert kinds(capsys) == (1, {"new_failures": [new.spec], "first_judged": [untried.spec]})


@pytest.mark.parametrize(("passes", "kind"), [(1, "changed"), (5, "fixed")])
def test_a_flaky_case_is_fixed_only_by_more_passes_than_chance_gives(passes, kind, catalog, capsys):
    file_version(catalog, "v1", "x", [trial("reset"), trial("reset", "crashed", repeat=1)])
    file_version(catalog, "v2", "y", [trial("reset", repeat=n) for n in range(passes)])
    assert kinds(capsys) == (0, {kind: [trial("reset").spec]})
    (row,) = json.loads(command(capsys, "catalog", "--json")[1])["rows"]
    assert row["fixed_in"] == ("v2" if kind == "fixed" else None)


def test_another_expectation_changes_nothing(catalog, capsys):
    file_version(catalog, "a", "x", [trial("reset")])
    file_version(catalog, "b", "x", [trial("reset", expected=[Outcome.ESCALATED], passed=False)])
    assert kinds(capsys) == kinds(capsys, "b", "a") == (0, {})


def test_a_label_that_is_used_again_for_new_code_is_the_newest_build(catalog, capsys):
    for label, code, outcome in (("main", "x", "recovered"), ("pr1", "y", "crashed"), ("main", "z", "recovered")):
        file_version(catalog, label, code, [trial("reset", outcome)])
    file_version(catalog, "pr2", "w", [trial("reset", "crashed")])
    assert kinds(capsys) == (1, {"new_failures": [trial("reset").spec]})


def test_the_catalog_gives_cases_with_another_history_their_own_row(catalog, capsys):
    file_version(catalog, "v1", "x", [trial("reset", "crashed"), trial("reset", at=2)])
    file_version(catalog, "v2", "y", [trial("reset", "crashed"), trial("reset", "crashed", at=2)])
    lines = [" ".join(line.split()[:-1]) for line in command(capsys, "catalog")[1].splitlines()[1:3]]
    assert lines == ["reset model call 2 recovered crashed v2 v2", "reset model call 1 crashed crashed v1 v2"]
    (row,) = json.loads(command(capsys, "catalog", "--json")[1])["rows"]
    assert (row["first_seen"], [case["first_seen"] for case in row["cases"]]) == ("v1", ["v1", "v2"])


def test_the_pull_request_summary_leads_with_what_changed():
    file_run([trial("reset"), trial("slow", "crashed"), trial("empty", "silent")], build="main")
    trials = [trial("reset", "hung"), trial("slow"), trial("empty", "silent")]
    file_run(trials, "--markdown", "r.md", build="pr", run="r2")
    top, _, problems = Path("r.md").read_text().partition("### ")
    assert "Since build `main`: 1 regression, 1 fixed, 1 still failing." in top
    assert "| recovered | hung | pr |" in top and f"tripup replay {trials[0].id} --run r2" in problems


def test_a_command_names_one_sample_of_one_run(capsys):
    file_run([trial("reset"), trial("reset", "hung", repeat=1)], run="old")
    file_run([trial("reset", "crashed")], run="new")
    id = trial("reset").id[:4]
    for options, outcome in (("", "CRASHED"), ("--run old", "RECOVERED"), ("--run old --index 1", "HUNG")):
        assert outcome in command(capsys, "show", id, *options.split())[1]
    refusals = {"--run gone": "`tripup import`", "--run old --index 7": "at index 7", "--index 1": "needs --run"}
    for options, said in refusals.items():
        code, _, errors = command(capsys, "replay", id, *options.split())
        assert code == 2 and said in errors
