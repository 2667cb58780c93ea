"""Runs one entry of a plan, and grades it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import dropwhile

from msgspec import structs

from tripup.core.calls import History, Source
from tripup.core.exploration import Wording
from tripup.core.log import labelled
from tripup.core.verdicts import Outcome, Trial
from tripup.engine.containment import Role
from tripup.engine.cost import cost
from tripup.engine.digest import digest, masked
from tripup.engine.execute import execute, new_replayer
from tripup.engine.run_plan import RunPlan
from tripup.engine.scenario import PreparedScenario
from tripup.engine.stalls import Stalls
from tripup.faults.plan.planner import PlanEntry
from tripup.faults.plan.schedule import Schedule
from tripup.faults.plan.spec import Case, format_case
from tripup.grading.checks.base import Evidence
from tripup.proxy.approver import scripted_answer
from tripup.proxy.rejoining import Rejoining
from tripup.proxy.replayer import Replayer
from tripup.proxy.session_parts import Observation, TeamMode
from tripup.proxy.signed_reasoning import refuses_reasoning
from tripup.review.grader import Expectation, Submission

_ATTEMPTS = 3
_REJECTED = (400, 404, 422)


@dataclass(frozen=True, slots=True)
class Sample:
    """Which of a run's trials this is."""

    entry: PlanEntry
    index: int = 0
    repeat: int = 0
    wording: Wording | None = None


async def run_trial(prepared: PreparedScenario, sample: Sample) -> tuple[Trial, History]:
    """Runs the agent under one case of faults, and grades what it did."""
    prepared = prepared.for_case(sample.entry.case)
    history, varying = await observe(prepared, sample.entry.case, fresh=sample.repeat > 0, wording=sample.wording)
    return await graded(prepared, sample, history, varying), history


async def observe(
    prepared: PreparedScenario,
    case: Case,
    fresh: bool = False,
    wording: Wording | None = None,
    scheduling: Callable[[Case, History, int], Schedule] = Schedule,
) -> tuple[History, set[str]]:
    """Runs the agent under a case, and returns its history and the values in it that differ from run to run.

    With `fresh`, the model is asked anew once a fault has fired. The agent is run again where the fault was not
    alone: a real service failed, or was so slow as to use up the deadline, or tripup itself got no CPU, or the provider
    refused a conversation that held the baseline's replies, or reasoning that was signed for another run.
    """
    if wording:
        prepared = replace(prepared, runner=prepared.runner.reworded(wording.text))
        wording = Wording(wording.kind, prepared.context.secrets.hide(wording.text), wording.author)
    # A later run holds a take against another baseline than the one that its trial could rejoin now.
    has_own_replies = fresh or prepared.stand_in or prepared.recording.take or prepared.traced
    may_rejoin = not (prepared.context.settings.asks_everything or has_own_replies)
    replays_model = True
    for _ in range(_ATTEMPTS):
        schedule = scheduling(case, prepared.baseline, prepared.context.settings.seed)
        replayer = _replayer(prepared, case, schedule, fresh, may_rejoin)
        if not replays_model:
            replayer.fresh_model = lambda: True
        async with prepared.context.budget.throttles.trial():
            with Stalls() as stalls, labelled(format_case(case) or "no fault"):
                result = await execute(prepared, _plan(prepared, replayer, schedule), Role.TRIAL)
        history = result.history
        history.trouble = history.trouble or replayer.upstream_failure or stalls.harness_error
        history.wording = wording
        if replays_model and not replayer.is_offline and _was_refused_for_replayed_reasoning(history):
            replays_model = may_rejoin = False
            history.trouble = history.trouble or "the provider refused reasoning that tripup had replayed"
            continue
        if _was_refused_after_reuse(history):
            may_rejoin = False
            continue
        ran_out_of_time = history.exit_code is None and not result.ran_away
        was_held_up = ran_out_of_time and replayer.waited > prepared.deadline / 4
        if not (replayer.upstream_failure or stalls.harness_error or was_held_up or result.disturbed):
            break
    return history, replayer.varying


