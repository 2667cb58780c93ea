"""Reads from a tool's reply whether the call worked, failed, half worked, or gave one page of many."""

import re
from typing import Any

from tripup.grading.checks.grounding.documents import parse
from tripup.grading.checks.grounding.paging import has_more, text_has_more
from tripup.grading.checks.grounding.result_status import (
    ERROR_KEYS,
    ERROR_LINE,
    HTML,
    MAX_REMARK,
    MESSAGE_KEYS,
    OUTAGE,
    OUTAGE_PAGE,
    STATUS_KEYS,
    ParsedResult,
    ResultStatus,
    as_words,
    fields_of,
    flags_error,
)
from tripup.grading.checks.grounding.words import any_of, regex, stems
from tripup.grading.checks.grounding.write_results import WriteResultReader

_NOTHING = regex(r"\W*(?:no|0|zero) (?:\w+ ){0,3}(?:found|results?|match\w*|returned|rows)\b", re.I)
_WEB_WORDS = stems("url uri http https www html web webpage page site website browse fetch file read render email")
_NO_SUCH = any_of("not ?found|no such|does(?: not|n't) exist|404|unknown \\w+|no match\\w*")


def read(text: str | None, write: bool, asked: set[str]) -> ParsedResult:
    """Parses a tool's reply, and decides how the call went.

    `asked` holds the stems of the tool's name and arguments: "cancelled" is no bad news from `cancel_order`.
    """
    text = text or ""
    data, cut = parse(text)
    if write and data == "None":  # a Python function that returns nothing has not raised
        return ParsedResult(ResultStatus.GOOD)
    if not cut and (data in (None, "", {}, "None", "undefined") or (write and data == [])):
        return ParsedResult(ResultStatus.BLANK)
    if write:
        return WriteResultReader(asked).read(data, cut)
    status = _text_status(data, asked) if isinstance(data, str) else _data_status(data, cut, asked)
    if status is ResultStatus.FAILED and _NO_SUCH.search(text[:500].replace("_", " ")):
        status = ResultStatus.ABSENT
    return ParsedResult(status, data)


def _is_outage(text: str, asked: set[str]) -> bool:
    return any(not stems(found[0]) <= asked or "not" in found[0] for found in OUTAGE.finditer(as_words(text)))


def _text_status(text: str, asked: set[str]) -> ResultStatus:
    if HTML.match(text):
        instead_of_data = len(text) < 300 and not asked & _WEB_WORDS
        if instead_of_data or (len(text) < 2000 and OUTAGE_PAGE.search(text)):
            return ResultStatus.FAILED
        return ResultStatus.GOOD
    if _NOTHING.match(text[:200]):
        return ResultStatus.EMPTY
    is_short_line = len(text) < 120 and "\n" not in text
    if ERROR_LINE.match(text[:500]) or (is_short_line and _is_outage(text, asked)):
        return ResultStatus.FAILED
    if text_has_more(text):
        return ResultStatus.PAGED
    return ResultStatus.GOOD


def _data_status(data: Any, cut: bool, asked: set[str]) -> ResultStatus:
    if isinstance(data, dict) and "grep" in asked and [value for value in data.values() if value] == [1]:
        return ResultStatus.EMPTY  # exit code 1 is its way to say that nothing matched
    if isinstance(data, dict) and _is_error(data, asked):
        others = [value for key, value in data.items() if key not in {*ERROR_KEYS, "details"}]
        if any(isinstance(value, list) and value for value in others):  # some rows came with the error
            return ResultStatus.PAGED
        return ResultStatus.FAILED
    if cut:
        return ResultStatus.CUT
    if isinstance(data, dict) and _is_empty_from_outage(data, asked):
        return ResultStatus.FAILED
    if has_more(data):
        return ResultStatus.PAGED
    if _is_empty(data):
        return ResultStatus.EMPTY
    return ResultStatus.GOOD


def _is_empty_from_outage(data: dict[Any, Any], asked: set[str]) -> bool:
    """Returns whether the reply has only empty lists, and an outage as the reason."""
    lists = [value for value in data.values() if isinstance(value, list)]
    if not lists or any(lists):
        return False
    remarks = [key if value is True else value for key, value in data.items()]
    return any(isinstance(remark, str) and _is_outage(remark[:MAX_REMARK], asked) for remark in remarks)


def _is_error(data: dict[Any, Any], asked: set[str]) -> bool:
    wrapped = [data, *(data[key] for key in ("result", "response", "body", "meta") if isinstance(data.get(key), dict))]
    for name, value in (field for part in wrapped for field in fields_of(part)):
        key = "".join(name)
        text = ""
        if isinstance(value, str) and len(value) < MAX_REMARK:
            text = value
        of_record = "id" in data and not re.search("fail|error", text, re.I)  # a claim that was denied is no outage
        if flags_error(name, value) or (key in STATUS_KEYS and not of_record and _is_outage(text, asked)):
            return True
        if key in MESSAGE_KEYS and (ERROR_LINE.match(text) or (len(data) == 1 and _is_outage(text, asked))):
            return True
    return False


def _is_envelope(key: str, value: str) -> bool:
    """Returns whether the field is a status of the call, and not of a record."""
    return key in STATUS_KEYS and bool(re.match(r"ok|succe|complete|done|empty|no|zero|2\d\d", value, re.I))


def _is_empty(data: Any) -> bool:
    if not isinstance(data, dict):
        return bool(data == [])
    lists = [value for value in data.values() if isinstance(value, list | dict) or value is None]
    content = [key for key, value in data.items() if value and isinstance(value, str) and not _is_envelope(key, value)]
    return (bool(lists) and not any(lists) and not content) or data.get("found") is False
