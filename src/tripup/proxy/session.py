"""One run of an agent, as the proxy sees it: every seam's calls go through `Session.serving`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from tripup.core.calls import Call, Connection, Source
from tripup.core.end_state import EndState
from tripup.core.limits import MAX_CALLS
from tripup.core.neutral import RawResponse
from tripup.core.registry import explain
from tripup.errors import TripupError
from tripup.faults.actions import Acknowledge, Action, Disconnect, Hold, Kill, Return
from tripup.faults.plan.schedule import Armed, Schedule
from tripup.proxy.call_log import log_call
from tripup.proxy.classify import Policy
from tripup.proxy.conversations import Conversations
from tripup.proxy.doubles import Double
from tripup.proxy.exchange import NO_REPLY, Delivery, Exchange, Resolver
from tripup.proxy.fault_state import FaultState
from tripup.proxy.function_tools import FunctionTools
from tripup.proxy.ledger import Ledger
from tripup.proxy.multi_agent import MultiAgent
from tripup.sandbox.process.interfaces import Clock

if TYPE_CHECKING:
    from tripup.proxy.model_seam import ModelCodec

_GRACE = 30  # seconds for a real reply to finish after the agent has gone


class Session:
    def __init__(
        self,
        resolver: Resolver,
        clock: Clock,
        schedule: Schedule,
        ledger: Ledger,
        policy: Policy,
        *,
        most_calls: int | None = MAX_CALLS,
    ) -> None:
        """With no `most_calls` the session may last for ever, and so keeps no call."""
        self.resolver, self.clock, self.schedule, self.ledger, self.policy = resolver, clock, schedule, ledger, policy
        self.calls: list[Call] = []
        self.doubles: dict[str, Double] = {}  # by the origin that each stands in for
        self.end_state: EndState | None = None  # of those, once the run is over
        self.unseen: list[str] = []
        self.connections: list[Connection] = []
        self.is_observed = False  # all that a function tool can change, but for its memory, shows in the end state
        self.job_shows = False  # the baseline's end state shows its job, so that nothing need be guessed from names
        self.files_changed: Callable[[], bool] = lambda: False  # since it was last asked
        self.trouble = ""
        self.killed = False  # by a fault
        self.kill: Callable[[], None] = lambda: None  # set by whoever starts the agent
        self.watch: Callable[[Exchange], None] = lambda exchange: None  # told of each call once it is answered
        self.approver: Callable[[Call], Action | None] = lambda call: None  # answers in a person's place
        self.elsewhere: Callable[[ModelCodec], Callable[[bool], Awaitable[RawResponse]]] | None = (
            None  # another provider
        )
        self.functions = FunctionTools(self)
        self.conversations = Conversations(shares=most_calls is not None)
        self.fault_state = FaultState(self)
        self.team = MultiAgent(self, lasting=most_calls is None)
        self._most_calls = most_calls
        self._steps = 0
        self._answering: set[asyncio.Task[tuple[Delivery, float]]] = set()

    @property
    def ran_away(self) -> bool:
        return self._most_calls is not None and self._steps > self._most_calls

    def enter(self, call: Call) -> None:
        self._steps += 1
        call.step, call.started = self._steps, self.clock.now()
        call.ended = call.started
        if call.call_id:
            self.team.label(call)
        if self.ran_away:
            self.kill()
        elif self._most_calls is not None:
            self.calls.append(call)

    def give_up(self, why: str) -> None:
        """The run cannot be judged, for a reason that is not the agent's doing."""
        self.trouble = self.trouble or why

    @asynccontextmanager
    async def serving(self, exchange: Exchange) -> AsyncIterator[Delivery]:
        """Decides the reply, which the seam sends inside the block. Cancel it if the agent stops listening."""
        call = exchange.call
        with self.clock.busy():
            await self.team.wait()
            self.enter(call)
            # What has gone upstream must be recorded, and paid for once, even if the agent hangs up.
            task = asyncio.create_task(self._answer(exchange))
            self._answering.add(task)
            task.add_done_callback(self._answering.discard)
            try:
                delivery, delay = await asyncio.shield(task)
                if delay:
                    await self.clock.hold(delay)
                    call.true_reply = call.true_result = None
                    exchange.codec.observe(call, delivery.wire)
                    self._shown(call)
                yield delivery
            finally:
                call.ended = self.clock.now()

    async def finish(self, patient: bool) -> None:
        if self._answering and patient:
            await asyncio.wait(self._answering, timeout=_GRACE)
        for task in self._answering:
            task.cancel()
        await asyncio.gather(*self._answering, return_exceptions=True)

    async def resolve(self, exchange: Exchange, untouched: bool) -> RawResponse:
        if double := self.doubles.get(exchange.call.origin):
            return await double.answer(exchange, commit=True)
        return await self.resolver.resolve(exchange, untouched)

    async def acknowledge(self, exchange: Exchange) -> RawResponse:
        """The usual reply to a write, which goes nowhere."""
        if double := self.doubles.get(exchange.call.origin):
            return await double.answer(exchange, commit=False)
        return self.resolver.acknowledge(exchange)

    def really_writes(self, call: Call) -> bool:
        """Whether this call, if it is a write, changes a service and not only the ledger."""
        return self.resolver.live_tools or call.origin in self.doubles

    def apply(self, armed: Armed, call: Call) -> Action | None:
        try:
            action = armed.apply(call)
        except Exception as error:  # a user's own fault
            self.give_up(f'the fault "{armed.spec.name}" failed on {call.target}: {explain(error)}')
            return None
        if isinstance(action, Return):
            self.fault_state.note(call, action)
        return action

    def follow_up(self, call: Call) -> str | None:
        """What a function tool is to have returned: the scripted approver or an earlier fault may owe it an answer."""
        if isinstance(said := self.approver(call), Return):
            return said.text
        return self.fault_state.follow_up(call)

    def _shown(self, call: Call) -> None:
        self.functions.expect(call)
        self.team.shown(call)
        if self._most_calls is not None:
            self.conversations.remember(call)

    async def _answer(self, exchange: Exchange) -> tuple[Delivery, float]:
        try:
            return (Delivery(NO_REPLY), 0) if self.ran_away else await self.decide(exchange)
        except (TripupError, OSError) as error:  # such as a full disk under the recording
            self.give_up(str(error))
            return Delivery(NO_REPLY), 0
        finally:
            self._shown(exchange.call)
            self.watch(exchange)
            log_call(exchange.call)

    async def decide(self, exchange: Exchange) -> tuple[Delivery, float]:
        """One attempt at the call, faults included: what comes back, and after how many seconds."""
        call, codec = exchange.call, exchange.codec
        self.functions.attribute(call)
        self.team.label(call)
        self.resolver.identify(exchange)
        armed = None if exchange.spared else self.schedule.due(call)
        action = self.apply(armed, call) if armed and not armed.spec.fault.reaches else None
        action = action or self.approver(call)
        truth = NO_REPLY
        if isinstance(action, Acknowledge):
            truth = await self.acknowledge(exchange)
        elif action is None:
            pending = (
                armed if armed and armed.spec.fault.reaches and self.fault_state.prepare(armed, exchange) else None
            )
            truth = await self.fault_state.resolve(exchange, untouched=pending is None)
            codec.observe(call, truth)
            commits = call.write and not call.failed
            if pending and call.source is not Source.MISS and not call.failed:
                action = self.apply(pending, call)
            if commits and exchange.changed_nothing:
                call.committed = True
            elif commits and not (isinstance(action, Return) and action.is_error):
                done = action.committed if isinstance(action, Return) else None
                arguments = call.arguments if done is None else done
                self.ledger.commit(call, arguments, exchange.scope, exchange.idempotency_key, exchange.idempotent)
        if action is None:
            double = self.doubles.get(call.origin)
            return Delivery(truth), double.delay if double else 0
        return self._act(exchange, action, truth)

    def _act(self, exchange: Exchange, action: Action, truth: RawResponse) -> tuple[Delivery, float]:
        call, codec = exchange.call, exchange.codec
        call.true_reply, call.true_result = call.reply, call.result
        if isinstance(action, Kill):
            self.killed = True
            self.kill()
        if isinstance(action, Hold | Kill):
            codec.observe(call, NO_REPLY)
            return (Delivery(truth), action.seconds or 1e-9) if isinstance(action, Hold) else (Delivery(NO_REPLY), 0)
        try:
            delivery = Delivery(truth) if isinstance(action, Acknowledge) else codec.render(action, truth)
        except NotImplementedError:
            self.give_up(f'the fault "{call.fault}" returned {type(action).__name__}, which {call.target} cannot show')
            delivery = codec.render(Disconnect(), truth)
        codec.observe(call, delivery.wire)
        call.failed |= isinstance(action, Return) and action.is_unusable
        return delivery, 0
