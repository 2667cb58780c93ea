"""The run's end of a stdio server's shim."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass, field

from tripup.core.neutral import RawResponse
from tripup.protocols.loose_json import Json, as_dict, dumps, loads
from tripup.proxy.duplex import Duplex
from tripup.proxy.exchange import NO_REPLY, Delivery
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.connection import Channel, McpConnection
from tripup.proxy.mcp.messages import decode, encode, is_request, is_response, reply_of
from tripup.proxy.mcp.request_handler import RequestHandler
from tripup.proxy.mcp.servers import Servers
from tripup.proxy.seam import OriginalEnvironment, SeamContext
from tripup.sandbox.hooks.tripup_seams.shim import CLIENT, CLOSED, EXIT, LOG, SERVER, START


@dataclass
class _PendingRequest:
    """A request that the real server has not answered yet."""

    request: Json
    reply: asyncio.Future[RawResponse]
    earlier_lines: list[bytes] = field(default_factory=list)  # what the server sent ahead of its response

    def end(self, reply: RawResponse) -> None:
        if not self.reply.done():
            self.reply.set_result(reply)


async def serve_shim(duplex: Duplex, context: SeamContext, servers: Servers) -> None:
    """Serves one shim until it hangs up. Its first line holds the server's name and command."""
    first_line = await anext(duplex.lines)
    name, *command = os.fsdecode(bytes.fromhex(first_line[1:].decode())).split("\0")
    context.secrets.notice_command(command)
    connection = McpConnection(context.session, context.secrets, servers.started_by(command, name))
    await _Pipes(duplex, connection, context.original_environment).serve()


class _Pipes(Channel):
    """The pipes of a client and its server, which the shim carries as lines that each begin with their kind."""

    def __init__(
        self, duplex: Duplex, connection: McpConnection, original_environment: Callable[[], OriginalEnvironment]
    ) -> None:
        self._duplex = duplex
        self._connection = connection
        self._original_environment = original_environment
        self._pending: dict[str, _PendingRequest] = {}  # by id
        self._tasks: dict[asyncio.Task[None], str] = {}  # with the method that each answers
        self._is_started = False  # the real server has been started
        self._is_over = False
        self._exit_code = b"1"

    async def serve(self) -> None:
        from_client: asyncio.Queue[bytes | None] = asyncio.Queue()
        tasks = {asyncio.create_task(self._serve_client(from_client))}
        try:
            async for line in self._duplex.lines:
                kind = line[:1]
                content = line[1:]
                if kind == SERVER:
                    await self._take_server_line(content)
                elif kind == EXIT:
                    self._exit_code, _, why = content.partition(b" ")
                    if why:
                        self._connection.session.give_up(self._connection.secrets.hide(why.decode(errors="replace")))
                    self._fail_pending()
                    tasks.add(asyncio.create_task(self._exit_when_idle()))
                elif kind == CLOSED:
                    from_client.put_nowait(None)
                else:
                    message = decode(content)
                    if is_response(message):  # out of turn, since a handshake may wait for it
                        await self._notify_server(content, message)
                    else:
                        from_client.put_nowait(content)
        finally:
            self._fail_pending()
            for task in (*tasks, *self._tasks):
                task.cancel()

    async def _serve_client(self, from_client: asyncio.Queue[bytes | None]) -> None:
        """Takes the client's lines in order, until None says that it has closed its pipe."""
        while (line := await from_client.get()) is not None:
            content = loads(line)
            if isinstance(content, list) and content:  # a batch is taken apart, so that no write in it escapes
                for part in map(encode, content):
                    await self._take_client_line(part, decode(part))
            else:
                await self._take_client_line(line, as_dict(content))
        for task, method in self._tasks.items():
            if method == "subscriptions/listen":
                task.cancel()
        await self._idle()
        await self._duplex.send(CLOSED if self._is_started else EXIT + b"0")

    async def _take_client_line(self, line: bytes, message: Json) -> None:
        if not is_request(message):
            cancelled = self._pending.get(str(messages.params(message).get("requestId")))
            await self._notify_server(line, message)
            if cancelled and message.get("method") == "notifications/cancelled":
                cancelled.end(reply_of())  # no response is coming
            return
        task = self._connection.begin(message, RequestHandler(self._connection, self, line, message).run())
        self._tasks[task] = message["method"]
        task.add_done_callback(self._tasks.pop)
        if message["method"] == "initialize":
            await asyncio.wait([task])

    async def _notify_server(self, line: bytes, message: Json) -> None:
        """Passes on a client's response or notification, if the real server is to get it."""
        if self._connection.take_from_client(message):
            await self._duplex.send(SERVER + line)

    async def _take_server_line(self, line: bytes) -> None:
        message = decode(line)
        if is_response(message):
            pending = self._pending.get(str(message.get("id")))
            if pending:
                pending.end(reply_of(*pending.earlier_lines, line))
                return
        elif message:
            pending = self._cause_of(message)
            if pending:
                pending.earlier_lines.append(line)
        if message.get("method") == messages.LIST_CHANGED:
            self._connection.server.note_list_changed()
        await self.send_to_client(line)

    def _cause_of(self, message: Json) -> _PendingRequest | None:
        """Returns the call with which a message is to be replayed. A pipe does not say, except of progress."""
        calls = [pending for pending in self._pending.values() if pending.request["method"] == "tools/call"]
        if message.get("method") == "notifications/progress":
            token = messages.params(message).get("progressToken")
            calls = [pending for pending in calls if messages.meta(pending.request).get("progressToken") == token]
        if not calls or messages.SUBSCRIPTION_KEY in messages.meta(message):
            return None
        return calls[0]

    def _fail_pending(self) -> None:
        self._is_over = True
        for pending in self._pending.values():
            pending.end(NO_REPLY)

    async def _idle(self) -> None:
        while self._tasks:
            await asyncio.wait(list(self._tasks))

    async def _exit_when_idle(self) -> None:
        """Reports the server's exit, after the replies that it gave before it died."""
        if self._tasks:
            await asyncio.wait(list(self._tasks), timeout=1)
        await self._duplex.send(EXIT + self._exit_code)

    async def ask_server(self, line: bytes, for_client: bool) -> RawResponse:
        if self._is_over:
            return NO_REPLY
        if not self._is_started:
            self._is_started = True
            await self._duplex.send(START + dumps(list(self._original_environment())).encode())
        request = decode(line)
        if not is_request(request):
            await self._duplex.send(SERVER + line)
            return reply_of()
        request_id = str(request["id"])
        pending = _PendingRequest(request, asyncio.get_running_loop().create_future())
        self._pending[request_id] = pending
        try:
            await self._duplex.send(SERVER + line)
            return await pending.reply
        finally:
            self._pending.pop(request_id, None)

    async def send_to_client(self, line: bytes) -> None:
        await self._duplex.send(CLIENT + line)

    async def print_lines(self, lines: list[bytes], is_error: bool) -> None:
        kind = LOG if is_error else CLIENT
        await self._duplex.send(b"\n".join(kind + line for line in lines))

    async def deliver(self, delivery: Delivery, last: bytes | None) -> None:
        if not delivery.response.status:
            await self._duplex.send(EXIT + self._exit_code)
        elif last:
            await self.send_to_client(last)
