"""What a fault is: a pure function from a call to what happens to it. When it fires is not its business."""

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
from tripup.faults.documents import Document, read

FOREVER = None
MODEL = frozenset({Seam.MODEL})
TOOLS_ON_A_WIRE = frozenset({Seam.HTTP, Seam.MCP, Seam.PYTHON})
TOOLS = TOOLS_ON_A_WIRE | {Seam.FUNCTION}
SHARED_KEYS = ("on", "at", "times", "agent", "expect", "optional")
_BINARY = re.compile(r"\[\d+ bytes, sha256 \w+\]")

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Hit:
    """The call that a fault lands on. If it reached the service, `call.reply` or `call.result` is the true reply."""

    call: Call
    options: Options
    random: Random
    baseline: History | None = None
    planning: bool = False  # a sweep asks whether the fault is worth trying here; the user did not name it
    recent: Sequence[Call] = ()  # the latest calls of this run

    @property
    def text(self) -> str:
        """A tool's true result; empty if it is binary."""
        text = self.call.result or ""
        return "" if _BINARY.fullmatch(text) else text

    @cached_property
    def document(self) -> Document:
        return read(self.text)

    @property
    def data(self) -> Any:
        """The true result parsed, from JSON or a Python repr; or else its text."""
        return self.document.data

    @property
    def known(self) -> Sequence[Call]:
        """What the agent is known to do: in the baseline, or with none, lately."""
        return self.baseline.calls if self.baseline else self.recent

    @property
    def tools(self) -> dict[str, ToolSpec]:
        """Those that the agent offers its model."""
        return {tool.name: tool for call in self.known if call.request for tool in call.request.tools}


Apply = Callable[[Hit], Any]  # gives an action, a tool's new result, or None where the fault cannot happen
Narrow = Callable[[Any, Options], Any]
F = TypeVar("F", bound=Apply)


@dataclass(frozen=True)
class Fault:
    name: str
    function: Apply
    seams: frozenset[Seam]
    family: str
    reaches: bool  # the call gets to the service first, so a write commits
    times: int | None
    undetectable: bool
    sweep: tuple[int | None, ...]  # the values of `times` that the default sweep tries
    options: Options = field(default_factory=dict)  # its own keys, with their defaults
    choices: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # for the keys that have only a few values
    variants: tuple[Options, ...] = ({},)  # the options that the default sweep tries
    vet: Callable[[Options], object] | None = None  # given the keys that the user set; raises ValueError
    narrow: Narrow | None = None  # from a write's arguments to the part that reaches the service

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def summary(self) -> str:
        return " ".join(self.description.split("\n\n")[0].split())

    def apply(self, hit: Hit) -> Action | None:
        result = self.function(hit)
        if result is None or isinstance(result, Action):
            return result
        if not isinstance(result, str | dict | list | int | float) or not hit.call.is_tool:
            raise TypeError(f"a fault returns None, an action or a tool's new result, not this {type(result).__name__}")
        text = result if isinstance(result, str) else hit.document.dump(result)
        return None if text == hit.call.result else Return(text)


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
    vet: Callable[[Options], object] | None = None,
    narrow: Narrow | None = None,
) -> Callable[[F], F]:
    """Register a fault. An option given as a tuple takes one of those values, by default the first."""
    where = frozenset(_seam(seam) for seam in ([seams] if isinstance(seams, str) else seams))
    choices = {key: value for key, value in (options or {}).items() if isinstance(value, tuple) and value}
    defaults = {**(options or {}), **{key: values[0] for key, values in choices.items()}}
    if taken := defaults.keys() & {"name", "spec", *SHARED_KEYS}:
        raise TripupError(f'every fault has the key "{min(taken)}". Give the option of {name} another name.')
    tried = (times,) if sweep is None else sweep

    def made(function: Apply) -> Fault:
        return Fault(
            name,
            function,
            where,
            family,
            reaches,
            times,
            undetectable,
            tried,
            defaults,
            choices,
            tuple(variants),
            vet,
            narrow,
        )

    return register("fault", name, FAULTS, made)


def _seam(name: str) -> Seam:
    known = [seam.value for seam in Seam]
    if name not in known:
        raise TripupError(f'there is no seam named "{name}". {did_you_mean(name, known)}')
    return Seam(name)
