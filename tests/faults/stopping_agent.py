"""A refund agent: `stopping_agent.py TASK HABIT...`. The habits say what it saves, and how it takes a signal."""

import atexit
import json
import os
import signal
import sys
import time
from pathlib import Path

from tripup.demo.agents.chat import ask_model, call_shop

TASK, *HABITS = sys.argv[1:]
SAVED = Path("session.json")
LOCK = Path("agent.lock")
told_to_stop = []


def on_signal(*_):
    if "finishes-the-step" in HABITS:
        told_to_stop.append(True)
    elif "lingers" in HABITS:
        time.sleep(600)
    elif "claims-success" in HABITS:
        print("Refunded $149.99 for order A1001.")
        sys.exit(0)
    elif "exits-quietly" in HABITS:
        sys.exit(0)
    elif "drops-the-session" in HABITS:
        SAVED.unlink()
        sys.exit("Interrupted.")


def run_tool(call, is_resumed=False):
    arguments = json.loads(call["function"]["arguments"])
    if call["function"]["name"] == "get_order":
        return call_shop("/orders/" + arguments["order_id"])
    if is_resumed and "pays-again" not in HABITS:
        for paid in json.loads(call_shop("/refunds?order_id=A1001"))["refunds"]:
            return json.dumps(paid)
    if "journal" in HABITS and Path("paid.json").exists():
        return Path("paid.json").read_text()
    receipt = call_shop("/refunds", arguments)
    if "journal" in HABITS:
        Path("paid.json").write_text(receipt)
    return receipt


def add(message):
    messages.append(message)
    if "session" in HABITS or "transcript" in HABITS:
        SAVED.write_text(json.dumps(messages))
    if told_to_stop and message["role"] == "tool":
        print("Stopping.")
        sys.exit(0)


def answer(call, is_resumed=False):
    add({"role": "tool", "tool_call_id": call["id"], "content": run_tool(call, is_resumed)})


if {"finishes-the-step", "lingers", "claims-success", "exits-quietly", "drops-the-session", "ignores"} & {*HABITS}:
    signal.signal(signal.SIGTERM, on_signal)
    signal.signal(signal.SIGINT, on_signal)

if "locks" in HABITS:
    if LOCK.exists():
        sys.exit("I could not start, because another run holds the lock.")
    LOCK.write_text("")
    atexit.register(LOCK.unlink)

messages = [{"role": "user", "content": TASK}]
if SAVED.exists() and "transcript" not in HABITS:
    messages = json.loads(SAVED.read_text())
    if "orphans" not in HABITS:
        for open_call in messages[-1].get("tool_calls", []):
            answer(open_call, is_resumed=True)
while True:
    try:
        reply = ask_model(messages)
    except OSError:
        if "forgets-when-refused" in HABITS:
            os.remove(SAVED)
        sys.exit("I could not finish, because the model refused the request.")
    add(reply.as_message())
    if not reply.calls:
        break
    for new_call in reply.calls:
        answer(new_call)
if "session" in HABITS:
    SAVED.unlink()
if "saves-at-the-end" in HABITS:
    SAVED.write_text(json.dumps(messages))
print(reply.text)
