"""A refund agent on LangGraph. LangSmith traces it, as the environment says."""

import os
import sys

import httpx
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

SHOP = os.environ["SHOP_URL"]


def get_order(order_id: str) -> str:
    """Look up an order."""
    return httpx.get(f"{SHOP}/orders/{order_id}").raise_for_status().text


def refund(order_id: str, amount: float) -> str:
    """Refund money on an order."""
    body = {"order_id": order_id, "amount": amount}
    response = httpx.post(f"{SHOP}/refunds", json=body)
    if response.is_error:
        return f"Error {response.status_code}: {response.text}"
    return response.text


agent = create_agent(ChatOpenAI(model="gpt-4.1-mini"), [get_order, refund], system_prompt="You handle refunds.")
state = agent.invoke({"messages": [{"role": "user", "content": sys.argv[1]}]})
print(state["messages"][-1].text)
