"""The seam of background responses. One is a single model call, however often the agent polls it."""

import asyncio
import contextlib
import re
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote

from aiohttp import web
from msgspec.structs import replace

from tripup.core.calls import Call, Seam
from tripup.core.neutral import Problem, RawResponse, is_transient_failure
from tripup.faults.actions import Ending
from tripup.protocols import detect, http_responses, sse
from tripup.protocols.loose_json import Json, as_dict, as_int, as_str, loads
from tripup.protocols.responses_items import PROTOCOL
from tripup.protocols.responses_jobs import RUNNING, continued, ends_response, unfinished
from tripup.protocols.stream_failures import failed_response
from tripup.proxy.bodies import form_fields
from tripup.proxy.exchange import NO_REPLY, Delivery, Exchange, Forward
from tripup.proxy.model_codec import ModelCodec
from tripup.proxy.model_seam import ModelSeam
from tripup.proxy.relay import SEND_ERRORS, Relay, read_limited
from tripup.proxy.seam import AgentRequest, SeamContext
from tripup.proxy.upstream import Counted

_JOB_PATH = re.compile(r"/responses/([^/]+)(/cancel)?$")
_FIRST_WAIT = 0.05  # seconds between two polls of the provider
_LONGEST_WAIT = 2.0
_MOST_FAILED_POLLS = 8  # in a row
_MOST_JOBS = 256  # a proxy may run for months


@dataclass
class _Job:
    """One background response, as far as the agent may know it."""

    exchange: Exchange
    codec: ModelCodec
    response: Json = field(default_factory=dict)  # in its latest state
    events: list[Json] = field(default_factory=list)  # of its stream
    is_upstream: bool = False  # the provider is working on it now
    is_cancelled: bool = False
    polls: int = 0
    has_shown_end: bool = False
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    _unfinished_frame: bytes = b""

    @property
    def id(self) -> str:
        return as_str(self.response.get("id"))

    @property
    def is_broken(self) -> bool:
        """Whether its stream stopped before the response had ended."""
        is_open = self.codec.request.stream and not any(map(ends_response, self.events))
        return is_open and not (self.is_upstream or self.is_cancelled)

    def take_chunk(self, chunk: bytes) -> None:
        """Adds the events in one more piece of its stream."""
        frames, self._unfinished_frame = sse.split(self._unfinished_frame + chunk)
        self.set_events(self.events + http_responses.events(b"".join(frames)))

    def set_events(self, events: list[Json]) -> None:
        self.events = [event for event in events if event.get("type") != "error"]  # it broke only the connection
        latest = next((event for event in reversed(self.events) if "response" in event), {})
        self.response = as_dict(latest.get("response"))
        self.changed.set()

    def poll(self) -> Json:
        """Returns the response for one more poll. Even a replayed one is in progress at the first."""
        self.polls += 1
        if self.is_cancelled:
            return unfinished(self.response, "cancelled")
        is_early = self.polls == 1 and not self.codec.request.stream
        # One that was recorded as cancelled runs until the agent cancels it again.
        if is_early or self.response.get("status") in (*RUNNING, "cancelled"):
            return unfinished(self.response, "in_progress")
        self.has_shown_end = True
        return {**self.response, "background": True}


