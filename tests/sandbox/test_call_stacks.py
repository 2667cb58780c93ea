"""The hooks find the user's line behind each call, however the call gets from there to the wire."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from tripup.core.locations import own_frames
from tripup.engine.agent_code import CodeNames
from tripup.store.catalog.store import Catalog

# It makes each call on another task or thread, on whose stack the user's code is not.
PYTHON_LIBRARY = """
import asyncio, concurrent.futures, threading, urllib.request

pool = concurrent.futures.ThreadPoolExecutor(1)
loop = asyncio.new_event_loop()

def get(url):
    urllib.request.urlopen(url).read()

def in_pool(url):
    pool.submit(get, url).result()

def in_thread(url):
    thread = threading.Thread(target=get, args=(url,))
    thread.start()
    thread.join()

async def in_tasks(url):
    await asyncio.create_task(asyncio.wait_for(asyncio.to_thread(get, url), 30))

def start_loop():
    threading.Thread(target=loop.run_forever, daemon=True).start()

def on_other_loop(url):
    asyncio.run_coroutine_threadsafe(in_tasks(url), loop).result()
"""
PYTHON_AGENT = """
import asyncio, os, subprocess, sys
sys.path.append(os.path.abspath("env/site-packages"))
import aiohttp, httpx, requests, framework, tripup

URL = os.environ["SHOP_URL"] + "/orders/"

@tripup.tool  # lookup
def lookup():
    return "found"

async def main():
    await framework.in_tasks(URL + "tasks")  # tasks
    async with httpx.AsyncClient(verify=False) as client, aiohttp.ClientSession() as session:
        first = asyncio.create_task(client.request("GET", URL + "same", json={"n": 1}))  # same 1
        second = asyncio.create_task(client.request("GET", URL + "same", json={"n": 22}))  # same 22
        await asyncio.gather(second, first)
        await session.get(URL + "aiohttp")  # aiohttp

framework.start_loop()
requests.get(URL + "requests")  # requests
httpx.get(URL + "httpx", verify=False)  # httpx
framework.in_pool(URL + "pool")  # pool
framework.in_pool(URL + "reused")  # reused
framework.in_thread(URL + "thread")  # thread
framework.on_other_loop(URL + "loop")  # loop
asyncio.run(main())
lookup()
subprocess.run([sys.executable, "tools/child.py", URL + "child"])
subprocess.run([sys.executable, "-m", "framework_cli", URL + "command"], cwd="env/site-packages")  # command
print("Looked them all up.")
"""
PYTHON_CHILD = "import sys, urllib.request\nurllib.request.urlopen(sys.argv[1])  # child\n"

NODE_LIBRARY = """
exports.later = (url) => new Promise((done) => setTimeout(() => fetch(url).then((reply) => reply.text()).then(done), 1));
"""
NODE_AGENT = """
import http from "node:http";
import { later } from "framework";
import { compiled } from "./dist/tool.cjs";

const url = process.env.SHOP_URL + "/orders/";
await (await fetch(url + "fetch")).text(); // fetch
await new Promise((done) => http.get(url + "http", (reply) => reply.resume().on("end", done))); // http
await later(url + "timer"); // timer
await later(url + "second"); // second
await compiled(url + "compiled");
console.log("Looked them all up.");
"""
TYPESCRIPT = """\
type Url = string;

export async function compiled(url: Url) {
  if (!(await fetch(url)).ok) throw new Error("it failed"); // compiled
}
"""
COMPILED = """\
exports.compiled = async (url) => { if (!(await fetch(url)).ok) throw new Error("it failed"); };
//# sourceMappingURL=tool.cjs.map
"""
SOURCE_MAP = {"version": 3, "sources": ["../src/tool.ts"], "names": [], "mappings": "AAGA"}  # its line 1 is line 4

MCP_SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    tools = [{"name": "lookup", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}]
    info = {"name": "shop", "version": "1"}
    reply = {"result": {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": "found"}]},
    }.get(request["method"], {})}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""
MCP_CLIENT = """
import asyncio, sys
from mcp import ClientSession, StdioServerParameters, stdio_client

