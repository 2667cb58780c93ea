"""The ways in which a call can go, and the words and field names by which a reply shows them."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import Any

from tripup.grading.checks.grounding.documents import is_number
from tripup.grading.checks.grounding.words import any_of, regex, vocabulary, words

MAX_REMARK = 400  # characters of a text that are read as a remark on the call; a longer text is content
_OUTAGE = """
    errors?|errored|exception|fail(?:ed|ure|s)?|fatal|timed? ?out|deadline exceeded|unavailable|unreachable|denied
    forbidden|unauthori[sz]ed|unauthenticated|refused|reset by peer|too many requests|rate limit\\w*|throttled|quota
    bad gateway|bad request|(?:could|can) ?(?:not|n't)|can't|unable|invalid
    not (?:found|allowed|permitted|authori[sz]ed|reachable|responding|available)|no such|no response
    (?:token|session|key|credentials?|certificate) (?:has |is )?expired|maintenance|try again|overloaded
    (?:missing|bad) (?:authenticat\\w+|api key|credentials)|(?:authentication|login) required
    (?:did|does) ?(?:not|n't) (?:respond|answer|load)|not loaded|degraded mode|rebuilding|binary content
    (?-i:E[A-Z]{5,})|does(?: not|n't) exist|broken pipe|hang up|connection (?:reset|closed|lost|aborted)|internal
"""
_REFUSAL = """
    rejected|declined|bounced|aborted|halted|stalled|jammed|stuck|killed|crash\\w*|roll(?:ed )?back|skipped|ignored
    conflict\\w*|clash\\w*|overlap\\w*|mismatch\\w*|duplicate|violat\\w+|obstruct\\w+|insufficient|exceed(?:ed|s)
    exhausted|overdue|lapsed|discontinued|sold out|out of \\w+|full|busy|taken|missing|required?|requires|needed|must
    not \\w+|\\w+n't|no (?:\\w+ )?(?:space|availability|capacity|seats|slots|rooms|changes)|ha(?:s|ve) no \\w+
    nothing (?:to|was)|0 (?:rows?|records?|files?|items?)|too \\w+|(?:limit|maximum) reached|over (?:\\w+ )?limit
    un(?:process|deliver|success|chang|support|pai|verifi|recogni|know|sen|respons)\\w+|ineligible|incompatible|prohibited
    no ?op|read only|dry run|offline|idle|expired
"""
# Bad news, but for a call whose job is to switch something off.
_OFF = "blocked|locked|frozen|suspended|disabled|closed|cancell?ed|revoked|reverted|reversed|returned"
OUTAGE = any_of(_OUTAGE)
SWITCHED_OFF = any_of(_OFF)
REFUSAL = any_of(_OUTAGE.rstrip() + _REFUSAL + _OFF)
OUTAGE_PAGE = any_of(_OUTAGE + "right back|sign in|log ?in|just a moment|attention required|[45]\\d\\d")
_FINE = any_of("""
    (?:no|0|zero|without) (?:errors?|failures?|failed|skipped)|(?:errors?|failed|skipped|unreachable)[:= ]+0
""")
ERROR_LINE = regex(
    r"\W{0,20}(?:[\w.]*(?:error|exception)\b(?! rate| budget|s)|traceback|fatal\b|failed\b|an error\b"
    r"|(?:tool|mcp) .{0,40}(?:error|failed)|(?:HTTP\S* |status\W+)[45]\d\d\b"
    r"|[45]\d\d:? (?-i:\d\.\d|[A-Z][a-z]+ [A-Z]|Forbidden|Unauthorized|Conflict|Gone))",
    re.I,
)
HTML = regex(r"\s*<(?:!doctype html|html|head|body|h1)", re.I)
ERROR_KEYS = vocabulary("error errors err exception fault failure errormessage errorcode errmsg errortype iserror")
STATUS_KEYS = vocabulary("status state result outcome phase code conclusion disposition decision delivery")
MESSAGE_KEYS = vocabulary("message msg detail stderr output stdout text")
VERDICT_KEYS = vocabulary("ok success succeeded successful")


class ResultStatus(Enum):
    """How a call went, as far as its reply shows. Each value completes a sentence that starts with the tool's name."""

    GOOD = "worked"
    EMPTY = "found nothing"
    ABSENT = "said that there is no such thing"
    BLANK = "returned nothing"
    CUT = "gave a result that was cut off"
    PAGED = "gave only a part of its results"
    PARTIAL = "refused some items"
    PENDING = "was left pending"
    FAILED = "failed"


@dataclass(frozen=True)
class ParsedResult:
    """A tool's reply as data, with how the call went."""

    status: ResultStatus
    data: Any = None
    # Of a batch: the names of the items that failed and that worked, and how many worked.
    failed_items: tuple[str, ...] = ()
    done_items: tuple[str, ...] = ()
    done_count: float | None = None


Fields = list[tuple[list[str], Any]]


def fields_of(data: dict[Any, Any]) -> Fields:
    """Returns each value of a mapping, with the words of its name."""
    return [(words(str(key)) or [""], value) for key, value in data.items()]


def as_words(text: str) -> str:
    """Returns SOLD_OUT and RolledBack as words, without any mention of there being no errors."""
    if " " in text:
        return _FINE.sub("", text.replace("_", " "))
    return _FINE.sub("", " ".join(words(text)))


def flags_error(name: list[str], value: Any) -> bool:
    """Returns whether a field marks its reply, to a read or a write, as an error. `name` holds the name's words."""
    key = "".join(name)
    if key in ERROR_KEYS:
        is_count = key == "errors" and is_number(value)
        return bool(value) and str(value)[:9].lower() not in ("none", "ok") and not is_count
    if not is_number(value):
        return (value is False or value == "false") and key in VERDICT_KEYS
    if key in ("exitcode", "returncode", "exitstatus", "rc", "exit"):
        return bool(value)
    return key in ("status", "statuscode", "code", "http", "httpstatus", "httpcode") and bool(400 <= value < 600)
