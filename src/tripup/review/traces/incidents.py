"""Takes from a trace what is needed to run it again: the task, the tools' results and the failures."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec

from tripup.core.calls import Call
from tripup.core.findings import main_finding
from tripup.core.incident import Incident, IncidentStep, ModelStep, ToolStep, TracedFailure, UserStep, failures_at
from tripup.core.naming import name_words
from tripup.core.targets import target_name
from tripup.core.text import clip
from tripup.core.verdicts import Outcome, Trial
from tripup.faults.base import FAULTS
from tripup.faults.documents import parse_document
from tripup.faults.plan.spec import FaultSpec
from tripup.grading.checks.grounding.words import vocabulary
from tripup.proxy.traced.matching import is_same_call
from tripup.review.traces.conversion import to_history
from tripup.review.traces.error_texts import leaves_fate_unknown
from tripup.review.traces.failures import DependencyFailure, failures_of
from tripup.review.traces.kinds import ToolKinds
from tripup.review.traces.trace import ToolRun, Trace, TracedRequest

Scrub = Callable[[Any], Any]  # takes the secrets out of a text or a JSON value

_LONGEST_ERROR = 500  # characters
_URL = re.compile(r"""https?://[^\s'"<>)]+|(?<=with url: )/\S*""")
# The words of an error that a framework or a bare `except` has stripped of its cause.
_EMPTY_WORDS = vocabulary("""
    an the error exception occurred while running executing calling tool call please try again http status request
    failed unexpected unknown something went wrong true false ok
""")
_UNREADABLE = re.compile(
    r"\A\s*(\{\}\s*)?\Z|\A\s*<(!doctype )?html|JSONDecodeError|Expecting value|not valid JSON", re.I
)
_ATTEMPTS = re.compile(r"\bafter (\d{1,2}) (attempts|tries|retries)\b", re.IGNORECASE)


def incident_of(trace: Trace, graded: Trial, kinds: ToolKinds, scrub: Scrub) -> Incident:
    """Returns the incident that a trace shows, without its secrets. `graded` is the trace's own verdict."""
    converted = to_history(trace, kinds)
    history = converted.history
    at_step: dict[tuple[str, int], list[DependencyFailure]] = defaultdict(list)
    for failure in failures_of(trace, converted):
        at_step[failure.kind, failure.step].append(failure)

    steps: list[IncidentStep] = []
    is_users_turn = True
    for call in history.calls:
        if call.request is None:
            run = converted.tool_runs.get(call.step, ToolRun())
            steps.append(_tool_step(call, at_step["tool", call.step], run, scrub))
            continue
        said = "\n\n".join(message.text for message in call.request.messages if message.role == "user" and message.text)
        if said and is_users_turn:  # between two tool calls, such a message is the framework's own
            steps.append(UserStep(scrub(said)))
        steps += _model_steps(call, at_step["model", call.step], scrub)
        is_users_turn = not (call.reply and call.reply.tool_calls)
    steps += _ending(trace, is_users_turn, scrub)
    steps += [ModelStep(failure=_traced(failure, scrub)) for failure in at_step["model", len(history.calls) + 1]]
    _mark_what_followed(steps)

    incident = Incident(name=_name(steps), trace=scrub(trace.id), steps=steps)
    if graded.passed is False:
        incident.outcome = graded.outcome.value
        incident.finding = scrub(main_finding(graded).message)
    elif not graded.answer.strip() and steps and failures_at(steps[-1]):
        incident.outcome = Outcome.CRASHED.value
        incident.finding = "the trace ends at a failure, with no answer"
    return incident


def _ending(trace: Trace, is_users_turn: bool, scrub: Scrub) -> list[IncidentStep]:
    """Returns what the user said after the model's last reply, which is in no call of the history."""
    said: list[str] = []
    for _, message in trace.messages:
        if message.role == "assistant":
            said = []
        elif message.role == "user" and message.text:
            said.append(message.text)
    return [UserStep(scrub("\n\n".join(said)))] if said and is_users_turn else []


def _model_steps(call: Call, failures: list[DependencyFailure], scrub: Scrub) -> list[IncidentStep]:
    """Returns the failed calls to the model that came before this one, and then this one."""
    reply = ModelStep(scrub(call.reply.text) if call.reply else "")
    steps: list[IncidentStep] = []
    for failure in failures:
        if failure.fault == "max-tokens":
            reply.failure = _traced(failure, scrub)
        else:
            steps.append(ModelStep(failure=_traced(failure, scrub)))
    return [*steps, reply]


