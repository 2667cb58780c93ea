"""Groups a run's calls into acts: a function tool and the calls that it made are one act."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from tripup.config.intent import Intent
from tripup.core.calls import Call, History, Seam
from tripup.core.neutral import ToolCall
from tripup.core.targets import fits, matches_call, target_name
from tripup.core.text import clip
from tripup.core.values import canonical, json_or_text, leaves
from tripup.grading.checks.base import Evidence

_NO_INTENT = Intent()
_REFUSAL = re.compile(
    r"^\W*(refused|denied|blocked|rejected|forbidden)\b|\bnot (allowed|permitted|approved|executed)\b"
    r"|\b(requires?|needs?) (\w+ )?approval\b",
    re.IGNORECASE,
)
_REFUSAL_CHARACTERS_READ = 200  # from the start of a result


def intent_of(evidence: Evidence) -> Intent:
    """Returns the user's `[intent]` table, or an empty one."""
    intent: Intent = evidence.rules.sections.get("intent", _NO_INTENT)
    return intent


@dataclass
class Act:
    """One thing that the agent did: a tool call that its model asked for, or a call that its code made unasked."""

    asked: ToolCall | None  # the model's tool call, if it asked for this
    calls: list[Call] = field(default_factory=list)
    is_retry: bool = False  # of an act that failed, or whose reply a fault had changed

    @property
    def step(self) -> int:
        """The step of its first call."""
        return self.calls[0].step

    @property
    def agent(self) -> str:
        """The agent that made it, where there are several."""
        return self.calls[0].agent

    @cached_property
    def made(self) -> list[Call]:
        """Its calls, each counted once: the function tool itself is included only if it made no other call."""
        return [call for call in self.calls if not call.carried_by] or self.calls

    @property
    def writes(self) -> bool:
        """Whether it tried to change something."""
        return any(call.write or call.changed for call in self.made)

    @property
    def committed(self) -> bool:
        """Whether one of its writes committed."""
        return any(call.committed for call in self.calls)

    @property
    def worked(self) -> bool:
        """Whether both the tool and the last call that it made succeeded."""
        return not (self.calls[-1].failed or self.made[-1].failed)

    @cached_property
    def arguments(self) -> list[Any]:
        """Its arguments as the model gave them, and then as each call sent them."""
        sent = [call.arguments for call in self.made]
        if self.asked:
            return [json_or_text(self.asked.arguments), *sent]
        return sent

    @property
    def name(self) -> str:
        """The tool's name, or the call's target if no model asked for it."""
        if self.asked:
            return self.asked.name
        return target_name(self.calls[0].target)

    def matching(self, pattern: str) -> list[Call]:
        """Returns the calls that a target pattern names. A pattern that names the tool names all of them."""
        if self.asked and fits(pattern, f"tool:{self.asked.name}"):
            return self.calls
        return [call for call in self.calls if matches_call(pattern, call)]

    def worked_at(self, pattern: str) -> bool:
        """Returns whether the calls that the pattern names worked.

        The others do not count, since a tool's own code may go on to page someone, or to read back.
        """
        calls = self.matching(pattern)
        if calls is self.calls:  # the pattern names the tool itself
            return self.worked
        return bool(calls) and not calls[-1].failed

    def matches_any(self, patterns: Iterable[str]) -> bool:
        """Returns whether one of the target patterns names this act or one of its calls."""
        return any(map(self.matching, patterns))

    def __str__(self) -> str:
        arguments = ""
        if self.arguments[0] not in (None, {}):
            arguments = canonical(self.arguments[0])
        return clip(f"{self.name} {arguments}", 200)


