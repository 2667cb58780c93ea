"""Serves one run's copy of a world on a private socket, so that its calls pass the same seams as a real service's."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import msgspec
from aiohttp import web

from tripup.core.calls import Source
from tripup.core.limits import MAX_BODY
from tripup.core.neutral import RawResponse
from tripup.core.values import IDEMPOTENCY_FIELD
from tripup.proxy.bodies import read_body
from tripup.proxy.exchange import Exchange
from tripup.proxy.mcp.messages import is_request
from tripup.proxy.upstream import Upstream
from tripup.proxy.worlds.instance import Instance, refusal
from tripup.proxy.worlds.protocols import over_http, over_mcp


class _Socket(Upstream):
    """Every address leads to the one socket: no proxy, no name look-up and no TLS."""

    def __init__(self, path: str) -> None:
        super().__init__({})
        self._path = path

    def _new_client(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.UnixConnector(self._path), cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False
        )

    def _route(self, url: str) -> dict[str, Any]:
        return {}


class Hosted:
    def __init__(self, instance: Instance, upstream: Upstream) -> None:
        self.instance, self.upstream, self.delay = instance, upstream, instance.world.delay
        self._turn = asyncio.Lock()

    def rest(self) -> None:
        self.instance.rest()

    async def answer(self, exchange: Exchange, commit: bool) -> RawResponse:
        instance = self.instance
        async with self._turn:
            exchange.call.source, instance.rolls_back, changes = Source.WORLD, not commit, instance.changes
            try:
                return await exchange.forward(False)
            finally:
                instance.rolls_back, exchange.changed_nothing = False, instance.changes == changes


@asynccontextmanager
async def hosted(instance: Instance) -> AsyncIterator[Hosted]:
    async def handle(request: web.BaseRequest) -> web.Response:
        return _respond(instance, request, await request.clone(client_max_size=MAX_BODY).read())

    server = web.Server(handle, access_log=None)
    with tempfile.TemporaryDirectory(prefix="tripup-", dir="/tmp") as folder:  # a socket's path must be short
        listener = await asyncio.get_running_loop().create_unix_server(server, path := f"{folder}/world")
        try:
            async with _Socket(path) as upstream:
                yield Hosted(instance, upstream)
        finally:
            listener.close()
            await server.shutdown(1)


def _respond(instance: Instance, request: web.BaseRequest, content: bytes) -> web.Response:
    body = read_body(content, request.headers.get("content-type", ""))
    if isinstance(body, dict) and "jsonrpc" in body:
        return _json(200, over_mcp(instance, body)) if is_request(body) else web.Response(status=202)
    if "mcp-protocol-version" in request.headers:  # it has no stream to listen on, and no session to end
        reply = refusal(405, "Method not allowed")
    else:
        query = {name: found[0] if len(found := request.query.getall(name)) == 1 else found for name in request.query}
        arguments = query | (body or {}) if isinstance(body, dict | None) else body
        key = next((value for name, value in request.headers.items() if IDEMPOTENCY_FIELD.search(name)), "")
        reply = over_http(instance, request.method, request.rel_url.raw_path, arguments, key)
    response = _json(reply.status, reply.body)
    if reply.retry_after:
        response.headers["Retry-After"] = str(reply.retry_after)
    return response


def _json(status: int, body: Any) -> web.Response:
    return web.Response(status=status, body=msgspec.json.encode(body), content_type="application/json")
