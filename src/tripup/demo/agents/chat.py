"""What both refund agents share: their tools' descriptions, and a bare client for the model and the shop."""

import json
import os
import time
import urllib.request
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
PARAMETERS: dict[str, dict[str, str]] = {
    "get_order": {"order_id": "string"},
    "refund": {"order_id": "string", "amount": "number"},
}


@dataclass
class ChatReply:
    """A model's reply, put together from its stream."""

    text: str = ""
    calls: list[Json] = field(default_factory=list)
    finish_reason: str | None = None

    def as_message(self) -> Json:
        """Returns the reply as a message to add to the conversation."""
        calls = [{"id": call["id"], "type": "function", "function": call["function"]} for call in self.calls]
        message: Json = {"role": "assistant", "content": self.text}
        if calls:
            message["tool_calls"] = calls
        return message


def _open(url: str, body: Json | None, timeout: float | None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"}
    return urllib.request.urlopen(urllib.request.Request(url, data, headers), timeout=timeout)


def call_shop(path: str, body: Json | None = None, timeout: float | None = None) -> str:
    """Posts the body to the shop, or with no body sends a GET, and returns the reply's text."""
    with _open(os.environ["SHOP_URL"] + path, body, timeout) as response:
        return str(response.read().decode())


def ask_model(messages: list[Json], timeout: float | None = None) -> ChatReply:
    """Sends the conversation to the model, and reads its streamed reply."""
    tools = [
        {"type": "function", "function": {"name": name, "parameters": _schema(parameters)}}
        for name, parameters in PARAMETERS.items()
    ]
    body = {"model": "demo-1", "messages": messages, "tools": tools, "stream": True}
    reply = ChatReply()
    began = time.monotonic()
    with _open(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, timeout) as stream:
        for line in stream:
            if timeout and time.monotonic() - began > timeout:
                raise TimeoutError("the stream did not end")
            if line.startswith(b"data:") and b"{" in line:
                for choice in json.loads(line.removeprefix(b"data:")).get("choices") or []:
                    _add_delta(reply, choice)
    return reply


def _schema(parameters: dict[str, str]) -> Json:
    properties = {name: {"type": kind} for name, kind in parameters.items()}
    return {"type": "object", "properties": properties, "required": list(parameters)}


def _add_delta(reply: ChatReply, choice: Json) -> None:
    reply.text += choice["delta"].get("content") or ""
    reply.finish_reason = choice.get("finish_reason") or reply.finish_reason
    for piece in choice["delta"].get("tool_calls") or []:
        if piece["index"] == len(reply.calls):
            reply.calls.append({"id": piece["id"], "function": {"name": piece["function"]["name"], "arguments": ""}})
        reply.calls[piece["index"]]["function"]["arguments"] += piece["function"].get("arguments") or ""
