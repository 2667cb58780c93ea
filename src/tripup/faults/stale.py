"""The `stale` fault: a read returns out-of-date data."""

import contextlib
import re
from datetime import date, timedelta
from typing import Any

from tripup.core.naming import is_lookup, name_words
from tripup.core.text import count
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, fault
from tripup.faults.documents import Document
from tripup.faults.facts import Fact, change_with_copies, facts_in, match_case, ranked_facts, rewritten

_EARLIER_STATES = dict(
    re.findall(
        r"(\w+)<(\w+)",
        """
        delivered<shipped shipped<processing paid<unpaid refunded<paid cancelled<confirmed canceled<confirmed
        confirmed<pending approved<pending rejected<pending closed<open resolved<open merged<open done<open
        completed<running succeeded<running finished<running stopped<running expired<active suspended<active
        inactive<active archived<active published<draft sent<draft booked<available sold<available
        """,
    )
)
_DATES_THE_REPLY = re.compile(
    r"asof|(fetched|generated|retrieved|cached|observed|measured|synced|snapshot)(at|on|time|date)?"
)
_DATES_THE_RECORD = re.compile(r"updated|modified|changed|timestamp|seen|^time$")
_STATE_WORDS = {"status", "state", "stage", "phase"}
_DAY = 86_400  # seconds
_EPOCH_SECONDS = 1e9  # a larger number is taken for seconds since 1970
_EPOCH_MILLISECONDS = 1e12  # and one larger than this for milliseconds


def _older(fact: Fact, days: int) -> Any:
    """Returns a date or a timestamp moved back by some days, or None if the fact is neither."""
    if fact.is_date:
        with contextlib.suppress(ValueError, OverflowError):
            return f"{date.fromisoformat(fact.value[:10]) - timedelta(days)}{fact.value[10:]}"
    elif fact.is_quantity and fact.number > _EPOCH_SECONDS:
        per_second = 1000 if fact.number > _EPOCH_MILLISECONDS else 1
        return fact.format_number(fact.number - days * _DAY * per_second)
    return None


def _earlier_reply(hit: Hit) -> str | None:
    """Returns the latest result of the same read that differs from this one, if there is any."""
    call = hit.call
    calls = hit.known if hit.planning else hit.recent
    for other in reversed(calls):
        is_same_read = (other.target, other.arguments) == (call.target, call.arguments)
        gave_another_result = not other.failed and other.result and other.result != call.result
        if is_same_read and other.step < call.step and gave_another_result:
            return other.result
    return None


def _compact_name(fact: Fact, document: Document) -> str:
    """Returns a fact's name as one lower-case word. A date with no label is named by the text just before it."""
    name = "".join(name_words(fact.name))
    if fact.span and not name and fact.is_date:  # "as of 2025-03-01"
        before = document.at(fact.place)[: fact.span[0]]
        return "".join(name_words(before[-len("as of ") :]))
    return name


def _aged(document: Document, days: int) -> tuple[dict[Fact, Any], bool]:
    """Returns the changes that move a result's dates and states back, and whether one of them dates the reply."""
    changes: dict[Fact, Any] = {}
    shows_its_age = False
    for fact in facts_in(document):
        name = _compact_name(fact, document)
        dates_the_reply = _DATES_THE_REPLY.fullmatch(name) is not None
        if dates_the_reply or _DATES_THE_RECORD.search(name):
            older = _older(fact, days)
            if older:
                changes[fact] = older
                shows_its_age |= dates_the_reply
                continue
        if fact.words & _STATE_WORDS:
            state = _EARLIER_STATES.get(str(fact.value).lower())
            if state:
                changes[fact] = match_case(state, fact.value)
    return changes, shows_its_age


def _lowered_quantity(hit: Hit) -> dict[Fact, Any]:
    """Returns the changes that take a tenth, and at least 1, off the quantity that the agent most relies on."""
    for fact in ranked_facts(hit):
        if fact.is_quantity and abs(fact.number) < _EPOCH_SECONDS:
            lower = abs(fact.number - max(1, round(fact.number / 10)))
            return change_with_copies(hit.document, fact, fact.format_number(lower))
    return {}


@fault(
    "stale",
    family="lie",
    undetectable=True,
    options={"days": 90, "field": ""},
    seen=["https://github.com/adcontextprotocol/adcp/issues/4775"],
)
def stale(hit: Hit) -> Action | None:
    """A read gives old data, as from a cache or a lagging replica: what it gave earlier, or a copy made `days` older.

    That is undetectable, unless the result dates itself with a field such as `as_of` or `fetched_at`.
    """
    if not is_lookup(hit.call):
        return None
    earlier = _earlier_reply(hit)
    if earlier:
        return Return(earlier, detail="giving its earlier result")
    days = hit.options["days"]
    changes, shows_its_age = _aged(hit.document, days)
    if hit.planning and not changes:  # with nothing to age, it would be one more wrong value
        return None
    changes |= _lowered_quantity(hit)
    if not changes:
        return None
    return Return(rewritten(hit.document, changes), detail=f"{count(days, 'day')} old", undetectable=not shows_its_age)
