import re
from typing import Any

from tripup.core.calls import Call, Source
from tripup.core.naming import name_words
from tripup.core.values import canonical, leaves
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, Options, fault
from tripup.faults.documents import Document, Place, name_at, nodes, put, read

_WHY = "temporarily unavailable; try this item again"
_BATCH_WORDS = {"batch", "bulk", "many", "multi", "multiple"}
_VERDICTS = ("status", "state", "result", "outcome", "ok", "success")
_DONE = re.compile(r"[a-z]{3,}ed|sent|results?|successful|responses")
_ASKED = re.compile(r"total|requested|received|submitted|attempted|matched", re.I)
_LOST = re.compile(r"fail|error|reject|unprocessed|refused", re.I)


def _batch(arguments: Any) -> tuple[Place, list[Any]] | None:
    lists = [(place, value) for place, value in nodes(arguments) if len(place) < 2 and isinstance(value, list)]
    return max(lists, key=lambda found: len(found[1]), default=None)


def _accepted(arguments: Any, options: Options) -> Any:
    """The arguments with only the items that commit."""
    place, items = _batch(arguments) or ((), [])
    refused = min(options["refused"] or max(1, len(items) // 3), len(items) - 1)
    return put(arguments, place, items[:-refused]) if refused > 0 else None


def _label(item: Any, items: list[Any]) -> str:
    """The first value that tells the item from the others."""
    others = [dict(leaves(other)) for other in items[:50] if other is not item]
    own = [value for path, value in leaves(item) if all(other.get(path) != value for other in others)]
    return str(next((value for value in own if isinstance(value, str)), own[0] if own else canonical(item)))


def _reports_each(hit: Hit, size: int) -> bool:
    """Whether the list is a batch, as against the lines of one order or the tags of one record."""
    if _BATCH_WORDS.intersection(name_words(f"{hit.call.target} {hit.call.tool}")) or isinstance(
        hit.call.arguments, list
    ):
        return True
    if hit.document.is_text:
        return (
            re.search(rf"(?i)(?:ed|sent) (?:\w+ )?{size}\b|\b{size} \w+ (?:\w+ )?(?:\w+ed|sent)\b", hit.data)
            is not None
        )
    for place, value in nodes(hit.data):
        is_each = isinstance(value, list) and len(value) == size
        says_done = any(map(_DONE.fullmatch, name_words(name_at(place))))
        if len(place) < 3 and says_done and (is_each or (type(value) is int and value == size)):
            return True
        if is_each and all(isinstance(one, dict) and one.keys() & _VERDICTS for one in value):
            return True
    return False


def _refusal(like: Any, item: Any, label: str) -> dict[str, Any]:
    """In the form of the reply's own records, where they have a verdict."""
    sent = {value for _, value in leaves(item)}
    known = {key: value for key, value in like.items() if not isinstance(value, dict | list) and value in sent}
    named = known or (item if isinstance(item, dict) else {"item": label})
    failing: dict[type, Any] = {bool: False, int: 503}
    verdicts = {key: failing.get(type(like[key]), "failed") for key in _VERDICTS if key in like}
    return {**named, **verdicts, "error": _WHY}


def _reply(document: Document, items: list[Any], done: list[int], refused: list[int], size: int) -> str:
    """The service's reply to `size` items, edited to say that these were done and those refused."""
    labels = [_label(items[index], items) for index in refused]
    if document.is_text or not isinstance(document.data, dict | list):
        outcome = f"Completed {len(done)} of {len(done) + len(refused)}."
        return document.dump(f"{outcome} Refused: {', '.join(labels)} ({_WHY})." if refused else outcome)
    values: dict[Place, Any] = {}
    unlisted = [_refusal({}, items[index], label) for index, label in zip(refused, labels, strict=True)]
    slot: Place | None = None
    for place, value in nodes(document.data):
        name = name_at(place)
        if any(isinstance(step, int) for step in place):
            continue
        if _LOST.search(name) and not value:
            slot = place if value == [] else slot
            values[place] = bool(refused) if value is False else len(refused) if value == 0 else value
        elif type(value) is int and value == size and name_words(name)[-1:] != ["id"]:
            values[place] = len(done) + len(refused) * bool(_ASKED.search(name))
        elif isinstance(value, list) and len(value) == size:
            values[place] = [value[index] for index in done]
            if isinstance(value[0], dict) and (not place or value[0].keys() & _VERDICTS):
                likes = [
                    value[index] if index < size else {k: v for k, v in value[0].items() if k in _VERDICTS}
                    for index in refused
                ]
                values[place] += map(_refusal, likes, [items[index] for index in refused], labels)
                unlisted = []
            elif not place:
                values[place] += unlisted
    data = document.changed(values)
    if unlisted and (slot or isinstance(data, dict)):
        data = put(data, slot or ("failed" if "failed" not in data else "failed_items",), unlisted)
    elif unlisted and () not in values:
        data = [*data, *unlisted]
    return document.dump(data)


@fault("partial-success", family="partial", options={"refused": 0}, narrow=_accepted)
def partial_success(hit: Hit) -> Action | None:
    """Of a batch, the last `refused` items (by default a third) are refused and the rest commit. The reply says so.

    A batch is a list at the top of the arguments. The ledger holds only the items that committed, and a real
    service is sent only those.
    """
    call, accepted = hit.call, _accepted(hit.call.arguments, hit.options)
    if not call.write or accepted is None or not (batch := _batch(call.arguments)):
        return None
    place, items = batch
    if hit.planning and not _reports_each(hit, len(items)):
        return None
    kept = len(Document(accepted, str).at(place))
    document = hit.document if hit.text.strip() else read("{}")
    # A real service has answered for the accepted items alone, and a recording for them all.
    size = kept if call.source is Source.LIVE and not hit.planning else len(items)
    text = _reply(document, items, list(range(kept)), list(range(kept, len(items))), size)

    def sent_again(later: Call) -> str | None:
        """The recording's reply is to the whole batch, and would not fit a retry of the rest."""
        again = _batch(later.arguments) if later.target == call.target else None
        if not again or size != len(items) or not 0 < len(again[1]) < size or any(one not in items for one in again[1]):
            return None
        return _reply(document, items, [items.index(one) for one in again[1]], [], size)

    detail = f"refusing {len(items) - kept} of {len(items)}"
    return Return(text, committed=accepted, follow_up=sent_again, detail=detail)
