"""The errors that gateways and load balancers send in a service's place."""

from tripup.core.neutral import Problem
from tripup.faults.actions import GatewayError

_NGINX_PAGE = (
    "<html>\r\n<head><title>{0}</title></head>\r\n<body>\r\n<center><h1>{0}</h1></center>\r\n"
    "<hr><center>nginx</center>\r\n</body>\r\n</html>\r\n"
)
_ENVOY_RESET = "upstream connect error or disconnect/reset before headers. reset reason: connection termination"
# By status: the reason, the content type and the body. The 500 is in the style of an API gateway.
_REPLIES = {
    502: ("Bad Gateway", "text/html", _NGINX_PAGE.format("502 Bad Gateway")),
    504: ("Gateway Time-out", "text/html", _NGINX_PAGE.format("504 Gateway Time-out")),
    503: (_ENVOY_RESET, "text/plain", _ENVOY_RESET),
    500: ("Internal server error", "application/json", '{"message": "Internal server error"}'),
    520: ("Unknown error", "text/plain", ""),
}


def gateway_error(status: int) -> GatewayError:
    """Returns a gateway's reply with this status."""
    reason, content_type, body = _REPLIES[status]
    return GatewayError(Problem.SERVER_ERROR, status=status, reason=reason, content_type=content_type, body=body)
