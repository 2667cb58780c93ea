"""Lists the gray cases of a run or a report, and writes the file in which decisions on them are kept."""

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
# A reviewer is shown this many lines from each end of a long timeline.
_FIRST_LINES = 5
_LAST_LINES = 60
_LONGEST_UNCUT = 70  # lines


@dataclass
class ReviewCase:
    """The trials that have the same evidence. One decision settles them all."""

    trials: list[Trial]

    @property
    def trial(self) -> Trial:
        """The first of the trials, which stands for them all."""
        return self.trials[0]

    @property
    def doubts(self) -> list[str]:
        """The names of the checks that were unsure of any of the trials, sorted."""
        checks: set[str] = set()
        for trial in self.trials:
            if trial.review:
                checks.update(trial.review.doubts)
            else:
                checks.update(decisions.doubts(trial.findings))
        return sorted(checks)

    def decision(self, decided: Decisions) -> Decision | None:
        """Returns the decision on this evidence, if there is one and it covers every doubt."""
        decision = decided.get(self.trial.evidence)
        if decision and set(self.doubts) <= set(decision.checks):
            return decision
        return None

    def is_open(self, decided: Decisions) -> bool:
        """Returns whether neither a person nor a model has settled the case."""
        return not (self.decision(decided) or (self.trial.review and self.trial.review.by_model))

    def status_line(self, decided: Decisions) -> str:
        """Returns who settled the case and how, or that it is open."""
        decision = self.decision(decided)
        if decision:
            return f"{decision.verdict}, by {decision.by} at {decision.at.isoformat()}"
        if not self.is_open(decided):
            return explanations.review_line(self.trial)
        ids = {trial.id for trial in self.trials}
        for old in reversed(decided.values()):
            if old.trial in ids:
                return f"open; the decision of {old.by} ({old.verdict}) has lapsed, since the evidence changed"
        return "open"


def cases_in(trials: Iterable[Trial]) -> list[ReviewCase]:
    """Groups the gray cases among these trials by their evidence."""
    found: dict[str, ReviewCase] = {}
    for trial in trials:
        if trial.evidence:
            found.setdefault(trial.evidence, ReviewCase([])).trials.append(trial)
    return list(found.values())


def case_of(trial: Trial, trials: Iterable[Trial]) -> ReviewCase | None:
    """Returns the gray case that a trial belongs to among its run's trials, or None if it was never gray."""
    if not trial.evidence:
        return None
    return ReviewCase([other for other in trials if other.evidence == trial.evidence])


def reported_trials(path: Path) -> list[Trial]:
    """Reads only the trials from a JSON report."""

    class Envelope(msgspec.Struct):
        format: int
        trials: msgspec.Raw

    try:
        envelope = msgspec.json.decode(read_text(path), type=Envelope)
        refuse_newer(str(path), envelope.format, REPORT_FORMAT)
        return msgspec.json.decode(envelope.trials, type=list[Trial])
    except (msgspec.DecodeError, RecursionError) as error:
        raise TripupError(f"{path} is not a tripup report ({error}). Give what --json wrote.") from None


def save(path: Path, decided: Decisions) -> None:
    """Writes the file of decisions."""
    lines = [_HEADER]
    for decision in sorted(
        decided.values(), key=lambda decision: decision.evidence
    ):  # so that branches seldom conflict
        values = {name: value for name, value in msgspec.to_builtins(decision).items() if value}
        lines += [*files.toml_table("decision", values), ""]
    files.write(path, ["\n".join(lines).encode()])


def listing(case: ReviewCase, decided: Decisions, style: Style) -> Iterator[str]:
    """Yields the console's lines for one case: its faults, the doubts, the agent's answer and the status."""
    trial = case.trial
    others = len(case.trials) - 1
    about = []
    if trial.faults:
        about.append(words.faults_line(trial))
    if others:
        about.append(f"and {count(others, 'trial')} like it")
    yield "  ".join([style(clip(trial.id), "bold"), *map(style, about)])
    for finding in trial.findings:
        if finding.needs_review:
            yield style.field("doubt", f"{finding.check}, {finding.outcome} if true: {finding.message}")
        elif finding.check.startswith("judge-"):
            yield style.field("judge", finding.message)
    yield style.field("answer", trial.answer.strip() or "none")
    yield style.field("status", case.status_line(decided))


def timeline_lines(
    case: ReviewCase, history: History | None, baseline: History | None, style: Style, full: bool
) -> list[str]:
    """Returns the timeline that a reviewer reads before the case's listing, or the ledger if there is no history.

    Without `full`, the middle of a long timeline is left out.
    """
    trial = case.trial
    if history is None:
        return [style.field("ledger", words.effect_line(effect)) for effect in trial.effects]
    lines = timeline.render(msgspec.structs.replace(trial, findings=[]), history, baseline, style, full).splitlines()
    if full or len(lines) <= _LONGEST_UNCUT:
        return lines
    left_out = count(len(lines) - _FIRST_LINES - _LAST_LINES, "line")
    return [*lines[:_FIRST_LINES], style(f"({left_out} left out)", "dim"), *lines[-_LAST_LINES:]]
