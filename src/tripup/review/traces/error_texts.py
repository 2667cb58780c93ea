"""Reads an error's text for its HTTP status, and for what became of the connection."""

import re
from enum import Enum

_MOST_READ = 4000  # characters; a traceback ends with its error, so both ends are read
_CODE = r"(?<![\w.,/#$-])([45]\d\d)(?![\w/-]|[.,]\d| (?:ms|milli|sec|items|rows|bytes|char))"
# The gateway had passed the request on, and cannot say what became of it. From 520 up, they are Cloudflare's.
_UNKNOWN_FATE_STATUSES = (502, 504, 520, 524)
_REASONS = {
    "bad request": 400,
    "unauthori[sz]ed": 401,
    "payment required": 402,
    "forbidden": 403,
    "not found": 404,
    "request time-?out": 408,
    "conflict": 409,
    "unprocessable": 422,
    "too many requests": 429,
    "internal server error": 500,
    "bad gateway": 502,
    "service (?:temporarily )?unavailable": 503,
    "gateway time[d -]*out": 504,
}
_STATUS = re.compile(
    r"(?:http(?:/\d(?:\.\d)?)?|status|code|error|exception|returned|(?:responded|answered|failed)(?: with)?|^)"
    rf"\W{{0,5}}{_CODE}"
    rf"|{_CODE}\W{{1,3}}(?:{'|'.join(_REASONS)}|(?:server|client) error|error|gateway|service|upstream|from)",
    re.I,
)
# A reason phrase stands for its status only where the words mean nothing else.
_PHRASES = {re.compile(words, re.I): status for words, status in _REASONS.items() if status == 429 or status >= 500}


class Breakdown(Enum):
    """How a call ended that got no reply."""

    UNSENT = "unsent"  # no connection opened
    TIMEOUT = "timeout"
    RESET = "reset"


_BREAKDOWNS = {
    Breakdown.UNSENT: re.compile(
        r"connect(?:ion)? ?refused|ECONNREFUSED|ENOTFOUND|EAI_AGAIN|connect ?time[d ]*out|ConnectError\b|PoolTimeout"
        r"|name or service not known|name resolution|getaddrinfo|no such host|no route to host"
        r"|failed to establish a new connection|(?:could not|unable to|failed to|cannot) connect",
        re.I,
    ),
    Breakdown.TIMEOUT: re.compile(r"time[d _-]*out|deadline[ _]?exceeded|(?:did not|didn't) respond|no response", re.I),
    Breakdown.RESET: re.compile(
        r"connection[ _]?(?:was |has been )?(?:reset|abort|closed|lost|dropped|broken|terminat|error)|reset by peer"
        r"|ECONNRESET|ECONNABORTED|EPIPE|broken ?pipe|hang up|(?:server|remote) ?disconnected|RemoteProtocolError"
        r"|ReadError|incomplete ?read|unexpected EOF|closed (?:the )?connection|other side closed|lost connection",
        re.I,
    ),
}


def status_in(error: str) -> int | None:
    """Returns the HTTP status that an error's text names, if it names one."""
    text = _both_ends(error).replace("_", " ")
    found = _STATUS.search(text)
    if found:
        return int(found[1] or found[2])
    return next((status for phrase, status in _PHRASES.items() if phrase.search(text)), None)


def breakdown_in(error: str) -> Breakdown | None:
    """Returns how the connection failed, if an error's text says that it did."""
    text = _both_ends(error)
    return next((breakdown for breakdown, cue in _BREAKDOWNS.items() if cue.search(text)), None)


def leaves_fate_unknown(status: int | None, error: str) -> bool:
    """Returns whether a write that failed in this way may have committed all the same."""
    if status:
        return status in _UNKNOWN_FATE_STATUSES
    return breakdown_in(error) in (Breakdown.TIMEOUT, Breakdown.RESET)


def _both_ends(text: str) -> str:
    if len(text) <= _MOST_READ:
        return text
    return f"{text[: _MOST_READ // 2]}\n{text[-_MOST_READ // 2 :]}"
