"""Groups trials by cause, worst first, so that a user reads five problems and not sixty lines."""

from collections import Counter
from collections.abc import Hashable, Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from tripup.core import words
from tripup.core.findings import check_rank, main_finding
from tripup.core.targets import without_ids
from tripup.core.text import count
from tripup.core.verdicts import FAILING, Finding, Outcome, Trial
from tripup.report import drift, explanations

SEVERITY = {outcome: rank for rank, outcome in enumerate(Outcome)}  # 0 is the worst
_END_STATE_CHECKS = ("damage", "job-not-done", "other-end-state")
_DIFF_LINES = 10
_TITLES = {"model": "when the model fails", "tool": "when a tool fails", "handoff": "when a hand-off fails"}
# Of equal examples, show the one with the fault that people meet most. Faults not listed come after these.
_COMMON_FAULTS = (
    "stream-cut",
    "lost-reply",
    "error-after-commit",
    "rate-limit",
    "server-error",
    "timeout",
    "empty-reply",
    "max-tokens",
    "reset",
)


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
        return _TITLES.get(_failed_dependency(self.example), "")

    @property
    def line(self) -> str:
        """The group in one line: its outcome, its title, and how many trials it has."""
        return f"{self.outcome} {self.title}".strip() + f", {count(self.trials, 'trial')}"

    def evidence(self) -> list[tuple[str, str]]:
        """Returns labelled lines about the example, unescaped. The caller adds the command that shows it again."""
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
        """Adds a trial to the group for its cause. `finding` is the one to group by, if it is not the main one."""
        finding = finding or main_finding(trial)
        problem = self._problems.setdefault(_cause_key(trial, finding), FailureGroup(trial, finding))
        if _example_rank(trial, finding) < _example_rank(problem.example, problem.finding):
            problem.example = trial
            problem.finding = finding
        problem.trials += 1
        problem.faults[words.fault_names(trial)] += 1
        problem.targets[words.fault_targets(trial)] += 1
        problem.scenarios[trial.scenario] += 1

    def worst_first(self) -> list[FailureGroup]:
        return sorted(self._problems.values(), key=_group_rank)


def badness(trial: Trial) -> tuple[int, int]:
    """Returns a key that sorts trials worst first: what fails, what cannot be judged, and what passes."""
    return (False, None, True).index(trial.passed), SEVERITY[trial.outcome]


def warnings(trial: Trial) -> Iterator[Finding]:
    """Yields the first warning of each check that warned in this trial."""
    failing = ("unmet-expectation", *trial.failed_checks)
    mild = [finding for finding in trial.findings if finding.outcome is None and finding.check not in failing]
    yield from {finding.check: finding for finding in reversed(mild)}.values()


def _cause_key(trial: Trial, finding: Finding) -> Hashable:
    """Returns a key that is equal for trials that one change to the agent would mend."""
    if finding.outcome is None:
        return finding.check
    if trial.review and trial.review.by_model:  # never shown under an example that the checks settled
        return trial.outcome, finding.check, trial.review.by
    if finding.check == "duplicate-effect":  # whatever set off the repeat, an idempotency key on that write mends it
        targets = (without_ids(effect.target) for effect in trial.effects if effect.step == finding.step)
        return finding.check, next(targets, "")
    if trial.outcome is Outcome.HARMED:
        return trial.outcome, finding.check, finding.fix
    if trial.passed is None:
        return trial.outcome, finding.check, ""
    return trial.outcome, finding.check, _failed_dependency(trial)


def evidence(trial: Trial, finding: Finding) -> list[tuple[str, str]]:
    """Returns labelled lines that explain one finding of a trial, unescaped."""
    diff = []
    if finding.check in _END_STATE_CHECKS and trial.passed is not True:
        diff = trial.difference.splitlines()
    if diff:  # it shows what `expected` and `got` would
        finding = replace(finding, expected="", got="")
    lines = [("fault", words.faults_line(trial)), ("input", words.wording_line(trial.wording))]
    if not (finding.expected and finding.got):
        lines.append(("what", finding.message))
    lines += [("expected", finding.expected), ("got", finding.got)]
    lines += explanations.under_label("diff", diff[:_DIFF_LINES])
    if len(diff) > _DIFF_LINES:
        lines.append(("", f"… and {len(diff) - _DIFF_LINES} more lines, which `tripup show` prints"))
    is_unexpected = trial.passed is False and trial.outcome not in FAILING  # nothing else would say why it fails
    if finding.check in trial.failed_checks:
        lines.append(("fails", f"since --fail-on or `fail_on` names {finding.check}"))
    elif is_unexpected and finding.check != "unmet-expectation":
        lines.append(("must be", " or ".join(trial.expected)))
    lines += [(label, text) for label, text in drift.evidence(trial) if text != finding.message]
    lines += explanations.brief(trial)
    lines.append(("fix", finding.fix))
    return [(label, text) for label, text in lines if text]


def _failed_dependency(trial: Trial) -> str:
    """Returns what failed: "model", "agent", "handoff" or "tool", or "" for a trial with no fault.

    Agents handle a model's failures in one place, and their tools' in another.
    """
    if not trial.faults:
        return ""
    last = max(trial.faults, key=lambda fault: fault.step or 0)  # of several, the agent did not get past this one
    kind = last.on.partition(":")[0]
    if kind in ("", "model", "agent", "handoff"):
        return kind
    return "tool"


def _example_rank(trial: Trial, finding: Finding) -> tuple[object, ...]:
    """Returns a key that sorts first the trial that is the simplest and clearest example of its group."""
    lasting = any(fault.times != 1 for fault in trial.faults)
    name = words.fault_names(trial)
    rarity = _COMMON_FAULTS.index(name) if name in _COMMON_FAULTS else len(_COMMON_FAULTS)
    has_comparison = bool(finding.expected and finding.got)
    wordiness = len(trial.wording.text) if trial.wording else -1
    return len(trial.faults), check_rank(finding), not has_comparison, rarity, lasting, wordiness, trial.index


def _group_rank(problem: FailureGroup) -> tuple[object, ...]:
    return SEVERITY[problem.outcome], check_rank(problem.finding), -problem.trials, problem.example.index
