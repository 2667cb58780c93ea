"""Serves a page's tools as an MCP server on standard input and output, in every revision of the protocol."""

import asyncio
import contextlib
import signal
import sys
import threading
from importlib.metadata import version
from typing import Any

from tripup.cli.webmcp_bridge.browser import Options, launched
from tripup.cli.webmcp_bridge.page import BrowserPage
from tripup.errors import TripupError
from tripup.protocols.loose_json import Json, as_dict, as_str
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.messages import LIST_CHANGED, SUBSCRIPTION_KEY, notification, params
from tripup.sandbox.hooks.tripup_seams.shim import read_lines

_CAPABILITIES = {"tools": {"listChanged": True}}
_NOT_CACHED = {"ttlMs": 0, "cacheScope": "private"}
_PARSE_ERROR = -32700  # JSON-RPC's code


def _send(message: Json) -> None:
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.buffer.write(messages.encode(message) + b"\n")
        sys.stdout.buffer.flush()


class Bridge:
    """An MCP server whose tools are those of one web page."""

    def __init__(self, url: str, options: Options, timeout: float) -> None:
        self._url = url
        self._options = options
        self._timeout = timeout
        self._server_info = {"name": messages.BRIDGE, "version": version("tripup")}
        self._page: asyncio.Future[BrowserPage] = asyncio.get_running_loop().create_future()
        self._pending: dict[Any, asyncio.Task[None]] = {}  # the requests being answered, by id
        self._subscriptions: set[Any] = set()
        self._is_initialized = False

    async def serve(self) -> None:
        """Serves until the client hangs up.

        The handshake does not wait for the browser, since a client's probe would not wait that long.
        """
        client = asyncio.create_task(self._read_client())
        browser = asyncio.create_task(self._keep_page())
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, client.cancel)
        try:
            await asyncio.wait([client, browser], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in (client, browser, *self._pending.values()):
                task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await browser

    async def _keep_page(self) -> None:
        """Opens the page and keeps it open. Raises TripupError when the browser closes."""
        async with launched(self._options) as browser:
            page = BrowserPage(browser, self._timeout, self._announce_change)
            await page.open(self._url)
            if not await page.tools():
                print(
                    f"tripup: {self._url} offers no tool so far. It must register them with document.modelContext, "
                    "from https or localhost.",
                    file=sys.stderr,
                )
            self._page.set_result(page)
            await asyncio.shield(browser.closed)
        raise TripupError("the browser has closed.")

    async def _read_client(self) -> None:
        """Handles the client's messages until its input ends, and then waits for the answers under way."""
        loop = asyncio.get_running_loop()
        lines = asyncio.Queue[bytes | None]()  # None marks the end

        def read() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                for line in read_lines(0):
                    loop.call_soon_threadsafe(lines.put_nowait, line)
                loop.call_soon_threadsafe(lines.put_nowait, None)

        threading.Thread(target=read, daemon=True).start()
        while (line := await lines.get()) is not None:
            message = messages.decode(line)
            if messages.is_request(message):
                self._pending[message["id"]] = asyncio.create_task(self._answer(message))
            elif message.get("method") == "notifications/cancelled":
                self._cancel(params(message).get("requestId"))
            elif line.strip() and not message:
                _send(messages.failure(_PARSE_ERROR, "Parse error", None))
        await asyncio.gather(*self._pending.values(), return_exceptions=True)

    def _cancel(self, id: Any) -> None:
        if isinstance(id, str | int):
            self._subscriptions.discard(id)
            task = self._pending.pop(id, None)
            if task:
                task.cancel()

    async def _answer(self, request: Json) -> None:
        id = request["id"]
        parameters = params(request)
        try:
            if request["method"] == "subscriptions/listen":
                self._subscribe(id, parameters)
                return
            result = await self._result(request["method"], parameters)
            if result is None:
                _send(messages.failure(messages.METHOD_NOT_FOUND, "Method not found", id))
                return
            if messages.is_stateless(request):
                if request["method"] != "tools/call":
                    result = result | _NOT_CACHED
                result = result | {"resultType": "complete", "_meta": {messages.SERVER_KEY: self._server_info}}
            _send(messages.success(result, id))
        finally:
            self._pending.pop(id, None)

    def _subscribe(self, id: Any, parameters: Json) -> None:
        """Acknowledges a subscription. Changes to the list of tools are the only notifications on offer."""
        granted = {}
        if as_dict(parameters.get("notifications")).get("toolsListChanged"):
            granted["toolsListChanged"] = True
            self._subscriptions.add(id)
        _send(notification(messages.ACKNOWLEDGED, notifications=granted, _meta={SUBSCRIPTION_KEY: id}))

    async def _result(self, method: str, parameters: Json) -> Json | None:
        """Returns the result of a request, or None for an unknown method."""
        match method:
            case "initialize":
                self._is_initialized = True
                revision = messages.agreed_revision(parameters)
                return {"protocolVersion": revision, "capabilities": _CAPABILITIES, "serverInfo": self._server_info}
            case "server/discover":
                return {"supportedVersions": [messages.STATELESS], "capabilities": _CAPABILITIES}
            case "ping":
                return {}
            case "tools/list":
                page = await asyncio.shield(self._page)
                return {"tools": await page.tools()}
            case "tools/call":
                page = await asyncio.shield(self._page)
                return await page.call(as_str(parameters.get("name")), as_dict(parameters.get("arguments")))
        return None

    def _announce_change(self) -> None:
        """Tells the client that the list of tools has changed."""
        if self._page.done():
            if self._is_initialized:
                _send(notification(LIST_CHANGED))
            for id in self._subscriptions:
                _send(notification(LIST_CHANGED, _meta={SUBSCRIPTION_KEY: id}))
