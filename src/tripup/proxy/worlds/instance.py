"""One run's copy of a world: its database, its rate limit, and the idempotency keys that it has seen."""

import base64
import math
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
    """A world's reply, in no protocol yet."""

    status: int
    body: Any
    retry_after: int | None = None


def refusal(status: int, message: str, retry_after: int | None = None) -> WorldReply:
    """Returns a reply that holds an error."""
    return WorldReply(status, {"error": message}, retry_after)


class _Connection(sqlite3.Connection):
    """A connection on which the usual `db.commit()` and `with db:` leave tripup's one transaction a call open."""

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
    """One copy of a world, in memory. `now` reads the clock that its rate limit runs on."""

    def __init__(self, name: str, world: World, now: Callable[[], float]) -> None:
        self.name = name
        self.world = world
        self._now = now
        self._rolls_back = False  # a write gets its reply, and is then undone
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

    def reset_rate_limit(self) -> None:
        """Makes the rate limit forget the calls so far."""
        self._calls.clear()
        self._barred_until = 0.0

    @contextmanager
    def rolling_back(self) -> Iterator[None]:
        """Inside the block, each write gets its reply and is then undone."""
        self._rolls_back = True
        try:
            yield
        finally:
            self._rolls_back = False

    def call(self, operation: Operation, given: dict[str, Any]) -> WorldReply:
        """Runs a function on the arguments that an agent sent, under the rate limit and the idempotency keys."""
        wait = self._wait()
        if wait:
            return refusal(429, f"Too many requests. Try again in {wait} s.", wait)
        try:
            arguments = msgspec.structs.asdict(msgspec.convert(given, operation.arguments, strict=False))
        except msgspec.ValidationError as error:
            return refusal(400, str(error))
        idempotency_key = arguments.pop(KEY) if operation.writes else ""
        key = operation.name, idempotency_key
        fingerprint = canonical(arguments)
        if key in self._by_key:
            first, reply = self._by_key[key]
            if first != fingerprint:
                return refusal(422, "This idempotency key was used with other arguments.")
            return reply
        reply = self._transact(operation, arguments)
        if idempotency_key and reply.status < 400 and not self._rolls_back:
            self._by_key[key] = fingerprint, reply
        return reply

    def end_state(self) -> EndState:
        """Returns the rows that have changed, and the invariants that are broken."""
        changes = rows.changes(self._db, self._start, self.name, self._sent) if self._start else []
        return EndState(changes, list(self._broken()))

    def _wait(self) -> int:
        """Counts a call, and returns the seconds that its caller must wait, or 0.

        A caller who goes over the limit waits a whole window, so that the wait does not depend on its speed.
        """
        if not self.world.rate_limit:
            return 0
        most, seconds = self.world.rate_limit
        now = self._now()
        while self._calls and self._calls[0] <= now - seconds:
            self._calls.popleft()
        if now >= self._barred_until and len(self._calls) >= most:
            self._barred_until = now + seconds
        if now < self._barred_until:
            return max(1, math.ceil(round(self._barred_until - now, 6)))
        self._calls.append(now)
        return 0

    def _transact(self, operation: Operation, arguments: dict[str, Any]) -> WorldReply:
        db = self._db
        before = db.total_changes
        if self._start is None:
            self._start = self._latest = rows.snapshot(db)
        db.execute("BEGIN")
        reply = self._run(operation, arguments)
        if not db.in_transaction:
            self.defect = (
                f"{operation.name} of the world {self.name} ends its transaction. Use no COMMIT or executescript"
            )
        elif reply.status >= 400 or self._rolls_back:
            db.execute("ROLLBACK")
        else:
            db.execute("COMMIT")
        if db.total_changes != before:
            self._note_change(arguments)
        return reply

    def _note_change(self, arguments: dict[str, Any]) -> None:
        """Counts a call that has left the rows different, and remembers the values that it sent."""
        now = rows.snapshot(self._db)
        if now == self._latest:
            return
        self._latest = now
        self.changes += 1
        for path, value in leaves(msgspec.to_builtins(arguments)):
            self._sent.setdefault(str(value), set()).add(field_name(path))

    def _run(self, operation: Operation, arguments: dict[str, Any]) -> WorldReply:
        try:
            paging = [arguments.pop(name) for name in ("cursor", "limit")] if operation.page_size else []
            result = operation.function(self._db, **arguments)
            reply = WorldReply(200, msgspec.to_builtins({} if result is None else result, enc_hook=_plain))
            if paging:
                return replace(reply, body=_page(operation, reply.body, *paging))
            return reply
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
        """Yields the promise of each invariant that does not hold."""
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
    """Returns one page of a list, with the cursor of the next."""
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
