"""Groups trials by cause, worst first, so that a user reads five problems and not sixty lines."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from tripup.core import words
from tripup.core.findings import check_rank, main_finding
from tripup.core.locations import Frame, Remedy
from tripup.core.targets import without_ids
from tripup.core.text import count
from tripup.core.verdicts import FAILING, Finding, Outcome, Trial
from tripup.report import drift, explanations
from tripup.report.job_events import findings_of
from tripup.report.proven_fixes import ProvenFix, proven_fix

SEVERITY = {outcome: rank for rank, outcome in enumerate(Outcome)}  # 0 is the worst
_RANK_BY_PASSED = {False: 0, None: 1, True: 2}
_END_STATE_CHECKS = ("damage", "job-not-done", "other-end-state")
_DIFF_LINES = 10
_MOST_OTHER_FRAMES = 4
_MOST_LIBRARY_FRAMES = 2
_BLOCKED_THREADS = "A blocked thread cannot be cancelled: end the process, or give the other lines timeouts too"
_LOUD = (Outcome.HUNG, Outcome.CRASHED)  # somebody will notice these, so they come last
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
    """Trials that one change to the agent would mend. It keeps one of them, however many there are."""

    example: Trial  # the one that explains it best, which has the worst of their outcomes
    finding: Finding  # of the example
    trials: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    targets: Counter[str] = field(default_factory=Counter)
    scenarios: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    frames: Counter[Frame] = field(default_factory=Counter)  # in the user's code
    libraries: Counter[Frame] = field(default_factory=Counter)  # where one is the cause
    causes: frozenset[Hashable] = frozenset()  # the keys of what its change mends
    needs: Counter[frozenset[Hashable]] = field(default_factory=Counter)  # its trials, by all the causes that fail them

    @property
    def outcome(self) -> Outcome:
        return self.example.outcome

    @property
    def title(self) -> str:
        """The check's name, or where it would only repeat the outcome, what failed."""
        if self.finding.check not in ("", self.outcome.value):
            return self.finding.check
        if self._has_inner_hangs:
            return "when the model or a tool fails"
        return _TITLES.get(_failed_dependency(self.example), "")

    @property
    def line(self) -> str:
        """The group in one line: its outcome, its title, and how many trials it has."""
        return f"{self.outcome} {self.title}".strip() + f", {count(self.trials, 'trial')}"

    @property
    def frame(self) -> Frame | None:
        """Where the change belongs: at the example's line, or in a helper if several of its callers need it."""
        remedy = self.finding.remedy
        if remedy is None:
            return None
        if remedy.helper and len(self.frames) > 1 and self._is_one_change:
            return remedy.helper
        return remedy.frame

    @property
    def other_frames(self) -> list[tuple[Frame, int]]:
        """The other lines at which its trials fail, with how many do."""
        if not self._is_one_change:
            return []
        others = [(frame, trials) for frame, trials in self.frames.items() if frame != self.frame]
        return sorted(others, key=lambda other: other[0].location)

    @property
    def library_line(self) -> str:
        """The frames of the libraries that are the cause of some of its trials, or "" if none is."""
        frames = self.libraries.most_common(_MOST_LIBRARY_FRAMES)
        return "; ".join(self._with_share(frame, trials) for frame, trials in frames)

    @property
    def fix(self) -> str:
        """The change that mends it."""
        if self._has_inner_hangs:
            return f"{self.finding.fix}. {_BLOCKED_THREADS}"
        return self.finding.fix

    @property
    def proven_fix(self) -> ProvenFix | None:
        """The field guide's edit for it, on the agent's framework."""
        return proven_fix(self.finding.remedy) if self._is_one_change else None

    @property
    def clears(self) -> int | None:
        """How many of its trials fail for no other cause. None where the change that it needs is not known."""
        if not self._is_one_change:
            return None
        return sum(trials for needs, trials in self.needs.items() if needs <= self.causes)

    @property
    def clears_line(self) -> str:
        """Says how many failing trials its change clears, or is "" if that is not known."""
        if self.clears is None:
            return ""
        trials = count(self.trials, "failing trial")
        if len(self.outcomes) > 1:
            trials += f" ({words.tally_line(self.outcomes).partition(': ')[2]})"
        if self.clears == self.trials:
            return trials
        return f"{self.clears:,} of its {trials}; the rest fail for another cause too"

    def evidence(self) -> list[tuple[str, str]]:
        """Returns labelled lines about the example, unescaped. The caller adds the command that shows it again."""
        lines = _what_happened(self.example, self.finding)
        own = words.fault_names(self.example)
        others = [name for name in self.faults if name != own and name.count(" + ") <= own.count(" + ")]
        if others:
            lines.insert(1, ("also", words.listed(others, 6)))
        elsewhere = [self._with_share(frame, trials) for frame, trials in self.other_frames]
        if len(elsewhere) > _MOST_OTHER_FRAMES:
            elsewhere[_MOST_OTHER_FRAMES:] = [f"and {count(len(elsewhere) - _MOST_OTHER_FRAMES, 'more line')}"]
        places = [("at", str(self.frame or "")), *explanations.under_label("also at", elsewhere)]
        ending = [("library", self.library_line), ("fix", self.fix), ("clears", self.clears_line)]
        return [(label, text) for label, text in (*places, *lines, *ending) if text]

    @property
    def _is_one_change(self) -> bool:
        """Whether it was grouped by its remedy, as a warning and a gray case are not."""
        return _remedy_of(self.example, self.finding) is not None

    @property
    def _has_inner_hangs(self) -> bool:
        """Whether it is a deadline that also mends the hangs of calls made inside its line."""
        return len(self.causes) > 1

    def _with_share(self, frame: Frame, trials: int) -> str:
        return str(frame) if trials == self.trials else f"{frame} ({count(trials, 'trial')})"


