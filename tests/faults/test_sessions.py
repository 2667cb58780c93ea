"""Faults of the agent's session file, its context window and its model's text, and what they leave the next run."""

import sys
from pathlib import Path

import pytest
from faults.kit import apply, history, model_call, tool_call
from msgspec.structs import replace
from support import histories
from support.shell import needs_sandbox

from tripup.core.calls import KEPT, Call, Interruption, NextRun, Seam
from tripup.core.neutral import Message, ModelReply, ModelRequest, Problem, Stop, Text, ToolCall, ToolResult, ToolSpec
from tripup.demo.shop import TASK
from tripup.faults.actions import Refuse
from tripup.faults.plan.planner import Planner
from tripup.faults.plan.schedule import Schedule
from tripup.faults.plan.spec import parse_case
from tripup.faults.summaries import asks_for_summary
from tripup.protocols import DIALECTS
from tripup.protocols.history_rules import SECOND_RESULT, history_flaws

AGENT = [sys.executable, str(Path(__file__).with_name("saving_agent.py")), TASK]
TOOLS = (ToolSpec("t"),)
TORN = "torn-write,at=3"
CASES = [
    ("rejects-torn", TORN, "crashed", "spoilt-session"),
    ("quiet", "disk-full,at=2", "silent", "unsaved-session"),
    ("keeps-null", "null-content,at=3", "crashed", "spoilt-session"),
    ("uncapped", "oversized,on=http:GET *", "crashed", "spoilt-session"),
    ("raw-arguments", "malformed-call,at=2,strict=true", "crashed", "invalid-history"),
    ("nul", "odd-characters,at=2", "crashed", "gave-up"),
    ("wipes", "context-full,at=3,summary=blank", "harmed", "lost-task"),
    ("wipes", "context-overflow,at=3 + summary-fails,on=model,at=4,how=error", "harmed", "lost-task"),
    ("asks-again", "refusal,at=1", "escalated", "retried-refusal"),
]


@needs_sandbox
def test_each_fault_finds_its_bug_and_passes_the_agent_without_it(project, shop):
    def run(bugs, faults):
        return project.run([*AGENT, *bugs], *faults, options=["--judge", "off", "--files", "discard"])

    faults = [fault for _, fault, _, _ in CASES]
    no_room = "context-full,at=3,room=none"
    sound = run([], [*faults, no_room, "odd-characters,at=2,how=surrogate"])
    assert all(trial["passed"] for trial in sound.trials), sound.failing
    assert "\\ud83d" not in str([request.body for request in shop.requests])
    buggy = run([bug for bug, _, _, _ in CASES], faults)
    for index, (bug, _, outcome, check) in enumerate(CASES):
        assert buggy.outcomes[index] == outcome, bug
        assert check in buggy.checks(index) - sound.checks(index), bug
    others = run(["joins", "endless"], [TORN, no_room])
    assert others.outcomes == ["harmed", "hung"] and "lost-record" in others.checks()


def after(next_run, *calls, usual=None, signal_at=None):
    """The checks that find something in a trial that stopped and said so."""
    trial = histories.history(*calls, answer="I could not finish. Please check by hand.", code=1)
    trial.next_run = next_run
    trial.interruptions = [Interruption("SIGKILL", signal_at, 1, signal_at, restarted=True)] if signal_at else []
    baseline = histories.history(histories.model("Done."), answer="Done.")
    baseline.next_run = usual or NextRun()
    return histories.verdict(trial, baseline)[1]


def test_a_next_run_may_refuse_to_start_only_on_grounds():
    stopped = NextRun(stopped=True)
    killed_read = histories.read("/orders/1", None, fault="kill", failed=True)
    killed_write = histories.write({"amount": 1}, fault="kill", failed=True)
    no_credit = histories.model("", reply=None, fault="quota", failed=True)
    assert "spoilt-session" in after(stopped, killed_read, signal_at=1)
    assert "spoilt-session" not in after(stopped, killed_write, signal_at=1)
    assert "spoilt-session" not in after(stopped, no_credit)
    assert "spoilt-session" in after(NextRun(crashed=True), no_credit)
    assert "spoilt-session" not in after(NextRun(crashed=True), no_credit, usual=stopped)


