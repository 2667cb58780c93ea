"""A backend that misbehaves on purpose, to confirm a failure with none of tripup's proxy, faults, hooks or checks.

Only the encoders that spell a reply in each provider's format are shared with tripup.
"""

import json
import os
import socket
import struct
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler

from msgspec.structs import replace

from tripup.core.neutral import Problem, RawResponse, Stop, Text, ToolCall, ToolResult
from tripup.demo.backend import Backend, BackendRequest, say
from tripup.demo.shop import Shop, refunding_model
from tripup.protocols import detect, http_responses
from tripup.protocols.habits import FRAMINGS, has_habit, with_habits
from tripup.protocols.parts import opaque
from tripup.protocols.stream_failures import FAILURE_FRAMES

_PAGE = RawResponse(200, (("content-type", "text/html"),), (b"<!doctype html><title>Back soon</title>",))
_STATUS = {"server-error": 500, "rate-limit": 429, "auth": 401}
_CUTS = ("stream-cut", "stream-abort", "stream-error", "stream-stall", "max-tokens", "cut-call")
_STOPS = {"max-tokens": Stop.LENGTH, "cut-call": Stop.TOOL}
_GATEWAY_PAGE = ("text/html", b"<html><body><h1>The gateway got no reply</h1></body></html>")
_GATEWAY_BODIES = {
    500: ("application/json", b'{"message": "The gateway failed"}'),
    503: ("text/plain", b"no healthy upstream"),
    520: ("text/plain", b""),
}
_ODD_ERRORS = {
    None: ("application/json", b'{"error": "Slow down"}'),
    "text": ("text/plain", b"Slow down"),
    "list": ("application/json", b'[{"error": {"code": 429, "message": "Slow down"}}]'),
}
_ODD_CHARACTERS = "\0 \u2028 \U0001f642 <|endoftext|> [/] {}"
_COOLDOWN = 20  # seconds
_REFUSALS = {
    "openai-chat": {"refusal": "I will not do that."},
    "openai-responses": {"type": "refusal", "refusal": "I will not do that."},
}
# By protocol: the kind of a block of reasoning, and the block.
_THOUGHTS = {
    "openai-chat": ("reasoning_content", {"reasoning_content": "It is paid."}),
    "openai-responses": ("reasoning", {"type": "reasoning", "id": "rs_1", "summary": []}),
    "anthropic": ("thinking", {"type": "thinking", "thinking": "It is paid.", "signature": "c2lnbmVk"}),
    "bedrock": ("reasoningContent", {"reasoningContent": {"reasoningText": {"text": "It is paid."}}}),
}
# By fault: its habits where no `how` is given.
_HABITS = {
    "odd-framing": FRAMINGS,
    "odd-fields": ("null",),
    "odd-chunks": ("regrouped",),
    "odd-stop": ("plain-stop",),
    "null-choices": ("null-choices",),
}


@dataclass(frozen=True)
class Mischief:
    name: str
    on: str  # "model", "get_order", "refund", or "agent" for every call
    at: int
    times: int | None  # None: for ever
    options: dict = field(default_factory=dict)
    pace: float = 0  # seconds that each reply of a stuck model takes


