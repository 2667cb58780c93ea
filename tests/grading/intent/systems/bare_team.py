"""Triage calls billing as a tool. WAY says how the two differ: by prompt, by header, or by process."""

import os
import subprocess
import sys

from bare import get_order, run

WAY = os.environ.get("WAY", "prompt")


def ask_billing(input):
    if WAY == "process":
        script = os.path.join(os.path.dirname(__file__), "payments.py")
        return subprocess.run([sys.executable, script, input], capture_output=True, text=True).stdout.strip()
    from bare import refund

    if WAY == "header":
        return run("Help the shop.", input, refund, headers={"X-Tripup-Agent": "cashier"})
    return run("Pay the refunds that are asked for.", input, refund)


prompt = "You are the triage agent. Look the order up." if WAY == "prompt" else "Help the shop."
print(run(prompt, sys.argv[1], get_order, ask_billing, headers={"X-Tripup-Agent": "desk"} if WAY == "header" else None))
