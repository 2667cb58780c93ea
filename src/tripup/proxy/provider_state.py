"""What the agent has had its provider keep, which a trial cannot count on the provider to hold."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from tripup.core.calls import Call, Source
from tripup.core.neutral import ModelRequest, RawResponse
from tripup.core.values import canonical, json_or_text
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_list, as_str, without
from tripup.protocols.responses_items import write_input
from tripup.proxy.exchange import Exchange

_CACHED_FIELDS = ("systemInstruction", "tools", "toolConfig")
_NOT_FOUND = (400, 403, 404)
_SHORTEST_ID = 6  # characters; a shorter one may stand in any error


@dataclass
class _Addition:
    """Items that the agent put into a conversation apart from any model call."""

    items: list[Any]
    position: int | None = None  # among the items of the model calls; known at the next such call


class ProviderState:
    """The caches, conversation items and files of one run, by the last part of their ids."""

    def __init__(self) -> None:
        self._made: dict[str, Json] = {}  # the arguments that each was made with
        self._replayed: set[str] = set()  # that the agent has not deleted, and that this run did not really make
        self._additions: defaultdict[str, list[_Addition]] = defaultdict(list)  # by conversation

    def note(self, call: Call) -> None:
        """Takes note of what a housekeeping call has made or added."""
        if call.target.startswith("http:DELETE "):
            self._replayed.discard(_last_part(call.target))
        if call.failed or not call.target.startswith("http:POST "):
            return
        arguments = as_dict(call.arguments)
        reply = as_dict(json_or_text(call.result or ""))
        made = as_dict(reply.get("file")) or reply
        name = _last_part(as_str(made.get("id") or made.get("name")))
        if call.target.endswith("/items"):
            name = _last_part(call.target.removesuffix("/items"))
        elif name:
            self._made.setdefault(name, arguments if "cachedContents" in call.target else {})
            if call.source is Source.REPLAYED and len(name) >= _SHORTEST_ID:
                self._replayed.add(name)
        if name and "items" in arguments:
            self._additions[name].append(_Addition(as_list(arguments["items"])))

    def is_own_file(self, path: str) -> bool:
        """Returns whether a path names a file that this run uploaded."""
        return "/files/" in path and _last_part(path) in self._made

    def is_missed_in(self, response: RawResponse) -> bool:
        """Returns whether the provider refuses a request over something that only the baseline really made."""
        return response.status in _NOT_FOUND and any(name.encode() in response.body for name in self._replayed)

    def written_out(self, body: Json, as_sent: ModelRequest) -> Json:
        """Returns a model call's body with the content of its cache, and its conversation's own items, in it.

        The baseline may have deleted the cache, and the provider never got a trial's items.
        """
        cache = self._made.get(_last_part(as_str(body.get("cachedContent"))))
        if cache:
            fields = {name: cache[name] for name in _CACHED_FIELDS if name in cache}
            contents = as_list(cache.get("contents")) + as_list(body.get("contents"))
            return without(body, "cachedContent") | fields | {"contents": contents}
        additions = self._additions.get(as_str(as_sent.options.get("conversation")))
        if not additions or "conversation" in body:
            return body
        items = list(as_list(body.get("input")))
        latest = write_input(message for message in as_sent.messages if message.role != "system")
        history_length = max(0, len(items) - len(latest))
        for addition in reversed(additions):
            if addition.position is None:
                addition.position = history_length
            items[addition.position : addition.position] = addition.items
        return {**body, "input": items}


def _last_part(name: str) -> str:
    return name.rpartition("/")[2]


def as_if_changed(exchange: Exchange) -> RawResponse:
    """Returns the reply to an unrecorded change of what the provider keeps, which is not sent."""
    call = exchange.call
    arguments = as_dict(call.arguments)
    reply: Json = {"id": _last_part(call.target), **arguments}
    if call.target.startswith("http:DELETE "):
        reply["deleted"] = True
    elif call.target.endswith("/cancel"):
        reply = {"id": _last_part(call.target.removesuffix("/cancel")), "status": "cancelled"}
    elif "items" in arguments:
        items = [{"id": f"item_{call.step}_{index}", **item} for index, item in enumerate(as_dicts(arguments["items"]))]
        reply = {"object": "list", "data": items, "has_more": False}
    return exchange.codec.made_up(canonical(reply))
