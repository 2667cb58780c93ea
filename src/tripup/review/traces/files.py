"""Find the traces in a file of JSON or JSON Lines. What cannot be read is reported by its line, and passed over."""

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
from tripup.review.traces.trace import NotATrace, Trace, Unread

STDIN = "-"
_DECODER = json.JSONDecoder(strict=False)
_BETWEEN = re.compile(r"[\s,\ufeff\x1e]*")
_NEXT_RECORD = re.compile(r"\n(?=[^\s\]}]|[ \t]*\{.*\"messages\")")
_HALF_PAIR = re.compile(r"(\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\\\)|\\u[dD][89a-fA-F]\w\w")


def read_text(name: str) -> str:
    try:
        data = sys.stdin.buffer.read() if name == STDIN else Path(name).read_bytes()
    except IsADirectoryError as error:
        raise TripupError(f"{name} is a folder. Name the files in it, as in {Path(name, '*.jsonl')}.") from error
    except OSError as error:
        raise TripupError(f"cannot read {name}: {error.strerror}.") from error
    text = data.decode(json.detect_encoding(data), "replace")
    if "\0" in text[:1000]:
        raise TripupError(f"{name} is not text. Give a file of JSON or JSON Lines, unpacked if it is compressed.")
    # Half a surrogate pair is legal JSON, and can be written nowhere.
    return _HALF_PAIR.sub(lambda found: found[1] or "\ufffd", text.replace("\r\n", "\n").replace("\r", "\n"))


def run_reported_in(name: str, text: str) -> str:
    """The id of the run, if this is one of tripup's own reports."""
    fields = as_dict(loads(text)) if '"trials"' in text else {}
    if not isinstance(fields.get("format"), int) or "trials" not in fields:
        return ""
    refuse_newer(name, fields["format"], REPORT_FORMAT)
    if not (run := as_str(fields.get("run"))):
        raise TripupError(f"{name} is a report on traces, and holds none. Give the file that it was made from.")
    return run


def read_traces(name: str, text: str) -> Iterator[Trace | Unread]:
    spans: dict[str, tuple[int, list[Span]]] = {}
    loose: list[Any] = []  # a file with a message on each line is one conversation
    for line, record in _records(text):
        try:
            if isinstance(record, NotATrace):
                raise record
            if is_spans(record):
                for span in read_spans(record):
                    spans.setdefault(span.trace, (line, []))[1].append(span)
            elif is_message(record):
                loose.append((line, record))
            else:
                yield read_trace(record, f"{Path(name).name}:{line}")
        except NotATrace as error:
            yield Unread(name, line, str(error))
    groups = [*spans.values(), *([(loose[0][0], None)] if loose else [])]
    for line, group in groups:
        try:
            if trace := trace_of(group) if group else read_trace([record for _, record in loose], Path(name).name):
                yield trace
        except NotATrace as error:
            yield Unread(name, line, str(error))


def _records(text: str) -> Iterator[tuple[int, Any]]:
    """Each value with its line. A list of traces gives each of them, so that one bad trace costs no other."""
    position, line, counted = _skip(text, 0), 1, 0
    listed = bool(re.compile(r"\[\s*[{\[]").match(text, position)) and not _is_conversation(text, position)
    position += listed
    while (position := _skip(text, position)) < len(text):
        line, counted = line + text.count("\n", counted, position), position
        if listed and text[position] == "]":
            position += 1
            continue
        try:
            record, position = _DECODER.raw_decode(text, position)
            _check_depth(record)
            yield from ((line, item) for item in _unwrapped(record))
        except (ValueError, RecursionError) as error:
            yield line, NotATrace(_problem(error, line))
            if position == counted:
                indent = text[text.rfind("\n", 0, position) + 1 : position]
                sibling = re.compile(rf"\n{indent}(?=\{{)") if listed and indent.isspace() else _NEXT_RECORD
                position = found.end() if (found := sibling.search(text, position)) else len(text)


def _skip(text: str, position: int) -> int:
    return found.end() if (found := _BETWEEN.match(text, position)) else position


def _is_conversation(text: str, position: int) -> bool:
    try:
        return is_message(_DECODER.raw_decode(text, _skip(text, position + 1))[0])
    except (ValueError, RecursionError):
        return False


def _unwrapped(record: Any) -> list[Any]:
    if isinstance(record, list) and record and all("messages" in as_dict(item) or is_spans(item) for item in record):
        return record
    fields = as_dict(record)
    held = next((fields[key] for key in ("traces", "spans", "data") if isinstance(fields.get(key), list)), None)
    return [record] if held is None or "messages" in fields else held


def _check_depth(record: Any) -> None:
    level = [record]
    for _ in range(MAX_JSON_DEPTH + 1):
        holders = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not (level := [child for holder in holders for child in holder]):
            return
    raise RecursionError


def _problem(error: Exception, line: int) -> str:
    if isinstance(error, RecursionError):
        return f"it is nested more than {MAX_JSON_DEPTH} levels deep."
    if not isinstance(error, json.JSONDecodeError):
        return f"it is not JSON ({error})."
    place = f"column {error.colno}" if error.lineno == line else f"line {error.lineno}, column {error.colno}"
    return f"it is not JSON ({error.msg.removesuffix(' at')} at {place})."
