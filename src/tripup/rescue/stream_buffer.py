"""Forwards a model's streamed text to the agent as it comes, and holds back all that the agent would act on.

An agent acts on a tool call, or on the end of a reply. Were either to reach it before the journal, a resume could be
given another reply, and would then diverge from the writes that the first one had led to.
"""

import aiohttp

from tripup.core.neutral import RawResponse
from tripup.proxy.model_codec import ModelCodec
from tripup.proxy.relay import Headers, read_limited

_FRAME_ENDS = {"text/event-stream": (b"\n\n", b"\r\n\r\n"), "application/x-ndjson": (b"\n",)}
_LONGEST_PREAMBLE = 16_384  # bytes with no text, such as a model's thinking


class StreamBuffer:
    """Buffers the first try at one streamed call. Until text is forwarded, the agent does not notice a retry."""

    def __init__(self, codec: ModelCodec) -> None:
        self._codec = codec
        self._headers: Headers = ()
        self._frame_ends: tuple[bytes, ...] = ()  # empty when nothing more may be forwarded
        self._first_frames = b""  # that were forwarded; later frames cannot be read without them
        self._held = bytearray()
        codec.relay.headers["Accept-Encoding"] = "identity"

    @property
    def has_forwarded(self) -> bool:
        """Whether any of the reply has reached the agent."""
        return bool(self._first_frames)

    async def read(self, reply: aiohttp.ClientResponse, headers: Headers) -> bytes:
        """Returns the whole body of a reply, and forwards its text on the way."""
        if reply.status == 200 and reply.headers.get("content-encoding", "identity") == "identity":
            self._headers = headers
            self._frame_ends = _FRAME_ENDS.get(reply.content_type, ())
        return await read_limited(reply.content, reply.content_length, self._on_chunk)

    async def release(self) -> None:
        """Forwards the rest of a stream that has begun. Call it once the reply is on disk."""
        if self.has_forwarded:
            await self._codec.relay.stream_chunk(200, self._headers, bytes(self._held))

    async def _on_chunk(self, chunk: bytes) -> None:
        self._held += chunk
        ends = [self._held.rfind(end) + len(end) for end in self._frame_ends if end in self._held]
        if not ends:
            return
        frames = bytes(self._held[: max(ends)])
        dialect = self._codec.dialect
        response = RawResponse(200, (), (self._first_frames + frames,), streamed=True)
        reply = dialect.read_reply(self._codec.request, response)
        if reply.tool_calls or reply.stop or dialect.read_error(response) or frames.rstrip().endswith(b"[DONE]"):
            self._frame_ends = ()
        elif self.has_forwarded or reply.text or len(frames) > _LONGEST_PREAMBLE:
            self._first_frames = self._first_frames or frames
            del self._held[: len(frames)]
            await self._codec.relay.stream_chunk(200, self._headers, frames)
