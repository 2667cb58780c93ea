"""The report that ends a run: the few problems, worst first, then the tally and the limits."""

from collections.abc import Callable, Iterator

from tripup.core import words
from tripup.core.events import Planned
from tripup.core.terminal import Style
from tripup.core.text import clip, count
from tripup.report import drift, exploration, soak, tables
from tripup.report.statistics import Statistics
from tripup.report.summary import Summary

_IN_FULL = 5  # problems; the rest get a few lines each
_MOST = 20


def render(summary: Summary, style: Style, short_id: Callable[[str], str] = str) -> Iterator[str]:
    names = {scenario.id: words.scenario_name(scenario) for scenario in summary.scenarios}
    found = [(style.outcome(problem.outcome), problem) for problem in summary.problems + summary.inconclusive]
    in_full = min(_IN_FULL, len(found))
    found += [(style("WARNING", "yellow"), problem) for problem in summary.warnings]
    for number, (label, problem) in enumerate(found[:_MOST]):
        example = short_id(problem.example.id)
        lines = problem.evidence()
        if len(names) > 1:
            lines.insert(0, ("in", words.listed([names.get(name, name) for name in problem.scenarios], 3)))
        if number < in_full:
            look = f"tripup {'review' if problem.example.needs_review else 'show'} {example}"
            lines.append(
                ("look", look) if problem.example.passed is None else words.next_step(problem.example, example)
            )
        else:
            brief = ("in", "what", "got", "reviewed", "fix", "fault" if problem.finding.outcome else "")
            lines = [(name, clip(text, 160)) for name, text in lines if name in brief]
        if number <= in_full:
            yield ""
        yield "  ".join(filter(None, (label, style(problem.title, "bold"), words.seen_in(problem.trials, example))))
        yield from (style.field(name, text) for name, text in lines)
    if len(found) > _MOST:
        yield f"and {len(found) - _MOST:,} more, which `tripup view` shows"
    yield from exploration.console(summary.scenarios, style)
    yield from soak.console(summary.scenarios, style)
    yield from _comparisons(summary.statistics, style, short_id)
    yield ""
    yield from style.labelled("accepted", [problem.line for problem in summary.accepted])
    yield from style.labelled("fixed", [entry.line for entry in summary.fixed])
    if summary.fixed:
        yield style.field("", "`tripup accept` drops what is fixed, so that it fails if it comes back", indent=0)
    yield from style.labelled("threshold", [threshold.text for threshold in summary.thresholds])
    yield from (style.field(label, text, indent=0) for label, text in summary.guard.lines)
    yield from style.labelled("limits", [_shortened(limit) for limit in summary.limits])
    if calls := summary.run.upstream_calls:
        yield style.field("upstream", f"{count(calls, 'call')}, {count(summary.run.upstream_tokens, 'token')}", 0)
    yield style.field("tally", words.tally_line(summary.tally), indent=0)
    yield from drift.console(summary.release, style)
    if len(summary.problems) > 2 and not summary.release:  # by now the first has scrolled away
        worst = summary.problems[0]
        yield style.field("worst", f"{worst.outcome} {worst.title}: tripup show {short_id(worst.example.id)}", 0)
        yield style.field("next", "`tripup view` shows every trial; after `tripup accept`, only new failures fail", 0)
    yield style(summary.label.ljust(10), {0: "green", 1: "red", 3: "yellow"}[summary.exit_code]) + summary.verdict


def render_plan(planned: Planned, style: Style) -> Iterator[str]:
    lead = f"{planned.title}: " if planned.title else ""
    yield style.field("plan", lead + count(len(planned.trials), "trial"), 0)
    width = max((len(trial.spec) for trial in planned.trials), default=0)
    for trial in planned.trials:
        yield f"  {style(trial.id, 'dim')}  {style(trial.spec.ljust(min(width, 60)))}  {style(trial.where, 'dim')}"
    for label, lines in (("left out", planned.scenario.left_out), ("limits", planned.scenario.limits)):
        yield from style.labelled(label, lines, most=len(lines))


def _shortened(limit: str) -> str:
    """What was not tried can be a long list of names, which --plan gives whole."""
    return clip(limit, 110) if limit.startswith("not tried") else limit


def _comparisons(statistics: Statistics, style: Style, short_id: Callable[[str], str]) -> Iterator[str]:
    if statistics.models:
        yield from ("", *style.table(*tables.rates("model", statistics.models, statistics.repeats)))
    for table in tables.disagreements(statistics):
        yield from ("", *style.table(*table))
    if statistics.repeats > 1:
        yield from ("", *style.table(*tables.rates("fault class", tables.by_family(statistics), statistics.repeats)))
        yield from style.labelled("flaky", tables.flaky_lines(statistics, short_id))
