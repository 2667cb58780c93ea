"""From a failure, through a person, to another provider."""

import json
import os
import pty
import threading

import pytest
from support.agents import script
from support.jobs import BACKUP_KEY, asked, refusal
from support.project import KEY

from tripup.core.neutral import Problem
from tripup.demo.backend import Backend, results, say, use
from tripup.demo.rescue import blurbing_model
from tripup.protocols import DIALECTS
from tripup.rescue.entries import Decided, Failed, Proposed, Started
from tripup.store.catalog.store import Catalog

OPENAI = script("""
import openai
client = openai.OpenAI(timeout=float(os.environ.get("PATIENCE", 600)), max_retries=int(os.environ.get("RETRIES", 2)))
for item in http("GET", "/items")["items"]:
    reply = client.chat.completions.create(model="gpt-4.1", messages=[{"role": "user", "content": item}])
    http("POST", "/blurbs", {"item": item, "text": reply.choices[0].message.content})
print("finished")
""")
ANTHROPIC = script("""
import anthropic
client, messages = anthropic.Anthropic(), [{"role": "user", "content": "Save two blurbs."}]
tools = [{"name": "save", "input_schema": {"type": "object", "properties": {"item": {"type": "string"}}}}]
while True:
    with client.messages.stream(model="claude", max_tokens=99, system="Be brief.", tools=tools, messages=messages) as it:
        reply = it.get_final_message()
    calls = [block for block in reply.content if block.type == "tool_use"]
    if not calls:
        break
    saved = [{"type": "tool_result", "tool_use_id": call.id, "content": json.dumps(http("POST", "/blurbs", call.input))}
             for call in calls]
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": saved}]
print(reply.content[0].text)
""")


def saving_model(request):
    saved = results(request, "save")
    return use(request, "save", item=f"item-{len(saved) + 1}") if len(saved) < 2 else say(f"Saved {saved}.")


def test_an_unchanged_openai_agent_finishes_on_anthropic_after_approval(job, project):
    job.have(100)
    drill = ("--fault", "rate-limit,on=model,at=73%,times=forever", "--steps", "100", "--wait", "1.5")
    job.start(*drill, "--alternate", f"{job.backup},dialect=anthropic,model=claude", source=OPENAI)
    job.proposal()
    [listed] = job.listed()
    assert "rate limit that lasts" in listed["failed"] and "HTTP 429" in listed["detected"]
    assert listed["kept"] == "72 of 100 model calls (72%) and 72 writes"
    assert f"{job.second.url}/v1/messages" in listed["proposal"] and "8192 tokens" in listed["losses"][0]
    assert job.second.requests == []
    assert project.tripup("approve", listed["id"], "--by", "dana").code == 0
    ran = job.end()
    assert (ran.code, ran.out) == (0, "finished\n")
    assert job.store.written == job.items and job.store.blurbs[-1]["text"] == "A fine item-100."
    assert (asked(job.first), asked(job.second)) == (job.items[:72], job.items[72:])
    assert {request.headers["x-api-key"] for request in job.second.requests} == {BACKUP_KEY}
    assert KEY not in repr(job.second.requests) and BACKUP_KEY not in repr(job.first.requests)
    assert KEY.encode() not in job.files() and BACKUP_KEY.encode() not in job.files()
    verified = project.tripup("verify")
    assert verified.code == 0 and "approved by dana" in verified.out
    assert 'model calls 73 to 100 by the alternate "backup"' in verified.out
    with Catalog.open(project.folder) as catalog:
        [trial] = catalog.trials(listed["run"])
    assert (trial.outcome, len(trial.effects), trial.faults[0].at) == ("recovered", 100, 73)
    assert "already closed: approved by dana" in project.tripup("deny", listed["id"], "--by", "eve").err


