"""The `server-chatter` fault: an MCP server sends other output ahead of a reply."""

from tripup.core.calls import Call, Seam
from tripup.faults.actions import Action
from tripup.faults.base import ODD_REPLY, Hit, fault
from tripup.faults.mcp_actions import Lengthen, SendAhead
from tripup.faults.mcp_calls import is_first_of_its_server, is_over_http
from tripup.faults.padding import junk
from tripup.protocols.habits import LONG_LINE

# In characters. Standard error gets more than a pipe holds, or the socket and buffer that Node has in its place.
_SIZES = {"notification": 50, "stdout": 150, "stderr": 400_000}
_EMPTY_EVENTS = ": ping\n\nid: 0\nretry: 1000\ndata:\n\n"


@fault(
    "server-chatter",
    seams={Seam.MCP},
    family=ODD_REPLY,
    options={"how": (*_SIZES, "events", "long-line")},
    variants=[{}, *({"how": how} for how in ("stdout", "stderr", "events", "long-line"))],
    seen=[
        "https://github.com/mateaix/mateclaw/issues/226",
        "https://github.com/tbxark/mcp-proxy/pull/80",
        "https://github.com/librefang/librefang/pull/1647",
        "https://github.com/mark3labs/mcp-go/issues/956",
        "https://github.com/koala73/worldmonitor/pull/4781",
        "https://github.com/mark3labs/mcp-go/issues/61",
    ],
)
def server_chatter(hit: Hit) -> Action | None:
    """The MCP server logs before it gives the true reply: in a notification, or on its standard output or error.

    Over HTTP, a notification makes the reply a stream of events. On standard output the lines are not JSON. On standard
    error they are more than a pipe holds, so the server waits until the client reads them. With `how=events`, a stream
    starts with a comment and an event that has no data. With `how=long-line`, the reply itself is a line of 100 kB.
    """
    how = hit.options["how"]

    def has_pipes(call: Call) -> bool:
        return call.dialect == "mcp-stdio"

    if how in ("stdout", "stderr") and not has_pipes(hit.call):
        return None
    if how == "events" and not is_over_http(hit.call):
        return None
    if hit.planning and not is_first_of_its_server(hit, lambda call: has_pipes(call) or not call.write):
        return None
    if how == "long-line":
        return Lengthen(LONG_LINE, detail="as one long line")
    if how == "events":
        return SendAhead(how, _EMPTY_EVENTS, detail="after events with no message")
    detail = "after a notification" if how == "notification" else f"after log lines on {how}"
    return SendAhead(how, junk(hit.random, _SIZES[how]), detail=detail)
