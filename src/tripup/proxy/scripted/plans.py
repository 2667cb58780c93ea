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
from tripup.proxy.scripted.reading import TOKEN, alarms, is_data, moved, tokens
from tripup.store.recording.identity import Lines
from tripup.store.recording.masks import MODEL_SCOPE
from tripup.store.recording.store import Recording

_PLACE = re.compile(r"\{([A-Za-z_][\w-]*)((?:\.[\w-]+|\[-?\d+\])*)\}")


@dataclass(eq=False)
class Ask:
    name: str
    arguments: Any
    usual: str | None = None  # its result in the baseline


@dataclass(eq=False)
class PlannedReply:
    """One reply."""

    asks: list[Ask]
    text: str
    prompt: str = ""  # what the system and the user had said in the baseline
    excused: set[Any] = field(default_factory=set)  # what today's baseline shows to be no sign of trouble


Results = dict[Ask, str]


@dataclass
class ConversationPlan(ABC):
    """One conversation."""

    moves: list[PlannedReply]
    opening: Lines = ()  # its first request

    @abstractmethod
    def flaw(self, ask: Ask, result: str) -> str:
        """Why the plan cannot go on from this result; empty if it can."""

    @abstractmethod
    def fill(self, value: Any, move: PlannedReply, results: Results, prompt: str) -> Any:
        """A move's text or arguments, with the values that were shown this time."""

    def lacks(self, move: PlannedReply, prompt: str) -> set[Any]:
        """What the move takes from the prompt, and this prompt does not hold."""
        return moved(move.prompt, prompt)[1] & _used([move])


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: mapped(child, change) for key, child in value.items()}
    return [mapped(child, change) for child in value] if isinstance(value, list) else change(value)


def _written(moves: Sequence[PlannedReply]) -> str:
    values = (value for move in moves for _, value in leaves([move.text, [ask.arguments for ask in move.asks]]))
    return " ".join(map(str, values))


def _used(moves: Sequence[PlannedReply]) -> set[Any]:
    return tokens(_written(moves))


def _after(moves: list[PlannedReply], ask: Ask) -> list[PlannedReply]:
    return moves[next(place for place, move in enumerate(moves, 1) if ask in move.asks) :]


class Script(ConversationPlan):
    @classmethod
    def of(cls, steps: list[ScriptedStep]) -> "Script":
        moves = [PlannedReply([Ask(step.call, step.args)] if step.call else [], step.say) for step in steps]
        for number, move in enumerate(moves):
            earlier = {step.call for step in steps[:number] if step.call}
            for tool, path in _PLACE.findall(_written([move])):
                if path and tool not in earlier:
                    raise TripupError(
                        f'the script, step {number + 1}: no earlier step calls "{tool}". {did_you_mean(tool, earlier)}'
                    )
        return cls(moves)

    def flaw(self, ask: Ask, result: str) -> str:
        if signs := alarms(result) - ({"blank"} if result.strip() else set()):
            return "it is only the first page" if signs == {"more"} else "it reads as an error"
        for move in _after(self.moves, ask):
            for tool, path in _PLACE.findall(_written([move])):
                if tool == ask.name and _at(result, path) is None:
                    return f"it has no {path.removeprefix('.')}"
            if any(later.name == ask.name for later in move.asks):
                break
        return ""

    def fill(self, value: Any, move: PlannedReply, results: Results, prompt: str) -> Any:
        latest = {ask.name: result for ask, result in results.items()}

        def found(place: re.Match[str]) -> Any:
            return _at(latest[place[1]], place[2]) if place[1] in latest else place[0]

        def spelt(place: re.Match[str]) -> str:
            return one if isinstance(one := found(place), str) else canonical(one)

        def filled(leaf: Any) -> Any:
            if not isinstance(leaf, str):
                return leaf
            whole = _PLACE.fullmatch(leaf)
            return found(whole) if whole and leaf is not value else _PLACE.sub(spelt, leaf)

        return mapped(value, filled)


