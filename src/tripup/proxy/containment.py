"""A trial's writes go to its ledger, and its reads show the state that the ledger implies."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from tripup.core.calls import Call, Seam, Source
from tripup.core.neutral import RawResponse
from tripup.core.operations import operation_of
from tripup.core.targets import target_name
from tripup.core.values import canonical, json_or_text, leaves, parse_json
from tripup.protocols.loose_json import as_dict, as_list
from tripup.proxy.exchange import Codec, Exchange
from tripup.proxy.resolvers import plausible_reply
from tripup.store.recording.carry import update_echoed_arguments
from tripup.store.recording.identity import Lines
from tripup.store.recording.masks import digest_of, swaps_between
from tripup.store.recording.reads import (
    add_record,
    created_ids,
    lists_record,
    may_affect,
    mentions,
    record_in,
    remove_records,
    restore_fields,
)
from tripup.store.recording.store import RecordedCall, Recording, write_line

if TYPE_CHECKING:
    from tripup.proxy.replayer import Replayer

Write = tuple[str, Any]
_UNKNOWN_STATE = (write_line("unknown", None),)  # stands for the ledger of a service whose state is not known


def with_path(target: str, arguments: Any) -> dict[str, Any]:
    return {"path": target.split("/")[1:], "arguments": arguments}


def likeness(entry: RecordedCall, exchange: Exchange) -> int:
    recorded = set(leaves(with_path(entry.stored.target, entry.stored.arguments)))
    return len(recorded & set(leaves(with_path(exchange.call.target, exchange.call.arguments))))


def _is_of_its_kind(entry: RecordedCall, call: Call) -> bool:
    return entry.stored.committed and operation_of(entry.stored.arguments) == operation_of(call.arguments)


def _guess(exchange: Exchange, wire: RawResponse, why: str) -> RawResponse:
    exchange.call.source, exchange.call.note = Source.GUESS, why
    return wire


def _misfit(call: Call) -> str:
    """Why an MCP server would refuse these arguments by its own schema, however leniently it reads values."""
    if call.seam is not Seam.MCP or call.spec is None or not isinstance(call.arguments, dict):
        return ""
    for name in map(str, as_list(call.spec.schema.get("required"))):
        if name not in call.arguments:
            return f"{name} is required"
    for name, value in call.arguments.items():
        wanted = as_dict(as_dict(call.spec.schema.get("properties")).get(name)).get("type")
        if wanted in ("string", "number", "integer", "boolean") and isinstance(value, dict | list):
            return f"{name} must be of type {wanted}"
    return ""


def answer_write(replayer: "Replayer", exchange: Exchange, advance: bool) -> RawResponse:
    call, recording = exchange.call, replayer.recording
    if entries := [entry for entry in replayer.matching(exchange) if entry.stored.write]:
        wire = replayer.replay(exchange, entries, advance)
    elif misfit := _misfit(call):
        wire = exchange.codec.made_up(f"Invalid arguments: {misfit}", 400)
    elif alike := [entry for entry in recording.writes_to(exchange.scope) if _is_of_its_kind(entry, call)]:
        entry = max(alike, key=lambda entry: likeness(entry, exchange))
        replayer.used.append(entry)
        recorded, now = with_path(entry.stored.target, entry.stored.arguments), with_path(call.target, call.arguments)
        wire = exchange.codec.swapped(entry.wire, swaps_between(entry.values, exchange.masked.values))
        wire = exchange.codec.edited(wire, lambda text: update_echoed_arguments(text, recorded, now))
    else:
        return _guess(exchange, plausible_reply(exchange), f"{target_name(call.target)} was never recorded")
    call.source = Source.CONTAINED
    return wire


def _difference(recording: Recording, ours: Lines, theirs: Lines, read: Write | None = None) -> list[str]:
    """The writes that are in the first ledger only; given a read, those that bear on it."""
    left = Counter(map(recording.signature, theirs))
    only = []
    for line in ours:
        left[recording.signature(line)] -= 1
        if left[recording.signature(line)] < 0 and (read is None or may_affect(tuple(parse_json(line)), read)):
            only.append(line)
    return only


async def answer_read(replayer: "Replayer", exchange: Exchange, untouched: bool) -> RawResponse:
    call, recording, ledger = exchange.call, replayer.recording, replayer.ledger.lines
    read, writes_made = (call.target, call.arguments), replayer.ledger.writes
    # After a fault on a write, any read may be the agent's check on it, whatever their names.
    in_doubt = tuple(line for line, write in writes_made if write.fault)

    def recorded_after(writes: Lines, exactly: bool = False) -> RawResponse | None:
        state = recording.state(writes)
        entries = [entry for entry in replayer.matching(exchange) if not entry.stored.write]
        fitting = [entry for entry in entries if recording.state_before(entry) == state]
        doubted = tuple(line for line in in_doubt if recording.signature(line) in state)
        for entry in () if fitting or exactly else entries:
            then = recording.ledger_before(entry)
            differs = _difference(recording, then, writes, read) or _difference(recording, writes, then, read)
            if exchange.settled or not (differs or then == _UNKNOWN_STATE or _difference(recording, doubted, then)):
                fitting.append(entry)
        return replayer.replay(exchange, fitting, untouched, digest_of(*state)) if fitting else None

    if (wire := recorded_after(ledger, exactly=bool(exchange.stateful))) is not None:
        return wire
    if exchange.settled:
        return await replayer.fetch(exchange, lambda: recorded_after(ledger), untouched, ledger)

    async def in_unknown_state() -> RawResponse:
        return await replayer.fetch(exchange, lambda: recorded_after(_UNKNOWN_STATE, True), False, _UNKNOWN_STATE)

    is_behind = bool(exchange.stateful and ledger)
    real = {write_line(entry.stored.target, entry.stored.arguments): entry for entry in recording.real_writes()}
    final = tuple(write_line(entry.stored.target, entry.stored.arguments) for entry in recording.real_writes())
    lacking, extra = _difference(recording, final, ledger, read), _difference(recording, ledger, final, read)
    absent = _difference(recording, final, ledger)
    if is_behind or (final and (exchange.new_process or exchange.stateful)):
        wire = await in_unknown_state()
    elif extra and (earlier := replayer.matching(exchange)) and replayer.is_offline:
        wire = replayer.replay(exchange, earlier[-1:], advance=False)
    else:
        pass_on = untouched and not (absent or extra)
        wire = await replayer.fetch(exchange, lambda: recorded_after(final), pass_on, final)
    if call.source is Source.MISS or not wire.status:
        return wire
    for line in reversed(absent):
        restored = _as_if_never_changed(replayer, exchange, wire, line) if line in lacking else None
        wire = restored or _as_if_never_made(exchange, wire, real[line], bears=line in lacking)
    for line, write in writes_made:
        if line in extra or (is_behind and may_affect((write.target, write.arguments), read)):
            wire = _as_if_made(exchange, wire, write)
    if is_behind:
        why = f"{exchange.stateful} may keep its state in its process, and did not get this trial's writes"
        return _guess(exchange, wire, why)
    if extra:
        return _guess(exchange, wire, f"the service never got this trial's {target_name(parse_json(extra[0])[0])}")
    return wire


def _as_if_made(exchange: Exchange, wire: RawResponse, write: Call) -> RawResponse:
    """Still a guess, but one that lets an agent find the write that it is checking on."""
    reply = write.true_result or write.result or ""
    record, ids = json_or_text(reply), created_ids(reply, write.target, write.arguments)
    if not (isinstance(record, dict) and ids):
        return wire
    return exchange.codec.edited(wire, lambda text: add_record(text, record, ids))


def _as_if_never_changed(replayer: "Replayer", exchange: Exchange, wire: RawResponse, line: str) -> RawResponse | None:
    """Takes back a PUT, PATCH or DELETE of a record that the baseline had read before it."""
    call, codec, (target, arguments) = exchange.call, exchange.codec, parse_json(line)
    method, _, path = target_name(target).rstrip("/").partition(" ")
    (collection, _, id), asked = path.rpartition("/"), target_name(call.target).rstrip("/").partition(" ")[2]
    if method not in ("PUT", "PATCH", "DELETE") or call.seam is not Seam.HTTP:
        return None
    if (earlier := _record_before(replayer, codec, line, id)) is None:
        return None
    if method == "DELETE" and asked == path:
        return codec.made_up(canonical(earlier))
    if method != "DELETE":
        mended = restore_fields(codec.text(wire), id, earlier, as_dict(arguments))
    else:
        is_listed = asked == collection and _passes(earlier, call.arguments)
        mended = add_record(codec.text(wire), earlier, {id}) if is_listed else None
    return codec.with_text(wire, mended) if mended and record_in(mended, id) else None


def _record_before(replayer: "Replayer", codec: Codec, line: str, id: str) -> dict[str, Any] | None:
    """The record as it was read without this write, and after this trial's other writes to it."""
    recording, (target, _) = replayer.recording, parse_json(line)
    others = tuple(ours for ours, write in replayer.ledger.writes if write.target == target)
    for entry in reversed(recording.entries):
        scope, then = entry.stored.scope, recording.ledger_before(entry)
        if scope.startswith("http:GET ") and may_affect((target, None), (scope, None)) and then != _UNKNOWN_STATE:
            is_before = _difference(recording, (line,), then) and not _difference(recording, others, then)
            if is_before and (record := record_in(codec.text(entry.wire), id)):
                return record
    return None


def _passes(record: dict[str, Any], query: Any) -> bool:
    """Whether a list's filters are known to let the record through."""
    return all(name in record and str(record[name]) == value for name, value in as_dict(query).items())


def _as_if_never_made(exchange: Exchange, wire: RawResponse, write: RecordedCall, bears: bool) -> RawResponse:
    codec, call = exchange.codec, exchange.call
    ids = created_ids(codec.text(write.wire), write.stored.target, write.stored.arguments)
    text = codec.text(wire)
    if not (bears or lists_record(text, ids, write.stored.arguments)):
        return wire
    if ids & {str(value) for _, value in leaves(with_path(call.target, call.arguments))}:
        return codec.made_up(canonical({"error": "Not found"}), 404)
    # A list that does not hold the record needs no change. A single thing may have changed without naming it.
    if ids and (mentions(text, ids) or "[" in text) and (rest := remove_records(text, ids)) is not None:
        return codec.edited(wire, lambda _: rest)
    return _guess(
        exchange, wire, f"the baseline's {target_name(write.stored.target)} could not be taken out of this reply"
    )
