"""JSON-RPC messages.

On any transport a reply is a `RawResponse` of lines: what the server sent first, and then the response.
"""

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
METHOD_NOT_FOUND = -32601
INTERNAL_ERROR = -32603

# What the WebMCP bridge says, and so also what a fault says in its place.
BRIDGE = "tripup-webmcp"
NAVIGATED = "The page navigated away before the tool answered. It may or may not have done its work."
WITHDRAWN = "The page withdrew the tool before it answered. It may or may not have done its work."


def agreed_revision(asked: Json) -> str:
    """Returns the revision with which a server of tripup's own answers `initialize`."""
    return next((known for known in _HANDSHAKES if known == asked.get("protocolVersion")), _HANDSHAKES[-1])


def unknown_tool(name: str) -> str:
    """Returns the error text for a tool that the server does not have."""
    return f"Unknown tool: {name}"


def encode(message: Json) -> bytes:
    """Returns a message as one line."""
    return dumps(message).encode()


def decode(line: bytes) -> Json:
    """Returns the message on a line, or an empty one if the line is no JSON object."""
    return as_dict(loads(line))


def is_request(message: Json) -> bool:
    """Returns whether a message expects a response."""
    return isinstance(message.get("method"), str) and isinstance(message.get("id"), str | int | float)


def is_response(message: Json) -> bool:
    """Returns whether a message answers a request."""
    return "method" not in message and ("result" in message or "error" in message)


def params(message: Json) -> Json:
    """Returns a message's parameters, which may be empty."""
    return as_dict(message.get("params"))


def meta(message: Json) -> Json:
    """Returns the `_meta` of a message's parameters, which may be empty."""
    return as_dict(params(message).get("_meta"))


def is_stateless(request: Json) -> bool:
    """Returns whether a request is in the revision that has no handshake."""
    return VERSION_KEY in meta(request)


def notification(method: str, **content: Any) -> Json:
    """Returns a notification with `content` as its parameters."""
    message: Json = {"jsonrpc": "2.0", "method": method}
    if content:
        message["params"] = content
    return message


def success(result: Any, id: Any = 0) -> Json:
    """Returns a response that holds a result."""
    return {"jsonrpc": "2.0", "id": id, "result": result}


def failure(code: int, message: str, id: Any = 0) -> Json:
    """Returns a response that holds an error."""
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}


def tool_result(text: str, is_error: bool = False) -> Json:
    """Returns a tool's result with one block of text."""
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def reply_of(*lines: bytes) -> RawResponse:
    """Returns a reply that is made of these lines."""
    return RawResponse(200, (), (b"\n".join(lines),))


def lines_of(reply: RawResponse) -> list[bytes]:
    """Returns the lines of a reply."""
    return reply.body.split(b"\n") if reply.body else []


def response_in(reply: RawResponse) -> Json:
    """Returns the response that ends a reply, or an empty message if there is none."""
    last = decode(reply.body.rpartition(b"\n")[2])
    return last if is_response(last) else {}


def with_last(reply: RawResponse, line: bytes) -> RawResponse:
    """Returns the reply with another last line."""
    return replace(reply, chunks=(b"\n".join([*lines_of(reply)[:-1], line]),))


def addressed(line: bytes, request: Json) -> bytes | None:
    """Fits a recorded or made-up line to a request.

    Returns the very same bytes if they fit, and None if the client did not ask for such a line.
    """
    message = decode(line)
    fitted = dict(message)
    if is_response(message):
        fitted["id"] = None if message.get("id") is None else request["id"]
        if is_stateless(request) and isinstance(message.get("result"), dict):
            fitted["result"] = {"resultType": "complete", **message["result"]}
    elif message.get("method") == "notifications/progress":
        if "progressToken" not in meta(request):
            return None
        fitted["params"] = params(message) | {"progressToken": meta(request)["progressToken"]}
    if fitted == message:
        return line
    return encode(fitted)
