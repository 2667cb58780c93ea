"""Arranges the spans of one trace as a tree, in order of time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tripup.review.traces.conventions.span_kinds import SpanKind, kind_of, message_events
from tripup.review.traces.exports.span import Span
from tripup.review.traces.trace import NotATrace
from tripup.review.traces.values import decoded

_DEEPEST = 500  # ancestors that are followed, since a damaged export can have a span as its own ancestor


@dataclass(eq=False)
class SpanNode:
    """A span, with its place in its trace."""

    span: Span
    kind: SpanKind
    order: int  # by the time at which it began
    parent: "SpanNode | None" = None

    def ancestors(self) -> Iterator["SpanNode"]:
        """Yields the spans above it, nearest first."""
        node = self.parent
        for _ in range(_DEEPEST):
            if node is None:
                return
            yield node
            node = node.parent

    def nearest(self, *kinds: SpanKind) -> "SpanNode | None":
        """Returns the nearest span above it of one of these kinds."""
        return next((node for node in self.ancestors() if node.kind in kinds), None)

    def overlaps(self, other: "SpanNode") -> bool:
        """Returns whether the two were under way at the same time."""
        return self.span.start < other.span.end and other.span.start < self.span.end

    def unreadable(self, problem: object) -> NotATrace:
        """Returns the error that says what is wrong with this span, and where it is."""
        return _unreadable(self.span, problem)


def _unreadable(span: Span, problem: object) -> NotATrace:
    return NotATrace(f'span "{span.name[:60]}" of trace {span.trace}: {problem}', (span.file, span.line))


def tree_of(spans: list[Span]) -> list[SpanNode]:
    """Returns a node for each span, in order of time. Log records become events, and a span given twice is one."""
    for span in spans:
        if span.problem:
            raise _unreadable(span, span.problem)
    merged = _merged([span for span in spans if span.form != "log"])
    merged += _calls_in_logs([span for span in spans if span.form == "log"], merged)
    merged.sort(key=lambda span: (span.start, span.end))
    nodes = [SpanNode(span, kind_of(span), order) for order, span in enumerate(merged)]
    by_id = {node.span.id: node for node in nodes if node.span.id}
    for node in nodes:
        parent = by_id.get(node.span.parent)
        if parent and parent is not node and node not in parent.ancestors():
            node.parent = parent
    return nodes


def _merged(spans: list[Span]) -> list[Span]:
    """Joins the records of each span, as of one that was created and later updated."""
    merged: dict[object, Span] = {}
    for span in spans:
        known = merged.setdefault(span.id or span, span)
        if known is span:
            continue
        outputs = [key for key in known.attributes if "output" in key and known.get(key) and span.get(key)]
        if any(decoded(known.get(key)) != decoded(span.get(key)) for key in outputs):
            problem = (
                f"trace {span.trace} has two different spans with the id {span.id}. Put each trace in its own file."
            )
            raise NotATrace(problem, (span.file, span.line))
        given = {key: value for key, value in span.attributes.items() if value not in (None, "", "{}", {})}
        merged[span.id] = replace(
            span,
            parent=known.parent or span.parent,
            name=known.name or span.name,
            start=known.start or span.start,
            end=max(known.end, span.end),
            attributes=known.attributes | given,
            events=span.events or known.events,
            error=known.error if span.error is None else span.error,
        )
    return list(merged.values())


def _calls_in_logs(logs: list[Span], spans: list[Span]) -> list[Span]:
    """Gives each log record of a message to its model's span. Returns new spans for the records that have none."""
    models = {span.id: span for span in spans if span.id and kind_of(span) is SpanKind.MODEL}
    calls = []
    unanswered: dict[str, Span] = {}  # by the id of the span that was current
    for log in sorted(filter(message_events, logs), key=lambda log: log.start):
        (event,) = log.events
        under_way = [span for span in models.values() if span.start <= log.start <= span.end] or list(models.values())
        if log.id in models or (not log.id and len(under_way) == 1):
            models.get(log.id, under_way[0]).events.append(event)
            continue
        if log.id not in unanswered:
            unanswered[log.id] = Span(log.trace, "", log.id, "log", log.start, log.start, file=log.file, line=log.line)
            calls.append(unanswered[log.id])
        unanswered[log.id].events.append(event)
        if event["event.name"] == "gen_ai.choice" or "gen_ai.output.messages" in event:
            del unanswered[log.id]
    return calls
