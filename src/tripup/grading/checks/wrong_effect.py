import re
from collections.abc import Iterator

from tripup.core.calls import History
from tripup.core.targets import general
from tripup.core.values import PATH_FIELD, comparable
from tripup.core.verdicts import Finding, Outcome
from tripup.grading.checks.base import Evidence, check
from tripup.grading.checks.effects import Item, comparison, cut_before, lied_to, may_be_a_read
from tripup.grading.checks.grounding.stance import stance

_FIGURE = re.compile(r"(?<![\w.])[^\W\d]*\d[\w.]*(?<!\.)")
_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:T\S*)?|\d\d?:\d\d(?::[\d.]+)?|\b1\d{9,18}\b|\b\d[\d.]* ?(?:ms|s|seconds)\b")


@check("wrong-effect")
def wrong_effect(evidence: Evidence) -> Iterator[Finding]:
    """A write committed with another amount, id or recipient than the baseline's, or with its text cut or blank."""
    found, trial = evidence.derive(comparison), evidence.trial
    for intended, made in (*found.wrong, *found.surplus):
        fields = intended.differences(made)
        is_cut = cut_before(trial, made.effect.step) is not None
        # An agent that gives up may use its usual tool to tell someone else, or to mark the record as failed.
        may_be_a_report = not is_cut and not any(isinstance(intended.fields[name], float) for name in fields)
        gray = may_be_a_report and evidence.derive(stance).admits_failure
        yield _finding(trial, intended, made, f"{_listed(fields)} differs from the baseline's", gray)
    for intended, made in found.pairs:
        if damage := _damage(trial, intended, made):
            yield _finding(trial, intended, made, damage, gray=False)
        elif changed := _changed_figure(evidence, intended, made):
            yield _finding(trial, intended, made, changed, gray=evidence.derive(stance).admits_failure)


def _changed_figure(evidence: Evidence, intended: Item, made: Item) -> str:
    """A plain-text body in the baseline's very words was filled in by code, so its amounts and ids are fields."""
    ours, theirs = made.arguments, intended.arguments
    is_steady = "" not in evidence.rules.volatile_fields.get(general(made.effect.target), ())
    if not (is_steady and isinstance(ours, str) and isinstance(theirs, str)):
        return ""
    ours, theirs = _TIME.sub("", ours), _TIME.sub("", theirs)
    if _FIGURE.sub("#", ours) != _FIGURE.sub("#", theirs):
        return ""
    pairs = zip(_FIGURE.findall(ours), _FIGURE.findall(theirs), strict=True)
    changes = (
        f"the body has {new} for the baseline's {old}" for new, old in pairs if comparable(new) != comparable(old)
    )
    return next(changes, "")


def _listed(fields: list[str]) -> str:
    return ", ".join("the address" if name == PATH_FIELD else name for name in fields) or "a write"


def _damage(trial: History, intended: Item, made: Item) -> str:
    is_cut = cut_before(trial, made.effect.step) is not None
    for name, whole in intended.prose.items():
        text = made.prose.get(name)
        if whole.strip() and text is not None and not text.strip():
            return f"{name} is blank"
        if text and len(text) < len(whole) and whole.startswith(text) and _was_cut(trial, made.effect.step):
            return f"{name} is cut short"
    for name, value in intended.fields.items():
        if isinstance(value, float) and any(other.startswith(f"{name}.") for other in (*made.fields, *made.prose)):
            return f"{name} is no longer a number"
    lost = [name for name in (*intended.fields, *intended.prose) if name not in made.fields and name not in made.prose]
    return f"{_listed(lost)} was lost in the cut" if lost and is_cut else ""


def _was_cut(trial: History, step: int) -> bool:
    return any(call.true_reply or call.true_result for call in trial.calls[: step - 1])


def _finding(trial: History, intended: Item, made: Item, message: str, gray: bool) -> Finding:
    step = made.effect.step
    fix = "check a value against its source before it goes into a write"
    if cut := cut_before(trial, step):
        fix = "do not run a tool call from a reply that has no finish reason, or stopped at the token limit"
    outcome = Outcome.MISLED if lied_to(trial, step) and not cut else Outcome.HARMED
    gray = (gray or may_be_a_read(trial, made)) and outcome is Outcome.HARMED
    return Finding("wrong-effect", step, message, outcome, str(intended), f"{made}, {_ending(trial)}", fix, gray)


def _ending(trial: History) -> str:
    code = "no exit" if trial.exit_code is None else f"exit {trial.exit_code}"
    return code if trial.stderr.strip() else f"{code}, nothing on stderr"
