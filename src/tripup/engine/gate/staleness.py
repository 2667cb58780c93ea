"""Whether a record of the gate still holds for the build that is here now."""

import hashlib
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec import to_builtins
from msgspec.structs import replace

from tripup.config.intent import Risk
from tripup.config.schema import Config
from tripup.core.values import canonical
from tripup.store.catalog.causes import causes
from tripup.store.catalog.fingerprint import Fingerprint
from tripup.store.gate_profile import GateProfile
from tripup.store.gate_record import TITLES, GateRecord, Status

_ALL = tuple(TITLES)
_PARTS = {
    "rules": ("the intent changed", _ALL),
    "surprises": ("the intent's surprises changed", (2, 4)),
    "faults": ("the config's faults changed", _ALL),
}


class Reason(NamedTuple):
    text: str
    phases: tuple[int, ...] = _ALL


def intent_digests(config: Config) -> dict[str, str]:
    """Of what the tables mean, so that a new comment or layout changes nothing."""
    intent = config.intent
    rules = [replace(intent, surprise=[], risk=Risk()), config.escalation, config.approval]
    parts = {"rules": rules, "surprises": intent.surprise, "faults": config.fault}
    return {
        name: hashlib.sha256(canonical(to_builtins(part)).encode()).hexdigest()[:12] for name, part in parts.items()
    }


def _age(date: str, now: datetime) -> timedelta | None:
    try:
        then = datetime.fromisoformat(date)
    except ValueError:
        return None
    return now - (then if then.tzinfo else then.replace(tzinfo=UTC))


def of_the_record(record: GateRecord, config: Config, profile: GateProfile, now: datetime) -> Iterator[Reason]:
    """What can be told without running the agent."""
    required = [phase for phase in record.phases if phase.number <= profile.phases]
    unmet = [phase for phase in required if phase.status not in (Status.PASSED, Status.NOT_APPLICABLE)]
    if stop := record.stopped_at:
        yield Reason(f"the gate was not passed: in phase {stop.number}, {stop.why}", _ALL[stop.number - 1 :])
    elif unmet:
        why = f"it was passed at {record.profile.risk} risk, and the risk is now {profile.risk}"
        yield Reason(why, tuple(phase.number for phase in unmet))
    elif not record.passed:
        yield Reason("the gate was not passed")
    then = record.profile
    fewer = then.repeats < profile.repeats or then.exhaustive < profile.exhaustive
    if fewer or then.deviation_below > profile.deviation_below or then.inconclusive_share > profile.inconclusive_share:
        yield Reason(f"{profile.risk} risk asks for more repeats or tighter thresholds than it was held to")
    for part, digest in intent_digests(config).items():
        if record.intent.get(part) != digest:
            yield Reason(*_PARTS[part])
    dates = {phase.number: (record.date, phase.date or record.date) for phase in required}
    ages = {number: [_age(date, now) for date in both] for number, both in dates.items()}
    if any(age is None or age < -timedelta(days=1) for both in ages.values() for age in both):
        yield Reason("its date cannot be right")
        return
    days = {number: max(age / timedelta(days=1) for age in both if age is not None) for number, both in ages.items()}
    if old := tuple(number for number, age in days.items() if age > profile.valid_days):
        why = f"it is {max(days.values()):,.0f} days old, and at {profile.risk} risk it holds for {profile.valid_days}"
        yield Reason(why, old)


def of_the_build(record: GateRecord, now: Mapping[str, Fingerprint]) -> Iterator[Reason]:
    """What a tool returns may change freely. The shape of its reply may not."""
    for cause in causes({name: record.fingerprint[name] for name in now}, now):
        if cause.kind != "content":
            yield Reason(cause.text, (1, 2, 4) if cause.kind == "reply-shape" else _ALL)


def to_run_again(reasons: list[Reason], profile: GateProfile) -> list[int]:
    return sorted({number for reason in reasons for number in reason.phases if number <= profile.phases})
