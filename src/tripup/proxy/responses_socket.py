"""Serves the Responses API over a WebSocket. Each `response.create` goes to the seams as the POST it stands for."""

import asyncio
import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from tripup.core.limits import MAX_BODY
from tripup.core.neutral import ModelReply, Problem, RawResponse, Stop
from tripup.faults.actions import Ending
from tripup.protocols import DIALECTS, detect, http_responses, sse
from tripup.protocols.loose_json import Json, as_dict, as_list, as_str, dumps, loads, present, without
from tripup.protocols.responses_jobs import ends_turn, error_event, error_response
from tripup.proxy.exchange import NO_REPLY, Delivery
from tripup.proxy.relay import SEND_ERRORS, Headers, Relay, TooLarge, comma_separated
from tripup.proxy.session import Session
from tripup.proxy.upstream import Counted
from tripup.sandbox.process.interfaces import Clock

_PATH = re.compile(r"(/v\d\w*|/openai|/codex)/responses/?$")
_DIALECT = DIALECTS["openai-responses"]


def is_responses_socket(handshake: Relay) -> bool:
    """Returns whether a WebSocket's handshake opens the Responses API."""
    path = handshake.bare_path
    return bool(_PATH.search(path)) or (handshake.at_provider and path.endswith("/responses"))


@dataclass
class _Lane:
    """The requests with one `stream_id`, which are answered in order. Each lane has its own socket to the provider."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    provider: aiohttp.ClientWebSocketResponse | None = None
    latest_id: str = ""  # of the response that the provider holds for that socket


class ResponsesSocket:
    """One WebSocket from the agent. The provider is not reached until a call has to go upstream."""

    def __init__(self, session: Session, handshake: Relay, dispatch: Callable[[Relay], Awaitable[object]]) -> None:
        self._session = session
        self._handshake = handshake
        self._dispatch = dispatch
        offered = comma_separated(handshake.headers.get("sec-websocket-protocol", ""))
        self._agent = web.WebSocketResponse(protocols=offered[:1], max_msg_size=0, autoping=False, compress=False)
        self._lanes: defaultdict[str, _Lane] = defaultdict(_Lane)
        self._warm_ups: dict[str, Json] = {}  # by the id that each was answered with
        self._answering: set[asyncio.Task[None]] = set()

    async def serve(self) -> web.StreamResponse:
        """Answers the agent's events until it hangs up."""
        clock = self._session.clock
        try:
            with clock.busy():
                await self._agent.prepare(self._handshake.request)
            async for message in self._agent:
                with clock.busy():
                    await self._take(message)
        finally:
            for task in self._answering:
                task.cancel()
            for lane in self._lanes.values():
                if lane.provider:
                    self._handshake.upstream.close_soon(lane.provider)
        return self._agent

    async def _take(self, message: aiohttp.WSMessage) -> None:
        if message.type is aiohttp.WSMsgType.PING:
            await self._agent.pong(message.data)
        elif message.type in (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY):
            # In a task, since pings must be answered while a reply is held.
            task = asyncio.create_task(self._answer(as_dict(loads(message.data))))
            self._answering.add(task)
            task.add_done_callback(self._answering.discard)
            await asyncio.sleep(0)  # lets the call begin before the clock may jump

    async def _answer(self, event: Json) -> None:
        stream_id = as_str(event.get("stream_id"))
        lane = self._lanes[stream_id]
        async with lane.turn:
            body = self._after_warm_up(without(event, "type", "stream_id")) | {"stream": True}
            relay = _SocketRelay(self._handshake, self._agent, lane, stream_id, body)
            with contextlib.suppress(ConnectionError):
                if event.get("type") != "response.create":
                    why = f"the event {event.get('type')} on a Responses WebSocket is unsupported"
                    self._session.give_up(why)
                    await self._refuse(relay, body, f"tripup: {why}")
                elif _is_warm_up(body):
                    await self._warm_up(relay, body)
                elif detect(relay.path, body) is None:
                    await self._refuse(relay, body, "tripup: response.create needs a model and an input.")
                else:
                    await self._call(relay)

    async def _call(self, relay: "_SocketRelay") -> None:
        try:
            await self._dispatch(relay)
        finally:
            if not relay.is_answered:  # the agent would wait for ever
                relay.drop()

    async def _refuse(self, relay: Relay, body: Json, why: str) -> None:
        refusal = _DIALECT.write_error(_DIALECT.read_request(relay.path, body), Problem.BAD_REQUEST, message=why)
        await relay.send(Delivery(refusal), self._session.clock)

    async def _warm_up(self, relay: Relay, body: Json) -> None:
        """Answers a request for no output, which is no model call, and keeps its input for the one that follows."""
        reply_id = f"resp_warm_up_{len(self._warm_ups)}"
        self._warm_ups[reply_id] = body
        response = _DIALECT.write_reply(_DIALECT.read_request(relay.path, body), ModelReply((), Stop.END, reply_id))
        await relay.send(Delivery(response), self._session.clock)

    def _after_warm_up(self, body: Json) -> Json:
        """Returns a request that goes on from a warm-up with that one's input before its own."""
        warm_up = self._warm_ups.get(as_str(body.get("previous_response_id")))
        if warm_up is None:
            return body
        previous = present(previous_response_id=warm_up.get("previous_response_id"))
        return without(body, "previous_response_id") | previous | {"input": _items(warm_up) + _items(body)}


