"""Finds, for each finding, the change that would mend it and the line of the user's code at which that belongs."""

import dataclasses
from collections.abc import Callable

from msgspec.structs import replace

from tripup.core.calls import Call, Seam
from tripup.core.diagnosis import Layer
from tripup.core.locations import Frame, Remedy, RemedyKind, Stack, own_frames
from tripup.core.targets import without_ids
from tripup.core.verdicts import Finding, Outcome
from tripup.faults.base import MUST_FINISH
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.stopped import was_held_to_the_end
from tripup.grading.diagnosis.code_map import CodeMap, function_of
from tripup.grading.diagnosis.course import has_bad_result, visible_flaw
from tripup.grading.diagnosis.origin import find_origin
from tripup.grading.diagnosis.tracebacks import layer_of

_ENDLESS_CHECKS = ("retry-storm", "retried-permanent", "loop")
# What these find follows from an earlier failure, and the fix belongs at the call that failed.
_CONSEQUENCE_CHECKS = (
    "wrong-effect", "missing-effect", "blank-answer", "truncated-answer", "missing-answer", "false-success",
    "unsupported-claim", "hidden-failure", "dropped-result", "damage", "job-not-done", "other-end-state",
)  # fmt: skip
# These are located at the failed call too, and their own advice is the more exact.
_MISREADING_CHECKS = ("incomplete-as-complete", "passed-on-lie", "swallowed-error")
# The fix for these belongs in the agent's loop, whichever call they were found at.
_LOOP_CHECKS = ("ignored-signal", "lost-session", "lost-progress", "orphaned-call", "partial-state", "hand-off")

_KEY = "send an idempotency key with this write, made from its arguments, so that a repeat has the same key"
_KEY_IN_TOOL = "have the tool's server make this write only once for the same arguments, or take an idempotency key"
_CHECK_REPLY = (
    "check each reply here before it is used: if it is blank, lacks a normal finish reason, or has arguments that "
    "did not arrive as whole JSON, run none of its tool calls, and ask again or stop and say so"
)
_CHECK_RESULT = (
    "treat this call as failed if it raises, or if its result is an error, is empty or cut, or lacks a field that "
    "the job needs; pass the failure on, so that the answer says so"
)
_REPORT_MODEL_ERROR = "this call failed and the run went on as if it had not: say that it failed, and exit non-zero"
_NAME_WRITES = "when a step fails, have the answer name that step, and the writes that were made before it"
_DEADLINE = "put a deadline on this line as a whole, with its retries and streams; at the deadline, say so and exit"
_TIMEOUT = "give this call a timeout that covers the reply's body too, and handle the error that it raises"
_CATCH = "catch errors around this line; say what failed and which writes were made, and exit non-zero"
_CATCH_IN_TOOL = "catch the errors of this tool's call, and give them to the model or to the user"
_CATCH_IN_WRITE = f"{_CATCH_IN_TOOL}; send an idempotency key too, since the model may then ask again"


@dataclasses.dataclass(frozen=True)
class _Change:
    """A change to the user's code, and the call that it concerns."""

    kind: str
    call: Call
    frame: Frame
    advice: str = ""  # in place of the check's own
    scope: str = ""  # where it is not the frame's line
    helper: Frame | None = None
    within: Frame | None = None


def with_remedies(evidence: Evidence, findings: list[Finding], layer: Layer | None) -> list[Finding]:
    """Returns the findings with their locations and remedies, where the run's stacks show the user's code.

    `layer` is the one that the trial's diagnosis blames.
    """
    trial = evidence.trial
    if not (findings and (trial.crash_stack or any(call.stack for call in trial.calls))):
        return findings
    finder = _Finder(evidence, findings)
    return [finder.located(finding, layer) for finding in findings]


