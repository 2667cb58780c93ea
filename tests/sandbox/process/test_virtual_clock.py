"""The virtual clock skips the waits that only time can end, and no others.

A wait that is not skipped lasts ten minutes, so these tests need no stopwatch.
"""

import select
import shutil
import socket
import sys
import threading
import time

import pytest

from tripup.sandbox.process import threads

pytestmark = [pytest.mark.skipif(not threads.VISIBLE, reason="needs Linux"), pytest.mark.timeout(60)]
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")

WAITS = {
    "sleep": "time.sleep(600)",
    "many sleeps": "for _ in range(100): time.sleep(6)",
    "asyncio": "import asyncio; asyncio.run(asyncio.sleep(600))",
    "anyio": "import anyio; anyio.run(anyio.sleep, 600)",
    "uvloop": "import asyncio, uvloop; uvloop.run(asyncio.sleep(600))",
    "event": "assert not threading.Event().wait(600)",
    "semaphore": "assert not threading.Semaphore(0).acquire(timeout=600)",
    "queue": "import queue\nwith suppress(queue.Empty): queue.Queue().get(timeout=600)",
    "woken early": "e = threading.Event(); threading.Timer(600, e.set).start(); assert e.wait(9000)",
    "join": "t = threading.Thread(target=threading.Event().wait, daemon=True); t.start(); t.join(600)",
    "joined early": "t = threading.Timer(600, int); t.start(); t.join(9000); assert not t.is_alive()",
    "future": "from concurrent import futures; futures.ThreadPoolExecutor().submit(time.sleep, 600).result(9000)",
    "select": "import select; assert select.select([os.pipe()[0]], [], [], 600) == ([], [], [])",
    "poll": "import select; p = select.poll(); p.register(os.pipe()[0], select.POLLIN); assert p.poll(6e5) == []",
    "epoll": "import select\nwith select.epoll() as e: assert e.poll(600) == []",
    "python child": "subprocess.run([sys.executable, '-c', 'import time; time.sleep(600)'])",
    "forked child": "time.sleep(1)\nif not os.fork(): time.sleep(599); os._exit(0)\nos.wait()",
    "idle child": "child = subprocess.Popen(['cat'], stdin=subprocess.PIPE); time.sleep(600)",
    "cancelled alarm": "import signal; signal.alarm(5000); signal.alarm(0); time.sleep(600)",
    "held reply": "assert urlopen(URL + '/hold/600', timeout=9000).read() == b'done'",
    "read timeout": "with suppress(TimeoutError): urlopen(URL + '/hold/inf', timeout=600)",
    "async timeout": "import asyncio, httpx\n"
    "with suppress(httpx.ReadTimeout): asyncio.run(httpx.AsyncClient(timeout=600).get(URL + '/hold/inf'))",
}
PRELUDE = """
import os, subprocess, sys, threading, time
from contextlib import suppress
from urllib.request import urlopen
URL = os.environ["URL"]
"""


def waited(rig, source):
    """Runs the source as an agent, and returns the seconds that it took on the agent's own clock."""
    result = rig.run(rig.python(f"{PRELUDE}\nstart = time.monotonic()\n{source}\nprint(time.monotonic() - start)"))
    assert (result.code, result.stderr) == (0, "")
    assert float(result.stdout) <= result.duration
    return float(result.stdout)


@pytest.mark.parametrize("source", WAITS.values(), ids=WAITS)
def test_a_wait_is_skipped(rig, source):
    assert 600 <= waited(rig, source) < 660


@pytest.mark.parametrize("name", ["held reply", "read timeout"])
def test_a_wait_over_tls_is_skipped(rig, name):
    rig.use_tls()
    assert 600 <= waited(rig, WAITS[name]) < 660


def test_every_clock_follows_and_keeps_its_manners(rig):
    source = """
        import calendar, copy, datetime, logging, pickle, time
        from datetime import datetime as D, timezone
        class Holder:
            clock = time.time
        readers = [
            time.time, time.monotonic, time.perf_counter, Holder().clock, lambda: time.time_ns() / 1e9,
            lambda: D.now().timestamp(), lambda: D.now(timezone.utc).timestamp(),
            lambda: calendar.timegm(time.gmtime()), lambda: int(time.strftime("%s")),
            lambda: datetime.date.today().toordinal() * 86400, lambda: logging.makeLogRecord({}).created,
        ]
        before = [read() for read in readers]
        time.sleep(86400 * 100)
        print({round((read() - then) / 86400 / 10) for read, then in zip(readers, before)}, time.process_time() < 60)
        print(type(D.now()) is D, pickle.loads(pickle.dumps(time.time)) is copy.deepcopy(time.time) is time.time)
    """
    assert rig.run(rig.python(source)).stdout == "{10} True\nTrue True\n"


