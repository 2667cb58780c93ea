"""Gives each run its own copy of a PostgreSQL database, as the recorded baseline found it."""

import asyncio
import contextlib
import itertools
import os
import re
import secrets
import shutil
import socket
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg
from psycopg import conninfo, sql

from tripup.core.changes import Change
from tripup.errors import TripupError
from tripup.sandbox.changes import job_rows
from tripup.sandbox.rows import TableRows, Tables, row_changes
from tripup.sandbox.supervisor import Destination

_URL = re.compile(r"postgres(?:ql)?(?P<driver>\+\w+)?://.*")
_COPY = r"^tripup_[0-9a-f]{12}_[0-9]+$"
_OWNER_LENGTH = len("tripup_") + 12
_CONNECT_TIMEOUT = 20  # seconds
_LONGEST_ERROR = 500  # characters
_TABLES = """
    SELECT n.nspname, c.relname, ARRAY(
        SELECT a.attname::text FROM pg_index i
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = ANY(i.indkey)
        WHERE i.indrelid = c.oid AND i.indisprimary ORDER BY a.attnum
    )
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind = 'r' AND n.nspname !~ '^(pg_|information_schema$)' AND has_table_privilege(c.oid, 'SELECT')
"""
# Each tripup keeps a session open under its own name, so a copy whose name has no session was left by a killed run.
_ABANDONED = """
    SELECT datname FROM pg_database
    WHERE datname ~ %s AND pg_has_role(datdba, 'USAGE')
    AND left(datname, %s) NOT IN (SELECT application_name FROM pg_stat_activity WHERE application_name IS NOT NULL)
"""


