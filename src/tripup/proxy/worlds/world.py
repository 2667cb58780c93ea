"""How a world is written. `World` is all of the public surface."""

import inspect
import re
import sqlite3
import typing
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

import msgspec

from tripup.errors import TripupError

F = TypeVar("F", bound=Callable[..., Any])
KEY = "idempotency_key"
_ROUTE = re.compile(r"(GET|POST|PUT|PATCH|DELETE) (/[^\s?]*)")
_PLACE = re.compile(r"\{(\w+)\}")


class Refusal(Exception):
    """Raise it to answer with an error. Whatever the function had written is rolled back."""

    def __init__(self, status: int, message: str) -> None:
        if not 400 <= status < 600:
            raise ValueError(f"an error's status is from 400 to 599, not {status}")
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Operation:
    """One function, as an HTTP route and as an MCP tool."""

    function: Callable[..., Any]
    method: str
    path: str
    arguments: type[msgspec.Struct]
    writes: bool
    page_size: int

    @property
    def name(self) -> str:
        return self.function.__name__

    def path_arguments(self, path: str) -> dict[str, str] | None:
        """Returns the arguments that a path holds, or None if the path is not this route's."""
        wanted = self.path.strip("/").split("/")
        given = [unquote(part) for part in path.strip("/").split("/")]
        if len(wanted) != len(given):
            return None
        found = {}
        for part, value in zip(wanted, given, strict=True):
            place = _PLACE.fullmatch(part)
            if place:
                found[place[1]] = value
            elif part != value:
                return None
        return found


class World:
    """A fake service. `sql` makes its tables and their first rows.

    `rate_limit=(calls, seconds)` and `delay`, the seconds that each reply takes, run on the agent's clock.
    """

    Error = Refusal

    def __init__(self, sql: str, *, rate_limit: tuple[int, float] | None = None, delay: float = 0.0) -> None:
        if delay < 0 or (rate_limit is not None and (len(rate_limit) != 2 or min(rate_limit) <= 0)):
            raise TripupError("a world takes rate_limit=(calls, seconds), both above 0, and a delay of 0 or more.")
        self.rate_limit = rate_limit
        self.delay = delay
        self.operations: dict[str, Operation] = {}
        self.invariants: list[Callable[[sqlite3.Connection], object]] = []
        with closing(sqlite3.connect(":memory:")) as db:
            try:
                db.executescript(sql)
                self.image = db.serialize()
            except sqlite3.Error as error:
                raise TripupError(f"the world's SQL failed: {error}. Give statements that SQLite can run.") from None

    def route(self, route: str, *, page_size: int = 0, writes: bool | None = None) -> Callable[[F], F]:
        """Serves a function at a route such as "GET /orders/{order_id}", and as the MCP tool of its name.

        It takes the database, then typed arguments. With `page_size` it returns all the rows, and they are served
        in pages. Any method but GET writes, unless `writes` says otherwise.
        """
        found = _ROUTE.fullmatch(route) if isinstance(route, str) else None
        if not found or page_size < 0:
            raise TripupError('write a route as @world.route("GET /orders/{order_id}"), with a page_size from 1.')
        method, path = found.groups()
        is_write = method != "GET" if writes is None else writes

        def register(function: F) -> F:
            name = function.__name__
            for other in self.operations.values():
                if other.name == name or (other.method, _PLACE.sub("*", other.path)) == (method, _PLACE.sub("*", path)):
                    raise TripupError(f"{name} has the name or the route of an earlier function. Give each its own.")
            added: list[Any] = []
            if is_write:
                added.append((KEY, str, ""))
            if page_size:
                added += [("cursor", str, ""), ("limit", Annotated[int, msgspec.Meta(ge=1)], page_size)]
            arguments = _arguments(function, added)
            for lacking in set(_PLACE.findall(path)) - set(arguments.__struct_fields__):
                raise TripupError(f"the route of {name} holds {{{lacking}}}. Add a parameter of that name.")
            self.operations[name] = Operation(function, method, path, arguments, is_write, page_size)
            return function

        return register

    def invariant(self, function: F) -> F:
        """Adds a function of the database that must be true when a trial ends. Its docstring is the promise."""
        self.invariants.append(function)
        return function


def _arguments(function: Callable[..., Any], added: list[Any]) -> type[msgspec.Struct]:
    """Returns a struct of a function's parameters, and of those `added` by tripup."""
    name = function.__name__
    parameters = list(inspect.signature(function).parameters.values())
    if inspect.iscoroutinefunction(function) or not parameters:
        raise TripupError(f"{name} must be a plain function, not `async`, whose first parameter takes the database.")
    hints = typing.get_type_hints(function, include_extras=True)
    fields: list[Any] = []
    for parameter in parameters[1:]:
        if parameter.name not in hints or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            raise TripupError(f"give the parameter {parameter.name} of {name} a type, as in `{parameter.name}: str`.")
        if any(parameter.name == field[0] for field in added):
            raise TripupError(f"tripup handles `{parameter.name}` itself. Take it out of the parameters of {name}.")
        default = () if parameter.default is parameter.empty else (parameter.default,)
        fields.append((parameter.name, hints[parameter.name], *default))
    arguments = msgspec.defstruct(name, [*fields, *added], kw_only=True, forbid_unknown_fields=True)
    try:
        msgspec.json.schema(arguments)
    except TypeError as error:
        raise TripupError(f"a parameter of {name} has a type that JSON cannot hold: {error}") from None
    return arguments
