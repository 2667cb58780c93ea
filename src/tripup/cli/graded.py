"""What `tripup grade` found, and how it is printed and written. The trials wait on disk, however many there are."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from tripup.core import words
from tripup.core.terminal import Style
from tripup.core.text import clip, count
from tripup.core.verdicts import Outcome, Report, Trial
from tripup.report import explanations, json_report
from tripup.report.problems import SEVERITY
from tripup.review.traces.spool import Spool
from tripup.review.traces.summary import MetFailure, TraceCause, TraceSummary
from tripup.review.traces.trace import UnreadablePart
from tripup.store.catalog.packing import encode

MOST_SHOWN = 20  # of trials or causes, of failures, and of bad lines; the JSON has them all
_MOST_FINDINGS = 3  # shown for each trial


@dataclass
class Graded:
    """The result of grading some traces or a stored run."""

    trials: Spool
    unread: Spool
    heading: Report = field(default_factory=lambda: Report(run=""))
    summary: TraceSummary | None = None  # None for a stored run
    tally: Counter[Outcome] = field(default_factory=Counter)
    passed: Counter[bool | None] = field(default_factory=Counter)
    unread_parts: int = 0
    other_traces: int = 0  # those that are not an agent's
    changes: list[str] = field(default_factory=list)  # how the outcomes of a stored run have changed

    def add(self, trial: Trial) -> None:
        """Keeps a trial."""
        self.trials.add(None, trial)
        self.tally[trial.outcome] += 1
        self.passed[trial.passed] += 1

    def add_unread(self, part: UnreadablePart) -> None:
        """Keeps a part of a file that could not be read."""
        self.unread.add(None, part)
        self.unread_parts += 1


def as_json(graded: Graded) -> Iterator[bytes]:
    """Yields the report's bytes."""
    extra = {}
    if graded.summary:
        causes = [cause for cause, _ in graded.summary.causes()]
        extra = {"causes": causes, "dependency_failures": graded.summary.failures(), "skipped": graded.other_traces}
    chunks = json_report.dump(graded.heading, graded.trials, **extra)
    yield from islice(chunks, 2)  # the brace and the format
    yield b' "unread": ['
    yield from (b"," * bool(number) + encode(part) for number, part in enumerate(graded.unread))
    yield b"],\n"
    yield from chunks


def lines(graded: Graded, style: Style, report_file: str | None) -> Iterator[str]:
    """Yields the console's output: what does not pass, worst first, and then the totals."""
    if graded.summary:
        yield from _cause_lines(graded.summary.causes(), style)
        yield from _failure_lines(graded.summary.failures(), graded.tally.total(), style)
    else:
        yield from _stored_lines(graded, style)
    yield from _total_lines(graded, style, report_file)


def _stored_lines(graded: Graded, style: Style) -> Iterator[str]:
    not_passed = [trial for trial in graded.trials if not trial.passed]
    not_passed.sort(key=lambda trial: SEVERITY[trial.outcome])
    for trial in not_passed[:MOST_SHOWN]:
        yield from _trial_lines(trial, style, "step {}")
        yield ""
    if len(not_passed) > MOST_SHOWN:
        yield f"and {len(not_passed) - MOST_SHOWN:,} more, which --json FILE lists\n"


def _cause_lines(causes: list[tuple[TraceCause, Trial]], style: Style) -> Iterator[str]:
    """Yields a block for each cause, which shows the first of its traces."""
    for cause, trial in causes[:MOST_SHOWN]:
        yield from _trial_lines(trial, style, "messages[{}]")
        if cause.traces > 1:
            after = f" after {cause.dependency} failed" if cause.dependency else ""
            ids = ", ".join(clip(name, 40) for name in cause.examples[1:])
            more = ", …" if cause.traces > len(cause.examples) else ""
            yield style.field("also", f"{count(cause.traces - 1, 'more trace')} with {cause.check}{after}: {ids}{more}")
        yield ""
    if len(causes) > MOST_SHOWN:
        yield f"and {count(len(causes) - MOST_SHOWN, 'more cause')}, which --json FILE lists\n"


