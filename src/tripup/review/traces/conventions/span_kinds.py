"""Tells what kind of step a span is."""

import re
from enum import Enum, auto

from tripup.review.traces.exports.span import Span


class SpanKind(Enum):
    """What a span stands for."""

    MODEL = auto()
    TOOL = auto()
    AGENT = auto()
    HELPER = auto()  # a guardrail or an evaluator
    CHAIN = auto()  # any other step of a framework
    HTTP = auto()
    INFRASTRUCTURE = auto()  # a database, a queue, an embedding, or a span that only groups others
    UNKNOWN = auto()


_DECLARING_KEYS = (
    *("gen_ai.operation.name", "openinference.span.kind", "ai.operationId", "traceloop.span.kind", "llm.request.type"),
    *("langfuse.observation.type", "langsmith.span.kind", "mlflow.spanType", "gen_ai.span.kind", "span_kind"),
)
_DECLARED = {
    SpanKind.MODEL: """chat text_completion completion generate_content call_llm llm generation chat_model
        ai.generatetext.dogenerate ai.streamtext.dostream ai.generateobject.dogenerate ai.streamobject.dostream""",
    SpanKind.TOOL: "execute_tool tool ai.toolcall",
    SpanKind.AGENT: "invoke_agent agent ai.generatetext ai.streamtext ai.generateobject ai.streamobject",
    SpanKind.HELPER: "guardrail evaluator",
    SpanKind.CHAIN: """chain task workflow execute_task invoke_workflow execute_event_loop_cycle retriever retrieval
        reranker rerank prompt parser handoff agent_handoff custom mcp_tools""",
    SpanKind.INFRASTRUCTURE: """create_agent embedding embeddings ai.embed ai.embed.doembed ai.embedmany
        ai.embedmany.doembed""",
}
_KINDS = {word: kind for kind, words in _DECLARED.items() for word in words.split()}
TOOL_NAME_KEYS = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_MODEL_KEYS = (
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.prompt", "gen_ai.completion", "gen_ai.request.model"),
    *("llm.input_messages", "llm.output_messages", "llm.prompts", "ai.prompt.messages", "request_data"),
)
_INFRASTRUCTURE = re.compile(r"(?:http|url|db|rpc|messaging|net|network|server|client|faas|asgi|aws|graphql)\.")
_BOOKKEEPING = re.compile(
    r"(?:otel|code|thread|span|internal|service|telemetry|logfire|session|user)\.|span_kind|error"
)
_NAME_OF_A_CALL = re.compile(r"(?:^|[\W_])(?:llm|completions?|generation|inference|tool)(?:$|[\W_])", re.I)
_OF_A_CALL = re.compile(
    r"(?:^|[._])(?:prompts?|completions?|messages|tool|tool_?name|tool_?calls?|function_?call)"
    r"(?:[._](?:\d+|name|text|content|role|args|arguments|input|output|result))*$",
    re.I,
)


def kind_of(span: Span) -> SpanKind:
    """Returns a span's kind: the one that it declares, or else the one that its attributes show."""
    if span.name.startswith("handoff to "):  # OpenInference calls it a tool, beside the call that asked for it
        return SpanKind.CHAIN
    for key in _DECLARING_KEYS:
        kind = _KINDS.get(span.text(key).strip('"').lower())
        if kind:
            return kind
    if span.get(*TOOL_NAME_KEYS):
        return SpanKind.TOOL
    if span.get("pydantic_ai.all_messages", "all_messages_events"):
        return SpanKind.AGENT
    if span.get(*_MODEL_KEYS) or message_events(span):
        return SpanKind.MODEL
    if span.get("http.request.method", "http.method"):
        return SpanKind.HTTP
    if span.get("input.value", "output.value", "langfuse.observation.type", "langfuse.trace.input"):
        return SpanKind.CHAIN
    is_known = any(map(_INFRASTRUCTURE.match, span.attributes)) or all(map(_BOOKKEEPING.match, span.attributes))
    return SpanKind.INFRASTRUCTURE if is_known and not signs_of_a_call(span) else SpanKind.UNKNOWN


def message_events(span: Span) -> list[dict[str, object]]:
    """Returns a span's events that hold messages."""
    return [event for event in span.events if _holds_messages(event)]


def _holds_messages(event: dict[str, object]) -> bool:
    name = str(event.get("event.name"))
    is_one_message = name.startswith("gen_ai.") and name.endswith((".message", ".choice"))
    return is_one_message or bool(event.keys() & {*_MODEL_KEYS[:4]})


def signs_of_a_call(span: Span) -> list[str]:
    """Returns the name and the attributes of a span, where they suggest a call to a model or a tool."""
    texts = [key for key, value in span.attributes.items() if value and isinstance(value, str | list | dict)]
    keys = [key for key in texts if _OF_A_CALL.search(key) and not _INFRASTRUCTURE.match(key)]
    has_own_attributes = any(not _INFRASTRUCTURE.match(key) and not _BOOKKEEPING.match(key) for key in texts)
    return [span.name, *keys] if has_own_attributes and _NAME_OF_A_CALL.search(span.name) else keys
