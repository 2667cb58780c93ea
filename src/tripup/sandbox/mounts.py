"""Chooses the folders that a run gets as overlays. Everything else is read-only to it."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

_SHARED_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")


def temporary_folders(environment: Mapping[str, str]) -> list[Path]:
    """Returns the temporary folders that the environment names, and the system's usual ones."""
    named = [environment[name] for name in ("TMPDIR", "TEMP", "TMP") if environment.get(name)]
    return [Path(folder).resolve() for folder in (*named, *_SHARED_TEMPORARY)]


def writable_folders(cwd: Path, environment: Mapping[str, str], also: Iterable[Path]) -> list[Path]:
    """Returns the folders in which an agent may be expected to write.

    These are its working, temporary and home folders, those that links in the working folder lead to, and `also`.
    """
    named = [value for name, value in environment.items() if name == "HOME" or re.fullmatch(r"XDG_\w+_HOME", name)]
    with os.scandir(cwd) as entries:
        linked = [entry.path for entry in entries if entry.is_symlink()]
    folders = [cwd, *temporary_folders(environment)]
    for path in (*named, *linked, *map(str, also)):
        with contextlib.suppress(OSError, RuntimeError):  # a loop of links
            resolved = Path(path).resolve()
            if not resolved.is_dir():
                resolved = resolved.parent
            folders.append(resolved)
    return [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder) and os.access(folder, os.W_OK)]


def overlay_roots(folders: Iterable[Path]) -> list[Path]:
    """Returns the roots of the fewest overlays that cover these folders, outermost first.

    The kernel cannot cover a folder that has a mount below it. Its subfolders are covered one by one instead.
    """
    mounts = mount_points()
    roots: set[Path] = set()
    for folder in folders:
        roots.update(_cover(_widened(folder, mounts), mounts))
    return sorted(root for root in roots if roots.isdisjoint(root.parents))


def mount_points() -> set[Path]:
    """Returns every path at which a file system is mounted."""
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    escaped = (line.split(b" ")[4] for line in lines)
    paths = (re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), path) for path in escaped)
    return {Path(os.fsdecode(path)) for path in paths}


def _has_mount_below(folder: Path, mounts: set[Path]) -> bool:
    return any(folder in mount.parents for mount in mounts)


def _widened(folder: Path, mounts: set[Path]) -> Path:
    """Returns the outermost parent that one overlay can cover.

    That way a write to `../out` is contained, and not refused.
    """
    while not _has_mount_below(folder.parent, mounts) and os.access(folder.parent, os.W_OK):
        folder = folder.parent
    return folder


def _cover(folder: Path, mounts: set[Path]) -> list[Path]:
    """Returns the folder itself, or if it has a mount below it, the largest folders inside it that have none."""
    if not _has_mount_below(folder, mounts):
        return [folder]
    if folder == folder.parent:
        return []
    children = [child for child in folder.iterdir() if child not in mounts and not child.is_symlink()]
    roots = []
    for child in children:
        if child.is_dir():
            roots += _cover(child, mounts)
    return roots
