"""The Responses API apart from one request and its reply: over a WebSocket, and in the background."""

from collections import Counter

from tripup.core.neutral import RawResponse
from tripup.protocols import http_responses
from tripup.protocols.loose_json import Json, as_dict, as_int, as_str, loads, present, without

RUNNING = ("queued", "in_progress")  # the statuses of a response that has not ended
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")


def ends_response(event: Json) -> bool:
    """Returns whether an event holds a response that has ended."""
    return event.get("type") in _LAST_EVENTS


def ends_turn(event: Json) -> bool:
    """Returns whether a WebSocket carries no more events for the request after this one."""
    return ends_response(event) or event.get("type") == "error"


def error_event(response: RawResponse) -> Json:
    """Returns an HTTP error as the event that stands for it on a WebSocket."""
    error = as_dict(as_dict(loads(response.body)).get("error"))
    usual = {"type": "server_error", "code": None, "message": response.body.decode(errors="replace"), "param": None}
    headers = {name: value for name, value in response.headers if name != "content-type"}
    status = present(status=response.status if response.status >= 300 else None)
    return {"type": "error", **status, "error": usual | error | present(headers=headers or None)}


def error_response(event: Json) -> RawResponse | None:
    """Returns the HTTP error for which a WebSocket's event stands, or None if it stands for none."""
    status = as_int(event.get("status"))
    if event.get("type") != "error" or status < 400:
        return None
    error = as_dict(event.get("error"))
    headers = as_dict(error.get("headers") or event.get("headers"))
    pairs = tuple(
        (name.lower(), str(value)) for name, value in headers.items() if not name.lower().startswith("content")
    )
    return http_responses.json_response({"error": without(error, "headers")}, status, pairs)


def unfinished(response: Json, status: str) -> Json:
    """Returns a background response as it looks with this status, before it has any output."""
    nothing: Json = {"output": [], "usage": None, "error": None, "incomplete_details": None, "completed_at": None}
    return {**without(response, "output_text"), **nothing, "status": status, "background": True}


def continued(shown: list[Json], whole: list[Json]) -> list[Json]:
    """Returns the events of a broken stream, and then all that they lack of the whole one, numbered on from them.

    The two may split a text into different deltas.
    """

    def place(event: Json) -> tuple[str, ...]:
        return tuple(str(event.get(name)) for name in ("type", "output_index", "content_index", "summary_index"))

    seen = set(map(place, shown))
    characters: Counter[tuple[str, ...]] = Counter()
    for event in shown:
        characters[place(event)] += len(as_str(event.get("delta")))
    rest = []
    for event in whole:
        delta = as_str(event.get("delta"))
        skipped = min(len(delta), characters[place(event)])
        characters[place(event)] -= skipped
        if delta[skipped:]:
            rest.append({**event, "delta": delta[skipped:]})
        elif place(event) not in seen:
            rest.append(event)
    first = max((as_int(event.get("sequence_number")) + 1 for event in shown), default=0)
    return shown + [{**event, "sequence_number": number} for number, event in enumerate(rest, first)]
