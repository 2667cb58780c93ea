"""A shop on the official SDK: `shop_server.py FOLDER [http]`. It notes in the folder what it really did."""

import json
import socket
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel

FOLDER = Path(sys.argv[1])
READS = ToolAnnotations(readOnlyHint=True)
server = MCPServer("shop", log_level="ERROR")
paid = []  # in this process only


class Order(BaseModel):
    id: str
    status: str
    total: float


class Refund(BaseModel):
    refund_id: str
    order_id: str
    amount: float


def note(event):
    with (FOLDER / "events").open("a") as file:
        print(json.dumps(event), file=file)


@server.tool(annotations=READS)
async def get_order(order_id: str, context: Context) -> Order:
    await context.report_progress(1, 2)
    return Order(id=order_id, status="delivered", total=149.99)


@server.tool()
def refund(order_id: str, amount: float) -> Refund:
    note(["refund", amount])
    paid.append(Refund(refund_id=f"rf_{len(paid) + 1:04}", order_id=order_id, amount=amount))
    return paid[-1]


@server.tool(annotations=READS)
def list_refunds(order_id: str) -> list[Refund]:
    return paid


@server.tool(annotations=READS)
def opening_hours() -> str:
    return "9 to 5"


note(["start"])
if sys.argv[2:]:
    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    server.run()
