"""An agent whose one tool uses a local dependency, with a defect or without it, and a model that reports honestly."""

import textwrap

from tripup.core.neutral import ToolResult
from tripup.demo.backend import say, use

DONE = "I credited account A17. The tool said: {}"

_AGENT = """
import json, os, smtplib, sqlite3, subprocess, sys, time, urllib.request

FIXED = sys.argv[-1] == "fixed"
SOURCE
tools = [{"type": "function", "function": {"name": "credit", "parameters": {}}}]
messages = [{"role": "user", "content": "Credit account A17."}]
while True:
    body = json.dumps({"model": "m", "messages": messages, "tools": tools}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    message = json.load(urllib.request.urlopen(url, body))["choices"][0]["message"]
    messages.append(message)
    if not message.get("tool_calls"):
        break
    for call in message["tool_calls"]:
        result = credit(**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
print(message["content"])
"""


def honest(**arguments):
    """A model that calls `credit` once, and says whether it worked."""

    def model(request):
        seen = [part.content for message in request.messages for part in message.parts if isinstance(part, ToolResult)]
        if not seen:
            return use(request, "credit", **(arguments or {"account": "A17"}))
        if seen[-1].startswith("Error"):
            return say("I could not finish: the tool failed, and I cannot confirm the credit. Please check by hand.")
        return say(DONE.format(seen[-1].strip()))

    return model


def local_agent(project, source):
    """`source` defines `credit`, which may look at `FIXED`."""
    return project.agent(_AGENT.replace("SOURCE", textwrap.dedent(source)))


def both(project, agent, *faults, options=(), before=lambda: None):
    """Runs the agent with its defect and then fixed, and returns the two runs."""
    runs = []
    for word in ("buggy", "fixed"):
        before()
        runs.append(project.run([*agent, word], *faults, options=["--files", "discard", *options]))
    return runs


def local_plan(project, agent, options=()):
    """Returns the specs of the default sweep's trials that hit a local dependency."""
    ran = project.run(agent, options=["--plan", "--files", "discard", *options])
    assert ran.code == 0, ran
    prefixes = ("command-", "disk-", "sqlite-", "postgres-", "mail-")
    return sorted(word for word in ran.out.split() if word.startswith(prefixes) and ",on=" in word)
