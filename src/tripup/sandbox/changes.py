"""Turns the paths that a run changed into changes of files, commits and rows."""

import contextlib
import os
import sqlite3
import stat
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tripup.core.changes import Action, Change
from tripup.core.limits import MAX_CHANGED_LINES, MAX_COMPARED_FILE
from tripup.sandbox import git, sqlite
from tripup.sandbox.contents import Edit, digest_of, is_folder, mode_of
from tripup.sandbox.layer import View
from tripup.sandbox.places import Places, is_housekeeping_name
from tripup.sandbox.rows import row_changes

_LONGEST_LINE = 10_000  # characters


def changes_of(edits: list[Edit], view: View, places: Places) -> list[Change]:
    """Caches, logs and session files are left out."""
    edited = {edit.path: edit.after for edit in edits}

    def after(path: str) -> str | None:
        return edited[path] if path in edited else view.before(path)

    paths = dict.fromkeys(_main_file(edit.path) for edit in edits if not git.is_inside_repository(edit.path))
    changes: list[Change] = []
    for path in paths:
        if not places.is_housekeeping(path):
            with contextlib.suppress(OSError):  # a person has just removed it, or nobody may read it
                changes += _changes_to(path, view.before, after, places)
    return changes + list(_commits(edits, view, places))


def _commits(edits: list[Edit], view: View, places: Places) -> Iterator[Change]:
    edited = {edit.path: edit.after for edit in edits}
    # A folder that only gained files is no edit itself, yet git must be shown where its new objects are.
    for edit in edits:
        repository, inside, _ = edit.path.partition(".git/objects/")
        if inside and edit.after:
            edited[f"{repository}.git/objects"] = edit.after[: edit.after.rindex("/objects/")] + "/objects"
    own = [edit for edit in edits if not places.is_aside(edit.path.rpartition(".git/")[0] or edit.path, True)]
    return git.commit_changes(own, view.before, lambda path: edited.get(path, view.before(path)), places)


def _main_file(path: str) -> str:
    return next((path.removesuffix(ending) for ending in sqlite.COMPANIONS if path.endswith(ending)), path)


def _changes_to(path: str, before: git.Find, after: git.Find, places: Places) -> list[Change]:
    old, new = (None if is_folder(source) else source for source in (before(path), after(path)))
    if not (old or new):
        return []
    changes = None
    if sqlite.is_database(new) and (not old or sqlite.is_database(old)):
        with contextlib.suppress(sqlite3.Error):  # a damaged database is compared as a file
            tables = sqlite.read_tables(path, before), sqlite.read_tables(path, after)
            changes = job_rows(row_changes(places.name(path), *tables))
    if changes is None:
        changes = [_file_change(places.name(path), old, new)]
    for change in changes:
        change.name = change.name.encode(errors="replace").decode()
        change.aside = places.is_aside(path, existed=old is not None)
    return changes


def job_rows(changes: Iterator[Change]) -> list[Change]:
    """Without the tables in which a framework keeps its sessions and checkpoints."""
    return [change for change in changes if not is_housekeeping_name(change.name.rpartition(": ")[2])]


def _file_change(name: str, old: str | None, new: str | None) -> Change:
    before, after = _lines(old), _lines(new)
    removed, added = _not_in(before, after), _not_in(after, before)
    last = next((line for line in reversed(before) if line.strip()), None)
    action: Action = "deleted" if not new else "changed" if old else "created"
    return Change(
        "file",
        name,
        action,
        [line[:_LONGEST_LINE] for line in removed[:MAX_CHANGED_LINES]],
        [line[:_LONGEST_LINE] for line in added[:MAX_CHANGED_LINES]],
        digest=(digest_of(new) or "") if new else "",
        lost_end=last in removed,
        clipped=max(len(removed), len(added)) > MAX_CHANGED_LINES,
    )


def _lines(path: str | None) -> list[str]:
    """A file's lines. A link, and a file that is not text or is very large, is described in one line."""
    if path is None:
        return []
    if stat.S_ISLNK(mode_of(path)):
        return [f"<link to {os.readlink(path)!r}>"]
    size = os.path.getsize(path)
    if size <= MAX_COMPARED_FILE and b"\0" not in (content := Path(path).read_bytes()):
        return content.decode(errors="replace").splitlines()
    return [f"<{size} bytes, {digest_of(path)}>"]


def _not_in(lines: list[str], others: list[str]) -> list[str]:
    """The lines beyond those that `others` has too, in order. Unlike a true diff, this takes linear time."""
    unmatched, found = Counter(others), []
    for line in lines:
        if unmatched[line]:
            unmatched[line] -= 1
        else:
            found.append(line)
    return found
