"""Writes the JSON report a trial at a time, and reads it back for `diff` and `merge`."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from tripup.config.tables import read_text
from tripup.core.verdicts import REPORT_FORMAT, Report, Trial
from tripup.errors import TripupError, refuse_newer
from tripup.store.catalog.fingerprint import Fingerprint
from tripup.store.catalog.packing import encode
from tripup.store.catalog.transfer import check_ids


def dump(heading: Report, trials: Iterable[Trial], **extra: Any) -> Iterator[bytes]:
    """Yields the report's bytes: the fields of `heading` and `extra`, and then a line for each trial."""
    fields = msgspec.structs.asdict(heading) | extra
    del fields["trials"]
    yield b"{\n"
    for name, value in fields.items():
        yield b' "%s": %s,\n' % (name.encode(), encode(value))
    yield b' "trials": ['
    separator = b"\n  "
    for trial in trials:
        yield separator + encode(trial)
        separator = b",\n  "
    yield b"\n ]\n}\n"


def pretty(value: Any) -> list[bytes]:
    """Returns any value as indented JSON, in chunks for `files.write`."""
    return [msgspec.json.format(encode(value), indent=1), b"\n"]


class _FormatHeader(msgspec.Struct):
    format: int
    plan: msgspec.Raw = msgspec.Raw()


def load(path: Path) -> Report:
    """Reads and validates a JSON report. Raises `TripupError` for a plan, or a damaged or newer report."""
    data = read_text(path)
    try:
        header = msgspec.json.decode(data, type=_FormatHeader)
        refuse_newer(str(path), header.format, REPORT_FORMAT)
        if header.plan:
            raise TripupError(f"{path} holds a plan, and no trials. Write it again without --plan.")
        report = msgspec.json.decode(data, type=Report)
        fingerprints(report)  # these two calls only validate, by raising an error
        if report.started:
            datetime.fromisoformat(report.started)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise TripupError(f"{path} is not a whole tripup report ({error}). `tripup run --json` writes one.") from error
    if not report.run:
        raise TripupError(
            f"{path} holds no run: `tripup grade` writes such a report for traces. "
            "This command takes a report of `tripup run --json`. `tripup reproduce` makes a run from a trace."
        )
    check_ids(report.run, *(trial.id for trial in report.trials))
    return report


def fingerprints(report: Report) -> dict[str, Fingerprint]:
    """Returns a report's fingerprints, by scenario id."""
    return msgspec.convert(report.fingerprint, dict[str, Fingerprint])
