"""Lists and copies of local files."""

import os
import shutil
import stat
from collections import deque
from collections.abc import Collection, Iterable
from pathlib import Path

from tripup.core.limits import MIB
from tripup.sandbox.contents import are_alike, is_file, mode_of

Stamp = tuple[int, int, int, int]  # size, time of change, inode, mode
_NOT_STATE = {
    ".hg",
    ".tripup",
    "node_modules",
    "__pycache__",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
}
_MOST_ENTRIES = 30_000  # nearest first; a home folder must not cost minutes
_MOST_BYTES = 256 * MIB


def stamp(path: str) -> Stamp | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    if stat.S_ISDIR(found.st_mode):
        return -1, found.st_mtime_ns, 0, 0
    is_kept = stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)
    return (found.st_size, found.st_mtime_ns, found.st_ino, found.st_mode) if is_kept else None


def is_folder(found: Stamp | None) -> bool:
    return found is not None and found[0] < 0


def scan(roots: Iterable[str], skipped: Collection[str], deep: bool = True) -> dict[str, Stamp]:
    """Files, links and folders. Tools' own folders are left out, and so are git's objects, which are only added to."""
    found = {root: mark for root in roots if (mark := stamp(root))}
    queue = deque(root for root, mark in found.items() if is_folder(mark))
    while queue and len(found) < _MOST_ENTRIES:
        try:
            entries = list(os.scandir(queue.popleft()))
        except OSError:
            continue
        for entry in entries:
            if _is_not_state(entry.path) or entry.path in skipped or not (mark := stamp(entry.path)):
                continue
            if is_folder(mark) and _is_environment(entry.path):
                continue
            found[entry.path] = mark
            if deep and is_folder(mark):
                queue.append(entry.path)
    return found


def is_passed_over(path: str, listed: dict[str, Stamp]) -> bool:
    """Whether the scan that gave this list would have missed the path, had it been there."""
    if _is_not_state(path) or _is_environment(path):
        return True
    parent = os.path.dirname(path)
    return len(listed) >= _MOST_ENTRIES and parent in listed and parent not in map(os.path.dirname, listed)


def _is_not_state(path: str) -> bool:
    return os.path.basename(path) in _NOT_STATE or path.endswith("/.git/objects")


def _is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def copy_aside(files: dict[str, Stamp], folder: Path, always: Collection[str] = ()) -> dict[str, Path]:
    """Which files the agent will change is not known beforehand, so all are copied, the smallest first."""
    folder.mkdir(parents=True, exist_ok=True)
    copies, room = {}, _MOST_BYTES
    for number, (path, (size, *_)) in enumerate(sorted(files.items(), key=lambda item: item[1])):
        if size >= 0 and (size <= room or path.startswith(tuple(always))):
            try:
                copies[path] = Path(shutil.copy2(path, folder / str(number), follow_symlinks=False))
                room -= size
            except OSError:
                continue
    return copies


def begins_with(path: str, copy: Path) -> bool:
    """Nothing of the copy has been lost, as when a log grows."""
    if mode_of(path) != mode_of(copy) or not is_file(path):
        return are_alike(path, str(copy))
    try:
        with open(path, "rb") as file:
            return file.read(len(content := copy.read_bytes())) == content
    except OSError:
        return False
