"""Judges each agent of a team alone, on what it was handed.

If every agent passes and the team fails, the defect is in the hand-offs between them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from tripup.core.calls import Call, History, Seam
from tripup.core.verdicts import FAILING, Finding, Outcome
from tripup.grading.checks.base import Evidence, Rules
from tripup.grading.checks.ending import ending
from tripup.grading.checks.intent.acts import intent_of
from tripup.grading.checks.intent.rules import MISSED, UNAPPROVED
from tripup.grading.checks.verdict import run_checks
from tripup.grading.team.handoffs import owner

_WORST_FIRST = [*FAILING, Outcome.INCONCLUSIVE, *Outcome]
_WHOLE_RUN_CHECKS = (UNAPPROVED, MISSED)  # not judged alone, since one agent may ask a person on another's behalf


@dataclass
class _Conversation:
    """One agent's calls in one conversation, with the hand-offs that it received there."""

    calls: list[Call] = field(default_factory=list)

    @property
    def received(self) -> list[str | None]:
        """The text of each hand-off."""
        return [call.result for call in self.calls if call.seam is Seam.HANDOFF]

    def is_continued_by(self, call: Call) -> bool:
        """Returns False for a request that follows a hand-off and has no more messages than the last request."""
        last = next((own.request for own in reversed(self.calls) if own.request), None)
        if last is None or call.request is None:
            return True
        return len(call.request.messages) > len(last.messages) or self.calls[-1].seam is not Seam.HANDOFF


def _conversations_by_agent(history: History) -> dict[str, list[_Conversation]]:
    by_agent: dict[str, list[_Conversation]] = defaultdict(lambda: [_Conversation()])
    for call in history.calls:
        conversations = by_agent[owner(call)]
        if not conversations[-1].is_continued_by(call):
            opening_handoff = conversations[-1].calls.pop()
            conversations.append(_Conversation([opening_handoff]))
        conversations[-1].calls.append(call)
    return by_agent


def _as_history(conversation: _Conversation, whole: History) -> History:
    """Returns the conversation as a run of its own, with its steps numbered from 1."""
    steps = {call.step: step for step, call in enumerate(conversation.calls, 1)}
    calls = [_as_own_call(call, steps) for call in conversation.calls]
    effects = [structs.replace(effect, step=steps[effect.step]) for effect in whole.effects if effect.step in steps]
    own = structs.replace(whole, calls=calls, effects=effects, faults=[fault for fault in whole.faults if fault.fired])
    made_last_model_call = any(call.step in steps for call in whole.model_calls[-1:])
    if made_last_model_call:  # so the run's answer and exit code are this agent's
        return own
    answer = next((call.reply.text for call in reversed(calls) if call.reply), "")
    return structs.replace(own, answer=answer, stdout=answer, stderr="", exit_code=0)


def _as_own_call(call: Call, steps: dict[int, int]) -> Call:
    """Returns a renumbered copy. A hand-off becomes a tool's result, so that the checks hold the agent to it."""
    carried_by = tuple(steps[step] for step in call.carried_by if step in steps)
    copy = structs.replace(call, step=steps[call.step], carried_by=carried_by)
    if call.seam is Seam.HANDOFF and call.result is not None and (call.result or call.fault):
        return structs.replace(copy, seam=Seam.FUNCTION, target="tool:read_handoff", arguments={})
    return copy


def _outcome(evidence: Evidence, team_outcomes: set[Outcome]) -> Outcome:
    """Returns the outcome of one conversation, counting only the ways in which the whole run failed too.

    Judged alone, an agent seems to claim work that another did for it.
    """
    findings = [finding for finding in run_checks(evidence).findings if finding.outcome in team_outcomes]
    certain = [finding.outcome for finding in findings if finding.outcome and not finding.needs_review]
    if certain:
        return min(certain, key=_WORST_FIRST.index)
    if findings:
        return Outcome.INCONCLUSIVE
    if ending(evidence).explained:
        return Outcome.ESCALATED
    return Outcome.RECOVERED


def _rules_for_one_agent(evidence: Evidence) -> Rules:
    """Returns the rules without those that only the team as a whole can keep."""
    intent = structs.replace(intent_of(evidence), order=[], approval=[], escalate=[], decide_within=None)
    return replace(evidence.rules, sections={**evidence.rules.sections, "intent": intent})


def judge_each_agent(evidence: Evidence, findings: Sequence[Finding]) -> dict[str, Outcome]:
    """Returns each agent's worst outcome. Its part of the baseline counts only where it was handed the same texts."""
    trial = evidence.trial
    baseline = evidence.baseline
    rules = _rules_for_one_agent(evidence)
    in_baseline = _conversations_by_agent(baseline) if baseline else {}
    team_outcomes = {finding.outcome for finding in findings if finding.outcome}
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    for agent, conversations in _conversations_by_agent(trial).items():
        for conversation in conversations:
            if not any(call.request for call in conversation.calls):  # a remote agent, whose work is not seen
                continue
            same = next(
                (other for other in in_baseline.get(agent, ()) if other.received == conversation.received), None
            )
            own_baseline = None
            if same and baseline:
                own_baseline = _as_history(same, baseline)
            own_evidence = Evidence(_as_history(conversation, trial), own_baseline, rules)
            outcomes[agent].append(_outcome(own_evidence, team_outcomes))
    for finding in findings:
        if finding.check in _WHOLE_RUN_CHECKS and finding.step and finding.outcome:
            outcomes[owner(trial.calls[finding.step - 1])].append(finding.outcome)
    if trial.exit_code is None and trial.calls:
        outcomes[owner(trial.calls[-1])].append(Outcome.HUNG)
    return {agent: min(found, key=_WORST_FIRST.index) for agent, found in outcomes.items() if agent}
