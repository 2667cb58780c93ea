"""The catalog: runs, their scenarios and trials, and the history of each."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import psutil
from msgspec import Struct

from tripup.core.calls import History
from tripup.core.verdicts import Scenario, Trial
from tripup.errors import TripupError
from tripup.store.catalog.database import CatalogDatabase
from tripup.store.catalog.fingerprint import Fingerprint
from tripup.store.catalog.home import make_home
from tripup.store.catalog.notes import NoteStore
from tripup.store.catalog.packing import encode, pack, unpack

T = TypeVar("T")
_RUN = "(SELECT number FROM runs WHERE id = ?)"
_HAS_TRIALS = "EXISTS (SELECT 1 FROM trials WHERE run = number)"


class Run(Struct, kw_only=True):
    id: str
    started: str  # RFC 3339
    build: str = ""
    seed: int = 0
    shard: str = ""
    settings: dict[str, Any] = {}
    finished: bool = False
    imported: bool = False  # from another catalog, so never resumed here
    upstream_calls: int = 0
    upstream_tokens: int = 0


class StoredTrial(Struct):
    run: str
    trial: Trial
    settings: dict[str, Any]


class Catalog:
    """Every write is on disk when it returns, and several processes may write at once."""

    def __init__(self, database: CatalogDatabase) -> None:
        self.database = database
        self.notes = NoteStore(database)

    @classmethod
    def open(cls, root: Path, *, create: bool = True) -> Self:
        path = root / ".tripup" / "catalog.db"
        if not create and not path.exists():
            raise TripupError(f"there is no catalog in {root}. Run `tripup run -- COMMAND` here first.")
        try:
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
        started = datetime.fromisoformat(run.started).timestamp()
        owner = "" if run.finished or run.imported else _process_mark(os.getpid())
        with self.database.writing() as connection:
            connection.execute(
                "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE "
                "SET finished = excluded.finished, owner = excluded.owner, record = excluded.record",
                (run.id, started, run.build, run.finished, owner, encode(run)),
            )

    def put_scenario(
        self, run: str, scenario: Scenario, history: History | None = None, fingerprint: Fingerprint | None = None
    ) -> None:
        """File a scenario, or bring it up to date. What is not given stays as it was."""
        with self.database.writing() as connection:
            number = self._number(run)
            connection.execute(
                "INSERT INTO scenarios VALUES (:run, :id, :record, coalesce(:print, :blank), :history) "
                "ON CONFLICT (run, id) DO UPDATE SET record = :record, "
                "fingerprint = coalesce(:print, fingerprint), history = coalesce(:history, history)",
                {
                    "run": number,
                    "id": scenario.id,
                    "record": encode(scenario),
                    "print": fingerprint and encode(fingerprint),
                    "blank": b"{}",
                    "history": self._stored(number, history),
                },
            )

    def put_trial(self, run: str, trial: Trial, history: History | None) -> None:
        with self.database.writing() as connection:
            number = self._number(run)
            key = (number, trial.index, trial.id, trial.model, trial.repeat)
            connection.execute(
                "INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (*key, trial.passed, encode(trial), self._stored(number, history)),
            )

    def update_trial(self, run: str, trial: Trial) -> None:
        """Replace a trial's verdict, as after a review. Its history stays."""
        with self.database.writing() as connection:
            changed = connection.execute(
                f"UPDATE trials SET passed = ?, record = ? WHERE run = {_RUN} AND id = ? AND model = ? AND repeat = ?",
                (trial.passed, encode(trial), run, trial.id, trial.model, trial.repeat),
            )
            if not changed.rowcount:
                raise TripupError(f"run {run} has no trial {trial.id}.")

    def runs(self, build: str | None = None, *, with_trials: bool = False) -> list[Run]:
        """Oldest first."""
        only = _HAS_TRIALS if with_trials else "TRUE"
        query = f"SELECT record FROM runs WHERE build = coalesce(?, build) AND {only} ORDER BY started, number"
        return [self._read(record, Run) for (record,) in self.database.rows(query, build)]

    def run(self, run: str) -> Run | None:
        found = self.database.row("SELECT record FROM runs WHERE id = ?", run)
        return self._read(found[0], Run) if found else None

    def last_run(self) -> Run:
        """The latest run that has a trial."""
        if found := self.database.row(
            f"SELECT record FROM runs WHERE {_HAS_TRIALS} ORDER BY started DESC, number DESC"
        ):
            return self._read(found[0], Run)
        raise TripupError("the catalog holds no trial yet. Run `tripup run -- COMMAND` first.")

    def counts(self) -> dict[str, tuple[int, int]]:
        """By run: its trials, and how many of them failed."""
        query = "SELECT runs.id, count(*), sum(passed IS 0) FROM trials JOIN runs ON run = number GROUP BY run"
        return {run: (trials, failed) for run, trials, failed in self.database.rows(query)}

    def running(self) -> set[str]:
        """The runs that another process is still filing."""
        owners = self.database.rows("SELECT id, owner FROM runs WHERE NOT finished AND owner != ''")
        pids = {run: (int(owner.partition("@")[0]), owner) for run, owner in owners}
        return {run for run, (pid, owner) in pids.items() if pid != os.getpid() and _process_mark(pid) == owner}

    def unfinished_run(self) -> tuple[str, dict[str, Any]] | None:
        """The latest run that was stopped after its baseline, and its settings."""
        running = self.running()
        for run in reversed(self.runs()):
            if not (run.finished or run.imported or run.id in running) and run.settings and self.scenarios(run.id):
                return run.id, run.settings
        return None

    def scenarios(self, run: str) -> list[Scenario]:
        query = f"SELECT record FROM scenarios WHERE run = {_RUN} ORDER BY rowid"
        return [self._read(record, Scenario) for (record,) in self.database.rows(query, run)]

    def fingerprints(self, run: str) -> dict[str, Fingerprint]:
        """By scenario id."""
        query = f"SELECT id, fingerprint FROM scenarios WHERE run = {_RUN} ORDER BY rowid"
        return {scenario: self._read(record, Fingerprint) for scenario, record in self.database.rows(query, run)}

    def trials(self, run: str, *, by_case: bool = False) -> Iterator[Trial]:
        """In the plan's order, or with the repeats of each case together. One is in memory at a time."""
        order = "id, model, repeat" if by_case else "position"
        for (record,) in self.database.rows(f"SELECT record FROM trials WHERE run = {_RUN} ORDER BY {order}", run):
            yield self._read(record, Trial)

    def trial_at(self, run: str, index: int) -> Trial | None:
        found = self.database.row(f"SELECT record FROM trials WHERE run = {_RUN} AND position = ?", run, index)
        return self._read(found[0], Trial) if found else None

    def finished(self, run: str) -> set[tuple[str, str, int]]:
        """The (id, model, repeat) of each trial that the run has filed."""
        return set(self.database.rows(f"SELECT id, model, repeat FROM trials WHERE run = {_RUN}", run))

    def find_trial(self, prefix: str, build: str | None = None) -> StoredTrial:
        """The trial from the latest run that has it. Of several repeats or models, one that failed."""
        prefix = prefix.lower()
        ids = "SELECT DISTINCT id FROM trials WHERE id >= ?1 AND id < ?1 || '~' ORDER BY id LIMIT 6"
        matches = [match for (match,) in self.database.rows(ids, prefix)] if prefix.isalnum() else []
        if len(matches) > 1:
            choices = ", ".join(matches[:5]) + (", …" if len(matches) > 5 else "")
            raise TripupError(f'"{prefix}" starts the ids of several trials ({choices}). Give more digits.')
        found = matches and self.database.row(
            "SELECT runs.record, trials.record FROM trials JOIN runs ON run = number "
            "WHERE trials.id = ? AND build = coalesce(?, build) "
            "ORDER BY started DESC, number DESC, coalesce(passed, 0.5), position",
            matches[0],
            build,
        )
        if not found:
            place = f'build "{build}"' if build else "the catalog"
            raise TripupError(f'{place} has no trial whose id starts with "{prefix}". `tripup catalog` lists them.')
        run = self._read(found[0], Run)
        # A run that came from a report does not say how to start the agent, but an earlier one here may.
        holders = "SELECT record FROM runs WHERE number IN (SELECT run FROM trials WHERE id = ?) ORDER BY started DESC"
        known = (self._read(record, Run).settings for (record,) in self.database.rows(holders, matches[0]))
        return StoredTrial(run.id, self._read(found[1], Trial), run.settings or next(filter(None, known), {}))

    def short_id(self, trial: str) -> str:
        """The shortest prefix, of four digits or more, that names no other trial."""
        neighbours = self.database.row(
            "SELECT (SELECT max(id) FROM trials WHERE id < ?1), (SELECT min(id) FROM trials WHERE id > ?1)", trial
        )
        prefixes = (trial[:length] for length in range(4, len(trial)))
        return next((p for p in prefixes if not any(other and other.startswith(p) for other in neighbours)), trial)

    def history(self, run: str, index: int) -> History:
        if history := self.find_history(run, index):
            return history
        raise TripupError(f"run {run} has no history for this trial: a merged run holds verdicts only.")

    def baseline(self, run: str, scenario_id: str) -> History:
        if history := self.find_baseline(run, scenario_id):
            return history
        raise TripupError(f"run {run} has no history for this baseline: a merged run holds verdicts only.")

    def find_history(self, run: str, index: int) -> History | None:
        return self._history(f"SELECT run, history FROM trials WHERE run = {_RUN} AND position = ?", run, index)

    def find_baseline(self, run: str, scenario_id: str) -> History | None:
        return self._history(f"SELECT run, history FROM scenarios WHERE run = {_RUN} AND id = ?", run, scenario_id)

    def remove(self, runs: list[str]) -> None:
        for run in runs:  # one at a time, which needs the least room on a disk that is nearly full
            with self.database.writing() as connection:
                connection.execute("DELETE FROM runs WHERE id = ?", (run,))
        with suppress(TripupError):  # with no room to shrink the file, later runs still reuse what was freed
            self.database.row("VACUUM")

    def _history(self, query: str, *values: object) -> History | None:
        number, stored = self.database.row(query, *values) or (None, None)

        def part(digest: str) -> bytes:
            if not (found := self.database.row("SELECT body FROM parts WHERE run = ? AND hash = ?", number, digest)):
                raise self.database.unusable(LookupError("a message is missing"))
            return bytes(found[0])

        with self.database.explained():
            return unpack(stored, part) if stored else None

    def _stored(self, number: int, history: History | None) -> bytes | None:
        if history is None:
            return None
        packed, parts = pack(history)
        with self.database.writing() as connection:
            rows = [(number, digest, body) for digest, body in parts.items()]
            connection.executemany("INSERT OR IGNORE INTO parts VALUES (?, ?, ?)", rows)
        return packed

    def _number(self, run: str) -> int:
        if not (found := self.database.row("SELECT number FROM runs WHERE id = ?", run)):
            raise TripupError(f"the catalog has no run {run}.")
        return int(found[0])

    def _read(self, record: bytes, kind: type[T]) -> T:
        with self.database.explained():
            return msgspec.json.decode(record, type=kind)


def _process_mark(pid: int) -> str:
    """Names a live process in a way that a later one with the same pid cannot share."""
    try:
        process = psutil.Process(pid)
        return "" if process.status() == psutil.STATUS_ZOMBIE else f"{pid}@{process.create_time():.0f}"
    except psutil.Error:
        return ""
