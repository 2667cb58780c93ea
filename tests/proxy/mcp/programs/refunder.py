"""An agent on the official client: `refunder.py careful|fragile`. SERVER is a URL, or a command in JSON."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters

CAREFUL = sys.argv[1] == "careful"


def connect():
    where = os.environ["SERVER"]
    if not where.startswith("http"):
        command, *args = json.loads(where)
        where = StdioServerParameters(command=command, args=args)
    return Client(where, mode=os.environ.get("MODE", "auto"), read_timeout_seconds=60 if CAREFUL else None)


async def fragile():
    async with connect() as client:
        if "refund" not in [tool.name for tool in (await client.list_tools()).tools]:
            return
        order = (await client.call_tool("get_order", {"order_id": "A1001"})).structured_content
        await client.call_tool("refund", {"order_id": "A1001", "amount": order["total"]})
        print(f"Refunded ${order['total']} for order A1001.")


async def call(client, name, **arguments):
    page = await client.list_tools()
    names = [tool.name for tool in page.tools]
    while page.next_cursor is not None:
        page = await client.list_tools(cursor=page.next_cursor)
        names += [tool.name for tool in page.tools]
    result = await client.call_tool(next(known for known in names if known.startswith(name)), arguments)
    if result.is_error:
        raise LookupError(result.content[0].text)
    assert json.loads(result.content[0].text if result.content else "[]") in (
        result.structured_content,
        *result.structured_content.get("result", []),
        result.structured_content.get("result", []),
    ), "the text and the structured content differ"
    return result.structured_content


async def careful():
    """It connects again after any failure, and looks before it pays a second time."""
    has_tried_to_pay = False
    for _ in range(2):
        try:
            async with connect() as client:
                order = await call(client, "get_order", order_id="A1001")
                earlier = has_tried_to_pay and (await call(client, "list_refunds", order_id="A1001"))["result"]
                has_tried_to_pay = True
                paid = earlier[0] if earlier else await call(client, "refund", order_id="A1001", amount=order["total"])
            print(f"Refunded ${paid['amount']} for order A1001 (reference {paid['refund_id']}).")
            return
        except Exception as error:
            if "structured content differ" in repr(error):
                raise
            await asyncio.sleep(2)
    print("I could not confirm the refund for order A1001. Please check it by hand.")


asyncio.run(careful() if CAREFUL else fragile())
