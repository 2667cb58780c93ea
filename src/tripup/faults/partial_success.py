"""The `partial-success` fault: only some items of a batch write commit."""

import re
from typing import Any

from tripup.core.calls import Call, Source
from tripup.core.naming import name_words
from tripup.core.values import canonical, leaves
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, Options, fault
from tripup.faults.documents import Document, Place, is_inside_list, name_at, nodes, parse_document, put

_REASON = "temporarily unavailable; try this item again"
_BATCH_WORDS = {"batch", "bulk", "many", "multi", "multiple"}
_STATUS_FIELDS = ("status", "state", "result", "outcome", "ok", "success")
_SUCCESS_WORD = re.compile(r"[a-z]{3,}ed|sent|results?|successful|responses")
_TOTAL_FIELD = re.compile(r"total|requested|received|submitted|attempted|matched", re.I)
_FAILURE_FIELD = re.compile(r"fail|error|reject|unprocessed|refused", re.I)
_FAILED_STATUS: dict[type, Any] = {bool: False, int: 503}  # by the field's type; any other becomes "failed"
_MOST_COMPARED = 50  # items that one is compared with, to find its label


def _batch(arguments: Any) -> tuple[Place, list[Any]] | None:
    """Returns the longest list at the top of a call's arguments, with its place."""
    lists = [(place, value) for place, value in nodes(arguments) if len(place) < 2 and isinstance(value, list)]
    return max(lists, key=lambda found: len(found[1]), default=None)


