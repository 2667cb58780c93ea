"""The span, which is what every backend's record of one step is read as."""

import base64
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from tripup.core.text import clip
from tripup.protocols.loose_json import Json, as_text
from tripup.review.traces.values import decoded, nanoseconds, nested

_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{22}==|[A-Za-z0-9+/]{11}=")

# A "summary" is a backend's own row for a whole trace. A "log" is a log record, whose `id` is its span's.
SpanForm = Literal["span", "summary", "log"]


@dataclass(eq=False)
class Span:
    """One step of a trace, with its attributes under the names of the convention that wrote them."""

    trace: str
    id: str = ""
    parent: str = ""
    name: str = ""
    start: int = 0  # nanoseconds
    end: int = 0
    attributes: Json = field(default_factory=dict)
    events: list[Json] = field(default_factory=list)  # the attributes of each, with its name under "event.name"
    error: str | None = None  # None unless the span failed
    form: SpanForm = "span"
    problem: str = ""  # why it cannot be relied on, which makes its whole trace unreadable
    file: str = ""
    line: int = 0

    def get(self, *keys: str) -> Any:
        """Returns the first of these attributes that holds something, whether it was saved flat or nested."""
        for key in keys:
            value = self.attributes.get(key)
            if value is None and key.partition(".")[0] in self._tree:
                value = self._nested_at(key)
            if value is not None and value != "":
                return value
        return None

    def text(self, *keys: str) -> str:
        """Returns what `get` does, as text."""
        return as_text(self.get(*keys))

    @cached_property
    def _tree(self) -> Json:
        return nested(self.attributes)

    def _nested_at(self, key: str) -> Any:
        value: Any = self._tree
        rest = key
        while rest:
            value = decoded(value)
            if not isinstance(value, dict):
                return None
            if rest in value:
                return value[rest]
            name, _, rest = rest.partition(".")
            value = value.get(name)
        return None


def timed(span: Span, start: Any, end: Any) -> Span:
    """Gives a span its times. One that cannot be read is a problem, since the order of the calls rests on it."""
    moment = nanoseconds(start)
    if moment is None:
        span.problem = f"its time {clip(as_text(start), 40)} cannot be read. Export times in ISO 8601, or as numbers."
    span.start = moment or 0
    span.end = nanoseconds(end) or span.start
    return span


def plain_id(value: Any) -> str:
    """Returns the id of a trace or a span in hexadecimal, where it was saved with `0x` or in Base64."""
    text = as_text(value)
    if _BASE64_ID.fullmatch(text):
        text = base64.b64decode(text).hex()
    text = text.removeprefix("0x")
    return "" if len(text) >= 16 and not text.strip("0") else text
