"""Rates with their uncertainty. An inconclusive trial counts towards none of them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby

from msgspec import Struct, field

from tripup.history.verdicts import Outcome, Trial

Z = 1.959964  # 95%, two-sided


class Rate(Struct, frozen=True):
    """`count` of `of`, with its Wilson interval."""

    count: int = 0
    of: int = 0
    low: float = 0.0
    high: float = 1.0

    def __str__(self) -> str:
        if not self.of:
            return "no trials"
        if self.count == self.of == 1:
            return "seen once"
        low, high = math.floor(round(self.low * 100, 2)), math.ceil(round(self.high * 100, 2))  # never narrower
        return f"{self.count:,}/{self.of:,} ({low}-{high}%)"


def wilson(count: int, of: int) -> Rate:
    if not of:
        return Rate()
    centre = (count + Z**2 / 2) / (of + Z**2)
    spread = Z * math.sqrt(count * (of - count) / of + Z**2 / 4) / (of + Z**2)
    return Rate(count, of, max(0.0, round(centre - spread, 4)), min(1.0, round(centre + spread, 4)))


class Figures(Struct):
    """Of a set of trials. Times are seconds on the agent's clock; they and the extras are means."""

    trials: int = 0
    inconclusive: int = 0
    rates: dict[str, Rate] = {}
    detected_after: float | None = None
    recovered_after: float | None = None
    extra_calls: float | None = None
    extra_tokens: float | None = None


class FlakyCase(Struct):
    id: str
    model: str
    spec: str
    outcomes: dict[str, int]


class Statistics(Struct):
    overall: Figures = field(default_factory=Figures)
    families: dict[str, Figures] = {}
    models: dict[str, Figures] = {}
    repeats: int = 1  # the k of pass^k
    flaky: list[FlakyCase] = []


def family_of(trial: Trial) -> str:
    families = {fault.family or fault.name for fault in trial.faults}
    return "combined" if len(families) > 1 else next(iter(families), "no fault")


def measure(trials: Iterable[Trial]) -> Statistics:
    """`trials` must come with the repeats of each case together."""
    overall = _Counts()
    families: dict[str, _Counts] = defaultdict(_Counts)
    models: dict[str, _Counts] = defaultdict(_Counts)
    flaky, repeats = [], 1
    for (case, model), grouped in groupby(trials, key=lambda trial: (trial.id, trial.model)):
        samples = list(grouped)
        repeats = max(repeats, len(samples))
        for counts in (overall, families[family_of(samples[0])], *([models[model]] if model else [])):
            counts.add(samples)
        outcomes = Counter(trial.outcome.value for trial in samples if trial.passed is not None)
        if len(outcomes) > 1:
            flaky.append(FlakyCase(case, model, samples[0].spec, dict(outcomes)))
    return Statistics(
        overall.figures(repeats),
        {name: counts.figures(repeats) for name, counts in sorted(families.items())},
        {name: counts.figures(repeats) for name, counts in sorted(models.items())},
        repeats,
        flaky,
    )


class _Counts:
    _COSTS = ("detected_after", "recovered_after", "extra_calls", "extra_tokens")

    def __init__(self) -> None:
        self.verdicts: Counter[bool | None] = Counter()
        self.outcomes: Counter[Outcome] = Counter()
        self.failed_cases = 0
        self.passed_cases: Counter[int] = Counter()  # by how many samples each had
        self.cost_sums: dict[str, float] = defaultdict(float)
        self.cost_counts: Counter[str] = Counter()

    def add(self, samples: list[Trial]) -> None:
        self.verdicts.update(trial.passed for trial in samples)
        self.failed_cases += any(trial.passed is False for trial in samples)
        self.passed_cases[len(samples)] += all(trial.passed for trial in samples)
        for trial in samples:
            if trial.passed is None:
                continue
            self.outcomes[trial.outcome] += 1
            for name in self._COSTS:
                if (value := getattr(trial.cost, name)) is not None:
                    self.cost_sums[name] += max(0, value)  # to die early is no saving
                    self.cost_counts[name] += 1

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
