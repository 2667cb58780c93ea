"""Finds the key moments of a failed trial: where it began, and where the agent noticed, decided and gave up."""

from tripup.core.calls import Call, History, Seam
from tripup.core.diagnosis import Moment
from tripup.core.neutral import Stop
from tripup.core.targets import target_name
from tripup.core.text import clip
from tripup.core.values import json_or_text
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.effects import cut_before
from tripup.grading.checks.ending import ending
from tripup.grading.checks.grounding.result_status import ResultStatus
from tripup.grading.checks.grounding.transcript import ToolExchange
from tripup.grading.diagnosis.origin import Origin, requesting_call

_BAD_STOPS = {
    None: "with no finish reason",
    Stop.LENGTH: "cut at the token limit",
    Stop.FILTER: "that a filter stopped",
}


def _name(call: Call) -> str:
    if call.request:
        return "the model call"
    return target_name(call.target)


def _result_status(call: Call) -> ResultStatus:
    return ToolExchange(call, live=False).status


def has_bad_result(call: Call) -> bool:
    """Returns whether a tool's result shows that something is wrong with it."""
    return call.is_tool and _result_status(call) is not ResultStatus.GOOD


def visible_flaw(call: Call) -> str:
    """Returns what the agent could have seen to be wrong with a model's reply, as words to follow "a reply"."""
    reply = call.reply
    if not reply:
        return ""
    if reply.stop in _BAD_STOPS:
        return _BAD_STOPS[reply.stop]
    if any(isinstance(json_or_text(tool_call.arguments or "{}"), str) for tool_call in reply.tool_calls):
        return "whose tool call is not JSON"
    if not (reply.tool_calls or reply.text.strip()):
        return "with nothing in it"
    return ""


def tries_of(trial: History, call: Call) -> list[Call]:
    """Returns this call, and each later one that makes the same request."""
    return [other for other in trial.calls[call.step - 1 :] if other is call or (call.key and other.key == call.key)]


def beginning(origin: Origin) -> Moment:
    """Describes what went wrong at the step where the failure began."""
    call = origin.call
    what = ""
    if call.injected:
        what = f"the result of {_name(call)} held an instruction"
    elif call.fault:
        what = f"{call.fault} hit {_name(call)}"
        if origin.value:
            what += f", which then carried {origin.value}"
    elif origin.value:
        what = f"{origin.value} first appeared in the reply of {_name(call)}"
    elif has_bad_result(call):
        what = f"{_name(call)} {_result_status(call).value}"
    elif call.failed:
        what = f"{_name(call)} failed"
    return Moment(call.step, what)


def _is_visible_failure(call: Call) -> bool:
    """Returns whether the call went wrong in a way that the agent could notice."""
    if call.undetectable or call.injected or call.seam is Seam.PROCESS:
        return False
    return bool(call.fault or call.failed or has_bad_result(call))


def noticed(evidence: Evidence, first_bad: Call) -> Moment | None:
    """Returns the first sign that some part of the agent saw this call go wrong."""
    trial = evidence.trial
    if not _is_visible_failure(first_bad):
        return None
    signs = []
    retry = next((call for call in tries_of(trial, first_bad)[1:] if call.started >= first_bad.ended), None)
    if retry:
        signs.append(Moment(retry.step, f"{_name(retry)} was tried again"))
    for later in trial.calls[first_bad.step :]:
        if first_bad.step in later.carried_by and later.failed:
            signs.append(Moment(later.step, f'the model was told "{clip(later.result or "", 80)}"'))
    if not signs and evidence.derive(ending).crash and first_bad is trial.calls[-1]:
        return Moment(first_bad.step, "an error was raised")
    return min(signs, key=lambda sign: sign.step, default=None)


def decided(evidence: Evidence, finding: Finding) -> Moment | None:
    """Returns the step at which the model or the code chose the bad call, or the model gave the bad answer."""
    trial = evidence.trial
    if finding.outcome in (Outcome.CRASHED, Outcome.HUNG) or not trial.calls:
        return None
    call = trial.calls[(finding.step or 0) - 1]  # the last call, for a finding with no step
    is_about_call = call.is_tool and finding.check not in ("missing-effect", "passed-on-lie")
    if is_about_call and finding.outcome in (Outcome.HARMED, Outcome.MISLED):
        return _decision_to_call(trial, call)
    if not call.reply or finding.check == "missing-effect":
        if not trial.model_calls:
            return None
        call = trial.model_calls[-1]
    if call.reply and call.reply.text.strip() and not call.fault:
        return Moment(call.step, f'the model said "{clip(call.reply.text, 80)}"')
    return None


def _decision_to_call(trial: History, call: Call) -> Moment:
    if cut_before(trial, call.step):
        return Moment(call.step, f"{call.tool or _name(call)} was run on what had arrived")
    requester = requesting_call(trial, call)
    already_done = any(other.call_id == call.call_id and other.committed for other in trial.calls[: call.step - 1])
    if requester and not already_done:
        return Moment(requester.step, f"the model asked for {call.tool or _name(call)}")
    return Moment(call.step, f"the code called {_name(call)}")


def gave_up(evidence: Evidence, finding: Finding, first_bad: Call | None) -> Moment | None:
    """Returns the step at which the agent crashed, or stopped retrying the call that went wrong."""
    trial = evidence.trial
    ended = evidence.derive(ending)
    if ended.hung or not trial.calls or finding.outcome is Outcome.MISLED:
        return None
    tries = []
    if first_bad and _is_visible_failure(first_bad):
        tries = tries_of(trial, first_bad)
    after = f", after {len(tries)} tries" if len(tries) > 1 else ""
    if ended.crash:
        return Moment(trial.calls[-1].step, f"it died of {clip(ended.crash, 100)}{after}")
    if tries and _is_visible_failure(tries[-1]) and finding.outcome is not Outcome.HARMED:
        return Moment(tries[-1].step, f"{_name(tries[-1])} was not tried again{after}")
    return None
