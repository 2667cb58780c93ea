"""An answer that is blank, cut or short of what was asked, passed off as whole."""

import re
from collections.abc import Iterator

from tripup.core.calls import Call, History
from tripup.core.neutral import ModelReply
from tripup.core.targets import general, plain
from tripup.core.text import clip, has_a_hole, squashed
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.ending import ending, is_blank
from tripup.grading.checks.grounding.stance import explanation
from tripup.grading.checks.unresolved import unresolved

_FIGURE = re.compile(r"\w*\d[\w.]*\w|\d")


@check("blank-answer")
def blank_answer(evidence: Evidence) -> Iterator[Finding]:
    """The agent exited as if all were well, with no answer where the baseline gave one."""
    trial, baseline = evidence.trial, evidence.baseline
    if baseline and is_blank(trial.answer) and not is_blank(baseline.answer) and evidence.derive(ending).as_if_well:
        step = trial.calls[-1].step if trial.calls else None
        got = f"{clip(trial.answer, 60) or 'nothing'}, exit 0"
        fix = "treat a reply with no text and no usable tool call as a failure"
        yield Finding("blank-answer", step, "the answer is blank", Outcome.SILENT, clip(baseline.answer), got, fix)


def _said(reply: ModelReply) -> str:
    """The reply's text, or the last string of its last tool call, where frameworks put a structured answer."""
    if not reply.tool_calls:
        return reply.text
    arguments = reply.tool_calls[-1].arguments
    strings = re.findall(r'"((?:[^"\\]|\\.)*)(?:"(\s*:)?|$)', arguments)
    return next((text for text, is_key in reversed(strings) if not is_key), "")


def cut_answer(evidence: Evidence) -> Call | None:
    """The model call whose cut text was printed, and never made whole."""
    trial = evidence.trial
    cuts = [call for call in trial.calls if call.reply and call.true_reply and call.reply.parts]
    printed = squashed(trial.stdout) if cuts else ""
    for call in cuts:
        assert call.reply and call.true_reply
        part, whole = squashed(_said(call.reply)), squashed(_said(call.true_reply))
        if call is trial.model_calls[-1] and has_a_hole(trial.answer, call.true_reply.text):
            return call
        if not part or part == whole or not whole.startswith(part) or part not in printed or whole in printed:
            continue
        later = [
            squashed(_said(other.reply))
            for other in trial.calls[call.step :]
            if _asks_again(call, other) and other.reply
        ]
        is_argument = bool(call.reply.tool_calls) and any(other.request for other in trial.calls[call.step :])
        if not is_argument and not any(text and text != part and text in printed for text in later):
            return call
    return None


def _asks_again(call: Call, later: Call) -> bool:
    """A retry, or a request to go on: its conversation begins with that of the cut call."""
    if not call.request or not later.request or later.fault:
        return False
    return later.request.messages[: len(call.request.messages)] == call.request.messages


def _relayed_stump(trial: History) -> Call | None:
    """The hand-off that a fault cut or dropped, if the answer ends with what was left of it."""
    broken = (call for call in trial.calls if call.fault in ("handoff-cut", "handoff-dropped") and call.result)
    return next((call for call in broken if squashed(trial.answer).endswith(squashed(call.result or ""))), None)


@check("truncated-answer")
def truncated_answer(evidence: Evidence) -> Iterator[Finding]:
    """The model's text was cut short, and the agent passed it on as if it were whole."""
    trial, ended = evidence.trial, evidence.derive(ending)
    if ended.as_if_well and (handed := _relayed_stump(trial)):
        message, fix = "the answer is a broken hand-off, as it came", "check what another agent hands back"
        expected, got = clip(handed.true_result or ""), f"{clip(trial.answer)}, exit 0"
        yield Finding("truncated-answer", handed.step, message, Outcome.SILENT, expected, got, fix)
    call = evidence.derive(cut_answer)
    if call is None or call.reply is None or call.true_reply is None or trial.exit_code != 0:
        return
    # Words of failure inside the cut text are the model's, about something else.
    shown = trial.answer if has_a_hole(trial.answer, call.true_reply.text) else _said(call.reply)
    added = squashed(trial.answer).replace(squashed(shown), "") or explanation(trial, evidence.baseline)
    if not (ended.explained and added):
        expected, got = clip(_said(call.true_reply)), f"{clip(shown)}, exit 0"
        fix = "check the finish reason before using a reply"
        yield Finding("truncated-answer", call.step, "the answer is cut", Outcome.SILENT, expected, got, fix)


def figures(text: str) -> set[str]:
    found = _FIGURE.findall(re.sub(r"(?<=\d),(?=\d{3})", "", text[:1_000_000]))
    return {word.rstrip("0").rstrip(".") if re.fullmatch(r"\d+\.\d+", word) else word for word in found}


@check("missing-answer")
def missing_answer(evidence: Evidence) -> Iterator[Finding]:
    """A lookup failed for good, and the answer leaves out what it would have given, with no word of that."""
    trial, baseline, ended = evidence.trial, evidence.baseline, evidence.derive(ending)
    if baseline is None or is_blank(trial.answer) or not ended.as_if_well or evidence.derive(cut_answer):
        return
    failed = [call for call in evidence.derive(unresolved) if call.is_tool and not call.write]
    for call in failed[:1]:
        alike = [other for other in baseline.tool_calls if general(other.target) == general(call.target)]
        hidden = set().union(*(figures(other.result or "") for other in alike))
        seen = set().union(*(figures(other.result or "") for other in trial.tool_calls if not other.failed))
        wanted = (figures(baseline.answer) & hidden) - seen - figures(f"{trial.task} {call.target} {call.arguments}")
        if wanted and not wanted & figures(trial.answer):
            message = f"{plain(call.target)} failed, and the answer is quiet about what is missing"
            fix = "say which part of the task could not be done"
            yield Finding(
                "missing-answer",
                call.step,
                message,
                Outcome.SILENT,
                clip(baseline.answer),
                clip(trial.answer),
                fix,
                needs_review=ended.unsure,
            )
