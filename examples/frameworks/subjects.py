"""The agents of the field guide: their environments, their variants, and how each is swept."""

import json
import shutil
import subprocess
import sys
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

from tripup.demo.backend import Backend
from tripup.demo.helpers import environment
from tripup.demo.shop import TASK, Shop, refunding_model
from tripup.report.proven_fixes import GuideEdit, frameworks

HERE = Path(__file__).parent
NAMES = ("langgraph", "openai-agents", "pydantic-ai", "crewai", "google-adk", "llamaindex", "strands", "vercel-ai")

# Every way in which these frameworks call home: traces, telemetry, version checks and cloud credentials.
QUIET = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_TESTING": "true",  # or a first run collects a trace, and offers to upload it
    "GOOGLE_GENAI_USE_VERTEXAI": "false",
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
}
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_URLS = ("SHOP_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME")


@dataclass
class Subject:
    name: str
    work: Path

    def __post_init__(self):
        self.source = HERE / self.name
        self.installed = self.work / "envs" / self.name
        self.is_node = (self.source / "package.json").exists()
        self.guide = tomllib.loads((self.source / "guide.toml").read_text())
        self.framework = frameworks()[self.name]
        program = ["node", "agent.mjs"] if self.is_node else [str(self.installed / "bin/python"), "agent.py"]
        self.command = [*program, TASK]

    @property
    def version(self):
        if self.is_node:
            return next(iter(json.loads((self.source / "package.json").read_text())["dependencies"].values()))
        return (self.source / "requirements.txt").read_text().split()[0].partition("==")[2]

    def kept(self, step, measure):
        """A step's result, measured only if an earlier build has not left it."""
        file = self.work / "results" / f"{self.name}.{step}.json"
        if not file.exists():
            result = measure()
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(result))
            print(f"{self.name}: {step}", flush=True)
        return json.loads(file.read_text())

    def install(self):
        if self.is_node:
            self.installed.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.source / "package.json", self.installed)
            subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--silent"], cwd=self.installed, check=True)
            return
        subprocess.run(["uv", "venv", "-q", "--allow-existing", "--python", sys.executable, self.installed], check=True)
        wanted = ["--python", self.command[0], "-r", self.source / "requirements.txt"]
        subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", *wanted], check=True)

    def copy(self, variant):
        """A new folder with the agent in it. `variant` is "default", "fixed" or "planted"."""
        folder = self.work / "runs" / self.name / variant
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.source, folder / "agent")
        (folder / "home").mkdir()
        if self.is_node:
            (folder / "node_modules").symlink_to(self.installed / "node_modules")
        planted = [GuideEdit("", bug["old"], bug["new"], bug.get("file", "")) for bug in self.guide["planted"]]
        for edit in {"fixed": self.framework.fixed, "planted": planted}.get(variant, []):
            file = folder / "agent" / (edit.file or self.command[1])
            text = file.read_text()
            if text.count(edit.old) != 1:
                sys.exit(f"{self.name}, {variant}: {edit.old!r} must occur once in {file.name}")
            file.write_text(text.replace(edit.old, edit.new))
        return folder / "agent"

    def variables(self, folder, url):
        own = {"HOME": str(folder.parent / "home"), "STREAM": "1", "NO_COLOR": "1", "AWS_REGION": "us-west-2"}
        urls = dict.fromkeys(_URLS, url) | dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{url}/v1")
        return environment(QUIET | own | urls | dict.fromkeys(_KEYS, "not-a-real-key-0123456789"))

    def sweep(self, variant, *options):
        """The JSON report of `tripup run`, with the time that it took and the refunds that were really paid."""
        folder = self.copy(variant)
        report, log = folder.parent / "report.json", folder.parent / "console.txt"
        command = [sys.executable, "-m", "tripup", "run", "--json", report, *options, "--", *self.command]
        started = time.monotonic()
        with Backend(refunding_model, Shop()) as backend, log.open("w") as console:
            streams = {"stdin": subprocess.DEVNULL, "stdout": console, "stderr": console}
            subprocess.run(command, cwd=folder, env=self.variables(folder, backend.url), check=False, **streams)
        if not report.exists():
            sys.exit(f"{self.name}, {variant}:\n{log.read_text()}")
        measured = {"seconds": time.monotonic() - started, "paid": len(backend.service.refunds)}
        return json.loads(report.read_text()) | measured
