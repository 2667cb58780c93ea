"""Estimates what a plan will spend on the model, and notes which trials the recording already pays for."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tripup.core.estimate import Estimate
from tripup.engine.scenario import PreparedScenario
from tripup.engine.trial import Sample
from tripup.faults.plan.estimate import Estimator
from tripup.faults.plan.planner import PlanEntry
from tripup.store.recording.masks import digest_of

_TOKENS_PER_READING = 1600
_SHARE_READ = 0.4  # of the trials that ask the model anything
_BASELINE_DIGITS = 3
_TRIAL_DIGITS = 5
_PROVIDER_BY_DIALECT = {"bedrock": "aws", "azure": "azure"}


def estimate_of(prepared: PreparedScenario, samples: Sequence[Sample]) -> Estimate:
    """Returns what these trials are expected to send to the model, beyond what is recorded."""
    if prepared.context.settings.model != "live":
        return Estimate()
    recorded = set() if prepared.keeps_take else set(prepared.recording.facts.recorded_trials.split())
    marks = _Marks(prepared)
    estimator = Estimator(prepared.baseline)
    costs = []
    for sample in samples:
        if sample.repeat:
            costs.append(estimator.of_fresh_sample(sample.entry.first_step))
        elif marks.of(sample.entry) not in recorded:
            costs.append(sample.entry.estimate)
    total = sum(costs, Estimate())
    readings = _SHARE_READ * sum(cost.calls >= 1 for cost in costs) if prepared.judge.may_be_asked else 0
    return Estimate(
        calls=round(total.calls),
        tokens=round(total.tokens),
        output_tokens=round(total.output_tokens),
        price=_price(prepared, total),
        judge_tokens=round(readings * _TOKENS_PER_READING),
    )


def note_recorded(prepared: PreparedScenario, entries: Iterable[PlanEntry]) -> None:
    """Notes in the recording that it holds the model's replies for these trials."""
    facts = prepared.recording.facts
    marks = _Marks(prepared)
    new = {marks.of(entry) for entry in entries if entry.estimate.calls}
    still_true = {mark for mark in facts.recorded_trials.split() if mark.startswith(marks.baseline)}
    facts.recorded_trials = " ".join(sorted(still_true | new))
    prepared.recording.save_facts()


class _Marks:
    """Gives each trial a short name that changes with the baseline's requests, as its own requests then do."""

    def __init__(self, prepared: PreparedScenario) -> None:
        self.baseline = digest_of(*sorted(prepared.recording.facts.order))[:_BASELINE_DIGITS]
        self._way = f"{prepared.runner.policy.model} {prepared.context.settings.asks_everything}"

    def of(self, entry: PlanEntry) -> str:
        return self.baseline + digest_of(self._way, entry.id)[:_TRIAL_DIGITS]


def _price(prepared: PreparedScenario, total: Estimate) -> float | None:
    """Returns the list price of these tokens on the model that the agent calls most, if that model is known."""
    if total.calls < 1:
        return None
    import genai_prices  # slow to import

    calls = prepared.baseline.model_calls
    used = Counter((call.request.model, call.dialect) for call in calls if call.request)
    model, dialect = used.most_common(1)[0][0]
    provider = _PROVIDER_BY_DIALECT.get(dialect.partition("-")[0])
    # The price of one call, since some models charge more for each token of a very long request.
    one = total.times(1 / total.calls)
    written = round(one.output_tokens)
    usage = genai_prices.Usage(input_tokens=round(one.tokens) - written, output_tokens=written)
    try:
        price = genai_prices.calc_price(usage, model.rpartition("/")[2], provider_id=provider)
    except LookupError:
        return None
    return round(float(price.total_price) * total.calls, 4)
