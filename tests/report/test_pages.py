"""The pages in real Chromium, and the server on a real socket."""

import http.client
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect
from support.filed import REFUND, command, events, file_run, history, hostile_run, many, report, trial

from tripup.core.calls import Call, Effect, History, Seam
from tripup.core.verdicts import Outcome
from tripup.report.pages import heat_map
from tripup.report.pages.side_by_side import pairs

VIEW = [sys.executable, "-m", "tripup", "view", "--port"]


@pytest.fixture
def visit(browser):
    """Opens a page. Any error, dialog or request to somewhere else fails the test."""
    pages, trouble = [], []

    def open_page(address, **options):
        url = address if "://" in address else Path(address).absolute().as_uri()
        page = browser.new_page(**options)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append("a dialog"), dialog.dismiss()))
        page.on("request", lambda one: one.url.startswith(url.rpartition("/")[0]) or trouble.append(one.url))
        page.goto(url)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []


@pytest.fixture
def served():
    """Ask for it before `visit`, so that pages, which poll it, close before it stops."""
    with subprocess.Popen([*VIEW, "0"], stdout=subprocess.PIPE, text=True) as process:
        yield re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        process.send_signal(signal.SIGTERM)


def sweep():
    seen = history()
    seen.calls[2].fault = "stream-cut"
    seen.calls[3].arguments = {"amount": 14.0}
    finding = {"expected": 'POST /refunds {"amount": 149.99}', "got": 'POST /refunds {"amount": 14.0}'}
    effects = [Effect(REFUND.target, {"amount": 14.0}, 4)]
    wrong = trial("stream-cut", "harmed", "wrong-effect", at=2, finding=finding, effects=effects)
    gray = trial("empty", "inconclusive", "unsupported-claim", on=REFUND.target, needs_review=True)
    file_run([trial("reset"), trial("slow")], build="v1")
    trials = [trial("reset", "crashed"), trial("slow"), gray, wrong]
    file_run(trials, "--html", "r.html", build="v2", baseline=history(model="m-2"), trial_history=seen)


def test_the_page_leads_from_the_worst_problem_to_its_timeline_by_keyboard(visit):
    sweep()
    page = visit("r.html")
    titles = ["Against earlier builds", "Problems", "Fault × step", "Review queue", "Across builds", "Rates"]
    titles += ["Trials", "Inputs and limits"]
    expect(page.locator(".page h2")).to_have_text(titles)
    expect(page.locator("#problems h3")).to_contain_text(["harmed wrong-effect", "crashed", "inconclusive"])
    expect(page.locator("#problems mark")).to_have_text(["149.99", "14.0"])
    expect(page.locator("#trends")).to_contain_text("was m-1 and is now m-2")
    expect(page.locator(".heat tbody tr", has_text="stream-cut").locator("td")).to_have_text(["", "", "✕harmed"])
    link = page.get_by_role("link", name="Timeline").first
    changes = page.locator("#changes :is(a, summary, .scroll):visible").count()
    for _ in range(len(titles) + changes + 3):  # with the skip link and a copy button
        page.keyboard.press("Tab")
    expect(link).to_be_focused()
    page.keyboard.press("Enter")
    sheet = page.locator(".sheet:target")
    expect(sheet.locator(".struck")).to_contain_text("fault: stream-cut")
    expect(sheet.locator(".steps li", has_text="first wrong step").locator(".step")).to_contain_text(["149.99", "14.0"])
    expect(sheet.locator(".ledger li")).to_contain_text(["149.99", "14.0"])
    expect(page.locator("#problems")).to_be_hidden()
    page.keyboard.press("Escape")
    expect(link).to_be_focused()


def test_each_command_can_be_copied_from_a_report_on_disk(visit):
    sweep()
    page = visit("r.html", permissions=["clipboard-read"])
    page.get_by_role("link", name="Timeline").first.click()
    for scope in (".sheet:target", "#problems"):
        command = page.locator(f"{scope} .command").first
        command.get_by_role("button").press("Enter")
        expect(command.get_by_role("button")).to_have_text("Copied")
        copied = page.evaluate("navigator.clipboard.readText()")
        assert copied.startswith("tripup replay ") and copied == command.locator("code").text_content()
        page.keyboard.press("Escape")
    assert page.locator("code", has_text="tripup ").count() == page.locator(".command button").count()


