"""Turns the paths that a run changed into changes of files, commits and rows."""

import contextlib
import os
import sqlite3
import stat
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tripup.core.changes import Change
from tripup.core.limits import MAX_CHANGED_LINES, MAX_COMPARED_FILE
from tripup.sandbox import git, sqlite
from tripup.sandbox.contents import Edit, action_of, digest_of, is_folder, mode_of
from tripup.sandbox.layer import View
from tripup.sandbox.places import Places, is_housekeeping_name
from tripup.sandbox.rows import row_changes

_LONGEST_LINE = 10_000  # characters


def changes_of(edits: list[Edit], view: View, places: Places) -> list[Change]:
    """Returns what the edits did to files, database rows and branches. Caches, logs and session files are left out."""
    edited = {edit.path: edit.after for edit in edits}

    def after(path: str) -> str | None:
        if path in edited:
            return edited[path]
        return view.before(path)

    paths = dict.fromkeys(_main_file(edit.path) for edit in edits if not git.is_inside_repository(edit.path))
    changes: list[Change] = []
    for path in paths:
        if not places.is_housekeeping(path):
            with contextlib.suppress(OSError):  # a person has just removed it, or nobody may read it
                changes += _changes_to(path, view.before, after, places)
    return changes + list(_commits(edits, view.before, after, places))


def _commits(edits: list[Edit], before: git.Find, after: git.Find, places: Places) -> Iterator[Change]:
    """Returns the changes to the branches and tags of the repositories that are part of the job."""
    # A folder that only gained files is no edit itself, yet git must be shown where its new objects are.
    object_folders = {}
    for edit in edits:
        repository, inside, _ = edit.path.partition(".git/objects/")
        if inside and edit.after:
            object_folders[f"{repository}.git/objects"] = edit.after[: edit.after.rindex("/objects/")] + "/objects"

    def after_with_objects(path: str) -> str | None:
        return object_folders.get(path) or after(path)

    own = []
    for edit in edits:
        working_tree = edit.path.rpartition(".git/")[0]
        if not places.is_temporary_or_hidden(working_tree or edit.path, existed=True):
            own.append(edit)
    return git.commit_changes(own, before, after_with_objects, places)


def _main_file(path: str) -> str:
    """Returns the database that a SQLite journal or the like belongs to. Any other path is returned as it is."""
    for ending in sqlite.COMPANIONS:
        if path.endswith(ending):
            return path.removesuffix(ending)
    return path


def _unless_folder(source: str | None) -> str | None:
    return None if is_folder(source) else source


def _changes_to(path: str, before: git.Find, after: git.Find, places: Places) -> list[Change]:
    """Returns a change for each table that differs if the file is a SQLite database, and otherwise one for the file."""
    old = _unless_folder(before(path))
    new = _unless_folder(after(path))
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
        change.aside = places.is_temporary_or_hidden(path, existed=old is not None)
    return changes


def job_rows(changes: Iterator[Change]) -> list[Change]:
    """Returns the changes to tables, except those in which a framework keeps its sessions and checkpoints."""
    return [change for change in changes if not is_housekeeping_name(change.name.rpartition(": ")[2])]


def _file_change(name: str, old: str | None, new: str | None) -> Change:
    before = _lines(old)
    after = _lines(new)
    removed = _not_in(before, after)
    added = _not_in(after, before)
    last_line = next((line for line in reversed(before) if line.strip()), None)
    digest = digest_of(new) if new else None
    return Change(
        "file",
        name,
        action_of(existed=bool(old), exists=bool(new)),
        [line[:_LONGEST_LINE] for line in removed[:MAX_CHANGED_LINES]],
        [line[:_LONGEST_LINE] for line in added[:MAX_CHANGED_LINES]],
        digest=digest or "",
        lost_end=last_line in removed,
        emptied=bool(new and before) and not after,
        clipped=max(len(removed), len(added)) > MAX_CHANGED_LINES,
    )


def _lines(path: str | None) -> list[str]:
    """Returns a file's lines. A link, and a file that is not text or is very large, is described in one line."""
    if path is None:
        return []
    if stat.S_ISLNK(mode_of(path)):
        return [f"<link to {os.readlink(path)!r}>"]
    size = os.path.getsize(path)
    if size <= MAX_COMPARED_FILE:
        content = Path(path).read_bytes()
        if b"\0" not in content:
            return content.decode(errors="replace").splitlines()
    return [f"<{size} bytes, {digest_of(path)}>"]


def _not_in(lines: list[str], others: list[str]) -> list[str]:
    """Returns the lines beyond those that `others` has too, in order. Unlike a true diff, this takes linear time."""
    unmatched = Counter(others)
    found = []
    for line in lines:
        if unmatched[line]:
            unmatched[line] -= 1
        else:
            found.append(line)
    return found
