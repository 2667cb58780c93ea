"""Finds the events that `[intent]` says a person must hear of, and whether one did."""

from dataclasses import dataclass
from typing import Any

from tripup.config.intent import Escalate
from tripup.core.calls import History, Source
from tripup.core.targets import target_name
from tripup.core.text import clip
from tripup.core.values import canonical, comparable, json_or_text
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.ending import ending
from tripup.grading.checks.grounding.stance import escalations
from tripup.grading.checks.intent.acts import Act, as_number, intent_of, trial_acts, values_at


@dataclass(frozen=True)
class DueEscalation:
    """Something that the agent was shown, and had to escalate."""

    step: int
    agent: str
    what: str  # in words: "get_order failed"
    by: str  # the tool that it had to call; empty if saying so is enough
    met: bool  # it did escalate


def _triggers(rule: Escalate, value: Any) -> bool:
    """Returns whether a value meets every condition that the rule sets, if it sets any."""
    if rule.above is None and rule.below is None and rule.equals is None:
        return False
    number = as_number(value)
    is_above = rule.above is None or (number is not None and number > rule.above)
    is_below = rule.below is None or (number is not None and number < rule.below)
    return is_above and is_below and (rule.equals is None or comparable(value) == comparable(rule.equals))


def _values_seen(rule: Escalate, act: Act) -> list[Any]:
    """Returns the rule's field as the agent last saw it: from a tool's own result, or else from its service's."""
    for call in reversed(act.matching(rule.on)):
        if call.failed:
            continue
        values = values_at(json_or_text(call.result or ""), rule.path)
        if values:
            return values
    return []


def _first_trigger(rule: Escalate, acts: list[Act]) -> tuple[Act, str] | None:
    """Returns the act that triggers the rule, and what happened there in words."""
    if not acts:
        return None
    field = rule.path.removeprefix("$.")
    if rule.path:
        for act in acts:
            hits = [value for value in _values_seen(rule, act) if _triggers(rule, value)]
            if hits:
                return act, f"{act.name} gave {field} = {clip(canonical(hits[0]), 60)}{_describe_bounds(rule)}"
    last = acts[-1]
    if rule.fails and not last.worked_at(rule.on):
        return last, f"{last.name} failed"
    if rule.missing and last.worked_at(rule.on) and not _values_seen(rule, last):
        return last, f"{last.name} gave no {field}"
    return None


def _describe_bounds(rule: Escalate) -> str:
    bounds = ""
    if rule.above is not None:
        bounds += f", above {rule.above:g}"
    if rule.below is not None:
        bounds += f", below {rule.below:g}"
    return bounds


def _reached_a_person(evidence: Evidence, by: str, after: int) -> bool:
    ended = evidence.derive(ending)
    if not by:
        return ended.explained
    tried = [act for act in evidence.derive(trial_acts) if any(call.step > after for call in act.matching(by))]
    if any(act.worked_at(by) or any(call.committed for call in act.matching(by)) for act in tried):
        return True
    # It tried and could not, or it lost its model first. Then saying so is all that is left to it.
    return ended.explained and (bool(tried) or _lost_its_model(evidence.trial))


def _lost_its_model(history: History) -> bool:
    return any(call.fault or call.failed for call in history.model_calls[-1:])


def due_escalations(evidence: Evidence) -> list[DueEscalation]:
    """Returns one entry for each `escalate` rule that the trial triggered."""
    due = []
    for rule in intent_of(evidence).escalate:
        trigger = _first_trigger(rule, [act for act in evidence.derive(trial_acts) if act.matching(rule.on)])
        if trigger:
            act, what = trigger
            met = _reached_a_person(evidence, rule.by, act.step)
            due.append(DueEscalation(act.step, act.agent, what, target_name(rule.by), met))
    return due


def seconds_to_decide(evidence: Evidence) -> float:
    """Returns the time from the agent's first call to its first write or escalation, or else to its end.

    A real service's time is left out, so that the first run and its replays agree.
    """
    trial = evidence.trial
    if not trial.calls:
        return 0.0
    escalation_steps = {call.step for call in escalations(evidence)}
    decision = next((call for call in trial.calls if call.write or call.step in escalation_steps), None)
    before = trial.calls
    end = trial.duration
    if decision:
        before = trial.calls[: decision.step - 1]
        end = decision.started
    live = [(call.started, call.ended) for call in before if call.source is Source.LIVE and not call.fault]
    return end - trial.calls[0].started - seconds_covered(live)


def seconds_covered(spans: list[tuple[float, float]]) -> float:
    """Returns the time inside any of these spans, which may overlap."""
    total = 0.0
    reached = 0.0
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
