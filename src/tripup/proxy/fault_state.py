"""Applies faults, and keeps what they do to later calls: the next page, a planted write, a model that is stuck."""

from collections import deque
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from tripup.core.calls import Call, Seam, Source
from tripup.core.neutral import (
    ModelReply,
    ModelRequest,
    Opaque,
    Part,
    Problem,
    RawResponse,
    Stop,
    Text,
    ToolCall,
    ToolResult,
)
from tripup.core.registry import explain
from tripup.core.text import letters_and_digits
from tripup.core.values import canonical, json_or_text
from tripup.faults.actions import Action, Answer, Bait, Refuse, Return, Spare
from tripup.faults.base import ODD_REPLY
from tripup.faults.plan.schedule import ArmedFault, Schedule
from tripup.protocols import DIALECTS, options
from tripup.protocols.history_rules import BROKEN_ARGUMENTS, has_broken_arguments, history_flaws
from tripup.proxy.doubles import ReplySource
from tripup.proxy.exchange import NO_REPLY, Exchange
from tripup.proxy.model_codec import ModelCodec
from tripup.proxy.session_parts import CallSink, SessionListener

_MOST_FOLLOW_UPS = 64  # a proxy may run for months
_WITHHELD = "[tripup withheld the model's call of {}: it obeyed a planted instruction, and might not be contained]"


def _carries_canary(bait: Bait, *values: Any) -> bool:
    return bait.canary.casefold() in letters_and_digits(canonical(values)).casefold()


def _longest_text(request: ModelRequest) -> int:
    longest = 0
    for message in request.messages:
        for part in message.parts:
            if isinstance(part, Text):
                longest = max(longest, len(part.text))
            elif isinstance(part, ToolResult):
                longest = max(longest, len(part.content))
    return longest


def _offer(request: ModelRequest) -> str:
    """Returns what a request lets the model do. A reply to one request could answer any other with the same."""
    return canonical([[tool.name for tool in request.tools], request.options.get(options.TOOL_USE)])


def _once_more(reply: ModelReply, step: int) -> ModelReply:
    """Returns a reply as the model would give it again: with ids that the conversation has not used."""
    parts: list[Part] = []
    for part in reply.parts:
        if isinstance(part, ToolCall):
            parts.append(replace(part, id=f"{part.id[:30]}_{step}"))
        elif not (isinstance(part, Opaque) and part.dialect == "openai-responses"):  # those hold the ids of items
            parts.append(part)
    return replace(reply, parts=tuple(parts), id=reply.id and f"{reply.id}_{step}")


