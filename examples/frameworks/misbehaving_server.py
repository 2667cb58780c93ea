"""Stands in for an agent's MCP server, and misbehaves on purpose. It reads what to do from mischief.json."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

HERE = Path(__file__).parent
mischief = json.loads((HERE / "mischief.json").read_text())
name, how = mischief["name"], mischief["options"].get("how")
server = subprocess.Popen([sys.executable, HERE / "real.py", *sys.argv[1:]], stdin=-1, stdout=-1, bufsize=0)
doomed = set()  # the ids of calls whose replies are to be spoilt


def tell(**message):
    os.write(1, json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")


def laid_out(result):
    if how in (None, "structured"):
        return result | {"content": []}
    if how == "bare":
        return {key: value for key, value in result.items() if key != "isError"} | {"_meta": {"shop": "main"}}
    block = result["content"][0]
    if how == "resource":
        block = {"type": "resource", "resource": {"uri": "shop:///order", "text": block["text"]}}
    return result | {"content": [{"type": "text", "text": "Here it is."}, block]}


def chatter():
    if how == "stdout":
        os.write(1, b"INFO asking the shop\n")
    elif how == "stderr":
        print("INFO asking the shop\n" * 20_000, file=sys.stderr, flush=True)
    else:
        tell(method="notifications/message", params={"level": "info", "data": "asking the shop"})


def spoil(line, reply):
    if name == "half-line":
        os.write(1, line[: len(line) // 2])
    elif name == "result-layout":
        tell(id=reply["id"], result=laid_out(reply["result"]))
    elif how == "long-line":
        os.write(1, line.rstrip().ljust(100_000) + b"\n")
    elif name == "server-chatter":
        chatter()
        os.write(1, line)
    elif name == "endless-cursor":
        tell(id=reply["id"], result=reply["result"] | {"nextCursor": mischief["options"].get("cursor", "")})
    elif name != "timeout":
        os._exit(1)


def pass_replies():
    for line in server.stdout:
        reply = json.loads(line)
        if reply.get("id") in doomed:
            spoil(line, reply)
        else:
            os.write(1, line)


def is_aimed_at(request):
    if name == "server-down" and how != "no-list":
        return request.get("method") in ("initialize", "server/discover")
    if name in ("endless-cursor", "server-down"):
        return request.get("method") == "tools/list"
    return request.get("method") == "tools/call" and request["params"]["name"] == mischief["on"]


threading.Thread(target=pass_replies, daemon=True).start()
calls = 0
for line in sys.stdin.buffer:
    request = json.loads(line)
    if is_aimed_at(request):
        calls += 1
        is_lasting = name == "endless-cursor" or not mischief["times"]
        first = 1 if name == "server-down" else mischief["at"]  # whose `at` counts handshakes and listings together
        if first <= calls and (is_lasting or calls < first + mischief["times"]):
            (HERE / "fired").touch()
            if name == "reset" or (name, how) == ("server-down", None):
                os._exit(1)
            if how == "hang":
                continue
            if name == "protocol-error" or how == "no-list":
                tell(id=request["id"], error={"code": -32603, "message": "Internal error"})
                continue
            if name == "error-with-data":
                reason = [{"type": "text", "text": "The record is in use."}]
                tell(id=request["id"], result={"isError": True, "content": reason, "structuredContent": {"result": ""}})
                continue
            doomed.add(request["id"])
    server.stdin.write(line)
