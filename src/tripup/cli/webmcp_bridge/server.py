"""A page as an MCP server on standard input and output, in every revision."""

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
from tripup.protocols.loose import Json, as_dict, as_str
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.messages import LIST_CHANGED, SUBSCRIPTION_KEY, notification, params
from tripup.sandbox.hooks.tripup_seams.shim import read_lines

_CAPABILITIES = {"tools": {"listChanged": True}}
_NOT_CACHED = {"ttlMs": 0, "cacheScope": "private"}


def _say(message: Json) -> None:
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.buffer.write(messages.encode(message) + b"\n")
        sys.stdout.buffer.flush()


class Bridge:
    def __init__(self, url: str, options: Options, patience: float) -> None:
        self._url, self._options, self._patience = url, options, patience
        self._about = {"name": messages.BRIDGE, "version": version("tripup")}
        self._page: asyncio.Future[BrowserPage] = asyncio.get_running_loop().create_future()
        self._answering: dict[Any, asyncio.Task[None]] = {}
        self._subscriptions: set[Any] = set()
        self._has_shaken_hands = False

    async def serve(self) -> None:
        """Until the client hangs up. The handshake does not wait for the browser, which a client's probe would not."""
        client, browser = asyncio.create_task(self._hear_client()), asyncio.create_task(self._keep_page())
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, client.cancel)
        try:
            await asyncio.wait([client, browser], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in (client, browser, *self._answering.values()):
                task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await browser

    async def _keep_page(self) -> None:
        async with launched(self._options) as browser:
            page = BrowserPage(browser, self._patience, self._announce_change)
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

    async def _hear_client(self) -> None:
        loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes | None]()

        def read() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                for line in read_lines(0):
                    loop.call_soon_threadsafe(lines.put_nowait, line)
                loop.call_soon_threadsafe(lines.put_nowait, None)

        threading.Thread(target=read, daemon=True).start()
        while (line := await lines.get()) is not None:
            message = messages.decode(line)
            if messages.is_request(message):
                self._answering[message["id"]] = asyncio.create_task(self._answer(message))
            elif message.get("method") == "notifications/cancelled":
                self._cancel(params(message).get("requestId"))
            elif line.strip() and not message:
                _say(messages.failure(-32700, "Parse error", None))
        await asyncio.gather(*self._answering.values(), return_exceptions=True)

    def _cancel(self, id: Any) -> None:
        if isinstance(id, str | int):
            self._subscriptions.discard(id)
            if task := self._answering.pop(id, None):
                task.cancel()

    async def _answer(self, request: Json) -> None:
        id, asked = request["id"], params(request)
        try:
            if request["method"] == "subscriptions/listen":
                wanted = (
                    {"toolsListChanged": True} if as_dict(asked.get("notifications")).get("toolsListChanged") else {}
                )
                self._subscriptions |= {id} if wanted else set()
                _say(notification(messages.ACKNOWLEDGED, notifications=wanted, _meta={SUBSCRIPTION_KEY: id}))
            elif (result := await self._result(request["method"], asked)) is None:
                _say(messages.failure(messages.METHOD_NOT_FOUND, "Method not found", id))
            elif messages.is_stateless(request):
                cache = {} if request["method"] == "tools/call" else _NOT_CACHED
                about = {"resultType": "complete", "_meta": {messages.SERVER_KEY: self._about}}
                _say(messages.success(result | cache | about, id))
            else:
                _say(messages.success(result, id))
        finally:
            self._answering.pop(id, None)

    async def _result(self, method: str, asked: Json) -> Json | None:
        match method:
            case "initialize":
                self._has_shaken_hands = True
                revision = messages.agreed_revision(asked)
                return {"protocolVersion": revision, "capabilities": _CAPABILITIES, "serverInfo": self._about}
            case "server/discover":
                return {"supportedVersions": [messages.STATELESS], "capabilities": _CAPABILITIES}
            case "ping":
                return {}
            case "tools/list":
                return {"tools": await (await asyncio.shield(self._page)).tools()}
            case "tools/call":
                page = await asyncio.shield(self._page)
                return await page.call(as_str(asked.get("name")), as_dict(asked.get("arguments")))
        return None

    def _announce_change(self) -> None:
        if self._page.done():
            if self._has_shaken_hands:
                _say(notification(LIST_CHANGED))
            for id in self._subscriptions:
                _say(notification(LIST_CHANGED, _meta={SUBSCRIPTION_KEY: id}))
