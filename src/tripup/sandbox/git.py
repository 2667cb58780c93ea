"""Reads the commits that a run made, from the branches that it moved."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from tripup.core.changes import Change
from tripup.sandbox.contents import Edit, action_of, is_file
from tripup.sandbox.places import Places

Find = Callable[[str], str | None]  # gives where a path's content is, or None if it holds nothing
_REFERENCE = re.compile(r"(?P<repository>.*\.git)/(?P<name>refs/(heads/.+|tags/.+|stash))")
_MOST_COMMITS = 200


def is_inside_repository(path: str) -> bool:
    """Returns whether the path is one of git's own files."""
    return ".git/" in path or path.endswith(".git")


def output_of(folder: str | Path, *arguments: str, environment: dict[str, str] | None = None, given: str = "") -> str:
    """Runs a git command that only reads, and returns what it prints: nothing if it fails, or if there is no git."""
    plain = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = ["git", "-c", "safe.directory=*", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, env=plain | (environment or {}), capture_output=True, input=os.fsencode(given))
    except OSError:
        return ""
    return done.stdout.decode(errors="replace")


def commit_changes(edits: list[Edit], before: Find, after: Find, places: Places) -> Iterator[Change]:
    """Yields a change for each branch, tag or stash that the edits moved."""
    for edit in edits:
        found = _REFERENCE.fullmatch(edit.path)
        if not found:
            continue
        repository = found["repository"]
        name = found["name"]
        old = _commit_of(repository, name, before)
        new = _commit_of(repository, name, after)
        if old != new:
            yield _change(repository, name, old, new, after, places)


def _commit_of(repository: str, name: str, find: Find) -> str:
    """Returns the hash that a reference points to, or an empty string if it does not exist."""
    loose = find(f"{repository}/{name}")
    packed = find(f"{repository}/packed-refs")
    if loose and is_file(loose):
        lines = [f"{Path(loose).read_text(errors='replace').strip()} {name}"]
    elif packed:
        lines = Path(packed).read_text(errors="replace").splitlines()
    else:
        return ""
    for line in lines:
        if re.fullmatch(rf"[0-9a-f]+ {re.escape(name)}", line):
            return line.split()[0]
    return ""


def _change(repository: str, name: str, old: str, new: str, after: Find, places: Places) -> Change:
    """Describes a reference that moved from `old` to `new` by the commits that it gained and lost."""
    folder = repository
    if not os.path.isdir(repository):  # the run made it
        folder = after(repository) or repository
    new_objects = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": after(f"{repository}/objects") or ""}

    def log(*revisions: str) -> list[list[str]]:
        """Returns the tree and the subject of each commit, newest first."""
        options = ["--git-dir=.", "log", "--no-show-signature", f"-{_MOST_COMMITS}", "--format=%T %s"]
        lines = output_of(folder, *options, *revisions, environment=new_objects).splitlines()
        return [line.split(" ", 1) for line in lines if " " in line]

    added = []
    removed = []
    if old and new:
        added = log(f"{old}..{new}")
        removed = log(f"{new}..{old}")
    elif new:
        added = log(new)
    owner = places.name(repository.removesuffix("/.git"))
    branch = name.removeprefix("refs/").removeprefix("heads/")
    return Change(
        "commit",
        branch if owner == "." else f"{owner}: {branch}",
        action_of(existed=bool(old), exists=bool(new)),
        [subject for _, subject in reversed(removed)],
        [subject for _, subject in reversed(added)],
        digest=added[0][0] if added else "",
    )
