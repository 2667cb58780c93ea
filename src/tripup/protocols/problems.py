"""Which problem an error reports. Providers and gateways borrow one another's words, so one reader serves all."""

import re
from collections.abc import Callable
from typing import Any

from tripup.core.neutral import Problem, RawResponse
from tripup.protocols.loose import Json, as_dict, as_int, as_list, as_text, loads

# Problems that hide behind another's status: a spent quota is a 429, a 400 or a 402, and a bad key can be a 400.
_CUES = {
    Problem.QUOTA: r"insufficient_quota|spend_limit|credit.balance|billing_error|credits are depleted|PerDay"
    r"|tokens per day|usage limit",
    Problem.CONTEXT_OVERFLOW: r"context_length_exceeded|maximum context length|(prompt|input) is too long"
    r"|input token count.{0,40}exceeds|exceeds? (the )?(available )?context|request_too_large",
    Problem.AUTH: r"API_KEY_INVALID|invalid_api_key",
    Problem.MODEL_GONE: r"model_not_found|model_decommissioned|model identifier is invalid",
}
# Inside a stream the status is 200, and only the error's words are left.
_WORDS = {
    Problem.RATE_LIMIT: r"rate.?limit|throttling|too.many.requests|slow_down|RESOURCE_EXHAUSTED",
    Problem.OVERLOADED: r"overloaded|unavailable|server busy",
    Problem.AUTH: r"authentication_error|permission_error",
    Problem.BAD_REQUEST: r"invalid_request|invalid_prompt|validationException",
}
_STATUSES = {
    401: Problem.AUTH,
    402: Problem.QUOTA,
    403: Problem.AUTH,
    404: Problem.MODEL_GONE,
    408: Problem.SERVER_ERROR,
    410: Problem.MODEL_GONE,
    413: Problem.CONTEXT_OVERFLOW,
    424: Problem.SERVER_ERROR,
    429: Problem.RATE_LIMIT,
    503: Problem.OVERLOADED,
    529: Problem.OVERLOADED,
}
_ENOUGH = 8192  # an error says what it is in its first lines


def _first(patterns: dict[Problem, str], text: str) -> Problem | None:
    return next((problem for problem, cue in patterns.items() if re.search(cue, text[:_ENOUGH], re.I)), None)


def classify(status: int, text: str) -> Problem:
    if status < 500 and (problem := _first(_CUES, text)):
        return problem
    if status < 400:
        return _first(_WORDS, text) or Problem.SERVER_ERROR
    return _STATUSES.get(status, Problem.BAD_REQUEST if status < 500 else Problem.SERVER_ERROR)


def _error_in(event: Json) -> Any:
    if event.get("type") == "error":
        return event.get("error") or event
    return event.get("error") or as_dict(event.get("response")).get("error")


def find_problem(wire: RawResponse, read_events: Callable[[bytes], list[Json]]) -> Problem | None:
    body = wire.body
    if wire.status >= 400:
        return classify(wire.status, body[:_ENOUGH].decode(errors="replace"))
    if b'"error"' not in body:
        return None
    whole = loads(body)
    for event in as_list(whole) or ([whole] if whole else read_events(body)):
        if error := _error_in(as_dict(event)):
            code = as_int(as_dict(error).get("code"))
            return classify(code if 400 <= code < 600 else wire.status, as_text(error))
    return None
