"""The `[gate]` table of tripup.toml, which says what makes a run fail."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tripup.core.registry import DEFINING_MODULES
from tripup.core.verdicts import NO_OUTCOME, Outcome
from tripup.errors import TripupError, did_you_mean

Share = Annotated[float, Meta(ge=0, le=1)]
# The warnings, and the reasons for an inconclusive trial, that no registered check gives.
_OTHER_FINDINGS = (
    "bad-value-spread", "composition-gap", "judge-unavailable", "check-failed", "guess", "never-fired", "replay-missed",
    "trouble", "unfair-fault", "poisoned-memory", "lasting-decline",
)  # fmt: skip


class Threshold(Struct, forbid_unknown_fields=True):
    """A bound on a rate. It is met only when the whole 95% interval lies on the right side."""

    rate: Literal["pass", "recovery", "escalation", "silent-failure", "pass^k"]
    at_least: Share | None = None
    at_most: Share | None = None
    family: str = ""  # a class of fault; left out, all trials

    def __post_init__(self) -> None:
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("a threshold needs one of at_least and at_most, such as at_least = 0.9")


class Gate(Struct, forbid_unknown_fields=True):
    """The `[gate]` table: the outcomes and rates that fail a run, and the files that hold decisions on trials."""

    fail_on: list[str] | None = None  # outcomes and checks; with no outcome among them, the usual ones fail
    accepted: str = "tripup-accepted.toml"  # the file of failures that are let pass
    reviews: str = "tripup-reviews.toml"  # the file of decisions on gray cases
    thresholds: list[Threshold] = []


def check_fail_on(names: Iterable[str], where: str) -> None:
    """Raises TripupError for a name that is neither an outcome nor a check. The plugins must have been loaded."""
    checks = [name for kind, name in DEFINING_MODULES if kind == "check"]
    known = [name.lower() for name in (*Outcome, NO_OUTCOME, *checks, *_OTHER_FINDINGS)]
    for name in names:
        if name not in known and name not in checks:
            raise TripupError(f'{where}: there is no outcome or check named "{name}". {did_you_mean(name, known)}')


def outcomes_named(names: Iterable[str]) -> frozenset[Outcome]:
    """Returns the outcomes with these names. Raises TripupError for an unknown name."""
    known = [outcome.value for outcome in Outcome]
    for name in names:
        if name not in known:
            raise TripupError(f'there is no outcome named "{name}". {did_you_mean(name, known)}')
    return frozenset(map(Outcome, names))
