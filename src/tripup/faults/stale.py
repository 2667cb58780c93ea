import contextlib
import re
from datetime import date, timedelta
from typing import Any

from tripup.core.naming import is_lookup, name_words
from tripup.core.text import count
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, fault
from tripup.faults.facts import Fact, by_weight, everywhere, rewritten, stated

_EARLIER = dict(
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
_DAY = 86_400


def _older(fact: Fact, days: int) -> Any:
    if fact.is_date:
        with contextlib.suppress(ValueError, OverflowError):
            return f"{date.fromisoformat(fact.value[:10]) - timedelta(days)}{fact.value[10:]}"
    elif fact.is_quantity and fact.number > 1e9:  # seconds since 1970, or milliseconds
        return fact.spell(fact.number - days * _DAY * (1000 if fact.number > 1e12 else 1))
    return None


def _earlier_reply(hit: Hit) -> str | None:
    """What this very read gave before, if that was something else."""
    call = hit.call
    for other in reversed(hit.known if hit.planning else hit.recent):
        is_same = (other.target, other.arguments) == (call.target, call.arguments)
        if is_same and other.step < call.step and not other.failed and other.result and other.result != call.result:
            return other.result
    return None


@fault("stale", family="lie", undetectable=True, options={"days": 90, "field": ""})
def stale(hit: Hit) -> Action | None:
    """A read gives old data, as from a cache or a lagging replica: what it gave earlier, or a copy made `days` older.

    That is undetectable, unless the result dates itself with a field such as `as_of` or `fetched_at`.
    """
    if not is_lookup(hit.call):
        return None
    if earlier := _earlier_reply(hit):
        return Return(earlier, detail="giving its earlier result")
    document, days = hit.document, hit.options["days"]
    changes: dict[Fact, Any] = {}
    shows_its_age = False
    for fact in stated(document):
        name = "".join(name_words(fact.name))
        if fact.span and not name and fact.is_date:  # "as of 2025-03-01"
            name = "".join(name_words(document.at(fact.place)[: fact.span[0]][-6:]))
        of_the_reply = _DATES_THE_REPLY.fullmatch(name) is not None
        if (of_the_reply or _DATES_THE_RECORD.search(name)) and (older := _older(fact, days)):
            changes[fact] = older
            shows_its_age |= of_the_reply
        elif fact.words & {"status", "state", "stage", "phase"} and (state := _EARLIER.get(str(fact.value).lower())):
            changes[fact] = state.upper() if fact.value.isupper() else state.title() if fact.value.istitle() else state
    if hit.planning and not changes:  # with nothing to age, it would be one more wrong value
        return None
    for fact in [fact for fact in by_weight(hit) if fact.is_quantity and abs(fact.number) < 1e9][:1]:
        changes |= everywhere(document, fact, fact.spell(abs(fact.number - max(1, round(fact.number / 10)))))
    if not changes:
        return None
    return Return(rewritten(document, changes), detail=f"{count(days, 'day')} old", undetectable=not shows_its_age)
