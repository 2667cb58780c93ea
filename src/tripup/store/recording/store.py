"""One scenario's recording, indexed for matching."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import msgspec

from tripup.core.neutral import RawResponse
from tripup.core.targets import without_ids
from tripup.core.values import canonical, parse_json, significant_values
from tripup.store.recording import file
from tripup.store.recording.file import (
    RECORDING_FORMAT,
    ChainLink,
    Chains,
    Header,
    Record,
    ScenarioFacts,
    StoredCall,
)
from tripup.store.recording.identity import Lines, shared_start
from tripup.store.recording.masks import MODEL_SCOPE, Masked, Masker, Rule
from tripup.store.recording.secrets import HIDDEN, Secrets, is_secret_header
from tripup.store.recording.writer import RecordingWriter

# The days, the folders, and each call with the lines of its request and of its ledger.
_Excerpt = tuple[list[str], list[str], list[tuple[StoredCall, Lines, Lines]]]


@dataclass
class RecordedCall:
    """A call in a recording, with what has been worked out from it in memory."""

    stored: StoredCall
    values: tuple[str, ...] = ()  # what the masks left out of its request
    is_earlier: bool = False  # an earlier run recorded it

    @cached_property
    def wire(self) -> RawResponse:
        """The recorded response."""
        return file.unpack(self.stored)


@lru_cache(maxsize=512)
def _is_recorded_header(name: str) -> bool:
    """Returns False for a header that is secret, names the account, or only makes a recording's diff noisy."""
    if is_secret_header(name):
        return False
    return not name.endswith(("-organization", "-project", "organization-id", "date"))


@lru_cache(maxsize=1)
def _masker_of(days: tuple[str, ...], folders: tuple[str, ...], rules: tuple[Rule, ...]) -> Masker:
    return Masker(days, folders, rules)


def write_line(target: str, arguments: Any) -> str:
    """Returns a write as the line that a ledger's chain stores for it."""
    return canonical([target, arguments])


def hide_secrets_in(stored: StoredCall, secrets: Secrets) -> None:
    """Hides the known secrets in a stored call's response, target and arguments."""
    stored.chunks, stored.binary = file.pack(secrets.hide_response(file.unpack(stored)))
    stored.headers = tuple((name, secrets.hide(value)) for name, value in stored.headers)
    stored.target = secrets.hide(stored.target)
    stored.arguments = secrets.hide_in(stored.arguments)


