"""Runs a command in a new folder, and measures it."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tripup.demo.backend import Backend
from tripup.demo.helpers import environment
from tripup.demo.shop import Shop, refunding_model

TRIPUP = [str(Path(sys.executable).with_name("tripup"))]
QUIET = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "PYDANTIC_AI_NO_VERSION_CHECK": "1"}


@dataclass
class Measured:
    wall: float
    cpu: float = 0.0  # of the process itself, without its children
    memory: int = 0


@dataclass
class Place:
    folder: Path
    variables: dict

    def run(self, *command, watch=False):
        began, found = time.perf_counter(), Measured(0)
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=environment(self.variables),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        while watch and process.poll() is None:
            with suppress(psutil.Error):
                seen = psutil.Process(process.pid)
                found.cpu, found.memory = sum(seen.cpu_times()[:2]), max(found.memory, seen.memory_info().rss)
            time.sleep(0.02)
        if process.wait() not in (0, 1, 3):
            raise SystemExit(f"{' '.join(map(str, command))} failed")
        found.wall = time.perf_counter() - began
        return found

    def sweep(self, agent, *options, watch=False, program=TRIPUP):
        """What was measured, and the report's trials."""
        found = self.run(
            *program, "run", "--json", self.folder.parent / "report.json", *options, "--", *agent, watch=watch
        )
        return found, json.loads((self.folder.parent / "report.json").read_text())["trials"]

    @property
    def disk(self):
        return sum(file.stat().st_size for file in self.folder.rglob("*") if file.is_file())


@contextmanager
def place(script=refunding_model, **variables):
    with Backend(script, Shop()) as backend, tempfile.TemporaryDirectory() as folder:
        Path(folder, "work").mkdir()
        urls = {"OPENAI_BASE_URL": f"{backend.url}/v1", "SHOP_URL": backend.url, "OPENAI_API_KEY": "sk-benchmark-key"}
        yield Place(Path(folder, "work"), urls | QUIET | variables)
