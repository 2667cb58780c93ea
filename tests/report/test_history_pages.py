"""What the pages say across builds, in real Chromium."""

import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.filed import REFUND, history, trial
from support.served import viewing
from support.versions import file_job, file_version

from tripup.cli.main import main
from tripup.demo.backend import say
from tripup.demo.shop import TASK
from tripup.store.catalog.store import Catalog

FAULTS = ("reset", "timeout", "overloaded", "empty-reply", "server-error")
LOST = trial("lost-reply", "harmed", "duplicate-effect", on=REFUND.target)
READ = trial("stale", on="http:GET /orders/{id}")
# Four of the five faults that regress at the second call fail at the first already.
V1 = [LOST, READ, *(trial(fault, "crashed") for fault in FAULTS[:4]), *(trial(fault, at=2) for fault in FAULTS)]
V2 = [*V1[:6], *(trial(fault, "hung", at=2) for fault in FAULTS)]


@pytest.fixture
def catalog():
    with Catalog.open(Path()) as opened:
        yield opened


@pytest.fixture
def visit(browser):
    """Opens a page of `tripup view`. An error in its script fails the test."""
    trouble = []
    with viewing(Path.cwd()) as address, browser.new_page(viewport={"width": 1280, "height": 800}) as page:
        page.on("pageerror", trouble.append)
        yield lambda name="": (page.goto(address + name), page)[1]
    assert trouble == []


def test_regressions_are_at_the_top_with_was_now_and_a_link(catalog, visit):
    file_version(catalog, "v1", "x", V1)
    file_version(catalog, "v2", "y", V2)
    for name in ("catalog.html", ""):
        page = visit(name)
        rows = page.locator("#changes tbody tr")
        expect(rows.locator("th")).to_have_text([f"{fault} on model call 2 of 3" for fault in FAULTS])
        expect(rows.locator("td")).to_contain_text(["recovered", "hung", "v2"] * 5)
        expect(rows.last).to_be_in_viewport()
    rows.first.get_by_role("link", name="recovered").click()
    expect(page.locator(".bar-note")).to_contain_text("v1")
    page.go_back()
    rows.first.locator("th a").click()
    expect(page.locator("h1")).to_contain_text("hung reset on model call 2")
    row = visit("catalog.html").locator(".matrix tbody tr", has_text="reset")
    expect(row.locator("td:nth-last-child(2)")).to_have_text(["v2", "v1"])


@pytest.mark.parametrize("label", ["v1", "lax"])
def test_fail_on_none_fixes_nothing(label, catalog, visit):
    file_version(catalog, "v1", "x", V1)
    file_version(catalog, label, "x", V1, fail_on=["none"])
    page = visit()
    expect(page.locator("h1")).to_contain_text("FAIL")
    expect(page.locator("h1")).to_contain_text("5 failing trials")
    expect(page.locator("#trends .recovered.badge")).to_have_count(0)
    expect(visit("catalog.html").locator(".hero")).to_contain_text("5 cases failing now, and 0 fixed")


def test_a_run_of_one_fault_between_two_sweeps_breaks_nothing(catalog, visit):
    for label, trials in (("a", V1), ("b", [LOST]), ("c", V1)):
        file_version(catalog, label, "x", trials)
    page = visit()
    expect(page.locator("#changes")).to_contain_text("0 regressions, 0 fixed, 5 still failing")
    expect(page.locator(".trend td:nth-child(2)")).to_contain_text(["5 of 11"] * 3)
    expect(page.locator(".trend .badge")).to_have_count(0)


@pytest.mark.parametrize("label", ["v1", "other"])
@pytest.mark.parametrize("then", ["a job", "one fault"])
def test_the_home_page_and_its_search_cover_the_build(then, label, catalog, visit):
    run = file_version(catalog, "v1", "x", V1[::-1])
    if then == "a job":
        file_job(catalog, label)
    else:
        file_version(catalog, label, "x", [READ])
    page = visit()
    expect(page.locator("h1")).to_contain_text("5 failing trials")
    expect(page.locator("#problems code").first).to_have_text(f"tripup replay {LOST.id} --run {run}")
    found = page.evaluate("fetch('tools/read_catalog', {method: 'POST', body: '{}'}).then((reply) => reply.json())")
    assert [(one["run"], one["first_seen"]) for one in found["failures"]] == [(run, "v1")] * 5
    page.get_by_label("Filter").fill("lost-reply")
    page.locator(".matches a").click()
    expect(page.locator("h1")).to_contain_text("harmed lost-reply")


def test_a_filter_matches_tools_and_agents_and_outlasts_back(catalog, visit):
    baseline = history()
    baseline.calls[1].call_id = "c1"  # the model asked for get_order
    file_version(catalog, "v1", "x", V1, agent="clerk", baseline=baseline)
    for name, rows, everything in (("", ".matches tbody tr", 11), ("catalog.html", ".matrix tbody tr:visible", 7)):
        page = visit(name)
        page.get_by_label("Filter").fill("clerk")
        expect(page.locator(rows)).to_have_count(everything)
        page.get_by_label("Filter").fill("get_order")
        page.locator(rows).get_by_role("link").click()
        expect(page.locator("h1")).to_contain_text("stale")
        page.go_back()
        expect(page.get_by_label("Filter")).to_have_value("get_order")
        expect(page.locator(rows)).to_have_count(1)
        page.locator(rows).get_by_role("link").click()
        page.get_by_role("link", name="Back to the matches").click()
        expect(page.locator(rows)).to_contain_text(["stale"])


def test_the_lists_name_each_run_and_put_the_newest_build_in_sight_of_a_phone(catalog, visit):
    for number in range(5):
        file_version(catalog, f"v{number}", "x", V1)
    file_version(catalog, "v5", "y", V2)
    page = visit("catalog.html")
    page.set_viewport_size({"width": 360, "height": 700})
    newest = page.locator(".matrix tbody .cell").first
    expect(newest).to_contain_text("hung")
    box = newest.bounding_box()
    assert box["x"] + box["width"] < 360 == page.evaluate("document.documentElement.scrollWidth")
    file_job(catalog, "v5")
    rows = visit("runs.html").locator("tbody tr")
    expect(rows.nth(0).locator("td")).to_contain_text(["v5", "shop", "real job", "PASS the job completed"])
    expect(rows.nth(1).locator("td")).to_contain_text(["v5", "shop", "sweep", "FAIL"])


AGENT = """
    import sys
    from tripup.demo.agents.chat import ask_model
    print(ask_model([dict(role="user", content=sys.argv[1])], 30).text)
"""


def test_a_command_from_an_older_jobs_page_acts_on_that_job(project, shop, browser):
    agent = [*project.agent(AGENT), TASK]
    for word in ("older", "newer"):
        shop.script = lambda request, word=word: say(f"The {word} answer.")
        assert project.tripup("rescue", "--", *agent).code == 0
    with viewing(project.folder) as address, browser.new_page() as page:
        page.goto(f"{address}runs.html")
        page.locator("tbody a").last.click()
        page.locator("#trials a").click()
        line = page.locator(".hero code").inner_text()
    assert "The older answer." in project.tripup(*shlex.split(line)[1:]).out


def test_a_command_from_an_older_runs_page_acts_on_that_run(catalog, visit, capsys):
    older = file_version(catalog, "v1", "x", [trial("reset", "crashed")])
    file_version(catalog, "v2", "y", [trial("reset", "hung")])
    line = visit(f"run-{older}.html").locator("#problems code").first.inner_text()
    assert main(["show", *shlex.split(line)[2:]]) == 0
    assert "CRASHED" in capsys.readouterr().out