class BackgroundSeam(ModelSeam):
    """Serves a request with `background` set, and then answers its polls, its resumed streams and its cancellation."""

    def __init__(self, context: SeamContext) -> None:
        super().__init__(context)
        self._jobs: list[_Job] = []

    def claims(self, request: AgentRequest) -> bool:
        relay = request.relay
        if relay.method == "POST" and as_dict(request.body).get("background") is True:
            dialect = detect(relay.path, request.body)
            return dialect is not None and dialect.protocol == PROTOCOL and "upgrade" not in relay.request.headers
        return self._job_of(relay) is not None

    async def answer(self, request: AgentRequest) -> web.StreamResponse:
        relay = request.relay
        job = self._job_of(relay)
        if job is None:
            return await self._create(relay, request.body)
        if relay.method == "GET" and job.is_broken:
            return await self._fetch_again(relay, job)
        with self.session.clock.busy():
            if relay.method == "POST":
                return await self._cancel(relay, job)
            return await self._show(relay, job)

    def _job_of(self, relay: Relay) -> _Job | None:
        """Returns the job that a request polls or cancels."""
        found = _JOB_PATH.search(relay.bare_path)
        if not found or relay.method != ("POST" if found[2] else "GET"):
            return None
        return next((job for job in reversed(self._jobs) if job.id == found[1]), None)

    async def _create(self, relay: Relay, body: Json) -> web.StreamResponse:
        dialect = detect(relay.path, body)
        assert dialect
        exchange = self._exchange(relay, dialect, body)
        assert isinstance(exchange.codec, ModelCodec)
        job = _Job(exchange, exchange.codec)
        self._jobs = [*self._jobs[-_MOST_JOBS:], job]
        exchange.forward = partial(self._run_upstream, job, exchange.forward)
        relay.headers["Accept-Encoding"] = "identity"
        if not job.codec.request.stream:
            return await self.serve(relay, exchange, send=partial(self._accept, job))

        async def send_stream(delivery: Delivery) -> web.StreamResponse:
            job.set_events(http_responses.events(delivery.response.body) or job.events)
            return await relay.send(delivery, self.session.clock, dialect.ping_frame())

        relay.on_chunk = job.take_chunk
        return await self.serve(relay, exchange, send=send_stream)

    async def _accept(self, job: _Job, delivery: Delivery) -> web.StreamResponse:
        """Tells the agent that its response is queued, and keeps the reply for its polls. An error is sent as it is."""
        response = delivery.response
        whole = as_dict(loads(response.body))
        if not job.response and response.status == 200 and whole.get("id"):
            job.response = whole
            delivery = Delivery(http_responses.json_response(unfinished(whole, "queued")))
        return await job.codec.relay.send(delivery, self.session.clock)

    async def _run_upstream(self, job: _Job, forward: Forward, may_stream: bool) -> RawResponse:
        """Returns the provider's finished response. If `may_stream`, the agent may poll it in the meantime."""
        relay = job.codec.relay
        with self.session.clock.busy():  # the agent's time must not run ahead of the provider's
            job.is_upstream = True
            try:
                if job.codec.request.stream:
                    return await forward(may_stream)
                created = await forward(False)
                opening = as_dict(loads(created.body))
                if created.status != 200 or opening.get("status") not in RUNNING:
                    return created
                if may_stream:
                    job.response = opening
                    await relay.send_early(created)
                response = await self._await_end(job, as_str(opening.get("id")))
                if may_stream:
                    ended = as_dict(loads(response.body)) if response.status == 200 else {}
                    job.response = ended or failed_response(job.codec.request, job.id)
                return response
            finally:
                job.is_upstream = False
                job.changed.set()

    async def _await_end(self, job: _Job, reply_id: str) -> RawResponse:
        """Polls the provider until the response has ended."""
        wait = _FIRST_WAIT
        failures = 0
        while True:
            await asyncio.sleep(wait)
            wait = min(2 * wait, _LONGEST_WAIT)
            response = await _ask_about(job.codec.relay, "GET", quote(reply_id))
            failures = failures + 1 if is_transient_failure(response) else 0
            if failures >= _MOST_FAILED_POLLS:
                return NO_REPLY  # a 429 here would have the response made again
            if not failures and as_dict(loads(response.body)).get("status") not in RUNNING:
                return response

    async def _cancel(self, relay: Relay, job: _Job) -> web.StreamResponse:
        if job.is_upstream and not job.is_cancelled:
            await _ask_about(job.codec.relay, "POST", f"{quote(job.id)}/cancel")
        job.is_cancelled = not job.has_shown_end
        return await relay.send(Delivery(http_responses.json_response(job.poll())), self.session.clock)

    async def _show(self, relay: Relay, job: _Job, ending: Ending = Ending.CLEAN) -> web.StreamResponse:
        """Answers a poll, or streams the events after the one that the agent names."""
        clock = self.session.clock
        codec = job.codec
        query = form_fields(relay.path.partition("?")[2])
        if query.get("stream") != "true":
            return await relay.send(Delivery(http_responses.json_response(job.poll())), clock)
        if not codec.request.stream:
            why = "This response cannot be streamed, because it was not created with stream=true."
            refusal = codec.dialect.write_error(codec.request, Problem.BAD_REQUEST, message=why)
            return await relay.send(Delivery(refusal), clock)

        cursor = as_str(query.get("starting_after"))
        after = int(cursor) if cursor.isdecimal() else -1
        was_upstream = job.is_upstream
        while True:
            job.changed.clear()
            events = [event for event in job.events if as_int(event.get("sequence_number")) > after]
            response = http_responses.stream_response(map(http_responses.named_frame, events))
            if not was_upstream:
                break
            is_last = not job.is_upstream
            await relay.stream_chunk(200, response.headers, response.body)
            if is_last:
                break
            after = max([after, *(as_int(event.get("sequence_number")) for event in events)])
            await job.changed.wait()
        return await relay.send(Delivery(response, ending), clock, codec.dialect.ping_frame())

    async def _fetch_again(self, relay: Relay, job: _Job) -> web.StreamResponse:
        """Serves the rest of a broken stream. It is one more try at the call, and so can be faulted again."""
        first = job.exchange.call
        codec = job.codec
        call = Call(
            0, Seam.MODEL, "model", first.aliases, origin=first.origin, dialect=first.dialect, request=first.request
        )
        call.agent = first.agent
        self.session.conversations.join(codec.request, call)

        async def forward(may_stream: bool) -> RawResponse:
            reply = first.true_reply
            if not (reply and reply.stop):
                response = await self._await_end(job, job.id)
                if response.status != 200:
                    return response
                reply = codec.dialect.read_reply(codec.request, response)
            return codec.dialect.write_reply(codec.request, replace(reply, id=job.id))

        async def send(delivery: Delivery) -> web.StreamResponse:
            response = delivery.response
            if response.status != 200 or not response.streamed:
                return await relay.send(delivery, self.session.clock)
            job.set_events(continued(job.events, http_responses.events(response.body)))
            return await self._show(relay, job, delivery.ending)

        exchange = Exchange(call, job.exchange.scope, job.exchange.lines, codec, forward)
        return await self.serve(relay, exchange, send=send)


async def _ask_about(created_by: Relay, method: str, rest_of_path: str) -> RawResponse:
    """Sends the provider a request about a response, with the key and the query of the one that created it."""
    base, mark, query = created_by.url.partition("?")
    url = f"{base.rstrip('/')}/{rest_of_path}{mark}{query}"
    headers = {name: value for name, value in created_by.headers.items() if not name.lower().startswith("content-")}
    with contextlib.suppress(*SEND_ERRORS):
        async with created_by.upstream.send(method, url, encoded=True, counted=Counted.NEVER, headers=headers) as reply:
            body = await read_limited(reply.content, reply.content_length)
            return RawResponse(reply.status, (("content-type", "application/json"),), (body,))
    return NO_REPLY
