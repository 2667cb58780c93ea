"""The `paginated` fault: a list that came whole is served in pages."""

import hashlib
import math
import re
from dataclasses import dataclass
from typing import Any

from tripup.core.calls import Call, Seam
from tripup.core.targets import target_name
from tripup.faults.actions import Action, Return
from tripup.faults.base import TOOLS, Hit, fault
from tripup.faults.documents import Document, Place, main_list, name_at, nodes, parse_document
from tripup.faults.paging import (
    PagingFields,
    PagingStyle,
    paging_fields,
    paging_parameters,
    split_arguments,
    style_of,
    whole_number,
)
from tripup.faults.tool_listing import paged_listing

_DEFAULT_PAGES = 3
_MADE_UP_CURSOR = re.compile(r"pg_[0-9a-f]{7}")
_NEXT_PAGE_ROLES = {"cursor", "link", "more", "last", "pages", "next_offset"}


@dataclass(frozen=True)
class _PagedList:
    """A list that came in one piece, served in pages."""

    call: Call
    document: Document
    place: Place  # of the list in the document
    items: list[Any]
    size: int  # of a page
    fields: PagingFields
    style: PagingStyle
    inner_results: dict[str, str | None]  # of the calls that a function tool made for the list, by target

    def position(self, start: int) -> Any:
        """Returns what the agent sends to get the page that starts at this index."""
        if self.style.by == "id":
            return self.items[start - 1]["id"]
        if self.style.by == "offset":
            return start
        if self.style.by == "page":
            return self._page_number(start)
        if self.call.seam is Seam.FUNCTION:  # the tool really runs, and many take their cursor for an index
            return str(start)
        digest = hashlib.sha256(f"{self.call.target} {start}".encode()).hexdigest()
        return f"pg_{digest[:7]}"

    def page(self, start: int) -> str:
        """Returns the result that holds the page which starts at this index."""
        end = start + self.size
        items = self.items[start:end]
        total = len(self.items)
        has_more = end < total
        position = self.position(end) if has_more else None
        if self.document.is_text:
            text = "\n".join(items)
            if has_more:
                text += f"\n[{total - end} more results: call again with {self.style.parameter}={position}]"
            return self.document.dump(text)

        values = self._field_values(start, position)
        values[self.place] = items
        if self._has_bare_count():
            values[("count",)] = len(items)
        data = self.document.changed(values)
        if not _can_show_more(self.fields, self.style, total):
            if not isinstance(data, dict):
                data = {"items": data}
            name = "cursor" if self.style.by == "id" else self.style.by
            data = {**data, "has_more": has_more, f"next_{name}": position}
        return self.document.dump(data)

    def follow_up(self, later: Call) -> str | None:
        """Answers a later call that asks for another page. Returns None for any other call."""
        if later.write:
            return None
        start = self._requested_start(later)
        if start is None:
            return None
        if later.target == self.call.target:
            return self.page(start)
        if later.tool == target_name(self.call.target):
            # The function tool passes the cursor on, to a service that never gave it.
            return self.inner_results.get(later.target)
        return None

    def _page_number(self, start: int) -> int:
        return start // self.size + self.style.first_page

    def _field_values(self, start: int, next_position: Any) -> dict[Place, Any]:
        """Returns the values that the reply's own paging fields take on the page that starts at this index."""
        end = start + self.size
        has_more = end < len(self.items)
        by_role: dict[str, Any] = {
            "more": has_more,
            "last": not has_more,
            "size": self.size,
            "offset": start,
            "pages": math.ceil(len(self.items) / self.size),
            "page": self._page_number(start),
        }
        if has_more:
            by_role |= {"cursor": next_position, "next_offset": end, "link": self._link(next_position)}
        return {field.place: by_role[role] for role, field in self.fields.items() if role in by_role}

    def _link(self, position: Any) -> Any:
        """Returns the value of the field that points at the next page. One such as `next_page` holds no URL."""
        field = self.fields.get("link")
        holds_position = field is not None and name_at(field.place).lower().endswith("page")
        if self.call.seam is not Seam.HTTP or holds_position:
            return position
        return self.style.link(self.call, position)

    def _has_bare_count(self) -> bool:
        """Returns whether the reply has a `count` of its own items, as against a total over all pages."""
        data = self.document.data
        return "total" not in self.fields and isinstance(data, dict) and data.get("count") == len(self.items)

    def _requested_start(self, later: Call) -> int | None:
        """Returns the index at which the page that this call asks for starts, or None if it asks for no later page."""
        paging, others = split_arguments(later)
        sent = {*map(str, paging.values()), *others.values()}
        # A link or a made-up cursor is recognised under whatever name it is sent back.
        for start in range(self.size, len(self.items), self.size):
            position = self.position(start)
            if self.style.link(self.call, position) in sent:
                return start
            if _MADE_UP_CURSOR.fullmatch(str(position)) and position in sent:
                return start
        if self.style.by == "cursor" and self.call.seam is not Seam.FUNCTION:
            return None
        _, first_others = split_arguments(self.call)
        if later.target == self.call.target and others != first_others:  # another query
            return None
        start = self._index_of(paging)
        if start > 0:
            return start
        return None

    def _index_of(self, paging: dict[str, Any]) -> int:
        """Returns the index that a call's paging arguments point at, or 0 if they point at none."""
        if self.style.by == "id":
            ids = [str(item["id"]) for item in self.items]
            last_id = str(paging.get("cursor"))
            if last_id in ids:
                return ids.index(last_id) + 1
            return 0
        number = whole_number(paging.get(self.style.by))
        if not number:
            return 0
        if self.style.by == "page":
            return (number - self.style.first_page) * self.size
        return number


