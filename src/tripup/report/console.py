"""Renders the console report that ends a run: the few problems, worst first, then the tally and the limits."""

from collections.abc import Callable, Iterator

from tripup.core import words
from tripup.core.events import Planned
from tripup.core.terminal import Style
from tripup.core.text import clip, count
from tripup.report import changed_writes, drift, exploration, incidents, soak, tables
from tripup.report.problems import FailureGroup
from tripup.report.statistics import Statistics
from tripup.report.summary import Summary

_IN_FULL = 5  # problems; the rest get a few lines each
_MOST_PROBLEMS = 20
_LONGEST_PROVEN_FIX = 8  # lines; a longer one would push the other problems off the screen
_DIFF_MARGIN = " " * 12
_DIFF_COLOURS = {"+": "green", "-": "dim"}
_COLOUR_BY_EXIT_CODE = {0: "green", 1: "red", 3: "yellow"}


def render(summary: Summary, style: Style, short_id: Callable[[str], str] = str) -> Iterator[str]:
    """Yields the lines of a run's report. `short_id` abbreviates a trial's id."""
    yield from _problems(summary, style, short_id)
    yield from changed_writes.console(summary.changed_baselines, style)
    yield from exploration.console(summary.scenarios, style)
    yield from soak.console(summary.scenarios, style)
    for trial, history in summary.incidents:
        yield from incidents.console(trial, history, style)
    yield from _comparisons(summary.statistics, style, short_id)
    yield ""
    yield from _totals(summary, style)
    yield from drift.console(summary.gate_record, style)
    if len(summary.problems) > 2 and not summary.gate_record:  # by this point the first has scrolled away
        worst = summary.problems[0]
        yield style.field("worst", f"{worst.outcome} {worst.title}: tripup show {short_id(worst.example.id)}", 0)
        yield style.field("next", "`tripup view` shows every trial; after `tripup accept`, only new failures fail", 0)
    yield style(summary.label.ljust(10), _COLOUR_BY_EXIT_CODE[summary.exit_code]) + summary.verdict


def render_plan(planned: Planned, style: Style) -> Iterator[str]:
    """Yields the lines that list the trials of a plan, and what it leaves out."""
    lead = f"{planned.title}: " if planned.title else ""
    yield style.field("plan", lead + count(len(planned.trials), "trial"), 0)
    width = max((len(trial.spec) for trial in planned.trials), default=0)
    for trial in planned.trials:
        yield f"  {style(trial.id, 'dim')}  {style(trial.spec.ljust(min(width, 60)))}  {style(trial.where, 'dim')}"
    if planned.estimate:
        yield style.field("estimate", planned.estimate.line, 0)
    for label, lines in (("left out", planned.scenario.left_out), ("limits", planned.scenario.limits)):
        yield from style.labelled(label, lines, most=len(lines))


def _problems(summary: Summary, style: Style, short_id: Callable[[str], str]) -> Iterator[str]:
    """Yields a block for each failure, inconclusive group and warning. Only the first few are in full."""
    names = {scenario.id: words.scenario_name(scenario) for scenario in summary.scenarios}
    labelled = [(style.outcome(problem.outcome), problem) for problem in summary.problems + summary.inconclusive]
    in_full = min(_IN_FULL, len(labelled))
    labelled += [(style("WARNING", "yellow"), problem) for problem in summary.warnings]
    for number, (label, problem) in enumerate(labelled[:_MOST_PROBLEMS]):
        example_id = short_id(problem.example.id)
        lines = problem.evidence()
        if len(names) > 1:
            lines.insert(0, ("in", words.listed([names.get(name, name) for name in problem.scenarios], 3)))
        if number >= in_full:
            lines = _abridged(problem, lines)
        if number <= in_full:
            yield ""
        heading = (label, style(problem.title, "bold"), words.seen_in(problem.trials, example_id))
        yield "  ".join(filter(None, heading))
        yield from (style.field(name, text) for name, text in lines)
        if number < in_full:
            yield from _proven_fix(problem, style)
            yield style.field(*_next_step(problem, example_id))
    if len(labelled) > _MOST_PROBLEMS:
        yield f"and {len(labelled) - _MOST_PROBLEMS:,} more, which `tripup view` shows"


def _proven_fix(problem: FailureGroup, style: Style) -> Iterator[str]:
    proven = problem.proven_fix
    if proven is None:
        return
    if len(proven.diff) > _LONGEST_PROVEN_FIX:
        yield style.field("proven", f"{proven.title}; `tripup view` shows its {len(proven.diff)} lines")
        return
    yield style.field("proven", f"{proven.title}:")
    yield from (_DIFF_MARGIN + style(line, _DIFF_COLOURS[line[0]]) for line in proven.diff)


def _next_step(problem: FailureGroup, example_id: str) -> tuple[str, str]:
    if problem.example.passed is not None:
        return words.next_step(problem.example, example_id)
    if problem.example.needs_review:
        return "look", f"tripup review {example_id}"
    return "look", f"tripup show {example_id}"


def _abridged(problem: FailureGroup, lines: list[tuple[str, str]]) -> list[tuple[str, str]]:
    kept = {"in", "at", "what", "got", "reviewed", "fix", "clears"}
    if problem.finding.outcome:
        kept |= {"fault", "expected"}
    else:
        kept.add("")  # a warning keeps its lines that have no label
    return [(name, text if name == "fix" else clip(text, 160)) for name, text in lines if name in kept]


def _totals(summary: Summary, style: Style) -> Iterator[str]:
    """Yields the lines about the run as a whole, from the accepted failures to the tally."""
    yield from style.labelled("accepted", [problem.line for problem in summary.accepted])
    yield from style.labelled("fixed", [entry.line for entry in summary.fixed])
    if summary.fixed:
        yield style.field("", "`tripup accept` drops what is fixed, so that it fails if it comes back", indent=0)
    yield from style.labelled("threshold", [threshold.text for threshold in summary.thresholds])
    yield from (style.field(label, text, indent=0) for label, text in summary.guard.lines)
    yield from style.labelled("limits", _shortened_limits(summary))
    run = summary.run
    if run.upstream_calls:
        yield style.field("upstream", f"{count(run.upstream_calls, 'call')}, {count(run.upstream_tokens, 'token')}", 0)
    yield style.field("tally", words.tally_line(summary.tally), indent=0)


def _shortened_limits(summary: Summary) -> list[str]:
    """Returns the run's limits, with the long lists of what was not tried cut short. `--plan` gives them whole."""
    not_tried = set(words.not_tried_lines(summary.scenarios))
    return [clip(limit, 110) if limit in not_tried else limit for limit in summary.limits]


def _comparisons(statistics: Statistics, style: Style, short_id: Callable[[str], str]) -> Iterator[str]:
    """Yields the tables that compare models and, where cases were repeated, classes of fault."""
    if statistics.models:
        yield from ("", *style.table(*tables.rates("model", statistics.models, statistics.repeats)))
    for table in tables.disagreements(statistics):
        yield from ("", *style.table(*table))
    if statistics.repeats > 1:
        yield from ("", *style.table(*tables.rates("fault class", tables.by_family(statistics), statistics.repeats)))
        yield from style.labelled("flaky", tables.flaky_lines(statistics, short_id))
