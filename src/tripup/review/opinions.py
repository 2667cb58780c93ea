"""A judge's replies, kept beside the recordings so that a rerun makes no call."""

import json
import os
import re
from pathlib import Path

import msgspec
from msgspec import Struct

from tripup.core.text import clip
from tripup.errors import TripupError, refuse_newer

FORMAT = 1
FOLDER = "judge"
UNSURE = "unsure"


class Opinion(Struct, kw_only=True):
    format: int = FORMAT
    model: str
    at: str  # RFC 3339
    verdict: str  # "pass", "fail" or "unsure"; empty where the reply gave none
    quote: str = ""
    reason: str = ""
    void: str = ""  # why it does not count


class _Stamp(Struct):
    format: int


def read_reply(text: str, model: str, at: str) -> Opinion:
    """A reply with two verdicts has none: one of them may be the trace's, repeated."""
    text, decoder = text.rpartition("</think>")[2][:20_000], json.JSONDecoder(strict=False)
    found, end = [], 0
    for brace in re.finditer(r'\{\s*"', text):
        if brace.start() >= end:
            try:
                value, end = decoder.raw_decode(text, brace.start())
            except (ValueError, RecursionError):
                continue
            found += [value] if "verdict" in value else []
    verdicts = {str(value["verdict"]).strip().lower() for value in found}
    if len(verdicts) != 1 or not verdicts <= {"pass", "fail", UNSURE}:
        return Opinion(model=model, at=at, verdict="", reason=clip(text, 300), void="its reply gave no one verdict")
    quote, reason = (str(found[0].get(name) or "") for name in ("quote", "reason"))
    return Opinion(model=model, at=at, verdict=verdicts.pop(), quote=quote, reason=clip(reason, 300))


def load(path: Path) -> Opinion | None:
    try:
        data = path.read_bytes()
        refuse_newer(str(path), msgspec.json.decode(data, type=_Stamp).format, FORMAT)
        return msgspec.json.decode(data, type=Opinion)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeError, OSError) as error:
        raise TripupError(f"{path} is damaged ({error}). Delete it, and the judge is asked again.") from None


def save(path: Path, opinion: Opinion) -> None:
    """One file each, so that shards and branches never write to the same one."""
    text = json.dumps(msgspec.to_builtins(opinion), ensure_ascii=False, indent=1)
    draft = path.with_suffix(f".{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(f"{text}\n".encode(errors="replace"))
        draft.replace(path)
    except OSError as error:
        raise TripupError(f"cannot record the judge's reply in {path.parent}: {error.strerror}.") from error
