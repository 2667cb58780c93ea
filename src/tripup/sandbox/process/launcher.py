"""Starts agents, shares the CPU among them, and ends them."""

import asyncio
import contextlib
import dataclasses
import itertools
import math
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Self

from tripup.errors import TripupError
from tripup.sandbox import hooks
from tripup.sandbox.process import agent_process, commands, hook_setup, machine, threads
from tripup.sandbox.process.clock import AgentClock
from tripup.sandbox.process.clock_channel import ClockChannels
from tripup.sandbox.process.cores import Cores
from tripup.sandbox.process.interfaces import Clock, Exit, Launch, Running
from tripup.sandbox.process.timekeeper import Timekeeper
from tripup.sandbox.process.zygote import WarmUpError, Zygote

_START_OF_OUTPUT = 1 << 16  # characters
_GREEN_THREADS = {"gevent.monkey", "eventlet"}
_QUEUE_TIME_INTERVAL = 0.1  # seconds
# How far a deadline is put back for time spent waiting for a core, in seconds.
_SHORTEST_GRACE = 0.05
_LONGEST_GRACE = 120.0
_LONGEST_FOLDER = 60  # bytes; a socket's address may have 104


def hook_command(module: str, function: str, *arguments: str) -> list[str]:
    """Returns a command that calls a function of `sandbox/hooks`.

    Its interpreter loads nothing else, and so starts and forks fast.
    """
    folder = str(Path(hooks.__file__).parent.parent)
    code = f"import sys; sys.path.append({folder!r}); from hooks.{module} import {function}; {function}(*sys.argv[1:])"
    return [sys.executable, "-I", "-S", "-c", code, *arguments]


class Launcher:
    """Runs agents as processes, from cold or as forks of a warm interpreter.

    Use it with `async with`: on exit or cancellation no child is left.
    """

    def __init__(self, scratch: Path, jobs: int | None, leftovers: Sequence[Path] = ()) -> None:
        """Shares `jobs` cores among the agents. `leftovers` are folders to remove at the end, even after a kill."""
        if os.name != "posix":
            raise TripupError("tripup runs agents on Linux and macOS. On Windows, use it inside WSL.")
        jobs = jobs or machine.cores()
        self.capacity = max(jobs, machine.room_for_runs())
        self._scratch = scratch.absolute()
        self._leftovers = leftovers
        self._cores = Cores(jobs)
        self._numbers = itertools.count()
        self._cold_runs: dict[tuple[Path | str, ...], hook_setup.AuditLog] = {}  # by folder and command
        self._zygotes: list[Zygote] = []
        self._retired: list[Zygote] = []  # no longer forked from, but their forks may be running
        self._warming = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._scratch.mkdir(parents=True, exist_ok=True)
        is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER
        self.private = Path(tempfile.mkdtemp(prefix="tripup-", dir=None if is_short else "/tmp"))
        self._requests, theirs = socket.socketpair()
        folders = map(str, (*self._leftovers, self.private))  # `tripup mcp` finds the private one by its place
        with theirs:
            self._fork_server = subprocess.Popen(
                hook_command("fork_server", "start_commands", str(theirs.fileno()), *folders),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # out of reach of Ctrl-C, so that it can clean up
            )
        machine.allow_more_files()  # only now, so that agents keep the user's limit
        return self

    async def __aexit__(self, *exception: object) -> None:
        for zygote in (*self._zygotes, *self._retired):
            zygote.close()
        self._requests.close()
        self._fork_server.wait()  # brief, and not to be cut short by a second cancellation

    def clock(self, fast: bool) -> Clock:
        """Returns a clock for one run. Only a fast one may jump."""
        return AgentClock(fast)

    async def run(self, launch: Launch, clock: Clock, started: Callable[[Running], None] | None = None) -> Exit:
        """Runs the agent, once a core is free, until it ends or its deadline falls.

        `started` is called with the agent as soon as it has a process.
        """
        assert isinstance(clock, AgentClock)
        async with self._cores.lease() as lease, contextlib.AsyncExitStack() as stack:
            folders = self._new_folders()
            stack.callback(shutil.rmtree, folders.run, ignore_errors=True)
            channels = None
            if launch.fast and clock.fast and threads.VISIBLE:
                channels = ClockChannels(folders.clock, folders.socket, clock.skipped)
                stack.callback(channels.close)
            stack.enter_context(clock.running())
            zygote = self._zygote_for(launch)
            env = hook_setup.environment(launch, folders, virtual=bool(channels))
            fork = None
            if zygote:
                fork = await stack.enter_async_context(zygote.fork(launch, env, folders.run))
            agent = fork or await self._start_cold(launch, env, folders.run)
            stack.callback(agent.close)
            if started:
                started(agent)
            monitors = [self._cores.follow(lease, agent.pid)]
            if channels:
                monitors.append(Timekeeper(agent.pid, launch, clock, channels).run())
            queue_time = _QueueTime()
            if not launch.fast:
                monitors.append(queue_time.follow(agent.pid))
            code = await _wait_for_the_end(agent, clock, launch.deadline, monitors)
            log = hook_setup.read_audit_log(folders.audit_log)
        stdout = agent.stdout.text()
        stderr = hook_setup.tidy_stderr(agent.stderr.text(), log.uncaught)
        if not launch.fast:
            log.printed = stdout[:_START_OF_OUTPUT] + stderr[:_START_OF_OUTPUT]
            self._cold_runs[launch.cwd, *launch.command] = log
        if zygote and fork:
            stdout = zygote.stdout + stdout
            stderr = zygote.stderr + stderr
        return Exit(
            code,
            stdout,
            stderr,
            duration=clock.now(),
            modules=log.modules,
            files_written=log.files,
            connections=log.connections,
            library_logs=log.logged,
            queued=queue_time.seconds,
            code_files=log.code,
            call_sites=log.call_sites,
            crash=log.crash,
        )

    def _zygote_for(self, launch: Launch) -> Zygote | None:
        if not launch.fast:
            return None
        return next((zygote for zygote in self._zygotes if zygote.suits(launch)), None)

    async def _start_cold(self, launch: Launch, env: dict[str, str], folder: Path) -> agent_process.Process:
        order = agent_process.command_order(launch, env)
        return await agent_process.start(self._requests, launch, order, folder)

    async def warm(self, launch: Launch, modules: list[str]) -> str | None:
        """Makes later fast runs of this program forks. Returns the reason if they have to start cold."""
        if sys.platform != "linux":
            return (
                "Each trial starts a new process and waits in real time: warm forks and the virtual clock need Linux."
            )
        length = commands.program_length(launch)
        log = self._cold_runs.get((launch.cwd, *launch.command), hook_setup.AuditLog(hooked=True))
        if length is None:
            return "Each trial starts a new process: warm forks are for commands that start Python directly."
        if not log.hooked:
            return "Each trial starts a new process: warm forks need Python 3.10 or later, and tripup's PYTHONPATH."
        green = _GREEN_THREADS.intersection(modules)
        if green:
            return f"Each trial starts a new process: {min(green)} has to load before any other library."
        # The audit log adds the standard library, and the variables that the agent set between its imports.
        unwanted = set(log.modules) - set(modules)
        steps = [step for step in log.steps if step[0] not in unwanted] + [[name] for name in modules]
        log = dataclasses.replace(log, steps=steps)
        async with self._warming:
            for existing in (*self._zygotes, *self._retired):
                if existing.covers(launch, log):
                    self._put_first(existing)
                    return None
            for unused in [old for old in self._retired if not old.forks]:
                self._retired.remove(unused)
                unused.close()
            zygote = Zygote(launch, length, self._new_folders(), log)
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(zygote.close)
                try:
                    await zygote.start(self._requests)
                except WarmUpError as error:
                    return f"Each trial starts a new process: {error}"
                on_failure.pop_all()
            self._put_first(zygote)
        return None

    def _put_first(self, zygote: Zygote) -> None:
        """Makes this zygote the first that a run tries, and takes it out of retirement."""
        self._zygotes = [zygote, *(other for other in self._zygotes if other is not zygote)]
        self._retired = [other for other in self._retired if other is not zygote]

    async def stop_forking(self) -> None:
        """Makes every later run start cold. Forks that are running go on."""
        self._retired += self._zygotes
        self._zygotes.clear()

    def _new_folders(self) -> hook_setup.RunFolders:
        folders = hook_setup.RunFolders(self._scratch, self.private, self.private / str(next(self._numbers)))
        folders.run.mkdir()
        folders.audit_log.touch()
        return folders


