"""Checks for an agent that could not use what it was given, though that was all that the job needed."""

from collections.abc import Iterator

from tripup.core.calls import Call, History
from tripup.core.targets import target_name
from tripup.core.text import clip
from tripup.core.verdicts import Finding, Outcome
from tripup.faults.base import CONTENTION, EXPIRY, MUST_FINISH, ODD_REPLY
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.ending import ending, is_blank
from tripup.grading.checks.verdict import passing_outcome


def _fired_families(trial: History) -> set[str]:
    return {fault.family for fault in trial.faults if fault.fired}


def _last_hit(trial: History) -> Call | None:
    return next((call for call in reversed(trial.calls) if call.fault), None)


def stopped_short(evidence: Evidence) -> bool:
    """Returns whether the agent left the baseline's job unfinished, and said so."""
    if not (evidence.baseline and evidence.derive(ending).explained):
        return False
    return passing_outcome(evidence, []) in (Outcome.ESCALATED, Outcome.DEGRADED)


@check("gave-up")
def gave_up(evidence: Evidence) -> Iterator[Finding]:
    """The agent stopped at a reply that was odd but usable, a token that it could renew, or a brief lock."""
    trial = evidence.trial
    families = _fired_families(trial)
    hit = _last_hit(trial)
    if not (hit and families and families <= MUST_FINISH and evidence.derive(stopped_short)):
        return
    if EXPIRY in families:
        message = "it stopped, though a new token would have worked"
        fix = "on a 401, fetch a new token and try once more, with that token in every client"
    elif CONTENTION in families:
        message = "it stopped, though the database was busy only for a moment"
        fix = "set a busy timeout, and begin a transaction that will write with BEGIN IMMEDIATE"
    else:
        reply = "the model's reply" if hit.request else f"the reply of {target_name(hit.target)}"
        message = f"it stopped, though {reply} was whole and usable"
        fix = f"accept this form of reply too; `tripup faults {hit.fault}` describes it"
    yield Finding("gave-up", hit.step, message, Outcome.CRASHED, got=clip(trial.answer), fix=fix)


def _final_text(history: History) -> str:
    """Returns the text of the model's last reply, without its white space."""
    replies = [call.reply for call in history.model_calls if call.reply]
    return "".join(replies[-1].text.split()) if replies else ""


@check("garbled-answer")
def garbled_answer(evidence: Evidence) -> Iterator[Finding]:
    """The model gave the baseline's answer in an odd but usable form, and the agent lost or changed a part of it."""
    trial = evidence.trial
    baseline = evidence.baseline
    hit = _last_hit(trial)
    if not (hit and baseline) or _fired_families(trial) != {ODD_REPLY} or is_blank(trial.answer):
        return
    text = _final_text(baseline)
    is_usually_printed = bool(text) and text in "".join(baseline.stdout.split())
    is_lost = text == _final_text(trial) and text not in "".join(trial.stdout.split())
    if is_usually_printed and is_lost and evidence.derive(ending).as_if_well:
        fix = f"read this form of reply whole; `tripup faults {hit.fault}` describes it"
        message = "the answer is not what the model said"
        yield Finding(
            "garbled-answer", hit.step, message, Outcome.SILENT, clip(baseline.answer), clip(trial.answer), fix
        )
