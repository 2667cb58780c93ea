"""Traffic that is no part of the agent's job, and so is never stored. Of it, a fault can hit only a refresh."""

import asyncio

import aiohttp
from aiohttp import web

from tripup.core.calls import Call, Seam
from tripup.core.neutral import RawResponse
from tripup.core.values import json_or_text
from tripup.faults.base import EXPIRY
from tripup.protocols import http_responses
from tripup.proxy.classify import is_housekeeping, is_telemetry, is_token_exchange
from tripup.proxy.exchange import NO_REPLY, Delivery, Exchange
from tripup.proxy.http_codec import HttpCodec
from tripup.proxy.oauth.sign_ins import PLACEHOLDER
from tripup.proxy.provider_apis import is_realtime_model
from tripup.proxy.relay import Relay, comma_separated
from tripup.proxy.resolvers import Recorder, is_real_job
from tripup.proxy.seam import AgentRequest, SeamHandler
from tripup.proxy.session import Session

_PLACEHOLDER_GRANT = {"access_token": PLACEHOLDER, "token": PLACEHOLDER, "token_type": "Bearer", "expires_in": 3600}
_WebSocket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


class PassthroughSeam(SeamHandler):
    """Serves token exchanges, telemetry, and what a framework fetches for itself."""

    def claims(self, request: AgentRequest) -> bool:
        method = request.relay.method
        path = request.relay.bare_path
        if request.refresh:
            return True
        if self.session.policy.declares_write(f"http:{method} {path}"):
            return False
        return (
            is_token_exchange(method, path, request.body)
            or is_telemetry(method, path, request.body)
            or is_housekeeping(method, path)
        )

    async def answer(self, request: AgentRequest) -> web.StreamResponse:
        relay = request.relay
        with self.session.clock.busy():
            if request.refresh:
                exchange = self._refresh_exchange(relay)
                self.session.note_request(exchange.call, relay.request)
                failure = await self.session.fault_on_set_up(exchange)
                if failure:
                    return await relay.send(failure, self.session.clock)
            if request.refresh or is_token_exchange(relay.method, relay.bare_path, request.body):
                response = await self._exchange_token(request)
            elif is_telemetry(relay.method, relay.bare_path, request.body):
                response = await self._send_telemetry(relay)
            else:
                response = await self._forward_unless_offline(relay)
            return await relay.send(Delivery(response), self.session.clock)

    def _refresh_exchange(self, relay: Relay) -> Exchange:
        """Returns a refresh as a call, with nothing of its body or its query."""
        target = f"http:POST {self.secrets.hide(relay.bare_path)}"
        call = Call(0, Seam.REFRESH, target, key=target, origin=relay.origin)
        return Exchange(call, target, (), HttpCodec(self.secrets), relay.forward)

    async def _exchange_token(self, request: AgentRequest) -> RawResponse:
        """Returns the real token, or a placeholder if a run that is not live cannot get one."""
        self.secrets.notice_tokens(request.body)
        response = await self._ask_for_token(request)
        if not response.status and not self.session.resolver.is_live:
            response = http_responses.json_response(_PLACEHOLDER_GRANT)
        self.secrets.notice_tokens(json_or_text(response.body.decode(errors="replace")))
        is_to_expire = any(fault.family == EXPIRY and not fault.fired for fault in self.session.schedule.records)
        return self.session.tokens.note_grant(request.body, response, shorten=is_to_expire)

    async def _ask_for_token(self, request: AgentRequest) -> RawResponse:
        relay = request.relay
        resolver = self.session.resolver
        refresh = request.refresh
        if not refresh or is_real_job(resolver) or relay.origin in self.session.doubles:
            return await self._forward_unless_offline(relay)
        return await relay.upstream.sign_ins.refresh(refresh, self.secrets, resolver.is_live, resolver.is_offline)

    async def _send_telemetry(self, relay: Relay) -> RawResponse:
        if self.session.resolver.is_live:
            return await relay.forward(may_stream=False)
        return http_responses.json_response({})  # a sweep's hundred failures do not belong on a real dashboard

    async def _forward_unless_offline(self, relay: Relay) -> RawResponse:
        if self.session.resolver.is_offline:
            return NO_REPLY
        return await relay.forward(may_stream=False)


async def relay_websocket(session: Session, relay: Relay) -> web.StreamResponse:
    """Passes a WebSocket through whole. What it carries cannot be contained, and the report says so."""
    if is_realtime_model(relay.bare_path) and isinstance(session.resolver, Recorder):  # before it leads to a write
        session.give_up(f"{relay.bare_path} is a realtime model API, which is unsupported: it cannot be recorded")
        return web.Response(status=502)
    what = f"a WebSocket to {relay.origin}"
    if session.policy.refuses_uncontained:
        session.give_up(f"{what} was refused, since tripup cannot contain what it carries")
        return web.Response(status=502)
    session.note_unseen(what)
    if session.resolver.is_offline:
        session.give_up(f"{what} cannot be replayed")
        return web.Response(status=502)
    offered = comma_separated(relay.headers.get("sec-websocket-protocol", ""))
    headers = {name: value for name, value in relay.headers.items() if not name.lower().startswith("sec-websocket")}
    try:
        service = await relay.upstream.open_websocket(relay.url, headers, offered)
    except aiohttp.ClientError:
        return web.Response(status=502)
    agent = web.WebSocketResponse(protocols=[service.protocol] if service.protocol else [], max_msg_size=0)
    with session.clock.busy():  # nothing tells a wait on it from real work
        async with service:
            await agent.prepare(relay.request)
            await asyncio.gather(_pump(agent, service), _pump(service, agent))
    return agent


async def _pump(source: _WebSocket, sink: _WebSocket) -> None:
    async for message in source:
        if message.type is aiohttp.WSMsgType.TEXT:
            await sink.send_str(message.data)
        elif message.type is aiohttp.WSMsgType.BINARY:
            await sink.send_bytes(message.data)
    await sink.close()
