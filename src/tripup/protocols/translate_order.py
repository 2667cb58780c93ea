"""Puts messages in an order that every provider takes. The first provider may have allowed a looser one."""

from collections.abc import Iterator, Sequence

from tripup.core.neutral import Message, Opaque, Part, Text, ToolCall, ToolResult
from tripup.protocols.parts import results_in

_NO_RESULT = "Error: this call was not completed."
_CONTINUE = Message("user", (Text("Continue."),))


def pair_calls_with_results(messages: Sequence[Message], losses: list[str]) -> Iterator[Message]:
    """Yields the messages with each turn's calls followed at once by their results, one each and in order.

    The calls' ids must be unique.
    """
    answers: dict[str, Message] = {}
    for message in messages:
        for result in results_in([message]):
            answers.setdefault(result.call_id, message)
    placed: set[int] = set()
    for message in _join_split_replies(messages):
        if message.role == "tool" and id(message) not in placed:
            losses.append("a tool result that answers no call: it is sent as the user's words")
            yield Message("user", tuple(map(_result_as_text, message.parts)))
        elif message.role != "tool":
            yield message
        for call in _calls_in(message):
            if call.id not in answers:
                losses.append(f'an unanswered call to "{call.name}": it is given an error as its result')
            answer = answers.get(call.id) or Message("tool", (ToolResult(call.id, _NO_RESULT, call.name, True),))
            placed.add(id(answer))
            yield answer


def _calls_in(message: Message) -> list[ToolCall]:
    return [part for part in message.parts if isinstance(part, ToolCall)]


def _join_split_replies(messages: Sequence[Message]) -> list[Message]:
    """Joins the model's messages that follow a tool call to it. Some clients send each part of a reply on its own."""
    joined: list[Message] = []
    for message in messages:
        continues_reply = joined and joined[-1].role == message.role == "assistant"
        if continues_reply and _calls_in(joined[-1]):
            joined[-1] = Message("assistant", joined[-1].parts + message.parts)
        else:
            joined.append(message)
    return joined


def _result_as_text(part: Part) -> Part:
    if isinstance(part, ToolResult):
        return Text(f"A tool returned: {part.content}")
    return part


def media_after_results(messages: Sequence[Message]) -> Iterator[Message]:
    """Moves the images in tools' results to a user message after them, for where a result can only be text."""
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


def user_first_and_last(messages: Sequence[Message], losses: list[str]) -> list[Message]:
    """Moves the system messages to the start, and has the user speak first and last, as some providers need."""
    system = [message for message in messages if message.role == "system"]
    rest = [message for message in messages if message.role != "system"]
    if not rest:
        return [Message("user", message.parts) for message in system]
    if list(messages[: len(system)]) != system:
        losses.append("the place of a system message inside the conversation: it moves to the start")
    model_opens = rest[0].role == "assistant"
    model_ends = rest[-1].role == "assistant"
    if model_opens:
        rest.insert(0, _CONTINUE)
    if model_ends:
        rest.append(_CONTINUE)
    if model_opens or model_ends:
        losses.append('a conversation that the model opens or ends: the user is made to say "Continue." there')
    return system + rest
