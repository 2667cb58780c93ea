"""The resolver of a trial: replay what was recorded, contain writes, and ask upstream only for the rest."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from tripup.core.calls import Source
from tripup.core.neutral import RawResponse, is_transient_failure
from tripup.core.targets import target_name
from tripup.core.text import count
from tripup.proxy import containment
from tripup.proxy.conversations import orphaned_call
from tripup.proxy.exchange import Exchange
from tripup.proxy.ledger import Ledger
from tripup.proxy.model_codec import ModelCodec
from tripup.store.recording.identity import Lines
from tripup.store.recording.learning import describe_difference
from tripup.store.recording.masks import DISTINCTIVE, MODEL_SCOPE, swaps_between
from tripup.store.recording.secrets import Secrets
from tripup.store.recording.store import RecordedCall, Recording

T = TypeVar("T")
_AT_ONCE = 8  # live calls, so that a sweep does not bring a real rate limit on itself


@dataclass
class Budget:
    """What a whole run may spend upstream."""

    limit: int
    tokens: int = 0
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_AT_ONCE))


@dataclass
class Replayer:
    recording: Recording
    ledger: Ledger
    secrets: Secrets
    budget: Budget
    is_offline: bool = False
    live_tools: bool = False  # --writes live
    fresh_model: Callable[[], bool] = lambda: False  # whether to draw a new sample, and not record it
    stand_in: Callable[[Exchange], RawResponse] | None = None  # answers in the model's place where the recording cannot
    is_live: bool = False
    used: list[RecordedCall] = field(default_factory=list)
    varying: set[str] = field(default_factory=set)  # what the masks left out
    trouble: str = ""
    waited: float = 0.0  # seconds on real services
    _served: Counter[str] = field(default_factory=Counter)

    def identify(self, exchange: Exchange) -> None:
        exchange.masked = self.recording.masker.mask(exchange.scope, exchange.lines)
        exchange.call.key = exchange.masked.key
        self.varying.update(value for value in exchange.masked.values if len(value) >= DISTINCTIVE)

    def forget_trouble(self) -> None:
        """Starts afresh after a real service has failed, as a soak does in each turn."""
        self.trouble = ""

    def acknowledge(self, exchange: Exchange) -> RawResponse:
        return containment.answer_write(self, exchange, advance=False)

    async def resolve(self, exchange: Exchange, untouched: bool) -> RawResponse:
        call = exchange.call
        if exchange.scope == MODEL_SCOPE:
            return await self._model(exchange, untouched)
        if self.live_tools:
            call.source = Source.LIVE
            return await exchange.forward(untouched)
        if call.write:
            return containment.answer_write(self, exchange, advance=True)
        return await containment.answer_read(self, exchange, untouched)

    def matching(self, exchange: Exchange) -> list[RecordedCall]:
        """A real 429 that the baseline rode out is left out: only the plan's faults may fire."""
        found = self.recording.matching(exchange.masked)
        return [entry for entry in found if not is_transient_failure(entry.wire)] or found

    def replay(self, exchange: Exchange, entries: list[RecordedCall], advance: bool, state: str = "") -> RawResponse:
        """The nth asking gets the nth reply, as when a job is polled. A faulted asking does not count."""
        key = exchange.call.key + state
        entry = entries[min(self._served[key], len(entries) - 1)]
        self._served[key] += advance
        self.used.append(entry)
        exchange.call.source = Source.REPLAYED
        return exchange.codec.swapped(entry.wire, swaps_between(entry.values, exchange.masked.values))

    def miss(self, exchange: Exchange, why: str) -> RawResponse:
        call = exchange.call
        call.source, call.note = Source.MISS, why
        if self.matching(exchange):
            call.note += " after the same writes"
        elif nearest := self.recording.nearest(exchange.scope, exchange.masked):
            call.note += "\n" + describe_difference(self.recording.masked(nearest).lines, exchange.masked.lines)
        return exchange.codec.made_up(f"tripup: {why}", 400)

    async def fetch(
        self, exchange: Exchange, recorded: Callable[[], RawResponse | None], pass_on: bool, state: Lines = ()
    ) -> RawResponse:
        """The recorded reply, or else the service's: asked for once, however many trials want it."""
        call, asking = exchange.call, self.recording.asking
        while (wire := recorded()) is None and call.key in asking:
            await self._timed(asking[call.key].wait())
        if wire is not None:
            return wire
        if refusal := self._refusal(exchange):
            return refusal
        done = asking[call.key] = asyncio.Event()
        key = call.key
        try:
            async with self.recording.claim(key):
                if (wire := recorded()) is not None:  # another machine has just asked
                    return wire
                wire, is_sound = await self._ask(exchange, pass_on)
                if is_sound:
                    scope, lines, seconds = exchange.scope, exchange.lines, exchange.seconds
                    self.used.append(self.recording.add(scope, lines, wire, self.secrets, state, seconds=seconds))
                return wire
        finally:
            del asking[key]
            done.set()

    async def _model(self, exchange: Exchange, untouched: bool) -> RawResponse:
        if self.fresh_model():
            return self._refusal(exchange) or (await self._ask(exchange, untouched))[0]

        def recorded() -> RawResponse | None:
            entries = self.matching(exchange)
            return self.replay(exchange, entries, advance=untouched) if entries else None

        return await self.fetch(exchange, recorded, untouched)

    def _refusal(self, exchange: Exchange) -> RawResponse | None:
        call, request = exchange.call, exchange.call.request
        if request and call.dialect != "ollama" and (orphan := orphaned_call(request)):
            call.orphaned = orphan.name
            call.note = f"orphaned call {orphan.name}"
            return exchange.codec.made_up(f"No tool output found for function call {orphan.id}.")
        if request and self.stand_in:
            return self.stand_in(exchange)
        if self.is_offline:
            call.unrecorded = True
            return self.miss(exchange, f"this call to {target_name(call.target)} is not in the recording")
        if request and request.hosted_writes:
            tools = ", ".join(request.hosted_writes)
            return self.miss(exchange, f"not forwarded: the provider itself could write with {tools}")
        return None

    async def _ask(self, exchange: Exchange, pass_on: bool) -> tuple[RawResponse, bool]:
        """The real reply, and whether it is fit to record."""
        call, budget, codec = exchange.call, self.budget, exchange.codec
        await self._timed(budget.slots.acquire())
        try:
            if call.request and budget.tokens >= budget.limit:
                why = f"the budget of {count(budget.limit, 'token')} is spent; raise --token-budget"
                return self.miss(exchange, why), False
            call.source = Source.LIVE
            wire = await self._timed(exchange.timed(pass_on))
        finally:
            budget.slots.release()
        is_sound = not is_transient_failure(wire)
        if isinstance(codec, ModelCodec) and wire.status == 200:
            usage, is_sound = codec.dialect.read_reply(codec.request, wire).usage, not codec.dialect.read_error(wire)
            # Some streams report no usage. Four characters are about a token.
            budget.tokens += usage.input + usage.output or sum(map(len, exchange.lines)) // 4
        if not is_sound:
            how = f"answered {wire.status}" if wire.status >= 400 else "gave no whole reply"
            self.trouble = (
                self.trouble or f"the real {target_name(call.target)} at {call.origin} {how}, which no fault asked for"
            )
        return wire, is_sound

    async def _timed(self, work: Awaitable[T]) -> T:
        loop = asyncio.get_running_loop()
        began = loop.time()
        try:
            return await work
        finally:
            self.waited += loop.time() - began
