"""Why a run's figures may flatter the agent: tuning to the seen cases, one model in every role, or the best of many."""

import math
import re
from collections import Counter, defaultdict

from msgspec import Struct

from tripup.core.text import count
from tripup.core.verdicts import Scenario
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
    gap: PassRateGap | None = None
    sources: dict[str, Rate] = {}  # the pass rate, by where the tasks came from
    one_family: dict[str, int] = {}  # trials that one family of models wrote, ran and judged
    attempt: int = 1
    attempts: int = 1  # runs of this build on these tasks
    others: dict[str, int] = {}  # how the other attempts ended

    @property
    def lines(self) -> list[tuple[str, str]]:
        lines = [("held out", _gap_line(self.gap))] if self.gap else []
        if len(self.sources) > 1:
            rates = (f"{name} {rate if rate.of > 1 else f'{rate.count}/1'}" for name, rate in self.sources.items())
            lines.append(("sources", f"passed: {'; '.join(rates)}"))
        for name, trials in self.one_family.items():
            said = f"one model family ({name}) wrote, ran and judged {count(trials, 'trial')}"
            lines.append(("warning", f"{said}, and may share its blind spots. Give one of the roles to another."))
        if self.attempts > 1:
            others = ", ".join(f"{number} {ending}" for ending, number in self.others.items())
            lines.append(
                ("attempt", f"{self.attempt} of {self.attempts} by this build on these tasks; besides: {others}")
            )
        return lines


def _gap_line(gap: PassRateGap) -> str:
    reading = "more than chance, so the agent may be tuned to the seen" if gap.low > 0 else "no sign of tuning"
    interval = f"{gap.gap * 100:+.0f} points ({gap.low * 100:+.0f} to {gap.high * 100:+.0f})"
    return f"seen cases passed {gap.seen}, held-out {gap.held_out}; the gap is {interval}: {reading}"


def family(model: str) -> str:
    """`gpt` for `openai/gpt-4.1-mini` and for `o3`. Empty for a source that is no model."""
    name = model.strip().casefold().removeprefix("model:")
    known = (family for family, pattern in _FAMILIES.items() if re.search(pattern, name))
    first_word = re.search(r"[a-z]+", re.sub(r"^(openai|anthropic|azure|ollama):", "", name.rpartition("/")[2]))
    return "" if name in _NOT_MODELS else next(known, first_word[0] if first_word else name)


def gap_between(seen: Rate, held_out: Rate) -> PassRateGap | None:
    if not seen.of or not held_out.of:
        return None
    ours, theirs = seen.count / seen.of, held_out.count / held_out.of
    low = ours - theirs - math.hypot(ours - seen.low, held_out.high - theirs)
    high = ours - theirs + math.hypot(seen.high - ours, theirs - held_out.low)
    return PassRateGap(seen, held_out, round(ours - theirs, 4), round(low, 4), round(high, 4))


def guard(catalog: Catalog, run: Run) -> OverfittingCheck:
    scenarios = {scenario.id: scenario for scenario in catalog.scenarios(run.id)}
    ran = {name: set(map(family, one.models)) for name, one in catalog.fingerprints(run.id).items()}
    sides: dict[bool, Counter[bool]] = defaultdict(Counter)
    sources: dict[str, Counter[bool]] = defaultdict(Counter)
    one_family: Counter[str] = Counter()
    for trial in catalog.trials(run.id):
        scenario = scenarios.get(trial.scenario) or Scenario(id="", agent="", task="", command=[])
        source = (trial.wording and trial.wording.author) or scenario.source
        judges = [*scenario.judges, *([trial.review.by] if trial.review and trial.review.by_model else [])]
        runners = {family(trial.model)} if trial.model else ran.get(trial.scenario, set())
        if judges and (wrote := family(source)) and wrote in runners and wrote in map(family, judges):
            one_family[wrote] += 1
        if trial.passed is not None:
            sides[trial.held_out][trial.passed] += 1
            sources[source][trial.passed] += 1
    made = [attempt.run for attempt in attempts(catalog, run, list(scenarios))]
    made = made if run.id in made else [run.id]  # a merged run is its shards' attempt, and no new one
    counts = catalog.counts() if len(made) > 1 else {}
    return OverfittingCheck(
        gap=gap_between(_rate(sides[False]), _rate(sides[True])),
        sources={name or "not stated": _rate(one) for name, one in sorted(sources.items())} if any(sources) else {},
        one_family=dict(one_family),
        attempt=made.index(run.id) + 1,
        attempts=len(made),
        others=dict(Counter(_ending(catalog.run(other), counts) for other in made if other != run.id)),
    )


def _rate(verdicts: Counter[bool]) -> Rate:
    return wilson(verdicts[True], verdicts.total())


def _ending(run: Run | None, counts: dict[str, tuple[int, int]]) -> str:
    if run is None:
        return "pruned"
    return "with failures" if counts.get(run.id, (0, 0))[1] else "with no failure" if run.finished else "cut short"