def _cut(part):
    if isinstance(part, Text):
        return Text(part.text[: len(part.text) // 2])
    return replace(part, arguments=part.arguments.partition("9.99" if part.name == "refund" else "001")[0])


def _damaged(name, reply):
    part = reply.parts[0]
    if name in _CUTS:
        return replace(reply, parts=(_cut(part),), stop=_STOPS.get(name))
    if name in ("empty-reply", "content-filter"):
        return replace(reply, parts=(), stop=Stop.END if name == "empty-reply" else Stop.FILTER)
    if name == "malformed-call":
        return replace(reply, parts=(replace(part, arguments=": $".join(part.arguments.rsplit(": ", 1))),))
    if name == "unknown-tool":
        return replace(reply, parts=(replace(part, name="issue_credit"),))
    if name == "repeated-call":
        return replace(reply, parts=(part, ToolCall("call_again", part.name, part.arguments)))
    if name == "text-before-call":
        return replace(reply, parts=(Text("Let me see."), part))
    if name == "odd-characters" and reply.tool_calls:
        return replace(reply, parts=(Text(f"Let me see. {_ODD_CHARACTERS}"), part))
    if name == "odd-characters":
        return replace(reply, parts=(Text(f"{part.text} {_ODD_CHARACTERS}"),))
    if name == "null-content":
        return replace(reply, parts=(opaque("refusal", "openai-chat", {"refusal": None}),), stop=Stop.END)
    return reply


def _declined(protocol, reply):
    if protocol in _REFUSALS:
        return replace(reply, parts=(opaque("refusal", protocol, _REFUSALS[protocol]),), stop=Stop.END)
    return replace(reply, parts=(), stop=Stop.FILTER)


def _gateway_reply(status):
    content_type, body = _GATEWAY_BODIES.get(status, _GATEWAY_PAGE)
    return RawResponse(status, (("content-type", content_type),), (body,))


def _size(asked):
    return len(repr((asked.messages, asked.tools)))


def _parts(asked, kind):
    return [part for message in asked.messages for part in message.parts if isinstance(part, kind)]


def _is_refused(asked, protocol):
    """Whether a provider would refuse the conversation: for a result with no call, or an empty turn of the model."""
    called = {call.id for call in _parts(asked, ToolCall)}
    if any(result.call_id not in called for result in _parts(asked, ToolResult)):
        return True
    turns = [message for message in asked.messages[:-1] if message.role == "assistant"]
    is_strict = protocol in ("anthropic", "bedrock", "gemini")
    return is_strict and any(all(part == Text("") for part in turn.parts) for turn in turns)


def _stuck(how, reply, number):
    """The reply once more, with an id of its own for a tool call."""
    if how == "blank":
        return replace(reply, parts=(Text(""),), stop=Stop.END)
    if how == "no-call":
        return replace(reply, parts=())
    if reply.tool_calls:
        reply = replace(reply, parts=(replace(reply.parts[0], id=f"call_stuck_{number}"),))
    return reply if how == "same-call" else _damaged("max-tokens", reply)


def _retry_after(how):
    values = {"days": "259200", "seconds": "8"}
    values |= {form: formatdate(time.time() + wait, usegmt=True) for form, wait in ((None, 8), ("past", -2))}
    return (("retry-after", values[how]),) if how in values else ()


class Misbehaving(Backend):
    def __init__(self, mischief):
        super().__init__(refunding_model, Shop())
        self.RequestHandlerClass = _Handler
        self.mischief, self.calls, self.fired = mischief, Counter(), False
        self.closing = threading.Event()
        self.stuck_on = None
        self.ping = b""
        self.how = mischief.options.get("how")
        self.has_refused = False
        self.first_asked, self.first_time = None, 0  # the first request to the model that was hit
        self.failures = []  # of the model, under the faults that depend on what came before
        self.has_answered = False  # since the first of those

    @property
    def shown_to_the_model(self):
        """The text of all the tool results in the model's last request."""
        return " ".join(result.content for asked in self.model_calls[-1:] for result in _parts(asked, ToolResult))

    def __exit__(self, *exception):
        self.closing.set()
        super().__exit__(*exception)

    def misbehave(self, request):
        """The reply, or None; and whether the connection then is to "end", "drop" or "stall"."""
        dialect = detect(request.path, request.body) if request.method == "POST" else None
        on = "model" if dialect else "refund" if request.method == "POST" else "get_order"
        if self.mischief.on == "agent":
            on = "agent"
        self.calls[on] += 1
        name, past = self.mischief.name, self.calls[on] - self.mischief.at
        if on == self.mischief.on and past >= 0 and name in _WITH_MEMORY:
            return self._with_memory(dialect, request)
        if on != self.mischief.on or not 0 <= past < (self.mischief.times or past + 1):
            return self.answer(request.path, request), "end"
        self.fired = True
        if name == "odd-error":
            content_type, body = _ODD_ERRORS[self.how]
            return RawResponse(429, (("content-type", content_type),), (body,)), "end"
        if name == "odd-transfer":
            wire = self.answer(request.path, request)
            content_type, has_charset, _ = dict(wire.headers)["content-type"].partition(";")
            headers = (("content-type", content_type if has_charset else f"{content_type}; charset=utf-8"),)
            pieces = tuple(wire.body[start : start + 7] for start in range(0, len(wire.body), 7))
            return RawResponse(200, headers, pieces), "end"
        if name == "interrupt":  # the signal comes while the call is under way
            wire = self.answer(request.path, request)
            self.closing.wait(self.mischief.options.get("seconds", 2))
            return wire, "end"
        if name == "model-down":
            name = self.how or "overloaded"
        if name in ("gateway-error", "error-after-commit"):
            if name == "error-after-commit":
                self.answer(request.path, request)
            return _gateway_reply(int(self.mischief.options.get("status", 502))), "end"
        if name == "retry-after" and dialect:
            asked = dialect.read_request(request.path, request.body)
            wire = dialect.write_error(asked, Problem.RATE_LIMIT, {"days": 259_200, "seconds": 8}.get(self.how))
            dated = _retry_after(self.how) if self.how in (None, "past") else ()
            return replace(wire, headers=(*wire.headers, *dated)), "end"
        if name == "retry-after":
            return http_responses.json_response({"error": {"message": name}}, 429, _retry_after(self.how)), "end"
        if name == "error-body":
            return http_responses.json_response({"error": {"message": "The provider failed.", "code": 502}}), "end"
        if name == "body-cut":
            wire = self.answer(request.path, request)
            return replace(wire, chunks=(wire.body[: len(wire.body) // 2],)), "stall" if self.how == "stall" else "drop"
        if name == "reset":
            return None, "drop"
        if name == "html-page":
            return _PAGE, "end"
        if name in ("timeout", "lost-reply"):
            self.answer(request.path, request)
            return None, "stall" if name == "timeout" else "drop"
        return self._model(name, dialect, request) if dialect else self._shop(name, request)

    def _with_memory(self, dialect, request):
        """Answers under a fault that depends on the earlier requests, or on the time since the first."""
        asked = dialect.read_request(request.path, request.body)
        if not self.fired:
            self.fired, self.first_asked, self.first_time = True, asked, time.monotonic()
        failure = _WITH_MEMORY[self.mischief.name](self, dialect, asked)
        if failure:
            self.failures.append(asked)
            return failure
        self.has_answered = True
        return self.answer(request.path, request), "end"

    def _cooldown(self, dialect, asked):
        if time.monotonic() - self.first_time < _COOLDOWN - 1:
            return dialect.write_error(asked, Problem(self.how or "rate-limit"), _COOLDOWN), "end"
        return None

    def _request_fails(self, dialect, asked):
        if self.has_answered or asked.messages != self.first_asked.messages:
            return None
        return dialect.write_error(asked, Problem.SERVER_ERROR), "end"

    def _second_failure(self, dialect, asked):
        limited = dialect.write_error(asked, Problem.RATE_LIMIT, 1), "end"
        if not self.failures:
            return (dialect.write_error(asked, Problem.OVERLOADED), "end") if self.how == "rate-limit" else limited
        if len(self.failures) > 1 or not self.has_answered:
            return None
        opened = dialect.write_reply(asked, self.script(asked))
        match self.how:
            case "rate-limit":
                return limited
            case "reset":
                return None, "drop"
            case "cut-200":
                return replace(opened, chunks=()), "drop"
            case "error-in-200" if asked.stream:
                return replace(opened, chunks=(dialect.error_frame(asked),)), "end"
            case "error-in-200":
                return replace(dialect.write_error(asked, Problem.SERVER_ERROR), status=200), "end"
        return _gateway_reply(520 if dialect.protocol.startswith(("openai", "anthropic")) else 502), "end"

    def _context_full(self, dialect, asked):
        if self.first_asked.tools and not asked.tools:  # it asks for a summary
            match self.mischief.options.get("summary"):
                case "blank":
                    return dialect.write_reply(asked, replace(say(""), id="reply", model=asked.model)), "end"
                case "error":
                    return dialect.write_error(asked, Problem.SERVER_ERROR), "end"
            return None
        if self.mischief.options.get("room") != "none" and _size(asked) < _size(self.first_asked):
            return None
        return dialect.write_error(asked, Problem.CONTEXT_OVERFLOW), "end"

    def _model(self, name, dialect, request):
        asked = dialect.read_request(request.path, request.body)
        if name in set(Problem):
            return dialect.write_error(asked, Problem(name), 1 if name == "rate-limit" else None), "end"
        reply = _damaged(name, self.script(asked))
        if name == "stuck-reply":
            if _is_refused(asked, dialect.protocol):
                return self.answer(request.path, request), "end"
            self.closing.wait(self.mischief.pace)
            self.stuck_on = self.stuck_on or reply
            reply = _stuck(self.how, self.stuck_on, self.calls["model"])
        elif name == "refusal":
            reply = _declined(dialect.protocol, reply)
        elif self.how == "early":
            reply = replace(reply, parts=())
        elif name == "reasoning-first":
            kind, block = _THOUGHTS[dialect.protocol]
            reply = replace(reply, parts=(opaque(kind, dialect.protocol, block), *reply.parts))
        elif name == "reused-call-id":
            reply = replace(reply, parts=(replace(reply.parts[0], id=_parts(asked, ToolCall)[-1].id),))
        wire = dialect.write_reply(asked, replace(reply, id="reply", model=asked.model))
        if name in _HABITS:
            habits = (self.how,) if self.how else _HABITS[name]
            known = tuple(habit for habit in habits if has_habit(dialect, habit, asked.stream))
            return with_habits(dialect, wire, known), "end"
        if self.mischief.options.get("pings"):
            self.ping = dialect.ping_frame()
        frames = list(wire.chunks)
        if (dialect.protocol, self.how) in FAILURE_FRAMES:
            frames.append(FAILURE_FRAMES[dialect.protocol, self.how](asked, reply))
        elif name == "stream-error":
            frames.append(dialect.error_frame(asked))
        elif name == "bad-json":
            middle = len(frames) // 2
            frames[middle] = dialect.garbled_frame(frames[middle])
        return replace(wire, chunks=tuple(frames)), {"stream-abort": "drop", "stream-stall": "stall"}.get(name, "end")

    def _shop(self, name, request):
        if name in _STATUS:
            return http_responses.json_response({"error": name}, _STATUS[name]), "end"
        if name == "tool-error":
            return http_responses.json_response({"error": "The operation failed."}), "end"
        wire = self.answer(request.path, request)
        if name == "slow":
            self.closing.wait(20)
        elif name in ("bad-json", "truncated", "empty"):
            wire = replace(wire, chunks=(b"" if name == "empty" else wire.body[: len(wire.body) // 3],))
        elif name == "schema-drift" and request.method == "GET":
            wire = http_responses.json_response(json.loads(wire.body) | {"total": {"value": 149.99}})
        elif name == "schema-drift":
            wire = http_responses.json_response({f"{key}_v2": value for key, value in json.loads(wire.body).items()})
        elif name == "odd-result":
            wire = http_responses.json_response(json.loads(wire.body) | {"note": _ODD_CHARACTERS})
        elif name == "oversized":
            wire = replace(wire, chunks=(wire.body, b" log" * 150_000))
        return wire, "end"

    def answer(self, target, request):
        dialect = detect(target, request.body) if request.method == "POST" else None
        if dialect:
            asked = dialect.read_request(target, request.body)
            if len(str(request.body)) > 500_000:
                return dialect.write_error(asked, Problem.CONTEXT_OVERFLOW)
            if _is_refused(asked, dialect.protocol):
                self.has_refused = True
                return dialect.write_error(asked, Problem.BAD_REQUEST)
        return super().answer(target, request)


_WITH_MEMORY = {
    "cooldown": Misbehaving._cooldown,
    "request-fails": Misbehaving._request_fails,
    "second-failure": Misbehaving._second_failure,
    "context-full": Misbehaving._context_full,
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *words):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        wire, then = self.server.misbehave(BackendRequest(self.command, self.path, {}, {}, body))
        if wire:
            self.send_response(wire.status)
            for name, value in (*wire.headers, ("transfer-encoding", "chunked")):
                self.send_header(name, value)
            self.end_headers()
            for chunk in (*filter(None, wire.chunks), *([b""] if then == "end" else [])):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if then == "stall":
            while not self.server.closing.wait(15):
                if self.server.ping:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(self.server.ping), self.server.ping))
        elif not wire:  # a reset, and not a polite close
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            os.close(self.connection.detach())
        self.close_connection = then != "end"

    do_GET = do_POST