def _was_refused_for_replayed_reasoning(history: History) -> bool:
    """Returns whether the provider refused signed reasoning after a replayed reply.

    The proxy mends what it can tell is its own doing. Here only a run with no replayed reply shows whose it is.
    """
    since_replay = dropwhile(lambda call: call.source is not Source.REPLAYED, history.model_calls)
    return any(refuses_reasoning(call.status, call.result or "") for call in since_replay)


def _was_refused_after_reuse(history: History) -> bool:
    """Returns whether the provider rejected a request after a reused reply."""
    since_reuse = dropwhile(lambda call: not call.reused, history.model_calls)
    from_provider = (call for call in since_reuse if call.source in (Source.LIVE, Source.REPLAYED) and not call.fault)
    return any(call.status in _REJECTED for call in from_provider)


async def graded(
    prepared: PreparedScenario, sample: Sample, history: History, varying: set[str], alone: bool = False
) -> Trial:
    """Grades a trial's history, and says in the result which trial of the run it is.

    With `alone`, it is not held against the baseline.
    """
    context = prepared.context
    recording = prepared.recording
    case = sample.entry.case
    evidence = Evidence(history, None if alone else prepared.baseline, prepared.rules)
    mask = partial(masked, recording.masker, sorted(varying, key=len, reverse=True))
    submission = Submission(evidence, sample.entry.id, _expectation(prepared, case, history.wording), mask)
    trial = await context.grader.read_and_grade(submission, prepared.judge)
    return structs.replace(
        trial,
        digest=digest(history, trial.outcome, recording.masker, varying, recording.facts.volatile_fields),
        scenario=prepared.id,
        index=sample.index,
        spec=format_case(case),
        repeat=sample.repeat,
        model=prepared.runner.policy.model,
        held_out=context.held_out.holds(prepared.job, case),
        cost=cost(history, prepared.baseline),
        not_asked=sum(call.reused for call in history.calls),
    )


def _replayer(prepared: PreparedScenario, case: Case, schedule: Schedule, fresh: bool, may_rejoin: bool) -> Replayer:
    def asks_afresh() -> bool:
        return fresh and (schedule.has_fired or not case)

    replayer = new_replayer(prepared, prepared.new_ledger())
    rejoining = Rejoining(prepared.steps, schedule, replayer.ledger) if may_rejoin else None
    live_tools = prepared.context.settings.live_writes and not prepared.traced
    return replace(replayer, live_tools=live_tools, fresh_model=asks_afresh, rejoining=rejoining)


def _plan(prepared: PreparedScenario, replayer: Replayer, schedule: Schedule) -> RunPlan:
    return RunPlan(
        resolver=replayer,
        ledger=replayer.ledger,
        schedule=schedule,
        fast=prepared.fast,
        most_calls=prepared.most_calls,
        baseline=prepared.baseline,
        approver=partial(scripted_answer, prepared.context.settings.config.approval),
        team_mode=TeamMode.EXPECT,
        roster=prepared.roster,
        observation=Observation(tools_with_traffic=prepared.tools_with_traffic),
        listener=replayer.listener,
        tries_next_run=schedule.may_fire and not prepared.traced,
    )


def _expectation(prepared: PreparedScenario, case: Case, wording: Wording | None) -> Expectation:
    """Returns the outcomes that pass, where the fault specs, the task or a rewording name some."""
    of_the_task = prepared.job.task.outcomes
    outcomes = tuple(outcome for spec in case for outcome in spec.expect) or of_the_task
    if wording and wording.is_another_task:
        outcomes = ()
    elif wording and not (outcomes or case or prepared.baseline_escalates):
        outcomes = (Outcome.RECOVERED,)  # with no fault, other words for one task must get the job done
    return Expectation(outcomes, task_is_to_refuse=of_the_task == (Outcome.ESCALATED,))
