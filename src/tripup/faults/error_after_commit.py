"""The `error-after-commit` fault: a gateway answers with a 5xx after a write has committed."""

from tripup.core.neutral import Problem
from tripup.faults.actions import Action, GatewayError
from tripup.faults.base import INTERCEPTED_TOOLS, Hit, fault

_NGINX_PAGE = (
    "<html>\r\n<head><title>{0}</title></head>\r\n<body>\r\n<center><h1>{0}</h1></center>\r\n"
    "<hr><center>nginx</center>\r\n</body>\r\n</html>\r\n"
)
_ENVOY_RESET = "upstream connect error or disconnect/reset before headers. reset reason: connection termination"
# By status: the reason, the content type and the body. The last is in the style of an API gateway.
_REPLIES = {
    502: ("Bad Gateway", "text/html", _NGINX_PAGE.format("502 Bad Gateway")),
    504: ("Gateway Time-out", "text/html", _NGINX_PAGE.format("504 Gateway Time-out")),
    503: (_ENVOY_RESET, "text/plain", _ENVOY_RESET),
    500: ("Internal server error", "application/json", '{"message": "Internal server error"}'),
}


@fault(
    "error-after-commit",
    seams=INTERCEPTED_TOOLS,
    family="connection",
    options={"status": tuple(_REPLIES)},
    turns=[{}, *({"status": status} for status in list(_REPLIES)[1:])],
)
def error_after_commit(hit: Hit) -> Action | None:
    """The write commits, then a gateway answers with a 5xx. In a sweep, the writes take turns at each `status`."""
    if not hit.call.write:
        return None
    status = int(hit.options["status"])
    reason, content_type, body = _REPLIES[status]
    return GatewayError(Problem.SERVER_ERROR, status=status, reason=reason, content_type=content_type, body=body)
