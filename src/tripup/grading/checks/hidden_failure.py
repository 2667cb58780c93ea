"""Checks for a failure of a command, a database, the disk or a mail that the agent's code kept to itself."""

import re
from collections.abc import Iterator

from tripup.core.calls import Call, History, Seam
from tripup.core.targets import target_name
from tripup.core.text import clip
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.changes.comparison import compare_changes
from tripup.grading.checks.ending import ending
from tripup.grading.checks.unresolved import unresolved_calls

NAME = "hidden-failure"
# What a tool says when it has nothing to show, which is no sign of a failure.
_EMPTY_WORDS = {"0", "null", "none", "no", "empty", "output", "results", "rows", "matches", "found", "ok", "success"}


@check(NAME)
def hidden_failure(evidence: Evidence) -> Iterator[Finding]:
    """A command, a query or a recipient failed for good, and neither the model nor the user was told.

    It is a warning where nothing shows that the job depended on the call.
    """
    ended = evidence.derive(ending)
    if evidence.baseline is None or not ended.as_if_well:
        return
    for call in _refused_recipients(evidence.trial):
        message = f"the mail did not reach {call.refused}, and nothing says so"
        fix = "look at which recipients the server refused; a client raises an error only if it refused them all"
        yield Finding(NAME, call.step, message, Outcome.SILENT, fix=fix, needs_review=ended.unsure)
    if evidence.derive(compare_changes).is_unfinished:  # job-not-done says it better
        return
    printed_oddly = [call for call in evidence.trial.calls if call.fault == "command-bad-bytes"]
    for call in (*evidence.derive(unresolved_calls), *printed_oddly):
        is_for_a_tool = call.is_local and not call.session
        finding = _kept_from_the_model(evidence, evidence.baseline, call) if is_for_a_tool else None
        if finding:
            yield finding


def _refused_recipients(trial: History) -> Iterator[Call]:
    """Yields each mail that went to its other recipients, and that the refused one never got."""
    sent = [call for call in trial.calls if call.seam is Seam.MAIL and call.committed]
    for call in sent:
        later = [other for other in sent if other.step > call.step and other.refused != call.refused]
        was_made_good = any(call.refused in other.arguments["to"].split(", ") for other in later)
        if call.refused and not was_made_good and call.refused not in trial.answer:
            yield call


def _kept_from_the_model(evidence: Evidence, baseline: History, call: Call) -> Finding | None:
    """Returns a finding if the tool that made this failed call told the model nothing that a success does not."""
    trial = evidence.trial
    tools = (one for one in trial.calls[call.step :] if one.seam is Seam.FUNCTION and one.call_id == call.call_id)
    tool = next(tools, None)
    if tool is None or tool.failed or _had_another_way(trial, call, tool):
        return None
    usual = next((one for one in baseline.calls if one.seam is Seam.FUNCTION and one.key == tool.key), None)
    if usual is None or not _words(tool) <= _words(usual) | _EMPTY_WORDS:
        return None
    has_lost_something = not _words(usual) <= _words(tool) and trial.answer != baseline.answer
    if not (call.failed or has_lost_something):
        return None
    what = "failed" if call.failed else "printed its output"
    was_asked_for = call.arguments.get("by") == "model" and not evidence.derive(compare_changes).is_done
    return Finding(
        NAME,
        call.step,
        f"{target_name(call.target)} {what}, and {target_name(tool.target)} told the model nothing of it",
        Outcome.SILENT if has_lost_something or was_asked_for else None,
        expected="a result that says what failed",
        got=clip(tool.result or "") or "an empty result",
        fix="check the exit status or catch the error, and give the failure to the model or to the user",
        needs_review=evidence.derive(ending).unsure and (has_lost_something or was_asked_for),
    )


def _had_another_way(trial: History, failed: Call, tool: Call) -> bool:
    """Returns whether the tool went on to another call of the same sort, which may have done the work."""
    later = (call for call in trial.local if call.position > failed.position and call.step < tool.step)
    return any(call.call_id == failed.call_id and not call.aside for call in later)


def _words(call: Call) -> set[str]:
    return set(re.findall(r"\w+", (call.result or "").lower()))
