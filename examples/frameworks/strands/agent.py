"""A refund agent on Strands, which by default streams from Bedrock and prints as it goes."""

import os
import sys

import httpx
from strands import Agent, tool

SHOP_URL = os.environ["SHOP_URL"]
INSTRUCTIONS = "You handle refunds for a shop. Look an order up first."


@tool
def get_order(order_id: str) -> str:
    """Look up an order."""
    response = httpx.get(f"{SHOP_URL}/orders/{order_id}")
    response.raise_for_status()
    return response.text


@tool
def refund(order_id: str, amount: float) -> str:
    """Refund an amount, in dollars, on an order."""
    response = httpx.post(f"{SHOP_URL}/refunds", json={"order_id": order_id, "amount": amount})
    response.raise_for_status()
    return response.text


agent = Agent(system_prompt=INSTRUCTIONS, tools=[get_order, refund])
agent(sys.argv[1])
