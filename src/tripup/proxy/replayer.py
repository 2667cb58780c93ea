"""The resolver of a trial. It replays what was recorded, contains writes, and asks upstream only for the rest."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from tripup.core.calls import Source
from tripup.core.estimate import CHARACTERS_PER_TOKEN
from tripup.core.neutral import RawResponse, is_transient_failure
from tripup.core.targets import target_name
from tripup.core.text import count
from tripup.faults.actions import Answer
from tripup.proxy import containment
from tripup.proxy.conversations import orphaned_call
from tripup.proxy.exchange import NO_REPLY, Exchange
from tripup.proxy.ledger import Ledger
from tripup.proxy.model_codec import ModelCodec
from tripup.proxy.provider_state import as_if_changed
from tripup.proxy.rejoining import Rejoining
from tripup.proxy.session_parts import SessionListener
from tripup.proxy.throttle import MOST_CALLS_AT_ONCE, Throttles
from tripup.store.recording.identity import Lines
from tripup.store.recording.learning import describe_difference
from tripup.store.recording.masks import DISTINCTIVE, MODEL_SCOPE, swaps_between
from tripup.store.recording.secrets import Secrets
from tripup.store.recording.store import RecordedCall, Recording

T = TypeVar("T")
_NOTICEABLE_WAIT = 0.5  # seconds


@dataclass
class Budget:
    """What a whole run may spend upstream."""

    limit: int  # tokens
    tokens: int = 0  # spent so far
    throttles: Throttles = field(default_factory=Throttles)
    # The calls that may be under way when the limit is reached, and so can pass it.
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MOST_CALLS_AT_ONCE))


@dataclass
class Replayer:
    """Answers one trial's calls from a recording, which gains the reads and model calls that it lacks."""

    recording: Recording
    ledger: Ledger
    secrets: Secrets
    budget: Budget
    is_offline: bool = False
    live_tools: bool = False  # --writes live
    fresh_model: Callable[[], bool] = lambda: False  # whether to draw a new sample, and not record it
    stand_in: Callable[[Exchange], RawResponse] | None = None  # answers in the model's place where the recording cannot
    rejoining: Rejoining | None = None  # without it, the model is asked for all that the recording lacks
    refusal: Callable[[str], str] = lambda origin: ""  # why a call must not go to an origin, if it must not
    is_live: bool = False
    used: list[RecordedCall] = field(default_factory=list)  # the recorded calls that answered
    varying: set[str] = field(default_factory=set)  # what the masks left out
    upstream_failure: str = ""  # the first failure of a real service, as opposed to an injected one
    waited: float = 0.0  # seconds on real services
    _served: Counter[str] = field(default_factory=Counter)  # how often each request has been answered

    @property
    def listener(self) -> SessionListener | None:
        """What must hear of the session's events."""
        return self.rejoining

    def identify(self, exchange: Exchange) -> None:
        exchange.masked = self.recording.masker.mask(exchange.scope, exchange.lines)
        exchange.call.key = exchange.masked.key
        self.varying.update(value for value in exchange.masked.values if len(value) >= DISTINCTIVE)

    def forget_upstream_failure(self) -> None:
        """Starts afresh after a real service has failed, as a soak does in each turn."""
        self.upstream_failure = ""

    def acknowledge(self, exchange: Exchange) -> RawResponse:
        return containment.answer_write(self, exchange, advance=False)

    async def resolve(self, exchange: Exchange, fault_free: bool, /) -> RawResponse:
        call = exchange.call
        if exchange.scope == MODEL_SCOPE:
            return await self._resolve_model(exchange, fault_free)
        if self.live_tools:
            call.source = Source.LIVE
            return await exchange.forward(fault_free)
        if call.write:
            return containment.answer_write(self, exchange, advance=True)
        if exchange.for_provider:
            return await self._resolve_housekeeping(exchange, fault_free)
        return await containment.answer_read(self, exchange, fault_free)

    def matching(self, exchange: Exchange) -> list[RecordedCall]:
        """Returns the recordings of a request. A real 429 that the baseline rode out is left out: no fault set it."""
        found = self.recording.matching(exchange.masked)
        return [entry for entry in found if not is_transient_failure(entry.wire)] or found

    def use(self, exchange: Exchange, entry: RecordedCall) -> RawResponse:
        """Returns a recorded call's reply with this run's values in it, and notes that the call was used."""
        self.used.append(entry)
        return exchange.codec.swapped(entry.wire, swaps_between(entry.values, exchange.masked.values))

    def replay(self, exchange: Exchange, entries: list[RecordedCall], advance: bool, state: str = "") -> RawResponse:
        """Returns the nth reply for the nth request, as when a job is polled. Without `advance` it does not count."""
        key = exchange.call.key + state
        entry = entries[min(self._served[key], len(entries) - 1)]
        if advance:
            self._served[key] += 1
        exchange.call.source = Source.REPLAYED
        return self.use(exchange, entry)

    async def fetch(
        self, exchange: Exchange, recorded: Callable[[], RawResponse | None], may_stream: bool, state: Lines = ()
    ) -> RawResponse:
        """Returns the recorded reply, or else the service's, which is asked for once however many trials want it.

        `state` holds the writes that the service has had.
        """
        key = exchange.call.key
        under_way = self.recording.asking
        response = recorded()
        while response is None and key in under_way:
            await self._timed(under_way[key].wait())
            response = recorded()
        response = response or self._instead_of_upstream(exchange)
        if response:
            return response

        done = asyncio.Event()
        under_way[key] = done
        try:
            async with self.recording.claim(key):
                # Another machine may have asked just now.
                return recorded() or await self._ask_and_record(exchange, may_stream, state)
        finally:
            del under_way[key]
            done.set()

    async def _resolve_housekeeping(self, exchange: Exchange, fault_free: bool) -> RawResponse:
        """Answers it whatever the ledger holds. An older recording may have stored it as a write."""

        def recorded() -> RawResponse | None:
            entries = self.matching(exchange)
            return self.replay(exchange, entries, advance=fault_free) if entries else None

        if exchange.changes_provider and not self.matching(exchange):
            exchange.call.source = Source.CONTAINED
            return as_if_changed(exchange)
        return await self.fetch(exchange, recorded, fault_free)

    async def _resolve_model(self, exchange: Exchange, fault_free: bool) -> RawResponse:
        if self.fresh_model():
            response = self._instead_of_upstream(exchange)
            if response is None:
                response, _ = await self._ask(exchange, fault_free)
            return response

        def recorded() -> RawResponse | None:
            entries = self._model_replies(exchange)
            if not entries:
                return None
            exchange.call.reused = entries[0].stored.reused
            return self.replay(exchange, entries, advance=fault_free or exchange.keeps_reply)

        return await self.fetch(exchange, recorded, fault_free)

    def _model_replies(self, exchange: Exchange) -> list[RecordedCall]:
        """Returns the replies to a model call that this trial may have.

        Where it has rejoined the baseline, the baseline's reply is recorded for it. Another trial may have asked the
        model this very request. That reply is used only if an earlier run recorded it, so that no result depends on
        which of two trials was faster.
        """
        entries = [entry for entry in self.matching(exchange) if not exchange.is_tripups_doing(entry.wire)]
        asked = [entry for entry in entries if not entry.stored.reused]
        reused = [entry for entry in entries if entry.stored.reused]
        is_settled = not reused and any(entry.is_earlier for entry in asked)
        if self.rejoining is None or is_settled:
            return asked
        reply = self.rejoining.reply_to(exchange.call)
        if reply is None:
            return asked
        if reused or self.is_offline:
            return reused
        response = exchange.codec.render(Answer(reply), NO_REPLY).response
        self.recording.add(exchange.scope, exchange.lines, response, self.secrets, reused=True)
        return [entry for entry in self.matching(exchange) if entry.stored.reused]

    def _instead_of_upstream(self, exchange: Exchange) -> RawResponse | None:
        """Returns the reply to an unrecorded call that must not go upstream, or None if it may."""
        call = exchange.call
        request = call.request
        if request and call.dialect != "ollama":
            orphan = orphaned_call(request)
            if orphan:
                call.orphaned = orphan.name
                call.note = f"orphaned call {orphan.name}"
                return exchange.codec.made_up(f"No tool output found for function call {orphan.id}.")
        if request and self.stand_in:
            return self.stand_in(exchange)
        if self.is_offline:
            call.unrecorded = True
            return self._miss(exchange, f"this call to {target_name(call.target)} is not in the recording")
        refusal = self.refusal(call.origin)
        if refusal:
            return self._miss(exchange, refusal)
        if request and request.hosted_writes:
            tools = ", ".join(request.hosted_writes)
            return self._miss(exchange, f"not forwarded: the provider itself could write with {tools}")
        return None

    def _miss(self, exchange: Exchange, why: str) -> RawResponse:
        """Returns a refusal, and notes on the call how it differs from the nearest recorded one."""
        call = exchange.call
        call.source = Source.MISS
        call.note = why
        if self.matching(exchange):
            call.note += " as the model's own reply" if call.request else " after the same writes"
        else:
            nearest = self.recording.nearest(exchange.scope, exchange.masked)
            if nearest:
                call.note += "\n" + describe_difference(self.recording.masked(nearest).lines, exchange.masked.lines)
        return exchange.codec.made_up(f"tripup: {why}", 400)

    async def _ask_and_record(self, exchange: Exchange, may_stream: bool, state: Lines) -> RawResponse:
        response, is_recordable = await self._ask(exchange, may_stream)
        if is_recordable:
            entry = self.recording.add(
                exchange.scope, exchange.lines, response, self.secrets, state, seconds=exchange.seconds
            )
            self.used.append(entry)
        return response

    async def _ask(self, exchange: Exchange, may_stream: bool) -> tuple[RawResponse, bool]:
        """Returns the real reply, and whether it is fit to record."""
        call = exchange.call
        codec = exchange.codec
        budget = self.budget
        dialect = codec.dialect if isinstance(codec, ModelCodec) else None
        waited_before = self.waited
        await self._timed(budget.slots.acquire())
        try:
            if call.request and budget.tokens >= budget.limit:
                why = f"the budget of {count(budget.limit, 'token')} is spent; raise --token-budget"
                return self._miss(exchange, why), False
            call.source = Source.LIVE
            throttle = budget.throttles.of(call.origin)
            response = await self._timed(throttle.send(partial(exchange.forward_timed, may_stream), dialect))
        finally:
            budget.slots.release()

        was_held_back = self.waited - waited_before - (exchange.seconds or 0) > _NOTICEABLE_WAIT
        if was_held_back and isinstance(codec, ModelCodec) and not codec.relay.agent_port:
            self.upstream_failure = f"the agent gave up on a call that was waiting for its turn at {call.origin}"

        is_recordable = not is_transient_failure(response)
        if isinstance(codec, ModelCodec) and response.status == 200:
            usage = codec.dialect.read_reply(codec.request, response).usage
            is_recordable = not codec.dialect.read_error(response)
            reported = usage.input + usage.output  # some streams report no usage
            budget.tokens += reported or sum(map(len, exchange.lines)) // CHARACTERS_PER_TOKEN
        if exchange.is_tripups_doing(response):
            is_recordable = False
            why = f"{call.origin} refused signed reasoning, a file or a cache that came from tripup's recording"
            self.upstream_failure = self.upstream_failure or why
        if not is_recordable and not self.upstream_failure:
            how = f"answered {response.status}" if response.status >= 400 else "gave no whole reply"
            service = f"the real {target_name(call.target)} at {call.origin}"
            self.upstream_failure = f"{service} {how}, and tripup did not inject this"
        return response, is_recordable

    async def _timed(self, work: Awaitable[T]) -> T:
        """Awaits `work`, and adds the time to `waited`."""
        loop = asyncio.get_running_loop()
        began = loop.time()
        try:
            return await work
        finally:
            self.waited += loop.time() - began
