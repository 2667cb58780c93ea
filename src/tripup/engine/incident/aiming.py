"""Turns a failure in a trace into the fault that does the same to a call of today's run."""

import re
from typing import Any

from msgspec.structs import replace

from tripup.core.calls import LOCAL_SEAMS, Call, Seam
from tripup.core.incident import ToolStep, TracedFailure
from tripup.core.targets import without_ids
from tripup.faults.plan.spec import FaultSpec, parse_case
from tripup.proxy.traced.shapes import data_in
from tripup.proxy.traced.tools import TracedTools

# By seam: what its failure is called in an error, and the fault that makes it.
_LOCAL_FAULTS = {
    Seam.SQLITE: (re.compile(r"database (table )?is locked|SQLITE_BUSY", re.I), "sqlite-locked"),
    Seam.DISK: (re.compile(r"no space left|ENOSPC|disk (is )?full", re.I), "disk-full"),
    Seam.POSTGRES: (re.compile(r"server closed the connection|terminating connection", re.I), "postgres-drop"),
}
_FROM_A_GATEWAY = re.compile(r"upstream|gateway|backend", re.IGNORECASE)
_RAISED_FOR_STATUS = re.compile(r"HTTP(Status)?Error|ClientResponseError|AxiosError")
_REFUSED_FOR_GOOD = re.compile(r"\b55\d\b")  # in SMTP
_OWN_STATUSES = {"rate-limit": 429, "auth": 401}


def seams_of(failure: TracedFailure) -> set[Seam]:
    """Returns the local seams at which a failure can be made, which a run watches only if it must."""
    return {seam for seam, (cue, _) in _LOCAL_FAULTS.items() if cue.search(failure.error)}


def is_bad_data(failure: TracedFailure) -> bool:
    """Returns whether a failure is a result that showed no error."""
    return _nearest(failure).options.get("kind") in ("bad", "plausible")


def model_fault(failure: TracedFailure, call: Call) -> FaultSpec:
    """Returns the fault for a model call. It is aimed at that model alone, so that a fallback to another works."""
    model = call.request.model if call.request else ""
    return replace(_nearest(failure), on=f"model:{model}" if model else "model")


def tool_fault(failure: TracedFailure, step: ToolStep, call: Call, traced: TracedTools) -> FaultSpec | None:
    """Returns the fault for a call that a tool is making, or None if it is not the call that failed."""
    spec = _tool_fault(failure, step, call, traced)
    return replace(spec, on=without_ids(call.target)) if spec else None


def _tool_fault(failure: TracedFailure, step: ToolStep, call: Call, traced: TracedTools) -> FaultSpec | None:
    if call.seam in LOCAL_SEAMS:
        return FaultSpec(_LOCAL_FAULTS[call.seam][1]) if call.seam in seams_of(failure) and not call.aside else None
    if call.seam is Seam.MAIL:
        if failure.may_commit:
            return FaultSpec("mail-lost-reply")
        return FaultSpec("mail-refused" if _REFUSED_FOR_GOOD.search(failure.error) else "mail-deferred")
    if call.seam is Seam.HTTP:
        if is_bad_data(failure) and not traced.shapes[step.name].passes_reply_on:
            return None  # what the service sent is not known, so the tool's result is replaced
        if not is_its_request(failure, step, call, traced):
            return None
        return _on_the_wire(failure, step, call, traced)
    if call.seam is Seam.FUNCTION and (call.carried_by or traced.requests[step.name]) and not is_bad_data(failure):
        return None  # it has a wire to fail on
    commits = failure.may_commit and (call.write or step.write)
    if step.result is None and call.seam is not Seam.FUNCTION:  # the tool's caller got no result, but an exception
        return _nearest_for(failure, commits)
    shown = step.result if step.failed or is_bad_data(failure) else None
    return _given(failure, failure.error if shown is None else shown, 200, commits)


def is_its_request(failure: TracedFailure | None, step: ToolStep, call: Call, traced: TracedTools) -> bool:
    """Returns whether a request is the one that failed: that which the trace names, or else the tool's write."""
    requests = traced.requests[step.name]
    if not requests:
        return call.write or not step.write
    named = {target: writes for target, writes in requests.items() if failure and _is_named(target, failure.request)}
    candidates = named or requests
    if any(candidates.values()) or (not named and traced.writes(step.name)):
        return call.write and (not named or without_ids(call.target) in named)
    return without_ids(call.target) in candidates


def _is_named(target: str, request: str) -> bool:
    """Returns whether a target is the request that a trace names, though its base URL may be another today."""
    method, _, path = request.rpartition(" ")
    ours = without_ids(f"http:{path}").removeprefix("http:").rstrip("/")
    our_method, _, theirs = target.removeprefix("http:").rstrip("/").partition(" ")
    return bool(ours and theirs) and method in ("", our_method) and (ours.endswith(theirs) or theirs.endswith(ours))


def _on_the_wire(failure: TracedFailure, step: ToolStep, call: Call, traced: TracedTools) -> FaultSpec:
    """Returns the fault for a request, with the service's own words where the tool has passed them on."""
    nearest = _nearest(failure)
    commits = failure.may_commit and call.write
    result = step.result or ""
    is_body = data_in(result) is not None or (step.result is not None and result.lstrip()[:1] in "<{")
    body = None
    if is_body and (step.failed or is_bad_data(failure)):
        body = traced.shapes[step.name].body(result) if data_in(result) is not None else result
    if is_bad_data(failure):
        return _given(failure, result if body is None else body, 200, commits=False)
    status = failure.status or _OWN_STATUSES.get(nearest.name)
    if nearest.name == "timeout" and not status and body and _FROM_A_GATEWAY.search(failure.error):
        status = 504  # a gateway said so, since a client that times out has no body to pass on
    if nearest.name == "tool-error" and not status and _RAISED_FOR_STATUS.search(failure.error):
        status = 500
    if body is not None and (status or nearest.name == "tool-error"):
        return _given(failure, body, status or 200, commits)
    if nearest.name == "tool-error":  # the tool put the failure in its own words, so it had seen one
        return _given(failure, failure.error, status or 500, commits)
    return _nearest_for(failure, commits)


def _nearest_for(failure: TracedFailure, commits: bool) -> FaultSpec:
    """Returns the nearest fault, in the form that commits if this call is a write whose fate was unknown."""
    nearest = _nearest(failure)
    if commits and nearest.name == "reset":
        return FaultSpec("lost-reply")
    if commits and nearest.name in ("gateway-error", "server-error"):
        return FaultSpec("error-after-commit", options={"status": 504 if failure.status in (504, 524) else 502})
    if not commits and nearest.name == "error-after-commit":
        return replace(nearest, name="gateway-error")
    return nearest


def _given(failure: TracedFailure, text: str, status: int, commits: bool) -> FaultSpec:
    options: dict[str, Any] = {"text": text}
    if 400 <= status <= 599:
        options["status"] = status
    if is_bad_data(failure):
        options["kind"] = _nearest(failure).options["kind"]
    return FaultSpec("given-reply-after-commit" if commits else "given-reply", options=options)


def _nearest(failure: TracedFailure) -> FaultSpec:
    return parse_case(failure.fault)[0]
