"""The proxy while it records, beside mitmproxy's reverse mode and llmock."""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

from rig import TRIPUP

from tripup.demo.helpers import environment
from tripup.engine.server_agent import free_port

WIRE = [sys.executable, str(Path(__file__).with_name("wire.py"))]


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, env=environment({}), stderr=subprocess.DEVNULL, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def upstream():
    with running(*WIRE, "serve", stdout=subprocess.PIPE) as process:
        yield process.stdout.readline().strip()


@contextmanager
def peer(*command):
    port = free_port(set())
    with running(*command, str(port), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"


def measure(kind, url, through_tripup=False):
    with tempfile.TemporaryDirectory() as folder:
        command = [*([*TRIPUP, "run", "--"] if through_tripup else []), *WIRE, kind, "found"]
        variables = environment({"OPENAI_BASE_URL": f"{url}/v1"})
        subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=False)
        return float(Path(folder, "found").read_text())


def installed(folder):
    if not (folder / "bin" / "llmock").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", "mitmproxy", "llmock"], check=True)
    return folder.resolve() / "bin"


def throughput(options):
    programs = installed(options.peers)
    with upstream() as url, tempfile.TemporaryDirectory() as home:
        reverse = ["--quiet", "--set", f"confdir={home}", "--mode", f"reverse:{url}", "--listen-host", "127.0.0.1"]
        with peer(programs / "mitmdump", *reverse, "--listen-port") as mitmproxy:
            rounds = [(measure("load", url, through_tripup=True), measure("load", mitmproxy)) for _ in range(3)]
        with peer(programs / "llmock", "serve", "--host", "127.0.0.1", "--port") as llmock:
            mocked = measure("load", llmock)
    ours, theirs = map(median, zip(*rounds, strict=True))
    yield f"{ours / theirs:.1f} x mitmproxy ({ours:,.0f} calls a second against {theirs:,.0f}); target: 4"
    yield f"{ours / mocked:.1f} x llmock ({mocked:,.0f}), which answers by itself and forwards nothing"


def chunk_delay(options):
    with upstream() as url:
        direct, proxied = measure("stream", url), measure("stream", url, through_tripup=True)
    yield f"{(proxied - direct) * 1000:.2f} ms added to the median chunk ({direct * 1000:.2f} direct); target: under 1"
