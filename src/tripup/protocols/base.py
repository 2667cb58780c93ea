"""The interface of a model dialect: a pure codec between one wire protocol and the neutral form."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Literal

from tripup.core.neutral import Message, ModelReply, ModelRequest, Problem, RawResponse
from tripup.protocols import http_responses, problems
from tripup.protocols.loose_json import Json
from tripup.protocols.parts import Replacements


class Dialect(ABC):
    """Reads and writes the requests, replies and errors of one provider's API. It does no I/O."""

    name: ClassVar[str]
    protocol: ClassVar[str]  # whose Opaque parts it reads and writes; Azure's are OpenAI's
    carries: ClassVar[frozenset[str]]  # the neutral options that `write_request` can express
    wait_in: ClassVar[Literal["header", "body", "nowhere"]] = "header"  # where its errors say when to retry

    @abstractmethod
    def matches(self, path: str, body: Json) -> bool:
        """Returns whether this POST asks a model for a reply. It goes by the path and the body, never the host."""

    @abstractmethod
    def read_request(self, path: str, body: Json) -> ModelRequest:
        """Decodes a request, whose `path` may carry a query. It never raises: an unknown part becomes Opaque."""

    @abstractmethod
    def write_request(self, request: ModelRequest) -> tuple[str, Json]:
        """Encodes a request, as the path to append to the provider's base URL and the body."""

    @abstractmethod
    def read_reply(self, request: ModelRequest, response: RawResponse) -> ModelReply:
        """Decodes a plain or streamed reply.

        It never raises: a cut or broken reply gives what arrived, with no stop reason.
        """

    @abstractmethod
    def write_reply(self, request: ModelRequest, reply: ModelReply) -> RawResponse:
        """Encodes a reply, as a stream if the request asks for one.

        With `stop=None` a stream ends after its last delta, with no closing event of any kind.
        With no parts and `Stop.END` it is the provider's empty reply: no choices, or no output.
        """

    @abstractmethod
    def write_error(
        self, request: ModelRequest, problem: Problem, retry_after: float | None = None, message: str = ""
    ) -> RawResponse:
        """Returns the provider's own status, headers and body for this problem."""

    def read_error(self, response: RawResponse) -> Problem | None:
        """Returns the problem that a real reply reports, in its status or inside its stream, if any."""
        return problems.find_problem(response, http_responses.events)

    @abstractmethod
    def error_frame(self, request: ModelRequest) -> bytes:
        """Returns an error event for the middle of a stream."""

    def garbled_frame(self, frame: bytes) -> bytes:
        """Cuts a frame of `write_reply`'s stream, so that it is still a whole frame but holds broken JSON."""
        content = frame.rstrip(b"\r\n")
        terminator = frame[len(content) :]
        dropped = max(2, len(content) // 4)
        whole_characters = content[:-dropped].decode(errors="ignore")
        return whole_characters.encode() + terminator

    @abstractmethod
    def ping_frame(self) -> bytes:
        """Returns a frame that only keeps a stream open. It is empty where the protocol has none."""

    @abstractmethod
    def replace_results(self, body: Json, results: Replacements) -> Json:
        """Returns a copy of a request's body with these tool results, by call id, in place of its own."""

    def with_model(self, path: str, body: Json, model: str) -> tuple[str, Json]:
        """Returns the path and body of the same request for another model."""
        return path, {**body, "model": model}

    @abstractmethod
    def auth_headers(self, key: str) -> dict[str, str]:
        """Returns the headers that this provider needs on a request that tripup itself makes."""

    def with_history(self, body: Json, earlier: tuple[Message, ...]) -> Json:
        """Returns the same request with the earlier messages written out, where the provider would keep them."""
        return body

    def referable_items(self, response: RawResponse) -> dict[str, Json]:
        """Returns the items of a reply that a later request may name by id in place of repeating them."""
        return {}

    def with_references_expanded(self, body: Json, held: Mapping[str, Json]) -> Json:
        """Returns the same request with these items in place of its references to them.

        The provider may never have made the items, since the agent's reply may have come from tripup.
        """
        return body

    def can_carry_broken_arguments(self, request: ModelRequest) -> bool:
        """Returns whether a malformed tool call can reach the agent, as broken text or as the provider's report."""
        return True
