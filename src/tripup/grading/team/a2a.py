"""Reads and edits the texts in messages of the A2A (Agent2Agent) protocol: versions 0.3 and 1, JSON-RPC or REST."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from tripup.core.values import canonical, json_or_text

_SENDING = re.compile(r"Send(Streaming)?Message|message/(send|stream)")
_ABOUT_TASKS = re.compile(r"(Get|Cancel|SubscribeTo)Task|ListTasks|tasks/\w+")
_CARD_PATH = re.compile(r"/\.well-known/agent(-card)?\.json$")
_FRAME = re.compile(r"(?m)^(data: ?)(\{.*\})(?=\r?$)")


def _rpc_method(body: Any) -> str:
    if isinstance(body, dict) and "jsonrpc" in body:
        return str(body.get("method"))
    return ""


def is_card(path: str) -> bool:
    """Returns whether the path is that of an agent card, the document in which an agent describes itself."""
    return _CARD_PATH.search(path) is not None


def sends_message(path: str, body: Any) -> bool:
    """Returns whether the request sends a message to an agent."""
    return bool(_SENDING.fullmatch(_rpc_method(body)) or re.search(r"/message:(send|stream)$", path))


def asks_about_task(body: Any) -> bool:
    """Returns whether the request is a JSON-RPC call about existing tasks, such as to get or cancel one."""
    return _ABOUT_TASKS.fullmatch(_rpc_method(body)) is not None


def _parts(value: Any, role: str) -> Iterator[dict[str, Any]]:
    """Yields the text and data parts of a role's messages and artifacts, but not their copies in a task's history."""
    if isinstance(value, list):
        for child in value:
            yield from _parts(child, role)
    elif isinstance(value, dict) and str(value.get("role", role)).lower().endswith(role):
        for key, child in value.items():
            if key in ("parts", "content") and isinstance(child, list):
                yield from (part for part in child if isinstance(part, dict) and {"text", "data"} & part.keys())
            elif key not in ("history", "metadata"):
                yield from _parts(child, role)


def _text_of(part: dict[str, Any]) -> str:
    if "text" in part:
        return str(part["text"])
    return canonical(part["data"])


def _set_text(part: dict[str, Any], text: str) -> None:
    """Puts the text in the part. A data part stays one if the text is JSON, and otherwise becomes a text part."""
    if "data" in part:
        content = json_or_text(text)
        if not isinstance(content, str):
            part["data"] = content
            return
        del part["data"]
    part["text"] = text
    if "kind" in part:
        part["kind"] = "text"


def sent_texts(body: Any) -> list[str]:
    """Returns the text of each part of the message that a request sends."""
    return [_text_of(part) for part in _parts(body, "user")]


def _map_documents(reply: str, visit: Callable[[str], str]) -> str:
    """Returns the reply with `visit` applied to each JSON document: a plain reply's one, or each event of a stream."""
    if reply.lstrip().startswith("{"):
        return visit(reply)
    return _FRAME.sub(lambda frame: frame[1] + visit(frame[2]), reply)


def reply_texts(reply: str) -> list[str]:
    """Returns the text of each part that the agent sent in a reply, plain or streamed."""
    texts: list[str] = []

    def collect(document: str) -> str:
        texts.extend(map(_text_of, _parts(json_or_text(document), "agent")))
        return document

    _map_documents(reply, collect)
    return texts


def with_reply_texts(reply: str, texts: list[str]) -> str:
    """Returns the same reply, with these texts in place of its `reply_texts`."""
    remaining = iter(texts)

    def rewrite(document: str) -> str:
        data = json_or_text(document)
        if isinstance(data, str):
            return document
        for part in list(_parts(data, "agent")):
            _set_text(part, next(remaining))
        return canonical(data)

    return _map_documents(reply, rewrite)
