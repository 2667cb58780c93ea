"""The record, which is what every kind of file is read as."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class FileRecord:
    """One JSON value or one row of a table."""

    line: int
    value: Any
    owner: str = ""  # the id of the object whose list it is in, which may be its trace's
    is_wrapper: bool = False  # it is what is left of an object whose lists were given as records of their own


@dataclass(frozen=True)
class DamagedRecord:
    """Text that cannot be decoded."""

    line: int
    problem: str
    text: str = ""
    is_at_end: bool = False  # of a file that breaks off inside a list
