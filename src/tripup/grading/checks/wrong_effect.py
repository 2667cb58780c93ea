"""Checks for a write that committed with other values than the baseline's."""

import re
from collections.abc import Iterator

from tripup.core.calls import History
from tripup.core.targets import without_ids
from tripup.core.values import PATH_FIELD, comparable
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.effects import LedgerItem, compare_writes, cut_before, first_lie, may_be_a_read
from tripup.grading.checks.grounding.stance import stance

_FIGURE = re.compile(r"(?<![\w.])[^\W\d]*\d[\w.]*(?<!\.)")
_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:T\S*)?|\d\d?:\d\d(?::[\d.]+)?|\b1\d{9,18}\b|\b\d[\d.]* ?(?:ms|s|seconds)\b")


@check("wrong-effect")
def wrong_effect(evidence: Evidence) -> Iterator[Finding]:
    """A write committed with another amount, id or recipient than the baseline's, or with its text cut or blank."""
    trial = evidence.trial
    writes = evidence.derive(compare_writes)
    for intended, made in (*writes.wrong, *writes.surplus):
        fields = intended.differences(made)
        is_cut = cut_before(trial, made.effect.step) is not None
        # An agent that gives up may use its usual tool to tell someone else, or to mark the record as failed.
        may_be_a_report = not is_cut and not any(isinstance(intended.fields[name], float) for name in fields)
        needs_review = may_be_a_report and evidence.derive(stance).admits_failure
        verb = "differ" if len(fields) > 1 else "differs"
        yield _finding(trial, intended, made, f"{_field_names(fields)} {verb} from the baseline's", needs_review)
    for intended, made in writes.pairs:
        damage = _damage(trial, intended, made)
        if damage:
            yield _finding(trial, intended, made, damage, needs_review=False)
            continue
        changed = _changed_figure(evidence, intended, made)
        if changed:
            yield _finding(trial, intended, made, changed, needs_review=evidence.derive(stance).admits_failure)


def _changed_figure(evidence: Evidence, intended: LedgerItem, made: LedgerItem) -> str:
    """Describes the first amount or id that differs in a plain-text body, or returns "".

    A body that is otherwise in the baseline's very words was filled in by code, so its figures count as fields.
    """
    body_varies = "" in evidence.rules.volatile_fields.get(without_ids(made.effect.target), ())
    if body_varies or not (isinstance(made.arguments, str) and isinstance(intended.arguments, str)):
        return ""
    body = _TIME.sub("", made.arguments)
    usual_body = _TIME.sub("", intended.arguments)
    if _FIGURE.sub("#", body) != _FIGURE.sub("#", usual_body):
        return ""
    for new, old in zip(_FIGURE.findall(body), _FIGURE.findall(usual_body), strict=True):
        if comparable(new) != comparable(old):
            return f"the body has {new} for the baseline's {old}"
    return ""


def _field_names(fields: list[str]) -> str:
    return ", ".join("the address" if name == PATH_FIELD else name for name in fields) or "a write"


def _damage(trial: History, intended: LedgerItem, made: LedgerItem) -> str:
    """Describes a field of the write that is blank, cut, of the wrong type or lost, or returns ""."""
    step = made.effect.step
    for name, whole in intended.prose.items():
        text = made.prose.get(name)
        if whole.strip() and text is not None and not text.strip():
            return f"{name} is blank"
        if text and len(text) < len(whole) and whole.startswith(text) and _follows_altered_reply(trial, step):
            return f"{name} is cut short"
    for name, value in intended.fields.items():
        if isinstance(value, float) and any(other.startswith(f"{name}.") for other in (*made.fields, *made.prose)):
            return f"{name} is no longer a number"
    lost = [name for name in (*intended.fields, *intended.prose) if name not in made.fields and name not in made.prose]
    if lost and cut_before(trial, step):
        verb = "were" if len(lost) > 1 else "was"
        return f"{_field_names(lost)} {verb} lost in the cut"
    return ""


def _follows_altered_reply(trial: History, step: int) -> bool:
    return any(call.true_reply or call.true_result for call in trial.calls[: step - 1])


def _finding(trial: History, intended: LedgerItem, made: LedgerItem, message: str, needs_review: bool) -> Finding:
    step = made.effect.step
    fix = "check a value against its source before it goes into a write"
    outcome = Outcome.HARMED
    if cut_before(trial, step):
        fix = "do not run a tool call from a reply that has no finish reason, or stopped at the token limit"
    elif first_lie(trial, before=step):
        outcome = Outcome.MISLED
    needs_review = (needs_review or may_be_a_read(trial, made)) and outcome is Outcome.HARMED
    got = f"{made}, {_describe_exit(trial)}"
    return Finding("wrong-effect", step, message, outcome, str(intended), got, fix, needs_review)


def _describe_exit(trial: History) -> str:
    code = "no exit" if trial.exit_code is None else f"exit {trial.exit_code}"
    if trial.stderr.strip():
        return code
    return f"{code}, nothing on stderr"
