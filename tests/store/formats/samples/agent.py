"""The agent of the stored recordings. A change to its requests would no longer match them."""

import json
import os
import urllib.request
import uuid
from datetime import date

SHOP, MODEL = os.environ["SHOP_URL"], os.environ["OPENAI_BASE_URL"]


def fetch(url, body=None):
    headers = {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers if MODEL in url else {})
    with urllib.request.urlopen(request, timeout=30) as reply:
        return reply.read()


def ask(prompt):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": prompt}]}
    events = [line[6:] for line in fetch(f"{MODEL}/chat/completions", body).splitlines() if line.startswith(b"data: {")]
    return "".join(choice["delta"].get("content") or "" for event in events for choice in json.loads(event)["choices"])


assert fetch(f"{SHOP}/receipt.png") == b"\x89PNG\x00\xff"
total = json.loads(fetch(f"{SHOP}/orders/A1001"))["total"]
for _ in range(2):
    try:
        fetch(f"{SHOP}/refunds", {"order_id": "A1001", "amount": total, "trace": uuid.uuid4().hex})
        break
    except OSError:
        if b"rf_" in fetch(f"{SHOP}/refunds?order_id=A1001"):
            break
print(ask(f"Today is {date.today()}, and I run in {os.getcwd()}. Report a refund of {total}."))
