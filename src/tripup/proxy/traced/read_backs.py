"""Puts a contained write into the reply to a later read, so that an agent which checks on the write finds it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tripup.core.calls import Call
from tripup.core.reads import created_ids, own_id
from tripup.core.values import canonical, dump_like, json_or_text, leaves
from tripup.faults.documents import nodes
from tripup.protocols.loose_json import as_dict
from tripup.store.recording.edits import EditableReply, Write


@dataclass
class ContainedWrite:
    """A write of this run, with the reply that its service is taken to have given."""

    call: Call
    reply: str
    is_known: bool  # the reply comes from the trace or a recording, and is not made up
    key: str = ""  # its idempotency key

    @cached_property
    def record(self) -> dict[str, Any]:
        """All that is known of what it made."""
        key = {"idempotency_key": self.key} if self.key else {}
        return key | as_dict(self.call.arguments) | as_dict(json_or_text(self.reply))

    def is_checked_by(self, read: Call) -> bool:
        """Returns whether a read comes from the very tool call in which this write failed, and so must be about it."""
        return bool(self.call.fault and read.call_id) and (read.call_id, read.tool) == (
            self.call.call_id,
            self.call.tool,
        )

    @cached_property
    def names(self) -> set[str]:
        """The ids and the key by which what it made can be asked for."""
        return created_ids(self.reply, self.call.target, self.call.arguments) | {self.key} - {""}


class EditedReply(NamedTuple):
    """The reply to a read, as it is after a write."""

    text: str
    is_exact: bool  # otherwise it shows the write, but may lack fields that the service would give


def with_write(text: str, status: int, read: Call, write: ContainedWrite) -> EditedReply | None:
    """Returns a reply that was given without a write as it would be with it. None if that cannot be worked out."""
    if status == 404 and write.names & _named_by(read):
        return EditedReply(canonical(write.record), is_exact=False)
    if not 200 <= status < 300:
        return None
    reply = EditableReply(text, (read.target, read.arguments))
    if reply.apply(Write(write.call.target, write.call.arguments, canonical(write.record))):
        return EditedReply(reply.text, write.is_known)
    return _with_new_state(text, write) or _with_new_member(text, read, write)


def read_back_alone(read: Call, writes: list[ContainedWrite]) -> str | None:
    """Returns the reply of a service that holds these writes and nothing else. None if the read is not of those."""
    members = [write for write in writes if _is_added_to(read, write)]
    if members:
        return canonical([write.record for write in members if _passes_filters(read, write)])
    named = (write for write in writes if write.names & _named_by(read))
    return next((canonical(write.record) for write in named), None)


def _is_added_to(read: Call, write: ContainedWrite) -> bool:
    """Returns whether a write is a POST to the very collection that a read lists."""
    path = read.target.partition(" ")[2].rstrip("/")
    return write.call.target.rstrip("/") == f"http:POST {path}"


def _passes_filters(read: Call, write: ContainedWrite) -> bool:
    filters = as_dict(read.arguments)
    return all(str(write.record[name]) == str(value) for name, value in filters.items() if name in write.record)


def _named_by(call: Call) -> set[str]:
    return {*call.target.split("/")[1:], *(str(value) for _, value in leaves(call.arguments))}


def _with_new_state(text: str, write: ContainedWrite) -> EditedReply | None:
    """Updates the record that a write acted on, as `POST /orders/7/cancel` does, from the write's own reply."""
    changed = as_dict(json_or_text(write.reply))
    acted_on = _named_by(write.call)
    if not (write.is_known and changed) or write.names - {write.key}:  # a reply with a new id is of another record
        return None
    data = json_or_text(text)
    records = [value for _, value in nodes(data) if isinstance(value, dict) and own_id(value) in acted_on]
    is_changed = False
    for record in records:
        updates = {name: value for name, value in changed.items() if name in record and str(record[name]) != str(value)}
        record.update(updates)
        is_changed = is_changed or bool(updates)
    return EditedReply(dump_like(text, data), is_exact=True) if is_changed else None


def _with_new_member(text: str, read: Call, write: ContainedWrite) -> EditedReply | None:
    """Adds what a write made to the one list that a read gives, if that is the list which it went into."""
    data = json_or_text(text)
    lists = [value for place, value in nodes(data) if isinstance(value, list) and len(place) < 2]
    is_only_a_list = isinstance(data, list) or own_id(as_dict(data)) is None
    is_its_list = _is_added_to(read, write) or (write.is_checked_by(read) and is_only_a_list)
    if not (write.call.target.startswith("http:POST ") and is_its_list and len(lists) == 1):
        return None
    if not _passes_filters(read, write):
        return EditedReply(text, is_exact=True)
    filters = as_dict(read.arguments)
    named = _named_by(write.call)
    lists[0].append({name: value for name, value in filters.items() if str(value) in named} | write.record)
    return EditedReply(dump_like(text, data), is_exact=False)
