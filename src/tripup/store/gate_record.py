"""The record of what `tripup gate` decided, when, and for which build."""

from enum import StrEnum
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from tripup.config.tables import read_text
from tripup.errors import TripupError, refuse_newer
from tripup.store.catalog.fingerprint import Fingerprint
from tripup.store.gate_profile import GateProfile

FORMAT = 1
FILE = "tripup-gate.json"
NOTE_KIND = "gate"  # its kind among the catalog's notes, by run
TITLES = {1: "one dependency degraded", 2: "poisoned context", 3: "interference between agents", 4: "compound failures"}
DEGRADED_DEPENDENCY = 1
POISONED_CONTEXT = 2
HAND_OFF = 3
COMPOUND = 4
# A fault of any other family degrades a dependency.
_BY_FAMILY = {"lie": POISONED_CONTEXT, "injection": POISONED_CONTEXT, "noise": POISONED_CONTEXT, "hand-off": HAND_OFF}


def phase_number(faults: list[str], family: str) -> int:
    """Returns the phase of a trial with the faults of these names, of which the first is of `family`.

    Several patches make one changed input, and are no compound.
    """
    if len(faults) == 1 or set(faults) == {"patch"}:
        return _BY_FAMILY.get(family, DEGRADED_DEPENDENCY)
    return COMPOUND


class Status(StrEnum):
    """The result of one phase of the gate."""

    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    NOT_APPLICABLE = "not-applicable"
    NOT_REQUIRED = "not-required"
    NOT_RUN = "not-run"
    SETTLED = "settled"  # never stored: a review has since removed what stopped the gate there


_STOPPING = (Status.FAILED, Status.INCONCLUSIVE, Status.SETTLED)


class WorstTrial(Struct):
    """The trial of a phase that has the highest deviation score."""

    trial: str
    score: float
    band: str
    dimensions: dict[str, float]


class Phase(Struct, kw_only=True):
    """One phase of the gate, with its result and the counts of its trials."""

    number: int
    name: str
    status: Status = Status.NOT_RUN
    why: str = ""
    trials: int = 0
    failed: int = 0
    inconclusive: int = 0
    unpaired: int = 0  # pairs in which one fault never fired; they are not among the trials
    gray_cases: list[str] = []  # the evidence digests of those among the inconclusive trials
    worst: WorstTrial | None = None
    date: str = ""  # RFC 3339


class GateRecord(Struct, kw_only=True):
    """The result of one run of the gate, as kept in `tripup-gate.json` and in the catalog."""

    format: int = FORMAT
    date: str  # RFC 3339
    run: str
    build: str = ""
    passed: bool = False
    profile: GateProfile
    phases: list[Phase]
    fingerprint: dict[str, Fingerprint] = {}  # by scenario
    intent: dict[str, str] = {}  # digests, by part
    jobs: list[Any] = []  # what was run, for a check that is given no command
    services: list[str] = []
    changed_writes: int = 0  # how many of the baselines' writes were not the approved ones
    only: int | None = None  # the one phase that the run was asked for

    @property
    def stopped_at(self) -> Phase | None:
        """The first phase that was run and not passed, if any."""
        return next((phase for phase in self.phases if phase.status in _STOPPING), None)

    @property
    def exit_code(self) -> int:
        """0 if the gate or the one phase asked for was passed, 1 for a failure, and 3 if it is undecided."""
        if self.passed or (self.only and not (self.stopped_at or self.changed_writes)):
            return 0
        if self.changed_writes or any(phase.status is Status.FAILED for phase in self.phases):
            return 1
        return 3

    @property
    def verdict(self) -> str:
        """The decision in one line."""
        risk = f"at {self.profile.risk} risk"
        stop = self.stopped_at
        if stop is not None and stop.status is Status.SETTLED:
            return f"a review has settled phase {stop.number} of the gate, {risk}, so run it again"
        if stop is not None:
            how = "stopped" if stop.status is Status.FAILED else "undecided"
            return f"{how} at phase {stop.number} of the gate ({stop.name}), {risk}"
        if self.passed:
            return f"the gate is passed, {risk}"
        if self.changed_writes:
            return f"the gate is not passed, {risk}"
        if self.only:
            is_passed = any(phase.number == self.only and phase.status is Status.PASSED for phase in self.phases)
            result = "is passed" if is_passed else "does not apply"
            return f"phase {self.only} {result}, {risk}, and the gate is not yet complete"
        return "no phase of the gate had a trial to run"


class _FormatHeader(Struct):
    format: int


def load(path: Path) -> GateRecord:
    """Reads a gate record from a file, and refuses one that is damaged or of a newer format."""
    text = read_text(path)
    try:
        refuse_newer(f"The gate's record {path.name}", msgspec.json.decode(text, type=_FormatHeader).format, FORMAT)
        return msgspec.json.decode(text, type=GateRecord)
    except (msgspec.DecodeError, RecursionError) as error:
        raise TripupError(f"{path.name} is not a record of the gate ({error}). `tripup gate` writes one.") from None