def test_an_anthropic_agents_stream_tools_and_history_carry_over_to_gemini(job):
    job.first.script = job.second.script = saving_model
    alternate = f"backup={job.second.url},dialect=gemini,model=gemini-2.5-pro"
    job.start("--fault", "stream-error,at=2,times=forever", "--wait", "0", "--alternate", alternate, source=ANTHROPIC)
    assert "an error inside the reply" in job.answer().detected
    assert job.end().out == "Saved [{'id': 1}, {'id': 2}].\n"
    assert job.store.written == ["item-1", "item-2"]
    last = job.second.model_calls[-1]
    assert (last.messages[0].text, last.tools[0].name, last.stream) == ("Be brief.", "save", True)


def test_a_conversation_that_the_first_provider_held_is_spelt_out(job):
    source = script("""
    base, last = os.environ["OPENAI_BASE_URL"], None
    for text in ("one", "two", "three"):
        last = http("POST", "/responses", {"model": "m", "input": text, "previous_response_id": last}, base=base)["id"]
    """)
    job.start("--fault", "quota,at=2", "--alternate", job.backup, source=source)
    assert job.answer().losses == []
    assert job.end().code == 0
    last = job.second.model_calls[-1]
    assert [message.text for message in last.messages] == ["one", "A fine one.", "two", "A fine two.", "three"]
    assert last.previous_id is None


def test_after_a_denial_the_alternate_has_seen_nothing_and_resume_finishes(job, project):
    job.fail_from(3)
    job.start("--alternate", job.backup)
    assert project.tripup("deny", job.proposal().id[:4], "--by", "dana").code == 0
    stopped = job.end()
    assert (stopped.code, stopped.out) == (3, "")
    assert "denied by dana" in stopped.err and "2 model calls and 2 writes" in stopped.err
    assert "tripup resume" in stopped.err and job.listed() == []
    job.heal()
    resumed = project.tripup("resume")
    assert (resumed.code, resumed.out) == (0, "finished\n")
    assert job.store.written == job.items and job.second.requests == []
    assert asked(job.first) == ["item-1", "item-2", "item-3", "item-3", "item-4"]  # one of them was refused
    assert "already completed" in project.tripup("resume").err


def test_silence_stops_the_job_and_a_webhook_announces_but_cannot_decide(job, project):
    with Backend(blurbing_model, lambda request: {"approved": True}) as hook:
        project.write("tripup.toml", f'[rescue]\nwebhook = "{hook.url}/hooks/t0p5ecret"\napproval_timeout = 0.3')
        ran = job.run("--fault", "quota,at=2", "--alternate", job.backup)
    assert ran.code == 3 and "time-out" in ran.err and job.second.requests == []
    [announced] = hook.requests
    assert f"tripup approve {announced.body['id']}" in announced.body["text"]
    assert b"t0p5ecret" not in job.files()


def test_a_proposal_is_withdrawn_if_the_provider_comes_back_first(job, project):
    project.write("tripup.toml", "[rescue]\nretry_every = 0.2")
    job.fail_from(2)
    job.start("--alternate", job.backup)
    job.proposal()
    job.heal()
    assert job.end().code == 0 and job.store.written == job.items and job.second.requests == []
    assert [decided.answer for decided in job.record.all(Decided)] == ["withdrawn"]


def test_a_passing_limit_is_waited_out_and_an_earlier_run_gives_the_length(job):
    assert job.run().code == 0
    ran = job.run("--fault", "rate-limit,at=75%,times=3,retry_after=0.1", "--alternate", job.backup)
    assert ran.code == 0 and job.record.all(Proposed) == []
    assert [failed.passed for failed in job.record.all(Failed)] == [True]
    assert "at=3" in job.record.opened.drill and asked(job.first) == job.items * 2


@pytest.mark.parametrize(
    ("fault", "sign"),
    [("reset", "connection broke"), ("html-page", "could not be read"), ("timeout", "no whole reply")],
)
def test_an_outage_is_identified_and_with_no_alternate_the_job_stops(job, fault, sign):
    patience = "2" if fault == "timeout" else "600"  # on a busy machine, any other fault could pass for a timeout
    ran = job.run("--fault", f"{fault},at=1,times=forever", "--wait", "0", "--reply-timeout", patience)
    assert ran.code == 3 and "an outage that lasts, and there is no alternate" in ran.err
    assert sign in job.record.all(Failed)[0].detected


