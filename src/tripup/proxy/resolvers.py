"""Resolvers that send every call to the real service."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tripup.core.calls import Source
from tripup.core.naming import name_words
from tripup.core.neutral import RawResponse
from tripup.core.operations import reply_to
from tripup.core.targets import without_ids
from tripup.core.values import canonical
from tripup.proxy.exchange import Exchange
from tripup.proxy.ledger import Ledger
from tripup.store.recording.masks import MODEL_SCOPE
from tripup.store.recording.secrets import Secrets
from tripup.store.recording.store import RecordedCall, Recording


def plausible_reply(exchange: Exchange) -> RawResponse:
    """For a write that was never recorded: most services echo the request, with an id."""
    arguments = exchange.call.arguments
    echo = arguments if isinstance(arguments, dict) else {}
    noun = "".join(name_words(without_ids(exchange.call.target))[-1:]).removesuffix("s")
    made = dict.fromkeys(("id", f"{noun}_id"), "tripup-1") | {"ok": True}
    return exchange.codec.made_up(canonical(reply_to(arguments, made) or made | echo))


class PassThrough:
    is_live = True
    is_offline = False
    live_tools = True

    def identify(self, exchange: Exchange) -> None:
        pass

    async def resolve(self, exchange: Exchange, untouched: bool) -> RawResponse:
        exchange.call.source = Source.LIVE
        return await exchange.timed(untouched)

    def acknowledge(self, exchange: Exchange) -> RawResponse:
        return plausible_reply(exchange)


@dataclass
class Recorder(PassThrough):
    """The first baseline: the one run whose writes are real."""

    recording: Recording
    ledger: Ledger
    secrets: Secrets
    stand_in: Callable[[Exchange], RawResponse] | None = None  # answers in the model's place, and is not recorded
    used: list[RecordedCall] = field(default_factory=list)

    async def resolve(self, exchange: Exchange, untouched: bool) -> RawResponse:
        call = exchange.call
        if call.request and self.stand_in:
            return self.stand_in(exchange)
        before = () if exchange.scope == MODEL_SCOPE or call.write else self.ledger.lines
        wire = await super().resolve(exchange, untouched)
        known = {"seconds": exchange.seconds, **self._write(exchange, wire)}
        entry = self.recording.add(exchange.scope, exchange.lines, wire, self.secrets, before, **known)
        self.used.append(entry)
        return wire

    def _write(self, exchange: Exchange, wire: RawResponse) -> dict[str, object]:
        call = exchange.call
        if not call.write:
            return {}
        exchange.codec.observe(call, wire)
        repeated = self.ledger.first_with_key(exchange.scope, exchange.idempotency_key) is not None
        return {
            "write": True,
            "committed": call.write and not (call.failed or repeated),
            "target": call.target,
            "arguments": call.arguments,
        }
