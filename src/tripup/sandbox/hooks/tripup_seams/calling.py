"""One call of a function under `@tripup.tool`: the run says whether it really runs, and how it ends."""

import contextlib
import inspect
import json
import os
import re
import socket
from collections.abc import Iterator
from typing import Any

from . import shapes, tool_context
from .shim import address

TEXT, UNRECORDABLE = "text", "unrecordable"  # shapes of a whole result
_CONTEXT = re.compile(r"(Context(Wrapper)?|Runtime|RunnableConfig|CallbackManager\w*)\b")  # what frameworks pass in
_LONGEST_LINE = 1 << 28


class FunctionCall:
    def __init__(self, function: Any, name: str, writes: bool | None, bound: inspect.BoundArguments) -> None:
        self._function, self._bound = function, bound
        self._shapes: dict[str, shapes.Shape] = {}
        self._value: Any = None
        self._error: Exception | None = None
        self._place, head = address(os.environ["TRIPUP_URL"], "tool")
        self._opening = head + _line(name=name, writes=writes, arguments=self._arguments(), within=tool_context.owner())

    def make(self) -> Any:
        with socket.create_connection(self._place, timeout=None) as run, run.makefile("rb") as replies:
            run.sendall(self._opening)
            while replies.readline().strip():
                pass
            while "run" in (order := _order(replies.readline())):
                with self._running(order):
                    self._value = self._function(*self._bound.args, **self._bound.kwargs)
                run.sendall(self._outcome())
        return self._end(order)

    async def make_async(self) -> Any:
        import asyncio

        replies, run = await asyncio.open_connection(*self._place, limit=_LONGEST_LINE)
        with contextlib.closing(run):
            run.write(self._opening)
            await replies.readuntil(b"\r\n\r\n")
            while "run" in (order := _order(await replies.readline())):
                with self._running(order):
                    self._value = await self._function(*self._bound.args, **self._bound.kwargs)
                run.write(self._outcome())
        return self._end(order)

    def _arguments(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in self._bound.arguments.items():
            parameter = self._bound.signature.parameters[name]
            if name in ("self", "cls") or _CONTEXT.search(f"{type(value).__name__} {parameter.annotation}"):
                continue
            with contextlib.suppress(shapes.UnrecordableError, RecursionError):  # such as a connection
                found[name], self._shapes[name] = shapes.take_apart(value)
        return found

    @contextlib.contextmanager
    def _running(self, order: dict[str, Any]) -> Iterator[None]:
        for name, data in order["arguments"].items():
            self._bound.arguments[name] = shapes.build(data, self._shapes.get(name))
        try:
            with tool_context.running(order["run"]) if order["run"] else contextlib.nullcontext():
                yield
        except Exception as error:
            self._error = error

    def _outcome(self) -> bytes:
        if self._error:
            is_worded = len(self._error.args) == 1 and isinstance(self._error.args[0], str)
            text = self._error.args[0] if is_worded else str(self._error)
            return _line(text=text, raises=shapes.name_of(type(self._error)))
        if type(self._value) is str:
            return _line(text=self._value, shape=TEXT)
        try:
            data, shape = shapes.take_apart(self._value)
        except (shapes.UnrecordableError, RecursionError) as error:
            return _line(text=f"[{error}]", shape=UNRECORDABLE)
        return _line(text=json.dumps(data, ensure_ascii=False), shape=shape)

    def _end(self, order: dict[str, Any]) -> Any:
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


def _line(**content: Any) -> bytes:
    return json.dumps(content).encode() + b"\n"


def _order(line: bytes) -> Any:
    if not line:
        raise ConnectionResetError("tripup: the run has ended")
    return json.loads(line)


def _exception(kind: Any, text: str) -> Exception:
    if not (kind and issubclass(kind, Exception)):
        return RuntimeError(text)
    try:
        error: Exception = kind(text)
    except Exception:  # it wants more than a message
        error = kind.__new__(kind)
        error.args = (text,)
    return error
