import hashlib
import math
import re
from dataclasses import dataclass
from typing import Any

from tripup.core.calls import Call, Seam
from tripup.core.targets import plain
from tripup.faults.actions import Action, Return
from tripup.faults.base import TOOLS, Hit, fault
from tripup.faults.documents import Document, Place, main_list, name_at, nodes, read
from tripup.faults.paging import PagingStyle, asked, asking_names, style_of, telling_places, whole_number
from tripup.faults.tool_listing import paged_listing

_PAGES = 3
_OURS = re.compile(r"pg_[0-9a-f]{7}")  # a cursor that no service gave
_SIGNALS = {"cursor", "link", "more", "last", "pages", "next_offset"}


@dataclass(frozen=True)
class _Book:
    """A list that came in one piece, served in pages."""

    call: Call
    document: Document
    place: Place
    items: list[Any]
    size: int
    told: dict[str, tuple[Place, Any]]
    style: PagingStyle
    wired: tuple[tuple[str, str | None], ...]  # the calls that a function tool made for it: target and result

    def position(self, start: int) -> Any:
        """What the agent sends to get the page that starts here."""
        if self.style.by == "id":
            return self.items[start - 1]["id"]
        if self.style.by != "cursor":
            return start if self.style.by == "offset" else start // self.size + self.style.first_page
        if self.call.seam is Seam.FUNCTION:  # the tool really runs, and many take their cursor for an index
            return str(start)
        return f"pg_{hashlib.sha256(f'{self.call.target} {start}'.encode()).hexdigest()[:7]}"

    def page(self, start: int) -> str:
        items, end, total = self.items[start : start + self.size], start + self.size, len(self.items)
        more, style = end < total, self.style
        position = self.position(end) if more else None
        if self.document.is_text:
            rest = f"\n[{total - end} more results: call again with {style.parameter}={position}]" if more else ""
            return self.document.dump("\n".join(items) + rest)
        news: dict[str, Any] = {"more": more, "last": not more, "size": self.size, "offset": start}
        news |= {"pages": math.ceil(total / self.size), "page": start // self.size + style.first_page}
        if more:
            is_link = (
                self.call.seam is Seam.HTTP and "page" not in name_at(self.told.get("link", ((),))[0])[-4:].lower()
            )
            news |= {
                "cursor": position,
                "next_offset": end,
                "link": style.link(self.call, position) if is_link else position,
            }
        values = {place: news[role] for role, (place, _) in self.told.items() if role in news} | {self.place: items}
        if (
            "total" not in self.told
            and isinstance(self.document.data, dict)
            and self.document.data.get("count") == total
        ):
            values["count",] = len(items)
        data = self.document.changed(values)
        if not _shows_more(self.told, style, total):
            key = {"id": "cursor"}.get(style.by, style.by)
            data = {**(data if isinstance(data, dict) else {"items": data}), "has_more": more, f"next_{key}": position}
        return self.document.dump(data)

    def _start(self, later: Call) -> int | None:
        """Where the page that this call asks for starts."""
        paging, rest = asked(later)
        by, sent = self.style.by, {*map(str, paging.values()), *rest.values()}
        for start in range(self.size, len(self.items), self.size):  # what was given out, under whatever name
            position = self.position(start)
            if self.style.link(self.call, position) in sent or (_OURS.fullmatch(str(position)) and position in sent):
                return start
        if by != "id":
            number = whole_number(paging.get(by))
            start = (number - self.style.first_page) * self.size if by == "page" and number else number or 0
        else:
            ids = [str(item["id"]) for item in self.items]
            start = ids.index(str(paging["cursor"])) + 1 if str(paging.get("cursor")) in ids else 0
        is_same_query = later.target != self.call.target or rest == asked(self.call)[1]
        return start if start > 0 and is_same_query and (by != "cursor" or self.call.seam is Seam.FUNCTION) else None

    def follow_up(self, later: Call) -> str | None:
        if later.write or (start := self._start(later)) is None:
            return None
        if later.target != self.call.target:  # the function tool passes the cursor on, to a service that never gave it
            return dict(self.wired).get(later.target) if later.tool == plain(self.call.target) else None
        return self.page(start)


def _shows_more(told: dict[str, tuple[Place, Any]], style: PagingStyle, size: int) -> bool:
    """Whether the reply's own fields can say that there is another page."""
    return bool(told.keys() & _SIGNALS) or (style.by in ("offset", "page") and told.get("total", ((), 0))[1] == size)


def _is_one_piece(told: dict[str, tuple[Place, Any]], paging: dict[str, Any], size: int) -> bool:
    said = {role: value for role, (_, value) in told.items()}
    goes_on = said.get("more", said.get("cursor") or said.get("link") or said.get("next_offset"))
    has_others = (whole_number(said.get("pages")) or 0) > 1 or (
        len(said) > 1 and (whole_number(said.get("total")) or 0) > size
    )
    is_later = paging.get("cursor") or whole_number(paging.get("offset")) or (whole_number(paging.get("page")) or 0) > 1
    return not (goes_on or said.get("last") is False or has_others or is_later)


def _reaches_the_model_whole(hit: Hit) -> bool:
    """A model can act on a field that it has never seen. Code that picks the reply apart cannot."""
    carriers = [call for call in hit.known if hit.call.step in call.carried_by]
    return hit.call.seam is Seam.FUNCTION or any(read(call.result or "").data == hit.data for call in carriers)


@fault("paginated", seams=TOOLS | {Seam.LISTING}, family="partial", options={"size": 0})
def paginated(hit: Hit) -> Action | None:
    """A list that came in one piece comes in pages of `size` (by default a third), with a cursor that works.

    The style is the API's own, read from the reply, the request and the tool's schema: a cursor or token, `has_more`
    with the last id, a link, an offset or a page number. The default sweep plans it only where one of them shows a way
    to ask for more. Where none does, the reply gains `has_more` and `next_cursor`. On `mcp:SERVER` it also splits
    the list of tools.
    """
    call, document = hit.call, hit.document
    if call.seam is Seam.LISTING:
        return paged_listing(hit)
    found = ((), document.data.strip().splitlines()) if document.is_text else main_list(document.data)
    if call.write or not found or len(found[1]) < 2:
        return None
    place, items = found
    size, told = hit.options["size"] or math.ceil(len(items) / _PAGES), telling_places(document.data)
    if size >= len(items) or not _is_one_piece(told, asked(call)[0], len(items)):
        return None
    tool = call.spec or hit.tools.get(call.tool or plain(call.target))
    offered = asking_names(tool.schema.get("properties") or ()) if tool else {}
    names = offered | asking_names(name_at(place) for place, _ in nodes(call.arguments))
    style = style_of(told, names, all(isinstance(item, dict) and "id" in item for item in items), call)
    if hit.planning:
        is_offered = bool(offered.keys() - {"size"}) and _reaches_the_model_whole(hit)
        if not is_offered and not _shows_more(told, style, len(items)):
            return None
    wired = tuple((made.target, made.result) for made in hit.recent if made.step in call.carried_by)
    book = _Book(call, document, place, items, size, told, style, wired)
    return Return(book.page(0), follow_up=book.follow_up, detail=f"giving {size:,} of {len(items):,}")
