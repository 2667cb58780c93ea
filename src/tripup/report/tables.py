"""The tables of figures, as a head and rows of plain text, for every kind of report."""

from collections.abc import Callable, Iterator

from tripup.report.statistics import Figures, Statistics

Table = tuple[list[str], list[list[str]]]
READING = (
    "Each rate is a count with its 95% Wilson interval; inconclusive trials count towards none. Times are means on "
    "the agent's clock, and the extras are means beyond the baseline."
)


def rate_names(repeats: int) -> list[str]:
    return ["pass", "recovery", "escalation", "silent-failure", *(["pass^k"] if repeats > 1 else [])]


def rates(title: str, rows: dict[str, Figures], repeats: int) -> Table:
    names = rate_names(repeats)
    head = [title, *(name.replace("^k", f"^{repeats}") for name in names)]
    return head, [[name, *(str(figures.rates[rate]) for rate in names)] for name, figures in rows.items()]


def costs(title: str, rows: dict[str, Figures]) -> Table:
    def shown(value: float | None, form: str) -> str:
        return "-" if value is None else form.format(value)

    return [title, "time to detect", "time to recover", "extra calls", "extra tokens"], [
        [
            name,
            shown(figures.detected_after, "{:,.1f} s"),
            shown(figures.recovered_after, "{:,.1f} s"),
            shown(figures.extra_calls, "{:+,.1f}"),
            shown(figures.extra_tokens, "{:+,.0f}"),
        ]
        for name, figures in rows.items()
    ]


def by_family(statistics: Statistics) -> dict[str, Figures]:
    return statistics.families | {"all": statistics.overall}


def every_table(statistics: Statistics) -> Iterator[Table]:
    for title, rows in (("model", statistics.models), ("fault class", by_family(statistics))):
        if rows:
            yield rates(title, rows, statistics.repeats)
            yield costs(title, rows)
    yield from disagreements(statistics)


def disagreements(statistics: Statistics, most: int = 30) -> Iterator[Table]:
    """One table, if the models differ on any case."""
    cases, models = statistics.disagreements, list(statistics.models)
    rows = [[case.spec, *(case.outcomes.get(model, "-") for model in models)] for case in cases[:most]]
    rows += [[f"and {len(cases) - most:,} more", *[""] * len(models)]] if len(cases) > most else []
    if rows:
        yield ["where the models differ", *models], rows


def flaky_lines(statistics: Statistics, short_id: Callable[[str], str] = str) -> list[str]:
    return [
        f"{' '.join(filter(None, (short_id(case.id), case.spec, case.model)))}: "
        + ", ".join(f"{number} {outcome}" for outcome, number in case.outcomes.items())
        for case in statistics.flaky
    ]
