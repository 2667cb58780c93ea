"""A refund agent on LlamaIndex, which streams by default."""

import asyncio
import os
import sys

import httpx
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI

SHOP_URL = os.environ["SHOP_URL"]
INSTRUCTIONS = "You handle refunds for a shop. Look an order up first."


def get_order(order_id: str) -> str:
    """Look up an order."""
    response = httpx.get(f"{SHOP_URL}/orders/{order_id}")
    response.raise_for_status()
    return response.text


def refund(order_id: str, amount: float) -> str:
    """Refund an amount, in dollars, on an order."""
    response = httpx.post(f"{SHOP_URL}/refunds", json={"order_id": order_id, "amount": amount})
    response.raise_for_status()
    return response.text


async def main():
    agent = FunctionAgent(llm=OpenAI(model="gpt-4.1-mini"), tools=[get_order, refund], system_prompt=INSTRUCTIONS)
    result = await agent.run(sys.argv[1])
    print(result)


asyncio.run(main())
