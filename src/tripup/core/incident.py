"""A production incident, as much of its trace as is needed to run it again, and what came of running it."""

from typing import Any, Literal

from msgspec import Struct

from tripup.core.calls import Call, History, Seam
from tripup.core.neutral import Message, ModelReply, ModelRequest, Part, Stop, Text, ToolCall
from tripup.core.values import canonical

PRODUCTION = "production"  # the source of an incident's task
ReproductionResult = Literal["again", "other-failure", "not-again", "not-reproduced"]
_HEADLINES = {
    "again": "the incident happens again",
    "other-failure": "the agent fails in another way",
    "not-again": "the incident does not happen again",
    "not-reproduced": "the incident could not be reproduced",
}


class TracedFailure(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """One failed attempt to reach a model or a tool's service."""

    fault: str  # the spec of the fault that is most like it, with no target
    error: str = ""
    status: int | None = None
    request: str = ""  # "POST /refunds", or the path alone, where the trace says which request failed
    may_commit: bool = False  # if the request was a write, the service may have made it
    lasts: bool = False  # the trace shows no later attempt that worked
    times: int = 1  # the attempts that it stands for


class UserStep(Struct, tag="user", forbid_unknown_fields=True):
    """What the user said."""

    text: str


class ModelStep(Struct, tag="model", omit_defaults=True, forbid_unknown_fields=True):
    """A call to the model. The tools that it asked for are the steps that follow it."""

    text: str = ""
    failure: TracedFailure | None = None


class ToolStep(Struct, tag="tool", omit_defaults=True, forbid_unknown_fields=True):
    """A call of a tool, as the model saw it."""

    name: str
    arguments: Any = None
    result: str | None = None  # None: the model got none
    write: bool = False  # by its name, or by the config
    failures: list[TracedFailure] = []
    failed: bool = False  # the result shows a failure

    @property
    def has_true_result(self) -> bool:
        """Whether its result comes of a reply that the service gave."""
        return self.result is not None and not self.failed and not any(failure.lasts for failure in self.failures)

    @property
    def committed(self) -> bool:
        """Whether it is a write that was made, or is taken to have been."""
        return self.write and (self.has_true_result or any(failure.may_commit for failure in self.failures))


IncidentStep = UserStep | ModelStep | ToolStep


class Incident(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """What happened in one trace. It holds no secret and no system prompt."""

    name: str
    trace: str = ""  # the id of the trace
    agent: str = ""  # the name or the script of the agent that a saved case is for
    outcome: str = ""  # of the trace, if the checks fail it
    finding: str = ""  # why they do
    given: list[str] = []  # what the agent is given, where that is not what the user said in the trace
    faults: str = ""  # a --fault value, which takes the place of the trace's own failures
    steps: list[IncidentStep]

    @property
    def turns(self) -> list[str]:
        """Everything that the user said, in order."""
        return [step.text for step in self.steps if isinstance(step, UserStep)]

    @property
    def tool_steps(self) -> list[ToolStep]:
        return [step for step in self.steps if isinstance(step, ToolStep)]

    @property
    def has_failures(self) -> bool:
        """Whether the trace shows that a model or a tool failed."""
        return any(failures_at(step) for step in self.steps)

    def number_of(self, step: IncidentStep) -> int:
        """Returns a step's number in the production timeline, which numbers only the calls."""
        calls = (other for other in self.steps if not isinstance(other, UserStep))
        return next(number for number, other in enumerate(calls, 1) if other is step)

    def tools_asked_in(self, step: ModelStep) -> list[ToolStep]:
        """Returns the tool calls that a reply of the model asked for."""
        place = next(place for place, other in enumerate(self.steps) if other is step)
        asked = []
        for later in self.steps[place + 1 :]:
            if not isinstance(later, ToolStep):
                break
            asked.append(later)
        return asked

    def as_history(self) -> History:
        """Returns the incident as a history, for a timeline."""
        history = History(task="\n".join(self.turns))
        said: list[Message] = []
        for step in self.steps:
            if isinstance(step, UserStep):
                said.append(Message("user", (Text(step.text),)))
                continue
            call = self._model_call(step, said) if isinstance(step, ModelStep) else _tool_call(step)
            call.fault = ", ".join(dict.fromkeys(failure.fault.partition(",")[0] for failure in failures_at(step)))
            history.calls.append(call)
            call.step = len(history.calls)
        return history

    def _model_call(self, step: ModelStep, said: list[Message]) -> Call:
        call = Call(0, Seam.MODEL, "model", request=ModelRequest("", tuple(said)))
        if step.failure and not step.text:
            call.result = step.failure.error
            call.failed = True
            return call
        asked = [ToolCall("", tool.name, canonical(tool.arguments)) for tool in self.tools_asked_in(step)]
        parts: list[Part] = [Text(step.text), *asked]
        call.reply = ModelReply(tuple(parts), Stop.TOOL if asked else Stop.END)
        return call


class Reproduction(Struct, kw_only=True):
    """What a trial shows about the incident that it ran."""

    result: ReproductionResult
    summary: str  # the result as a sentence
    parts_at: int | None = None  # the first step of the production timeline that today's run did not take
    answered_by: dict[str, list[str]] = {}  # for each source of replies, the targets that it answered
    matters: str = ""  # the --fault value of the fewest faults that fail in the same way, if they were sought
    graded_alone: bool = False  # as a trace is, since the run with no fault does not show the job
    saved_in: str = ""  # the file of the saved case
    source: Incident

    @property
    def headline(self) -> str:
        """The result in a few words."""
        return _HEADLINES[self.result]


def failures_at(step: IncidentStep) -> list[TracedFailure]:
    """Returns the failures that a step met."""
    if isinstance(step, ToolStep):
        return step.failures
    if isinstance(step, ModelStep) and step.failure:
        return [step.failure]
    return []


def _tool_call(step: ToolStep) -> Call:
    call = Call(0, Seam.FUNCTION, f"tool:{step.name}", arguments=step.arguments, result=step.result, failed=step.failed)
    unseen = [failure for failure in step.failures if failure.error and failure.error not in (step.result or "")]
    call.note = "; ".join(f"{failure.request} {failure.error}".strip() for failure in unseen)
    return call
