"""Lets a model's words through to the agent as they come, and holds back all that the agent would act on.

An agent acts on a tool call, or on the end of a reply. Were either to reach it before the journal, a resume could be
given another reply, and would then leave the writes that the first one had led to.
"""

import aiohttp

from tripup.core.neutral import RawResponse
from tripup.proxy.model_codec import ModelCodec
from tripup.proxy.relay import Headers, read_limited

_FRAME_ENDS = {"text/event-stream": (b"\n\n", b"\r\n\r\n"), "application/x-ndjson": (b"\n",)}
_LONGEST_PREAMBLE = 16_384  # bytes with no text, such as a model's thinking


class StreamBuffer:
    """For the first try at one call. Until the first word has passed, a failure can be mended unseen."""

    def __init__(self, codec: ModelCodec) -> None:
        self._codec = codec
        self._headers: Headers = ()
        self._frame_ends: tuple[bytes, ...] = ()  # none once it has shut
        self._opening = b""  # the first frames that passed, without which later ones cannot be read
        self._held = bytearray()
        codec.relay.headers["Accept-Encoding"] = "identity"

    @property
    def has_flowed(self) -> bool:
        return bool(self._opening)

    async def read(self, reply: aiohttp.ClientResponse, headers: Headers) -> bytes:
        if reply.status == 200 and reply.headers.get("content-encoding", "identity") == "identity":
            self._headers, self._frame_ends = headers, _FRAME_ENDS.get(reply.content_type, ())
        return await read_limited(reply.content, reply.content_length, self._take)

    async def release(self) -> None:
        """Once the reply is on disk."""
        if self.has_flowed:
            await self._codec.relay.pass_on(200, self._headers, bytes(self._held))

    async def _take(self, chunk: bytes) -> None:
        self._held += chunk
        ends = [place + len(end) for end in self._frame_ends if (place := self._held.rfind(end)) >= 0]
        if not ends:
            return
        frames, dialect = bytes(self._held[: max(ends)]), self._codec.dialect
        wire = RawResponse(200, (), (self._opening + frames,), streamed=True)
        reply = dialect.read_reply(self._codec.request, wire)
        if reply.tool_calls or reply.stop or dialect.read_error(wire) or frames.rstrip().endswith(b"[DONE]"):
            self._frame_ends = ()
        elif self.has_flowed or reply.text or len(frames) > _LONGEST_PREAMBLE:
            self._opening = self._opening or frames
            del self._held[: len(frames)]
            await self._codec.relay.pass_on(200, self._headers, frames)
