"""Marks the writes of a trace that failed and may have committed all the same, for a check to judge."""

from tripup.core.calls import Call
from tripup.core.idempotence import is_idempotent
from tripup.core.targets import fits_any, target_name
from tripup.core.text import clip
from tripup.review.traces.error_texts import leaves_fate_unknown, status_in
from tripup.review.traces.trace import ToolRun, TracedRequest


def mark_unknown_fate(call: Call, run: ToolRun, idempotent: tuple[str, ...]) -> None:
    """Marks a write whose fate is unknown, and one whose own code sent a request again after such a failure."""
    if not call.write or fits_any(idempotent, call.target, target_name(call.target)):
        return
    in_doubt: dict[tuple[str, str], str] = {}  # the error of each request that has not been read back
    for request in run.requests:
        key = (request.method, request.url)
        is_unknown = request.error is not None and leaves_fate_unknown(request.status, request.error)
        if not request.writes and (request.error is None or request.status == 404):
            in_doubt.clear()
        if key in in_doubt and (request.error is None or is_unknown):
            call.resent = f"{request.method} {request.path} again after {clip(in_doubt[key], 60)}"
        if is_unknown and not _is_safe_to_repeat(request, idempotent):
            in_doubt[key] = request.error or ""
    writes = [request for request in run.requests if request.writes]
    if any(request.error is not None for request in run.requests):
        call.unsafe_to_repeat = call.failed and bool(in_doubt)
    elif not writes or not all(_is_safe_to_repeat(request, idempotent) for request in writes):
        error = f"{call.result or ''}\n{run.error or ''}"
        call.unsafe_to_repeat = call.failed and leaves_fate_unknown(status_in(error), error)


def _is_safe_to_repeat(request: TracedRequest, idempotent: tuple[str, ...]) -> bool:
    target = f"http:{request.method} {request.path}"
    return not request.writes or request.keyed or is_idempotent(target, None) or fits_any(idempotent, target)
