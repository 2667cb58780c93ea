"""Reads a list of entries, each in any provider's or framework's form, as neutral messages."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from tripup.core.neutral import Message, Part, Role, ToolCall, ToolResult, ToolSpec
from tripup.core.text import clip
from tripup.errors import did_you_mean
from tripup.grading.checks.grounding.words import vocabulary
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_list, as_str, as_text
from tripup.review.traces.forms.blocks import is_block, read_block, read_call, read_content, read_result
from tripup.review.traces.forms.declarations import declared_tools
from tripup.review.traces.forms.frameworks import rewritten
from tripup.review.traces.trace import ModelError, NotATrace
from tripup.review.traces.values import decoded, first, first_text

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "agent": "assistant",
    "bot": "assistant",
    "chatbot": "assistant",
    "gpt": "assistant",
    "tool": "tool",
    "function": "tool",
    "toolresult": "tool",
    "observation": "tool",
    "ipython": "tool",
}
_CONTENT_KEYS = ("parts", "blocks", "content", "contents", "items", "text", "message", "refusal")
_CALL_KEYS = ("tool_calls", "toolCalls", "invalid_tool_calls", "toolInvocations", "function_call")
_ABOUT_A_MESSAGE = vocabulary("""
    role type id name index status finish_reason tool_call_id timestamp
""")
_LENGTH_STOPS = ("length", "max_tokens", "max_output_tokens", "finishreason.max_tokens")
_MOST_REWRITES = 6


@dataclass
class MessageList:
    """The messages of a conversation or of one call to a model, and what was saved beside them."""

    messages: list[tuple[int, Message]] = field(default_factory=list)  # each with the index of its entry
    cut: bool = False  # the last reply hit the token limit
    model: str = ""
    tools: list[ToolSpec] = field(default_factory=list)
    errors: list[ModelError] = field(default_factory=list)
    entries: int = 0
    _called: set[str] = field(default_factory=set)  # the names of tools

    @property
    def plain(self) -> list[Message]:
        """The messages, without their indexes."""
        return [message for _, message in self.messages]

    def add_system(self, prompt: Any) -> None:
        """Adds a system prompt that is stored apart from the entries."""
        parts = read_content(as_dict(prompt).get("parts", prompt))
        if parts:
            self.messages.append((0, Message("system", tuple(parts))))

    def add_entries(self, entries: Iterable[Any]) -> None:
        """Adds the messages of each entry."""
        for entry in entries:
            try:
                for plain in _plain_entries(entry, _MOST_REWRITES):
                    self._add(plain)
            except NotATrace as error:
                raise NotATrace(f"messages[{self.entries}] {error}") from None
            self.entries += 1

    def _add(self, entry: Json) -> None:
        if "model_error" in entry:
            replies = sum(message.role == "assistant" for _, message in self.messages)
            self.errors.append(ModelError(replies, as_text(entry["model_error"])))
            return
        if entry.get("role") == "tool" and _is_declaration(entry):
            self.tools += declared_tools([entry["content"]])
            return
        if as_str(entry.get("role")) in self._called and entry["role"] not in _ROLES:  # Langfuse's form of a result
            entry = {**entry, "role": "tool", "name": entry["role"]}
        for message in _read(entry):
            self._called.update(part.name for part in message.parts if isinstance(part, ToolCall))
            repeats_the_prompt = message.role == "system" and any(message == old for _, old in self.messages[:3])
            if not repeats_the_prompt:
                self.messages.append((self.entries, message))
            if message.role == "assistant":
                about = {**as_dict(entry.get("response_metadata")), **entry}
                self.cut = is_cut(about)
                self.model = as_str(first(about, "model", "model_name")) or self.model


def is_cut(reply: Json) -> bool:
    """Returns whether a reply says that it stopped at the token limit."""
    reason = first_text(reply, "finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
    return (reason or as_str(as_dict(reply.get("incomplete_details")).get("reason"))).lower() in _LENGTH_STOPS


def is_message(value: Any) -> bool:
    """Returns whether a JSON value is one entry of a conversation, and not a whole trace."""
    if isinstance(value, list):
        return len(value) == 2 and as_str(value[0]) in _ROLES
    fields = as_dict(value)
    if "messages" in fields:
        return False
    return "role" in fields or rewritten(fields) is not None or _is_item(fields)


def _is_item(entry: Json) -> bool:
    """Returns whether an entry is an item with no role, such as the Responses API has for calls and results."""
    return ("call_id" in entry or "type" in entry) and "traceId" not in entry and is_block(entry)


def _is_declaration(entry: Json) -> bool:
    """Returns whether a tool's message only declares the tool, as Langfuse records it for LangChain."""
    return entry.keys() == {"role", "content"} and bool(as_dict(entry["content"]).keys() & {"function", "input_schema"})


