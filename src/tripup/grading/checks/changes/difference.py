"""Describes how one of a trial's changes differs from the baseline's."""

from dataclasses import dataclass
from enum import Enum, auto


class DifferenceKind(Enum):
    """The ways in which a change can differ from the baseline's, worst first."""

    DAMAGED = auto()  # cut, made twice, or deleted where the baseline kept it
    LACKING = auto()  # some or all of the baseline's change is missing
    OTHER = auto()  # it may be another valid way to do the job


@dataclass(frozen=True)
class Difference:
    """A file, branch or table that a trial left in another state than the baseline did."""

    kind: DifferenceKind
    name: str
    message: str
    expected: list[str]  # what only the baseline's end state has
    got: list[str]  # what only the trial's has
