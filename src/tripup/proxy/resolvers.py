"""Resolvers that send every call to the real service."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tripup.core.calls import Source
from tripup.core.naming import name_words
from tripup.core.neutral import RawResponse
from tripup.core.operations import reply_to
from tripup.core.targets import without_ids
from tripup.core.values import canonical
from tripup.proxy.exchange import Exchange, Resolver
from tripup.proxy.ledger import Ledger
from tripup.store.recording.masks import MODEL_SCOPE
from tripup.store.recording.secrets import Secrets
from tripup.store.recording.store import RecordedCall, Recording


def plausible_reply(exchange: Exchange) -> RawResponse:
    """Makes up a reply to a write that was never recorded. Most services echo the request, with an id."""
    arguments = exchange.call.arguments
    echo = arguments if isinstance(arguments, dict) else {}
    noun = "".join(name_words(without_ids(exchange.call.target))[-1:]).removesuffix("s")
    made = dict.fromkeys(("id", f"{noun}_id"), "tripup-1") | {"ok": True}
    return exchange.codec.made_up(canonical(reply_to(arguments, made) or made | echo))


class PassThrough:
    """Sends every call to the real service, and records nothing."""

    is_live = True
    is_offline = False
    live_tools = True

    def identify(self, exchange: Exchange) -> None:
        pass

    async def resolve(self, exchange: Exchange, fault_free: bool, /) -> RawResponse:
        exchange.call.source = Source.LIVE
        return await exchange.forward_timed(fault_free)

    def acknowledge(self, exchange: Exchange) -> RawResponse:
        return plausible_reply(exchange)


@dataclass
class Recorder(PassThrough):
    """Records the first baseline, the one run whose writes are real."""

    recording: Recording
    ledger: Ledger
    secrets: Secrets
    stand_in: Callable[[Exchange], RawResponse] | None = None  # answers in the model's place, and is not recorded
    used: list[RecordedCall] = field(default_factory=list)

    async def resolve(self, exchange: Exchange, fault_free: bool, /) -> RawResponse:
        call = exchange.call
        if call.request and self.stand_in:
            return self.stand_in(exchange)
        is_read = exchange.scope != MODEL_SCOPE and not call.write
        writes_before = self.ledger.lines if is_read else ()
        response = await super().resolve(exchange, fault_free)
        fields = {"seconds": exchange.seconds, **self._write_fields(exchange, response)}
        entry = self.recording.add(exchange.scope, exchange.lines, response, self.secrets, writes_before, **fields)
        self.used.append(entry)
        return response

    def _write_fields(self, exchange: Exchange, response: RawResponse) -> dict[str, object]:
        """Returns the fields of `StoredCall` that only a write has."""
        call = exchange.call
        if not call.write:
            return {}
        exchange.codec.observe(call, response)  # which may find that it was no write after all
        is_repeat = self.ledger.first_with_key(exchange.scope, exchange.idempotency_key) is not None
        return {
            "write": True,
            "committed": call.write and not (call.failed or is_repeat),
            "target": call.target,
            "arguments": call.arguments,
        }


def is_real_job(resolver: Resolver) -> bool:
    """Returns whether a run is no part of a test, as under `tripup rescue` and `tripup proxy`."""
    return resolver.is_live and not isinstance(resolver, Recorder)
