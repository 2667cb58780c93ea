"""Gets a model call answered. It retries a transient failure, and otherwise proposes an alternate provider."""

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
from tripup.protocols.target import Target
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

# Pauses between retries, in seconds.
_SHORTEST_PAUSE = 0.1
_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 8.0
_MAX_DOUBLINGS = 8
_LATE_REPLY_SECONDS = 5.0  # how long to wait for a reply after the agent's client has timed out


class NeedsApproval(Exception):
    """The job cannot go on without a person."""


def provider_of(call: Call) -> str:
    """Returns the model and origin of a model call, or "" for any other call."""
    return f"{call.request.model} at {call.origin}" if call.request else ""


@dataclass
class FailureHandler:
    """Retries failed model calls, and sends them to an alternate provider once a person has approved."""

    record: JobRecord
    approvals: Approvals
    rules: Rescue
    upstream: Upstream
    variables: Mapping[str, str]
    # By provider: the event that its calls wait for, while one of them handles a failure.
    _holds: dict[str, asyncio.Event] = field(default_factory=dict)
    # By provider: the names of the alternates that have failed too.
    _failed_alternates: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # By provider and alternate: what the alternate's refusals have taught.
    _targets: dict[tuple[str, Alternate], Target] = field(default_factory=dict)

    async def answer(self, inflight: InflightCall, attempt: Attempt) -> Delivery | None:
        """Returns the reply to a model call, or None if the agent stopped waiting while the call was held.

        Of several calls that fail together, one handles the failure and the others wait for it.
        """
        provider = provider_of(inflight.exchange.call)
        while True:
            while provider in self._holds:
                inflight.held = True
                await self._holds[provider].wait()
            if inflight.held and not inflight.agent_is_waiting:
                return None
            inflight.reset_disconnects()
            switch = proposals.approved_switch(self.record, provider)
            failover = None
            if switch and switch.alternate:
                failover = self._failover_to(inflight, switch.alternate)
                if not set(failover.losses) <= set(switch.losses):
                    with self._holding(inflight, provider):
                        await self._ask_about_losses(switch, failover)
                    continue
            result = await self._try_once(inflight, attempt, failover)
            if isinstance(result, Delivery):
                return result
            if provider not in self._holds and switch is proposals.approved_switch(self.record, provider):
                with self._holding(inflight, provider):
                    delivery = await self._recover(inflight, attempt, failover, result)
                    if delivery:
                        return delivery

    @contextmanager
    def _holding(self, inflight: InflightCall, provider: str) -> Iterator[None]:
        """Makes the provider's other calls wait. They are not released on an exception, because the job stops."""
        inflight.held = True
        self._holds[provider] = asyncio.Event()
        yield
        self._holds.pop(provider).set()

    def _failover_to(self, inflight: InflightCall, alternate: Alternate) -> Failover:
        assert isinstance(inflight.exchange.codec, ModelCodec)
        key = provider_of(inflight.exchange.call), alternate
        target = self._targets.setdefault(key, Target(alternate.dialect, alternate.model))
        return Failover(inflight.exchange.codec, alternate, self.variables, target)

    def _untried(self, provider: str) -> list[Alternate]:
        """Returns the alternates that have not failed for this provider, in order."""
        failed = self._failed_alternates[provider]
        return [alternate for alternate in self.rules.alternate if alternate.name not in failed]

    async def _try_once(
        self, inflight: InflightCall, attempt: Attempt, failover: Failover | None
    ) -> Delivery | Failure:
        """Makes the call, through `failover` if there is one, and returns the reply or what went wrong."""
        exchange = inflight.exchange
        began = time.monotonic()
        if failover:
            exchange = dataclasses.replace(exchange, forward=lambda _: failover.forward(self.upstream), spared=True)
        task = asyncio.ensure_future(attempt(exchange))
        await first_of(task, _wait_for_client_timeout(inflight), timeout=self.rules.reply_timeout)
        if not task.done():
            if is_write(exchange):
                raise NeedsApproval("a model call that can write through a hosted tool got no reply")
            return failures.no_reply(time.monotonic() - began)
        delivery = task.result()
        inflight.alternate = _alternate_name(failover)
        may_have_written = is_write(exchange) and not 400 <= delivery.response.status < 500
        if may_have_written:  # a retry could repeat the write
            return delivery
        failure = failures.identify(exchange.call, delivery)
        if failover and not failure:
            # With no other alternate, the agent is told of an overflow, since it may shorten its conversation.
            has_other = any(other != failover.alternate for other in self._untried(provider_of(exchange.call)))
            failure = failures.refusal(exchange.call, delivery, counts_overflow=has_other)
        return failure or delivery

    async def _recover(
        self, inflight: InflightCall, attempt: Attempt, failover: Failover | None, failure: Failure
    ) -> Delivery | None:
        """Retries for as long as `--wait` allows, and then proposes a switch.

        Returns the reply if the failure passed, and None once a switch is approved or a refused request is mended.
        """
        provider = provider_of(inflight.exchange.call)
        alternate = _alternate_name(failover)
        who = f'the alternate "{alternate}"' if alternate else provider
        budget = self.rules.wait
        began = time.monotonic()
        tries = 1
        while failure.is_transient:
            pause = _pause(failure, tries)
            if time.monotonic() - began + pause > budget:
                break
            if tries == 1:
                note(f"{who}: {failure.what} ({failure.evidence}). Waiting up to {budget:g} s for it to pass.")
            await asyncio.sleep(pause)
            result = await self._try_once(inflight, attempt, failover)
            if isinstance(result, Delivery):
                detected = f"{_evidence(failure, tries, began)}, and then a good reply"
                self.record.append(
                    Failed(provider, f"{who}: {failure.what}", detected, passed=True, alternate=alternate)
                )
                return result
            failure = result
            tries += 1
        if failover and failover.learn_from_refusal():
            note(f"{who}: {failure.what} ({failure.evidence}). Changing the request to suit it.")
            return None
        what = f"{who}: {failure.what}"
        if failure.is_transient:
            what += " that lasts"
        detected = f"{_evidence(failure, tries, began)}; {_why_not_wait(failure, budget)}"
        failed = Failed(provider, what, detected, passed=False, alternate=alternate)
        self.record.append(failed)
        self._failed_alternates[provider].add(alternate)
        return await self._ask_to_switch(inflight, attempt, failed, failure)

    async def _ask_to_switch(
        self, inflight: InflightCall, attempt: Attempt, failed: Failed, failure: Failure
    ) -> Delivery | None:
        """Proposes a switch and waits for the decision. Returns a reply only if the provider comes back first."""
        proposal = self._propose_switch(inflight, failed)
        probe = asyncio.create_task(self._probe(inflight, attempt, proposal, failure))
        try:
            decided = await self.approvals.wait_for_decision(proposal)
            if decided.answer == "withdrawn":
                return probe.result() if probe.done() else None
        finally:
            probe.cancel()
        if decided.answer != "approved":
            raise NeedsApproval(f"{failed.what}, and the switch was {timeline.verdict(decided)}")
        return None

    def _propose_switch(self, inflight: InflightCall, failed: Failed) -> Proposed:
        """Posts a proposal to use the first alternate that has not failed."""
        alternate = next(iter(self._untried(failed.provider)), None)
        if alternate is None:
            why = f"{failed.what}, and there is no {'other ' if self.rules.alternate else ''}alternate"
            if failed.alternate:
                why += f" ({failed.detected})"
            raise NeedsApproval(why)
        failover = self._failover_to(inflight, alternate)
        request = inflight.exchange.call.request
        size = count(len(request.messages) if request else 0, "message")
        action = f"send this conversation ({size}), and the job's later calls to that model, to {failover.describe()}"
        proposal = Proposed(
            id=proposals.new_id(),
            kind="switch",
            failed=failed.what,
            detected=failed.detected,
            kept=JournalIndex(self.record).progress(),
            proposal=action,
            losses=failover.losses,
            provider=failed.provider,
            alternate=alternate,
        )
        self.approvals.post(proposal)
        return proposal

    async def _probe(self, inflight: InflightCall, attempt: Attempt, proposal: Proposed, failure: Failure) -> Delivery:
        """Keeps retrying the agent's own provider, and withdraws the proposal if it answers before a person does."""
        while True:
            await asyncio.sleep(max(self.rules.retry_every, failure.retry_after or 0))
            inflight.reset_disconnects()
            result = await self._try_once(inflight, attempt, None)
            if isinstance(result, Failure):
                failure = result
            elif proposals.close(self.record, proposal, "withdrawn", via="the provider is back"):
                return result

    async def _ask_about_losses(self, switch: Proposed, failover: Failover) -> None:
        """Asks again, because translating this request loses something that the approved switch did not list."""
        new_losses = [loss for loss in failover.losses if loss not in switch.losses]
        proposal = Proposed(
            id=proposals.new_id(),
            kind="switch",
            failed=f"a request holds something that approval {switch.id} did not cover",
            detected=f"it cannot be translated: {'; '.join(new_losses)}",
            kept=JournalIndex(self.record).progress(),
            proposal=f"go on sending the job's calls to {failover.describe()}",
            losses=[*switch.losses, *new_losses],
            provider=switch.provider,
            alternate=switch.alternate,
        )
        self.approvals.post(proposal)
        decided = await self.approvals.wait_for_decision(proposal)
        if decided.answer not in ("approved", "withdrawn"):
            raise NeedsApproval(f"a request cannot be translated whole, and that was {timeline.verdict(decided)}")


def _alternate_name(failover: Failover | None) -> str:
    return failover.alternate.name if failover else ""


async def _wait_for_client_timeout(inflight: InflightCall) -> None:
    await inflight.client_timed_out.wait()
    await asyncio.sleep(_LATE_REPLY_SECONDS)


def _pause(failure: Failure, tries: int) -> float:
    """Returns the seconds to wait before the next try: what the provider asked for, or an exponential backoff."""
    retry_after = failure.retry_after or 0
    if retry_after > 0:
        return max(retry_after, _SHORTEST_PAUSE)
    return min(_FIRST_PAUSE * 2.0 ** min(tries - 1, _MAX_DOUBLINGS), _LONGEST_PAUSE)


def _evidence(failure: Failure, tries: int, began: float) -> str:
    if tries > 1:
        return f"{failure.evidence}, {tries} times in {time.monotonic() - began:.0f} s"
    return failure.evidence


def _why_not_wait(failure: Failure, budget: float) -> str:
    if not failure.is_transient:
        return "waiting will not help"
    retry_after = failure.retry_after or 0
    if retry_after > budget:
        return f"it asks for {retry_after:g} s, and --wait is {budget:g}"
    return f"--wait is {budget:g}"
