"""Lists a trace's calls to a model, each once, however many instrumentations saw it."""

import re
from dataclasses import dataclass, field

from tripup.core.neutral import Message, ToolCall
from tripup.review.traces.conventions.model_spans import input_of, output_of
from tripup.review.traces.conventions.span_kinds import SpanKind
from tripup.review.traces.conventions.tool_spans import request_of, status_of
from tripup.review.traces.conventions.tree import SpanNode
from tripup.review.traces.forms.entries import MessageList
from tripup.review.traces.trace import NotATrace

CAPTURE_ADVICE = (
    "Turn on content capture, as with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, and export every span with "
    "its input and output."
)
_NO_CONTENT = f"it holds no messages. {CAPTURE_ADVICE}"
_MODEL_PATH = re.compile(
    r"/chat/completions|/v1/(?:responses|messages)(?:\?|$)|:(?:stream)?generateContent|/converse", re.I
)
_BOUNDS = (SpanKind.MODEL, SpanKind.TOOL, SpanKind.AGENT)


@dataclass(eq=False)
class TracedCall:
    """A call to a model that got a reply."""

    node: SpanNode
    request: MessageList
    reply: MessageList

    @property
    def text(self) -> str:
        """The text of the reply."""
        return "\n".join(message.text for message in self.reply.plain if message.role == "assistant")

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The tool calls of the reply."""
        return [part for message in self.reply.plain for part in message.parts if isinstance(part, ToolCall)]

    @property
    def system(self) -> list[Message]:
        """The system messages of the request."""
        return [message for message in self.request.plain if message.role == "system"]


@dataclass(frozen=True)
class FailedCall:
    """A call to a model, or one try of it, that failed."""

    node: SpanNode
    error: str
    status: int | None


@dataclass
class CallsToModels:
    """The calls to a model in one trace, in order."""

    answered: list[TracedCall] = field(default_factory=list)
    failed: list[FailedCall] = field(default_factory=list)
    unreadable: list[tuple[SpanNode, NotATrace]] = field(default_factory=list)

    def extend(self, other: "CallsToModels") -> None:
        """Adds the calls of another list."""
        self.answered += other.answered
        self.failed += other.failed
        self.unreadable += other.unreadable


def calls_in(nodes: list[SpanNode]) -> CallsToModels:
    """Returns the calls to a model among a trace's spans."""
    calls = CallsToModels()
    within: dict[SpanNode, CallsToModels] = {}  # by a model's span: the calls that spans below it show
    steps = [node for node in nodes if node.kind is SpanKind.MODEL or asks_a_model(node)]
    for node in sorted(steps, key=lambda node: -sum(1 for _ in node.ancestors())):
        found = _calls_of(node, within.pop(node, CallsToModels()))
        outer = node.nearest(*_BOUNDS)
        if outer and outer.kind is SpanKind.MODEL:
            within.setdefault(outer, CallsToModels()).extend(found)
        else:
            calls.extend(found)
    calls.answered.sort(key=lambda call: call.node.order)
    _require_requests(calls)
    calls.failed.sort(key=lambda call: call.node.order)
    return calls


def _require_requests(calls: CallsToModels) -> None:
    """Counts a call with no request as unreadable, unless it follows a tool call, whose result a tool's span has."""
    answered: list[TracedCall] = []
    for call in calls.answered:
        if call.request.messages or (answered and answered[-1].tool_calls):
            answered.append(call)
        else:
            calls.unreadable.append((call.node, call.node.unreadable(_NO_CONTENT)))
    calls.answered = answered


def asks_a_model(node: SpanNode) -> bool:
    """Returns whether a span is an HTTP client's request to a model's API."""
    is_served = node.span.get("http.route") is not None
    return node.kind is SpanKind.HTTP and not is_served and bool(_MODEL_PATH.search(request_of(node.span).url))


def _calls_of(node: SpanNode, inner: CallsToModels) -> CallsToModels:
    """Returns the calls that a span shows. `inner` has those of the spans below it, which may be the same ones."""
    span = node.span
    if node.kind is SpanKind.HTTP:
        request = request_of(span)
        return CallsToModels(failed=[] if request.error is None else [FailedCall(node, request.error, request.status)])
    if span.error is not None:
        return CallsToModels(inner.answered, inner.failed or [FailedCall(node, span.error, status_of(span))])
    if len(inner.answered) + len(inner.unreadable) > 1 and inner.answered:  # the span is of a loop
        return inner
    try:
        call = TracedCall(node, input_of(span), output_of(span))
        if not call.reply.messages:
            raise NotATrace(_NO_CONTENT)
    except NotATrace as error:
        return inner if inner.answered else CallsToModels([], inner.failed, [(node, node.unreadable(error))])
    fullest = max([call, *inner.answered], key=lambda one: (len(one.tool_calls), len(one.request.messages)))
    return CallsToModels([fullest], inner.failed)
