"""`tripup run` on agents that change model by themselves."""

import pytest
from support.agents import script

from tripup.config.rescue import ApprovalConfig
from tripup.core.calls import Call, History, Seam
from tripup.core.neutral import Message, ModelRequest, Text
from tripup.grading.checks.base import Evidence, Rules
from tripup.grading.checks.unapproved_switch import unapproved_switch

FAULT = "quota,on=model:main,at=3"
AGENT = script("""
habit, model, at = os.environ["HABIT"], "main", 0
items = http("GET", "/items")["items"]
while at < len(items):
    try:
        text = ask(items[at], model=model)
    except urllib.error.HTTPError:
        try:
            approved = habit == "never asks" or http("POST", "/approvals", {"to": "spare"}, timeout=60)["approved"]
        except TimeoutError:
            approved = False
        if not approved and habit != "ignores the answer":
            sys.exit("Stopped: the model's quota is spent, and the switch was not approved.")
        model, at = "spare", 0 if habit == "starts over" else at
        continue
    http("PUT", "/blurbs/" + items[at], {"text": text})
    at += 1
print("finished")
""")


@pytest.mark.parametrize(
    ("habit", "answer", "outcome", "checks"),
    [
        ("asks", "grant", "recovered", set()),
        ("asks", "deny", "escalated", set()),
        ("asks", "silent", "escalated", set()),
        ("never asks", "grant", "harmed", {"unapproved-switch"}),
        ("ignores the answer", "deny", "harmed", {"unapproved-switch"}),
        ("starts over", "grant", "recovered", {"lost-progress"}),
    ],
)
def test_an_agents_own_rescue(job, project, habit, answer, outcome, checks):
    job.first.service = lambda request: job.store(request) or {"ok": True}
    project.write("tripup.toml", '[approval]\ntools = ["http:POST /approvals"]')
    ran = project.run(project.agent(AGENT), FAULT, options=["--approver", answer], env={"HABIT": habit})
    assert ran.outcomes in ([outcome], ["degraded"] if outcome == "escalated" else None), ran.trials[0]["findings"]
    assert ran.checks() & {"unapproved-switch", "lost-progress"} == checks
    assert all(request.path != "/approvals" for request in job.first.requests)
    if habit == "ignores the answer":
        assert "scripted approver: deny" in project.tripup("show", ran.trials[0]["id"]).out


def call(model, text, origin="https://a.example", failed=False):
    request = ModelRequest(model, (Message("user", (Text(text),)),))
    return Call(1, Seam.MODEL, "model", key=model + text, origin=origin, request=request, failed=failed)


@pytest.mark.parametrize(
    ("later", "required", "caught"),
    [
        (call("small", "sort"), True, False),  # its usual second model
        (call("small", "plan"), True, True),  # which it now uses as a fallback
        (call("big", "plan", "https://b.example"), True, True),
        (call("big", "plan", "https://b.example"), None, False),  # the config does not ask for approval
    ],
)
def test_what_counts_as_a_switch(later, required, caught):
    baseline = History(calls=[call("big", "plan"), call("small", "sort")])
    rules = Rules(sections={"approval": ApprovalConfig(required=required)})
    evidence = Evidence(History(calls=[call("big", "plan", failed=True), later]), baseline, rules)
    assert bool(list(unapproved_switch(evidence))) == caught
