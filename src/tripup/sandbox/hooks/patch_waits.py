"""Puts sleeps, the timed waits of threads, and event loops on the agent's clock.

A timed wait that is not replaced here is still safe: tripup sees it from outside, and lets it pass in real time.
"""

import _thread
import contextlib
import math
import os
import select
import selectors
import signal
import time
from typing import Any

from . import clock_client
from .imports import after_import
from .patching import Function, replace

_allocate_lock = _thread.allocate_lock


def install() -> None:
    """Patches the waits and timers of `time`, `select` and `signal`, and of `threading` and `uvloop` as they load."""
    replace(time, "sleep", _sleep)
    replace(select, "select", _select)
    replace(select, "poll", lambda create: _Poll(create()))
    selectors.PollSelector._selector_cls = select.poll  # type: ignore[attr-defined]
    selectors.SelectSelector._select = select.select  # type: ignore[attr-defined]
    select.epoll = selectors.EpollSelector._selector_cls = _Epoll  # type: ignore[assignment, attr-defined, misc]
    for poller in (_Poll, _Epoll):
        replace(poller, "poll", lambda poll, *arguments, **keywords: poll(*arguments, **keywords))  # hides its frames
    replace(signal, "alarm", _alarm)
    replace(signal, "setitimer", _set_timer)
    after_import("threading", _patch_threading)
    after_import("uvloop", _use_the_standard_loop)


def _sleep(sleep: Function, seconds: float) -> None:
    if clock_client.can_skip(seconds):
        clock_client.wait({}, clock_client.now() + seconds)
    else:
        sleep(seconds)


def _fd_of(file: Any) -> int:
    if isinstance(file, int):
        return file
    return int(file.fileno())


def _select(real: Function, readers: Any, writers: Any, errors: Any, timeout: Any = None) -> Any:
    if not clock_client.can_skip(timeout):
        return real(readers, writers, errors, timeout)
    until = clock_client.now() + timeout
    groups = [list(readers), list(writers), list(errors)]
    ready = real(*groups, 0)
    if any(ready):
        return ready
    watched: dict[int, int] = {}
    for files, mask in zip(groups, (select.POLLIN, select.POLLOUT, select.POLLPRI), strict=True):
        for fd in map(_fd_of, files):
            watched[fd] = watched.get(fd, 0) | mask
    clock_client.wait(watched, until)
    return real(*groups, max(0, until - clock_client.now()))


class _Poll:
    """A `select.poll` object whose timeouts are on the agent's clock."""

    def __init__(self, real: Any) -> None:
        self._real = real
        self._watched: dict[int, int] = {}

    def register(self, file: Any, mask: int = select.POLLIN | select.POLLPRI | select.POLLOUT) -> None:
        self._real.register(file, mask)
        self._watched[_fd_of(file)] = mask

    def modify(self, file: Any, mask: int) -> None:
        self._real.modify(file, mask)
        self._watched[_fd_of(file)] = mask

    def unregister(self, file: Any) -> None:
        self._real.unregister(file)
        del self._watched[_fd_of(file)]

    def poll(self, milliseconds: float | None = None) -> Any:
        if milliseconds and clock_client.can_skip(milliseconds / 1000):
            return clock_client.wait(dict(self._watched), clock_client.now() + milliseconds / 1000)
        return self._real.poll(milliseconds)


class _Epoll:
    """A `select.epoll` object whose timeouts are on the agent's clock."""

    _create = select.epoll

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._real = _Epoll._create(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __enter__(self) -> "_Epoll":
        return self

    def __exit__(self, *exception: object) -> None:
        self._real.close()

    def poll(self, timeout: Any = None, maxevents: int = -1) -> Any:
        if not clock_client.can_skip(timeout):
            return self._real.poll(timeout, maxevents)
        until = clock_client.now() + timeout
        while True:
            ready = self._real.poll(0, maxevents)
            if ready or not clock_client.wait({self.fileno(): select.POLLIN}, until):
                return ready


def _alarm(alarm: Function, seconds: int) -> Any:
    left = alarm(seconds)
    clock_client.keep_real_time(seconds)
    return left


def _set_timer(set_timer: Function, which: int, seconds: float, interval: float = 0.0) -> Any:
    previous = set_timer(which, seconds, interval)
    if which == signal.ITIMER_REAL:
        repeats = seconds and interval
        clock_client.keep_real_time(math.inf if repeats else seconds)
    return previous


class _Waker:
    """A pipe that stands among a condition's waiters in place of a lock, which could not be polled."""

    def __init__(self) -> None:
        self.read_fd, self._write_fd = os.pipe()

    def release(self) -> None:
        os.write(self._write_fd, b"!")

    def close(self) -> None:
        os.close(self.read_fd)
        os.close(self._write_fd)


def _patch_threading(threading: Any) -> None:
    def wait(real: Function, condition: Any, timeout: Any = None) -> Any:
        waker = None
        is_green = threading._allocate_lock is not _allocate_lock  # under gevent, a poll would stop every greenlet
        if clock_client.can_skip(timeout) and not is_green and condition._is_owned():
            with contextlib.suppress(OSError):  # out of descriptors
                waker = _Waker()
        if waker:
            return _wait_for_waker(condition, waker, timeout)
        return real(condition, timeout)

    def bootstrap(real: Function, thread: Any) -> None:
        ended = thread._tripup_ended = threading.Event()
        try:
            real(thread)
        finally:
            ended.set()

    def join(real: Function, thread: Any, timeout: Any = None) -> None:
        ended = getattr(thread, "_tripup_ended", None)
        if ended and clock_client.can_skip(timeout):
            can_end = thread.is_alive() and thread is not threading.current_thread()
            if can_end and not ended.wait(timeout):
                return
        real(thread, timeout)

    replace(threading.Condition, "wait", wait)  # and so events, semaphores, queues, timers and futures
    replace(threading.Thread, "_bootstrap_inner", bootstrap)
    replace(threading.Thread, "join", join)


def _wait_for_waker(condition: Any, waker: _Waker, timeout: float) -> bool:
    """Does what `Condition.wait` does, on the agent's clock."""
    condition._waiters.append(waker)
    state = condition._release_save()
    try:
        return bool(clock_client.wait({waker.read_fd: select.POLLIN}, clock_client.now() + timeout))
    finally:
        condition._acquire_restore(state)
        with contextlib.suppress(ValueError):
            condition._waiters.remove(waker)
        waker.close()


def _use_the_standard_loop(uvloop: Any) -> None:
    """Replaces uvloop's event loop with asyncio's, since uvloop keeps its timers in C, where no jump reaches them."""
    import asyncio

    uvloop.Loop = asyncio.SelectorEventLoop
