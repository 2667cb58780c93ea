"""A rig that runs small agents through the real launcher, with no engine and no proxy."""

import asyncio
import contextlib
import os
import ssl
import sys
import textwrap

import pytest
import trustme

from tripup.sandbox.process.interfaces import Launch
from tripup.sandbox.process.launcher import Launcher


class Rig:
    """A launcher, a folder for the agent, and a stand-in for the proxy that does what the request's path says."""

    def __init__(self, tmp_path, loop_runner):
        self.folder = tmp_path / "my agent é"
        self.libraries = tmp_path / "site-packages"
        self.folder.mkdir()
        self.libraries.mkdir()
        self.wait = loop_runner.run
        self.launcher = Launcher(tmp_path / "scratch", 2)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PYTHONPATH": str(self.libraries)}
        self.tls = None

    def file(self, name, text, folder=None):
        path = (folder or self.folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        path.chmod(0o755)
        return path

    def library(self, name, text):
        self.file(name, text, self.libraries)

    def python(self, source):
        self.file("agent.py", source)
        return [sys.executable, "agent.py"]

    def node(self, source):
        self.file("agent.mjs", source)
        return ["node", "agent.mjs"]

    def use_tls(self):
        authority = trustme.CA()
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(self.tls)
        self.env["SSL_CERT_FILE"] = str(self.file("ca.pem", authority.cert_pem.bytes().decode()))

    def run(self, command, **options):
        return self.wait(self.start(command, **options))

    async def start(self, command, *, fast=True, started=None, env=None, **options):
        clock = self.launcher.clock(fast)
        calls = []
        server = await asyncio.start_server(
            lambda *streams: calls.append(asyncio.create_task(_answer(clock, *streams))), "127.0.0.1", 0, ssl=self.tls
        )
        port = server.sockets[0].getsockname()[1]
        url = f"{'https' if self.tls else 'http'}://127.0.0.1:{port}"
        launch = Launch(command, self.folder, self.env | {"URL": url} | (env or {}), (port,), fast=fast, **options)
        self.launch = launch
        self.clock = clock
        try:
            return await self.launcher.run(launch, clock, started)
        finally:
            server.close()
            for call in calls:
                call.cancel()
            await asyncio.gather(*calls, return_exceptions=True)

    def warm(self, command):
        """Runs the command cold and warms it.

        Returns the cold run, and the reason why there will be no forks, if any.
        """
        cold = self.run(command, fast=False)
        return cold, self.wait(self.launcher.warm(self.launch, cold.modules))


async def _answer(clock, reader, writer):
    """Serves `/work/SECONDS` (a real delay), `/hold/SECONDS` (a held call) and `/pings/SECONDS` (a stream)."""
    with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
        _, action, seconds = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode().split("/")
        with clock.busy():
            if action == "pings":
                writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
                while True:
                    await clock.hold(float(seconds))
                    writer.write(b"1\r\n:\r\n")
            if action == "hold":
                await clock.hold(float(seconds))
            else:
                await asyncio.sleep(float(seconds))
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\nConnection: close\r\n\r\ndone")


@pytest.fixture
def rig(tmp_path):
    """A `Rig` whose launcher is open for the length of the test."""
    with asyncio.Runner() as loop_runner:
        rig = Rig(tmp_path, loop_runner)
        rig.wait(rig.launcher.__aenter__())
        yield rig
        rig.wait(rig.launcher.__aexit__())
