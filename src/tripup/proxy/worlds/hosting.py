"""Serves one run's copy of a world on a private socket, so that its calls pass the same seams as a real service's."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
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
    """An upstream on which every address leads to one socket: no proxy, no name look-up and no TLS."""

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
    """A copy of a world, as the `Double` of a session. It takes one call at a time."""

    def __init__(self, instance: Instance, upstream: Upstream) -> None:
        self.instance = instance
        self.upstream = upstream
        self.delay = instance.world.delay
        self._turn = asyncio.Lock()

    def reset_rate_limit(self) -> None:
        self.instance.reset_rate_limit()

    async def answer(self, exchange: Exchange, commit: bool) -> RawResponse:
        instance = self.instance
        async with self._turn:
            exchange.call.source = Source.WORLD
            changes_before = instance.changes
            try:
                with nullcontext() if commit else instance.rolling_back():
                    return await exchange.forward(False)
            finally:
                exchange.changed_nothing = instance.changes == changes_before


@asynccontextmanager
async def hosted(instance: Instance) -> AsyncIterator[Hosted]:
    """Serves a copy of a world inside the block."""

    async def handle(request: web.BaseRequest) -> web.Response:
        return _respond(instance, request, await request.clone(client_max_size=MAX_BODY).read())

    server = web.Server(handle, access_log=None)
    with tempfile.TemporaryDirectory(prefix="tripup-", dir="/tmp") as folder:  # a socket's path must be short
        path = f"{folder}/world"
        listener = await asyncio.get_running_loop().create_unix_server(server, path)
        try:
            async with _Socket(path) as upstream:
                yield Hosted(instance, upstream)
        finally:
            listener.close()
            await server.shutdown(1)


def _respond(instance: Instance, request: web.BaseRequest, content: bytes) -> web.Response:
    body = read_body(content, request.headers.get("content-type", ""))
    if isinstance(body, dict) and "jsonrpc" in body:
        if not is_request(body):
            return web.Response(status=202)
        return _json(200, over_mcp(instance, body))
    if "mcp-protocol-version" in request.headers:  # it has no stream to listen on, and no session to end
        reply = refusal(405, "Method not allowed")
    else:
        arguments = body
        if isinstance(body, dict | None):
            arguments = _query(request) | (body or {})
        key = next((value for name, value in request.headers.items() if IDEMPOTENCY_FIELD.search(name)), "")
        reply = over_http(instance, request.method, request.rel_url.raw_path, arguments, key)
    response = _json(reply.status, reply.body)
    if reply.retry_after:
        response.headers["Retry-After"] = str(reply.retry_after)
    return response


def _query(request: web.BaseRequest) -> dict[str, Any]:
    """Returns the query. A name that is repeated gets a list of its values."""
    query = {}
    for name in request.query:
        values = request.query.getall(name)
        query[name] = values[0] if len(values) == 1 else values
    return query


def _json(status: int, body: Any) -> web.Response:
    return web.Response(status=status, body=msgspec.json.encode(body), content_type="application/json")
