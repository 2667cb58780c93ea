"""What an exploration adds to a report: the smallest failures, and success against wording and fault rate."""

from collections.abc import Iterable, Iterator

from tripup.core import words
from tripup.core.exploration import Exploration, Minimal, ReliabilityCell
from tripup.core.terminal import Style
from tripup.core.text import clip, count
from tripup.core.verdicts import Scenario
from tripup.report import markup
from tripup.report.statistics import Rate, wilson

Table = tuple[list[str], list[list[str]]]
_MOST = 10  # minimal failures on the console
_BAR = 20


def explored(scenarios: list[Scenario]) -> list[tuple[str, Exploration]]:
    """Each with the name of its scenario, where there are several."""
    return [
        (words.scenario_name(one) if len(scenarios) > 1 else "", one.exploration)
        for one in scenarios
        if one.exploration
    ]


def percent(share: float) -> str:
    return f"{share * 100:.3g}%"


def shrinking(minimal: Minimal) -> str:
    if minimal.wording and minimal.wording.is_another_task:
        size, noun = len(minimal.wording.text), "character"
    else:
        size, noun = minimal.faults, "fault"
    parts = [
        (count(size, noun) if size else f"no {noun}")
        + (f", shrunk from {minimal.shrunk_from:,}" if minimal.shrunk_from > size else "")
    ]
    parts += [] if minimal.complete else ["the budget ran out before it was fully shrunk"]
    if not minimal.reruns:
        return "; ".join([*parts, "not confirmed"])
    steadiness = "confirmed" if minimal.confirmed == minimal.reruns else "FLAKY: failed"
    return "; ".join([*parts, f"{steadiness} in {minimal.confirmed} of {count(minimal.reruns, 'rerun')}"])


def spending(found: Exploration) -> str:
    parts = {
        f"{found.spent:,} of a budget of {count(found.budget, 'run')}": True,
        f"faults led to {count(found.paths, 'call')} off the baseline's path": found.paths,
        f"{count(found.equivalent, 'equivalent schedule')} not built on": found.equivalent,
    }
    return "; ".join(text for text, applies in parts.items() if applies)


def by_rate(found: Exploration) -> dict[float, ReliabilityCell]:
    """Every wording together."""
    totals: dict[float, ReliabilityCell] = {}
    for cell in found.cells:
        total = totals.setdefault(cell.rate, ReliabilityCell(wording="", rate=cell.rate))
        for name in ("calls", "faulted", "runs", "passed", "succeeded", "groups", "steady"):
            setattr(total, name, getattr(total, name) + getattr(cell, name))
    return dict(sorted(totals.items()))


def success(cell: ReliabilityCell) -> Rate:
    return wilson(cell.succeeded, cell.runs)


def safety(cell: ReliabilityCell) -> Rate:
    return wilson(cell.passed, cell.runs)


def curve(found: Exploration) -> Table:
    head = [f"fault rate ({found.profile})", "calls hit", "did the job", "passed"]
    rows = [
        [percent(rate), f"{cell.faulted:,}/{cell.calls:,}", str(success(cell)), str(safety(cell))]
        for rate, cell in by_rate(found).items()
    ]
    return head, rows


def grid(found: Exploration) -> Table:
    rows: dict[str, list[str]] = {}
    for cell in found.cells:
        rows.setdefault(cell.wording, [cell.wording]).append(f"{cell.steady}/{cell.groups}" if cell.groups else "-")
    return [f"pass^{found.k}", *(f"{percent(rate)} faults" for rate in by_rate(found))], list(rows.values())


def has_grid(found: Exploration) -> bool:
    return found.k > 1 or len({cell.wording for cell in found.cells}) > 1


def _fields(minimal: Minimal) -> Iterator[tuple[str, str]]:
    if minimal.wording:
        yield "input", words.wording_line(minimal.wording)
    yield "again", minimal.command


def _plotted(found: Exploration) -> Table:
    head, rows = curve(found)
    filled = [round(_BAR * cell.succeeded / max(1, cell.runs)) for cell in by_rate(found).values()]
    bars = ["#" * width + "." * (_BAR - width) for width in filled]
    return [*head[:3], "", *head[3:]], [[*row[:3], bar, *row[3:]] for row, bar in zip(rows, bars, strict=True)]


def console(scenarios: list[Scenario], style: Style) -> Iterator[str]:
    for name, found in explored(scenarios):
        yield from ("", style.field("explored", ": ".join(filter(None, (name, spending(found)))), indent=0))
        for minimal in found.minimal[:_MOST]:
            title = clip(f"{minimal.outcome} {minimal.check}".removesuffix(f" {minimal.outcome}"))
            yield style.field("minimal", f"{title}: {shrinking(minimal)}", indent=0)
            # Never wrapped or cut, so that the command can be pasted.
            yield from (f"  {style(label.ljust(10), 'dim')}{style(text)}" for label, text in _fields(minimal))
        if len(found.minimal) > _MOST:
            yield style.field("", f"and {len(found.minimal) - _MOST:,} more, which --json lists", indent=0)
        if found.profile:
            yield from ("", *style.table(*_plotted(found)))
        if has_grid(found):
            yield from ("", *style.table(*grid(found)))


def markdown(scenarios: list[Scenario]) -> Iterable[str]:
    for name, found in explored(scenarios)[:_MOST]:
        yield from (f"### Explored {markup.prose(name)}".strip(), f"{spending(found)}.")
        for minimal in found.minimal[:_MOST]:
            lines = [("minimal", f"{minimal.outcome} {minimal.check}: {shrinking(minimal)}"), *_fields(minimal)]
            yield markup.block(f"{label:<10}{text[:1000]}" for label, text in lines)
        tables = [curve(found)] if found.profile else []
        if has_grid(found):
            tables.append(grid(found))
        for head, rows in tables:
            yield markup.table(list(map(markup.prose, head)), [list(map(markup.prose, row)) for row in rows])
