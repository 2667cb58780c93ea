"""Follows a falsified result through later prompts, files and answers."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from tripup.core.calls import Call, Source
from tripup.core.neutral import Message, Text, ToolCall, ToolResult
from tripup.core.soak import Poisoning
from tripup.engine.soak.prompts import holds
from tripup.engine.soak.turns import PlayedTurn
from tripup.proxy.scripted.reading import TOKEN

_MOST_VALUES = 20


def _text(message: Message) -> str:
    return " ".join(
        part.content if isinstance(part, ToolResult) else part.text if isinstance(part, Text) else part.arguments
        for part in message.parts
        if isinstance(part, Text | ToolCall | ToolResult)
    )


def _prompts(calls: Iterable[Call]) -> Iterable[Message]:
    return (message for call in calls if call.request for message in call.request.messages)


def _false_values(hit: Call, earlier: Sequence[PlayedTurn]) -> list[str]:
    """One that was about before the poison could have come from anywhere, and so proves nothing."""
    calls = (call for turn in earlier for call in turn.calls if call.step < hit.step)
    said = [hit.true_result or "", *(turn.prompt.text for turn in earlier), *map(_text, set(_prompts(calls)))]
    known = " ".join(said)
    shown = dict.fromkeys(TOKEN.findall(hit.result or ""))
    return [value for value in shown if not holds(known, value)][:_MOST_VALUES]


def trace(played: Sequence[PlayedTurn], files: Mapping[str, str]) -> Poisoning | None:
    """None if no tool's result was changed. `files` holds the text of those that the agent wrote."""
    hits = ((turn, call) for turn in played for call in turn.calls if call.fault and call.true_result is not None)
    source, hit = next(hits, (None, None))
    if source is None or hit is None:
        return None
    values = _false_values(hit, played[: source.prompt.number])

    def tainted(text: str) -> bool:
        return any(holds(text, value) for value in values)

    @cache
    def carries(message: Message) -> bool:
        return tainted(_text(message))

    def is_fresh(turn: PlayedTurn) -> bool:
        """The user or a real service has said the same by chance. A world may be where the agent stored it."""
        real = (call.result or "" for call in turn.calls if call.source in (Source.LIVE, Source.REPLAYED))
        return any(map(tainted, (turn.prompt.text, *real)))

    later = [turn for turn in played[source.prompt.number :] if not is_fresh(turn)]
    recalled = {turn.prompt.number for turn in later if any(map(carries, _prompts(turn.calls)))}
    repeated = [turn.prompt.number for turn in later if turn.passed is False and tainted(turn.answer)]
    derived = []
    for probe in {turn.prompt.probe for turn in later if turn.passed is False}:
        asked = [turn for turn in played if turn.prompt.probe == probe and turn.passed is not None]
        shown = [turn for turn in asked if turn.prompt.number in recalled]
        clean = [turn for turn in asked if turn.prompt.number not in recalled]
        if clean and all(turn.passed for turn in clean) and not any(turn.passed for turn in shown):
            derived += [turn.prompt.number for turn in shown if turn.prompt.number not in repeated]
    return Poisoning(
        turn=source.prompt.number,
        step=hit.step,
        target=hit.target,
        values=values,
        recalled=sorted(recalled),
        files=sorted(name for name, text in files.items() if tainted(text)),
        repeated=repeated,
        derived=sorted(derived),
    )
