"""Rewrites the entries that frameworks save as plain messages: a role, content, and perhaps tool calls."""

import re
from collections.abc import Callable
from typing import Any

from tripup.grading.checks.grounding.words import vocabulary
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_list, as_str, as_text, without
from tripup.review.traces.forms.blocks import blocks_in, result_text
from tripup.review.traces.values import decoded, first, first_text

Rewrite = Callable[[Json], list[Any] | None]  # gives None for an entry that is not in its form

_LANGCHAIN_CLASS = re.compile(r"(human|ai|system|tool|function|chat|remove)(?:message(?:chunk)?)?", re.I)
_EVENT_NAME = re.compile(r"gen_ai\.(?:(system|user|assistant|tool)\.message|choice)")
_AUTOGEN_ROLES = {"SystemMessage": "system", "UserMessage": "user", "FunctionExecutionResultMessage": "tool"}
# These repeat another message, or are not said to anyone.
_AUTOGEN_ASIDES = ("ThoughtEvent", "ModelClientStreamingChunkEvent", "SelectSpeakerEvent", "UserInputRequestedEvent")
_SESSION_KEYS = frozenset(["sessionId", "session_id", "leafUuid", "messageId", "parentUuid"])
_NOT_OF_A_SESSION_LINE = vocabulary("role input output events steps turns history contents conversation spans request")
_CODEX_ASIDES = ("session_meta", "turn_context", "event_msg", "compacted")
_SMOLAGENTS_RESULT = re.compile(r"(?:Call id: (\S+)\n)?(?:Observation:\n|(Error):\n)?(.*)", re.S)
_SMOLAGENTS_FAILED_TOOL = re.compile(r"Error executing tool '([^']+)'")
_FINAL_ANSWER_IN_CODE = re.compile(r"""\s*final_answer\((?:answer=)?("{3}|'{3}|["'])(.*)\1\)\s*""", re.S)


def _langchain(entry: Json) -> list[Any] | None:
    """`dumpd`, `messages_to_dict` and `model_dump`, in Python and in JavaScript."""
    path = as_list(entry.get("id")) if "lc" in entry else []
    name = as_str(path[-1] if path else first(entry, "type", "_type"))
    found = _LANGCHAIN_CLASS.fullmatch(name)
    fields = as_dict(first(entry, "kwargs", "data", "lc_kwargs"))
    if not found or "source" in entry or "function" in entry or "sessionId" in entry:
        return None
    if not fields and ("role" in entry or "content" not in entry):
        return None
    fields = without(fields or entry, "type", "_type", "id", "lc")
    role = found[1].lower()
    return [] if role == "remove" else [{"content": "", "role": role, **fields}]


def _session_line(entry: Json) -> list[Any] | None:
    """A line of Claude Code's transcript or stream, or of a Codex rollout. Most kinds of line are bookkeeping."""
    kind = as_str(entry.get("type"))
    if "payload" in entry and kind == "response_item":
        return [] if as_dict(entry["payload"]).get("type") == "ghost_snapshot" else [entry["payload"]]
    if "payload" in entry and kind in _CODEX_ASIDES:
        return []
    if not kind or not _SESSION_KEYS & entry.keys() or entry.keys() & _NOT_OF_A_SESSION_LINE:
        return None
    if kind not in ("user", "assistant"):
        return [] if kind.islower() and "message" not in entry else None
    message = {"role": kind, **as_dict(entry.get("message"))}
    if entry.get("isApiErrorMessage"):
        return [{"role": "assistant", "model_error": result_text(message.get("content"))[0]}]
    if entry.get("isMeta") or entry.get("isCompactSummary"):
        return [{**message, "role": "system"}]
    return [message] if "message" in entry else None


def _otel_event(entry: Json) -> list[Any] | None:
    """One event for each message, as OpenTelemetry's convention had it before `gen_ai.input.messages`."""
    found = _EVENT_NAME.fullmatch(as_str(entry.get("event.name")))
    if not found:
        return None
    body = as_dict(decoded(entry.get("gen_ai.event.content"))) or without(entry, "event.name")
    message = blocks_in(body.get("message"))
    if isinstance(decoded(message), dict):
        body = {**without(body, "message"), **decoded(message)}
    elif message is not None:
        body = {**without(body, "message"), "content": message}
    role = body.get("role") or found[1] or "assistant"
    return [{**without(body, "event.name"), "role": role, "content": blocks_in(body.get("content"))}]


def _adk_event(entry: Json) -> list[Any] | None:
    """An event of Google's ADK, or anything else that has a Gemini content under "content"."""
    content = as_dict(entry.get("content"))
    if "parts" not in content and not (
        "author" in entry and entry.keys() & {"actions", "invocation_id", "invocationId"}
    ):
        return None
    error = first_text(entry, "error_message", "errorMessage", "error_code", "errorCode")
    if entry.get("partial") or not (content or error):
        return []
    if not content:
        return [{"role": "assistant", "model_error": error}]
    author = entry.get("role") or as_dict(entry.get("author")).get("role")
    role = content.get("role") or author or ("user" if entry.get("author") == "user" else "assistant")
    return [
        {"role": role, "content": content.get("parts"), "finish_reason": first(entry, "finish_reason", "finishReason")}
    ]


