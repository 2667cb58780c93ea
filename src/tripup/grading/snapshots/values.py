"""Rewrites the values of a write, so that two runs which did the same job give the same ones."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from tripup.core.values import IDEMPOTENCY_FIELD
from tripup.core.writes import BY_MODEL, VARIES
from tripup.grading.snapshots.prose import ModelProse, is_prose, sql_without_prose


@dataclass(frozen=True)
class Normalizer:
    """Puts marks in place of secrets, of the model's prose, and of whatever differs from run to run."""

    mask: Callable[[str], str]  # hides secrets, today's date, the working folder and loopback ports
    prose: ModelProse

    def values(self, value: Any, volatile: Collection[str], path: str = "") -> Any:
        """Returns a JSON value with the marks in it, and without idempotency keys. `volatile` holds paths."""
        prefix = f"{path}." if path else ""
        if isinstance(value, dict):
            kept = {name: inner for name, inner in value.items() if not IDEMPOTENCY_FIELD.search(name)}
            return {self.mask(name): self.values(inner, volatile, prefix + name) for name, inner in kept.items()}
        if isinstance(value, list):
            return [self.values(inner, volatile, f"{prefix}{index}") for index, inner in enumerate(value)]
        if path in volatile:
            return VARIES
        if not isinstance(value, str):
            return value
        statement = sql_without_prose(value)
        if statement is not None:
            return self.mask(statement)
        if is_prose(path, value) and self.prose.has_part_in(value):
            return BY_MODEL
        return self.mask(value)
