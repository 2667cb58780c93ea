"""Reads and writes a recording's file, which is JSON Lines, appended to as calls finish and tidied when a run ends.

A conversation and a ledger both grow at the end, so each is stored as a chain: a `link` holds one line and names the
link before it. Links are named by their content, so that two runs can append to one file.
"""

import base64
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from tripup.core.neutral import RawResponse
from tripup.errors import TripupError, refuse_newer
from tripup.store.recording.identity import Lines
from tripup.store.recording.masks import Rule, digest_of

RECORDING_FORMAT = 1


class Header(Struct, tag="recording"):
    """The first line of a recording."""

    format: int
    scenario: str


class ChainLink(Struct, tag="link"):
    """One line of a request or of a ledger, with a reference to the line before it."""

    id: str
    before: str  # the id of the previous link, or "" for the first
    text: str


class StoredCall(Struct, omit_defaults=True, tag="call"):
    """A call and its response, as the file holds them."""

    scope: str  # "model", or a tool's target
    request: str  # the last link of its lines
    status: int
    headers: tuple[tuple[str, str], ...]
    chunks: list[str]
    streamed: bool = False
    binary: bool = False  # the chunks are in base 64
    seconds: float | None = None  # how long the real service took
    ledger: str = ""  # the last link of the writes that came before it
    write: bool = False
    committed: bool = False
    target: str = ""
    arguments: Any = None
    reused: bool = False  # the model was not asked: this is the baseline's reply, for a trial that had rejoined it
    take: str = ""  # of a model's reply that only refreshed trials replay


class ScenarioFacts(Struct, omit_defaults=True, tag="facts"):
    """What is known about the recording's scenario. Of several lines of facts, `merged_facts` makes one."""

    days: list[str] = []  # the dates on which calls were recorded, which matching leaves out
    folders: list[str] = []  # the working folders in which they were recorded, also left out
    rules: list[Rule] = []
    volatile_fields: dict[str, list[str]] = {}  # by target: the arguments of a write that differ from run to run
    order: list[str] = []  # the keys of the first baseline's calls, which fix how parallel ones are numbered
    duration: float = 0.0  # of the first baseline
    prose: str | None = None  # what the model worded freely in the first baseline, by which faults are aimed
    takes: dict[str, str] = {}  # by model and faults: the take of each trial that was refreshed by itself
    key_variables: list[str] = []  # names only
    lasting_tokens: list[str] = []  # the token endpoints that answered a refresh with no new refresh token
    server_rotates_tokens: bool = False  # a stdio server refreshes by itself, so two runs must not start it together
    found_servers: list[str] = []  # the stdio MCP servers that the sandbox found, by their labels
    recorded_trials: str = ""  # a short name for each trial whose model calls are here, for the estimate
    upstreams: list[str] = []  # a digest of each origin that the baseline called, but for those on loopback
    upstream_variables: list[str] = []  # the names of the variables that held those origins, loopback too
    files: dict[str, tuple[str | None, str | None]] = {}  # digests of local files before and after the baseline
    opaque_tools: list[str] = []  # function tools that cannot be contained
    agreed_tools: list[str] = []  # those that a person, when asked, let run again
    start: str = ""  # names the whole start state, under `.tripup/start/`
    contents: dict[str, str] = {}  # by digest: the text of those `files` that a fresh clone needs
    databases: dict[str, str] = {}  # by variable: names its start state, under `.tripup/start/`
    connections: dict[str, str] = {}  # the protocol of each place that the baseline reached without a route
    # The files and repositories that the portable mode saw written, and cannot contain.
    uncontained_files: list[str] = field(default_factory=list, name="astray")
    agreed_places: list[str] = []  # those that a person, when asked, let each trial reach


Record = Header | ChainLink | StoredCall | ScenarioFacts
_decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)
_encoder = msgspec.json.Encoder()
_CONFLICT_MARKERS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")


def merged_facts(earlier: ScenarioFacts, later: ScenarioFacts) -> ScenarioFacts:
    """Returns the later facts, with what the calls that came with the earlier ones need.

    Two lines may be from runs that did not know of each other, as on two shards or two branches.
    """
    takes = [*earlier.takes.items(), *later.takes.items()]
    return msgspec.structs.replace(
        later,
        days=sorted({*earlier.days, *later.days}),
        folders=sorted({*earlier.folders, *later.folders}),
        rules=[*later.rules, *(rule for rule in earlier.rules if rule not in later.rules)],
        takes=dict(sorted(takes)),  # a trial's latest take comes last, and so stays
    )


