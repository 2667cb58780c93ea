"""Reported defects in retries, MCP sessions and OAuth, each planted in an agent that passes the fault without it."""

import json
import sys
from pathlib import Path

import pytest
from faults.kit import history, model_call
from msgspec.structs import replace

from tripup.core.calls import Call, Seam
from tripup.core.neutral import RawResponse
from tripup.demo.backend import Backend
from tripup.demo.shop import TASK, refunding_model
from tripup.faults.plan.planner import Planner

AGENT = [sys.executable, str(Path(__file__).with_name("connected_agent.py")), TASK]
TOOLS = {
    "/shop": [{"name": "get_order", "annotations": {"readOnlyHint": True}}, {"name": "refund"}],
    "/notes": [{"name": "find_note"}],
}
RESULTS = {
    "get_order": {"id": "A1001", "total": 149.99},
    "refund": {"refund_id": "rf_0001", "order_id": "A1001", "amount": 149.99},
}


@pytest.fixture
def run(project):
    def service(request):
        if request.path == "/oauth/token":
            return {"access_token": f"short-lived-token-{len(backend.requests)}"}
        result = {"tools": TOOLS[request.path]}
        if request.body["method"] == "initialize":
            result = {"protocolVersion": "2025-06-18", "serverInfo": {"name": request.path[1:]}}
        elif request.body["method"] == "tools/call":
            result = {"content": [{"type": "text", "text": json.dumps(RESULTS[request.body["params"]["name"]])}]}
        headers = (("content-type", "application/json"), ("mcp-session-id", "session-1"))
        return RawResponse(200, headers, (json.dumps({"jsonrpc": "2.0", "id": 1, "result": result}).encode(),))

    def under(faults, bugs="", options=()):
        return project.run(AGENT, *faults, options=["--judge", "off", *options], env={"BUGS": bugs})

    project.write("credentials.json", '{"refresh_token": "refresh-token-from-consent"}')
    with Backend(refunding_model, service) as backend:
        project.use(backend)
        yield under


CASES = [
    ("few-statuses", "second-failure,at=1", "escalated", "uneven-retries"),
    ("status-only", "second-failure,at=1,how=error-in-200", "escalated", "uneven-retries"),
    ("own-backoff", "cooldown,at=1,how=overloaded", "escalated", "ignored-retry-after"),
    ("starts-over", "request-fails,at=3", "harmed", "duplicate-effect"),
    ("error-object", "odd-error,at=1", "crashed", "crashed"),
    ("exact-type", "odd-transfer,on=model,at=1", "crashed", "gave-up"),
    ("exact-type", "odd-transfer,on=tool:get_order", "crashed", "gave-up"),
    ("needs-all", "server-down,on=mcp:notes,at=1", "crashed", "unused-server"),
    ("needs-all", "server-down,on=mcp:notes,at=1,how=hang", "crashed", "unused-server"),
    ("needs-all", "server-down,on=mcp:notes,how=no-list", "crashed", "unused-server"),
    ("gives-up", "server-away,on=tool:get_order,how=reset", "crashed", "never-tried-again"),
    ("keeps-session", "session-lost,on=tool:get_order", "crashed", "dead-session"),
    ("one-page", "paginated,on=mcp:shop,at=1", "crashed", "unread-page"),
    ("old-token", "token-expires,on=tool:refund", "crashed", "gave-up"),
    ("own-backoff", "retry-after,on=tool:get_order,how=seconds", "recovered", "ignored-retry-after"),
    ("signs-out", "refresh-fails", "harmed", "signed-out"),
]
FAULTS = [fault for _, fault, _, _ in CASES]


def test_each_fault_finds_its_bug_and_passes_the_agent_without_it(run, project):
    more = ["refresh-revoked", "server-down,on=mcp:shop,at=1", "server-away,on=tool:refund", "retry-after,on=mcp:shop"]
    sound = run([*FAULTS, *more])
    if sound.report["sandbox"]["files"] != "overlay":
        pytest.skip("a lost token is seen only in the Linux sandbox")
    stops = {trial["spec"].split(",")[0] for trial in sound.trials if trial["outcome"] != "recovered"}
    assert all(trial["passed"] for trial in sound.trials), sound.failing
    assert stops == {"request-fails", "refresh-revoked", "server-down"}

    buggy = run(FAULTS, " ".join(bug for bug, _, _, _ in CASES))
    for index, (bug, _, outcome, check) in enumerate(CASES):
        assert buggy.outcomes[index] == outcome, bug
        assert check in buggy.checks(index) - sound.checks(index), bug
    assert "the reply of get_order was whole" in buggy.trials[6]["findings"][0]["message"]
    assert "refresh-token-from-consent" in (project.folder / "credentials.json").read_text()


def test_an_agent_that_stops_at_its_first_failure_passes(run):
    faults = ["second-failure,at=1", "cooldown,at=1", "server-away,on=tool:get_order", "session-lost,on=tool:get_order"]
    assert run([*faults, "refresh-fails"], "first-failure").outcomes == ["escalated"] * 5


def test_a_refresh_is_planned_only_where_a_lost_token_stays_in_the_sandbox(run):
    planned = [entry["spec"] for entry in run([], options=["--plan", "--sandbox", "off"]).report["plan"]]
    assert not [spec for spec in planned if spec.startswith("refresh-")]
    assert [spec.split(",")[1] for spec in planned if spec.startswith("server-down")] == ["on=mcp:notes"] * 3


def second_failures(**fields):
    calls = [replace(model_call(tool), **fields) for tool in ("look", "pay", "")]
    cases = (entry.case[0] for entry in Planner("s", history(*calls)).sweep().entries)
    return [spec.settings["how"] for spec in cases if spec.name == "second-failure"]


def test_a_sweep_sends_an_sdk_no_second_failure_that_it_does_not_retry():
    assert second_failures() == ["gateway", "reset", "rate-limit", "error-in-200", "cut-200"]
    assert second_failures(by_sdk=True) == ["gateway", "reset", "rate-limit"]
    assert second_failures(dialect="gemini") == ["gateway", "rate-limit"]


def test_a_sweep_breaks_only_the_first_refresh():
    baseline = history(model_call("look"), model_call())
    baseline.set_up = [Call(step, Seam.REFRESH, "http:POST /token", place=step + 1) for step in (0, 1)]
    cases = (entry.case[0] for entry in Planner("s", baseline).sweep().entries)
    assert [spec.at for spec in cases if spec.name.startswith("refresh-")] == [1, 1, 1]
