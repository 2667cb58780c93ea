"""`tripup catalog`: what each fault did to each target in each build."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tripup.cli.arguments import add_json_option
from tripup.config.gate import outcomes_named
from tripup.core import words
from tripup.core.targets import fits, fits_any, general, plain
from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.core.verdicts import Trial
from tripup.report import builds, files, json_report, matrix, tables
from tripup.report.matrix import MatrixRow
from tripup.report.statistics import measure
from tripup.store.catalog.store import Catalog

FORMAT = 1
_COLUMNS = 4  # builds that fit across a terminal


def configure(parser: argparse.ArgumentParser) -> None:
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
    with Catalog.open(Path.cwd(), create=False) as catalog:
        catalog.last_run()
        for label in args.build or ():
            builds.runs_of(catalog, label)
        view = _builds if args.builds else _rates if args.rates else _matrix
        data, lines = view(catalog, args, Style.of(sys.stdout))
    if args.json:
        files.write(args.json, json_report.pretty({"format": FORMAT, **data}))
    if args.json != files.STDOUT:
        say(sys.stdout, lines)
    return 0


def _matrix(catalog: Catalog, args: argparse.Namespace, style: Style) -> tuple[dict[str, Any], list[str]]:
    every = builds.labels(catalog)
    shown = [label for label in every if label in args.build] if args.build else every[0 if args.json else -_COLUMNS :]
    outcomes = outcomes_named(args.outcome or ())
    rows = []
    for row in matrix.rows(builds.each(catalog), lambda trial: _wanted(trial, args)):
        cells = {label: row.builds[label] for label in shown if label in row.builds}
        if (
            cells
            and (not outcomes or any(cell.outcome in outcomes for cell in cells.values()))
            and (not args.agent or fits_any(args.agent, row.agent))
            and (row.failing or not args.failing)
        ):
            row.builds = cells
            rows.append(row)
    return {"builds": shown, "rows": rows}, list(_matrix_lines(rows, shown, catalog, style))


def _matrix_lines(rows: list[MatrixRow], shown: list[str], catalog: Catalog, style: Style) -> Iterator[str]:
    if not rows:
        yield "Nothing in the catalog fits those filters."
        return
    columns = {
        **({"agent": [row.agent for row in rows]} if len({row.agent for row in rows}) > 1 else {}),
        "fault": [row.label for row in rows],
        "target": [plain(row.target) for row in rows],
        **({"model": [row.model for row in rows]} if any(row.model for row in rows) else {}),
    }
    history = {
        "first seen": [row.first_seen or "" for row in rows],
        "last seen": [row.last_seen or "" for row in rows],
        "fixed in": [row.fixed_in or "" for row in rows],
        "trial": [catalog.short_id(row.latest.trial) for row in rows],
    }
    cells = [[str(row.builds.get(label, "-")) for row in rows] for label in shown]
    yield from style.table([*columns, *shown, *history], zip(*columns.values(), *cells, *history.values(), strict=True))
    failing, fixed = sum(row.failing for row in rows), sum(bool(row.fixed_in) for row in rows)
    yield f"\n{count(len(rows), 'row')}: {failing:,} failing, {fixed:,} fixed. `tripup show TRIAL` prints a timeline."


def _wanted(trial: Trial, args: argparse.Namespace) -> bool:
    names = [name for fault in trial.faults for name in (fault.name, fault.family)]
    targets = [target for fault in trial.faults for target in (fault.on, plain(fault.on))]
    return (not args.fault or fits_any(args.fault, *names)) and (
        not args.on or any(fits(on, target) or fits(general(target), on) for on in args.on for target in targets)
    )


def _builds(catalog: Catalog, args: argparse.Namespace, style: Style) -> tuple[dict[str, Any], list[str]]:
    found, rows = [], []
    for build in builds.each(catalog, args.build):
        runs = [{"id": run.id, "started": run.started, "finished": run.finished} for run in build.runs]
        found.append({"label": build.label, "runs": runs, "tally": build.tally, "fingerprint": build.fingerprints})
        models = sorted({model for one in build.fingerprints.values() for model in one.models})
        failed = sum(case.trial.passed is False for case in build.cases.values())
        last = build.runs[-1]
        figures = [f"{number:,}" for number in (len(runs), len(build.cases), failed)]
        when = words.moment(last.started) + ("" if last.finished else ", unfinished")
        rows.append([build.label, *figures, words.listed(models, 2), last.id, when])
    return {"builds": found}, style.table(["build", "runs", "cases", "failing", "models", "last run", "started"], rows)


def _rates(catalog: Catalog, args: argparse.Namespace, style: Style) -> tuple[dict[str, Any], list[str]]:
    run = builds.runs_of(catalog, args.build[-1])[-1] if args.build else catalog.last_run()
    agents = {scenario.id: scenario.agent for scenario in catalog.scenarios(run.id)}
    statistics = measure(
        trial
        for trial in catalog.trials(run.id, by_case=True)
        if _wanted(trial, args) and (not args.agent or fits_any(args.agent, agents.get(trial.scenario, "")))
    )
    lines = [style.field("run", f"{run.id}, of build {run.build}", indent=0)]
    for table in tables.every_table(statistics):
        lines += ["", *style.table(*table)]
    lines += ["", *style.labelled("flaky", tables.flaky_lines(statistics)), style.field("note", tables.READING, 0)]
    return {"run": run.id, "build": run.build, "statistics": statistics}, lines