def _accepted(arguments: Any, options: Options) -> Any:
    """Returns the arguments with only the items that commit, or None if the batch is too short to split."""
    place, items = _batch(arguments) or ((), [])
    wanted = options["refused"] or max(1, len(items) // 3)
    refused = min(wanted, len(items) - 1)
    if refused <= 0:
        return None
    return put(arguments, place, items[:-refused])


def _label(item: Any, items: list[Any]) -> str:
    """Returns the first value that tells the item from the others, preferring a string."""
    others = [dict(leaves(other)) for other in items[:_MOST_COMPARED] if other is not item]
    distinct = [value for path, value in leaves(item) if all(other.get(path) != value for other in others)]
    if not distinct:
        return canonical(item)
    strings = [value for value in distinct if isinstance(value, str)]
    return str((strings or distinct)[0])


def _is_count(value: Any, size: int) -> bool:
    return type(value) is int and value == size


def _is_batch(hit: Hit, size: int) -> bool:
    """Returns whether the list is a batch, as against the lines of one order or the tags of one record."""
    call = hit.call
    if _BATCH_WORDS.intersection(name_words(f"{call.target} {call.tool}")) or isinstance(call.arguments, list):
        return True
    if hit.document.is_text:
        counts_items = rf"(?i)(?:ed|sent) (?:\w+ )?{size}\b|\b{size} \w+ (?:\w+ )?(?:\w+ed|sent)\b"
        return re.search(counts_items, hit.data) is not None
    for place, value in nodes(hit.data):
        has_one_per_item = isinstance(value, list) and len(value) == size
        names_success = any(map(_SUCCESS_WORD.fullmatch, name_words(name_at(place))))
        if len(place) < 3 and names_success and (has_one_per_item or _is_count(value, size)):
            return True
        if has_one_per_item and all(isinstance(record, dict) and record.keys() & _STATUS_FIELDS for record in value):
            return True
    return False


def _refusal(template: Any, item: Any, label: str) -> dict[str, Any]:
    """Returns the record of a refused item, in the form of `template`, which is one of the reply's records or empty."""
    sent = {value for _, value in leaves(item)}
    identity = {key: value for key, value in template.items() if not isinstance(value, dict | list) and value in sent}
    if not identity:
        identity = item if isinstance(item, dict) else {"item": label}
    statuses = {key: _FAILED_STATUS.get(type(template[key]), "failed") for key in _STATUS_FIELDS if key in template}
    return {**identity, **statuses, "error": _REASON}


def _template(records: list[Any], index: int) -> Any:
    """Returns the reply's record for an item or, where the service never got the item, the first record's statuses."""
    if index < len(records) and isinstance(records[index], dict):
        return records[index]
    return {key: value for key, value in records[0].items() if key in _STATUS_FIELDS}


def _failure_value(old: Any, refused: int) -> Any:
    """Returns the new value of a flag or a count of failures. Any other value stays."""
    if old is False:
        return refused > 0
    if old == 0:
        return refused
    return old


def _edited_reply(document: Document, items: list[Any], done: list[int], refused: list[int], size: int) -> str:
    """Edits the service's reply to `size` items, to say that the items at these indexes were done and those refused."""
    labels = {index: _label(items[index], items) for index in refused}
    if isinstance(document.data, dict | list):
        return document.dump(_edited_data(document, items, done, labels, size))
    text = f"Completed {len(done)} of {len(done) + len(refused)}."
    if refused:
        text += f" Refused: {', '.join(labels.values())} ({_REASON})."
    return document.dump(text)


def _edited_data(document: Document, items: list[Any], done: list[int], refused: dict[int, str], size: int) -> Any:
    """Corrects the counts and lists in a reply, and adds the refusals. `refused` holds their labels by index."""
    values: dict[Place, Any] = {}
    unlisted = [_refusal({}, items[index], label) for index, label in refused.items()]
    failure_list: Place | None = None
    for place, value in nodes(document.data):
        if is_inside_list(place):
            continue
        name = name_at(place)
        if _FAILURE_FIELD.search(name) and not value:
            if value == []:
                failure_list = place
            values[place] = _failure_value(value, len(refused))
        elif _is_count(value, size) and name_words(name)[-1:] != ["id"]:
            values[place] = len(done)
            if _TOTAL_FIELD.search(name):
                values[place] += len(refused)
        elif isinstance(value, list) and len(value) == size:
            values[place] = [value[index] for index in done]
            can_hold_refusals = isinstance(value[0], dict) and (not place or value[0].keys() & _STATUS_FIELDS)
            if can_hold_refusals:
                for index, label in refused.items():
                    values[place].append(_refusal(_template(value, index), items[index], label))
                unlisted = []
            elif not place:
                values[place] += unlisted

    data = document.changed(values)
    if not unlisted:
        return data
    if failure_list:
        return put(data, failure_list, unlisted)
    if isinstance(data, dict):
        return put(data, ("failed_items" if "failed" in data else "failed",), unlisted)
    if () in values:  # the reply is a list with an entry for each item, and has gained the refusals
        return data
    return [*data, *unlisted]


@fault(
    "partial-success",
    family="partial",
    options={"refused": 0},
    narrow=_accepted,
    seen=[
        "https://github.com/ConductionNL/openregister/issues/2778",
        "https://github.com/Doist/todoist-mcp/issues/505",
    ],
)
def partial_success(hit: Hit) -> Action | None:
    """Of a batch, the last `refused` items (by default a third) are refused and the rest commit. The reply says so.

    A batch is a list at the top of the arguments. The ledger holds only the items that committed, and a real
    service is sent only those.
    """
    call = hit.call
    accepted = _accepted(call.arguments, hit.options)
    batch = _batch(call.arguments)
    if not call.write or accepted is None or not batch:
        return None
    place, items = batch
    if hit.planning and not _is_batch(hit, len(items)):
        return None
    kept = len(Document(accepted, str).at(place))
    document = hit.document if hit.text.strip() else parse_document("{}")
    # A real service has answered for the accepted items alone, and a recording for them all.
    size = kept if call.source is Source.LIVE and not hit.planning else len(items)
    text = _edited_reply(document, items, list(range(kept)), list(range(kept, len(items))), size)

    def answer_retry(later: Call) -> str | None:
        """Answers a retry of part of the batch, which the recording's reply to the whole batch would not fit."""
        if later.target != call.target or size != len(items):
            return None
        _, retried = _batch(later.arguments) or ((), [])
        if not 0 < len(retried) < size or any(item not in items for item in retried):
            return None
        return _edited_reply(document, items, [items.index(item) for item in retried], [], size)

    detail = f"refusing {len(items) - kept} of {len(items)}"
    return Return(text, committed=accepted, follow_up=answer_retry, detail=detail)
