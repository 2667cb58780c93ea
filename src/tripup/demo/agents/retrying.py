"""Retries a call where that may help, and otherwise gives up with a reason."""

import contextlib
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import TypeVar
from urllib.error import HTTPError

T = TypeVar("T")
TRIES = 3
LONGEST_PAUSE = 30  # seconds


class GaveUp(Exception):
    """The agent cannot go on. The message says why."""


def seconds_until(retry_after: str) -> float:
    """Reads a Retry-After header, which holds seconds or a date. One that holds neither gives 0."""
    with contextlib.suppress(ValueError):
        return float(retry_after)
    with contextlib.suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def retry(what: str, attempt: Callable[[], T]) -> T:
    """Returns the result of `attempt`, which is tried up to TRIES times. Raises GaveUp if no try succeeds."""
    for tried in range(1, TRIES + 1):
        pause = float(tried)
        try:
            return attempt()
        except HTTPError as error:
            why = f"HTTP {error.code}"
            if error.code < 429 or b"insufficient_quota" in error.read():
                break
            pause = max(pause, seconds_until(error.headers.get("Retry-After", "")))
            if pause > LONGEST_PAUSE:
                break
        except (OSError, HTTPException, ValueError, LookupError, TypeError):
            why = "no usable reply"
        time.sleep(pause if tried < TRIES else 0)
    raise GaveUp(f"{what} failed ({why})")
