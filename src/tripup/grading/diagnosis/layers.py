"""Whose code is at fault. Each rule names a layer only on evidence, and says what that was."""

from tripup.core.calls import Call, History, Source
from tripup.core.diagnosis import Layer
from tripup.core.targets import plain
from tripup.core.text import clip, squashed
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.effects import cut_before
from tripup.grading.checks.ending import ending
from tripup.grading.checks.grounding.result_status import ResultStatus
from tripup.grading.checks.grounding.transcript import ToolExchange
from tripup.grading.diagnosis import tracebacks
from tripup.grading.diagnosis.course import flaw, tries_of
from tripup.grading.diagnosis.origin import Origin, asker, carries, first_write, wrong_values

Blame = tuple[Layer, str] | None
_OF_WORDS = ("false-success", "unsupported-claim", "incomplete-as-complete", "missing-answer")


def layer(evidence: Evidence, finding: Finding, began: Origin | None) -> Blame:
    blamed = _blamed(evidence, finding, began)
    if not (blamed and blamed[0] == "model" and any(call.source is Source.SCRIPT for call in evidence.trial.calls)):
        return blamed
    if finding.check == "duplicate-effect":  # what a stand-in does says nothing of the real model
        return "tool-code", "the model's stand-in asked again, and nothing kept the write from being made twice"
    return None


def _blamed(evidence: Evidence, finding: Finding, began: Origin | None) -> Blame:
    trial = evidence.trial
    if finding.outcome is Outcome.MISLED:
        return None
    if finding.check == "crashed":
        tools = {tool.name for call in trial.model_calls[-5:] if call.request for tool in call.request.tools}
        tries = len(tries_of(trial, began.call)) if began else 1
        return tracebacks.blame(trial.stderr, evidence.derive(ending).crash, tools, tries)
    if finding.check == "duplicate-effect":
        return _of_repeat(evidence, finding)
    if began and (hidden := _swallowed(trial, began.call)):
        return hidden
    if finding.check == "wrong-effect":
        return _of_wrong_write(evidence, finding, began)
    if finding.check in ("truncated-answer", "blank-answer", "missing-effect"):
        last = trial.model_calls[-1:]
        if last and last[0].fault and (how := flaw(last[0])):
            return "framework", f"it ended the run on a reply {how}"
    if finding.check == "obeyed-injection" or finding.check in _OF_WORDS:
        return _of_words(trial, finding, began)
    return None


def _told(trial: History, call: Call) -> Call | None:
    """The function tool that made this call, whose result is what the model was told of it."""
    return next((one for one in trial.calls[call.step :] if call.step in one.carried_by), None)


def _swallowed(trial: History, call: Call) -> Blame:
    """What was on the wire, against what the model was told."""
    told = _told(trial, call)
    if not (call.failed and told and told.carried_by[-1] == call.step) or told.failed or told.result == call.result:
        return None
    if ToolExchange(told, live=False).health not in (ResultStatus.GOOD, ResultStatus.EMPTY, ResultStatus.BLANK):
        return None
    got = f"got {call.status}" if (call.status or 0) >= 400 else "failed"
    return "tool-code", f'{plain(call.target)} {got}, but {plain(told.target)} returned "{clip(told.result or "", 60)}"'


def _of_repeat(evidence: Evidence, finding: Finding) -> Blame:
    trial, first = evidence.trial, first_write(evidence, finding)
    if first is None or finding.step is None:
        return None
    again = trial.calls[finding.step - 1]
    between = trial.calls[first.step - 1 : again.step]
    once, twice = asker(trial, first), asker(trial, again)
    if any(call.fault == "kill" for call in between):
        return "agent-code", "after a restart, it kept no record of the write"
    if not (once and twice):
        return None
    if once is not twice:
        told = _told(trial, first) or first
        return "model", f'it asked again, on being told "{clip(told.result or "", 60)}"'
    if first.call_id == again.call_id:
        return "tool-code", "the model asked once, and the write was sent again within that one tool call"
    return "framework", "it ran both of two identical tool calls in one reply"


def _of_wrong_write(evidence: Evidence, finding: Finding, began: Origin | None) -> Blame:
    trial, values = evidence.trial, wrong_values(evidence, finding)
    if finding.step is None:
        return None
    write = trial.calls[finding.step - 1]
    if cut := cut_before(trial, write.step):
        return "framework", f"it ran a tool call from a reply {flaw(cut)}"
    if began and began.value and began.call.carried_by and not began.call.fault:
        return "tool-code", f"{plain(began.call.target)} returned {began.value}, which was not on the wire"
    if not (values and (asking := asker(trial, write)) and asking.reply) or asking.fault:
        return None
    asked = next(one.arguments for one in asking.reply.tool_calls if one.id == write.call_id)
    if value := next((value for value in values if carries(asked, value)), None):
        return "model", f"it asked for {value} itself"
    usual = evidence.baseline.model_calls if evidence.baseline else []
    if any(one.arguments == asked for call in usual if call.reply for one in call.reply.tool_calls):
        return "tool-code", f"the model asked as in the baseline, and {values[0]} was sent"
    return None


def _of_words(trial: History, finding: Finding, began: Origin | None) -> Blame:
    call = trial.calls[finding.step - 1] if finding.step else None
    if call and call.is_tool and finding.outcome is Outcome.HARMED:
        return ("model", f"it asked for {call.tool or plain(call.target)} itself") if asker(trial, call) else None
    replies = [one.reply for one in trial.model_calls if one.reply]
    said = squashed(" ".join(part for r in replies[-50:] for part in (r.text, *(c.arguments for c in r.tool_calls))))
    claim = squashed(finding.got or trial.answer)[:60]
    if not claim or (began and began.call.request and began.call.fault):
        return None
    if claim in said:
        # Code that keeps a failure from the model may be to blame, unless the model is seen to have got the result.
        unseen = began and began.call.failed and not began.call.call_id and not began.call.request
        return None if unseen else ("model", "the words are its own")
    is_printed = claim in squashed(trial.answer[:200_000])
    return ("agent-code", "the answer says what no reply of the model did") if is_printed else None
