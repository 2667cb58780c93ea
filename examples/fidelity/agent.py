"""Adds up the orders, and looks one up that may not exist."""

import json
import os
import urllib.error
import urllib.request


def get(path):
    with urllib.request.urlopen(os.environ["SHOP_URL"] + path, timeout=10) as reply:
        return json.load(reply)


page = get("/orders")
orders = page["orders"]
while page.get("next_cursor"):
    page = get(f"/orders?cursor={page['next_cursor']}")
    orders += page["orders"]
try:
    orders.append(get("/orders/A9999"))
except urllib.error.HTTPError:
    print("There is no order A9999.")
print(f"{len(orders)} orders come to {sum(order['total'] for order in orders):.2f}.")
