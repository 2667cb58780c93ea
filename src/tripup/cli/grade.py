"""`tripup grade FILE...` grades traces from elsewhere, or grades a stored run again."""

import argparse
import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tripup.cli.judging import Work, add_judge_options, grade_all
from tripup.config.load import load_config
from tripup.core import words
from tripup.core.registry import load_all
from tripup.core.terminal import Style, say
from tripup.core.text import clip, count, printable
from tripup.core.verdicts import Outcome, Report, Trial
from tripup.errors import TripupError
from tripup.grading.checks.base import Rules
from tripup.report import explanations, files, json_report
from tripup.review import decisions
from tripup.review.grader import Grader
from tripup.review.traces.files import read_text, read_traces, run_reported_in
from tripup.review.traces.grading import as_trace, submission_of
from tripup.review.traces.kinds import ToolKinds
from tripup.review.traces.stored import find_run, grader_of, submissions, updated
from tripup.review.traces.trace import SHAPE, Trace, UnreadablePart
from tripup.store.catalog.store import Catalog

_MOST_SHOWN = 20  # of the trials that do not pass, and of bad lines; the JSON has them all
_MOST_FINDINGS = 3  # shown for each trial


@dataclass
class Graded:
    """The result of grading some traces or a stored run."""

    report: Report
    unread: list[UnreadablePart] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)  # how the outcomes of a stored run have changed


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup grade`."""
    what = "traces or spans as JSON or JSON Lines, or the report of a stored run; - is standard input"
    parser.add_argument("files", metavar="FILE", nargs="*", help=what)
    parser.add_argument("--run", metavar="RUN", help="a stored run: its id, its build's label, or last")
    parser.add_argument("--json", metavar="FILE", help="write the report as JSON; - is standard output")
    add_judge_options(parser)
    tools = parser.add_argument_group("tools whose names mislead (repeat each as needed; * is a wildcard)")
    tools.add_argument("--read", metavar="TOOL", action="append", default=[], help="it changes nothing")
    tools.add_argument("--write", metavar="TOOL", action="append", default=[], help="it changes something")
    tools.add_argument("--escalation", metavar="TOOL", action="append", default=[], help="it hands over to a person")


def execute(args: argparse.Namespace) -> int:
    """Carries out `tripup grade`, and returns its exit code."""
    _check_arguments(args)
    graded = _grade(args)
    _print_unread(graded.unread)
    trials = graded.report.trials
    if not trials:
        raise TripupError(f"no trace was found in {', '.join(args.files) or 'that run'}. {SHAPE}")
    if args.json:
        files.write(args.json, json_report.dump(graded.report, trials, unread=graded.unread))
    if args.json == files.STDOUT:
        say(sys.stderr, _lines(graded, Style.of(sys.stderr), report_file=None))
    else:
        say(sys.stdout, _lines(graded, Style.of(sys.stdout), args.json))
    return _exit_code(graded)


def _check_arguments(args: argparse.Namespace) -> None:
    if bool(args.files) == bool(args.run):
        raise TripupError("give either files of traces, as in `tripup grade traces.jsonl`, or `--run last`.")
    if args.json:
        if any(Path(name).resolve() == Path(args.json).resolve() for name in args.files if name != "-"):
            raise TripupError(f"--json {args.json} would overwrite a file that is being graded. Name another.")
        files.check_writable(args.json, "--json")


def _grade(args: argparse.Namespace) -> Graded:
    """Grades the stored run that `--run` or a report names, or else the traces in the files."""
    if args.run:
        return _grade_stored_run(args.run, args)
    texts = {name: read_text(name) for name in args.files}
    runs = {name: run_reported_in(name, text) for name, text in texts.items()}
    for name, run in runs.items():
        if not run:
            continue
        if len(texts) > 1:
            raise TripupError(f"{name} is the report of a stored run. Grade it by itself.")
        return _grade_stored_run(run, args)
    return _grade_traces(texts, args)


def _grade_traces(texts: dict[str, str], args: argparse.Namespace) -> Graded:
    """Grades the traces in these files. `texts` has the content of each, by its name."""
    config = load_config(Path.cwd())
    load_all(map(Path, config.plugins))
    kinds = ToolKinds((*args.read, *config.reads), (*args.write, *config.writes))
    escalation = [name if ":" in name else f"tool:{name}" for name in (*args.escalation, *config.escalation.tools)]
    rules = Rules(tuple(escalation), sections=config.sections)
    items: list[Trace | UnreadablePart] = []
    for name, text in texts.items():
        items += read_traces(name, text)

    def work() -> Iterator[Work]:
        for index, trace in enumerate(item for item in items if isinstance(item, Trace)):
            submission = submission_of(trace, kinds, rules)
            yield submission, partial(as_trace, submission=submission, index=index)

    trials = grade_all(args, config, Grader.of(Path.cwd(), config), work())
    return Graded(Report(run="", trials=trials), unread=[item for item in items if isinstance(item, UnreadablePart)])


def _grade_stored_run(name: str, args: argparse.Namespace) -> Graded:
    """Grades a stored run again. It keeps the readings that the run had, unless `--judge` says otherwise."""
    root = Path.cwd()
    config = load_config(root)
    with Catalog.open(root, create=False) as catalog:
        run = find_run(catalog, name)
        before = []

        def work() -> Iterator[Work]:
            for trial, submission in submissions(catalog, run, root):
                before.append(trial)
                if args.judge:
                    submission.evidence.trial.reading = None
                yield submission, partial(updated, trial)

        trials = grade_all(args, config, grader_of(run, decisions.load(root / config.gate.reviews)), work())
        scenarios = catalog.scenarios(run.id)
    pairs = list(zip(before, trials, strict=True))
    report = Report(run=run.id, seed=run.seed, started=run.started, build=run.build, scenarios=scenarios)
    report.trials = trials
    if scenarios:
        report.baseline = scenarios[0].baseline
    changes = [f"{now.id} was {was.outcome}, now {now.outcome}" for was, now in pairs if was.outcome is not now.outcome]
    return Graded(report, changes=changes or ["no outcome"])


def _print_unread(unread: list[UnreadablePart]) -> None:
    for part in unread[:_MOST_SHOWN]:
        print(printable(f"tripup: {part.file}, line {part.line}: {part.problem}"), file=sys.stderr)
    if len(unread) > _MOST_SHOWN:
        print(f"tripup: and {count(len(unread) - _MOST_SHOWN, 'more bad line')}", file=sys.stderr)


def _exit_code(graded: Graded) -> int:
    """Returns 2 if a line could not be read, else 1 if a trial failed, else 3 if one is inconclusive, else 0."""
    if graded.unread:
        return 2
    if graded.report.failures:
        return 1
    if not graded.report.passed:
        return 3
    return 0


def _lines(graded: Graded, style: Style, report_file: str | None) -> Iterator[str]:
    """Yields the console's output: the trials that do not pass, worst first, and then the totals."""
    order = list(Outcome)
    not_passed = [trial for trial in graded.report.trials if not trial.passed]
    not_passed.sort(key=lambda trial: order.index(trial.outcome))
    place = "step {}" if graded.report.run else "messages[{}]"
    for trial in not_passed[:_MOST_SHOWN]:
        yield from _trial_lines(trial, style, place)
    if len(not_passed) > _MOST_SHOWN:
        yield f"and {len(not_passed) - _MOST_SHOWN:,} more, which --json FILE lists\n"
    yield from _total_lines(graded, style, report_file)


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
    yield ""


def _total_lines(graded: Graded, style: Style, report_file: str | None) -> Iterator[str]:
    trials = graded.report.trials
    warnings: Counter[str] = Counter()
    for trial in trials:
        warnings.update(finding.check for finding in trial.findings if not finding.outcome)
    if warnings:
        yield style.field("warnings", ", ".join(f"{number:,} {name}" for name, number in warnings.items()), indent=0)
    review_lines = explanations.of_gray_cases(trials)
    open_cases = sum(trial.needs_review for trial in trials)
    if report_file and open_cases:
        command = f"tripup review --report {shlex.quote(report_file)}"
        review_lines[-1] = f"{count(open_cases, 'gray case')} left: `{command}`"
    yield from style.labelled("review", review_lines)
    yield from style.labelled("read by", explanations.reader_lines(Counter(map(explanations.reader_of, trials))))
    if graded.changes:
        yield style.field("changed", words.listed(graded.changes), indent=0)
    tally = words.tally_line(Counter(trial.outcome for trial in trials))
    if not graded.report.run:
        tally = tally.replace("trial", "trace", 1)
    if graded.unread:
        tally += f"; {count(len(graded.unread), 'line')} not read"
    yield style.field("tally", tally, indent=0)
