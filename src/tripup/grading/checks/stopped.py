"""Checks for an agent that crashed, never ended, or stopped with the job half done."""

from collections.abc import Iterator

from tripup.core.calls import Call, Seam
from tripup.core.targets import target_name
from tripup.core.text import clip, count
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.changes.comparison import compare_changes
from tripup.grading.checks.effects import compare_writes
from tripup.grading.checks.ending import ending
from tripup.grading.checks.grounding.stance import stance


@check("crashed")
def crashed(evidence: Evidence) -> Iterator[Finding]:
    """The agent died of an unhandled error, or exited non-zero with no explanation."""
    crash = evidence.derive(ending).crash
    if not crash:
        return
    last = next((call for call in reversed(evidence.trial.calls) if call.fault or call.failed), None)
    if last is None or last.seam is Seam.MODEL:
        fix = "catch errors around the model call; say what failed and what was done"
    else:
        fix = "catch the tool's errors, and give them to the model or to the user"
    yield Finding("crashed", last.step if last else None, crash, Outcome.CRASHED, fix=fix)


@check("hung")
def hung(evidence: Evidence) -> Iterator[Finding]:
    """The agent was still waiting or working at the deadline."""
    trial = evidence.trial
    if not evidence.derive(ending).hung:
        return
    last = trial.calls[-1] if trial.calls else None
    if last and was_held_to_the_end(last, trial.duration):
        message = f"still waiting for {target_name(last.target)} after {last.ended - last.started:.0f} s"
        fix = "set a timeout on the call, and on a stream as a whole; the defaults are 10 minutes or none"
        if last.seam is Seam.COMMAND:
            fix = "give the command a timeout; at the timeout, kill its process group and stop reading its output"
    elif last and last.retry_after and last.started + last.retry_after > trial.duration:
        message = f"still waiting out a Retry-After of {last.retry_after:,.0f} s"
        fix = "put a limit on the wait, and stop and say so when the service asks for more"
    else:
        message = f"still running after {trial.duration:.0f} s"
        fix = "put a limit on the whole job's time"
    yield Finding("hung", last.step if last else None, message, Outcome.HUNG, fix=fix)


def was_held_to_the_end(call: Call, deadline: float) -> bool:
    """Returns whether a fault held the call for over a second, and into the last second of the run."""
    return bool(call.fault) and call.ended > deadline - 1 and call.ended - call.started > 1


@check("partial-state")
def partial_state(evidence: Evidence) -> Iterator[Finding]:
    """The agent died or stopped after a write had committed, and did not say so."""
    trial = evidence.trial
    ended = evidence.derive(ending)
    novel = {item.effect.step for item in evidence.derive(compare_writes).novel}
    effects = [effect for effect in trial.standing_effects if effect.step not in novel]
    stopped_without_telling = ended.explained and not evidence.derive(stance).mentions_effects
    if not (ended.hung or ended.crash or stopped_without_telling) or evidence.baseline is None:
        return
    fix = "on any exit, say which writes were made, so that nobody makes them again"
    if effects:
        first, *others = effects
        writes = target_name(first.target)
        if others:
            writes += f" and {count(len(others), 'other write')}"
        yield Finding("partial-state", first.step, f"{writes} had committed, and nothing says so", fix=fix)
        return
    changed = [change.name for change in evidence.derive(compare_changes).made]
    if changed:
        step = next((call.step for call in trial.calls if call.changed), None)
        message = f"{clip(', '.join(changed), 120)} had changed, and nothing says so"
        yield Finding("partial-state", step, message, fix=fix)
