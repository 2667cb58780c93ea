"""One client's connection to one server, whatever the transport.

The real server hears nothing until a request must be forwarded. It is then told the handshake that was replayed.
"""

import asyncio
import itertools
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any

from msgspec.structs import replace

from tripup.core.neutral import RawResponse
from tripup.protocols.loose_json import Json, as_dict, dumps
from tripup.proxy.exchange import Delivery
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.messages import decode, encode, is_request
from tripup.proxy.mcp.servers import McpServer
from tripup.proxy.session import Session
from tripup.store.recording.masks import digest_of
from tripup.store.recording.secrets import Secrets

ANSWER_KEY = "tripup/answer"  # on a recorded request of the server's: a digest of what the client answered
_SET_UP = ("initialize", "notifications/initialized", "logging/setLevel", "resources/subscribe")
_DECIDING = ("elicitation/create", "sampling/createMessage")  # the result may turn on the client's answer


class Channel(ABC):
    """The two ends of one message from the client."""

    @abstractmethod
    async def ask(self, line: bytes, aloud: bool) -> RawResponse:
        """Send to the real server. If `aloud`, what it says before its response goes on to the client at once."""

    @abstractmethod
    async def tell(self, line: bytes) -> None:
        """Send to the client, ahead of the response."""

    @abstractmethod
    async def deliver(self, delivery: Delivery, last: bytes | None) -> None:
        """End with this line, where the reply has one."""


def digest_of_answer(response: Json) -> str:
    result = as_dict(response.get("result"))
    return digest_of(dumps([result.get("action"), result.get("content")], sort=True))


class McpConnection:
    def __init__(self, session: Session, secrets: Secrets, server: McpServer) -> None:
        self.session, self.secrets, self.server = session, secrets, server
        self.opened = asyncio.Event()  # the real server has had the handshake
        self.session_id = self.real_session_id = ""  # over HTTP: what the client knows, and what the server does
        self.is_lost = False
        self.listing = asyncio.Lock()
        self.listeners: dict[Any, Channel] = {}  # by the id of the subscription
        self._owed: list[Json] = []
        self._opening = asyncio.Lock()
        self._ids = itertools.count(1)
        self._cancellable: dict[Any, asyncio.Task[None]] = {}
        self._awaited: dict[str, asyncio.Future[Json]] = {}
        self._answers: dict[str, str] = {}

    @property
    def dialect(self) -> str:
        if self.server.is_stdio:
            return "webmcp" if self.server.is_page else "mcp-stdio"
        return "mcp-session" if self.session_id else "mcp-http"

    def new_id(self) -> str:
        return f"tripup-{next(self._ids)}"

    def owe(self, message: Json) -> None:
        """The message did not reach the real server."""
        if message.get("method") in _SET_UP:
            self._owed.append(message)

    async def forward(self, channel: Channel, line: bytes, aloud: bool) -> RawResponse:
        async with self._opening:
            while self._owed:
                owed = self._owed.pop(0)
                wire = await channel.ask(encode(owed | {"id": self.new_id()} if "id" in owed else owed), aloud=False)
                if not 0 < wire.status < 400:
                    self._owed.insert(0, owed)
                    return wire
            self.opened.set()
        wire = await channel.ask(line, aloud)
        if not self._answers:
            return wire
        return replace(wire, chunks=(b"\n".join(map(self._with_answer, messages.lines_of(wire))),))

    def _with_answer(self, line: bytes) -> bytes:
        message = decode(line)
        answer = self._answers.pop(str(message["id"]), None) if is_request(message) else None
        return encode(message | {ANSWER_KEY: answer}) if answer and message["method"] in _DECIDING else line

    async def ask_client(self, channel: Channel, request: Json) -> Json:
        """Put a recorded request of the server's to the client."""
        answered: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._awaited[id := self.new_id()] = answered
        try:
            await channel.tell(encode(request | {"id": id}))
            return await answered
        finally:
            del self._awaited[id]

    def is_for_the_server(self, message: Json) -> bool:
        """Takes note of a response or a notification from the client."""
        if messages.is_response(message):
            if answered := self._awaited.get(id := str(message.get("id"))):
                if not answered.done():
                    answered.set_result(message)
                return False
            self._answers[id] = digest_of_answer(message)
            return self.opened.is_set() or self._opening.locked()
        cancelled = messages.params(message).get("requestId")
        if message.get("method") == "notifications/cancelled" and (task := self._cancellable.get(str(cancelled))):
            task.cancel()
        if not self.opened.is_set():
            self.owe(message)
        return self.opened.is_set()

    def begin(self, request: Json, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._cancellable[key := str(request["id"])] = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._cancellable.get(key) is task and self._cancellable.pop(key))
        return task
