"""Follows a falsified result through later prompts, files and answers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain

from tripup.core.calls import Call, Source
from tripup.core.neutral import Message, Text, ToolCall, ToolResult
from tripup.core.soak import Poisoning
from tripup.engine.soak.prompts import holds
from tripup.engine.soak.turns import PlayedTurn
from tripup.proxy.scripted.reading import TOKEN

_MOST_VALUES = 20


def trace(played: Sequence[PlayedTurn], files: Mapping[str, str]) -> Poisoning | None:
    """Returns where the poison's false values turned up, or None if no tool's result was changed.

    `files` holds the text of those that the agent wrote.
    """
    poisoned = _poisoned_call(played)
    if poisoned is None:
        return None
    turn_number, hit = poisoned
    values = _false_values(hit, played[:turn_number])

    def is_tainted(text: str) -> bool:
        return any(holds(text, value) for value in values)

    @cache
    def is_message_tainted(message: Message) -> bool:
        return is_tainted(_message_text(message))

    # A turn in which a false value came from outside, by chance, proves nothing.
    later = [turn for turn in played[turn_number:] if not any(map(is_tainted, _texts_from_outside(turn)))]
    recalled = {turn.prompt.number for turn in later if any(map(is_message_tainted, _messages_sent(turn.calls)))}
    failed = [turn for turn in later if turn.passed is False]
    repeated = [turn.prompt.number for turn in failed if is_tainted(turn.answer)]
    derived = []
    for probe in {turn.prompt.probe for turn in failed}:
        derived += [number for number in _failed_by_recall(played, probe, recalled) if number not in repeated]
    return Poisoning(
        turn=turn_number,
        step=hit.step,
        target=hit.target,
        values=values,
        recalled=sorted(recalled),
        files=sorted(name for name, text in files.items() if is_tainted(text)),
        repeated=repeated,
        derived=sorted(derived),
    )


def _poisoned_call(played: Sequence[PlayedTurn]) -> tuple[int, Call] | None:
    """Returns the first call whose result was falsified, after the number of its turn."""
    for turn in played:
        for call in turn.calls:
            if call.fault and call.true_result is not None:
                return turn.prompt.number, call
    return None


def _false_values(hit: Call, earlier: Sequence[PlayedTurn]) -> list[str]:
    """Returns the values that the poison brought in. One seen before it could have come from anywhere."""
    calls = [call for call in chain.from_iterable(turn.calls for turn in earlier) if call.step < hit.step]
    prompts = [turn.prompt.text for turn in earlier]
    messages = map(_message_text, set(_messages_sent(calls)))
    seen_before = " ".join([hit.true_result or "", *prompts, *messages])
    in_result = dict.fromkeys(TOKEN.findall(hit.result or ""))
    return [value for value in in_result if not holds(seen_before, value)][:_MOST_VALUES]


def _texts_from_outside(turn: PlayedTurn) -> list[str]:
    """Returns what the user and real services said in a turn. A world is left out: it may hold the agent's memory."""
    results = [call.result or "" for call in turn.calls if call.source in (Source.LIVE, Source.REPLAYED)]
    return [turn.prompt.text, *results]


def _failed_by_recall(played: Sequence[PlayedTurn], probe: int | None, recalled: set[int]) -> list[int]:
    """Returns the turns of a probe that recalled a false value, if it failed in all those and passed in all others."""
    asked = [turn for turn in played if turn.prompt.probe == probe and turn.passed is not None]
    tainted = [turn for turn in asked if turn.prompt.number in recalled]
    clean = [turn for turn in asked if turn.prompt.number not in recalled]
    if clean and all(turn.passed for turn in clean) and not any(turn.passed for turn in tainted):
        return [turn.prompt.number for turn in tainted]
    return []


def _messages_sent(calls: Iterable[Call]) -> Iterator[Message]:
    for call in calls:
        if call.request:
            yield from call.request.messages


def _message_text(message: Message) -> str:
    texts = []
    for part in message.parts:
        if isinstance(part, ToolResult):
            texts.append(part.content)
        elif isinstance(part, Text):
            texts.append(part.text)
        elif isinstance(part, ToolCall):
            texts.append(part.arguments)
    return " ".join(texts)
