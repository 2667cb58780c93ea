"""A request to an HTTP tool, as an exchange."""

import hashlib
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote

from msgspec.structs import replace

from tripup.core.calls import Call, Seam
from tripup.core.naming import name_words
from tripup.core.neutral import Problem, RawResponse
from tripup.core.targets import without_ids
from tripup.core.values import TooDeep, canonical, field_name, idempotency_key_in, json_or_text, leaves, parse_json
from tripup.faults.actions import Action, Disconnect, Garble, Refuse, ReplaceBody, Return
from tripup.protocols import http_responses
from tripup.protocols.problems import classify
from tripup.proxy.bodies import structured
from tripup.proxy.classify import Policy, is_known_read
from tripup.proxy.exchange import NO_REPLY, Codec, Delivery, Exchange
from tripup.proxy.relay import Relay
from tripup.store.recording.masks import swap
from tripup.store.recording.secrets import Secrets

REFUSALS = {
    Problem.RATE_LIMIT: (429, "Too many requests"),
    Problem.QUOTA: (402, "The account has no credit left"),
    Problem.OVERLOADED: (503, "Service unavailable"),
    Problem.SERVER_ERROR: (500, "Internal server error"),
    Problem.AUTH: (401, "The token is invalid or has expired"),
    Problem.MODEL_GONE: (404, "Not found"),
    Problem.CONTEXT_OVERFLOW: (413, "The request is too large"),
    Problem.BAD_REQUEST: (400, "Bad request"),
}
_IDEMPOTENCY_HEADER = re.compile(r"idempoten|dedup|repeatability-request-id|paypal-request-id")
_ADDING = {
    "add", "append", "push", "inc", "increment", "increase", "dec", "decrement", "decrease", "delta", "adjust",
    "adjustment", "amount", "op",
}  # fmt: skip
_OF_THE_BODY = ("etag", "content-md5", "digest", "content-digest")


def retry_after(wire: RawResponse) -> float | None:
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            if (value := wire.header(name)) and math.isfinite(seconds := float(value) / scale):
                return seconds
        except ValueError:
            continue
    return None


def page(action: ReplaceBody) -> RawResponse:
    return RawResponse(200, (("content-type", action.content_type),), (action.body.encode(),))


