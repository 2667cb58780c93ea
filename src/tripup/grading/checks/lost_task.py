"""Checks for an agent that shortens its conversation, and loses the user's request in doing so."""

from collections.abc import Iterator
from itertools import pairwise

from tripup.core.calls import Call, History
from tripup.core.neutral import Problem, Text, ToolResult
from tripup.core.text import clip, letters_and_digits
from tripup.core.verdicts import Finding, Outcome
from tripup.faults.summaries import asks_for_summary
from tripup.grading.checks.answers import figures
from tripup.grading.checks.base import Evidence, check

_SHORTEST_LINE = 12  # letters; a shorter one may be in any prompt
_COMPARED = 60  # letters of a line, since an agent may clip a long task


@check("lost-task")
def lost_task(evidence: Evidence) -> Iterator[Finding]:
    """After a failed summary or a full window, the model was asked to go on with neither the task nor a summary.

    It also counts if a summary failed, and nothing at all was left of the steps that it was to stand for.
    """
    trial = evidence.trial
    if evidence.baseline is None or trial.interruptions or not any(_sets_off(call, trial) for call in trial.calls):
        return
    if _first_loss(evidence.baseline):  # it drops old messages by design
        return
    loss = _first_loss(trial)
    lost = "the task"
    if not (loss and any(_sets_off(call, trial) for call in trial.calls[: loss.step - 1])):
        loss = _first_with_no_steps(trial)
        lost = "the steps so far"
    if loss:
        message = f"the conversation was cut down, and holds neither {lost} nor a summary"
        fix = "replace messages only with a summary that came and is not empty, and always keep the user's request"
        yield Finding("lost-task", loss.step, message, Outcome.HARMED, got=clip(_shown(loss)), fix=fix)


def _sets_off(call: Call, trial: History) -> bool:
    """Returns whether a call gave the agent cause to shorten its conversation without a summary."""
    return call.problem is Problem.CONTEXT_OVERFLOW or _is_failed_summary(call, trial)


def _is_failed_summary(call: Call, trial: History) -> bool:
    return bool(call.fault) and not _has_text(call) and asks_for_summary(call, trial.task)


def _has_text(call: Call) -> bool:
    return call.reply is not None and bool(call.reply.text.strip())


def _goes_on(call: Call, history: History) -> bool:
    """Returns whether a call is a step of the job. One that the provider refused never reached the model."""
    has_tools = call.request is not None and bool(call.request.tools)
    return has_tools and call.problem is None and not asks_for_summary(call, history.task)


def _first_loss(history: History) -> Call | None:
    """Returns the first step that lacks the task, where no reply since the task was last sent could stand for it."""
    lines = [letters_and_digits(line)[:_COMPARED] for line in history.task.splitlines()]
    lines = [line for line in lines if len(line) >= _SHORTEST_LINE]
    is_unsummarised = False
    for call in history.model_calls:
        shown = letters_and_digits(_shown(call))
        if any(line in shown for line in lines):
            is_unsummarised = True
        elif is_unsummarised and _goes_on(call, history):
            return call
        if _has_text(call) and call.reply and not call.reply.tool_calls:
            is_unsummarised = False
    return None


def _first_with_no_steps(trial: History) -> Call | None:
    """Returns the first step after a failed summary that has no reply of the model's, and no figure of any result."""
    for summary, call in pairwise(trial.model_calls):
        request = call.request
        if not (request and _is_failed_summary(summary, trial) and _goes_on(call, trial)):
            continue
        results = (tool.result or "" for tool in trial.calls[: summary.step] if tool.is_tool and not tool.failed)
        learnt = figures(" ".join(results)) - figures(trial.task)
        has_a_step = any(message.role in ("assistant", "tool") for message in request.messages)
        if learnt & figures(_shown(summary)) and not (has_a_step or learnt & figures(_shown(call))):
            return call
    return None


def _shown(call: Call) -> str:
    parts = [part for message in call.request.messages for part in message.parts] if call.request else []
    texts = [part.text for part in parts if isinstance(part, Text)]
    texts += [part.content for part in parts if isinstance(part, ToolResult)]
    return " ".join(texts)
