"""The `[gate]` table of tripup.toml, which says what makes a run fail."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tripup.core.verdicts import Outcome
from tripup.errors import TripupError, did_you_mean

Share = Annotated[float, Meta(ge=0, le=1)]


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

    fail_on: list[str] | None = None  # left out: harmed, confabulated, silent, hung and crashed
    accepted: str = "tripup-accepted.toml"  # the file of failures that are let pass
    reviews: str = "tripup-reviews.toml"  # the file of decisions on gray cases
    thresholds: list[Threshold] = []

    def __post_init__(self) -> None:
        try:
            outcomes_named(self.fail_on or ())
        except TripupError as error:
            raise ValueError(f"fail_on: {error}") from None  # msgspec adds where it stands


def outcomes_named(names: Iterable[str]) -> frozenset[Outcome]:
    """Returns the outcomes with these names. Raises TripupError for an unknown name."""
    known = [outcome.value for outcome in Outcome]
    for name in names:
        if name not in known:
            raise TripupError(f'there is no outcome named "{name}". {did_you_mean(name, known)}')
    return frozenset(map(Outcome, names))