def _pydantic_ai(entry: Json) -> list[Any] | None:
    """A request or a response of `all_messages_json`."""
    parts = as_dicts(entry.get("parts"))
    if "role" in entry or not (entry.get("kind") in ("request", "response") and "parts" in entry):
        return None
    if entry["kind"] == "response":
        return [{**entry, "role": "assistant"}]
    prompts = [part for part in parts if part.get("part_kind") == "system-prompt"]
    system = [{"role": "system", "content": content} for content in (entry.get("instructions"), prompts) if content]
    return [*system, {"role": "user", "content": [part for part in parts if part not in prompts]}]


def _autogen(entry: Json) -> list[Any] | None:
    """A message or an event of AutoGen's AgentChat, or of a model's context."""
    kind = as_str(entry.get("type")).partition("[")[0]
    is_autogen = kind in _AUTOGEN_ROLES or ("source" in entry and "content" in entry)
    if "role" in entry or not is_autogen:
        return None
    if kind in _AUTOGEN_ASIDES:
        return []
    if kind == "MemoryQueryEvent":
        return [{"role": "system", "content": as_text(entry["content"])}]
    role = _AUTOGEN_ROLES.get(kind) or ("user" if entry["source"] == "user" else "assistant")
    return [{"role": role, "content": entry.get("content")}]


def _smolagents_step(entry: Json) -> list[Any] | None:
    """A step of `agent.memory`."""
    if "task" in entry and entry.keys() <= {"task", "task_images"}:
        return [{"role": "user", "content": entry["task"]}]
    if "plan" in entry and "model_output_message" in entry:
        return []
    if not entry.keys() >= {"tool_calls", "observations", "action_output"}:
        return None
    if entry.get("is_final_answer") and entry["action_output"] is not None:
        return [{"role": "assistant", "content": as_text(entry["action_output"])}]
    calls = as_dicts(entry["tool_calls"]) or as_dicts(as_dict(entry.get("model_output_message")).get("tool_calls"))
    error = as_dict(entry.get("error")).get("message") or entry.get("error")
    if not calls:
        return [{"role": "assistant", "content": first(entry, "action_output", "model_output")}]
    result = {"role": "tool", "content": error or entry["observations"], "is_error": bool(error)}
    results = [{**result, "tool_call_id": call.get("id")} for call in calls]
    return [{"role": "assistant", "tool_calls": calls}, *results]


def _smolagents_message(entry: Json) -> list[Any] | None:
    """A message in which smolagents has written calls or a result as text."""
    role = as_str(entry.get("role")).lower().removeprefix("messagerole.").replace("_", "-")
    if role not in ("tool-call", "tool-response"):
        return None
    text, _ = result_text(entry.get("content"))
    found = _SMOLAGENTS_RESULT.fullmatch(text)
    if role == "tool-response" and found:
        failed_tool = _SMOLAGENTS_FAILED_TOOL.match(found[3])
        fields = {"tool_call_id": found[1], "is_error": bool(found[2]), "name": failed_tool and failed_tool[1]}
        return [{"role": "tool", "content": found[3], **fields}]
    calls = as_dicts(decoded(text.removeprefix("Calling tools:\n")))
    return [{"role": "assistant", "tool_calls": list(map(_as_answer_if_final, calls))}] if calls else None


def _as_answer_if_final(call: Json) -> Json:
    found = _FINAL_ANSWER_IN_CODE.fullmatch(as_str(as_dict(call.get("function")).get("arguments")))
    return {"id": call.get("id"), "name": "final_answer", "args": {"answer": found[2]}} if found else call


def _sharegpt(entry: Json) -> list[Any] | None:
    if "role" in entry or not entry.keys() >= {"from", "value"}:
        return None
    if entry["from"] == "function_call":
        calls = decoded(entry["value"])
        return [{"role": "assistant", "tool_calls": calls if isinstance(calls, list) else [calls]}]
    return [{"role": entry["from"], "content": entry["value"]}]


def _holder(entry: Json) -> list[Any] | None:
    """A choice, a generation, a run's item or anything else that holds one message."""
    inner = as_dict(first(entry, "message", "raw_item", "rawItem"))
    if not inner.keys() & {"role", "type", "lc", "kwargs", "content"} or "messages" in entry or "role" in entry:
        return None
    reason = first({**as_dict(entry.get("generation_info")), **entry}, "finish_reason", "done_reason", "stop_reason")
    return [{"finish_reason": reason, **inner}]


_REWRITES: tuple[Rewrite, ...] = (
    _otel_event,
    _session_line,
    _langchain,
    _adk_event,
    _pydantic_ai,
    _autogen,
    _smolagents_step,
    _smolagents_message,
    _sharegpt,
    _holder,
)


def rewritten(entry: Json) -> list[Any] | None:
    """Returns the plainer entries that a framework's entry stands for, or None if it is in no framework's form."""
    for rewrite in _REWRITES:
        entries = rewrite(entry)
        if entries is not None:
            return entries
    return None
