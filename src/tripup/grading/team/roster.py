"""Tells the agents of a run apart: by a header, by their process, or by their system prompt."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from tripup.core.naming import name_words
from tripup.core.neutral import ModelReply, ModelRequest
from tripup.protocols.loose_json import as_dicts, as_list, as_str

HEADERS = ("x-tripup-agent", "x-agent-name")
_MAX_AGENTS = 64
_MAX_NAME_LENGTH = 40
_MAX_NAME_WORDS = 3  # in a name taken from a prompt
_MESSAGES_READ = 8  # from the end of a request, in search of an agent's name
_PROMPT_CHARACTERS_READ = 4000
_MIN_SHARED_WORDS = 0.75  # the share of the shorter prompt's words that the longer must have
_INTRODUCTION = re.compile(
    r"""\b(?:name is|named)[ :]+["'`*]*(?P<name>[\w-]+)|\b(?:you are|you're|act as|role:)\s+(?P<role>[\w' -]{2,60})""",
    re.IGNORECASE,
)
_PERSONA = re.compile(r"\b(you are|you're|your (name|role|job) is|act as|role:)|^\W*you\b", re.IGNORECASE)
_ROLE_ENDS = re.compile(r"\s(?:who|that|which|for|of|in|at|on|with|and|to|part|responsible|designed|tasked)\b.*", re.I)
_FILLER = {"a", "an", "the", "our", "agent", "assistant", "ai", "helpful", "expert", "specialist", "bot", "tool"}
_CALLING = {"transfer", "handoff", "hand", "off", "delegate", "to", "back", "ask", "call", "consult", "run", "invoke"}


@dataclass(frozen=True)
class AgentClues:
    """The parts of a model request that show which agent sent it."""

    prompt: str  # the system prompt
    tools: frozenset[str]
    header: str = ""  # the value of one of HEADERS
    process: str = ""  # the script; empty for the command's own process

    @classmethod
    def of(cls, request: ModelRequest, header: str = "", process: str = "") -> "AgentClues":
        """Reads the system prompt and the names of the tools from a request."""
        prompt = next((message.text for message in request.messages if message.role == "system"), "")
        return cls(prompt, frozenset(tool.name for tool in request.tools), header, process)

    @property
    def is_bare_instruction(self) -> bool:
        """Whether it has no tools and no persona, like "Summarise this". That is a step of an agent, not an agent."""
        return not (self.tools or self.header or _PERSONA.search(self.prompt[:_PROMPT_CHARACTERS_READ]))


def _slug(words: Iterable[str]) -> str:
    return "-".join(word for word in words if word not in _FILLER)[:_MAX_NAME_LENGTH]


def agent_name_from(text: str) -> str:
    """Returns the text as an agent's name: "The Billing Agent" gives "billing"."""
    return _slug(re.findall(r"[^\W_]+", text.lower()))


def agent_called_by(tool: str) -> str:
    """Returns the agent that a tool calls on: `transfer_to_billing_agent` and `ask_billing` both give "billing"."""
    return _slug(word for word in name_words(tool) if word not in _CALLING)


@lru_cache(maxsize=256)
def _introduced_as(prompt: str) -> str:
    """Returns the name that a prompt gives its agent, or else the role, or else ""."""
    matches = _INTRODUCTION.finditer(prompt[:_PROMPT_CHARACTERS_READ])
    for match in sorted(matches, key=lambda match: not match["name"]):
        name = agent_name_from(match["name"] or _ROLE_ENDS.sub("", f" {match['role']}"))
        if name and len(name.split("-")) <= _MAX_NAME_WORDS:
            return name
    return ""


@lru_cache(maxsize=256)
def _words(prompt: str) -> frozenset[str]:
    return frozenset(word for word in re.findall(r"\w+", prompt[:_PROMPT_CHARACTERS_READ].lower()) if word.isalpha())


def _without_digits(prompt: str) -> bytes:
    return prompt.encode(errors="replace").translate(None, b"0123456789")


