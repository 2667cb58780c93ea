"""`tripup accept` writes the last run's failures to the file of those that the gate lets pass.

`tripup accept --baseline` approves the writes that a baseline now makes.
"""

import argparse
import sys
from pathlib import Path

from msgspec.structs import replace

from tripup.cli.accept_baseline import approve_writes
from tripup.cli.outputs import configured_gate
from tripup.core.terminal import Style, say
from tripup.core.text import count
from tripup.core.verdicts import Trial
from tripup.errors import TripupError
from tripup.report import accepted, builds, files, gate, json_report
from tripup.store.catalog.store import Catalog


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `tripup accept`."""
    parser.add_argument(
        "ids", metavar="ID", nargs="*", help="just these trials, even if inconclusive (default: every failure)"
    )
    parser.add_argument(
        "--baseline", action="store_true", help="approve the baselines' changed writes, and accept no failure"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--build", metavar="LABEL", help="take the failures of this build, not of the last run")
    source.add_argument("--report", metavar="FILE", type=Path, help="take them from a JSON report, such as CI's")
    parser.add_argument(
        "--reason",
        metavar="TEXT",
        default="",
        help="why they are accepted; it is stored with each newly accepted failure",
    )
    parser.add_argument("--fresh", action="store_true", help="also drop the entries whose cases were not tried")


def execute(args: argparse.Namespace) -> int:
    """Updates the file of accepted failures, and says how it changed."""
    root = Path.cwd()
    if args.baseline:
        return approve_writes(args, root)
    name = configured_gate(root).accepted
    before = accepted.load(root / name)
    trials = _load_trials(args, root)
    if args.ids:
        chosen = {_full_id(prefix, trials) for prefix in args.ids}
        trials = [trial for trial in trials if trial.id in chosen]
    after = dict(accepted.updated(before, trials, with_inconclusive=bool(args.ids)))
    if args.fresh:
        tried = {(trial.id, trial.model) for trial in trials}
        after = {key: entry for key, entry in after.items() if key in tried}
    changed = [key for key, entry in after.items() if before.get(key) != entry]
    if args.reason:
        after |= {key: replace(after[key], reason=args.reason) for key in changed}
    files.check_writable(str(root / name), "accept")
    files.write(root / name, [accepted.dumps(after).encode()])
    dropped = before.keys() - after.keys()
    edits = f"{len(changed):,} new or changed, {len(dropped):,} dropped"
    line = f"{name} accepts {count(len(after), 'failure')} ({edits}). Commit it: only what is new or worse will fail."
    lines = [line]
    undecided = sum(gate.standing(trial, after) == "inconclusive" for trial in trials)
    if undecided:
        lines.append(f"It leaves out {count(undecided, 'inconclusive trial')}. `tripup accept ID` accepts one.")
    say(sys.stdout, map(Style(), lines))
    return 0


def _load_trials(args: argparse.Namespace, root: Path) -> list[Trial]:
    """Returns the trials of the report or the build that was named, or else of the last sweep."""
    if args.report:
        return json_report.load(args.report).trials
    with Catalog.open(root, create=False) as catalog:
        if args.build is None:
            return _trials_of_last_sweep(catalog, args.ids)
        build = builds.named(catalog, args.build)
        trials = []
        for run in build.runs:
            for trial in catalog.trials(run.id):
                is_latest_of_its_case = build.cases[trial.id, trial.model].run == run.id
                if is_latest_of_its_case and trial.kind != "rescue":
                    trials.append(trial)
        return trials


def _trials_of_last_sweep(catalog: Catalog, prefixes: list[str]) -> list[Trial]:
    """Returns the trials of the last run that was a test.

    A real job is no test, so it is passed over. So is a soak, unless one of `prefixes` starts its id.
    """
    for run in reversed(catalog.runs(with_trials=True)):
        trials = list(catalog.trials(run.id))
        is_named = any(trial.id.startswith(prefix.lower()) for trial in trials for prefix in prefixes)
        if trials[0].kind == "case" or (trials[0].kind == "soak" and is_named):
            return trials
    raise TripupError("the catalog holds no sweep yet. Run `tripup run -- COMMAND` first, or give a soak's ID.")


def _full_id(prefix: str, trials: list[Trial]) -> str:
    """Returns the id of the one trial whose id starts with `prefix`."""
    matches = {trial.id for trial in trials if prefix and trial.id.startswith(prefix.lower())}
    if not matches:
        raise TripupError(
            f'no trial has an id that starts with "{prefix}" in that run. '
            "`tripup catalog --failing` lists the failures."
        )
    if len(matches) > 1:
        raise TripupError(
            f'{len(matches):,} trials of that run have an id that starts with "{prefix}". Give more digits.'
        )
    return matches.pop()
