"""Copies runs from one catalog to another. An export is itself a catalog, so it has the same format and migrations."""

import re
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from tripup.errors import TripupError, refuse_newer
from tripup.store.catalog.database import MIGRATIONS, CatalogDatabase
from tripup.store.catalog.store import Catalog, Run

T = TypeVar("T")
_SQLITE_HEADER = b"SQLite format 3\0"
_CHUNK_BYTES = 1 << 20


def _unchanged(record: T) -> T:
    return record


def copy_run(source: Catalog, target: Catalog, run: Run, edit: Callable[[Any], Any] = _unchanged) -> None:
    """Copies a run with its scenarios, trials and histories. Each record passes through `edit` on its way."""
    with target.database.writing():
        target.put_run(edit(replace(run, imported=True)))
        fingerprints = source.fingerprints(run.id)
        for scenario in source.scenarios(run.id):
            baseline = source.find_baseline(run.id, scenario.id)
            if baseline:
                baseline = edit(baseline)
            target.put_scenario(run.id, edit(scenario), baseline, edit(fingerprints[scenario.id]))
        for trial in source.trials(run.id):
            check_ids(trial.id)
            history = source.find_history(run.id, trial.index)
            if history:
                history = edit(history)
            target.put_trial(run.id, edit(trial), history)


def _adds_to_target(source: Catalog, target: Catalog, run: Run) -> bool:
    """Returns whether the target lacks the run, some of its trials, or the fact that it finished."""
    known = target.run(run.id)
    if known is None:
        return True
    has_more_trials = source.finished(run.id) > target.finished(run.id)
    return has_more_trials or (run.finished and not known.finished)


def copy_new_runs(source: Catalog, target: Catalog, runs: list[Run]) -> list[Run]:
    """Copies the notes, and those of the runs that the target lacks or has less of, in one transaction.

    Returns the runs that were copied.
    """
    copied = []
    with target.database.writing():
        for run in runs:
            check_ids(run.id)
            if _adds_to_target(source, target, run):
                copy_run(source, target, run)
                copied.append(run)
        for kind, key, format, value in source.notes.raw():
            target.notes.put(kind, key, msgspec.Raw(value), format=format, replace=False)
    return copied


def check_ids(*ids: str) -> None:
    """Refuses ids that tripup could not have written.

    Ids from elsewhere end up in file names, links and printed commands.
    """
    for one in ids:
        if not re.fullmatch(r"\w[\w.:-]{0,79}", one, re.ASCII):
            raise TripupError(f'"{one[:80]}" is not an id that tripup wrote.')


@contextmanager
def temporary_catalog() -> Iterator[Catalog]:
    """Opens an empty, temporary catalog, which is deleted after the block."""
    with tempfile.TemporaryDirectory() as folder, Catalog(CatalogDatabase(Path(folder, "catalog.db"))) as catalog:
        yield catalog


def as_one_file(catalog: Catalog) -> Iterator[bytes]:
    """Yields the bytes of the catalog as a single SQLite file."""
    catalog.database.row("PRAGMA journal_mode = DELETE")  # folds the log in, and needs none to be read
    with catalog.database.path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def is_export(path: Path) -> bool:
    """Returns whether the file is an SQLite database, as an export is."""
    try:
        with path.open("rb") as file:
            return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    except OSError as error:
        raise TripupError(f"cannot read {path}: {error.strerror}.") from error


@contextmanager
def open_export(path: Path) -> Iterator[Catalog]:
    """Opens a temporary copy of an export, so that migrating it leaves the file as it was."""

    class Export(CatalogDatabase):
        @staticmethod
        def unusable(error: Exception) -> TripupError:
            return TripupError(f"{path} is not a whole export ({error}). Write it again with `tripup export`.")

    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "catalog.db")
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as source:
                (stored_format,) = source.execute("PRAGMA user_version").fetchone()
                refuse_newer(str(path), stored_format, len(MIGRATIONS))
                if not stored_format:
                    raise sqlite3.DatabaseError("it is some other database")
                if source.execute("PRAGMA quick_check").fetchone() != ("ok",):
                    raise sqlite3.DatabaseError("it fails SQLite's check")
                with closing(sqlite3.connect(copy)) as target:
                    source.backup(target)
        except sqlite3.DatabaseError as error:
            raise Export.unusable(error) from None
        with Catalog(Export(copy)) as catalog:
            yield catalog
