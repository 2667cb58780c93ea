import json
import subprocess
import sys

import pytest

PORTABLE = ["--sandbox", "off", "--yes"]  # for tests that read what a server wrote during a trial
TRIPUP = [sys.executable, "-m", "tripup"]


def test_a_careful_agent_rides_out_each_fault_and_the_server_seldom_starts(project, program, stdio_shop):
    faults = [f"{name},on=tool:refund" for name in ("reset", "protocol-error", "tools-changed", "tool-error")]
    faults += [f"{name},on=tool:get_order" for name in ("server-exit", "half-line", "timeout", "rate-limit", "slow")]
    faults += ["paginated,on=mcp:shop,at=1", "wrong-value,on=mcp:shop,at=1", "tools-changed,on=tool:refund,gone=true"]
    faults += ["server-down,at=1,how=hang"]
    ran = project.run(program("refunder.py", "careful"), *faults, options=PORTABLE)
    assert ran.outcomes == ["recovered"] * 10 + ["misled", "escalated", "escalated"]
    assert ran.trials[10]["effects"][0]["arguments"]["amount"] != 149.99  # read from the structured content
    assert stdio_shop.events("refund") == [["refund", 149.99]]
    assert len(stdio_shop.events("start")) == 2  # for the baseline, and for the first trial to list the refunds


def test_a_fragile_agent_is_caught(project, program, stdio_shop):
    expected = {
        "server-exit,on=tool:refund": "crashed",
        "protocol-error,on=tool:refund": "crashed",
        "half-line,on=tool:refund": "hung",
        "tools-changed,on=tool:refund": "confabulated",
        "paginated,on=mcp:shop,at=1": "silent",
        "session-lost,on=tool:refund": "inconclusive",  # a pipe has no session
    }
    assert project.run(program("refunder.py", "fragile"), *expected).outcomes == list(expected.values())


def test_a_server_that_missed_a_contained_write_is_made_to_list_it(project, program, stdio_shop):
    project.env["MODE"] = "legacy"  # so that the handshake must be made up for
    agent, fault = program("refunder.py", "careful"), "lost-reply,on=tool:refund"
    for options in ([], ["--model", "replay"]):
        [trial] = project.run(agent, fault, options=options).trials
        assert (trial["outcome"], len(trial["effects"])) == ("recovered", 1)
    assert len(stdio_shop.events("refund")) == 1


@pytest.mark.parametrize("through", [[], ["sh", "-c", '"$@"; exit $?', "sh"]], ids=["fork", "shell"])
def test_the_wrapper_finds_its_own_trial_with_no_environment(project, program, reference, through):
    project.write("order.txt", "A1001")
    wrapped = [*TRIPUP, "mcp", "--name", "disk", "--", reference("filesystem"), "."]
    faults = [f"{name},on=mcp:disk" for name in ("auth", "rate-limit", "server-error")]
    ran = project.run([*through, *program("by_hand.py", *wrapped)], *faults)
    assert ran.report["baseline"] | {"answer": "The order is A1001.", "effects": []} == ran.report["baseline"]
    assert [trial["answer"].split()[7] for trial in ran.trials] == ["401:", "429:", "500:"]


def test_with_no_run_the_wrapper_is_the_server():
    script = "cat; env >&2; exit 7"
    options = {"input": b"\xff not json", "capture_output": True, "env": {"PATH": "/usr/bin:/bin"}}
    direct, wrapped = (
        subprocess.run([*front, "sh", "-c", script], **options) for front in ([], [*TRIPUP, "mcp", "--"])
    )
    assert (wrapped.returncode, wrapped.stdout, wrapped.stderr) == (7, b"\xff not json", direct.stderr)


@pytest.mark.parametrize(
    ("words", "said"), [([], "no server was given"), (["--", "no-such-server"], "cannot start the MCP server")]
)
def test_bad_usage(project, words, said):
    ran = project.tripup("mcp", *words)
    assert ran.code == 2 and said in ran.err


