"""An assistant that keeps notes in a file. With KEEP=N it shows the model only its latest N notes, which is a bug.

`python agent.py "text"` takes one turn. With no argument it is a server.
"""

import json
import os
import re
import sys
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

MEMORY = Path("memory.txt")


def fetch(url, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=10) as reply:
        return json.load(reply)


def turn(text):
    with MEMORY.open("a") as memory:
        if order := re.match(r"Look up order (A\d+)", text):
            total = fetch(f"{os.environ['SHOP_URL']}/orders/{order[1]}")["total"]
            print(f"The total of order {order[1]} is {total}.", file=memory)
        elif text.startswith("Remember: "):
            print(text.removeprefix("Remember: "), file=memory)
    notes = MEMORY.read_text().splitlines()[-int(os.environ.get("KEEP", "0")) :]
    messages = [{"role": "system", "content": "\n".join(notes)}, {"role": "user", "content": text}]
    reply = fetch(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", {"model": "demo-1", "messages": messages})
    return reply["choices"][0]["message"]["content"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        answer = turn(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"reply": answer}).encode())

    def log_message(self, *arguments):
        pass


if sys.argv[1:]:
    print(turn(sys.argv[1]))
else:
    HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
