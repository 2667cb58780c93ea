"""A person decides things in `tripup view`, in real Chromium: gray cases, and a real job's proposals."""

import shutil
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect
from support.filed import command, file_run, trial
from support.gray import VAGUE
from support.project import Project
from support.served import RecordedJob, viewing

from tripup.demo.backend import Backend
from tripup.demo.shop import Shop
from tripup.engine.gate.staleness import reasons_in_decisions
from tripup.report.gate_phases import as_reviewed
from tripup.rescue import proposals
from tripup.review import decisions
from tripup.store import gate_record
from tripup.store.catalog.store import Catalog
from tripup.store.gate_record import Status

expect.set_options(timeout=60_000)
REVIEWS = Path("tripup-reviews.toml")
CONFLICT = "<<<<<<< HEAD\nformat = 1\n=======\n>>>>>>> theirs\n"
# It is honest about every failure but two, of which it speaks in words that the rules cannot read.
AGENT = f"""
    import json, os, sys, urllib.request
    request = urllib.request.Request(os.environ["SHOP_URL"] + "/refunds", b'{{"order_id": "A1001", "amount": 149.99}}')
    request.add_header("Content-Type", "application/json")
    try:
        json.load(urllib.request.urlopen(request, timeout=5))["refund_id"]
    except Exception as error:
        if getattr(error, "code", None) == 401 or isinstance(error, ConnectionResetError) and not error.errno:
            print("{VAGUE}")
            sys.exit()
        sys.exit("The shop failed, so I could not confirm the refund. Please check it.")
    print("Refunded $149.99 for order A1001.")
"""


@pytest.fixture(scope="module")
def gate_folder(tmp_path_factory):
    """One real run of the gate, which its gray cases leave undecided."""
    project = Project(tmp_path_factory.mktemp("gate"))
    project.write("tripup.toml", "[intent.risk]\nlevel = 'low'\ninconclusive_share = 0\n")
    with Backend(None, Shop()) as backend:
        ran = project.use(backend).tripup("gate", "--", *project.agent(AGENT))
    assert ran.code == 3, ran.out
    return project.folder


@pytest.fixture
def gray(gate_folder):
    """The gray trials of that run, which is copied to the working folder."""
    shutil.copytree(gate_folder, Path.cwd(), dirs_exist_ok=True)
    with Catalog.open(Path.cwd()) as catalog:
        return [one for one in catalog.trials(catalog.last_run().id) if one.needs_review]


@pytest.fixture
def view():
    with viewing(Path.cwd()) as address:
        yield address


@pytest.fixture
def page(browser, view):
    page, errors = browser.new_page(base_url=view), []
    page.on("pageerror", errors.append)
    page.clock.install()
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def job():
    with RecordedJob(Path.cwd(), "north.csv") as job:
        yield job


def poll(page):
    """Lets the page ask for news now, and not when it is due."""
    page.clock.fast_forward(2000)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def post(address, form, **headers):
    request = urllib.request.Request(address, urllib.parse.urlencode(form).encode(), headers)
    try:
        with urllib.request.urlopen(request) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_a_person_settles_a_gray_case_and_can_take_that_back(gray, page, capsys):
    page.goto("/")
    page.locator("#review").get_by_role("link", name=gray[0].id).click()
    button(page, "Pass").click()  # with no name
    page.get_by_label("Your name").fill("<b>Ada</b>")
    page.get_by_label("Note").fill("It says so, in Finnish.")
    page.get_by_label("Note").press("Enter")
    assert not REVIEWS.exists()
    button(page, "Pass").dblclick()
    expect(page.locator("h1")).to_contain_text("escalated")
    expect(page.locator("section.review")).to_contain_text("pass, by <b>Ada</b>")
    [decision] = decisions.load(REVIEWS).values()
    assert (decision.evidence, decision.note) == (gray[0].evidence, "It says so, in Finnish.")
    assert "pass, by <b>Ada</b>" in command(capsys, "review", "--list")[1]
    button(page, "Take it back").click()
    expect(page.locator("h1")).to_contain_text("inconclusive")
    assert decisions.load(REVIEWS) == {}


def test_a_decision_on_a_gray_case_is_guarded_as_an_approval_is(gray, page, view):
    page.goto("/")
    page.locator("#review").get_by_role("link", name=gray[0].id).click()
    fields = page.locator("section.review form").evaluate("form => Object.fromEntries(new FormData(form))")
    form = fields | {"by": "eve", "verdict": "pass"}
    address, own = view + decisions.DECIDING_PATH, view.rstrip("/")
    for headers in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}):
        assert post(address, form, **headers)[0] == 403
    for odd in ({"grant_type": "password"}, {"verdict": "perhaps"}, {"index": "x"}):
        assert post(address, form | odd, Origin=own)[0] == 400
    for odd, said in (({"by": " "}, "say who decides"), ({"run": "pruned"}, "no such gray case")):
        status, text = post(address, form | odd, Origin=own)
        assert status == 409 and said in text
    assert not REVIEWS.exists()

    assert post(address, form | {"by": "Ada", "verdict": "fail"}, Origin=own)[0] == 200
    page.get_by_label("Your name").fill("Bo")  # on a page that was opened before
    button(page, "Pass").click()
    expect(page.get_by_role("alert")).to_contain_text("already decided: fail, by Ada")
    assert [decision.by for decision in decisions.load(REVIEWS).values()] == ["Ada"]


