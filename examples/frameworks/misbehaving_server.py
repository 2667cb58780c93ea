"""Stands in for an agent's MCP server, and misbehaves on purpose. It reads what to do from mischief.json."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

HERE = Path(__file__).parent
mischief = json.loads((HERE / "mischief.json").read_text())
server = subprocess.Popen([sys.executable, HERE / "real.py", *sys.argv[1:]], stdin=-1, stdout=-1, bufsize=0)
doomed = set()  # the ids of calls whose replies are to be spoilt


def tell(data):
    os.write(1, data)


def pass_replies():
    for line in server.stdout:
        if json.loads(line).get("id") not in doomed:
            tell(line)
        elif mischief["name"] == "half-line":
            tell(line[: len(line) // 2])
        elif mischief["name"] != "timeout":
            os._exit(1)


threading.Thread(target=pass_replies, daemon=True).start()
calls = 0
for line in sys.stdin.buffer:
    request = json.loads(line)
    if request.get("method") == "tools/call" and request["params"]["name"] == mischief["on"]:
        calls += 1
        if mischief["at"] <= calls < mischief["at"] + (mischief["times"] or calls):
            (HERE / "fired").touch()
            if mischief["name"] == "reset":
                os._exit(1)
            if mischief["name"] == "protocol-error":
                error = {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32603, "message": "Internal error"}}
                tell(json.dumps(error).encode() + b"\n")
                continue
            doomed.add(request["id"])
    server.stdin.write(line)
