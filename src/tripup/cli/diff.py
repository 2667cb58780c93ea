"""`tripup diff A B`: new failures, fixes, and what changed beneath them."""

import argparse
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from tripup.cli.arguments import add_json_option
from tripup.core.terminal import Style, say
from tripup.errors import TripupError
from tripup.report import builds, diff, files, json_report
from tripup.report.builds import Build
from tripup.store.catalog.event_writer import commit_named
from tripup.store.catalog.store import Catalog


def configure(parser: argparse.ArgumentParser) -> None:
    kinds = "a build's label, a JSON report, a run's id or a git revision"
    parser.add_argument("before", metavar="A", nargs="?", help=f"{kinds} (default: the build that was run before B)")
    parser.add_argument("after", metavar="B", nargs="?", help="likewise (default: the build of the last run)")
    add_json_option(parser, _FileOrSide)


class _FileOrSide(argparse.Action):
    def __call__(self, parser: object, args: argparse.Namespace, word: object, flag: str | None = None) -> None:
        args.json, args.json_came_first = word, args.before is None


def _take_back_a_side(args: argparse.Namespace) -> None:
    """In `diff --json A B` the parser takes A for the file to write, and A may be a report."""
    if args.json in (None, files.STDOUT) or args.after:
        return
    if not args.json.endswith(".json") or _is_report(Path(args.json)):
        args.before, args.after = (args.json, args.before) if args.json_came_first else (args.before, args.json)
        args.json = files.STDOUT


def _is_report(path: Path) -> bool:
    with suppress(TripupError):
        return bool(json_report.load(path).trials)
    return False


def execute(args: argparse.Namespace) -> int:
    _take_back_a_side(args)
    with ExitStack() as stack:
        names = [args.before, args.after]
        if all(name and Path(name).is_file() for name in names):
            before, after = (builds.of_report(name, json_report.load(Path(name))) for name in names)
            short_id = str
        else:
            for name in names:
                if name and name.endswith(".json") and not Path(name).exists():
                    raise TripupError(f"there is no file {name}. `tripup run --json {name}` writes one.")
            catalog = stack.enter_context(Catalog.open(Path.cwd(), create=False))
            after = _find(catalog, args.after or catalog.last_run().build)
            before = _find(catalog, args.before or _previous(catalog, after.label))
            short_id = catalog.short_id  # type: ignore[assignment]
        found = diff.compare(before, after)
        if args.json:
            files.write(args.json, json_report.pretty(diff.as_json(found)))
        if args.json != files.STDOUT:
            say(sys.stdout, diff.render(found, Style.of(sys.stdout), short_id))
    return 1 if found.regressions else 0


def _find(catalog: Catalog, name: str) -> Build:
    known = builds.labels(catalog)
    if name not in known:
        if Path(name).is_file():
            return builds.of_report(name, json_report.load(Path(name)))
        if run := catalog.run(name):
            return builds.of_runs(catalog, name, [run])
        if commit := commit_named(name, Path.cwd()):
            name = next((label for label in known if len(label) >= 7 and commit.startswith(label)), name)
    return builds.named(catalog, name)


def _previous(catalog: Catalog, label: str) -> str:
    for run in reversed(catalog.runs(with_trials=True)):
        if run.build != label:
            return run.build
    raise TripupError(f'the catalog holds only the build "{label}". Run another, with `tripup run --build LABEL`.')
