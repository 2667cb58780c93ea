"""Gets a model call answered: it waits out what passes, and for the rest asks a person about an alternate."""

import asyncio
import dataclasses
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from tripup.config.rescue import Alternate, Rescue
from tripup.core.calls import Call
from tripup.core.text import count
from tripup.proxy.exchange import Delivery, Exchange
from tripup.proxy.failover import Failover
from tripup.proxy.model_codec import ModelCodec
from tripup.proxy.upstream import Upstream
from tripup.rescue import failures, proposals, timeline
from tripup.rescue.approvals import Approvals, note
from tripup.rescue.entries import Failed, Proposed
from tripup.rescue.failures import Failure
from tripup.rescue.inflight_calls import InflightCall, first_of
from tripup.rescue.journal import is_write
from tripup.rescue.journal_index import JournalIndex
from tripup.rescue.record import JobRecord

Attempt = Callable[[Exchange], Awaitable[Delivery]]
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 8.0
_LAST_CHANCE = 5.0  # seconds for a reply that the agent has given up on


class NeedsApproval(Exception):
    """The job cannot go on without a person."""


def provider_of(call: Call) -> str:
    return f"{call.request.model} at {call.origin}" if call.request else ""


@dataclass
class FailureHandler:
    record: JobRecord
    desk: Approvals
    rules: Rescue
    upstream: Upstream
    variables: Mapping[str, str]
    _holds: dict[str, asyncio.Event] = field(default_factory=dict)  # by provider; set when it is lifted
    _ruled_out: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    async def answer(self, flight: InflightCall, attempt: Attempt) -> Delivery | None:
        """None if the agent has stopped waiting. Of several calls that fail together, one deals with it for all."""
        provider = provider_of(flight.exchange.call)
        while True:
            while hold := self._holds.get(provider):
                flight.held = True
                await hold.wait()
            if flight.held and not flight.listening:
                return None
            flight.start_afresh()
            switch = proposals.approved_switch(self.record, provider)
            detour = self._detour(flight, switch.alternate) if switch and switch.alternate else None
            if switch and detour and not set(detour.losses) <= set(switch.losses):
                with self._holding(flight, provider):
                    await self._ask_about_losses(switch, detour)
                continue
            result = await self._try(flight, attempt, detour)
            if isinstance(result, Delivery):
                return result
            if provider not in self._holds and switch is proposals.approved_switch(self.record, provider):
                with self._holding(flight, provider):
                    if delivery := await self._recover(flight, attempt, detour, result):
                        return delivery

    @contextmanager
    def _holding(self, flight: InflightCall, provider: str) -> Iterator[None]:
        """It is not lifted if the job stops."""
        flight.held, self._holds[provider] = True, asyncio.Event()
        yield
        self._holds.pop(provider).set()

    def _detour(self, flight: InflightCall, alternate: Alternate) -> Failover:
        assert isinstance(flight.exchange.codec, ModelCodec)
        return Failover(flight.exchange.codec, alternate, self.variables)

    async def _try(self, flight: InflightCall, attempt: Attempt, detour: Failover | None) -> Delivery | Failure:
        exchange, began = flight.exchange, time.monotonic()
        if detour:
            exchange = dataclasses.replace(exchange, forward=lambda _: detour.forward(self.upstream), spared=True)
        trying = asyncio.ensure_future(attempt(exchange))
        await first_of(trying, _despair(flight), timeout=self.rules.reply_timeout)
        if not trying.done():
            if is_write(exchange):
                raise NeedsApproval("a model call that can write through a hosted tool got no reply")
            return failures.silence(time.monotonic() - began)
        delivery = trying.result()
        flight.alternate = detour.alternate.name if detour else ""
        may_have_written = is_write(exchange) and not 400 <= delivery.wire.status < 500
        return delivery if may_have_written else failures.identify(exchange.call, delivery) or delivery

    async def _recover(
        self, flight: InflightCall, attempt: Attempt, detour: Failover | None, failure: Failure
    ) -> Delivery | None:
        """The reply if the failure passed; None once a switch is approved."""
        provider, name = provider_of(flight.exchange.call), detour.alternate.name if detour else ""
        who, budget, began, tries = (
            f'the alternate "{name}"' if name else provider,
            self.rules.wait,
            time.monotonic(),
            1,
        )
        while failure.may_pass and time.monotonic() - began + (pause := _pause(failure, tries)) <= budget:
            if tries == 1:
                note(f"{who}: {failure.what} ({failure.sign}). Waiting up to {budget:g} s for it to pass.")
            await asyncio.sleep(pause)
            result = await self._try(flight, attempt, detour)
            if isinstance(result, Delivery):
                detected = f"{_seen(failure, tries, began)}, and then a good reply"
                self.record.append(Failed(provider, f"{who}: {failure.what}", detected, True, name))
                return result
            failure, tries = result, tries + 1
        what = f"{who}: {failure.what}{' that lasts' if failure.may_pass else ''}"
        failed = Failed(
            provider, what, f"{_seen(failure, tries, began)}; {_why_not_wait(failure, budget)}", False, name
        )
        self.record.append(failed)
        self._ruled_out[provider].add(name)
        proposal = self._propose(flight, failed)
        probing = asyncio.create_task(self._probe(flight, attempt, proposal, failure))
        try:
            decided = await self.desk.answer(proposal)
            if decided.answer == "withdrawn":
                return probing.result() if probing.done() else None
        finally:
            probing.cancel()
        if decided.answer != "approved":
            raise NeedsApproval(f"{what}, and the switch was {timeline.verdict(decided)}")
        return None

    def _propose(self, flight: InflightCall, failed: Failed) -> Proposed:
        tried = self._ruled_out[failed.provider]
        alternate = next((alternate for alternate in self.rules.alternate if alternate.name not in tried), None)
        if alternate is None:
            raise NeedsApproval(f"{failed.what}, and there is no {'other ' if self.rules.alternate else ''}alternate")
        detour = self._detour(flight, alternate)
        request = flight.exchange.call.request
        size = count(len(request.messages) if request else 0, "message")
        proposal = Proposed(
            proposals.new_id(),
            "switch",
            failed.what,
            failed.detected,
            JournalIndex(self.record).progress(),
            f"send this conversation ({size}), and the job's later calls to that model, to {detour.describe()}",
            detour.losses,
            failed.provider,
            alternate,
        )
        self.desk.post(proposal)
        return proposal

    async def _probe(self, flight: InflightCall, attempt: Attempt, proposal: Proposed, failure: Failure) -> Delivery:
        """If the agent's own provider comes back first, nobody need decide."""
        while True:
            await asyncio.sleep(max(self.rules.retry_every, failure.retry_after or 0))
            flight.start_afresh()
            result = await self._try(flight, attempt, None)
            if isinstance(result, Failure):
                failure = result
            elif proposals.close(self.record, proposal, "withdrawn", via="the provider is back"):
                return result

    async def _ask_about_losses(self, switch: Proposed, detour: Failover) -> None:
        new = [loss for loss in detour.losses if loss not in switch.losses]
        proposal = Proposed(
            proposals.new_id(),
            "switch",
            f"a request holds something that approval {switch.id} did not cover",
            f"it cannot be translated: {'; '.join(new)}",
            JournalIndex(self.record).progress(),
            f"go on sending the job's calls to {detour.describe()}",
            [*switch.losses, *new],
            switch.provider,
            switch.alternate,
        )
        self.desk.post(proposal)
        if (decided := await self.desk.answer(proposal)).answer not in ("approved", "withdrawn"):
            raise NeedsApproval(f"a request cannot be translated whole, and that was {timeline.verdict(decided)}")


async def _despair(flight: InflightCall) -> None:
    await flight.despaired.wait()
    await asyncio.sleep(_LAST_CHANCE)


def _pause(failure: Failure, tries: int) -> float:
    asked = failure.retry_after or 0
    return max(asked, 0.1) if asked > 0 else min(_FIRST_PAUSE * 2 ** min(tries - 1, 8), _LONGEST_PAUSE)


def _seen(failure: Failure, tries: int, began: float) -> str:
    return failure.sign + (f", {tries} times in {time.monotonic() - began:.0f} s" if tries > 1 else "")


def _why_not_wait(failure: Failure, budget: float) -> str:
    if not failure.may_pass:
        return "waiting will not help"
    asked = failure.retry_after or 0
    return f"it asks for {asked:g} s, and --wait is {budget:g}" if asked > budget else f"--wait is {budget:g}"
