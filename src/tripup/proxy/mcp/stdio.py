"""The run's end of a stdio server's shim."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tripup.core.neutral import RawResponse
from tripup.protocols.loose_json import Json, as_dict, dumps, loads
from tripup.proxy.duplex import Duplex
from tripup.proxy.exchange import NO_REPLY, Delivery
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.connection import Channel, McpConnection
from tripup.proxy.mcp.messages import decode, encode, is_request, is_response, wire_of
from tripup.proxy.mcp.request_handler import Answering
from tripup.proxy.mcp.servers import Servers
from tripup.proxy.session import Session
from tripup.sandbox.hooks.tripup_seams.shim import CLIENT, CLOSED, EXIT, SERVER, START
from tripup.store.recording.secrets import Secrets


@dataclass
class _Asked:
    request: Json
    reply: asyncio.Future[RawResponse]
    heard: list[bytes] = field(default_factory=list)

    def end(self, wire: RawResponse) -> None:
        if not self.reply.done():
            self.reply.set_result(wire)


async def serve_shim(
    duplex: Duplex, session: Session, secrets: Secrets, servers: Servers, undoing: Callable[[], Any]
) -> None:
    """`undoing` gives what the shim needs to take tripup out of the server's environment."""
    name, *command = os.fsdecode(bytes.fromhex((await anext(duplex.lines))[1:].decode())).split("\0")
    await _Pipes(duplex, McpConnection(session, secrets, servers.started_by(command, name)), undoing).serve()


class _Pipes(Channel):
    def __init__(self, duplex: Duplex, connection: McpConnection, undoing: Callable[[], Any]) -> None:
        self._duplex, self._connection, self._undoing = duplex, connection, undoing
        self._asked: dict[str, _Asked] = {}  # by id
        self._tasks: dict[asyncio.Task[None], str] = {}  # with the method that each answers
        self._is_started = self._is_over = False
        self._exit_code = b"1"

    async def serve(self) -> None:
        from_client: asyncio.Queue[bytes | None] = asyncio.Queue()
        tasks = {asyncio.create_task(self._take_turns(from_client))}
        try:
            async for line in self._duplex.lines:
                kind, content = line[:1], line[1:]
                if kind == SERVER:
                    await self._hear_server(content)
                elif kind == EXIT:
                    self._exit_code, _, why = content.partition(b" ")
                    if why:
                        self._connection.session.give_up(self._connection.secrets.hide(why.decode(errors="replace")))
                    self._give_up_asking()
                    tasks.add(asyncio.create_task(self._exit_when_idle()))
                elif kind == CLOSED:
                    from_client.put_nowait(None)
                elif is_response(message := decode(content)):  # out of turn, since a handshake may wait for it
                    await self._pass_on(content, message)
                else:
                    from_client.put_nowait(content)
        finally:
            self._give_up_asking()
            for task in (*tasks, *self._tasks):
                task.cancel()

    async def _take_turns(self, from_client: asyncio.Queue[bytes | None]) -> None:
        while (line := await from_client.get()) is not None:
            content = loads(line)
            # A batch is taken apart, so that no write in it escapes.
            for part in map(encode, content) if isinstance(content, list) and content else [line]:
                await self._hear_client(part, as_dict(content) if part is line else decode(part))
        for task, method in self._tasks.items():
            if method == "subscriptions/listen":
                task.cancel()
        await self._idle()
        await self._duplex.send(CLOSED if self._is_started else EXIT + b"0")

    async def _hear_client(self, line: bytes, message: Json) -> None:
        if not is_request(message):
            cancelled = self._asked.get(str(messages.params(message).get("requestId")))
            await self._pass_on(line, message)
            if cancelled and message.get("method") == "notifications/cancelled":
                cancelled.end(wire_of())  # no response is coming
            return
        task = self._connection.begin(message, Answering(self._connection, self, line, message).run())
        self._tasks[task] = message["method"]
        task.add_done_callback(self._tasks.pop)
        if message["method"] == "initialize":
            await asyncio.wait([task])

    async def _pass_on(self, line: bytes, message: Json) -> None:
        if self._connection.is_for_the_server(message):
            await self._duplex.send(SERVER + line)

    async def _hear_server(self, line: bytes) -> None:
        message = decode(line)
        if is_response(message):
            if asked := self._asked.get(str(message.get("id"))):
                asked.end(wire_of(*asked.heard, line))
                return
        elif message and (asked := self._cause_of(message)):
            asked.heard.append(line)
        if message.get("method") == messages.LIST_CHANGED:
            self._connection.server.is_listed = False
        await self.tell(line)

    def _cause_of(self, message: Json) -> _Asked | None:
        """The call with which a message is to be replayed. A pipe does not say, except of progress."""
        calls = [asked for asked in self._asked.values() if asked.request["method"] == "tools/call"]
        if message.get("method") == "notifications/progress":
            token = messages.params(message).get("progressToken")
            calls = [asked for asked in calls if messages.meta(asked.request).get("progressToken") == token]
        return calls[0] if calls and messages.SUBSCRIPTION_KEY not in messages.meta(message) else None

    def _give_up_asking(self) -> None:
        self._is_over = True
        for asked in self._asked.values():
            asked.end(NO_REPLY)

    async def _idle(self) -> None:
        while self._tasks:
            await asyncio.wait(list(self._tasks))

    async def _exit_when_idle(self) -> None:
        """Replies that the server gave before it died are still on their way."""
        if self._tasks:
            await asyncio.wait(list(self._tasks), timeout=1)
        await self._duplex.send(EXIT + self._exit_code)

    async def ask(self, line: bytes, aloud: bool) -> RawResponse:
        if self._is_over:
            return NO_REPLY
        if not self._is_started:
            self._is_started = True
            await self._duplex.send(START + dumps(self._undoing()).encode())
        if not is_request(request := decode(line)):
            await self._duplex.send(SERVER + line)
            return wire_of()
        asked = self._asked[id := str(request["id"])] = _Asked(request, asyncio.get_running_loop().create_future())
        try:
            await self._duplex.send(SERVER + line)
            return await asked.reply
        finally:
            self._asked.pop(id, None)

    async def tell(self, line: bytes) -> None:
        await self._duplex.send(CLIENT + line)

    async def deliver(self, delivery: Delivery, last: bytes | None) -> None:
        if not delivery.wire.status:
            await self._duplex.send(EXIT + self._exit_code)
        elif last:
            await self.tell(last)