def _plain_entries(entry: Any, rewrites_left: int) -> Iterator[Json]:
    entry = decoded(entry)
    if isinstance(entry, list) and is_message(entry):
        entry = {"role": entry[0], "content": entry[1]}
    if not isinstance(entry, dict) or not rewrites_left:
        raise NotATrace('is not a message: it needs a "role".')
    simpler = rewritten(entry)
    if simpler is None:
        yield entry
    for inner in simpler or ():
        yield from _plain_entries(inner, rewrites_left - 1)


def _read(entry: Json) -> list[Message]:
    name = as_text(as_dict(entry.get("role")).get("label") or entry.get("role")).strip().lower()
    name = name.removeprefix("messagerole.")
    if not name and _is_item(entry):
        return _split("assistant", read_block(entry))
    if not name and entry.get("type") in ("user", "assistant", "system", "tool", "ai", "human"):
        name = entry["type"]
    if not name and "parts" in entry:  # Gemini's default
        name = "user"
    if not name:
        kind = as_str(entry.get("type"))
        raise NotATrace(f'has the type "{clip(kind, 40)}", which tripup does not know.' if kind else 'has no "role".')
    if name not in _ROLES:
        raise NotATrace(f'has the role "{clip(name, 30)}". {did_you_mean(name[:30], _ROLES)}')
    _check_keys(entry)
    content = next((entry[key] for key in _CONTENT_KEYS if entry.get(key) not in (None, "", [])), None)
    extras = as_dict(entry.get("additional_kwargs"))
    if _ROLES[name] == "tool":
        return _split("tool", _results({**extras, **entry}, content))
    parts = read_content(content)
    if not any(isinstance(part, ToolCall) for part in parts):  # a framework may give each call in both places
        parts = _with_calls(parts, entry) or _with_calls(parts, extras) or parts
    return _split(_ROLES[name], parts)


def _check_keys(entry: Json) -> None:
    """Raises NotATrace if a message has nothing under the known keys, and something under others."""
    unknown = [key for key, value in entry.items() if value and key not in _ABOUT_A_MESSAGE]
    if unknown and not entry.keys() & {*_CONTENT_KEYS, *_CALL_KEYS, "additional_kwargs"}:
        raise NotATrace(f'has no "content", and tripup does not know its keys {clip(", ".join(unknown), 60)}.')


def _with_calls(parts: list[Part], fields: Json) -> list[Part]:
    """Returns the parts with the calls that are listed beside the content, or nothing if there are none."""
    done = [part for one in as_dicts(fields.get("toolInvocations")) for part in read_block({**one, "type": "mcp_call"})]
    listed = decoded(first(fields, "tool_calls", "toolCalls")) or []
    calls = [*(listed if isinstance(listed, list) else [listed]), *as_list(fields.get("invalid_tool_calls"))]
    if not calls and fields.get("function_call"):
        calls = [fields["function_call"]]
    if not calls and not done:
        return []
    return [*done, *parts, *(read_call(as_dict(decoded(call))) for call in calls)]


def _results(entry: Json, content: Any) -> list[Part]:
    """Reads a tool's message, whose content is either blocks that are results, or the one result itself."""
    if isinstance(content, list) and content and all(map(is_block, content)):
        parts = read_content(content)
        if any(isinstance(part, ToolResult) for part in parts):
            return [part for part in parts if isinstance(part, ToolResult)]
    return [read_result(entry, content)]


def _split(role: Role, parts: list[Part]) -> list[Message]:
    """Returns the messages that these parts make: each result stands in one of its own."""
    if role != "assistant":
        parts = sorted(parts, key=lambda part: not isinstance(part, ToolResult))
    messages = []
    for are_results, run in groupby(parts, key=lambda part: isinstance(part, ToolResult)):
        if are_results:
            messages += [Message("tool", (part,)) for part in run]
        else:
            messages.append(Message(role, tuple(run)))
    return messages or [Message(role, ())]
