"""Answers one request from an MCP client. Tool calls go through the session; the rest is only recorded."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from tripup.core.calls import Call, Seam, Source
from tripup.core.neutral import RawResponse, ToolSpec
from tripup.core.values import canonical, idempotency_key_in
from tripup.protocols.loose_json import Json, as_dict, as_str, without
from tripup.proxy.exchange import Delivery, Exchange
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.codec import SESSION_GONE, McpCodec
from tripup.proxy.mcp.connection import ANSWER_KEY, Channel, McpConnection, digest_of_answer
from tripup.proxy.mcp.messages import decode, encode, is_request, params, response_in

_PLUMBING = ("initialize", "server/discover", "logging/", "prompts/", "completion/", "tasks/", "resources/")
_MOST_PAGES = 100


class Answering:
    def __init__(self, connection: McpConnection, channel: Channel, line: bytes, request: Json) -> None:
        self._connection, self._channel, self._line, self._request = connection, channel, line, request
        self._session, self._server = connection.session, connection.server
        self._method: str = request["method"]
        self._is_forwarded = False

    async def run(self) -> None:
        try:
            await self._sort()
        except Exception as error:  # a defect of ours must not be judged as the agent's
            self._session.give_up(f"tripup failed on the MCP request {self._method}: {error!r}")
            await self._deliver(Delivery(messages.wire_of(encode(messages.failure(messages.INTERNAL_ERROR, "tripup")))))

    async def _sort(self) -> None:
        connection, method = self._connection, self._method
        if method == "tools/call":
            await self._call_tool()
        elif method in ("tools/list", "resources/read") or not method.startswith(
            (*_PLUMBING, "ping", "subscriptions/")
        ):
            await self._serve(self._exchange(self._request, self._forward))
        elif connection.is_lost:
            await self._deliver(Delivery(SESSION_GONE))
        elif method == "subscriptions/listen":
            await self._listen()
        else:
            with self._session.clock.busy():
                if method != "ping":
                    wire = await self._aside(self._exchange(self._request, self._forward))
                elif connection.opened.is_set() or self._session.resolver.is_live:
                    wire = await self._forward(True)
                else:
                    wire = messages.wire_of(encode(messages.success({})))
                if not self._is_forwarded and "result" in response_in(wire):
                    connection.owe(self._request)
                await self._deliver(Delivery(wire))

    async def _forward(self, pass_on: bool) -> RawResponse:
        self._is_forwarded = True
        return await self._connection.forward(self._channel, self._line, aloud=True)

    def _exchange(self, request: Json, forward: Callable[[bool], Awaitable[RawResponse]]) -> Exchange:
        connection, server, method = self._connection, self._server, request["method"]
        asked = connection.secrets.hide_in(without(params(request), "_meta", "clientInfo", "requestState"))
        call = Call(0, Seam.MCP, f"{server.targets[0]} {method}", server.targets, origin=server.origin, arguments=asked)
        call.dialect, scope = connection.dialect, f"mcp:{method}"
        lines = method, server.identity, canonical([asked, messages.meta(request).get(messages.VERSION_KEY)])
        exchange = Exchange(call, scope, lines, McpCodec(connection.secrets, server, request), forward)
        if method == "tools/call":
            self._as_tool_call(exchange, as_str(asked.get("name")), without(asked, "name", "arguments"))
        elif method == "tools/list":
            call.seam, call.target, exchange.settled = Seam.LISTING, server.targets[0], True
        elif method != "resources/read" and method.startswith(_PLUMBING):
            exchange.settled = True
        else:
            call.write = self._session.policy.is_write(method == "resources/read", call.target, *call.aliases)
            exchange.scope = call.target  # which is how a write is looked up
        exchange.new_process = server.is_stdio
        exchange.stateful = server.targets[0] if server.has_missed_writes and not exchange.settled else ""
        return exchange

    def _as_tool_call(self, exchange: Exchange, name: str, rest: Json) -> None:
        call, server = exchange.call, self._server
        tool = server.tool(name)
        hints = as_dict(tool.get("annotations"))
        call.target = exchange.scope = f"tool:{name}"
        call.arguments = call.arguments.get("arguments") or {}
        call.spec = ToolSpec(name, as_str(tool.get("description")), as_dict(tool.get("inputSchema")))
        call.write = self._session.policy.is_write(hints.get("readOnlyHint") is True, call.target, *call.aliases)
        exchange.lines = call.target, server.identity, canonical(call.arguments), *([canonical(rest)] if rest else [])
        if call.write:
            exchange.idempotent = hints.get("idempotentHint") is True
            exchange.idempotency_key = idempotency_key_in(call.arguments)
            exchange.amend = self._amend
            if not (self._session.resolver.is_live or self._session.really_writes(call)):
                server.writes.append(call)

    def _amend(self, edit: Callable[[Any], Any]) -> bool:
        request = decode(self._line)
        if (arguments := edit(params(request).get("arguments"))) is not None:
            self._line = encode(request | {"params": params(request) | {"arguments": arguments}})
        return arguments is not None

    async def _aside(self, exchange: Exchange) -> RawResponse:
        session, call = self._session, exchange.call
        session.resolver.identify(exchange)
        # A client may give up on a slow probe. That too must be recorded, or a replay would take another path.
        wire = await asyncio.shield(session.resolve(exchange, True))
        if call.source is Source.MISS:
            session.give_up(f"{exchange.lines[0]} of {self._server.targets[0]} is not in the recording")
        exchange.codec.observe(call, wire)
        return wire

    async def _call_tool(self) -> None:
        request, asked = self._request, as_str(params(self._request).get("name"))
        name = self._server.real_name(asked)
        if name and name != asked:
            request = request | {"params": params(request) | {"name": name}}
            self._line = encode(request)
        async with self._connection.listing:
            if name and not (self._server.tool(name) or self._server.is_listed or self._connection.is_lost):
                with self._session.clock.busy():
                    await self._list_tools()
        await self._serve(self._exchange(request, self._forward), is_known=name is not None)

    async def _list_tools(self) -> None:
        """A client may call a tool that it has not listed, and only the list tells a read from a write."""
        connection, meta = self._connection, without(messages.meta(self._request), "progressToken")
        asked: Json = {"_meta": meta} if meta else {}
        for _ in range(_MOST_PAGES):
            request = {"jsonrpc": "2.0", "id": connection.new_id(), "method": "tools/list", "params": asked}

            async def forward(pass_on: bool, request: Json = request) -> RawResponse:
                return await connection.forward(self._channel, encode(request), aloud=False)

            listing = as_dict(response_in(await self._aside(self._exchange(request, forward))).get("result"))
            if listing.get("nextCursor") is None:
                self._server.is_listed = "tools" in listing
                return
            asked = asked | {"cursor": listing["nextCursor"]}

    async def _serve(self, exchange: Exchange, is_known: bool = True) -> None:
        session, call, codec = self._session, exchange.call, exchange.codec
        if self._connection.is_lost or not is_known:  # an earlier fault lasts
            unknown = codec.made_up(messages.unknown_tool(as_str(params(self._request).get("name"))), 404)
            wire = SESSION_GONE if self._connection.is_lost else unknown
            session.enter(call)
            session.functions.attribute(call)
            session.resolver.identify(exchange)
            codec.observe(call, wire)
            return await self._deliver(Delivery(wire))
        async with session.serving(exchange) as delivery:
            response = response_in(delivery.wire) if call.seam is Seam.LISTING else {}
            if (changed := self._server.as_changed(listing := as_dict(response.get("result")))) is not listing:
                delivery.wire = messages.with_last(delivery.wire, encode(response | {"result": changed}))
                call.result = codec.text(delivery.wire)
            if self._server.suffer(delivery.upset, call.target.removeprefix("tool:")):
                await self._announce_change()
            await self._deliver(delivery, call)
        return None

    async def _announce_change(self) -> None:
        if not messages.is_stateless(self._request):
            await self._channel.tell(encode(messages.notification(messages.LIST_CHANGED)))
        for id, channel in list(self._connection.listeners.items()):
            about = {messages.SUBSCRIPTION_KEY: id}
            await channel.tell(encode(messages.notification(messages.LIST_CHANGED, _meta=about)))

    async def _listen(self) -> None:
        """A stream with no end, and so neither recorded nor counted as work."""
        connection, id = self._connection, self._request["id"]
        wanted = as_dict(params(self._request).get("notifications"))
        if wanted.get("toolsListChanged"):
            connection.listeners[id] = self._channel
        try:
            if connection.opened.is_set() or self._session.resolver.is_live:
                await self._deliver(Delivery(await self._forward(True)))
                return
            content = {"notifications": wanted, "_meta": {messages.SUBSCRIPTION_KEY: id}}
            await self._channel.tell(encode(messages.notification(messages.ACKNOWLEDGED, **content)))
            await asyncio.Event().wait()
        finally:
            connection.listeners.pop(id, None)

    async def _deliver(self, delivery: Delivery, call: Call | None = None) -> None:
        wire = delivery.wire
        lines = messages.lines_of(wire) if wire.status < 400 or response_in(wire) else []
        last = lines.pop() if lines and "method" not in decode(lines[-1]) else None
        for line in () if self._is_forwarded else lines:
            if is_request(message := decode(line)):
                await self._ask_again(message, call)
            elif message and (fitted := messages.addressed(line, self._request)):
                await self._channel.tell(fitted)
            if message.get("method") == messages.LIST_CHANGED:
                self._server.is_listed = False
        await self._channel.deliver(delivery, last and messages.addressed(last, self._request))

    async def _ask_again(self, request: Json, call: Call | None) -> None:
        """The recorded result holds only if the client answers the server's question as it did then."""
        answer = await self._connection.ask_client(self._channel, without(request, ANSWER_KEY))
        if call and request.get(ANSWER_KEY, digest := digest_of_answer(answer)) != digest:
            call.source, call.note = Source.GUESS, f"the agent's answer to {request['method']} was never recorded"
            if as_dict(answer.get("result")).get("action") in ("decline", "cancel"):
                self._session.ledger.take_back(call)
