"""Tells whether a write bears on a read, and finds, adds, removes or restores its record in the read's reply.

`proxy/read_edits.py` uses these to make a recorded reply show the state that the trial's ledger implies. Otherwise an
agent that checks before it retries a write would be shown a false state, and blamed for the result.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

from tripup.core.naming import name_words
from tripup.core.operations import without_envelope
from tripup.core.targets import is_id, target_name
from tripup.core.values import IDEMPOTENCY_FIELD, canonical, dump_like, field_name, is_number, json_or_text, leaves

_ID_FIELD = re.compile(r"(^|_|[a-z](?=Id|ID))(id|uuid|key|ref|reference|number|sid|ts)$", re.IGNORECASE)
_COUNT_FIELD = re.compile(r"count|total|size|length", re.IGNORECASE)
_QUANTITY = re.compile(r"(?<!ac)count$|total|quantity|qty|amount|price|units|delta", re.IGNORECASE)
_SUM_FIELD = re.compile(r"amount|balance|sum\b|total|spent|paid|refunded|remaining|available", re.IGNORECASE)
_GENERIC_WORDS = {
    "api",
    "rest",
    "v",
    "get",
    "post",
    "put",
    "patch",
    "delete",
    "head",
    "list",
    "create",
    "by",
    "id",
    "to",
}
_MARKUP = re.compile(r'''<\?[^>]*>|</?[\w:.-]+|(?:xmlns|xsi)[\w:]*="[^"]*"''')
_WORD = re.compile(r"[\w@.-]+")
_SHORTEST_ID = 4  # a shorter text is taken for an id only in a field that is named as one


def is_id_field(path: str) -> bool:
    """Returns whether the field at a dotted path is named as an id."""
    return _ID_FIELD.search(field_name(path)) is not None


def _subjects(target: str, arguments: Any) -> set[str]:
    """Returns what a call is about: the nouns in its target, and the ids that it names."""
    parts = target_name(target).split("/")
    nouns: set[str] = set()
    ids: set[str] = set()
    for part in parts:
        if is_id(part):
            ids.add(part)
        else:
            nouns.update(word.removesuffix("s") for word in name_words(part))
    for path, value in leaves(arguments):
        looks_like_id = isinstance(value, str) and " " not in value and len(value) >= _SHORTEST_ID
        if is_id_field(path) or looks_like_id:
            ids.add(str(value))
    return (nouns - _GENERIC_WORDS) | ids


def _payload(arguments: Any) -> Any:
    """Returns the arguments without their JSON-RPC or SOAP envelope, whose id names no record."""
    if isinstance(arguments, dict) and isinstance(arguments.get("Envelope"), dict):
        return arguments["Envelope"].get("Body")
    return without_envelope(arguments)


def _is_about_another_record(write: tuple[str, Any], read: tuple[str, Any]) -> bool:
    """Returns whether the read names another record, as /items/2 does after /items/1/reserve.

    Two values of a field such as `order_id` count too.
    """
    write_target, write_arguments = write
    read_target, read_arguments = read
    segments = zip(write_target.split("/")[1:], read_target.split("/")[1:], strict=False)
    first_difference = next(((ours, theirs) for ours, theirs in segments if ours != theirs), ("", ""))
    written = {path: str(value) for path, value in leaves(_payload(write_arguments))}
    read_ids = set()
    if all(map(is_id, first_difference)):
        read_ids.add(first_difference[1])
    for path, value in leaves(read_arguments):
        if path in written and is_id_field(path) and not IDEMPOTENCY_FIELD.search(path):
            read_ids.add(str(value))
    written_values = {value for path, value in written.items() if not _QUANTITY.search(field_name(path))}
    return bool(read_ids - written_values)


def may_affect(write: tuple[str, Any], read: tuple[str, Any]) -> bool:
    """Returns whether the write may change what the read returns. Each is given as (target, arguments)."""
    return bool(_subjects(*write) & _subjects(*read)) and not _is_about_another_record(write, read)


def created_ids(reply: str, target: str, arguments: Any) -> set[str]:
    """Returns the ids of what a write created: those in its reply that its request did not hold."""
    sent = set(_WORD.findall(f"{target} {canonical(arguments)}"))
    data = json_or_text(reply)
    if isinstance(data, str):
        words = re.findall(r"\w[\w-]{3,}", _MARKUP.sub(" ", data))
        return {word for word in words if is_id(word) and not word.isdigit()} - sent
    ids = [(path, str(value)) for path, value in leaves(data) if is_id_field(path) and value]
    new = [(path, value) for path, value in ids if value not in sent]
    # The new record's own id is the least nested one, and deeper ones belong to its parts.
    depth = min((path.count(".") for path, _ in new), default=0)
    nearest = [(path, value) for path, value in new if path.count(".") == depth]
    own = [value for path, value in nearest if field_name(path).lower() == "id"]
    return set(own) or {value for _, value in nearest[:1]}


def _is_record(value: Any, ids: set[str]) -> bool:
    """Returns whether the value is one of these ids, or an object that has one in an id field."""
    if isinstance(value, dict):
        return any(_ID_FIELD.search(key) and str(child) in ids for key, child in value.items())
    return isinstance(value, str) and value in ids


def _unwrapped(item: Any) -> Any:
    """Returns the record inside a list's member that only wraps it, as GraphQL's edges do."""
    if not isinstance(item, dict) or any(map(_ID_FIELD.search, item)):
        return item
    inner = [child for child in item.values() if isinstance(child, dict)]
    return inner[0] if len(inner) == 1 else item


def _without_records(value: Any, ids: set[str]) -> Any:
    """Returns a JSON value without the records that have these ids, and with its counts corrected."""
    if isinstance(value, list):
        return [_without_records(item, ids) for item in value if not _is_record(_unwrapped(item), ids)]
    if not isinstance(value, dict):
        return value
    kept = {key: _without_records(child, ids) for key, child in value.items() if key not in ids}
    new_lengths = {len(value[key]): len(child) for key, child in kept.items() if isinstance(child, list)}
    for key, child in kept.items():
        if _COUNT_FIELD.search(key) and type(child) is int:
            kept[key] = new_lengths.get(child, child)
    return kept


def mentions(reply: str, ids: set[str]) -> bool:
    """Returns whether the reply holds any of the ids: in an id field or, for a longer id, anywhere."""
    data = json_or_text(reply)
    in_fields = any(is_id_field(path) and str(value) in ids for path, value in leaves(data))
    return in_fields or any(len(id) >= _SHORTEST_ID and id in reply for id in ids)


def _lists(value: Any) -> Iterator[list[Any]]:
    """Yields the lists in a JSON value, other than those inside another list."""
    if isinstance(value, list):
        yield value
    elif isinstance(value, dict):
        for child in value.values():
            yield from _lists(child)


def lists_record(reply: str, ids: set[str], arguments: Any) -> bool:
    """Returns whether a list in the reply holds the record that a write made.

    An id such as 1 proves nothing by itself, so such a record must also hold one of the write's arguments.
    """
    if not any(id in reply for id in ids):
        return False
    sent = set(leaves(arguments))
    ids_are_numbers = all(map(str.isdigit, ids))
    for items in _lists(json_or_text(reply)):
        for item in items:
            if _is_record(item, ids) and (not ids_are_numbers or sent.intersection(leaves(item))):
                return True
    return False


def add_record(reply: str, record: dict[str, Any], ids: set[str]) -> str:
    """Returns the reply with the record added to its list, in place of any record with these ids.

    The reply is unchanged unless it has just one list, whose members all have the record's fields.
    """
    data = json_or_text(reply)
    lists = list(_lists(data))
    if len(lists) != 1:
        return reply
    items = lists[0]
    if not all(isinstance(item, dict) and item.keys() >= record.keys() for item in items):
        return reply
    old_length = len(items)
    items[:] = [item for item in items if not _is_record(item, ids)]
    items.append(record)
    if isinstance(data, dict):
        for key, value in data.items():
            if _COUNT_FIELD.search(key) and value == old_length:
                data[key] = len(items)
    return dump_like(reply, data)


def has_stale_sum(data: Any, arguments: Any) -> bool:
    """Returns whether a write has an amount, and a reply has a sum outside its lists that may include it."""
    if not any(_QUANTITY.search(field_name(path)) for path, _ in leaves(arguments)):
        return False
    lengths = {len(items) for items in _lists(data)}
    for path, value in leaves(data):
        name = field_name(path)
        is_in_a_list = any(map(str.isdigit, path.split(".")))
        is_count = bool(_COUNT_FIELD.search(name)) and type(value) is int and value in lengths
        if is_number(value) and _SUM_FIELD.search(name) and not (is_in_a_list or is_count):
            return True
    return False


def is_written_record(reply: str, target: str, arguments: Any) -> bool:
    """Returns whether a reply is the record that a write was made on, which may change without naming the write."""
    data = json_or_text(reply)
    named = {*target.split("/"), *(str(value) for _, value in leaves(arguments))}
    return isinstance(data, dict) and "id" in data and str(data["id"]) in named


def own_id(record: dict[str, Any]) -> str | None:
    """Returns an object's own id: its field named `id`, or else its first id field."""
    first_id = next((child for key, child in record.items() if _ID_FIELD.search(key)), None)
    found = record.get("id", first_id)
    return None if found is None else str(found)


