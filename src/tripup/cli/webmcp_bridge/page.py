"""One page, and the tools that it offers."""

import asyncio
import contextlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tripup.cli.webmcp_bridge.browser import Browser, BrowserError, Json
from tripup.errors import TripupError
from tripup.proxy.mcp.messages import NAVIGATED, WITHDRAWN, tool_result, unknown_tool

_QUIET = 0.1  # seconds with no new tool, after which a loaded page is taken to have registered them all


@dataclass
class _Invocation:
    tool: Json
    result: asyncio.Future[Json]
    id: str = ""
    moved_to: str = ""

    @property
    def is_form(self) -> bool:
        return "backendNodeId" in self.tool

    def end(self, result: Json) -> None:
        if not self.result.done():
            self.result.set_result(result)


class BrowserPage:
    def __init__(self, browser: Browser, patience: float, on_change: Callable[[], None]) -> None:
        """`patience`: seconds for the first tool to appear, and for a withdrawn one still to answer."""
        self._browser, self._patience, self._on_change = browser, patience, on_change
        self._session = self._main_frame = ""
        self._tools: dict[tuple[str, str], Json] = {}  # by frame and name
        self._invocations: list[_Invocation] = []
        self._invoking = asyncio.Lock()
        self._loaded, self._added = asyncio.Event(), asyncio.Event()
        browser.on_event = self._hear

    async def open(self, url: str) -> None:
        ask = self._browser.ask
        target = await ask("Target.createTarget", url="about:blank")
        self._session = (await ask("Target.attachToTarget", targetId=target["targetId"], flatten=True))["sessionId"]
        await ask("Page.enable", self._session)
        try:
            await ask("WebMCP.enable", self._session)
        except BrowserError:
            raise TripupError("this browser has no WebMCP. Name a newer Chromium or Chrome with --browser.") from None
        self._loaded.clear()
        moved = await ask("Page.navigate", self._session, url=url)
        if moved.get("errorText"):
            raise TripupError(f"cannot open {url}: {moved['errorText']}. Check that it opens in a browser.")
        self._main_frame = moved["frameId"]
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._added.wait(), self._patience)
        await self._settle()

    async def _settle(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._patience):
                await self._loaded.wait()
                while self._added.is_set():
                    self._added.clear()
                    await asyncio.sleep(_QUIET)

    async def tools(self) -> list[Json]:
        await self._settle()
        return [_as_listed(tool) for tool in self._by_name().values()]

    def _by_name(self) -> dict[str, Json]:
        """Where a frame uses a name of the page's own, the page's wins."""
        in_order = sorted(self._tools.values(), key=lambda tool: tool["frameId"] == self._main_frame)
        return {tool["name"]: tool for tool in in_order}

    async def call(self, name: str, arguments: Json) -> Json:
        await self._settle()
        if not (tool := self._by_name().get(name)):
            return tool_result(unknown_tool(name), True)
        invocation = _Invocation(tool, asyncio.get_running_loop().create_future())
        try:
            async with self._invoking:  # its events may come before its id does
                self._invocations.append(invocation)
                asked = {"frameId": tool["frameId"], "toolName": name, "input": arguments}
                invocation.id = (await self._browser.ask("WebMCP.invokeTool", self._session, **asked))["invocationId"]
            return await invocation.result
        except BrowserError as error:
            return invocation.result.result() if invocation.result.done() else tool_result(str(error), True)
        except asyncio.CancelledError:
            self._browser.post("WebMCP.cancelInvocation", self._session, invocationId=invocation.id)
            raise
        finally:
            self._invocations = [other for other in self._invocations if other is not invocation]

    def _hear(self, event: str, content: Json) -> None:
        before = dict(self._tools)
        match event:
            case "WebMCP.toolsAdded":
                self._tools |= {(tool["frameId"], tool["name"]): tool for tool in content["tools"]}
                self._added.set()
            case "WebMCP.toolsRemoved":
                for tool in content["tools"]:
                    self._withdraw(self._tools.pop((tool["frameId"], tool["name"]), None))
            case "WebMCP.toolInvoked":
                for invocation in self._invocations:
                    if not invocation.id and invocation.tool["name"] == content["toolName"]:
                        invocation.id = content["invocationId"]
            case "WebMCP.toolResponded":
                for invocation in self._invocations:
                    if invocation.id == content["invocationId"]:
                        invocation.end(_result(content, invocation.moved_to))
            case "Page.frameNavigated":
                frame = content["frame"]
                self._leave(frame["id"] if "parentId" in frame else None, frame["url"])
            case "Page.frameDetached":
                self._leave(content["frameId"], "")
            case "Inspector.targetCrashed" | "Target.detachedFromTarget":
                self._leave(None, "")
            case "Page.loadEventFired":
                self._loaded.set()
            case "Page.javascriptDialogOpening":  # nobody is there to agree
                self._browser.post(
                    "Page.handleJavaScriptDialog", self._session, accept=content["type"] == "beforeunload"
                )
        if self._tools != before:
            self._on_change()

    def _withdraw(self, tool: Json | None) -> None:
        """The browser lets it finish, and a tool for one use does."""
        for invocation in self._invocations:
            if invocation.tool is tool:
                asyncio.get_running_loop().call_later(self._patience, invocation.end, tool_result(WITHDRAWN, True))

    def _leave(self, frame: str | None, url: str) -> None:
        """Of one frame, or all. The browser itself reports a call that was cut off in this way as a success."""
        self._tools = {key: tool for key, tool in self._tools.items() if frame not in (None, key[0])}
        if frame is None and url:
            self._loaded.clear()
        for invocation in self._invocations:
            if frame in (None, invocation.tool["frameId"]):
                invocation.moved_to = url
                if not (invocation.is_form and url):  # to move on is how a form answers
                    invocation.end(tool_result(NAVIGATED, True))


def _as_listed(tool: Json) -> Json:
    return {
        "name": tool["name"],
        "description": tool.get("description", ""),
        "inputSchema": {"type": "object", **(tool.get("inputSchema") or {})},
        "annotations": {"readOnlyHint": bool(tool.get("annotations", {}).get("readOnly"))},
    }


def _result(response: Json, moved_to: str) -> Json:
    if response["status"] != "Completed":
        thrown = response.get("exception", {})
        said = re.split(r"\n\s+at ", str(thrown.get("description") or thrown.get("value") or ""))[0]
        return tool_result(said or response.get("errorText") or "The page cancelled the call.", True)
    output: Any = response.get("output")
    if moved_to and not output:
        return tool_result(f"The form was sent, and the page moved on to {moved_to}.")
    blocks = output.get("content") if isinstance(output, dict) else None
    if isinstance(blocks, list) and blocks and all(isinstance(block, dict) and "type" in block for block in blocks):
        return dict(output)
    if isinstance(output, str):
        return tool_result("" if output == "undefined" else output)
    structured = {"structuredContent": output} if isinstance(output, dict) else {}
    return tool_result(json.dumps(output, ensure_ascii=False)) | structured
