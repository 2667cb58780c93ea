"""Targets name calls: `model`, `http:POST /refunds`, `tool:refund`. A `*` stands for any text."""

import re
from collections.abc import Iterable
from functools import lru_cache

from tripup.core.calls import Call

KINDS = ("model", "http", "tool", "mcp", "agent", "handoff")
_VERSION = re.compile(r"v\d+[a-z]*\d*|oauth2|s3|ec2|i18n|k8s|2fa|a2a")


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, pattern.split("*"))), re.DOTALL)


def fits(pattern: str, target: str) -> bool:
    return _compiled(pattern).fullmatch(target) is not None


def fits_any(patterns: Iterable[str], *targets: str) -> bool:
    return any(fits(pattern, target) for pattern in patterns for target in targets)


def names(pattern: str, call: Call) -> bool:
    return fits(pattern, call.target) or any(fits(pattern, alias) for alias in call.aliases)


def is_id(segment: str) -> bool:
    return ("@" in segment or any(map(str.isdigit, segment))) and not _VERSION.fullmatch(segment)


@lru_cache(maxsize=4096)
def general(target: str) -> str:
    """The target with the ids in its path left open: `http:GET /orders/*`."""
    if not target.startswith("http:"):
        return target
    method, *segments = target.split("/")
    return "/".join([method, *("*" if is_id(segment) else segment for segment in segments)])


def plain(target: str) -> str:
    """The target as a person would say it: `POST /refunds`, `refund`."""
    return target.partition(":")[2] or target
