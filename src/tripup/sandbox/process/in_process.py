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
_KILLED = -9  # the exit code of a process that SIGKILL has ended
_ONE_AT_A_TIME = threading.Lock()  # the environment and the standard streams belong to the whole process


class _Stopped(BaseException):
    """Raised in the function's thread to end it."""


class _AgentThread(threading.Thread):
    """A thread that runs the function, and has the output, exit code and controls of a process."""

    def __init__(self, function: Callable[[], Any], done: Callable[[], object]) -> None:
        super().__init__(daemon=True)
        self.pid = os.getpid()
        self.code: int | None = None
        self.stdout = io.StringIO()
        self.stderr = io.StringIO()
        self._function = function
        self._done = done

    def run(self) -> None:
        with contextlib.suppress(_Stopped, RuntimeError):  # RuntimeError: nobody waits any more
            try:
                result = self._function()
                if inspect.iscoroutine(result):
                    result = asyncio.run(result)
                if result is not None:
                    self.stdout.write(f"{result}\n")
                self.code = 0
            except SystemExit as stop:
                if isinstance(stop.code, str):
                    self.stderr.write(f"{stop.code}\n")
                self.code = _exit_code(stop)
            except _Stopped:
                self.code = _KILLED
            except BaseException:
                traceback.print_exc(file=self.stderr)
                self.code = 1
            self._done()

    def kill(self) -> None:
        """Raises an exception in the thread as soon as it runs Python code again, since it cannot be killed."""
        if self.is_alive():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(_Stopped))

    terminate = kill
    interrupt = kill


def _exit_code(stop: SystemExit) -> int:
    """Returns the code that the interpreter would exit with."""
    if isinstance(stop.code, int):
        return stop.code
    return int(stop.code is not None)


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets these variables for the whole process, and puts the old values back afterwards."""
    before = {name: os.environ.get(name) for name, value in variables.items() if os.environ.get(name) != value}
    os.environ.update({name: variables[name] for name in before})
    opener = urllib.request._opener  # type: ignore[attr-defined]  # it keeps the proxies of its first use
    urllib.request.install_opener(None)
    try:
        yield
    finally:
        urllib.request.install_opener(opener)
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class InProcess:
    """A launcher that calls a function in a thread, one run at a time, with the real clock and no forks."""

    capacity = 1

    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self._stopped: list[_AgentThread] = []

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(_ONE_AT_A_TIME.acquire)
        return self

    async def __aexit__(self, *exception: object) -> None:
        for thread in self._stopped:
            await asyncio.to_thread(thread.join, _GRACE)
        _ONE_AT_A_TIME.release()

    def clock(self, fast: bool) -> Clock:
        """Returns a clock for one run. It never jumps."""
        return AgentClock(False)

    async def run(self, launch: Launch, clock: Clock, started: Callable[[Running], None] | None = None) -> Exit:
        """Calls the function in the launch's environment, until it ends or the deadline falls."""
        assert isinstance(clock, AgentClock)
        loop = asyncio.get_running_loop()
        done = asyncio.Event()
        thread = _AgentThread(self._function, lambda: loop.call_soon_threadsafe(done.set))
        with (
            _environment(launch.env),
            contextlib.redirect_stdout(thread.stdout),
            contextlib.redirect_stderr(thread.stderr),
            clock.running(),
        ):
            if started:
                started(thread)
            thread.start()
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(done.wait(), launch.deadline)
            finally:
                code = thread.code
                if not done.is_set():
                    thread.kill()
                    self._stopped.append(thread)
        return Exit(code, thread.stdout.getvalue(), thread.stderr.getvalue(), clock.now())

    async def warm(self, launch: Launch, modules: list[str]) -> str | None:
        """Does nothing, since the function's libraries are loaded already."""
        return None

    async def stop_forking(self) -> None:
        """Does nothing, since there are no forks."""