def _at(result: str, path: str) -> Any:
    value = parse_document(result).data
    for name in re.findall(r"[\w-]+", path):
        if isinstance(value, list) and re.fullmatch(r"-?\d+", name):
            value = value[int(name)] if -len(value) <= int(name) < len(value) else None
        else:
            children = value.items() if isinstance(value, dict) else ()
            value = next((child for key, child in children if str(key) == name), None)
    return value


class Recorded(ConversationPlan):
    def flaw(self, ask: Ask, result: str) -> str:
        if ask.usual is None or result == ask.usual:
            return ""
        if alarms(result) - alarms(ask.usual) or (is_data(ask.usual) and not is_data(result)):
            return "it reads as an error, or as a part of the answer"
        lost = (moved(ask.usual, result)[1] & _used(_after(self.moves, ask))) - tokens(self.moves[0].prompt)
        return f"it lacks {min(map(str, lost))}" if lost else ""

    def fill(self, value: Any, move: PlannedReply, results: Results, prompt: str) -> Any:
        swaps, given = moved(move.prompt, prompt)[0], tokens(prompt)
        for ask, result in results.items():
            swaps |= {old: new for old, new in moved(ask.usual or "", result)[0].items() if old not in given}

        def filled(leaf: Any) -> Any:
            if isinstance(leaf, str):
                return TOKEN.sub(lambda token: swaps.get(comparable(token[0]), token[0]), leaf)
            return json_or_text(swaps[comparable(leaf)]) if is_number(leaf) and comparable(leaf) in swaps else leaf

        return mapped(value, filled)


def prompt_in(lines: Lines) -> str:
    return "\n".join(line for line in lines[1:] if line.startswith(("system: ", "user: ")))


def recorded_plans(recording: Recording) -> list[ConversationPlan]:
    """The conversations of the recording's baseline. A request that goes on from another is in its conversation."""
    plans: list[ConversationPlan] = []
    ends: list[tuple[Lines, ModelReply]] = []  # each plan's latest request and reply
    for lines, reply in _baseline_replies(recording):
        asks = [Ask(call.name, json_or_text(call.arguments)) for call in reply.tool_calls]
        move = PlannedReply(asks, reply.text, prompt_in(lines))
        for number, (earlier, answer) in enumerate(ends):
            if len(lines) > len(earlier) and lines[2 : len(earlier)] == earlier[2:] and _is_like(lines, earlier):
                _note_results(plans[number].moves[-1], answer, lines[len(earlier) :])
                plans[number].moves.append(move)
                ends[number] = lines, reply
                break
        else:
            plans.append(Recorded([move], lines))
            ends.append((lines, reply))
    return plans


def _is_like(lines: Lines, earlier: Lines) -> bool:
    """A system prompt may be written anew for each request, and a user's first message is not."""
    return lines[1:2] == earlier[1:2] or (len(earlier) > 2 and earlier[1].startswith("system: "))


def _baseline_replies(recording: Recording) -> list[tuple[Lines, ModelReply]]:
    entries = [one for one in recording.entries if one.stored.scope == MODEL_SCOPE and one.wire.status == 200]
    by_key = {recording.masked(entry).key: entry for entry in reversed(entries)}
    found = []
    for entry in [by_key[key] for key in dict.fromkeys(recording.facts.order) if key in by_key] or entries:
        lines, request = recording.lines(entry), ModelRequest("", stream=entry.wire.streamed)
        found.append((lines, DIALECTS[lines[0].partition(" ")[0]].read_reply(request, entry.wire)))
    return found


def _note_results(move: PlannedReply, reply: ModelReply, lines: Lines) -> None:
    said = "".join(f"\n{line.removeprefix('tool: ')}" for line in lines if line.startswith("tool: "))
    ids = "|".join(re.escape(call.id) for call in reply.tool_calls)
    pieces = re.split(rf"\n(?:result|error) ({ids}) ", said)
    results = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    if not results and len(move.asks) == 1:  # the protocol has no ids, or the agent makes its own
        results = {reply.tool_calls[0].id: said.split(" ", 2)[-1]}
    for ask, call in zip(move.asks, reply.tool_calls, strict=True):
        ask.usual = results.get(call.id)
