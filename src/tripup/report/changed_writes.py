"""Describes the writes of a baseline that differ from the approved ones."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tripup.core import words
from tripup.core.terminal import Style
from tripup.core.text import clip, count, printable
from tripup.core.verdicts import Scenario
from tripup.core.writes import WriteChange
from tripup.report.markup import block

_MOST_SHOWN = 10
_WHAT = {"changed": "{} has other values", "added": "{} was added", "missing": "{} is missing"}
FIX = (
    "undo the change; or, if it is meant, run `tripup accept --baseline` after `tripup run`. --record approves nothing"
)


class ChangedBaseline(NamedTuple):
    """A baseline whose writes are not the approved ones."""

    name: str  # of its scenario, with its model under --models
    file: str  # that holds the approved writes
    changes: list[WriteChange]

    @property
    def title(self) -> str:
        """How many of its writes changed, in words."""
        return f"{count(len(self.changes), 'changed write')} in the baseline"

    def evidence(self) -> list[tuple[str, str]]:
        """Returns labelled lines that show each change and what to do, unescaped."""
        lines = [("in", self.name), *lines_of(self.changes), ("file", self.file), ("fix", FIX)]
        return [(label, text) for label, text in lines if text]


def lines_of(changes: list[WriteChange], was: str = "approved") -> list[tuple[str, str]]:
    """Returns labelled lines for the first few changes, and a count of the rest. `was` labels the earlier values."""
    lines = []
    for change in changes[:_MOST_SHOWN]:
        lines += [("what", summary_of(change)), (was, change.approved), ("now", change.now)]
    if len(changes) > _MOST_SHOWN:
        lines.append(("", f"and {len(changes) - _MOST_SHOWN:,} more, which --json lists"))
    return [(label, text) for label, text in lines if text]


def summary_of(change: WriteChange) -> str:
    """Returns what became of a write, without its values."""
    return _WHAT[change.kind].format(change.target)


def changed_baselines(scenarios: Iterable[Scenario]) -> list[ChangedBaseline]:
    """Returns those baselines of the scenarios whose writes have changed."""
    return [
        ChangedBaseline(", ".join(filter(None, (words.scenario_name(scenario), one.model))), one.file, one.changes)
        for scenario in scenarios
        for one in scenario.writes
        if one.changes
    ]


def console(baselines: Iterable[ChangedBaseline], style: Style) -> Iterator[str]:
    """Yields a block for each baseline."""
    for baseline in baselines:
        yield from ("", f"{style('UNAPPROVED', 'red')}  {style(baseline.title, 'bold')}")
        yield from (style.field(label, text) for label, text in baseline.evidence())


def markdown(baselines: list[ChangedBaseline]) -> Iterator[str]:
    """Yields the Markdown blocks for the first few baselines."""
    shown = baselines[:2]  # each may take 10,000 characters of a comment
    for baseline in shown:
        yield f"### UNAPPROVED {baseline.title}"
        yield block(text_of(baseline).splitlines())
    if len(baselines) > len(shown):
        yield f"The JSON and HTML reports hold {count(len(baselines) - len(shown), 'more baseline')} that changed."


def text_of(baseline: ChangedBaseline) -> str:
    """Returns a baseline's changes as plain text."""
    return "\n".join(f"{label:<10}{printable(clip(text, 500))}" for label, text in baseline.evidence())
