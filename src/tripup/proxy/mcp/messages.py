"""JSON-RPC messages. On any transport a reply is a Wire of lines: what the server said first, then the response."""

from typing import Any

from msgspec.structs import replace

from tripup.core.neutral import RawResponse
from tripup.protocols.loose_json import Json, as_dict, dumps, loads

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
SERVER_KEY = "io.modelcontextprotocol/serverInfo"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
LIST_CHANGED = "notifications/tools/list_changed"
_HANDSHAKES = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS = "2026-07-28"
METHOD_NOT_FOUND, INTERNAL_ERROR = -32601, -32603

# What the WebMCP bridge says, and so also what a fault says in its place.
BRIDGE = "tripup-webmcp"
NAVIGATED = "The page navigated away before the tool answered. It may or may not have done its work."
WITHDRAWN = "The page withdrew the tool before it answered. It may or may not have done its work."


def agreed_revision(asked: Json) -> str:
    """What a server of tripup's own answers to `initialize`."""
    return next((known for known in _HANDSHAKES if known == asked.get("protocolVersion")), _HANDSHAKES[-1])


def unknown_tool(name: str) -> str:
    return f"Unknown tool: {name}"


def encode(message: Json) -> bytes:
    return dumps(message).encode()


def decode(line: bytes) -> Json:
    return as_dict(loads(line))


def is_request(message: Json) -> bool:
    return isinstance(message.get("method"), str) and isinstance(message.get("id"), str | int | float)


def is_response(message: Json) -> bool:
    return "method" not in message and ("result" in message or "error" in message)


def params(message: Json) -> Json:
    return as_dict(message.get("params"))


def meta(message: Json) -> Json:
    return as_dict(params(message).get("_meta"))


def is_stateless(request: Json) -> bool:
    return VERSION_KEY in meta(request)


def notification(method: str, **content: Any) -> Json:
    return {"jsonrpc": "2.0", "method": method, **({"params": content} if content else {})}


def success(result: Any, id: Any = 0) -> Json:
    return {"jsonrpc": "2.0", "id": id, "result": result}


def failure(code: int, message: str, id: Any = 0) -> Json:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}


def tool_result(text: str, is_error: bool = False) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def wire_of(*lines: bytes) -> RawResponse:
    return RawResponse(200, (), (b"\n".join(lines),))


def lines_of(wire: RawResponse) -> list[bytes]:
    return wire.body.split(b"\n") if wire.body else []


def response_in(wire: RawResponse) -> Json:
    """Empty if there is none."""
    last = decode(wire.body.rpartition(b"\n")[2])
    return last if is_response(last) else {}


def with_last(wire: RawResponse, line: bytes) -> RawResponse:
    return replace(wire, chunks=(b"\n".join([*lines_of(wire)[:-1], line]),))


def addressed(line: bytes, request: Json) -> bytes | None:
    """A recorded or made-up line, fitted to this request. The very same bytes if they fit; None if it is not wanted."""
    message = decode(line)
    fitted = dict(message)
    if is_response(message):
        fitted["id"] = request["id"] if message.get("id") is not None else message.get("id")
        if is_stateless(request) and isinstance(message.get("result"), dict):
            fitted["result"] = {"resultType": "complete", **message["result"]}
    elif message.get("method") == "notifications/progress":
        if "progressToken" not in meta(request):
            return None
        fitted["params"] = params(message) | {"progressToken": meta(request)["progressToken"]}
    return line if fitted == message else encode(fitted)
