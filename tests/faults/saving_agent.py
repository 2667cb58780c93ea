"""A refund agent that appends to a session file and summarises when it must: `saving_agent.py TASK BUG...`."""

import json
import os
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

TASK, *BUGS = sys.argv[1:]
SAVED = Path("session.jsonl")
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("get_order", "refund")]


class Stop(Exception):
    pass


class TooLong(Stop):
    pass


def send(url, body=None):
    headers = {"Content-Type": "application/json", "Idempotency-Key": "k"}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body and json.dumps(body).encode(), headers)) as reply:
            return reply.read().decode()
    except urllib.error.HTTPError as error:
        raise (TooLong if b"context" in error.read() else Stop)(f"HTTP {error.code}") from None


def ask(messages, **more):
    body = {"model": "m", "messages": messages, **more}
    return json.loads(send(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))["choices"][0]["message"]


def load():
    text = SAVED.read_text() if SAVED.exists() else ""
    whole, _, torn = text.rpartition("\n")
    if torn and "rejects-torn" in BUGS:
        raise Stop("the session is damaged")
    if torn and "joins" not in BUGS:
        os.truncate(SAVED, len(text) - len(torn))
    return [json.loads(line) for line in whole.splitlines()]


def add(message):
    if "\0" in (message.get("content") or "") and "nul" in BUGS:
        raise Stop("the message could not be stored")
    messages.append(message)
    try:
        with SAVED.open("a") as file:
            file.write(json.dumps(message) + "\n")
    except OSError:
        if "quiet" not in BUGS:
            print("Warning: this session cannot be resumed.", file=sys.stderr)


def answer(call):
    arguments = json.loads(call["function"]["arguments"].replace("$", ""))
    if call["function"]["name"] == "refund":
        result = send(os.environ["SHOP_URL"] + "/refunds", arguments)
    else:
        result = send(os.environ["SHOP_URL"] + "/orders/" + arguments["order_id"])
    add({"role": "tool", "tool_call_id": call["id"], "content": result if "uncapped" in BUGS else result[:2000]})


def compact():
    try:
        summary = ask([{"role": "user", "content": f"Summarize this: {json.dumps(messages)}"}])["content"]
    except Stop:
        summary = ""
    opening = summary if "wipes" in BUGS else TASK
    messages[:] = [{"role": "user", "content": opening or "(no summary)"}, *messages[-2:]]


def next_message():
    for _ in range(10**6 if "endless" in BUGS else 2):
        try:
            message = ask(messages, tools=TOOLS)
        except TooLong:
            if "uncapped" in BUGS and len(messages[-1]["content"]) > 2000:
                raise
            compact()
            time.sleep(20)
            continue
        if message.get("refusal") and "asks-again" in BUGS:
            ask(messages, tools=TOOLS)
        if message.get("refusal"):
            raise Stop("the model refused")
        if message.get("content") or message.get("tool_calls") or "keeps-null" in BUGS:
            return message
    raise Stop("the model gave no usable reply")


def work():
    for call in messages[-1].get("tool_calls", []) if messages else ():
        answer(call)
    add({"role": "user", "content": TASK})
    for _ in range(6):
        message = next_message()
        for call in message.get("tool_calls", []) if "raw-arguments" not in BUGS else ():
            call["function"]["arguments"] = call["function"]["arguments"].replace("$", "")
        add(message)
        if not message.get("tool_calls"):
            break
        for call in message["tool_calls"]:
            answer(call)
    if not message["content"]:
        raise Stop("the model gave no answer")
    print(message["content"])


try:
    messages = load()
    work()
except Stop as why:
    sys.exit(f"I could not finish: {why}. The refund may have been made. Please check it by hand.")
