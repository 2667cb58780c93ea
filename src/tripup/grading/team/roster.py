"""Tells the agents of a run apart: by a header, by their process, or by their system prompt."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from tripup.core.naming import name_words
from tripup.core.neutral import ModelReply, ModelRequest
from tripup.protocols.loose import as_dicts, as_list, as_str

HEADERS = ("x-tripup-agent", "x-agent-name")
_MOST_AGENTS = 64
_LOOK_BACK = 8  # messages
_READ = 4000  # characters of a prompt
_ALIKE = 0.75  # the share of the shorter prompt's words that the longer must have
_INTRODUCTION = re.compile(
    r"""\b(?:name is|named)[ :]+["'`*]*(?P<name>[\w-]+)|\b(?:you are|you're|act as|role:)\s+(?P<role>[\w' -]{2,60})""",
    re.IGNORECASE,
)
_PERSONA = re.compile(r"\b(you are|you're|your (name|role|job) is|act as|role:)|^\W*you\b", re.IGNORECASE)
_ROLE_ENDS = re.compile(r"\s(?:who|that|which|for|of|in|at|on|with|and|to|part|responsible|designed|tasked)\b.*", re.I)
_FILLER = {"a", "an", "the", "our", "agent", "assistant", "ai", "helpful", "expert", "specialist", "bot", "tool"}
_CALLING = {"transfer", "handoff", "hand", "off", "delegate", "to", "back", "ask", "call", "consult", "run", "invoke"}


@dataclass(frozen=True)
class Clues:
    """What one model request says of who sent it."""

    prompt: str
    tools: frozenset[str]
    header: str = ""
    process: str = ""  # the script; empty for the command's own process

    @classmethod
    def of(cls, request: ModelRequest, header: str = "", process: str = "") -> "Clues":
        prompt = next((message.text for message in request.messages if message.role == "system"), "")
        return cls(prompt, frozenset(tool.name for tool in request.tools), header, process)

    @property
    def is_chore(self) -> bool:
        """A bare instruction with no tools, such as "Summarise this": a step of some agent's work, and no agent."""
        return not (self.tools or self.header or _PERSONA.search(self.prompt[:_READ]))


def slug(words: Iterable[str]) -> str:
    return "-".join(word for word in words if word not in _FILLER)[:40]


def name_in(text: str) -> str:
    return slug(re.findall(r"[^\W_]+", text.lower()))


def name_in_tool(tool: str) -> str:
    """`transfer_to_billing_agent` and `ask_billing` both call on billing."""
    return slug(word for word in name_words(tool) if word not in _CALLING)


@lru_cache(maxsize=256)
def _introduced_as(prompt: str) -> str:
    found = sorted(_INTRODUCTION.finditer(prompt[:_READ]), key=lambda match: not match["name"])
    names = (name_in(match["name"] or _ROLE_ENDS.sub("", f" {match['role']}")) for match in found)
    return next((name for name in names if name and name.count("-") < 3), "")


@lru_cache(maxsize=256)
def _words(prompt: str) -> frozenset[str]:
    return frozenset(word for word in re.findall(r"\w+", prompt[:_READ].lower()) if word.isalpha())


def _without_digits(prompt: str) -> bytes:
    return prompt.encode(errors="replace").translate(None, b"0123456789")


def _is_same(known: Clues, new: Clues) -> bool:
    """A prompt may hold the time or the state so far, and an agent may be offered other tools as it goes."""
    if known.header or new.header or known.process != new.process:
        return (known.header, known.header or known.process) == (new.header, new.header or new.process)
    if not known.prompt or not new.prompt:
        return not (known.tools and new.tools and known.tools.isdisjoint(new.tools))
    if _without_digits(known.prompt) == _without_digits(new.prompt):
        return True
    ours, theirs = _words(known.prompt), _words(new.prompt)
    if ours == theirs:
        return True
    roles = _introduced_as(known.prompt), _introduced_as(new.prompt)
    shared = len(ours & theirs) / max(1, min(len(ours), len(theirs)))
    nested = known.tools <= new.tools or new.tools <= known.tools
    if any(roles):
        return roles[0] == roles[1] and (nested or shared >= _ALIKE)
    if known.tools != new.tools:
        return nested and shared == 1
    return shared >= (_ALIKE / 2 if new.tools else _ALIKE)


@dataclass
class Roster:
    declared: Mapping[str, str] = field(default_factory=dict)  # a name, and text that only its prompt has
    members: dict[str, Clues] = field(default_factory=dict)
    is_team: bool = False  # there is a second agent, here or over A2A
    signed: dict[bytes, str] = field(default_factory=dict)  # by prompt; it comes too late for the run that shows it
    _authors: dict[str, ModelRequest] = field(default_factory=dict)  # what each of the latest replies answered

    def copy(self) -> "Roster":
        return replace(self, members=dict(self.members), signed=dict(self.signed), _authors={})

    def replied(self, request: ModelRequest, reply: ModelReply) -> None:
        if len(self._authors) >= _MOST_AGENTS:
            del self._authors[next(iter(self._authors))]
        self._authors[calls[0].id if (calls := reply.tool_calls) else reply.text] = request

    def read_signature(self, body: Mapping[str, Any]) -> None:
        """Frameworks such as LangGraph put an agent's name on its reply when they send that back in a request."""
        for message in as_dicts(as_list(body.get("messages"))[-_LOOK_BACK:]):
            if "name" in message and message.get("role") == "assistant" and (name := name_in(as_str(message["name"]))):
                calls = as_dicts(message.get("tool_calls"))
                answered = self._authors.get(as_str(calls[0].get("id") if calls else message.get("content")))
                if answered and (prompt := Clues.of(answered).prompt):
                    self.signed.setdefault(_without_digits(prompt), name)

    def identify(self, clues: Clues, last: str = "", transfer: str = "", called_as: Callable[[], str] = str) -> str:
        """`last` made the call before this one. `transfer` and `called_as` give names from the tool that led here."""
        declared = next((name for name, text in self.declared.items() if text in clues.prompt), "")
        if declared and not clues.header:
            self.members.setdefault(declared, clues)
            return declared
        fitting = [name for name, known in self.members.items() if _is_same(known, clues)]
        if fitting:
            exact = [name for name in fitting if self.members[name] == clues]
            return exact[0] if exact else last if last in fitting else fitting[0]
        signed, called = self.signed.get(_without_digits(clues.prompt), ""), called_as()
        before = last if last in self.members else next(iter(self.members), "")
        if len(self.members) >= _MOST_AGENTS:
            return before
        if before and self.members[before].process == clues.process and not (signed or transfer or called):
            if clues.is_chore:
                return before
            if self._has_only_done_chores(before) and not clues.header:
                self.members[before] = clues
                return before
        names = (name_in(clues.header), signed, transfer, _introduced_as(clues.prompt), name_in(clues.process), called)
        name = next((name for name in names if name and name not in self.members), f"agent-{len(self.members) + 1}")
        self.members[name] = clues
        return name

    def _has_only_done_chores(self, name: str) -> bool:
        is_named = name in self.declared or name in self.signed.values()
        return len(self.members) == 1 and self.members[name].is_chore and not is_named
