"""Lists and copies of local files."""

import hashlib
import os
import shutil
import stat
from collections import deque
from collections.abc import Collection, Iterable
from pathlib import Path

from tripup.limits import MIB

Stamp = tuple[int, int, int]  # size, time of change, inode
FOLDER = "folder"  # in place of a digest
_NOT_STATE = {
    ".git",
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
        return -1, found.st_mtime_ns, 0
    return (found.st_size, found.st_mtime_ns, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def is_folder(found: Stamp | None) -> bool:
    return found is not None and found[0] < 0


def scan(roots: Iterable[str], skipped: Collection[str], deep: bool = True) -> dict[str, Stamp]:
    """Files and folders. Links, and tools' own folders, are left out."""
    found = {root: mark for root in roots if (mark := stamp(root))}
    queue = deque(root for root, mark in found.items() if is_folder(mark))
    while queue and len(found) < _MOST_ENTRIES:
        try:
            entries = list(os.scandir(queue.popleft()))
        except OSError:
            continue
        for entry in entries:
            if entry.name in _NOT_STATE or entry.path in skipped or not (mark := stamp(entry.path)):
                continue
            if is_folder(mark) and _is_environment(entry.path):
                continue
            found[entry.path] = mark
            if deep and is_folder(mark):
                queue.append(entry.path)
    return found


def is_passed_over(path: str, listed: dict[str, Stamp]) -> bool:
    """Whether the scan that gave this list would have missed the path, had it been there."""
    if os.path.basename(path) in _NOT_STATE or os.path.islink(path) or _is_environment(path):
        return True
    parent = os.path.dirname(path)
    return len(listed) >= _MOST_ENTRIES and parent in listed and parent not in map(os.path.dirname, listed)


def _is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def copy_aside(files: dict[str, Stamp], folder: Path, always: Collection[str] = ()) -> dict[str, Path]:
    """Which files the agent will change is not known beforehand, so all are copied, the smallest first."""
    folder.mkdir(parents=True, exist_ok=True)
    copies, room = {}, _MOST_BYTES
    for number, (path, (size, _, _)) in enumerate(sorted(files.items(), key=lambda item: item[1])):
        if size >= 0 and (size <= room or path.startswith(tuple(always))):
            try:
                copies[path] = Path(shutil.copy(path, folder / str(number)))
                room -= size
            except OSError:
                continue
    return copies


def begins_with(path: str, copy: Path) -> bool:
    """Nothing of the copy has been lost, as when a log grows."""
    try:
        with open(path, "rb") as file:
            return file.read(len(content := copy.read_bytes())) == content
    except OSError:
        return False


class Contents:
    """Copies of files by digest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keep(self, path: str | Path) -> str | None:
        """The file's digest; FOLDER for a folder, and None if nothing is there."""
        mark = stamp(str(path))
        if mark is None or is_folder(mark):
            return mark and FOLDER
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        if not self.has(digest):
            self._folder.mkdir(parents=True, exist_ok=True)
            os.replace(shutil.copy(path, self._folder / f"{digest}.{os.getpid()}"), self._folder / digest)
        return digest

    def place(self, digest: str) -> Path:
        return self._folder / digest

    def has(self, digest: str | None) -> bool:
        return digest in (None, FOLDER) or (self._folder / str(digest)).is_file()

    def put(self, state: dict[str, str | None]) -> None:
        """Make each path hold this content, or nothing."""
        for path in sorted(state, reverse=True):  # a folder's files go before it
            if state[path] is None and is_folder(stamp(path)):
                if not os.listdir(path):
                    os.rmdir(path)
            elif state[path] is None and stamp(path):
                os.unlink(path)
        for path, digest in sorted(state.items()):
            if digest == FOLDER:
                os.makedirs(path, exist_ok=True)
            elif digest:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                (shutil.copyfile if stamp(path) else shutil.copy)(self._folder / digest, path)
