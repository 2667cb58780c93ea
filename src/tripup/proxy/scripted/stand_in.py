"""Answers in the model's place."""

import json
import re
from typing import Any

from tripup.config.scripted import Scripted
from tripup.core.calls import Source
from tripup.core.estimate import CHARACTERS_PER_TOKEN
from tripup.core.neutral import ModelReply, ModelRequest, Part, RawResponse, Stop, Text, ToolCall, Usage
from tripup.core.values import is_free_text
from tripup.errors import TripupError, did_you_mean
from tripup.proxy.exchange import Exchange
from tripup.proxy.model_codec import ModelCodec
from tripup.proxy.scripted.plans import ConversationPlan, prompt_in
from tripup.proxy.scripted.progress import Progress
from tripup.proxy.scripted.reading import failure_signs, is_data, tokens
from tripup.store.recording.identity import Lines

_MOST_UNPLANNED_CALLS = 5
_PROTOCOL = re.compile(r"```|^\s*(thought|action|final answer):|<(code|tool_call)>", re.IGNORECASE | re.MULTILINE)


class Stuck(Exception):
    """The plan cannot go on."""

    def __init__(self, what: str, why: str) -> None:
        super().__init__(why)
        self.what = what  # that it could not do, for the answer in which it gives up


class StandIn:
    """Answers each model request with the next step of the nearest plan, and gives up if the plan cannot go on."""

    def __init__(self, plans: list[ConversationPlan], settings: Scripted) -> None:
        self._plans = plans
        self._settings = settings
        self._in_baseline = True  # where being stuck is a mistake in the set-up
        self._first_failure = ""

    def __call__(self, exchange: Exchange) -> RawResponse:
        call = exchange.call
        codec = exchange.codec
        request = call.request
        assert request and isinstance(codec, ModelCodec)
        progress = Progress(self._plan_for(exchange.lines), request.messages, prompt_in(exchange.lines))
        try:
            parts = self._next(progress, request)
        except Stuck as stuck:
            parts = [] if self._in_baseline else self._giving_up(progress, request, stuck.what)
            call.note = f"the stand-in cannot go on: {stuck}"
        if not parts:
            call.source = Source.MISS
            self._first_failure = self._first_failure or call.note
            return codec.made_up(f"tripup: {call.note}")
        call.source = Source.SCRIPT
        stop = Stop.TOOL if any(isinstance(part, ToolCall) for part in parts) else Stop.END
        usage = Usage(sum(map(len, exchange.lines)) // CHARACTERS_PER_TOKEN, len(str(parts)) // 8)
        reply = ModelReply(
            tuple(parts), stop, f"scripted_{call.key[:16]}_{len(request.messages)}", request.model, usage
        )
        return codec.dialect.write_reply(codec.request, reply)

    def end_baseline(self) -> None:
        """Raises TripupError if the plan could not be followed with no fault."""
        if self._in_baseline and self._first_failure:
            raise TripupError(
                f"with no fault set, {self._first_failure}\nCorrect the task's script; or if it has none, run "
                "once with --model live, which records the agent as it is now."
            )
        self._in_baseline = False

    def _plan_for(self, lines: Lines) -> ConversationPlan:
        def likeness(plan: ConversationPlan) -> float:
            ours = tokens(" ".join(lines[: len(plan.opening)]))
            theirs = tokens(" ".join(plan.opening))
            return len(ours & theirs) / max(1, len(ours | theirs))

        return max(self._plans, key=likeness)

    def _next(self, progress: Progress, request: ModelRequest) -> list[Part]:
        """Returns the parts of the next reply, or raises `Stuck`."""
        step = progress.step
        plan = progress.plan
        offered = [tool.name for tool in request.tools]
        if progress.unplanned_calls > _MOST_UNPLANNED_CALLS:
            raise Stuck("a tool call", "its calls keep reaching the agent as other calls")
        for planned in progress.pending:
            if planned.name not in offered:
                hint = did_you_mean(planned.name, offered)
                raise Stuck(planned.name, f'the agent offers no tool "{planned.name}". {hint}')
            if progress.failures[planned] > self._settings.retries:
                raise Stuck(planned.name, f"the result of {planned.name} is of no use, since {progress.flaws[planned]}")
        self._check_prompt(progress, request)
        if step.calls and not progress.pending:
            raise Stuck("the last step", 'the plan ends with a tool call. Add a step such as { say = "Done." }')

        def filled(value: Any) -> Any:
            return plan.fill(value, step, progress.results, progress.prompt)

        calls = [
            _call(request, n, planned.name, filled(planned.arguments)) for n, planned in enumerate(progress.pending)
        ]
        if calls and not step.text:
            return list(calls)
        return [Text(filled(step.text)), *calls]

    def _check_prompt(self, progress: Progress, request: ModelRequest) -> None:
        """Raises `Stuck` if a message shows a failure.

        Some agents fetch for themselves, or parse actions from text, and put what came back in a message.
        """
        step = progress.step
        if not step.prompt or not progress.is_on_track or progress.is_done:
            return
        signs = progress.plan.lacks(step, progress.prompt)
        if request.messages and request.messages[-1].role == "user":
            signs |= failure_signs(f"user: {request.messages[-1].text}", whole=True) - failure_signs(
                step.prompt, whole=True
            )
        if self._in_baseline:
            step.excused |= signs
        elif signs - step.excused:
            raise Stuck("a step", "a message shows an error, or lacks a value that the plan needs")

    def _giving_up(self, progress: Progress, request: ModelRequest, what: str) -> list[Part]:
        """Returns a reply that gives up, or nothing if the agent expects a form that the stand-in does not know."""
        last = progress.plan.replies[-1]
        made = ", ".join(dict.fromkeys(planned.name for planned in progress.results))
        done = "The last step may or may not have gone through."
        if made:
            done = f"I had already run {made}. {done}"
        words = self._settings.give_up.replace("{what}", what).replace("{done}", done)
        if not last.calls:
            has_a_form = is_data(last.text) or _PROTOCOL.search(last.text)
            return [] if has_a_form else [Text(words)]
        answer = last.calls[-1]  # a framework's tool for the final answer
        if isinstance(answer.arguments, dict) and len(answer.arguments) == 1:
            ((name, value),) = answer.arguments.items()
            if (
                answer.baseline_result is None
                and is_free_text(name, value)
                and re.search("final|answer|finish", answer.name)
            ):
                return [_call(request, 0, answer.name, {name: words})]
        return []


def _call(request: ModelRequest, number: int, name: str, arguments: Any) -> ToolCall:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False, default=str)
    return ToolCall(f"call_s{len(request.messages)}_{number}", name, text)