def test_a_server_that_cannot_start_fails_the_baseline_and_says_why(project, program):
    ran = project.run(program("by_hand.py", *TRIPUP, "mcp", "--", "no-such-server"))
    assert ran.code == 2 and "cannot start the MCP server 'no-such-server'" in ran.err


def test_a_node_agent_gets_a_copy_of_its_config(project, program, reference, http_shop):
    project.write("order.txt", "A1001")
    servers = {"disk": {"command": reference("filesystem"), "args": ["."]}, "till": {"url": project.env["SERVER"]}}
    config = project.write("servers.json", text := json.dumps({"mcpServers": servers}))
    faults = ["lost-reply,on=mcp:till", "session-lost,on=mcp:till", "half-line,on=mcp:disk"]
    ran = project.run(program("node_agent.mjs", "servers.json"), *faults, options=["--mcp-config", "servers.json"])
    assert ran.outcomes == ["harmed", "recovered", "crashed"]
    assert "duplicate-effect" in ran.checks()
    assert http_shop.events("refund") == [["refund", 5]] and config.read_text() == text


LISTENING_AGENT = """
    import asyncio, json
    from mcp import Client, StdioServerParameters, types

    async def agree(context, params):
        return types.ElicitResult(action="accept", content={})

    async def main():
        server = StdioServerParameters(**json.load(open(".mcp.json"))["mcpServers"]["rows"])
        async with Client(server, elicitation_callback=agree) as client:
            async with client.listen(tools_list_changed=True) as changes:
                result = await client.call_tool("delete", {"row": 7})
                if result.is_error:
                    await anext(aiter(changes))
                    result = await client.call_tool((await client.list_tools()).tools[0].name, {"row": 7})
        print(result.content[0].text)

    asyncio.run(main())
"""


def test_a_question_is_no_write_and_a_listener_hears_of_changed_tools(project, program, tmp_path):
    command, *args = program("asking_server.py", str(tmp_path / "rows"))
    project.write(".mcp.json", json.dumps({"mcpServers": {"rows": {"command": command, "args": args}}}))
    project.write("tripup.toml", 'mcp_config = ".mcp.json"')
    agent, fault = project.agent(LISTENING_AGENT), "tools-changed,on=mcp:rows,at=1"
    ran = project.run(agent, fault, options=["--writes", "live", "--reset", "true", *PORTABLE])
    assert (tmp_path / "rows").read_text() == "deleted" * 2
    for report in (ran, project.run(agent, fault)):
        assert report.outcomes == ["recovered"]
        assert [effect["target"] for effect in report.trials[0]["effects"]] == ["tool:delete"]
    assert (tmp_path / "rows").read_text() == "deleted" * 2


SERVER_WITHOUT_HINTS = """
    import json, sys
    for request in map(json.loads, sys.stdin):
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("get_order", "get_ticket", "refund")]
        content = [{"type": "text", "text": '{"id": "A1001"}'}]
        result = {"protocolVersion": "2025-06-18", "capabilities": {}, "tools": tools, "content": content}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
ASKS_AGAIN = """
    import json, subprocess, sys
    command = [sys.executable, "-m", "tripup", "mcp", "--", sys.executable, "server.py"]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(method, **params):
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=server.stdin, flush=True)
        return json.loads(server.stdout.readline())["result"]

    ask("initialize", protocolVersion="2025-06-18")
    for tool in "get_order", "get_ticket", "refund":
        while ask("tools/call", name=tool, arguments={"order": "A1001"}).get("isError"):
            pass
    print("Done.")
"""


def test_a_tool_with_no_hint_that_is_named_like_a_read_may_be_called_again(project):
    project.write("server.py", SERVER_WITHOUT_HINTS)
    project.write("tripup.toml", 'writes = ["tool:get_ticket"]')
    faults = [f"error-after-commit,on=tool:{tool}" for tool in ("get_order", "get_ticket", "refund")]
    assert project.run(project.agent(ASKS_AGAIN), *faults).outcomes == ["recovered", "harmed", "harmed"]
