"""Recognises how an API pages its lists: which reply fields say that there is more, and how to ask for it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlencode

from tripup.core.calls import Call
from tripup.core.targets import target_name
from tripup.faults.documents import Place, name_at, nodes

# Each role that a name can have in paging, with the names that have it, in lower case and with only their letters.
_PARAMETER_ROLES = {
    "cursor": r"\w*cursor|\w*(page|continuation|pagination|next)token|continuation|marker|(starting)?after",
    "offset": r"offset|skip|start(at|index)?",
    "page": r"page(number|num|no|index)?",
    "size": r"limit|(per|max)page|page(size|len)|max(results|items)|first|top|size|count",
}
_REPLY_ROLES = {
    "cursor": r"(next|end)?(page)?cursor|next(page|continuation)?(token|marker)|continuation(token)?|after",
    "link": r"(odata)?next(page)?(url|uri|link)?",
    "more": r"has(more|next)\w*|more|(is)?truncated",
    "last": r"islast(page)?",
    "total": r"total(count|items|results|records|hits|size|rows|elements)?|count",
    "pages": r"(total|num)?pages|pagecount|lastpage",
    "next_offset": r"next(offset|start)",
    "offset": _PARAMETER_ROLES["offset"],
    "page": rf"currentpage|{_PARAMETER_ROLES['page']}",
    "size": r"limit|perpage|page(size|len)|maxresults",
}


class PagingField(NamedTuple):
    """A field of a reply that is about paging."""

    place: Place
    value: Any


PagingFields = dict[str, PagingField]  # by role


def _role(name: str, roles: dict[str, str]) -> str:
    bare = re.sub("[^a-z]", "", name.lower())
    return next((role for role, pattern in roles.items() if re.fullmatch(pattern, bare)), "")


def paging_parameters(names: Iterable[str]) -> dict[str, str]:
    """Returns those of these parameter names that are about paging, by role."""
    by_role = {_role(name, _PARAMETER_ROLES): name for name in names}
    by_role.pop("", None)
    return by_role


def split_arguments(call: Call) -> tuple[dict[str, Any], dict[Place, Any]]:
    """Returns a call's paging arguments by role, and its other arguments as text by place."""
    paging = {}
    others = {}
    for place, value in nodes(call.arguments):
        if isinstance(value, dict | list) or value in (None, ""):
            continue
        role = _role(name_at(place), _PARAMETER_ROLES)
        if role:
            paging[role] = value
        else:
            others[place] = str(value)
    return paging, others


def paging_fields(data: Any) -> PagingFields:
    """Returns the fields of a reply, outside its lists, that are about paging."""
    found: PagingFields = {}
    for place, value in nodes(data):
        is_scalar = not isinstance(value, dict | list)
        if place and is_scalar and all(isinstance(step, str) for step in place):
            found.setdefault(_role(name_at(place), _REPLY_ROLES), PagingField(place, value))
    found.pop("", None)
    if found.keys() == {"total"} and "count" in name_at(found["total"].place).lower():
        del found["total"]  # a bare count is that of this reply
    return found


def whole_number(value: Any) -> int | None:
    """Returns the value as an int if it is written as up to nine digits, and None otherwise."""
    if not re.fullmatch(r"[0-9]{1,9}", str(value)):
        return None
    return int(value)


@dataclass(frozen=True)
class PagingStyle:
    """How the next page is asked for."""

    by: str  # "cursor", "offset", "page", or "id": the last record's, as at Stripe
    parameter: str  # the argument that carries the position
    first_page: int = 1

    def link(self, call: Call, position: object) -> str:
        """Returns the URL that repeats this call for the page at a position."""
        query = {}
        if call.target.startswith("http:GET") and isinstance(call.arguments, dict):
            query = call.arguments
        path = target_name(call.target).partition(" ")[2]
        return f"{call.origin}{path}?{urlencode({**query, self.parameter: position}, doseq=True)}"


def _first_page(fields: PagingFields, call: Call) -> int:
    """Returns 0 if the request or the reply shows that pages are numbered from 0, and 1 otherwise."""
    paging, _ = split_arguments(call)
    if whole_number(paging.get("page")) == 0:
        return 0
    if "page" in fields and fields["page"].value == 0:
        return 0
    return 1


def style_of(fields: PagingFields, parameters: dict[str, str], has_ids: bool, call: Call) -> PagingStyle:
    """Infers an API's paging style from its reply's fields and its parameters' names. The default is a cursor."""
    if "cursor" in fields:
        return PagingStyle("cursor", parameters.get("cursor", "cursor"))
    pages_by_id = "more" in fields and has_ids
    if "cursor" in parameters:
        return PagingStyle("id" if pages_by_id else "cursor", parameters["cursor"])
    for by, evidence in (("offset", ("offset", "next_offset")), ("page", ("page", "pages"))):
        if by in parameters or fields.keys() & evidence:
            return PagingStyle(by, parameters.get(by, by), _first_page(fields, call))
    if "link" in fields:
        return PagingStyle("page", "page")
    if pages_by_id:
        return PagingStyle("id", "starting_after")
    return PagingStyle("cursor", "cursor")
