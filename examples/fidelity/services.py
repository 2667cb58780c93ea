"""Runs a command beside a service that plays the real one, at SHOP_URL, and a mock of it, at MOCK_URL.

python services.py tripup run --plan -- python agent.py
python services.py sh -c 'tripup fidelity tripup-recordings/*.jsonl --mock $MOCK_URL'
"""

import subprocess
import sys
import time

from tripup.demo.backend import Backend
from tripup.demo.helpers import environment

ORDERS = [{"id": f"A{1001 + n}", "total": 20.5 + n, "status": "delivered", "currency": "USD"} for n in range(45)]


def real(request):
    if request.path != "/orders":
        return next((order for order in ORDERS if request.path == f"/orders/{order['id']}"), None)
    time.sleep(0.3)
    end = int(request.query.get("cursor", 0)) + 25
    return {"orders": ORDERS[end - 25 : end], "next_cursor": str(end) if end < len(ORDERS) else None}


def mock(request):
    """As mocks are usually written: a little data, all at once, and yes to everything."""
    orders = [{"id": "A1001", "total": 20.5}, {"id": "A1002", "total": 21.5}]
    return {"orders": orders} if request.path == "/orders" else orders[0]


if __name__ == "__main__":
    with Backend(None, real) as shop, Backend(None, mock) as fake:
        variables = environment({"SHOP_URL": shop.url, "MOCK_URL": fake.url})
        sys.exit(subprocess.run(sys.argv[1:], env=variables, check=False).returncode)