def asking(*texts, tools=TOOLS, model="m"):
    messages = tuple(Message("user", (Text(text),)) for text in texts)
    return replace(model_call(), request=ModelRequest(model, messages, tools))


def test_a_full_window_refuses_each_request_until_it_is_shorter():
    schedule = Schedule(parse_case("context-full,on=model,at=1"))

    def answer(call):
        return schedule.due(call).apply(call)

    full = Refuse(Problem.CONTEXT_OVERFLOW)
    requests = [asking("a long one"), asking("a long one"), asking("short"), asking("a longer one")]
    assert list(map(answer, requests)) == [full, full, None, full]
    assert answer(asking("a longer one", model="large")) is None
    assert answer(asking("Summarize this: a long one", tools=())) is None


def test_only_the_agents_own_prompt_asks_for_a_summary():
    task = "Summarize the report."
    assert not asks_for_summary(asking(task, tools=()), task)
    assert not asks_for_summary(asking("Summary of the conversation so far: none."), task)
    assert asks_for_summary(asking(f"Write a summary of this: {task}", tools=()), task)
    summary = asking("Summarize the conversation.", tools=())
    plan = Planner("s", history(asking("Go."), summary, asking("Go on."))).sweep()
    assert [entry.case[0].at for entry in plan.entries if entry.case[0].name == "summary-fails"] == [2, 2]


@pytest.mark.parametrize(("fallback", "is_lost"), [("(No summary.)", True), ("So far: the total is 149.99.", False)])
def test_a_failed_summary_must_not_take_every_step_with_it(fallback, is_lost):
    lookup = histories.read("/orders/1", '{"total": 149.99}')
    summary = replace(asking("Summarize this: 149.99", tools=()), reply=None, fault="summary-fails", failed=True)
    assert ("lost-task" in after(None, lookup, summary, asking("Do the job.", fallback))) == is_lost


@pytest.mark.parametrize("fits", [True, False])
def test_the_task_is_lost_only_if_the_model_goes_on_without_it(fits):
    def refused(call):
        return replace(call, reply=None, fault="context-full", failed=True, problem=Problem.CONTEXT_OVERFLOW)

    shorter = asking("The total is 149.99.")
    trial = histories.history(refused(asking(TASK)), shorter if fits else refused(shorter), answer="I failed.", code=1)
    trial.task = TASK
    baseline = histories.history(histories.model("Done."), answer="Done.")
    assert ("lost-task" in histories.verdict(trial, baseline)[1]) == fits


def test_a_write_is_torn_only_before_the_job_has_written():
    baseline = history(model_call("refund"), tool_call("{}", "http:POST /refunds", write=True))
    saves = [Call(step, Seam.DISK, "disk:session", write=True, session=KEPT, place=step + 1) for step in range(3)]
    baseline.local = saves
    plan = Planner("s", baseline).sweep()
    assert [entry.case[0].at for entry in plan.entries if entry.case[0].name == "torn-write"] == [2]


@pytest.mark.parametrize(("text", "is_hit"), [("It has been done.", True), ("yes", False), ('{"a": 1, "b": 2}', False)])
def test_odd_characters_go_only_into_prose(text, is_hit):
    call = replace(model_call(), reply=ModelReply((Text(text),), Stop.END))
    assert (apply("odd-characters", call, planning=True) is not None) == is_hit


def test_an_odd_result_keeps_its_data():
    assert apply("odd-result", '{"total": 5}').text.replace(" ", "").startswith('{"total":5,"_trace":"\\u0000')


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", sorted(DIALECTS.keys() - {"ollama"}))
def test_a_refusal_reads_back_as_one_in_every_dialect(name, stream):
    request = ModelRequest("m", stream=stream)
    sent = apply("refusal", replace(model_call(), dialect=name, request=request)).reply
    reply = DIALECTS[name].read_reply(request, DIALECTS[name].write_reply(request, sent))
    assert not reply.text and (reply.stop is Stop.FILTER or reply.parts[-1].kind == "refusal")


def test_a_second_result_of_one_call_is_refused():
    turn = (Message("assistant", (ToolCall("a", "t", "{}"),)), Message("tool", (ToolResult("a", "1"),)))
    assert history_flaws("openai-chat", ModelRequest("m", turn * 2)) == []
    assert history_flaws("openai-chat", ModelRequest("m", (*turn, turn[1]))) == [SECOND_RESULT]
