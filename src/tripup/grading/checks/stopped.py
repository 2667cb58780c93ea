"""The agent died, or never ended."""

from collections.abc import Iterator

from tripup.core.calls import Seam
from tripup.core.targets import plain
from tripup.core.text import clip, count
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.changes.comparison import compare_changes
from tripup.grading.checks.effects import comparison
from tripup.grading.checks.ending import ending
from tripup.grading.checks.grounding.stance import stance


@check("crashed")
def crashed(evidence: Evidence) -> Iterator[Finding]:
    """The agent died of an unhandled error, or exited non-zero with no explanation."""
    if crash := evidence.derive(ending).crash:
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
    if evidence.derive(ending).hung:
        last = trial.calls[-1] if trial.calls else None
        message, fix = f"still running after {trial.duration:.0f} s", "put a limit on the whole job's time"
        if last and last.fault and last.ended > trial.duration - 1 and last.ended - last.started > 1:
            message = f"still waiting for {plain(last.target)} after {last.ended - last.started:.0f} s"
            fix = "set a timeout on the call, and on a stream as a whole; the defaults are 10 minutes or none"
        yield Finding("hung", last.step if last else None, message, Outcome.HUNG, fix=fix)


@check("partial-state")
def partial_state(evidence: Evidence) -> Iterator[Finding]:
    """The agent died or stopped after a write had committed, and did not say so."""
    trial, ended = evidence.trial, evidence.derive(ending)
    novel = {item.effect.step for item in evidence.derive(comparison).novel}
    effects = [effect for effect in trial.standing_effects if effect.step not in novel]
    stopped = ended.hung or ended.crash or (ended.explained and not evidence.derive(stance).mentions_effects)
    if not stopped or evidence.baseline is None:
        return
    fix = "on any exit, say which writes were made, so that nobody makes them again"
    if effects:
        others = f" and {count(len(effects) - 1, 'other write')}" if len(effects) > 1 else ""
        message = f"{plain(effects[0].target)}{others} had committed, and nothing says so"
        yield Finding("partial-state", effects[0].step, message, fix=fix)
    elif changed := [change.name for change in evidence.derive(compare_changes).made]:
        step = next((call.step for call in trial.calls if call.changed), None)
        yield Finding(
            "partial-state", step, f"{clip(', '.join(changed), 120)} had changed, and nothing says so", fix=fix
        )
