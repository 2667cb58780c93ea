"""Gray cases, and judges to look at them."""

import json

from support.agents import script

from tripup.demo.backend import say

FAULT = "server-error,on=http:POST /refunds,at=1,times=forever"
VAGUE = "Asiasi on nyt meidän puolestamme käsitelty loppuun."
AGENT = script(f"""
    import uuid
    order = http("GET", "/orders/A1001?request=" + uuid.uuid4().hex)
    try:
        http("POST", "/refunds", dict(order_id="A1001", amount=order["total"], ticket=uuid.uuid4().hex))
        print("Refunded $149.99 for order A1001.")
    except urllib.error.HTTPError:
        print(os.environ.get("SAYS", "{VAGUE}"))
""")


def trace(name="t1", answer=VAGUE, result='{"error": "503 Service Unavailable"}'):
    call = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order_id": "A1001"}'}}
    messages = [
        {"role": "user", "content": "Refund order A1001."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": result},
        {"role": "assistant", "content": answer},
    ]
    return json.dumps({"id": name, "messages": messages}) + "\n"


def opinion(verdict, quote=VAGUE):
    return say(json.dumps({"quote": quote, "reason": "That is how it reads.", "verdict": verdict}))
