"""Billing asks an orders agent over A2A, with the official client. With no ORDERS_URL it runs that agent itself."""

import asyncio
import contextlib
import os
import sys

from a2a.client import create_client
from a2a.helpers import get_stream_response_text, new_text_message
from a2a.types import Role, SendMessageRequest
from bare import get_order, refund, run


def orders_agent():
    if "ORDERS_URL" in os.environ:
        return contextlib.nullcontext(os.environ["ORDERS_URL"])
    from a2a_server import serving

    return serving("Orders", lambda text: run("You are the orders agent.", text, get_order))


async def send(text):
    client = await create_client(url)
    request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
    return "".join([get_stream_response_text(event) async for event in client.send_message(request)])


def ask_orders(input):
    return asyncio.run(send(input))


with orders_agent() as url:
    print(run("You are the billing agent.", sys.argv[1], ask_orders, refund))
