"""Records the stack that makes each call of a Python agent's, and that of an error which ends it.

Nothing is added to a request. `engine/call_stacks.py` finds a call's stack by its label, its size and its order.
"""

import contextlib
import os
from collections.abc import Callable
from typing import Any

from . import stacks
from .imports import after_import
from .patching import Function, replace

_LONGEST_LABEL = 2000  # characters
_writers: list[Callable[..., None]] = []  # empty in a zygote
_written: set[stacks.Stack] = set()


def install() -> None:
    """Patches each client as it is imported. Nothing is recorded until `join` is called."""
    stacks.install()
    after_import("http.client", lambda client: _watch(client.HTTPConnection, "endheaders", _on_http_client))
    after_import("aiohttp.client", lambda client: _watch(client.ClientSession, "_request", _on_aiohttp))
    after_import("mcp.client.session", lambda client: _watch(client.ClientSession, "send_request", _on_mcp))
    after_import("smtplib", lambda smtplib: _watch(smtplib.SMTP, "mail", lambda *_, **__: note("mail")))
    for name in ("httpcore", "httpcore2"):
        after_import(name, _patch_httpcore)


def join(write: Callable[..., None]) -> None:
    """Starts to record. `write` appends an entry to the audit log."""
    _writers.append(write)


def note(label: str, size: int | None = None, function: Any = None) -> None:
    """Records that the calling code is making a call: a request whose body has this `size`, or one of a `function`."""
    if _writers:
        with contextlib.suppress(Exception):  # an error here would become the agent's
            stack = stacks.current()
            if hasattr(function, "__code__"):
                code = function.__code__
                stack = ((code.co_filename, code.co_firstlineno, code.co_name), *stack)
            _write("call", label[:_LONGEST_LABEL], size, stack=stack)


def note_crash(error: BaseException) -> None:
    """Records the stack of an error that nothing caught."""
    _write("crash", type(error).__name__, stack=stacks.of_error(error))


def _write(*entry: object, stack: stacks.Stack) -> None:
    """Writes an entry that names its stack by a number, and before it the stack, if that is new."""
    for write in _writers:
        if stack not in _written:
            write("stack", hash(stack), [(os.path.abspath(file), line, function) for file, line, function in stack])
            _written.add(stack)
        write(*entry, hash(stack))


def _watch(owner: Any, name: str, look: Function) -> None:
    """Has `look` called with the arguments of each call of a method, before it is made."""

    def watched(real: Function, *arguments: Any, **keywords: Any) -> Any:
        with contextlib.suppress(Exception):
            look(*arguments, **keywords)
        return real(*arguments, **keywords)

    if hasattr(owner, name):
        replace(owner, name, watched)


def _note_request(method: bytes, target: bytes, headers: list[Any]) -> None:
    size = next((int(value) for name, value in headers if name.lower() == b"content-length"), None)
    note(f"{method.decode()} {target.partition(b'?')[0].decode()}", size)


def _on_http_client(client: Any, *_: Any, **__: Any) -> None:
    first, *lines = client._buffer
    method, target, _version = first.split(b" ")
    _note_request(method, target, [line.split(b":", 1) for line in lines])


def _patch_httpcore(httpcore: Any) -> None:
    def on_request(pool: Any, request: Any) -> None:
        _note_request(request.method, request.url.target, request.headers)

    _watch(httpcore.ConnectionPool, "handle_request", on_request)
    _watch(httpcore.AsyncConnectionPool, "handle_async_request", on_request)


def _on_aiohttp(session: Any, method: str, str_or_url: Any, **_: Any) -> None:
    note(f"{method.upper()} {session._build_url(str_or_url).raw_path}")


def _on_mcp(session: Any, request: Any, *_: Any, **__: Any) -> None:
    request = getattr(request, "root", request)
    if request.method == "tools/call":
        note(f"tool {request.params.name}")
    else:
        note(f"mcp {request.method}")
