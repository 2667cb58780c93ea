"""Chooses the one MCP call at which a sweep tries a habit of servers. A client has the same code for every call."""

from collections.abc import Callable

from tripup.core.calls import Call, Seam
from tripup.faults.base import Hit


def is_tool_call(call: Call) -> bool:
    """Returns whether it calls a tool of an MCP server, as against reading a resource."""
    return call.seam is Seam.MCP and call.target.startswith("tool:")


def is_over_http(call: Call) -> bool:
    """Returns whether it goes to an MCP server over Streamable HTTP."""
    return call.dialect in ("mcp-http", "mcp-session")


def goes_to_the_model(hit: Hit, call: Call) -> bool:
    """Returns whether the model is given the call's result, so that the client is meant to take any tool's."""
    return any(call.step in other.carried_by for other in hit.known)


def is_first_of_its_server(hit: Hit, suits: Callable[[Call], bool]) -> bool:
    """Returns whether this is its server's first read that suits, or with no such read, its first such write."""
    call = hit.call
    calls = [other for other in hit.known if is_tool_call(other) and other.aliases == call.aliases and not other.failed]
    chosen = min(filter(suits, calls), key=lambda other: (other.write, other.step), default=None)
    return chosen is not None and chosen.step == call.step
