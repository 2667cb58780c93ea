"""Real kills, and real resumes."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support.agents import script
from support.jobs import BATCH, Job, asked
from support.project import KEY, Project

from tripup.demo.backend import results, say, use
from tripup.demo.rescue import blurbing_model
from tripup.protocols import http_responses
from tripup.rescue import proposals
from tripup.rescue.entries import Decided
from tripup.store.catalog.store import Catalog

# It tells the test of each step by a way that passes no proxy, and waits there.
STEPPING = script("""
import datetime, socket, uuid
def step(name):
    host, port = os.environ["SHOP_URL"].removeprefix("http://").split(":")
    with socket.create_connection((host, int(port))) as line:
        line.sendall(f"GET /step?{name}={os.getpid()} HTTP/1.1\\r\\n\\r\\n".encode())
        line.recv(1)
keeps = "KEEPS" in os.environ
done = json.load(open("done.json")) if keeps and os.path.exists("done.json") else []
step("start")
for item in http("GET", "/items")["items"]:
    if item not in done:
        text = ask(f"It is {datetime.datetime.now()}. Request {uuid.uuid4()}. Describe {item}")
        step(f"answered-{item}")
        http("POST", "/blurbs", {"item": item, "text": text, "request_id": str(uuid.uuid4())})
        step(f"written-{item}")
        done.append(item)
        if keeps:
            with open("done.json", "w") as file:
                json.dump(done, file)
