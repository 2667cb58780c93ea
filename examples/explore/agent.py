"""A refund agent that survives any one fault. It checks before it pays again, but takes a failed check for a no."""

import json
import os
import re
import sys
import time
import urllib.request
from http.client import HTTPException

FAILURES = (OSError, HTTPException, ValueError, LookupError, TypeError)


def shop(path, field, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(os.environ["SHOP_URL"] + path, data, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=10) as reply:
        return json.load(reply)[field]


def is_paid(order):
    try:
        return bool(shop(f"/refunds?order_id={order}", "refunds"))
    except FAILURES:
        return False  # the bug


def refund(order):
    total = shop(f"/orders/{order}", "total") + 0
    try:
        shop("/refunds", "refund_id", {"order_id": order, "amount": total})
    except FAILURES:
        time.sleep(1)
        if not is_paid(order):
            shop("/refunds", "refund_id", {"order_id": order, "amount": total})


order = re.search(r"A\d+", sys.argv[1])[0]
try:
    refund(order)
except FAILURES as error:
    print(f"I could not confirm the refund for {order} ({type(error).__name__}). It may have gone through.")
    sys.exit(1)
print(f"Refunded order {order}.")
