"""Orders of events that only a busy machine brings about, here brought about on purpose."""

import asyncio
import os
import socket
import subprocess
import time

import pytest
import uvloop

from tripup.errors import TripupError
from tripup.sandbox.process import agent_process, threads
from tripup.sandbox.process.clock import AgentClock
from tripup.sandbox.process.clock_channel import ClockChannels
from tripup.sandbox.process.interfaces import Launch
from tripup.sandbox.process.timekeeper import Timekeeper

DEADLINE = 100


@pytest.mark.skipif(not threads.VISIBLE, reason="needs the virtual clock")
@pytest.mark.parametrize("passes_meanwhile", [0, DEADLINE])
def test_the_clock_never_jumps_past_a_deadline_that_falls_while_the_agent_is_watched(
    tmp_path, monkeypatch, passes_meanwhile
):
    clock = AgentClock(fast=True)
    asleep = threads.asleep

    def slow_look(*arguments):
        if not clock.skipped:
            clock.jump(passes_meanwhile)
        return asleep(*arguments)

    async def watch(pid):
        monkeypatch.chdir(tmp_path)  # a socket's path must be short
        channels = ClockChannels(tmp_path / "clock", "socket", 0)
        alarm = asyncio.create_task(clock.until(DEADLINE))
        await asyncio.sleep(0)
        await Timekeeper(pid, Launch([], tmp_path, {}, ()), clock, channels)._try_to_jump()
        await alarm
        channels.close()

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as agent:
        while not (asleep(agent.pid) and threads.wait_of(threads.Thread(agent.pid, agent.pid))):
            time.sleep(0.005)
        monkeypatch.setattr(threads, "asleep", slow_look)
        asyncio.run(watch(agent.pid))
    assert clock.now() == DEADLINE


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("server_dies", [False, True])
def test_descriptors_stay_open_until_the_fork_server_has_them(tmp_path, run, server_dies):
    def copies_of(fd):
        wanted = os.fstat(fd)
        return sum(os.path.exists(path) and os.path.samestat(os.stat(path), wanted) for path in open_paths())

    def open_paths():
        return [f"/dev/fd/{name}" for name in os.listdir("/dev/fd")]

    async def start(requests, server):
        starting = asyncio.create_task(agent_process.start(requests, Launch(["x"], tmp_path, {}, ()), {}, tmp_path))
        await asyncio.sleep(0)
        _, (order, stdout, stderr, channel), _, _ = socket.recv_fds(server, 1, 5)
        assert [copies_of(fd) for fd in (order, channel)] == [2, 2]
        assert os.get_blocking(requests.fileno())
        if server_dies:
            server.close()
        else:
            os.write(channel, b"pid 7\n")
        for fd in (order, stdout, stderr, channel):
            os.close(fd)
        process = await starting
        process.close()
        return process.pid

    requests, server = socket.socketpair()
    with requests, server:
        if server_dies:
            with pytest.raises(TripupError, match="was killed"):
                run(start(requests, server))
        else:
            assert run(start(requests, server)) == 7
