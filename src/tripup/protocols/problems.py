"""Works out which problem an error reports.

Providers and gateways borrow one another's words, so one reader serves them all.
"""

import re
from collections.abc import Callable
from typing import Any

from tripup.core.neutral import Problem, RawResponse, retry_after
from tripup.protocols.loose_json import Json, as_dict, as_int, as_list, as_text, loads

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
_STREAM_CUES = {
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
_MOST_READ = 8192  # an error says what it is in its first lines
WAIT_IN_WORDS = re.compile(r"Please retry in (\d{1,9}(?:\.\d+)?)(m?s)\b")  # all that Gemini's Interactions API gives


def _first_match(patterns: dict[Problem, str], text: str) -> Problem | None:
    return next((problem for problem, cue in patterns.items() if re.search(cue, text[:_MOST_READ], re.I)), None)


def classify(status: int, text: str) -> Problem:
    """Returns the problem that an error reports, from its HTTP status and its text."""
    if status >= 500:
        return _STATUSES.get(status, Problem.SERVER_ERROR)
    problem = _first_match(_CUES, text)
    if problem:
        return problem
    if status >= 400:
        return _STATUSES.get(status, Problem.BAD_REQUEST)
    return _first_match(_STREAM_CUES, text) or Problem.SERVER_ERROR


def advised_wait(response: RawResponse) -> float | None:
    """Returns the seconds that tripup should wait after an error, even where only its message gives them.

    An agent is held only to `retry_after`: a sentence is meant for people, and no SDK reads it.
    """
    seconds = retry_after(response)
    if seconds is not None or response.status < 400:
        return seconds
    found = WAIT_IN_WORDS.search(response.body[:_MOST_READ].decode(errors="replace"))
    if not found:
        return None
    return float(found[1]) / (1000 if found[2] == "ms" else 1)


def _error_in(event: Json) -> Any:
    if event.get("type") == "error":
        return event.get("error") or event
    return event.get("error") or as_dict(event.get("response")).get("error")


def find_problem(response: RawResponse, read_events: Callable[[bytes], list[Json]]) -> Problem | None:
    """Returns the problem that a response reports, in its status, its body or an event of its stream, if any."""
    body = response.body
    if response.status >= 400:
        return classify(response.status, body[:_MOST_READ].decode(errors="replace"))
    if b'"error"' not in body:
        return None
    whole = loads(body)
    events = as_list(whole) or [whole]
    if not whole:
        events = read_events(body)
    for event in events:
        error = _error_in(as_dict(event))
        if error:
            code = as_int(as_dict(error).get("code"))
            status = code if 400 <= code < 600 else response.status
            return classify(status, as_text(error))
    return None
