"""Handles the calls of one start of a real job's agent.

A drill's faults are injected below the journal and the failure handler, which take them for the provider's own.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from sys import maxsize

from tripup.core.calls import Call, Seam
from tripup.core.neutral import RawResponse
from tripup.core.targets import target_name
from tripup.engine.agent_runner import AgentRunner
from tripup.errors import TripupError
from tripup.faults.actions import Ending
from tripup.faults.plan.schedule import Schedule
from tripup.proxy.exchange import NO_REPLY, UNSENT, Delivery, Exchange
from tripup.proxy.ledger import Ledger
from tripup.proxy.model_codec import ModelCodec
from tripup.proxy.session import Session
from tripup.rescue import proposals, timeline
from tripup.rescue.divergence import Divergence
from tripup.rescue.entries import Proposed, Unseen
from tripup.rescue.failover import FailureHandler, NeedsApproval, provider_of
from tripup.rescue.inflight_calls import InflightCall, first_of
from tripup.rescue.journal import Journal, is_write
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.stream_buffer import StreamBuffer
from tripup.review import decisions

_GRACE = 15.0  # seconds for a call that is under way to end, once the agent has gone
_POLL_SECONDS = 0.02


class RescueSession(Session):
    """A session that replays finished calls from the journal, and makes and records all the others."""

    def __init__(
        self, runner: AgentRunner, journal: Journal, handler: FailureHandler, drill: Schedule, holds_streams: bool
    ) -> None:
        clock = runner.context.launcher.clock(False)
        policy = runner.policy
        super().__init__(journal, clock, drill, Ledger(policy.undo), policy, most_calls=maxsize)
        self.journal = journal
        self.stop_reason = ""  # set if the job needs a person
        self.stream_broke = False  # the agent was killed, because it had the start of a reply that then failed
        self._failure_handler = handler
        self._holds_streams = holds_streams
        self._inflight: list[InflightCall] = []  # until the agent has their reply
        self._abandoned: dict[str, InflightCall] = {}  # that the agent disconnected from, and has not repeated since
        self._disconnected: dict[int, asyncio.Event] = {}  # by the id of each exchange
        self._divergence_lock = asyncio.Lock()

    def enter(self, call: Call) -> None:
        super().enter(call)
        record = self.journal.record
        tool = target_name(call.target)
        if call.opaque and call.write and all(unseen.tool != tool for unseen in record.all(Unseen)):
            record.append(Unseen(tool))

    @asynccontextmanager
    async def serving(self, exchange: Exchange) -> AsyncIterator[Delivery]:
        disconnected = asyncio.Event()
        self._disconnected[id(exchange)] = disconnected
        try:
            async with super().serving(exchange) as delivery:
                yield delivery
        finally:
            disconnected.set()
            del self._disconnected[id(exchange)]

    async def decide(self, exchange: Exchange) -> tuple[Delivery, float]:
        call = exchange.call
        disconnected = self._disconnected.get(id(exchange))
        if self.stop_reason or self.stream_broke or disconnected is None:
            return Delivery(NO_REPLY), 0
        if proposals.DECIDING_PATH in call.target or decisions.DECIDING_PATH in call.target:
            refusal = exchange.codec.made_up("tripup: an agent cannot decide this.", 403)
            exchange.codec.observe(call, refusal)
            return Delivery(refusal), 0
        if exchange.settled:
            return await super().decide(exchange)
        request = self.journal.matcher.of(exchange.lines)
        call.key = request.exact
        inflight = self._reattach(exchange)
        if inflight is None:
            finished = self.journal.replay.take(request)
            if finished:
                self.journal.claim(exchange, finished)
                return await super().decide(exchange)
            inflight = InflightCall(exchange, request, buffer=self._buffer_for(exchange))
            self._inflight.append(inflight)
            inflight.task = asyncio.create_task(self._make_call(inflight))
        await first_of(asyncio.wait([inflight.task]), disconnected.wait())
        if disconnected.is_set() or inflight.task.cancelled():
            inflight.mark_disconnected()
            self._abandoned[request.loose] = inflight
            return Delivery(NO_REPLY), 0
        self._inflight.remove(inflight)
        self._abandoned.pop(request.loose, None)
        return await self._reply_from(inflight, exchange, disconnected), 0

    async def _reply_from(self, inflight: InflightCall, exchange: Exchange, disconnected: asyncio.Event) -> Delivery:
        """Returns the reply of a call that has ended, for the exchange that is waiting for it."""
        call = exchange.call
        delivery = inflight.task.result() or Delivery(NO_REPLY)
        if inflight.exchange is not exchange:  # the agent timed out and asked again
            call.source = inflight.exchange.call.source
            exchange.codec.observe(call, delivery.response)
        elif inflight.buffer and inflight.buffer.has_forwarded and inflight.tries > 1:
            # The agent has the start of one reply, and the journal has another.
            self.stream_broke = True
            self.kill()
            await disconnected.wait()
            return Delivery(NO_REPLY)
        elif inflight.buffer and delivery.response.status:
            await inflight.buffer.release()
        if inflight.alternate:
            call.note = f'answered by the alternate "{inflight.alternate}"'
        return delivery

    async def finish_calls(self, exit_code: int | None) -> bool:
        """Waits for the calls that outlived the agent, and returns whether the agent must be started again.

        It must if a stream broke, or if it gave up on a held call that can now be answered.
        """
        was_killed = exit_code is None or exit_code < 0
        for inflight in self._inflight:
            inflight.mark_disconnected()
        if exit_code and exit_code > 0:  # it may have timed out on a stream that was held back: a resume will want it
            await self._wait_for_calls(_is_stream, math.inf)
        await self._wait_for_calls(_is_model_or_write, _GRACE)
        if was_killed or self.stop_reason:
            return self.stream_broke and not self.stop_reason
        held = [inflight.task for inflight in self._inflight if inflight.held]
        if held:
            await asyncio.wait(held)
        return any(inflight.held for inflight in self._abandoned.values()) and not self.stop_reason

    async def cancel_calls(self) -> None:
        """Cancels the calls that remain. A write first gets time to end, so that the record says if it was made."""
        try:
            await self._wait_for_calls(is_write, _GRACE)
        finally:
            for inflight in self._inflight:
                inflight.task.cancel()
            await asyncio.gather(*(inflight.task for inflight in self._inflight), return_exceptions=True)

    async def _wait_for_calls(self, selects: Callable[[Exchange], bool], seconds: float) -> None:
        """Waits until each selected call has ended or is held. Those that take longer than `seconds` are cancelled."""
        selected = [inflight for inflight in self._inflight if selects(inflight.exchange)]
        deadline = asyncio.get_running_loop().time() + seconds
        while any(not (inflight.task.done() or inflight.held) for inflight in selected):
            if asyncio.get_running_loop().time() > deadline:
                for inflight in selected:
                    if not inflight.held:
                        inflight.task.cancel()
            await asyncio.sleep(_POLL_SECONDS)

    def _buffer_for(self, exchange: Exchange) -> StreamBuffer | None:
        """Returns a buffer that forwards a stream's text as it comes, or None if the whole reply must be held.

        If a forwarded stream fails, the agent has to start again. That must not be known to repeat anything.
        """
        codec = exchange.codec
        may_restart = not (self._holds_streams or self.unseen or self.journal.record.all(Unseen))
        if isinstance(codec, ModelCodec) and codec.request.stream and may_restart:
            return StreamBuffer(codec)
        return None

    def _reattach(self, exchange: Exchange) -> InflightCall | None:
        """Returns the same call if it is already being made, and the agent had stopped waiting for it."""
        call = exchange.call
        # An MCP call is never reattached, because its client has told the server to cancel it.
        if not (call.request or (call.write and call.seam is Seam.HTTP)):
            return None
        for inflight in self._inflight:
            task = inflight.task
            was_dropped = task.done() and (task.cancelled() or task.result() is None)
            if not (inflight.agent_is_waiting or was_dropped) and inflight.request.exact == call.key:
                inflight.agent_is_waiting = True
                return inflight
        return None

    async def _make_call(self, inflight: InflightCall) -> Delivery | None:
        """Makes a call for real, with an entry in the journal before and after. Any error stops the job."""
        exchange = inflight.exchange
        try:
            await self._check_divergence(inflight)
            if self.stop_reason:
                return None
            number = self.journal.begin(exchange, provider_of(exchange.call))
            attempt = partial(self._attempt, inflight)
            if exchange.call.request:
                delivery = await self._failure_handler.answer(inflight, attempt)
            else:
                delivery = await attempt(exchange)
            if delivery:
                self.journal.finish(
                    number, exchange, delivery.response, inflight.alternate, delivered=inflight.agent_is_waiting
                )
            return delivery
        except (NeedsApproval, TripupError, OSError) as error:  # a full disk too: with no journal, nothing may go on
            self._stop_job(str(error))
        except Exception as error:  # a defect of ours must not lose the job
            self._stop_job(f"tripup failed on {exchange.call.target}: {error!r}")
        return None

    def _stop_job(self, why: str) -> None:
        """Kills the agent while it still waits, so that it cannot take the stop for a failure and skip work."""
        self.stop_reason = self.stop_reason or why
        self.kill()
        for inflight in self._inflight:
            if inflight.held and inflight.task is not asyncio.current_task():
                inflight.task.cancel()

    async def _attempt(self, inflight: InflightCall, exchange: Exchange) -> Delivery:
        """Tries a call once. The caller cannot tell whether the reply came from a drill's fault or from the service."""
        call = exchange.call
        forward = exchange.forward
        real_response = UNSENT
        inflight.tries += 1

        async def forward_and_keep(pass_on: bool) -> RawResponse:
            nonlocal real_response
            codec = exchange.codec
            if isinstance(codec, ModelCodec):
                # Only the buffer may pass on a model's reply before it is in the journal.
                may_stream = pass_on and inflight.tries == 1 and not inflight.disconnects
                codec.relay.reader = inflight.buffer.read if inflight.buffer and may_stream else None
                pass_on = False
            real_response = await forward(pass_on)
            return real_response

        exchange.forward = forward_and_keep
        try:
            delivery, delay = await super().decide(exchange)
        finally:
            exchange.forward = forward
        if self.killed:  # the agent has died, and tripup has not
            self.killed = False
            delivery = Delivery(real_response)
        elif delay == math.inf or delivery.ending in (Ending.SILENCE, Ending.PINGS):
            await asyncio.Event().wait()  # hangs until it is cancelled
        elif not delay:
            return delivery
        await asyncio.sleep(delay)
        exchange.codec.observe(call, delivery.response)
        return delivery

    async def _check_divergence(self, inflight: InflightCall) -> None:
        """Holds a call that diverges from the journal until a person approves it, or raises NeedsApproval."""
        journal = self.journal
        approvals = self._failure_handler.approvals
        async with self._divergence_lock:
            while not self.stop_reason:
                divergence = journal.divergence.check(inflight.exchange, inflight.request)
                if divergence is None:
                    return
                proposal = self._proposal_to_continue(divergence)
                inflight.held = True
                approvals.post(proposal)
                if not approvals.is_attended:
                    raise NeedsApproval(proposal.failed)
                decided = await approvals.wait_for_decision(proposal)
                if decided.answer != "approved":
                    raise NeedsApproval(f"{proposal.failed}, and going on was {timeline.verdict(decided)}")
                journal.divergence.waive(len(journal.record.entries), writes_too=bool(divergence.write))

    def _proposal_to_continue(self, divergence: Divergence) -> Proposed:
        noun = "write" if divergence.write else "call"
        return Proposed(
            id=proposals.new_id(),
            kind="departure",
            failed="the job has left its journal",
            detected=divergence.why,
            kept=JournalIndex(self.journal.record).progress(),
            proposal=f"go on, and make for real each {noun} that the journal lacks, though it may repeat finished work",
            call=divergence.write,
            difference=divergence.difference,
        )


def _is_model_or_write(exchange: Exchange) -> bool:
    return exchange.call.request is not None or is_write(exchange)


def _is_stream(exchange: Exchange) -> bool:
    request = exchange.call.request
    return request is not None and request.stream
