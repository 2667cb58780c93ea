"""Records of places in an agent's code, and of the change there that would mend a finding."""

from enum import StrEnum
from pathlib import Path

from msgspec import Struct


class Location(Struct, frozen=True, order=True):
    """A line of the user's code."""

    file: str  # relative to the project's folder, or to that of a script outside the project's repository
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Frame(Struct, frozen=True, omit_defaults=True):
    """One frame of a stack: in the user's code or, if it has a package, in a library."""

    file: str  # a library's begins with its package
    line: int
    function: str = ""  # empty at the top level of a file
    package: str = ""

    @property
    def location(self) -> Location:
        """Its file and line."""
        return Location(self.file, self.line)

    def __str__(self) -> str:
        if self.function:
            return f"{self.location}, in {self.function}"
        return str(self.location)


Stack = tuple[Frame, ...]  # innermost first; it goes on into whatever started the task or the thread


class RemedyKind(StrEnum):
    """The changes that mend the findings of more than one check or fault."""

    IDEMPOTENCY_KEY = "idempotency-key"
    CHECK_REPLY = "check-reply"
    CHECK_RESULT = "check-result"
    REPORT_ERRORS = "report-errors"
    TIMEOUT = "timeout"
    CAP_TRIES = "cap-tries"
    CATCH_ERRORS = "catch-errors"
    CATCH_TOOL_ERRORS = "catch-tool-errors"


class Remedy(Struct, frozen=True, kw_only=True):
    """The change that would mend a finding. One change mends all findings that have the same `kind` and `scope`."""

    kind: str  # a `RemedyKind`, or else the name of the check
    scope: str  # what it applies to, such as a line or a function
    frame: Frame  # where it belongs
    helper: Frame | None = None  # a line that several tools share, at which one change serves them all
    within: Frame | None = None  # the line that runs the model, if a tool's call is made inside it
    library: Frame | None = None  # where a library is the cause
    packages: tuple[str, ...] = ()  # the libraries on the stack, outermost first
    dialect: str = ""  # of the model's call, if the change is to one


def own_frames(stack: Stack) -> list[Frame]:
    """Returns the frames that are in the user's code."""
    return [frame for frame in stack if not frame.package]


def repository_root(folder: Path) -> Path:
    """Returns the top of the git repository that holds a folder, or the folder itself if none does."""
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), folder)