def _is_warm_up(body: Json) -> bool:
    return body.get("generate") is False or as_dict(body.get("prompt_cache_options")).get("prewarm") is True


def _items(body: Json) -> list[Json]:
    if isinstance(body.get("input"), str):
        return [{"role": "user", "content": body["input"]}]
    return as_list(body.get("input"))


class _SocketRelay(Relay):
    """One `response.create`, as a streamed POST. The session sees its events as server-sent ones."""

    def __init__(self, handshake: Relay, agent: web.WebSocketResponse, lane: _Lane, stream_id: str, body: Json) -> None:
        super().__init__(
            handshake.request, handshake.origin, handshake.path, handshake.upstream, handshake.secrets, rerouted=False
        )
        self.method = "POST"
        for name in [name for name in self.headers if name.lower().startswith("sec-websocket")]:
            self.headers.popall(name, None)
        self.headers["Content-Type"] = "application/json"
        self.replace_body(dumps(body).encode())
        self.is_answered = False  # the agent has had an event that ends the turn, or has been hung up on
        self._agent = agent
        self._lane = lane
        self._stream_id = stream_id
        self._has_streamed = False
        self._unfinished_frame = b""

    async def read(self) -> None:
        self.secrets.notice_headers(self.headers)

    def can_go_on_from(self, reply_id: str) -> bool:
        """With `store` off, the provider holds a response only for the socket that it came on."""
        return not reply_id or (reply_id == self._lane.latest_id and self._lane.provider is not None)

    async def forward(self, may_stream: bool, counted: Counted = Counted.WHEN_SENT) -> RawResponse:
        lane = self._lane
        try:
            if lane.provider is None or lane.provider.closed:
                lane.provider = await self.upstream.open_websocket(self.url, self.headers, ())
        except aiohttp.WSServerHandshakeError:  # a POST gets the provider's own error, or a reply if it has no sockets
            self.headers["Accept-Encoding"] = "identity"
            return await super().forward(may_stream, counted)
        except SEND_ERRORS as error:
            return self.failed(error)
        self.upstream.add_calls(1)
        # Taken from the lane, so that the reply is read to its end even if the agent hangs up.
        provider = lane.provider
        lane.provider = None
        try:
            response = await self._exchange_events(provider, may_stream)
        except SEND_ERRORS as error:
            response = self.failed(error)
        if response.status and self.agent_port:
            lane.provider = provider
        else:
            self.upstream.close_soon(provider)
        return response

    async def _exchange_events(self, provider: aiohttp.ClientWebSocketResponse, may_stream: bool) -> RawResponse:
        await provider.send_str(dumps({"type": "response.create", **without(as_dict(loads(self.content)), "stream")}))
        frames: list[bytes] = []
        size = 0
        async for message in provider:
            if message.type is not aiohttp.WSMsgType.TEXT:
                continue
            event = as_dict(loads(message.data))
            refusal = error_response(event)
            if refusal and not frames:
                return refusal
            frames.append(sse.frame(message.data, as_str(event.get("type"))))
            size += len(frames[-1])
            if size > MAX_BODY:
                raise TooLarge
            if ends_turn(event):  # `send` passes it on, so that the agent acts only once the call is on record
                self._lane.latest_id = as_str(as_dict(event.get("response")).get("id"))
                self._unfinished_frame = frames[-1] if self._has_streamed else b""
                return http_responses.stream_response([b"".join(frames)])
            if may_stream:
                await self.stream_chunk(200, (), frames[-1])
        self.failure = f"{self.origin} closed its WebSocket before the reply was whole"
        return NO_REPLY

    async def stream_chunk(self, status: int, headers: Headers, chunk: bytes) -> None:
        if status != 200:
            return
        self._has_streamed = True
        frames, self._unfinished_frame = sse.split(self._unfinished_frame + chunk)
        for event in sse.parse(b"".join(frames)):
            if event.data != "[DONE]":
                await self._send_event(event.data)

    async def send(self, delivery: Delivery, clock: Clock, ping: bytes = b"") -> web.StreamResponse:
        response = delivery.response
        if not response.status:
            self.drop()
            return self._agent
        if self._has_streamed:
            await self.stream_chunk(200, (), b"")
        elif response.status >= 300 or (not response.streamed and as_dict(loads(response.body)).get("error")):
            await self._send_event(dumps(error_event(self.dated(delivery, clock))))
        elif response.streamed:
            await self.stream_chunk(200, (), response.body)
        else:  # a gateway has no way to put its page into a socket
            self.drop()

        if delivery.ending in (Ending.SILENCE, Ending.PINGS):
            await clock.hold(math.inf)
        elif delivery.ending is Ending.ABORT:
            self.drop()
        elif not self.is_answered:  # only the end of the socket can say that a stream has ended early
            self.is_answered = True
            await self._agent.close()
        return self._agent

    def drop(self) -> None:
        """Ends the agent's connection with no closing frame."""
        self.is_answered = True
        self._drop(reset=False)

    async def _send_event(self, text: str) -> None:
        event = as_dict(loads(text))
        if event and self._stream_id:
            text = dumps({**event, "stream_id": self._stream_id})
        self.is_answered |= ends_turn(event)
        with contextlib.suppress(ConnectionError):
            await self._agent.send_str(text)
