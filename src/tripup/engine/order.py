"""Numbers parallel calls as they first were numbered, so that a fault hits the same one in every run."""

from collections import defaultdict, deque

from tripup.core.calls import Call, History
from tripup.store.recording.file import ScenarioFacts


def settle_order(baseline: History, facts: ScenarioFacts) -> None:
    """Puts the baseline's calls in the order that `facts` holds. If they are other calls, it stores their order."""
    keys = [call.key for call in baseline.calls]
    if sorted(keys) != sorted(facts.order):
        facts.order = keys
        return
    by_key: dict[str, deque[Call]] = defaultdict(deque)
    for call in baseline.calls:
        by_key[call.key].append(call)
    baseline.calls = [by_key[key].popleft() for key in facts.order]
    steps = {call.step: step for step, call in enumerate(baseline.calls, 1)}
    for call in baseline.calls:
        call.step = steps[call.step]
        call.carried_by = tuple(steps[step] for step in call.carried_by)
    for effect in baseline.effects:
        effect.step = steps[effect.step]
    baseline.effects.sort(key=lambda effect: effect.step)
