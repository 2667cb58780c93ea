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
    def __init__(self, variables: Sequence[str], environment: Mapping[str, str], home: Path, scratch: Path) -> None:
        self.is_whole = True  # the start state of each is known
        self._databases = [_named(variable, environment) for variable in dict.fromkeys(variables)]
        self._folder, self._scratch = home / "start", scratch

    async def record(self, facts: ScenarioFacts) -> None:
        """Saves each as the start state of a new baseline."""
        for database in self._databases:
            await database.open()
            facts.databases[database.variable] = name = secrets.token_hex(8)
            await database.save(self._folder / f"{name}.dump")
            await database.start_from(self._folder / f"{name}.dump")

    async def rewind(self, facts: ScenarioFacts) -> None:
        """From now on, copies are as the recorded baseline found them, or if that is not known, as they are today."""
        for database in self._databases:
            await database.open()
            dump = self._folder / f"{facts.databases.get(database.variable)}.dump"
            if not dump.is_file():
                self.is_whole, dump = False, self._scratch / f"{secrets.token_hex(8)}.dump"
                await database.save(dump)
            await database.start_from(dump)

    @contextlib.asynccontextmanager
    async def copies(self) -> AsyncIterator[Copies]:
        async with contextlib.AsyncExitStack() as stack:
            yield {database.variable: await stack.enter_async_context(database.copy()) for database in self._databases}

    def variables(self, copies: Copies, aliased: bool) -> dict[str, str]:
        """A database that has no copy is named itself. `aliased` needs intercepted connections."""
        return {one.variable: one.url_of(copies.get(one.variable), aliased) for one in self._databases}

    async def changes(self, copies: Copies) -> list[Change]:
        """Of these copies. A database that has none is read itself."""
        return [change for one in self._databases for change in await one.changes(copies.get(one.variable))]

    def real_place(self, destination: Destination) -> Destination | None:
        """The server that an aliased URL stands for."""
        return next(filter(None, (database.real_place(destination) for database in self._databases)), None)

    async def close(self) -> None:
        for database in self._databases:
            await database.close()


def _named(variable: str, environment: Mapping[str, str]) -> "PostgresDatabase":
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