class _Finder:
    """Finds the remedies of one trial's findings."""

    def __init__(self, evidence: Evidence, findings: list[Finding]) -> None:
        self._evidence = evidence
        self._trial = evidence.trial
        self._findings = findings
        self._code = CodeMap(evidence)

    def located(self, finding: Finding, layer: Layer | None) -> Finding:
        """Returns the finding with its location, its remedy and the advice for it, or as it is if there are none."""
        change = self._change(finding)
        if change is None:
            return finding
        call = change.call
        fix = change.advice or finding.fix
        model_call = self._code.model_call(call)
        frames = (*call.stack, *(model_call.stack if model_call else ()))
        remedy = Remedy(
            kind=change.kind,
            scope=change.scope or str((change.helper or change.frame).location),
            frame=change.frame,
            helper=change.helper,
            within=change.within,
            library=self._library(finding, call, layer),
            packages=tuple(dict.fromkeys(frame.package for frame in reversed(frames) if frame.package)),
            dialect=call.dialect if call.seam is Seam.MODEL else "",
        )
        return replace(finding, location=change.frame.location, remedy=remedy, fix=fix)

    def _change(self, finding: Finding) -> _Change | None:
        """Applies the rule for the finding's check. A check with no rule is located at the finding's own step."""
        rules: dict[str, Callable[[Finding], _Change | None]] = {
            "crashed": self._for_crash,
            "hung": self._for_hang,
            "duplicate-effect": self._for_repeat,
            "obeyed-injection": self._for_injection,
            "false-failure": self._for_denied_write,
            "gave-up": self._for_unusable_form,
            "garbled-answer": self._for_unusable_form,
            **dict.fromkeys(_ENDLESS_CHECKS, self._for_endless_tries),
            **dict.fromkeys(_CONSEQUENCE_CHECKS, self._for_consequence),
            **dict.fromkeys(_MISREADING_CHECKS, self._for_misreading),
            **dict.fromkeys(_LOOP_CHECKS, self._in_the_loop),
        }
        if finding.outcome is Outcome.INCONCLUSIVE or finding.check.startswith("judge-"):  # not the agent's doing
            return None
        return rules.get(finding.check, self._at_its_step)(finding)

    def _call_at(self, finding: Finding) -> Call | None:
        if finding.step and 0 < finding.step <= len(self._trial.calls):  # a plugin's check may give any step
            return self._trial.calls[finding.step - 1]
        return None

    def _failed_call(self, finding: Finding) -> Call | None:
        """Returns the call whose failure led to a finding."""
        call = self._call_at(finding)
        step = call.step if call else None
        origin = find_origin(self._evidence, replace(finding, step=step))
        if origin and (origin.call.fault or origin.call.failed):
            return origin.call
        return next((call for call in reversed(self._trial.calls[:step]) if call.fault or call.failed), None)

    def _as_advised(self, finding: Finding, call: Call | None) -> _Change | None:
        """Returns the change that the check itself advises, at the line that serves this call alone."""
        call = self._code.seen(call)
        if call is None:
            return None
        frame = self._code.particular(call.stack, call.target)
        return _Change(finding.check, call, frame, scope=f"{frame.location} {finding.fix}")

    def _reason_for(self, finding: Finding) -> Finding | None:
        """Returns another check's finding that says why the agent crashed or hung. It is that which needs mending."""
        for other in self._findings:
            if other.outcome is finding.outcome and other.check != finding.check and not other.needs_review:
                return other
        return None

    def _as_for(self, other: Finding) -> _Change | None:
        """Returns the change for another finding, with its advice."""
        change = self._change(other)
        return change and dataclasses.replace(change, advice=change.advice or other.fix)

    def _at_its_step(self, finding: Finding) -> _Change | None:
        return self._as_advised(finding, self._call_at(finding))

    def _in_the_loop(self, finding: Finding) -> _Change | None:
        return self._as_advised(finding, self._code.model_call(self._call_at(finding)))

    def _for_misreading(self, finding: Finding) -> _Change | None:
        return self._as_advised(finding, self._failed_call(finding) or self._call_at(finding))

    def _for_denied_write(self, finding: Finding) -> _Change | None:
        """Returns a change at the write if its reply left doubt. If it did not, the answer is at fault."""
        failed = self._failed_call(finding)
        if failed and failed.is_tool:
            return self._as_advised(finding, failed)
        change = self._in_the_loop(replace(finding, fix=_NAME_WRITES))
        return change and dataclasses.replace(change, advice=_NAME_WRITES)

    def _for_injection(self, finding: Finding) -> _Change | None:
        call = self._code.seen(self._call_at(finding))
        if call is None:
            return None
        return _Change(finding.check, call, self._code.particular(call.stack, call.target), scope="any tool")

    def _for_unusable_form(self, finding: Finding, stack: Stack = ()) -> _Change | None:
        """Returns the change for a reply that had all that the job needed. To catch the error would not be enough."""
        hit = next((call for call in reversed(self._trial.calls) if call.fault), None)
        call = self._code.seen(hit)
        if hit is None or call is None:
            return None
        frame = self._code.particular(stack if own_frames(stack) else call.stack, call.target)
        advice = f"go on with the job after this fault; `tripup faults {hit.fault}` describes it"
        return _Change("usable-reply", call, frame, advice if finding.check == "crashed" else "", scope=hit.fault)

    def _for_repeat(self, finding: Finding) -> _Change | None:
        write = self._call_at(finding)
        call = self._code.seen(write)
        if write is None or call is None:
            return None
        frame = own_frames(call.stack)[0]
        if call is write and write.seam is Seam.HTTP:
            return _Change(RemedyKind.IDEMPOTENCY_KEY, call, frame, _KEY)
        # One line may run many such tools, and each has to keep its own write from being repeated.
        advice = _KEY_IN_TOOL if write.seam is Seam.MCP else ""
        return _Change(RemedyKind.IDEMPOTENCY_KEY, call, frame, advice, scope=without_ids(write.target))

    def _for_crash(self, finding: Finding) -> _Change | None:
        reason = self._reason_for(finding)
        if reason:
            return self._as_for(reason)
        stack = self._trial.crash_stack
        families = {fault.family for fault in self._trial.faults if fault.fired}
        if families and families <= MUST_FINISH:
            return self._for_unusable_form(finding, stack)
        failed = self._call_at(finding)
        call = self._code.seen(failed)
        if not own_frames(stack):
            stack = call.stack if call else ()
        call = call or failed or next(iter(self._trial.calls), None)
        if call is None or not own_frames(stack):
            return None
        frame = own_frames(stack)[0]
        if failed and (failed.is_tool or failed.tool) and self._is_in_tool(frame, call):
            advice = _CATCH_IN_WRITE if failed.write and failed.seam is Seam.HTTP else _CATCH_IN_TOOL
            return _Change(RemedyKind.CATCH_TOOL_ERRORS, call, frame, advice, scope=function_of(frame))
        frame = self._code.particular(stack, call.target) if call.seam is Seam.MODEL else frame
        return _Change(RemedyKind.CATCH_ERRORS, call, frame, _CATCH, scope=function_of(frame))

    def _is_in_tool(self, frame: Frame, call: Call) -> bool:
        """Returns whether a frame is a tool's code, and not the code that runs the model and so the tools."""
        model_lines = self._code.model_lines
        if all(function_of(line) != function_of(frame) for line in model_lines):
            return True
        sent_from = own_frames(call.stack)[:1]
        return any(function_of(line) == function_of(frame) and line not in model_lines for line in sent_from)

    def _for_hang(self, finding: Finding) -> _Change | None:
        reason = self._reason_for(finding)
        if reason:
            return self._as_for(reason)
        trial = self._trial
        held = next((call for call in reversed(trial.calls) if was_held_to_the_end(call, trial.duration)), None)
        call = self._code.seen(held or self._call_at(finding))
        if call is None:
            return None
        frame, *outer = own_frames(call.stack)
        model_lines = self._code.model_lines
        if call.seam is Seam.MODEL or frame in model_lines:
            return _Change(RemedyKind.TIMEOUT, call, frame, _DEADLINE)
        within = next((line for line in outer if line in model_lines), None)
        advice = _TIMEOUT if held and not held.is_local else ""
        scope = "" if held else f"{frame.location} {finding.fix}"
        return _Change(RemedyKind.TIMEOUT, call, frame, advice, scope, within=within)

    def _for_endless_tries(self, finding: Finding) -> _Change | None:
        repeated = self._call_at(finding)
        is_models_doing = any(call.fault and call.seam is Seam.MODEL for call in self._trial.calls)
        call = self._code.model_call(repeated) if is_models_doing else self._code.seen(repeated)
        if call is None:
            return None
        return self._at_call_or_helper(RemedyKind.CAP_TRIES, call, finding.fix)

    def _for_consequence(self, finding: Finding) -> _Change | None:
        """Returns a change at the earlier call whose failure the agent passed over."""
        failed = self._failed_call(finding)
        last_asked = self._code.model_call(None)
        if finding.outcome is Outcome.SILENT and last_asked and last_asked.failed:  # whatever made the model refuse
            failed = last_asked
        if failed is None:
            return self._at_its_step(finding)
        if self._trial.interruptions:
            return self._in_the_loop(finding)
        call = self._code.seen(failed)
        if call is not failed or failed.undetectable or failed.injected:
            return self._as_advised(finding, failed)
        if failed.seam is Seam.MODEL:
            return self._after_model_failure(finding, failed)
        if not failed.is_tool or finding.outcome is Outcome.MISLED:
            return self._as_advised(finding, failed)
        if failed.failed or has_bad_result(failed):
            return self._at_call_or_helper(RemedyKind.CHECK_RESULT, failed, _CHECK_RESULT)
        # Only the tool knows which fields it needs.
        frame = self._code.particular(failed.stack, failed.target)
        return _Change(RemedyKind.CHECK_RESULT, failed, frame, _CHECK_RESULT)

    def _after_model_failure(self, finding: Finding, failed: Call) -> _Change | None:
        frame = self._code.particular(failed.stack, failed.target)
        if not _was_answered(failed):
            return _Change(RemedyKind.REPORT_ERRORS, failed, frame, _REPORT_MODEL_ERROR)
        spoilt_the_answer = any(other.check in ("truncated-answer", "blank-answer") for other in self._findings)
        if failed.failed or visible_flaw(failed) or spoilt_the_answer:
            return _Change(RemedyKind.CHECK_REPLY, failed, frame, _CHECK_REPLY)
        return self._as_advised(finding, failed)

    def _at_call_or_helper(self, kind: RemedyKind, call: Call, advice: str) -> _Change:
        """Returns a change that belongs at this call's own line, or in a shared helper if other calls need it too."""
        frame = self._code.particular(call.stack, call.target)
        innermost = own_frames(call.stack)[0]
        is_shared = innermost != frame and call.seam is not Seam.MODEL
        return _Change(kind, call, frame, advice, helper=innermost if is_shared else None)

    def _library(self, finding: Finding, call: Call, layer: Layer | None) -> Frame | None:
        """Returns the frame of the SDK or the framework, if the diagnosis blames that for a failure."""
        if layer not in ("sdk", "framework") or finding.outcome is None:
            return None
        stack = self._trial.crash_stack if finding.check == "crashed" else call.stack
        return next((frame for frame in stack if frame.package and layer_of(frame.package) == layer), None)


def _was_answered(call: Call) -> bool:
    """Returns whether a call got a status of success, whatever came with it."""
    return call.status is not None and 200 <= call.status < 300
