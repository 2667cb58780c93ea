"""One client's connection to one MCP server, whatever the transport.

The real server gets nothing until a request must be forwarded. It is then sent the handshake that was replayed.
"""

import asyncio
import itertools
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any

from msgspec.structs import replace

from tripup.core.calls import Call
from tripup.core.neutral import RawResponse
from tripup.protocols.loose_json import Json, as_dict, as_str, dumps
from tripup.proxy.exchange import Delivery
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.messages import decode, encode, is_request
from tripup.proxy.mcp.methods import NOTIFICATIONS
from tripup.proxy.mcp.servers import McpServer
from tripup.proxy.session import Session
from tripup.store.recording.masks import digest_of
from tripup.store.recording.secrets import Secrets

ANSWER_KEY = "tripup/answer"  # on a recorded request of the server's: a digest of what the client answered
_SET_UP = ("initialize", "notifications/initialized", "logging/setLevel", "resources/subscribe")
_DECIDING = ("elicitation/create", "sampling/createMessage")  # the result may turn on the client's answer


class Channel(ABC):
    """The transport of one message from the client: the way to the server, and the way back."""

    grant = 0  # as `Call.grant`

    @abstractmethod
    async def ask_server(self, line: bytes, for_client: bool) -> RawResponse:
        """Sends a line to the real server. If `for_client`, what precedes its response goes on to the client."""

    @abstractmethod
    async def send_to_client(self, line: bytes) -> None:
        """Sends the client a line ahead of the response."""

    @abstractmethod
    async def deliver(self, delivery: Delivery, last: bytes | None) -> None:
        """Ends the reply to the client. `last` is its final line, if it has one."""

    def note_call(self, call: Call) -> None:
        """Tells the session which HTTP request makes a call, where there is one."""
        return

    @abstractmethod
    async def print_lines(self, lines: list[bytes], is_error: bool) -> None:
        """Writes lines that are no messages: to the server's standard output or error, or to its stream of events."""


def digest_of_answer(response: Json) -> str:
    """Returns a digest of what a client answered to a server's question."""
    result = as_dict(response.get("result"))
    return digest_of(dumps([result.get("action"), result.get("content")], sort=True))


class McpConnection:
    """The state of one connection: its handshake, its session ids, and the requests under way in each direction."""

    def __init__(self, session: Session, secrets: Secrets, server: McpServer, session_id: str = "") -> None:
        """A `session_id` is that of an HTTP session that began before tripup was there."""
        self.session = session
        self.secrets = secrets
        self.server = server
        self.opened = asyncio.Event()  # the real server has had the handshake
        self.session_id = session_id  # over HTTP: the one that the client knows
        self.real_session_id = session_id  # and the one that the server knows
        self.is_lost = False  # its session has ended
        self.listing = asyncio.Lock()  # held while tripup itself asks for the list of tools
        self.listeners: dict[Any, Channel] = {}  # by the id of the subscription
        self._deferred: list[Json] = []  # the part of the handshake that the real server has not had
        self._opening = asyncio.Lock()
        self._ids = itertools.count(1)
        self._cancellable: dict[Any, asyncio.Task[None]] = {}  # by the id of the client's request
        self._awaited: dict[str, asyncio.Future[Json]] = {}  # by the id of a replayed request of the server's
        self._answers: dict[str, str] = {}  # digests, by the id of a real request of the server's
        if session_id:
            self.opened.set()

    @property
    def dialect(self) -> str:
        """The transport, as `Call.dialect` names it."""
        if self.server.is_stdio:
            return "webmcp" if self.server.is_page else "mcp-stdio"
        return "mcp-session" if self.session_id else "mcp-http"

    def new_id(self) -> str:
        """Returns an id for a request of tripup's own."""
        return f"tripup-{next(self._ids)}"

    def name_session(self, session_id: str) -> None:
        """Sets the session id that the client is given."""
        self.session_id = session_id

    def note_real_session(self, session_id: str) -> None:
        """Notes the session id that the real server has given."""
        self.real_session_id = session_id

    def lose(self) -> None:
        """Ends its session, so that each later request is refused."""
        self.is_lost = True

    def defer(self, message: Json) -> None:
        """Keeps a message that did not reach the real server, if that will need it before any other."""
        if message.get("method") in _SET_UP:
            self._deferred.append(message)

    async def forward(self, channel: Channel, line: bytes, for_client: bool) -> RawResponse:
        """Sends a line to the real server, after any deferred handshake, and returns the reply."""
        async with self._opening:
            while self._deferred:
                deferred = self._deferred.pop(0)
                message = deferred | {"id": self.new_id()} if "id" in deferred else deferred
                reply = await channel.ask_server(encode(message), for_client=False)
                if not 0 < reply.status < 400:
                    self._deferred.insert(0, deferred)
                    return reply
            self.opened.set()
        reply = await channel.ask_server(line, for_client)
        if not self._answers:
            return reply
        return replace(reply, chunks=(b"\n".join(map(self._with_answer, messages.lines_of(reply))),))

    def _with_answer(self, line: bytes) -> bytes:
        """Marks a server's question with what the client answered, for the recording."""
        message = decode(line)
        if not is_request(message):
            return line
        answer = self._answers.pop(str(message["id"]), None)
        if answer and message["method"] in _DECIDING:
            return encode(message | {ANSWER_KEY: answer})
        return line

    async def ask_client(self, channel: Channel, request: Json) -> Json:
        """Puts a recorded request of the server's to the client, and returns its response."""
        request_id = self.new_id()
        answered: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._awaited[request_id] = answered
        try:
            await channel.send_to_client(encode(request | {"id": request_id}))
            return await answered
        finally:
            del self._awaited[request_id]

    def take_from_client(self, message: Json) -> bool:
        """Takes note of a response or a notification from the client. Returns whether the server is to get it."""
        if messages.is_response(message):
            return self._take_response(message)
        if as_str(message.get("method")) not in NOTIFICATIONS and not self.session.resolver.live_tools:
            return False  # it may be a write
        if message.get("method") == "notifications/cancelled":
            task = self._cancellable.get(str(messages.params(message).get("requestId")))
            if task:
                task.cancel()
        if not self.opened.is_set():
            self.defer(message)
        return self.opened.is_set()

    def _take_response(self, response: Json) -> bool:
        request_id = str(response.get("id"))
        answered = self._awaited.get(request_id)
        if answered:
            if not answered.done():
                answered.set_result(response)
            return False
        self._answers[request_id] = digest_of_answer(response)
        return self.opened.is_set() or self._opening.locked()

    def begin(self, request: Json, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Starts the work of answering a request, as a task that the client can cancel."""
        request_id = str(request["id"])
        task = asyncio.create_task(work)
        self._cancellable[request_id] = task

        def forget(_: object) -> None:
            if self._cancellable.get(request_id) is task:  # the client may have used the id again
                del self._cancellable[request_id]

        task.add_done_callback(forget)
        return task
