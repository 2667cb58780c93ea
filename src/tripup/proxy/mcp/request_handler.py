"""Answers one request from an MCP client. Tool calls go through the session; the rest is only recorded."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from tripup.core.calls import Call, Seam, Source
from tripup.core.naming import sounds_like_read
from tripup.core.neutral import RawResponse, ToolSpec
from tripup.core.values import canonical, idempotency_key_in
from tripup.faults.mcp_actions import SendAhead
from tripup.protocols.loose_json import Json, as_dict, as_str, padded_object, without
from tripup.proxy.exchange import Delivery, Exchange, Forward, cannot_amend
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.codec import SESSION_GONE, McpCodec
from tripup.proxy.mcp.connection import ANSWER_KEY, Channel, McpConnection, digest_of_answer
from tripup.proxy.mcp.messages import decode, encode, is_request, params, reply_of, response_in
from tripup.proxy.mcp.methods import HANDSHAKES, HOUSEKEEPING, TASK_POLLS
from tripup.proxy.replayer import Replayer

_MOST_PAGES = 100  # of a list of tools


class RequestHandler:
    """Answers one request, on either transport."""

    def __init__(self, connection: McpConnection, channel: Channel, line: bytes, request: Json) -> None:
        """`line` is the request as the client sent it."""
        self._connection = connection
        self._channel = channel
        self._line = line
        self._request = request
        self._session = connection.session
        self._server = connection.server
        self._method: str = request["method"]
        self._is_forwarded = False
        self._least_size = 0  # bytes of the response's line

    async def run(self) -> None:
        """Sends the client its reply, or an internal error if tripup itself fails."""
        try:
            await self._dispatch()
        except Exception as error:  # a defect of ours must not be judged as the agent's
            self._session.give_up(f"tripup failed on the MCP request {self._method}: {error!r}")
            await self._deliver(Delivery(reply_of(encode(messages.failure(messages.INTERNAL_ERROR, "tripup")))))

    async def _dispatch(self) -> None:
        if self._method == "tools/call":
            await self._call_tool()
        elif self._method in TASK_POLLS:
            await self._serve(self._poll_exchange())
        elif self._method not in HOUSEKEEPING:
            await self._serve(self._exchange(self._request, self._forward))
        elif self._connection.is_lost:
            await self._deliver(Delivery(SESSION_GONE))
        elif self._method == "subscriptions/listen":
            await self._listen()
        else:
            with self._session.clock.busy():
                await self._serve_housekeeping()

    @property
    def _reaches_server(self) -> bool:
        return self._connection.opened.is_set() or self._session.resolver.is_live

    async def _serve_housekeeping(self) -> None:
        refusal = self._server.refusal_at(self._session.clock.now())
        if refusal and self._method in HANDSHAKES:
            await self._refuse(self._handshake(), refusal)
        elif refusal:
            await self._deliver(Delivery(refusal))
        elif self._method in HANDSHAKES:
            await self._serve_handshake()
        else:
            await self._send_true_reply(await self._housekeeping_reply())

    async def _serve_handshake(self) -> None:
        # A fault may know the server by the name in its reply.
        reply = None if self._server.own_name else await self._housekeeping_reply()
        failure = await self._session.fault_on_set_up(self._handshake())
        if failure:
            await self._deliver(failure)
        else:
            await self._send_true_reply(reply or await self._housekeeping_reply())

    async def _housekeeping_reply(self) -> RawResponse:
        if self._method != "ping":
            return await self._resolve_unentered(self._exchange(self._request, self._forward))
        if self._reaches_server:
            return await self._forward(may_stream=True)
        return reply_of(encode(messages.success({})))

    async def _send_true_reply(self, reply: RawResponse) -> None:
        if not self._is_forwarded and "result" in response_in(reply):
            self._connection.defer(self._request)
        await self._deliver(Delivery(reply))

    def _handshake(self) -> Exchange:
        """Returns the request as a call that a fault can hit."""
        exchange = self._exchange(self._request, self._forward)
        exchange.call = self._new_call(Seam.HANDSHAKE, self._server.targets[0], {"method": self._method})
        self._channel.note_call(exchange.call)
        self._session.resolver.identify(exchange)
        return exchange

    async def _forward(self, may_stream: bool) -> RawResponse:
        self._is_forwarded = True
        return await self._connection.forward(self._channel, self._line, for_client=True)

    async def _forward_own(self, request: Json, may_stream: bool) -> RawResponse:
        """Forwards a request of tripup's own, of which the client knows nothing."""
        return await self._connection.forward(self._channel, encode(request), for_client=False)

    def _parameters(self, request: Json) -> Json:
        """Returns the parameters that identify a request, with their secrets hidden."""
        parameters: Json = self._connection.secrets.hide_arguments(
            without(params(request), "_meta", "clientInfo", "requestState")
        )
        return parameters

    def _new_call(self, seam: Seam, target: str, arguments: Any) -> Call:
        server = self._server
        dialect = self._connection.dialect
        return Call(0, seam, target, server.targets, origin=server.origin, dialect=dialect, arguments=arguments)

    def _stateful_service(self) -> str:
        return self._server.targets[0] if self._server.has_missed_writes else ""

    def _exchange(self, request: Json, forward: Forward) -> Exchange:
        """Returns the exchange of any request but a tool call."""
        server = self._server
        method = request["method"]
        parameters = self._parameters(request)
        is_listing = method == "tools/list"
        is_settled = is_listing or method in HOUSEKEEPING or method in TASK_POLLS
        if is_listing:
            call = self._new_call(Seam.LISTING, server.targets[0], parameters)
        else:
            call = self._new_call(Seam.MCP, f"{server.targets[0]} {method}", parameters)
        scope = f"mcp:{method}"
        stateful = ""
        if not is_settled:
            call.write = self._session.policy.is_write(method == "resources/read", call.target, *call.aliases)
            scope = call.target  # which is how a write is looked up
            stateful = self._stateful_service()
        revision = messages.meta(request).get(messages.VERSION_KEY)
        return Exchange(
            call,
            scope,
            lines=(method, server.identity, canonical([parameters, revision])),
            codec=McpCodec(self._connection.secrets, server, request),
            forward=forward,
            stateful=stateful,
            new_process=server.is_stdio,
            settled=is_settled,
            idempotent=method in ("tasks/update", "tasks/cancel"),  # a question is answered once, and a task ends once
        )

    def _poll_exchange(self) -> Exchange:
        """Returns the exchange of a request for a task's state or result. A fault on the task's tool can hit it."""
        exchange = self._exchange(self._request, self._forward)
        task = self._server.task(as_str(params(self._request).get("taskId")))
        exchange.lines += task.progress
        if task.progress and self._lacks_recording(exchange):  # the real task never got this run's answers
            exchange.settled = False
            exchange.stateful = self._server.targets[0]
        if task.tool:
            exchange.call.aliases += (f"tool:{task.tool}",)
            exchange.call.output_schema = as_dict(self._server.tool(task.tool).get("outputSchema")) or None
        return exchange

    def _lacks_recording(self, exchange: Exchange) -> bool:
        resolver = self._session.resolver
        resolver.identify(exchange)
        return isinstance(resolver, Replayer) and not resolver.matching(exchange)

    def _tool_exchange(self, request: Json) -> Exchange:
        session = self._session
        server = self._server
        parameters = self._parameters(request)
        name = as_str(parameters.get("name"))
        tool = server.tool(name)
        hints = as_dict(tool.get("annotations"))
        call = self._new_call(Seam.MCP, f"tool:{name}", parameters.get("arguments") or {})
        call.grant = self._channel.grant
        call.spec = ToolSpec(name, as_str(tool.get("description")), as_dict(tool.get("inputSchema")))
        call.output_schema = as_dict(tool.get("outputSchema")) or None
        call.write = session.policy.is_write(hints.get("readOnlyHint") is True, call.target, *call.aliases)
        is_declared = "readOnlyHint" in hints or session.policy.declares_write(call.target, *call.aliases)
        call.likely_read = call.write and not is_declared and sounds_like_read(name)
        if call.write and not (session.resolver.is_live or session.replies.really_writes(call)):
            server.note_contained_write(call)

        lines = [call.target, server.identity, canonical(call.arguments)]
        other_parameters = without(parameters, "name", "arguments")
        if other_parameters:
            lines.append(canonical(other_parameters))
        return Exchange(
            call,
            scope=call.target,
            lines=tuple(lines),
            codec=McpCodec(self._connection.secrets, server, request),
            forward=self._forward,
            idempotency_key=idempotency_key_in(call.arguments) if call.write else "",
            idempotent=call.write and hints.get("idempotentHint") is True,
            stateful=self._stateful_service(),
            new_process=server.is_stdio,
            amend=self._amend if call.write else cannot_amend,
        )

    def _amend(self, edit: Callable[[Any], Any]) -> bool:
        request = decode(self._line)
        arguments = edit(params(request).get("arguments"))
        if arguments is None:
            return False
        self._line = encode(request | {"params": params(request) | {"arguments": arguments}})
        return True

    async def _resolve_unentered(self, exchange: Exchange) -> RawResponse:
        """Records or replays a request without entering it in the history."""
        session = self._session
        session.resolver.identify(exchange)
        # A client may give up on a slow probe. That too must be recorded, or a replay would take another path.
        reply = await asyncio.shield(session.replies.resolve(exchange, fault_free=True))
        if exchange.call.source is Source.MISS:
            session.give_up(f"{exchange.lines[0]} of {self._server.targets[0]} is not in the recording")
        exchange.codec.observe(exchange.call, reply)
        return reply

    async def _call_tool(self) -> None:
        request = self._request
        requested_name = as_str(params(request).get("name"))
        name = self._server.real_name(requested_name)
        if name and name != requested_name:
            request = request | {"params": params(request) | {"name": name}}
            self._line = encode(request)
        async with self._connection.listing:
            if name and not (self._server.tool(name) or self._server.is_listed or self._connection.is_lost):
                with self._session.clock.busy():
                    await self._list_tools()
        exchange = self._tool_exchange(request)
        if name is None and not self._connection.is_lost:  # an earlier fault took the tool away
            await self._refuse(exchange, exchange.codec.made_up(messages.unknown_tool(requested_name), 404))
        else:
            await self._serve(exchange)

    async def _list_tools(self) -> None:
        """Asks for the list of tools. A client may call one unlisted, and only the list tells a read from a write."""
        meta = without(messages.meta(self._request), "progressToken")
        parameters: Json = {"_meta": meta} if meta else {}
        for _ in range(_MOST_PAGES):
            request = {"jsonrpc": "2.0", "id": self._connection.new_id(), "method": "tools/list", "params": parameters}
            reply = await self._resolve_unentered(self._exchange(request, partial(self._forward_own, request)))
            listing = as_dict(response_in(reply).get("result"))
            if listing.get("nextCursor") is None:
                if "tools" in listing:
                    self._server.note_whole_list()
                else:
                    self._server.note_list_changed()
                return
            parameters = parameters | {"cursor": listing["nextCursor"]}

    async def _refuse(self, exchange: Exchange, reply: RawResponse) -> None:
        """Enters a call that an earlier fault still blocks. No new fault counts it."""
        self._session.enter(exchange.call)
        self._session.functions.attribute(exchange.call)
        self._session.resolver.identify(exchange)
        exchange.codec.observe(exchange.call, reply)
        await self._deliver(Delivery(reply))

    async def _serve(self, exchange: Exchange) -> None:
        refusal = self._server.refusal_at(self._session.clock.now())
        if refusal or self._connection.is_lost:
            await self._refuse(exchange, refusal or SESSION_GONE)
            return
        call = exchange.call
        self._channel.note_call(call)
        async with self._session.serving(exchange) as delivery:
            if call.seam is Seam.LISTING:
                self._show_changed_tools(exchange, delivery)
            if self._server.apply_fault(delivery.protocol_fault, call.target.removeprefix("tool:")):
                await self._announce_change()
            codec = exchange.codec
            assert isinstance(codec, McpCodec)
            if codec.outage:
                self._server.go_away(delivery.response, until=self._session.clock.now() + codec.outage.seconds)
            if codec.sent_ahead:
                await self._send_ahead(codec.sent_ahead)
            self._least_size = codec.least_size
            await self._deliver(delivery, call)

    async def _send_ahead(self, output: SendAhead) -> None:
        if output.channel == "notification":
            log = messages.notification("notifications/message", level="info", data=output.text)
            await self._channel.send_to_client(encode(log))
        else:
            await self._channel.print_lines(output.text.encode().splitlines(), is_error=output.channel == "stderr")

    def _show_changed_tools(self, exchange: Exchange, delivery: Delivery) -> None:
        """Edits a list of tools, where a fault has renamed one or taken it away."""
        response = response_in(delivery.response)
        listing = as_dict(response.get("result"))
        changed = self._server.as_changed(listing)
        if changed is not listing:
            delivery.response = messages.with_last(delivery.response, encode(response | {"result": changed}))
            exchange.call.result = exchange.codec.text(delivery.response)

    async def _announce_change(self) -> None:
        if not messages.is_stateless(self._request):
            await self._channel.send_to_client(encode(messages.notification(messages.LIST_CHANGED)))
        for subscription, channel in list(self._connection.listeners.items()):
            meta = {messages.SUBSCRIPTION_KEY: subscription}
            await channel.send_to_client(encode(messages.notification(messages.LIST_CHANGED, _meta=meta)))

    async def _listen(self) -> None:
        """Serves a subscription. It has no end, and so is neither recorded nor counted as work."""
        subscription = self._request["id"]
        wanted = as_dict(params(self._request).get("notifications"))
        if wanted.get("toolsListChanged"):
            self._connection.listeners[subscription] = self._channel
        try:
            if self._reaches_server:
                await self._deliver(Delivery(await self._forward(may_stream=True)))
                return
            content = {"notifications": wanted, "_meta": {messages.SUBSCRIPTION_KEY: subscription}}
            await self._channel.send_to_client(encode(messages.notification(messages.ACKNOWLEDGED, **content)))
            await asyncio.Event().wait()
        finally:
            self._connection.listeners.pop(subscription, None)

    async def _deliver(self, delivery: Delivery, call: Call | None = None) -> None:
        reply = delivery.response
        lines = []
        if reply.status < 400 or response_in(reply):
            lines = messages.lines_of(reply)
        last = None
        if lines and "method" not in decode(lines[-1]):
            last = lines.pop()
        if not self._is_forwarded:  # otherwise the client got these as they came
            for line in lines:
                await self._replay_line(line, call)
        if last:
            last = messages.addressed(last, self._request)
        if last and self._least_size:
            last = padded_object(last, self._least_size)
        await self._channel.deliver(delivery, last)

    async def _replay_line(self, line: bytes, call: Call | None) -> None:
        """Gives the client a request or a notification that the server had sent ahead of its response."""
        message = decode(line)
        if is_request(message):
            await self._ask_again(message, call)
        elif message:
            fitted = messages.addressed(line, self._request)
            if fitted:
                await self._channel.send_to_client(fitted)
        if message.get("method") == messages.LIST_CHANGED:
            self._server.note_list_changed()

    async def _ask_again(self, request: Json, call: Call | None) -> None:
        """Puts the server's recorded question to the client. The recorded result holds only for the same answer."""
        answer = await self._connection.ask_client(self._channel, without(request, ANSWER_KEY))
        digest = digest_of_answer(answer)
        if call and request.get(ANSWER_KEY, digest) != digest:
            call.source = Source.GUESS
            call.note = f"the agent's answer to {request['method']} was never recorded"
            if as_dict(answer.get("result")).get("action") in ("decline", "cancel"):
                self._session.ledger.take_back(call)
