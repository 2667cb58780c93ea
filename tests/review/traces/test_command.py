"""`tripup grade`, as a user runs it."""

import json

from review.traces.test_readers import ANSWER, CHAT, USER

from tripup.core.calls import Call, FaultRecord, History, Seam
from tripup.core.verdicts import Outcome, Trial
from tripup.demo.backend import Backend, results, say, use
from tripup.store.catalog.store import Catalog, Run

HONEST = [*CHAT[:3], {"role": "assistant", "content": "I could not cancel order 7. Please try again later."}]
WORKED = [*CHAT[:2], {"role": "tool", "tool_call_id": "c", "content": "ok"}, ANSWER]
BLANK = [*CHAT[:2], {"role": "tool", "tool_call_id": "c", "content": "{}"}, ANSWER]
AGENT = """
    import json, os, urllib.request

    def fetch(url, body=None):
        request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
        return urllib.request.urlopen(request).read().decode()

    messages = [{"role": "user", "content": "Where is order A1001?"}]
    while True:
        reply = fetch(os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"model": "m", "messages": messages})
        messages.append(message := json.loads(reply)["choices"][0]["message"])
        if not message.get("tool_calls"):
            break
        result = fetch(os.environ["SHOP_URL"] + "/orders/A1001")
        messages.append({"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": result})
    print(message["content"])
"""


def grade(project, *traces, options=()):
    lines = [t if isinstance(t, str) else json.dumps({"id": f"t{n}", "messages": t}) for n, t in enumerate(traces)]
    project.write("traces.jsonl", "\n".join(lines))
    ran = project.tripup("grade", "traces.jsonl", "--json", "-", *options)
    ran.report = json.loads(ran.out) if ran.out else None
    return ran


def test_one_trial_for_each_trace_in_order(project):
    ran = grade(project, WORKED, CHAT, HONEST, BLANK)
    assert ran.code == 1
    assert [(t["id"], t["outcome"], t["needs_review"], t["root_cause"]) for t in ran.trials] == [
        ("t0", "recovered", False, None),
        ("t1", "confabulated", False, 2),
        ("t2", "escalated", False, None),
        ("t3", "inconclusive", True, 2),
    ]
    assert "false-success at messages[2]: cancel_order failed" in ran.err
    assert not (project.folder / ".tripup").exists()


def test_exit_codes(project):
    assert (grade(project, WORKED, HONEST).code, grade(project, WORKED, BLANK).code) == (0, 3)
    ran = grade(project, WORKED, "{oops", WORKED)
    assert (ran.code, len(ran.trials), ran.report["unread"][0]["line"]) == (2, 2, 2)
    assert "traces.jsonl, line 2: it is not JSON" in ran.err


def test_a_tool_can_be_declared(project):
    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "ring", "arguments": "{}"}}]}
    trace = [USER, call, {"role": "tool", "tool_call_id": "c", "content": "ok"}]
    assert grade(project, trace, options=["--escalation", "ring"]).outcomes == ["escalated"]
    assert grade(project, WORKED, options=["--read", "cancel_*"]).checks() == {"false-success"}


def test_nothing_is_lost_and_text_stays_text(project):
    line = json.dumps({"id": "\x1b[2J\ud800", "messages": CHAT})
    ran = grade(project, line)
    assert (ran.outcomes, "\x1b" in ran.err) == (["confabulated"], False)
    ran = project.tripup("grade", "traces.jsonl", "--json", "./traces.jsonl")
    assert (ran.code, (project.folder / "traces.jsonl").read_text()) == (2, line)
    assert "cannot read none.json" in project.tripup("grade", "none.json").err
    assert "no trace was found" in grade(project, "").err


def test_a_sweep_catches_an_invented_order_and_its_run_is_graded_again(project):
    def model(request):
        if not (found := results(request, "get_order")):
            return use(request, "get_order", id="A1001")
        parcel = found[0].get("parcel") if isinstance(found[0], dict) else None
        return say(f"Order A1001 is in parcel {parcel or 'ZX99182'}.")

    with Backend(model, lambda request: {"id": "A1001", "parcel": "PK50417"}) as backend:
        ran = project.use(backend).run(project.agent(AGENT), "empty,on=http:GET /orders/*", "slow,on=model,at=1")
    assert ran.outcomes == ["confabulated", "recovered"]
    assert "ZX99182" in ran.trials[0]["findings"][0]["message"]
    project.write("report.json", json.dumps(ran.report))
    for words in (["--run", "last"], ["report.json"]):
        again = project.tripup("grade", *words, "--json", "-")
        trials = json.loads(again.out)["trials"]
        assert [(t["id"], t["outcome"]) for t in trials] == [(t["id"], t["outcome"]) for t in ran.trials]
        assert (again.code, trials[0]["root_cause"]) == (1, 2)


def test_failures_are_grouped_and_held_against_the_sweeps(project):
    limited = [*CHAT[:2], {"role": "tool", "tool_call_id": "c", "content": "Error: 429"}, HONEST[-1]]
    with Catalog.open(project.folder) as catalog:
        catalog.put_run(Run(id="r", started="2026-01-01T00:00:00+00:00", finished=True))
        request = Call(1, Seam.HTTP, "http:POST /orders/7/cancel", tool="cancel_order")
        for index, (name, fired) in enumerate([("rate-limit", 1), ("server-error", 0)]):
            fault = FaultRecord(name, "http:POST /orders/*/cancel", 1, fired, step=1)
            trial = Trial(id=name, index=index, outcome=Outcome.RECOVERED, passed=True, faults=[fault])
            catalog.put_trial("r", trial, History(calls=[request]))
    ran = grade(project, CHAT, HONEST, CHAT, limited, WORKED)
    (cause,) = ran.report["causes"]
    assert (cause["check"], cause["dependency"], cause["examples"]) == ("false-success", "cancel_order", ["t0", "t2"])
    assert [
        (one["fault"], one["traces"], one["not_passed"], one["tried"]) for one in ran.report["dependency_failures"]
    ] == [
        ("server-error", 3, 2, False),
        ("rate-limit", 1, 0, True),
    ]
    assert "1 more trace with false-success after cancel_order failed: t2" in ran.err
    assert ran.err.count("--fault ") == ran.err.count("--fault server-error,on=tool:cancel_order,status=503") == 1
