"""Finds hand-offs in model traffic: what one agent said or was told turns up in another's request."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from tripup.core.calls import Call, History, Seam
from tripup.core.neutral import Message, ModelReply, ModelRequest, Text, ToolCall, ToolResult
from tripup.core.targets import plain
from tripup.core.values import json_or_text, leaves
from tripup.store.recording.masks import digest_of

_TRANSFER = re.compile(r"(transfer|hand_?off|delegate)(_\w+)?_to_\w+|hand_?off", re.IGNORECASE)
_SHORTEST = 12  # a shorter text turns up in any request by chance
_MOST_KEPT = 200


class HandoffKind(StrEnum):
    TOOL = "tool call"
    CONVERSATION = "shared conversation"
    MESSAGE = "message"  # the program put one agent's words into another's prompt
    A2A = "A2A"


@dataclass
class Handoff:
    sender: str
    receiver: str
    way: HandoffKind
    texts: list[str] = field(default_factory=list)
    result_ids: dict[int, str] = field(default_factory=dict)  # by place in `texts`: the tool call that it answers

    def as_call(self) -> Call:
        target = f"handoff:{self.sender}/{self.receiver}"
        return Call(
            0,
            Seam.HANDOFF,
            target,
            ("handoff", f"handoff:{self.receiver}"),
            key=digest_of(target),
            agent=self.sender,
            arguments={"from": self.sender, "to": self.receiver, "by": self.way.value},
            result="\n".join(self.texts),
        )


def handoffs_in(history: History) -> list[Call]:
    return [call for call in history.calls if call.seam is Seam.HANDOFF]


def owner(call: Call) -> str:
    """A hand-off is part of its receiver's work."""
    return str(call.arguments["to"]) if call.seam is Seam.HANDOFF else call.agent


def routes_in(history: History) -> list[str]:
    return list(dict.fromkeys(plain(call.target) for call in handoffs_in(history)))


def agents_in(history: History) -> list[str]:
    """In the order in which they appear; none for an agent that works alone."""
    names = (name for call in history.calls for name in (call.agent, owner(call)))
    return list(dict.fromkeys(filter(None, names)))


@dataclass
class _Piece:
    """Something that one agent has, and may pass on."""

    text: str
    holders: list[str]  # its author, then each agent that has received it
    call: ToolCall | None = None  # whose arguments it is in


_Key = tuple[str, str]  # a tool call's id and name; some providers number the calls of each conversation afresh


def _results(request: ModelRequest) -> Iterator[tuple[_Key, ToolResult]]:
    names: dict[str, str] = {}
    for part in (part for message in request.messages for part in message.parts):
        if isinstance(part, ToolCall):
            names[part.id] = part.name
        elif isinstance(part, ToolResult):
            yield (part.call_id, names.get(part.call_id, part.name)), part


def _tokens(text: str) -> set[str]:
    return set(re.findall(r"\w+(?:\.\d+)?", text[:20_000].lower()))


def _is_retold(source: str, text: str) -> bool:
    """As when a program reads an agent's JSON, and words it afresh for the next."""
    data = json_or_text(source)
    values = _tokens(source if isinstance(data, str) else " ".join(str(value) for _, value in leaves(data)))
    return len(values) > 1 and len(values & _tokens(text)) >= 0.6 * len(values)


