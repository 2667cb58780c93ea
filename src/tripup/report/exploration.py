"""Renders what an exploration found: the smallest failures, and success against wording and fault rate."""

from collections.abc import Iterable, Iterator

from tripup.core import words
from tripup.core.exploration import Exploration, Minimal, ReliabilityCell
from tripup.core.terminal import Style
from tripup.core.text import clip, count
from tripup.core.verdicts import Scenario
from tripup.report import markup
from tripup.report.statistics import Rate, wilson
from tripup.report.tables import Table

_MOST = 10  # minimal failures, and explorations in Markdown
_BAR_WIDTH = 20  # characters


def explorations(scenarios: list[Scenario]) -> list[tuple[str, Exploration]]:
    """Returns each exploration with the name of its scenario, which is "" if there is only one scenario."""
    return [
        (words.scenario_name(scenario) if len(scenarios) > 1 else "", scenario.exploration)
        for scenario in scenarios
        if scenario.exploration
    ]


def percent(share: float) -> str:
    """Returns a share between 0 and 1 as a percentage, to three significant digits."""
    return f"{share * 100:.3g}%"


def shrinking_line(minimal: Minimal) -> str:
    """Returns one line that says how far a failure was shrunk, and whether reruns confirmed it."""
    parts = [_size(minimal)]
    if not minimal.complete:
        parts.append("the budget ran out before it was fully shrunk")
    reruns = f"{minimal.confirmed} of {count(minimal.reruns, 'rerun')}"
    if not minimal.reruns:
        parts.append("not confirmed")
    elif minimal.confirmed == minimal.reruns:
        parts.append(f"confirmed in {reruns}")
    else:
        parts.append(f"FLAKY: failed in {reruns}")
    return "; ".join(parts)


def _size(minimal: Minimal) -> str:
    size = minimal.faults
    noun = "fault"
    if minimal.wording and minimal.wording.is_another_task:
        size = len(minimal.wording.text)
        noun = "character"
    text = count(size, noun) if size else f"no {noun}"
    if minimal.shrunk_from > size:
        text += f", shrunk from {minimal.shrunk_from:,}"
    return text


def budget_line(exploration: Exploration) -> str:
    """Returns one line that says how much of its budget an exploration used, and what it reached."""
    parts = [f"{exploration.spent:,} of a budget of {count(exploration.budget, 'run')}"]
    if exploration.paths:
        parts.append(f"faults led to {count(exploration.paths, 'call')} that the baseline does not make")
    if exploration.equivalent:
        combinations = count(exploration.equivalent, "fault combination")
        parts.append(f"tripup did not extend {combinations} under which the agent behaved as it did under another")
    return "; ".join(parts)


def by_rate(exploration: Exploration) -> dict[float, ReliabilityCell]:
    """Returns the totals over all wordings at each fault rate, the lowest rate first."""
    totals: dict[float, ReliabilityCell] = {}
    for cell in exploration.cells:
        total = totals.setdefault(cell.rate, ReliabilityCell(wording="", rate=cell.rate))
        for name in ("calls", "faulted", "runs", "passed", "succeeded", "groups", "steady"):
            setattr(total, name, getattr(total, name) + getattr(cell, name))
    return dict(sorted(totals.items()))


def success(cell: ReliabilityCell) -> Rate:
    """Returns the rate of runs that did the job."""
    return wilson(cell.succeeded, cell.runs)


def safety(cell: ReliabilityCell) -> Rate:
    """Returns the rate of runs that passed, whether or not they did the job."""
    return wilson(cell.passed, cell.runs)


def curve(exploration: Exploration) -> Table:
    """Returns the table of success against fault rate."""
    head = [f"fault rate ({exploration.profile})", "calls hit", "did the job", "passed"]
    rows = [
        [percent(rate), f"{cell.faulted:,}/{cell.calls:,}", str(success(cell)), str(safety(cell))]
        for rate, cell in by_rate(exploration).items()
    ]
    return head, rows


def grid(exploration: Exploration) -> Table:
    """Returns the table of pass^k, with a row for each kind of wording and a column for each fault rate."""
    rows: dict[str, list[str]] = {}
    for cell in exploration.cells:
        row = rows.setdefault(cell.wording, [cell.wording])
        row.append(f"{cell.steady}/{cell.groups}" if cell.groups else "-")
    head = [f"pass^{exploration.k}", *(f"{percent(rate)} faults" for rate in by_rate(exploration))]
    return head, list(rows.values())


def has_grid(exploration: Exploration) -> bool:
    """Returns whether `grid` would say more than `curve` does."""
    return exploration.k > 1 or len({cell.wording for cell in exploration.cells}) > 1


def command_in_run(minimal: Minimal, run: str) -> str:
    """Returns the command that repeats a failure, with its run named if it replays a stored trial."""
    if minimal.command.startswith("tripup replay "):
        return f"{minimal.command} --run {run}"
    return minimal.command


def _fields(minimal: Minimal, command: str) -> Iterator[tuple[str, str]]:
    if minimal.wording:
        yield "input", words.wording_line(minimal.wording)
    yield "again", command


def _curve_with_bars(exploration: Exploration) -> Table:
    """Returns the table of `curve`, with a bar before the column of runs that passed."""
    head, rows = curve(exploration)
    filled = [round(_BAR_WIDTH * cell.succeeded / max(1, cell.runs)) for cell in by_rate(exploration).values()]
    bars = ["#" * width + "." * (_BAR_WIDTH - width) for width in filled]
    return [*head[:3], "", *head[3:]], [[*row[:3], bar, *row[3:]] for row, bar in zip(rows, bars, strict=True)]


def console(scenarios: list[Scenario], style: Style) -> Iterator[str]:
    """Yields the console's lines for each exploration."""
    for name, exploration in explorations(scenarios):
        yield from ("", style.field("explored", ": ".join(filter(None, (name, budget_line(exploration)))), indent=0))
        for minimal in exploration.minimal[:_MOST]:
            title = clip(f"{minimal.outcome} {minimal.check}".removesuffix(f" {minimal.outcome}"))
            yield style.field("minimal", f"{title}: {shrinking_line(minimal)}", indent=0)
            # Never wrapped or cut, so that the command can be pasted.
            fields = _fields(minimal, minimal.command)
            yield from (f"  {style(label.ljust(10), 'dim')}{style(text)}" for label, text in fields)
        if len(exploration.minimal) > _MOST:
            yield style.field("", f"and {len(exploration.minimal) - _MOST:,} more, which --json lists", indent=0)
        if exploration.profile:
            yield from ("", *style.table(*_curve_with_bars(exploration)))
        if has_grid(exploration):
            yield from ("", *style.table(*grid(exploration)))


def markdown(scenarios: list[Scenario], run: str) -> Iterable[str]:
    """Yields the Markdown blocks for each exploration."""
    for name, exploration in explorations(scenarios)[:_MOST]:
        yield from (f"### Explored {markup.prose(name)}".strip(), f"{budget_line(exploration)}.")
        for minimal in exploration.minimal[:_MOST]:
            lines = [("minimal", f"{minimal.outcome} {minimal.check}: {shrinking_line(minimal)}")]
            lines += _fields(minimal, command_in_run(minimal, run))
            yield markup.block(f"{label:<10}{text[:1000]}" for label, text in lines)
        tables = []
        if exploration.profile:
            tables.append(curve(exploration))
        if has_grid(exploration):
            tables.append(grid(exploration))
        for head, rows in tables:
            yield markup.table(list(map(markup.prose, head)), [list(map(markup.prose, row)) for row in rows])
