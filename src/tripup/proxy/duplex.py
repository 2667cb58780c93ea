"""Lines in both directions, over one request from the agent's side of a seam."""

import contextlib
from collections.abc import AsyncIterator

from aiohttp import web

from tripup.core.limits import MAX_BODY
from tripup.proxy.relay import TooLarge


class Duplex:
    """Reads `lines` from a request's body while it sends lines in the response."""

    def __init__(self, request: web.BaseRequest) -> None:
        self._request = request
        self.response = web.StreamResponse()
        self.lines = self._read()

    async def open(self) -> None:
        """Sends the head of the response."""
        await self.response.prepare(self._request)

    async def send(self, line: bytes) -> None:
        """Sends one line. It is no error if the agent has hung up."""
        with contextlib.suppress(ConnectionError):
            await self.response.write(line + b"\n")

    def close(self) -> None:
        if self._request.transport:
            self._request.transport.close()

    async def _read(self) -> AsyncIterator[bytes]:
        unfinished = bytearray()
        with contextlib.suppress(ConnectionError):
            while chunk := await self._request.content.readany():
                *ends, rest = chunk.split(b"\n")
                for end in ends:
                    yield bytes(unfinished + end)
                    unfinished.clear()
                unfinished += rest
                if len(unfinished) > MAX_BODY:
                    raise TooLarge
