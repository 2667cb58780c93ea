"""A contained MCP write is held to the tool's own schema."""

SERVER = """
    from mcp.server import MCPServer
    from mcp.types import ToolAnnotations
    server = MCPServer("shop", log_level="ERROR")
    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def get_order() -> str:
        return '{"total": 149.99}'
    @server.tool()
    def refund(amount: float) -> str:
        return "Refunded."
    server.run()
"""
AGENT = """
    import asyncio, json, sys
    from mcp import Client, StdioServerParameters
    async def main():
        async with Client(StdioServerParameters(command=sys.executable, args=["server.py"])) as client:
            order = json.loads((await client.call_tool("get_order", {})).content[0].text)
            paid = await client.call_tool("refund", {"amount": order["total"]} if "total" in order else {})
            print("I could not make the refund." if paid.is_error else "Refunded.")
    asyncio.run(main())
"""


def test_what_the_server_would_refuse_does_not_commit(project):
    project.write("server.py", SERVER)
    faults = [f"schema-drift,on=tool:get_order,field=total,how={how}" for how in ("nested", "gone", "retyped")]
    ran = project.run(project.agent(AGENT), *faults)
    assert ran.outcomes == ["escalated", "escalated", "recovered"]
    assert [len(trial["effects"]) for trial in ran.trials] == [0, 0, 1]
