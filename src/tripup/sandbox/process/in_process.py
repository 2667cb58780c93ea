"""Runs a function of this very process as if it were an agent's command."""

import asyncio
import contextlib
import ctypes
import inspect
import io
import os
import threading
import traceback
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from tripup.sandbox.process.clock import AgentClock
from tripup.sandbox.process.interfaces import Clock, Exit, Launch, Running

_GRACE = 5.0  # seconds for a stopped function to unwind
_ONE_AT_A_TIME = threading.Lock()  # the environment and the standard streams belong to the whole process


class _Stopped(BaseException):
    pass


class _Performer(threading.Thread):
    def __init__(self, function: Callable[[], Any], done: Callable[[], object]) -> None:
        super().__init__(daemon=True)
        self.pid = os.getpid()
        self.code: int | None = None
        self.stdout, self.stderr = io.StringIO(), io.StringIO()
        self._function, self._done = function, done

    def run(self) -> None:
        with contextlib.suppress(_Stopped, RuntimeError):  # RuntimeError: nobody waits any more
            try:
                result = self._function()
                result = asyncio.run(result) if inspect.iscoroutine(result) else result
                self.stdout.write("" if result is None else f"{result}\n")
                self.code = 0
            except SystemExit as stop:
                self.stderr.write(f"{stop.code}\n" if isinstance(stop.code, str) else "")
                self.code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
            except _Stopped:
                self.code = -9
            except BaseException:
                traceback.print_exc(file=self.stderr)
                self.code = 1
            self._done()

    def kill(self) -> None:
        """A thread cannot be killed. It gets an exception as soon as it runs Python code again."""
        if self.is_alive():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(_Stopped))

    terminate = kill


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name, value in variables.items() if os.environ.get(name) != value}
    os.environ.update({name: variables[name] for name in before})
    opener = urllib.request._opener  # type: ignore[attr-defined]  # it keeps the proxies of its first use
    urllib.request.install_opener(None)
    try:
        yield
    finally:
        urllib.request.install_opener(opener)
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.__setitem__(name, value)


class InProcess:
    """A launcher with the real clock and no forks."""

    capacity = 1

    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self._stopped: list[_Performer] = []

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(_ONE_AT_A_TIME.acquire)
        return self

    async def __aexit__(self, *exception: object) -> None:
        for performer in self._stopped:
            await asyncio.to_thread(performer.join, _GRACE)
        _ONE_AT_A_TIME.release()

    def clock(self, fast: bool) -> Clock:
        return AgentClock(False)

    async def run(self, launch: Launch, clock: Clock, started: Callable[[Running], None] | None = None) -> Exit:
        assert isinstance(clock, AgentClock)
        loop, done = asyncio.get_running_loop(), asyncio.Event()
        performer = _Performer(self._function, lambda: loop.call_soon_threadsafe(done.set))
        with (
            _environment(launch.env),
            contextlib.redirect_stdout(performer.stdout),
            contextlib.redirect_stderr(performer.stderr),
            clock.running(),
        ):
            if started:
                started(performer)
            performer.start()
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(done.wait(), launch.deadline)
            finally:
                code = performer.code
                if not done.is_set():
                    performer.kill()
                    self._stopped.append(performer)
        return Exit(code, performer.stdout.getvalue(), performer.stderr.getvalue(), clock.now())

    async def warm(self, launch: Launch, modules: list[str]) -> str | None:
        return None

    async def cool(self) -> None:
        pass
