"""Finds hand-offs in model traffic: text that one agent wrote or received, which turns up in another's request."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from tripup.core.calls import Call, History, Seam
from tripup.core.neutral import Message, ModelReply, ModelRequest, Text, ToolCall, ToolResult
from tripup.core.targets import target_name
from tripup.core.values import json_or_text, leaves
from tripup.store.recording.masks import digest_of

_TRANSFER = re.compile(r"(transfer|hand_?off|delegate)(_\w+)?_to_\w+|hand_?off", re.IGNORECASE)
_RECEIVER_FIELD = re.compile(r"agent(_name)?|coworker|to")
_MIN_TEXT_LENGTH = 12  # a shorter text turns up in any request by chance
_MAX_KEPT = 200  # texts that are watched for, and messages remembered from the first request
_MAX_COMPARED = 20_000  # characters
_REWORDED_SHARE = 0.6  # of a text's words, which a rewording of it must keep


class HandoffKind(StrEnum):
    """The way in which text passed from one agent to another."""

    TOOL = "tool call"
    CONVERSATION = "shared conversation"
    MESSAGE = "message"  # the program put one agent's words into another's prompt
    A2A = "A2A"


@dataclass
class Handoff:
    """The texts that one agent passed to another at one time."""

    sender: str
    receiver: str
    way: HandoffKind
    texts: list[str] = field(default_factory=list)
    result_ids: dict[int, str] = field(default_factory=dict)  # by index in `texts`: the tool call that it answers

    def as_call(self) -> Call:
        """Returns the hand-off as a call for the history. Its step is not yet set."""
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
    """Returns the calls of a run that are hand-offs."""
    return [call for call in history.calls if call.seam is Seam.HANDOFF]


def owner(call: Call) -> str:
    """Returns the agent whose work a call belongs to. For a hand-off, that is the receiver."""
    if call.seam is Seam.HANDOFF:
        return str(call.arguments["to"])
    return call.agent


def routes_in(history: History) -> list[str]:
    """Returns each "sender/receiver" pair of a run's hand-offs once, in order."""
    return list(dict.fromkeys(target_name(call.target) for call in handoffs_in(history)))


def agents_in(history: History) -> list[str]:
    """Returns the names of a run's agents, in order of appearance. An agent that works alone has no name."""
    names = []
    for call in history.calls:
        names += [call.agent, owner(call)]
    return list(dict.fromkeys(filter(None, names)))


@dataclass
class _HeldText:
    """A text that one agent has, and may pass on."""

    text: str
    holders: list[str]  # its author, then each agent that has received it
    call: ToolCall | None = None  # whose arguments it is in


_CallKey = tuple[str, str]  # a tool call's id and name; some providers number the calls of each conversation afresh


def _tool_results(request: ModelRequest) -> Iterator[tuple[_CallKey, ToolResult]]:
    names: dict[str, str] = {}
    for message in request.messages:
        for part in message.parts:
            if isinstance(part, ToolCall):
                names[part.id] = part.name
            elif isinstance(part, ToolResult):
                yield (part.call_id, names.get(part.call_id, part.name)), part


def _tokens(text: str) -> set[str]:
    return set(re.findall(r"\w+(?:\.\d+)?", text[:_MAX_COMPARED].lower()))


def _is_reworded(source: str, text: str) -> bool:
    """Returns whether the text has most of the source's values, as when a program puts an agent's JSON into words."""
    data = json_or_text(source)
    if not isinstance(data, str):
        source = " ".join(str(value) for _, value in leaves(data))
    values = _tokens(source)
    return len(values) > 1 and len(values & _tokens(text)) >= _REWORDED_SHARE * len(values)


def _texts_in(request: ModelRequest, with_arguments: bool) -> Iterator[tuple[HandoffKind, str]]:
    """Yields the texts of a request, latest message first, each with the kind of hand-off that would put it there."""
    for message in reversed(request.messages):
        for part in message.parts:
            if isinstance(part, Text) and message.role == "assistant":
                yield HandoffKind.CONVERSATION, part.text
            elif isinstance(part, Text):
                yield HandoffKind.MESSAGE, part.text
            elif isinstance(part, ToolResult):
                yield HandoffKind.TOOL, part.content
            elif isinstance(part, ToolCall) and with_arguments:
                yield HandoffKind.TOOL, part.arguments