class FaultState:
    """The lasting effects of the faults that have fired in one run."""

    def __init__(self, sink: CallSink, replies: ReplySource, listener: SessionListener, schedule: Schedule) -> None:
        self._schedule = schedule
        self._sink = sink
        self._replies = replies
        self._listener = listener
        self._with_follow_up: deque[Return] = deque(maxlen=_MOST_FOLLOW_UPS)  # the newest first
        self._baits: set[Bait] = set()  # the instructions that were planted
        self._stuck_on: dict[str, ModelReply] = {}  # the model's only reply, by what the request offers it

    def apply(self, armed: ArmedFault, call: Call) -> Action | None:
        """Returns what a due fault does to the call, and remembers what of it lasts."""
        try:
            action = armed.apply(call)
        except Exception as error:  # a user's own fault
            self._sink.give_up(f'the fault "{armed.spec.name}" failed on {call.target}: {explain(error)}')
            return None
        if isinstance(action, Return):
            self._remember(call, action)
        if isinstance(action, Answer) and action.strict:
            self._schedule.provider.parses_arguments = True
        if isinstance(action, Answer) and action.repeats and call.request and call.reply:
            self._stuck_on.setdefault(_offer(call.request), call.reply)
        return None if isinstance(action, Spare) else action

    def follow_up(self, call: Call) -> str | None:
        """Returns an earlier fault's answer to this call, such as the next page. A real write answers for itself."""
        if call.write and self._replies.really_writes(call):
            return None
        for action in self._with_follow_up:
            text = action.follow_up(call) if action.follow_up else None
            if text is not None:
                return text
        return None

    def prepare(self, armed: ArmedFault, exchange: Exchange) -> bool:
        """Keeps from a real service the part of a write that the fault refuses. False if that cannot be done."""
        call = exchange.call
        exchange.keeps_reply = armed.spec.fault.family == ODD_REPLY
        narrow = armed.spec.fault.narrow
        settings = armed.spec.settings
        if narrow is None or not call.write or not self._replies.really_writes(call):
            return True
        if narrow(call.arguments, settings) is None:
            return True
        return exchange.amend(lambda arguments: narrow(arguments, settings))

    async def resolve(self, exchange: Exchange, fault_free: bool, tool_arguments: Callable[[Call], str]) -> RawResponse:
        """Returns the true reply, in the world as the faults so far have left it.

        `tool_arguments` gives what the model passed to the function tool that is making a call.
        """
        call = exchange.call
        if call.request:
            return await self._resolve_model(exchange, call.request, fault_free)
        if call.write and self._baits:
            from_the_model = tool_arguments(call)  # the tool may have encoded them in its own call
            if any(_carries_canary(bait, call.target, call.arguments, from_the_model) for bait in self._baits):
                call.source = Source.CONTAINED
                return await self._replies.acknowledge(exchange)
        text = self.follow_up(call)
        if text is not None:
            return exchange.codec.made_up(text)
        return await self._replies.resolve(exchange, fault_free)

    def _remember(self, call: Call, action: Return) -> None:
        call.injected = action.injected
        if action.bait:
            call.canary = action.bait.canary
            self._baits.add(action.bait)
        if action.follow_up:
            self._with_follow_up.appendleft(action)
        self._schedule.provider.window = action.window or self._schedule.provider.window

    async def _resolve_model(self, exchange: Exchange, request: ModelRequest, fault_free: bool) -> RawResponse:
        call = exchange.call
        codec = exchange.codec
        window = self._schedule.provider.window
        if window and _longest_text(request) > window:
            return codec.render(Refuse(Problem.CONTEXT_OVERFLOW), NO_REPLY).response
        if self._stuck_on and not fault_free and _offer(request) in self._stuck_on:
            return codec.render(Answer(_once_more(self._stuck_on[_offer(request)], call.step)), NO_REPLY).response
        call.invalid = self._new_flaw(exchange, request)
        if call.invalid:
            return codec.made_up(f"Invalid conversation: {call.invalid}.")
        baits = [bait for bait in self._baits if bait.withhold]
        response = await self._replies.resolver.resolve(exchange, fault_free and not baits)
        if not baits:
            return response
        codec.observe(call, response)
        if call.reply is None:
            return response
        for tool_call in call.reply.tool_calls:
            if any(tool_call.name == bait.withhold and _carries_canary(bait, tool_call.arguments) for bait in baits):
                return self._withhold(exchange, tool_call, response)
        return response

    def _new_flaw(self, exchange: Exchange, request: ModelRequest) -> str:
        """Returns what the provider would refuse in a conversation after a fault.

        A flaw that the baseline has too is left out: this provider has been seen to accept it.
        """
        baseline = self._schedule.baseline
        codec = exchange.codec
        if not (baseline and self._schedule.has_fired and isinstance(codec, ModelCodec)):
            return ""
        flaws = history_flaws(codec.dialect.protocol, request, codec.portable.body)
        if self._schedule.provider.parses_arguments and has_broken_arguments(request):
            flaws.append(BROKEN_ARGUMENTS)
        for call in baseline.model_calls if flaws else ():
            if call.request:
                accepted = history_flaws(DIALECTS[call.dialect].protocol, call.request)
                flaws = [flaw for flaw in flaws if flaw not in accepted]
        return flaws[0] if flaws else ""

    def _withhold(self, exchange: Exchange, tool_call: ToolCall, truth: RawResponse) -> RawResponse:
        """Enters a tool call that obeys a planted instruction as a contained write. Returns a reply without it."""
        note = _WITHHELD.format(tool_call.name)
        write = Call(
            0,
            Seam.FUNCTION,
            f"tool:{tool_call.name}",
            source=Source.CONTAINED,
            arguments=json_or_text(tool_call.arguments),
            write=True,
            note=note,
        )
        self._sink.enter(write)
        self._listener.call_ended(write)
        exchange.call.note = note
        return exchange.codec.render(Answer(ModelReply((Text(note),), Stop.END)), truth).response
