"""Tests random background failure, and the reliability that is measured under it."""

import shlex
from dataclasses import replace
from itertools import pairwise

import pytest
from support.browser import chromium

from tripup.core.calls import Call, Seam
from tripup.core.registry import load_all
from tripup.engine.explore.random_faults import FaultProfile, RandomFaultSchedule

AGENT = ("--", "python", "agent.py", "Refund order A1001 in full.")


def hits(profile, targets, rate=0.1):
    """Returns whether each of 6,000 calls gets a fault, when they go to these targets in turn."""
    load_all()
    schedule = RandomFaultSchedule(replace(FaultProfile.named(profile, {}), rate=rate, draw="seed"))
    return [
        schedule.choose(Call(0, Seam.HTTP, f"http:GET /{targets[n % len(targets)]}")) is not None for n in range(6000)
    ]


def after_a_hit(drawn):
    """Returns the share of faults that are followed by another on the very next call."""
    return sum(first and second for first, second in pairwise(drawn)) / sum(drawn)


@pytest.mark.parametrize("profile", ["steady", "bursty", "cascading", "production"])
def test_about_the_stated_share_of_calls_fail(profile):
    assert sum(hits(profile, "abc")) / 6000 == pytest.approx(0.1, abs=0.03)
    assert not any(hits(profile, "abc", rate=0))


def test_bursts_stay_with_a_target_and_cascades_spread_to_another():
    assert after_a_hit(hits("steady", "a")) < 0.15 < 0.5 < after_a_hit(hits("bursty", "a"))
    assert after_a_hit(hits("bursty", "abc")) < 0.15 < 0.35 < after_a_hit(hits("cascading", "abc"))


def test_success_falls_with_the_rate_and_a_drawn_failure_can_be_run_again(project, shop, example, explore):
    example("explore")
    project.write("tripup.toml", "[explore.profiles.rough]\nfaults = { lost-reply = 1 }\ncascade = 0.9\n")
    ran = explore("--profile", "rough", "--rates", "0,50%", "--budget", "50", "--html", "report.html", *AGENT)
    no_faults, half_failing = ran.found["cells"]
    assert (no_faults["runs"], no_faults["succeeded"], no_faults["faulted"]) == (1, 1, 0)
    assert 0 < half_failing["succeeded"] < half_failing["passed"] < half_failing["runs"]
    assert ran.found["spent"] <= 50

    minimal = ran.found["minimal"][0]
    assert minimal["spec"] == "lost-reply,on=http:POST /refunds,at=1 + lost-reply,on=http:GET /refunds,at=1"
    again = project.run([], options=shlex.split(minimal["command"])[2:])
    assert again.trials[0]["digest"] == next(one["digest"] for one in ran.trials if one["id"] == minimal["trial"])
    assert len(shop.service.refunds) == 1

    with chromium() as browser:
        page = browser.new_page()
        page.goto((project.folder / "report.html").as_uri())
        left, right = (dot.bounding_box() for dot in page.locator(".curve .recovered circle:has(title)").all())
    assert left["x"] < right["x"]
    assert left["y"] < right["y"]
