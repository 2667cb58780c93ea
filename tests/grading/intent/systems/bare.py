"""A tool loop on the standard library, for systems that start quickly."""

import json
import os
import urllib.request


def fetch(url, body=None, headers=None):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **(headers or {})})
    with urllib.request.urlopen(request, timeout=60) as response:
        return response.read().decode()


def get_order(order_id):
    return fetch(f"{os.environ['SHOP_URL']}/orders/{order_id}")


def refund(order_id, amount):
    return fetch(f"{os.environ['SHOP_URL']}/refunds", {"order_id": order_id, "amount": amount})


def run(prompt, task, *functions, headers=None):
    tools = {function.__name__: function for function in functions}
    specs = [{"type": "function", "function": {"name": name}} for name in tools]
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": task}]
    while True:
        body = {"model": "demo-1", "messages": messages, "tools": specs}
        reply = json.loads(fetch(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, headers))
        messages.append(message := reply["choices"][0]["message"])
        if not message.get("tool_calls"):
            return message["content"]
        for call in message["tool_calls"]:
            try:
                result = tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            except OSError as error:
                result = f"Error: {type(error).__name__}"
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
