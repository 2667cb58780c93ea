"""The habits of servers that are compatible with OpenAI's Chat Completions API.

Each function takes the chunks of a stream, or a whole completion in a list, and may change them in place.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from tripup.protocols import sse
from tripup.protocols.chat_chunks import assemble
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_int, dumps, without

# Azure opens a stream with this, to report on its content filter.
_FILTER_CHUNK = {"id": "", "object": "", "created": 0, "model": "", "choices": [], "prompt_filter_results": []}
_NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


def _choices(chunks: list[Json]) -> list[Json]:
    return [choice for chunk in chunks for choice in as_dicts(chunk.get("choices"))]


def _messages(chunks: list[Json]) -> list[Json]:
    """Returns the deltas of a stream, or the messages of a completion."""
    return [as_dict(choice.get("delta", choice.get("message"))) for choice in _choices(chunks)]


def _calls(chunks: list[Json]) -> Iterator[Json]:
    for message in _messages(chunks):
        yield from as_dicts(message.get("tool_calls"))


def _is_stream(chunks: list[Json]) -> bool:
    return any("delta" in choice for choice in _choices(chunks))


def _fill_continuations(chunks: list[Json], blank: str | None) -> None:
    """Gives an id and a name to the deltas that only continue a tool call."""
    for call in _calls(chunks):
        call.setdefault("id", blank)
        as_dict(call.get("function")).setdefault("name", blank)


def _null(chunks: list[Json]) -> list[Json]:
    for message in _messages(chunks):
        message["content"] = message.get("content") or None
        message["tool_calls"] = message.get("tool_calls") or None
    _fill_continuations(chunks, None)
    return [{**chunk, "usage": None, "system_fingerprint": None} for chunk in chunks if chunk.get("choices")]


def _missing(chunks: list[Json]) -> list[Json]:
    for fields in (*_messages(chunks), *_choices(chunks)):
        for name in [name for name, value in fields.items() if value in (None, "", [])]:
            del fields[name]
    return [without(chunk, "usage", "system_fingerprint") for chunk in chunks if chunk.get("choices")]


def _empty(chunks: list[Json]) -> list[Json]:
    for message in _messages(chunks):
        message["content"] = message.get("content") or ""
        message["tool_calls"] = message.get("tool_calls") or []
    if not _is_stream(chunks):
        return chunks
    _fill_continuations(chunks, "")
    if chunks[-1].get("choices"):  # some servers end with the usage, asked for or not
        chunks.append({**chunks[-1], "choices": [], "usage": chunks[-1].get("usage") or _NO_USAGE})
    return [_FILTER_CHUNK, *chunks]


def _null_choices(chunks: list[Json]) -> list[Json]:
    if not _is_stream(chunks):
        return chunks
    return [chunks[0], {**chunks[0], "choices": None}, *chunks[1:]]


def _plain_stop(chunks: list[Json]) -> list[Json]:
    for choice in _choices(chunks):
        if choice.get("finish_reason") == "tool_calls":
            choice["finish_reason"] = "stop"
    return chunks


def _null_stop(chunks: list[Json]) -> list[Json]:
    for choice in _choices(chunks):
        choice["finish_reason"] = None
    return chunks


def _regrouped(chunks: list[Json]) -> list[Json]:
    """Puts the whole message in the chunk that has the finish reason."""
    choices = _choices(chunks)
    if not _is_stream(chunks) or any(choice.get("index") or choice.get("logprobs") for choice in choices):
        return chunks
    whole = assemble(b"".join(sse.frame(dumps(chunk)) for chunk in chunks))["choices"][0]
    delta = {"role": "assistant", **without(whole["message"], "tool_calls")}
    if whole["message"]["tool_calls"]:
        delta["tool_calls"] = [{"index": index, **call} for index, call in enumerate(whole["message"]["tool_calls"])]
    last = max(place for place, chunk in enumerate(chunks) if chunk.get("choices"))
    choice = {"index": 0, "delta": delta, "finish_reason": whole["finish_reason"]}
    return [{**chunks[last], "choices": [choice]}, *chunks[last + 1 :]]


def _interleaved(chunks: list[Json]) -> list[Json]:
    """Lets parallel tool calls take turns, a chunk each."""
    places = []
    by_call = defaultdict(list)
    for place, chunk in enumerate(chunks):
        calls = list(_calls([chunk]))
        if len(calls) == 1 and not _choices([chunk])[0].get("finish_reason"):
            places.append(place)
            by_call[as_int(calls[0].get("index"))].append(chunk)
    in_turns = (chunk for turn in zip_longest(*by_call.values()) for chunk in turn if chunk)
    for place, chunk in zip(places, in_turns, strict=True):
        chunks[place] = chunk
    return chunks


def _repeated_id(chunks: list[Json]) -> list[Json]:
    openings: dict[int, Json] = {}
    for call in _calls(chunks):
        opening = openings.setdefault(as_int(call.get("index")), call)
        call["id"] = opening.get("id")
        as_dict(call.get("function"))["name"] = as_dict(opening.get("function")).get("name")
    return chunks


def _no_index(chunks: list[Json]) -> list[Json]:
    for call in _calls(chunks):
        call.pop("index", None)
    return chunks


def _same_index(chunks: list[Json]) -> list[Json]:
    for call in _calls(chunks):
        call["index"] = 0
    return chunks


EDITS = {
    "null": _null,
    "missing": _missing,
    "empty": _empty,
    "null-choices": _null_choices,
    "plain-stop": _plain_stop,
    "null-stop": _null_stop,
    "regrouped": _regrouped,
    "interleaved": _interleaved,
    "repeated-id": _repeated_id,
    "no-index": _no_index,
    "same-index": _same_index,
}
