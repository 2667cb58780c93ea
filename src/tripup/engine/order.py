"""Parallel calls are numbered as they first were, so that a fault hits the same one in every run."""

from collections import defaultdict, deque

from tripup.core.calls import Call, History
from tripup.store.recording.file import ScenarioFacts


def settle_order(baseline: History, facts: ScenarioFacts) -> None:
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
        call.step, call.carried_by = steps[call.step], tuple(steps[step] for step in call.carried_by)
    for effect in baseline.effects:
        effect.step = steps[effect.step]
    baseline.effects.sort(key=lambda effect: effect.step)
