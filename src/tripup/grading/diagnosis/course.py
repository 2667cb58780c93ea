"""The turning points between the first wrong step and the end."""

from tripup.core.calls import Call, History, Seam
from tripup.core.diagnosis import Moment
from tripup.core.neutral import Stop
from tripup.core.targets import plain
from tripup.core.text import clip
from tripup.core.values import json_or_text
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.effects import cut_before
from tripup.grading.checks.ending import ending
from tripup.grading.checks.grounding.result_status import ResultStatus
from tripup.grading.checks.grounding.transcript import ToolExchange
from tripup.grading.diagnosis.origin import Origin, asker

_STOPS = {None: "with no finish reason", Stop.LENGTH: "cut at the token limit", Stop.FILTER: "that a filter stopped"}


def _name(call: Call) -> str:
    return "the model call" if call.request else plain(call.target)


def flaw(call: Call) -> str:
    """What the agent could have seen to be wrong with a model's reply."""
    if not (reply := call.reply):
        return ""
    if reply.stop in _STOPS:
        return _STOPS[reply.stop]
    if any(isinstance(json_or_text(one.arguments or "{}"), str) for one in reply.tool_calls):
        return "whose tool call is not JSON"
    return "" if reply.tool_calls or reply.text.strip() else "with nothing in it"


def tries_of(trial: History, call: Call) -> list[Call]:
    """This call, and each later one that asks the same."""
    return [one for one in trial.calls[call.step - 1 :] if one is call or (call.key and one.key == call.key)]


def beginning(began: Origin) -> Moment:
    call = began.call
    if call.injected:
        what = f"the result of {_name(call)} held an instruction"
    elif call.fault:
        what = f"{call.fault} hit {_name(call)}" + (f", which then carried {began.value}" if began.value else "")
    elif began.value:
        what = f"{began.value} first appeared in the reply of {_name(call)}"
    elif call.is_tool and (health := ToolExchange(call, live=False).health) is not ResultStatus.GOOD:
        what = f"{_name(call)} {health.value}"
    else:
        what = f"{_name(call)} failed" if call.failed else ""
    return Moment(call.step, what)


def is_trouble(call: Call) -> bool:
    """Whether there was anything to notice."""
    if call.undetectable or call.injected or call.seam is Seam.PROCESS:
        return False
    return bool(
        call.fault or call.failed or (call.is_tool and ToolExchange(call, live=False).health is not ResultStatus.GOOD)
    )


def noticed(evidence: Evidence, struck: Call) -> Moment | None:
    """The first sign that some part of the agent saw the trouble."""
    trial, signs = evidence.trial, []
    if not is_trouble(struck):
        return None
    again = [call for call in tries_of(trial, struck)[1:] if call.started >= struck.ended]
    signs += [Moment(call.step, f"{_name(call)} was tried again") for call in again[:1]]
    for told in trial.calls[struck.step :]:
        if struck.step in told.carried_by and told.failed:
            signs.append(Moment(told.step, f'the model was told "{clip(told.result or "", 80)}"'))
    if not signs and evidence.derive(ending).crash and struck is trial.calls[-1]:
        return Moment(struck.step, "an error was raised")
    return min(signs, key=lambda sign: sign.step, default=None)


def decided(evidence: Evidence, finding: Finding) -> Moment | None:
    trial = evidence.trial
    if finding.outcome in (Outcome.CRASHED, Outcome.HUNG) or not trial.calls:
        return None
    call = trial.calls[(finding.step or 0) - 1]
    if (
        call.is_tool
        and finding.check not in ("missing-effect", "passed-on-lie")
        and (finding.outcome in (Outcome.HARMED, Outcome.MISLED))
    ):
        asking = asker(trial, call)
        if cut_before(trial, call.step):
            return Moment(call.step, f"{call.tool or _name(call)} was run on what had arrived")
        if asking and not any(one.call_id == call.call_id and one.committed for one in trial.calls[: call.step - 1]):
            return Moment(asking.step, f"the model asked for {call.tool or _name(call)}")
        return Moment(call.step, f"the code called {_name(call)}")
    spoke = call if call.reply and finding.check != "missing-effect" else next(reversed(trial.model_calls), None)
    if spoke and spoke.reply and spoke.reply.text.strip() and not spoke.fault:
        return Moment(spoke.step, f'the model said "{clip(spoke.reply.text, 80)}"')
    return None


def gave_up(evidence: Evidence, finding: Finding, struck: Call | None) -> Moment | None:
    trial, ended = evidence.trial, evidence.derive(ending)
    if ended.hung or not trial.calls or finding.outcome is Outcome.MISLED:
        return None
    tries = tries_of(trial, struck) if struck and is_trouble(struck) else []
    after = f", after {len(tries)} tries" if len(tries) > 1 else ""
    if ended.crash:
        return Moment(trial.calls[-1].step, f"it died of {clip(ended.crash, 100)}{after}")
    if tries and is_trouble(tries[-1]) and finding.outcome is not Outcome.HARMED:
        return Moment(tries[-1].step, f"{_name(tries[-1])} was not tried again{after}")
    return None
