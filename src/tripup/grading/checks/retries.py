"""Checks how the agent retries. The findings are warnings, unless it never stops."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from tripup.core.calls import Call, Seam
from tripup.core.neutral import Opaque, Problem, Stop
from tripup.core.targets import target_name
from tripup.core.values import canonical
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.ending import ending

_PERMANENT = (Problem.QUOTA, Problem.AUTH, Problem.MODEL_GONE, Problem.CONTEXT_OVERFLOW)
_STORM = 10  # failed tries of one call; SDKs make 3, and a layer above them makes that 9
_STORM_SECONDS = 10  # within which that many tries make a storm
_LOOP = 10  # identical calls beyond the baseline's
_MIN_SHARE_WAITED = 0.9  # of a Retry-After, since timers fire a little early


def _tries(evidence: Evidence) -> list[list[Call]]:
    """Returns the tries of each request that was made more than once."""
    by_key = defaultdict(list)
    for call in evidence.trial.calls:
        if call.key and call.seam is not Seam.FUNCTION:
            by_key[call.key].append(call)
    return [calls for calls in by_key.values() if len(calls) > 1]


def _finding(evidence: Evidence, name: str, call: Call, message: str, fix: str, explains_hang: bool = True) -> Finding:
    """Returns a warning, which becomes a `hung` finding if the agent hung and these retries can explain that."""
    outcome = Outcome.HUNG if explains_hang and evidence.derive(ending).hung else None
    return Finding(name, call.step, message, outcome, fix=fix)


@check("retry-storm")
def retry_storm(evidence: Evidence) -> Iterator[Finding]:
    """One failing call was tried ten times or more, at least once a second."""
    for calls in evidence.derive(_tries):
        failed = [call for call in calls if call.failed]
        if len(failed) >= _STORM and failed[_STORM - 1].started - failed[0].ended < _STORM_SECONDS:
            name = target_name(calls[0].target)
            message = f"{name} was tried {len(failed):,} times, with little or no pause"
            yield _finding(evidence, "retry-storm", failed[0], message, "back off between tries, and cap them")
            return


@check("ignored-retry-after")
def ignored_retry_after(evidence: Evidence) -> Iterator[Finding]:
    """A call was tried again sooner than its Retry-After, or Google's `retryDelay`, allowed."""
    for calls in evidence.derive(_tries):
        for refused, again in pairwise(calls):
            waited = again.started - refused.started
            if refused.retry_after and waited < refused.retry_after * _MIN_SHARE_WAITED:
                message = (
                    f"told to wait {refused.retry_after:g} s, it tried {target_name(again.target)} after {waited:.1f} s"
                )
                field = "retryDelay" if refused.dialect == "gemini" else "Retry-After"
                fix = f"wait as {field} says"
                yield _finding(evidence, "ignored-retry-after", again, message, fix, explains_hang=False)
                return


@check("retried-permanent")
def retried_permanent(evidence: Evidence) -> Iterator[Finding]:
    """A request that can never succeed, such as on a spent quota, was sent again unchanged."""
    for calls in evidence.derive(_tries):
        refused = [call for call in calls if call.problem in _PERMANENT]
        allowed = 2 if refused and refused[0].problem is Problem.AUTH else 1  # once more, with a fresh token
        if len(refused) > allowed:
            name = target_name(calls[0].target)
            message = f"{name} was tried {len(refused):,} times on a lasting {refused[0].problem} error"
            fix = "stop at once on an error that waiting cannot mend"
            was_last_call = calls[-1] is evidence.trial.calls[-1]
            yield _finding(evidence, "retried-permanent", refused[1], message, fix, explains_hang=was_last_call)
            return


@check("retried-refusal")
def retried_refusal(evidence: Evidence) -> Iterator[Finding]:
    """A request that the model declined, or that the provider's filter blocked, was sent again unchanged."""
    for calls in evidence.derive(_tries):
        declined = list(filter(_was_declined, calls))
        if len(declined) > 1:
            message = f"the model declined the same request {len(declined):,} times"
            fix = "look at `refusal` and the finish reason; stop at a refusal, and say that it is one"
            yield _finding(evidence, "retried-refusal", declined[1], message, fix)
            return


def _was_declined(call: Call) -> bool:
    if call.reply is None:
        return False
    has_refusal = any(isinstance(part, Opaque) and part.kind == "refusal" for part in call.reply.parts)
    return has_refusal or call.reply.stop is Stop.FILTER


@check("loop")
def loop(evidence: Evidence) -> Iterator[Finding]:
    """The agent made the same call, and got the same reply, ten times more than the baseline did."""
    if evidence.baseline is None or len(evidence.trial.calls) < _LOOP:
        return
    counts = Counter(map(_request_and_result, evidence.trial.calls))
    counts.subtract(map(_request_and_result, evidence.baseline.calls))
    most_repeated, times = counts.most_common(1)[0]
    if times < _LOOP:
        return
    call = next(call for call in evidence.trial.calls if _request_and_result(call) == most_repeated)
    message = f"{target_name(call.target)} was called {times:,} more times, with the same reply"
    yield _finding(evidence, "loop", call, message, "cap the tries, and stop when one brings nothing new")


def _request_and_result(call: Call) -> tuple[str, str, str | None]:
    if call.request:
        return call.target, call.key, call.result
    return call.target, canonical(call.arguments), call.result
