"""Makes one call of a function under `@tripup.tool`. The run says whether it really runs, and how it ends."""

import contextlib
import inspect
import json
import os
import re
import socket
import sys
from collections.abc import Iterator
from typing import Any

from . import shapes, tool_context
from .shim import address

# Shapes of a whole result.
TEXT = "text"
UNRECORDABLE = "unrecordable"
_CONTEXT = re.compile(r"(Context(Wrapper)?|Runtime|RunnableConfig|CallbackManager\w*)\b")  # what frameworks pass in
_LONGEST_LINE = 1 << 28  # bytes


class FunctionCall:
    """One call of a tool function, with its own connection to the run.

    The run answers with orders, one JSON object a line. An order with `run` has the function called and its outcome
    sent back. Any other is the last, and says what to return or raise.
    """

    def __init__(self, function: Any, name: str, writes: bool | None, bound: inspect.BoundArguments) -> None:
        self._function = function
        self._bound = bound
        self._shapes: dict[str, shapes.Shape] = {}
        self._value: Any = None
        self._error: Exception | None = None
        self._address, head = address(os.environ["TRIPUP_URL"], "tool")
        self._request = head + _json_line(
            name=name, writes=writes, arguments=self._arguments(), within=tool_context.owner()
        )
        call_sites = sys.modules.get("_tripup.call_sites")  # there is none where the agent runs in tripup's process
        if call_sites:
            call_sites.note(f"tool {name}", function=function)

    def make(self) -> Any:
        """Makes the call as the run directs, and returns or raises what the agent is to see."""
        with socket.create_connection(self._address, timeout=None) as run, run.makefile("rb") as replies:
            run.sendall(self._request)
            while replies.readline().strip():  # the head of the reply
                pass
            order = _parse_order(replies.readline())
            while "run" in order:
                with self._running(order):
                    self._value = self._function(*self._bound.args, **self._bound.kwargs)
                run.sendall(self._outcome())
                order = _parse_order(replies.readline())
        return self._return_or_raise(order)

    async def make_async(self) -> Any:
        """Does what `make` does, for a coroutine function."""
        import asyncio

        replies, run = await asyncio.open_connection(*self._address, limit=_LONGEST_LINE)
        with contextlib.closing(run):
            run.write(self._request)
            await replies.readuntil(b"\r\n\r\n")
            order = _parse_order(await replies.readline())
            while "run" in order:
                with self._running(order):
                    self._value = await self._function(*self._bound.args, **self._bound.kwargs)
                run.write(self._outcome())
                order = _parse_order(await replies.readline())
        return self._return_or_raise(order)

    def _arguments(self) -> dict[str, Any]:
        """Returns the arguments that can be recorded, as JSON, and remembers their shapes."""
        found: dict[str, Any] = {}
        for name, value in self._bound.arguments.items():
            parameter = self._bound.signature.parameters[name]
            if name in ("self", "cls") or _CONTEXT.search(f"{type(value).__name__} {parameter.annotation}"):
                continue
            with contextlib.suppress(shapes.UnrecordableError, RecursionError):  # such as a connection
                found[name], self._shapes[name] = shapes.serialize(value)
        return found

    @contextlib.contextmanager
    def _running(self, order: dict[str, Any]) -> Iterator[None]:
        """Wraps the real call: sets the arguments that the order gives, and keeps any exception."""
        for name, data in order["arguments"].items():
            self._bound.arguments[name] = shapes.build(data, self._shapes.get(name))
        try:
            with tool_context.running(order["run"]) if order["run"] else contextlib.nullcontext():
                yield
        except Exception as error:
            self._error = error

    def _outcome(self) -> bytes:
        """Returns the line that tells the run what the function returned or raised."""
        if self._error:
            has_message = len(self._error.args) == 1 and isinstance(self._error.args[0], str)
            text = self._error.args[0] if has_message else str(self._error)
            return _json_line(text=text, raises=shapes.name_of(type(self._error)))
        if type(self._value) is str:
            return _json_line(text=self._value, shape=TEXT)
        try:
            data, shape = shapes.serialize(self._value)
        except (shapes.UnrecordableError, RecursionError) as error:
            return _json_line(text=f"[{error}]", shape=UNRECORDABLE)
        return _json_line(text=json.dumps(data, ensure_ascii=False), shape=shape)

    def _return_or_raise(self, order: dict[str, Any]) -> Any:
        if order.get("as_it_was"):
            if self._error:
                raise self._error
            return self._value
        if order.get("raises"):
            raise _exception(shapes.loaded(order["raises"]), order["text"])
        if order["shape"] == TEXT:
            return order["text"]
        try:
            return shapes.build(json.loads(order["text"]), order["shape"])
        except ValueError:
            return order["text"] or None


def _json_line(**content: Any) -> bytes:
    return json.dumps(content).encode() + b"\n"


def _parse_order(line: bytes) -> Any:
    if not line:
        raise ConnectionResetError("tripup: the run has ended")
    return json.loads(line)


def _exception(kind: Any, text: str) -> Exception:
    """Returns an exception of this class with this message, or a RuntimeError if `kind` is no exception class."""
    if not (kind and issubclass(kind, Exception)):
        return RuntimeError(text)
    try:
        error: Exception = kind(text)
    except Exception:  # it wants more than a message
        error = kind.__new__(kind)
        error.args = (text,)
    return error
