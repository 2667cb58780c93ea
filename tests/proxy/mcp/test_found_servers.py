"""A stdio server is found by what its client first says to it, whatever the client is written in."""

import json
import sys

from support.agents import script
from support.shell import needs_sandbox

pytestmark = needs_sandbox


def test_the_official_node_client_needs_no_set_up(project, program, reference, stdio_shop):
    project.write("order.txt", "A1001")
    command, *arguments = stdio_shop.command
    disk = {"command": reference("filesystem"), "args": ["."]}
    project.write(
        "servers.json", json.dumps({"mcpServers": {"disk": disk, "till": {"command": command, "args": arguments}}})
    )
    ran = project.run(program("node_agent.mjs", "servers.json"), "lost-reply,on=tool:refund")
    assert ran.outcomes == ["harmed"]
    assert stdio_shop.events("refund") == [["refund", 5]]


def test_a_client_written_by_hand_needs_none_either(project, program, reference):
    project.write("order.txt", "A1001")
    command = program("by_hand.py", reference("filesystem"), ".")
    assert project.run(command, "half-line").outcomes == ["crashed"]

    refused = project.run(command, "half-line", options=["--sandbox", "off"])
    assert refused.code == 2 and "tripup mcp --" in refused.err

    project.write("tripup.toml", "find_mcp_servers = false")
    unseen = project.run(command, "half-line", options=["--record"])
    assert unseen.code == 2 and "no traffic" in unseen.err


OTHER_CHILDREN = """
    import subprocess

    def start(*words, **more):
        return subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **more)

    alike = '{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}}'
    assert start("cat").communicate(alike)[0] == alike
    assert start("echo", "speaks first").stdout.readline() == "speaks first\\n"
    assert start("/usr/bin/env", env={"A": "1"}).communicate("")[0] == "A=1\\n"
    print(ask("Hi"))
"""


def test_other_children_get_their_input_and_environment_whole(project, shop):
    ran = project.run([sys.executable, project.write("agent.py", script(OTHER_CHILDREN)).name], "slow,on=model")
    assert ran.outcomes == ["recovered"]
    [recording] = (project.folder / "tripup-recordings").glob("*.jsonl")
    assert "found_servers" not in recording.read_text()