async def main():
    server = StdioServerParameters(command=sys.executable, args=["server.py"])
    async with stdio_client(server) as pipes, ClientSession(*pipes) as session:
        await session.initialize()
        await session.list_tools()  # listing
        await session.call_tool("lookup", {})  # lookup
    print("Looked it up.")

asyncio.run(main())
"""


def remark_at(project, frame):
    line = (project.folder / frame.file).read_text().splitlines()[frame.line - 1]
    return re.split("  # | // ", line)[-1]


def name_of(call):
    if call.seam == "listing":
        return "listing"
    return " ".join([re.split("[/:]", call.target)[-1], *map(str, (call.arguments or {}).values())])


def remarks(project):
    """For the baseline and the first trial: each call's name, with the remark on the user's line that made it."""
    with Catalog.open(project.folder) as catalog:
        run = catalog.last_run().id
        histories = [catalog.baseline(run, catalog.scenarios(run)[0].id), catalog.history(run, 0)]
    assert not any(frame.file.startswith("/") for one in histories for call in one.calls for frame in call.stack)
    return [
        {name_of(call): remark_at(project, own_frames(call.stack)[0]) for call in history.calls}
        for history in histories
    ]


def test_a_python_call_is_traced_through_clients_tasks_threads_and_processes(project, shop):
    project.write("env/site-packages/framework.py", PYTHON_LIBRARY)
    project.write("env/site-packages/framework_cli.py", PYTHON_CHILD)
    project.write("tools/child.py", PYTHON_CHILD)
    ran = project.run(project.agent(PYTHON_AGENT), "slow,on=http:GET /orders/requests")
    assert ran.outcomes == ["recovered"]
    names = ["requests", "httpx", "pool", "reused", "thread", "loop", "tasks", "same 1", "same 22", "aiohttp"]
    assert remarks(project) == [{name: name for name in (*names, "lookup", "child", "command")}] * 2


def test_an_mcp_call_is_traced_to_the_line_that_asked_for_it(project):
    project.write("server.py", MCP_SERVER)
    assert project.run(project.agent(MCP_CLIENT), "slow,on=tool:lookup").outcomes == ["recovered"]
    assert remarks(project) == [{"listing": "listing", "lookup": "lookup"}] * 2


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_node_call_is_traced_through_timers_and_source_maps(project, shop):
    project.write("node_modules/framework/index.js", NODE_LIBRARY)
    project.write("src/tool.ts", TYPESCRIPT)
    project.write("dist/tool.cjs", COMPILED)
    project.write("dist/tool.cjs.map", json.dumps(SOURCE_MAP))
    project.write("agent.mjs", NODE_AGENT)
    ran = project.run(["node", "agent.mjs"], "server-error,on=http:GET /orders/compiled")
    assert remarks(project) == [{name: name for name in ("fetch", "http", "timer", "second", "compiled")}] * 2
    crash = ran.trials[0]["findings"][0]
    assert (crash["check"], crash["location"]) == ("crashed", {"file": "src/tool.ts", "line": 4})


def test_only_the_users_files_are_named_and_never_by_the_machines_path(tmp_path):
    root = tmp_path / "repository/service"
    script = tmp_path / "elsewhere/agent.py"
    for folder in (root, tmp_path / "repository/.git", script.parent):
        folder.mkdir(parents=True)
    script.touch()
    names = CodeNames([sys.executable, str(script)], root, root)

    def named(file):
        frame = names.frame(str(file), 1, "<module>")
        return frame and (frame.file, frame.package)

    assert named(root / "tools/shop.py") == ("tools/shop.py", "")
    assert named(root.parent / "shared/http.py") == ("../shared/http.py", "")
    assert named(script) == ("agent.py", "")
    assert named(root / "env/lib/site-packages/google/adk/runners.py") == ("google/adk/runners.py", "google/adk")
    assert named(root / "node_modules/.pnpm/x/node_modules/@ai-sdk/openai/a.js")[1] == "@ai-sdk/openai"
    assert named(root / ".venv/bin/agent") is None
    assert named(tmp_path / "unrelated.py") is None
    tripups = Path(sys.modules["tripup"].__file__)
    assert CodeNames([], tripups.parent, tripups.parent).frame(str(tripups), 1, "") is None