""")
# Each kind of step meets each kind of kill, and each step of the job meets one.
AGENT_DIES_AT = ["start", "reading", "asking-item-1", "writing-item-1", "answered-item-2", "written-item-2"]
BOTH_DIE_AT = ["start", "reading", "answered-item-1", "written-item-1", "asking-item-2", "writing-item-2"]
TRIPUP_DIES_AT = ["asking-item-2", "answered-item-2", "writing-item-2"]
EVERY_STEP = ["start", "reading"]
EVERY_STEP += [f"{step}-item-{item}" for item in (1, 2) for step in ("asking", "answered", "writing", "written")]


def killed_at(job, step, victims, env=None):
    """Runs the job until that step, and kills -9 while it is under way."""
    agent, fired = [], []

    def reach(name):
        if name == step and not fired:
            fired.append(name)
            for pid in [job.process.pid] * ("tripup" in victims) + agent[-1:] * ("agent" in victims):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def model(request):
        reach(f"asking-{request.messages[-1].text.split()[-1]}")
        return say(f"Take {len(job.first.model_calls)}.")  # asked twice, it answers differently

    def service(request):
        for name, pid in request.query.items():
            agent.append(int(pid))
            return reach(name) or {}
        reply = job.store(request)
        reach(f"writing-{request.body['item']}" if request.method == "POST" else "reading")
        return reply

    job.first.script, job.first.service = model, service
    ran = job.run(source=STEPPING, env=env)
    assert fired and ran.code == (-9 if "tripup" in victims else 1), ran


def kill_and_resume(folder, step, victims, env):
    with Job(project := Project(folder)) as job:
        job.have(2)
        killed_at(job, step, victims, env)
        resumed = project.tripup("resume", env=env)
        if step.startswith("writing") and "tripup" in victims:
            [question] = job.waiting()
            assert resumed.code == 3 and step.removeprefix("writing-") in question.failed
            proposals.decide(folder, question.id, "made", "dana", "a test")
            resumed = project.tripup("resume", env=env)
        assert resumed.code == 0 and job.store.written == job.items, (step, resumed)
        cut_off = step.startswith("asking") and "tripup" in victims  # that reply never reached anyone
        assert len(job.first.model_calls) == 2 + cut_off, step


@pytest.mark.parametrize(
    ("victims", "env", "steps"),
    [
        (["agent"], {}, AGENT_DIES_AT),
        (["tripup", "agent"], {}, BOTH_DIE_AT),
        (["tripup"], {"KEEPS": "1"}, TRIPUP_DIES_AT),
    ],
    ids=["the agent", "both", "tripup, with a checkpoint"],
)
def test_a_kill_at_every_step_never_repeats_or_loses_a_write(tmp_path, victims, env, steps):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda step: kill_and_resume(tmp_path / step, step, victims, env), steps))


@pytest.mark.skipif("TRIPUP_THOROUGH" not in os.environ, reason="takes minutes; set TRIPUP_THOROUGH=1")
@pytest.mark.parametrize("env", [{}, {"KEEPS": "1"}], ids=["no checkpoint", "a checkpoint"])
@pytest.mark.parametrize("victims", ["agent", "tripup", "tripup and agent"])
@pytest.mark.parametrize("step", EVERY_STEP)
def test_every_kill_at_every_step(tmp_path, step, victims, env):
    kill_and_resume(tmp_path, step, victims, env)


def test_a_write_that_a_person_finds_unmade_is_sent_again(job, project):
    job.first.service = lambda request: (
        http_responses.json_response({}, 504) if len(job.store.blurbs) == 2 else job.store(request)
    )
    assert job.run().code == 1
    job.first.service = job.store
    assert project.tripup("resume").code == 3
    [question] = job.listed()
    assert "it got HTTP 504" in question["detected"] and job.store.written == job.items[:2]
    assert "--made or --not-made" in project.tripup("approve", question["id"], "--by", "dana").err
    assert "tripup resume" in project.tripup("approve", question["id"], "--by", "dana", "--not-made").out
    assert project.tripup("resume").code == 0 and job.store.written == asked(job.first) == job.items


@pytest.mark.parametrize("status", [502, 503])
def test_a_drills_error_after_a_commit_leaves_the_write_in_doubt(job, project, status):
    assert job.run("--fault", f"error-after-commit,on=http:POST *,at=3,status={status}").code == 1
    assert project.tripup("resume").code == 3
    [question] = job.listed()
    assert f"it got HTTP {status}" in question["detected"] and job.store.written == job.items[:3]
    project.tripup("approve", question["id"], "--by", "dana", "--made")
    assert project.tripup("resume").code == 0 and job.store.written == job.items


@pytest.mark.parametrize("fault", ["rate-limit,on=http:POST *,at=3", "kill,on=agent,at=5"])
def test_a_write_whose_fate_is_known_needs_nobody(job, project, fault):
    assert job.run("--fault", fault).code == 1
    assert project.tripup("resume").code == 0 and job.store.written == asked(job.first) == job.items


def test_a_job_that_departs_from_its_journal_stops_for_a_person(job, project):
    assert job.run("--fault", "quota,at=3").code == 3
    project.agent(BATCH.replace("ask(item)", "ask('Praise ' + item)"))
    seen = len(job.first.requests)
    stopped = project.tripup("resume")
    assert stopped.code == 3 and "user: Praise item-1" in stopped.err and len(job.first.requests) == seen
    assert project.tripup("approve", job.waiting()[0].id, "--by", "dana").code == 0
    assert project.tripup("resume").code == 3  # that approval did not cover writing item 1 a second time
    assert "names the same thing as a finished write" in job.waiting()[0].detected
    assert job.store.written == job.items[:2]


def test_a_tool_that_passes_no_seam_is_not_run_again_unasked(job, project):
    job.first.script = lambda request: say("Sent.") if results(request, "send_mail") else use(request, "send_mail")
    source = script("""
    tools = [{"type": "function", "function": {"name": "send_mail"}}]
    messages = [{"role": "user", "content": "Send it."}]
    chat = lambda: http("POST", "/chat/completions", dict(model="m", messages=messages, tools=tools),
                        base=os.environ["OPENAI_BASE_URL"])["choices"][0]["message"]
    messages.append(chat())
    print("mail", file=open("outbox.log", "a"), flush=True)
    messages.append({"role": "tool", "tool_call_id": messages[-1]["tool_calls"][0]["id"], "content": "ok"})
    print(chat()["content"])
    """)
    assert job.run("--fault", "quota,at=2", source=source).code == project.tripup("resume").code == 3
    assert (project.folder / "outbox.log").read_text() == "mail\n"
    assert "send_mail" in job.answer().failed
    assert project.tripup("resume").out == "Sent.\n"


def test_a_decorated_function_runs_once_and_a_kill_inside_it_is_a_question(job, project):
    source = script("""
    import tripup
    @tripup.tool
    def handle(item):
        print(item, file=open("handled.log", "a"), flush=True)
        if item == "b":
            os.kill(os.getpid(), 9)
    for item in "abc":
        ask(item), handle(item)
    """)
    assert (job.run(source=source).code, project.tripup("resume").code) == (1, 3)
    proposals.decide(project.folder, job.waiting()[0].id, "made", "dana", "a test")
    assert project.tripup("resume").code == 0 and (project.folder / "handled.log").read_text() == "a\nb\nc\n"


def test_a_job_can_be_run_again_from_its_record_alone(job, project):
    job.start("--fault", "quota,at=3", "--alternate", job.backup)
    job.answer()
    assert job.end().code == 0
    with Catalog.open(project.folder) as catalog:
        [trial] = catalog.trials(job.record.job)
    before = len(job.first.requests), len(job.second.requests), job.record.hashes
    again = project.tripup("replay", trial.id)
    assert again.code == 0 and "The same as on the record: 4 model calls and 4 writes" in again.out
    project.agent(BATCH.replace('"text"', '"blurb"'))
    assert "At step 3, this call of POST /blurbs is not on the record" in project.tripup("replay", trial.id).out
    assert (len(job.first.requests), len(job.second.requests), job.record.hashes) == before


def test_an_approval_outlives_a_kill_and_a_running_job_cannot_be_resumed(job, project):
    job.start("--fault", "quota,at=3", "--alternate", job.backup)
    proposal = job.proposal()
    assert "still running" in project.tripup("resume").err
    job.process.kill()
    job.end()
    assert project.tripup("approve", proposal.id, "--by", "dana").code == 0
    assert project.tripup("resume").code == 0
    assert (job.store.written, asked(job.second), len(job.record.all(Decided))) == (job.items, job.items[2:], 1)


def test_sigterm_lets_a_write_end_so_that_its_fate_is_known(job, project):
    def service(request):
        if request.method == "POST" and len(job.store.blurbs) == 1:
            job.process.terminate()
            threading.Event().wait(0.3)
        return job.store(request)

    job.first.service = service
    assert job.run().code == 130
    assert project.tripup("resume").code == 0 and job.store.written == job.items


def test_a_slow_write_that_the_agent_retries_is_made_once(job, project):
    def service(request):
        job.until((project.folder / "retrying.log").exists)
        return job.store(request)

    job.first.service = service
    ran = job.run(source=script("""
    try:
        http("POST", "/blurbs", {"item": "slow"}, timeout=0.5)
    except TimeoutError:
        open("retrying.log", "w")
        time.sleep(0.2)
        print(http("POST", "/blurbs", {"item": "slow"}), http("POST", "/blurbs", {"item": "slow"}))
    """))  # fmt: skip
    assert ran.out == "{'id': 1} {'id': 2}\n" and job.store.written == ["slow", "slow"]


def test_credentials_stay_off_the_record_and_still_work_after_a_resume(job, project):
    tokens = []

    def service(request):
        if request.path == "/login":
            tokens.append(f"tok-{len(tokens)}-5f2b8c9d1e")
            return {"access_token": tokens[-1]}
        return job.store(request) if request.headers["authorization"] == f"Bearer {tokens[-1]}" else None

    job.first.service = service
    job.first.script = lambda request: (
        say(f"{KEY} or ${{OPENAI_API_KEY}}") if asked(job.first) == ["key?"] else blurbing_model(request)
    )
    source = script("""
    login = {"Authorization": "Bearer " + http("POST", "/login", {"user": "bot"})["access_token"]}
    print(ask("key?"))
    for item in http("GET", "/items", headers=login)["items"]:
        http("POST", "/blurbs", {"item": item, "text": ask(item)}, login)
    """)
    first, second = job.run("--fault", "quota,at=4", source=source), project.tripup("resume")
    assert (first.code, second.code) == (3, 0) and job.store.written == job.items
    assert first.out == second.out == f"{KEY} or ${{OPENAI_API_KEY}}\n"
    assert not any(secret.encode() in job.files() for secret in (KEY, *tokens))
    assert job.record.path.stat().st_mode & 0o077 == 0


def test_the_writes_of_a_real_mcp_server_are_made_once(job, project):
    project.write("server.py", """
    from mcp.server.mcpserver import MCPServer
    server = MCPServer("notes")
    @server.tool()
    def save(text: str) -> str:
        print(text, file=open("notes.log", "a"), flush=True)
        return f"saved {text}"
    server.run()
    """)  # fmt: skip
    source = script(f"""
    import asyncio
    from mcp import Client, StdioServerParameters
    words = ["-m", "tripup", "mcp", "--", {sys.executable!r}, "server.py"]
    async def main():
        async with Client(StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))) as client:
            for item in ("a", "b", "c"):
                print((await client.call_tool("save", dict(text=ask(item)))).content[0].text)
    asyncio.run(main())
    """)
    assert job.run("--fault", "quota,at=3", source=source).code == 3
    resumed = project.tripup("resume")
    assert (resumed.code, resumed.out) == (0, "saved A fine a.\nsaved A fine b.\nsaved A fine c.\n")
    assert (project.folder / "notes.log").read_text() == "A fine a.\nA fine b.\nA fine c.\n"


def test_prune_takes_a_completed_jobs_record_and_spares_one_that_can_be_resumed(job, project):
    assert job.run().code == 0
    completed = job.record.path
    assert job.run("--fault", "quota,at=2").code == 3
    pruned = project.tripup("prune", "--keep", "0")
    assert "1 run, with the records of 1 rescue" in pruned.out and f"kept job {job.record.job}" in pruned.out
    assert not completed.parent.exists() and project.tripup("resume").code == 0
