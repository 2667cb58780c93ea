"""Answers in the model's place."""

import json
import re
from typing import Any

from tripup.config.scripted import Scripted
from tripup.core.calls import Source
from tripup.core.neutral import ModelReply, ModelRequest, Part, RawResponse, Stop, Text, ToolCall, Usage
from tripup.core.values import is_free_text
from tripup.errors import TripupError, did_you_mean
from tripup.proxy.exchange import Exchange
from tripup.proxy.model_codec import ModelCodec
from tripup.proxy.scripted.plans import ConversationPlan, prompt_in
from tripup.proxy.scripted.progress import Progress
from tripup.proxy.scripted.reading import alarms, is_data, tokens
from tripup.store.recording.identity import Lines

_MOST_STRAYS = 5
_PROTOCOL = re.compile(r"```|^\s*(thought|action|final answer):|<(code|tool_call)>", re.IGNORECASE | re.MULTILINE)


class Stuck(Exception):
    """The plan cannot go on."""

    def __init__(self, what: str, why: str) -> None:
        super().__init__(why)
        self.what = what


class StandIn:
    def __init__(self, plans: list[ConversationPlan], settings: Scripted) -> None:
        self._plans, self._settings = plans, settings
        self.in_baseline = True  # where being stuck is a mistake in the set-up
        self.complaint = ""

    def __call__(self, exchange: Exchange) -> RawResponse:
        call, codec, request = exchange.call, exchange.codec, exchange.call.request
        assert request and isinstance(codec, ModelCodec)
        progress = Progress(self._plan_for(exchange.lines), request.messages, prompt_in(exchange.lines))
        try:
            parts = self._next(progress, request)
        except Stuck as stuck:
            parts = [] if self.in_baseline else self._giving_up(progress, request, stuck.what)
            call.note = f"the stand-in cannot go on: {stuck}"
        if not parts:
            call.source = Source.MISS
            self.complaint = self.complaint or call.note
            return codec.made_up(f"tripup: {call.note}")
        call.source = Source.SCRIPT
        stop = Stop.TOOL if any(isinstance(part, ToolCall) for part in parts) else Stop.END
        usage = Usage(sum(map(len, exchange.lines)) // 4, len(str(parts)) // 8)
        reply = ModelReply(
            tuple(parts), stop, f"scripted_{call.key[:16]}_{len(request.messages)}", request.model, usage
        )
        return codec.dialect.write_reply(codec.request, reply)

    def end_baseline(self) -> None:
        """Raises TripupError if the plan could not be followed with no fault."""
        if self.in_baseline and self.complaint:
            raise TripupError(
                f"with no fault set, {self.complaint}\nCorrect the task's script; or if it has none, run once with "
                "--model live, which records the agent as it is now."
            )
        self.in_baseline = False

    def _plan_for(self, lines: Lines) -> ConversationPlan:
        def likeness(plan: ConversationPlan) -> float:
            ours, theirs = tokens(" ".join(lines[: len(plan.opening)])), tokens(" ".join(plan.opening))
            return len(ours & theirs) / max(1, len(ours | theirs))

        return max(self._plans, key=likeness)

    def _next(self, progress: Progress, request: ModelRequest) -> list[Part]:
        move, plan, offered = progress.move, progress.plan, [tool.name for tool in request.tools]
        if progress.strays > _MOST_STRAYS:
            raise Stuck("a tool call", "its calls keep reaching the agent as other calls")
        for ask in progress.pending:
            if ask.name not in offered:
                raise Stuck(ask.name, f'the agent offers no tool "{ask.name}". {did_you_mean(ask.name, offered)}')
            if progress.failures[ask] > self._settings.retries:
                raise Stuck(ask.name, f"the result of {ask.name} is of no use, since {progress.flaws[ask]}")
        self._mind_the_prompt(progress, request)
        if move.asks and not progress.pending:
            raise Stuck("the last step", 'the plan ends with a tool call. Add a step such as { say = "Done." }')

        def filled(value: Any) -> Any:
            return plan.fill(value, move, progress.results, progress.prompt)

        calls = [_call(request, n, ask.name, filled(ask.arguments)) for n, ask in enumerate(progress.pending)]
        return [*([Text(filled(move.text))] if move.text or not calls else []), *calls]

    def _mind_the_prompt(self, progress: Progress, request: ModelRequest) -> None:
        """Some agents fetch for themselves, or parse actions from text, and put what came back in a message."""
        move = progress.move
        if not move.prompt or not progress.is_on_track or progress.is_done:
            return
        signs = progress.plan.lacks(move, progress.prompt)
        if request.messages and request.messages[-1].role == "user":
            signs |= alarms(f"user: {request.messages[-1].text}", whole=True) - alarms(move.prompt, whole=True)
        if self.in_baseline:
            move.excused |= signs
        elif signs - move.excused:
            raise Stuck("a step", "a message shows an error, or lacks a value that the plan needs")

    def _giving_up(self, progress: Progress, request: ModelRequest, what: str) -> list[Part]:
        """Nothing, where the agent expects a form in which the stand-in does not know how to say it."""
        made, last = ", ".join(dict.fromkeys(ask.name for ask in progress.results)), progress.plan.moves[-1]
        done = f"I had already run {made}. " * bool(made) + "The last step may or may not have gone through."
        words = self._settings.give_up.replace("{what}", what).replace("{done}", done)
        if not last.asks:
            return [] if is_data(last.text) or _PROTOCOL.search(last.text) else [Text(words)]
        answer = last.asks[-1]  # a framework's tool for the final answer
        if isinstance(answer.arguments, dict) and len(answer.arguments) == 1:
            ((name, value),) = answer.arguments.items()
            if answer.usual is None and is_free_text(name, value) and re.search("final|answer|finish", answer.name):
                return [_call(request, 0, answer.name, {name: words})]
        return []


def _call(request: ModelRequest, number: int, name: str, arguments: Any) -> ToolCall:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False, default=str)
    return ToolCall(f"call_s{len(request.messages)}_{number}", name, text)
