"""Tracks and calls the WebMCP tools of one page in a browser."""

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

_QUIET_PERIOD = 0.1  # seconds with no new tool, after which a loaded page is taken to have registered them all


@dataclass
class _Invocation:
    """A call of a page's tool that is under way."""

    tool: Json
    result: asyncio.Future[Json]
    id: str = ""
    moved_to: str = ""  # the URL to which its frame navigated during the call

    @property
    def is_form(self) -> bool:
        return "backendNodeId" in self.tool

    def end(self, result: Json) -> None:
        """Sets the call's result, unless it already has one."""
        if not self.result.done():
            self.result.set_result(result)


class BrowserPage:
    """A page in a browser, with the tools that it offers at the moment."""

    def __init__(self, browser: Browser, timeout: float, on_change: Callable[[], None]) -> None:
        """Takes as `timeout` the seconds for the first tool to appear, and for a withdrawn one to answer."""
        self._browser = browser
        self._timeout = timeout
        self._on_change = on_change
        self._session = self._main_frame = ""
        self._tools: dict[tuple[str, str], Json] = {}  # by frame and name
        self._invocations: list[_Invocation] = []
        self._invoking = asyncio.Lock()
        self._loaded = asyncio.Event()
        self._added = asyncio.Event()  # a tool was registered
        browser.on_event = self._on_event

    async def open(self, url: str) -> None:
        """Opens the URL in a new tab, and waits for the page to register its tools."""
        ask = self._browser.ask
        target = await ask("Target.createTarget", url="about:blank")
        attached = await ask("Target.attachToTarget", targetId=target["targetId"], flatten=True)
        self._session = attached["sessionId"]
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
            await asyncio.wait_for(self._added.wait(), self._timeout)
        await self._settle()

    async def _settle(self) -> None:
        """Waits until the page has loaded and has stopped adding tools, or until the timeout."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._timeout):
                await self._loaded.wait()
                while self._added.is_set():
                    self._added.clear()
                    await asyncio.sleep(_QUIET_PERIOD)

    async def tools(self) -> list[Json]:
        """Returns the page's tools, as MCP lists them."""
        await self._settle()
        return [_as_mcp_tool(tool) for tool in self._by_name().values()]

    def _by_name(self) -> dict[str, Json]:
        """Returns the tools by name. Where a frame uses a name of the page's own, the page's wins."""
        in_order = sorted(self._tools.values(), key=lambda tool: tool["frameId"] == self._main_frame)
        return {tool["name"]: tool for tool in in_order}

    async def call(self, name: str, arguments: Json) -> Json:
        """Calls a tool, and returns its result or its error as an MCP result."""
        await self._settle()
        tool = self._by_name().get(name)
        if not tool:
            return tool_result(unknown_tool(name), True)
        invocation = _Invocation(tool, asyncio.get_running_loop().create_future())
        try:
            async with self._invoking:  # its events may come before its id does
                self._invocations.append(invocation)
                request = {"frameId": tool["frameId"], "toolName": name, "input": arguments}
                started = await self._browser.ask("WebMCP.invokeTool", self._session, **request)
                invocation.id = started["invocationId"]
            return await invocation.result
        except BrowserError as error:
            if invocation.result.done():
                return invocation.result.result()
            return tool_result(str(error), True)
        except asyncio.CancelledError:
            self._browser.post("WebMCP.cancelInvocation", self._session, invocationId=invocation.id)
            raise
        finally:
            self._invocations = [other for other in self._invocations if other is not invocation]

    def _on_event(self, event: str, content: Json) -> None:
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
                        invocation.end(_as_mcp_result(content, invocation.moved_to))
            case "Page.frameNavigated":
                frame = content["frame"]
                if "parentId" in frame:
                    self._on_frame_gone(frame["id"], frame["url"])
                else:
                    self._on_frame_gone(None, frame["url"])
            case "Page.frameDetached":
                self._on_frame_gone(content["frameId"], "")
            case "Inspector.targetCrashed" | "Target.detachedFromTarget":
                self._on_frame_gone(None, "")
            case "Page.loadEventFired":
                self._loaded.set()
            case "Page.javascriptDialogOpening":  # nobody is there to agree
                self._browser.post(
                    "Page.handleJavaScriptDialog", self._session, accept=content["type"] == "beforeunload"
                )
        if self._tools != before:
            self._on_change()

    def _withdraw(self, tool: Json | None) -> None:
        """Gives the calls of a withdrawn tool until the timeout to answer.

        The browser lets such a call finish, and that of a single-use tool does.
        """
        for invocation in self._invocations:
            if invocation.tool is tool:
                asyncio.get_running_loop().call_later(self._timeout, invocation.end, tool_result(WITHDRAWN, True))

    def _on_frame_gone(self, frame: str | None, url: str) -> None:
        """Drops the tools of one frame, or with None of all, and fails the calls that were cut off.

        The browser itself reports such a call as a success. `url` is where the frame went, if it navigated.
        """
        self._tools = {key: tool for key, tool in self._tools.items() if frame not in (None, key[0])}
        if frame is None and url:
            self._loaded.clear()
        for invocation in self._invocations:
            if frame in (None, invocation.tool["frameId"]):
                invocation.moved_to = url
                if not (invocation.is_form and url):  # a form answers by navigating
                    invocation.end(tool_result(NAVIGATED, True))


def _as_mcp_tool(tool: Json) -> Json:
    hints = tool.get("annotations", {})
    own = {f"{name}Hint": True for name in ("untrustedContent", "consequential") if hints.get(name)}
    # A tool that claims to be both is not trusted to be a read.
    is_read = bool(hints.get("readOnly")) and not hints.get("consequential")
    listed = {
        "name": tool["name"],
        "description": tool.get("description", ""),
        "inputSchema": {"type": "object", **(tool.get("inputSchema") or {})},
        "annotations": {"readOnlyHint": is_read, **own},
    }
    if own:  # the official Python client drops the annotations that MCP does not define
        listed["_meta"] = {f"webmcp/{name}": True for name in own}
    return listed


def _as_mcp_result(response: Json, moved_to: str) -> Json:
    if response["status"] != "Completed":
        thrown = response.get("exception", {})
        description = str(thrown.get("description") or thrown.get("value") or "")
        message = re.split(r"\n\s+at ", description)[0]  # without the stack trace
        return tool_result(message or response.get("errorText") or "The page cancelled the call.", True)
    output: Any = response.get("output")
    if moved_to and not output:
        return tool_result(f"The form was sent, and the page moved on to {moved_to}.")
    if isinstance(output, str):
        return tool_result("" if output == "undefined" else output)
    if not isinstance(output, dict):
        return tool_result(json.dumps(output, ensure_ascii=False))
    if _is_mcp_content(output.get("content")):
        return dict(output)
    return tool_result(json.dumps(output, ensure_ascii=False)) | {"structuredContent": output}


def _is_mcp_content(blocks: Any) -> bool:
    if not isinstance(blocks, list) or not blocks:
        return False
    return all(isinstance(block, dict) and "type" in block for block in blocks)