class PostgresDatabase:
    """The database that one variable names. Call `open` first, and `close` whatever happens."""

    def __init__(self, variable: str, url: str) -> None:
        found = _URL.fullmatch(url)
        if not found:
            raise TripupError(
                f"--database {variable}: it does not hold a PostgreSQL URL, such as postgresql://user@host/name. "
                "A SQLite file needs no flag."
            )
        self.variable = variable
        self._url = url
        self._libpq_url = url.replace(found["driver"] or "", "", 1)  # SQLAlchemy's URLs name their driver
        self._owner = f"tripup_{secrets.token_hex(6)}"  # begins the name of each copy
        self._reserved = socket.socket()  # holds the port that aliased URLs name
        self._numbers = itertools.count(1)
        self._copies: set[str] = set()
        self._start: Tables = {}
        self._session: psycopg.AsyncConnection[Any] | None = None

    @property
    def _template(self) -> str:
        return f"{self._owner}_0"

    @property
    def _alias_port(self) -> int:
        return int(self._reserved.getsockname()[1])

    async def open(self) -> None:
        """Connects to the server, and drops the copies that killed runs have left there."""
        self._reserved.bind(("127.0.0.1", 0))  # so that the port is no other server's
        async with self._explaining_errors():
            self._session = await self._connect(application_name=self._owner)
            abandoned = await self._session.execute(_ABANDONED, [_COPY, _OWNER_LENGTH])
            for (name,) in await abandoned.fetchall():
                await self._drop(name)

    async def close(self) -> None:
        """Drops the copies that are left, and disconnects."""
        self._reserved.close()
        if self._session:
            with contextlib.suppress(psycopg.Error):  # the next run drops what is left
                for name in list(self._copies):
                    await self._drop(name)
            await self._session.close()

    def real_destination(self, destination: Destination) -> Destination | None:
        """Returns the server's address, if the destination is the one that `url_of` gives in its place."""
        assert self._session
        port = self._session.info.port
        if destination.port is not None:
            if destination.port != self._alias_port:
                return None
            return Destination(destination.host, port)
        folder, found, _ = destination.host.partition(f"/.s.PGSQL.{self._alias_port}")
        if not found:
            return None
        return Destination(f"{folder}/.s.PGSQL.{port}")

    async def save(self, dump: Path) -> None:
        """Dumps the database, as it is now, to a file."""
        dump.parent.mkdir(parents=True, exist_ok=True)
        draft = dump.with_suffix(f".{os.getpid()}")
        draft.touch(0o600)
        await self._run("pg_dump", "--format=custom", f"--file={draft}")
        draft.replace(dump)

    async def start_from(self, dump: Path) -> None:
        """Makes later copies hold what this dump holds."""
        async with self._explaining_errors():
            await self._drop(self._template)
            await self._create(self._template, "template0")
            await self._run(
                "pg_restore", "--no-owner", "--no-privileges", "--no-comments", str(dump), on=self._template
            )
            self._start = await self._read(self._template)

    @contextlib.asynccontextmanager
    async def copy(self) -> AsyncIterator[str]:
        """Makes a copy of the start state, gives its name, and drops it afterwards."""
        name = f"{self._owner}_{next(self._numbers)}"
        async with self._explaining_errors():
            await self._create(name, self._template)
        try:
            yield name
        finally:
            async with self._explaining_errors():
                await self._drop(name)

    def url_of(self, name: str | None, aliased: bool) -> str:
        """Returns the URL of a copy, or with None that of the real database.

        An aliased one has a port of tripup's choice, which the sandbox leads to the server. So a connection that
        the agent makes to the server by any other address stands out, and is not taken for one to its copy.
        """
        url = urlsplit(self._url)
        host = url.netloc
        options = url.query
        if aliased:
            options = "&".join(option for option in options.split("&") if option and not option.startswith("port="))
            if url.hostname:
                host = re.sub(r"(:\d*)?$", f":{self._alias_port}", host, count=1)
            else:
                options = f"{options}&port={self._alias_port}".removeprefix("&")
        path = f"/{name}" if name else url.path
        query = f"?{options}" if options else ""
        return f"{url.scheme}://{host}{path}{query}"

    async def changes(self, name: str | None) -> list[Change]:
        """Returns how a copy, or with None the real database, differs from the start state."""
        async with self._explaining_errors():
            return job_rows(row_changes(self.variable, self._start, await self._read(name)))

    async def _connect(self, name: str | None = None, **options: str) -> psycopg.AsyncConnection[Any]:
        address = conninfo.make_conninfo(self._libpq_url, dbname=name, connect_timeout=_CONNECT_TIMEOUT, **options)
        return await psycopg.AsyncConnection.connect(address, autocommit=True)

    async def _create(self, name: str, template: str) -> None:
        assert self._session
        self._copies.add(name)
        await self._session.execute(
            sql.SQL("CREATE DATABASE {} TEMPLATE {}").format(*map(sql.Identifier, (name, template)))
        )

    async def _drop(self, name: str) -> None:
        assert self._session
        await self._session.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(sql.Identifier(name)))
        self._copies.discard(name)

    async def _read(self, name: str | None) -> Tables:
        tables = {}
        async with await self._connect(name) as connection:
            listing = await connection.execute(_TABLES)
            for schema, table, key in await listing.fetchall():
                query = sql.SQL("SELECT to_jsonb(whole.*)::text FROM ONLY {} whole").format(
                    sql.Identifier(schema, table)
                )
                cursor = await connection.execute(query)
                rows = Counter(row for (row,) in await cursor.fetchall())
                label = table if schema == "public" else f"{schema}.{table}"
                tables[label] = TableRows(key, rows)
        return tables

    async def _run(self, program: str, *arguments: str, on: str | None = None) -> None:
        """Runs one of PostgreSQL's client tools on the copy named by `on`, or else on the real database."""
        if not shutil.which(program):
            raise TripupError(f"--database needs {program}. Install PostgreSQL's client tools (postgresql-client).")
        settings = conninfo.conninfo_to_dict(self._libpq_url, dbname=on)
        password = settings.pop("password", None)  # other users can read a command line
        environment = dict(os.environ)
        if password:
            environment["PGPASSWORD"] = str(password)
        process = await asyncio.create_subprocess_exec(
            program,
            "--no-password",
            f"--dbname={conninfo.make_conninfo('', **settings)}",
            *arguments,
            env=environment,
            stdin=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
        )
        _, stderr = await process.communicate()
        if process.returncode:
            reason = stderr.decode(errors="replace")[:_LONGEST_ERROR]
            raise TripupError(f"--database {self.variable}: {program} failed. {reason}")

    @contextlib.asynccontextmanager
    async def _explaining_errors(self) -> AsyncIterator[None]:
        """Turns psycopg's errors into TripupErrors that say what to do."""
        try:
            yield
        except psycopg.errors.InsufficientPrivilege as error:
            fix = "Its user must be able to make databases: ALTER ROLE name CREATEDB."
            raise TripupError(f"--database {self.variable}: {str(error).strip()}. {fix}") from None
        except psycopg.Error as error:
            fix = "Check that the server is running, and that the URL works with psql."
            raise TripupError(f"--database {self.variable}: {str(error).strip()}\n{fix}") from None
