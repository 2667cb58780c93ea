"""Traffic that is no part of the agent's job: never faulted, graded or stored."""

import asyncio
from typing import Any

import aiohttp
from aiohttp import web

from tripup.core.values import json_or_text
from tripup.protocols import http_responses
from tripup.proxy.classify import is_housekeeping, is_telemetry, is_token_exchange
from tripup.proxy.exchange import NO_REPLY, Delivery
from tripup.proxy.relay import Relay
from tripup.proxy.session import Session
from tripup.proxy.upstream import Upstream

_PLACEHOLDER = "tripup-placeholder-token"


async def answer(session: Session, relay: Relay, body: Any) -> web.StreamResponse | None:
    """None if the request is a real call."""
    method, path, resolver = relay.method, relay.path.partition("?")[0], session.resolver
    if session.policy.declares_write(f"http:{method} {path}"):
        return None
    with session.clock.busy():
        if is_token_exchange(method, path, body):
            relay.secrets.notice_tokens(body)
            wire = NO_REPLY if resolver.is_offline else await relay.forward(False)
            if not wire.status and not resolver.is_live:
                token = dict.fromkeys(("access_token", "token"), _PLACEHOLDER)
                wire = http_responses.json_response({**token, "token_type": "Bearer", "expires_in": 3600})
            relay.secrets.notice_tokens(json_or_text(wire.body.decode(errors="replace")))
        elif is_telemetry(method, path, body):  # a sweep's hundred failures do not belong on a real dashboard
            wire = await relay.forward(False) if resolver.is_live else http_responses.json_response({})
        elif is_housekeeping(method, path):
            wire = NO_REPLY if resolver.is_offline else await relay.forward(False)
        else:
            return None
        return await relay.send(Delivery(wire), session.clock)


async def websocket(session: Session, relay: Relay, upstream: Upstream) -> web.StreamResponse:
    """Passed through whole. What it carries cannot be contained, and the report says so."""
    if (note := f"a WebSocket to {relay.origin}") not in session.unseen:
        session.unseen.append(note)
    if session.resolver.is_offline:
        session.give_up(f"{note} cannot be replayed")
        return web.Response(status=502)
    offered = [word.strip() for word in relay.headers.get("sec-websocket-protocol", "").split(",") if word.strip()]
    headers = {name: value for name, value in relay.headers.items() if not name.lower().startswith("sec-websocket")}
    try:
        theirs = await upstream.open_websocket(relay.url, headers, offered)
    except aiohttp.ClientError:
        return web.Response(status=502)
    ours = web.WebSocketResponse(protocols=[theirs.protocol] if theirs.protocol else [], max_msg_size=0)
    with session.clock.busy():  # nothing tells a wait on it from real work
        async with theirs:
            await ours.prepare(relay.request)
            await asyncio.gather(_pump(ours, theirs), _pump(theirs, ours))
    return ours


async def _pump(
    source: web.WebSocketResponse | aiohttp.ClientWebSocketResponse,
    sink: web.WebSocketResponse | aiohttp.ClientWebSocketResponse,
) -> None:
    async for message in source:
        if message.type is aiohttp.WSMsgType.TEXT:
            await sink.send_str(message.data)
        elif message.type is aiohttp.WSMsgType.BINARY:
            await sink.send_bytes(message.data)
    await sink.close()
