"""The report as JSON: written a trial at a time, and read back by `diff` and `merge`."""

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
    fields = msgspec.structs.asdict(heading) | extra
    del fields["trials"]
    yield b"{\n"
    for name, value in fields.items():
        yield b' "%s": %s,\n' % (name.encode(), encode(value))
    yield b' "trials": ['
    for number, trial in enumerate(trials):
        yield (b",\n  " if number else b"\n  ") + encode(trial)
    yield b"\n ]\n}\n"


def pretty(value: Any) -> list[bytes]:
    return [msgspec.json.format(encode(value), indent=1), b"\n"]


class _Stamp(msgspec.Struct):
    format: int
    plan: msgspec.Raw = msgspec.Raw()


def load(path: Path) -> Report:
    data = read_text(path)
    try:
        stamp = msgspec.json.decode(data, type=_Stamp)
        refuse_newer(str(path), stamp.format, REPORT_FORMAT)
        if stamp.plan:
            raise TripupError(f"{path} holds a plan, and no trials. Write it again without --plan.")
        report = msgspec.json.decode(data, type=Report)
        fingerprints(report)
        if report.started:
            datetime.fromisoformat(report.started)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise TripupError(f"{path} is not a whole tripup report ({error}). `tripup run --json` writes one.") from error
    check_ids(report.run, *(trial.id for trial in report.trials))
    return report


def fingerprints(report: Report) -> dict[str, Fingerprint]:
    return msgspec.convert(report.fingerprint, dict[str, Fingerprint])
