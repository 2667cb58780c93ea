"""Works out whether a record of the gate still holds for the current build."""

import hashlib
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec import to_builtins
from msgspec.structs import replace

from tripup.config.intent import Risk
from tripup.config.schema import Config
from tripup.core.values import canonical
from tripup.core.verdicts import FAILING
from tripup.review.decisions import FAIL, Decisions
from tripup.store.catalog.causes import causes
from tripup.store.catalog.fingerprint import Fingerprint
from tripup.store.gate_profile import GateProfile
from tripup.store.gate_record import COMPOUND, DEGRADED_DEPENDENCY, POISONED_CONTEXT, TITLES, GateRecord, Phase, Status

_ALL_PHASES = tuple(TITLES)
_DAY = timedelta(days=1)
# For each digest of `intent_digests`: what to say if it differs, and the phases that it bears on.
_INTENT_CHANGES = {
    "rules": ("the intent changed", _ALL_PHASES),
    "surprises": ("the intent's surprises changed", (POISONED_CONTEXT, COMPOUND)),
    "faults": ("the config's faults changed", _ALL_PHASES),
}


class Reason(NamedTuple):
    """Why a record no longer holds, and the phases that must run again."""

    text: str
    phases: tuple[int, ...] = _ALL_PHASES


def intent_digests(config: Config) -> dict[str, str]:
    """Returns digests of what the config's tables mean, so that a new comment or layout changes nothing."""
    intent = config.intent
    rules: list[object] = [replace(intent, surprise=[], risk=Risk()), config.escalation, config.approval]
    if config.idempotent:  # only then, so that a record from before there was such a key still holds
        rules.append(config.idempotent)
    parts = {"rules": rules, "surprises": intent.surprise, "faults": config.fault}
    return {
        name: hashlib.sha256(canonical(to_builtins(part)).encode()).hexdigest()[:12] for name, part in parts.items()
    }


def _age(date: str, now: datetime) -> timedelta | None:
    """Returns how long ago an ISO date was, or None if it cannot be read."""
    try:
        then = datetime.fromisoformat(date)
    except ValueError:
        return None
    return now - (then if then.tzinfo else then.replace(tzinfo=UTC))


def reasons_in_record(record: GateRecord, config: Config, profile: GateProfile, now: datetime) -> Iterator[Reason]:
    """Yields the reasons why a record is stale that can be found without running the agent."""
    required = [phase for phase in record.phases if phase.number <= profile.phases]
    unmet = [phase for phase in required if phase.status not in (Status.PASSED, Status.NOT_APPLICABLE)]
    stop = record.stopped_at
    not_run = tuple(phase.number for phase in unmet if phase.status is Status.NOT_RUN)
    if record.changed_writes:
        yield Reason("the gate was not passed: the baseline's writes were not the approved ones")
    if record.only and not_run:
        yield Reason(f"the gate was run a phase at a time, and lacks phase {', '.join(map(str, not_run))}", not_run)
        unmet = [phase for phase in unmet if phase.number not in not_run]
    if stop:
        yield Reason(f"the gate was not passed: in phase {stop.number}, {stop.why}", _ALL_PHASES[stop.number - 1 :])
    elif unmet:
        why = f"it was passed at {record.profile.risk} risk, and the risk is now {profile.risk}"
        yield Reason(why, tuple(phase.number for phase in unmet))
    elif not (record.passed or record.changed_writes or not_run):
        yield Reason("the gate was not passed")
    if _is_laxer(record.profile, profile):
        yield Reason(f"{profile.risk} risk asks for more repeats or tighter thresholds than it was held to")
    for part, digest in intent_digests(config).items():
        if record.intent.get(part) != digest:
            yield Reason(*_INTENT_CHANGES[part])
    too_old = _reason_of_age(record, required, profile, now)
    if too_old:
        yield too_old


def reasons_in_decisions(record: GateRecord, decided: Decisions) -> Iterator[Reason]:
    """Yields a reason for each phase that was passed with a gray case which a person has since failed."""
    for phase in record.phases:
        verdicts = {decided[evidence].verdict for evidence in phase.gray_cases if evidence in decided}
        if phase.status is Status.PASSED and verdicts & {FAIL, *FAILING}:
            yield Reason(f"a review has failed a gray case of phase {phase.number}", (phase.number,))


def _is_laxer(old: GateProfile, new: GateProfile) -> bool:
    ran_fewer_trials = old.repeats < new.repeats or old.exhaustive < new.exhaustive
    allowed_more = old.deviation_below > new.deviation_below or old.inconclusive_share > new.inconclusive_share
    return ran_fewer_trials or allowed_more


def _reason_of_age(record: GateRecord, required: list[Phase], profile: GateProfile, now: datetime) -> Reason | None:
    """Returns a reason if a required phase is too old, or has a date that is unreadable or in the future."""
    days: dict[int, float] = {}  # by phase
    for phase in required:
        ages = []
        for date in (record.date, phase.date or record.date):
            age = _age(date, now)
            if age is None or age < -_DAY:
                return Reason("its date cannot be right")
            ages.append(age)
        days[phase.number] = max(ages) / _DAY
    expired = tuple(number for number, days_old in days.items() if days_old > profile.valid_days)
    if not expired:
        return None
    why = f"it is {max(days.values()):,.0f} days old, and at {profile.risk} risk it holds for {profile.valid_days}"
    return Reason(why, expired)


def reasons_in_build(record: GateRecord, now: Mapping[str, Fingerprint]) -> Iterator[Reason]:
    """Yields the reasons why a record is stale that show in the fingerprints of new baselines.

    What a tool returns may change freely. The shape of its reply may not.
    """
    for cause in causes({name: record.fingerprint[name] for name in now}, now):
        if cause.kind == "reply-shape":
            yield Reason(cause.text, (DEGRADED_DEPENDENCY, POISONED_CONTEXT, COMPOUND))
        elif cause.kind != "content":
            yield Reason(cause.text)


def to_run_again(reasons: list[Reason], profile: GateProfile) -> list[int]:
    """Returns the numbers of the phases that are stale and that the profile requires."""
    stale = {number for reason in reasons for number in reason.phases}
    return sorted(number for number in stale if number <= profile.phases)
