"""Decides whether making an HTTP write twice leaves the same state as making it once."""

from typing import Any

from tripup.core.naming import name_words

# A PATCH with one of these words in a field's name adds to a value, and so does more each time.
_ADDING = {
    "add", "append", "push", "inc", "increment", "increase", "dec", "decrement", "decrease", "delta", "adjust",
    "adjustment", "amount", "op",
}  # fmt: skip


def is_idempotent(target: str, arguments: Any) -> bool:
    """Returns whether a write is a PUT, a DELETE, or a PATCH that only sets fields."""
    if target.startswith(("http:PUT ", "http:DELETE ")):
        return True
    return target.startswith("http:PATCH ") and _only_sets(arguments)


def _only_sets(arguments: Any) -> bool:
    if isinstance(arguments, list):  # JSON Patch
        return all(isinstance(step, dict) and step.get("op") in ("replace", "test") for step in arguments)
    return isinstance(arguments, dict) and not any(_ADDING.intersection(name_words(key)) for key in arguments)