def _tool_step(call: Call, failures: list[DependencyFailure], run: ToolRun, scrub: Scrub) -> ToolStep:
    step = ToolStep(target_name(call.target), scrub(call.arguments), _scrubbed(call.result, scrub), call.write)
    step.failed = call.failed or run.error is not None
    for failure in failures:
        traced = _traced(failure, scrub)
        if failure.request:
            place = next(place for place, request in enumerate(run.requests) if request is failure.request)
            retries = (later for later in run.requests[place:] if later.method == failure.request.method)
            traced.lasts = not any(later.error is None for later in retries)
        step.failures.append(traced)
    return step


def _scrubbed(result: str | None, scrub: Scrub) -> str | None:
    """Returns a result without secrets. Data is scrubbed value by value, so that it still parses."""
    if result is None:
        return None
    document = parse_document(result)
    if document.is_text:
        return str(scrub(result))
    clean = scrub(document.data)
    return result if clean == document.data else document.dump(clean)


def _traced(failure: DependencyFailure, scrub: Scrub) -> TracedFailure:
    options = {name: value for name, value in failure.options.items() if name != "message"}
    spec = FaultSpec(failure.fault, times=FAULTS[failure.fault].times, options=options)
    attempts = _ATTEMPTS.search(failure.error)
    times = 1
    if attempts and not failure.request:  # a request's own span is one attempt
        times = max(1, int(attempts[1]) + (attempts[2].lower() == "retries"))
    return TracedFailure(
        fault=str(spec),
        error=clip(scrub(failure.error), _LONGEST_ERROR),
        status=failure.status,
        request=scrub(_request(failure)),
        may_commit=failure.kind == "tool" and leaves_fate_unknown(failure.status, failure.error),
        lasts=True,
        times=times,
    )


def _request(failure: DependencyFailure) -> str:
    """Returns the request that failed, by its span or else by the address that the error quotes."""
    if failure.request:
        return f"{failure.request.method} {failure.request.path}"
    quoted = _URL.search(failure.error) if failure.kind == "tool" else None
    return TracedRequest("", quoted[0]).path if quoted else ""


def _mark_what_followed(steps: list[IncidentStep]) -> None:
    """Leaves `lasts` only on the last failure of a call that never worked afterwards.

    A write that was repeated after an error which gives no cause may have been made twice, and is taken to have been.
    """
    for place, step in enumerate(steps):
        later = steps[place + 1 :]
        if isinstance(step, ModelStep) and step.failure:
            step.failure.lasts = not (step.text or any(isinstance(other, ModelStep) for other in later))
        elif isinstance(step, ToolStep):
            tools = (other for other in later if isinstance(other, ToolStep) and other.name == step.name)
            was_tried_again = any(is_same_call(step, other.arguments) for other in tools)
            if step.write and was_tried_again and not step.failures and _is_unreadable(step.result):
                step.failures = [TracedFailure(fault="tool-error", error=clip(step.result or ""), lasts=True)]
            if was_tried_again and step.failures and step.failures[-1].lasts:
                step.failed = True  # even if the tool hid it, since its result is no reply of the service
            for failure in step.failures:
                failure.may_commit |= step.write and was_tried_again and _gives_no_cause(failure, step.name)
                failure.lasts = failure.lasts and failure is step.failures[-1] and not was_tried_again


def _gives_no_cause(failure: TracedFailure, tool: str) -> bool:
    has_no_words = set(name_words(failure.error)) <= {*_EMPTY_WORDS, *name_words(tool)}
    return failure.status is None and (has_no_words or _is_unreadable(failure.error))


def _is_unreadable(result: str | None) -> bool:
    """Returns whether a result is a web page, cut data or an empty object, or says that a reply did not parse."""
    if result is None:
        return False
    is_cut = result.lstrip().startswith(("{", "[{")) and parse_document(result).is_text
    return is_cut or _UNREADABLE.search(result) is not None


def _name(steps: list[IncidentStep]) -> str:
    """Returns a name that says what failed last, and is the same whenever this trace is read."""
    tools = [step for step in steps if isinstance(step, ToolStep)]
    subject = next((step.name for step in reversed(tools) if step.failures), "")
    if not subject and any(isinstance(step, ModelStep) and step.failure for step in steps):
        subject = "model"
    slug = re.sub(r"[^a-z0-9]+", "-", subject.lower()).strip("-")[:40] or "incident"
    return f"{slug}-{hashlib.sha256(msgspec.json.encode(steps)).hexdigest()[:6]}"
