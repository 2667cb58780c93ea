"""The little that tripup needs of the A2A protocol: versions 0.3 and 1, as JSON-RPC or as REST."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from tripup.core.values import canonical, json_or_text

_SENDING = re.compile(r"Send(Streaming)?Message|message/(send|stream)")
_ABOUT_TASKS = re.compile(r"(Get|Cancel|SubscribeTo)Task|ListTasks|tasks/\w+")
_CARD_PATH = re.compile(r"/\.well-known/agent(-card)?\.json$")
_FRAME = re.compile(r"(?m)^(data: ?)(\{.*\})(?=\r?$)")


def _method(body: Any) -> str:
    return str(body.get("method")) if isinstance(body, dict) and "jsonrpc" in body else ""


def is_card(path: str) -> bool:
    return _CARD_PATH.search(path) is not None


def sends_message(path: str, body: Any) -> bool:
    return bool(_SENDING.fullmatch(_method(body)) or re.search(r"/message:(send|stream)$", path))


def asks_about_task(body: Any) -> bool:
    return _ABOUT_TASKS.fullmatch(_method(body)) is not None


def _parts(value: Any, role: str) -> Iterator[dict[str, Any]]:
    """The parts of messages and artifacts. A task's history only repeats them."""
    if isinstance(value, list):
        for child in value:
            yield from _parts(child, role)
    elif isinstance(value, dict) and str(value.get("role", role)).lower().endswith(role):
        for key, child in value.items():
            if key in ("parts", "content") and isinstance(child, list):
                yield from (part for part in child if isinstance(part, dict) and {"text", "data"} & part.keys())
            elif key not in ("history", "metadata"):
                yield from _parts(child, role)


def _text(part: dict[str, Any]) -> str:
    return str(part["text"]) if "text" in part else canonical(part["data"])


def sent_texts(body: Any) -> list[str]:
    return [_text(part) for part in _parts(body, "user")]


def _documents(reply: str, visit: Callable[[str], str]) -> str:
    """Visits a plain reply, or each event of a stream."""
    if reply.lstrip().startswith("{"):
        return visit(reply)
    return _FRAME.sub(lambda frame: frame[1] + visit(frame[2]), reply)


def reply_texts(reply: str) -> list[str]:
    texts: list[str] = []

    def collect(document: str) -> str:
        texts.extend(map(_text, _parts(json_or_text(document), "agent")))
        return document

    _documents(reply, collect)
    return texts


def with_reply_texts(reply: str, texts: list[str]) -> str:
    """The same reply, with these in place of its `reply_texts`."""
    left = iter(texts)

    def rewrite(document: str) -> str:
        data = json_or_text(document)
        for part in list(_parts(data, "agent")):
            text = next(left)
            if "data" in part and not isinstance(content := json_or_text(text), str):
                part["data"] = content
            else:
                part.pop("data", None)
                part |= {"text": text} | ({"kind": "text"} if "kind" in part else {})
        return document if isinstance(data, str) else canonical(data)

    return _documents(reply, rewrite)
