"""Keeps a judge's replies beside the recordings, so that a rerun makes no call and gives the same verdicts."""

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from tripup.core.reading import Reading
from tripup.errors import TripupError, refuse_newer

FORMAT = 2  # format 1 is in `opinions`
FOLDER = "judge"

T = TypeVar("T")


class StoredReply(Struct, kw_only=True):
    """What a model made of one record. Its calls are numbered as in that record."""

    format: int = FORMAT
    model: str
    at: str  # RFC 3339
    reading: Reading | None = None
    void: str = ""  # why there is none


class _Stamp(Struct):
    format: int


class ReplyStore:
    """A folder with one file for each reply, so that shards and branches never write to the same one."""

    def __init__(self, recordings: Path) -> None:
        self.folder = recordings / FOLDER

    def load(self, key: str, kind: type[T]) -> T | None:
        """Returns the reply that is kept under this key, or None."""
        path = self._path(key)
        try:
            data = path.read_bytes()
            refuse_newer(str(path), msgspec.json.decode(data, type=_Stamp).format, FORMAT)
            return msgspec.json.decode(data, type=kind)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeError, OSError) as error:
            raise TripupError(f"{path} is damaged ({error}). Delete it, and the judge is asked again.") from None

    def save(self, key: str, reply: StoredReply) -> None:
        """Keeps a reply under this key."""
        text = json.dumps(msgspec.to_builtins(reply), ensure_ascii=False, indent=1)
        self.add_files({self._path(key).name: f"{text}\n".encode(errors="replace")})

    def files(self, known: Collection[str] = ()) -> dict[str, bytes]:
        """Returns the replies by file name, less the `known` ones, so that another machine can be given them."""
        return {path.name: path.read_bytes() for path in self.folder.glob("*.json") if path.name not in known}

    def add_files(self, files: Mapping[str, bytes]) -> None:
        """Writes replies by file name, each at once or not at all."""
        try:
            for name, content in files.items():
                self.folder.mkdir(parents=True, exist_ok=True)
                draft = self.folder / f"{name}.{os.getpid()}.tmp"
                draft.write_bytes(content)
                draft.replace(self.folder / name)
        except OSError as error:
            raise TripupError(f"cannot record the judge's reply in {self.folder}: {error.strerror}.") from error

    def _path(self, key: str) -> Path:
        return self.folder / f"{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:16]}.json"
