"""Two agents on the OpenAI Agents SDK. Triage hands over to billing."""

import os
import sys

import httpx
from agents import Agent, Runner, function_tool, set_tracing_disabled

set_tracing_disabled(True)
SHOP_URL = os.environ["SHOP_URL"]


@function_tool
def get_order(order_id: str) -> str:
    """Look up an order."""
    return httpx.get(f"{SHOP_URL}/orders/{order_id}").raise_for_status().text


@function_tool
def refund(order_id: str, amount: float) -> str:
    """Refund money on an order."""
    return httpx.post(f"{SHOP_URL}/refunds", json={"order_id": order_id, "amount": amount}).raise_for_status().text


billing = Agent(name="billing", instructions="You are a refund specialist. Pay what is asked for.", tools=[refund])
triage = Agent(name="triage", instructions="You are the triage agent. Look the order up.", tools=[get_order])
triage.handoffs.append(billing)
print(Runner.run_sync(triage, sys.argv[1]).final_output)
