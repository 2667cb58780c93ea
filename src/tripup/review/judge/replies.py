"""Keeps a judge's replies beside the recordings, so that a rerun makes no call and gives the same verdicts."""

import hashlib
import json
import os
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
        path = self._path(key)
        text = json.dumps(msgspec.to_builtins(reply), ensure_ascii=False, indent=1)
        draft = path.with_suffix(f".{os.getpid()}.tmp")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(f"{text}\n".encode(errors="replace"))
            draft.replace(path)
        except OSError as error:
            raise TripupError(f"cannot record the judge's reply in {self.folder}: {error.strerror}.") from error

    def _path(self, key: str) -> Path:
        return self.folder / f"{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:16]}.json"
