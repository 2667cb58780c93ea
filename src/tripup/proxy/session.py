"""One run of an agent, as the proxy sees it: every seam's calls go through `Session.serving`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from tripup.core.calls import Call, Connection, Source
from tripup.core.limits import MAX_CALLS
from tripup.core.neutral import RawResponse
from tripup.core.registry import explain
from tripup.errors import TripupError
from tripup.faults.actions import Acknowledge, Action, Disconnect, Hold, Kill, Return
from tripup.faults.plan.schedule import ArmedFault, Schedule
from tripup.grading.team.roster import Roster
from tripup.proxy.call_log import log_call
from tripup.proxy.classify import Policy
from tripup.proxy.conversations import Conversations
from tripup.proxy.doubles import Double
from tripup.proxy.exchange import NO_REPLY, Delivery, Exchange, Resolver
from tripup.proxy.fault_state import FaultState
from tripup.proxy.function_tools import FunctionTools
from tripup.proxy.ledger import Ledger
from tripup.proxy.multi_agent import MultiAgent
from tripup.proxy.session_parts import Approver, Observation, SessionListener, TeamMode, no_approver
from tripup.sandbox.process.interfaces import Clock

if TYPE_CHECKING:
    from tripup.proxy.failover import AlternateProvider

_GRACE = 30  # seconds for a real reply to finish after the agent has gone


class Session:
    """The proxy's state for one run of an agent: its calls, its faults and its ledger of writes."""

    def __init__(
        self,
        resolver: Resolver,
        clock: Clock,
        schedule: Schedule,
        ledger: Ledger,
        policy: Policy,
        *,
        most_calls: int | None = MAX_CALLS,
        doubles: Mapping[str, Double] | None = None,
        observation: Observation | None = None,
        approver: Approver = no_approver,
        alternate_provider: "AlternateProvider | None" = None,
        roster: Roster | None = None,
        team_mode: TeamMode = TeamMode.DISCOVER,
        listener: SessionListener | None = None,
    ) -> None:
        """With no `most_calls` the session may last for ever, and so keeps no call."""
        self.resolver = resolver
        self.clock = clock
        self.schedule = schedule
        self.ledger = ledger
        self.policy = policy
        self.doubles = doubles or {}  # by the origin that each stands in for
        self.observation = observation or Observation()
        self.approver = approver
        self.alternate_provider = alternate_provider  # gets the model's calls, in place of the agent's own
        self.listener = listener or SessionListener()

        self.calls: list[Call] = []
        self.unseen: list[str] = []
        self.connections: list[Connection] = []
        self.harness_error = ""  # why tripup could not carry the run through
        self.pid = 0  # of the agent's command, once it has started
        self.killed = False  # that process was, by a fault

        self.functions = FunctionTools(self)
        self.conversations = Conversations(shares=most_calls is not None)
        self.fault_state = FaultState(self)
        self.team = MultiAgent(self, roster or Roster(), team_mode, lasting=most_calls is None)
        self._most_calls = most_calls
        self._kill: Callable[[], None] = lambda: None
        self._steps = 0
        self._answering: set[asyncio.Task[tuple[Delivery, float]]] = set()

    def agent_started(self, pid: int, kill: Callable[[], None]) -> None:
        """Takes note of the agent's newest process, and of how to end it."""
        self.pid = pid
        self.killed = False
        self._kill = kill

    def kill(self) -> None:
        """Ends the agent's process."""
        self._kill()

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
        self.harness_error = self.harness_error or why
        self.listener.harness_failed(why)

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

    def apply(self, armed: ArmedFault, call: Call) -> Action | None:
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
            self.listener.call_ended(exchange.call)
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
