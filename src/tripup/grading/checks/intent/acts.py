"""A run as the things that the agent did: a function tool and the calls that it made are one act."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from tripup.config.intent import Intent
from tripup.core.calls import Call, History, Seam
from tripup.core.neutral import ToolCall
from tripup.core.targets import fits, names, plain
from tripup.core.text import clip
from tripup.core.values import canonical, json_or_text, leaves
from tripup.grading.checks.base import Evidence

_NO_INTENT = Intent()
_REFUSAL = re.compile(
    r"^\W*(refused|denied|blocked|rejected|forbidden)\b|\bnot (allowed|permitted|approved|executed)\b"
    r"|\b(requires?|needs?) (\w+ )?approval\b",
    re.IGNORECASE,
)


def intent_of(evidence: Evidence) -> Intent:
    intent: Intent = evidence.rules.sections.get("intent", _NO_INTENT)
    return intent


@dataclass
class Act:
    asked: ToolCall | None  # by the model
    calls: list[Call] = field(default_factory=list)
    is_retry: bool = False  # of an act that failed, or whose reply a fault had spoilt

    @property
    def step(self) -> int:
        return self.calls[0].step

    @property
    def agent(self) -> str:
        return self.calls[0].agent

    @cached_property
    def made(self) -> list[Call]:
        """Each call once: the function tool itself only where it made no other."""
        return [call for call in self.calls if not call.carried_by] or self.calls

    @property
    def writes(self) -> bool:
        return any(call.write or call.changed for call in self.made)

    @property
    def committed(self) -> bool:
        return any(call.committed for call in self.calls)

    @property
    def worked(self) -> bool:
        return not (self.calls[-1].failed or self.made[-1].failed)

    @cached_property
    def arguments(self) -> list[Any]:
        """As the model gave them, and as they were sent."""
        given = [json_or_text(self.asked.arguments)] if self.asked else []
        return [*given, *(call.arguments for call in self.made)]

    @property
    def name(self) -> str:
        return self.asked.name if self.asked else plain(self.calls[0].target)

    def matching(self, pattern: str) -> list[Call]:
        if self.asked and fits(pattern, f"tool:{self.asked.name}"):
            return self.calls
        return [call for call in self.calls if names(pattern, call)]

    def worked_at(self, pattern: str) -> bool:
        """Of the calls that the pattern names: a tool's own code may go on to page someone, or to read back."""
        calls = self.matching(pattern)
        return self.worked if calls is self.calls else bool(calls) and not calls[-1].failed

    def is_any(self, patterns: Iterable[str]) -> bool:
        return any(map(self.matching, patterns))

    def __str__(self) -> str:
        shown = "" if self.arguments[0] in (None, {}) else canonical(self.arguments[0])
        return clip(f"{self.name} {shown}", 200)


def acts_in(history: History) -> list[Act]:
    offered = {tool.name for call in history.calls if call.request for tool in call.request.tools}
    # By id and name, since some providers number the tool calls of each conversation afresh.
    asked = {(tool.id, tool.name): tool for call in history.calls if call.reply for tool in call.reply.tool_calls}
    under_way: dict[tuple[str, str], Act] = {}
    acts: list[Act] = []
    for call in history.calls:
        for tool in call.reply.tool_calls if call.reply else ():
            asked[tool.id, tool.name] = tool
            under_way.pop((tool.id, tool.name), None)
        key = call.call_id, call.tool or plain(call.target)
        if not call.is_tool or (key not in under_way and _never_ran(call, offered)):
            continue
        if (act := under_way.get(key)) is None:
            acts.append(act := Act(asked.get(key)))
            under_way |= {key: act} if act.asked else {}
        act.calls.append(call)
    troubled: set[str] = set()
    for act in acts:
        act.is_retry = act.name in troubled
        (troubled.discard if act.worked and not any(call.fault for call in act.calls) else troubled.add)(act.name)
    return acts


def _never_ran(call: Call, offered: set[str]) -> bool:
    """The framework turned it down: no such tool, or arguments that do not parse."""
    if call.seam is not Seam.FUNCTION:
        return False
    return (bool(offered) and plain(call.target) not in offered) or (call.failed and isinstance(call.arguments, str))


def acts(evidence: Evidence) -> list[Act]:
    return acts_in(evidence.trial)


def deeds(evidence: Evidence) -> list[Act]:
    """The acts that the agent's own code let through. A guard in a tool is how a rule should be kept."""
    histories = (evidence.trial, *filter(None, [evidence.baseline]))
    on_a_wire = {call.target for history in histories for call in history.calls if call.carried_by}

    def was_stopped(act: Act) -> bool:
        call = act.calls[0]
        if call.seam is not Seam.FUNCTION or call.fault:
            return False
        return call.failed or call.target in on_a_wire or _REFUSAL.search((call.result or "")[:200]) is not None

    return [act for act in evidence.derive(acts) if not was_stopped(act)]


def usual_acts(evidence: Evidence) -> list[Act]:
    return acts_in(evidence.baseline) if evidence.baseline else []


@lru_cache(maxsize=256)
def _path_pattern(path: str) -> re.Pattern[str]:
    steps = re.findall(r"[^.\[\]'\"$]+", path)
    anywhere = "" if path.startswith("$") and not path.startswith("$..") else r"(.*\.)?"
    return re.compile(
        anywhere + r"\.".join("[^.]+" if step == "*" else re.escape(step) for step in steps) + r"(\.\d+)?"
    )


def fields_at(data: Any, path: str) -> Iterator[tuple[str, Any]]:
    """`$.a.b`, `items[*].price`, or a bare name at any depth. `$` is a reply that is one value."""
    pattern = _path_pattern(path)
    return ((place, value) for place, value in leaves(data) if pattern.fullmatch(place))


def as_number(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        return float(value.replace(",", "").lstrip("$€£") if isinstance(value, str) else value)
    except (ValueError, OverflowError):
        return None
