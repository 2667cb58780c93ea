"""The PostgreSQL databases of one scenario, which `--database` names."""

import contextlib
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tripup.core.changes import Change
from tripup.errors import TripupError, did_you_mean
from tripup.sandbox.supervisor import Destination
from tripup.store.recording.file import ScenarioFacts

if TYPE_CHECKING:
    from tripup.sandbox.postgres import PostgresDatabase

Copies = Mapping[str, str]  # by variable: the name of a run's own copy


class Databases:
    """Saves the start state of a scenario's databases, gives each run copies of them, and reads what it changed."""

    def __init__(self, variables: Sequence[str], environment: Mapping[str, str], home: Path, scratch: Path) -> None:
        self.knows_start_state = True  # of every database
        self._databases = [_database_named_by(variable, environment) for variable in dict.fromkeys(variables)]
        self._folder = home / "start"
        self._scratch = scratch

    async def record(self, facts: ScenarioFacts) -> None:
        """Saves each database as the start state of a new baseline."""
        for database in self._databases:
            await database.open()
            name = secrets.token_hex(8)
            facts.databases[database.variable] = name
            await database.save(self._folder / f"{name}.dump")
            await database.start_from(self._folder / f"{name}.dump")

    async def rewind(self, facts: ScenarioFacts) -> None:
        """Makes later copies start as the recorded baseline did, or as the databases are today if that is unknown."""
        for database in self._databases:
            await database.open()
            dump = self._folder / f"{facts.databases.get(database.variable)}.dump"
            if not dump.is_file():
                self.knows_start_state = False
                dump = self._scratch / f"{secrets.token_hex(8)}.dump"
                await database.save(dump)
            await database.start_from(dump)

    @contextlib.asynccontextmanager
    async def copies(self) -> AsyncIterator[Copies]:
        """Makes a copy of each database for one run, and drops them afterwards."""
        async with contextlib.AsyncExitStack() as stack:
            yield {database.variable: await stack.enter_async_context(database.copy()) for database in self._databases}

    def variables(self, copies: Copies, aliased: bool) -> dict[str, str]:
        """Returns the URL to put in each variable: that of the copy, or of the real database if it has none.

        `aliased` needs intercepted connections. See `PostgresDatabase.url_of`.
        """
        return {
            database.variable: database.url_of(copies.get(database.variable), aliased) for database in self._databases
        }

    async def changes(self, copies: Copies) -> list[Change]:
        """Returns how these copies differ from the start state. A database that has no copy is read itself."""
        changes = []
        for database in self._databases:
            changes += await database.changes(copies.get(database.variable))
        return changes

    def real_destination(self, destination: Destination) -> Destination | None:
        """Returns the server that an aliased URL stands for, or None if the destination is no alias."""
        for database in self._databases:
            server = database.real_destination(destination)
            if server:
                return server
        return None

    async def close(self) -> None:
        """Drops the copies that are left, and disconnects."""
        for database in self._databases:
            await database.close()


def _database_named_by(variable: str, environment: Mapping[str, str]) -> "PostgresDatabase":
    """Returns the database whose URL the variable holds. Raises TripupError if it is unset, or psycopg is missing."""
    if not environment.get(variable):
        hint = did_you_mean(variable, [name for name, value in environment.items() if value.startswith("postgres")])
        raise TripupError(
            f"--database {variable}: no such variable is set. Name one that holds the URL. {hint}".strip()
        )
    try:
        from tripup.sandbox.postgres import PostgresDatabase
    except ImportError:
        raise TripupError("--database needs psycopg. Install it with: pip install 'tripup[postgres]'") from None
    return PostgresDatabase(variable, environment[variable])
