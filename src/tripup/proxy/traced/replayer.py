"""The resolver of an incident's runs. The trace answers the tools where it can, and no write is ever sent."""

import dataclasses
from dataclasses import dataclass, field

from msgspec import structs

from tripup.core.calls import Call, Seam, Source
from tripup.core.naming import sounds_like_read, sounds_like_write
from tripup.core.neutral import RawResponse
from tripup.core.reads import may_affect
from tripup.core.targets import fits_any, is_id, target_name
from tripup.protocols.loose_json import as_dict
from tripup.proxy import containment
from tripup.proxy.exchange import Exchange
from tripup.proxy.read_edits import as_guess
from tripup.proxy.replayer import Replayer
from tripup.proxy.resolvers import plausible_reply
from tripup.proxy.session_parts import SessionListener
from tripup.proxy.traced import shapes
from tripup.proxy.traced.matching import ToolUse
from tripup.proxy.traced.read_backs import ContainedWrite, read_back_alone, with_write
from tripup.proxy.traced.results import Served, checked_result
from tripup.proxy.traced.shapes import Way
from tripup.proxy.traced.steps import StepChooser
from tripup.proxy.traced.tools import TracedTools

INEXACT = "the service never got this run's write, and might have shown more of it"
_OPERATION_FIELDS = ("action", "op", "operation", "cmd", "command", "method")


