"""Writes output files, which are checked before the work starts and never left half written."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tripup.errors import TripupError

STDOUT = "-"
_MARK_WITHIN = 512  # bytes from the start of a page


def check_writable(name: str, option: str) -> None:
    """Raises `TripupError` unless a file can be written at `name`. `option` is the flag that named it."""
    if name == STDOUT:
        return
    path = Path(name)
    try:
        if path.is_dir():
            raise TripupError(f"{option} {name}: that is a folder. Name a file.")
        if path.exists() and not os.access(path, os.W_OK):
            raise TripupError(f"{option} {name}: that file is read-only. Name another.")
        if not _is_stream(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise TripupError(f"{option} {name}: cannot write in {path.parent} ({error.strerror}).") from error


def write(name: str | Path, chunks: Iterable[bytes]) -> None:
    """Writes to a file, whole or not at all, or to standard output if `name` is "-"."""
    if name == STDOUT:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
        return
    path = Path(name)
    draft = path if _is_stream(path) else path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.writelines(chunks)
        if draft != path:
            draft.replace(path)
    except OSError as error:
        raise TripupError(f"cannot write {name}: {error.strerror}.") from error
    finally:
        if draft != path:
            draft.unlink(missing_ok=True)


def write_folder(folder: Path, pages: Iterable[tuple[str, str]], *marks: str) -> int:
    """Writes (name, text) pages into a folder, removes tripup's earlier pages from it, and returns how many it wrote.

    A page of tripup's is known by one of the `marks` near its start. No other file is touched.
    """

    def is_tripups(path: Path) -> bool:
        if not path.is_file() or path.is_symlink():
            return False
        with path.open("rb") as file:
            start = file.read(_MARK_WITHIN)
        return any(mark.encode() in start for mark in marks)

    if folder.exists() and not folder.is_dir():
        raise TripupError(f"{folder} is a file. Name a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".tripup-") as drafts:
        names = set()
        for name, text in pages:
            if os.path.lexists(folder / name) and not is_tripups(folder / name):
                raise TripupError(f"{folder / name} was not written by tripup. Move it, or name another folder.")
            write(Path(drafts, name), [text.encode()])
            names.add(name)
        for name in names:
            Path(drafts, name).replace(folder / name)
    for path in folder.iterdir():
        if path.name not in names and is_tripups(path):
            path.unlink()
    return len(names)


def toml_value(value: Any) -> str:
    """Returns a value in TOML's syntax, with control and text-direction characters escaped."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, dict):
        pairs = (f"{toml_value(key)} = {toml_value(inner)}" for key, inner in value.items() if inner is not None)
        return f"{{ {', '.join(pairs)} }}"
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()  # JSON's escapes are TOML's too
    return re.sub("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda found: f"\\u{ord(found[0]):04x}", text)


def toml_table(name: str, values: Mapping[str, Any]) -> list[str]:
    """Returns the lines of one `[[name]]` table."""
    return [f"[[{name}]]", *(f"{key} = {toml_value(value)}" for key, value in values.items())]


def _is_stream(path: Path) -> bool:
    """Returns whether the path is a link, pipe or device, which must be written through and not replaced."""
    return path.is_symlink() or (path.exists() and not path.is_file())
