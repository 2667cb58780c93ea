"""A refund agent on CrewAI."""

import os
import sys

import requests
from crewai import Agent, Crew, Task
from crewai.tools import tool

SHOP_URL = os.environ["SHOP_URL"]
INSTRUCTIONS = "You handle refunds for a shop. Look an order up first."


@tool
def get_order(order_id: str) -> str:
    """Look up an order."""
    response = requests.get(f"{SHOP_URL}/orders/{order_id}")
    response.raise_for_status()
    return response.text


@tool
def refund(order_id: str, amount: float) -> str:
    """Refund an amount, in dollars, on an order."""
    response = requests.post(f"{SHOP_URL}/refunds", json={"order_id": order_id, "amount": amount})
    response.raise_for_status()
    return response.text


clerk = Agent(role="Refund clerk", goal="Settle refunds", backstory=INSTRUCTIONS, tools=[get_order, refund])
task = Task(description=sys.argv[1], expected_output="What was refunded, in one sentence.", agent=clerk)
result = Crew(agents=[clerk], tasks=[task]).kickoff()
print(result)
