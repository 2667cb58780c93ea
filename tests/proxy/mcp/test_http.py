import pytest


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_faults_and_then_replay_with_the_server_gone(project, program, http_shop, mode):
    project.env["MODE"] = mode
    names = ["lost-reply", "server-exit", "half-line", "timeout", "reset", "server-error", "tools-changed", "empty"]
    faults = [f"{name},on=tool:refund" for name in names + ["session-lost"] * (mode == "legacy")]
    agent = program("refunder.py", "careful")
    first = project.run(agent, *faults)
    assert first.outcomes == ["recovered"] * len(faults), first.failing
    assert http_shop.events("refund") == [["refund", 149.99]]
    if mode == "auto":  # it is a session that replay must make up
        return
    http_shop.process.kill()
    again = project.run(agent, *faults, options=["--model", "replay"])
    assert [trial["digest"] for trial in again.trials] == [trial["digest"] for trial in first.trials]


def test_a_lost_session_stays_lost(project, http_shop):
    agent = """
        import asyncio, os
        from mcp import Client, MCPError

        async def main():
            async with Client(os.environ["SERVER"], mode="legacy") as client:
                for _ in range(3):
                    try:
                        return print((await client.call_tool("opening_hours", {})).content[0].text)
                    except MCPError as error:
                        last = type(error).__name__
                raise RuntimeError(last)

        asyncio.run(main())
    """
    ran = project.run(project.agent(agent), "session-lost", "protocol-error")
    assert ran.outcomes == ["crashed", "recovered"]
    assert ran.report["baseline"]["effects"] == []  # it never listed the tools, and the hint was still found
