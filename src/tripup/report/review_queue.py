"""The gray cases of one run or report, and the file in which decisions on them are kept."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tripup.config.tables import read_text
from tripup.core import words
from tripup.core.calls import History
from tripup.core.terminal import Style
from tripup.core.text import clip, count
from tripup.core.verdicts import REPORT_FORMAT, Trial
from tripup.errors import TripupError, refuse_newer
from tripup.report import explanations, files, timeline
from tripup.review import decisions
from tripup.review.decisions import Decision, Decisions

_HEADER = f"""\
# What people decided about gray cases. Each holds for as long as the evidence is the same.
# `tripup review` rewrites this file and keeps each `note`. Commit it.
format = {decisions.FORMAT}
"""
_LAST_STEPS = 60  # lines of a long timeline that a reviewer is shown


@dataclass
class ReviewCase:
    """The trials that have the same evidence. One decision settles them all."""

    trials: list[Trial]

    @property
    def trial(self) -> Trial:
        return self.trials[0]

    @property
    def doubts(self) -> list[str]:
        each = (trial.review.doubts if trial.review else decisions.doubts(trial.findings) for trial in self.trials)
        return sorted({check for checks in each for check in checks})

    def decision(self, decided: Decisions) -> Decision | None:
        found = decided.get(self.trial.evidence)
        return found if found and set(self.doubts) <= set(found.checks) else None

    def is_open(self, decided: Decisions) -> bool:
        return not (self.decision(decided) or (self.trial.review and self.trial.review.by_model))

    def standing(self, decided: Decisions) -> str:
        if found := self.decision(decided):
            return f"{found.verdict}, by {found.by} at {found.at.isoformat()}"
        if not self.is_open(decided):
            return explanations.review_line(self.trial)
        ids = {trial.id for trial in self.trials}
        if old := next((one for one in reversed(decided.values()) if one.trial in ids), None):
            return f"open; the decision of {old.by} ({old.verdict}) has lapsed, since the evidence changed"
        return "open"


def cases_in(trials: Iterable[Trial]) -> list[ReviewCase]:
    found: dict[str, ReviewCase] = {}
    for trial in trials:
        if trial.evidence:
            found.setdefault(trial.evidence, ReviewCase([])).trials.append(trial)
    return list(found.values())


def reported_trials(path: Path) -> list[Trial]:
    class Stamp(msgspec.Struct):
        format: int
        trials: msgspec.Raw

    try:
        stamp = msgspec.json.decode(read_text(path), type=Stamp)
        refuse_newer(str(path), stamp.format, REPORT_FORMAT)
        return msgspec.json.decode(stamp.trials, type=list[Trial])
    except (msgspec.DecodeError, RecursionError) as error:
        raise TripupError(f"{path} is not a tripup report ({error}). Give what --json wrote.") from None


def save(path: Path, decided: Decisions) -> None:
    lines = [_HEADER]
    for decision in sorted(decided.values(), key=lambda one: one.evidence):  # so that branches seldom conflict
        values = {name: value for name, value in msgspec.to_builtins(decision).items() if value}
        lines += ["[[decision]]", *(f"{name} = {files.toml_value(value)}" for name, value in values.items()), ""]
    files.write(path, ["\n".join(lines).encode()])


def listing(case: ReviewCase, decided: Decisions, style: Style) -> Iterator[str]:
    trial, others = case.trial, len(case.trials) - 1
    about = [words.faults_line(trial)] if trial.faults else []
    if others:
        about.append(f"and {count(others, 'trial')} like it")
    yield "  ".join([style(clip(trial.id), "bold"), *map(style, about)])
    for finding in trial.findings:
        if finding.needs_review:
            yield style.field("doubt", f"{finding.check}, {finding.outcome} if true: {finding.message}")
        elif finding.check.startswith("judge-"):
            yield style.field("judge", finding.message)
    yield style.field("answer", trial.answer.strip() or "none")
    yield style.field("status", case.standing(decided))


def story(case: ReviewCase, history: History | None, baseline: History | None, style: Style, full: bool) -> list[str]:
    """What a reviewer reads before the case's listing."""
    trial = case.trial
    if history is None:
        return [style.field("ledger", words.effect_line(effect)) for effect in trial.effects]
    lines = timeline.render(msgspec.structs.replace(trial, findings=[]), history, baseline, style, full).splitlines()
    if full or len(lines) <= _LAST_STEPS + 10:
        return lines
    return [
        *lines[:5],
        style(f"({count(len(lines) - 5 - _LAST_STEPS, 'line')} left out)", "dim"),
        *lines[-_LAST_STEPS:],
    ]
