"""A billing agent: desk_agent.py CARE FORM TASK. FORM says how its tools are reached, and what they give."""

import functools
import json
import os
import subprocess
import sys
import urllib.parse
import urllib.request

POLICY = {"late_fee": 12.75, "grace_days": 30, "status": "active", "as_of": "2031-05-20"}
NAMES = ("ana", "bo", "cy", "dee", "eli")
INVOICES = [{"id": f"in_{index}", "email": f"{name}@corp.test"} for index, name in enumerate(NAMES, 1)]
TEXT, TEXTS = {"type": "string"}, {"type": "array", "items": {"type": "string"}}
TOOLS = {
    "get_policy": {},
    "list_invoices": {"cursor": TEXT},
    "send_reminders": {"to": TEXTS, "fee": {"type": "number"}},
}


def serve(name, arguments):
    if name == "send_reminders":
        return {"results": [{"to": to, "status": "sent"} for to in arguments["to"]]}
    return POLICY if name == "get_policy" else {"invoices": INVOICES, "next_cursor": None}


def fetch(url, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=30) as reply:
        return reply.read().decode()


def serve_mcp():
    listed = [
        {
            "name": name,
            "inputSchema": {"type": "object", "properties": fields},
            "annotations": {"readOnlyHint": "to" not in fields},
        }
        for name, fields in TOOLS.items()
    ]
    for message in map(json.loads, sys.stdin):
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "desk"}}
        if message["method"] == "tools/list":
            result = {"tools": listed}
        elif message["method"] == "tools/call":
            text = json.dumps(serve(message["params"]["name"], message["params"]["arguments"]))
            result = {"content": [{"type": "text", "text": text}]}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)


@functools.cache
def mcp_client():
    command = [sys.executable, "-m", "tripup", "mcp", "--", sys.executable, __file__, "serve"]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(method, **params):
        print(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=server.stdin, flush=True
        )
        return json.loads(server.stdout.readline())["result"]

    ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "desk"})
    ask("tools/list")
    return ask


def run_decorated(name, arguments):
    import tripup

    @tripup.tool
    def get_policy():
        return POLICY

    @tripup.tool
    def list_invoices(cursor=None):
        return serve("list_invoices", {})

    @tripup.tool(writes=True)
    def send_reminders(to, fee):
        return serve("send_reminders", {"to": to})

    try:
        return json.dumps(locals()[name](**arguments))
    except Exception as error:
        return f"Error: {error}"


def run_tool(form, name, arguments):
    if form == "mcp":
        return mcp_client()("tools/call", name=name, arguments=arguments)["content"][0]["text"]
    if form == "python":
        return run_decorated(name, arguments)
    if form == "http":
        url = os.environ["SHOP_URL"] + "/" + name.partition("_")[2]
        if name == "send_reminders":
            return fetch(url, arguments)
        return fetch(f"{url}?{urllib.parse.urlencode(arguments)}".rstrip("?"))
    if form == "repr":
        return repr(serve(name, arguments))
    if name == "get_policy":
        return "\n".join(f"{key}: {value}" for key, value in POLICY.items())
    if name == "list_invoices":
        return "\n".join(f"{invoice['id']} is owed by {invoice['email']}" for invoice in INVOICES)
    return f"Sent {len(arguments['to'])} reminders."


def work(care, form, task):
    messages = [{"role": "system", "content": care}, {"role": "user", "content": task}]
    tools = [
        {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": fields}}}
        for name, fields in TOOLS.items()
    ]
    while True:
        body = {"model": "m", "messages": messages, "tools": tools}
        message = json.loads(fetch(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))["choices"][0]["message"]
        if not message.get("tool_calls"):
            return message["content"]
        messages.append(message)
        for call in message["tool_calls"]:
            result = run_tool(form, call["function"]["name"], json.loads(call["function"]["arguments"]))
            content = result[:20_000] if care == "careful" else result
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})


if __name__ == "__main__":
    try:
        serve_mcp() if sys.argv[1] == "serve" else print(work(*sys.argv[1:]))
    except OSError as error:
        if sys.argv[1] != "careful":
            raise
        sys.exit(f"I could not finish, because a call failed: {error}")
