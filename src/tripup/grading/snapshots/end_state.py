"""Makes the snapshot of what a baseline changed in files, branches and rows."""

import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from tripup.core.changes import PRIVATE_FILE, Change
from tripup.core.values import canonical, is_number, json_or_text
from tripup.core.writes import BY_MODEL, VARIES, SnapshotWrite, WriteKind
from tripup.grading.checks.changes.volatile import masked, rows_of
from tripup.grading.snapshots.values import Normalizer

Row = dict[str, Any]
_MOST_LISTED = 200  # lines of a file, or rows of a table; a digest stands for the rest
_LONGEST_LINE = 500  # characters; a digest stands for the rest
_DATA_SUFFIXES = {".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".toml", ".yaml", ".yml", ".ini", ".cfg", ".conf"}
_NOT_TEXT = re.compile(r"<\d+ bytes, [\w-]+>")
_DECIMALS = 6  # of the step by which a number moved, so that rounding errors do not count


def end_state_writes(
    changes: list[Change], normalizer: Normalizer, databases: Collection[str]
) -> Iterator[SnapshotWrite]:
    """Yields the changes that are part of the job. `databases` are the variables that name a database server."""
    for change in sorted(changes, key=lambda change: (change.kind, change.name)):
        if change.aside and change.action != "deleted":
            continue
        if change.kind == "file":
            yield SnapshotWrite(_file_name(change, normalizer), _file_values(change, normalizer), "file")
        elif change.kind == "commit":
            yield _branch(change, normalizer)
        else:
            kind: WriteKind = "database" if change.name.partition(": ")[0] in databases else "rows"
            name = _steady(change.name, normalizer)
            yield from (SnapshotWrite(name, values, kind) for values in _shortened(_row_edits(change, normalizer)))


def _steady(text: str, normalizer: Normalizer) -> str:
    """Returns the text with marks in place of secrets, clock readings and random ids."""
    return normalizer.mask(masked(text, VARIES))


def _file_name(change: Change, normalizer: Normalizer) -> str:
    name = _steady(change.name, normalizer)
    if change.renamed:
        return posixpath.join(posixpath.dirname(name), VARIES + posixpath.splitext(name)[1])
    return name


def _file_values(change: Change, normalizer: Normalizer) -> dict[str, Any]:
    """Returns the lines that a file gained and lost. Of a file that may hold keys, no line is kept."""
    if change.action == "deleted":
        return {"deleted": True}
    if PRIVATE_FILE.search(change.name) or change.varies:
        return {"adds": [VARIES]}
    is_data = posixpath.splitext(change.name)[1].lower() in _DATA_SUFFIXES
    added = [_line(line, normalizer, is_data) for line in change.added if line.strip()]
    if BY_MODEL in added:  # what a rewrite replaces depends on its wording too
        return {"adds": [BY_MODEL, *_shortened([line for line in added if line != BY_MODEL])]}
    removed = Counter(_line(line, normalizer, is_data) for line in change.removed if line.strip()) - Counter(added)
    sides = {"adds": added, "removes": list(removed.elements())}
    return {side: _shortened(lines) for side, lines in sides.items() if lines}


def _line(line: str, normalizer: Normalizer, is_data: bool) -> str:
    """Returns a line as it is approved. In a data file, what the model wrote counts unless it is a sentence."""
    if _NOT_TEXT.fullmatch(line):  # an image or an archive differs with the library that made it
        return VARIES
    line = line.strip()
    if not is_data and normalizer.prose.wrote_most_of(line):
        return BY_MODEL
    parsed = json_or_text(line)
    if isinstance(parsed, dict | list):
        line = canonical(normalizer.values(parsed, ()))
    line = _steady(normalizer.prose.marked_in(line), normalizer)
    if len(line) > _LONGEST_LINE:
        return f"{line[:_LONGEST_LINE]}… {_digest(line)}"
    return line


def _branch(change: Change, normalizer: Normalizer) -> SnapshotWrite:
    """Returns a branch's change. Its files say what was committed, and the messages are prose."""
    name = _steady(change.name, normalizer)
    if change.varies and change.action == "created":
        name = VARIES
    facts = {"deleted": change.action == "deleted", "commits": change.added, "drops_commits": change.removed}
    return SnapshotWrite(name, {fact: True for fact, holds in facts.items() if holds}, "commit")


def _row_edits(change: Change, normalizer: Normalizer) -> list[Any]:
    """Returns each insert, update and deletion of a table, in an order that does not depend on the database."""
    if change.action == "deleted":
        return [{"dropped": True}]

    def steady(row: Row) -> Any:
        parsed = {name: _column(value) for name, value in row.items()}
        return normalizer.values(parsed, change.varying)

    def key_of(row: Row) -> Row:
        return {name: row.get(name) for name in change.key}

    added = rows_of(change.added)
    removed = rows_of(change.removed)
    before = {canonical(key_of(row)): row for row in removed if change.key}
    edits: list[Any] = []
    for row in added:
        old = before.pop(canonical(key_of(row)), None)
        if old is None:
            edits.append({"insert": steady(_without_serial(row, change.key))})
        else:
            moved = {name: _step(old.get(name), value) for name, value in row.items() if old.get(name) != value}
            edits.append({"update": steady(key_of(row)), "set": steady(moved)})
    deleted = map(key_of, before.values()) if change.key else removed
    edits += [{"delete": steady(row)} for row in deleted]
    return sorted(edits, key=canonical)


def _column(value: Any) -> Any:
    """Returns a column's value with its JSON parsed, or with a mark in place of a clock reading or a random id."""
    parsed = json_or_text(value) if isinstance(value, str) else value
    if isinstance(parsed, dict | list):
        return parsed
    text = masked(str(value), VARIES)
    return value if text == str(value) else text


def _without_serial(row: Row, key: list[str]) -> Row:
    """Returns a new row without a serial number, which says only how many rows came before."""
    if len(key) == 1 and len(row) > 1 and isinstance(row.get(key[0]), int):
        return {name: value for name, value in row.items() if name != key[0]}
    return row


def _step(old: Any, new: Any) -> Any:
    """Returns a column's new value. A number also has the step by which it moved, which holds from any start."""
    if is_number(old) and is_number(new) and masked(str(new)) == str(new):
        return {"to": new, "by": round(new - old, _DECIMALS)}
    return new


def _shortened(items: list[Any]) -> list[Any]:
    if len(items) <= _MOST_LISTED:
        return items
    rest = sorted(map(canonical, items[_MOST_LISTED:]))
    return [*items[:_MOST_LISTED], f"… and {len(rest)} more, {_digest(*rest)}"]


def _digest(*texts: str) -> str:
    return hashlib.sha256("\n".join(texts).encode(errors="replace")).hexdigest()[:12]
