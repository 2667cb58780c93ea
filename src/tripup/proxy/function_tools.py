"""Function tools pass no socket. They are seen in the model's traffic, and tied to the calls that they make."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tripup.faults.actions import Return
from tripup.history.calls import Call, Seam
from tripup.history.naming import is_arithmetic, name_words, sounds_like_read
from tripup.history.neutral import ModelRequest, ToolCall, ToolResult
from tripup.history.targets import plain
from tripup.history.values import canonical, comparable, json_or_text, leaves
from tripup.recording.masks import digest_of

if TYPE_CHECKING:
    from tripup.proxy.session import Session

# How frameworks tell the model that a tool raised, or that its arguments were refused.
_ERROR = re.compile(
    r"""\s*(\{\s*["']error["']\s*:\s*(?!null|false|None|""|'')|(an |tool |unexpected )?(error|exception)\b|traceback"""
    r"|\w*(Error|Exception)\b|\d+ validation errors?|unknown tool|invalid (json|input|arg)|encountered error"
    r"|tool \S+ (not found|does not exist))",
    re.IGNORECASE,
)
_MOST_WAITING = 256  # a tool for the final answer never gets a result
_MOST_REWRITTEN = 4096  # results; a proxy may run for months


@dataclass
class _Asked:
    call: ToolCall
    step: int
    made: list[Call] = field(default_factory=list)

    def affinity(self, call: Call) -> tuple[bool, int, int, int, int]:
        """How likely this tool is to have made the call. Parallel tools are told apart by their values."""
        asked = {comparable(value) for _, value in leaves(json_or_text(self.call.arguments))}
        sent = {comparable(value) for _, value in leaves([call.arguments, call.target.split("/")])}
        words = {word.removesuffix("s") for word in name_words(call.target)}
        named = sum(word.removesuffix("s") in words for word in name_words(self.call.name))
        same_tool = call.target.startswith("tool:") and self.call.name.endswith(plain(call.target))
        return same_tool, len(asked & sent), self.step, named, -len(self.made)


class FunctionTools:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._waiting: dict[str, _Asked] = {}
        self._untied: list[Call] = []
        self._rewritten: dict[tuple[str, str], ToolResult] = {}  # by call id and true content
        self.with_traffic: set[str] = set()  # tools whose effects show at a seam
        self.watch: Callable[[Call], None] = lambda call: None  # told of each result as it is entered

    def expect(self, call: Call) -> None:
        """Note the tool calls in a reply that the agent was shown."""
        for asked in call.reply.tool_calls if call.reply else ():
            self._waiting[asked.id] = _Asked(asked, call.step)
            if len(self._waiting) > _MOST_WAITING:
                del self._waiting[next(iter(self._waiting))]
        if call.reply and self._untied:
            # An agent may act on a stream before the proxy has seen its end.
            early, self._untied = [made for made in self._untied if made.step > call.step], []
            for made in early:
                self.attribute(made)

    def attribute(self, call: Call) -> None:
        """Tie a call to the function tool that is making it."""
        if not self._waiting:
            self._untied = [*self._untied[-_MOST_WAITING:], call] if call.is_tool else self._untied
            return
        candidates = list(self._waiting.values())
        if call.seam is Seam.MODEL:  # the tool is itself an agent
            max(candidates, key=lambda asked: (asked.step, -len(asked.made))).made.append(call)
            return
        asked = candidates[0] if len(candidates) == 1 else max(candidates, key=lambda asked: asked.affinity(call))
        asked.made.append(call)
        call.tool, call.call_id = asked.call.name, asked.call.id

    def arguments_of(self, call: Call) -> str:
        """What the model gave the function tool that is making this call."""
        asked = self._waiting.get(call.call_id)
        return asked.call.arguments if asked else ""

    def results_in(self, request: ModelRequest) -> dict[str, ToolResult]:
        """Enter the results that are new. Returns those to rewrite in this request, by call id."""
        if not self._waiting and not self._rewritten:
            return {}
        results = {
            part.call_id: part
            for message in request.messages
            if message.role == "tool"
            for part in message.parts
            if isinstance(part, ToolResult)
        }
        for call_id in [call_id for call_id in self._waiting if call_id in results]:
            self._enter(self._waiting.pop(call_id), results[call_id], request)
        return {
            call_id: rewritten
            for (call_id, content), rewritten in self._rewritten.items()
            if call_id in results and results[call_id].content == content
        }

    def _enter(self, asked: _Asked, result: ToolResult, request: ModelRequest) -> None:
        session, name = self._session, asked.call.name
        wired = [call for call in asked.made if call.is_tool]
        call = Call(
            0, Seam.FUNCTION, f"tool:{name}", arguments=json_or_text(asked.call.arguments), result=result.content,
            call_id=asked.call.id, carried_by=tuple(call.step for call in wired),
            failed=result.is_error or _ERROR.match(result.content) is not None,
        )  # fmt: skip
        call.key = digest_of(name, canonical(call.arguments))
        if asked.made:
            self.with_traffic.add(name)
        offered = any(tool.name == name for tool in request.tools)
        call.opaque = offered and name not in self.with_traffic and not session.policy.reads_tool(name)
        harmless = sounds_like_read(name) or is_arithmetic(call)
        call.write = call.opaque and (session.policy.declares_write(call.target) or not harmless)
        session.enter(call)
        commits = call.write and not call.failed
        shown = self._fault(call, wired)
        if shown is not None:
            self._rewritten[result.call_id, result.content] = replace(
                result, content=shown.text, is_error=shown.is_error
            )
            if len(self._rewritten) > _MOST_REWRITTEN:
                del self._rewritten[next(iter(self._rewritten))]
            call.true_result, call.result = call.result, shown.text
            call.failed = shown.is_unusable
            for made in wired if shown.is_error else ():
                session.ledger.take_back(made)
        if commits and not (shown and shown.is_error):
            session.ledger.commit(call, shown.committed if shown and shown.committed is not None else call.arguments)
        self.watch(call)

    def _fault(self, call: Call, wired: list[Call]) -> Return | None:
        session = self._session
        armed = session.schedule.due(call, frozenset(made.step for made in wired))
        if (text := session.aftermath.follow_up(call) if wired else session.follow_up(call)) is not None:
            return Return(text)
        if armed is None:
            return None
        fault = armed.spec.fault
        has_written = any(made.write and session.really_writes(made) for made in (call, *wired))
        if has_written and (fault.narrow or not fault.reaches):
            return None  # the write was real, and it is too late to refuse it
        action = session.apply(armed, call)
        if action is not None and not isinstance(action, Return):
            session.give_up(f'the fault "{call.fault}" needs a wire, and {call.target} is seen only by its result')
            return None
        return action