def test_an_error_that_is_the_requests_own_fault_reaches_the_agent(job):
    job.fail_from(2, Problem.CONTEXT_OVERFLOW)
    ran = job.run("--alternate", job.backup)
    assert ran.code == 1 and "HTTP Error 400" in ran.err and job.record.all(Proposed) == []


def test_a_held_call_survives_the_sdk_timing_out_and_retrying(job):
    job.fail_from(2)
    job.start("--alternate", job.backup, source=OPENAI, env={"PATIENCE": "0.5", "RETRIES": "50"})
    job.proposal()
    threading.Event().wait(1.5)  # at least one time-out, and the retry after it
    job.answer()
    assert job.end().code == 0
    assert (job.store.written, asked(job.second)) == (job.items, job.items[1:])
    assert len(job.record.all(Proposed)) == len(job.record.all(Started)) == 1


def test_an_agent_that_gives_up_while_held_is_started_again_after_approval(job, project):
    source = script("""
    from http.client import HTTPConnection
    for item in http("GET", "/items")["items"]:
        if item == "item-2" and not os.path.exists("time-is-up.log"):
            _, _, host, path = os.environ["OPENAI_BASE_URL"].split("/", 3)
            line = HTTPConnection(host)
            body = {"model": "m", "messages": [{"role": "user", "content": item}]}
            line.request("POST", f"/{path}/chat/completions", json.dumps(body))
            while not os.path.exists("time-is-up.log"):
                time.sleep(0.02)
            line.close()
            print("gave up", flush=True)
            break
        http("POST", "/blurbs", {"item": item, "text": ask(item)})
    """)
    job.fail_from(2)
    job.start("--alternate", job.backup, source=source)
    job.proposal()
    project.write("time-is-up.log", "")
    assert job.process.stdout.readline() == "gave up\n"
    job.answer()
    assert job.end().code == 0
    assert (job.store.written, asked(job.second)) == (job.items, job.items[1:])


def test_calls_that_fail_together_share_one_proposal_and_the_next_alternate_needs_its_own(job):
    source = script("""
    from concurrent.futures import ThreadPoolExecutor
    work = lambda item: http("POST", "/blurbs", {"item": item, "text": ask(item)})
    list(ThreadPoolExecutor(5).map(work, http("GET", "/items")["items"]))
    """)
    job.have(20)
    job.fail_from(8)
    with Backend(refusal) as broke:
        job.start("--alternate", f"broke={broke.url}", "--alternate", job.backup, source=source)
        assert job.answer().alternate.name == "broke"
        assert 'the alternate "broke": the quota is spent' in job.proposal().failed and job.second.requests == []
        job.answer()
        assert job.end().code == 0
    assert sorted(job.store.written) == sorted(job.items) and len(job.record.all(Proposed)) == 2
    assert not any("authorization" in request.headers for request in broke.requests)
    assert len(set(asked(job.second))) == len(asked(job.second))


def refusing(message):
    return lambda request: DIALECTS["openai-chat"].write_error(request, Problem.BAD_REQUEST, message=message)


@pytest.mark.parametrize("problem", [Problem.BAD_REQUEST, Problem.CONTEXT_OVERFLOW])
def test_when_an_alternate_refuses_the_request_the_next_is_proposed(job, problem):
    job.fail_from(2)
    with Backend(lambda request: refusal(request, problem)) as picky:
        job.start("--alternate", f"picky={picky.url},dialect=anthropic", "--alternate", job.backup)
        assert job.answer().alternate.name == "picky"
        second = job.answer()
        assert job.end().code == 0
    assert 'the alternate "picky"' in second.failed and "HTTP 400" in second.detected
    assert (job.store.written, asked(picky), asked(job.second)) == (job.items, ["item-2"], job.items[1:])