class Tracker:
    """Is told of each reply, and asked about each request."""

    def __init__(self) -> None:
        self._pieces: list[_Piece] = []
        self._askers: dict[_Key, str] = {}
        self._result_holders: dict[_Key, list[str]] = {}
        self._open: set[_Key] = set()  # tool calls that have had no result
        self._transfer: tuple[str, ToolCall] | None = None
        self._spoke: dict[str, int] = {}
        self._replies = 0
        self._last_output: tuple[str, str] = ("", "")
        self._seen: set[Message] = set()

    def asker(self, call: Call) -> str:
        return self._askers.get((call.call_id, call.tool or plain(call.target)), "")

    @property
    def transferring_to(self) -> str:
        """The framework's own name for the agent that is to take over, or the tool that holds that name."""
        if self._transfer is None:
            return ""
        data = json_or_text(self._transfer[1].arguments)
        named = (str(value) for path, value in leaves(data) if re.fullmatch(r"agent(_name)?|coworker|to", path))
        return next(named, self._transfer[1].name)

    def calling_tool(self, request: ModelRequest) -> str:
        """The tool that is still running, and whose argument this request asks about."""
        said = "\n".join(message.text for message in request.messages if message.role == "user")
        calls = (piece.call for piece in reversed(self._pieces) if piece.call and piece.text in said)
        return next((call.name for call in calls if (call.id, call.name) in self._open), "")

    def replied(self, agent: str, reply: ModelReply) -> None:
        self._replies += 1
        self._spoke[agent] = self._replies
        text = reply.text.strip()
        self._last_output = agent, text
        pieces = [_Piece(text, [agent])]
        for call in reply.tool_calls:
            self._askers[call.id, call.name] = agent
            self._open.add((call.id, call.name))
            self._result_holders.setdefault((call.id, call.name), []).append(agent)
            if _TRANSFER.fullmatch(call.name):
                self._transfer = agent, call
            values = [value for _, value in leaves(json_or_text(call.arguments)) if isinstance(value, str)]
            pieces += [_Piece(value.strip(), [agent], call) for value in values]
        self._pieces = [*self._pieces, *(piece for piece in pieces if len(piece.text) >= _SHORTEST)][-_MOST_KEPT:]

    def received(self, agent: str, request: ModelRequest) -> list[Handoff]:
        """What is new to this agent in its request, and came from another: one hand-off for each sender."""
        results = list(_results(request))
        self._open -= {key for key, _ in results}
        found: dict[str, Handoff] = {}
        transfer, self._transfer = self._transfer, None
        if not self._spoke.keys() - {agent}:
            self._seen.update(request.messages[-_MOST_KEPT:] if not self._spoke else request.messages[-2:])
            return []

        def add(holders: list[str], way: HandoffKind, text: str, result_id: str = "") -> None:
            sender = max(holders, key=lambda name: self._spoke.get(name, 0))
            handoff = found.setdefault(sender, Handoff(sender, agent, way))
            holders.append(agent)
            if text not in handoff.texts:
                handoff.result_ids |= {len(handoff.texts): result_id} if result_id else {}
                handoff.texts.append(text)

        if transfer and transfer[0] != agent:
            found[transfer[0]] = Handoff(transfer[0], agent, HandoffKind.TOOL)
        for key, result in results:
            holders = self._result_holders.get(key, [agent])
            if agent not in holders and not _TRANSFER.fullmatch(key[1]):
                add(holders, HandoffKind.CONVERSATION, result.content, result.call_id)
        for piece in self._pieces:
            if agent not in piece.holders and (place := self._place_of(piece, request)):
                add(piece.holders, *place)
        speaker, output = self._last_output
        if not found and speaker != agent:
            for message in request.messages:
                if message.role == "user" and message not in self._seen and _is_retold(output, message.text):
                    add([speaker], HandoffKind.MESSAGE, message.text)
        self._seen.update(request.messages)
        return list(found.values())

    def _place_of(self, piece: _Piece, request: ModelRequest) -> tuple[HandoffKind, str] | None:
        """The way by which the piece has reached this request, and its spelling there."""
        transfers = piece.call is not None and _TRANSFER.fullmatch(piece.call.name) is not None
        if piece.call and (piece.call.id, piece.call.name) not in self._open and not transfers:
            return None  # the argument of an ordinary tool, which may well repeat the task
        spellings = {piece.text, json.dumps(piece.text)[1:-1], json.dumps(piece.text, ensure_ascii=False)[1:-1]}
        for message in reversed(request.messages):
            for part in message.parts:
                if isinstance(part, Text):
                    text, way = (
                        part.text,
                        HandoffKind.CONVERSATION if message.role == "assistant" else HandoffKind.MESSAGE,
                    )
                elif isinstance(part, ToolResult):
                    text, way = part.content, HandoffKind.TOOL
                elif isinstance(part, ToolCall) and transfers:
                    text, way = part.arguments, HandoffKind.TOOL
                else:
                    continue
                if spelt := next((spelling for spelling in sorted(spellings, key=len) if spelling in text), None):
                    return HandoffKind.TOOL if piece.call else way, spelt
        return None
