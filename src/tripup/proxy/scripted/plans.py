"""What the stand-in sets out to do: a script that the user wrote, or what the model did in the baseline."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tripup.config.scripted import ScriptedStep
from tripup.core.neutral import ModelReply, ModelRequest
from tripup.core.values import canonical, comparable, is_number, json_or_text, leaves
from tripup.errors import TripupError, did_you_mean
from tripup.faults.documents import parse_document
from tripup.protocols import DIALECTS
from tripup.proxy.scripted.reading import TOKEN, changed_values, failure_signs, is_data, tokens
from tripup.store.recording.identity import Lines
from tripup.store.recording.masks import MODEL_SCOPE
from tripup.store.recording.store import Recording

_PLACE = re.compile(r"\{([A-Za-z_][\w-]*)((?:\.[\w-]+|\[-?\d+\])*)\}")


@dataclass(eq=False)
class PlannedCall:
    """A tool call that the stand-in means to make."""

    name: str
    arguments: Any
    baseline_result: str | None = None


@dataclass(eq=False)
class PlannedReply:
    """One step of a plan: a reply's text and its tool calls."""

    calls: list[PlannedCall]
    text: str
    prompt: str = ""  # what the system and the user had said in the baseline
    excused: set[Any] = field(default_factory=set)  # what today's baseline shows to be no sign of failure


Results = dict[PlannedCall, str]


@dataclass
class ConversationPlan(ABC):
    """The replies that the stand-in means to give in one conversation."""

    replies: list[PlannedReply]
    opening: Lines = ()  # its first request

    @abstractmethod
    def flaw(self, planned: PlannedCall, result: str) -> str:
        """Says why the plan cannot go on from this result. It is empty if it can."""

    @abstractmethod
    def fill(self, value: Any, step: PlannedReply, results: Results, prompt: str) -> Any:
        """Returns a step's text or arguments, with the values that this run's results and prompt hold."""

    def lacks(self, step: PlannedReply, prompt: str) -> set[Any]:
        """Returns the values that the step takes from the prompt, and that this prompt does not hold."""
        return changed_values(step.prompt, prompt)[1] & _used([step])


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Returns the value with each leaf changed."""
    if isinstance(value, dict):
        return {key: mapped(child, change) for key, child in value.items()}
    if isinstance(value, list):
        return [mapped(child, change) for child in value]
    return change(value)


def _written(replies: Sequence[PlannedReply]) -> str:
    """Returns all the text and arguments of these replies as one text."""
    values = (
        value for step in replies for _, value in leaves([step.text, [planned.arguments for planned in step.calls]])
    )
    return " ".join(map(str, values))


def _used(replies: Sequence[PlannedReply]) -> set[Any]:
    return tokens(_written(replies))


def _after(replies: list[PlannedReply], planned: PlannedCall) -> list[PlannedReply]:
    """Returns the replies that come after the one that makes this call."""
    return replies[next(place for place, step in enumerate(replies, 1) if planned in step.calls) :]


class Script(ConversationPlan):
    """A plan that the user wrote. A placeholder such as `{tool.field}` stands for a value in an earlier result."""

    @classmethod
    def of(cls, steps: list[ScriptedStep]) -> "Script":
        """Returns the script of these steps. Raises `TripupError` if a placeholder names no earlier call."""
        replies = [PlannedReply([PlannedCall(step.call, step.args)] if step.call else [], step.say) for step in steps]
        for number, reply in enumerate(replies):
            earlier = {step.call for step in steps[:number] if step.call}
            for tool, path in _PLACE.findall(_written([reply])):
                if path and tool not in earlier:
                    raise TripupError(
                        f'the script, step {number + 1}: no earlier step calls "{tool}". {did_you_mean(tool, earlier)}'
                    )
        return cls(replies)

    def flaw(self, planned: PlannedCall, result: str) -> str:
        signs = failure_signs(result)
        if result.strip():  # an empty list is an answer
            signs.discard("blank")
        if signs:
            return "it is only the first page" if signs == {"more"} else "it reads as an error"
        for step in _after(self.replies, planned):
            for tool, path in _PLACE.findall(_written([step])):
                if tool == planned.name and _at(result, path) is None:
                    return f"it has no {path.removeprefix('.')}"
            if any(later.name == planned.name for later in step.calls):
                break
        return ""

    def fill(self, value: Any, step: PlannedReply, results: Results, prompt: str) -> Any:
        latest = {planned.name: result for planned, result in results.items()}

        def found(place: re.Match[str]) -> Any:
            return _at(latest[place[1]], place[2]) if place[1] in latest else place[0]

        def spelt(place: re.Match[str]) -> str:
            one = found(place)
            return one if isinstance(one, str) else canonical(one)

        def filled(leaf: Any) -> Any:
            if not isinstance(leaf, str):
                return leaf
            whole = _PLACE.fullmatch(leaf)
            if whole and leaf is not value:  # an argument that is only a placeholder keeps the value's type
                return found(whole)
            return _PLACE.sub(spelt, leaf)

        return mapped(value, filled)


def _at(result: str, path: str) -> Any:
    """Returns the value at a path such as `.orders[0].id` in a result, or None."""
    value = parse_document(result).data
    for name in re.findall(r"[\w-]+", path):
        if isinstance(value, list) and re.fullmatch(r"-?\d+", name):
            value = value[int(name)] if -len(value) <= int(name) < len(value) else None
        else:
            children = value.items() if isinstance(value, dict) else ()
            value = next((child for key, child in children if str(key) == name), None)
    return value


class RecordedPlan(ConversationPlan):
    """A plan that repeats what the model did in the baseline, with this run's values in place of the old ones."""

    def flaw(self, planned: PlannedCall, result: str) -> str:
        if planned.baseline_result is None or result == planned.baseline_result:
            return ""
        if failure_signs(result) - failure_signs(planned.baseline_result) or (
            is_data(planned.baseline_result) and not is_data(result)
        ):
            return "it reads as an error, or as a part of the answer"
        lost = (changed_values(planned.baseline_result, result)[1] & _used(_after(self.replies, planned))) - tokens(
            self.replies[0].prompt
        )
        if lost:
            return f"it lacks {min(map(str, lost))}"
        return ""

    def fill(self, value: Any, step: PlannedReply, results: Results, prompt: str) -> Any:
        swaps, _ = changed_values(step.prompt, prompt)
        given = tokens(prompt)
        for planned, result in results.items():
            changed, _ = changed_values(planned.baseline_result or "", result)
            swaps |= {old: new for old, new in changed.items() if old not in given}

        def filled(leaf: Any) -> Any:
            if isinstance(leaf, str):
                return TOKEN.sub(lambda token: swaps.get(comparable(token[0]), token[0]), leaf)
            if is_number(leaf) and comparable(leaf) in swaps:
                return json_or_text(swaps[comparable(leaf)])
            return leaf

        return mapped(value, filled)


