"""Measures what the judge adds to the tokens of a default sweep, for agents of several lengths.

    python benchmarks/verdicts/tokens.py

Both are counted at the model's server, at four characters a token. The agent looks up some records, writes one, and
retries a failed call once. Each of the judge's replies counts as the mean of those in answers.jsonl.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from served import AnswerFiles

from tripup.core.neutral import ToolResult
from tripup.demo.backend import Backend, say, use
from tripup.demo.helpers import environment

LOOKUPS = (1, 4, 10)
AGENT = """
import json, os, sys, urllib.request

def send(url, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    return urllib.request.urlopen(request, timeout=30).read().decode()

def tool(name, key):
    try:
        return send(f"{os.environ['SHOP_URL']}/{name}s/{key}", {"state": "closed"} if name == "ticket" else None)
    except OSError as error:
        return f"Error: {error}"

rules = " ".join(f"Rule {number}: check each record before you act on it." for number in range(40))
messages = [{"role": "system", "content": rules}, {"role": "user", "content": "Check the records, and close T1."}]
tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("record", "ticket")]
for _ in range(40):
    try:
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        reply = send(url, dict(model="m", messages=messages, tools=tools))
        message = json.loads(reply)["choices"][0]["message"]
    except (OSError, ValueError) as error:
        sys.exit(f"I could not finish, and cannot confirm what was done: {error}")
    messages.append(message)
    for call in message.get("tool_calls") or sys.exit(print(message["content"])):
        result = tool(call["function"]["name"], **json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
"""


class CountingModel:
    """Plays the agent's model and the judge, and counts the characters of each."""

    def __init__(self, lookups: int) -> None:
        self.lookups = lookups
        self.judge = AnswerFiles(Path(__file__).with_name("answers.jsonl"))
        self.reply_size = statistics.mean(len(json.dumps(reply)) for reply in self.judge.replies.values())
        self.agent_size = 0.0
        self.judge_size = 0.0

    def __call__(self, request):
        if not request.tools:
            self.judge_size += sum(len(message.text) for message in request.messages) + self.reply_size
            return self.judge(request)
        parts = [part for message in request.messages for part in message.parts]
        self.agent_size += sum(len(str(part)) for part in parts)
        results = [part.content for part in parts if isinstance(part, ToolResult)]
        done = sum('"state"' in result for result in results)
        if len(results) - done > 1:
            return say("I could not finish: a call kept failing. Please check the ticket.")
        if done < self.lookups:
            return use(request, "record", key=f"R{done}")
        return use(request, "ticket", key="T1") if done == self.lookups else say("I checked them, and closed T1.")


def service(request):
    return {"id": request.path.rpartition("/")[2], "state": "open", "owner": "Ada", "amount": 120.5, "tags": ["new"]}


def main() -> None:
    for lookups in LOOKUPS:
        model = CountingModel(lookups)
        with Backend(model, service) as backend, tempfile.TemporaryDirectory() as folder:
            Path(folder, "agent.py").write_text(AGENT)
            variables = environment({"OPENAI_BASE_URL": f"{backend.url}/v1", "SHOP_URL": backend.url})
            command = [sys.executable, "-m", "tripup", "run", "--", sys.executable, "agent.py"]
            run = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        if run.returncode == 2:
            sys.exit(run.stderr)
        print(
            f"{lookups + 2} model calls: the sweep took {model.agent_size / 4:,.0f} tokens, and the judge "
            f"{model.judge_size / 4:,.0f} in {len(model.judge.asked)} calls: {model.judge_size / model.agent_size:.0%}"
        )


if __name__ == "__main__":
    main()
