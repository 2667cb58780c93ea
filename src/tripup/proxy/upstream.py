"""The client side: how the proxy reaches real services."""

import ssl
from collections.abc import Mapping
from functools import cached_property
from typing import Self
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp

from tripup.proxy.certificates import trusted_roots


class Upstream:
    """Goes where the agent would have gone by itself, through the company's proxy if one was set."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.calls = 0
        self._proxies = {
            kind: value
            for kind in ("http", "https", "all", "no")
            if (value := environment.get(f"{kind}_proxy") or environment.get(f"{kind.upper()}_PROXY"))
        }

    async def __aenter__(self) -> Self:
        self.client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),  # many servers hang up after 5 s
            timeout=aiohttp.ClientTimeout(sock_connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent", "Content-Type"),
            max_line_size=1 << 16,
            max_field_size=1 << 16,
            read_bufsize=1 << 18,
        )
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.client.close()

    def proxy_for(self, origin: str) -> str | None:
        scheme, _, host = origin.partition("://")
        proxy = self._proxies.get(scheme) or self._proxies.get("all")
        if not proxy or proxy_bypass_environment(host, self._proxies):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def tls_for(self, origin: str) -> ssl.SSLContext | bool:
        return self._tls if origin.startswith("https") else True

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=trusted_roots(self.environment))
        return context
