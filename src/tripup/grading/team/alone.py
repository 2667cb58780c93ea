"""Judges each agent alone, on what it was handed. Where all pass and the system fails, the fault is in between."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from tripup.core.calls import Call, History, Seam
from tripup.core.verdicts import FAILING, Finding, Outcome
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.ending import ending
from tripup.grading.checks.intent.acts import intent_of
from tripup.grading.checks.intent.rules import MISSED, UNAPPROVED
from tripup.grading.checks.verdict import judge
from tripup.grading.team.handoffs import owner

_WORST_FIRST = [*FAILING, Outcome.INCONCLUSIVE, *Outcome]
_OWN_DOING = (UNAPPROVED, MISSED)  # judged on the whole run, since one agent may ask on another's behalf


@dataclass
class _Stint:
    """One agent's work on one conversation."""

    calls: list[Call] = field(default_factory=list)

    @property
    def handed(self) -> list[str | None]:
        return [call.result for call in self.calls if call.seam is Seam.HANDOFF]

    def is_continued_by(self, call: Call) -> bool:
        last = next((own.request for own in reversed(self.calls) if own.request), None)
        if last is None or call.request is None:
            return True
        return len(call.request.messages) > len(last.messages) or self.calls[-1].seam is not Seam.HANDOFF


def _stints(history: History) -> dict[str, list[_Stint]]:
    found: dict[str, list[_Stint]] = defaultdict(lambda: [_Stint()])
    for call in history.calls:
        stints = found[owner(call)]
        if not stints[-1].is_continued_by(call):
            stints.append(_Stint([stints[-1].calls.pop()]))
        stints[-1].calls.append(call)
    return found


def _as_history(stint: _Stint, whole: History) -> History:
    """What it was handed stands as the result of a tool, so that the checks hold it to that."""
    steps = {call.step: step for step, call in enumerate(stint.calls, 1)}
    calls = [
        structs.replace(call, step=steps[call.step], carried_by=tuple(filter(None, map(steps.get, call.carried_by))))
        for call in stint.calls
    ]
    for call in calls:
        if call.seam is Seam.HANDOFF and call.result is not None and (call.result or call.fault):
            call.seam, call.target, call.arguments = Seam.FUNCTION, "tool:read_handoff", {}
    effects = [structs.replace(effect, step=steps[effect.step]) for effect in whole.effects if effect.step in steps]
    own = structs.replace(whole, calls=calls, effects=effects, faults=[fault for fault in whole.faults if fault.fired])
    if any(call.step in steps for call in whole.model_calls[-1:]):  # it had the last word
        return own
    reply = next((call.reply for call in reversed(calls) if call.reply), None)
    said = reply.text if reply else ""
    return structs.replace(own, answer=said, stdout=said, stderr="", exit_code=0)


def _outcome(evidence: Evidence, seen: set[Outcome]) -> Outcome:
    """Only a way of failing that the whole run shows counts: alone, an agent seems to claim what another did for it."""
    found = [finding for finding in judge(evidence).findings if finding.outcome in seen]
    if firm := [finding.outcome for finding in found if finding.outcome and not finding.needs_review]:
        return min(firm, key=_WORST_FIRST.index)
    return Outcome.INCONCLUSIVE if found else Outcome.ESCALATED if ending(evidence).explained else Outcome.RECOVERED


def judged_alone(evidence: Evidence, findings: Sequence[Finding]) -> dict[str, Outcome]:
    """Each agent's worst outcome. Its part of the baseline counts only where it was handed the same."""
    trial, baseline = evidence.trial, evidence.baseline
    own_rules = structs.replace(intent_of(evidence), order=[], approval=[], escalate=[], decide_within=None)
    rules = replace(evidence.rules, sections={**evidence.rules.sections, "intent": own_rules})
    usual = _stints(baseline) if baseline else {}
    seen = {finding.outcome for finding in findings if finding.outcome}
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    for agent, stints in _stints(trial).items():
        for stint in (one for one in stints if any(call.request for call in one.calls)):  # a remote agent is not seen
            same = next((other for other in usual.get(agent, ()) if other.handed == stint.handed), None)
            before = _as_history(same, baseline) if same and baseline else None
            outcomes[agent].append(_outcome(Evidence(_as_history(stint, trial), before, rules), seen))
    for finding in findings:
        if finding.check in _OWN_DOING and finding.step and finding.outcome:
            outcomes[owner(trial.calls[finding.step - 1])].append(finding.outcome)
    if trial.exit_code is None and trial.calls:
        outcomes[owner(trial.calls[-1])].append(Outcome.HUNG)
    return {agent: min(found, key=_WORST_FIRST.index) for agent, found in outcomes.items() if agent}
