"""Follows function tools in the model's traffic, since they pass no socket, and ties them to the calls they make."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from tripup.core.calls import Call, Seam
from tripup.core.naming import name_words
from tripup.core.neutral import Message, ModelReply, ModelRequest, Part, ToolCall, ToolResult
from tripup.core.targets import target_name
from tripup.core.values import canonical, comparable, json_or_text, leaves
from tripup.protocols.parts import Replacements, is_made_up, made_up_id
from tripup.proxy.function_results import FinishedTool, FunctionResults
from tripup.proxy.session_parts import Observation

_MOST_WAITING = 256  # a tool for the final answer never gets a result
_MOST_REMEMBERED = 4096  # results; a proxy may run for months


class _Identity(NamedTuple):
    """What names a tool call. An id alone does not, since some providers give every call one id, or none."""

    id: str
    name: str = ""  # empty for a result whose call the provider keeps
    arguments: str = ""
    repeat: int = 0  # how many such calls came before it in the conversation


def _parts(messages: Iterable[Message]) -> Iterator[Part]:
    for message in messages:
        yield from message.parts


def _identified(messages: Iterable[Message], ids: Collection[str]) -> Iterator[tuple[_Identity, ToolCall | ToolResult]]:
    """Yields the calls and results that have one of these ids, each result with the identity of its call."""
    seen: Counter[_Identity] = Counter()
    unanswered: dict[str, deque[_Identity]] = defaultdict(deque)
    for part in _parts(messages):
        if isinstance(part, ToolCall) and part.id in ids:
            first = _Identity(part.id, part.name, canonical(json_or_text(part.arguments)))
            identity = first._replace(repeat=seen[first])
            seen[first] += 1
            unanswered[part.id].append(identity)
            yield identity, part
        elif isinstance(part, ToolResult) and part.call_id in ids:
            calls = unanswered[part.call_id]
            identity = calls.popleft() if calls else _Identity(part.call_id)
            yield identity, part


def _remember(table: dict[Any, Any], key: Any, value: Any, most: int) -> None:
    """Adds an entry, and drops the oldest if there are then more than `most`."""
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]


@dataclass
class _WaitingTool:
    """A tool call of the model's whose result has not been seen yet."""

    tool_call: ToolCall
    step: int  # of the model call that asked for it
    request_key: str  # of that model call
    calls_made: list[Call] = field(default_factory=list)

    def affinity(self, call: Call) -> tuple[bool, int, int, int, int]:
        """Ranks how likely this tool is to have made the call. Parallel tools are told apart by their values."""
        given = {comparable(value) for _, value in leaves(json_or_text(self.tool_call.arguments))}
        sent = {comparable(value) for _, value in leaves([call.arguments, call.target.split("/")])}
        path_words = {word.removesuffix("s") for word in name_words(call.target.split(" ")[-1])}
        shared_words = sum(word.removesuffix("s") in path_words for word in name_words(self.tool_call.name))
        is_same_tool = call.target.startswith("tool:") and self.tool_call.name.endswith(target_name(call.target))
        return is_same_tool, len(given & sent), self.step, shared_words, -len(self.calls_made)


