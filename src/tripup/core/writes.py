"""What a baseline wrote, in the form in which it is approved, and how that differs from what was approved."""

from typing import Any, Literal

from msgspec import Struct

VARIES = "[varies]"  # stands for any text: a value that differs from run to run
BY_MODEL = "[the model's words]"  # stands for prose that a model may word differently each time
WriteKind = Literal["call", "file", "commit", "rows", "database"]  # `rows` are SQLite's, and so lie in a file


class SnapshotWrite(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """One write that committed, or one change to a file, a branch or a row."""

    target: str  # "http:POST /refunds", "notes/todo.md", "main", "bank.db: accounts"
    values: Any = None
    kind: WriteKind = "call"
    new_ids: dict[str, str] = {}  # the ids in it that an earlier write's reply gave out, each with that write's target
    day: str = ""  # on which it was made, if it holds a date


class WriteSnapshot(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """All the writes of one baseline."""

    reason: str = ""  # why they were approved
    sees_files: bool = False  # changes to files were observed, as they are not in the portable mode
    start: str = ""  # names the files and rows that the baseline started from
    writes: list[SnapshotWrite] = []


class WriteChange(Struct, frozen=True):
    """A write that differs from the approved one, that was added, or that is missing."""

    kind: Literal["changed", "added", "missing"]
    target: str
    approved: str = ""  # the values that differ
    now: str = ""


class BaselineWrites(Struct, kw_only=True):
    """The writes of one baseline, held against the approved ones."""

    file: str  # that holds the approved writes
    model: str = ""  # under --models
    changes: list[WriteChange] = []  # any of these fails the run
    needs_approval: bool = False  # there are changes, or writes that could not be compared with approved ones
    snapshot: WriteSnapshot | None = None  # what `tripup accept --baseline` stores; left out of published pages