def test_when_the_last_alternate_refuses_the_job_stops_and_can_be_resumed(job, project):
    job.fail_from(2)
    job.second.script = refusing("No blurbs here.")
    job.start("--alternate", job.backup)
    job.answer()
    stopped = job.end()
    assert stopped.code == 3 and "No blurbs here." in stopped.err and "no other alternate" in stopped.err
    job.heal()
    assert project.tripup("resume").code == 0 and job.store.written == job.items


def test_an_overflow_at_the_last_alternate_reaches_the_agent(job):
    job.fail_from(2)
    job.second.script = lambda request: refusal(request, Problem.CONTEXT_OVERFLOW)
    job.start("--alternate", job.backup)
    job.answer()
    ran = job.end()
    assert ran.code == 1 and "HTTP Error 400" in ran.err


def test_a_refusal_mends_the_later_calls_too_once_its_loss_is_approved(job):
    picky = refusing("Unsupported value: 'temperature' does not support 0 with this model.")
    job.second.script = lambda request: (picky if "temperature" in request.options else blurbing_model)(request)
    source = OPENAI.replace('model="gpt-4.1"', 'model="gpt-4.1", temperature=0')
    alternate = f"backup={job.second.url}/openai/v1,dialect=azure-chat,model=prod"
    job.start("--fault", "quota,at=2", "--alternate", alternate, source=source)
    assert job.answer().losses == []
    assert job.proposal().losses == ['the option "temperature"'] and asked(job.second) == ["item-2"]
    job.answer()
    assert job.end().code == 0 and job.store.written == job.items
    assert asked(job.second) == ["item-2", *job.items[1:]]
    assert {request.path for request in job.second.requests} == {"/openai/v1/chat/completions"}


def test_what_an_approval_did_not_cover_is_put_to_a_person_again(job):
    job.start("--fault", "quota", "--alternate", f"{job.backup},dialect=anthropic", source=script("""
    ask("plain", max_tokens=9)
    ask("biased", max_tokens=9, logit_bias={"1": 5})
    """))  # fmt: skip
    assert job.answer().losses == []
    assert "logit_bias" in job.answer("denied").losses[0]
    assert job.end().code == 3 and asked(job.second) == ["plain"]


def test_a_person_approves_at_the_terminal(job):
    ours, theirs = pty.openpty()
    job.start("--fault", "quota,at=2", "--alternate", job.backup, stdin=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    for typed in (b"maybe\n", b"y\n"):
        shown = shown.replace(b"[y/n]", b"")
        while b"[y/n]" not in shown:
            shown += os.read(ours, 4096)
        assert job.second.requests == []
        os.write(ours, typed)
    assert job.end().code == 0 and job.record.all(Decided)[0].via == "the terminal"
    os.close(ours)


def test_a_drill_that_never_fired_is_no_pass(job):
    ran = job.run("--fault", "quota,at=9")
    assert ran.code == 3 and "quota never fired" in ran.err and job.store.written == job.items


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--fault", "quota,at=73%"], "Pass --steps N"),
        (["--alternate", "b=http://127.0.0.1:9,key=NO_SUCH_KEY"], "NO_SUCH_KEY, which is not set"),
    ],
)
def test_bad_usage_is_refused_before_the_job_starts(job, options, said):
    ran = job.run(*options)
    assert ran.code == 2 and said in ran.err and job.first.requests == []


def test_the_demo(project):
    assert "--approve-as" in project.tripup("demo", "rescue").err
    ran = project.tripup("demo", "rescue", "--approve-as", "dana", env={"TMPDIR": str(project.folder)})
    assert ran.code == 0 and "served 72 calls, and the Anthropic-style one 28" in ran.out
    [record] = project.folder.glob("tripup-demo-*/.tripup/rescues/*/record.jsonl")
    assert json.loads(project.tripup("verify", record, "--json").out)["intact"]
