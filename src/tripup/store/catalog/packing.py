"""Converts histories to and from their stored form.

Each message is stored once, however many requests and trials repeat it.
"""

import hashlib
import json
import zlib
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tripup.core.calls import Call, History
from tripup.core.neutral import Message, ToolSpec
from tripup.store.catalog import lost_times


def encode(value: Any) -> bytes:
    """Returns the value as JSON, replacing any character that has no UTF-8 form."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # half a surrogate pair, which a cut can leave behind, has no UTF-8 form
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")


class _Request(Struct, array_like=True):
    """The messages and the tools of one model request, as references to shared parts."""

    kept: int  # how many messages it shares with the start of the same agent's previous request
    added: list[int]  # the rest, as indexes into `_Packed.parts`
    tools: int  # an index into `_Packed.parts`


class _Packed(Struct):
    history: History  # its requests have no messages or tools
    requests: list[_Request]
    parts: list[str]  # hashes


class _Pool:
    """Numbers the distinct parts of one history."""

    def __init__(self) -> None:
        self.bodies: dict[str, bytes] = {}
        self._by_body: dict[bytes, int] = {}
        self._by_identity: dict[int, int] = {}  # safe, since the history keeps every part alive

    def index_of(self, part: object) -> int:
        """Returns the number of a part, and adds the part if it is new."""
        if id(part) not in self._by_identity:
            body = encode(part)
            if body not in self._by_body:
                self._by_body[body] = len(self.bodies)
                self.bodies[hashlib.blake2b(body, digest_size=12).hexdigest()] = body
            self._by_identity[id(part)] = self._by_body[body]
        return self._by_identity[id(part)]


def pack(history: History) -> tuple[bytes, dict[str, bytes]]:
    """Returns the compressed history without its shared parts, and those parts by their hashes."""
    pool = _Pool()
    previous: dict[str, tuple[Message, ...]] = {}
    calls = []
    requests = []
    for call in history.calls:
        request = call.request
        if request:
            before = previous.get(call.agent, ())
            kept = len(before) if request.messages[: len(before)] == before else 0
            added = [pool.index_of(message) for message in request.messages[kept:]]
            requests.append(_Request(kept, added, pool.index_of(request.tools)))
            previous[call.agent] = request.messages
            call = replace(call, request=replace(request, messages=(), tools=()))
        calls.append(call)
    packed = _Packed(replace(history, calls=calls), requests, list(pool.bodies))
    return zlib.compress(encode(packed), level=3), pool.bodies


def unpack(stored: bytes, part: Callable[[str], bytes]) -> History:
    """Rebuilds a history that `pack` stored. `part` returns a shared part, given its hash."""
    packed = lost_times.decode(zlib.decompress(stored), _Packed)
    message_indexes = {index for request in packed.requests for index in request.added}
    messages = {index: msgspec.json.decode(part(packed.parts[index]), type=Message) for index in message_indexes}
    tools = {
        index: msgspec.json.decode(part(packed.parts[index]), type=tuple[ToolSpec, ...])
        for index in {request.tools for request in packed.requests}
    }
    previous: dict[str, tuple[Message, ...]] = {}
    requests = iter(packed.requests)
    for call in packed.history.calls:
        if call.request:
            request = next(requests)
            kept = previous.get(call.agent, ())[: request.kept]
            conversation = kept + tuple(messages[index] for index in request.added)
            call.request = replace(call.request, messages=conversation, tools=tools[request.tools])
            previous[call.agent] = conversation
        if call.note:
            _fill_in_from_note(call)
    return packed.history


def _fill_in_from_note(call: Call) -> None:
    """Sets the fields that a history from release 0.1.0 holds only as words in a call's note."""
    if call.note.startswith("scripted approver: "):
        call.approval = call.note.removeprefix("scripted approver: ")
    elif call.note.startswith("orphaned call "):
        call.orphaned = call.note.removeprefix("orphaned call ")
    elif " is not in the recording" in call.note:
        call.unrecorded = True
