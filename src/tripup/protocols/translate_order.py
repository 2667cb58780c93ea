"""The order of messages that every provider takes. The first provider may have allowed a looser one."""

from collections.abc import Iterator, Sequence

from tripup.core.neutral import Message, Opaque, Part, Text, ToolCall, ToolResult
from tripup.protocols.parts import results_in

_NO_RESULT = "Error: this call was not completed."
_CONTINUE = Message("user", (Text("Continue."),))


def paired(messages: Sequence[Message], losses: list[str]) -> Iterator[Message]:
    """Each turn's calls are followed at once by their results, one each and in the calls' order. Ids must be unique."""
    answers: dict[str, Message] = {}
    for message in messages:
        for result in results_in([message]):
            answers.setdefault(result.call_id, message)
    placed: set[int] = set()
    for message in _joined(messages):
        if message.role == "tool" and id(message) not in placed:
            losses.append("a tool result that answers no call: it is sent as the user's words")
            yield Message("user", tuple(map(_as_words, message.parts)))
        elif message.role != "tool":
            yield message
        for call in (part for part in message.parts if isinstance(part, ToolCall)):
            if call.id not in answers:
                losses.append(f'an unanswered call to "{call.name}": it is given an error as its result')
            answer = answers.get(call.id) or Message("tool", (ToolResult(call.id, _NO_RESULT, call.name, True),))
            placed.add(id(answer))
            yield answer


def _joined(messages: Sequence[Message]) -> list[Message]:
    """Some clients send each part of one reply as a message of its own."""
    joined: list[Message] = []
    for message in messages:
        last = joined[-1] if joined else None
        if last and last.role == message.role == "assistant" and any(isinstance(p, ToolCall) for p in last.parts):
            joined[-1] = Message("assistant", last.parts + message.parts)
        else:
            joined.append(message)
    return joined


def _as_words(part: Part) -> Part:
    return Text(f"A tool returned: {part.content}") if isinstance(part, ToolResult) else part


def media_after_results(messages: Sequence[Message]) -> Iterator[Message]:
    """Where a tool's result can only be text, its images follow the results as the user's."""
    waiting: list[Part] = []
    for message in messages:
        if message.role == "tool":
            waiting += [part for part in message.parts if isinstance(part, Opaque)]
            yield Message("tool", tuple(part for part in message.parts if not isinstance(part, Opaque)))
            continue
        if waiting:
            yield Message("user", tuple(waiting))
            waiting = []
        yield message
    if waiting:
        yield Message("user", tuple(waiting))


def in_turns(messages: Sequence[Message], losses: list[str]) -> list[Message]:
    """For providers that have one system prompt, and want the user to speak first and last."""
    system = [message for message in messages if message.role == "system"]
    rest = [message for message in messages if message.role != "system"]
    if not rest:
        return [Message("user", message.parts) for message in system]
    if list(messages[: len(system)]) != system:
        losses.append("the place of a system message inside the conversation: it moves to the start")
    opening = [_CONTINUE] if rest[0].role == "assistant" else []
    closing = [_CONTINUE] if rest[-1].role == "assistant" else []
    if opening or closing:
        losses.append('a conversation that the model opens or ends: the user is made to say "Continue." there')
    return system + opening + rest + closing