class Recording:
    """The recorded calls of one scenario. It finds those that match a request, and appends new ones to its file."""

    __slots__ = ("__dict__", "take")  # so that the views which `in_take` gives share all but `take`

    def __init__(self, path: Path, scenario: str, folder: Path) -> None:
        self.take = ""  # the set of the model's replies that is matched and added to; "" is the baseline's
        self.path = path
        self.writer = RecordingWriter(path)
        self._scenario = scenario
        self._folder = str(folder)
        self.facts = ScenarioFacts()
        self.entries: list[RecordedCall] = []
        self.asking: dict[str, asyncio.Event] = {}  # calls on their way upstream, so that each is made once
        # Where several machines share the recording: held while a call is on its way upstream.
        self.claim: Callable[[str], AbstractAsyncContextManager[None]] = lambda key: nullcontext()
        self.has_baseline = False  # this run has found which calls the baseline makes today
        self.earlier_baseline_keys: set[str] = set()  # of every baseline that the file has facts of
        self._chains = Chains()
        self._saved_facts = b""
        self.remask()

    def in_take(self, take: str) -> Self:
        """Returns a view of this recording that has only that take's replies of the model."""
        view = object.__new__(type(self))
        view.__dict__ = self.__dict__
        view.take = take
        return view

    def reloaded(self) -> "Recording":
        """Returns the recording as its file now has it."""
        recording = Recording(self.path, self._scenario, Path(self._folder))
        recording.load()
        return recording

    def load(self) -> None:
        """Reads the recording's file, and raises `TripupError` if any of it is damaged."""
        for record in file.read(self.path):
            if isinstance(record, ChainLink):
                self._chains.add(record)
            elif isinstance(record, StoredCall):
                self.entries.append(RecordedCall(record, is_earlier=True))
            elif isinstance(record, ScenarioFacts):
                self.facts = file.merged_facts(self.facts, record)
                self.earlier_baseline_keys.update(record.order)
        self._saved_facts = msgspec.json.encode(self.facts)
        self.entries = [entry for entry in self.entries if not self._is_left_over(entry.stored)]
        try:
            self.remask()
            self._index_new()
            for entry in self.entries:
                self.state_before(entry)
                entry.wire  # noqa: B018  # decoded now, so that damage shows now
        except (KeyError, ValueError, TypeError, OverflowError, re.error) as error:
            raise file.damaged(self.path, f"a value in it is missing or invalid: {error}") from None

    def _is_left_over(self, stored: StoredCall) -> bool:
        """Returns whether a call has lost its links, as when git merges a branch that dropped its prompt.

        A write is never taken for that, since the ledger would be wrong without it.
        """
        return not (stored.write or (self._chains.has(stored.request) and self._chains.has(stored.ledger)))

    def rewrite(self, entries: list[RecordedCall]) -> None:
        """Makes the file hold the facts and just these calls, each after its new links, unless it already does."""
        chains = Chains()
        records: list[Record] = [Header(RECORDING_FORMAT, self._scenario), self.facts]
        for entry in entries:
            request = chains.extend(self.lines(entry), records)
            ledger = chains.extend(self.ledger_before(entry), records)
            records.append(msgspec.structs.replace(entry.stored, request=request, ledger=ledger))
        if records[1:] != list(file.read(self.path)):
            file.write(self.path, records)

    def begin_draft(self, keep_tools: bool = False) -> None:
        """Starts recording afresh into a side file, so that the one on disk is replaced only if the baseline succeeds.

        With `keep_tools`, the draft starts with the tool calls that are already recorded.
        """
        kept = [(entry.stored, self.lines(entry)) for entry in self.entries if entry.stored.scope != MODEL_SCOPE]
        old_chains = self._chains
        self._chains = Chains()
        self.entries = []
        self.writer.begin_draft(Header(RECORDING_FORMAT, self._scenario))
        self.remask()
        if keep_tools:
            for stored, lines in kept:
                self._store(stored, lines, old_chains.lines(stored.ledger))

    def hide_late_secrets(self, secrets: Secrets) -> None:
        """Rewrites the draft if it holds secrets that were learnt after they were recorded.

        A token in a reply is known to be one only when a later request bears it.
        """
        self.writer.flush()
        if not self.writer.draft:
            return
        text = self.writer.draft.read_bytes()
        if secrets.hide_bytes(text) == text:
            return
        calls = [(entry, self.lines(entry), self.ledger_before(entry)) for entry in self.entries]
        self.close()
        self.begin_draft()
        for entry, lines, ledger in calls:
            hide_secrets_in(entry.stored, secrets)
            self._store(entry.stored, tuple(map(secrets.hide, lines)), tuple(map(secrets.hide, ledger)))
        self.entries = [entry for entry, _, _ in calls]

    def keep_draft(self) -> None:
        """Replaces the recording on disk with the draft, if there is one."""
        if self.writer.draft:
            self.save_facts()
            self.writer.keep_draft()

    def close(self) -> None:
        """Closes the file, and deletes a draft that was not kept."""
        self.writer.close()

    def _note_day_and_folder(self, scope: str, lines: Lines) -> None:
        """Adds today and this folder to the facts, if they are the first or this request holds one of them."""
        facts = self.facts
        today = date.today().isoformat()
        if today in facts.days and self._folder in facts.folders:
            return
        if facts.days and self.stored_masker().mask(scope, lines) == self.masker.mask(scope, lines):
            return
        facts.days = sorted({*facts.days, today})
        facts.folders = sorted({*facts.folders, self._folder})
        if not self.writer.draft:
            self.save_facts()

    def stored_masker(self) -> Masker:
        """Returns a masker of the facts alone, which is the same on any day and in any folder."""
        return _masker_of(tuple(self.facts.days), tuple(self.facts.folders), tuple(self.facts.rules))

    def save_facts(self) -> None:
        """Writes the facts to a draft, or to the recording if they have changed.

        So a rerun that learns nothing leaves a committed recording as it is.
        """
        if self.writer.draft or self._saved_facts != msgspec.json.encode(self.facts):
            self.writer.write([self.facts])
        self._saved_facts = msgspec.json.encode(self.facts)

    def remask(self) -> None:
        """Rebuilds the masker and empties the index. Call it after the facts have changed."""
        facts = self.facts
        self.masker = Masker([*facts.days, date.today().isoformat()], {*facts.folders, self._folder}, facts.rules)
        self._by_key: dict[str, list[RecordedCall]] = defaultdict(list)
        self._writes: dict[str, list[RecordedCall]] = defaultdict(list)
        self._signatures: dict[str, str] = {}
        self._indexed = 0

    def add(
        self, scope: str, lines: Lines, wire: RawResponse, secrets: Secrets, ledger: Lines = (), **known: Any
    ) -> RecordedCall:
        """Records a call, with the secrets in its response hidden.

        `ledger` holds the writes that came before it, and `known` any other fields of `StoredCall`.
        """
        self._note_day_and_folder(scope, lines)
        if scope != MODEL_SCOPE:
            secrets.notice_json(wire.body)
        chunks, binary = file.pack(secrets.hide_response(wire))
        headers = tuple((name, secrets.hide(value)) for name, value in wire.headers if _is_recorded_header(name))
        if scope != MODEL_SCOPE:  # a client may look for its cookie, so the name stays
            cookies = (value.partition("=")[0] for name, value in wire.headers if name == "set-cookie")
            headers += tuple(("set-cookie", f"{name}={HIDDEN}; Path=/") for name in cookies)
        stored = StoredCall(scope, "", wire.status, headers, chunks, wire.streamed, binary, **known)
        if scope == MODEL_SCOPE:
            stored.take = self.take
            stored.seconds = None  # only a tool's are read, and they would differ in each refresh
        entry = self._store(stored, lines, ledger)
        if scope != MODEL_SCOPE:
            entry.wire = wire  # in memory only: a cookie or a token in it keeps working for this run's trials
        return entry

    def excerpt(self, entries: list[RecordedCall]) -> bytes:
        """Returns these calls as bytes, for another copy of the recording to absorb."""
        if not entries:
            return b""
        calls = [(entry.stored, self.lines(entry), self.ledger_before(entry)) for entry in entries]
        return msgspec.msgpack.encode((self.facts.days, self.facts.folders, calls))

    def absorb(self, excerpt: bytes) -> None:
        """Adds those calls of another copy's excerpt that this recording lacks."""
        days, folders, calls = msgspec.msgpack.decode(excerpt, type=_Excerpt)
        facts = self.facts
        if set(days) - set(facts.days) or set(folders) - set(facts.folders):
            facts.days = sorted({*facts.days, *days})
            facts.folders = sorted({*facts.folders, *folders})
            self.save_facts()
            self.remask()
        for stored, lines, ledger in calls:
            known = self.in_take(stored.take).matching(self.masker.mask(stored.scope, lines))
            alike = [entry for entry in known if entry.stored.reused == stored.reused]
            if all(self.ledger_before(entry) != ledger for entry in alike):
                self._store(stored, lines, ledger)

    def _store(self, stored: StoredCall, lines: Lines, ledger: Lines) -> RecordedCall:
        new: list[Record] = []
        stored.request = self._chains.extend(lines, new)
        stored.ledger = self._chains.extend(ledger, new)
        self.writer.write([*new, stored])
        self.entries.append(RecordedCall(stored))
        return self.entries[-1]

    def _index_new(self) -> None:
        """Indexes the calls that were added since the last time.

        This is put off until a match is wanted, so that recording costs a call next to nothing.
        """
        for entry in self.entries[self._indexed :]:
            masked = self.masked(entry)
            entry.values = masked.values
            self._by_key[masked.key].append(entry)
            if entry.stored.write:
                self._writes[entry.stored.scope].append(entry)
        self._indexed = len(self.entries)

    def lines(self, entry: RecordedCall) -> Lines:
        """Returns the lines of a recorded call's request."""
        return self._chains.lines(entry.stored.request)

    def masked(self, entry: RecordedCall) -> Masked:
        """Returns a recorded call's request, masked by the current rules."""
        return self.masker.mask(entry.stored.scope, self.lines(entry))

    def matching(self, masked: Masked) -> list[RecordedCall]:
        """Returns the calls that match a masked request, in the order recorded.

        If some also have the very same masked values, it returns only those.
        """
        self._index_new()
        found = self._by_key.get(masked.key, [])
        found = [entry for entry in found if entry.stored.take == self.take or entry.stored.scope != MODEL_SCOPE]
        return [entry for entry in found if entry.values == masked.values] or found

    def take_has(self, take: str, key: str) -> bool:
        """Returns whether a take holds a reply to the request with this key."""
        self._index_new()
        return any(entry.stored.take == take for entry in self._by_key.get(key, ()))

    def writes_to(self, scope: str) -> list[RecordedCall]:
        """Returns the recorded writes to one target."""
        self._index_new()
        return self._writes.get(scope, [])

    def signature(self, line: str) -> str:
        """Returns a digest of a ledger's line, equal for two writes that leave the service in the same state."""
        if line not in self._signatures:
            target, arguments = parse_json(line)
            scope = without_ids(target)
            fields = significant_values(arguments, self.facts.volatile_fields.get(scope, ()))
            self._signatures[line] = self.masker.mask(scope, (target, canonical(fields))).key
        return self._signatures[line]

    def state(self, ledger: Lines) -> list[str]:
        """Returns the state that a ledger's writes leave, as their sorted signatures."""
        return sorted(map(self.signature, ledger))

    def ledger_before(self, entry: RecordedCall) -> Lines:
        """Returns the writes that had been made when this call was recorded."""
        return self._chains.lines(entry.stored.ledger)

    def state_before(self, entry: RecordedCall) -> list[str]:
        """Returns the state in which this call was recorded."""
        return self.state(self.ledger_before(entry))

    def real_writes(self) -> list[RecordedCall]:
        """Returns the writes that reached the service, which is therefore in the state that they left."""
        return [entry for entry in self.entries if entry.stored.committed]

    def nearest(self, scope: str, masked: Masked) -> RecordedCall | None:
        """Returns the recorded call of this scope whose request shares the longest start with this one."""

        def agreement(entry: RecordedCall) -> tuple[int, int]:
            lines = self.masked(entry).lines
            shared = shared_start("\0".join(lines), "\0".join(masked.lines))
            return shared, -abs(len(lines) - len(masked.lines))

        return max((entry for entry in self.entries if entry.stored.scope == scope), key=agreement, default=None)
