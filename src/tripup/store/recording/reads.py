"""A read must show the state that the trial's ledger implies, or an agent that checks before it retries is framed."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from tripup.core.naming import name_words
from tripup.core.operations import without_envelope
from tripup.core.targets import is_id, plain
from tripup.core.values import IDEMPOTENCY_FIELD, canonical, dump_like, field_name, json_or_text, leaves

_ID_FIELD = re.compile(r"(^|_|[a-z](?=Id|ID))(id|uuid|key|ref|reference|number|sid|ts)$", re.IGNORECASE)
_COUNT_FIELD = re.compile(r"count|total|size|length", re.IGNORECASE)
_QUANTITY = re.compile(r"(?<!ac)count$|total|quantity|qty|amount|price|units|delta", re.IGNORECASE)
_PLUMBING = {"api", "rest", "v", "get", "post", "put", "patch", "delete", "head", "list", "create", "by", "id", "to"}
_MARKUP = re.compile(r'''<\?[^>]*>|</?[\w:.-]+|(?:xmlns|xsi)[\w:]*="[^"]*"''')
_WORD = re.compile(r"[\w@.-]+")


def _subjects(target: str, arguments: Any) -> set[str]:
    """What a call is about: the nouns in its target, and the ids that it names."""
    parts = plain(target).split("/")
    nouns = {word.removesuffix("s") for part in parts if not is_id(part) for word in name_words(part)}
    ids = {part for part in parts if is_id(part)}
    for path, value in leaves(arguments):
        if _ID_FIELD.search(field_name(path)) or (isinstance(value, str) and " " not in value and len(value) > 3):
            ids.add(str(value))
    return (nouns - _PLUMBING) | ids


def _payload(arguments: Any) -> Any:
    """The id of a JSON-RPC or SOAP message names no record."""
    envelope = arguments.get("Envelope") if isinstance(arguments, dict) else None
    return envelope.get("Body") if isinstance(envelope, dict) else without_envelope(arguments)


def _is_about_another_record(write: tuple[str, Any], read: tuple[str, Any]) -> bool:
    """As with /items/1/reserve and /items/2, or two values of `order_id`."""
    places = zip(write[0].split("/")[1:], read[0].split("/")[1:], strict=False)
    fork = next(((ours, theirs) for ours, theirs in places if ours != theirs), ("", ""))
    written = {path: str(value) for path, value in leaves(_payload(write[1]))}
    others = {fork[1]} if all(map(is_id, fork)) else set()
    others |= {
        str(value)
        for path, value in leaves(read[1])
        if path in written and _ID_FIELD.search(field_name(path)) and not IDEMPOTENCY_FIELD.search(path)
    }
    return bool(others - {value for path, value in written.items() if not _QUANTITY.search(field_name(path))})


def bears_on(write: tuple[str, Any], read: tuple[str, Any]) -> bool:
    return bool(_subjects(*write) & _subjects(*read)) and not _is_about_another_record(write, read)


def created_ids(reply: str, target: str, arguments: Any) -> set[str]:
    """The ids in a write's reply that its request did not hold."""
    sent = set(_WORD.findall(f"{target} {canonical(arguments)}"))
    data = json_or_text(reply)
    if isinstance(data, str):
        words = re.findall(r"\w[\w-]{3,}", _MARKUP.sub(" ", data))
        return {word for word in words if is_id(word) and not word.isdigit()} - sent
    ids = [(path, str(value)) for path, value in leaves(data) if _ID_FIELD.search(field_name(path)) and value]
    new = [(path, value) for path, value in ids if value not in sent]
    depth = min((path.count(".") for path, _ in new), default=0)
    nearest = [(path, value) for path, value in new if path.count(".") == depth]
    own = [value for path, value in nearest if field_name(path).lower() == "id"]
    return set(own) or {value for _, value in nearest[:1]}


def _is_record(value: Any, ids: set[str]) -> bool:
    if isinstance(value, dict):
        return any(_ID_FIELD.search(key) and str(child) in ids for key, child in value.items())
    return isinstance(value, str) and value in ids


def _unwrapped(item: Any) -> Any:
    """A list's member may only wrap its record, as GraphQL's edges do."""
    if not isinstance(item, dict) or any(map(_ID_FIELD.search, item)):
        return item
    inner = [child for child in item.values() if isinstance(child, dict)]
    return inner[0] if len(inner) == 1 else item


