"""The neutral form of a model call, which is the same whichever provider's protocol carried it.

A run keeps very many of these records, and none is ever part of a cycle, so the garbage collector skips them.
"""

import math
import re
from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct

_RETRY_DELAY = re.compile(rb'"retryDelay"\s*:\s*"(\d{1,9}(?:\.\d+)?)s"')  # a field of google.rpc.RetryInfo


class Text(Struct, frozen=True, gc=False, tag="text"):
    """A part of a message that is plain text."""

    text: str


class ToolCall(Struct, frozen=True, gc=False, tag="tool_call"):
    """A part of a message in which the model asks for a tool to be run."""

    id: str  # made up, and stable, where the protocol has none
    name: str
    arguments: str  # JSON text, which a fault may have broken


class ToolResult(Struct, frozen=True, gc=False, omit_defaults=True, tag="tool_result"):
    """A part of a message that gives the model the result of a tool call."""

    call_id: str
    content: str
    name: str = ""
    is_error: bool = False


class Opaque(Struct, frozen=True, gc=False, tag="opaque"):
    """A part that only its own dialect understands: an image, a reasoning block, a hosted tool's call."""

    kind: str
    dialect: str
    json: str


Part = Text | ToolCall | ToolResult | Opaque
Role = Literal["system", "user", "assistant", "tool"]


class Message(Struct, frozen=True, gc=False, cache_hash=True):
    """One message of a conversation."""

    role: Role  # tool results always stand in "tool" messages, and system prompts in "system" ones
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Text)])


class ToolSpec(Struct, frozen=True, gc=False, omit_defaults=True):
    """A tool as it is offered to a model, with the JSON Schema of its arguments."""

    name: str
    description: str = ""
    schema: dict[str, Any] = {}


class ModelRequest(Struct, frozen=True, gc=False, omit_defaults=True):
    """A request to a model."""

    model: str
    messages: tuple[Message, ...] = ()
    tools: tuple[ToolSpec, ...] = ()
    stream: bool = False
    previous_id: str | None = None  # the provider holds the conversation up to this reply
    hosted_writes: tuple[str, ...] = ()  # provider-hosted tools that can change something
    options: dict[str, Any] = {}  # the remaining fields: shared ones under neutral names, others as they came


class Stop(StrEnum):
    """Why a model ended its reply."""

    END = "end"
    TOOL = "tool"
    LENGTH = "length"
    FILTER = "filter"


class Usage(Struct, frozen=True, gc=False):
    """The numbers of tokens that a model call took in and gave out."""

    input: int = 0
    output: int = 0


class ModelReply(Struct, frozen=True, gc=False, omit_defaults=True):
    """A model's reply."""

    parts: tuple[Part, ...] = ()
    stop: Stop | None = None  # None: the reply never finished
    id: str = ""
    model: str = ""
    usage: Usage = Usage()

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


class Problem(StrEnum):
    """Why a dependency refuses a call. Each dialect words it as its provider does."""

    RATE_LIMIT = "rate-limit"
    QUOTA = "quota"
    OVERLOADED = "overloaded"
    SERVER_ERROR = "server-error"
    AUTH = "auth"
    MODEL_GONE = "model-gone"
    CONTEXT_OVERFLOW = "context-overflow"
    BAD_REQUEST = "bad-request"


class RawResponse(Struct, frozen=True, gc=False):
    """An HTTP reply, not compressed. A stream is kept as its frames, so that it can be sent as it came."""

    status: int
    headers: tuple[tuple[str, str], ...]  # names in lower case; no framing headers
    chunks: tuple[bytes, ...]
    streamed: bool = False
    unsent: bool = False  # with a status of 0: no connection opened, so the request surely did not reach the service

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)

    def header(self, name: str) -> str | None:
        for key, value in self.headers:
            if key == name:
                return value
        return None


def is_transient_failure(response: RawResponse) -> bool:
    """Returns whether a response is a transient failure.

    Such a failure says nothing about the request, and so must not be replayed for ever.
    """
    return response.status in (0, 401, 402, 407, 408, 429) or response.status >= 500


def retry_after(response: RawResponse) -> float | None:
    """Returns the seconds that a response asks its client to wait, if it gives a number.

    Google's APIs give it in the body of the error, and others in a header.
    """
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(response.header(name) or "") / per_second
        except ValueError:
            continue
        if math.isfinite(seconds):
            return seconds
    found = _RETRY_DELAY.search(response.body) if response.status >= 400 else None
    return float(found[1]) if found else None
