"""Writes a run's events to the catalog, and asks git for the build's label."""

import subprocess
from pathlib import Path

from msgspec.structs import replace

from tripup.core.estimate import Estimate
from tripup.core.events import BaselineReady, Event, Explored, Notice, Planned, RunFinished, RunStarted, TrialFinished
from tripup.core.verdicts import Scenario
from tripup.store.catalog import attempts
from tripup.store.catalog.fingerprint import fingerprint
from tripup.store.catalog.store import Catalog, Run

UNLABELLED = "unlabelled"
_DIRTY = "-dirty"


def default_build(root: Path) -> str:
    """Returns the label for a build that was given none: the git commit, marked if tracked files differ from it."""
    return _git(root, "describe", "--always", f"--dirty={_DIRTY}", "--abbrev=7", "--exclude=*") or UNLABELLED


def names_one_version(label: str) -> bool:
    """Returns whether a label stands for fixed files, and not for whatever the working folder held at the time."""
    return label != UNLABELLED and not label.endswith(_DIRTY)


def commit_named(revision: str, root: Path) -> str:
    """Returns the whole hash of a branch, a tag or a revision such as `HEAD~1`, or "" if git knows none."""
    return _git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")


def committer(root: Path) -> str:
    """Returns git's `user.name`, or "" if it has none."""
    return _git(root, "config", "user.name")


def _git(root: Path, *arguments: str) -> str:
    """Returns the output of a git command, or "" if it fails."""
    try:
        found = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return found.stdout.strip()


class EventWriter:
    """An event handler that stores a run in the catalog.

    A run that the catalog already knows is continued, under its first build.
    """

    def __init__(self, catalog: Catalog, root: Path, build: str | None = None) -> None:
        catalog.database.check_writable()  # before the agent makes any write
        self._catalog = catalog
        self._root = root
        self._build = build
        self._models: dict[str, set[str]] = {}  # by scenario
        self._notes: dict[str, list[str]] = {}  # by scenario
        self._scenario: Scenario | None = None  # the latest, which a notice is about
        self.run = Run(id="", started="")

    def __call__(self, event: Event) -> None:
        match event:
            case RunStarted():
                known = self._catalog.run(event.run)
                self.run = known or Run(
                    id=event.run,
                    started=event.started,
                    build=self._build or default_build(self._root),
                    seed=event.seed,
                    shard=event.shard,
                    settings=event.settings,
                )
                self._catalog.put_run(self.run)
            case BaselineReady(scenario, history, code):
                folder = str(self._root.absolute())
                baseline_fingerprint = fingerprint(scenario.agent, scenario.task, history, folder, code)
                models = self._models.setdefault(scenario.id, set())  # under --models, each has a baseline
                models.update(baseline_fingerprint.models)
                baseline_fingerprint.models = sorted(models)
                self._catalog.put_scenario(self.run.id, self._with_notes(scenario), history, baseline_fingerprint)
                attempts.record_attempt(self._catalog, self.run, scenario.id)
            case Planned(scenario, estimate=Estimate() as estimate):
                self._catalog.put_scenario(self.run.id, self._with_notes(scenario))
                self.run = replace(self.run, estimate=estimate + (self.run.estimate or Estimate()))
                self._catalog.put_run(self.run)
            case Planned(scenario) | Explored(scenario):
                self._catalog.put_scenario(self.run.id, self._with_notes(scenario))
            case Notice(text) if self._scenario:
                self._notes.setdefault(self._scenario.id, []).append(text)
                self._catalog.put_scenario(self.run.id, self._with_notes(self._scenario))
            case TrialFinished(trial, history):
                self._catalog.put_trial(self.run.id, trial, history)
            case RunFinished(calls, tokens):
                self.run = replace(self.run, finished=True, upstream_calls=calls, upstream_tokens=tokens)
                self._catalog.put_run(self.run)

    def _with_notes(self, scenario: Scenario) -> Scenario:
        """Returns the scenario with its notices so far, and makes it the one that later notices are about."""
        self._scenario = scenario
        notes = [*scenario.notes, *self._notes.get(scenario.id, [])]
        return replace(scenario, notes=list(dict.fromkeys(notes)))
