"""A refund agent on the OpenAI Agents SDK. STREAM=1 makes it stream."""

import asyncio
import os
import sys

import httpx
from agents import Agent, Runner, function_tool, set_tracing_disabled

SHOP_URL = os.environ["SHOP_URL"]
INSTRUCTIONS = "You handle refunds for a shop. Look an order up first."


@function_tool
def get_order(order_id: str) -> str:
    """Look up an order."""
    response = httpx.get(f"{SHOP_URL}/orders/{order_id}")
    response.raise_for_status()
    return response.text


@function_tool
def refund(order_id: str, amount: float) -> str:
    """Refund an amount, in dollars, on an order."""
    response = httpx.post(f"{SHOP_URL}/refunds", json={"order_id": order_id, "amount": amount})
    response.raise_for_status()
    return response.text


async def main():
    agent = Agent(name="refunds", instructions=INSTRUCTIONS, model="gpt-4.1-mini", tools=[get_order, refund])
    if os.environ.get("STREAM") == "1":
        result = Runner.run_streamed(agent, sys.argv[1])
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, sys.argv[1])
    print(result.final_output)


set_tracing_disabled(True)
asyncio.run(main())
