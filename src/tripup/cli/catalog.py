"""`tripup catalog` shows what each fault did to each target in each build."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tripup.cli.arguments import add_json_option
from tripup.config.gate import outcomes_named
from tripup.core import words
from tripup.core.targets import fits, fits_any, target_name, without_ids
from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.core.verdicts import Outcome, Trial
from tripup.report import builds, files, json_report, matrix, tables
from tripup.report.build_history import BuildHistory
from tripup.report.matrix import MatrixRow
from tripup.report.statistics import measure
from tripup.store.catalog.store import Catalog

FORMAT = 1
_COLUMNS = 4  # builds that fit across a terminal
_View = tuple[dict[str, Any], list[str]]  # the same facts as data for --json, and as lines for the console


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup catalog`."""
    only = parser.add_argument_group("filters (* is a wildcard; each may be repeated)")
    only.add_argument("--fault", metavar="NAME", action="append", help="a fault, or a class of faults")
    only.add_argument("--on", "--target", metavar="TARGET", action="append", help="such as model, or 'POST /refunds'")
    only.add_argument("--agent", metavar="NAME", action="append", help="an agent of a fleet")
    only.add_argument("--outcome", metavar="NAME", action="append", help="the worst outcome in some build shown")
    only.add_argument("--build", metavar="LABEL", action="append", help=f"a build to show (default: last {_COLUMNS})")
    only.add_argument("--failing", action="store_true", help="only what has failed and is not yet fixed")
    view = parser.add_mutually_exclusive_group()
    view.add_argument("--builds", action="store_true", help="list the builds, their runs and their fingerprints")
    view.add_argument("--rates", action="store_true", help="rates, times and costs by fault class, of the last run")
    add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    """Prints the chosen view of the catalog, or writes it as JSON."""
    with Catalog.open(Path.cwd(), create=False) as catalog:
        catalog.last_run()  # refuses an empty catalog
        for label in args.build or ():
            builds.runs_of(catalog, label)  # refuses an unknown build
        if args.builds:
            view = _builds_view
        elif args.rates:
            view = _rates_view
        else:
            view = _matrix_view
        data, lines = view(catalog, args, Style.of(sys.stdout))
    if args.json:
        files.write(args.json, json_report.pretty({"format": FORMAT, **data}))
    if args.json != files.STDOUT:
        say(sys.stdout, lines)
    return 0


def _matrix_view(catalog: Catalog, args: argparse.Namespace, style: Style) -> _View:
    """Returns the table that has a row for each fault and target, and a column for each build."""
    labels = builds.labels(catalog)
    if args.build:
        labels = [label for label in labels if label in args.build]
    elif not args.json:
        labels = labels[-_COLUMNS:]
    history = BuildHistory.of(catalog)
    lines = _matrix_lines(_rows(history, labels, args, split=True), labels, catalog, style)
    return {"builds": labels, "rows": _rows(history, labels, args, split=False)}, list(lines)


def _rows(history: BuildHistory, labels: list[str], args: argparse.Namespace, split: bool) -> list[MatrixRow]:
    """Returns the rows that pass the filters, with the cells of these builds alone."""
    outcomes = outcomes_named(args.outcome or ())
    rows = []
    for row in matrix.rows(history, lambda trial: _trial_matches(trial, args), split):
        if _row_matches(row, labels, outcomes, args):
            row.builds = {label: row.builds[label] for label in labels if label in row.builds}
            rows.append(row)
    return rows


def _row_matches(row: MatrixRow, labels: list[str], outcomes: frozenset[Outcome], args: argparse.Namespace) -> bool:
    """Returns whether a row was run in one of these builds, and passes `--outcome`, `--agent` and `--failing`."""
    cells = [row.builds[label] for label in labels if label in row.builds]
    if not cells:
        return False
    if outcomes and not any(cell.outcome in outcomes for cell in cells):
        return False
    if args.agent and not fits_any(args.agent, row.agent):
        return False
    return row.failing or not args.failing


