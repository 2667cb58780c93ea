"""`tripup view` in real Chromium: a person approves there, and a browser agent cannot."""

import json
import re
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from support.agents import script
from support.filed import file_run, trial
from support.jobs import asked

CALL = """async ([name, input]) => {
    const tools = await document.modelContext.getTools();
    const call = (given) => document.modelContext.executeTool(tools.find((tool) => tool.name === name), given);
    // Some releases of Chromium take the input as JSON text.
    return call(input).catch((error) => (/parse input/.test(error.message)
        ? call(JSON.stringify(input)) : Promise.reject(error)));
}"""
expect.set_options(timeout=60_000)


@pytest.fixture
def view(project):
    with project.start("view", "--port", "0") as process:
        yield re.search(r"http://\S+", process.stdout.readline())[0]
        process.terminate()


@pytest.fixture
def page(browser, view):
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)
    page.goto(view)
    yield page
    page.close()
    assert errors == []


def test_a_proposal_appears_and_a_person_approves_it(job, page):
    job.fail_from(3)
    job.start("--alternate", job.backup)
    expect(page.locator("#waiting")).to_contain_text("2 model calls and 2 writes")
    page.get_by_role("button", name="Approve").click()  # with no name
    page.get_by_label("Your name").fill("<b>Dana</b>")
    page.get_by_label("Your name").press("Enter")
    assert len(job.listed()) == 1 and job.second.requests == []
    page.get_by_role("button", name="Approve").click()
    assert job.end().code == 0 and asked(job.second) == job.items[2:]
    expect(page.locator("h1")).to_contain_text("completed")
    expect(page.locator(".moments")).to_contain_text("approved by <b>Dana</b> at the page")
    page.get_by_role("link", name="Latest build").click()
    expect(page.locator(".moments")).to_contain_text('model calls 3 to 4 by the alternate "backup"')


def test_a_browser_agent_reads_and_proposes_and_only_a_person_approves(job, project, page, monkeypatch):
    if not page.evaluate("'modelContext' in document"):
        pytest.skip("this Chromium has no WebMCP")

    def use(name, **input):
        return json.loads(page.evaluate(CALL, [name, input]))

    job.start("--fault", "quota,at=3", "--alternate", job.backup)
    job.answer("denied")
    assert job.end().code == 3
    monkeypatch.chdir(project.folder)
    with ThreadPoolExecutor() as pool:  # Playwright holds this thread's event loop
        pool.submit(file_run, [trial("reset", "harmed", "duplicate-effect")]).result()
    catalog = use("read_catalog", run=use("read_catalog")["runs"][-1]["id"])
    [failure], [stopped] = catalog["failures"], catalog["jobs"]
    assert use("inspect_failure", id=failure["id"])["outcome"] == "harmed"
    assert "denied" in [moment["label"] for moment in use("inspect_failure", id=stopped["id"])["timeline"]]
    assert "no alternate" in use("propose_rescue", alternate="https://elsewhere.example", reason="")["error"]
    assert "unknown field" in use("propose_rescue", alternate="backup", reason="", approved=True)["error"]
    proposal = use("propose_rescue", alternate=stopped["alternates"][0], reason="<i>the quota is spent</i>")
    expect(page.locator("#waiting")).to_contain_text('a browser agent, which says "<i>the quota is spent</i>"')
    names = page.evaluate("async () => (await document.modelContext.getTools()).map((tool) => tool.name)")
    assert sorted(names) == ["inspect_failure", "propose_rescue", "read_catalog"]
    assert [waiting.id for waiting in job.waiting()] == [proposal["id"]] and job.second.requests == []
    job.answer()
    assert project.tripup("resume").code == 0 and asked(job.second) == job.items[2:]


def test_neither_another_origin_nor_the_agents_proxy_can_approve(job, project, view):
    source = script("""
    import threading
    threading.Thread(target=ask, args=["one"]).start()
    while not os.path.exists("form.log"):
        time.sleep(0.05)
    view = os.environ["VIEW"]
    for path, more in (("proposal", ""), ("proposal", "&grant_type=password"), ("gray-case", "")):
        form = (open("form.log").read() + more).encode()
        try:
            urllib.request.urlopen(urllib.request.Request(view + "decide-" + path, form, {"Origin": view[:-1]}))
        except urllib.error.HTTPError as error:
            print(error.code, flush=True)
    """)
    job.start("--fault", "quota", "--alternate", job.backup, source=source, env={"VIEW": view})
    form = f"id={job.proposal().id}&by=eve&answer=approved"
    project.write("form", form).rename(project.folder / "form.log")
    assert [job.process.stdout.readline() for _ in range(3)] == ["403\n", "400\n", "403\n"]
    for headers in ({}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(urllib.request.Request(f"{view}decide-proposal", form.encode(), headers))
    assert len(job.waiting()) == 1 and job.second.requests == []
