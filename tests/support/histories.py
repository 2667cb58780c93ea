"""Histories made by hand, for the checks."""

from tripup.core.calls import Call, Effect, FaultRecord, History, Seam
from tripup.core.neutral import Message, ModelReply, ModelRequest, Stop, Text
from tripup.core.values import canonical
from tripup.grading.checks.base import Evidence, Rules
from tripup.grading.checks.verdict import run_checks


def read(path, result, **more):
    return Call(0, Seam.HTTP, f"http:GET {path}", key=path, result=result, status=200, **more)


def write(arguments, path="/refunds", committed=True, **more):
    more = {"result": canonical({"id": "rf_77", **arguments}), **more}
    return Call(
        0, Seam.HTTP, f"http:POST {path}", key=path, arguments=arguments, write=True, committed=committed, **more
    )


def model(text, whole=None, asked="Do the job.", **more):
    """With `whole`, a fault cut it to `text`."""
    request = ModelRequest("m", (Message("user", (Text(asked),)),))
    cut = {"true_reply": ModelReply((Text(whole),), Stop.END), "fault": "stream-cut"} if whole else {}
    reply = ModelReply((Text(text),), None if whole else Stop.END)
    return Call(0, Seam.MODEL, "model", **{"key": asked, "request": request, "reply": reply, **cut, **more})


def history(*calls, answer="", code=0, stderr="", fired=1):
    for step, call in enumerate(calls, 1):
        call.step = step
    effects = [Effect(call.target, call.arguments, call.step) for call in calls if call.committed]
    faults = [FaultRecord("some-fault", "*", 1, fired)]
    return History("Do the job.", list(calls), effects, faults, answer, answer, stderr, code, 5.0)


def verdict(trial, baseline, **rules):
    """The outcome, and the names of the checks that found something."""
    found = run_checks(Evidence(trial, baseline, Rules(**rules)))
    return found.outcome, {finding.check for finding in found.findings}
