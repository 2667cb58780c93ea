"""Starts Chromium and drives it over a pipe, so that no port is open and it ends when tripup does."""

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
_PROGRAMS = (
    "chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)  # fmt: skip
_FLAGS = (
    "--enable-features=WebMCP", "--remote-debugging-pipe", "--no-first-run", "--no-default-browser-check",
    "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage",
    "--disable-features=BackForwardCache", "--password-store=basic", "--use-mock-keychain",
)  # fmt: skip
# Chromium reads commands from descriptor 3 and writes to 4. This shell line joins both to standard input.
_ON_DESCRIPTORS_3_AND_4 = 'exec "$@" 3<&0 4>&0 </dev/null'
_CLOSE_TIMEOUT = 5  # seconds for the browser to close by itself


@dataclass(frozen=True)
class Options:
    """How to start the browser."""

    program: str = ""
    profile: str = ""  # the folder for its cookies; by default, a temporary one
    headed: bool = False
    sandbox: bool = True


class BrowserError(TripupError):
    """The browser refused a command, or has closed."""


def find_browser(program: str) -> str:
    """Returns the path of `program`, or with none, of Chromium or Chrome."""
    candidates = (program,) if program else _PROGRAMS
    for candidate in candidates:
        path = shutil.which(candidate)
        if path:
            return path
    raise TripupError(f"{program or 'Chromium'} was not found. Install Chromium or Chrome, or name it with --browser.")


class Browser:
    """A connection to a browser, over the Chrome DevTools Protocol."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.on_event: Callable[[str, Json], None] = lambda method, content: None
        self.closed = asyncio.create_task(self._read(reader))
        self._writer = writer
        self._ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[Json]] = {}

    def post(self, method: str, session: str = "", /, **content: Any) -> int:
        """Sends a command without waiting for its reply, and returns the command's id."""
        id = next(self._ids)
        message = {"id": id, "method": method, "params": content}
        if session:
            message["sessionId"] = session
        self._writer.write(json.dumps(message).encode() + b"\0")
        return id

    async def ask(self, method: str, session: str = "", /, **content: Any) -> Json:
        """Sends a command and returns its result. Raises BrowserError if it fails."""
        id = self.post(method, session, **content)
        reply = self._pending[id] = asyncio.get_running_loop().create_future()
        try:
            await asyncio.wait([reply, self.closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._pending[id]
        if not reply.done():
            raise BrowserError("the browser has closed")
        if "error" in reply.result():
            raise BrowserError(reply.result()["error"].get("message", method))
        return dict(reply.result()["result"])

    async def _read(self, reader: asyncio.StreamReader) -> None:
        """Hands on each event and each reply, until the browser closes."""
        with contextlib.suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError, ConnectionError):
            while True:
                frame = await reader.readuntil(b"\0")
                message = json.loads(frame[:-1].decode(errors="replace"))
                if "method" in message:
                    self.on_event(message["method"], message.get("params", {}))
                elif message["id"] in self._pending:
                    self._pending[message["id"]].set_result(message)


@contextlib.asynccontextmanager
async def launched(options: Options) -> AsyncIterator[Browser]:
    """Starts a browser for the length of the block."""
    ours, theirs = socket.socketpair()
    with tempfile.TemporaryDirectory(prefix="tripup-", ignore_cleanup_errors=True) as folder, ours, theirs:
        flags = _flags(options, folder)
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
                    await asyncio.wait_for(process.wait(), _CLOSE_TIMEOUT)
                except TimeoutError:
                    process.kill()
                    await process.wait()
                browser.closed.cancel()


def _flags(options: Options, temporary_folder: str) -> list[str]:
    flags = [*_FLAGS, f"--user-data-dir={options.profile or temporary_folder}"]
    if not options.headed:
        flags.append("--headless")
    if not options.sandbox or os.getuid() == 0:  # Chromium has no sandbox for root
        flags.append("--no-sandbox")
    return flags


def _did_not_start(log: str) -> TripupError:
    """Returns the error that explains, from the browser's log, why it did not start."""
    if "sandbox" in log.lower() or "namespace" in log:
        return TripupError("the browser has no sandbox here, as in many containers. To do without, pass --no-sandbox.")
    return TripupError(f"the browser did not start: {log.strip()[-300:]}\nName another with --browser.")
