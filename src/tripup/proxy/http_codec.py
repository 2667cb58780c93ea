"""How HTTP replies are read, and how each fault looks in HTTP. The other seams' codecs build on it."""

from msgspec.structs import replace

from tripup.core.calls import Call
from tripup.core.neutral import Problem, RawResponse, retry_after
from tripup.core.values import json_or_text
from tripup.faults.actions import Action, CutBody, Disconnect, Garble, GatewayError, Refuse, Repack, ReplaceBody, Return
from tripup.protocols import http_responses
from tripup.protocols.habits import pieces
from tripup.protocols.problems import classify
from tripup.proxy.bodies import as_text
from tripup.proxy.exchange import NO_REPLY, Codec, Delivery
from tripup.store.recording.masks import swap
from tripup.store.recording.secrets import Secrets

_REFUSALS = {
    Problem.RATE_LIMIT: (429, "Too many requests"),
    Problem.QUOTA: (402, "The account has no credit left"),
    Problem.OVERLOADED: (503, "Service unavailable"),
    Problem.SERVER_ERROR: (500, "Internal server error"),
    Problem.AUTH: (401, "The token is invalid or has expired"),
    Problem.MODEL_GONE: (404, "Not found"),
    Problem.CONTEXT_OVERFLOW: (413, "The request is too large"),
    Problem.BAD_REQUEST: (400, "Bad request"),
}
_DIGEST_HEADERS = ("etag", "content-md5", "digest", "content-digest")  # untrue once the body is edited


def refusal_text(action: Refuse) -> tuple[int, str]:
    """Returns a refusal's status, and the refusal as a sentence, for seams that have no status line."""
    usual_status, reason = _REFUSALS[action.problem]
    status = action.status or usual_status
    if isinstance(action, GatewayError):
        reason = action.reason
    text = f"Error {status}: {reason}."
    if action.retry_after is not None:
        text += f" Retry after {action.retry_after:g} s."
    return status, text


def refusal(action: Refuse, usual: RawResponse) -> Delivery:
    """Returns a refusal over HTTP, given the service's usual error for its problem."""
    if isinstance(action, GatewayError):
        usual = RawResponse(action.status, (("content-type", action.content_type),), (action.body.encode(),))
    response = replace(usual, status=action.status or usual.status, headers=usual.headers + action.headers)
    return Delivery(response, retry_as_date=action.as_date)


def page(action: ReplaceBody) -> RawResponse:
    """Returns a successful response that holds the action's body."""
    return RawResponse(200, (("content-type", action.content_type),), (action.body.encode(),))


def garbled(truth: RawResponse) -> RawResponse:
    """Returns the response with only the first half of its body."""
    body = truth.body.rstrip()
    return replace(truth, chunks=(body[: max(1, len(body) // 2)],))


def repacked(truth: RawResponse) -> Delivery:
    """Returns the response in pieces. Its content type gains a charset, or loses the one that says UTF-8."""
    usual = truth.header("content-type") or ""
    media_type, _, parameter = usual.partition(";")
    other = usual
    if media_type.endswith(("json", "event-stream")):  # these are always UTF-8
        other = media_type if "utf-8" in parameter.lower() else f"{usual}; charset=utf-8"
    headers = tuple((name, other if name == "content-type" else value) for name, value in truth.headers)
    return Delivery(replace(truth, headers=headers, chunks=pieces(truth.body)), in_pieces=True)


class HttpCodec(Codec):
    """Reads and makes the replies of an HTTP tool."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def observe(self, call: Call, response: RawResponse) -> None:
        status = response.status
        call.status = status or None
        call.retry_after = retry_after(response)
        self._secrets.notice_json(response.body)
        call.result = as_text(self._secrets.hide_response(response).body) if status else None
        call.failed = not 0 < status < 400
        if status in (307, 308):  # the service did nothing, and asks for the request at another address
            call.write = False
        call.problem = classify(status, "") if status >= 400 else None
        if call.problem is Problem.MODEL_GONE:
            call.problem = Problem.BAD_REQUEST

    def render(self, action: Action, truth: RawResponse) -> Delivery:
        match action:
            case Refuse(problem, wait):
                status, reason = _REFUSALS[problem]
                headers = http_responses.retry_headers(wait)
                return refusal(action, http_responses.json_response({"error": reason}, status, headers))
            case Return(text) if truth.status in (0, 204):
                return Delivery(self.made_up(text))
            case Return(text):
                return Delivery(self.with_text(truth, text))
            case Repack():
                return repacked(truth)
            case ReplaceBody():
                return Delivery(page(action))
            case Garble():
                return Delivery(garbled(self._secrets.hide_response(truth)))  # half a token could not be hidden
            case CutBody(ending):
                return Delivery(garbled(self._secrets.hide_response(truth)), ending)
            case Disconnect():
                return Delivery(NO_REPLY)
        raise NotImplementedError

    def made_up(self, text: str, status: int = 200) -> RawResponse:
        content_type = "text/plain" if isinstance(json_or_text(text), str) else "application/json"
        return RawResponse(status, (("content-type", content_type),), (text.encode(),))

    def swapped(self, response: RawResponse, swaps: dict[str, str]) -> RawResponse:
        """Swaps the values in the headers too, since a redirect's address may hold one."""
        headers = tuple((name, swap(value, swaps)) for name, value in response.headers)
        if headers != response.headers:
            response = replace(response, headers=headers)
        return super().swapped(response, swaps)

    def with_text(self, response: RawResponse, text: str) -> RawResponse:
        headers = tuple(header for header in response.headers if header[0] not in _DIGEST_HEADERS)
        return replace(super().with_text(response, text), headers=headers)