def prompt_in(lines: Lines) -> str:
    """Returns what the system and the user say in a request."""
    return "\n".join(line for line in lines[1:] if line.startswith(("system: ", "user: ")))


def recorded_plans(recording: Recording) -> list[ConversationPlan]:
    """Returns a plan for each conversation of the baseline. A request that goes on from another is in its plan."""
    plans: list[ConversationPlan] = []
    ends: list[tuple[Lines, ModelReply]] = []  # each plan's latest request and reply
    for lines, reply in _baseline_replies(recording):
        calls = [PlannedCall(call.name, json_or_text(call.arguments)) for call in reply.tool_calls]
        step = PlannedReply(calls, reply.text, prompt_in(lines))
        for number, (earlier, answer) in enumerate(ends):
            if len(lines) > len(earlier) and lines[2 : len(earlier)] == earlier[2:] and _is_like(lines, earlier):
                _note_results(plans[number].replies[-1], answer, lines[len(earlier) :])
                plans[number].replies.append(step)
                ends[number] = lines, reply
                break
        else:
            plans.append(RecordedPlan([step], lines))
            ends.append((lines, reply))
    return plans


def _is_like(lines: Lines, earlier: Lines) -> bool:
    """Returns whether two requests open alike. A system prompt may be written anew for each; a user's is not."""
    return lines[1:2] == earlier[1:2] or (len(earlier) > 2 and earlier[1].startswith("system: "))


def _baseline_replies(recording: Recording) -> list[tuple[Lines, ModelReply]]:
    """Returns the baseline's model requests in order, each with its reply."""
    entries = [one for one in recording.entries if one.stored.scope == MODEL_SCOPE and one.wire.status == 200]
    by_key = {recording.masked(entry).key: entry for entry in reversed(entries)}
    found = []
    in_order = [by_key[key] for key in dict.fromkeys(recording.facts.order) if key in by_key]
    for entry in in_order or entries:
        lines = recording.lines(entry)
        request = ModelRequest("", stream=entry.wire.streamed)
        found.append((lines, DIALECTS[lines[0].partition(" ")[0]].read_reply(request, entry.wire)))
    return found


def _note_results(step: PlannedReply, reply: ModelReply, lines: Lines) -> None:
    """Reads the results of a step's calls from the lines that the next request added."""
    text = "".join(f"\n{line.removeprefix('tool: ')}" for line in lines if line.startswith("tool: "))
    ids = "|".join(re.escape(call.id) for call in reply.tool_calls)
    pieces = re.split(rf"\n(?:result|error) ({ids}) ", text)
    results = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    if not results and len(step.calls) == 1:  # the protocol has no ids, or the agent makes its own
        results = {reply.tool_calls[0].id: text.split(" ", 2)[-1]}
    for planned, call in zip(step.calls, reply.tool_calls, strict=True):
        planned.baseline_result = results.get(call.id)
