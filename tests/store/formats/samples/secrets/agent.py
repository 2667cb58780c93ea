"""The agent of a stored recording that holds made-up secrets, which the release that wrote it did not recognise."""

import json
import os
import sys
import urllib.request


def fetch(url, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=30) as reply:
        return json.load(reply)


shop = os.environ["SHOP_URL"]
token = fetch(f"{shop}/me?private_token=Qg7x9KpL2mN4vB8cR1tY6w")["api_token"]
prompt = {"role": "user", "content": f"Refund with {sys.argv[2]} and {os.environ['PGPASSWORD']}."}
fetch(os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"model": "m", "messages": [prompt]})
fetch(f"{shop}/refunds", {"amount": 5, "as": token, "db_password": "Qh8x9KpL2mN4vB8cR1tY6w"})
print("Refunded 5.")
