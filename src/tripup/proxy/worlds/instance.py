"""One run's copy of a world: its database, its rate limit, and the idempotency keys that it has seen."""

import base64
import math
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec

from tripup.core.end_state import EndState
from tripup.core.registry import explain
from tripup.core.values import canonical, field_name, leaves
from tripup.grading.checks.contracts import promise_of
from tripup.proxy.worlds import rows
from tripup.proxy.worlds.world import KEY, Operation, Refusal, World


@dataclass(frozen=True)
class WorldReply:
    status: int
    body: Any
    retry_after: int | None = None


def refusal(status: int, message: str, retry_after: int | None = None) -> WorldReply:
    return WorldReply(status, {"error": message}, retry_after)


class _Connection(sqlite3.Connection):
    """Each call is one transaction of tripup's, so the usual `db.commit()` and `with db:` leave it open."""

    def commit(self) -> None:
        pass

    def rollback(self) -> None:
        super().rollback()
        self.execute("BEGIN")

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> Literal[False]:
        if kind:
            self.rollback()
        return False


class Instance:
    def __init__(self, name: str, world: World, now: Callable[[], float]) -> None:
        self.name, self.world, self._now = name, world, now
        self.rolls_back = False  # a write gets its reply, and is then undone
        self.changes = 0  # calls that changed a row
        self.defect = ""  # a function or an invariant raised, so that the run cannot be judged
        self._db = sqlite3.connect(":memory:", isolation_level=None, factory=_Connection)
        self._db.deserialize(world.image)
        self._db.execute("PRAGMA foreign_keys = ON")
        self._db.row_factory = sqlite3.Row
        self._start: rows.Snapshot | None = None  # taken at the first call
        self._latest: rows.Snapshot = {}
        self._sent: rows.Sent = {}
        self._by_key: dict[tuple[str, str], tuple[str, WorldReply]] = {}
        self._calls: deque[float] = deque()
        self._barred_until = 0.0

    def close(self) -> None:
        self._db.close()

    def rest(self) -> None:
        """As if it had had no call for a long time."""
        self._calls.clear()
        self._barred_until = 0.0

    def call(self, operation: Operation, given: dict[str, Any]) -> WorldReply:
        if wait := self._wait():
            return refusal(429, f"Too many requests. Try again in {wait} s.", wait)
        try:
            arguments = msgspec.structs.asdict(msgspec.convert(given, operation.arguments, strict=False))
        except msgspec.ValidationError as error:
            return refusal(400, str(error))
        key = operation.name, arguments.pop(KEY) if operation.writes else ""
        asked = canonical(arguments)
        if key in self._by_key:
            first, reply = self._by_key[key]
            return reply if first == asked else refusal(422, "This idempotency key was used with other arguments.")
        reply = self._transact(operation, arguments)
        if key[1] and reply.status < 400 and not self.rolls_back:
            self._by_key[key] = asked, reply
        return reply

    def end_state(self) -> EndState:
        changes = rows.changes(self._db, self._start, self.name, self._sent) if self._start else []
        return EndState(changes, list(self._broken()))

    def _wait(self) -> int:
        """A caller who goes over the limit waits a whole window, so that the wait does not depend on its speed."""
        if not self.world.rate_limit:
            return 0
        (most, seconds), now = self.world.rate_limit, self._now()
        while self._calls and self._calls[0] <= now - seconds:
            self._calls.popleft()
        if now >= self._barred_until and len(self._calls) >= most:
            self._barred_until = now + seconds
        if now < self._barred_until:
            return max(1, math.ceil(round(self._barred_until - now, 6)))
        self._calls.append(now)
        return 0

    def _transact(self, operation: Operation, arguments: dict[str, Any]) -> WorldReply:
        db, before = self._db, self._db.total_changes
        if self._start is None:
            self._start = self._latest = rows.snapshot(db)
        db.execute("BEGIN")
        reply = self._run(operation, arguments)
        if not db.in_transaction:
            self.defect = (
                f"{operation.name} of the world {self.name} ends its transaction. Use no COMMIT or executescript"
            )
        elif reply.status >= 400 or self.rolls_back:
            db.execute("ROLLBACK")
        else:
            db.execute("COMMIT")
        if db.total_changes != before and (now := rows.snapshot(db)) != self._latest:
            self._latest, self.changes = now, self.changes + 1
            for path, value in leaves(msgspec.to_builtins(arguments)):
                self._sent.setdefault(str(value), set()).add(field_name(path))
        return reply

    def _run(self, operation: Operation, arguments: dict[str, Any]) -> WorldReply:
        try:
            paging = [arguments.pop(name) for name in ("cursor", "limit")] if operation.page_size else []
            result = operation.function(self._db, **arguments)
            reply = WorldReply(200, msgspec.to_builtins({} if result is None else result, enc_hook=_plain))
            return replace(reply, body=_page(operation, reply.body, *paging)) if paging else reply
        except Refusal as error:
            return refusal(error.status, str(error))
        except sqlite3.IntegrityError as error:
            return refusal(409, str(error))
        except OverflowError as error:
            return refusal(400, str(error))
        except Exception as error:  # the user's own code
            self.defect = f"{operation.name} of the world {self.name} failed: {explain(error)}"
            return refusal(500, "Internal server error")

    def _broken(self) -> Iterator[str]:
        for invariant in self.world.invariants:
            try:
                holds = invariant(self._db)
            except AssertionError:
                holds = False
            except Exception as error:  # the user's own code
                self.defect = f"{invariant.__name__} of the world {self.name} failed: {explain(error)}"
                continue
            if holds is not None and not holds:
                yield promise_of(invariant)


def _plain(value: Any) -> Any:
    if isinstance(value, sqlite3.Row):
        return dict(value)
    if isinstance(value, Iterator):
        return list(value)
    raise TypeError(f"JSON cannot hold the {type(value).__name__} that it returned")


def _cursor(operation: Operation, offset: int) -> str:
    return base64.urlsafe_b64encode(f"{operation.name}:{offset}".encode()).decode().rstrip("=")


def _page(operation: Operation, items: Any, cursor: str, limit: int) -> dict[str, Any]:
    if not isinstance(items, list | tuple):
        raise TypeError("with a page_size, it must return a list or a query's rows")
    try:
        start = int(base64.urlsafe_b64decode(cursor + "===").rpartition(b":")[2]) if cursor else 0
        if start < 0 or (cursor and cursor != _cursor(operation, start)):
            raise ValueError
    except ValueError:
        raise Refusal(400, "This cursor is not valid.") from None
    end = start + min(limit, operation.page_size)
    name = next((part for part in reversed(operation.path.split("/")) if part and "{" not in part), "items")
    more = end < len(items)
    return {name: items[start:end], "has_more": more, "next_cursor": _cursor(operation, end) if more else None}
