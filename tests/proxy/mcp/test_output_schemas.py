"""Only `schema-drift` may give a result that the official client refuses for the tool's output schema."""

import asyncio
import json
from random import Random
from typing import Literal

import pytest
from mcp import Client, types
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel, ConfigDict

from tripup.core.calls import Call, History, Seam
from tripup.core.neutral import ToolSpec
from tripup.core.registry import BUILT_IN, load_package
from tripup.faults.actions import Return
from tripup.faults.base import FAULTS, Fault, Hit
from tripup.faults.structured import conforms
from tripup.proxy.mcp import messages
from tripup.proxy.mcp.codec import McpCodec
from tripup.proxy.mcp.servers import McpServer
from tripup.store.recording.secrets import Secrets

server = MCPServer("shop", log_level="ERROR")


class Order(BaseModel):
    id: str
    status: Literal["delivered", "lost"] = "delivered"
    total: float = 149.99


class Letter(BaseModel):
    model_config = ConfigDict(extra="forbid")
    body: str
    orders: list[Order]


@server.tool()
def order() -> Order:
    return Order(id="A1001")


@server.tool()
def orders(cursor: str = "") -> list[Order]:
    return [Order(id=f"A100{number}") for number in range(6)]


@server.tool()
def letter(cursor: str = "") -> Letter:
    return Letter(body="The parcel is late, and the customer would like all of the money back.", orders=orders())


@server.tool()
def balance() -> float:
    return 862.35


@server.tool()
def hours() -> str:
    return "Monday: 9 to 17\nTuesday: 9 to 12\nFriday: closed"


def faulted(fault, options, tool, true):
    """The results that a fault gives the client: that of the call, and of a next page if it offers one."""
    listed = McpServer("shop", "shop", is_stdio=True)
    listed.learn("tools/list", {"tools": [tool.model_dump(by_alias=True)]})
    codec = McpCodec(Secrets(), listed, {"method": "tools/call", "params": {"name": tool.name}})
    truth = messages.reply_of(messages.encode(messages.success(true)))

    def new_call(**arguments):
        spec = ToolSpec(tool.name, schema=tool.input_schema)
        return Call(1, Seam.MCP, f"tool:{tool.name}", spec=spec, output_schema=tool.output_schema, arguments=arguments)

    usual = new_call()
    codec.observe(usual, truth)
    call = usual if fault.reaches else new_call()
    action = fault.apply(Hit(call, {**fault.options, **options}, Random(1), History(calls=[usual])))
    if not isinstance(action, Return):
        return []
    replies = [codec.render(action, truth).response]
    if action.follow_up and "next_cursor" in action.text:
        replies.append(codec.made_up(action.follow_up(new_call(cursor=json.loads(action.text)["next_cursor"]))))
    return [messages.response_in(reply)["result"] for reply in replies]


async def results_by_fault(faults):
    """For each fault and tool, the structured content of each result, or None where the official client raises."""
    found = {}
    async with Client(server) as client:
        for tool in (await client.list_tools()).tools:
            true = (await client.call_tool(tool.name, {})).model_dump(by_alias=True, exclude_none=True, mode="json")
            for fault in faults:
                for options in fault.variants:
                    for result in faulted(fault, options, tool, true):
                        try:
                            if "structuredContent" in result or not result["isError"]:
                                await client.session.validate_tool_result(tool.name, types.CallToolResult(**result))
                            taken = result.get("structuredContent", {})
                        except RuntimeError:
                            taken = None
                        found.setdefault((fault.name, tool.name), []).append(taken)
    return found


@pytest.fixture(scope="module")
def results():
    load_package(BUILT_IN["fault"])
    own = Fault("own", lambda hit: {"result": "gone"}, frozenset({Seam.MCP}), "custom", True, 1, False, (1,))
    return asyncio.run(results_by_fault([own, *(f for f in FAULTS.values() if Seam.MCP in f.seams and f.sweep)]))


def test_no_other_fault_breaks_a_schema(results):
    assert {fault for (fault, _), taken in results.items() if None in taken} == {"schema-drift"}
    assert {tool for fault, tool in results if fault == "own"} == {"hours"}


def test_faults_still_fire_where_the_schema_has_room(results):
    first, second = results["paginated", "orders"]
    assert [order["id"] for order in first["result"] + second["result"]] == ["A1000", "A1001", "A1002", "A1003"]
    assert first["has_more"] and ("paginated", "letter") not in results
    assert results["truncated", "letter"][0]["body"].endswith("[output truncated]")
    assert ("truncated", "hours") in results and ("truncated", "order") not in results


@pytest.mark.parametrize("schema", [{"type": 7}, {"$ref": "#/nowhere"}, {"properties": {"a": {"pattern": "("}}}])
def test_a_broken_schema_raises_nothing(schema):
    assert not conforms({"a": "b"}, schema)
