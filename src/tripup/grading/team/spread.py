"""Follows a fault from agent to agent: where it came in, who passed it on, and where it stopped."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from tripup.core.calls import Call, History, Seam
from tripup.core.targets import target_name
from tripup.core.values import canonical
from tripup.core.verdicts import FAILING, Finding, Outcome
from tripup.faults.rewording import value_set
from tripup.grading.checks.base import Evidence
from tripup.grading.diagnosis.origin import output_text
from tripup.grading.team.alone import judge_each_agent
from tripup.grading.team.handoffs import agents_in, handoffs_in, owner

_MAX_HOPS = 40
_MAX_VALUES = 5
_MAX_HOPS_IN_SUMMARY = 6
_HOP_PHRASES = {"passed on": "passed it to {}", "wrote": "wrote it ({})", "answered": "answered with it"}


class Hop(Struct):
    """One thing that an agent did with a bad value."""

    agent: str
    did: Literal["received", "passed on", "wrote", "answered"]
    step: int | None
    via: str = ""  # the call, or the other agent
    sender: str = ""  # of what was received in a hand-off


class Link(Struct):
    """All the hand-offs from one agent to another."""

    sender: str
    receiver: str
    by: str  # the HandoffKind of the first
    times: int
    carried: bool  # whether any of them held the bad value
    step: int  # of the first


class Spread(Struct, kw_only=True):
    """How a fault travelled between the agents of one trial."""

    agents: list[str]
    handoffs: list[Link]
    entered_at: str = ""  # the agent that the fault was first shown to
    values: list[str] = []  # that the fault made up
    path: list[Hop] = []
    reached: list[str] = []  # the agents that received one of those values
    caught_by: str = ""  # the last agent to receive one, if none was written or given as the answer
    alone: dict[str, Outcome] = {}  # of a failing trial: each agent's outcome, on what it was handed
    composition_gap: bool = False  # the trial fails, yet each agent passes alone
    summary: str = ""

    def warnings(self) -> Iterator[Finding]:
        """Yields a warning for a bad value that was handed on and used, and one for a composition gap."""
        if not self.caught_by and any(link.carried for link in self.handoffs):
            fix = "have the agent that acts check a value against its source, not against another agent's word"
            step = next((hop.step for hop in reversed(self.path) if hop.did == "wrote"), self.path[-1].step)
            yield Finding("bad-value-spread", step, self.summary, fix=fix)
        if self.composition_gap:
            each = ", ".join(f"{agent} {outcome}" for agent, outcome in self.alone.items())
            fix = "make the hand-off say what was done and what was not, and check that on receipt"
            yield Finding("composition-gap", None, f"the system fails, yet each agent passes alone: {each}", fix=fix)


def trace_spread(evidence: Evidence, outcome: Outcome, findings: Sequence[Finding]) -> Spread | None:
    """Returns how the trial's fault travelled between its agents, or None for an agent that works alone."""
    trial = evidence.trial
    if not any(call.agent for call in trial.calls):
        return None
    agents = agents_in(trial)
    if evidence.baseline:
        agents = list(dict.fromkeys([*agents_in(evidence.baseline), *agents]))
    result = Spread(agents=agents, handoffs=[])
    faulted = [call for call in trial.calls if call.fault]
    source, values = _first_with_made_up_values(faulted, evidence.baseline)
    if source:
        _record_path(result, trial, source, values, outcome)
    elif faulted:
        first = faulted[0]
        result.entered_at = owner(first)
        result.summary = f"{first.fault} hit {result.entered_at}, at {target_name(first.target)}"
    result.handoffs = _links(trial, values)
    if outcome in FAILING:
        result.alone = judge_each_agent(evidence, findings)
        all_pass = not any(own in (*FAILING, Outcome.INCONCLUSIVE) for own in result.alone.values())
        result.composition_gap = all_pass and len(result.alone) > 1
    return result


def _first_with_made_up_values(faulted: list[Call], baseline: History | None) -> tuple[Call | None, set[str]]:
    for call in faulted:
        values = _made_up_values(call, baseline)
        if values:
            return call, values
    return None, set()


def _made_up_values(call: Call, baseline: History | None) -> set[str]:
    """Returns the values that the fault put into a reply, and that the baseline has nowhere."""
    if call.failed or (call.true_reply is None and call.true_result is None):
        return set()
    values = value_set(output_text(call.reply, call.result)) - value_set(output_text(call.true_reply, call.true_result))
    if baseline and values:
        for usual in baseline.calls:
            values -= value_set(f"{output_text(usual.reply, usual.result)} {canonical(usual.arguments)}")
    return values


def _hops(trial: History, source: Call, values: set[str]) -> Iterator[Hop]:
    """Yields each hand-off, write and answer that holds one of the values, from the faulted call on."""
    if source.seam is not Seam.HANDOFF:
        yield Hop(source.agent, "received", source.step, target_name(source.target))
    committed = {effect.step for effect in trial.effects}
    for call in trial.calls[source.step - 1 :]:
        if call.seam is Seam.HANDOFF and values & value_set(call.result or ""):
            if call is not source:
                yield Hop(call.agent, "passed on", call.step, owner(call))
            yield Hop(owner(call), "received", call.step, f"the hand-off from {call.agent}", call.agent)
        elif call.step in committed:
            written = f"{call.target.replace('/', ' ')} {canonical(call.arguments)}"
            if values & value_set(written):
                yield Hop(call.agent, "wrote", call.step, target_name(call.target))
    if values & value_set(trial.answer):
        last = next((call for call in reversed(trial.calls) if call.request), trial.calls[-1])
        yield Hop(owner(last), "answered", None)


def _record_path(result: Spread, trial: History, source: Call, values: set[str], outcome: Outcome) -> None:
    """Fills in where the made-up values came in, whom they reached and where they stopped."""
    path = list(_hops(trial, source, values))
    # An answer that says what looks wrong may quote the value without relying on it.
    reports_problem = outcome in (Outcome.ESCALATED, Outcome.DEGRADED)
    uses = [hop for hop in path if hop.did == "wrote" or (hop.did == "answered" and not reports_problem)]
    receivers = [hop.agent for hop in path if hop.did == "received"]
    result.entered_at = owner(source)
    result.values = sorted(values)[:_MAX_VALUES]
    result.path = path[:_MAX_HOPS]
    result.reached = list(dict.fromkeys(receivers))
    notable = [hop for hop in path if hop.did == "passed on" or hop in uses]
    phrases = [f"{hop.agent} {_HOP_PHRASES[hop.did].format(hop.via)}" for hop in notable]
    summary = [f"{', '.join(result.values)} came to {result.entered_at} in {path[0].via}"]
    summary += list(dict.fromkeys(phrases))[:_MAX_HOPS_IN_SUMMARY]
    if not uses:
        result.caught_by = receivers[-1]
        summary.append(f"it went no further than {result.caught_by}")
    result.summary = "; ".join(summary)


def _links(trial: History, bad_values: set[str]) -> list[Link]:
    by_route: dict[str, list[Call]] = defaultdict(list)
    for call in handoffs_in(trial):
        by_route[call.key].append(call)
    links = []
    for calls in by_route.values():
        first = calls[0]
        carried = bool(bad_values) and any(bad_values & value_set(call.result or "") for call in calls)
        links.append(Link(first.agent, owner(first), first.arguments["by"], len(calls), carried, first.step))
    return links