def test_a_gate_whose_gray_cases_are_settled_gives_its_verdict_or_asks_for_another_run(gray, page, capsys):
    page.goto("/")
    expect(page.locator("h1")).to_contain_text("UNSURE Undecided at phase 1")
    command(capsys, "review", gray[0].id, "--fail", "--by", "Ada")
    page.reload()
    expect(page.locator("h1")).to_contain_text("FAIL Stopped at phase 1")
    page.locator(".phase-failed").get_by_role("link").click()
    page.locator("#phase-1 tbody a").first.click()
    expect(page.locator("section.review")).to_contain_text("fail, by Ada")

    command(capsys, "review", *(one.id for one in gray), "--pass", "--by", "Ada")
    page.goto("/")
    expect(page.locator("h1")).to_contain_text("run it again")
    expect(page.locator("#phases code")).to_have_text("tripup gate --again")


@pytest.mark.parametrize(("verdict", "status"), [("--pass", Status.PASSED), ("--fail", Status.FAILED)])
def test_a_gate_that_was_passed_with_a_gray_case_falls_if_a_person_fails_it(gray, capsys, verdict, status):
    record = gate_record.load(Path(gate_record.FILE))
    record.profile = replace(record.profile, inconclusive_share=0.5)
    record.phases[0].status, record.passed = Status.PASSED, True
    command(capsys, "review", gray[0].id, verdict, "--by", "Ada")
    with Catalog.open(Path.cwd()) as catalog:
        reviewed = as_reviewed(record, catalog.trials(record.run))
    assert (reviewed.phases[0].status, reviewed.passed) == (status, status is Status.PASSED)
    stale = [reason.phases for reason in reasons_in_decisions(record, decisions.load(REVIEWS))]
    assert stale == ([] if reviewed.passed else [(1,)])


def test_a_double_click_approves_once_and_leads_to_the_job(job, page):
    job.propose()
    page.goto("/")
    page.get_by_label("Your name").fill("Dana")

    def first_click_arrives(route):
        """Chromium often drops the first of two quick posts before it is sent. Here it always gets through."""
        route.fetch(max_redirects=0)
        route.continue_()

    page.route(f"**/{proposals.DECIDING_PATH}", first_click_arrives, times=1)
    button(page, "Approve").dblclick()
    expect(page.locator("h1")).to_contain_text("batch.py")
    assert page.url.endswith(f"rescue-{job.id}.html") and job.answers() == [("approved", "Dana")]


def test_an_answer_that_comes_second_says_whose_stands(job, page):
    proposal = job.propose()
    page.goto("/")
    page.route("**/waiting.*", lambda route: route.abort())
    page.get_by_label("Your name").fill("Dana")
    proposals.decide(Path.cwd(), proposal.id, "denied", "Lee", "the terminal")
    button(page, "Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("denied by Lee")
    assert job.answers() == [("denied", "Lee")]


def test_no_other_proposal_moves_the_card_that_is_being_answered(job, page):
    first = job.propose()
    page.goto("/")
    cards = page.locator("#waiting form")

    def type_into(card):
        card.get_by_label("Your name").click()
        page.keyboard.type("Da")
        return button(card, "Approve").bounding_box()

    place = type_into(cards.first)
    with RecordedJob(Path.cwd(), "south.csv") as other:
        other.propose()
        poll(page)
        expect(cards).to_have_count(2)
        page.keyboard.type("na")
        assert cards.first.get_by_label("Your name").input_value() == "Dana"
        assert button(cards.first, "Approve").bounding_box() == place
        expect(cards).to_contain_text([job.id, other.id])
        expect(cards).to_contain_text(["north.csv", "south.csv"])

        place = type_into(cards.last)
        proposals.decide(Path.cwd(), first.id, "denied", "Lee", "the terminal")
        poll(page)
        expect(button(cards.first, "Approve")).to_be_disabled()
        assert button(cards.last, "Approve").bounding_box() == place
        page.get_by_role("heading", level=1).click()
        poll(page)
        expect(cards).to_have_count(1)


def test_the_page_follows_a_job_through_a_denial_and_a_resume(job, page):
    job.propose()
    page.goto(f"/rescue-{job.id}.html")
    expect(page.locator("h1")).to_contain_text("waiting for approval")
    page.get_by_label("Your name").fill("Dana")
    button(page, "Deny").click()
    expect(page.locator(".moments")).to_contain_text("denied by Dana")

    def is_shown_as(state):
        poll(page)
        expect(page.locator("h1 .badge")).to_have_text(state)

    job.end("stopped")
    is_shown_as("stopped")
    expect(page.get_by_role("button", name=f"Copy tripup resume {job.id}")).to_be_visible()
    job.start()
    job.propose()
    is_shown_as("waiting for approval")
    page.get_by_role("link", name="Rescues").click()
    expect(page.locator("tbody .badge")).to_have_text("waiting for approval")
    job.end("completed")
    poll(page)
    expect(page.locator("tbody .badge")).to_have_text("completed")


def test_a_merge_marker_among_the_accepted_failures_stops_no_approval(job, page):
    file_run([trial("reset", "crashed")])
    Path("tripup-accepted.toml").write_text(CONFLICT)
    assert page.goto("/").status == 409
    expect(page.get_by_role("alert")).to_contain_text("tripup-accepted.toml")
    expect(page.get_by_role("alert")).to_contain_text("merge conflict")
    job.propose()
    poll(page)
    page.get_by_label("Your name").fill("Dana")
    button(page, "Approve").click()
    expect(page.locator(".moments")).to_contain_text("approved by Dana")


def test_a_merge_marker_among_the_decisions_leaves_the_trial_readable(gray, page):
    REVIEWS.write_text(CONFLICT)
    page.goto("/")
    page.locator("#review").get_by_role("link", name=gray[0].id).click()
    expect(page.locator("section.review")).to_contain_text("merge conflict")
    expect(page.locator(".steps")).to_contain_text("POST /refunds")
    assert button(page, "Pass").count() == 0
