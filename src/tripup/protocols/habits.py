"""Rewrites a sound reply as servers with other habits send it. What the reply says stays the same."""

from collections.abc import Callable

from msgspec.structs import replace

from tripup.core.neutral import RawResponse
from tripup.protocols import chat_habits, http_responses, sse
from tripup.protocols.base import Dialect
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_list, as_str, dumps, loads, padded_object, without

Edit = Callable[[list[Json]], list[Json]]  # of the objects in a stream, or of the one that is a whole reply

FRAMINGS = ("comments", "no-space", "crlf", "split")
NO_DONE = "no-done"
LONG_LINE = 100_000  # bytes; many readers of lines stop at 64 KiB
_LONG = "long-line"
CHUNKINGS = ("regrouped", "interleaved", "no-output", "repeated-id", "no-index", "same-index")
_OF_STREAMS = (*FRAMINGS, *CHUNKINGS, NO_DONE, _LONG, "null-choices")
_SSE_PROTOCOLS = ("openai-chat", "openai-responses", "anthropic")
_COMMENT = ": still working…\n\n".encode()
_DONE = "[DONE]"
_PIECE = 37  # bytes; a prime, so that the pieces end at every kind of place
_MOST_PIECES = 500


def _responses_null(events: list[Json]) -> list[Json]:
    for event in events:
        response = as_dict(event.get("response")) or event
        if "output" in response:
            response["usage"] = None
    return events


def _responses_regrouped(events: list[Json]) -> list[Json]:
    """Leaves a call's arguments to its `done` events."""
    return [event for event in events if event.get("type") != "response.function_call_arguments.delta"]


def _responses_no_output(events: list[Json]) -> list[Json]:
    for event in events:
        if event.get("type") == "response.completed":
            as_dict(event.get("response"))["output"] = None
    return events


def _anthropic_null(events: list[Json]) -> list[Json]:
    for event in events:
        usage = as_dict((as_dict(event.get("message")) or event).get("usage"))
        usage |= {"cache_creation_input_tokens": None, "cache_read_input_tokens": None}
    return events


def _anthropic_plain_stop(events: list[Json]) -> list[Json]:
    for event in events:
        ending = as_dict(event.get("delta")) or event
        if ending.get("stop_reason") == "tool_use":
            ending["stop_reason"] = "end_turn"
    return events


def _gemini_missing(chunks: list[Json]) -> list[Json]:
    for chunk in chunks:
        as_dict(chunk.get("usageMetadata")).pop("candidatesTokenCount", None)
    return chunks


def _gemini_regrouped(chunks: list[Json]) -> list[Json]:
    """Moves the finish reason to a last chunk that has no parts."""
    endings = [
        {
            "content": {"role": "model"},
            "finishReason": candidate.pop("finishReason"),
            "index": candidate.get("index", 0),
        }
        for candidate in as_dicts(chunks[-1].get("candidates"))
        if "finishReason" in candidate
    ]
    if not endings:
        return chunks
    return [*chunks, {**chunks[-1], "candidates": endings}]


def _interactions_missing(events: list[Json]) -> list[Json]:
    """Leaves out the counts that are 0."""
    for event in events:
        interaction = as_dict(event.get("interaction")) or event
        if "usage" in interaction:
            interaction["usage"] = {name: count for name, count in as_dict(interaction["usage"]).items() if count != 0}
    return events


def _interactions_regrouped(events: list[Json]) -> list[Json]:
    """Sends each text in one delta, and each call's arguments in several."""
    regrouped: list[Json] = []
    for event in events:
        delta = as_dict(event.get("delta"))
        last = as_dict(regrouped[-1].get("delta")) if regrouped else {}
        if delta.get("type") == last.get("type") == "text":
            last["text"] = as_str(last.get("text")) + as_str(delta.get("text"))
        elif delta.get("type") == "arguments_delta":
            parts = http_responses.deltas(as_str(delta.get("arguments")))
            regrouped += [{**event, "delta": {**delta, "arguments": piece}} for piece in parts]
        else:
            regrouped.append(event)
    return regrouped


def _ollama_missing(lines: list[Json]) -> list[Json]:
    return [without(line, "prompt_eval_count", "prompt_eval_duration") for line in lines]


def _ollama_regrouped(lines: list[Json]) -> list[Json]:
    """Puts the whole message in the line that says `done`."""
    parts = [as_dict(line.get("message")) for line in lines]
    message: Json = {"role": "assistant", "content": "".join(as_str(piece.get("content")) for piece in parts)}
    thinking = "".join(as_str(piece.get("thinking")) for piece in parts)
    calls = [call for piece in parts for call in as_list(piece.get("tool_calls"))]
    if thinking:
        message["thinking"] = thinking
    if calls:
        message["tool_calls"] = calls
    return [{**lines[-1], "message": message}]


