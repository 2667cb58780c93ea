"""Chooses the folders that a run gets as overlays. Everything else is read-only to it."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

_SHARED_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")


def temporary_folders(environment: Mapping[str, str]) -> list[Path]:
    named = [environment[name] for name in ("TMPDIR", "TEMP", "TMP") if environment.get(name)]
    return [Path(folder).resolve() for folder in (*named, *_SHARED_TEMPORARY)]


def writable_folders(cwd: Path, environment: Mapping[str, str], also: Iterable[Path]) -> list[Path]:
    """Where an agent may be expected to write."""
    named = [value for name, value in environment.items() if name == "HOME" or re.fullmatch(r"XDG_\w+_HOME", name)]
    with os.scandir(cwd) as entries:
        linked = [entry.path for entry in entries if entry.is_symlink()]
    folders = [cwd, *temporary_folders(environment)]
    for path in (*named, *linked, *map(str, also)):
        with contextlib.suppress(OSError, RuntimeError):  # a loop of links
            resolved = Path(path).resolve()
            folders.append(resolved if resolved.is_dir() else resolved.parent)
    return [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder) and os.access(folder, os.W_OK)]


def overlay_roots(folders: Iterable[Path]) -> list[Path]:
    """The fewest overlays that cover these folders, outermost first.

    The kernel cannot cover a folder that has a mount below it. Its subfolders are covered one by one instead.
    """
    mounts = mount_points()
    roots = {root for folder in folders for root in _cover(_widened(folder, mounts), mounts)}
    return sorted(root for root in roots if roots.isdisjoint(root.parents))


def mount_points() -> set[Path]:
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    escaped = (line.split(b" ")[4] for line in lines)
    paths = (re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), path) for path in escaped)
    return {Path(os.fsdecode(path)) for path in paths}


def _has_mount_below(folder: Path, mounts: set[Path]) -> bool:
    return any(folder in mount.parents for mount in mounts)


def _widened(folder: Path, mounts: set[Path]) -> Path:
    """The outermost parent that one overlay can cover, so that a write to `../out` is contained and not refused."""
    while not _has_mount_below(folder.parent, mounts) and os.access(folder.parent, os.W_OK):
        folder = folder.parent
    return folder


def _cover(folder: Path, mounts: set[Path]) -> list[Path]:
    if not _has_mount_below(folder, mounts):
        return [folder]
    if folder == folder.parent:
        return []
    children = [child for child in folder.iterdir() if child not in mounts and not child.is_symlink()]
    return [root for child in children if child.is_dir() for root in _cover(child, mounts)]
