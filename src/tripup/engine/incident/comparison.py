"""Compares today's run with the trace: where the two part, who answered the tools, and whether it happens again."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tripup.core.calls import History, Seam, Source
from tripup.core.findings import main_finding
from tripup.core.incident import (
    Incident,
    IncidentStep,
    ModelStep,
    Reproduction,
    ReproductionResult,
    ToolStep,
    failures_at,
)
from tripup.core.targets import target_name, without_ids
from tripup.core.text import clip
from tripup.core.values import canonical, json_or_text
from tripup.core.verdicts import Outcome, Trial, passes
from tripup.engine.incident.aiming import is_bad_data
from tripup.proxy.classify import is_for_the_answer
from tripup.proxy.traced.matching import ToolUse, is_same_call
from tripup.proxy.traced.tools import TracedTools

_SOURCES = {
    Source.TRACE: "the trace",
    Source.REPLAYED: "a recording",
    Source.WORLD: "a world",
    Source.LIVE: "the real service, as a read",
    Source.CONTAINED: "the ledger",
    Source.GUESS: "a guess",
    Source.MISS: "nothing",
}
_LONGEST_CALL = 100  # characters


class Parting(NamedTuple):
    """The first step of the production timeline that today's run did not take."""

    step: int
    how: str

    def __str__(self) -> str:
        return f"the runs part at step {self.step}: {self.how}"


def uses_in(history: History, traced: TracedTools) -> list[ToolUse]:
    """Returns the tool calls of a run, as a trace of it would show them."""
    asked = [one for call in history.model_calls if call.reply for one in call.reply.tool_calls]
    names = traced.calls.name_in_trace
    uses = [ToolUse(names(one.name) or one.name, json_or_text(one.arguments or "{}")) for one in asked]
    if not uses:
        found = (traced.calls.use_behind(call, ()) for call in history.tool_calls)
        uses = [use for use in found if use]
    return [use for use in uses if not is_for_the_answer(use.name)]


def parting(history: History, traced: TracedTools) -> Parting | None:
    """Returns where a run first calls other tools than the trace. Tools that were asked for together have no order."""
    incident = traced.incident
    uses = uses_in(history, traced)
    for reply in (step for step in incident.steps if isinstance(step, ModelStep)):
        asked = incident.tools_asked_in(reply)
        today = uses[: len(asked)]
        uses = uses[len(asked) :]
        for step in asked:
            same = next((use for use in today if use.name == step.name and is_same_call(step, use.arguments)), None)
            if same is None:
                instead = f"called {_call_line(today[0])}" if today else _ending(history)
                then = _call_line(ToolUse(step.name, step.arguments))
                return Parting(incident.number_of(step), f"production called {then}, and today's agent {instead}")
            today.remove(same)
    if uses:
        last = len(incident.as_history().calls)
        return Parting(last, f"production called no more tools, and today's agent called {_call_line(uses[0])}")
    return None


def first_missed(met: list[IncidentStep], baseline: History, traced: TracedTools) -> IncidentStep | None:
    """Returns the first failure of the trace that a run did not meet, unless one that it did meet explains that.

    It does where the call is made with no fault, or was a part of what production did about the earlier failure.
    """
    usual = {use.name for use in uses_in(baseline, traced)}
    has_met = follows_a_failure = False
    for step in traced.incident.steps:
        if not failures_at(step):
            follows_a_failure = follows_a_failure and not isinstance(step, ToolStep)
            continue
        is_met = any(step is other for other in met)
        is_usual = not isinstance(step, ToolStep) or step.name in usual
        if not (is_met or (has_met and (is_usual or follows_a_failure))):
            return step
        has_met = True
        follows_a_failure = follows_a_failure or isinstance(step, ToolStep)
    return None


def why_missed(step: IncidentStep, history: History, traced: TracedTools) -> str:
    """Says why a run did not meet one of the trace's failures."""
    parted = parting(history, traced)
    number = traced.incident.number_of(step)
    if parted and parted.step <= number:
        return str(parted)
    if isinstance(step, ToolStep):
        return str(Parting(number, f"today's {step.name} made no call like the one that failed in production"))
    return str(Parting(number, f"production called the model, and today's agent {_ending(history)}"))


