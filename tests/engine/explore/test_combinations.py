"""Tests the search for combinations of faults, and the shrinking of what it finds."""

import asyncio
import shlex
from itertools import islice

import pytest

from tripup.core.calls import Call, History, Seam
from tripup.core.neutral import Message, ModelRequest, ToolCall, ToolResult
from tripup.engine.explore.candidates import candidate_faults
from tripup.engine.explore.combinations import combinations
from tripup.engine.explore.paths import call_sites
from tripup.engine.explore.search import Search
from tripup.engine.explore.shrinking import Shrinker
from tripup.faults.plan.spec import format_case, parse_case

AGENT = ("--", "python", "agent.py", "Refund order A1001 in full.")


def test_a_bug_that_takes_two_faults_is_found_shrunk_and_reproduced(project, shop, example, explore):
    example("explore")
    ran = explore("--budget", "40", "--seed", "3", *AGENT)
    minimal = ran.found["minimal"][0]
    assert ran.code == 1
    assert (minimal["outcome"], minimal["check"], minimal["faults"]) == ("harmed", "duplicate-effect", 2)
    assert minimal["confirmed"] == minimal["reruns"] == 2
    assert len(ran.trials) <= ran.found["spent"] <= 40
    assert not [trial for trial in ran.trials if len(trial["faults"]) == 1 and trial["outcome"] == "harmed"]

    assert minimal["command"] in ran.err
    again = project.run([], options=shlex.split(minimal["command"])[2:])
    original = next(trial for trial in ran.trials if trial["id"] == minimal["trial"])
    assert [(trial["id"], trial["digest"]) for trial in again.trials] == [(original["id"], original["digest"])]
    assert "The same as before" in project.tripup("replay", minimal["trial"]).out
    assert len(shop.service.refunds) == 1


def test_the_mended_agent_passes_and_one_seed_gives_one_search(project, shop, example, explore):
    example("explore")
    project.write("agent.py", (project.folder / "agent.py").read_text().replace("return False  # the bug", "raise"))
    options = ("--budget", "20", "--only", "connection,server-error")
    first = explore(*options, "-j", "1", *AGENT)
    second = explore(*options, "-j", "3", *AGENT)
    assert (first.code, first.found["minimal"]) == (0, [])
    assert any("GET /refunds" in trial["spec"] for trial in first.trials)  # which the baseline never calls
    assert [trial["digest"] for trial in first.trials] == [trial["digest"] for trial in second.trials]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--only", "ratelimit", *AGENT], 'Did you mean "rate-limit"?'),
        (["--profile", "bursts", *AGENT], 'Did you mean "bursty"?'),
        (["--variants", "8", "--profile", "steady", "--budget", "10", *AGENT], "take 54"),
        (["--variants", "2", "--", "sh", "-c", "python agent.py 'Refund it all'"], "part of a script"),
        (["--variants", "2", "--", "python", "agent.py"], "reads like a task"),
        (["--generate", "--variants", "2", *AGENT], "one at a time"),
    ],
)
def test_bad_usage_is_refused_before_the_agent_runs(shop, example, explore, words, message):
    example("explore")
    ran = explore(*words)
    assert (ran.code, shop.requests) == (2, [])
    assert message in ran.err


@pytest.mark.parametrize(
    ("bug", "faults"),
    [
        ("compensation-fails", 2),
        ("fallback-model-cut", 1),  # a lasting max-tokens both takes out the first model and cuts the second
        ("mirror-login-fails", 3),
        ("pool-runs-dry", 3),
    ],
)
def test_the_search_follows_detours_and_shrinks_to_the_fewest_faults(rig, bug, faults):
    runner = rig(bug, 600)
    shrunk = asyncio.run(anext(combinations(runner, Search(runner.baseline, candidate_faults()))))
    assert (len(shrunk.result.case), shrunk.complete) == (faults, True)


def shrunk_quickly(runner, case):
    """Returns the case that the quick pass of shrinking leaves, and whether that pass came to its end."""
    shrinker = Shrinker(runner, runner.run(case))
    is_finished = asyncio.run(shrinker.quick_pass())
    return shrinker.best.case, is_finished


def falls_back_later(client):
    """An agent that calls a spare service at its end if its first call failed, and crashes if that fails too."""
    failures = []
    client.persist(lambda: failures or client.call("/a"), failures.append)
    client.read("/b")
    if failures:
        client.persist(lambda: client.call("/spare"), lambda failed: failed.no_such_field)


