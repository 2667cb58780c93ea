"""Recognises the ways in which a reply says that it holds only a part of what there is."""

import re
from typing import Any

from tripup.grading.checks.grounding.documents import is_number, leaves, nodes
from tripup.grading.checks.grounding.limits import HEAD_CHARS
from tripup.grading.checks.grounding.units import is_money_field
from tripup.grading.checks.grounding.words import regex, words

_MORE_TEXT = regex(
    r"\bpage (\d+) of (\d+)|\b(?:showing|first|top) (?:\d+[-–])?(\d+) (?:\w+ )?of (\d+)"
    r"|\b(\d+) of (\d+) (?:\w+ )?(?:shown|returned|listed|displayed|results|rows|records|entries|items)"
    r"|[\[(.]\W{0,5}(?:output |results? )?truncated|\b\d+ more (?:results?|rows?|lines?|items?|not shown)"
    r"|\band \d+ more\b|more results available",
    re.I,
)
_MORE_KEYS = regex(
    r"(?:has|is)?(?:more|truncated|incomplete|partial|capped)\w*|next(?:\w*(?:page|token|offset|link|url)\w*)?"
    r"|(?!prev|start)\w*(?:cursor|pagetoken|nextlink|continuation\w*)|lastevaluatedkey"
)
_TOTAL_KEYS = regex(r"total(?:count|results|items|matches|records|hits|rows|size|available)|numfound|matched")
_PAGING_KEYS = {"limit", "offset", "page", "perpage", "pagesize", "returned", "showing", "shown"}


def text_has_more(text: str) -> bool:
    """Returns whether a text starts or ends with a note such as "page 1 of 3" or "and 12 more"."""
    found = _MORE_TEXT.search(f"{text[:HEAD_CHARS]}\n{text[-HEAD_CHARS:]}")
    if found and found.lastindex:  # "page 3 of 3" is the end
        return len(set(filter(None, found.groups()))) > 1
    return bool(found)


def has_more(data: Any) -> bool:
    """Returns whether the data shows, by a flag, a cursor, a page number or a total, that there is more."""
    if not isinstance(data, dict):
        return False
    longest = max((value for _, value in nodes(data) if isinstance(value, list)), key=len, default=None)
    fields = _outer_fields(data)
    flags = [value for key, value in fields.items() if key in ("hasmore", "hasnext", "hasnextpage", "more")]
    if flags or longest is None:
        return any(flags) or fields.get("truncated") is True
    if any(value and _MORE_KEYS.fullmatch(key) for key, value in fields.items()):
        return True
    if longest and any(_is_count(fields.get(key)) for key in ("remaining", "omitted")) and len(fields) <= 3:
        return True
    if any(fields.get(key) is False for key in ("complete", "islast", "lastpage", "done")):
        return True
    pages = next((fields[key] for key in ("totalpages", "pages", "pagecount", "lastpage", "of") if key in fields), 0)
    page: Any = fields.get("page", fields.get("currentpage"))
    if is_number(pages) and is_number(page) and pages:
        return bool(page < pages)
    return _short_of_total(fields, longest) or any(text_has_more(v) for v in fields.values() if isinstance(v, str))


def _outer_fields(data: dict[Any, Any]) -> dict[str, Any]:
    """Returns the fields of the top three levels of mappings, with names such as "hasmore" for `has_more`."""
    outer = [data, *(value for value in data.values() if isinstance(value, dict))][:50]
    outer += [value for part in outer[1:] for value in part.values() if isinstance(value, dict)][:50]
    return {"".join(words(str(key))): value for part in outer for key, value in list(part.items())[:200]}


def _is_count(value: Any) -> bool:
    return type(value) is int and value > 0


def _short_of_total(fields: dict[str, Any], items: list[Any]) -> bool:
    """Returns whether a first page declares a total that its items do not reach."""
    totals = [value for key, value in fields.items() if _TOTAL_KEYS.fullmatch(key)]
    # A bare "total" is as often a price as a count.
    priced = any(
        is_money_field(key) or key in ("currency", "qty", "quantity") for key, _ in leaves([fields, items[:5]])
    )
    if fields.keys() & _PAGING_KEYS or (len(fields) <= 3 and items and not priced):
        totals += [fields[key] for key in ("total", "count") if isinstance(fields.get(key), int)]
    start = fields["offset"] if is_number(fields.get("offset")) else 0
    return fields.get("page", 1) in (0, 1) and any(is_number(total) and total > start + len(items) for total in totals)


def declared_totals(data: Any) -> set[float]:
    """Returns the numbers that a page gives as the size of the whole list."""
    if isinstance(data, str):
        ends = f"{data[:HEAD_CHARS]} {data[-HEAD_CHARS:]}"
        return {float(total.replace(",", "")) for total in re.findall(r"\bof (\d[\d,]{0,15})", ends)}
    if not isinstance(data, dict):
        return set()
    fields = list(data.items())
    fields += [pair for _, value in fields if isinstance(value, dict) for pair in value.items()]
    return {v for key, v in fields if is_number(v) and re.search("total(?!_?pages)|found|match|hits", str(key), re.I)}
