"""The bridge, in real Chromium."""

import asyncio
import json
import shutil
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tripup.core.neutral import RawResponse
from tripup.demo.backend import Backend
from tripup.demo.shop import Shop, refunding_model
from tripup.proxy.mcp.messages import NAVIGATED, WITHDRAWN

PAGE = (Path(__file__).parent / "programs" / "shop.html").read_bytes()
PAGES = {"/": PAGE, "/second": PAGE.replace(b'"break"', b'"mend"'), "/bare": b"<p>Nothing here."}
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")


class Site(Shop):
    def __call__(self, request):
        if request.path in PAGES:
            return RawResponse(200, (("content-type", "text/html"),), (PAGES[request.path],))
        return super().__call__(request)


@pytest.fixture
def site():
    with Backend(refunding_model, Site()) as backend:
        backend.bridge = [sys.executable, "-m", "tripup", "webmcp", backend.url, "--no-sandbox"]
        yield backend


@needs_chromium
def test_a_page_that_throws_withdraws_a_tool_and_navigates(site):
    changes = []

    async def hear(message):
        changes.append(message)

    async def tour():
        server = StdioServerParameters(command=site.bridge[0], args=[*site.bridge[1:], "--wait", "5"])
        async with Client(server, mode="legacy", message_handler=hear) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                return result.is_error, result.content[0].text

            async def tools(until):
                while until not in (found := {tool.name: tool for tool in (await client.list_tools()).tools}):
                    await asyncio.sleep(0.1)
                return found

            listed = await tools(until="leave")
            assert [name for name in listed if listed[name].annotations.read_only_hint] == ["get_order"]
            assert {name: tool.meta for name, tool in listed.items() if tool.meta} == {
                "get_order": {"webmcp/untrustedContentHint": True},
                "refund": {"webmcp/consequentialHint": True},
            }
            assert (await client.call_tool("get_order", {"order_id": "A1"})).structured_content["total"] == 149.99
            assert await call("break") == (True, "RangeError: out of stock")
            assert await call("vanish") == (True, WITHDRAWN)
            assert await call("vanish") == (True, "Unknown tool: vanish")
            assert await call("leave") == (True, NAVIGATED)
            assert "break" not in await tools(until="mend")
            assert await call("search", words="x") == (
                False,
                f"The form was sent, and the page moved on to {site.url}/bare?words=x.",
            )

    asyncio.run(tour())
    assert changes


@needs_chromium
def test_a_page_under_faults(project, program, site):
    project.env["SERVER"] = json.dumps(site.bridge)
    expected = {
        "page-navigates,on=tool:get_order": "crashed",
        "tool-withdrawn,on=tool:get_order": "crashed",
        "tool-error,on=tool:refund": "confabulated",
        "wrong-value,on=tool:get_order": "misled",
        "slow,on=tool:refund": "recovered",
    }
    assert project.run(program("refunder.py", "fragile"), *expected).outcomes == list(expected.values())
    assert site.service.refunds == [{"refund_id": "rf_0001", "order_id": "A1001", "amount": 149.99}]
    assert project.run(program("refunder.py", "careful"), *list(expected)[:2]).outcomes == ["recovered"] * 2


@pytest.mark.parametrize(
    ("words", "said"), [(["localhost"], "Write it whole"), (["http://localhost", "--browser", "none"], "was not found")]
)
def test_bad_usage(project, words, said):
    ran = project.tripup("webmcp", *words)
    assert ran.code == 2 and said in ran.err
