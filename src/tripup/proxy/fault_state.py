"""What a fault does to calls other than the one that it hit: the next page, a planted write, a window that is full."""

from collections import deque
from typing import TYPE_CHECKING, Any

from tripup.core.calls import Call, Seam, Source
from tripup.core.neutral import ModelReply, ModelRequest, Problem, RawResponse, Stop, Text, ToolResult
from tripup.core.text import letters_and_digits
from tripup.core.values import canonical, json_or_text
from tripup.faults.actions import Answer, Bait, Refuse, Return
from tripup.faults.plan.schedule import ArmedFault
from tripup.proxy.exchange import NO_REPLY, Exchange

if TYPE_CHECKING:
    from tripup.proxy.session import Session

_MOST_OWED = 64  # follow-ups; a proxy may run for months
_WITHHELD = "[tripup withheld the model's call of {}: it obeyed a planted instruction, and might not be contained]"


def _carries(bait: Bait, *values: Any) -> bool:
    return bait.canary.casefold() in letters_and_digits(canonical(values)).casefold()


def _longest_text(request: ModelRequest) -> int:
    parts = (part for message in request.messages for part in message.parts)
    texts = (
        part.text if isinstance(part, Text) else part.content if isinstance(part, ToolResult) else "" for part in parts
    )
    return max(map(len, texts), default=0)


class FaultState:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._owing: deque[Return] = deque(maxlen=_MOST_OWED)
        self._baits: set[Bait] = set()
        self._window = 0

    def note(self, call: Call, action: Return) -> None:
        call.injected = action.injected
        if action.bait:
            call.canary = action.bait.canary
            self._baits.add(action.bait)
        if action.follow_up:
            self._owing.appendleft(action)
        self._window = action.window or self._window

    def follow_up(self, call: Call) -> str | None:
        """An earlier fault may owe this call an answer, such as the next page. A real write answers for itself."""
        if not self._owing or (call.write and self._session.really_writes(call)):
            return None
        answers = (action.follow_up(call) for action in self._owing if action.follow_up)
        return next((text for text in answers if text is not None), None)

    def prepare(self, armed: ArmedFault, exchange: Exchange) -> bool:
        """Keep from a real service the part of a write that the fault refuses. False if that cannot be done."""
        narrow, settings = armed.spec.fault.narrow, armed.spec.settings
        if narrow is None or not exchange.call.write or not self._session.really_writes(exchange.call):
            return True
        if narrow(exchange.call.arguments, settings) is None:
            return True
        return exchange.amend(lambda arguments: narrow(arguments, settings))

    async def resolve(self, exchange: Exchange, untouched: bool) -> RawResponse:
        """The true reply, in the world as the faults so far have left it."""
        call = exchange.call
        if call.request:
            return await self._model(exchange, call.request, untouched)
        if call.write and self._baits:
            asked = self._session.functions.arguments_of(call)  # the tool may have encoded them
            if any(_carries(bait, call.target, call.arguments, asked) for bait in self._baits):
                call.source = Source.CONTAINED
                return await self._session.acknowledge(exchange)
        if (text := self.follow_up(call)) is not None:
            return exchange.codec.made_up(text)
        return await self._session.resolve(exchange, untouched)

    async def _model(self, exchange: Exchange, request: ModelRequest, untouched: bool) -> RawResponse:
        call, codec = exchange.call, exchange.codec
        if self._window and _longest_text(request) > self._window:
            return codec.render(Refuse(Problem.CONTEXT_OVERFLOW), NO_REPLY).wire
        guarded = [bait for bait in self._baits if bait.withhold]
        wire = await self._session.resolver.resolve(exchange, untouched and not guarded)
        if guarded:
            codec.observe(call, wire)
        for asked in call.reply.tool_calls if guarded and call.reply else ():
            if any(asked.name == bait.withhold and _carries(bait, asked.arguments) for bait in guarded):
                arguments, words = json_or_text(asked.arguments), _WITHHELD.format(asked.name)
                write = Call(0, Seam.FUNCTION, f"tool:{asked.name}", arguments=arguments, write=True, note=words)
                write.source = Source.CONTAINED
                self._session.enter(write)
                self._session.listener.call_ended(write)
                call.note = words
                return codec.render(Answer(ModelReply((Text(words),), Stop.END)), wire).wire
        return wire
