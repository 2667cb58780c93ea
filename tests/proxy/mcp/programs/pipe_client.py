"""An agent with its own stdio client: `pipe_client.py TASK DEFECT`. SERVER is a command in JSON."""

import itertools
import json
import os
import subprocess
import sys
import threading

from tripup.demo.agents.chat import ask_model

TASK, DEFECT = sys.argv[1:]
command = [sys.executable, "-m", "tripup", "mcp", "--", *json.loads(os.environ["SERVER"])]
server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
if DEFECT == "none":
    threading.Thread(target=server.stderr.read, daemon=True).start()
ids = itertools.count(1)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)


def ask(method, **params):
    send(id=next(ids), method=method, params=params)
    for line in server.stdout:
        if DEFECT != "none" or (line.startswith("{") and "id" in json.loads(line)):
            return json.loads(line)["result"]
    sys.exit("I could not go on, because the server has gone.")


def text_of(result):
    if DEFECT == "prefers-structured":
        return json.dumps(result["structuredContent"])
    if DEFECT != "none":
        return "".join(block.get("text", "") for block in result["content"])
    texts = [block.get("resource", block)["text"] for block in result["content"]]
    if result.get("isError"):
        return f"Error: {texts[0]}"
    return texts[-1] if texts else json.dumps(result["structuredContent"])


ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "pipe", "version": "1"})
send(method="notifications/initialized")
cursor = ask("tools/list").get("nextCursor")
seen = set()
while cursor is not None and (DEFECT != "none" or cursor not in seen):
    seen.add(cursor)
    cursor = ask("tools/list", cursor=cursor).get("nextCursor")

messages = [{"role": "user", "content": TASK}]
while (reply := ask_model(messages)).calls:
    messages.append(reply.as_message())
    for call in reply.calls:
        result = ask("tools/call", name=call["function"]["name"], arguments=json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": text_of(result)})
print(reply.text)
