"""Compares what paths hold, keeps copies of files by digest, and puts the copies back."""

import contextlib
import filecmp
import hashlib
import os
import shutil
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tripup.core.changes import Action

FOLDER = "folder"  # in place of a digest
State = dict[str, str | None]  # by path: a digest, FOLDER, or None for nothing
_PLAIN_MODE = 0o644  # any other permissions are added to a digest
_DIGEST_LENGTH = 32  # hexadecimal digits
_LINK = "-link"  # ends the digest of a link


@dataclass(frozen=True)
class Edit:
    """A path that a run changed. `before` and `after` lead to what it held, and are None where it held nothing."""

    path: str
    before: str | None
    after: str | None


def action_of(existed: bool, exists: bool) -> Action:
    """Returns what a run did to a file, a branch or a table, from whether it was there before and after."""
    if not exists:
        return "deleted"
    return "changed" if existed else "created"


def mode_of(path: str | Path | None) -> int:
    """Returns the type and permissions of a file, folder or link. It is 0 for anything else, and for nothing."""
    if not path:
        return 0
    try:
        mode = os.lstat(path).st_mode
    except OSError:
        return 0
    return mode if stat.S_IFMT(mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) else 0


def is_folder(path: str | Path | None) -> bool:
    """Returns whether the path is a folder, and not a link to one."""
    return stat.S_ISDIR(mode_of(path))


def is_file(path: str | Path | None) -> bool:
    """Returns whether the path is a regular file, and not a link to one."""
    return stat.S_ISREG(mode_of(path))


def have_same_content(one: str | None, other: str | None) -> bool:
    """Returns whether two paths have the same type, permissions and content. What folders hold is not compared."""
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
    """Returns a name for what the path holds, permissions included: FOLDER for a folder, and None for nothing."""
    mode = mode_of(path)
    if not mode:
        return None
    if stat.S_ISDIR(mode):
        return FOLDER
    if stat.S_ISLNK(mode):
        return hashlib.sha256(os.fsencode(os.readlink(path))).hexdigest()[:_DIGEST_LENGTH] + _LINK
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_LENGTH]
    permissions = stat.S_IMODE(mode)
    if permissions == _PLAIN_MODE:
        return digest
    return f"{digest}-{permissions:o}"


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
    """Gives the target the source's user and group, if that is allowed."""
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
        if source is None or have_same_content(path, source):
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
    """A folder of copies of files and links, each named by its digest."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        """Keeps the copies in `folder`. A link is kept as a file that holds its target, and made again in `scratch`."""
        self._folder = folder
        self._scratch = scratch

    def keep(self, path: str | Path | None) -> str | None:
        """Keeps a copy, and returns its digest."""
        if not path:
            return None
        digest = digest_of(path)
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
        """Keeps the text of a file that a recording holds, with the permissions that its digest names."""
        if not self.has(digest):
            self._make_folder()
            draft = self._folder / f"{digest}.{os.getpid()}"
            draft.write_bytes(text.encode())
            permissions = digest.partition("-")[2]
            draft.chmod(int(permissions, 8) if permissions else _PLAIN_MODE)
            draft.replace(self._folder / digest)

    def path_of(self, digest: str) -> Path:
        """Returns where the copy with this digest is kept. For FOLDER that is the store's own folder."""
        if digest == FOLDER:
            return self._folder
        return self._folder / digest

    def has(self, digest: str | None) -> bool:
        """Returns whether this content can be put back. None and FOLDER always can."""
        return digest is None or digest == FOLDER or bool(mode_of(self._folder / digest))

    def sources(self, state: State) -> dict[str, str | None]:
        """Returns, for each path of the state, where to copy its content from, or None if it is to hold nothing."""
        if FOLDER in state.values():
            self._make_folder()
        return {path: str(self._source(digest)) if digest else digest for path, digest in state.items()}

    def put(self, state: State) -> None:
        """Makes each path hold what the state says."""
        put(self.sources(state))

    def _source(self, digest: str) -> Path:
        if not digest.endswith(_LINK):
            return self.path_of(digest)
        with contextlib.suppress(FileExistsError):
            (self._scratch / digest).symlink_to(os.fsdecode(self.path_of(digest).read_bytes()))
        return self._scratch / digest

    def _make_folder(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
