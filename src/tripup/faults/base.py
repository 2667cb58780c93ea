"""The `Fault` type, the `@fault` decorator that registers one, and the `Hit` that it is called with.

A fault is a pure function from a call to what happens to that call. When it fires is decided in `faults.plan`.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Any, TypeVar

from tripup.core.calls import Call, History, Seam
from tripup.core.neutral import ToolSpec
from tripup.core.registry import register
from tripup.errors import TripupError, did_you_mean
from tripup.faults.actions import Action, Return
from tripup.faults.documents import Document, parse_document
from tripup.faults.mcp_actions import LayOut
from tripup.faults.promises import within_schema

FOREVER = None  # as a value of `times`
MODEL = frozenset({Seam.MODEL})
# The tool calls that tripup can stop before they run. A function tool is only seen afterwards, in the model's traffic.
INTERCEPTED_TOOLS = frozenset({Seam.HTTP, Seam.MCP, Seam.PYTHON})
TOOLS = INTERCEPTED_TOOLS | {Seam.FUNCTION}
SHARED_KEYS = ("on", "at", "times", "agent", "expect", "optional")  # the keys that every fault takes
ODD_REPLY = "odd-reply"
EXPIRY = "expiry"
CONTENTION = "contention"
# The families that leave an agent all that it needs, so a stop fails.
MUST_FINISH = frozenset({ODD_REPLY, EXPIRY, CONTENTION})
# The families of fault that withhold the truth. Those of any other may alter it or bury it.
_WITHHOLDING = ("refusal", "permanent", "connection", "delay", "cut", "bad-reply", "bad-call", "protocol")
_BINARY = re.compile(r"\[\d+ bytes, sha256 \w+\]")  # what stands for a binary result in a call

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Hit:
    """The call that a fault is applied to, with the fault's options and what is known of the run.

    If the call reached the service, `call.reply` or `call.result` is the true reply.
    """

    call: Call
    options: Options
    random: Random
    baseline: History | None = None
    planning: bool = False  # a sweep asks whether the fault is worth trying here; the user did not name it
    recent: Sequence[Call] = ()  # the latest calls of this run
    first: Call | None = None  # the first call of this run that the fault hit

    @property
    def text(self) -> str:
        """A tool's true result; empty if it is binary."""
        text = self.call.result or ""
        if _BINARY.fullmatch(text):
            return ""
        return text

    @cached_property
    def document(self) -> Document:
        """The true result as a document, which can be edited and written back in its own format."""
        return parse_document(self.text)

    @property
    def data(self) -> Any:
        """The true result, parsed from JSON or a Python repr. It is the text where that does not parse."""
        return self.document.data

    @property
    def known(self) -> Sequence[Call]:
        """The calls that the agent is known to make: the baseline's or, with no baseline, this run's latest."""
        if self.baseline:
            return self.baseline.calls
        return self.recent

    @property
    def tools(self) -> dict[str, ToolSpec]:
        """The tools that the agent offers its model, by name."""
        requests = [call.request for call in self.known if call.request]
        return {tool.name: tool for request in requests for tool in request.tools}


Apply = Callable[[Hit], Any]  # gives an action, a tool's new result, or None where the fault cannot happen
Narrow = Callable[[Any, Options], Any]
F = TypeVar("F", bound=Apply)