def pack(response: RawResponse) -> tuple[list[str], bool]:
    """Returns the chunks of a response as text, and whether they had to be encoded in base 64."""
    try:
        return [chunk.decode() for chunk in response.chunks], False
    except UnicodeDecodeError:
        return [base64.b64encode(chunk).decode() for chunk in response.chunks], True


def unpack(call: StoredCall) -> RawResponse:
    """Returns the response of a stored call."""
    if call.binary:
        chunks = tuple(base64.b64decode(chunk) for chunk in call.chunks)
    else:
        chunks = tuple(chunk.encode() for chunk in call.chunks)
    return RawResponse(call.status, call.headers, chunks, call.streamed)


class Chains:
    """The links of a recording, in which sequences of lines that start alike share their first links."""

    def __init__(self) -> None:
        self._links: dict[str, ChainLink] = {}
        self._next: dict[tuple[str, str], str] = {}

    def add(self, link: ChainLink) -> None:
        self._links[link.id] = link
        self._next[link.before, link.text] = link.id

    def has(self, last: str) -> bool:
        """Returns whether every link of the chain that ends at `last` is there."""
        try:
            self.lines(last)
        except KeyError:
            return False
        return True

    def extend(self, lines: Lines, new: list[Record]) -> str:
        """Stores the lines as a chain, and returns the id of its last link. New links are also added to `new`."""
        last = ""
        for text in lines:
            following = self._next.get((last, text))
            if following is None:
                following = digest_of(last, text)
                link = ChainLink(following, last, text)
                self.add(link)
                new.append(link)
            last = following
        return last

    def lines(self, last: str) -> Lines:
        """Returns the lines of the chain that ends at `last`. Raises `KeyError` if it is broken or circular."""
        texts: list[str] = []
        while last:
            if len(texts) > len(self._links):
                raise KeyError(last)
            link = self._links[last]
            texts.append(link.text)
            last = link.before
        return tuple(reversed(texts))


def damaged(path: Path, why: str) -> TripupError:
    """Returns the error for a recording that cannot be read."""
    return TripupError(f"the recording {path} is damaged ({why}). Restore it, or run with --record to make it anew.")


def read(path: Path) -> Iterator[Record]:
    """Yields the records of a recording, after checking its header."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
        try:
            found = msgspec.json.decode(file.readline(), type=dict[str, Any])["format"]
            refuse_newer(f"the recording {path}", found, RECORDING_FORMAT)
        except (msgspec.DecodeError, KeyError, TypeError):
            raise damaged(path, "line 1 is not its header") from None
        for number, line in enumerate(file, 2):
            if line.startswith(_CONFLICT_MARKERS):
                raise TripupError(
                    f"the recording {path} has a merge conflict at line {number}. "
                    "Delete the lines of markers to keep both sides, or take one side. Then run tripup again."
                )
            try:
                if line.strip():
                    yield _decoder.decode(line)
            except (msgspec.DecodeError, RecursionError) as error:
                if line.endswith("\n"):  # else a killed run tore its last line, which is safe to drop
                    raise damaged(path, f"line {number}: {error}") from None


def write(path: Path, records: list[Record]) -> None:
    """Replaces a recording's file, at once or not at all."""
    draft = draft_of(path)
    try:
        draft.write_bytes(_encoder.encode_lines(records))
        shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def draft_of(path: Path) -> Path:
    """Returns the side file in which this process writes a recording anew."""
    return path.with_name(f".{path.name}.{os.getpid()}.draft")


class Appender:
    """Appends records to a recording's file, which it creates if need be."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b", buffering=0)
        size = self._file.seek(0, os.SEEK_END)
        if size:
            self._file.seek(size - 1)
            if self._file.read(1) != b"\n":
                self._mend_last_line(path)

    def _mend_last_line(self, path: Path) -> None:
        """Ends a last line that lacks only its newline, and drops one that was cut short."""
        whole, _, last = path.read_bytes().rpartition(b"\n")
        try:
            _decoder.decode(last)
            self._file.write(b"\n")
        except (msgspec.DecodeError, UnicodeDecodeError):
            self._file.truncate(len(whole) + 1)

    def append(self, records: list[Record]) -> None:
        self._file.write(_encoder.encode_lines(records))

    def close(self) -> None:
        self._file.close()
