"""Runs from one catalog to another. An export is itself a catalog, so it has the same format and migrations."""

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
_SQLITE = b"SQLite format 3\0"


def _as_it_is(record: T) -> T:
    return record


def copy_run(source: Catalog, target: Catalog, run: Run, edit: Callable[[Any], Any] = _as_it_is) -> None:
    """Each record passes through `edit` on its way."""
    with target.database.writing():
        target.put_run(edit(replace(run, imported=True)))
        prints = source.fingerprints(run.id)
        for scenario in source.scenarios(run.id):
            baseline = source.find_baseline(run.id, scenario.id)
            target.put_scenario(run.id, edit(scenario), baseline and edit(baseline), edit(prints[scenario.id]))
        for trial in source.trials(run.id):
            check_ids(trial.id)
            history = source.find_history(run.id, trial.index)
            target.put_trial(run.id, edit(trial), history and edit(history))


def absorb(source: Catalog, target: Catalog, runs: list[Run]) -> list[Run]:
    """Copy the notes, and those of the runs that the target lacks or has less of. All or nothing."""
    copied = []
    with target.database.writing():
        for run in runs:
            check_ids(run.id)
            known = target.run(run.id)
            if not known or source.finished(run.id) > target.finished(run.id) or run.finished > known.finished:
                copy_run(source, target, run)
                copied.append(run)
        for kind, key, format, value in source.notes.raw():
            target.notes.put(kind, key, msgspec.Raw(value), format=format, replace=False)
    return copied


def check_ids(*ids: str) -> None:
    """Ids from elsewhere end up in file names, links and printed commands."""
    for one in ids:
        if not re.fullmatch(r"\w[\w.:-]{0,79}", one, re.ASCII):
            raise TripupError(f'"{one[:80]}" is not an id that tripup wrote.')


@contextmanager
def scratch() -> Iterator[Catalog]:
    """An empty catalog that is gone afterwards."""
    with tempfile.TemporaryDirectory() as folder, Catalog(CatalogDatabase(Path(folder, "catalog.db"))) as catalog:
        yield catalog


def as_one_file(catalog: Catalog) -> Iterator[bytes]:
    catalog.database.row("PRAGMA journal_mode = DELETE")  # folds the log in, and needs none to be read
    with catalog.database.path.open("rb") as file:
        while chunk := file.read(1 << 20):
            yield chunk


def is_export(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_SQLITE)) == _SQLITE
    except OSError as error:
        raise TripupError(f"cannot read {path}: {error.strerror}.") from error


@contextmanager
def opened(path: Path) -> Iterator[Catalog]:
    """A copy of an export, so that migrating it leaves the file as it was."""

    class Export(CatalogDatabase):
        @staticmethod
        def unusable(error: Exception) -> TripupError:
            return TripupError(f"{path} is not a whole export ({error}). Write it again with `tripup export`.")

    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "catalog.db")
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as source:
                (found,) = source.execute("PRAGMA user_version").fetchone()
                refuse_newer(str(path), found, len(MIGRATIONS))
                if not found or source.execute("PRAGMA quick_check").fetchone() != ("ok",):
                    raise sqlite3.DatabaseError("it fails SQLite's check" if found else "it is some other database")
                with closing(sqlite3.connect(copy)) as target:
                    source.backup(target)
        except sqlite3.DatabaseError as error:
            raise Export.unusable(error) from None
        with Catalog(Export(copy)) as catalog:
            yield catalog
