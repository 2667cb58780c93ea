"""What a run changed in files, git repositories and databases."""

import re
from typing import Literal

from msgspec import Struct

Kind = Literal["file", "commit", "rows"]
Action = Literal["created", "changed", "deleted"]
# The name of a file whose content is never stored.
PRIVATE_FILE = re.compile(r"(^|/)(\.env|\.netrc|\.npmrc|id_\w+$)|secret|credential|\.(pem|key)$", re.IGNORECASE)
# How much a report shows.
_MAX_CHANGES = 200
_MAX_LINES = 20  # of each side of a diff
_MAX_LINE_WIDTH = 300


class Change(Struct, omit_defaults=True):
    """The difference that a run made to one file, one branch or one table."""

    kind: Kind
    name: str  # "notes/todo.md", "main", "bank.db: accounts"
    action: Action
    removed: list[str] = []  # lines of a file, rows as JSON objects, or the subjects of commits
    added: list[str] = []
    digest: str = ""  # of what a file holds afterwards, or the tree that a branch ends on
    key: list[str] = []  # the columns of a table's primary key
    lost_end: bool = False  # the last line that the file had is gone
    emptied: bool = False  # the file is still there, and holds nothing
    clipped: bool = False  # more lines changed than are listed
    aside: bool = False  # it lies in a temporary or hidden place, so only damage to it counts
    varies: bool = False  # of the baseline's: its content differs from one run with no fault to the next
    renamed: bool = False  # of the baseline's: its name differs from one such run to the next
    varying: list[str] = []  # of the baseline's: the columns that differ from one such run to the next


class ChangeSummary(Struct):
    """A change as reports show it."""

    kind: Kind
    name: str
    action: Action
    diff: str = ""  # its first lines, each beginning with - or +


def diff_of(removed: list[str], added: list[str]) -> str:
    """Returns the first removed and added lines as a short diff, with a count of those left out."""
    lines = []
    for sign, side in (("-", removed), ("+", added)):
        lines += [f"{sign}{line[:_MAX_LINE_WIDTH]}" for line in side[:_MAX_LINES]]
        if len(side) > _MAX_LINES:
            lines.append(f"{sign}… and {len(side) - _MAX_LINES} more")
    return "\n".join(lines)


def summaries(changes: list[Change] | None) -> list[ChangeSummary]:
    """Returns the changes that a report shows. In temporary or hidden places, only deletions are shown."""
    reported = [change for change in changes or () if not change.aside or change.action == "deleted"]
    return [
        ChangeSummary(change.kind, change.name, change.action, diff_of(change.removed, change.added))
        for change in reported[:_MAX_CHANGES]
    ]


class Verification(Struct):
    """The result of the user's `--verify` command."""

    passed: bool
    output: str = ""


class SandboxMode(Struct, frozen=True):
    """How the runs' files and connections were isolated from the machine."""

    files: Literal["overlay", "portable"] = "portable"
    network: Literal["intercepted", "proxy-only"] = "proxy-only"
