"""The launcher starts and ends agents, keeps their output, shares the cores, and leaves no process behind."""

import asyncio
import os
import subprocess
import sys
import time

import psutil
import pytest

from tripup.core import limits
from tripup.errors import TripupError

# Leaves a grandchild in a session of its own, which holds the output pipes open.
LEAVES_A_GRANDCHILD = """
import os, signal, subprocess, sys
if sys.argv[1:]:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    stray = subprocess.run(["sh", "-c", "sleep 600 & echo $! > stray"], start_new_session=True)
    os.rename("stray", "pid")
    if sys.argv[1] == "stay":
        signal.pause()
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the fork server")


def is_alive(pid):
    """Returns whether the process exists and is no zombie."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def eventually(condition):
    """Waits for the condition to hold, and fails after a minute."""
    limit = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.02)


async def written_pid(rig):
    """Returns the pid that the agent writes to the file `pid`, once it has."""
    await asyncio.to_thread(eventually, (rig.folder / "pid").exists)
    return int((rig.folder / "pid").read_text())


@on_linux
@pytest.mark.parametrize("fast", [False, True], ids=["cold", "warm"])
@pytest.mark.parametrize("ending", ["exit", "kill", "cancel"])
def test_no_grandchild_outlives_a_run(rig, fast, ending):
    command = rig.python(LEAVES_A_GRANDCHILD)
    assert not fast or rig.warm(command)[1] is None

    async def end():
        running = []
        words = [*command, "leave" if ending == "exit" else "stay"]
        run = asyncio.create_task(rig.start(words, fast=fast, started=running.append))
        pid = await written_pid(rig)
        if ending == "cancel":
            run.cancel()
            await asyncio.wait([run])
            await asyncio.to_thread(eventually, lambda: not is_alive(pid))
            return running[0].pid
        if ending == "kill":
            running[0].terminate()
            running[0].kill()
        assert (await run).code == (0 if ending == "exit" else -9)
        return pid

    assert not is_alive(rig.wait(end()))


@on_linux
@pytest.mark.parametrize("fast", [False, True], ids=["cold", "warm"])
def test_nothing_is_left_when_tripup_is_killed(rig, tmp_path, fast):
    source = f"""
        import asyncio, pathlib
        from tripup.sandbox.process.interfaces import Launch
        from tripup.sandbox.process.launcher import Launcher
        async def main():
            launch = Launch({[*rig.python(LEAVES_A_GRANDCHILD), "stay"]}, pathlib.Path.cwd(), {rig.env}, fast={fast})
            async with Launcher(pathlib.Path("scratch"), 1) as launcher:
                assert not {fast} or await launcher.warm(launch, []) is None
                await launcher.run(launch, launcher.clock({fast}))
        asyncio.run(main())
    """
    temporary = tmp_path / "t"
    temporary.mkdir()
    env = {**os.environ, "TMPDIR": str(temporary)}
    with subprocess.Popen([sys.executable, rig.file("main.py", source)], cwd=rig.folder, env=env) as tripup:
        pid = rig.wait(written_pid(rig))
        family = [child.pid for child in psutil.Process(tripup.pid).children(recursive=True)]
        tripup.kill()
    assert pid in family
    eventually(lambda: not any(map(is_alive, family)))
    assert not list(temporary.iterdir())


def test_the_deadline_stops_an_agent_that_ignores_sigterm(rig):
    assert rig.run(["sh", "-c", "trap '' TERM; sleep 600"], fast=False, deadline=0.2).code is None


def test_terminate_lets_the_agent_clean_up(rig):
    async def terminate():
        running = []
        script = "trap 'echo tidy; exit 3' TERM; echo $$ > a; mv a pid; while :; do sleep 0.05; done"
        run = asyncio.create_task(rig.start(["sh", "-c", script], started=running.append))
        assert await written_pid(rig) == running[0].pid
        running[0].terminate()
        return await run

    result = rig.wait(terminate())
    assert (result.code, result.stdout) == (3, "tidy\n")


def test_a_flood_is_cut_and_marked(rig):
    result = rig.run(rig.python("import os\nfor _ in range(20): os.write(1, b'x' * 2**20)\nos.write(2, b'\\xffend')"))
    assert result.stdout == "x" * limits.MAX_OUTPUT + "\n[tripup cut the output at 16 MiB]\n"
    assert (result.code, result.stderr) == (0, "\ufffdend")


def test_reading_stdin_meets_its_end(rig):
    assert "EOFError" in rig.run(rig.python("input()")).stderr


@pytest.mark.parametrize(
    ("command", "advice"),
    [("no-such-agent", "command not found"), ("python agent.py", "separate words"), ("./notes.py", "its interpreter")],
)
def test_a_command_that_cannot_start_says_why(rig, command, advice):
    rig.file("notes.py", "print()").chmod(0o644)
    with pytest.raises(TripupError, match=advice):
        rig.run([command])


def test_agents_that_only_wait_overlap_beyond_the_cores(rig):
    os.mkfifo(rig.folder / "gate")
    gate = os.open(rig.folder / "gate", os.O_RDWR)

    async def together():
        running = []
        command = ["sh", "-c", "head -c 1 gate"]
        runs = asyncio.gather(*(rig.start(command, fast=False, started=running.append) for _ in range(8)))
        await asyncio.to_thread(eventually, lambda: len(running) == 8)
        os.write(gate, b"x" * 8)
        return await runs

    assert [result.stdout for result in rig.wait(together())] == ["x"] * 8
    os.close(gate)


@on_linux
def test_agents_that_compute_take_turns_and_the_queue_costs_them_no_time(rig):
    command = rig.python("import time\nwhile time.process_time() < 0.3: pass")

    async def together():
        pids = []
        crowds = []

        def started(agent):
            pids.append(agent.pid)
            crowds.append(sum(map(is_alive, pids)))

        start = time.monotonic()
        results = await asyncio.gather(*(rig.start(command, fast=False, started=started) for _ in range(5)))
        return max(crowds), results[-1].duration, time.monotonic() - start

    crowd, last_duration, total = rig.wait(together())
    assert crowd == 2
    assert last_duration < total - 0.3


@on_linux
def test_waiting_for_a_core_does_not_use_up_the_deadline(rig):
    core = min(os.sched_getaffinity(0))
    source = f"""
        import os, time
        os.sched_setaffinity(0, [{core}])
        for _ in range(5):
            if not os.fork():
                while True: pass
        while time.process_time() < 0.3: pass
    """
    result = rig.run(rig.python(source), fast=False, deadline=0.9)
    assert result.code == 0
    assert result.duration > 0.9


def test_echo_passes_on_all_the_output(rig, capfd):
    rig.run(["sh", "-c", f"head -c {limits.MAX_OUTPUT + 200_000} /dev/zero; echo end >&2"], echo=True)
    out, err = capfd.readouterr()
    assert (len(out), err) == (limits.MAX_OUTPUT + 200_000, "end\n")
