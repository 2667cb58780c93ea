"""How tripup's own time, disk and memory grow with the length of a job, and with the number of trials."""

import sys

from rig import place

from tripup.demo.backend import say

TALKS = """
import http.client, json, os, sys, urllib.parse
url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
connection, messages, sent = http.client.HTTPConnection(url.netloc), [], 0
for step in range(int(sys.argv[1])):
    messages.append({"role": "user", "content": f"Look at item {step}. " + "Its description goes on. " * 6})
    body = json.dumps({"model": "m", "messages": messages})
    connection.request("POST", url.path + "/chat/completions", body, {"Content-Type": "application/json"})
    messages.append(json.load(connection.getresponse())["choices"][0]["message"])
    sent += len(body)
open("../sent", "w").write(str(sent))
print("All items are seen to.")
"""
READS = """
import os, urllib.request
print(urllib.request.urlopen(os.environ["SHOP_URL"] + "/orders/A1").read())
"""


def with_steps(options):
    """The conversation is sent whole at each step, so its bytes grow with the square."""
    found = []
    for steps in (100, 1000):
        with place(lambda request: say(f"Item {len(request.messages) // 2} is in order.")) as here:
            swept, _ = here.sweep([sys.executable, "-c", TALKS, str(steps)], "--fault", "slow,at=last", watch=True)
            found.append((int((here.folder.parent / "sent").read_text()), swept.cpu, here.disk))
    sent, cpu, disk = (long / short for short, long in zip(*found, strict=True))
    yield f"1,000 against 100: bytes {sent:.0f} x; tripup's CPU {cpu:.1f} x ({found[1][1]:.1f} s); disk {disk:.1f} x"


def with_trials(options):
    found = []
    for trials in (1000, 10_000):
        with place() as here:
            swept, _ = here.sweep(
                [sys.executable, "-c", READS], "--fault", "empty", "--repeat", str(trials), watch=True
            )
            found.append((swept.cpu, here.disk, swept.memory))
    cpu, disk, memory = (many / few for few, many in zip(*found, strict=True))
    sizes = " to ".join(f"{memory >> 20}" for _, _, memory in found)
    yield f"10,000 against 1,000: tripup's CPU {cpu:.1f} x; disk {disk:.1f} x; peak memory {memory:.2f} x ({sizes} MiB)"
