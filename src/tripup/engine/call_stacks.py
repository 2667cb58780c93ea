"""Gives each call of a run the stack that made it, from what the hooks inside the agent recorded."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tripup.core.calls import Call, History, Seam
from tripup.core.locations import Frame, Stack, own_frames
from tripup.core.targets import target_name, without_ids
from tripup.engine.agent_code import CodeNames
from tripup.proxy.session import SentRequest
from tripup.sandbox.process.interfaces import Exit, ObservedSite, RawStack

_ORIGIN = re.compile(r"(?<= )https?://[^/]*")  # a request through a proxy names it
_SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
_DEFINITION = re.compile(r"[ \t]*(?:export )?(?:(?:async )?(?:def|function) |const |(?=\w+: tool\())(\w+)")


class CallStacks:
    """Finds the stacks in each run of one agent, and keeps what its first runs showed."""

    def __init__(self, names: CodeNames) -> None:
        self._names = names
        self._stacks: dict[RawStack, Stack] = {}
        self._first_runs: dict[tuple[str, str], Stack] = {}  # by the kind of call, and its key or ""
        self._definitions: dict[str, set[Frame]] = defaultdict(set)  # in the user's code, by name

    def add_to(self, history: History, sent: list[SentRequest], exits: list[Exit], is_first_run: bool) -> None:
        """Sets the stack of each call that the hooks saw, and that of an error which ended the run."""
        sites = _Sites(site for exit in exits for site in exit.call_sites)
        requests = {id(request.call): request for request in sent}
        if is_first_run:
            self._read_definitions({file for exit in exits for file in exit.code_files})
        latest: dict[str, Stack] = {}  # by the kind of call
        for call in history.calls:
            stack = self._stack(sites.take(call, requests.get(id(call))))
            if not own_frames(stack):
                stack = self._stack(sites.of_command_behind(call)) or stack
            if stack:
                call.stack = self._completed(call, stack, latest, is_first_run)
            if not own_frames(call.stack):
                call.stack += self._stack_of_tool(call, history)
        crash = exits[-1].crash
        if crash and history.exit_code and crash.label in exits[-1].stderr:  # or it was a child's, and was handled
            history.crash_stack = self._stack(crash)

    def _completed(self, call: Call, stack: Stack, latest: dict[str, Stack], is_first_run: bool) -> Stack:
        """Returns a call's stack or, if that ends inside a library, goes on with that of the same call elsewhere.

        Node follows a call back through streams and timers in a first run alone, since that is slow.
        """
        kind = f"{call.agent} {without_ids(call.target)}"
        if own_frames(stack):
            latest[kind] = stack
            if is_first_run:
                self._first_runs.setdefault((kind, call.key), stack)
                self._first_runs.setdefault((kind, ""), stack)
            return stack
        known = self._first_runs.get((kind, call.key)) or latest.get(kind) or self._first_runs.get((kind, ""), ())
        latest[kind] = known
        return tuple(dict.fromkeys((*stack, *known)))

    def _stack(self, site: ObservedSite | None) -> Stack:
        """Returns a stack without the machine's paths, and with one frame for each stretch of a library's."""
        if site is None:
            return ()
        if site.stack not in self._stacks:
            frames: list[Frame] = []
            for frame in filter(None, (self._names.frame(*raw) for raw in site.stack)):
                if not (frame.package and frames and frames[-1].package == frame.package):
                    frames.append(frame)
            self._stacks[site.stack] = tuple(dict.fromkeys(frames))
        return self._stacks[site.stack]

    def _stack_of_tool(self, call: Call, history: History) -> Stack:
        """Returns a stack for a call that no hook saw: that of a tool's own last call, or the tool's definition."""
        if call.carried_by:
            inner = max(call.carried_by)
            return history.calls[inner - 1].stack if inner <= len(history.calls) else ()
        name = target_name(call.target) if call.seam is Seam.FUNCTION else call.tool
        definitions = self._definitions.get(name, ())
        return tuple(definitions) if len(definitions) == 1 else ()

    def _read_definitions(self, files: Iterable[str]) -> None:
        for file in files:
            top = self._names.frame(file, 0, "") if file.endswith(_SOURCE_SUFFIXES) else None
            if top is None or top.package:
                continue
            with suppress(OSError):
                for number, line in enumerate(Path(file).read_text(errors="replace").split("\n"), 1):
                    found = _DEFINITION.match(line)
                    if found:
                        self._definitions[found[1]].add(Frame(top.file, number, found[1]))


class _Sites:
    """The call sites of one run, in the order in which they were recorded."""

    def __init__(self, sites: Iterable[ObservedSite]) -> None:
        self._by_label: dict[str, list[ObservedSite]] = defaultdict(list)
        self._local: dict[str, list[ObservedSite]] = {"command": [], "file": []}
        for site in sites:
            kind = site.label.partition(" ")[0]
            if kind in self._local:
                self._local[kind].append(site)
            else:
                self._by_label[_ORIGIN.sub("", site.label)].append(site)

    def take(self, call: Call, request: SentRequest | None) -> ObservedSite | None:
        """Returns the site of a call. Of several with its label, that is the first unused one of the same size."""
        if call.seam is Seam.COMMAND:
            return self._last("command", call.arguments["command"]) or self._last("command", call.target.split(":")[1])
        if call.seam is Seam.DISK:
            return self._last("file", Path(call.arguments["file"]).name)
        waiting = self._by_label.get(_label(call))
        if request and not waiting:
            waiting = self._by_label.get(_ORIGIN.sub("", request.label))
        if not waiting:
            return None
        size = request.size if request else None
        return waiting.pop(next((index for index, site in enumerate(waiting) if site.size in (size, None)), 0))

    def of_command_behind(self, call: Call) -> ObservedSite | None:
        """Returns the site of a command, such as curl, that names the path of an HTTP call."""
        path = call.target.partition(" ")[2]
        if call.seam is Seam.HTTP and len(path) > 1:
            return self._last("command", path)
        return None

    def _last(self, kind: str, text: str) -> ObservedSite | None:
        return next((site for site in reversed(self._local[kind]) if text in site.label.partition(" ")[2]), None)


def _label(call: Call) -> str:
    """Returns what the hooks call a call that is not known by its HTTP request."""
    if call.seam is Seam.MAIL:
        return "mail"
    if call.seam is Seam.LISTING:
        return "mcp tools/list"
    if call.seam is Seam.HANDSHAKE:
        return f"mcp {call.arguments['method']}"
    if call.seam not in (Seam.MCP, Seam.PYTHON):
        return ""
    if call.target.startswith("tool:"):
        return f"tool {target_name(call.target)}"
    return f"mcp {call.target.rpartition(' ')[2]}"
