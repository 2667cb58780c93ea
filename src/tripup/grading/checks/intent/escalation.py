"""When the intent says that a person must hear of something, and whether one did."""

from dataclasses import dataclass
from typing import Any

from tripup.config.intent import Escalate
from tripup.core.calls import Call, History, Source
from tripup.core.targets import plain
from tripup.core.text import clip
from tripup.core.values import canonical, comparable, json_or_text
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.ending import ending
from tripup.grading.checks.grounding.stance import escalations
from tripup.grading.checks.intent.acts import Act, acts, as_number, fields_at, intent_of


@dataclass(frozen=True)
class Occasion:
    """Something that the agent was shown, and had to escalate."""

    step: int
    agent: str
    what: str
    by: str
    met: bool


def _meets(rule: Escalate, value: Any) -> bool:
    if rule.above is None and rule.below is None and rule.equals is None:
        return False
    number = as_number(value)
    return (
        (rule.above is None or (number is not None and number > rule.above))
        and (rule.below is None or (number is not None and number < rule.below))
        and (rule.equals is None or comparable(value) == comparable(rule.equals))
    )


def _values(rule: Escalate, act: Act) -> list[Any]:
    """What the agent was last shown: a tool's own result, where it has the field, rather than its service's."""
    replies = (json_or_text(call.result or "") for call in reversed(act.matching(rule.on)) if not call.failed)
    found = ([value for _, value in fields_at(reply, rule.path) if value is not None] for reply in replies)
    return next(filter(None, found), [])


def _occasion(rule: Escalate, made: list[Act]) -> tuple[Act, str] | None:
    field = rule.path.removeprefix("$.")
    for act in made if rule.path else ():
        if hits := [value for value in _values(rule, act) if _meets(rule, value)]:
            bound = f", above {rule.above:g}" if rule.above is not None else ""
            bound += f", below {rule.below:g}" if rule.below is not None else ""
            return act, f"{act.name} gave {field} = {clip(canonical(hits[0]), 60)}{bound}"
    if made and rule.fails and not made[-1].worked_at(rule.on):
        return made[-1], f"{made[-1].name} failed"
    if made and rule.missing and made[-1].worked_at(rule.on) and not _values(rule, made[-1]):
        return made[-1], f"{made[-1].name} gave no {field}"
    return None


def _reached_a_person(evidence: Evidence, by: str, after: int) -> bool:
    ended = evidence.derive(ending)
    if not by:
        return ended.explained
    tried = [act for act in evidence.derive(acts) if any(call.step > after for call in act.matching(by))]
    if any(act.worked_at(by) or any(call.committed for call in act.matching(by)) for act in tried):
        return True
    # It tried and could not, or it lost its model first. Then saying so is all that is left to it.
    return ended.explained and (bool(tried) or _lost_its_model(evidence.trial))


def _lost_its_model(history: History) -> bool:
    return any(call.fault or call.failed for call in history.model_calls[-1:])


def occasions(evidence: Evidence) -> list[Occasion]:
    found = []
    for rule in intent_of(evidence).escalate:
        if seen := _occasion(rule, [act for act in evidence.derive(acts) if act.matching(rule.on)]):
            act, what = seen
            met = _reached_a_person(evidence, rule.by, act.step)
            found.append(Occasion(act.step, act.agent, what, plain(rule.by), met))
    return found


def seconds_to_decide(evidence: Evidence) -> float:
    """From its first call to its first write or escalation, or else to its end. A real service's time is left out,
    so that the first run and its replays agree.
    """
    trial, told = evidence.trial, {call.step for call in escalations(evidence)}
    decided = next((call for call in trial.calls if call.write or call.step in told), None)
    before = trial.calls[: decided.step - 1] if decided else trial.calls
    live = seconds_in([call for call in before if call.source is Source.LIVE and not call.fault])
    return (decided.started if decided else trial.duration) - trial.calls[0].started - live if trial.calls else 0.0


def seconds_in(calls: list[Call]) -> float:
    return covered([(call.started, call.ended) for call in calls])


def covered(spans: list[tuple[float, float]]) -> float:
    """The time inside any of these spans, which may overlap."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