class FunctionTools:
    """Matches each tool call in a model's reply with its result in a later request."""

    def __init__(self, results: FunctionResults, observation: Observation) -> None:
        self.with_traffic: set[str] = set(observation.tools_with_traffic)  # their effects show at a seam
        self._results = results
        self._observation = observation
        self._waiting: dict[_Identity, _WaitingTool] = {}
        self._entered: dict[_Identity, None] = {}
        self._unattributed: list[Call] = []
        self._rewritten: dict[tuple[_Identity, str], ToolResult] = {}  # by call and true content

    def expect(self, call: Call) -> None:
        """Notes the tool calls in a reply that the agent was given."""
        if not call.reply:
            return
        if call.request and call.reply.tool_calls:
            self._wait_for_results(call, call.request, call.reply)
        # An agent may act on a stream before the proxy has seen its end.
        early = [made for made in self._unattributed if made.step > call.step]
        self._unattributed = []
        for made in early:
            self.attribute(made)

    def attribute(self, call: Call) -> None:
        """Ties a call to the function tool that is making it."""
        if not self._waiting:
            if call.is_tool:
                self._unattributed = [*self._unattributed[-_MOST_WAITING:], call]
            return
        candidates = list(self._waiting.values())
        if call.seam is Seam.MODEL:  # the tool is itself an agent
            maker = max(candidates, key=lambda tool: (tool.step, -len(tool.calls_made)))
            maker.calls_made.append(call)
            return
        maker = candidates[0]
        if len(candidates) > 1:
            maker = max(candidates, key=lambda tool: tool.affinity(call))
        maker.calls_made.append(call)
        call.tool = maker.tool_call.name
        call.call_id = maker.tool_call.id

    def arguments_of(self, call: Call) -> str:
        """Returns what the model gave the function tool that is making this call."""
        for tool in self._waiting.values():
            if any(made is call for made in tool.calls_made):
                return tool.tool_call.arguments
        return ""

    def results_in(self, request: ModelRequest) -> Replacements:
        """Enters the results that are new. Returns those to rewrite in this request."""
        if not (self._waiting or self._rewritten):
            return {}
        self._take_over_ids(request)
        ids = {identity.id for identity in self._waiting} | {identity.id for identity, _ in self._rewritten}
        found = _identified(request.messages, ids)
        results = [(identity, part) for identity, part in found if isinstance(part, ToolResult)]
        self._enter_new(results, request)

        replacements: dict[str | tuple[str, int], ToolResult] = {}
        places: Counter[str] = Counter()
        for identity, result in results:
            rewritten = self._rewritten.get((identity, result.content))
            if rewritten:
                replacements[identity.id, places[identity.id]] = rewritten
            places[identity.id] += 1
        return replacements

    def _wait_for_results(self, call: Call, request: ModelRequest, reply: ModelReply) -> None:
        tool_calls = reply.tool_calls
        ids = {tool_call.id for tool_call in tool_calls}
        for identity, tool in list(self._waiting.items()):
            is_retry = call.key != "" and tool.request_key == call.key
            if is_retry and identity.id in ids:  # the reply to a retry takes the place of the first
                del self._waiting[identity]
        known = list(_identified([*request.messages, Message("assistant", reply.parts)], ids))
        for (identity, _), tool_call in zip(known[-len(tool_calls) :], tool_calls, strict=True):
            _remember(self._waiting, identity, _WaitingTool(tool_call, call.step, call.key), _MOST_WAITING)

    def _take_over_ids(self, request: ModelRequest) -> None:
        """Adopts the client's own id for a call that came with none, and so far was known by its place."""
        unnamed = {identity.id: identity for identity in self._waiting if is_made_up(identity.id)}
        if not unnamed:
            return
        tool_calls = (part for part in _parts(request.messages) if isinstance(part, ToolCall))
        for number, sent in enumerate(tool_calls):
            identity = unnamed.get(made_up_id(number))
            if identity and identity.name == sent.name and identity.id != sent.id:
                self._waiting[identity._replace(id=sent.id)] = self._waiting.pop(identity)

    def _enter_new(self, results: list[tuple[_Identity, ToolResult]], request: ModelRequest) -> None:
        """Enters each result that a tool is waiting for."""
        if not (results and self._waiting):
            return
        files_changed = self._observation.files_changed()
        for identity, result in results:
            if identity in self._waiting:
                self._enter(identity, self._waiting.pop(identity), result, request, files_changed)

        # A framework may have mended the call, or left it out of the request.
        last_by_id = {identity.id: (identity, result) for identity, result in results}
        for identity, result in last_by_id.values():
            same_id = [other for other in self._waiting if other.id == identity.id]
            was_entered = identity.name and identity in self._entered
            if same_id and not was_entered:
                self._enter(identity, self._waiting.pop(same_id[-1]), result, request, files_changed)

    def _enter(
        self, identity: _Identity, tool: _WaitingTool, result: ToolResult, request: ModelRequest, files_changed: bool
    ) -> None:
        _remember(self._entered, identity, None, _MOST_REMEMBERED)
        name = tool.tool_call.name
        if tool.calls_made:
            self.with_traffic.add(name)
        finished = FinishedTool(
            tool.tool_call,
            result,
            inner_calls=[call for call in tool.calls_made if call.is_tool],
            is_offered=any(offered.name == name for offered in request.tools),
            has_traffic=name in self.with_traffic,
            files_changed=files_changed,
        )
        action = self._results.enter(finished)
        if action is not None:
            rewritten = replace(result, content=action.text, is_error=action.is_error)
            _remember(self._rewritten, (identity, result.content), rewritten, _MOST_REMEMBERED)
