"""Refunds an order through Gemini's Interactions API, which holds the conversation. It streams if told to."""

import json
import os
import sys
import urllib.request

from google import genai

STREAMS = "stream" in sys.argv
TOOLS = [{"type": "function", "name": "refund", "parameters": {"type": "object"}}]
client = genai.Client()


def ask(given, previous):
    """Returns the reply's id, text and calls."""
    asked = {"model": "gemini-3-flash", "system_instruction": "Be brief.", "tools": TOOLS, "input": given}
    reply = client.interactions.create(**asked, previous_interaction_id=previous, stream=STREAMS)
    if STREAMS:
        text, calls, events = "", [], reply
        for event in events:
            reply = getattr(event, "interaction", reply)
            if event.event_type == "step.start" and event.step.type == "function_call":
                calls.append([event.step.id, event.step.name, ""])
            elif event.event_type == "step.delta" and event.delta.type == "text":
                text += event.delta.text
            elif event.event_type == "step.delta" and event.delta.type == "arguments_delta":
                calls[-1][2] += event.delta.arguments
    else:
        text = reply.output_text
        calls = [(s.id, s.name, json.dumps(s.arguments)) for s in reply.steps if s.type == "function_call"]
    if reply.status not in ("completed", "requires_action") or not (text or calls):
        return ask(given, previous)
    return reply.id, text, calls


def run(name, arguments):
    if name != "refund":
        return f"Error: there is no tool named {name}."
    headers = {"content-type": "application/json"}
    request = urllib.request.Request(os.environ["SHOP_URL"] + "/refunds", arguments.encode(), headers)
    return urllib.request.urlopen(request).read().decode()


last, text, calls = ask("Refund order A1.", None)
while calls:
    results = [
        {"type": "function_result", "call_id": id, "name": name, "result": [{"type": "text", "text": run(name, given)}]}
        for id, name, given in calls
    ]
    last, text, calls = ask(results, last)
print(text)