@pytest.mark.parametrize(
    "source",
    [
        "threading.Event().wait()",
        "urlopen(URL + '/hold/inf')",
        "urlopen(URL + '/pings/15', timeout=60).read()",
        "while True: time.sleep(7)",
    ],
)
def test_an_endless_wait_meets_the_deadline(rig, source):
    result = rig.run(rig.python(f"{PRELUDE}\nprint('waiting')\n{source}"), deadline=900)
    assert (result.code, result.stdout) == (None, "waiting\n")
    assert 900 <= result.duration < 960


REAL_WORK = {
    "proxy": "urlopen(URL + '/work/0.3').read()",
    "computing": "while time.thread_time() < 0.2: pass",
    "child": "subprocess.run(['sleep', '0.3'])",
    "unhooked child": "subprocess.run([sys.executable, '-I', '-c', 'import select; select.select([],[],[],.3)'])",
    "bare lock": "lock = threading.Lock(); lock.acquire(); lock.acquire(timeout=0.3)",
    "sleep in C": "import ctypes; ctypes.CDLL(None).usleep(300_000)",
}


@pytest.mark.parametrize("work", REAL_WORK.values(), ids=REAL_WORK)
def test_real_work_is_not_timed_out(rig, work):
    source = f"done = threading.Event()\ndef work():\n    {work}\n    done.set()\n"
    assert waited(rig, source + "threading.Thread(target=work).start()\nassert done.wait(600)") < 60


def test_an_alarm_rings_before_a_longer_wait_ends(rig):
    source = """
import signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
with suppress(KeyboardInterrupt):
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    time.sleep(600)"""
    assert waited(rig, source) < 60


DATABASES = {
    "tcp": (socket.AF_INET, 0),
    "unix": (socket.AF_UNIX, 0),
    "unix, slow to accept": (socket.AF_UNIX, 0.3),
}


@pytest.fixture(params=DATABASES.values(), ids=DATABASES)
def database(request):
    """The code that connects to a server which passes no seam, and takes a moment to answer."""
    family, seconds_to_accept = request.param
    with socket.socket(family) as listener:
        listener.bind(("127.0.0.1", 0) if family == socket.AF_INET else "")
        listener.listen()

        def answer():
            select.select([listener], [], [])
            time.sleep(seconds_to_accept)
            with listener.accept()[0] as connection:
                time.sleep(0.3)
                connection.sendall(b"row")
                connection.recv(1)

        threading.Thread(target=answer, daemon=True).start()
        yield f"import socket; db = socket.socket({int(family)}); db.connect({listener.getsockname()!r})\n"


@pytest.mark.parametrize(
    "query",
    [
        "db.settimeout(9000); db.recv(3)",
        "import asyncio; db.setblocking(False)\n"
        "async def query(): await asyncio.wait_for(asyncio.get_running_loop().sock_recv(db, 3), 9000)\n"
        "asyncio.run(query())",
    ],
    ids=["blocking", "asyncio"],
)
def test_a_database_gets_its_time_and_then_stops_no_jump(rig, database, query):
    assert 600 <= waited(rig, f"{database}{query}\ntime.sleep(600)") < 660


def test_a_timeout_looks_as_it_does_on_the_real_clock(rig):
    command = rig.python(PRELUDE + "urlopen(URL + '/hold/inf', timeout=0.2)")
    real = rig.run(command, fast=False).stderr
    assert "TimeoutError: timed out" in real
    assert rig.clock.skipped == 0
    assert rig.run(command).stderr == real


def test_python_under_a_shell_script_gets_the_clock(rig):
    rig.python("import time; time.sleep(300)")
    result = rig.run(["sh", "-c", f"'{sys.executable}' agent.py && '{sys.executable}' agent.py; echo $?"])
    assert result.stdout == "0\n"
    assert 600 <= result.duration < 660


