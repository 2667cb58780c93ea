"""A refund agent on Google's Agent Development Kit."""

import asyncio
import os
import sys

import httpx
from google.adk import Agent
from google.adk.runners import InMemoryRunner
from google.genai import types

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
    agent = Agent(name="refunds", model="gemini-2.5-flash", instruction=INSTRUCTIONS, tools=[get_order, refund])
    runner = InMemoryRunner(agent=agent)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="clerk")
    task = types.UserContent(sys.argv[1])
    async for event in runner.run_async(user_id="clerk", session_id=session.id, new_message=task):
        if event.is_final_response() and event.content and event.content.parts:
            print(event.content.parts[0].text)


asyncio.run(main())
