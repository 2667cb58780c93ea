"""Writes an interaction as the events of a stream, and puts it together again from them."""

from collections.abc import Iterator

from tripup.protocols import http_responses, sse
from tripup.protocols.interactions_steps import CALL, CONTENT_KINDS, OUTPUT, THOUGHT
from tripup.protocols.loose_json import Json, as_dict, as_dicts, as_int, as_str, dumps, loads, present, without

UNFINISHED = "in_progress"
ARGUMENTS_DELTA = "arguments_delta"
_DONE = sse.frame("[DONE]", "done")


def event_frame(name: str, **fields: object) -> bytes:
    """Writes one event."""
    return sse.frame(dumps({**fields, "event_type": name}), name)


def closing_frames(interaction: Json) -> list[bytes]:
    """Returns the frames that end the stream of an interaction, whether it succeeded or failed."""
    return [event_frame("interaction.completed", interaction=without(interaction, "steps")), _DONE]


def write_frames(interaction: Json, splits_arguments: bool) -> Iterator[bytes]:
    """Yields the stream of an interaction. That of an unfinished one ends after its last delta."""
    opening = {**without(interaction, "steps", "usage", "errors"), "status": UNFINISHED}
    yield event_frame("interaction.created", interaction=opening)
    yield event_frame("interaction.status_update", interaction_id=interaction["id"], status=UNFINISHED)
    is_finished = interaction["status"] != UNFINISHED
    steps = interaction["steps"]
    for index, step in enumerate(steps):
        start, deltas = _split(step, splits_arguments)
        yield event_frame("step.start", index=index, step=start)
        for delta in deltas:
            yield event_frame("step.delta", index=index, delta=delta)
        if is_finished or index < len(steps) - 1:
            yield event_frame("step.stop", index=index)
    if is_finished:
        yield from closing_frames(interaction)


def _split(step: Json, splits_arguments: bool) -> tuple[Json, list[Json]]:
    """Returns a step as it starts, and the deltas that complete it."""
    kind = step.get("type")
    if kind == CALL:
        pieces = http_responses.deltas(step["arguments"]) if splits_arguments else [step["arguments"]]
        return {**step, "arguments": {}}, [{"type": ARGUMENTS_DELTA, "arguments": piece} for piece in pieces if piece]
    if kind == THOUGHT:
        deltas = [{"type": "thought_summary", "content": block} for block in as_dicts(step.get("summary"))]
        if step.get("signature"):
            deltas.append({"type": "thought_signature", "signature": step["signature"]})
        return {"type": THOUGHT}, deltas
    if kind == OUTPUT:
        return {"type": OUTPUT}, [delta for block in step["content"] for delta in _content_deltas(block)]
    return step, []


def _content_deltas(block: Json) -> list[Json]:
    if block.get("type") != "text":
        return [block]
    return [{"type": "text", "text": piece} for piece in http_responses.deltas(as_str(block.get("text")))]


def read_interaction(body: bytes) -> Json:
    """Returns the interaction in a body that is one object or a stream. An error is among its `errors`."""
    whole = as_dict(loads(body))
    interaction = whole or _from_events(http_responses.events(body))
    errors = as_dicts(interaction.get("errors")) + as_dicts([interaction.get("error")])
    if interaction.get("error"):
        return {**interaction, "status": "failed", "errors": errors}
    return {**interaction, "errors": errors}


def _from_events(events: list[Json]) -> Json:
    interaction: Json = {}
    steps: dict[int, Json] = {}
    for event in events:
        name = event.get("event_type")
        index = as_int(event.get("index"))
        interaction |= as_dict(event.get("interaction")) | present(error=event.get("error"))
        if name == "interaction.status_update":
            interaction |= present(status=event.get("status"))
        elif name == "step.start":
            steps[index] = as_dict(event.get("step"))
        elif name == "step.delta":
            _add_delta(steps.setdefault(index, {"type": OUTPUT}), as_dict(event.get("delta")))
    return interaction | present(steps=list(steps.values()))


def _add_delta(step: Json, delta: Json) -> None:
    kind = delta.get("type")
    if kind == ARGUMENTS_DELTA:
        step["arguments"] = as_str(step.get("arguments")) + as_str(delta.get("arguments"))
    elif kind == "thought_signature":
        step["signature"] = delta.get("signature")
    elif kind == "thought_summary":
        step["summary"] = as_dicts(step.get("summary")) + as_dicts([delta.get("content")])
    elif kind in CONTENT_KINDS:
        step["content"] = _with_content(as_dicts(step.get("content")), delta)
    elif kind == step.get("type"):  # the call or the result of a built-in tool
        step |= delta


def _with_content(blocks: list[Json], delta: Json) -> list[Json]:
    if blocks and blocks[-1].get("type") == delta["type"] == "text":
        return [*blocks[:-1], {"type": "text", "text": as_str(blocks[-1].get("text")) + as_str(delta.get("text"))}]
    return [*blocks, delta]