def _trial_lines(trial: Trial, style: Style, place: str) -> Iterator[str]:
    """Yields the block for one trial. `place` is the format in which a step is named."""
    title = [style.outcome(trial.outcome), style(clip(trial.id), "bold"), style(trial.spec)]
    if trial.needs_review:
        title.append("needs review")
    yield "  ".join(filter(None, title))
    # A judge that is down is down for every trial, which the totals say once.
    findings = [finding for finding in trial.findings if finding.check != "judge-unavailable"]
    for finding in findings[:_MOST_FINDINGS]:
        where = "" if finding.step is None else f" at {place.format(finding.step)}"
        yield style.field("found", f"{finding.check}{where}: {finding.message}")
    if trial.root_cause is not None:
        yield style.field("began at", place.format(trial.root_cause))
    yield from (style.field(label, text) for label, text in explanations.brief(trial) if text)


def _failure_lines(failures: list[MetFailure], traces: int, style: Style) -> Iterator[str]:
    """Yields the table of the failures that dependencies had, and the faults with which to try the untried ones."""
    if not failures:
        return
    rows = [
        (
            met.dependency,
            f"{met.fault} ({met.status})" if met.status else met.fault,
            f"{met.calls:,}",
            f"{met.traces:,} ({met.traces / traces:.1%})",
            f"{met.not_passed:,}",
            "yes" if met.tried else "never",
        )
        for met in failures[:MOST_SHOWN]
    ]
    yield from style.table(("dependency", "failure", "calls", "traces", "not passed", "swept"), rows)
    if len(failures) > MOST_SHOWN:
        yield f"and {len(failures) - MOST_SHOWN:,} more, which --json FILE lists"
    yield ""
    untried = dict.fromkeys(f"--fault {shlex.quote(met.spec)}" for met in failures if not met.tried)
    yield from style.labelled("to try", list(untried))


def _total_lines(graded: Graded, style: Style, report_file: str | None) -> Iterator[str]:
    warnings: Counter[str] = Counter()
    readers: Counter[tuple[str, str]] = Counter()
    open_cases = 0
    for trial in graded.trials:
        warnings.update(finding.check for finding in trial.findings if not finding.outcome)
        readers[explanations.reader_of(trial)] += 1
        open_cases += trial.needs_review
    if warnings:
        yield style.field("warnings", ", ".join(f"{number:,} {name}" for name, number in warnings.items()), indent=0)
    review_lines = explanations.of_gray_cases(graded.trials)
    if report_file and open_cases:
        command = f"tripup review --report {shlex.quote(report_file)}"
        review_lines[-1] = f"{count(open_cases, 'gray case')} left: `{command}`"
    yield from style.labelled("review", review_lines)
    yield from style.labelled("read by", explanations.reader_lines(readers))
    if graded.changes:
        yield style.field("changed", words.listed(graded.changes), indent=0)
    tally = words.tally_line(graded.tally)
    if graded.summary:
        tally = tally.replace("trial", "trace", 1)
    if graded.unread_parts:
        tally += f"; {count(graded.unread_parts, 'line')} not read"
    if graded.other_traces:
        tally += f"; {graded.other_traces:,} skipped, with no call to a model or a tool"
    yield style.field("tally", tally, indent=0)


def unread_lines(graded: Graded) -> Iterator[str]:
    """Yields a line for each of the first parts that could not be read."""
    for part in islice(graded.unread, MOST_SHOWN):
        yield f"tripup: {part.file}, line {part.line}: {part.problem}"
    if graded.unread_parts > MOST_SHOWN:
        yield f"tripup: and {count(graded.unread_parts - MOST_SHOWN, 'more bad line')}"
