"""Edits the reply to a read, so that it shows a trial's own writes in place of the baseline's."""

from collections import Counter
from typing import Any

from tripup.core.calls import Call, Seam, Source
from tripup.core.neutral import RawResponse
from tripup.core.reads import (
    add_record,
    created_ids,
    has_stale_sum,
    is_written_record,
    lists_record,
    may_affect,
    mentions,
    record_in,
    remove_records,
    restore_fields,
)
from tripup.core.targets import target_name
from tripup.core.values import canonical, json_or_text, leaves, parse_json
from tripup.protocols.loose_json import as_dict
from tripup.proxy.exchange import Codec, Exchange
from tripup.proxy.ledger import Ledger
from tripup.store.recording.identity import Lines
from tripup.store.recording.store import RecordedCall, Recording, write_line

UNKNOWN_STATE = (write_line("unknown", None),)  # stands for the ledger of a service whose state is not known


def with_path(target: str, arguments: Any) -> dict[str, Any]:
    """Returns the parts of a call's path and its arguments as one value."""
    return {"path": target.split("/")[1:], "arguments": arguments}


def as_guess(exchange: Exchange, response: RawResponse, why: str) -> RawResponse:
    """Marks the call's reply as a guess, and returns it."""
    exchange.call.source = Source.GUESS
    exchange.call.note = why
    return response


def writes_only_in(recording: Recording, first: Lines, second: Lines, read: tuple[str, Any] | None = None) -> list[str]:
    """Returns the writes that are in the first ledger only. Given a read, only those that bear on it."""
    unmatched = Counter(map(recording.signature, second))
    only = []
    for line in first:
        signature = recording.signature(line)
        unmatched[signature] -= 1
        if unmatched[signature] < 0 and (read is None or may_affect(tuple(parse_json(line)), read)):
            only.append(line)
    return only


def as_if_made(exchange: Exchange, response: RawResponse, write: Call) -> RawResponse:
    """Adds the record that a contained write created. It is a guess, but lets an agent find the write it checks on."""
    reply = write.true_result or write.result or ""
    record = json_or_text(reply)
    ids = created_ids(reply, write.target, write.arguments)
    if not (isinstance(record, dict) and ids):
        return response
    return exchange.codec.edited(response, lambda text: add_record(text, record, ids))


def as_if_never_made(exchange: Exchange, response: RawResponse, write: RecordedCall, is_relevant: bool) -> RawResponse:
    """Takes out the record that a write of the baseline's created. `is_relevant`: the write bears on this read."""
    codec = exchange.codec
    call = exchange.call
    ids = created_ids(codec.text(write.wire), write.stored.target, write.stored.arguments)
    text = codec.text(response)
    if not (is_relevant or lists_record(text, ids, write.stored.arguments)):
        return response
    asked_for = {str(value) for _, value in leaves(with_path(call.target, call.arguments))}
    if ids & asked_for:
        return codec.made_up(canonical({"error": "Not found"}), 404)
    # A list that does not hold the record needs no change. A single thing may have changed without naming it.
    is_only_a_list = "[" in text and not is_written_record(text, write.stored.target, write.stored.arguments)
    has_sum = has_stale_sum(json_or_text(text), write.stored.arguments)
    if ids and not has_sum and (mentions(text, ids) or is_only_a_list):
        rest = remove_records(text, ids)
        if rest is not None:
            return codec.edited(response, lambda _: rest)
    why = f"the baseline's {target_name(write.stored.target)} could not be taken out of this reply"
    return as_guess(exchange, response, why)


def as_if_never_changed(
    recording: Recording, ledger: Ledger, exchange: Exchange, response: RawResponse, line: str
) -> RawResponse | None:
    """Takes back a PUT, PATCH or DELETE of a record that the baseline had read before it. None if it cannot."""
    call = exchange.call
    codec = exchange.codec
    target, arguments = parse_json(line)
    method, written_path = _method_and_path(target)
    if method not in ("PUT", "PATCH", "DELETE") or call.seam is not Seam.HTTP:
        return None
    collection, _, record_id = written_path.rpartition("/")
    earlier = _record_before(recording, ledger, codec, line, record_id)
    if earlier is None:
        return None

    _, read_path = _method_and_path(call.target)
    if method != "DELETE":
        mended = restore_fields(codec.text(response), record_id, earlier, as_dict(arguments))
    elif read_path == written_path:
        return codec.made_up(canonical(earlier))
    elif read_path == collection and _passes_filters(earlier, call.arguments):
        mended = add_record(codec.text(response), earlier, {record_id})
    else:
        return None
    if mended and record_in(mended, record_id):
        return codec.with_text(response, mended)
    return None


def _method_and_path(target: str) -> tuple[str, str]:
    method, _, path = target_name(target).rstrip("/").partition(" ")
    return method, path


def _record_before(
    recording: Recording, ledger: Ledger, codec: Codec, line: str, record_id: str
) -> dict[str, Any] | None:
    """Returns the record as it was read without this write, and after this trial's other writes to it."""
    target, _ = parse_json(line)
    others = tuple(other for other, write in ledger.writes if write.target == target)
    for entry in reversed(recording.entries):
        scope = entry.stored.scope
        then = recording.ledger_before(entry)
        if not scope.startswith("http:GET ") or then == UNKNOWN_STATE or not may_affect((target, None), (scope, None)):
            continue
        if writes_only_in(recording, (line,), then) and not writes_only_in(recording, others, then):
            record = record_in(codec.text(entry.wire), record_id)
            if record:
                return record
    return None


def _passes_filters(record: dict[str, Any], query: Any) -> bool:
    """Returns whether a list's filters are known to let the record through."""
    return all(name in record and str(record[name]) == value for name, value in as_dict(query).items())
