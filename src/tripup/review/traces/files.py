"""Finds the traces in a file of JSON or JSON Lines. What cannot be read is reported by its line, and skipped."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tripup.core.limits import MAX_JSON_DEPTH
from tripup.core.verdicts import REPORT_FORMAT
from tripup.errors import TripupError, refuse_newer
from tripup.protocols.loose_json import as_dict, as_str, loads
from tripup.review.traces.messages import is_message, read_trace
from tripup.review.traces.spans import Span, is_spans, read_spans, trace_of
from tripup.review.traces.trace import NotATrace, Trace, UnreadablePart

STDIN = "-"
_DECODER = json.JSONDecoder(strict=False)
_SEPARATORS = re.compile(r"[\s,\ufeff\x1e]*")
_LIST_OF_RECORDS = re.compile(r"\[\s*[{\[]")
_NEXT_RECORD = re.compile(r"\n(?=[^\s\]}]|[ \t]*\{.*\"messages\")")
_LONE_SURROGATE = re.compile(r"(\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\\\)|\\u[dD][89a-fA-F]\w\w")


def read_text(name: str) -> str:
    """Returns the text of a file, or of standard input for "-", with its encoding and line ends normalised."""
    try:
        data = sys.stdin.buffer.read() if name == STDIN else Path(name).read_bytes()
    except IsADirectoryError as error:
        raise TripupError(f"{name} is a folder. Name the files in it, as in {Path(name, '*.jsonl')}.") from error
    except OSError as error:
        raise TripupError(f"cannot read {name}: {error.strerror}.") from error
    text = data.decode(json.detect_encoding(data), "replace")
    if "\0" in text[:1000]:
        raise TripupError(f"{name} is not text. Give a file of JSON or JSON Lines, unpacked if it is compressed.")
    # Half a surrogate pair is legal JSON, but cannot be encoded as UTF-8.
    return _LONE_SURROGATE.sub(lambda found: found[1] or "\ufffd", text.replace("\r\n", "\n").replace("\r", "\n"))


def run_reported_in(name: str, text: str) -> str:
    """Returns the id of the run if the text is one of tripup's own reports, and otherwise ""."""
    fields = as_dict(loads(text)) if '"trials"' in text else {}
    if not isinstance(fields.get("format"), int) or "trials" not in fields:
        return ""
    refuse_newer(name, fields["format"], REPORT_FORMAT)
    run = as_str(fields.get("run"))
    if not run:
        raise TripupError(f"{name} is a report on traces, and holds none. Give the file that it was made from.")
    return run


def read_traces(name: str, text: str) -> Iterator[Trace | UnreadablePart]:
    """Yields each trace in a file's text, and an Unread for each part that holds none."""
    spans: dict[str, tuple[int, list[Span]]] = {}  # by trace id, with the line of the first
    messages: list[Any] = []  # a file with a message on each line is one conversation
    first_message_line = 0
    for line, record in _records(text):
        try:
            if isinstance(record, NotATrace):
                raise record
            if is_spans(record):
                for span in read_spans(record):
                    spans.setdefault(span.trace, (line, []))[1].append(span)
            elif is_message(record):
                messages.append(record)
                first_message_line = first_message_line or line
            else:
                yield read_trace(record, f"{Path(name).name}:{line}")
        except NotATrace as error:
            yield UnreadablePart(name, line, str(error))
    for line, group in spans.values():
        try:
            trace = trace_of(group)
            if trace:
                yield trace
        except NotATrace as error:
            yield UnreadablePart(name, line, str(error))
    if messages:
        try:
            yield read_trace(messages, Path(name).name)
        except NotATrace as error:
            yield UnreadablePart(name, first_message_line, str(error))


def _records(text: str) -> Iterator[tuple[int, Any]]:
    """Yields each JSON value with its line, or a NotATrace in place of one that cannot be read.

    A list of traces is decoded one item at a time, so that one bad trace costs no other.
    """
    position = _skip_separators(text, 0)
    in_list = bool(_LIST_OF_RECORDS.match(text, position)) and not _is_conversation(text, position)
    if in_list:
        position += 1
    line = 1
    start = 0  # of the latest value; lines have been counted up to here
    while True:
        position = _skip_separators(text, position)
        if position >= len(text):
            return
        line += text.count("\n", start, position)
        start = position
        if in_list and text[position] == "]":
            position += 1
            continue
        try:
            record, position = _DECODER.raw_decode(text, position)
            _check_depth(record)
            yield from ((line, item) for item in _unwrap(record))
        except (ValueError, RecursionError) as error:
            yield line, NotATrace(_describe_error(error, line))
            if position == start:
                position = _next_record(text, position, in_list)


def _next_record(text: str, position: int, in_list: bool) -> int:
    """Returns where the next value seems to begin, after one at `position` that cannot be decoded."""
    indent = text[text.rfind("\n", 0, position) + 1 : position]
    pattern = _NEXT_RECORD
    if in_list and indent.isspace():
        pattern = re.compile(rf"\n{indent}(?=\{{)")
    found = pattern.search(text, position)
    return found.end() if found else len(text)


def _skip_separators(text: str, position: int) -> int:
    found = _SEPARATORS.match(text, position)
    return found.end() if found else position


def _is_conversation(text: str, position: int) -> bool:
    """Returns whether the list that opens at `position` begins with a message."""
    try:
        return is_message(_DECODER.raw_decode(text, _skip_separators(text, position + 1))[0])
    except (ValueError, RecursionError):
        return False


def _unwrap(record: Any) -> list[Any]:
    """Returns the traces or spans that a list or a wrapping object holds, or else the value itself."""
    if isinstance(record, list) and record and all("messages" in as_dict(item) or is_spans(item) for item in record):
        return record
    fields = as_dict(record)
    if "messages" not in fields:
        for key in ("traces", "spans", "data"):
            items = fields.get(key)
            if isinstance(items, list):
                return items
    return [record]


def _check_depth(record: Any) -> None:
    """Raises RecursionError if a value is nested too deeply."""
    level = [record]
    for _ in range(MAX_JSON_DEPTH + 1):
        children: list[Any] = []
        for item in level:
            if isinstance(item, dict):
                children += item.values()
            elif isinstance(item, list):
                children += item
        if not children:
            return
        level = children
    raise RecursionError


def _describe_error(error: Exception, line: int) -> str:
    if isinstance(error, RecursionError):
        return f"it is nested more than {MAX_JSON_DEPTH} levels deep."
    if not isinstance(error, json.JSONDecodeError):
        return f"it is not JSON ({error})."
    place = f"column {error.colno}" if error.lineno == line else f"line {error.lineno}, column {error.colno}"
    return f"it is not JSON ({error.msg.removesuffix(' at')} at {place})."
