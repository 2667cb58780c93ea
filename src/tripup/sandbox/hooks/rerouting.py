"""Leads a Python agent's HTTP through the run's proxy, whether or not its client reads proxy variables.

aiohttp, urllib3 and http.client never read them, and httpx does not once it is given a transport. Their connections
are made to the proxy instead, and ask for a tunnel before the client sends its first byte.
"""

import binascii
import os
from typing import Any

from .audit_log import LOOPBACK
from .imports import after_import
from .patching import Function, replace

_PROXY_URL_START = "http://tripup:"
_LINK_LOCAL = ("169.254.", "fd00:ec2:", "fe80:")  # where cloud SDKs find credentials, which must not be recorded
_LONGEST_REPLY = 512  # bytes, of the proxy's reply to CONNECT
_run: dict[str, Any] = {}  # how to reach the run's proxy; empty until `join`


def install() -> None:
    """Patches each HTTP library as it is imported. No connection is rerouted until `join` is called."""
    after_import("certifi", _patch_certifi)
    after_import("http.client", lambda client: replace(client.HTTPConnection, "connect", _connect_http_client))
    after_import("urllib3.connection", _patch_urllib3)
    after_import("aiohttp.client", _patch_aiohttp)
    for name in ("httpcore", "httpcore2"):
        after_import(name, _patch_httpcore)


def join(ports: list[int]) -> None:
    """Starts to reroute to the proxy that HTTP_PROXY names, if it is tripup's. `ports` are the run's own listeners.

    An MCP server behind `tripup mcp` has the user's own variables back, and is left alone.
    """
    url = os.environ.get("HTTP_PROXY", "")
    if not url.startswith(_PROXY_URL_START):
        return
    login, _, authority = url.removeprefix("http://").rpartition("@")
    host, _, port = authority.rpartition(":")
    _run.update(url=url, address=(host, int(port)), ports=ports, no_proxy=os.environ.get("NO_PROXY", "").split(","))
    _run["login"] = binascii.b2a_base64(login.encode(), newline=False).decode()


def _bypasses_proxy(host: str, port: int) -> bool:
    """Returns whether a direct connection to this address would miss the run's proxy, and so must be rerouted."""
    if not _run or host in _run["no_proxy"] or host.startswith(_LINK_LOCAL):
        return False
    return not (host in LOOPBACK and port in _run["ports"])


def _connect_request(host: str, port: int) -> bytes:
    place = f"[{host}]:{port}" if ":" in host else f"{host.encode('idna').decode()}:{port}"
    return f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\nProxy-Authorization: Basic {_run['login']}\r\n\r\n".encode()


def _check_reply(reply: bytes) -> None:
    """Raises unless the proxy has opened the tunnel. Its reply is one short write on loopback, so one read gets it."""
    if not reply.startswith(b"HTTP/1.1 200"):
        raise ConnectionError("tripup's proxy did not open the connection")


def _tunnel(host: str, port: int, timeout: Any) -> Any:
    """Returns a socket that reaches this address through the proxy."""
    import socket

    connection = socket.create_connection(_run["address"], None)
    connection.sendall(_connect_request(host, port))
    _check_reply(connection.recv(_LONGEST_REPLY))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if timeout is not None and not isinstance(timeout, int | float):  # a client's marker for the default
        timeout = socket.getdefaulttimeout()
    connection.settimeout(timeout)
    return connection


def _patch_certifi(certifi: Any) -> None:
    """Gives the run's CA bundle to a client that names certifi's roots itself. It has the usual roots too."""
    if not os.environ.get("HTTP_PROXY", "").startswith(_PROXY_URL_START):
        return
    bundle = os.environ.get("SSL_CERT_FILE")
    if bundle:
        certifi.where = lambda: bundle


def _connect_http_client(connect: Function, client: Any) -> None:
    if not client._tunnel_host and _bypasses_proxy(client.host, client.port):
        client._create_connection = lambda address, timeout, *_: _tunnel(client.host, client.port, timeout)
    connect(client)


def _patch_urllib3(module: Any) -> None:
    replace(module.HTTPConnection, "_new_conn", _connect_urllib3)
    # After a reset urllib3 blames its proxy, and so retries a POST that it would never retry without one.
    real = getattr(module.HTTPConnection, "has_connected_to_proxy", None)
    if real:
        module.HTTPConnection.has_connected_to_proxy = property(
            lambda client: (client.host, client.port) == _run.get("address") or real.fget(client)
        )


def _connect_urllib3(connect: Function, client: Any) -> Any:
    if getattr(client, "proxy", None) or not _bypasses_proxy(client.host, client.port):
        return connect(client)
    return _tunnel(client.host, client.port, client.timeout)


def _patch_aiohttp(module: Any) -> None:
    def request(send: Function, session: Any, method: str, address: Any, **options: Any) -> Any:
        has_proxy = options.get("proxy") or getattr(session, "_default_proxy", None)
        if not has_proxy and isinstance(session.connector, module.TCPConnector):
            url = session._build_url(address)
            if url.host and _bypasses_proxy(url.host, url.port):
                options["proxy"] = _run["url"]
        return send(session, method, address, **options)

    replace(module.ClientSession, "_request", request)


class _Backend:
    """An httpcore network backend that connects through the proxy."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def connect_tcp(self, host: str, port: int, **options: Any) -> Any:
        if not _bypasses_proxy(host, port):
            return self._real.connect_tcp(host, port, **options)
        stream = self._real.connect_tcp(*_run["address"])
        stream.write(_connect_request(host, port))
        _check_reply(stream.read(_LONGEST_REPLY))
        return stream


class _AsyncBackend(_Backend):
    async def connect_tcp(self, host: str, port: int, **options: Any) -> Any:
        if not _bypasses_proxy(host, port):
            return await self._real.connect_tcp(host, port, **options)
        stream = await self._real.connect_tcp(*_run["address"])
        await stream.write(_connect_request(host, port))
        _check_reply(await stream.read(_LONGEST_REPLY))
        return stream


def _patch_httpcore(httpcore: Any) -> None:
    backends = {httpcore.ConnectionPool: _Backend, httpcore.AsyncConnectionPool: _AsyncBackend}

    def create(initialise: Function, pool: Any, *arguments: Any, **options: Any) -> None:
        initialise(pool, *arguments, **options)
        if type(pool) in backends and not options.get("proxy") and hasattr(pool, "_network_backend"):
            pool._network_backend = backends[type(pool)](pool._network_backend)

    for pool in backends:
        replace(pool, "__init__", create)
