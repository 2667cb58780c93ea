"""How one of a trial's changes stands to the baseline's."""

from dataclasses import dataclass
from enum import Enum, auto


class Standing(Enum):
    DAMAGED = auto()  # cut, made twice, or deleted where the baseline kept it
    LACKING = auto()  # some or all of the baseline's change is missing
    OTHER = auto()  # it may be another valid way to do the job


@dataclass(frozen=True)
class Difference:
    standing: Standing
    name: str
    message: str
    expected: list[str]  # what only the baseline's end state has
    got: list[str]  # what only the trial's has
