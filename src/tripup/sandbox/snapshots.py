"""Lists and copies the user's files, so that the portable mode can tell what changed and put it back."""

import os
import shutil
import stat
from collections import deque
from collections.abc import Collection, Iterable
from pathlib import Path

from tripup.core.limits import MIB
from tripup.sandbox.contents import have_same_content, is_file, mode_of

Stamp = tuple[int, int, int, int]  # size (-1 for a folder), time of change, inode, mode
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
    """Returns a value that differs once the path has changed, or None if it is no file, link or folder."""
    try:
        found = os.lstat(path)
    except OSError:
        return None
    if stat.S_ISDIR(found.st_mode):
        return -1, found.st_mtime_ns, 0, 0
    if stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode):
        return found.st_size, found.st_mtime_ns, found.st_ino, found.st_mode
    return None


def is_folder(found: Stamp | None) -> bool:
    """Returns whether this is the stamp of a folder."""
    return found is not None and found[0] < 0


def scan(roots: Iterable[str], skipped: Collection[str], deep: bool = True) -> dict[str, Stamp]:
    """Returns the stamps of the roots and of the files, links and folders below them, up to a limit.

    Tools' own folders are left out, and so are git's objects, which are only added to. Without `deep`, it goes one
    level down.
    """
    found = {}
    for root in roots:
        mark = stamp(root)
        if mark:
            found[root] = mark
    queue = deque(root for root, mark in found.items() if is_folder(mark))
    while queue and len(found) < _MOST_ENTRIES:
        try:
            entries = list(os.scandir(queue.popleft()))
        except OSError:
            continue
        for entry in entries:
            if _is_not_state(entry.path) or entry.path in skipped:
                continue
            mark = stamp(entry.path)
            if not mark or (is_folder(mark) and _is_virtual_environment(entry.path)):
                continue
            found[entry.path] = mark
            if deep and is_folder(mark):
                queue.append(entry.path)
    return found


def would_miss(path: str, listed: dict[str, Stamp]) -> bool:
    """Returns whether the scan that gave this list would have missed the path, had it been there."""
    if _is_not_state(path) or _is_virtual_environment(path):
        return True
    parent = os.path.dirname(path)
    return len(listed) >= _MOST_ENTRIES and parent in listed and parent not in map(os.path.dirname, listed)


def _is_not_state(path: str) -> bool:
    return os.path.basename(path) in _NOT_STATE or path.endswith("/.git/objects")


def _is_virtual_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def copy_aside(files: dict[str, Stamp], folder: Path, always: Collection[str] = ()) -> dict[str, Path]:
    """Copies the files into a folder, the smallest first until a size limit, and returns each one's copy.

    All are copied, since it is not known beforehand which the agent will change. The limit does not apply to those
    under `always`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    copies = {}
    room = _MOST_BYTES
    smallest_first = sorted(files, key=lambda path: files[path])
    for number, path in enumerate(smallest_first):
        size = files[path][0]
        if size >= 0 and (size <= room or path.startswith(tuple(always))):
            try:
                copies[path] = Path(shutil.copy2(path, folder / str(number), follow_symlinks=False))
                room -= size
            except OSError:
                continue
    return copies


def begins_with(path: str, copy: Path) -> bool:
    """Returns whether the file still begins with all that its copy holds, as a log that has only grown does."""
    if mode_of(path) != mode_of(copy) or not is_file(path):
        return have_same_content(path, str(copy))
    try:
        with open(path, "rb") as file:
            content = copy.read_bytes()
            return file.read(len(content)) == content
    except OSError:
        return False