def garbled(truth: RawResponse) -> RawResponse:
    body = truth.body.rstrip()
    return replace(truth, chunks=(body[: max(1, len(body) // 2)],))


def as_text(body: bytes) -> str:
    """Binary data is named by its digest, so that it can be told apart and compared."""
    try:
        return body.decode()
    except UnicodeDecodeError:
        text = body.decode("latin-1")
        if not re.search("[\x00-\x08\x0e-\x1a]", text):
            return text
        return f"[{len(body)} bytes, sha256 {hashlib.sha256(body).hexdigest()[:16]}]"


class HttpCodec(Codec):
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def observe(self, call: Call, wire: RawResponse) -> None:
        call.status, call.retry_after = wire.status or None, retry_after(wire)
        call.result = self._secrets.hide(as_text(wire.body)) if wire.status else None
        call.failed = not 0 < wire.status < 400
        call.write &= wire.status not in (307, 308)  # the service did nothing, and asks for it elsewhere
        call.problem = classify(wire.status, "") if wire.status >= 400 else None
        if call.problem is Problem.MODEL_GONE:
            call.problem = Problem.BAD_REQUEST

    def render(self, action: Action, truth: RawResponse) -> Delivery:
        match action:
            case Refuse(problem, wait):
                status, words = REFUSALS[problem]
                return Delivery(
                    http_responses.json_response({"error": words}, status, http_responses.retry_headers(wait))
                )
            case Return(text):
                return Delivery(self.with_text(truth, text) if truth.status not in (0, 204) else self.made_up(text))
            case ReplaceBody():
                return Delivery(page(action))
            case Garble():
                return Delivery(garbled(self._secrets.hide_response(truth)))  # half a token could not be hidden
            case Disconnect():
                return Delivery(NO_REPLY)
        raise NotImplementedError

    def made_up(self, text: str, status: int = 200) -> RawResponse:
        is_json = not isinstance(json_or_text(text), str)
        return RawResponse(
            status, (("content-type", "application/json" if is_json else "text/plain"),), (text.encode(),)
        )

    def swapped(self, wire: RawResponse, swaps: dict[str, str]) -> RawResponse:
        """In a redirect's address too."""
        headers = tuple((name, swap(value, swaps)) for name, value in wire.headers)
        return super().swapped(wire if headers == wire.headers else replace(wire, headers=headers), swaps)

    def with_text(self, wire: RawResponse, text: str) -> RawResponse:
        headers = tuple(header for header in wire.headers if header[0] not in _OF_THE_BODY)
        return replace(super().with_text(wire, text), headers=headers)


def _pairs(text: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in parse_qsl(text, keep_blank_values=True):
        earlier = fields.get(name)
        fields[name] = value if earlier is None else [*(earlier if isinstance(earlier, list) else [earlier]), value]
    return fields


def _multipart(content: bytes, boundary: bytes) -> dict[str, Any]:
    fields = {}
    for index, part in enumerate(content.split(b"--" + boundary)[1:-1]):
        head, _, value = part.partition(b"\r\n\r\n")
        name = re.search(rb'\bname="([^"]*)"', head)
        fields[as_text(name[1]) if name else str(index)] = as_text(value.removesuffix(b"\r\n"))
    return fields


def read_body(content: bytes, content_type: str) -> Any:
    """Raises TooDeep past the stated depth."""
    if not content:
        return None
    if content_type.startswith("multipart/") and (boundary := re.search(r'boundary="?([^";]+)', content_type)):
        return _multipart(content, boundary[1].encode())
    try:
        return parse_json(content)
    except TooDeep:
        raise
    except ValueError:
        text = as_text(content)
    return _pairs(text) if "x-www-form-urlencoded" in content_type and "=" in text else structured(text, content_type)


def _arguments(query: dict[str, Any], body: Any) -> Any:
    if body is None or isinstance(body, dict):
        return query | (body or {})
    return {**query, "body": body} if query else body


def _idempotency_key(relay: Relay, arguments: Any) -> str:
    in_headers = (value for name, value in relay.headers.items() if _IDEMPOTENCY_HEADER.search(name.lower()))
    return next(in_headers, "") or idempotency_key_in(arguments)


def http_exchange(policy: Policy, relay: Relay, body: Any) -> Exchange:
    secrets, method = relay.secrets, relay.method
    path, _, query_text = relay.path.partition("?")
    query = _pairs(query_text)
    for name, value in leaves([query, body] if relay.is_form else [query]):
        secrets.notice_query(field_name(name), str(value))
    arguments = secrets.hide_in(_arguments(query, body))
    target = f"http:{method} {secrets.hide(unquote(path))}"
    operation = relay.headers.get("x-amz-target") or relay.headers.get("soapaction", "").strip('"')
    write = policy.is_write(is_known_read(method, path, body, operation), target)
    call = Call(0, Seam.HTTP, target, origin=relay.origin, arguments=arguments, write=write)
    variant = " ".join(filter(None, [operation, relay.headers.get("range", "")]))
    lines = (f"{target} {variant}".rstrip(), policy.name_of(relay.origin), canonical(arguments))
    key = _idempotency_key(relay, arguments) if write else ""
    idempotent = method in ("PUT", "DELETE") or (method == "PATCH" and _only_sets(arguments))
    amend = partial(_amend, relay)
    return Exchange(call, without_ids(target), lines, HttpCodec(secrets), relay.forward, key, idempotent, amend=amend)


def _amend(relay: Relay, edit: Callable[[Any], Any]) -> bool:
    body = edit(json_or_text(as_text(relay.content)))
    if body is not None:
        relay.replace_body(canonical(body).encode())
    return body is not None


def _only_sets(arguments: Any) -> bool:
    """A PATCH that sets fields, as against one that adds to them."""
    if isinstance(arguments, list):  # JSON Patch
        return all(isinstance(step, dict) and step.get("op") in ("replace", "test") for step in arguments)
    return isinstance(arguments, dict) and not any(_ADDING.intersection(name_words(key)) for key in arguments)
