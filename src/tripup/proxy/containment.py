"""Contains a trial: its writes go only to its ledger, and its reads show the state that the ledger implies."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

from tripup.core.calls import Call, Seam, Source
from tripup.core.neutral import RawResponse
from tripup.core.operations import operation_of
from tripup.core.reads import may_affect
from tripup.core.targets import target_name
from tripup.core.values import leaves, parse_json
from tripup.protocols.loose_json import as_dict, as_list
from tripup.proxy import read_edits
from tripup.proxy.exchange import Exchange
from tripup.proxy.ledger import Ledger
from tripup.proxy.read_edits import UNKNOWN_STATE, as_guess, with_path, writes_only_in
from tripup.proxy.resolvers import plausible_reply
from tripup.store.recording.carry import update_echoed_arguments
from tripup.store.recording.identity import Lines
from tripup.store.recording.masks import digest_of
from tripup.store.recording.read_back import ReadBack
from tripup.store.recording.store import RecordedCall, Recording, write_line


class Playback(Protocol):
    """What containment needs of the `Replayer`, which documents each method."""

    recording: Recording
    ledger: Ledger
    is_offline: bool

    def matching(self, exchange: Exchange) -> list[RecordedCall]: ...

    def use(self, exchange: Exchange, entry: RecordedCall) -> RawResponse: ...

    def replay(
        self, exchange: Exchange, entries: list[RecordedCall], advance: bool, state: str = ""
    ) -> RawResponse: ...

    async def fetch(
        self, exchange: Exchange, recorded: Callable[[], RawResponse | None], may_stream: bool, state: Lines = ()
    ) -> RawResponse: ...


def likeness(entry: RecordedCall, exchange: Exchange) -> int:
    """Returns how many values of its path and arguments a call shares with a recorded one."""
    recorded = set(leaves(with_path(entry.stored.target, entry.stored.arguments)))
    return len(recorded & set(leaves(with_path(exchange.call.target, exchange.call.arguments))))


def answer_write(playback: Playback, exchange: Exchange, advance: bool) -> RawResponse:
    """Returns a reply to a write that is not sent: its recorded one, that of the most similar write, or a guess."""
    call = exchange.call
    entries = [entry for entry in playback.matching(exchange) if entry.stored.write]
    if entries:
        response = playback.replay(exchange, entries, advance)
    else:
        made_up = _answer_new_write(playback, exchange)
        if made_up is None:
            return as_guess(exchange, plausible_reply(exchange), f"{target_name(call.target)} was never recorded")
        response = made_up
    call.source = Source.CONTAINED
    return response


def _answer_new_write(playback: Playback, exchange: Exchange) -> RawResponse | None:
    """Answers a write that was not recorded with these arguments. None if no write of its kind was recorded."""
    call = exchange.call
    violation = _schema_violation(call)
    if violation:
        return exchange.codec.made_up(f"Invalid arguments: {violation}", 400)
    similar = [entry for entry in playback.recording.writes_to(exchange.scope) if _is_same_operation(entry, call)]
    if not similar:
        return None
    entry = max(similar, key=lambda entry: likeness(entry, exchange))
    recorded = with_path(entry.stored.target, entry.stored.arguments)
    current = with_path(call.target, call.arguments)
    response = playback.use(exchange, entry)
    return exchange.codec.edited(response, lambda text: update_echoed_arguments(text, recorded, current))


def _is_same_operation(entry: RecordedCall, call: Call) -> bool:
    return entry.stored.committed and operation_of(entry.stored.arguments) == operation_of(call.arguments)


def _schema_violation(call: Call) -> str:
    """Says why an MCP server would refuse these arguments by its own schema, however leniently it reads values."""
    if call.seam is not Seam.MCP or call.spec is None or not isinstance(call.arguments, dict):
        return ""
    for name in map(str, as_list(call.spec.schema.get("required"))):
        if name not in call.arguments:
            return f"{name} is required"
    properties = as_dict(call.spec.schema.get("properties"))
    for name, value in call.arguments.items():
        wanted = as_dict(properties.get(name)).get("type")
        if wanted in ("string", "number", "integer", "boolean") and isinstance(value, dict | list):
            return f"{name} must be of type {wanted}"
    return ""


async def answer_read(playback: Playback, exchange: Exchange, fault_free: bool) -> RawResponse:
    """Returns a reply to a read that agrees with the trial's writes so far."""
    return await _Read(playback, exchange, fault_free).answer()


