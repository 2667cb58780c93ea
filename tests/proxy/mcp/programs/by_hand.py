"""Speaks JSON-RPC by hand to `by_hand.py SERVER...`, which gets no environment but PATH."""

import json
import os
import subprocess
import sys

server = subprocess.Popen(
    sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={"PATH": os.environ["PATH"]}, text=True
)


def ask(id, method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())


ask("a", "initialize", protocolVersion="2024-11-05", capabilities={}, clientInfo={"name": "hand", "version": "1"})
print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=server.stdin, flush=True)
reply = ask(os.getpid(), "tools/call", name="read_text_file", arguments={"path": "order.txt"})
assert reply["id"] == os.getpid()
text = reply["result"]["content"][0]["text"]
print(f"I could not read the order: {text}" if reply["result"].get("isError") else f"The order is {text}.")
server.stdin.close()
sys.exit(server.wait())
