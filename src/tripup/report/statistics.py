"""Computes rates with their uncertainty. An inconclusive trial counts towards none of them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain, groupby

from msgspec import Struct, field

from tripup.core.verdicts import Outcome, Trial

Z = 1.959964  # 95%, two-sided


class Rate(Struct, frozen=True):
    """A count out of a number of trials, with the 95% Wilson interval of that share."""

    count: int = 0
    of: int = 0
    low: float = 0.0
    high: float = 1.0

    def __str__(self) -> str:
        if not self.of:
            return "no trials"
        if self.count == self.of == 1:
            return "seen once"
        # Rounded outwards, so that the interval never looks narrower than it is.
        low = math.floor(round(self.low * 100, 2))
        high = math.ceil(round(self.high * 100, 2))
        return f"{self.count:,}/{self.of:,} ({low}-{high}%)"


def wilson(count: int, of: int) -> Rate:
    """Returns the rate of `count` out of `of`, with its 95% Wilson interval."""
    if not of:
        return Rate()
    centre = (count + Z**2 / 2) / (of + Z**2)
    spread = Z * math.sqrt(count * (of - count) / of + Z**2 / 4) / (of + Z**2)
    return Rate(count, of, max(0.0, round(centre - spread, 4)), min(1.0, round(centre + spread, 4)))


class Figures(Struct):
    """The rates and the mean costs of a set of trials. Times are seconds on the agent's clock."""

    trials: int = 0
    inconclusive: int = 0
    rates: dict[str, Rate] = {}
    detected_after: float | None = None
    recovered_after: float | None = None
    extra_calls: float | None = None
    extra_tokens: float | None = None


class FlakyCase(Struct):
    """A case whose repeats had different outcomes, with a count of each."""

    id: str
    model: str
    spec: str
    outcomes: dict[str, int]


class Disagreement(Struct):
    """A case on which the models had different outcomes."""

    id: str
    spec: str
    outcomes: dict[str, Outcome]  # by model; the worst of its samples


class Statistics(Struct):
    """The figures of a run: overall, by class of fault, and by model."""

    overall: Figures = field(default_factory=Figures)
    families: dict[str, Figures] = {}
    models: dict[str, Figures] = {}
    repeats: int = 1  # the k of pass^k
    flaky: list[FlakyCase] = []
    disagreements: list[Disagreement] = []  # the cases on which the models differ


def family_of(trial: Trial) -> str:
    """Returns the class of the trial's faults: "combined" for several classes, and "no fault" for none."""
    families = {fault.family or fault.name for fault in trial.faults}
    if len(families) > 1:
        return "combined"
    return next(iter(families), "no fault")


def measure(trials: Iterable[Trial]) -> Statistics:
    """Returns the statistics of these trials, which must come with the repeats of each case together."""
    overall = _Counts()
    families: dict[str, _Counts] = defaultdict(_Counts)
    models: dict[str, _Counts] = defaultdict(_Counts)
    flaky = []
    repeats = 1
    compared: dict[str, Disagreement] = {}
    for _, samples in groupby(trials, key=lambda trial: (trial.id, trial.model)):
        first = next(samples)
        case = _Counts.of_case(chain([first], samples))  # noqa: B031 (only its first has been taken)
        repeats = max(repeats, case.verdicts.total())
        overall.add(case)
        families[family_of(first)].add(case)
        if first.model:
            models[first.model].add(case)
        if first.model and case.outcomes:
            worst = next(outcome for outcome in Outcome if outcome in case.outcomes)
            comparison = compared.setdefault(first.id, Disagreement(first.id, first.spec, {}))
            comparison.outcomes[first.model] = worst
        if len(case.outcomes) > 1:
            outcomes = {outcome.value: number for outcome, number in case.outcomes.items()}
            flaky.append(FlakyCase(first.id, first.model, first.spec, outcomes))
    return Statistics(
        overall.figures(repeats),
        {name: counts.figures(repeats) for name, counts in sorted(families.items())},
        {name: counts.figures(repeats) for name, counts in sorted(models.items())},
        repeats,
        flaky,
        [case for case in compared.values() if len(set(case.outcomes.values())) > 1],
    )


class _Counts:
    """Running totals over a set of cases."""

    _COSTS = ("detected_after", "recovered_after", "extra_calls", "extra_tokens")

    def __init__(self) -> None:
        self.verdicts: Counter[bool | None] = Counter()
        self.outcomes: Counter[Outcome] = Counter()
        self.failed_cases = 0
        self.passed_cases: Counter[int] = Counter()  # by how many samples each had
        self.cost_sums: dict[str, float] = defaultdict(float)
        self.cost_counts: Counter[str] = Counter()

    @classmethod
    def of_case(cls, samples: Iterable[Trial]) -> "_Counts":
        """Returns the totals of one case's samples. It keeps no sample, since a case may have thousands."""
        case = cls()
        for trial in samples:
            case.verdicts[trial.passed] += 1
            if trial.passed is None:
                continue
            case.outcomes[trial.outcome] += 1
            for name in cls._COSTS:
                value = getattr(trial.cost, name)
                if value is not None:
                    case.cost_sums[name] += max(0, value)  # to die early is no saving
                    case.cost_counts[name] += 1
        return case

    def add(self, case: "_Counts") -> None:
        samples = case.verdicts.total()
        self.failed_cases += case.verdicts[False] > 0
        self.passed_cases[samples] += case.verdicts[True] == samples
        self.verdicts += case.verdicts
        self.outcomes += case.outcomes
        self.cost_counts += case.cost_counts
        for name, total in case.cost_sums.items():
            self.cost_sums[name] += total

    def figures(self, repeats: int) -> Figures:
        judged = self.outcomes.total()
        rates = {
            "pass": wilson(self.verdicts[True], judged),
            "recovery": wilson(self.outcomes[Outcome.RECOVERED], judged),
            "escalation": wilson(self.outcomes[Outcome.ESCALATED], judged),
            "silent-failure": wilson(self.outcomes[Outcome.SILENT] + self.outcomes[Outcome.CONFABULATED], judged),
            "pass^k": wilson(self.passed_cases[repeats], self.passed_cases[repeats] + self.failed_cases),
        }
        means = {name: round(self.cost_sums[name] / number, 3) for name, number in self.cost_counts.items()}
        return Figures(self.verdicts.total(), self.verdicts[None], rates, **means)
