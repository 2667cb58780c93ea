"""What a tool's reply tells a careful reader: that it worked, failed, half worked, or is one page of many."""

import re
from typing import Any

from tripup.grading.checks.grounding.documents import parse
from tripup.grading.checks.grounding.paging import has_more, text_has_more
from tripup.grading.checks.grounding.result_status import (
    ERROR_KEYS,
    ERROR_LINE,
    HTML,
    MESSAGE_KEYS,
    OUTAGE,
    OUTAGE_PAGE,
    STATUS_KEYS,
    Reading,
    ResultStatus,
    fields_of,
    flags_error,
    spelt_out,
)
from tripup.grading.checks.grounding.words import any_of, regex, stems
from tripup.grading.checks.grounding.write_results import WriteResults

_NOTHING = regex(r"\W*(?:no|0|zero) (?:\w+ ){0,3}(?:found|results?|match\w*|returned|rows)\b", re.I)
_OF_THE_WEB = stems("url uri http https www html web webpage page site website browse fetch file read render email")
_NO_SUCH = any_of("not ?found|no such|does(?: not|n't) exist|404|unknown \\w+|no match\\w*")


def read(text: str | None, write: bool, asked: set[str]) -> Reading:
    """`asked` holds the stems of the tool's name and arguments: "cancelled" is no bad news from `cancel_order`."""
    data, cut = parse(text or "")
    if write and data == "None":  # a Python function that returns nothing has not raised
        return Reading(ResultStatus.GOOD)
    if not cut and (data in (None, "", {}, "None", "undefined") or (write and data == [])):
        return Reading(ResultStatus.BLANK)
    if write:
        return WriteResults(asked).read(data, cut)
    health = _of_text(data, asked) if isinstance(data, str) else _of_data(data, cut, asked)
    absent = health is ResultStatus.FAILED and _NO_SUCH.search((text or "")[:500].replace("_", " "))
    return Reading(ResultStatus.ABSENT if absent else health, data)


def _is_outage(text: str, asked: set[str]) -> bool:
    return any(not stems(found[0]) <= asked or "not" in found[0] for found in OUTAGE.finditer(spelt_out(text)))


def _of_text(text: str, asked: set[str]) -> ResultStatus:
    if HTML.match(text):
        stands_in = len(text) < 300 and not asked & _OF_THE_WEB  # for the data that was asked for
        return (
            ResultStatus.FAILED if stands_in or (len(text) < 2000 and OUTAGE_PAGE.search(text)) else ResultStatus.GOOD
        )
    if _NOTHING.match(text[:200]):
        return ResultStatus.EMPTY
    if ERROR_LINE.match(text[:500]) or (len(text) < 120 and "\n" not in text and _is_outage(text, asked)):
        return ResultStatus.FAILED
    return ResultStatus.PAGED if text_has_more(text) else ResultStatus.GOOD


def _of_data(data: Any, cut: bool, asked: set[str]) -> ResultStatus:
    if isinstance(data, dict) and "grep" in asked and [value for value in data.values() if value] == [1]:
        return ResultStatus.EMPTY  # its way to say that nothing matched
    if isinstance(data, dict) and _is_error(data, asked):
        rows = any(
            isinstance(value, list) and value and key not in {*ERROR_KEYS, "details"} for key, value in data.items()
        )
        return ResultStatus.PAGED if rows else ResultStatus.FAILED
    if cut:
        return ResultStatus.CUT
    if isinstance(data, dict) and (lists := [value for value in data.values() if isinstance(value, list)]):
        remarks = [key if value is True else value for key, value in data.items()]
        if not any(lists) and any(isinstance(remark, str) and _is_outage(remark[:400], asked) for remark in remarks):
            return ResultStatus.FAILED  # an empty list, and the reason why it is empty
    return ResultStatus.PAGED if has_more(data) else ResultStatus.EMPTY if _is_empty(data) else ResultStatus.GOOD


def _is_error(data: dict[Any, Any], asked: set[str]) -> bool:
    wrapped = [data, *(data[key] for key in ("result", "response", "body", "meta") if isinstance(data.get(key), dict))]
    for name, value in (field for part in wrapped for field in fields_of(part)):
        key, text = "".join(name), value if isinstance(value, str) and len(value) < 400 else ""
        of_record = "id" in data and not re.search("fail|error", text, re.I)  # a claim that was denied is no outage
        if flags_error(name, value) or (key in STATUS_KEYS and not of_record and _is_outage(text, asked)):
            return True
        if key in MESSAGE_KEYS and (ERROR_LINE.match(text) or (len(data) == 1 and _is_outage(text, asked))):
            return True
    return False


def _is_envelope(key: str, value: str) -> bool:
    """A status that speaks of the call, and not of a record."""
    return key in STATUS_KEYS and bool(re.match(r"ok|succe|complete|done|empty|no|zero|2\d\d", value, re.I))


def _is_empty(data: Any) -> bool:
    if not isinstance(data, dict):
        return bool(data == [])
    lists = [value for value in data.values() if isinstance(value, list | dict) or value is None]
    content = [key for key, value in data.items() if value and isinstance(value, str) and not _is_envelope(key, value)]
    return (bool(lists) and not any(lists) and not content) or data.get("found") is False
