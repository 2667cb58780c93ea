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
from tripup.report.build_history import BuildHistory
from tripup.report.builds import Build
from tripup.report.comparison import Diff
from tripup.store.catalog.event_writer import commit_named
from tripup.store.catalog.store import Catalog

_SHORTEST_COMMIT_LABEL = 7  # characters, as git abbreviates a commit


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup diff`."""
    kinds = "a build's label, a JSON report, a run's id or a git revision"
    parser.add_argument("before", metavar="A", nargs="?", help=f"{kinds} (default: each case's last result before B)")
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
    """Prints the differences between A and B. Returns 1 if B has regressions, and 3 if it may have."""
    _disambiguate_json(args)
    names = [args.before, args.after]
    if all(name and Path(name).is_file() for name in names):  # two reports need no catalog
        return _report(args, BuildHistory().between(_build_of_report(args.before), _build_of_report(args.after)), str)
    for name in names:
        if name and name.endswith(".json") and not Path(name).exists():
            raise TripupError(f"there is no file {name}. `tripup run --json {name}` writes one.")
    with Catalog.open(Path.cwd(), create=False) as catalog:
        history = BuildHistory.of(catalog)
        after = _find_build(catalog, history, args.after or builds.last_test_run(catalog).build)
        if args.before:
            comparison = history.between(_find_build(catalog, history, args.before), after)
        else:
            comparison = history.changes(after) or history.between(_newest_other(history, after.label), after)
        return _report(args, comparison, catalog.short_id)


def _report(args: argparse.Namespace, comparison: Diff, short_id: Callable[[str], str]) -> int:
    """Reports the differences between two builds, and returns the exit code."""
    if args.json:
        files.write(args.json, json_report.pretty(diff.as_json(comparison)))
    if args.json != files.STDOUT:
        say(sys.stdout, diff.render(comparison, Style.of(sys.stdout), short_id))
    return comparison.exit_code


def _build_of_report(file: str) -> Build:
    return builds.of_report(file, json_report.load(Path(file)))


def _find_build(catalog: Catalog, history: BuildHistory, name: str) -> Build:
    """Returns the build that `name` stands for, trying it as a label, a report, a run's id and a git revision."""
    if name in history.builds:
        return history.builds[name]
    if Path(name).is_file():
        return _build_of_report(name)
    run = catalog.run(name)
    if run:
        return builds.of_runs(catalog, name, [run])
    commit = commit_named(name, Path.cwd())
    if commit:
        for label, build in history.builds.items():
            if len(label) >= _SHORTEST_COMMIT_LABEL and commit.startswith(label):
                return build
    return builds.named(catalog, name)  # which says what builds there are


def _newest_other(history: BuildHistory, label: str) -> Build:
    """Returns the newest build other than this one, for a user who has gone back to the first."""
    for build in reversed(history.tested):
        if build.label != label:
            return build
    raise TripupError(f'the catalog holds only the build "{label}". Run another, with `tripup run --build LABEL`.')