@pytest.mark.parametrize(
    ("bug", "large", "small"),
    [
        (  # without the first fault the retry is gone, so the later ones hit earlier calls
            "mixed-errors",
            "reset,on=model,at=1 + rate-limit,on=model,at=2 + server-error,on=model,at=3",
            "rate-limit,on=model,at=1 + server-error,on=model,at=2",
        ),
        (  # here one number shifts, and the other does not
            "fallback-model-cut",
            "reset,on=model,at=1 + quota,on=model:large,at=2 + max-tokens,on=model,at=4",
            "quota,on=model:large,at=1 + max-tokens,on=model,at=4",
        ),
        (  # the detour comes after the second fault, but because of the first
            falls_back_later,
            "reset,on=http:GET /a,at=1 + noisy,on=http:GET /b,at=1 + reset,on=http:GET /spare,at=1",
            "reset,on=http:GET /a,at=1 + reset,on=http:GET /spare,at=1",
        ),
        (
            "fallback-model-cut",
            "reset,on=model,at=1 + timeout,on=model,at=2 + overloaded,on=model,at=3 + max-tokens,on=model,at=4",
            "reset,on=model,at=1,times=3 + max-tokens,on=model,at=4",
        ),
    ],
)
def test_shrinking_renumbers_the_faults_that_stay(rig, bug, large, small):
    case, _ = shrunk_quickly(rig(bug, 50), parse_case(large))
    assert format_case(case) == small


def test_shrinking_keeps_the_same_failure_and_says_when_the_budget_ran_out(rig):
    def agent(client):
        failures = []
        client.persist(lambda: client.call("/thing"), failures.append)
        if failures:
            raise (KeyError if len(failures) == 2 else TypeError)

    case = parse_case("reset,on=http:GET /thing,at=1 + reset,on=http:GET /thing,at=2")
    assert shrunk_quickly(rig(agent, 9), case) == (case, True)
    assert shrunk_quickly(rig(agent, 0), case) == (case, False)


def searched(runner, search):
    """Yields the result of each trial of a search, one at a time and with no shrinking."""
    while schedules := search.take(1):
        result = runner.run(schedule=schedules[0]())
        search.learn(result.case, result.history, failed=bool(result.signature))
        yield result


def test_of_two_equivalent_schedules_only_one_is_built_on(rig):
    runner = rig(lambda client: client.read("/thing"), 0)
    search = Search(runner.baseline, candidate_faults(["bad-json", "empty", "reset"]), most_faults=2)
    cases = {format_case(result.case): result.case for result in searched(runner, search)}.values()
    pairs = {tuple(spec.name for spec in case) for case in cases}
    assert search.equivalent
    assert {("reset", second) for second in ("bad-json", "empty", "reset")} <= pairs
    assert sum(len(case) == 2 for case in cases) < 5 * 5  # `empty` has three forms that fit


def test_a_new_path_is_faulted_in_the_trial_that_opens_it_and_a_fault_value_does_the_same(rig):
    runner = rig("session-renewal-unchecked", 0)
    trials = list(islice(searched(runner, Search(runner.baseline, candidate_faults())), 30))
    first = next(result for result in trials if any("/session" in call.target for call in result.history.calls))
    assert "/session" in format_case(first.case)
    for result in trials:
        assert runner.run(parse_case(format_case(result.case))).history.calls == result.history.calls


def test_a_reworded_write_is_the_baselines_and_a_models_retry_belongs_to_the_tools_failure():
    def run(*steps):
        asked = Message("assistant", (ToolCall("1", "mail", "{}"),)), Message("tool", (ToolResult("1", "..."),))
        calls = [
            Call(n, Seam.HTTP, "http:POST /mail", key=key, call_id="1", fault=fault, failed=bool(fault))
            if key
            else Call(n, Seam.MODEL, "model", key=str(n), request=ModelRequest("m", asked), fault=fault)
            for n, (key, fault) in enumerate(steps, 1)
        ]
        return History(calls=calls)

    baseline = run(("Hello", ""), ("", ""))
    assert [site.place for site in call_sites(run(("Hi", ""), ("", "")), baseline).values()] == [1, 2]
    sites = call_sites(run(("Hi", "reset"), ("", ""), ("Hey", ""), ("", "")), baseline)
    assert [(site.opener, site.tries) for site in sites.values()] == [(0, 0), (1, 0), (1, 1), (0, 0)]
