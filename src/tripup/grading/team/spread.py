"""Follows a fault from agent to agent: where it came in, who passed it on, and where it stopped."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from tripup.core.calls import Call, History, Seam
from tripup.core.targets import plain
from tripup.core.values import canonical
from tripup.core.verdicts import FAILING, Finding, Outcome
from tripup.faults.rewording import value_set
from tripup.grading.checks.base import Evidence
from tripup.grading.team.alone import judged_alone
from tripup.grading.team.handoffs import agents_in, handoffs_in, owner

_MOST_HOPS = 40
_DEEDS = {"passed on": "passed it to {}", "wrote": "wrote it ({})", "answered": "answered with it"}


class Hop(Struct):
    agent: str
    did: Literal["received", "passed on", "wrote", "answered"]
    step: int | None
    via: str = ""  # the call, or the other agent
    sender: str = ""  # of what was received in a hand-off


class Link(Struct):
    sender: str
    receiver: str
    by: str
    times: int
    carried: bool  # the bad value
    step: int  # of the first


class Spread(Struct, kw_only=True):
    agents: list[str]
    handoffs: list[Link]
    entered_at: str = ""  # the agent that the fault was first shown to
    values: list[str] = []  # that the fault made up
    path: list[Hop] = []
    reached: list[str] = []
    caught_by: str = ""
    alone: dict[str, Outcome] = {}  # of a failing trial: each agent's outcome, on what it was handed
    composition_gap: bool = False
    summary: str = ""

    def warnings(self) -> Iterator[Finding]:
        if not self.caught_by and any(link.carried for link in self.handoffs):
            fix = "have the agent that acts check a value against its source, not against another agent's word"
            step = next((hop.step for hop in reversed(self.path) if hop.did == "wrote"), self.path[-1].step)
            yield Finding("bad-value-spread", step, self.summary, fix=fix)
        if self.composition_gap:
            each = ", ".join(f"{agent} {outcome}" for agent, outcome in self.alone.items())
            fix = "make the hand-off say what was done and what was not, and check that on receipt"
            yield Finding("composition-gap", None, f"the system fails, yet each agent passes alone: {each}", fix=fix)


def _shown(call: Call, truly: bool = False) -> str:
    reply, result = (call.true_reply, call.true_result) if truly else (call.reply, call.result)
    return " ".join([reply.text, *(tool.arguments for tool in reply.tool_calls)]) if reply else result or ""


def _made_up(call: Call, baseline: History | None) -> set[str]:
    """What the fault put into a reply, and the baseline has nowhere."""
    if call.failed or (call.true_reply is None and call.true_result is None):
        return set()
    new = value_set(_shown(call)) - value_set(_shown(call, truly=True))
    for usual in baseline.calls if baseline and new else ():
        new -= value_set(f"{_shown(usual)} {canonical(usual.arguments)}")
    return new


def _path(trial: History, hit: Call, values: set[str]) -> Iterator[Hop]:
    if hit.seam is not Seam.HANDOFF:
        yield Hop(hit.agent, "received", hit.step, plain(hit.target))
    committed = {effect.step for effect in trial.effects}
    for call in trial.calls[hit.step - 1 :]:
        if call.seam is Seam.HANDOFF and values & value_set(call.result or ""):
            if call is not hit:
                yield Hop(call.agent, "passed on", call.step, owner(call))
            yield Hop(owner(call), "received", call.step, f"the hand-off from {call.agent}", call.agent)
        elif call.step in committed and values & value_set(
            f"{call.target.replace('/', ' ')} {canonical(call.arguments)}"
        ):
            yield Hop(call.agent, "wrote", call.step, plain(call.target))
    if values & value_set(trial.answer):
        last = next((call for call in reversed(trial.calls) if call.request), trial.calls[-1])
        yield Hop(owner(last), "answered", None)


def _follow(found: Spread, trial: History, hit: Call, values: set[str], outcome: Outcome) -> None:
    path = list(_path(trial, hit, values))
    flagged = outcome in (Outcome.ESCALATED, Outcome.DEGRADED)  # an answer that says what looks wrong may quote it
    used = [hop for hop in path if hop.did == "wrote" or (hop.did == "answered" and not flagged)]
    holders = [hop.agent for hop in path if hop.did == "received"]
    found.entered_at, found.values, found.path = owner(hit), sorted(values)[:5], path[:_MOST_HOPS]
    found.reached = list(dict.fromkeys(holders))
    found.caught_by = "" if used else holders[-1]
    story = [f"{', '.join(found.values)} came to {found.entered_at} in {path[0].via}"]
    told = [hop for hop in path if hop.did == "passed on" or hop in used]
    story += list(dict.fromkeys(f"{hop.agent} {_DEEDS[hop.did].format(hop.via)}" for hop in told))[:6]
    found.summary = "; ".join([*story, *([] if used else [f"it went no further than {found.caught_by}"])])


def spread(evidence: Evidence, outcome: Outcome, findings: Sequence[Finding]) -> Spread | None:
    """None for an agent that works alone."""
    trial = evidence.trial
    if not any(call.agent for call in trial.calls):
        return None
    agents = list(dict.fromkeys([*(agents_in(evidence.baseline) if evidence.baseline else ()), *agents_in(trial)]))
    found, hits = Spread(agents=agents, handoffs=[]), [call for call in trial.calls if call.fault]
    hit, values = next(((call, new) for call in hits if (new := _made_up(call, evidence.baseline))), (None, set[str]()))
    if hit:
        _follow(found, trial, hit, values, outcome)
    elif hits:
        found.entered_at = owner(hits[0])
        found.summary = f"{hits[0].fault} hit {found.entered_at}, at {plain(hits[0].target)}"
    made = handoffs_in(trial)
    carrying = {call.key for call in made if values & value_set(call.result or "")} if values else set()
    times, firsts = Counter(call.key for call in made), {call.key: call for call in reversed(made)}
    found.handoffs = [
        Link(
            firsts[key].agent, owner(firsts[key]), firsts[key].arguments["by"], count, key in carrying, firsts[key].step
        )
        for key, count in times.items()
    ]
    if outcome in FAILING:
        found.alone = judged_alone(evidence, findings)
        passing = [one for one in found.alone.values() if one not in (*FAILING, Outcome.INCONCLUSIVE)]
        found.composition_gap = len(passing) == len(found.alone) > 1
    return found
