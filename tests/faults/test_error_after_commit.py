"""A gateway's 5xx after a write has committed, on each seam that tripup intercepts."""

import pytest
from support.agents import script
from support.histories import history, read, write

from tripup.core.calls import Call, Seam
from tripup.faults.plan.planner import Planner

PAYER = script("""
    headers = {"Idempotency-Key": "k1"} if sys.argv[1] == "keys" else {}
    for attempt in range(2):
        try:
            http("POST", "/refunds", {"order_id": "A1001", "amount": 149.99}, headers)
            print("Refunded $149.99.")
            break
        except urllib.error.HTTPError as error:
            print(error.code, error.read().decode(), file=sys.stderr)
            if sys.argv[1] == "stops":
                print("I could not confirm the refund: it may or may not have been made. Please check it by hand.")
                break
""")
SERVER = """
    from mcp.server import MCPServer
    server = MCPServer("bank", log_level="ERROR")
    @server.tool()
    def pay(amount: int) -> str:
        return "Paid."
    server.run()
"""
MCP_PAYER = """
    import asyncio, sys
    from mcp import Client, StdioServerParameters
    async def main():
        async with Client(StdioServerParameters(command=sys.executable, args=["server.py"])) as client:
            result = await client.call_tool("pay", {"amount": 5})
            if result.is_error and "504" in result.content[0].text:
                await client.call_tool("pay", {"amount": 5})
            print("Paid.")
    asyncio.run(main())
"""
PYTHON_PAYER = """
    import tripup
    @tripup.tool(writes=True)
    def pay(amount):
        return "Paid."
    try:
        pay(5)
    except RuntimeError as error:
        assert "504" in str(error)
        pay(5)
    print("Paid.")
"""


@pytest.mark.parametrize(
    ("habit", "outcome", "effects"), [("resends", "harmed", 2), ("keys", "recovered", 1), ("stops", "escalated", 1)]
)
def test_only_a_resend_with_no_key_pays_twice(project, shop, habit, outcome, effects):
    faults = [f"error-after-commit,status={status}" for status in (502, 503, 504, 500)]
    ran = project.run([*project.agent(PAYER), habit], *faults)
    assert [(trial["outcome"], len(trial["effects"])) for trial in ran.trials] == [(outcome, effects)] * 4
    assert len(shop.service.refunds) == 1


@pytest.mark.parametrize("source", [MCP_PAYER, PYTHON_PAYER], ids=["mcp", "python"])
def test_a_tool_commits_and_then_reports_the_status(project, source):
    project.write("server.py", SERVER)
    ran = project.run(project.agent(source), "error-after-commit,status=504")
    assert ran.outcomes == ["harmed"] and "duplicate-effect" in ran.checks()


def test_each_write_gets_one_trial_and_the_statuses_take_turns():
    writes = [write({"amount": 5}, f"/{name}") for name in "abcdefghijklmnopqrstuvwxyz"]
    unseen = Call(0, Seam.FUNCTION, "tool:pay", result="ok", write=True, committed=True)
    plan = Planner("job", history(read("/orders", "{}"), *writes, unseen)).sweep()
    specs = [entry.case[0] for entry in plan.entries if entry.case[0].name == "error-after-commit"]
    assert any("--exhaustive" in note for note in plan.left_out)  # so the plan was thinned
    assert [spec.on for spec in specs] == [call.target for call in writes]
    assert [spec.settings["status"] for spec in specs[:5]] == [502, 504, 503, 500, 502]
