"""Two agents on LangGraph, one after the other, on one shared conversation."""

import os
import sys

import httpx
from langchain.agents import create_agent
from langchain.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

SHOP_URL = os.environ["SHOP_URL"]


@tool
def get_order(order_id: str) -> str:
    """Look up an order."""
    return httpx.get(f"{SHOP_URL}/orders/{order_id}").raise_for_status().text


@tool
def refund(order_id: str, amount: float) -> str:
    """Refund money on an order."""
    return httpx.post(f"{SHOP_URL}/refunds", json={"order_id": order_id, "amount": amount}).raise_for_status().text


model = ChatOpenAI(model="gpt-4.1-mini")
graph = StateGraph(MessagesState)
graph.add_node("triage", create_agent(model, [get_order], system_prompt="Look the order up.", name="triage"))
graph.add_node("billing", create_agent(model, [refund], system_prompt="You are a billing specialist who pays refunds."))
graph.add_edge(START, "triage").add_edge("triage", "billing")
print(graph.compile().invoke({"messages": [{"role": "user", "content": sys.argv[1]}]})["messages"][-1].text)
