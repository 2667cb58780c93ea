"""Kills tripup at random moments of a file-writing sweep, and checks that nothing is lost or left behind."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from tripup.demo.backend import Backend, say
from tripup.demo.helpers import environment

AGENT = """
import json, os, subprocess, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hello."}]}).encode()
subprocess.run("echo note >> notes.txt; mv inbox done; git commit -qm note notes.txt; sleep 60 &", shell=True)
try:
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
except Exception:
    subprocess.run("rm -rf work.py notes.txt done .git", shell=True)
print("I added the note.")
"""
FILES = {"agent.py": AGENT, "notes.txt": "mine\n", "work.py": "x = 1\n", "inbox/letter.txt": "hello\n"}
SET_UP = "git init -q && git config user.name T && git config user.email t@example.com && git add notes.txt"
FAULTS = [
    f"--fault={name}" for name in ("auth", "bad-json", "empty-reply", "max-tokens", "quota", "reset", "server-error")
]
MARK = "TRIPUP_KILLS_FOLDER"


def start(root, url):
    folder = root / "project"
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    subprocess.run(f"{SET_UP} && git commit -qm first", shell=True, cwd=folder, check=True)
    (root / "tmp").mkdir()
    variables = {"OPENAI_BASE_URL": f"{url}/v1", "HOME": str(root), "TMPDIR": str(root / "tmp"), MARK: str(root)}
    command = [sys.executable, "-m", "tripup", "run", *FAULTS, "--", sys.executable, "agent.py"]
    return subprocess.Popen(command, cwd=folder, env=environment(variables), stdout=subprocess.DEVNULL)


def survivors(root):
    return [one for one in psutil.process_iter(["environ"]) if (one.info["environ"] or {}).get(MARK) == str(root)]


def problems(root):
    """The baseline may have been applied wholly, in part or not at all. No content may be gone, or there twice."""
    folder, deadline = root / "project", time.monotonic() + 5
    while survivors(root) and time.monotonic() < deadline:
        time.sleep(0.05)
    texts = {str(path.relative_to(folder)): path.read_text() for path in folder.glob("[!.t]*") if path.is_file()}
    checks = {
        "a process was left": not survivors(root),
        "a mount was left": str(root) not in Path("/proc/self/mountinfo").read_text(),
        "work.py was lost": texts.get("work.py") == FILES["work.py"],
        "notes.txt is wrong": texts.get("notes.txt") in ("mine\n", "mine\nnote\n"),
        "the letter was lost": any(path.read_text() == "hello\n" for path in folder.glob("*/letter.txt")),
        "git is damaged": subprocess.run(["git", "fsck"], cwd=folder, capture_output=True).returncode == 0,
    }
    return [name for name, holds in checks.items() if not holds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draw, found, states = random.Random(options.seed), Counter(), Counter()
    with Backend(lambda request: say("Hello.")) as backend:
        with tempfile.TemporaryDirectory() as folder:
            began = time.monotonic()
            start(Path(folder), backend.url).wait()
            whole = time.monotonic() - began
        while states.total() < options.kills:
            with tempfile.TemporaryDirectory() as folder:
                process = start(Path(folder), backend.url)
                try:
                    process.wait(draw.uniform(0, whole))
                    continue
                except subprocess.TimeoutExpired:
                    process.kill()
                    process.wait()
                found.update(problems(Path(folder)))
                states["after" if os.path.exists(f"{folder}/project/done") else "before"] += 1
    print(f"{options.kills} kills: {states['before']} before the baseline was applied, and {states['after']} after")
    print(dict(found) or "nothing was lost or left behind")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
