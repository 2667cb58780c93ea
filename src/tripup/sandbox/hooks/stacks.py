"""Takes the stack of the running code, with that of whatever started its task or its thread.

A framework seldom calls a model or a tool on the stack that the user's code called it on.
"""

import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, TracebackType
from typing import Any

from . import imports
from .patching import Function, replace

Stack = tuple[tuple[str, int, str], ...]  # the file, line and function of each frame, innermost first

_MOST_FRAMES = 48
_MOST_CAUSES = 5  # exceptions that wrap one another
_LEFT_OUT = ("<", os.path.dirname(__file__) + os.sep, os.path.join(sys.prefix, "bin", ""))
# The stack that started each task, thread or job of a thread pool, or that handed a coroutine to another thread.
_starters: weakref.WeakKeyDictionary[Any, Stack] = weakref.WeakKeyDictionary()
_job_runner: CodeType | None = None  # the code with which a thread pool runs one job


def install() -> None:
    """Patches whatever starts a task or a thread, as its module is imported."""
    imports.after_import("threading", lambda threading: replace(threading.Thread, "start", _hand_over))
    imports.after_import("concurrent.futures.thread", _patch_thread_pools)
    imports.after_import("asyncio", _patch_asyncio)
    imports.after_import("uvloop", lambda uvloop: replace(uvloop.Loop, "create_task", _create_task))


def current() -> Stack:
    """Returns the stack of the calling code."""
    task = _current_task()
    first_of_task = None
    if task is not None and task in _starters:
        first_of_task = getattr(task.get_coro(), "cr_frame", None)
    starter = task if task in _starters else _current_thread()
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        if code is _job_runner:
            starter = frame.f_locals["self"]
            break
        frames.append((code, frame))
        if frame is first_of_task:  # the rest is the event loop, and whatever runs it
            break
        frame = frame.f_back
    return _joined(_kept(frames), _started_by(starter))


def of_error(error: BaseException) -> Stack:
    """Returns the stack at which an error was raised, and that of any error which a library has wrapped in it."""
    stack: Stack = ()
    for _ in range(_MOST_CAUSES):
        frames = []
        entry = error.__traceback__
        while entry:
            frames.append((entry.tb_frame.f_code, entry))
            entry = entry.tb_next
        kept = tuple(_kept(reversed(frames)))
        stack = _joined(kept, stack)
        members = getattr(error, "exceptions", None)
        wrapped = members[0] if isinstance(members, tuple) and members else error.__cause__
        is_raised_by_user = bool(kept) and not _package(kept[0][0])
        if wrapped is None or (is_raised_by_user and not members):
            break
        error = wrapped
    return stack


def _joined(inner: Iterable[tuple[str, int, str]], outer: Stack) -> Stack:
    return tuple(dict.fromkeys((*inner, *outer)))[:_MOST_FRAMES]


def _kept(frames: Iterable[tuple[CodeType, FrameType | TracebackType]]) -> Iterator[tuple[str, int, str]]:
    """Yields the user's frames and, between those, the innermost frame of each library."""
    seen: set[str] = set()
    for code, place in frames:
        package = _package(code.co_filename)
        if package is None or package in seen:
            continue
        if package:
            seen.add(package)
        else:
            seen.clear()
        line = place.f_lineno if isinstance(place, FrameType) else place.tb_lineno  # slow, so only of those kept
        yield code.co_filename, line or code.co_firstlineno, code.co_name


@functools.cache
def _package(file: str) -> str | None:
    """Returns the library that a file is part of: "" for the user's own, and None for Python's or tripup's."""
    source = imports.source(file)
    if source == "standard" or file.startswith(_LEFT_OUT):
        return None
    if source == "own":
        return ""
    top, _, rest = file.rpartition("-packages/")[2].partition("/")
    if top == "google":
        return rest.partition("/")[0]
    return top


def _current_task() -> Any:
    asyncio = sys.modules.get("asyncio")
    if asyncio and asyncio._get_running_loop():
        return asyncio.current_task()
    return None


def _current_thread() -> Any:
    threading = sys.modules.get("threading")
    if threading:
        return threading._active.get(threading.get_ident())  # `current_thread` would register a foreign one
    return None


def _started_by(work: Any) -> Stack:
    return _starters[work] if work in _starters else ()  # noqa: SIM401 (`get` raises for None)


def _note_start(work: Any, earlier: Any = None) -> None:
    """Remembers the stack that starts some work: that which was noted for `earlier`, or else the present one."""
    with contextlib.suppress(Exception):  # an error here would become the agent's
        _starters[work] = _started_by(earlier) or current()


def _hand_over(start: Function, work: Any, *arguments: Any, **keywords: Any) -> Any:
    _note_start(work)
    return start(work, *arguments, **keywords)


def _create_task(create: Function, loop: Any, coro: Any, *arguments: Any, **keywords: Any) -> Any:
    task = create(loop, coro, *arguments, **keywords)
    _note_start(task, coro)
    return task


def _submit_coroutine(submit: Function, coro: Any, loop: Any) -> Any:
    _note_start(coro)
    return submit(coro, loop)


def _patch_thread_pools(module: Any) -> None:
    global _job_runner
    _job_runner = module._WorkItem.run.__code__
    replace(module._WorkItem, "__init__", _hand_over)


def _patch_asyncio(asyncio: Any) -> None:
    replace(asyncio.BaseEventLoop, "create_task", _create_task)
    replace(asyncio, "run_coroutine_threadsafe", _submit_coroutine)
