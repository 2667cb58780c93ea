"""The catalog: runs, their scenarios and trials, and the history of each."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil
from msgspec import Struct

from tripup.core.calls import History
from tripup.core.estimate import Estimate
from tripup.core.verdicts import Scenario, Trial
from tripup.errors import TripupError
from tripup.store.catalog import lost_times
from tripup.store.catalog.database import CatalogDatabase, is_read_only
from tripup.store.catalog.fingerprint import Fingerprint
from tripup.store.catalog.home import make_home
from tripup.store.catalog.notes import NoteStore
from tripup.store.catalog.packing import encode, pack, unpack

T = TypeVar("T")
_RUN_NUMBER = "(SELECT number FROM runs WHERE id = ?)"
_HAS_TRIALS = "EXISTS (SELECT 1 FROM trials WHERE run = number)"
_SHORTEST_ID = 4  # digits
_MOST_CHOICES = 5  # ids that the error for an ambiguous prefix lists


class Run(Struct, kw_only=True):
    """One run of a command such as `tripup run`, with the settings that it was started with."""

    id: str
    started: str  # RFC 3339
    build: str = ""
    seed: int = 0
    shard: str = ""  # "I/N", for a run of one part of a plan
    settings: dict[str, Any] = {}
    finished: bool = False
    imported: bool = False  # from another catalog, so never resumed here
    upstream_calls: int = 0
    upstream_tokens: int = 0
    estimate: Estimate | None = None  # of all its plans


class StoredTrial(Struct):
    """A trial, with the id of its run and the settings that are needed to run it again."""

    run: str
    trial: Trial
    settings: dict[str, Any]


class Catalog:
    """Reads and writes the runs of one project.

    Every write is on disk when it returns, and several processes may write at once.
    """

    def __init__(self, database: CatalogDatabase) -> None:
        self.database = database
        self.notes = NoteStore(database)

    @classmethod
    def open(cls, root: Path, *, create: bool = True) -> Self:
        """Opens the catalog of the project at `root`. Without `create`, a missing catalog is an error."""
        path = root / ".tripup" / "catalog.db"
        if not create and not path.exists():
            raise TripupError(f"there is no catalog in {root}. Run `tripup run -- COMMAND` here first.")
        try:
            if not is_read_only(path):
                make_home(path.parent)
        except OSError as error:
            raise TripupError(f"cannot keep a catalog in {path.parent}: {error.strerror}.") from error
        return cls(CatalogDatabase(path))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def put_run(self, run: Run) -> None:
        """Stores or updates a run. One that is neither finished nor imported is marked as owned by this process."""
        started = datetime.fromisoformat(run.started).timestamp()
        owner = "" if run.finished or run.imported else _process_identity(os.getpid())
        with self.database.writing() as connection:
            connection.execute(
                "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE "
                "SET finished = excluded.finished, owner = excluded.owner, record = excluded.record",
                (run.id, started, run.build, run.finished, owner, encode(run)),
            )

    def put_scenario(
        self, run: str, scenario: Scenario, history: History | None = None, fingerprint: Fingerprint | None = None
    ) -> None:
        """Stores or updates a scenario. A history or a fingerprint that is not given stays as it was."""
        with self.database.writing() as connection:
            number = self._run_number(run)
            connection.execute(
                "INSERT INTO scenarios VALUES (:run, :id, :record, coalesce(:print, :blank), :history) "
                "ON CONFLICT (run, id) DO UPDATE SET record = :record, "
                "fingerprint = coalesce(:print, fingerprint), history = coalesce(:history, history)",
                {
                    "run": number,
                    "id": scenario.id,
                    "record": encode(scenario),
                    "print": encode(fingerprint) if fingerprint else None,
                    "blank": b"{}",
                    "history": self._store_history(number, history),
                },
            )

    def put_trial(self, run: str, trial: Trial, history: History | None) -> None:
        """Stores a trial and its history, replacing any of the run's with the same id, model and repeat."""
        with self.database.writing() as connection:
            number = self._run_number(run)
            key = (number, trial.index, trial.id, trial.model, trial.repeat)
            connection.execute(
                "INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (*key, trial.passed, encode(trial), self._store_history(number, history)),
            )

    def update_trial(self, run: str, trial: Trial) -> None:
        """Replaces a trial's verdict, as after a review. Its history stays."""
        with self.database.writing() as connection:
            changed = connection.execute(
                "UPDATE trials SET passed = ?, record = ? "
                f"WHERE run = {_RUN_NUMBER} AND id = ? AND model = ? AND repeat = ?",
                (trial.passed, encode(trial), run, trial.id, trial.model, trial.repeat),
            )
            if not changed.rowcount:
                raise TripupError(f"run {run} has no trial {trial.id}.")

    def runs(self, build: str | None = None, *, with_trials: bool = False) -> list[Run]:
        """Returns the runs of one build, or of all, oldest first."""
        only = _HAS_TRIALS if with_trials else "TRUE"
        query = f"SELECT record FROM runs WHERE build = coalesce(?, build) AND {only} ORDER BY started, number"
        return [self._read(record, Run) for (record,) in self.database.rows(query, build)]

    def run(self, run: str) -> Run | None:
        """Returns the run with this id, or None."""
        return self._find_record(Run, "SELECT record FROM runs WHERE id = ?", run)

    def last_run(self) -> Run:
        """Returns the latest run that has a trial. Raises `TripupError` if there is none."""
        query = f"SELECT record FROM runs WHERE {_HAS_TRIALS} ORDER BY started DESC, number DESC"
        run = self._find_record(Run, query)
        if run is None:
            raise TripupError("the catalog holds no trial yet. Run `tripup run -- COMMAND` first.")
        return run

    def counts(self) -> dict[str, tuple[int, int]]:
        """Returns, by run id, how many trials the run has and how many of them failed."""
        query = "SELECT runs.id, count(*), sum(passed IS 0) FROM trials JOIN runs ON run = number GROUP BY run"
        return {run: (trials, failed) for run, trials, failed in self.database.rows(query)}

    def running(self) -> set[str]:
        """Returns the ids of the runs that another live process is still writing."""
        running = set()
        for run, owner in self.database.rows("SELECT id, owner FROM runs WHERE NOT finished AND owner != ''"):
            pid = int(owner.partition("@")[0])
            if pid != os.getpid() and _process_identity(pid) == owner:
                running.add(run)
        return running

    def unfinished_run(self) -> tuple[str, dict[str, Any]] | None:
        """Returns the id and the settings of the latest run that was stopped after its baseline, if any."""
        running = self.running()
        for run in reversed(self.runs()):
            if run.finished or run.imported or run.id in running:
                continue
            if run.settings and self.scenarios(run.id):
                return run.id, run.settings
        return None

    def scenarios(self, run: str) -> list[Scenario]:
        """Returns a run's scenarios, in the order in which they were stored."""
        query = f"SELECT record FROM scenarios WHERE run = {_RUN_NUMBER} ORDER BY rowid"
        return [self._read(record, Scenario) for (record,) in self.database.rows(query, run)]

    def fingerprints(self, run: str) -> dict[str, Fingerprint]:
        """Returns a run's fingerprints, by scenario id."""
        query = f"SELECT id, fingerprint FROM scenarios WHERE run = {_RUN_NUMBER} ORDER BY rowid"
        return {scenario: self._read(record, Fingerprint) for scenario, record in self.database.rows(query, run)}

    def trials(self, run: str, *, by_case: bool = False) -> Iterator[Trial]:
        """Yields a run's trials in the plan's order, or with the repeats of each case together.

        One is in memory at a time.
        """
        order = "id, model, repeat" if by_case else "position"
        for (record,) in self.database.rows(
            f"SELECT record FROM trials WHERE run = {_RUN_NUMBER} ORDER BY {order}", run
        ):
            yield self._read(record, Trial)

    def trial_at(self, run: str, index: int) -> Trial | None:
        """Returns the trial at this index of the run's plan, or None."""
        query = f"SELECT record FROM trials WHERE run = {_RUN_NUMBER} AND position = ?"
        return self._find_record(Trial, query, run, index)

    def finished(self, run: str) -> set[tuple[str, str, int]]:
        """Returns the (id, model, repeat) of each trial that the run has stored."""
        return set(self.database.rows(f"SELECT id, model, repeat FROM trials WHERE run = {_RUN_NUMBER}", run))

    def find_trial(self, prefix: str, build: str | None = None) -> StoredTrial:
        """Returns the trial whose id starts with `prefix`, from the latest run that has it.

        Of several repeats or models, it prefers one that failed. Raises `TripupError` unless just one id matches.
        """
        prefix = prefix.lower()
        trial_id = self._complete_id(prefix)
        found = None
        if trial_id is not None:
            found = self.database.row(
                "SELECT runs.record, trials.record FROM trials JOIN runs ON run = number "
                "WHERE trials.id = ? AND build = coalesce(?, build) "
                "ORDER BY started DESC, number DESC, coalesce(passed, 0.5), position",
                trial_id,
                build,
            )
        if not found:
            place = f'build "{build}"' if build else "the catalog"
            raise TripupError(f'{place} has no trial whose id starts with "{prefix}". `tripup catalog` lists them.')
        run = self._read(found[0], Run)
        trial = self._read(found[1], Trial)
        # A run that came from a report does not say how to start the agent, but an earlier one here may.
        return StoredTrial(run.id, trial, run.settings or self._latest_settings(trial.id))

    def find_trial_of_run(self, prefix: str, run_id: str, index: int | None = None) -> StoredTrial:
        """Returns the run's trial whose id starts with `prefix`: the one at `index` of its plan, or else the first."""
        run = self.run(run_id)
        if run is None:
            raise TripupError(
                f'the catalog has no run "{run_id}". It may be pruned, or from another machine: `tripup import` adds a '
                f"report or an export. With the id alone, {prefix}, the latest run here that has the trial is used."
            )
        trial = self._find_record(
            Trial,
            f"SELECT record FROM trials WHERE run = {_RUN_NUMBER} AND id = ? AND position = coalesce(?, position) "
            "ORDER BY position",
            run_id,
            self._complete_id(prefix.lower(), run_id),
            index,
        )
        if trial is None:
            place = "" if index is None else f" at index {index}"
            raise TripupError(f'run {run_id} has no trial{place} whose id starts with "{prefix}".')
        return StoredTrial(run.id, trial, run.settings or self._latest_settings(trial.id))

    def _complete_id(self, prefix: str, run: str | None = None) -> str | None:
        """Returns the trial id that starts with `prefix`, or None. Raises `TripupError` if there are several."""
        if not prefix.isalnum():
            return None
        query = (
            "SELECT DISTINCT trials.id FROM trials JOIN runs ON run = number WHERE trials.id >= ?1 "
            "AND trials.id < ?1 || '~' AND runs.id = coalesce(?2, runs.id) ORDER BY trials.id LIMIT ?3"
        )
        matches = [match for (match,) in self.database.rows(query, prefix, run, _MOST_CHOICES + 1)]
        if len(matches) > 1:
            choices = ", ".join(matches[:_MOST_CHOICES])
            if len(matches) > _MOST_CHOICES:
                choices += ", …"
            raise TripupError(f'several trials have an id that starts with "{prefix}" ({choices}). Give more digits.')
        return next(iter(matches), None)

    def _latest_settings(self, trial_id: str) -> dict[str, Any]:
        """Returns the settings of the latest run that holds the trial and has any."""
        query = "SELECT record FROM runs WHERE number IN (SELECT run FROM trials WHERE id = ?) ORDER BY started DESC"
        for (record,) in self.database.rows(query, trial_id):
            settings = self._read(record, Run).settings
            if settings:
                return settings
        return {}

    def short_id(self, trial: str) -> str:
        """Returns the shortest prefix of a trial's id, of four digits or more, that names no other trial."""
        neighbours = self.database.row(
            "SELECT (SELECT max(id) FROM trials WHERE id < ?1), (SELECT min(id) FROM trials WHERE id > ?1)", trial
        )
        for length in range(_SHORTEST_ID, len(trial)):
            prefix = trial[:length]
            if not any(other and other.startswith(prefix) for other in neighbours):
                return prefix
        return trial

    def history(self, run: str, index: int) -> History:
        """Returns the history of a trial. Raises `TripupError` if none is stored."""
        history = self.find_history(run, index)
        if history:
            return history
        raise TripupError(f"run {run} has no history for this trial: a merged run holds verdicts only.")

    def baseline(self, run: str, scenario_id: str) -> History:
        """Returns the history of a scenario's baseline. Raises `TripupError` if none is stored."""
        history = self.find_baseline(run, scenario_id)
        if history:
            return history
        raise TripupError(f"run {run} has no history for this baseline: a merged run holds verdicts only.")

    def find_history(self, run: str, index: int) -> History | None:
        """Returns the history of a trial, or None if none is stored."""
        return self._history(f"SELECT run, history FROM trials WHERE run = {_RUN_NUMBER} AND position = ?", run, index)

    def find_baseline(self, run: str, scenario_id: str) -> History | None:
        """Returns the history of a scenario's baseline, or None if none is stored."""
        return self._history(
            f"SELECT run, history FROM scenarios WHERE run = {_RUN_NUMBER} AND id = ?", run, scenario_id
        )

    def remove(self, runs: list[str]) -> None:
        """Deletes these runs, and shrinks the file."""
        for run in runs:  # one at a time, which needs the least room on a disk that is nearly full
            with self.database.writing() as connection:
                connection.execute("DELETE FROM runs WHERE id = ?", (run,))
        with suppress(TripupError):  # with no room to shrink the file, later runs still reuse what was freed
            self.database.row("VACUUM")

    def _history(self, query: str, *values: object) -> History | None:
        """Unpacks the history that a query selects along with its run's number."""
        number, stored = self.database.row(query, *values) or (None, None)
        if not stored:
            return None

        def read_part(digest: str) -> bytes:
            found = self.database.row("SELECT body FROM parts WHERE run = ? AND hash = ?", number, digest)
            if not found:
                raise self.database.unusable(LookupError("a message is missing"))
            return bytes(found[0])

        with self.database.explaining_errors():
            return unpack(stored, read_part)

    def _store_history(self, number: int, history: History | None) -> bytes | None:
        """Stores the shared parts of a history, and returns the rest of it for the caller to store."""
        if history is None:
            return None
        packed, parts = pack(history)
        with self.database.writing() as connection:
            rows = [(number, digest, body) for digest, body in parts.items()]
            connection.executemany("INSERT OR IGNORE INTO parts VALUES (?, ?, ?)", rows)
        return packed

    def _run_number(self, run: str) -> int:
        found = self.database.row("SELECT number FROM runs WHERE id = ?", run)
        if not found:
            raise TripupError(f"the catalog has no run {run}.")
        return int(found[0])

    def _find_record(self, kind: type[T], query: str, *values: object) -> T | None:
        found = self.database.row(query, *values)
        if not found:
            return None
        return self._read(found[0], kind)

    def _read(self, record: bytes, kind: type[T]) -> T:
        with self.database.explaining_errors():
            return lost_times.decode(record, kind)


def _process_identity(pid: int) -> str:
    """Names a live process in a way that a later one with the same pid cannot share."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return ""
        return f"{pid}@{process.create_time():.0f}"
    except psutil.Error:
        return ""
