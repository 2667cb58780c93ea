"""Matches targets, which are the names of calls: `model`, `http:POST /refunds`, `tool:refund`.

In a pattern, a `*` stands for any text.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from tripup.core.calls import Call

KINDS = ("model", "http", "tool", "mcp", "agent", "handoff")
LOCAL_KINDS = ("command", "disk", "file", "sqlite", "postgres", "smtp")  # which only faults are aimed at
_FIXED_WORD_WITH_DIGIT = re.compile(r"v\d+[a-z]*\d*|oauth2|s3|ec2|i18n|k8s|2fa|a2a")


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, pattern.split("*"))), re.DOTALL)


def fits(pattern: str, target: str) -> bool:
    """Returns whether a pattern matches the whole of a target."""
    return _compiled(pattern).fullmatch(target) is not None


def fits_any(patterns: Iterable[str], *targets: str) -> bool:
    """Returns whether any of the patterns matches any of the targets."""
    return any(fits(pattern, target) for pattern in patterns for target in targets)


def matches_call(pattern: str, call: Call) -> bool:
    """Returns whether a pattern matches a call's target or one of its aliases."""
    return fits(pattern, call.target) or any(fits(pattern, alias) for alias in call.aliases)


def is_id(segment: str) -> bool:
    """Returns whether a segment of a URL's path is an id, such as `A1001`, and not a fixed word, such as `v2`."""
    looks_like_id = "@" in segment or any(map(str.isdigit, segment))
    return looks_like_id and not _FIXED_WORD_WITH_DIGIT.fullmatch(segment)


@lru_cache(maxsize=4096)
def without_ids(target: str) -> str:
    """Returns the target with `*` in place of each id in its path: `http:GET /orders/*`."""
    if not target.startswith("http:"):
        return target
    method, *segments = target.split("/")
    return "/".join([method, *("*" if is_id(segment) else segment for segment in segments)])


def target_name(target: str) -> str:
    """Returns the target without its kind, as a person would say it: `POST /refunds`, `refund`."""
    return target.partition(":")[2] or target