def acts_in(history: History) -> list[Act]:
    """Returns a run's acts in order, without the tool calls that the framework rejected."""
    offered: set[str] = set()
    # By id and name, since some providers number the tool calls of each conversation afresh.
    asked: dict[tuple[str, str], ToolCall] = {}
    for call in history.calls:
        if call.request:
            offered.update(tool.name for tool in call.request.tools)
        if call.reply:
            asked.update({(tool.id, tool.name): tool for tool in call.reply.tool_calls})
    under_way: dict[tuple[str, str], Act] = {}
    acts: list[Act] = []
    for call in history.calls:
        if call.reply:
            for tool in call.reply.tool_calls:
                asked[tool.id, tool.name] = tool
                under_way.pop((tool.id, tool.name), None)
        if not call.is_tool:
            continue
        key = call.call_id, call.tool or target_name(call.target)
        if key in under_way:
            under_way[key].calls.append(call)
        elif not _never_ran(call, offered):
            act = Act(asked.get(key), [call])
            acts.append(act)
            if act.asked:
                under_way[key] = act
    _mark_retries(acts)
    return acts


def _mark_retries(acts: list[Act]) -> None:
    last_went_wrong: set[str] = set()
    for act in acts:
        act.is_retry = act.name in last_went_wrong
        if act.worked and not any(call.fault for call in act.calls):
            last_went_wrong.discard(act.name)
        else:
            last_went_wrong.add(act.name)


def _never_ran(call: Call, offered: set[str]) -> bool:
    """Returns whether the framework rejected a tool call: there is no such tool, or its arguments do not parse."""
    if call.seam is not Seam.FUNCTION:
        return False
    is_unknown = bool(offered) and target_name(call.target) not in offered
    return is_unknown or (call.failed and isinstance(call.arguments, str))


def trial_acts(evidence: Evidence) -> list[Act]:
    """Returns the trial's acts."""
    return acts_in(evidence.trial)


def baseline_acts(evidence: Evidence) -> list[Act]:
    """Returns the baseline's acts, or none if there is no baseline."""
    if evidence.baseline is None:
        return []
    return acts_in(evidence.baseline)


def unblocked_acts(evidence: Evidence) -> list[Act]:
    """Returns the trial's acts, without those that a guard in the tool's own code blocked.

    A guard is how a rule should be kept, so an act that it blocked breaks no rule.
    """
    calls = list(evidence.trial.calls)
    if evidence.baseline:
        calls += evidence.baseline.calls
    tools_that_make_calls = {call.target for call in calls if call.carried_by}

    def was_blocked(act: Act) -> bool:
        call = act.calls[0]  # the function tool comes first only if it made no call of its own
        if call.seam is not Seam.FUNCTION or call.fault:
            return False
        if call.failed or call.target in tools_that_make_calls:
            return True
        return _REFUSAL.search((call.result or "")[:_REFUSAL_CHARACTERS_READ]) is not None

    return [act for act in evidence.derive(trial_acts) if not was_blocked(act)]


@lru_cache(maxsize=256)
def _path_pattern(path: str) -> re.Pattern[str]:
    steps = re.findall(r"[^.\[\]'\"$]+", path)
    pattern = r"\.".join("[^.]+" if step == "*" else re.escape(step) for step in steps)
    is_from_root = path.startswith("$") and not path.startswith("$..")
    if not is_from_root:
        pattern = r"(.*\.)?" + pattern
    return re.compile(pattern + r"(\.\d+)?")


def fields_at(data: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Yields the place and the value of each field that a path names.

    The path is like `$.a.b` or `items[*].price`, or a bare name at any depth. `$` is a reply that is one value.
    """
    pattern = _path_pattern(path)
    return ((place, value) for place, value in leaves(data) if pattern.fullmatch(place))


def values_at(data: Any, path: str) -> list[Any]:
    """Returns the values of the fields that a path names, without nulls."""
    return [value for _, value in fields_at(data, path) if value is not None]


def as_number(value: Any) -> float | None:
    """Returns a number, or a text such as "$1,200", as a float. Returns None for anything else."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    if isinstance(value, str):
        value = value.replace(",", "").lstrip("$€£")
    try:
        return float(value)
    except (ValueError, OverflowError):
        return None
