"""One run of an agent, as the proxy sees it: every seam's calls go through `Session.serving`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiohttp import web

from tripup.core import log
from tripup.core.calls import Call, Connection, Interruption, Source
from tripup.core.limits import MAX_CALLS
from tripup.core.neutral import RawResponse
from tripup.errors import TripupError
from tripup.faults.actions import Acknowledge, Action, CutBody, Disconnect, Hold, Kill, Return
from tripup.faults.plan.schedule import ArmedFault, Schedule
from tripup.faults.signals import Interrupt
from tripup.grading.team.roster import Roster
from tripup.proxy.agent_endpoint import AgentEndpoint
from tripup.proxy.call_log import log_call
from tripup.proxy.classify import Policy
from tripup.proxy.conversations import Conversations
from tripup.proxy.doubles import Double, ReplySource
from tripup.proxy.exchange import NO_REPLY, Delivery, Exchange, Resolver
from tripup.proxy.failover import AlternateProvider
from tripup.proxy.fault_state import FaultState
from tripup.proxy.function_results import FunctionResults
from tripup.proxy.function_tools import FunctionTools
from tripup.proxy.ledger import Ledger
from tripup.proxy.multi_agent import MultiAgent
from tripup.proxy.session_parts import Approver, Observation, SessionListener, TeamMode, no_approver
from tripup.proxy.tokens import SHORT_LIFE, Tokens
from tripup.sandbox.process.interfaces import Clock

_GRACE = 30  # seconds for a real reply to finish after the agent has gone
_SHORTEST_HOLD = 1e-9  # seconds; a delay of 0 would mean that the reply is not held at all


class SentRequest(NamedTuple):
    """A call with the HTTP request that made it, as the agent sent that. It is never stored: a path may hold a key."""

    call: Call
    label: str  # the method and the path
    size: int | None  # of the body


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
        alternate_provider: AlternateProvider | None = None,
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
        self.set_up: list[Call] = []  # the handshakes and refreshes that are no steps
        self.sent: list[SentRequest] = []
        self.unseen: list[str] = []  # traffic that was let through unread
        self.connections: list[Connection] = []
        self.model_endpoints: dict[str, AgentEndpoint] = {}  # by model; never stored, since they hold keys
        self.tokens = Tokens()
        self.harness_error = ""  # why tripup could not carry the run through
        self.pid = 0  # of the agent's command, once it has started
        self.killed = False  # a fault has killed that process
        self.signalled = asyncio.Event()  # a fault has sent that process a signal which it can catch
        self.interruptions: list[Interruption] = []
        self._most_calls = most_calls
        self._kill: Callable[[], None] = lambda: None
        self._signals: Mapping[str, Callable[[], None]] = {}
        self._steps = 0
        self._places = 0
        self._first_step = 1  # of that process
        self._answering: set[asyncio.Task[tuple[Delivery, float]]] = set()

        # The helpers know the session only as a `CallSink`.
        is_endless = most_calls is None
        self.replies = ReplySource(resolver, self.doubles)
        self._faults = FaultState(self, self.replies, self.listener, schedule)
        results = FunctionResults(
            sink=self,
            listener=self.listener,
            policy=policy,
            observation=self.observation,
            ledger=ledger,
            schedule=schedule,
            faults=self._faults,
            replies=self.replies,
            approver=approver,
        )
        self.functions = FunctionTools(results, self.observation)
        self.conversations = Conversations(shares_messages=not is_endless)
        self.team = MultiAgent(self, schedule, self._faults, clock, roster or Roster(), team_mode, is_endless)

    def agent_started(self, pid: int, kill: Callable[[], None], signals: Mapping[str, Callable[[], None]] = {}) -> None:
        """Takes note of the agent's newest process, of how to end it, and of how to send it each other signal."""
        self.pid = pid
        self.killed = False
        self._kill = kill
        self._signals = signals
        self._first_step = self._steps + 1

    def note_endpoint(self, endpoint: AgentEndpoint) -> None:
        """Keeps where the agent calls one of its models, so that the same model can read its answers."""
        self.model_endpoints[endpoint.model] = endpoint

    def kill(self) -> None:
        """Ends the agent's process."""
        self._kill()

    def abort(self) -> None:
        """Ends the agent's process, and does not wait for the replies that are under way."""
        self.kill()
        for task in self._answering:
            task.cancel()

    @property
    def ran_away(self) -> bool:
        """Whether the agent has made more calls than the limit."""
        return self._most_calls is not None and self._steps > self._most_calls

    def enter(self, call: Call) -> None:
        """Gives a call its step and its time, and adds it to the history. One past the limit ends the agent."""
        self._steps += 1
        call.step = self._steps
        call.started = call.ended = self.clock.now()
        if call.call_id:
            self.team.label(call)
        if self.ran_away:
            self.kill()
        elif self._most_calls is not None:
            self.calls.append(call)

    def next_place(self) -> int:
        """Returns the number of one more call that is no step."""
        self._places += 1
        return self._places

    def give_up(self, why: str) -> None:
        """Notes that the run cannot be judged, for a reason that is not the agent's doing."""
        self.harness_error = self.harness_error or why
        self.listener.harness_failed(why)

    def note_request(self, call: Call, request: web.BaseRequest) -> None:
        """Notes the request that makes a call, by which the stack that sent it is found."""
        if self._most_calls is not None:
            path = request.raw_path.partition("?")[0]
            self.sent.append(SentRequest(call, f"{request.method} {path}", request.content_length))

    def note_unseen(self, what: str) -> None:
        """Notes, once, traffic that is let through unread."""
        if what not in self.unseen:
            self.unseen.append(what)

    def note_connection(self, connection: Connection) -> None:
        """Notes, once, a place that the agent connected to or tried to."""
        if connection in self.connections:
            return
        self.connections.append(connection)
        fate = "intercepted"
        if connection.refused:
            fate = "refused"
        elif connection.escapes:
            fate = "let through"
        log.debug("connection to %s: %s", connection, fate)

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
                    exchange.codec.observe(call, delivery.response)
                    self._note_reply(call)
                if self.tokens.must_run_out(call.grant):
                    await self.clock.hold(2 * SHORT_LIFE)
                yield delivery
            finally:
                call.ended = self.clock.now()

    async def fault_on_set_up(self, exchange: Exchange) -> Delivery | None:
        """Returns what a fault gives in reply to a handshake or a refresh, or None if it is to get its true reply.

        Such a call is a step only if a fault hits it, or hit the one before it. Call this inside `clock.busy`.
        """
        call = exchange.call
        call.step = self._steps + 1  # a fault notes the step at which it fired
        armed = self.schedule.due(call) if call.seam in self.schedule.seams else None
        action = self._faults.apply(armed, call) if armed else None
        if action is None:
            self._note_set_up(call)
            return None
        self.enter(call)
        delivery, delay = self._act(exchange, action, NO_REPLY)
        self.listener.call_ended(call)
        log_call(call)
        try:
            if delay:
                await self.clock.hold(delay)
        finally:
            call.ended = self.clock.now()
        return None if isinstance(action, Hold) else delivery

    def _note_set_up(self, call: Call) -> None:
        """Keeps a handshake or a refresh that no fault hit. It is a step if it makes good a failed one."""
        alike = (other for other in reversed(self.calls) if (other.seam, other.target) == (call.seam, call.target))
        previous = next(alike, None)
        if previous and previous.failed:
            call.result = "no fault"
            self.enter(call)
            self.listener.call_ended(call)
        elif self._most_calls is not None and len(self.set_up) < self._most_calls:
            call.step = self._steps
            call.place = self.next_place()
            call.started = call.ended = self.clock.now()
            self.set_up.append(call)

    async def finish(self, patient: bool) -> None:
        """Cancels the calls that are still being answered. If `patient`, they first get some time to end."""
        if self._answering and patient:
            await asyncio.wait(self._answering, timeout=_GRACE)
        for task in self._answering:
            task.cancel()
        await asyncio.gather(*self._answering, return_exceptions=True)

    async def decide(self, exchange: Exchange) -> tuple[Delivery, float]:
        """Makes one attempt at the call, faults included. Returns what comes back, and after how many seconds."""
        call = exchange.call
        self.functions.attribute(call)
        call.likely_read |= self.policy.is_likely_read(call)
        self.team.label(call)
        self.resolver.identify(exchange)
        armed = None if exchange.spared else self.schedule.due(call)

        action = None
        if armed and not armed.spec.fault.reaches:
            action = self._faults.apply(armed, call)
        action = action or self.approver(call)

        truth = NO_REPLY
        if isinstance(action, Acknowledge):
            truth = await self.replies.acknowledge(exchange)
        elif action is None:
            truth, action = await self._reach_service(exchange, armed)
        if action is None:
            return Delivery(truth), self.replies.delay_of(call)
        return self._act(exchange, action, truth)

    async def _answer(self, exchange: Exchange) -> tuple[Delivery, float]:
        try:
            if self.ran_away:
                return Delivery(NO_REPLY), 0
            return await self.decide(exchange)
        except (TripupError, OSError) as error:  # such as a full disk under the recording
            self.give_up(str(error))
            return Delivery(NO_REPLY), 0
        finally:
            self._note_reply(exchange.call)
            self.listener.call_ended(exchange.call)
            log_call(exchange.call)

    def _note_reply(self, call: Call) -> None:
        """Tells the helpers what the agent is given in reply to a call."""
        self.functions.expect(call)
        self.team.note_reply(call)
        if self._most_calls is not None:
            self.conversations.remember(call)

    async def _reach_service(self, exchange: Exchange, armed: ArmedFault | None) -> tuple[RawResponse, Action | None]:
        """Gets the true reply and commits a write. Returns that reply, and what a due fault does to it."""
        call = exchange.call
        pending = None
        if armed and armed.spec.fault.reaches and self._faults.prepare(armed, exchange):
            pending = armed
        truth = await self._faults.resolve(exchange, pending is None, self.functions.arguments_of)
        exchange.codec.observe(call, truth)

        has_written = call.write and not call.failed
        action = None
        if pending and call.source is not Source.MISS and not call.failed:
            action = self._faults.apply(pending, call)
        if has_written:
            self._commit(exchange, action)
        return truth, action

    def _commit(self, exchange: Exchange, action: Action | None) -> None:
        """Puts a write in the ledger, or as much of it as the fault lets through."""
        call = exchange.call
        if exchange.changed_nothing:
            call.committed = True
            return
        arguments = call.arguments
        if isinstance(action, Return):
            if action.is_error and action.committed is None:
                return
            if action.committed is not None:
                arguments = action.committed
        self.ledger.commit(call, arguments, exchange.scope, exchange.idempotency_key, exchange.idempotent)

    def send_signal(self, signal: str, call: Call) -> None:
        """Signals the agent's process. If it has had a signal already, the later one takes that one's place."""
        self.interruptions = [other for other in self.interruptions if other.first_step != self._first_step]
        self.interruptions.append(Interruption(signal, call.step, self._first_step))
        if signal == "SIGKILL":
            self.killed = True
            self.kill()
        else:
            self.signalled.set()
            self._signals[signal]()

    def _act(self, exchange: Exchange, action: Action, truth: RawResponse) -> tuple[Delivery, float]:
        """Carries out a fault's action. Returns what the agent gets, and after how many seconds."""
        call = exchange.call
        codec = exchange.codec
        call.true_reply = call.reply
        call.true_result = call.result
        if isinstance(action, Kill):
            self.send_signal("SIGKILL", call)
            codec.observe(call, NO_REPLY)
            return Delivery(NO_REPLY), 0
        if isinstance(action, Interrupt):
            self.send_signal(action.signal, call)
        if isinstance(action, Hold | Interrupt):
            codec.observe(call, NO_REPLY)
            return Delivery(truth), action.seconds or _SHORTEST_HOLD
        try:
            delivery = Delivery(truth) if isinstance(action, Acknowledge) else codec.render(action, truth)
        except NotImplementedError:
            self.give_up(f'the fault "{call.fault}" returned {type(action).__name__}, which {call.target} cannot show')
            delivery = codec.render(Disconnect(), truth)
        codec.observe(call, NO_REPLY if isinstance(action, CutBody) else delivery.response)
        if isinstance(action, Return) and action.is_unusable:
            call.failed = True
        return delivery, 0
