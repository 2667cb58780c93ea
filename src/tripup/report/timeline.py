"""One trial, step by step: what the agent asked, what it was shown, and where it went wrong."""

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
from tripup.core.verdicts import Trial
from tripup.report import drift, explanations

_STDERR_LINES = 6
_STOPS = {None: "no finish reason", Stop.LENGTH: "stopped at the token limit", Stop.FILTER: "stopped by a filter"}


class TimelineStep(Struct):
    """A call in words, unescaped."""

    number: int
    started: float
    title: str
    details: list[tuple[str, str]]
    fault: str = ""
    first_wrong: bool = False


def steps(history: History, trial: Trial | None = None) -> Iterator[TimelineStep]:
    """`trial` is left out for a baseline."""
    wrong = first_wrong_step(trial) if trial else None
    told: set[Message] = set()
    previous: tuple[Message, ...] = ()
    for call in history.calls:
        details: list[tuple[str, str]] = []
        if call.request:
            messages = call.request.messages
            for message in messages[len(previous) if messages[: len(previous)] == previous else 0 :]:
                if message not in told and message.role != "assistant":
                    told.add(message)
                    details += _told(message)
            previous = messages
        details += _shown(call)
        yield TimelineStep(call.step, call.started, _title(call), details, call.fault, call.step == wrong)


def first_wrong_step(trial: Trial) -> int | None:
    if trial.root_cause is not None:
        return trial.root_cause
    return main_finding(trial).step if trial.passed is False else None


def render(
    trial: Trial, history: History | None, baseline: History | None, style: Style | None = None, full: bool = False
) -> str:
    """Without `full`, long texts are cut to a line or two."""
    style = style or Style()
    longest = sys.maxsize // 16 if full else 240
    lines = [f"{style.outcome(trial.outcome)}  trial {style(trial.id)}"]
    for fault in trial.faults:
        lines.append(style.field("fault", words.fault_line(fault) + ("" if fault.fired else " (never fired)")))
    about = {
        "model": trial.model,
        "task": history.task if history else "",
        "input": words.wording_line(trial.wording),
        "why": trial.diagnosis.summary if trial.diagnosis else "",
        "reviewed": explanations.review_line(trial),
    }
    about |= dict(drift.evidence(trial, always=True))
    lines += [style.field(label, text, longest=max(longest, 2000)) for label, text in about.items() if text]
    lines.append("")
    for step in steps(history, trial) if history else ():
        marks = [f"<< FAULT {step.fault}"] if step.fault else []
        if step.first_wrong:
            marks.append("<< FIRST WRONG STEP")
        when = style(f"{step.number:>3} {step.started:>6.1f}s", "dim")
        lines.append("  ".join([when, style(step.title, "bold"), *(style(mark, "red") for mark in marks)]))
        lines += [style.field(label, text, 13, longest) for label, text in step.details]
    if history is None:
        lines.append("This run was merged from reports, which hold no timelines.")
    lines += ["", *(style.field(label, text, 0, longest) for label, text in _ending(trial, history, baseline, full))]
    for finding in trial.findings:
        kind = style.outcome(finding.outcome) if finding.outcome else style("WARNING", "yellow")
        place = f"  at step {finding.step}" if finding.step else ""
        lines += ["", f"{kind}  {style(finding.check, 'bold')}{place}{'  needs review' * finding.needs_review}"]
        details = {"what": finding.message, "expected": finding.expected, "got": finding.got, "fix": finding.fix}
        lines += [style.field(label, text, longest=max(longest, 600)) for label, text in details.items() if text]
    if diagnosis := explanations.diagnosis_lines(trial):
        lines += ["", style("DIAGNOSIS", "bold"), *(style.field(label, text) for label, text in diagnosis)]
    return "\n".join(lines)


