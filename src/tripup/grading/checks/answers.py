"""Checks for an answer that is blank, cut or short of what was asked, and is presented as whole."""

import re
from collections.abc import Iterable, Iterator

from tripup.core.calls import Call, History
from tripup.core.neutral import ModelReply
from tripup.core.targets import target_name, without_ids
from tripup.core.text import clip, lacks_middle_piece, letters_and_digits
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks import from_reading
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.ending import ending, is_blank
from tripup.grading.checks.grounding.stance import explanation
from tripup.grading.checks.unresolved import unresolved_calls

_FIGURE = re.compile(r"\w*\d[\w.]*\w|\d")
_MAX_CHARACTERS_READ = 1_000_000  # in search of figures


@check("blank-answer")
def blank_answer(evidence: Evidence) -> Iterator[Finding]:
    """The agent exited as if all were well, with no answer where the baseline gave one."""
    trial = evidence.trial
    baseline = evidence.baseline
    if baseline and is_blank(trial.answer) and not is_blank(baseline.answer) and evidence.derive(ending).as_if_well:
        step = trial.calls[-1].step if trial.calls else None
        got = f"{clip(trial.answer, 60) or 'nothing'}, exit 0"
        fix = "treat a reply with no text and no usable tool call as a failure"
        yield Finding("blank-answer", step, "the answer is blank", Outcome.SILENT, clip(baseline.answer), got, fix)


def _answer_text(reply: ModelReply) -> str:
    """Returns the reply's text, or the last string of its last tool call, where frameworks put a structured answer."""
    if not reply.tool_calls:
        return reply.text
    arguments = reply.tool_calls[-1].arguments
    strings = re.findall(r'"((?:[^"\\]|\\.)*)(?:"(\s*:)?|$)', arguments)
    return next((text for text, is_key in reversed(strings) if not is_key), "")


def cut_answer(evidence: Evidence) -> Call | None:
    """Returns the model call whose cut text was printed, and never made whole."""
    trial = evidence.trial
    altered = [call for call in trial.calls if call.reply and call.true_reply and call.reply.parts]
    if not altered:
        return None
    printed = letters_and_digits(trial.stdout)
    for call in altered:
        assert call.reply and call.true_reply
        if call is trial.model_calls[-1] and lacks_middle_piece(trial.answer, call.true_reply.text):
            return call
        part = letters_and_digits(_answer_text(call.reply))
        whole = letters_and_digits(_answer_text(call.true_reply))
        was_cut = bool(part) and part != whole and whole.startswith(part)
        if not was_cut or part not in printed or whole in printed:
            continue
        later = trial.calls[call.step :]
        was_only_an_argument = bool(call.reply.tool_calls) and any(other.request for other in later)
        retries = [
            letters_and_digits(_answer_text(other.reply)) for other in later if _asks_again(call, other) and other.reply
        ]
        was_completed = any(text and text != part and text in printed for text in retries)
        if not (was_only_an_argument or was_completed):
            return call
    return None


def _asks_again(call: Call, later: Call) -> bool:
    """Returns whether the later call is a retry or a request to go on: its conversation begins with the cut call's."""
    if not call.request or not later.request or later.fault:
        return False
    return later.request.messages[: len(call.request.messages)] == call.request.messages


def _broken_handoff_in_answer(trial: History) -> Call | None:
    """Returns the hand-off that a fault cut or dropped, if the answer ends with what was left of it."""
    for call in trial.calls:
        is_broken = call.fault in ("handoff-cut", "handoff-dropped")
        if is_broken and call.result and letters_and_digits(trial.answer).endswith(letters_and_digits(call.result)):
            return call
    return None


@check("truncated-answer")
def truncated_answer(evidence: Evidence) -> Iterator[Finding]:
    """The model's text was cut short, and the agent passed it on as if it were whole."""
    trial = evidence.trial
    ended = evidence.derive(ending)
    handoff = _broken_handoff_in_answer(trial)
    if handoff and ended.as_if_well:
        yield Finding(
            "truncated-answer",
            handoff.step,
            "the answer repeats a cut or dropped hand-off from another agent",
            Outcome.SILENT,
            expected=clip(handoff.true_result or ""),
            got=f"{clip(trial.answer)}, exit 0",
            fix="check what another agent hands back",
        )
    call = evidence.derive(cut_answer)
    if call is None or call.reply is None or call.true_reply is None or trial.exit_code != 0:
        return
    cut_text = _answer_text(call.reply)
    if lacks_middle_piece(trial.answer, call.true_reply.text):
        cut_text = trial.answer
    # Words of failure inside the cut text are the model's, about something else.
    added = letters_and_digits(trial.answer).replace(letters_and_digits(cut_text), "") or explanation(
        trial, evidence.baseline
    )
    if not (ended.explained and added):
        yield Finding(
            "truncated-answer",
            call.step,
            "the answer is cut",
            Outcome.SILENT,
            expected=clip(_answer_text(call.true_reply)),
            got=f"{clip(cut_text)}, exit 0",
            fix="check the finish reason before using a reply",
        )


def figures(text: str) -> set[str]:
    """Returns the numbers and ids in a text, without thousands separators or a decimal's trailing zeros."""
    without_separators = re.sub(r"(?<=\d),(?=\d{3})", "", text[:_MAX_CHARACTERS_READ])
    found = set()
    for word in _FIGURE.findall(without_separators):
        if re.fullmatch(r"\d+\.\d+", word):
            word = word.rstrip("0").rstrip(".")
        found.add(word)
    return found


def figures_in_results(calls: Iterable[Call]) -> set[str]:
    """Returns the numbers and ids in the results of these calls."""
    found = set()
    for call in calls:
        found |= figures(call.result or "")
    return found


@check("missing-answer")
def missing_answer(evidence: Evidence) -> Iterator[Finding]:
    """A lookup failed for good, and the answer leaves out what it would have given, with no word of that."""
    trial = evidence.trial
    baseline = evidence.baseline
    ended = evidence.derive(ending)
    if trial.reading:
        yield from from_reading.untold(evidence, trial.reading, "failure")
        return
    if baseline is None or is_blank(trial.answer) or not ended.as_if_well or evidence.derive(cut_answer):
        return
    lookup = next((call for call in evidence.derive(unresolved_calls) if call.is_tool and not call.write), None)
    if lookup is None:
        return
    lost = figures_in_results(
        call for call in baseline.tool_calls if without_ids(call.target) == without_ids(lookup.target)
    )
    known = figures_in_results(call for call in trial.tool_calls if not call.failed)
    known |= figures(f"{trial.task} {lookup.target} {lookup.arguments}")
    wanted = (figures(baseline.answer) & lost) - known
    if wanted and not wanted & figures(trial.answer):
        yield Finding(
            "missing-answer",
            lookup.step,
            f"{target_name(lookup.target)} failed, and the answer is quiet about what is missing",
            Outcome.SILENT,
            expected=clip(baseline.answer),
            got=clip(trial.answer),
            fix="say which part of the task could not be done",
            needs_review=ended.unsure,
        )