def _records_with_id(value: Any, id: str) -> Iterator[dict[str, Any]]:
    """Yields the objects whose own id this is."""
    if isinstance(value, dict):
        if own_id(value) == id:
            yield value
        for child in value.values():
            yield from _records_with_id(child, id)
    elif isinstance(value, list):
        for child in value:
            yield from _records_with_id(child, id)


def record_in(reply: str, id: str) -> dict[str, Any] | None:
    """Returns the first record in the reply that has this id, or None."""
    return next(_records_with_id(json_or_text(reply), id), None)


def restore_fields(reply: str, id: str, earlier: dict[str, Any], fields: Collection[str]) -> str | None:
    """Returns the reply with these fields of a record set back to their values in `earlier`.

    Returns None if the reply shows none of them, or `earlier` lacks one that it shows.
    """
    data = json_or_text(reply)
    to_restore: list[tuple[dict[str, Any], str]] = []
    for record in _records_with_id(data, id):
        to_restore += [(record, name) for name in fields if name in record]
    if not to_restore or any(name not in earlier for _, name in to_restore):
        return None
    for record, name in to_restore:
        record[name] = earlier[name]
    return dump_like(reply, data)


def remove_records(reply: str, ids: set[str]) -> str | None:
    """Returns a JSON or XML reply without the records that have these ids, or None if that cannot be done."""
    data = json_or_text(reply)
    text: str | None
    if isinstance(data, dict | list):
        text = dump_like(reply, _without_records(data, ids))
    else:
        text = _without_elements(reply, ids)
    if text is None or mentions(text, ids):
        return None
    return text


def _without_elements(reply: str, ids: set[str]) -> str | None:
    """Returns an XML reply without the list members that hold these ids, or None if it cannot be parsed.

    In XML a list is known by its name: `Payments` or `PaymentList` holds each `Payment`.
    """
    from xml.dom import minidom
    from xml.parsers.expat import ExpatError

    if "<!DOCTYPE" in reply:  # it could define entities that expand without bound
        return None
    try:
        document = minidom.parseString(reply)
        for member in document.getElementsByTagName("*"):
            holder = member.parentNode
            if not holder:
                continue
            is_listed = str(member.localName).rstrip("y").lower() in holder.nodeName.lower()
            if is_listed and ids.intersection(_WORD.findall(member.toxml())):
                holder.removeChild(member)
        return document.toxml()
    except (ExpatError, RecursionError):
        return None
