"""Builds the tables of figures, as a head and rows of plain text, for every kind of report."""

from collections.abc import Callable, Iterator

from tripup.report.statistics import Figures, Statistics

Table = tuple[list[str], list[list[str]]]
_NO_FIGURE = "-"
READING = (
    "Each rate is a count with its 95% Wilson interval; inconclusive trials count towards none. Times are means on "
    "the agent's clock, and the extras are means beyond the baseline."
)


def rate_names(repeats: int) -> list[str]:
    """Returns the keys of the rates to show. pass^k is among them only if cases were repeated."""
    names = ["pass", "recovery", "escalation", "silent-failure"]
    if repeats > 1:
        names.append("pass^k")
    return names


def rates(title: str, rows: dict[str, Figures], repeats: int) -> Table:
    """Returns a table of rates, with a row for each of the named figures. `title` heads the first column."""
    names = rate_names(repeats)
    head = [title, *(name.replace("^k", f"^{repeats}") for name in names)]
    body = []
    for name, figures in rows.items():
        body.append([name, *(str(figures.rates[rate]) for rate in names)])
    return head, body


def costs(title: str, rows: dict[str, Figures]) -> Table:
    """Returns a table of mean times and extra calls and tokens, with a row for each of the named figures."""
    head = [title, "time to detect", "time to recover", "extra calls", "extra tokens"]
    body = [
        [
            name,
            _cell(figures.detected_after, "{:,.1f} s"),
            _cell(figures.recovered_after, "{:,.1f} s"),
            _cell(figures.extra_calls, "{:+,.1f}"),
            _cell(figures.extra_tokens, "{:+,.0f}"),
        ]
        for name, figures in rows.items()
    ]
    return head, body


def without_empty_columns(table: Table) -> Table:
    """Returns a table without the columns in which no row has a figure."""
    head, body = table
    kept = [index for index in range(len(head)) if any(row[index] != _NO_FIGURE for row in body)]
    return [head[index] for index in kept], [[row[index] for index in kept] for row in body]


def _cell(value: float | None, form: str) -> str:
    return _NO_FIGURE if value is None else form.format(value)


def by_family(statistics: Statistics) -> dict[str, Figures]:
    """Returns the figures of each class of fault, and then the overall ones as "all"."""
    return statistics.families | {"all": statistics.overall}


def every_table(statistics: Statistics) -> Iterator[Table]:
    """Yields the rates and the costs by model and by class of fault, and the cases on which models differ."""
    for title, rows in (("model", statistics.models), ("fault class", by_family(statistics))):
        if rows:
            yield rates(title, rows, statistics.repeats)
            yield costs(title, rows)
    yield from disagreements(statistics)


def disagreements(statistics: Statistics, most: int = 30) -> Iterator[Table]:
    """Yields one table of the cases on which the models differ, or nothing if there are none."""
    cases = statistics.disagreements
    models = list(statistics.models)
    rows = [[case.spec, *(case.outcomes.get(model, "-") for model in models)] for case in cases[:most]]
    if len(cases) > most:
        rows.append([f"and {len(cases) - most:,} more", *[""] * len(models)])
    if rows:
        yield ["where the models differ", *models], rows


def flaky_lines(statistics: Statistics, short_id: Callable[[str], str] = str) -> list[str]:
    """Returns a line for each flaky case, with how often it had each outcome."""
    lines = []
    for case in statistics.flaky:
        name = " ".join(filter(None, (short_id(case.id), case.spec, case.model)))
        outcomes = ", ".join(f"{number} {outcome}" for outcome, number in case.outcomes.items())
        lines.append(f"{name}: {outcomes}")
    return lines
