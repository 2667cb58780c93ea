"""What a run changed in files, git repositories and databases."""

from typing import Literal

from msgspec import Struct

Kind = Literal["file", "commit", "rows"]
Action = Literal["created", "changed", "deleted"]
_MOST, _MOST_LINES, _WIDEST = 200, 20, 300  # changes, lines of each, and characters of those, in a report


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
    clipped: bool = False  # more lines changed than are listed
    aside: bool = False  # it lies in a temporary or hidden place, so only damage to it counts
    varies: bool = False  # of the baseline's: its content differs from one run with no fault to the next
    renamed: bool = False  # likewise its name
    varying: list[str] = []  # likewise these columns


class ChangeSummary(Struct):
    """A change as reports show it."""

    kind: Kind
    name: str
    action: Action
    diff: str = ""  # its first lines, each beginning with - or +


def diff_of(removed: list[str], added: list[str]) -> str:
    lines = []
    for sign, side in (("-", removed), ("+", added)):
        lines += [f"{sign}{line[:_WIDEST]}" for line in side[:_MOST_LINES]]
        lines += [f"{sign}… and {len(side) - _MOST_LINES} more"] if len(side) > _MOST_LINES else []
    return "\n".join(lines)


def summaries(changes: list[Change] | None) -> list[ChangeSummary]:
    shown = [change for change in changes or () if not change.aside or change.action == "deleted"]
    return [ChangeSummary(one.kind, one.name, one.action, diff_of(one.removed, one.added)) for one in shown[:_MOST]]


class Verification(Struct):
    """The result of the user's `--verify` command."""

    passed: bool
    output: str = ""


class SandboxMode(Struct, frozen=True):
    """How the runs were kept apart from the machine."""

    files: Literal["overlay", "portable"] = "portable"
    network: Literal["intercepted", "proxy-only"] = "proxy-only"