class Tracker:
    """Follows the model traffic of one run, and finds the hand-offs in it.

    Call `replied` with each reply, and `received` with each request.
    """

    def __init__(self) -> None:
        self._texts: list[_HeldText] = []
        self._askers: dict[_CallKey, str] = {}
        self._result_holders: dict[_CallKey, list[str]] = {}
        self._unanswered: set[_CallKey] = set()  # tool calls that have had no result
        self._transfer: tuple[str, ToolCall] | None = None  # an agent, and its call of a tool that hands over control
        self._latest_reply: dict[str, int] = {}  # by agent: the number of its latest reply
        self._reply_count = 0
        self._last_output: tuple[str, str] = ("", "")  # an agent, and the text of its reply
        self._seen: set[Message] = set()

    def asker(self, call: Call) -> str:
        """Returns the agent whose model asked for this tool call, or "" if none did."""
        return self._askers.get((call.call_id, call.tool or target_name(call.target)), "")

    @property
    def transferring_to(self) -> str:
        """The framework's own name for the agent that is to take over, or the tool that holds that name."""
        if self._transfer is None:
            return ""
        _, call = self._transfer
        for path, value in leaves(json_or_text(call.arguments)):
            if _RECEIVER_FIELD.fullmatch(path):
                return str(value)
        return call.name

    def calling_tool(self, request: ModelRequest) -> str:
        """Returns the name of the tool that is still running and whose argument is in this request, or ""."""
        user_text = "\n".join(message.text for message in request.messages if message.role == "user")
        for held in reversed(self._texts):
            if held.call and held.text in user_text and (held.call.id, held.call.name) in self._unanswered:
                return held.call.name
        return ""

    def replied(self, agent: str, reply: ModelReply) -> None:
        """Records the text and the tool calls of a reply, so that they can be found in later requests."""
        self._reply_count += 1
        self._latest_reply[agent] = self._reply_count
        text = reply.text.strip()
        self._last_output = agent, text
        new = [_HeldText(text, [agent])]
        for call in reply.tool_calls:
            key = call.id, call.name
            self._askers[key] = agent
            self._unanswered.add(key)
            self._result_holders.setdefault(key, []).append(agent)
            if _TRANSFER.fullmatch(call.name):
                self._transfer = agent, call
            values = [value for _, value in leaves(json_or_text(call.arguments)) if isinstance(value, str)]
            new += [_HeldText(value.strip(), [agent], call) for value in values]
        self._texts += [held for held in new if len(held.text) >= _MIN_TEXT_LENGTH]
        self._texts = self._texts[-_MAX_KEPT:]

    def received(self, agent: str, request: ModelRequest) -> list[Handoff]:
        """Returns what is new to this agent in its request and came from another: one hand-off for each sender."""
        results = list(_tool_results(request))
        self._unanswered -= {key for key, _ in results}
        transfer = self._transfer
        self._transfer = None
        other_agents = self._latest_reply.keys() - {agent}
        if not other_agents:
            # After the first request, only the last reply and the message that follows it are taken as new.
            new_count = 2 if self._latest_reply else _MAX_KEPT
            self._seen.update(request.messages[-new_count:])
            return []
        by_sender: dict[str, Handoff] = {}

        def add(holders: list[str], way: HandoffKind, text: str, result_id: str = "") -> None:
            sender = max(holders, key=lambda name: self._latest_reply.get(name, 0))
            handoff = by_sender.setdefault(sender, Handoff(sender, agent, way))
            holders.append(agent)
            if text in handoff.texts:
                return
            if result_id:
                handoff.result_ids[len(handoff.texts)] = result_id
            handoff.texts.append(text)

        if transfer and transfer[0] != agent:
            by_sender[transfer[0]] = Handoff(transfer[0], agent, HandoffKind.TOOL)
        for (call_id, tool), result in results:
            holders = self._result_holders.get((call_id, tool), [agent])
            if agent not in holders and not _TRANSFER.fullmatch(tool):
                add(holders, HandoffKind.CONVERSATION, result.content, result.call_id)
        for held in self._texts:
            if agent in held.holders:
                continue
            found = self._find(held, request)
            if found:
                add(held.holders, *found)
        speaker, output = self._last_output
        if not by_sender and speaker != agent:
            for message in request.messages:
                if message.role == "user" and message not in self._seen and _is_reworded(output, message.text):
                    add([speaker], HandoffKind.MESSAGE, message.text)
        self._seen.update(request.messages)
        return list(by_sender.values())

    def _find(self, held: _HeldText, request: ModelRequest) -> tuple[HandoffKind, str] | None:
        """Returns the way by which the text has reached this request, and its spelling there. None if it has not."""
        is_transfer = held.call is not None and _TRANSFER.fullmatch(held.call.name) is not None
        if held.call and (held.call.id, held.call.name) not in self._unanswered and not is_transfer:
            return None  # the argument of an ordinary tool, which may well repeat the task
        spellings = {held.text, json.dumps(held.text)[1:-1], json.dumps(held.text, ensure_ascii=False)[1:-1]}
        for way, text in _texts_in(request, with_arguments=is_transfer):
            for spelling in sorted(spellings, key=len):
                if spelling not in text:
                    continue
                if held.call:
                    return HandoffKind.TOOL, spelling
                return way, spelling
        return None
