"""One start of a real job's agent. The journal and the guard stand above a drill's faults, as above a provider."""

import asyncio
import math
from collections.abc import AsyncIterator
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
from tripup.rescue.entries import Proposed, Unseen
from tripup.rescue.failover import FailureHandler, NeedsApproval, provider_of
from tripup.rescue.inflight_calls import InflightCall, first_of
from tripup.rescue.journal import Journal, is_write
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.stream_buffer import StreamBuffer

_GRACE = 15.0  # seconds for a call that is under way to end, once the agent has gone


class RescueSession(Session):
    def __init__(
        self, runner: AgentRunner, journal: Journal, guard: FailureHandler, drill: Schedule, holds_streams: bool
    ) -> None:
        clock, policy = runner.context.launcher.clock(False), runner.policy
        super().__init__(journal, clock, drill, Ledger(policy.undo), policy, most_calls=maxsize)
        self.journal, self._guard = journal, guard
        self.stopped = ""  # why, if the job needs a person
        self.was_cut = False  # the agent was ended, since it had heard the start of a reply that then failed
        self._holds_streams = holds_streams
        self._flights: list[InflightCall] = []  # until the agent has their reply
        self._given_up: dict[str, InflightCall] = {}  # that the agent hung up on, and has not asked for since
        self._gone: dict[int, asyncio.Event] = {}  # by the id of each exchange: the agent has stopped waiting
        self._departing = asyncio.Lock()

    def enter(self, call: Call) -> None:
        super().enter(call)
        record, tool = self.journal.record, target_name(call.target)
        if call.opaque and call.write and all(unseen.tool != tool for unseen in record.all(Unseen)):
            record.append(Unseen(tool))

    @asynccontextmanager
    async def serving(self, exchange: Exchange) -> AsyncIterator[Delivery]:
        gone = self._gone[id(exchange)] = asyncio.Event()
        try:
            async with super().serving(exchange) as delivery:
                yield delivery
        finally:
            gone.set()
            del self._gone[id(exchange)]

    async def decide(self, exchange: Exchange) -> tuple[Delivery, float]:
        call, gone = exchange.call, self._gone.get(id(exchange))
        if self.stopped or self.was_cut or gone is None:
            return Delivery(NO_REPLY), 0
        if proposals.DECIDING_PATH in call.target:
            exchange.codec.observe(call, wire := exchange.codec.made_up("tripup: an agent cannot decide this.", 403))
            return Delivery(wire), 0
        if exchange.settled:
            return await super().decide(exchange)
        request = self.journal.likeness.of(exchange.lines)
        call.key = request.exact
        flight = self._rejoin(exchange)
        if flight is None and (finished := self.journal.replay.take(request)):
            self.journal.claim(exchange, finished)
            return await super().decide(exchange)
        if flight is None:
            self._flights.append(flight := InflightCall(exchange, request, valve=self._valve_for(exchange)))
            flight.task = asyncio.create_task(self._fly(flight))
        await first_of(asyncio.wait([flight.task]), gone.wait())
        if gone.is_set() or flight.task.cancelled():
            flight.hang_up()
            self._given_up[request.loose] = flight
            return Delivery(NO_REPLY), 0
        self._flights.remove(flight)
        self._given_up.pop(request.loose, None)
        delivery = flight.task.result() or Delivery(NO_REPLY)
        if flight.exchange is not exchange:
            call.source = flight.exchange.call.source
            exchange.codec.observe(call, delivery.wire)
        elif flight.valve and flight.valve.has_flowed and flight.tries > 1:
            self.was_cut = True
            self.kill()
            await gone.wait()
            return Delivery(NO_REPLY), 0
        elif flight.valve and delivery.wire.status:
            await flight.valve.release()
        if flight.alternate:
            call.note = f'answered by the alternate "{flight.alternate}"'
        return delivery, 0

    async def land(self, exit_code: int | None) -> bool:
        """Once the agent has ended. Whether it gave up on a call that can now be answered, and so must restart."""
        was_killed = exit_code is None or exit_code < 0
        for flight in self._flights:
            flight.hang_up()
        if exit_code and exit_code > 0:  # it may have timed out on a stream that was held back: a resume will want it
            await self._wait_for([flight for flight in self._flights if _is_stream(flight)], math.inf)
        await self._wait_for([flight for flight in self._flights if _is_work(flight)], _GRACE)
        if was_killed or self.stopped:
            return self.was_cut and not self.stopped
        if held := [flight.task for flight in self._flights if flight.held]:
            await asyncio.wait(held)
        return any(flight.held for flight in self._given_up.values()) and not self.stopped

    async def abandon(self) -> None:
        """A write that is under way gets time to end, so that its fate is known."""
        try:
            await self._wait_for([flight for flight in self._flights if is_write(flight.exchange)], _GRACE)
        finally:
            for flight in self._flights:
                flight.task.cancel()
            await asyncio.gather(*(flight.task for flight in self._flights), return_exceptions=True)

    async def _wait_for(self, flights: list[InflightCall], seconds: float) -> None:
        """Until each has ended, or waits for something other than its service."""
        deadline = asyncio.get_running_loop().time() + seconds
        while any(not (flight.task.done() or flight.held) for flight in flights):
            if asyncio.get_running_loop().time() > deadline:
                for flight in flights:
                    if not flight.held:
                        flight.task.cancel()
            await asyncio.sleep(0.02)

    def _valve_for(self, exchange: Exchange) -> StreamBuffer | None:
        """If the stream then fails, the agent has to start again. That must not be known to repeat anything."""
        codec, may_restart = exchange.codec, not (self._holds_streams or self.unseen or self.journal.record.all(Unseen))
        return StreamBuffer(codec) if isinstance(codec, ModelCodec) and codec.request.stream and may_restart else None

    def _rejoin(self, exchange: Exchange) -> InflightCall | None:
        """The same call, if the agent stopped waiting for it. An MCP client has told its server to cancel."""
        call = exchange.call
        if not (call.request or (call.write and call.seam is Seam.HTTP)):
            return None
        for flight in self._flights:
            was_dropped = flight.task.done() and (flight.task.cancelled() or flight.task.result() is None)
            if not (flight.listening or was_dropped) and flight.request.exact == call.key:
                flight.listening = True
                return flight
        return None

    async def _fly(self, flight: InflightCall) -> Delivery | None:
        exchange = flight.exchange
        try:
            await self._keep_course(flight)
            if self.stopped:
                return None
            number = self.journal.begin(exchange, provider_of(exchange.call))
            attempt = partial(self._attempt, flight)
            delivery = await (self._guard.answer(flight, attempt) if exchange.call.request else attempt(exchange))
            if delivery:
                self.journal.finish(number, exchange, delivery.wire, flight.alternate, heard=flight.listening)
            return delivery
        except (NeedsApproval, TripupError, OSError) as error:  # a full disk too: with no journal, nothing may go on
            self._stop(str(error))
        except Exception as error:  # a defect of ours must not lose the job
            self._stop(f"tripup failed on {exchange.call.target}: {error!r}")
        return None

    def _stop(self, why: str) -> None:
        """The agent is ended while it still waits, so that it cannot take the stop for a failure and skip work."""
        self.stopped = self.stopped or why
        self.kill()
        for flight in self._flights:
            if flight.held and flight.task is not asyncio.current_task():
                flight.task.cancel()

    async def _attempt(self, flight: InflightCall, exchange: Exchange) -> Delivery:
        """What came back, from a drill's fault or from the service: nothing above this can tell which."""
        call, forward, truth = exchange.call, exchange.forward, UNSENT
        flight.tries += 1

        async def noting(pass_on: bool) -> RawResponse:
            nonlocal truth
            if isinstance(codec := exchange.codec, ModelCodec):
                flows = pass_on and flight.tries == 1 and not flight.hang_ups
                codec.relay.reader, pass_on = flight.valve.read if flight.valve and flows else None, False
            return (truth := await forward(pass_on))

        exchange.forward = noting
        try:
            delivery, delay = await super().decide(exchange)
        finally:
            exchange.forward = forward
        if self.killed:  # the agent has died, and tripup has not
            self.killed, delivery = False, Delivery(truth)
        elif delay == math.inf or delivery.ending in (Ending.SILENCE, Ending.PINGS):
            await asyncio.Event().wait()
        elif not delay:
            return delivery
        await asyncio.sleep(delay)
        exchange.codec.observe(call, delivery.wire)
        return delivery

    async def _keep_course(self, flight: InflightCall) -> None:
        journal, desk = self.journal, self._guard.desk
        async with self._departing:
            while not self.stopped and (departure := journal.course.judge(flight.exchange, flight.request)):
                proposal = Proposed(
                    proposals.new_id(),
                    "departure",
                    "the job has left its journal",
                    departure.why,
                    JournalIndex(journal.record).progress(),
                    f"go on, and make for real each {'write' if departure.write else 'call'} that the journal lacks, "
                    "though it may repeat finished work",
                    call=departure.write,
                    difference=departure.difference,
                )
                flight.held = True
                desk.post(proposal)
                if not desk.is_attended:
                    raise NeedsApproval(proposal.failed)
                if (decided := await desk.answer(proposal)).answer != "approved":
                    raise NeedsApproval(f"{proposal.failed}, and going on was {timeline.verdict(decided)}")
                journal.course.waive(len(journal.record.entries), writes_too=bool(departure.write))


def _is_work(flight: InflightCall) -> bool:
    return flight.exchange.call.request is not None or is_write(flight.exchange)


def _is_stream(flight: InflightCall) -> bool:
    request = flight.exchange.call.request
    return request is not None and request.stream
