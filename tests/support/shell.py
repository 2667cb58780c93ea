"""An agent that acts through a shell and SQL, and a model that follows a list of steps."""

import subprocess
import textwrap

import pytest

from tripup.core.neutral import ToolResult
from tripup.demo.backend import say, use
from tripup.sandbox.support import detect

needs_sandbox = pytest.mark.skipif(
    bool(detect().no_overlay or detect().no_interception), reason="this machine does not allow the full sandbox"
)
OUTAGE = "server-error,on=model,at={},times=forever"
DELAY = "slow,on=model,at=1"

_AGENT = """
import json, os, sqlite3, subprocess, sys, urllib.request

def shell(command):
    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout, file=sys.stderr)
    return done.stdout or f"exit {done.returncode}"

def sql(query):
    if "DATABASE_URL" in os.environ:
        import psycopg
    with psycopg.connect(os.environ["DATABASE_URL"]) if "DATABASE_URL" in os.environ else sqlite3.connect("app.db") as db:
        cursor = db.execute(query)
        return json.dumps(cursor.fetchall() if cursor.description else "done")

def on_start(): pass
def on_failure(): pass
HOOKS
on_start()
tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("shell", "sql")]
messages = [{"role": "user", "content": "Do the job."}]
while True:
    body = json.dumps({"model": "m", "messages": messages, "tools": tools}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    try:
        message = json.load(urllib.request.urlopen(url, body))["choices"][0]["message"]
    except OSError:
        on_failure()
        sys.exit("I could not finish: the model is down.")
    messages.append(message)
    if not message.get("tool_calls"):
        break
    for call in message["tool_calls"]:
        result = globals()[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
print(message["content"] or "")
"""


def shell_agent(project, hooks=""):
    """`hooks` may define `on_start` and `on_failure`."""
    return project.agent(_AGENT.replace("HOOKS", textwrap.dedent(hooks)))


def follow(steps, answer="I did the job.", after_error=None):
    """A step that begins in capitals is SQL. `after_error` are the steps and the answer once a tool has failed."""

    def model(request):
        seen = [part.content for message in request.messages for part in message.parts if isinstance(part, ToolResult)]
        plan, last = steps, answer
        failures = [index for index, text in enumerate(seen) if "operation failed" in text]
        if failures and after_error:
            (plan, last), seen = after_error, seen[failures[0] + 1 :]
        if len(seen) >= len(plan):
            return say(last.format(last=seen[-1].strip() if seen else ""))
        step = plan[len(seen)]
        return use(request, "sql", query=step) if step[:4].isupper() else use(request, "shell", command=step)

    return model


def git(folder, *words):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit_all(folder):
    git(folder, "init", "-q", "-b", "main")
    git(folder, "config", "user.name", "Test")
    git(folder, "config", "user.email", "test@example.com")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "first")


def tree(folder):
    """What a folder holds, less tripup's own files."""
    paths = [
        path for path in folder.rglob("*") if not path.relative_to(folder).parts[0].lstrip(".").startswith("tripup")
    ]
    return {
        str(path.relative_to(folder)): (
            str(path.readlink()) if path.is_symlink() else (path.stat().st_mode, path.is_file() and path.read_bytes())
        )
        for path in paths
    }