class _Read:
    """One read of a trial, with the trial's ledger as it was when the read arrived."""

    def __init__(self, playback: Playback, exchange: Exchange, fault_free: bool) -> None:
        self._playback = playback
        self._recording = playback.recording
        self._exchange = exchange
        self._fault_free = fault_free
        self._read = (exchange.call.target, exchange.call.arguments)
        self._ledger = playback.ledger.lines
        self._writes = playback.ledger.writes
        # After a fault on a write, any read may be the agent's check on it, whatever their names.
        self._faulted_writes = tuple(line for line, write in self._writes if write.fault)

    async def answer(self) -> RawResponse:
        exchange = self._exchange
        response = self._recorded_after(self._ledger, exactly=bool(exchange.stateful))
        if response is not None:
            return response
        if exchange.settled:
            return await self._fetch(self._ledger, self._fault_free)
        return await self._from_service()

    def _recorded_after(self, writes: Lines, exactly: bool = False) -> RawResponse | None:
        """Returns the reply recorded after these writes. Unless `exactly`, those that bear on the read are enough."""
        recording = self._recording
        state = recording.state(writes)
        entries = [entry for entry in self._playback.matching(self._exchange) if not entry.stored.write]
        fitting = [entry for entry in entries if recording.state_before(entry) == state]
        if not fitting and not exactly:
            faulted = tuple(line for line in self._faulted_writes if recording.signature(line) in state)
            fitting = [entry for entry in entries if self._holds_after(entry, writes, faulted)]
        if not fitting:
            return None
        # A task's polls move on under a fault too, since the fault waits for the one that brings the result.
        exchange = self._exchange
        advance = self._fault_free or exchange.keeps_reply or (exchange.settled and exchange.call.is_tool)
        return self._playback.replay(exchange, fitting, advance, digest_of(*state))

    def _holds_after(self, entry: RecordedCall, writes: Lines, faulted: Lines) -> bool:
        """Returns whether a reply that was recorded after other writes is also true after these."""
        if self._exchange.settled:
            return True
        recording = self._recording
        then = recording.ledger_before(entry)
        if then == UNKNOWN_STATE:
            return False
        return not (
            writes_only_in(recording, then, writes, self._read)
            or writes_only_in(recording, writes, then, self._read)
            or writes_only_in(recording, faulted, then)
        )

    async def _fetch(self, state: Lines, may_stream: bool, exactly: bool = False) -> RawResponse:
        """Returns the reply of the service, whose state is that after these writes."""
        return await self._playback.fetch(
            self._exchange, lambda: self._recorded_after(state, exactly), may_stream, state
        )

    async def _from_service(self) -> RawResponse:
        """Edits a recorded reply, or else the service's, to show this trial's writes in place of the baseline's."""
        playback = self._playback
        recording = self._recording
        exchange = self._exchange
        real_writes = recording.real_writes()
        real = tuple(write_line(entry.stored.target, entry.stored.arguments) for entry in real_writes)
        real_by_line = dict(zip(real, real_writes, strict=True))
        baseline_only = writes_only_in(recording, real, self._ledger)
        relevant_baseline_only = writes_only_in(recording, real, self._ledger, self._read)
        trial_only = writes_only_in(recording, self._ledger, real, self._read)
        has_missed_writes = bool(exchange.stateful and self._ledger)
        is_state_unknown = has_missed_writes or bool(real and (exchange.new_process or exchange.stateful))

        if relevant_baseline_only or trial_only or has_missed_writes:
            worked_out = self._from_recording()
            if worked_out is not None:
                return worked_out
        if is_state_unknown:
            response = await self._fetch(UNKNOWN_STATE, may_stream=False, exactly=True)
        elif trial_only and playback.is_offline and playback.matching(exchange):
            response = playback.replay(exchange, playback.matching(exchange)[-1:], advance=False)
        else:
            response = await self._fetch(real, may_stream=self._fault_free and not (baseline_only or trial_only))
        if exchange.call.source is Source.MISS or not response.status:
            return response
        if 200 <= response.status < 300 and (is_state_unknown or not (trial_only and playback.is_offline)):
            corrected = self._corrected(response, None if is_state_unknown else real)
            if corrected is not None:
                return corrected

        for line in reversed(baseline_only):
            response = self._without_write(response, line, real_by_line[line], line in relevant_baseline_only)
        for line, write in self._writes:
            if line in trial_only or (has_missed_writes and may_affect((write.target, write.arguments), self._read)):
                response = read_edits.as_if_made(exchange, response, write)

        if has_missed_writes:
            why = f"{exchange.stateful} may keep its state in its process, and did not get this trial's writes"
            return as_guess(exchange, response, why)
        if trial_only:
            target, _ = parse_json(trial_only[0])
            return as_guess(exchange, response, f"the service never got this trial's {target_name(target)}")
        return response

    @cached_property
    def _read_back(self) -> ReadBack:
        recorded = [entry for entry in self._playback.matching(self._exchange) if not entry.stored.write]
        known = [entry for entry in recorded if self._recording.ledger_before(entry) != UNKNOWN_STATE]
        return ReadBack(self._recording, self._exchange.call, self._writes, known, self._exchange.codec.text)

    def _from_recording(self) -> RawResponse | None:
        """Returns a reply that was recorded after other writes, if it can be corrected exactly."""
        entries = self._read_back.correctable()
        if not entries:
            return None
        state = digest_of(*self._recording.state(self._ledger))
        response = self._playback.replay(self._exchange, entries, self._fault_free, state)
        return self._corrected(response, self._recording.ledger_before(entries[0]))

    def _corrected(self, response: RawResponse, then: Lines | None) -> RawResponse | None:
        """Corrects a reply that was given after the writes `then`, or in an unknown state. None if it cannot."""
        codec = self._exchange.codec
        if then is None:
            text = self._read_back.corrected_from_unknown_state(codec.text(response))
        else:
            text = self._read_back.corrected(codec.text(response), then)
        if text is None:
            return None
        return codec.edited(response, lambda _: text)

    def _without_write(self, response: RawResponse, line: str, write: RecordedCall, is_relevant: bool) -> RawResponse:
        """Takes out of a reply a write that the baseline made and this trial has not."""
        exchange = self._exchange
        if is_relevant:
            restored = read_edits.as_if_never_changed(self._recording, self._playback.ledger, exchange, response, line)
            if restored:
                return restored
        return read_edits.as_if_never_made(exchange, response, write, is_relevant)
