"""Tests that a combination of faults is called minimal only if fewer faults will not do."""

import asyncio
from dataclasses import replace

import pytest
from msgspec import structs

from tripup.core.verdicts import Finding, Outcome
from tripup.engine.explore.combinations import Failures
from tripup.faults.plan.spec import format_case, parse_case


def on(path, *faults):
    """Returns a `--fault` value with these faults on the first calls of a path, one each."""
    return " + ".join(f"{fault},on=http:GET {path},at={at}" for at, fault in enumerate(faults, 1))


ONE_RESET_EACH = " + ".join(on(path, "reset") for path in ("/a", "/b", "/c"))


def reported(runner, faults):
    """Returns the failure that a search reports once it has run into these faults."""
    failure = runner.run(parse_case(faults))
    assert failure.signature
    return asyncio.run(Failures(runner).shrink_if_new(failure))


def failing_paths(client, paths=("/a", "/b", "/c")):
    """Reads each path, with retries, and returns the path of each try that failed."""
    failed = []
    for path in paths:
        client.persist(lambda path=path: client.call(path), lambda _, path=path: failed.append(path))
    return failed


def crashes_with_its_last_error(client):
    reasons = []
    try:
        client.persist(lambda: client.call("/a"), lambda failed: reasons.append(failed.why))
    except Exception:
        raise (KeyError if reasons[-1] == 500 else TypeError) from None


def bears_one_failure_of_a_or_two_in_all(client):
    failed = failing_paths(client)
    if failed.count("/a") > 1 or len(failed) > 2:
        raise KeyError


def breaks_if_a_fails_alone_or_all_do(client):
    if failing_paths(client) in (["/a"], ["/a", "/b", "/c"]):
        raise KeyError


def breaks_on_the_last_page_or_after_three_failures(client):
    failed = failing_paths(client, [f"/rows?page={page}" for page in range(1, 5)])
    if len(set(failed)) > 2 or failed == ["/rows?page=4"]:
        raise KeyError


def cannot_parse_any_source(client):
    for source in ("/a", "/b", "/c"):
        try:
            client.call(source)
            break
        except Exception as failed:
            if failed.why == "garbled":
                raise KeyError from None


def needs_all_three(client):
    if len(set(failing_paths(client))) == 3:
        raise KeyError


@pytest.mark.parametrize(
    ("agent", "large", "small"),
    [
        (
            crashes_with_its_last_error,
            on("/a", "reset", "rate-limit", "server-error"),
            "server-error,on=http:GET /a,at=1,times=forever",
        ),
        (bears_one_failure_of_a_or_two_in_all, ONE_RESET_EACH, "reset,on=http:GET /a,at=1,times=2"),
        (breaks_if_a_fails_alone_or_all_do, ONE_RESET_EACH, "reset,on=http:GET /a,at=1"),
        (
            breaks_on_the_last_page_or_after_three_failures,
            " + ".join(f"reset,on=http:GET /rows,at={at}" for at in (1, 3, 5)),
            "reset,on=http:GET /rows,at=4",
        ),
        (
            cannot_parse_any_source,
            f"{on('/a', 'reset')} + {on('/b', 'reset')} + {on('/c', 'bad-json')}",
            "bad-json,on=http:GET /a,at=1",
        ),
    ],
)
def test_three_faults_are_shrunk_to_the_one_that_is_enough(rig, agent, large, small):
    shrunk = reported(rig(agent, 200), large)
    assert (format_case(shrunk.result.case), shrunk.complete) == (small, True)


def test_a_pair_is_found_though_no_three_of_the_four_faults_fail(rig):
    def agent(client):
        failed = set(failing_paths(client, ("/a", "/b", "/c", "/d")))
        if len(failed) == 4 or failed == {"/b", "/d"}:
            raise KeyError

    shrunk = reported(rig(agent, 400), f"{ONE_RESET_EACH} + {on('/d', 'reset')}")
    assert format_case(shrunk.result.case) == f"{on('/b', 'reset')} + {on('/d', 'reset')}"


def test_one_fault_is_enough_even_if_it_also_does_worse(rig):
    runner = rig(lambda client: failing_paths(client) and {}["key"], 200)
    run = runner.run

    def run_with_harm_unless_all_fire(case):
        result = run(case)
        if len(case) == 3:
            return result
        findings = [Finding("wrong-effect", None, "", Outcome.HARMED), *result.trial.findings]
        return replace(result, trial=structs.replace(result.trial, outcome=Outcome.HARMED, findings=findings))

    runner.run = run_with_harm_unless_all_fire
    assert len(reported(runner, ONE_RESET_EACH).result.case) == 1


def test_a_combination_is_fully_shrunk_only_once_every_subset_has_been_run(rig):
    runner = rig(needs_all_three, 400)
    shrunk = reported(runner, ONE_RESET_EACH)
    assert (format_case(shrunk.result.case), shrunk.complete) == (ONE_RESET_EACH, True)
    assert {on(path, "reset") for path in ("/a", "/b", "/c")} <= runner.results.keys()


def test_a_short_budget_is_owned_up_to_and_leaves_runs_to_confirm(rig):
    runner = rig(needs_all_three, 8)
    assert not reported(runner, ONE_RESET_EACH).complete
    assert runner.left == 2
