"""The ways in which an API says that there is more, and in which it is asked for it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from tripup.core.calls import Call
from tripup.core.targets import plain
from tripup.faults.documents import Place, name_at, nodes

_ASKING = {
    "cursor": r"\w*cursor|\w*(page|continuation|pagination|next)token|continuation|marker|(starting)?after",
    "offset": r"offset|skip|start(at|index)?",
    "page": r"page(number|num|no|index)?",
    "size": r"limit|(per|max)page|page(size|len)|max(results|items)|first|top|size|count",
}
_TELLING = {
    "cursor": r"(next|end)?(page)?cursor|next(page|continuation)?(token|marker)|continuation(token)?|after",
    "link": r"(odata)?next(page)?(url|uri|link)?",
    "more": r"has(more|next)\w*|more|(is)?truncated",
    "last": r"islast(page)?",
    "total": r"total(count|items|results|records|hits|size|rows|elements)?|count",
    "pages": r"(total|num)?pages|pagecount|lastpage",
    "next_offset": r"next(offset|start)",
    "offset": _ASKING["offset"],
    "page": rf"currentpage|{_ASKING['page']}",
    "size": r"limit|perpage|page(size|len)|maxresults",
}


def _role(name: str, roles: dict[str, str]) -> str:
    bare = re.sub("[^a-z]", "", name.lower())
    return next((role for role, pattern in roles.items() if re.fullmatch(pattern, bare)), "")


def asking_names(names: Iterable[str]) -> dict[str, str]:
    """Of these parameters, the one for each way of asking."""
    return {role: name for name in names if (role := _role(name, _ASKING))}


def asked(call: Call) -> tuple[dict[str, Any], dict[Place, Any]]:
    """What a call says about paging, by role; and its other arguments."""
    paging, rest = {}, {}
    for place, value in nodes(call.arguments):
        if not isinstance(value, dict | list) and value not in (None, ""):
            if role := _role(name_at(place), _ASKING):
                paging[role] = value
            else:
                rest[place] = str(value)
    return paging, rest


def telling_places(data: Any) -> dict[str, tuple[Place, Any]]:
    """The fields outside the list that are about paging, by role."""
    found: dict[str, tuple[Place, Any]] = {}
    for place, value in nodes(data):
        if place and not isinstance(value, dict | list) and all(isinstance(step, str) for step in place):
            found.setdefault(_role(name_at(place), _TELLING), (place, value))
    found.pop("", None)
    if "total" in found and "count" in name_at(found["total"][0]).lower() and len(found) == 1:
        del found["total"]  # a bare count is that of this reply
    return found


def whole_number(value: Any) -> int | None:
    return int(value) if re.fullmatch(r"[0-9]{1,9}", str(value)) else None


@dataclass(frozen=True)
class PagingStyle:
    """How the next page is asked for."""

    by: str  # "cursor", "offset", "page", or "id": the last record's, as at Stripe
    parameter: str
    first_page: int = 1

    def link(self, call: Call, position: object) -> str:
        query = call.arguments if call.target.startswith("http:GET") and isinstance(call.arguments, dict) else {}
        path = plain(call.target).partition(" ")[2]
        return f"{call.origin}{path}?{urlencode({**query, self.parameter: position}, doseq=True)}"


def style_of(told: dict[str, tuple[Place, Any]], names: dict[str, str], has_ids: bool, call: Call) -> PagingStyle:
    first = 0 if 0 in (whole_number(asked(call)[0].get("page")), told.get("page", ((), 1))[1]) else 1
    if "cursor" in told:
        return PagingStyle("cursor", names.get("cursor", "cursor"))
    if "cursor" in names:
        return PagingStyle("id" if "more" in told and has_ids else "cursor", names["cursor"])
    for by, evidence in (("offset", ("offset", "next_offset")), ("page", ("page", "pages"))):
        if by in names or told.keys() & evidence:
            return PagingStyle(by, names.get(by, by), first)
    if "link" in told:
        return PagingStyle("page", "page")
    return PagingStyle("id", "starting_after") if "more" in told and has_ids else PagingStyle("cursor", "cursor")
