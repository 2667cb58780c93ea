"""Sorts the records of a file into the spool, so that those of one trace are in one group."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tripup.core.neutral import Message, ToolCall
from tripup.protocols.loose_json import as_dict, dumps
from tripup.review.traces.containers.record import DamagedRecord, FileRecord
from tripup.review.traces.conventions.model_spans import input_of, output_of
from tripup.review.traces.conventions.threads import fingerprint
from tripup.review.traces.exports.backends import read_logged_call
from tripup.review.traces.exports.recognition import spans_in
from tripup.review.traces.exports.span import Span, plain_id
from tripup.review.traces.forms.entries import is_message
from tripup.review.traces.spool import Spool
from tripup.review.traces.trace import NotATrace, UnreadablePart
from tripup.review.traces.values import first_text

_TRACE_ID = re.compile(r'"trace_?id"\s*:\s*"([^"]{1,80})"', re.I)


@dataclass(frozen=True)
class SavedTrace:
    """A record that should be a whole trace."""

    file: str
    line: int
    value: Any


@dataclass(frozen=True)
class SavedMessage:
    """A record that is one entry of a conversation."""

    file: str
    line: int
    value: Any
    session: str


@dataclass(frozen=True)
class LostRecord:
    """Stands in a trace's group for a record of it that could not be decoded."""

    file: str
    line: int


class Filer:
    """Files the records of one file."""

    def __init__(self, spool: Spool, name: str, number: int) -> None:
        self.filed = 0
        self._spool = spool
        self._name = name
        self._prefix = f"{number}:"  # of keys that mean something only in this file
        self._session = ""  # of the latest message that named one
        self._has_messages = False
        self._last_spans = ""  # the key of the latest span's trace

    def add(self, record: FileRecord | DamagedRecord) -> None:
        """Files a record."""
        if isinstance(record, DamagedRecord):
            self._add_damage(record)
            return
        spans = spans_in(record)
        if spans:
            self._add_spans(spans, record.line)
        elif record.is_wrapper:
            return
        elif is_message(record.value) or self._is_among_messages(record):
            self._add_message(record)
        else:
            call = read_logged_call(as_dict(record.value))
            if call:
                self._add_logged_call(call, record.line)
            else:
                self._spool.add(None, SavedTrace(self._name, record.line, record.value))
        self.filed += 1

    def _is_among_messages(self, record: FileRecord) -> bool:
        """Returns whether a record seems to be an entry, of an unknown type, of the conversation before it."""
        fields = as_dict(record.value)
        return self._has_messages and "type" in fields and "messages" not in fields

    def _add_damage(self, record: DamagedRecord) -> None:
        self.filed += 1
        self._spool.add(None, UnreadablePart(self._name, record.line, record.problem))
        keys = [f"trace {plain_id(found)}" for found in dict.fromkeys(_TRACE_ID.findall(record.text))]
        if not keys and self._last_spans and record.is_at_end:  # the file was cut between two spans
            keys.append(self._last_spans)
        if self._has_messages:
            keys.append(f"{self._prefix}session {self._session}")
        for key in keys:
            self._spool.add(key, LostRecord(self._name, record.line))

    def _add_spans(self, spans: list[Span], line: int) -> None:
        for span in spans:
            span.file = self._name
            span.line = line
            if span.parent and not span.trace and "span_kind" in span.attributes:  # a run that names only its parent
                span.trace = self._spool.labelled(self._prefix + span.parent) or span.parent
                self._spool.label(self._prefix + span.id, span.trace)
            self._last_spans = f"trace {span.trace}" if span.trace else f"{self._prefix}spans"
            self._spool.add(self._last_spans, span)

    def _add_message(self, record: FileRecord) -> None:
        fields = as_dict(record.value)
        named = first_text(fields, "sessionId", "session_id", "conversation_id", "thread_id", "trace_id")
        self._session = named or self._session
        self._has_messages = True
        message = SavedMessage(self._name, record.line, record.value, self._session)
        self._spool.add(f"{self._prefix}session {self._session}", message)

    def _add_logged_call(self, call: Span, line: int) -> None:
        """Files a request and its response with the one that it goes on from, or sends again after a failure."""
        call.file = self._name
        call.line = line
        key = f"trace {call.trace}" if call.trace else ""
        sent: list[str] = []
        whole: list[str] = []
        with suppress(NotATrace):  # it is reported when its trace is read
            request = input_of(call).plain
            sent = _digests(request)
            whole = _digests(request + output_of(call).plain)
        for digest in reversed(sent):
            key = key or self._spool.labelled(self._prefix + digest)
            if key:
                self._spool.label(self._prefix + digest, "")  # only one call goes on from another
                break
        key = key or f"{self._prefix}call {self.filed}"
        for digest in whole[-1:]:
            self._spool.label(self._prefix + digest, key)
        self._spool.add(key, call)


def _digests(messages: list[Message]) -> list[str]:
    """Returns a digest of each beginning of a conversation. What a model says beside a tool call is left out."""
    running = hashlib.sha256()
    digests = []
    for message in messages:
        calls = [part for part in message.parts if isinstance(part, ToolCall)]
        pieces = [(call.id, *fingerprint(Message("assistant", (call,)))) for call in calls]
        if not calls and message.role in ("user", "tool"):
            pieces = [fingerprint(message)]
        for piece in pieces:
            running.update(dumps(piece).encode())
        if message.role != "system":
            ending = b"" if pieces else message.text.strip().encode()
            digests.append(hashlib.sha256(running.digest() + ending).hexdigest())
    return digests
