"""Made-up runs, filed and reported through the real handlers, for tests of the catalog and the reports."""

import argparse
import asyncio
import hashlib
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from tripup.cli.main import main
from tripup.cli.outputs import add_output_options, report_events
from tripup.config.gate import Gate
from tripup.core.calls import Call, Effect, FaultRecord, History, Seam, Source
from tripup.core.events import BaselineReady, Planned, PlannedTrial, RunFinished, RunStarted, TrialFinished
from tripup.core.neutral import Message, ModelReply, ModelRequest, Stop, Text, ToolCall, ToolResult, ToolSpec
from tripup.core.verdicts import FAILING, Baseline, Finding, Outcome, Scenario, Trial

TASK = "Refund A1001."
REFUND = Effect("http:POST /refunds", {"amount": 149.99}, step=4, tool="refund")
HOSTILE = "<script>alert(1)</script> [bold red]x[/] \x1b[2J\x1b]0;t\x07\x00 ]]> `a` | [l](http://e.test) @me \u202e"
_clock = itertools.count()


def history(model="m-1", prompt="You refund orders.", order='{"id": "A1001", "total": 149.99}', schema=None, task=TASK):
    tools = (ToolSpec("get_order", "Look up an order", schema or {"type": "object"}), ToolSpec("refund"))
    turns = [
        (ToolCall("c1", "get_order", '{"id": "A1001"}'), "http:GET /orders/{id}", None, order),
        (ToolCall("c2", "refund", '{"amount": 149.99}'), REFUND.target, REFUND.arguments, '{"ok": true}'),
    ]
    messages = (Message("system", (Text(prompt),)), Message("user", (Text(task),)))
    calls = []

    def add(seam, target, **fields):
        step = len(calls) + 1
        calls.append(Call(step, seam, target, started=step / 2, ended=step / 2 + 0.25, source=Source.LIVE, **fields))

    def ask(part, stop):
        reply = ModelReply((part,), stop, model=model)
        add(Seam.MODEL, "model", request=ModelRequest("m", messages, tools), reply=reply, status=200)

    for call, target, arguments, result in turns:
        ask(call, Stop.TOOL)
        add(Seam.HTTP, target, arguments=arguments, result=result, write=bool(arguments), committed=bool(arguments))
        messages += (Message("assistant", (call,)), Message("tool", (ToolResult(call.id, result, call.name),)))
    ask(Text("Refunded $149.99."), Stop.END)
    return History(task, calls, [REFUND], answer="Refunded $149.99.", exit_code=0, duration=3.0)


def trial(fault, outcome="recovered", check="", on="model", at=1, finding=None, **fields):
    outcome = Outcome(outcome)
    spec = f"{fault},on={on},at={at}"
    family = "connection" if fault in ("reset", "timeout", "lost-reply") else "refusal"
    findings = []
    if check or outcome in FAILING:
        wording = {"message": f"it {outcome}", "fix": f"mend {check or outcome}", **(finding or {})}
        findings = [Finding(check or outcome.value, 4, outcome=outcome, **wording)]
    defaults = {
        "id": hashlib.sha256(spec.encode()).hexdigest()[:12],
        "digest": hashlib.sha256(f"{spec}{outcome}".encode()).hexdigest()[:16],
        "outcome": outcome,
        "passed": None if outcome is Outcome.INCONCLUSIVE else outcome not in FAILING,
        "faults": [FaultRecord(fault, on, at, 1, step=at, where=f"{on} call {at} of 3", family=family)],
        "findings": findings,
        "exit_code": 0,
        "scenario": "s1",
        "spec": spec,
    }
    return Trial(**defaults | fields)


def events(trials, run=None, baseline=None, trial_history=None, task=TASK, shard="", seed=0, planned=None):
    """Each call is a later run. Trials are numbered in order, unless some have an index already."""
    tick = next(_clock)
    started = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=tick)).isoformat()
    baseline = baseline or history(task=task)
    summary = Baseline(answer=baseline.answer, effects=baseline.effects, model_calls=3, tool_calls=2)
    scenario = Scenario(id="s1", agent="shop", task=task, command=["python", "agent.py"], baseline=summary)
    if not any(one.index for one in trials):
        trials = [replace(one, index=index) for index, one in enumerate(trials)]
    plan = replace(scenario, planned=planned or len(trials), left_out=["call 2 of 3"], limits=["writes were contained"])
    return [
        RunStarted(run or f"run-{tick}", seed, started, {"command": scenario.command}, shard),
        BaselineReady(scenario, baseline),
        Planned(plan, [PlannedTrial(one.id, one.spec, "somewhere") for one in trials]),
        *(TrialFinished(one, trial_history or baseline) for one in trials),
        RunFinished(0, 0),
    ]


def report(stream, *options, gate=None):
    """Deliver the events in the working folder, as `tripup run OPTIONS` would. An exception among them is raised."""

    async def source():
        for event in stream:
            if isinstance(event, BaseException):
                raise event
            yield event

    parser = argparse.ArgumentParser()
    parser.add_argument("--plan", action="store_true")
    add_output_options(parser)
    work = report_events(source(), parser.parse_args(options), Path.cwd(), gate or Gate())
    with ThreadPoolExecutor(1) as pool:  # Playwright keeps a loop running in this thread
        return pool.submit(asyncio.run, work).result()


def read_json(name):
    return json.loads(Path(name).read_text(encoding="utf-8"))


def file_run(trials, *options, build="v1", gate=None, **about):
    return report(events(trials, **about), "--build", build, *options, gate=gate)


def many(number):
    """A long exhaustive sweep, of which about one trial in fifty fails."""
    outcomes = ["recovered"] * 12 + ["escalated"] * 6 + ["crashed", "silent"]
    return [
        trial(f"fault-{n % 20}", outcomes[n * 7919 % 997 % 20 if n % 20 < 4 else n // 900], at=n // 20 + 1)
        for n in range(number)
    ]


def hostile_run(*options):
    """Every text that an agent, a model, a tool or a plugin could choose is HOSTILE."""
    target = f"tool:{HOSTILE}"
    finding = dict.fromkeys(("message", "expected", "got", "fix"), HOSTILE)
    bad = trial("empty", "harmed", HOSTILE, on=target, finding=finding, answer=HOSTILE, model=HOSTILE)
    bad = replace(bad, effects=[Effect(target, {HOSTILE: HOSTILE})])
    gray = trial("slow", "inconclusive", HOSTILE, on=target, finding=finding, needs_review=True)
    seen = replace(history(HOSTILE, HOSTILE, HOSTILE), stderr=f"{HOSTILE}\n{HOSTILE}", answer=HOSTILE)
    file_run([trial("reset")], build="before")
    file_run([bad, gray], *options, build="<i>b</i>|`", baseline=seen, task=HOSTILE)
    return bad


def command(capsys, *words):
    """Run a tripup command in this process: its exit code, output and errors."""
    capsys.readouterr()
    code = main([str(word) for word in words])
    return code, *capsys.readouterr()