@dataclass(kw_only=True)
class TraceReplayer(Replayer, SessionListener):
    """Answers each tool from the trace, or else from a recording. Only a read that neither has goes to its service."""

    traced: TracedTools
    _model_calls: list[Call] = field(default_factory=list)
    _answered: list[Served] = field(default_factory=list)
    _writes: dict[int, ContainedWrite] = field(default_factory=dict)  # by step
    _write_results: dict[int, str | None] = field(default_factory=dict)  # by step: the trace's
    _reads: dict[str, tuple[RawResponse, set[int]]] = field(default_factory=dict)  # by key, with the writes it shows
    _never_sent: set[int] = field(default_factory=set)  # the steps that count as reads, and yet might write
    _has_written: bool = False

    def __post_init__(self) -> None:
        self._steps = StepChooser(self.traced.calls, self.ledger)

    @property
    def listener(self) -> SessionListener:
        return self

    def identify(self, exchange: Exchange) -> None:
        super().identify(exchange)
        call = exchange.call
        if call.request:
            self._model_calls.append(call)
            return
        use = self.traced.calls.use_behind(call, self._model_calls) if call.is_tool else None
        if use is None:
            return
        self._steps.uses[call.step] = use
        if (self.traced.sounds_like_write(use.name) or sounds_like_write(use.name)) and _names_an_action(call):
            call.write = True
        elif call.write and self._only_looks_like_a_write(call, use):
            call.write = False
            self._never_sent.add(call.step)

    def _only_looks_like_a_write(self, call: Call, use: ToolUse) -> bool:
        """Returns whether a call is that of a lookup tool, by POST or to an MCP server that gives no hints."""
        is_lookup = bool(self.traced.calls.groups_of(use.name)) and not self.traced.sounds_like_write(use.name)
        if not (is_lookup and sounds_like_read(use.name)) or fits_any(self.traced.declared_writes, call.target):
            return False
        return call.seam is Seam.MCP or call.target.startswith("http:POST ")

    def acknowledge(self, exchange: Exchange) -> RawResponse:
        return self._answer_write(exchange, is_shown=True)

    async def resolve(self, exchange: Exchange, fault_free: bool, /) -> RawResponse:
        call = exchange.call
        if call.write:
            return self._answer_write(exchange, is_shown=fault_free)
        is_housekeeping = exchange.settled or (exchange.for_provider and call.aside)
        if call.request or (is_housekeeping and call.step not in self._never_sent):
            return await super().resolve(exchange, fault_free)
        return await self._answer_read(exchange, fault_free)

    async def _ask(self, exchange: Exchange, may_stream: bool) -> tuple[RawResponse, bool]:
        """Asks upstream, and holds the reply back until it is whole: a tool must not start before it is known."""
        assert not (exchange.call.write or exchange.call.step in self._never_sent)
        return await super()._ask(exchange, may_stream=False)

    def result_in_place_of(self, tool: Call, inner_calls: list[Call]) -> str | None:
        use = self.traced.calls.use_behind(tool, self._model_calls)
        assert use
        self._steps.uses[tool.step] = use
        if not inner_calls:
            return self._in_process_result(tool, use)
        if not (tool.failed or inner_calls[-1].fault) and shapes.holds_reply(
            tool.result or "", inner_calls[-1].result or ""
        ):
            self.traced.shapes[use.name].passes_reply_on = True
        served = next((one for one in reversed(self._answered) if any(one.call is call for call in inner_calls)), None)
        if served is None or served.call.fault:
            return None
        was_disturbed = any(call.fault for call in inner_calls)
        result = checked_result(self.traced, served, tool, may_learn=not was_disturbed)
        if result is not None:
            tool.source = Source.TRACE
        if served.way is Way.SERVICE and served.call.source is Source.TRACE:
            self.forget_upstream_failure()
        return result

    def _answer_write(self, exchange: Exchange, is_shown: bool) -> RawResponse:
        """Returns a reply to a write, which is not sent. Unless it `is_shown`, a fault will withhold it."""
        call = exchange.call
        self._has_written = True
        first = self.ledger.first_with_key(exchange.scope, exchange.idempotency_key)
        use = self._steps.uses.get(call.step)
        result = self._write_results.get(first.step) if first else None  # a service repeats its reply to a key
        if use and result is None:
            result = self._steps.write_result(use, advance=is_shown)
        self._write_results[call.step] = result
        response = None
        if use and result is not None and self._way_of(call, use) is Way.AS_IS:
            response = self._as_is(exchange, use, result)
        response = response or self._recorded_write(exchange)
        is_known = response is not None
        if response is None:
            response = self._made_up(exchange, use, result)
        if not is_shown and not is_known:  # nobody sees the guess
            call.source = Source.CONTAINED
            call.note = ""
        reply = exchange.codec.text(response)
        self._writes[call.step] = ContainedWrite(call, reply, is_known, exchange.idempotency_key)
        return response

    def _way_of(self, call: Call, use: ToolUse) -> Way:
        if call.seam is not Seam.HTTP:  # the reply of an MCP server or a function is the tool's result
            return Way.AS_IS
        return self.traced.shapes[use.name].way

    def _as_is(self, exchange: Exchange, use: ToolUse, result: str) -> RawResponse:
        call = exchange.call
        call.source = Source.TRACE
        if call.seam is not Seam.HTTP:
            return exchange.codec.made_up(result)
        self._answered.append(Served(call, use.name, result, Way.AS_IS))
        return exchange.codec.made_up(self.traced.shapes[use.name].body(result))

    def _made_up(self, exchange: Exchange, use: ToolUse | None, result: str | None) -> RawResponse:
        """Returns a guess. It stops being one if the tool turns it into the trace's result."""
        call = exchange.call
        response = plausible_reply(exchange)
        if use and call.seam is Seam.HTTP:
            shape = self.traced.shapes[use.name]
            response = exchange.codec.made_up(shape.made_up(exchange.codec.text(response), result or ""))
            self._answered.append(Served(call, use.name, result or "", Way.MADE_UP))
        return as_guess(
            exchange, response, f"neither the trace nor a recording has a reply to {target_name(call.target)}"
        )

    def _players(self, exchange: Exchange) -> list[tuple[Replayer, Exchange]]:
        """Returns an offline replayer for each of the agent's recordings, with a copy of the call for it to answer."""
        players = []
        for recording in self.traced.recordings:
            copy = dataclasses.replace(exchange, call=structs.replace(exchange.call))
            player = Replayer(recording, self.ledger, self.secrets, self.budget, is_offline=True)
            player.identify(copy)
            players.append((player, copy))
        return players

    def _recorded_write(self, exchange: Exchange) -> RawResponse | None:
        for player, copy in self._players(exchange):
            response = containment.answer_write(player, copy, advance=True)
            if copy.call.source is Source.CONTAINED:
                exchange.call.source = Source.REPLAYED
                return response
        return None

    async def _answer_read(self, exchange: Exchange, fault_free: bool) -> RawResponse:
        call = exchange.call
        use = self._steps.uses.get(call.step)
        step = self._steps.read_step(use, advance=fault_free) if use and self._gives_result(call, use) else None
        if use and step:
            result = step.result or ""
            way = self._way_of(call, use)
            if way is Way.AS_IS:
                self._reads[call.key] = self._as_is(exchange, use, result), self._steps.writes_shown_in(step)
                return self._with_writes(exchange, *self._reads[call.key])
            if way is Way.MADE_UP or call.step in self._never_sent:
                return self._with_writes(
                    exchange, self._made_up(exchange, use, result), self._steps.writes_shown_in(step)
                )
            if not self._writes_that_bear_on(call, self._steps.writes_shown_in(step)):
                self._answered.append(Served(call, use.name, result, way))
        if call.key in self._reads:  # another tool has made this very request
            call.source = Source.TRACE
            return self._with_writes(exchange, *self._reads[call.key])
        if call.step in self._never_sent:
            return self._recorded_write(exchange) or self._made_up(exchange, use, None)
        for player, copy in self._players(exchange):
            response = await containment.answer_read(player, copy, fault_free)
            if copy.call.source is Source.REPLAYED:
                call.source = Source.REPLAYED
                return response
        return await self._read_from_service(exchange, fault_free, is_in_trace=step is not None)

    async def _read_from_service(self, exchange: Exchange, fault_free: bool, is_in_trace: bool) -> RawResponse:
        """Returns the real service's reply to a read, with this run's writes in it."""
        call = exchange.call
        earlier_failure = self.upstream_failure
        response = await self._from_service(exchange)
        if not (fault_free or self.traced.incident.faults) and not 0 < response.status < 400:
            # A fault is to withhold the reply, and it fires only on a call that worked.
            self.upstream_failure = earlier_failure
            call.source = Source.NONE
            call.note = ""
            return exchange.codec.made_up("{}")
        if not (response.status or is_in_trace) and call.seam is Seam.HTTP:
            found = read_back_alone(call, self._writes_that_bear_on(call, set()))
            if found is not None:
                self.upstream_failure = earlier_failure
                call.source = Source.CONTAINED
                call.note = INEXACT
                return exchange.codec.made_up(found)
            self.upstream_failure = earlier_failure or (
                f"the trace has no reply to {target_name(call.target)}, and {call.origin} gave none. "
                "Start a test service there, or pass --world"
            )
        response = self._with_writes(exchange, response, set())
        is_unrelated = not (is_in_trace or call.note or self._writes_that_bear_on(call, set()))
        if is_unrelated and any(write.fault for _, write in self.ledger.writes):  # it may be a check all the same
            call.note = INEXACT
        return response

    def _gives_result(self, call: Call, use: ToolUse) -> bool:
        """Returns whether a read is what its tool's result is made of, and not a check inside a tool that writes."""
        if self.traced.asks_service:
            return False
        return call.seam is not Seam.HTTP or not self.traced.writes(use.name)

    def _writes_that_bear_on(self, read: Call, shown: set[int]) -> list[ContainedWrite]:
        """Returns this run's writes that a reply does not show, and that may change it."""
        writes = [self._writes[call.step] for _, call in self.ledger.writes if call.step in self._writes.keys() - shown]
        named = {*read.target.split("/"), *map(str, as_dict(read.arguments).values())}
        return [
            write
            for write in writes
            if write.is_checked_by(read)
            or write.names & named
            or may_affect((write.call.target, write.call.arguments), (read.target, read.arguments))
        ]

    async def _from_service(self, exchange: Exchange) -> RawResponse:
        def recorded() -> RawResponse | None:
            entries = self.matching(exchange)
            return self.replay(exchange, entries, advance=True) if entries else None

        return await self.fetch(exchange, recorded, may_stream=False)

    def _with_writes(self, exchange: Exchange, response: RawResponse, shown: set[int]) -> RawResponse:
        """Returns the reply to a read with this run's writes in it, other than those that it shows already."""
        call = exchange.call
        codec = exchange.codec
        if call.source is Source.MISS or not response.status:
            return response
        for write in self._writes_that_bear_on(call, shown):
            self._answered = [served for served in self._answered if served.call is not call]
            edited = with_write(codec.text(response), response.status, call, write)
            if edited is None:
                why = f"what {target_name(write.call.target)} does to {target_name(call.target)} is not known"
                return as_guess(exchange, response, why)
            response = codec.with_text(response, edited.text) if response.status < 400 else codec.made_up(edited.text)
            if not edited.is_exact:
                call.note = INEXACT
        return response

    def _in_process_result(self, tool: Call, use: ToolUse) -> str | None:
        """Returns the trace's result for a read that made no request. After a write, the tool knows better."""
        if self.traced.sounds_like_write(use.name):
            self._has_written = True
        if self._has_written or self.traced.asks_service or self.traced.requests[use.name]:
            return None
        step = self._steps.read_step(use, advance=True)
        if step is None:
            return None
        tool.source = Source.TRACE
        return step.result


def _names_an_action(call: Call) -> bool:
    """Returns whether a request that looks like a read names an action, as `GET /orders/7/cancel` does."""
    if call.seam is not Seam.HTTP or call.aside:
        return False
    segments = [segment for segment in call.target.split("/")[1:] if segment and not is_id(segment)]
    operations = [str(value) for name, value in as_dict(call.arguments).items() if name.lower() in _OPERATION_FIELDS]
    return any(map(sounds_like_write, [*segments[-1:], *operations]))
