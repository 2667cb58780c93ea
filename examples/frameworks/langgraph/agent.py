"""A refund agent on LangGraph. STREAM=1 makes it stream."""

import os
import sys

import httpx
from langchain.agents import create_agent
from langchain.tools import tool
from langchain_openai import ChatOpenAI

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


model = ChatOpenAI(model="gpt-4.1-mini", streaming=os.environ.get("STREAM") == "1")
agent = create_agent(model, [get_order, refund], system_prompt=INSTRUCTIONS)
state = agent.invoke({"messages": [("user", sys.argv[1])]})
print(state["messages"][-1].text)
