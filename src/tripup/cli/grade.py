"""`tripup grade FILE...` grades traces from elsewhere, or grades a stored run again."""

import argparse
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tripup.cli.graded import Graded, as_json, lines, unread_lines
from tripup.cli.judging import Work, add_judge_options, grade_all
from tripup.config.load import load_config
from tripup.core.registry import load_all
from tripup.core.terminal import Style, say
from tripup.core.text import printable
from tripup.core.verdicts import Report, Trial
from tripup.errors import TripupError
from tripup.grading.checks.base import Rules
from tripup.report import files
from tripup.review import decisions
from tripup.review.grader import Grader, Submission
from tripup.review.traces.conversion import ConvertedTrace, to_history
from tripup.review.traces.failures import failures_of
from tripup.review.traces.files import IsAReport, read_files
from tripup.review.traces.grading import as_trace, blamed_failure, submission_of
from tripup.review.traces.kinds import ToolKinds
from tripup.review.traces.spool import temporary_spool
from tripup.review.traces.stored import find_run, grader_of, submissions, updated
from tripup.review.traces.summary import TraceSummary
from tripup.review.traces.trace import SHAPE, Trace, UnreadablePart
from tripup.review.traces.tried import TriedFaults
from tripup.store.catalog.store import Catalog


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup grade`."""
    what = "traces or spans as JSON, JSON Lines or CSV, or the report of a stored run; - is standard input"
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
    with temporary_spool() as trials, temporary_spool() as unread:
        graded = Graded(trials, unread)
        _grade(args, graded)
        for line in unread_lines(graded):
            print(printable(line), file=sys.stderr)
        if args.json and (graded.tally or graded.unread_parts):
            files.write(args.json, as_json(graded))
        if not graded.tally:
            raise TripupError(f"no trace was found in {', '.join(args.files) or 'that run'}. {SHAPE}")
        if args.json == files.STDOUT:
            say(sys.stderr, lines(graded, Style.of(sys.stderr), report_file=None))
        else:
            say(sys.stdout, lines(graded, Style.of(sys.stdout), args.json))
    return _exit_code(graded)


def _check_arguments(args: argparse.Namespace) -> None:
    if bool(args.files) == bool(args.run):
        raise TripupError("give either files of traces, as in `tripup grade traces.jsonl`, or `--run last`.")
    if args.json:
        if any(Path(name).resolve() == Path(args.json).resolve() for name in args.files if name != "-"):
            raise TripupError(f"--json {args.json} would overwrite a file that is being graded. Name another.")
        files.check_writable(args.json, "--json")


def _grade(args: argparse.Namespace, graded: Graded) -> None:
    """Grades the stored run that `--run` or a report names, or else the traces in the files."""
    run = args.run
    try:
        if not run:
            _grade_traces(args, graded)
    except IsAReport as report:  # this comes before any trace does
        if len(args.files) > 1:
            raise
        run = report.run
    if run:
        _grade_stored_run(run, args, graded)


def _grade_traces(args: argparse.Namespace, graded: Graded) -> None:
    config = load_config(Path.cwd())
    load_all(map(Path, config.plugins))
    kinds = ToolKinds((*args.read, *config.reads), (*args.write, *config.writes), tuple(config.idempotent))
    escalation = [name if ":" in name else f"tool:{name}" for name in (*args.escalation, *config.escalation.tools)]
    rules = Rules(tuple(escalation), sections=config.sections)
    summary = TraceSummary(TriedFaults(Path.cwd()).covers)

    def keep(trace: Trace, converted: ConvertedTrace, submission: Submission, trial: Trial) -> None:
        trial = as_trace(trial, submission, graded.tally.total(), trace)
        failures = failures_of(trace, converted)
        summary.add(trial, failures, blamed_failure(trial, failures, converted.places))
        graded.add(trial)

    def work() -> Iterator[Work]:
        for found in read_files(dict.fromkeys(args.files)):
            if isinstance(found, Trace):
                converted = to_history(found, kinds)
                submission = submission_of(found, kinds, rules, converted)
                yield submission, partial(keep, found, converted, submission)
            elif isinstance(found, UnreadablePart):
                graded.add_unread(found)
            else:
                graded.other_traces += 1

    grade_all(args, config, Grader.of(Path.cwd(), config), work())
    graded.summary = summary


def _grade_stored_run(name: str, args: argparse.Namespace, graded: Graded) -> None:
    """Grades a stored run again. It keeps the readings that the run had, unless `--judge` says otherwise."""
    root = Path.cwd()
    config = load_config(root)

    def keep(before: Trial, regraded: Trial) -> None:
        now = updated(before, regraded)
        graded.add(now)
        if now.outcome is not before.outcome:
            graded.changes.append(f"{now.id} was {before.outcome}, now {now.outcome}")

    with Catalog.open(root, create=False) as catalog:
        run = find_run(catalog, name)

        def work() -> Iterator[Work]:
            for trial, submission in submissions(catalog, run, root):
                if args.judge:
                    submission.evidence.trial.reading = None
                yield submission, partial(keep, trial)

        grade_all(args, config, grader_of(run, decisions.load(root / config.gate.reviews)), work())
        scenarios = catalog.scenarios(run.id)
    graded.heading = Report(run=run.id, seed=run.seed, started=run.started, build=run.build, scenarios=scenarios)
    if scenarios:
        graded.heading.baseline = scenarios[0].baseline
    graded.changes = graded.changes or ["no outcome"]


def _exit_code(graded: Graded) -> int:
    """Returns 2 if a line could not be read, else 1 if a trial failed, else 3 if one is inconclusive, else 0."""
    if graded.unread_parts:
        return 2
    if graded.passed[False]:
        return 1
    if graded.passed[None] or graded.heading.changed_writes:
        return 3
    return 0
