"""Chromium, driven over a pipe, so that no port is open and it ends when tripup does."""

import asyncio
import contextlib
import itertools
import json
import os
import shutil
import socket
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

from tripup.core.limits import MAX_BODY
from tripup.errors import TripupError

Json = dict[str, Any]
_NAMES = (
    "chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)  # fmt: skip
_FLAGS = (
    "--enable-features=WebMCP", "--remote-debugging-pipe", "--no-first-run", "--no-default-browser-check",
    "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage",
    "--disable-features=BackForwardCache", "--password-store=basic", "--use-mock-keychain",
)  # fmt: skip
_ON_DESCRIPTORS_3_AND_4 = 'exec "$@" 3<&0 4>&0 </dev/null'
_PATIENCE = 5  # seconds for it to close by itself


@dataclass(frozen=True)
class Options:
    program: str = ""
    profile: str = ""
    headed: bool = False
    sandbox: bool = True


class BrowserError(TripupError):
    pass


def find_browser(program: str) -> str:
    if found := next(filter(None, map(shutil.which, [program] if program else _NAMES)), None):
        return found
    raise TripupError(f"{program or 'Chromium'} was not found. Install Chromium or Chrome, or name it with --browser.")


class Browser:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.on_event: Callable[[str, Json], None] = lambda method, content: None
        self.closed = asyncio.create_task(self._read(reader))
        self._writer = writer
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}

    def post(self, method: str, session: str = "", /, **content: Any) -> int:
        message = {"id": (id := next(self._ids)), "method": method, "params": content}
        self._writer.write(json.dumps(message | ({"sessionId": session} if session else {})).encode() + b"\0")
        return id

    async def ask(self, method: str, session: str = "", /, **content: Any) -> Json:
        id = self.post(method, session, **content)
        reply = self._waiting[id] = asyncio.get_running_loop().create_future()
        try:
            await asyncio.wait([reply, self.closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._waiting[id]
        if not reply.done():
            raise BrowserError("the browser has closed")
        if "error" in reply.result():
            raise BrowserError(reply.result()["error"].get("message", method))
        return dict(reply.result()["result"])

    async def _read(self, reader: asyncio.StreamReader) -> None:
        with contextlib.suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError, ConnectionError):
            while True:
                message = json.loads((await reader.readuntil(b"\0"))[:-1].decode(errors="replace"))
                if "method" in message:
                    self.on_event(message["method"], message.get("params", {}))
                elif reply := self._waiting.get(message["id"]):
                    reply.set_result(message)


@contextlib.asynccontextmanager
async def launched(options: Options) -> AsyncIterator[Browser]:
    ours, theirs = socket.socketpair()
    with tempfile.TemporaryDirectory(prefix="tripup-", ignore_cleanup_errors=True) as folder, ours, theirs:
        flags = [*_FLAGS, f"--user-data-dir={options.profile or folder}", *([] if options.headed else ["--headless"])]
        flags += [] if options.sandbox and os.getuid() else ["--no-sandbox"]  # it has none for root
        with open(os.path.join(folder, "log"), "w+", errors="replace") as log:
            process = await asyncio.create_subprocess_exec(
                "sh",
                "-c",
                _ON_DESCRIPTORS_3_AND_4,
                "sh",
                find_browser(options.program),
                *flags,
                "about:blank",
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
            )
            theirs.close()
            browser = Browser(*await asyncio.open_unix_connection(sock=ours, limit=MAX_BODY))
            try:
                try:
                    await browser.ask("Browser.getVersion")
                except BrowserError:
                    log.seek(0)
                    raise _did_not_start(log.read()) from None
                yield browser
            finally:
                browser.post("Browser.close")
                try:
                    await asyncio.wait_for(process.wait(), _PATIENCE)
                except TimeoutError:
                    process.kill()
                    await process.wait()
                browser.closed.cancel()


def _did_not_start(log: str) -> TripupError:
    if "sandbox" in log.lower() or "namespace" in log:
        return TripupError("the browser has no sandbox here, as in many containers. To do without, pass --no-sandbox.")
    return TripupError(f"the browser did not start: {log.strip()[-300:]}\nName another with --browser.")
