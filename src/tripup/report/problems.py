"""Trials grouped by cause, worst first: a user should read five problems, not sixty lines."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from tripup.core import words
from tripup.core.findings import check_rank, main_finding
from tripup.core.targets import general
from tripup.core.text import count
from tripup.core.verdicts import FAILING, Finding, Outcome, Trial
from tripup.report import drift, explanations

SEVERITY = {outcome: rank for rank, outcome in enumerate(Outcome)}  # 0 is the worst
# Of equal examples, show the one with the fault that people meet most. Faults not listed come after these.
_OF_THE_END_STATE = ("damage", "job-not-done", "other-end-state")
_DIFF_LINES = 10
_EVERYDAY = ("stream-cut", "lost-reply", "rate-limit", "server-error", "timeout", "empty-reply", "max-tokens", "reset")


class FailureGroup(Struct):
    """Trials that went the same way for the same reason. It keeps one of them, however many there are."""

    example: Trial  # the one that explains it best
    finding: Finding  # of the example
    trials: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    targets: Counter[str] = field(default_factory=Counter)
    scenarios: Counter[str] = field(default_factory=Counter)

    @property
    def outcome(self) -> Outcome:
        return self.example.outcome

    @property
    def title(self) -> str:
        """The check's name, or where it would only repeat the outcome, what failed."""
        if self.finding.check not in ("", self.outcome.value):
            return self.finding.check
        return {"model": "when the model fails", "tool": "when a tool fails", "handoff": "when a hand-off fails"}.get(
            _side(self.example), ""
        )

    @property
    def line(self) -> str:
        return f"{self.outcome} {self.title}".strip() + f", {count(self.trials, 'trial')}"

    def evidence(self) -> list[tuple[str, str]]:
        """Labelled lines, unescaped. The command that shows it again is the caller's to add."""
        lines = evidence(self.example, self.finding)
        own = words.fault_names(self.example)
        others = [name for name in self.faults if name != own and name.count(" + ") <= own.count(" + ")]
        if others:
            lines.insert(1, ("also", words.listed(others, 6)))
        return lines


class Grouping:
    """Collects problems from a stream of trials."""

    def __init__(self) -> None:
        self._problems: dict[Hashable, FailureGroup] = {}

    def add(self, trial: Trial, finding: Finding | None = None) -> None:
        finding = finding or main_finding(trial)
        problem = self._problems.setdefault(cause(trial, finding), FailureGroup(trial, finding))
        if _obscurity(trial, finding) < _obscurity(problem.example, problem.finding):
            problem.example, problem.finding = trial, finding
        problem.trials += 1
        problem.faults[words.fault_names(trial)] += 1
        problem.targets[words.fault_targets(trial)] += 1
        problem.scenarios[trial.scenario] += 1

    def worst_first(self) -> list[FailureGroup]:
        return sorted(self._problems.values(), key=_rank)


def group(trials: Iterable[Trial]) -> list[FailureGroup]:
    grouping = Grouping()
    for trial in trials:
        grouping.add(trial)
    return grouping.worst_first()


def badness(trial: Trial) -> tuple[int, int]:
    """Sorts the worst first: what fails, what cannot be judged, and what passes."""
    return (False, None, True).index(trial.passed), SEVERITY[trial.outcome]


def warnings(trial: Trial) -> Iterator[Finding]:
    """One for each check that warned."""
    mild = [finding for finding in trial.findings if finding.outcome is None and finding.check != "unmet-expectation"]
    yield from {finding.check: finding for finding in reversed(mild)}.values()


def cause(trial: Trial, finding: Finding) -> Hashable:
    """Equal for trials that one change to the agent would mend."""
    if finding.outcome is None:
        return finding.check
    if trial.review and trial.review.by_model:  # never shown under an example that the checks settled
        return trial.outcome, finding.check, trial.review.by
    if finding.check == "duplicate-effect":  # whatever set off the repeat, an idempotency key on that write mends it
        return finding.check, next((general(one.target) for one in trial.effects if one.step == finding.step), "")
    if trial.outcome is Outcome.HARMED:
        return trial.outcome, finding.check, finding.fix
    return trial.outcome, finding.check, "" if trial.passed is None else _side(trial)


def evidence(trial: Trial, finding: Finding) -> list[tuple[str, str]]:
    is_unexpected = trial.passed is False and trial.outcome not in FAILING  # nothing else would say why it fails
    diff = trial.difference.splitlines() if finding.check in _OF_THE_END_STATE and trial.passed is not True else []
    if diff:  # it shows what `expected` and `got` would
        finding = replace(finding, expected="", got="")
    lines = [
        ("fault", words.faults_line(trial)),
        ("input", words.wording_line(trial.wording)),
        ("what", "" if finding.expected and finding.got else finding.message),
        ("expected", finding.expected),
        ("got", finding.got),
        *(("" if number else "diff", line) for number, line in enumerate(diff[:_DIFF_LINES])),
        ("", f"… and {len(diff) - _DIFF_LINES} more lines, which `tripup show` prints" if diff[_DIFF_LINES:] else ""),
        ("must be", " or ".join(trial.expected) if is_unexpected and finding.check != "unmet-expectation" else ""),
        *(line for line in drift.evidence(trial) if line[1] != finding.message),
        *explanations.brief(trial),
        ("fix", finding.fix),
    ]
    return [(label, text) for label, text in lines if text]


def _side(trial: Trial) -> str:
    """Agents handle a model's failures in one place, and their tools' in another."""
    last = max(trial.faults, key=lambda fault: fault.step or 0, default=None)  # of several, it did not get past this
    kind = last.on.partition(":")[0] if last else ""
    return kind if kind in ("", "model", "agent", "handoff") else "tool"


def _obscurity(trial: Trial, finding: Finding) -> tuple[object, ...]:
    lasting = any(fault.times != 1 for fault in trial.faults)
    name = words.fault_names(trial)
    rarity = _EVERYDAY.index(name) if name in _EVERYDAY else len(_EVERYDAY)
    shows = bool(finding.expected and finding.got)
    wordiness = len(trial.wording.text) if trial.wording else -1
    return len(trial.faults), check_rank(finding), not shows, rarity, lasting, wordiness, trial.index


def _rank(problem: FailureGroup) -> tuple[object, ...]:
    return SEVERITY[problem.outcome], check_rank(problem.finding), -problem.trials, problem.example.index