def _can_show_more(fields: PagingFields, style: PagingStyle, total: int) -> bool:
    """Returns whether the reply's own fields can say that there is another page."""
    if fields.keys() & _NEXT_PAGE_ROLES:
        return True
    return style.by in ("offset", "page") and "total" in fields and fields["total"].value == total


def _is_whole_list(fields: PagingFields, call: Call, length: int) -> bool:
    """Returns whether the true reply holds the whole list, and is not itself one page of it."""
    values = {role: field.value for role, field in fields.items()}
    next_page = values.get("cursor") or values.get("link") or values.get("next_offset")
    if values.get("more", next_page) or values.get("last") is False:
        return False
    if _exceeds(values.get("pages"), 1):
        return False
    if len(values) > 1 and _exceeds(values.get("total"), length):
        return False
    paging, _ = split_arguments(call)
    is_later_page = paging.get("cursor") or _exceeds(paging.get("offset"), 0) or _exceeds(paging.get("page"), 1)
    return not is_later_page


def _exceeds(value: Any, limit: int) -> bool:
    return (whole_number(value) or 0) > limit


def _list_in(document: Document) -> tuple[Place, list[Any]] | None:
    """Returns the list to split, with its place. In a text, it is the lines."""
    if document.is_text:
        return (), document.data.strip().splitlines()
    return main_list(document.data)


def _reaches_the_model_whole(hit: Hit) -> bool:
    """Returns whether the model is shown the result as it is.

    A model can act on a field that it has never seen. Code that picks the reply apart cannot.
    """
    carriers = [call for call in hit.known if hit.call.step in call.carried_by]
    return hit.call.seam is Seam.FUNCTION or any(
        parse_document(call.result or "").data == hit.data for call in carriers
    )


@fault(
    "paginated",
    seams=TOOLS | {Seam.LISTING},
    family="partial",
    options={"size": 0},
    seen=["https://github.com/github/copilot-cli/issues/4006"],
)
def paginated(hit: Hit) -> Action | None:
    """A list that came in one piece comes in pages of `size` (by default a third), with a cursor that works.

    The style is the API's own, read from the reply, the request and the tool's schema: a cursor or token, `has_more`
    with the last id, a link, an offset or a page number. The default sweep plans it only where one of them shows a way
    to ask for more. Where none does, the reply gains `has_more` and `next_cursor`. On `mcp:SERVER` it also splits
    the list of tools.
    """
    call = hit.call
    document = hit.document
    if call.seam is Seam.LISTING:
        return paged_listing(hit)
    found = _list_in(document)
    if call.write or not found:
        return None
    place, items = found
    if len(items) < 2:
        return None
    size = hit.options["size"] or math.ceil(len(items) / _DEFAULT_PAGES)
    fields = paging_fields(document.data)
    if size >= len(items) or not _is_whole_list(fields, call, len(items)):
        return None

    tool = call.spec or hit.tools.get(call.tool or target_name(call.target))
    offered = paging_parameters(tool.schema.get("properties") or ()) if tool else {}
    parameters = offered | paging_parameters(name_at(place) for place, _ in nodes(call.arguments))
    has_ids = all(isinstance(item, dict) and "id" in item for item in items)
    style = style_of(fields, parameters, has_ids, call)
    if hit.planning:
        model_can_ask = bool(offered.keys() - {"size"}) and _reaches_the_model_whole(hit)
        if not model_can_ask and not _can_show_more(fields, style, len(items)):
            return None

    inner_results = {inner.target: inner.result for inner in hit.recent if inner.step in call.carried_by}
    pages = _PagedList(call, document, place, items, size, fields, style, inner_results)
    return Return(pages.page(0), follow_up=pages.follow_up, detail=f"giving {size:,} of {len(items):,}")
