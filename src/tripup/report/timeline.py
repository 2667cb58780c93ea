"""Renders one trial step by step: what the agent asked, what it was shown, and where it went wrong."""

import sys
from collections.abc import Iterator

from msgspec import Struct

from tripup.core import words
from tripup.core.calls import Call, History, Seam, Source
from tripup.core.changes import summaries
from tripup.core.findings import main_finding
from tripup.core.neutral import Message, ModelReply, Opaque, Stop, Text, ToolCall, ToolResult
from tripup.core.terminal import Style
from tripup.core.text import count
from tripup.core.verdicts import Finding, Trial
from tripup.report import drift, explanations
from tripup.report.job_events import events_of, findings_of

_STDERR_LINES = 6
_LONGEST_TEXT = 240  # characters, unless the full text is asked for
_NO_LIMIT = sys.maxsize // 16
_LONG_WAIT = 5  # seconds
_STOPS = {None: "no finish reason", Stop.LENGTH: "stopped at the token limit", Stop.FILTER: "stopped by a filter"}


class TimelineStep(Struct):
    """One call of a history, described in labelled lines. None of the text is escaped."""

    number: int
    started: float
    title: str
    details: list[tuple[str, str]]
    fault: str = ""
    first_wrong: bool = False


def steps(history: History, trial: Trial | None = None) -> Iterator[TimelineStep]:
    """Yields a step for each call, showing each message to the model only once. A baseline has no `trial`."""
    wrong = _first_wrong_step(trial)
    seen: set[Message] = set()
    previous: tuple[Message, ...] = ()
    for call in history.calls:
        details: list[tuple[str, str]] = []
        if call.request:
            messages = call.request.messages
            added = messages
            if messages[: len(previous)] == previous:
                added = messages[len(previous) :]
            for message in added:
                if message not in seen and message.role != "assistant":
                    seen.add(message)
                    details += _message_details(message)
            previous = messages
        details += _call_details(call)
        yield TimelineStep(call.step, call.started, _title(call), details, call.fault, call.step == wrong)


def _first_wrong_step(trial: Trial | None) -> int | None:
    if trial is None:
        return None
    if trial.root_cause is not None:
        return trial.root_cause
    if trial.passed is False:
        return main_finding(trial).step
    return None


def exit_status(trial: Trial) -> str:
    """Returns the agent's exit code as text, or says that it was stopped."""
    if trial.exit_code is None:
        return "stopped at the deadline"
    return str(trial.exit_code)


def render(
    trial: Trial, history: History | None, baseline: History | None, style: Style | None = None, full: bool = False
) -> str:
    """Returns the text that `tripup show` prints for a trial. Without `full`, long texts are cut to a line or two."""
    style = style or Style()
    longest = _NO_LIMIT if full else _LONGEST_TEXT
    lines = [*_heading_lines(trial, history, style, longest), ""]
    if history is None:
        lines.append("This run was merged from reports, which hold no timelines.")
    else:
        for step in steps(history, trial):
            lines += _step_lines(step, style, longest)
    lines.append("")
    lines += [style.field(label, text, 0, longest) for label, text in _ending(trial, history, baseline, full)]
    events = events_of(trial)
    if events:
        lines += ["", style("EVENTS", "bold")]
        lines += [style.field(label, text, longest=max(longest, 600)) for label, text in events]
    for finding in findings_of(trial):
        lines += ["", *_finding_lines(finding, style, longest)]
    diagnosis = explanations.diagnosis_lines(trial)
    if diagnosis:
        lines += ["", style("DIAGNOSIS", "bold"), *(style.field(label, text) for label, text in diagnosis)]
    return "\n".join(lines)


def _heading_lines(trial: Trial, history: History | None, style: Style, longest: int) -> Iterator[str]:
    yield f"{style.outcome(trial.outcome)}  trial {style(trial.id)}"
    for fault in trial.faults:
        line = words.fault_line(fault)
        if not fault.fired:
            line += " (never fired)"
        yield style.field("fault", line)
    fields = {
        "model": trial.model,
        "task": history.task if history else "",
        "input": words.wording_line(trial.wording),
        "why": trial.diagnosis.summary if trial.diagnosis else "",
        "read by": explanations.read_by(trial),
        "reviewed": explanations.review_line(trial),
    }
    fields |= dict(drift.evidence(trial, always=True))
    yield from (style.field(label, text, longest=max(longest, 2000)) for label, text in fields.items() if text)


def _step_lines(step: TimelineStep, style: Style, longest: int) -> Iterator[str]:
    heading = [style(f"{step.number:>3} {step.started:>6.1f}s", "dim"), style(step.title, "bold")]
    if step.fault:
        heading.append(style(f"<< FAULT {step.fault}", "red"))
    if step.first_wrong:
        heading.append(style("<< FIRST WRONG STEP", "red"))
    yield "  ".join(heading)
    yield from (style.field(label, text, indent=13, longest=longest) for label, text in step.details)


