"""A stateless stdio server, by hand, whose one tool asks before it deletes: `asking_server.py FILE`."""

import json
import sys

SCHEMA = {"type": "object", "properties": {}}
QUESTION = {"method": "elicitation/create", "params": {"mode": "form", "message": "Sure?", "requestedSchema": SCHEMA}}
FRESH = {"ttlMs": 0, "cacheScope": "private"}


def answer(method, params):
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {"listChanged": True}}, **FRESH}
    if method == "tools/list":
        return {"tools": [{"name": "delete", "inputSchema": SCHEMA}], **FRESH}
    if "inputResponses" not in params:
        return {"resultType": "input_required", "inputRequests": {"sure": QUESTION}, "requestState": "1"}
    with open(sys.argv[1], "a") as file:
        file.write("deleted")
    return {"content": [{"type": "text", "text": "Deleted."}]}


for message in map(json.loads, sys.stdin):
    if message["method"] == "subscriptions/listen":
        params = message["params"] | {"_meta": {"io.modelcontextprotocol/subscriptionId": message["id"]}}
        reply = {"method": "notifications/subscriptions/acknowledged", "params": params}
    elif "id" in message:
        reply = {
            "id": message["id"],
            "result": {"resultType": "complete"} | answer(message["method"], message["params"]),
        }
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", **reply}), flush=True)