def _matrix_lines(rows: list[MatrixRow], labels: list[str], catalog: Catalog, style: Style) -> Iterator[str]:
    if not rows:
        yield "Nothing in the catalog fits those filters."
        return
    columns = {}
    if len({row.agent for row in rows}) > 1:
        columns["agent"] = [row.agent for row in rows]
    columns["fault"] = [row.label for row in rows]
    columns["target"] = [f"{target_name(row.target)} {row.calls}".strip() for row in rows]
    if any(row.model for row in rows):
        columns["model"] = [row.model for row in rows]
    history = {
        "first seen": [row.first_seen or "" for row in rows],
        "last seen": [row.last_seen or "" for row in rows],
        "fixed in": [row.fixed_in or "" for row in rows],
        "trial": [catalog.short_id(row.latest.trial) for row in rows],
    }
    build_columns = [[str(row.builds.get(label, "-")) for row in rows] for label in labels]
    table_rows = zip(*columns.values(), *build_columns, *history.values(), strict=True)
    yield from style.table([*columns, *labels, *history], table_rows)
    failing = sum(row.failing for row in rows)
    fixed = sum(bool(row.fixed_in) for row in rows)
    hint = "`tripup show TRIAL --build LABEL` prints a timeline."
    yield f"\n{count(len(rows), 'row')}: {failing:,} failing, {fixed:,} fixed. {hint}"


def _trial_matches(trial: Trial, args: argparse.Namespace) -> bool:
    """Returns whether a trial passes the filters `--fault` and `--on`."""
    names = []
    targets = []
    for fault in trial.faults:
        names += [fault.name, fault.family]
        targets += [fault.on, target_name(fault.on)]
    if args.fault and not fits_any(args.fault, *names):
        return False
    if not args.on:
        return True
    return any(fits(on, target) or fits(without_ids(target), on) for on in args.on for target in targets)


def _builds_view(catalog: Catalog, args: argparse.Namespace, style: Style) -> _View:
    """Returns the list of builds, with their runs and fingerprints."""
    entries = []
    rows = []
    for build in builds.each(catalog, args.build):
        runs = [{"id": run.id, "started": run.started, "finished": run.finished} for run in build.runs]
        entries.append({"label": build.label, "runs": runs, "tally": build.tally, "fingerprint": build.fingerprints})
        models = sorted({model for fingerprint in build.fingerprints.values() for model in fingerprint.models})
        last = build.runs[-1]
        figures = [f"{number:,}" for number in (len(runs), len(build.cases), build.failing)]
        when = words.moment(last.started)
        if not last.finished:
            when += ", unfinished"
        rows.append([build.label, *figures, words.listed(models, 2), last.id, when])
    head = ["build", "runs", "cases", "failing", "models", "last run", "started"]
    return {"builds": entries}, style.table(head, rows)


def _rates_view(catalog: Catalog, args: argparse.Namespace, style: Style) -> _View:
    """Returns the statistics of the last run, or of the last run of the last build that is named."""
    run = builds.runs_of(catalog, args.build[-1])[-1] if args.build else catalog.last_run()
    agents = {scenario.id: scenario.agent for scenario in catalog.scenarios(run.id)}
    trials = (trial for trial in catalog.trials(run.id, by_case=True) if _trial_matches(trial, args))
    if args.agent:
        trials = (trial for trial in trials if fits_any(args.agent, agents.get(trial.scenario, "")))
    statistics = measure(trials)
    lines = [style.field("run", f"{run.id}, of build {run.build}", indent=0)]
    for table in tables.every_table(statistics):
        lines += ["", *style.table(*table)]
    lines += ["", *style.labelled("flaky", tables.flaky_lines(statistics)), style.field("note", tables.READING, 0)]
    return {"run": run.id, "build": run.build, "statistics": statistics}, lines
