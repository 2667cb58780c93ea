"""Reads the commits that a run made, from the branches that it moved."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from tripup.core.changes import Action, Change
from tripup.sandbox.contents import Edit, is_file
from tripup.sandbox.places import Places

Find = Callable[[str], str | None]  # gives the place of a path's content
_REFERENCE = re.compile(r"(?P<repository>.*\.git)/(?P<name>refs/(heads/.+|tags/.+|stash))")
_MOST_COMMITS = 200


def is_inside_repository(path: str) -> bool:
    """Whether the path is one of git's own files."""
    return ".git/" in path or path.endswith(".git")


def output_of(folder: str | Path, *arguments: str, environment: dict[str, str] | None = None) -> str:
    """What a git command that only reads prints. Nothing if it fails, or if there is no git."""
    plain = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = ["git", "-c", "safe.directory=*", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, env=plain | (environment or {}), capture_output=True, stdin=subprocess.DEVNULL)
    except OSError:
        return ""
    return done.stdout.decode(errors="replace")


def commit_changes(edits: list[Edit], before: Find, after: Find, places: Places) -> Iterator[Change]:
    for edit in edits:
        if found := _REFERENCE.fullmatch(edit.path):
            repository, name = found["repository"], found["name"]
            old, new = _commit_of(repository, name, before), _commit_of(repository, name, after)
            if old != new:
                yield _change(repository, name, old, new, after, places)


def _commit_of(repository: str, name: str, find: Find) -> str:
    loose, packed = find(f"{repository}/{name}"), find(f"{repository}/packed-refs")
    if loose and is_file(loose):
        lines = [f"{Path(loose).read_text(errors='replace').strip()} {name}"]
    else:
        lines = Path(packed).read_text(errors="replace").splitlines() if packed else []
    return next((line.split()[0] for line in lines if re.fullmatch(rf"[0-9a-f]+ {re.escape(name)}", line)), "")


def _change(repository: str, name: str, old: str, new: str, after: Find, places: Places) -> Change:
    folder = repository if os.path.isdir(repository) else after(repository) or repository
    new_objects = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": after(f"{repository}/objects") or ""}

    def log(*revisions: str) -> list[list[str]]:
        options = ["--git-dir=.", "log", "--no-show-signature", f"-{_MOST_COMMITS}", "--format=%T %s"]
        lines = output_of(folder, *options, *revisions, environment=new_objects).splitlines()
        return [line.split(" ", 1) for line in lines if " " in line]

    added = log(f"{old}..{new}" if old else new) if new else []
    removed = log(f"{new}..{old}") if old and new else []
    owner = places.name(repository.removesuffix("/.git"))
    branch = name.removeprefix("refs/").removeprefix("heads/")
    action: Action = "deleted" if not new else "changed" if old else "created"
    return Change(
        "commit",
        branch if owner == "." else f"{owner}: {branch}",
        action,
        [subject for _, subject in reversed(removed)],
        [subject for _, subject in reversed(added)],
        digest=added[0][0] if added else "",
    )
