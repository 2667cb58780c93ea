"""Yields the records in JSON or JSON Lines, one at a time, however deep in lists and wrapping objects they are."""

import re
from collections.abc import Iterator
from typing import Any, TextIO

from tripup.grading.checks.grounding.words import vocabulary
from tripup.protocols.loose_json import Json
from tripup.review.traces.containers.record import DamagedRecord, FileRecord
from tripup.review.traces.containers.text_window import BeyondWindow, NotJson, TextWindow
from tripup.review.traces.forms.entries import is_message
from tripup.review.traces.values import first_text

# The keys under which exports keep their records.
_LISTS = vocabulary("""
    data traces trace spans runs observations batches batch post patch results result items rows records conversations
    sessions threads resourceSpans resource_spans scopeSpans scope_spans instrumentationLibrarySpans resourceLogs
    resource_logs scopeLogs scope_logs logRecords log_records
""")
# An object with one of these is a record, whatever else it has.
_RECORD_KEYS = vocabulary("""
    messages contents role run_type span_id spanId spanID span_data request
""")
_OPENS_A_LIST = re.compile(r"\[\s*(?=[{\[])")
_OPENS_A_MESSAGE = re.compile(r'\[\s*\{\s*"(?:role|content|parts)"')
# The list may follow a few indented lines. A line of JSON Lines is not looked into, lest it swallow the next one.
_OPENS_A_WRAPPER = re.compile(rf'\{{(?:\n[ \t].*){{0,50}}?\s*"(?:{"|".join(_LISTS)})"\s*:(?![^\n]*\n\{{)')
_NEXT_RECORD = re.compile(r"\n(?=[^\s\]}]|[ \t]*\{.*\"messages\")")
_MOST_LEVELS = 12  # of wrappers

Records = Iterator[FileRecord | DamagedRecord]


def json_records(head: str, stream: TextIO) -> Records:
    """Yields each record of a stream, of which `head` has been read. Damage costs no record but its own."""
    return _Splitter(TextWindow(head, stream)).top_level()


def _holds_records(value: Any) -> bool:
    """Returns whether a value is a list of records, or an object around such a list."""
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], dict | list) and not is_message(value[0])
    return isinstance(value, dict) and not _RECORD_KEYS & value.keys() and any(map(_is_wrapped, value.items()))


def _is_wrapped(member: tuple[str, Any]) -> bool:
    key, value = member
    if key not in _LISTS:
        return False
    if isinstance(value, list):
        return _holds_records(value)
    return isinstance(value, dict) and (key == "trace" or _holds_records(value))


def _id_of(fields: Json) -> str:
    return first_text(fields, "traceId", "traceID", "trace_id", "id")


class _Splitter:
    """Walks through the wrappers in a stream, and decodes only the records whole."""

    def __init__(self, window: TextWindow) -> None:
        self._window = window
        self._reported_the_end = False

    def top_level(self) -> Records:
        while self._window.next_character():
            yield from self._recovering("", 0)

    def _recovering(self, owner: str, level: int) -> Records:
        """Yields the records of the next value. After damage, it goes on at the next value that begins a line."""
        window = self._window
        line = window.line
        indent = window.indent
        try:
            yield from self._value(owner, level)
        except NotJson as error:
            if level and indent is None:
                raise
            next_record = re.compile(rf"\n{indent}(?=\{{)|\n(?=\])") if level else _NEXT_RECORD
            text = window.skip_to(next_record)
            is_at_end = not window.next_character()
            if not self._reported_the_end:
                yield DamagedRecord(line, str(error), text, is_at_end and (bool(level) or not text))
            self._reported_the_end = is_at_end

    def _value(self, owner: str, level: int) -> Records:
        window = self._window
        line = window.line
        if level > _MOST_LEVELS:
            raise NotJson(f"it is nested too deeply, in more than {_MOST_LEVELS} lists of records.")
        opening = window.next_character()
        whole = None
        try:
            whole, length = window.peek()
            is_wrapper = _holds_records(whole)
        except BeyondWindow:
            is_wrapper = opening == "{" or self._opens_records()
            if not is_wrapper:
                whole, length = window.peek_whole()
        except NotJson:
            is_wrapper = bool(window.matches(_OPENS_A_WRAPPER)) or self._opens_records()
            if not is_wrapper:
                raise
        if not is_wrapper:
            window.advance(length)
            yield FileRecord(line, whole, owner)
        elif opening == "[":
            yield from self._items(owner, level)
        else:
            yield from self._members(whole, owner, level)

    def _opens_records(self) -> bool:
        """Returns whether a list that cannot be decoded at once is one of records, and not of messages."""
        window = self._window
        opening = window.matches(_OPENS_A_LIST)
        if not opening:
            return False
        try:
            return not is_message(window.peek(len(opening))[0])
        except (BeyondWindow, NotJson):
            return not window.matches(_OPENS_A_MESSAGE)

    def _items(self, owner: str, level: int) -> Records:
        self._window.advance(1)
        while self._goes_on_before("]"):
            yield from self._recovering(owner, level + 1)

    def _members(self, whole: Json | None, owner: str, level: int) -> Records:
        """Yields the records in an object's lists, and then the rest of it. `whole` is the object, if it is short."""
        window = self._window
        line = window.line
        rest: Json = {}
        is_wrapper = False
        window.advance(1)
        while self._goes_on_before("}"):
            key = window.take()
            if not isinstance(key, str) or window.next_character() != ":":
                raise NotJson(f"it is not JSON (a name and a colon are expected at line {window.line}).")
            window.advance(1)
            window.next_character()
            if key in _LISTS and not _RECORD_KEYS & rest.keys() and self._is_at_records(key):
                is_wrapper = True
                yield from self._value(_id_of(whole or rest) or owner, level + 1)
            else:
                rest[key] = window.take()
        yield FileRecord(line, rest, owner, is_wrapper)

    def _is_at_records(self, key: str) -> bool:
        try:
            return _is_wrapped((key, self._window.peek()[0]))
        except (BeyondWindow, NotJson):
            return self._window.next_character() == "{" or bool(self._window.matches(_OPENS_A_LIST))

    def _goes_on_before(self, closing: str) -> bool:
        """Returns whether a list or an object has another member. If not, it moves past the closing bracket."""
        character = self._window.next_character()
        if not character:
            raise NotJson("it is not JSON: the file ends in the middle of it.")
        if character == closing:
            self._window.advance(1)
        return character != closing
