"""Follows the statements of one PostgreSQL connection, and says which of them read, write or commit."""

import re
from typing import NamedTuple

from tripup.sandbox.places import is_housekeeping_name, is_session_name

_COMMENT_OR_TEXT = re.compile(r"--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|\$(\w*)\$.*?\$\1\$", re.DOTALL)
_BEGINS = re.compile(r"\s*(begin|start\s+transaction)\b", re.IGNORECASE)
_COMMITS = re.compile(r"\s*(commit|end)\b", re.IGNORECASE)
_ROLLS_BACK = re.compile(r"\s*(rollback|abort)\b(?!.*\bto\b)", re.IGNORECASE)
_WRITES = re.compile(
    r"(?:\binsert\s+into|\bdelete\s+from|\bmerge\s+into|^\s*call|^\s*truncate(?:\s+table)?"
    r'|\bupdate(?=\s+(?:only\s+)?[\w."]+\s+(?:(?:as\s+)?\w+\s+)?set\b))\s+(?:only\s+)?([\w."]+)',
    re.IGNORECASE,
)
_READS = re.compile(r"""\s*\(*\s*(?:select|with)\b.*?\bfrom\s+([\w."]+)""", re.IGNORECASE | re.DOTALL)
_CATALOG = re.compile(r"\b(pg_\w+|information_schema)\b", re.IGNORECASE)


class SqlRequest(NamedTuple):
    """A request that a fault can hit."""

    verb: str  # "read", "write" in an open transaction, or "commit", which a write outside one does by itself
    is_housekeeping: bool  # it touches only tables such as `logs` or `checkpoints`
    is_session: bool  # it touches only tables such as `checkpoints`


class Transaction:
    """The state of one connection's transaction."""

    def __init__(self) -> None:
        self._is_open = False
        self._written: list[str] = []  # the tables

    def follow(self, sql: str) -> SqlRequest | None:
        """Takes the connection's next request. Returns None for one that is only the driver's own business."""
        committed: list[str] = []
        written: list[str] = []
        read: list[str] = []
        for part in _COMMENT_OR_TEXT.sub(" ", sql).split(";"):
            tables = _WRITES.findall(part)
            source = _READS.match(part)
            if _BEGINS.match(part):
                self._is_open = True
            elif _COMMITS.match(part):
                committed += self._written
                self._end()
            elif _ROLLS_BACK.match(part):
                self._end()
            elif tables and self._is_open:
                self._written += tables
                written += tables
            elif tables:
                committed += tables
            elif source and not _CATALOG.search(part):
                read.append(source[1])
        for verb, touched in (("commit", committed), ("write", written), ("read", read)):
            if touched:
                return SqlRequest(verb, all(map(is_housekeeping_name, touched)), all(map(is_session_name, touched)))
        return None

    def _end(self) -> None:
        self._is_open = False
        self._written = []
