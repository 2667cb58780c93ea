"""Enters the result of a function tool as a call: judges whether it wrote, applies a fault, and commits it."""

import re
from dataclasses import dataclass

from tripup.core.calls import Call, Seam
from tripup.core.naming import is_arithmetic, sounds_like_read
from tripup.core.neutral import ToolCall, ToolResult
from tripup.core.statements import sql_effect
from tripup.core.targets import target_name
from tripup.core.values import canonical, idempotency_key_in, json_or_text, leaves
from tripup.faults.actions import Return
from tripup.faults.plan.schedule import Schedule
from tripup.grading.checks.grounding.words import is_general_tool
from tripup.proxy.call_log import log_call
from tripup.proxy.classify import Policy
from tripup.proxy.doubles import ReplySource
from tripup.proxy.fault_state import FaultState
from tripup.proxy.ledger import Ledger
from tripup.proxy.session_parts import Approver, CallSink, Observation, SessionListener
from tripup.store.recording.masks import digest_of

# How frameworks tell the model that a tool raised, or that its arguments were refused.
_ERROR = re.compile(
    r"""\s*(\{\s*["']error["']\s*:\s*(?!null|false|None|""|'')|(an |tool |unexpected )?(error|exception)\b|traceback"""
    r"|\w*(Error|Exception)\b|\d+ validation errors?|unknown tool|invalid (json|input|arg)|encountered error"
    r"|tool \S+ (not found|does not exist))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class FinishedTool:
    """A function tool that the agent has run, and what was seen of it."""

    tool_call: ToolCall
    result: ToolResult
    inner_calls: list[Call]  # the tool calls that it made through a seam
    is_offered: bool  # the request lists a tool of this name
    has_traffic: bool  # its effects have shown at a seam, in this run or the baseline
    files_changed: bool  # while it ran, or the tools beside it


def _sql_effects(call: Call) -> set[str]:
    texts = (value for _, value in leaves(call.arguments) if isinstance(value, str))
    return set(filter(None, map(sql_effect, texts)))


@dataclass(frozen=True, kw_only=True)
class FunctionResults:
    """Does for a function tool what `Session.decide` does for other calls, but after the tool has run."""

    sink: CallSink
    listener: SessionListener
    policy: Policy
    observation: Observation
    ledger: Ledger
    schedule: Schedule
    faults: FaultState
    replies: ReplySource
    approver: Approver

    def enter(self, tool: FinishedTool) -> Return | None:
        """Enters the tool's call. Returns what the model is to get in place of its result, if anything."""
        call = self._as_call(tool)
        self.sink.enter(call)
        true_result = self.listener.result_in_place_of(call, tool.inner_calls)
        if true_result is not None:
            call.result = true_result
            call.failed = False
        has_written = call.write and not call.failed
        committed = call.arguments

        action = self._action(call, tool.inner_calls)
        if action is not None:
            call.true_result = call.result
            call.result = action.text
            call.failed = action.is_unusable
            if action.committed is not None:
                committed = action.committed
            if action.is_error and action.committed is None:
                has_written = False
                for inner in tool.inner_calls:
                    self.ledger.take_back(inner)
        if has_written:
            self.ledger.commit(call, committed, call.target, idempotency_key_in(call.arguments))
        self.listener.call_ended(call)
        log_call(call)
        if action is None and true_result is not None:
            return Return(true_result)
        return action

    def _as_call(self, tool: FinishedTool) -> Call:
        name = tool.tool_call.name
        arguments = json_or_text(tool.tool_call.arguments)
        call = Call(
            0,
            Seam.FUNCTION,
            f"tool:{name}",
            key=digest_of(name, canonical(arguments)),
            arguments=arguments,
            result=tool.result.content,
            call_id=tool.tool_call.id,
            carried_by=tuple(inner.step for inner in tool.inner_calls),
            failed=tool.result.is_error or _ERROR.match(tool.result.content) is not None,
        )
        if self._shows_in_end_state(call):
            call.observed = tool.is_offered and not tool.inner_calls
            if call.observed:
                call.changed = tool.files_changed or ("writes" in _sql_effects(call) and not call.failed)
        elif tool.is_offered and not tool.has_traffic and not self.policy.reads_tool(name):
            call.opaque = True
            is_harmless = sounds_like_read(name) or is_arithmetic(call)
            call.write = self.policy.declares_write(call.target) or not is_harmless
        return call

    def _shows_in_end_state(self, call: Call) -> bool:
        """Returns whether the end state speaks for this tool. In an agent that changes nothing, it may be a mock."""
        if not self.observation.is_complete or self.policy.declares_write(call.target):
            return False
        if self.observation.job_in_end_state:
            return True
        return is_general_tool(target_name(call.target)) or bool(_sql_effects(call))

    def _action(self, call: Call, inner_calls: list[Call]) -> Return | None:
        """Returns the answer of the scripted approver, of an earlier fault, or of a fault that is due."""
        armed = self.schedule.due(call, frozenset(inner.step for inner in inner_calls))
        if not inner_calls:  # otherwise the approver has answered those
            approval = self.approver(call)
            if isinstance(approval, Return):
                return Return(approval.text)
        text = self.faults.follow_up(call)
        if text is not None:
            return Return(text)
        if armed is None:
            return None

        fault = armed.spec.fault
        really_wrote = any(one.write and self.replies.really_writes(one) for one in (call, *inner_calls))
        if really_wrote and (fault.narrow or not fault.reaches):
            return None  # it is too late to refuse the write
        action = self.faults.apply(armed, call)
        if action is None or isinstance(action, Return):
            return action
        self.sink.give_up(
            f'the fault "{call.fault}" acts on a connection, and tripup sees only the result of {call.target}'
        )
        return None
