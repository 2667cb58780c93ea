"""`tripup diff A B` compares two builds: new failures, fixes, and what changed in the agent between them."""

import argparse
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tripup.cli.arguments import add_json_option
from tripup.core.terminal import Style, say
from tripup.errors import TripupError
from tripup.report import builds, diff, files, json_report
from tripup.report.builds import Build
from tripup.store.catalog.event_writer import commit_named
from tripup.store.catalog.store import Catalog

_SHORTEST_COMMIT_LABEL = 7  # characters, as git abbreviates a commit


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup diff`."""
    kinds = "a build's label, a JSON report, a run's id or a git revision"
    parser.add_argument("before", metavar="A", nargs="?", help=f"{kinds} (default: the build that was run before B)")
    parser.add_argument(
        "after", metavar="B", nargs="?", help="the one to compare with A (default: the build of the last run)"
    )
    add_json_option(parser, _JsonOption)


class _JsonOption(argparse.Action):
    """An action that stores the value of `--json`, and whether it came before A."""

    def __call__(self, parser: object, args: argparse.Namespace, word: object, flag: str | None = None) -> None:
        args.json = word
        args.json_came_first = args.before is None


def _disambiguate_json(args: argparse.Namespace) -> None:
    """Moves the value of `--json` to A or B, if it names something to compare and not a file to write.

    In `diff --json A B` the parser takes A for the file to write, and A may be a report.
    """
    if args.json in (None, files.STDOUT) or args.after:
        return
    if args.json.endswith(".json") and not _is_report(Path(args.json)):
        return
    if args.json_came_first:
        args.after = args.before
        args.before = args.json
    else:
        args.after = args.json
    args.json = files.STDOUT


def _is_report(path: Path) -> bool:
    with suppress(TripupError):
        return bool(json_report.load(path).trials)
    return False


def execute(args: argparse.Namespace) -> int:
    """Prints the differences between A and B. Returns 1 if B has regressions."""
    _disambiguate_json(args)
    names = [args.before, args.after]
    if all(name and Path(name).is_file() for name in names):  # two reports need no catalog
        return _compare(args, _build_of_report(args.before), _build_of_report(args.after), short_id=str)
    for name in names:
        if name and name.endswith(".json") and not Path(name).exists():
            raise TripupError(f"there is no file {name}. `tripup run --json {name}` writes one.")
    with Catalog.open(Path.cwd(), create=False) as catalog:
        after = _find_build(catalog, args.after or catalog.last_run().build)
        before = _find_build(catalog, args.before or _previous_label(catalog, after.label))
        return _compare(args, before, after, catalog.short_id)


def _compare(args: argparse.Namespace, before: Build, after: Build, short_id: Callable[[str], str]) -> int:
    """Reports the differences between two builds, and returns the exit code."""
    comparison = diff.compare(before, after)
    if args.json:
        files.write(args.json, json_report.pretty(diff.as_json(comparison)))
    if args.json != files.STDOUT:
        say(sys.stdout, diff.render(comparison, Style.of(sys.stdout), short_id))
    return 1 if comparison.regressions else 0


def _build_of_report(file: str) -> Build:
    return builds.of_report(file, json_report.load(Path(file)))


def _find_build(catalog: Catalog, name: str) -> Build:
    """Returns the build that `name` stands for, trying it as a label, a report, a run's id and a git revision."""
    labels = builds.labels(catalog)
    if name in labels:
        return builds.named(catalog, name)
    if Path(name).is_file():
        return _build_of_report(name)
    run = catalog.run(name)
    if run:
        return builds.of_runs(catalog, name, [run])
    commit = commit_named(name, Path.cwd())
    if commit:
        for label in labels:
            if len(label) >= _SHORTEST_COMMIT_LABEL and commit.startswith(label):
                return builds.named(catalog, label)
    return builds.named(catalog, name)  # which says what builds there are


def _previous_label(catalog: Catalog, label: str) -> str:
    """Returns the label of the most recently run build other than this one."""
    for run in reversed(catalog.runs(with_trials=True)):
        if run.build != label:
            return run.build
    raise TripupError(f'the catalog holds only the build "{label}". Run another, with `tripup run --build LABEL`.')