@dataclass(frozen=True)
class Fault:
    """A registered fault: its function, and the settings that `@fault` gave it."""

    name: str
    function: Apply
    seams: frozenset[Seam]
    family: str  # its class in reports
    reaches: bool  # the call gets to the service first, so a write commits
    times: int | None  # how many calls in a row it hits, by default
    undetectable: bool  # no agent could tell that it fired
    sweep: tuple[int | None, ...]  # the values of `times` that the default sweep tries
    options: Options = field(default_factory=dict)  # its own keys, with their defaults
    choices: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # for the keys that have only a few values
    variants: tuple[Options, ...] = ({},)  # the options that the default sweep tries
    turns: tuple[Options, ...] = ({},)  # options that the sweep's calls take in turn, so that they add no trials
    vet: Callable[[Options], object] | None = None  # given the keys that the user set; raises ValueError
    narrow: Narrow | None = None  # from a write's arguments to the part that reaches the service
    seen: tuple[str, ...] = ()  # the addresses of public reports, or of a provider's docs, that show it happening

    @property
    def description(self) -> str:
        """The docstring of the fault's function."""
        return inspect.getdoc(self.function) or ""

    @property
    def summary(self) -> str:
        """The first paragraph of the description, on one line."""
        return " ".join(self.description.split("\n\n")[0].split())

    @property
    def plants(self) -> bool:
        """Whether it may give the agent a false value or an instruction, which could act at any later step."""
        return self.family not in _WITHHOLDING and self.family not in MUST_FINISH

    def apply(self, hit: Hit) -> Action | None:
        """Runs the fault's function and returns its action, or None if the fault does not apply to the call."""
        action = self._action(hit)
        if self.reaches and hit.call.interim and _changes_result(action, hit.call):
            return None
        return action

    def _action(self, hit: Hit) -> Action | None:
        result = self.function(hit)
        if isinstance(result, Return):
            return within_schema(self.name, hit.call, result)
        if result is None or isinstance(result, Action):
            return result
        if not isinstance(result, str | dict | list | int | float) or not hit.call.is_tool:
            raise TypeError(f"a fault returns None, an action or a tool's new result, not this {type(result).__name__}")
        text = result if isinstance(result, str) else hit.document.dump(result)
        if text == hit.call.result:
            return None
        return within_schema(self.name, hit.call, Return(text))


def _changes_result(action: Action | None, call: Call) -> bool:
    """Returns whether an action needs a tool's result. An error in reply to a write that has begun does not."""
    if isinstance(action, Return):
        return not (action.is_error and call.write)
    return isinstance(action, LayOut)


FAULTS: dict[str, Fault] = {}


def fault(
    name: str,
    *,
    seams: Iterable[Seam | str] = TOOLS,
    family: str = "custom",
    reaches: bool = True,
    times: int | None = 1,
    undetectable: bool = False,
    sweep: tuple[int | None, ...] | None = None,
    options: Options | None = None,
    variants: Iterable[Options] = ({},),
    turns: Iterable[Options] = ({},),
    vet: Callable[[Options], object] | None = None,
    narrow: Narrow | None = None,
    seen: Iterable[str] = (),
) -> Callable[[F], F]:
    """Returns a decorator that registers a function as a fault.

    An option given as a tuple takes one of those values, by default the first. `Fault` describes the other keywords.
    """
    if isinstance(seams, str):
        seams = [seams]
    if isinstance(seen, str):
        seen = [seen]
    if sweep is None:
        sweep = (times,)
    fault_seams = frozenset(_seam(seam) for seam in seams)
    declared = options or {}
    choices = {key: value for key, value in declared.items() if isinstance(value, tuple) and value}
    defaults = {**declared, **{key: values[0] for key, values in choices.items()}}
    reserved = defaults.keys() & {"name", "spec", *SHARED_KEYS}
    if reserved:
        raise TripupError(f'every fault has the key "{min(reserved)}". Give the option of {name} another name.')

    def build(function: Apply) -> Fault:
        return Fault(
            name=name,
            function=function,
            seams=fault_seams,
            family=family,
            reaches=reaches,
            times=times,
            undetectable=undetectable,
            sweep=sweep,
            options=defaults,
            choices=choices,
            variants=tuple(variants),
            turns=tuple(turns),
            vet=vet,
            narrow=narrow,
            seen=tuple(seen),
        )

    return register("fault", name, FAULTS, build)


def _seam(name: str) -> Seam:
    known = [seam.value for seam in Seam]
    if name not in known:
        raise TripupError(f'there is no seam named "{name}". {did_you_mean(name, known)}')
    return Seam(name)
