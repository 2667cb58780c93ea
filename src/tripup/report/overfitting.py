"""Finds reasons why a run's figures may flatter the agent.

They are tuning to the seen cases, one family of models in every role, and picking the best of many attempts.
"""

import math
import re
from collections import Counter, defaultdict

from msgspec import Struct

from tripup.core.reading import RULES
from tripup.core.text import count
from tripup.core.verdicts import Scenario, Trial
from tripup.report.statistics import Rate, wilson
from tripup.store.catalog.attempts import attempts
from tripup.store.catalog.store import Catalog, Run

_FAMILIES = {
    "gpt": r"gpt|\bo[1-9]\b|codex",
    "claude": r"claude|sonnet|opus|haiku",
    "gemini": r"gemini|gemma",
    "deepseek": r"deepseek",
    "llama": r"(?<!o)llama",
    "mistral": r"mi[sxn]i?s?tral|(code|dev|magi)stral",
    "qwen": r"qwen|qwq",
}
_NOT_MODELS = ("", "person", "people", "human", "production")


class PassRateGap(Struct):
    """The pass rate of the seen cases less that of the held-out ones, with its 95% interval (Newcombe's)."""

    seen: Rate
    held_out: Rate
    gap: float
    low: float
    high: float


class OverfittingCheck(Struct, kw_only=True):
    """The signs that a run's pass rate may be too good, as the report's "How far to trust this" gives them."""

    gap: PassRateGap | None = None
    sources: dict[str, Rate] = {}  # the pass rate, by where the tasks came from
    one_family: dict[str, int] = {}  # trials that one family of models wrote, ran and judged
    attempt: int = 1  # which of the attempts this run is
    attempts: int = 1  # runs of this build on these tasks
    others: dict[str, int] = {}  # how the other attempts ended

    @property
    def lines(self) -> list[tuple[str, str]]:
        """The findings as labelled lines."""
        lines = []
        if self.gap:
            lines.append(("held out", _gap_line(self.gap)))
        if len(self.sources) > 1:
            rates = (f"{name} {_rate_text(rate)}" for name, rate in self.sources.items())
            lines.append(("sources", f"passed: {'; '.join(rates)}"))
        for name, trials in self.one_family.items():
            fact = f"one model family ({name}) wrote, ran and judged {count(trials, 'trial')}"
            lines.append(("warning", f"{fact}, and may share its blind spots. Give one of the roles to another."))
        if self.attempts > 1:
            others = ", ".join(f"{number} {ending}" for ending, number in self.others.items())
            position = f"{self.attempt} of {self.attempts}"
            lines.append(("attempt", f"{position} by this build on these tasks; besides: {others}"))
        return lines


def _rate_text(rate: Rate) -> str:
    if rate.of > 1:
        return str(rate)
    return f"{rate.count}/1"


def _gap_line(gap: PassRateGap) -> str:
    reading = "no sign of tuning"
    if gap.low > 0:
        reading = "more than chance, so the agent may be tuned to the seen cases"
    interval = f"{gap.gap * 100:+.0f} points ({gap.low * 100:+.0f} to {gap.high * 100:+.0f})"
    return f"seen cases passed {gap.seen}, held-out {gap.held_out}; the gap is {interval}: {reading}"


def family(model: str) -> str:
    """Returns a model's family, such as `gpt` for `openai/gpt-4.1-mini` and for `o3`.

    Returns "" for a source that is not a model.
    """
    name = model.strip().casefold().removeprefix("model:")
    if name in _NOT_MODELS:
        return ""
    for known, pattern in _FAMILIES.items():
        if re.search(pattern, name):
            return known
    without_provider = re.sub(r"^(openai|anthropic|azure|ollama):", "", name.rpartition("/")[2])
    first_word = re.search(r"[a-z]+", without_provider)
    if first_word:
        return first_word[0]
    return name


def gap_between(seen: Rate, held_out: Rate) -> PassRateGap | None:
    """Returns the gap between two pass rates, or None if either has no trials."""
    if not seen.of or not held_out.of:
        return None
    seen_share = seen.count / seen.of
    held_out_share = held_out.count / held_out.of
    gap = seen_share - held_out_share
    low = gap - math.hypot(seen_share - seen.low, held_out.high - held_out_share)
    high = gap + math.hypot(seen.high - seen_share, held_out_share - held_out.low)
    return PassRateGap(seen, held_out, round(gap, 4), round(low, 4), round(high, 4))


def check_overfitting(catalog: Catalog, run: Run) -> OverfittingCheck:
    """Looks for signs of overfitting in a run's trials, and in its build's other attempts at the same tasks."""
    scenarios = {scenario.id: scenario for scenario in catalog.scenarios(run.id)}
    fingerprints = catalog.fingerprints(run.id)
    baseline_families = {name: set(map(family, fingerprint.models)) for name, fingerprint in fingerprints.items()}
    by_held_out: dict[bool, Counter[bool]] = defaultdict(Counter)
    by_source: dict[str, Counter[bool]] = defaultdict(Counter)
    one_family: Counter[str] = Counter()
    for trial in catalog.trials(run.id):
        scenario = scenarios.get(trial.scenario) or Scenario(id="", agent="", task="", command=[])
        source = scenario.source
        if trial.wording and trial.wording.author:
            source = trial.wording.author
        shared_family = _family_in_every_role(trial, scenario, source, baseline_families.get(trial.scenario, set()))
        if shared_family:
            one_family[shared_family] += 1
        if trial.passed is not None:
            by_held_out[trial.held_out][trial.passed] += 1
            by_source[source][trial.passed] += 1
    sources = {}
    if any(by_source):  # some source is stated
        sources = {name or "not stated": _rate(verdicts) for name, verdicts in sorted(by_source.items())}
    run_ids = [attempt.run for attempt in attempts(catalog, run, list(scenarios))]
    if run.id not in run_ids:  # a merged run is its shards' attempt, and no new one
        run_ids = [run.id]
    return OverfittingCheck(
        gap=gap_between(_rate(by_held_out[False]), _rate(by_held_out[True])),
        sources=sources,
        one_family=dict(one_family),
        attempt=run_ids.index(run.id) + 1,
        attempts=len(run_ids),
        others=_count_endings(catalog, [other for other in run_ids if other != run.id]),
    )


def _family_in_every_role(trial: Trial, scenario: Scenario, source: str, baseline_families: set[str]) -> str:
    """Returns the family of models that wrote, ran and judged the trial, or "" if no one family did all three."""
    judges = list(scenario.judges)
    if trial.read_by != RULES:
        judges.append(trial.read_by)
    if trial.review and trial.review.by_model:
        judges.append(trial.review.by)
    if not judges:
        return ""
    runners = {family(trial.model)} if trial.model else baseline_families
    author = family(source)
    if author in runners and author in map(family, judges):
        return author
    return ""


def _count_endings(catalog: Catalog, run_ids: list[str]) -> dict[str, int]:
    if not run_ids:
        return {}
    counts = catalog.counts()
    return dict(Counter(_ending(catalog.run(run_id), counts) for run_id in run_ids))


def _rate(verdicts: Counter[bool]) -> Rate:
    return wilson(verdicts[True], verdicts.total())


def _ending(run: Run | None, counts: dict[str, tuple[int, int]]) -> str:
    if run is None:
        return "pruned"
    _, failed = counts.get(run.id, (0, 0))
    if failed:
        return "with failures"
    if run.finished:
        return "with no failure"
    return "cut short"