def test_it_has_a_dark_side_and_fits_a_phone(visit):
    sweep()
    shades = []
    for scheme in ("light", "dark"):
        page = visit("r.html", color_scheme=scheme, viewport={"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        shades.append(int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]))
    assert shades[0] > 200 and shades[1] < 50


def test_ten_thousand_trials_make_a_small_page_in_which_any_can_be_found(visit):
    trials = many(10_000)
    file_run(trials, "--html", "r.html")
    assert Path("r.html").stat().st_size < 5_000_000
    page = visit("r.html")
    expect(page.locator(".heat thead th")).to_have_count(21)
    expect(page.locator("#limits")).to_contain_text("timelines of 400 of the 10,000 trials")
    page.locator(".filter input").fill(trials[-1].id)
    expect(page.locator(".matches tbody tr")).to_contain_text(["fault-19 on model call 500"])
    page.locator(".filter input").fill("crashed")
    page.locator(".matches a").first.click()
    expect(page.locator(".sheet:target h1")).to_contain_text("crashed")


def test_hostile_text_stays_text(served, visit, capsys):
    hostile_run("--html", "r.html")
    command(capsys, "publish", "site", "--author", "<script>alert(1)</script>", "--messages")
    names = [path.name for path in Path("site").glob("*.html")]
    trial_page = max(name for name in names if name.startswith("trial"))
    for address in ("r.html", f"site/{trial_page}", served, served + trial_page, served + "catalog.html"):
        page = visit(address)
        expect(page.locator("main")).to_contain_text("<script>alert(1)</script> [bold red]x[/] \\x1b[2J")
        assert page.locator("main script, .sheet script, i:not([aria-hidden])").count() == 0


def test_the_published_site_needs_no_script(visit, capsys):
    sweep()
    command(capsys, "publish", "site", "--author", "me")
    page = visit("site/index.html", java_script_enabled=False)
    page.get_by_role("link", name="Catalog").click()
    page.get_by_role("link", name="harmed").click()
    expect(page.locator(".wrong")).to_contain_text("POST /refunds")
    expect(page.locator(".steps .same")).to_have_count(2)  # only those before the fault are known to be
    expect(page.locator(".wrong")).to_have_css("border-radius", "8px")  # from the one file that all pages share
    assert max(path.stat().st_size for path in Path("site").glob("trial-*")) < 8_000


def test_the_served_catalog_shows_runs_as_they_arrive(served, visit):
    page = visit(served)
    expect(page.locator("main")).to_contain_text("No trial has run")
    sweep()
    page.reload()
    page.get_by_role("link", name="v1").click()
    expect(page.locator("h1")).to_contain_text("PASS")
    assert "not in the catalog" in page.request.get(served + "nothing").text()
    page.get_by_role("link", name="Runs").click()
    expect(page.locator("tbody tr")).to_contain_text(["v2", "v1"])


def test_the_server_refuses_other_hosts_and_origins(served):
    host = served.split("/")[2]

    def status(method, path="/", **headers):
        connection = http.client.HTTPConnection(host)
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        connection.close()
        assert reply.headers["Content-Security-Policy"] == "frame-ancestors 'none'"
        return reply.status

    assert status("GET") == status("GET", Host="localhost:9") == 200
    assert status("GET", Host="example.test") == status("GET", Host="localhost.example.test") == 403
    assert status("GET", Origin="http://example.test") == 403
    for origin in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}):
        assert status("POST", **origin) == 403
    assert status("POST", Origin=f"http://{host}") == 405  # past the guard
    assert status("GET", "/run-none.html") == status("GET", "/trial-a-1.html") == 404
    second = subprocess.run([*VIEW, host.partition(":")[2]], capture_output=True, text=True)
    assert second.returncode == 2 and "Try another --port" in second.stderr


