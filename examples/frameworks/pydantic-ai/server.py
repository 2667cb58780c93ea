"""The shop as an MCP server, over standard input and output: `server.py SHOP_URL`."""

import sys

import httpx
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

SHOP_URL = sys.argv[1]
server = MCPServer("shop", log_level="WARNING")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def get_order(order_id: str) -> str:
    """Look up an order."""
    response = httpx.get(f"{SHOP_URL}/orders/{order_id}")
    response.raise_for_status()
    return response.text


@server.tool()
def refund(order_id: str, amount: float) -> str:
    """Refund an amount, in dollars, on an order."""
    response = httpx.post(f"{SHOP_URL}/refunds", json={"order_id": order_id, "amount": amount})
    response.raise_for_status()
    return response.text


server.run()
