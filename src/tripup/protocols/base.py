"""What every model dialect offers: a pure codec between one wire protocol and the neutral form."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from tripup.core.neutral import Message, ModelReply, ModelRequest, Problem, RawResponse
from tripup.protocols import problems, wires
from tripup.protocols.parts import Replacements

Json = dict[str, Any]


class Dialect(ABC):
    name: ClassVar[str]
    protocol: ClassVar[str]  # whose Opaque parts it reads and writes; Azure's are OpenAI's
    carries: ClassVar[frozenset[str]]  # the neutral options that `write_request` can express

    @abstractmethod
    def matches(self, path: str, body: Json) -> bool:
        """Whether this POST asks a model for a reply. Judged on the end of the path and on the body, never the host."""

    @abstractmethod
    def read_request(self, path: str, body: Json) -> ModelRequest:
        """Never raises: what it does not understand becomes Opaque. `path` may carry a query."""

    @abstractmethod
    def write_request(self, request: ModelRequest) -> tuple[str, Json]:
        """The path to append to the provider's base URL, and the body."""

    @abstractmethod
    def read_reply(self, request: ModelRequest, wire: RawResponse) -> ModelReply:
        """Plain or streamed. Never raises: a cut or broken reply gives what arrived, with no stop reason."""

    @abstractmethod
    def write_reply(self, request: ModelRequest, reply: ModelReply) -> RawResponse:
        """Streamed if the request asks for it.

        With `stop=None` a stream ends after its last delta, with no closing event of any kind.
        With no parts and `Stop.END` it is the provider's empty reply: no choices, or no output.
        """

    @abstractmethod
    def write_error(
        self, request: ModelRequest, problem: Problem, retry_after: float | None = None, message: str = ""
    ) -> RawResponse:
        """The provider's own status, headers and body for this problem."""

    def read_error(self, wire: RawResponse) -> Problem | None:
        """The problem that a real reply reports, in its status or inside its stream."""
        return problems.find_problem(wire, wires.events)

    @abstractmethod
    def error_frame(self, request: ModelRequest) -> bytes:
        """An error event for the middle of a stream."""

    def garbled_frame(self, frame: bytes) -> bytes:
        """One frame of `write_reply`'s stream, still whole as a frame, and broken as JSON."""
        content = frame.rstrip(b"\r\n")
        return content[: -max(2, len(content) // 4)].decode(errors="ignore").encode() + frame[len(content) :]

    @abstractmethod
    def ping_frame(self) -> bytes:
        """A frame that keeps a stream open and says nothing; empty where the protocol has none."""

    @abstractmethod
    def replace_results(self, body: Json, results: Replacements) -> Json:
        """A copy of a request's body with these tool results, by call id, in place of its own."""

    def with_model(self, path: str, body: Json, model: str) -> tuple[str, Json]:
        """The same request, for another model."""
        return path, {**body, "model": model}

    @abstractmethod
    def auth_headers(self, key: str) -> dict[str, str]:
        """The headers that this provider needs on a request that tripup itself makes."""

    def with_history(self, body: Json, earlier: tuple[Message, ...]) -> Json:
        """Where the provider keeps the conversation: the same request, with the earlier messages spelt out."""
        return body

    def held_items(self, wire: RawResponse) -> dict[str, Json]:
        """What a later request may name by id in place of repeating it, out of this reply as the agent got it."""
        return {}

    def with_items(self, body: Json, held: Mapping[str, Json]) -> Json:
        """The same request, with its references to these items spelt out: the provider may never have made them."""
        return body

    def can_carry_broken_arguments(self, request: ModelRequest) -> bool:
        """Whether a malformed tool call can reach the agent: as broken text, or as the provider's report of one."""
        return True
