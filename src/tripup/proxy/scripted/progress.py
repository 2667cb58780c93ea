"""How far a conversation has come along its plan, worked out from the request alone."""

from collections import Counter
from collections.abc import Sequence

from tripup.core.neutral import Message, ToolCall, ToolResult
from tripup.core.text import clip
from tripup.core.values import json_or_text, leaves
from tripup.proxy.scripted.plans import Ask, ConversationPlan, PlannedReply, Results
from tripup.proxy.scripted.reading import alarms, tokens


class Progress:
    def __init__(self, plan: ConversationPlan, messages: Sequence[Message], prompt: str) -> None:
        self.plan, self.prompt = plan, prompt
        self.results: Results = {}
        self.failures: Counter[Ask] = Counter()
        self.flaws: dict[Ask, str] = {}
        self.strays = 0  # calls that the plan does not hold, as when a fault has renamed one
        self.is_on_track = True  # the latest reply was taken as it was meant
        self._place = 0
        parts = [part for message in messages for part in message.parts]
        self._shown = {part.call_id: part for part in parts if isinstance(part, ToolResult)}
        earlier = sum(line.startswith("assistant: ") for line in plan.opening)  # examples, or a saved conversation
        for message in [message for message in messages if message.role == "assistant"][earlier:]:
            self._take(message)

    @property
    def move(self) -> PlannedReply:
        """The next; or the last again, if the agent asks for more."""
        return self.plan.moves[min(self._place, len(self.plan.moves) - 1)]

    @property
    def is_done(self) -> bool:
        return self._place >= len(self.plan.moves)

    @property
    def pending(self) -> list[Ask]:
        return [ask for ask in self.move.asks if ask not in self.results]

    def _take(self, message: Message) -> None:
        move, calls = self.move, [part for part in message.parts if isinstance(part, ToolCall)]
        for call in calls:
            self._take_call(call)
        if move.asks:
            self.is_on_track = not self.pending
        else:
            meant, said = tokens(self.plan.fill(move.text, move, self.results, self.prompt)), tokens(message.text)
            self.is_on_track = not calls and len(meant & said) >= 0.9 * len(meant)
        self._place += self.is_on_track

    def _take_call(self, call: ToolCall) -> None:
        sent = set(leaves(json_or_text(call.arguments)))
        alike = [ask for ask in self.pending if ask.name == call.name]
        if not alike:
            self.strays += 1
            return
        ask, result = max(alike, key=lambda ask: len(sent & set(leaves(ask.arguments)))), self._shown.get(call.id)
        if result is None:
            flaw = "it had no result"
        elif result.is_error and not (ask.usual and alarms(ask.usual)) and result.content != ask.usual:
            flaw = "it is an error"
        elif not (flaw := self.plan.flaw(ask, result.content)):
            self.results[ask] = result.content
            return
        self.failures[ask] += 1
        self.flaws[ask] = f"{flaw}: {clip(result.content, 200)}" if result else flaw
