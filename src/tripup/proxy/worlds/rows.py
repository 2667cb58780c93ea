"""The rows of a database, and how they differ from earlier ones."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tripup.core.end_state import Row, RowChange

Snapshot = dict[str, Counter[tuple[Any, ...]]]  # by table
Sent = dict[str, set[str]]  # each value that the agent wrote, and the names under which it did


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def snapshot(db: sqlite3.Connection) -> Snapshot:
    """Returns every row of every table."""
    tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'").fetchall()
    return {name: Counter(map(tuple, db.execute(f"SELECT * FROM {_quoted(name)}"))) for (name,) in tables}


def changes(db: sqlite3.Connection, start: Snapshot, world: str, sent: Sent) -> list[RowChange]:
    """Returns the rows that differ from `start`, with the columns marked whose values the world made up."""
    found = []
    chosen = set()  # the keys that the world made up
    for table, rows in snapshot(db).items():
        keys = [column[1] for column in db.execute(f"PRAGMA table_info({_quoted(table)})") if column[5]]
        for before, after in _paired(db, table, keys, start.get(table, Counter()), rows):
            new = after if after and before is None else {}
            own = [key for key in keys if key in new and not _was_sent(table, key, new[key], sent)]
            chosen |= {new[key] for key in own if isinstance(new[key], str)}
            found.append(RowChange(f"{world}.{table}", before, after, own))
    for change in found:
        referring = [name for name, value in (change.after or {}).items() if value in chosen]
        change.generated = sorted({*change.generated, *referring})
    return found


def _was_sent(table: str, key: str, value: Any, sent: Sent) -> bool:
    """Returns whether the agent chose a key. A small number is sent under many names, so its name must fit too."""
    names = sent.get(str(value), set())
    return bool(names if isinstance(value, str) else names & {key, f"{table.removesuffix('s')}_{key}"})


def _paired(
    db: sqlite3.Connection, table: str, keys: list[str], old: Counter[Any], new: Counter[Any]
) -> Iterator[tuple[Row | None, Row | None]]:
    """Yields a table's changed rows as before and after, matched by primary key."""
    columns = [column[0] for column in db.execute(f"SELECT * FROM {_quoted(table)} LIMIT 0").description]

    def named(rows: Counter[Any]) -> Iterator[Row]:
        for row in rows.elements():
            values = (value.hex() if isinstance(value, bytes) else value for value in row)
            yield dict(zip(columns, values, strict=False))

    gone = {tuple(map(row.get, keys)) or number: row for number, row in enumerate(named(old - new))}
    for row in named(new - old):
        yield gone.pop(tuple(map(row.get, keys)), None), row
    yield from ((row, None) for row in gone.values())
