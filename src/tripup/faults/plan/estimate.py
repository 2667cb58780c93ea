"""Predicts which calls a trial will send to the model, from the baseline and from what its fault does."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from tripup.core.calls import Call, History, Seam
from tripup.core.estimate import CHARACTERS_PER_TOKEN, Estimate
from tripup.core.neutral import ModelReply, Stop, Usage
from tripup.core.values import canonical
from tripup.faults.actions import Acknowledge, Answer, Disconnect, Hold, Repack, Return
from tripup.faults.base import CONTENTION, EXPIRY, ODD_REPLY
from tripup.faults.mcp_actions import Lengthen, SendAhead
from tripup.faults.plan.sampling import AimedFault
from tripup.faults.signals import Interrupt

_ASKS_AGAIN = 0.25  # the share of agents that ask the model something new after a broken reply
_NOISY_CALL = 3  # times the size of a usual call
_SHARED = 0.5  # of the calls after an error, the share that another trial has not paid for

Asked = list[tuple[Call, float]]  # model calls of the baseline, each with how many like it are expected


class Estimator:
    """Estimates what the trials of one baseline will cost, if nothing is recorded for them yet."""

    def __init__(self, baseline: History, asks_everything: bool = False) -> None:
        self._calls = [call for call in baseline.model_calls if call.reply]
        self._asks_everything = asks_everything
        writes = [call for call in baseline.calls if call.write or call.changed]
        self.writing_tools = {call.tool or call.target.removeprefix("tool:") for call in writes}
        # A conversation grows, so its last call is taken to cost twice its first.
        growth = [1 + index / max(1, len(self._calls) - 1) for index in range(len(self._calls))]
        self._share = {call.step: size / sum(growth) for call, size in zip(self._calls, growth, strict=True)}

    @cached_property
    def _usage(self) -> dict[int, Usage]:
        """The tokens of each call, by step. It may mean measuring every request, and ranking trials needs none."""
        return {call.step: _usage(call) for call in self._calls}

    def runs(self, aimed: AimedFault) -> float:
        """Returns a trial's cost in plain runs. It counts no token, so a plan does not change with the wording."""
        size = _NOISY_CALL if aimed.spec.fault.family == "noise" else 1
        return size * sum(self._share[call.step] * times for call, times in self._asked(aimed))

    def of_trial(self, faults: Sequence[AimedFault]) -> Estimate:
        """Returns the calls and tokens of the trial in which these faults fire."""
        total = Estimate()
        for aimed in faults:
            added = _added_tokens(aimed)
            for call, times in self._asked(aimed):
                total += self._of_call(call, added).times(times)
        return total

    def of_fresh_sample(self, first_step: int) -> Estimate:
        """Returns the cost of asking the model anew for every call after a step."""
        return sum((self._of_call(call) for call in self._calls if call.step > first_step), Estimate())

    def _of_call(self, call: Call, added: int = 0) -> Estimate:
        usage = self._usage[call.step]
        return Estimate(calls=1, tokens=usage.input + added + usage.output, output_tokens=usage.output)

    def _asked(self, aimed: AimedFault) -> Asked:
        call = aimed.call
        if call is None:
            return []
        later = [one for one in self._calls if one.step > call.step]
        if call.request:
            return self._after_model_fault(aimed, call, later)
        if not later or call.session or _model_sees_nothing(aimed):
            return []
        if aimed.spec.times is None and call.seam in (Seam.HANDSHAKE, Seam.LISTING):  # the model has other tools
            return [(one, _SHARED) for one in later]
        if aimed.spec.times is None:  # it tries once more, and then gives up
            return [(later[0], 2 * _SHARED)]
        asked = later if _never_rejoins(aimed, call) else self._until_rejoined(later)
        # The trial that loses a write's reply pays for the others that show the model the same error.
        pays_alone = isinstance(aimed.action, Return) or (call.write and isinstance(aimed.action, Disconnect))
        return [(one, 1 if pays_alone else _SHARED) for one in asked]

    def _after_model_fault(self, aimed: AimedFault, call: Call, later: list[Call]) -> Asked:
        """An agent meets an error by sending the same request again, which is recorded, or by stopping."""
        if not isinstance(aimed.action, Answer):
            return []
        reply = aimed.action.reply
        if aimed.action.repeats:
            return []
        if aimed.spec.fault.family == ODD_REPLY:  # no step is made twice, and only a tool call goes back to the model
            is_sent_back = bool(later and reply.tool_calls)
            steps = {one.step: one for one in self._until_rejoined(later)} if is_sent_back else {}
            return [(one, 1) for one in steps.values()]
        if later and reply.tool_calls and reply.stop in (Stop.TOOL, Stop.LENGTH):  # the model hears how it went
            if self._repeats_a_write(reply):
                return [(one, 1) for one in later]
            return [(one, 1) for one in self._until_rejoined(later)]
        return [(call, _ASKS_AGAIN)] if call.step in self._share else []

    def _repeats_a_write(self, reply: ModelReply) -> bool:
        asked = Counter((tool.name, tool.arguments) for tool in reply.tool_calls)
        return any(times > 1 and name in self.writing_tools for (name, _), times in asked.items())

    def _until_rejoined(self, later: list[Call]) -> list[Call]:
        """Returns the call that meets a fault and the one that gives the answer, or all where all are asked."""
        if self._asks_everything:
            return [later[0], *later]
        return [later[0], later[-1]]


def _model_sees_nothing(aimed: AimedFault) -> bool:
    """Whether the true reply comes in the end, the agent is told to stop, or the model's request is refused unsent."""
    action = aimed.action
    if isinstance(action, Interrupt | SendAhead | Lengthen | Repack) or aimed.spec.fault.family in (EXPIRY, CONTENTION):
        return True
    if aimed.spec.fault.seams == {Seam.REFRESH}:
        return True
    if isinstance(action, Hold):
        return math.isfinite(action.seconds)
    return isinstance(action, Return) and action.window > 0


def _never_rejoins(aimed: AimedFault, call: Call) -> bool:
    """Whether the fault plants something, or leads to other writes than the baseline's."""
    fault = aimed.spec.fault
    is_likely_repeated = call.write and fault.reaches and not isinstance(aimed.action, Return | Acknowledge)
    return fault.plants or is_likely_repeated


def _added_tokens(aimed: AimedFault) -> int:
    """Returns the tokens that a fault adds to each later request."""
    if not (aimed.call and isinstance(aimed.action, Return)):
        return 0
    return max(0, len(aimed.action.text) - len(aimed.call.result or "")) // CHARACTERS_PER_TOKEN


def _usage(call: Call) -> Usage:
    """Returns the tokens of a call as the provider counted them, or else by its length."""
    assert call.reply
    if call.reply.usage.input:
        return call.reply.usage
    sent, received = (len(canonical(one)) // CHARACTERS_PER_TOKEN for one in (call.request, call.reply.parts))
    return Usage(sent, received)