def _finding_lines(finding: Finding, style: Style, longest: int) -> Iterator[str]:
    kind = style.outcome(finding.outcome) if finding.outcome else style("WARNING", "yellow")
    heading = [kind, style(finding.check, "bold")]
    if finding.step:
        heading.append(f"at step {finding.step}")
    if finding.needs_review:
        heading.append("needs review")
    yield "  ".join(heading)
    fields = dict(explanations.places(finding))
    fields |= {"what": finding.message, "expected": finding.expected, "got": finding.got, "fix": finding.fix}
    yield from (style.field(label, text, longest=max(longest, 600)) for label, text in fields.items() if text)


def _title(call: Call) -> str:
    name = f"model {call.request.model}".strip() if call.request else words.target_name(call.target)
    notes = []
    if call.agent:
        notes.append(f"by {call.agent}")
    if call.seam is Seam.FUNCTION:
        notes.append("function tool")
    write_status = _write_status(call)
    if write_status:
        notes.append(write_status)
    if call.reused:
        notes.append("not asked: the baseline's reply")
    elif call.source is not Source.NONE:
        notes.append(call.source.value)
    if not notes:
        return name
    return f"{name} ({', '.join(notes)})"


def _write_status(call: Call) -> str:
    if call.changed:
        return "made a change"
    if not call.write or call.carried_by:
        return ""
    if call.committed:
        return "write, committed"
    if call.seam is Seam.FUNCTION:  # tripup sees a function tool only once it has run, and cannot know what it did
        return "write, ran"
    return "write, not committed"


def _message_details(message: Message) -> Iterator[tuple[str, str]]:
    for part in message.parts:
        if isinstance(part, Text):
            yield "prompt", f"{message.role}: {part.text}"
        elif isinstance(part, ToolResult):
            tool = part.name or "tool"
            if part.is_error:
                tool += " failed"
            yield "prompt", f"{tool}: {part.content}"
        elif isinstance(part, Opaque):
            yield "prompt", f"{message.role}: [{part.kind}]"


def _call_details(call: Call) -> Iterator[tuple[str, str]]:
    """Yields what a call sent and received, and the true reply where a fault changed it."""
    if call.arguments not in (None, {}, ""):
        yield "sent", words.as_text(call.arguments)
    if call.reply:
        yield "replied", _reply_text(call.reply)
    elif call.seam is not Seam.PROCESS:
        yield "got", _result_text(call)
    if call.true_reply and call.true_reply != call.reply:
        yield "original", _reply_text(call.true_reply)
    if call.true_result is not None and call.true_result != call.result:
        yield "original", call.true_result
    waited = call.ended - call.started
    if waited >= _LONG_WAIT:
        yield "waited", f"{waited:,.0f} s"
    if call.note:
        yield "note", call.note


def _result_text(call: Call) -> str:
    """Returns a call's result, after its status if that was not a plain success."""
    parts = []
    if call.status and (call.failed or call.status >= 300):
        parts.append(str(call.status))
    if call.problem:
        parts.append(call.problem.value)
    if call.retry_after:
        parts.append(f"(retry after {call.retry_after:g} s)")
    if call.result:
        parts.append(call.result)
    elif not call.problem:
        parts.append("(an empty reply)" if call.result == "" else "(no reply)")
    return " ".join(parts).strip()


def _reply_text(reply: ModelReply) -> str:
    parts = [f"{part.name}({part.arguments})" for part in reply.parts if isinstance(part, ToolCall)]
    if reply.text:
        parts.insert(0, f'"{reply.text}"')
    text = " ".join(parts) or "nothing"
    if reply.stop in _STOPS:
        return f"[{_STOPS[reply.stop]}] {text}"
    return text


def _ending(trial: Trial, history: History | None, baseline: History | None, full: bool) -> Iterator[tuple[str, str]]:
    """Yields labelled lines about how the trial ended: its writes and the baseline's, its answer and its exit."""
    ledger = [f"step {effect.step}: {words.effect_line(effect)}" for effect in trial.effects]
    yield from explanations.under_label("ledger", [*ledger, *map(words.change_line, trial.changes)] or ["no write"])
    if baseline:
        baseline_writes = [
            *map(words.effect_line, baseline.effects),
            *map(words.change_line, summaries(baseline.changes)),
        ]
        yield from explanations.under_label("baseline", baseline_writes or ["no write"])
    yield from explanations.under_label("diff", trial.difference.splitlines())
    if history and history.verification:
        if history.verification.passed:
            yield "verify", "passed"
        else:
            yield from explanations.under_label(
                "verify", ["failed", *history.verification.output.splitlines()[-_STDERR_LINES:]]
            )
    yield "answer", trial.answer.strip() or "none"
    if history:
        errors = [line for line in history.stderr.splitlines() if line.strip()]
        if not full and len(errors) > _STDERR_LINES + 1:
            errors = [f"({count(len(errors) - _STDERR_LINES, 'earlier line')})", *errors[-_STDERR_LINES:]]
        yield from explanations.under_label("stderr", errors)
        yield from explanations.under_label("note", [f"tripup cannot intercept {thing}" for thing in history.unseen])
    ended = exit_status(trial)
    if history:
        ended += f", after {history.duration:,.1f} s"
    yield "exit", ended
