"""The proxy's client side: the one way in which tripup sends a request to a real service."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from enum import Enum, auto
from functools import cached_property
from typing import Any, Self
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from yarl import URL

from tripup.proxy.certificates import trusted_roots
from tripup.proxy.oauth.sign_ins import SignIns
from tripup.proxy.throttle import Throttles

_KEEPALIVE_SECONDS = 4  # many servers hang up after 5
_CONNECT_SECONDS = 30
_LONGEST_HEADER = 1 << 16
_READ_BUFFER = 1 << 18


class Counted(Enum):
    """When a request adds to the number of upstream calls that a run reports."""

    WHEN_SENT = auto()
    WHEN_ANSWERED = auto()  # only if its reply was read with no error
    NEVER = auto()  # it is no call to a model or a tool, as with a webhook


class Upstream:
    """Sends requests where the agent would have sent them, through the company's proxy if one was set.

    Open it with `async with` before use.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.calls = 0
        self.throttles = Throttles()
        self.sign_ins = SignIns(self._send_as_given)
        self._closing: set[asyncio.Task[bool]] = set()
        self._proxies: dict[str, str] = {}
        for kind in ("http", "https", "all", "no"):
            value = environment.get(f"{kind}_proxy") or environment.get(f"{kind.upper()}_PROXY")
            if value:
                self._proxies[kind] = value

    async def __aenter__(self) -> Self:
        self._client = self._new_client()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._client.close()
        await asyncio.gather(*self._closing, return_exceptions=True)

    @asynccontextmanager
    async def send(self, method: str, url: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        """Sends one request, counts it, and yields the reply with its body unread. No redirect is followed.

        `options` are aiohttp's, such as `headers`, `data` and `timeout`, and two more: an `encoded` URL goes out byte
        for byte, and `counted` says when it counts. An access token that a trial was lent is replaced by the newest.
        """
        sign_in = self.sign_ins.lent_in(options.get("headers") or {})
        if sign_in:
            options["headers"] = await self.sign_ins.authorized(sign_in, options["headers"])
            used = sign_in.access
            async with self._send_as_given(method, url, **options) as reply:
                if reply.status != 401 or not await self.sign_ins.renew(sign_in, used):
                    yield reply
                    return
            options["headers"] = await self.sign_ins.authorized(sign_in, options["headers"])
        async with self._send_as_given(method, url, **options) as reply:
            yield reply

    @asynccontextmanager
    async def _send_as_given(
        self, method: str, url: str, *, encoded: bool = False, counted: Counted = Counted.WHEN_SENT, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if counted is Counted.WHEN_SENT:
            self.calls += 1
        address = URL(url, encoded=encoded)
        async with self._client.request(method, address, allow_redirects=False, **self._route(url), **options) as reply:
            yield reply
        if counted is Counted.WHEN_ANSWERED:
            self.calls += 1

    async def open_websocket(
        self, url: str, headers: Mapping[str, str], protocols: Sequence[str]
    ) -> aiohttp.ClientWebSocketResponse:
        """Opens a WebSocket by the route that `send` would take. It is not counted as a call."""
        sign_in = self.sign_ins.lent_in(headers)
        if sign_in:
            headers = await self.sign_ins.authorized(sign_in, headers)
        socket: aiohttp.ClientWebSocketResponse = await self._client.ws_connect(
            url, headers=headers, protocols=protocols, max_msg_size=0, **self._route(url)
        )
        return socket

    def close_soon(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        """Closes a WebSocket without waiting for the service's answer."""
        task = asyncio.create_task(socket.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def add_calls(self, calls: int) -> None:
        """Counts calls that did not go through `send`: another machine's, or those on a WebSocket."""
        self.calls += calls

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """A client context that trusts every root that the agent would have trusted."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=trusted_roots(self.environment))
        return context

    def _new_client(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEPALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent", "Content-Type"),
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
            read_bufsize=_READ_BUFFER,
        )

    def _route(self, url: str) -> dict[str, Any]:
        """Returns aiohttp's `proxy` and `ssl` options for a URL."""
        scheme, _, rest = url.partition("://")
        scheme = scheme.lower()
        host = re.split("[/?#]", rest, maxsplit=1)[0]
        return {"proxy": self._proxy_for(scheme, host), "ssl": self.tls if scheme == "https" else True}

    def _proxy_for(self, scheme: str, host: str) -> str | None:
        proxy = self._proxies.get(scheme) or self._proxies.get("all")
        if not proxy or proxy_bypass_environment(host, self._proxies):
            return None
        if "://" not in proxy:
            return f"http://{proxy}"
        return proxy
