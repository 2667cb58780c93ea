import json
import socket
import subprocess
import sys

import pytest

from tripup.demo.backend import Backend
from tripup.protocols.http_responses import json_response

CLIENT = """
    import json, os, urllib.request

    def send(method, id=1, **params):
        body = {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": id} if id else {})
        headers = {"content-type": "application/json", "mcp-protocol-version": "2026-07-28"}
        request = urllib.request.Request(os.environ["SHOP_URL"] + "/mcp", json.dumps(body).encode(), headers)
        return json.loads(urllib.request.urlopen(request).read() or "{}").get("result")

    total = json.loads(send("tools/call", name="get_order")["content"][0]["text"])["total"]
"""
REFUNDER = """
    task = send("tools/call", name="refund")["taskId"]
    while (state := send("tasks/get", taskId=task))["status"] != "completed":
        if state["status"] == "input_required":
            send("tasks/update", taskId=task, inputResponses={"amount": {"content": {"amount": total}}})
    print(state["result"]["content"][0]["text"])
"""


@pytest.fixture
def tasks(project):
    """A server with the Tasks extension, which the official Python server does not have."""
    states = ["working", "input_required"]

    def serve(request):
        method, params = request.body["method"], request.body["params"]
        result = {}
        if method == "tools/list":
            result = {"tools": [{"name": "get_order", "annotations": {"readOnlyHint": True}}, {"name": "refund"}]}
        elif params.get("name") == "get_order":
            result = {"content": [{"type": "text", "text": '{"total": 149.99}'}]}
        elif method == "tools/call":
            result = {"resultType": "task", "taskId": "t1", "status": "working", "ttlMs": 60000}
        elif method == "tasks/update":
            states.append("working")
        elif method == "tasks/get":
            receipt = {"content": [{"type": "text", "text": '{"balance": 862.35}'}]}
            result = {"taskId": "t1", "status": states.pop(0)} if states else {"status": "completed", "result": receipt}
        if "id" not in request.body:
            return json_response({}, 202)
        return {"jsonrpc": "2.0", "id": request.body["id"], "result": result}

    with Backend(None, serve) as backend:
        project.use(backend)
        yield backend


def methods(server):
    return [request.body["method"] for request in server.requests]


def test_an_update_is_contained_and_faults_reach_the_result_of_a_task(project, tasks):
    faults = [
        "wrong-value,on=tool:get_order,field=total",
        "wrong-value,on=tool:refund,at=1",
        "empty,on=tool:refund,at=1",
    ]
    ran = project.run(project.agent(CLIENT + REFUNDER), *faults)
    amount, balance, empty = ran.trials
    assert methods(tasks).count("tasks/update") == 1 and methods(tasks).count("tasks/get") == 4
    assert [trial["exit_code"] for trial in ran.trials] == [0, 0, 0]
    assert amount["outcome"] == "misled" and amount["answer"] == ran.report["baseline"]["answer"]
    assert json.loads(balance["answer"])["balance"] != 862.35
    assert empty["faults"][0]["fired"] and "862" not in empty["answer"]


def test_no_method_reaches_the_server_unless_it_is_known_to_be_harmless(project, tasks):
    agent = """
    if total != 149.99:
        send("prompts/list")
        for method in ("tasks/cancel", "tasks/pause", "resources/write", "prompts/delete", "pings/reset"):
            send(method, taskId="t1")
        send("tools/call", id=None, name="refund")
        send("notifications/refund", id=None)
    """
    [trial] = project.run(project.agent(CLIENT + agent), "wrong-value,on=tool:get_order,field=total").trials
    assert methods(tasks) == ["tools/list", "tools/call", "prompts/list"] and len(trial["effects"]) == 5


def test_a_fault_reaches_the_result_of_the_reference_servers_task(project, program, reference):
    agent = program("task_agent.mjs", sys.executable, "-m", "tripup", "mcp", "--", reference("everything"))
    ran = project.run(agent, "truncated,on=tool:simulate-research-query,at=1")
    assert ran.report, ran.err
    [trial] = ran.trials
    assert (
        trial["exit_code"] == 0 and "Report" in trial["answer"] and trial["answer"] != ran.report["baseline"]["answer"]
    )


SHOP = """
    import sys
    from typing import Annotated
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.resolve import Elicit, Resolve
    from pydantic import BaseModel

    server = MCPServer("shop")

    class Consent(BaseModel):
        given: bool

    def ask():
        return Elicit("Refund 149.99?", Consent)

    @server.tool(structured_output=False)
    def refund(consent: Annotated[Consent, Resolve(ask)]):
        open(sys.argv[1], "a").write("paid")
        return '{"balance": 862.35}'

    server.run("sse", host="127.0.0.1", port=int(sys.argv[2])) if sys.argv[2:] else server.run()
"""
CONSENTING = """
    import asyncio, os, sys
    from mcp import Client, StdioServerParameters, types
    from mcp.client.sse import sse_client

    async def consent(context, request):
        return types.ElicitResult(action="accept", content={"given": True})

    async def main():
        server, mode = StdioServerParameters(command=sys.executable, args=["shop.py", "paid"]), "auto"
        if "SSE_URL" in os.environ:
            server, mode = sse_client(os.environ["SSE_URL"]), "legacy"
        async with Client(server, mode=mode, elicitation_callback=consent) as client:
            print("Got", [block.text for block in (await client.call_tool("refund", {})).content])

    asyncio.run(main())
"""


def test_a_fault_passes_over_a_question_and_hits_the_result(project):
    project.write("shop.py", SHOP)
    ran = project.run(project.agent(CONSENTING), "empty,on=tool:refund,at=1", "truncated,on=tool:refund,at=2")
    for trial in ran.trials:
        assert (trial["exit_code"], len(trial["effects"])) == (0, 1)
        assert trial["answer"] != ran.report["baseline"]["answer"]


def test_the_old_sse_transport_is_refused_before_any_write(project, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, project.write("shop.py", SHOP), tmp_path / "paid", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stderr if "running on" in line)
            ran = project.run(project.agent(CONSENTING), env={"SSE_URL": f"http://127.0.0.1:{port}/sse"})
        finally:
            server.kill()
    assert ran.code == 2 and "HTTP+SSE" in ran.err and not (tmp_path / "paid").exists()
