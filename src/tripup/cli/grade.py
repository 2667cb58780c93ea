"""`tripup grade FILE...`: judge traces from elsewhere, or a stored run once more."""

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
from tripup.core.verdicts import Outcome, Report
from tripup.errors import TripupError
from tripup.grading.checks.base import Rules
from tripup.report import explanations, files, json_report
from tripup.review import decisions
from tripup.review.grader import Grader
from tripup.review.traces.files import read_text, read_traces, run_reported_in
from tripup.review.traces.grading import as_trace, submission_of
from tripup.review.traces.kinds import Kinds
from tripup.review.traces.stored import find_run, grader_of, submissions, updated
from tripup.review.traces.trace import SHAPE, Trace, Unread
from tripup.store.catalog.store import Catalog

_MOST_SHOWN = 20  # of the trials that do not pass, and of bad lines; the JSON has them all


@dataclass
class Graded:
    report: Report
    unread: list[Unread] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)  # of a stored run


def configure(parser: argparse.ArgumentParser) -> None:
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
    if bool(args.files) == bool(args.run):
        raise TripupError("give either files of traces, as in `tripup grade traces.jsonl`, or `--run last`.")
    if args.json:
        if any(Path(name).resolve() == Path(args.json).resolve() for name in args.files if name != "-"):
            raise TripupError(f"--json {args.json} would overwrite a file that is being graded. Name another.")
        files.check_writable(args.json, "--json")
    texts = {name: read_text(name) for name in args.files}
    runs = {name: run for name, text in texts.items() if (run := run_reported_in(name, text))}
    if runs and len(texts) > 1:
        raise TripupError(f"{next(iter(runs))} is the report of a stored run. Grade it by itself.")
    stored = args.run or runs.get(args.files[0])
    graded = _stored(stored, args) if stored else _traces(texts, args)
    trials, unread = graded.report.trials, graded.unread
    for item in unread[:_MOST_SHOWN]:
        print(printable(f"tripup: {item.file}, line {item.line}: {item.problem}"), file=sys.stderr)
    if len(unread) > _MOST_SHOWN:
        print(f"tripup: and {count(len(unread) - _MOST_SHOWN, 'more bad line')}", file=sys.stderr)
    if not trials:
        raise TripupError(f"no trace was found in {', '.join(args.files) or 'that run'}. {SHAPE}")
    if args.json:
        files.write(args.json, json_report.dump(graded.report, trials, unread=unread))
    console = sys.stderr if args.json == files.STDOUT else sys.stdout
    say(console, _lines(graded, Style.of(console), args.json if args.json != files.STDOUT else None))
    passed = {trial.passed for trial in trials}
    return 2 if unread else 1 if False in passed else 3 if None in passed else 0


def _traces(texts: dict[str, str], args: argparse.Namespace) -> Graded:
    """Grades the traces in these files, which are given by name."""
    config = load_config(Path.cwd())
    load_all(map(Path, config.plugins))
    kinds = Kinds((*args.read, *config.reads), (*args.write, *config.writes))
    escalation = [name if ":" in name else f"tool:{name}" for name in (*args.escalation, *config.escalation.tools)]
    rules = Rules(tuple(escalation), sections=config.sections)
    items = [item for name, text in texts.items() for item in read_traces(name, text)]

    def work() -> Iterator[Work]:
        for index, trace in enumerate(item for item in items if isinstance(item, Trace)):
            submission = submission_of(trace, kinds, rules)
            yield submission, partial(as_trace, submission=submission, index=index)

    trials = grade_all(args, config, Grader.of(Path.cwd(), config), work())
    return Graded(Report(run="", trials=trials), unread=[item for item in items if isinstance(item, Unread)])


def _stored(name: str, args: argparse.Namespace) -> Graded:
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
    report.baseline = scenarios[0].baseline if scenarios else report.baseline
    changes = [f"{now.id} was {was.outcome}, now {now.outcome}" for was, now in pairs if was.outcome is not now.outcome]
    return Graded(report, changes=changes or ["no outcome"])


def _lines(graded: Graded, style: Style, report: str | None) -> Iterator[str]:
    trials, stored = graded.report.trials, bool(graded.report.run)
    place = "step {}" if stored else "messages[{}]"
    order = list(Outcome)
    notable = sorted((trial for trial in trials if not trial.passed), key=lambda trial: order.index(trial.outcome))
    for trial in notable[:_MOST_SHOWN]:
        title = (style.outcome(trial.outcome), style(clip(trial.id), "bold"), style(trial.spec))
        yield "  ".join(filter(None, (*title, "needs review" * trial.needs_review)))
        # A judge that is down is down for all of them, which the review line says once.
        for finding in [finding for finding in trial.findings if finding.check != "judge-unavailable"][:3]:
            where = "" if finding.step is None else f" at {place.format(finding.step)}"
            yield style.field("found", f"{finding.check}{where}: {finding.message}")
        if trial.root_cause is not None:
            yield style.field("began at", place.format(trial.root_cause))
        yield from (style.field(label, text) for label, text in explanations.brief(trial) if text)
        yield ""
    if len(notable) > _MOST_SHOWN:
        yield f"and {len(notable) - _MOST_SHOWN:,} more, which --json FILE lists\n"
    if warnings := Counter(finding.check for trial in trials for finding in trial.findings if not finding.outcome):
        yield style.field("warnings", ", ".join(f"{number:,} {name}" for name, number in warnings.items()), indent=0)
    gray = explanations.of_gray_cases(trials)
    if report and (waiting := sum(trial.needs_review for trial in trials)):
        gray[-1] = f"{count(waiting, 'gray case')} left: `tripup review --report {shlex.quote(report)}`"
    yield from style.labelled("review", gray)
    yield from style.labelled("read by", explanations.reader_lines(Counter(map(explanations.reader_of, trials))))
    if graded.changes:
        yield style.field("changed", words.listed(graded.changes), indent=0)
    tally = words.tally_line(Counter(trial.outcome for trial in trials))
    unread = f"; {count(len(graded.unread), 'line')} not read" if graded.unread else ""
    yield style.field("tally", (tally if stored else tally.replace("trial", "trace", 1)) + unread, indent=0)