def _is_same_agent(known: AgentClues, new: AgentClues) -> bool:
    """Returns whether two requests came from one agent.

    They need not be equal: a prompt may hold the time or the state so far, and an agent's tools may change.
    """
    if known.header or new.header:
        return known.header == new.header
    if known.process != new.process:
        return False
    if not known.prompt or not new.prompt:
        return not (known.tools and new.tools and known.tools.isdisjoint(new.tools))
    if _without_digits(known.prompt) == _without_digits(new.prompt):
        return True
    known_words = _words(known.prompt)
    new_words = _words(new.prompt)
    if known_words == new_words:
        return True
    known_role = _introduced_as(known.prompt)
    new_role = _introduced_as(new.prompt)
    shared = len(known_words & new_words) / max(1, min(len(known_words), len(new_words)))
    tools_are_nested = known.tools <= new.tools or new.tools <= known.tools
    if known_role or new_role:
        return known_role == new_role and (tools_are_nested or shared >= _MIN_SHARED_WORDS)
    if known.tools != new.tools:
        return tools_are_nested and shared == 1
    if new.tools:  # the same tools are evidence too, so fewer shared words will do
        return shared >= _MIN_SHARED_WORDS / 2
    return shared >= _MIN_SHARED_WORDS


@dataclass
class Roster:
    """The agents seen in a run, by name."""

    declared: Mapping[str, str] = field(default_factory=dict)  # from [team]: a name, and text that only its prompt has
    members: dict[str, AgentClues] = field(default_factory=dict)
    is_team: bool = False  # there is a second agent, here or over A2A
    # By prompt: the name that the framework puts on that agent's replies. It is learnt too late for the same run.
    signed: dict[bytes, str] = field(default_factory=dict)
    # The request that each of the latest replies answered, by the id of the reply's first tool call or by its text.
    _requests: dict[str, ModelRequest] = field(default_factory=dict)

    def copy(self) -> "Roster":
        """Returns a roster of the same agents, for another run to add to."""
        return replace(self, members=dict(self.members), signed=dict(self.signed), _requests={})

    def replied(self, request: ModelRequest, reply: ModelReply) -> None:
        """Remembers which request a reply answered, for `learn_names`."""
        if len(self._requests) >= _MAX_AGENTS:
            oldest = next(iter(self._requests))
            del self._requests[oldest]
        key = reply.tool_calls[0].id if reply.tool_calls else reply.text
        self._requests[key] = request

    def learn_names(self, body: Mapping[str, Any]) -> None:
        """Learns agents' names from a request, where frameworks such as LangGraph put them on earlier replies."""
        for message in as_dicts(as_list(body.get("messages"))[-_MESSAGES_READ:]):
            if "name" not in message or message.get("role") != "assistant":
                continue
            name = agent_name_from(as_str(message["name"]))
            if not name:
                continue
            calls = as_dicts(message.get("tool_calls"))
            key = calls[0].get("id") if calls else message.get("content")
            request = self._requests.get(as_str(key))
            if request is None:
                continue
            prompt = AgentClues.of(request).prompt
            if prompt:
                self.signed.setdefault(_without_digits(prompt), name)

    def identify(
        self, clues: AgentClues, last: str = "", transfer: str = "", called_as: Callable[[], str] = str
    ) -> str:
        """Returns the name of the agent that sent a request, and adds the agent if it is new.

        `last` made the call before this one. `transfer` and `called_as` give names from the tool that led here.
        """
        declared = next((name for name, text in self.declared.items() if text in clues.prompt), "")
        if declared and not clues.header:
            self.members.setdefault(declared, clues)
            return declared
        member = self._matching_member(clues, last)
        if member is not None:
            return member
        signed = self.signed.get(_without_digits(clues.prompt), "")
        called = called_as()
        previous = last if last in self.members else next(iter(self.members), "")
        if len(self.members) >= _MAX_AGENTS:
            return previous
        if previous and self.members[previous].process == clues.process and not (signed or transfer or called):
            if clues.is_bare_instruction:
                return previous
            if self._is_placeholder(previous) and not clues.header:
                self.members[previous] = clues
                return previous
        names = (
            agent_name_from(clues.header),
            signed,
            transfer,
            _introduced_as(clues.prompt),
            agent_name_from(clues.process),
            called,
        )
        name = next((name for name in names if name and name not in self.members), f"agent-{len(self.members) + 1}")
        self.members[name] = clues
        return name

    def _matching_member(self, clues: AgentClues, last: str) -> str | None:
        """Returns the known agent that fits the clues. An exact match is preferred, and then the last to call."""
        fitting = [name for name, known in self.members.items() if _is_same_agent(known, clues)]
        for name in fitting:
            if self.members[name] == clues:
                return name
        if last in fitting:
            return last
        return next(iter(fitting), None)

    def _is_placeholder(self, name: str) -> bool:
        """Returns whether this is the only member, has no given name, and is known only by a bare instruction."""
        is_named = name in self.declared or name in self.signed.values()
        return len(self.members) == 1 and self.members[name].is_bare_instruction and not is_named
