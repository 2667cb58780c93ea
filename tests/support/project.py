"""A user's folder, in which tests run the real command line."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from tripup.demo.helpers import environment

KEY = "sk-test-0123456789abcdefghij"


@dataclass
class Ran:
    code: int
    out: str
    err: str
    report: dict | None = None

    @property
    def trials(self):
        assert self.report, self
        return self.report["trials"]

    @property
    def outcomes(self):
        return [trial["outcome"] for trial in self.trials]

    @property
    def failing(self):
        return [(t["spec"], t["outcome"], t["findings"][:1], t["answer"]) for t in self.trials if t["passed"] is False]

    def checks(self, index=0):
        return {finding["check"] for finding in self.trials[index]["findings"]}


class Project:
    def __init__(self, folder: Path):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        # Nothing listens on port 9, so a provider that a test did not start is never reached.
        nowhere = {"OPENAI_BASE_URL": "http://127.0.0.1:9/v1", "ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}
        self.env = {"NO_COLOR": "1", "GOOGLE_GEMINI_BASE_URL": "http://127.0.0.1:9", **nowhere}

    def use(self, backend):
        """Point every provider, and SHOP_URL, at a tripup.demo.backend.Backend."""
        urls = dict.fromkeys(("SHOP_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), backend.url)
        keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), KEY)
        self.env |= {"OPENAI_BASE_URL": f"{backend.url}/v1", **urls, **keys}
        return self

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def agent(self, source, name="agent.py"):
        """Write a Python agent, and give its command."""
        return [sys.executable, self.write(name, source).name]

    def start(self, *words, env=None, **popen):
        variables = environment(self.env | (env or {}))
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | popen
        command = [sys.executable, "-m", "tripup", *map(os.fspath, words)]
        return subprocess.Popen(command, cwd=self.folder, env=variables, text=True, **options)

    def tripup(self, *words, env=None):
        with self.start(*words, env=env) as process:
            out, err = process.communicate()
        assert "Traceback (most recent call last):" not in err.splitlines(), err
        return Ran(process.returncode, out, err)

    def run(self, command, *faults, options=(), env=None):
        """`tripup run`, with these --fault specs, and its JSON report."""
        report = self.folder.parent / f"{self.folder.name}-report.json"
        report.unlink(missing_ok=True)
        specs = [word for fault in faults for word in ("--fault", fault)]
        ran = self.tripup("run", "--json", report, *specs, *options, *(["--", *command] if command else []), env=env)
        ran.report = json.loads(report.read_text()) if report.exists() else None
        return ran

    def pytest(self, *words):
        """What pytest prints in the project's folder."""
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *words]
        return subprocess.run(
            command, cwd=self.folder, env=environment(self.env), capture_output=True, text=True
        ).stdout