def _title(call: Call) -> str:
    name = f"model {call.request.model}".strip() if call.request else words.target_name(call.target)
    notes = [
        f"by {call.agent}" if call.agent else "",
        "function tool" if call.seam is Seam.FUNCTION else "",
        _fate(call),
        "" if call.source is Source.NONE else call.source.value,
    ]
    return f"{name} ({', '.join(filter(None, notes))})" if any(notes) else name


def _fate(call: Call) -> str:
    if call.changed:
        return "made a change"
    if not call.write or call.carried_by:
        return ""
    if call.committed:
        return "write, committed"
    # tripup sees a function tool only once it has run, and cannot know what it did.
    return "write, ran" if call.seam is Seam.FUNCTION else "write, not committed"


def _told(message: Message) -> Iterator[tuple[str, str]]:
    for part in message.parts:
        if isinstance(part, Text):
            yield "told", f"{message.role}: {part.text}"
        elif isinstance(part, ToolResult):
            yield "told", f"{part.name or 'tool'}{' failed' * part.is_error}: {part.content}"
        elif isinstance(part, Opaque):
            yield "told", f"{message.role}: [{part.kind}]"


def _shown(call: Call) -> Iterator[tuple[str, str]]:
    if call.arguments not in (None, {}, ""):
        yield "sent", words.as_text(call.arguments)
    status = [str(call.status)] if call.status and (call.failed or call.status >= 300) else []
    status += [call.problem.value] if call.problem else []
    status += [f"(retry after {call.retry_after:g} s)"] if call.retry_after else []
    if call.reply:
        yield "replied", _reply(call.reply)
    elif call.seam is not Seam.PROCESS:
        nothing = "an empty reply" if call.result == "" else "no reply"
        yield "got", " ".join([*status, call.result or ("" if call.problem else f"({nothing})")]).strip()
    if call.true_reply and call.true_reply != call.reply:
        yield "in truth", _reply(call.true_reply)
    if call.true_result is not None and call.true_result != call.result:
        yield "in truth", call.true_result
    if (waited := call.ended - call.started) >= 5:
        yield "waited", f"{waited:,.0f} s"
    if call.note:
        yield "note", call.note


def _reply(reply: ModelReply) -> str:
    parts = [f"{part.name}({part.arguments})" for part in reply.parts if isinstance(part, ToolCall)]
    if reply.text:
        parts.insert(0, f'"{reply.text}"')
    said = " ".join(parts) or "nothing"
    return f"[{_STOPS[reply.stop]}] {said}" if reply.stop in _STOPS else said


def _ending(trial: Trial, history: History | None, baseline: History | None, full: bool) -> Iterator[tuple[str, str]]:
    ledger = [f"step {effect.step}: {words.effect_line(effect)}" for effect in trial.effects]
    yield from _under("ledger", [*ledger, *map(words.change_line, trial.changes)] or ["no write"])
    if baseline:
        usual = [*map(words.effect_line, baseline.effects), *map(words.change_line, summaries(baseline.changes))]
        yield from _under("baseline", usual or ["no write"])
    yield from _under("diff", trial.difference.splitlines())
    if history and history.verification:
        last = history.verification.output.splitlines()[-_STDERR_LINES:]
        yield from _under("verify", ["passed"] if history.verification.passed else ["failed", *last])
    yield "answer", trial.answer.strip() or "none"
    if history:
        errors = [line for line in history.stderr.splitlines() if line.strip()]
        if not full and len(errors) > _STDERR_LINES + 1:
            errors = [f"({count(len(errors) - _STDERR_LINES, 'earlier line')})", *errors[-_STDERR_LINES:]]
        yield from _under("stderr", errors)
        yield from _under("unseen", history.unseen)
    ended = "stopped at the deadline" if trial.exit_code is None else str(trial.exit_code)
    yield "exit", f"{ended}, after {history.duration:,.1f} s" if history else ended


def _under(label: str, lines: list[str]) -> Iterator[tuple[str, str]]:
    return (("" if number else label, line) for number, line in enumerate(lines))