_EDITS: dict[str, dict[str, Edit]] = {
    "openai-chat": {**chat_habits.EDITS, NO_DONE: list},
    "openai-responses": {"null": _responses_null, "regrouped": _responses_regrouped, "no-output": _responses_no_output},
    "anthropic": {"null": _anthropic_null, "plain-stop": _anthropic_plain_stop},
    "gemini": {"missing": _gemini_missing, "regrouped": _gemini_regrouped},
    "gemini-interactions": {"missing": _interactions_missing, "regrouped": _interactions_regrouped},
    "ollama": {"missing": _ollama_missing, "regrouped": _ollama_regrouped},
}


def has_habit(dialect: Dialect, habit: str, stream: bool) -> bool:
    """Returns whether servers that speak this dialect are known to have the habit."""
    if habit in _OF_STREAMS and not stream:
        return False
    if habit == "split":
        return True
    if dialect.name.startswith("bedrock"):  # only Amazon serves these
        return False
    if habit in (*FRAMINGS, _LONG):
        return dialect.protocol in _SSE_PROTOCOLS or (habit == "crlf" and dialect.protocol.startswith("gemini"))
    return habit in _EDITS[dialect.protocol]


def with_habits(dialect: Dialect, response: RawResponse, habits: tuple[str, ...]) -> RawResponse:
    """Returns the response as a server with these habits sends it. With "split", each chunk is to be sent alone."""
    is_sse = "event-stream" in (response.header("content-type") or "")
    body = response.body
    for habit in habits:
        if habit in (*FRAMINGS, _LONG):
            continue
        edit = _EDITS[dialect.protocol][habit]
        body = _edited_events(body, edit, keeps_done=habit != NO_DONE) if is_sse else _edited_json(body, edit)
    if is_sse:
        body = _framed(body, habits, dialect.ping_frame())
    return replace(response, chunks=pieces(body) if "split" in habits else (body,))


def _edited_events(body: bytes, edit: Edit, keeps_done: bool) -> bytes:
    events = sse.parse(body)
    objects = http_responses.events(body)
    if not objects:
        return body
    is_named = any(event.name for event in events)
    frames = [sse.frame(dumps(one), _event_name(one) if is_named else "") for one in edit(objects)]
    if keeps_done and events[-1].data == _DONE:
        frames.append(sse.frame(_DONE, events[-1].name))
    return b"".join(frames)


def _event_name(event: Json) -> str:
    return as_str(event.get("type") or event.get("event_type"))


def _edited_json(body: bytes, edit: Edit) -> bytes:
    """Edits a body that is an array of objects, one object, or an object on each line."""
    whole = loads(body)
    objects = as_dicts(whole) or as_dicts([whole]) or as_dicts([loads(line) for line in body.splitlines()])
    if not objects:
        return body
    if isinstance(whole, list):
        return dumps(edit(objects)).encode()
    return "".join(f"{dumps(one)}\n" for one in edit(objects)).encode()


def _framed(body: bytes, habits: tuple[str, ...], ping: bytes) -> bytes:
    """Returns a stream of server-sent events in other forms that the standard allows."""
    frames, rest = sse.split(body)
    if "comments" in habits:
        middle = max(1, len(frames) // 2)
        frames = [_COMMENT, *frames[:middle], ping, *frames[middle:]]
    lines = (b"".join(frames) + rest).splitlines()
    if _LONG in habits:
        lines = _with_a_long_line(lines)
    if "no-space" in habits:
        lines = [line.replace(b": ", b":", 1) if line.startswith((b"data: ", b"event: ")) else line for line in lines]
    line_end = b"\r\n" if "crlf" in habits else b"\n"
    return b"".join(line + line_end for line in lines)


def _with_a_long_line(lines: list[bytes]) -> list[bytes]:
    first = next((line for line in lines if line.startswith(b"data:")), None)
    return [padded_object(line, LONG_LINE) if line is first else line for line in lines]


def pieces(body: bytes) -> tuple[bytes, ...]:
    """Splits a body with no regard for its lines, and inside its first characters of several bytes."""
    cuts = set(range(0, len(body), max(_PIECE, len(body) // _MOST_PIECES)))
    inside_characters = [place for place, byte in enumerate(body) if byte & 0xC0 == 0x80]
    starts = sorted(cuts.union(inside_characters[:_MOST_PIECES]))
    return tuple(body[start:end] for start, end in zip(starts, [*starts[1:], len(body)], strict=False))