NODE_WAITS = {
    "timeout": "await new Promise((done) => setTimeout(done, 600e3));",
    "promises": "for (let i = 0; i < 20; i++) await sleep(30e3);",
    "interval": "await new Promise((done) => { let n = 0; const t = setInterval(() => ++n == 10 && done(clearInterval(t)), 60e3); });",
    "short beside long": "const t = setTimeout(process.abort, 2e3); for (let i = 0; i < 8; i++) await sleep(1);"
    "clearTimeout(t); await sleep(600e3);",
    "cleared": "const t = setTimeout(process.abort, 400e3); await sleep(300e3); clearTimeout(t); await sleep(300e3);",
    "refreshed": "await new Promise((done) => { const t = setTimeout(done, 400e3); setTimeout(() => t.refresh(), 200e3); });",
    "abort": "await fetch(`${process.env.URL}/hold/inf`, { signal: AbortSignal.timeout(100e3) }).catch(() => sleep(500e3));",
    "socket timeout": "await new Promise((done) => { const r = get(`${process.env.URL}/hold/inf`, { timeout: 600e3 });"
    "r.on('timeout', () => r.destroy()).on('error', done); });",
    "held reply": "await new Promise((done) => get(`${process.env.URL}/hold/600`, (reply) => done(reply.resume())));",
    "real work": "await fetch(`${process.env.URL}/work/0.3`, { signal: AbortSignal.timeout(1e5) }); await sleep(6e5);",
}


@needs_node
@pytest.mark.parametrize("source", NODE_WAITS.values(), ids=NODE_WAITS)
def test_node_skips_its_waits(rig, source):
    script = f"""
        import {{ get }} from "node:http";
        import {{ setTimeout as sleep }} from "node:timers/promises";
        const read = () => [Date.now(), +new Date(), performance.now(), Number(process.hrtime.bigint()) / 1e6];
        const before = read();
        {source}
        console.log(...read().map((now, i) => (now - before[i]) / 1e3));
    """
    result = rig.run(rig.node(script))
    assert (result.code, result.stderr) == (0, "")
    assert [599.9 <= float(seconds) < 660 for seconds in result.stdout.split()] == [True] * 4


@needs_node
def test_an_idle_node_server_on_stdio_stops_no_jump(rig):
    server = "['node', '-e', 'process.stdin.resume()'], stdin=subprocess.PIPE, env={'PATH': os.environ['PATH']}"
    assert 600 <= waited(rig, f"server = subprocess.Popen({server}); time.sleep(600)") < 660


@needs_node
def test_the_seed_fixes_nodes_jitter(rig):
    command = rig.node("console.log(Math.random(), Math.random())")
    first, again, other = (rig.run(command, seed=seed).stdout for seed in (1, 1, 2))
    assert first == again != other
    assert all(0 <= float(number) < 1 for number in first.split())


@pytest.mark.parametrize("hooked", [False, True], ids=["own environment", "inherited environment"])
def test_an_mcp_server_gets_its_time_and_stops_no_jump_when_idle(rig, hooked):
    server = """
        import asyncio
        from mcp.server.mcpserver import MCPServer
        server = MCPServer("shop", log_level="ERROR")
        @server.tool()
        async def look_up() -> str:
            await asyncio.sleep(0.3)
            return "found"
        server.run()
    """
    rig.file("server.py", server)
    env = "dict(os.environ)" if hooked else None
    source = f"""
import asyncio
from mcp import ClientSession, StdioServerParameters, stdio_client
async def main():
    server = StdioServerParameters(command=sys.executable, args=["server.py"], env={env})
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        assert (await asyncio.wait_for(session.call_tool("look_up"), 100)).content[0].text == "found"
        await asyncio.sleep(600)
asyncio.run(main())"""
    assert 600 <= waited(rig, source) < 690


@pytest.mark.parametrize("for_tripup", [True, False])
def test_only_a_port_that_is_served_for_tripup_allows_jumps(rig, for_tripup):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
    source = f"import select, socket; select.select([socket.create_server(('127.0.0.1', {port}))], [], [], 600)"
    rig.run(rig.python(source), serves=port if for_tripup else None, deadline=None if for_tripup else 1)
    if for_tripup:
        assert rig.clock.skipped > 500
    else:
        assert rig.clock.skipped == 0
