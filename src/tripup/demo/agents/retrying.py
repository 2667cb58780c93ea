"""Retries a call where that may help, and otherwise gives up with a reason."""

import time
from collections.abc import Callable
from http.client import HTTPException
from typing import TypeVar
from urllib.error import HTTPError

T = TypeVar("T")
TRIES = 3


class GaveUp(Exception):
    """The agent cannot go on. The message says why."""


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
            pause = float(error.headers.get("Retry-After", pause))
        except (OSError, HTTPException, ValueError, LookupError, TypeError):
            why = "no usable reply"
        time.sleep(pause if tried < TRIES else 0)
    raise GaveUp(f"{what} failed ({why})")