def _queued(pid: int) -> float:
    """Returns the seconds that the agent was ready to run and had no core."""
    return max((queued for _, queued in threads.scheduled(pid)), default=0.0)


class _QueueTime:
    """The time that an agent waited for a core. It is read while the agent lives, since the kernel then forgets it."""

    seconds = 0.0

    async def follow(self, pid: int) -> None:
        while True:
            await asyncio.sleep(_QUEUE_TIME_INTERVAL)
            self.seconds = max(self.seconds, _queued(pid))


async def _wait_for_the_end(
    agent: agent_process.Process,
    clock: AgentClock,
    deadline: float | None,
    monitors: list[Coroutine[None, None, None]],
) -> int | None:
    """Runs the monitors until the agent ends, and returns its exit code. At the deadline, kills it and returns None."""
    ended = asyncio.create_task(agent.wait())
    others = [asyncio.create_task(work) for work in (*monitors, _wait_for_deadline(agent, clock, deadline))]
    try:
        done, _ = await asyncio.wait([ended, *others], return_when=asyncio.FIRST_COMPLETED)
        if ended in done:
            return ended.result()
        done.pop().result()  # the deadline, or an error of ours
        agent.kill()
        await ended
        return None
    finally:
        for task in (ended, *others):
            task.cancel()
        await asyncio.wait([ended, *others])


async def _wait_for_deadline(agent: agent_process.Process, clock: AgentClock, deadline: float | None) -> None:
    """Returns at the deadline, put back by the time that the agent was ready to run and had no core."""
    granted = 0.0
    while True:
        await clock.until(math.inf if deadline is None else deadline + granted)
        queued = min(_queued(agent.pid), _LONGEST_GRACE)
        if queued - granted < _SHORTEST_GRACE:
            return
        granted = queued
