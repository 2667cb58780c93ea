"""What a path holds: comparing it, keeping a copy of it, and putting a copy back."""

import contextlib
import filecmp
import hashlib
import os
import shutil
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

FOLDER = "folder"  # in place of a digest
State = dict[str, str | None]  # by path: a digest, FOLDER, or None for nothing
_PLAIN_MODE = 0o644
_LINK = "-link"  # ends the digest of a link


@dataclass(frozen=True)
class Edit:
    """A path that a run changed. `before` and `after` lead to what it held, and are None where it held nothing."""

    path: str
    before: str | None
    after: str | None


def mode_of(path: str | Path | None) -> int:
    """The type and permissions of a file, folder or link. 0 for anything else, and for nothing."""
    try:
        mode = os.lstat(path).st_mode if path else 0
    except OSError:
        return 0
    return mode if stat.S_IFMT(mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) else 0


def is_folder(path: str | Path | None) -> bool:
    return stat.S_ISDIR(mode_of(path))


def is_file(path: str | Path | None) -> bool:
    return stat.S_ISREG(mode_of(path))


def are_alike(one: str | None, other: str | None) -> bool:
    mode = mode_of(one)
    if mode != mode_of(other):
        return False
    if not (one and other) or not mode or stat.S_ISDIR(mode):
        return True
    if stat.S_ISLNK(mode):
        return os.readlink(one) == os.readlink(other)
    try:
        filecmp.clear_cache()  # it trusts a file's size and time, which two quick writes can share
        return filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False


def digest_of(path: str | Path) -> str | None:
    """Names what the path holds, permissions included. FOLDER for a folder, and None if nothing is there."""
    mode = mode_of(path)
    if not mode or stat.S_ISDIR(mode):
        return FOLDER if mode else None
    if stat.S_ISLNK(mode):
        return hashlib.sha256(os.fsencode(os.readlink(path))).hexdigest()[:32] + _LINK
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return digest if stat.S_IMODE(mode) == _PLAIN_MODE else f"{digest}-{stat.S_IMODE(mode):o}"


def replace(path: str, source: str) -> None:
    """Makes the path hold what `source` holds. A kill leaves it either old or new."""
    if is_folder(source):
        if not is_folder(path):
            remove(path)
            os.makedirs(path)
        return
    if is_folder(path):
        os.rmdir(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if is_file(path) and is_file(source) and os.lstat(path).st_nlink > 1:  # its other names must change with it
        shutil.copy2(source, path)
        return
    draft = os.path.join(os.path.dirname(path), f".tripup-{os.getpid()}")
    try:
        shutil.copy2(source, draft, follow_symlinks=False)
        copy_owner(path, draft)
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def copy_owner(source: str, target: str) -> None:
    with contextlib.suppress(OSError):  # only root may, and only root needs to
        found = os.lstat(source)
        os.lchown(target, found.st_uid, found.st_gid)


def remove(path: str) -> None:
    """Removes a file, a link or an empty folder. A folder that still holds something is left."""
    if is_folder(path):
        if not os.listdir(path):
            os.rmdir(path)
    elif mode_of(path):
        os.unlink(path)


def put(sources: Mapping[str, str | None]) -> None:
    """Makes each path hold what its source holds, or nothing."""
    gone = sorted((path for path in sources if sources[path] is None), reverse=True)  # a folder's files go before it
    # What is new goes in first, and git's objects before what names them, so that a kill in between loses nothing.
    for path in sorted(sources, key=lambda path: (".git/objects/" not in path, path)):
        source = sources[path]
        if source is None or are_alike(path, source):
            continue
        if is_folder(path) and not is_folder(source):
            for below in gone:
                if below.startswith(f"{path}/"):
                    remove(below)
        replace(path, source)
    for path in gone:
        if os.path.realpath(os.path.dirname(path)) == os.path.dirname(path):  # not through what is now a link
            remove(path)


class Contents:
    """Copies of files and links, by digest."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        """A link is kept as a file that holds its target, and made again in `scratch` when it is needed."""
        self._folder, self._scratch = folder, scratch

    def keep(self, path: str | Path | None) -> str | None:
        """Keeps a copy, and returns its digest."""
        digest = digest_of(path) if path else None
        if digest and not self.has(digest):
            self._make_folder()
            draft = self._folder / f"{digest}.{os.getpid()}"
            if digest.endswith(_LINK):
                draft.write_bytes(os.fsencode(os.readlink(str(path))))
            else:
                shutil.copy2(str(path), draft)
            draft.replace(self._folder / digest)
        return digest

    def keep_text(self, digest: str, text: str) -> None:
        """Takes in a file that a recording holds."""
        if not self.has(digest):
            self._make_folder()
            draft = self._folder / f"{digest}.{os.getpid()}"
            draft.write_bytes(text.encode())
            draft.chmod(int(digest.partition("-")[2] or f"{_PLAIN_MODE:o}", 8))
            draft.replace(self._folder / digest)

    def place(self, digest: str) -> Path:
        return self._folder if digest == FOLDER else self._folder / digest

    def has(self, digest: str | None) -> bool:
        return digest is None or digest == FOLDER or bool(mode_of(self._folder / digest))

    def sources(self, state: State) -> dict[str, str | None]:
        if FOLDER in state.values():
            self._make_folder()
        return {path: digest and str(self._source(digest)) for path, digest in state.items()}

    def put(self, state: State) -> None:
        put(self.sources(state))

    def _source(self, digest: str) -> Path:
        if not digest.endswith(_LINK):
            return self.place(digest)
        with contextlib.suppress(FileExistsError):
            (self._scratch / digest).symlink_to(os.fsdecode(self.place(digest).read_bytes()))
        return self._scratch / digest

    def _make_folder(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