def test_a_retry_does_not_put_the_timelines_out_of_step():
    baseline, seen = history(), history()
    seen.calls.insert(2, replace(seen.calls[2], reply=None, failed=True, fault="reset"))
    rows = pairs(baseline, seen, trial("reset"))
    assert [(bool(row.baseline), row.same) for row in rows] == [(True, True)] * 2 + [(False, False)] + [
        (True, True)
    ] * 3


def test_the_steps_before_a_fault_stay_together_when_the_agent_starts_again():
    baseline, seen = history(), history()
    seen.calls[:0] = [seen.calls[0], replace(seen.calls[1], result="error", fault="tool-error")]
    rows = pairs(baseline, seen, trial("tool-error"))
    assert [row.same for row in rows] == [True, False, False, True, True, True, True]


def test_a_repeated_write_never_passes_for_the_baselines(visit):
    seen = history()
    seen.calls.insert(3, replace(seen.calls[3], result="{", fault="bad-json"))
    twice = trial("bad-json", "harmed", "duplicate-effect", effects=[REFUND, REFUND])
    assert [(bool(row.baseline), row.same) for row in pairs(history(), seen, twice)[3:5]] == [
        (True, False),
        (False, False),
    ]
    file_run([twice], "--html", "r.html", trial_history=seen)
    expect(visit("r.html").locator(".ledger mark")).to_have_text(["again"])


@pytest.mark.parametrize("kind", ["soak", "rescue"])
def test_a_run_with_no_baseline_or_limits_has_no_empty_card_or_column(visit, kind):
    stream = events([trial("reset", kind=kind, effects=[REFUND], deviation={"score": 0.0, "band": "nominal"})])
    stream[2].scenario.limits = stream[2].scenario.left_out = []
    stream[3].trial.outcome = Outcome.DEGRADED
    report(stream, "--html", "r.html")
    page = visit("r.html")
    expect(page.locator("#trials thead th")).to_have_text(["trial", "outcome", "fault"])
    expect(page.locator("#limits h3")).to_have_text(["What was run"])
    expect(page.locator(".sheet h2")).to_have_text(["Timeline", "Ledger", "How it ended"])
    assert "baseline" not in page.locator(".sheet").text_content().lower()


def test_a_long_timeline_keeps_its_fault_and_says_what_it_skips():
    calls = [Call(n, Seam.HTTP, "http:GET /a", result=str(n), fault="reset" * (n == 4000)) for n in range(1, 5001)]
    rows = pairs(History(calls=calls), History(calls=calls), trial("reset"))
    assert len(rows) < 50 and sum(row.skipped or 1 for row in rows) == 5000
    assert [row.trial.number for row in rows if row.trial and row.trial.fault] == [4000]


def test_a_signal_to_the_agent_is_in_the_column_of_the_call_that_it_cut_short():
    signal = trial("interrupt", on="agent", at=2)
    signal.faults[0].family = "process"
    [heat] = heat_map.maps([trial("reset", at=1), trial("reset", at=2), signal], {})
    assert [(column.title, column.detail) for column in heat.columns] == [("model", "call 1"), ("model", "call 2")]
    assert list(heat.rows[-1].cells) == [1]


@pytest.mark.parametrize(("steps", "is_beside"), [(3, True), (7, False)])
def test_the_heat_map_stands_beside_the_problems_only_if_it_fits_whole(visit, steps, is_beside):
    trials = [trial("reset", "confabulated", at=n, finding={"expected": "a", "got": "b"}) for n in range(1, steps + 1)]
    file_run(trials, "--html", "r.html")
    page = visit("r.html", viewport={"width": 1300, "height": 900})
    problems, heat = (page.locator(name).bounding_box() for name in ("#problems", "#heat-map"))
    assert (problems["y"] == heat["y"]) == is_beside
    assert page.locator("#heat-map .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    page.set_viewport_size({"width": 360, "height": 800})
    assert len({label.bounding_box()["height"] for label in page.locator("#problems dt").all()}) == 1
