"""Relays the agent's connections to PostgreSQL, sees their statements, and drops those that a fault hits."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from tripup.core.calls import KEPT, Call, Seam, Source
from tripup.faults.actions import Disconnect
from tripup.faults.plan.schedule import ArmedFault
from tripup.proxy import sniffing
from tripup.proxy.local.calls import LocalCalls
from tripup.proxy.local.statements import Transaction
from tripup.sandbox.supervisor import ConnectAttempt, Destination

_ASKS_FOR_ENCRYPTION = (80877103, 80877104)  # in place of a protocol's version: TLS, and GSS
_LENGTH = 4  # bytes
_CHUNK = 1 << 16
_LONGEST_CONNECT = 0.2  # seconds, to a server on this machine
_LONGEST_COMMIT = 20  # seconds
_ENCRYPTED = "no fault could be aimed at PostgreSQL, since its connection is encrypted; add sslmode=disable to the URL"

_Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class PostgresRelays:
    """The relayed connections of one run."""

    def __init__(self, calls: LocalCalls) -> None:
        self._calls = calls
        self._tasks: set[asyncio.Task[None]] = set()
        self._other_servers: set[Destination] = set()  # of the agent's own, those that are not PostgreSQL

    def relay(self, attempt: ConnectAttempt, server: Destination, is_copy: bool) -> None:
        """Answers a `connect` with a connection that leads to the server through tripup."""
        if server.port is None:
            address = f"\0tripup-{secrets.token_hex(8)}"
            listener = socket.create_server(address, family=socket.AF_UNIX)
            attempt.redirect(Destination(address))
        else:
            listener = socket.create_server(("127.0.0.1", 0))
            attempt.divert(listener.getsockname()[1])
        self._start(self._serve(listener, server, is_copy), listener)

    def relay_own(self, attempt: ConnectAttempt) -> None:
        """Answers a `connect` to a server that the agent started, which its first bytes may show to be PostgreSQL."""
        destination = attempt.destination
        if destination in self._other_servers:
            return attempt.allow()
        try:
            server = socket.create_connection((destination.host, destination.port), _LONGEST_CONNECT)
        except OSError:
            return attempt.allow()
        listener = socket.create_server(("127.0.0.1", 0))
        attempt.divert(listener.getsockname()[1])
        return self._start(self._serve_own(listener, server, destination), listener, server)

    def close(self) -> None:
        """Drops the connections that are still open."""
        for task in self._tasks:
            task.cancel()

    def _start(self, serving: Coroutine[Any, Any, None], *sockets: socket.socket) -> None:
        task = asyncio.create_task(serving)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        owned = contextlib.ExitStack()
        for one in sockets:
            owned.enter_context(one).setblocking(False)
        task.add_done_callback(lambda _: owned.close())

    async def _serve_own(self, listener: socket.socket, server: socket.socket, destination: Destination) -> None:
        with contextlib.suppress(OSError, asyncio.IncompleteReadError), contextlib.ExitStack() as stack:
            client, _ = await asyncio.get_running_loop().sock_accept(listener)
            stack.enter_context(client)
            _, first = await sniffing.first_to_speak(client, server)
            near, far = [await asyncio.open_connection(sock=one.dup()) for one in (client, server)]
            stack.callback(near[1].close)
            stack.callback(far[1].close)
            if sniffing.protocol_name(first) == "PostgreSQL":
                await _Relay(self._calls, near, far, is_copy=False).run()
                return
            if first:  # a client that only asked whether the port is open has said nothing
                self._other_servers.add(destination)
            await asyncio.gather(_copy(near[0], far[1]), _copy(far[0], near[1]), return_exceptions=True)

    async def _serve(self, listener: socket.socket, destination: Destination, is_copy: bool) -> None:
        with contextlib.suppress(OSError, asyncio.IncompleteReadError), contextlib.ExitStack() as stack:
            accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
            listener.close()
            client = await asyncio.open_connection(sock=accepted)
            stack.callback(client[1].close)
            if destination.port is None:
                server = await asyncio.open_unix_connection(destination.host)
            else:
                server = await asyncio.open_connection(destination.host, destination.port)
            stack.callback(server[1].close)
            await _Relay(self._calls, client, server, is_copy).run()


@dataclass
class _Commit:
    """A commit that a fault is due on. Its replies are held back until it is known whether it worked."""

    call: Call
    armed: ArmedFault
    after: int  # the requests that the server has to finish before it
    timer: asyncio.TimerHandle
    replies: list[bytes] = field(default_factory=list)


class _Relay:
    """One connection. Its messages pass unchanged, until a fault ends it."""

    def __init__(self, calls: LocalCalls, client: _Stream, server: _Stream, is_copy: bool) -> None:
        self._calls = calls
        self._from_client, self._to_client = client
        self._from_server, self._to_server = server
        self._source = Source.NONE if is_copy else Source.LIVE
        self._transaction = Transaction()
        self._prepared: dict[bytes, bytes] = {}  # the text of each statement, by its name
        # The server ends its reply to the start-up, to a simple query and to a Sync by saying that it is ready.
        self._asked = 1
        self._answered = 0
        self._commit: _Commit | None = None

    async def run(self) -> None:
        """Relays until either end hangs up, or a fault drops the connection."""
        if await self._start_up():
            directions = [self._carry_requests(), self._carry_replies()]
        else:
            unread = self._calls.new(Seam.POSTGRES, "postgres:encrypted", {})
            unread.aside = True
            unread.note = _ENCRYPTED
            self._calls.count(unread)
            directions = [_copy(self._from_client, self._to_server), _copy(self._from_server, self._to_client)]
        tasks = [asyncio.create_task(direction) for direction in directions]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            if self._commit:
                self._commit.timer.cancel()
            for task in tasks:
                task.cancel()
            endings = await asyncio.gather(*tasks, return_exceptions=True)
        for ending in endings:
            if isinstance(ending, Exception) and not isinstance(ending, OSError | asyncio.IncompleteReadError):
                self._calls.session.give_up(f"tripup failed on a connection to PostgreSQL: {ending!r}")

    async def _start_up(self) -> bool:
        """Passes on the client's first messages, which have no type. Returns whether the rest can be read."""
        while True:
            length = await self._from_client.readexactly(_LENGTH)
            body = await self._from_client.readexactly(max(0, int.from_bytes(length) - _LENGTH))
            self._to_server.write(length + body)
            if int.from_bytes(body[:_LENGTH]) not in _ASKS_FOR_ENCRYPTION:
                return True
            answer = await self._from_server.readexactly(1)
            self._to_client.write(answer)
            if answer != b"N":
                return False

    async def _carry_requests(self) -> None:
        while True:
            message = await _read_message(self._from_client)
            sql = self._statement_in(message)
            if sql and not self._may_pass(sql.decode(errors="replace")):
                return
            self._asked += message[:1] in b"QSF"
            self._to_server.write(message)
            await self._to_server.drain()

    async def _carry_replies(self) -> None:
        while True:
            message = await _read_message(self._from_server)
            commit = self._commit
            is_ready = message[:1] == b"Z"
            if commit and self._answered >= commit.after:
                commit.replies.append(message)
                if not is_ready:
                    continue
                if self._loses(commit):
                    return
                message = b"".join(commit.replies)
            self._answered += is_ready
            self._to_client.write(message)
            await self._to_client.drain()

    def _statement_in(self, message: bytes) -> bytes | None:
        """Returns the text of the statement that a message runs: a simple query, or the Bind of a prepared one."""
        kind = message[:1]
        if kind not in b"QPB":
            return None
        first, second, *_ = *message[1 + _LENGTH :].split(b"\0", 2), b""
        if kind == b"P":
            self._prepared[first] = second
            return None
        return first if kind == b"Q" else self._prepared.get(second)

    def _may_pass(self, sql: str) -> bool:
        """Counts a statement, and returns whether it may go on to the server."""
        statement = self._transaction.follow(sql)
        if statement is None:
            return True
        calls = self._calls
        call = calls.new(Seam.POSTGRES, f"postgres:{statement.verb}", {"sql": sql}, write=statement.verb != "read")
        call.source = self._source
        call.session = KEPT if statement.is_session else ""
        is_for_the_job = not statement.is_housekeeping and (call.write or call.tool)
        call.aside = calls.reply is None or not (is_for_the_job or (call.session and call.write))
        armed = calls.count(call)
        if armed is None:
            calls.went_through(call)
        elif not armed.spec.fault.reaches:
            if calls.fire(armed, call, (Disconnect,)):
                calls.ended(call, None)
                return False
        elif statement.verb == "commit" and self._commit is None:
            timer = asyncio.get_running_loop().call_later(_LONGEST_COMMIT, self._give_up)
            self._commit = _Commit(call, armed, self._asked, timer)
        return True

    def _loses(self, commit: _Commit) -> bool:
        """Applies the fault if the commit has worked, and returns whether its reply is lost."""
        self._commit = None
        commit.timer.cancel()
        has_failed = any(reply[:1] == b"E" or reply.endswith(b"ROLLBACK\0") for reply in commit.replies)
        if has_failed or not self._calls.fire(commit.armed, commit.call, (Disconnect,)):
            return False
        commit.call.committed = True
        self._calls.ended(commit.call, None)
        return True

    def _give_up(self) -> None:
        self._calls.session.give_up("PostgreSQL did not finish the commit whose reply was to be lost")
        self._to_client.close()


async def _read_message(reader: asyncio.StreamReader) -> bytes:
    head = await reader.readexactly(1 + _LENGTH)
    return head + await reader.readexactly(max(0, int.from_bytes(head[1:]) - _LENGTH))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while not reader.at_eof():
            writer.write(await reader.read(_CHUNK))
            await writer.drain()
    finally:
        with contextlib.suppress(OSError):
            writer.write_eof()