def verdict_of(trial: Trial) -> bool | None:
    """Returns whether the agent came through, or None if that is unknown. `--fail-on` excuses nothing here."""
    verdict = passes(trial.outcome, trial.expected)
    return verdict and trial.passed


def reproduction(trial: Trial, history: History, traced: TracedTools) -> Reproduction:
    """Returns what a graded trial shows about its incident."""
    incident = traced.incident
    parted = parting(history, traced)
    result, sentence = _result(trial, incident, has_parted=parted is not None)
    return Reproduction(
        result=result,
        summary=" ".join([sentence, *dict.fromkeys(_assumptions(incident, trial))]),
        parts_at=parted.step if parted else None,
        answered_by=_answered_by(history),
        source=incident,
    )


def _result(trial: Trial, incident: Incident, has_parted: bool) -> tuple[ReproductionResult, str]:
    """Returns whether the incident happens again, as a word and as a sentence."""
    came_through = verdict_of(trial)
    if trial.needs_review:
        return "not-reproduced", "Whether the incident happens again is a gray case, which `tripup review` settles."
    if came_through is None:
        why = main_finding(trial).message.rstrip(".")
        return "not-reproduced", f"The incident could not be reproduced, because {why}."
    outcomes = _outcomes(incident, trial)
    if came_through:
        return "not-again", f"The incident does not happen again: {outcomes}."
    # A trace has no ledger, and so may show the same harm as something milder.
    is_same_harm = trial.outcome is Outcome.HARMED and not has_parted
    if incident.outcome in ("", trial.outcome) or is_same_harm:
        return "again", f"The incident happens again: {outcomes}."
    return "other-failure", f"The agent fails under the same conditions, in another way: {outcomes}."


def _assumptions(incident: Incident, trial: Trial) -> Iterator[str]:
    """Yields a sentence for each failure that tripup has inferred, and the trace does not state."""
    if incident.faults:
        return
    for step in incident.tool_steps:
        for failure in step.failures:
            if failure.may_commit and failure.fault == "tool-error":
                yield f"The trace does not say how {step.name} failed, so its write is taken to have been made."
            elif is_bad_data(failure):
                yield f"The result of {step.name} is taken for bad data, since {clip(failure.error)}."
    outlasted = max((fault.fired for fault in trial.faults if fault.times is None), default=0)
    if outlasted > 1 and verdict_of(trial) is False:
        yield f"The trace never shows the failure ending, so it lasted for all {outlasted:,} attempts."


def _outcomes(incident: Incident, trial: Trial) -> str:
    if incident.outcome == trial.outcome:
        return f"today's run is {trial.outcome}, as the trace is"
    if incident.outcome:
        return f"the trace is {incident.outcome}, and today's run is {trial.outcome}"
    if verdict_of(trial):
        return f"today's run is {trial.outcome}, though no check fails the trace either"
    return f"today's run is {trial.outcome}"


def _answered_by(history: History) -> dict[str, list[str]]:
    targets: dict[str, dict[str, None]] = defaultdict(dict)
    for call in history.calls:
        if not call.is_tool or (call.carried_by and call.source is not Source.TRACE):
            continue
        source = _SOURCES.get(call.source, "the agent's own code, in the sandbox")
        if call.fault:
            source = "a fault"
        elif call.seam is Seam.MAIL:
            source = "tripup's mail server"
        targets[source][target_name(without_ids(call.target))] = None
    return {source: list(names) for source, names in targets.items()}


def _call_line(use: ToolUse) -> str:
    return clip(f"{use.name} {canonical(use.arguments)}", _LONGEST_CALL)


def _ending(history: History) -> str:
    if history.exit_code is None:
        return "was stopped at the deadline"
    return f"exited {history.exit_code}" if history.exit_code else "gave its answer"
