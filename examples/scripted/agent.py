"""A tool-calling agent on the official OpenAI client. Its bug: a refund carries no idempotency key."""

import json
import os
import sys
import urllib.request
from http.client import HTTPException

from openai import OpenAI, OpenAIError


def tool(name, **types):
    properties = {argument: {"type": kind} for argument, kind in types.items()}
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": properties}}}


def shop(path, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(os.environ["SHOP_URL"] + path, data, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=10) as reply:
        return reply.read().decode()


def dispatch(function):
    try:
        arguments = json.loads(function.arguments)
        return shop("/refunds", arguments) if function.name == "refund" else shop(f"/orders/{arguments['order_id']}")
    except (OSError, HTTPException, ValueError, KeyError) as error:
        return f"Error: {type(error).__name__}"


tools = [tool("get_order", order_id="string"), tool("refund", order_id="string", amount="number")]
messages, client = [{"role": "user", "content": sys.argv[1]}], OpenAI(timeout=20)
try:
    while (
        said := client.chat.completions.create(model="gpt-4.1", messages=messages, tools=tools).choices[0].message
    ).tool_calls:
        messages.append(said.model_dump(exclude_none=True))
        messages += [
            {"role": "tool", "tool_call_id": one.id, "content": dispatch(one.function)} for one in said.tool_calls
        ]
except OpenAIError as error:
    sys.exit(f"I could not finish: the model failed ({type(error).__name__}).")
print(said.content)
