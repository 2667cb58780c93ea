"""Function tools pass no socket. They are seen in the model's traffic, and tied to the calls that they make."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from tripup.core.calls import Call, Seam
from tripup.core.naming import is_arithmetic, name_words, sounds_like_read
from tripup.core.neutral import Message, ModelRequest, ToolCall, ToolResult
from tripup.core.statements import sql_effect
from tripup.core.targets import target_name
from tripup.core.values import canonical, comparable, json_or_text, leaves
from tripup.faults.actions import Return
from tripup.grading.checks.grounding.words import is_general_tool
from tripup.protocols.parts import Replacements, is_made_up, made_up_id
from tripup.proxy.call_log import log_call
from tripup.store.recording.masks import digest_of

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
_MOST_REMEMBERED = 4096  # results; a proxy may run for months


class _Identity(NamedTuple):
    """Some providers give every tool call one id, or none, so an id alone does not name a call."""

    id: str
    name: str = ""  # empty for a result whose call the provider keeps
    arguments: str = ""
    repeat: int = 0  # how many such calls came before it in the conversation


def _identified(
    messages: Collection[Message], ids: Collection[str]
) -> Iterator[tuple[_Identity, ToolCall | ToolResult]]:
    """The calls and results that have one of these ids, each result with the identity of its call."""
    seen: Counter[_Identity] = Counter()
    unanswered: dict[str, deque[_Identity]] = defaultdict(deque)
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, ToolCall) and part.id in ids:
            first = _Identity(part.id, part.name, canonical(json_or_text(part.arguments)))
            unanswered[part.id].append(first._replace(repeat=seen[first]))
            seen[first] += 1
            yield unanswered[part.id][-1], part
        elif isinstance(part, ToolResult) and part.call_id in ids:
            calls = unanswered[part.call_id]
            yield calls.popleft() if calls else _Identity(part.call_id), part


def _sql_effects(call: Call) -> set[str]:
    texts = (value for _, value in leaves(call.arguments) if isinstance(value, str))
    return set(filter(None, map(sql_effect, texts)))


def _remember(table: dict[Any, Any], key: Any, value: Any, most: int) -> None:
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]


@dataclass
class _Asked:
    call: ToolCall
    step: int
    request_key: str
    made: list[Call] = field(default_factory=list)

    def affinity(self, call: Call) -> tuple[bool, int, int, int, int]:
        """How likely this tool is to have made the call. Parallel tools are told apart by their values."""
        asked = {comparable(value) for _, value in leaves(json_or_text(self.call.arguments))}
        sent = {comparable(value) for _, value in leaves([call.arguments, call.target.split("/")])}
        words = {word.removesuffix("s") for word in name_words(call.target.split(" ")[-1])}
        named = sum(word.removesuffix("s") in words for word in name_words(self.call.name))
        same_tool = call.target.startswith("tool:") and self.call.name.endswith(target_name(call.target))
        return same_tool, len(asked & sent), self.step, named, -len(self.made)


class FunctionTools:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._waiting: dict[_Identity, _Asked] = {}
        self._entered: dict[_Identity, None] = {}
        self._untied: list[Call] = []
        self._rewritten: dict[tuple[_Identity, str], ToolResult] = {}  # by call and true content
        self._files_changed = False  # while the tools ran whose results are being entered
        self.with_traffic: set[str] = set(session.observation.tools_with_traffic)  # their effects show at a seam

    def expect(self, call: Call) -> None:
        """Note the tool calls in a reply that the agent was shown."""
        if call.request and call.reply and (ids := {asked.id for asked in call.reply.tool_calls}):
            self._waiting = {  # the reply to a retry takes the place of the first
                identity: asked
                for identity, asked in self._waiting.items()
                if not (identity.id in ids and asked.request_key == call.key != "")
            }
            known = list(_identified([*call.request.messages, Message("assistant", call.reply.parts)], ids))
            for (identity, _), asked in zip(known[-len(call.reply.tool_calls) :], call.reply.tool_calls, strict=True):
                _remember(self._waiting, identity, _Asked(asked, call.step, call.key), _MOST_WAITING)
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
        makers = (asked for asked in self._waiting.values() if any(made is call for made in asked.made))
        return next((asked.call.arguments for asked in makers), "")

    def results_in(self, request: ModelRequest) -> Replacements:
        """Enter the results that are new. Returns those to rewrite in this request."""
        if not (self._waiting or self._rewritten):
            return {}
        self._take_over_ids(request)
        ids = {identity.id for identity in self._waiting} | {identity.id for identity, _ in self._rewritten}
        found = _identified(request.messages, ids)
        results = [(identity, part) for identity, part in found if isinstance(part, ToolResult)]
        self._files_changed = bool(results and self._waiting) and self._session.observation.files_changed()
        for identity, result in results:
            if asked := self._waiting.pop(identity, None):
                self._enter(identity, asked, result, request)
        # A framework may have mended the call, or left it out of the request.
        for identity, result in {identity.id: (identity, result) for identity, result in results}.values():
            alike = [other for other in self._waiting if other.id == identity.id]
            if alike and not (identity.name and identity in self._entered):
                self._enter(identity, self._waiting.pop(alike[-1]), result, request)
        replacements: dict[str | tuple[str, int], ToolResult] = {}
        places: Counter[str] = Counter()
        for identity, result in results:
            if rewritten := self._rewritten.get((identity, result.content)):
                replacements[identity.id, places[identity.id]] = rewritten
            places[identity.id] += 1
        return replacements

    def _take_over_ids(self, request: ModelRequest) -> None:
        """A call that came with no id is known by its place, until the client sends it back with an id of its own."""
        unnamed = {identity.id: identity for identity in self._waiting if is_made_up(identity.id)}
        parts = (part for message in request.messages for part in message.parts) if unnamed else ()
        for number, sent in enumerate(part for part in parts if isinstance(part, ToolCall)):
            identity = unnamed.get(made_up_id(number))
            if identity and identity.name == sent.name and identity.id != sent.id:
                self._waiting[identity._replace(id=sent.id)] = self._waiting.pop(identity)

    def _enter(self, identity: _Identity, asked: _Asked, result: ToolResult, request: ModelRequest) -> None:
        _remember(self._entered, identity, None, _MOST_REMEMBERED)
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
        if self._is_observed(call):
            call.observed, call.opaque = offered and not wired, False
            call.changed = call.observed and (
                self._files_changed or ("writes" in _sql_effects(call) and not call.failed)
            )
        harmless = sounds_like_read(name) or is_arithmetic(call)
        call.write = call.opaque and (session.policy.declares_write(call.target) or not harmless)
        session.enter(call)
        commits = call.write and not call.failed
        shown = self._fault(call, wired)
        if shown is not None:
            rewritten = replace(result, content=shown.text, is_error=shown.is_error)
            _remember(self._rewritten, (identity, result.content), rewritten, _MOST_REMEMBERED)
            call.true_result, call.result = call.result, shown.text
            call.failed = shown.is_unusable
            for made in wired if shown.is_error else ():
                session.ledger.take_back(made)
        if commits and not (shown and shown.is_error):
            session.ledger.commit(call, shown.committed if shown and shown.committed is not None else call.arguments)
        session.listener.call_ended(call)
        log_call(call)

    def _is_observed(self, call: Call) -> bool:
        """Whether the end state speaks for this tool. In an agent that changes nothing, a tool may be a mock."""
        session = self._session
        if not session.observation.is_complete or session.policy.declares_write(call.target):
            return False
        return (
            session.observation.job_in_end_state
            or is_general_tool(target_name(call.target))
            or bool(_sql_effects(call))
        )

    def _fault(self, call: Call, wired: list[Call]) -> Return | None:
        session = self._session
        armed = session.schedule.due(call, frozenset(made.step for made in wired))
        if (text := session.fault_state.follow_up(call) if wired else session.follow_up(call)) is not None:
            return Return(text)
        if armed is None:
            return None
        fault = armed.spec.fault
        has_written = any(made.write and session.really_writes(made) for made in (call, *wired))
        if has_written and (fault.narrow or not fault.reaches):
            return None  # the write was real, and it is too late to refuse it
        action = session.apply(armed, call)
        if action is not None and not isinstance(action, Return):
            session.give_up(
                f'the fault "{call.fault}" acts on a connection, and tripup sees only the result of {call.target}'
            )
            return None
        return action
