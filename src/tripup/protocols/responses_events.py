"""Converts a response of OpenAI's Responses API to and from the events of a stream."""

from collections.abc import Iterator

from tripup.protocols import http_responses
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_int, as_str, loads


def read_response(body: bytes) -> Json:
    """Returns the response in a plain or streamed body."""
    return as_dict(loads(body)) or _assemble(http_responses.events(body))


def write_events(response: Json) -> Iterator[tuple[str, Json]]:
    """Yields the name and fields of each event that streams a response. One in progress is left open."""
    opening: Json = {**response, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield "created", {"response": opening}
    yield "in_progress", {"response": opening}
    finished = response["status"] != "in_progress"
    for index, item in enumerate(response["output"]):
        closed = finished or index < len(response["output"]) - 1
        yield from _item_events(item, index, closed)
        if closed:
            yield "output_item.done", {"output_index": index, "item": item}
    if finished:
        yield response["status"], {"response": response}


def _item_events(item: Json, index: int, closed: bool) -> Iterator[tuple[str, Json]]:
    """Yields the events of one output item, up to its `output_item.done`. Only a closed item has `done` events."""
    block = next(iter(as_dicts(item.get("content"))), {})
    if item.get("type") == "function_call" and "name" in item and isinstance(item.get("arguments"), str):
        yield from _call_events(item, index, closed)
    elif item.get("type") == "message" and block.get("type") in ("output_text", "refusal"):
        yield from _message_events(item, block, index, closed)
    else:
        yield "output_item.added", {"output_index": index, "item": item}


def _call_events(item: Json, index: int, closed: bool) -> Iterator[tuple[str, Json]]:
    place = {"item_id": item.get("id"), "output_index": index}
    yield "output_item.added", {"output_index": index, "item": {**item, "status": "in_progress", "arguments": ""}}
    for piece in http_responses.deltas(item["arguments"]):
        yield "function_call_arguments.delta", {**place, "delta": piece}
    if closed:
        yield "function_call_arguments.done", {**place, "name": item["name"], "arguments": item["arguments"]}


def _message_events(item: Json, block: Json, index: int, closed: bool) -> Iterator[tuple[str, Json]]:
    place = {"item_id": item.get("id"), "output_index": index, "content_index": 0}
    field = "text"
    extra: Json = {"logprobs": []}
    if block["type"] == "refusal":
        field = "refusal"
        extra = {}
    yield "output_item.added", {"output_index": index, "item": {**item, "status": "in_progress", "content": []}}
    yield "content_part.added", {**place, "part": {**block, field: ""}}
    for piece in http_responses.deltas(as_str(block.get(field))):
        yield f"{block['type']}.delta", {**place, "delta": piece, **extra}
    if closed:
        yield f"{block['type']}.done", {**place, field: block.get(field), **extra}
        yield "content_part.done", {**place, "part": block}


def _assemble(events: list[Json]) -> Json:
    """Returns the response that a stream's events add up to."""
    response: Json = {}
    items: dict[int, Json] = {}
    for event in events:
        kind = as_str(event.get("type")).removeprefix("response.")
        index = as_int(event.get("output_index"))
        if isinstance(event.get("response"), dict):
            ended = kind in ("completed", "incomplete", "failed")
            response = {**event["response"], "status": event["response"].get("status") or kind}
            if ended and response.get("output"):
                return response
        elif kind in ("output_item.added", "output_item.done"):
            items[index] = as_dict(event.get("item"))
        elif kind == "function_call_arguments.delta" and index in items:
            items[index]["arguments"] = as_str(items[index].get("arguments")) + as_str(event.get("delta"))
        elif kind in ("output_text.delta", "refusal.delta"):
            item = items.setdefault(index, {"type": "message"})
            blocks = as_dicts(item.get("content"))
            item["content"] = blocks
            if not blocks or as_int(event.get("content_index")) >= len(blocks):
                blocks.append({"type": kind.removesuffix(".delta")})
            field = "refusal" if kind == "refusal.delta" else "text"
            blocks[-1][field] = as_str(blocks[-1].get(field)) + as_str(event.get("delta"))
    return {"status": None, **response, "output": [item for _, item in sorted(items.items())]}