class Grouping:
    """Collects problems from a stream of trials."""

    def __init__(self) -> None:
        self._problems: dict[Hashable, FailureGroup] = {}
        # For each problem, the key of the deadline around each of its trials' calls. None stands for a call with none.
        self._deadlines: dict[Hashable, set[Hashable]] = defaultdict(set)

    def add(self, trial: Trial, finding: Finding | None = None) -> None:
        """Adds a trial to the group for its cause. `finding` is the one to group by, if it is not the main one."""
        finding = finding or main_finding(trial)
        key = _cause_key(trial, finding)
        problem = self._problems.setdefault(key, FailureGroup(trial, finding, causes=frozenset([key])))
        if _example_rank(trial, finding) < _example_rank(problem.example, problem.finding):
            problem.example = trial
            problem.finding = finding
        problem.trials += 1
        problem.faults[words.fault_names(trial)] += 1
        problem.targets[words.fault_targets(trial)] += 1
        problem.scenarios[trial.scenario] += 1
        problem.outcomes[trial.outcome] += 1
        remedy = _remedy_of(trial, finding)
        if remedy:
            problem.frames[remedy.frame] += 1
            problem.needs[frozenset(_cause_key(trial, other) for other in _failing_findings(trial))] += 1
            self._deadlines[key].add((remedy.kind, str(remedy.within.location)) if remedy.within else None)
            if remedy.library:
                problem.libraries[remedy.library] += 1

    def worst_first(self) -> list[FailureGroup]:
        """Returns the problems, from quiet harm to loud crashes.

        A call that hangs inside a line which itself needs a deadline is a part of that line's problem.
        """
        problems = dict(self._problems)
        for key, (deadline, *others) in self._deadlines.items():
            is_always_inside = not others
            if is_always_inside and deadline != key and deadline in problems:
                problems[deadline] = _joined(problems[deadline], problems.pop(key))
        return sorted(problems.values(), key=_group_rank)


def _joined(problem: FailureGroup, part: FailureGroup) -> FailureGroup:
    """Returns a problem with the trials of another that its change mends too."""
    counts = ("trials", "faults", "targets", "scenarios", "outcomes", "frames", "libraries", "needs")
    sums = {name: getattr(problem, name) + getattr(part, name) for name in counts}
    return replace(problem, causes=problem.causes | part.causes, **sums)


def _remedy_of(trial: Trial, finding: Finding) -> Remedy | None:
    """Returns the remedy by which a finding is grouped, if it is a settled failure that has one."""
    is_settled_by_model = trial.review and trial.review.by_model
    if finding.outcome is None or trial.passed is None or is_settled_by_model:
        return None
    return finding.remedy


def _failing_findings(trial: Trial) -> Iterator[Finding]:
    """Yields the findings that must all be mended for a trial to pass."""
    for finding in trial.findings:
        is_failure = finding.outcome in (*FAILING, trial.outcome) and not finding.needs_review
        if is_failure or finding.check in trial.failed_checks:
            yield finding


def badness(trial: Trial) -> tuple[int, int]:
    """Returns a key that sorts trials worst first: what fails, what cannot be judged, and what passes."""
    return _RANK_BY_PASSED[trial.passed], SEVERITY[trial.outcome]


def warnings(trial: Trial) -> Iterator[Finding]:
    """Yields the first warning of each check that warned in this trial."""
    failing = ("unmet-expectation", *trial.failed_checks)
    mild = [finding for finding in findings_of(trial) if finding.outcome is None and finding.check not in failing]
    yield from {finding.check: finding for finding in reversed(mild)}.values()


def _cause_key(trial: Trial, finding: Finding) -> Hashable:
    """Returns a key that is equal for trials that one change to the agent would mend."""
    if finding.outcome is None:
        return finding.check
    remedy = _remedy_of(trial, finding)
    if remedy:
        return remedy.kind, remedy.scope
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
    lines = [*explanations.places(finding), *_what_happened(trial, finding), ("fix", finding.fix)]
    return [(label, text) for label, text in lines if text]


def _what_happened(trial: Trial, finding: Finding) -> list[tuple[str, str]]:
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
    severity = SEVERITY[trial.outcome] if _remedy_of(trial, finding) else 0
    clarity = check_rank(finding), not has_comparison, rarity, lasting, wordiness
    return severity, len(trial.faults), *clarity, trial.index


def _group_rank(problem: FailureGroup) -> tuple[object, ...]:
    is_loud = problem.outcome in _LOUD and problem.finding.outcome is not None
    shows_in_exit_code = problem.example.exit_code != 0 and problem.outcome is Outcome.HARMED
    severity = is_loud, SEVERITY[problem.outcome], shows_in_exit_code
    return *severity, check_rank(problem.finding), -problem.trials, problem.example.index
