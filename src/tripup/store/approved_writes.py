"""Reads and writes a scenario's approved writes: a JSON file beside its recording, meant to be committed."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from tripup.config.tables import read_text
from tripup.core.writes import WriteSnapshot
from tripup.errors import TripupError, refuse_newer
from tripup.store.catalog.packing import encode

FORMAT = 1
SUFFIX = ".approved.json"


class ApprovedWrites(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The writes that one scenario's baseline must make."""

    format: int
    baseline: WriteSnapshot | None = None  # with the agent's own model
    models: dict[str, WriteSnapshot] = {}  # where those of a model that `--models` named were approved

    def for_model(self, model: str) -> WriteSnapshot | None:
        """Returns the writes that are approved for a model. One that has none of its own must make the agent's."""
        return self.models.get(model, self.baseline)

    def approve(self, model: str, snapshot: WriteSnapshot) -> None:
        """Makes these the approved writes of a model, or with "", of the agent's own."""
        if model:
            self.models = dict(sorted({**self.models, model: snapshot}.items()))
        else:
            self.baseline = snapshot


class _FormatHeader(Struct):
    format: int


def load(path: Path) -> ApprovedWrites:
    """Reads the file, and refuses one that is damaged or of a newer format. A missing file approves nothing."""
    if not path.exists():
        return ApprovedWrites(FORMAT)
    text = read_text(path)
    try:
        refuse_newer(str(path), msgspec.json.decode(text, type=_FormatHeader).format, FORMAT)
        return msgspec.json.decode(text, type=ApprovedWrites)
    except (msgspec.DecodeError, RecursionError) as error:
        why = "it has the markers of a merge conflict" if "\n=======" in text else error
        raise TripupError(
            f"{path} does not hold approved writes ({why}). Restore it, or delete it to go by the recording's writes."
        ) from None


def save(path: Path, approved: ApprovedWrites) -> None:
    """Writes the file, whole or not at all, with one value a line so that its diff can be reviewed."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(msgspec.json.format(encode(approved), indent=2) + b"\n")
        draft.replace(path)
    except OSError as error:
        raise TripupError(f"cannot write {path}: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)
