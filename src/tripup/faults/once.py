"""Keeps a fault to one call of the default sweep, where more calls would show nothing more."""

from collections.abc import Callable

from tripup.core.calls import Call
from tripup.faults.base import Hit


def takes(hit: Hit, applies: Callable[[Call], object] = bool, last: bool = False) -> bool:
    """Returns whether the fault is to hit this call.

    A fault that the user named hits any call that it `applies` to. A sweep plans only the first of them, or the
    `last`, for each seam and dialect.
    """
    call = hit.call
    if not applies(call):
        return False
    if not hit.planning:
        return True
    known = reversed(hit.known) if last else hit.known
    alike = (one for one in known if (one.seam, one.dialect) == (call.seam, call.dialect) and not one.failed)
    return next(filter(applies, alike), call).step == call.step


def is_same_model(call: Call, other: Call) -> bool:
    """Returns whether two calls go to the same model at the same server."""
    return (call.seam, call.origin, call.aliases) == (other.seam, other.origin, other.aliases)


def is_streamed(call: Call) -> bool:
    """Returns whether the call asks a model for a stream."""
    return call.request is not None and call.request.stream


def asks_for_tools(call: Call) -> bool:
    """Returns whether the call's reply is a model's, and holds a tool call."""
    return call.reply is not None and bool(call.reply.tool_calls)


def is_answer(call: Call) -> bool:
    """Returns whether the call's reply is a model's, and holds text and no tool call."""
    return call.reply is not None and bool(call.reply.text) and not call.reply.tool_calls