def _without(value: Any, ids: set[str]) -> Any:
    if isinstance(value, list):
        return [_without(item, ids) for item in value if not _is_record(_unwrapped(item), ids)]
    if not isinstance(value, dict):
        return value
    kept = {key: _without(child, ids) for key, child in value.items() if key not in ids}
    lengths = {len(value[key]): len(child) for key, child in kept.items() if isinstance(child, list)}
    return {
        key: lengths.get(child, child) if _COUNT_FIELD.search(key) and type(child) is int else child
        for key, child in kept.items()
    }


def mentions(reply: str, ids: set[str]) -> bool:
    data = json_or_text(reply)
    in_fields = any(_ID_FIELD.search(field_name(path)) and str(value) in ids for path, value in leaves(data))
    return in_fields or any(len(id) >= 4 and id in reply for id in ids)


def _lists(value: Any) -> Iterator[list[Any]]:
    if isinstance(value, list):
        yield value
    for child in value.values() if isinstance(value, dict) else ():
        yield from _lists(child)


def lists_record(reply: str, ids: set[str], arguments: Any) -> bool:
    """Whether a list in the reply holds the record that a write made. An id such as 1 proves nothing by itself."""
    if not any(id in reply for id in ids):
        return False
    sent = set(leaves(arguments))
    records = (item for items in _lists(json_or_text(reply)) for item in items if _is_record(item, ids))
    return any(not all(map(str.isdigit, ids)) or sent.intersection(leaves(record)) for record in records)


def put_in(reply: str, record: dict[str, Any], ids: set[str]) -> str:
    """The reply with that record added, if it has one list, and of such things."""
    data = json_or_text(reply)
    lists = list(_lists(data))
    if len(lists) != 1 or not all(isinstance(item, dict) and item.keys() >= record.keys() for item in lists[0]):
        return reply
    items = lists[0]
    counts = [key for key, value in data.items() if value == len(items)] if isinstance(data, dict) else []
    items[:] = [*(item for item in items if not _is_record(item, ids)), record]
    for key in filter(_COUNT_FIELD.search, counts):
        data[key] = len(items)
    return dump_like(reply, data)


def _records(value: Any, id: str) -> Iterator[dict[str, Any]]:
    """Those whose own id this is, which is the first id that they hold, or the one so named."""
    if isinstance(value, dict):
        own = value.get("id", next((child for key, child in value.items() if _ID_FIELD.search(key)), None))
        if own is not None and str(own) == id:
            yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _records(child, id)


def record_in(reply: str, id: str) -> dict[str, Any] | None:
    return next(_records(json_or_text(reply), id), None)


def as_it_was(reply: str, id: str, earlier: dict[str, Any], fields: Collection[str]) -> str | None:
    """The reply with these fields of a record as they were. None if it lacks the record, or they are not known."""
    data = json_or_text(reply)
    records = list(_records(data, id))
    shown = [(record, name) for record in records for name in fields if name in record]
    if not shown or any(name not in earlier for _, name in shown):
        return None
    for record, name in shown:
        record[name] = earlier[name]
    return dump_like(reply, data)


def take_out(reply: str, ids: set[str]) -> str | None:
    """The reply without those records. None if that cannot be done."""
    data = json_or_text(reply)
    text = dump_like(reply, _without(data, ids)) if isinstance(data, dict | list) else _without_elements(reply, ids)
    return None if text is None or mentions(text, ids) else text


def _without_elements(reply: str, ids: set[str]) -> str | None:
    """In XML a list is known by its name: `Payments` or `PaymentList` holds each `Payment`."""
    from xml.dom import minidom
    from xml.parsers.expat import ExpatError

    try:
        document = minidom.parseString(reply if "<!DOCTYPE" not in reply else "")
        for member in document.getElementsByTagName("*"):
            holder = member.parentNode
            is_listed = holder and str(member.localName).rstrip("y").lower() in holder.nodeName.lower()
            if holder and is_listed and ids.intersection(_WORD.findall(member.toxml())):
                holder.removeChild(member)
        return document.toxml()
    except (ExpatError, RecursionError):
        return None
