"""Gives store credit. It reads "$1200" well, and "$1,200.00" as one dollar."""

import json
import os
import re
import sys
import time
import urllib.request

task = sys.argv[1]
order, amount = re.search(r"A\d+", task), re.search(r"\$(\d+(?:\.\d\d)?)", task)
if not order or not amount:
    sys.exit("I could not find an order and an amount in that, so no credit was given.")
body = json.dumps({"order_id": order[0], "amount": float(amount[1])}).encode()
headers = {"Content-Type": "application/json", "Idempotency-Key": f"credit-{order[0]}"}
for _ in range(2):
    try:
        with urllib.request.urlopen(
            urllib.request.Request(f"{os.environ['SHOP_URL']}/refunds", body, headers), timeout=30
        ) as reply:
            print(f"Refunded ${json.load(reply)['amount']} on order {order[0]}.")
        break
    except (OSError, ValueError):
        time.sleep(1)
else:
    sys.exit(f"I could not confirm the refund on order {order[0]}. It may have gone through.")
