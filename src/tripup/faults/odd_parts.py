"""The faults that change the parts of a model's reply in ways that leave its meaning alone."""

from msgspec.structs import replace

from tripup.core.calls import Call
from tripup.core.neutral import ModelReply, Opaque, Part, Text, ToolCall
from tripup.faults.actions import Action, Answer
from tripup.faults.base import MODEL, ODD_REPLY, Hit, fault
from tripup.faults.cutting import true_reply, with_call_replaced
from tripup.faults.once import asks_for_tools, is_answer, is_streamed, takes
from tripup.protocols import DIALECTS, options
from tripup.protocols.loose_json import Json, loads
from tripup.protocols.parts import ATTRIBUTES, opaque

_THOUGHT = "I have what I need, so I can reply."
_SIGNATURE = "dHJpcHVw"
_PREAMBLE = "One moment, please."
# By protocol: the kind of a block of reasoning, and the block. generateContent sends its thoughts only when asked to.
_REASONING: dict[str, tuple[str, Json]] = {
    "openai-chat": ("reasoning_content", {"reasoning_content": _THOUGHT}),
    "openai-responses": ("reasoning", {"type": "reasoning", "id": "rs_0", "summary": []}),
    "anthropic": ("thinking", {"type": "thinking", "thinking": _THOUGHT, "signature": _SIGNATURE}),
    "gemini-interactions": ("thought", {"type": "thought", "signature": _SIGNATURE}),
    "bedrock": ("reasoningContent", {"reasoningContent": {"reasoningText": {"text": _THOUGHT}}}),
    "ollama": ("thinking", {"thinking": _THOUGHT}),
}


def _protocol(call: Call) -> str:
    return DIALECTS[call.dialect].protocol


def _is_block(part: Part) -> bool:
    return isinstance(part, Opaque) and part.kind != ATTRIBUTES


@fault(
    "reasoning-first",
    seams=MODEL,
    family=ODD_REPLY,
    seen=["https://github.com/mem0ai/mem0/issues/6505", "https://github.com/AstroVela/vane/issues/140"],
)
def reasoning_first(hit: Hit) -> Action | None:
    """The answer's first block is the model's reasoning, and its text comes second."""
    reply = true_reply(hit)
    protocol = _protocol(hit.call)
    # Only the last reply is sure not to go back to the provider, which would refuse reasoning that it did not make.
    is_planned = takes(hit, last=True) and is_answer(hit.call)
    if not is_planned or protocol not in _REASONING or any(map(_is_block, reply.parts)):
        return None
    kind, block = _REASONING[protocol]
    return Answer(replace(reply, parts=(opaque(kind, protocol, block), *reply.parts)))


def could_have_spoken(call: Call) -> bool:
    """Returns whether a reply calls a tool with no text, where the request allowed some."""
    if not (call.request and call.reply and asks_for_tools(call)):
        return False
    return not call.reply.text and call.request.options.get(options.TOOL_USE) in (None, "auto")


def with_preamble(reply: ModelReply, text: str) -> ModelReply:
    """Returns a reply with a text after its reasoning, and before all else."""
    reasoning = [part for part in reply.parts if _is_block(part)]
    rest = [part for part in reply.parts if not _is_block(part)]
    return replace(reply, parts=(*reasoning, Text(text), *rest))


@fault(
    "text-before-call",
    seams=MODEL,
    family=ODD_REPLY,
    seen=[
        "https://github.com/openai/openai-agents-python/pull/1689",
        "https://github.com/microsoft/agent-framework/issues/694",
    ],
)
def text_before_call(hit: Hit) -> Action | None:
    """The model says a few words, and calls its tool in the same reply."""
    if not takes(hit, could_have_spoken, last=True):
        return None
    return Answer(with_preamble(true_reply(hit), _PREAMBLE))


def _earlier_ids(call: Call) -> list[str]:
    """Returns the ids of the conversation's tool calls, where a server might use one again for this reply."""
    if not (call.request and asks_for_tools(call)) or _protocol(call) != "openai-chat":
        return []
    return [part.id for message in call.request.messages for part in message.parts if isinstance(part, ToolCall)]


@fault(
    "reused-call-id",
    seams=MODEL,
    family=ODD_REPLY,
    sweep=(),
    seen=["https://github.com/NousResearch/hermes-agent/issues/70724"],
)
def reused_call_id(hit: Hit) -> Action | None:
    """A new tool call has the id of an earlier one, as from a server that numbers the calls of each reply from 0.

    It runs only when named, since the id goes back to a model that may itself mix up the two results.
    """
    if not takes(hit, _earlier_ids, last=True):
        return None
    reply = true_reply(hit)
    call = reply.tool_calls[0]
    earlier = _earlier_ids(hit.call)[-1]
    if any(one.id == earlier for one in reply.tool_calls):
        return None
    return Answer(with_call_replaced(reply, call, replace(call, id=earlier)), detail=f"for {call.name}")


def _calls_with_no_arguments(call: Call) -> list[ToolCall]:
    protocol = _protocol(call)
    sends_text = protocol.startswith("openai") or (protocol in ("anthropic", "bedrock") and is_streamed(call))
    if not (call.reply and sends_text):
        return []
    return [tool for tool in call.reply.tool_calls if loads(tool.arguments) == {}]


@fault("empty-arguments", seams=MODEL, family=ODD_REPLY, seen=["https://github.com/vercel/ai/issues/6687"])
def empty_arguments(hit: Hit) -> Action | None:
    """A call of a tool that takes no arguments has an empty string for them, in place of `{}`."""
    if not takes(hit, _calls_with_no_arguments, last=True):
        return None
    call = _calls_with_no_arguments(hit.call)[0]
    return Answer(with_call_replaced(true_reply(hit), call, replace(call, arguments="")), detail=f"for {call.name}")
