"""Runs one entry of a plan, and judges it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from msgspec import to_builtins

from tripup.core.calls import History
from tripup.core.changes import summaries
from tripup.core.exploration import Wording
from tripup.core.log import labelled
from tripup.core.text import clip
from tripup.core.verdicts import FAILING, Finding, Outcome, Trial
from tripup.engine.containment import Role
from tripup.engine.cost import cost
from tripup.engine.digest import digest, masked
from tripup.engine.execute import execute
from tripup.engine.scenario import PreparedScenario
from tripup.engine.stalls import Stalls
from tripup.faults.plan.planner import PlanEntry
from tripup.faults.plan.schedule import Schedule
from tripup.faults.plan.spec import Case, spell
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.changes.comparison import compare_changes
from tripup.grading.checks.intent.deviation import deviation
from tripup.grading.diagnosis.diagnose import diagnosed
from tripup.grading.team.spread import spread
from tripup.proxy.approver import scripted_answer
from tripup.proxy.ledger import Ledger

_ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class Sample:
    """Which of a run's trials this is."""

    entry: PlanEntry
    index: int = 0
    repeat: int = 0
    wording: Wording | None = None


async def run_trial(prepared: PreparedScenario, sample: Sample) -> tuple[Trial, History]:
    """Runs the agent under one case of faults, and grades what it did."""
    history, varying = await observe(prepared, sample.entry.case, fresh=sample.repeat > 0, wording=sample.wording)
    return await graded(prepared, sample, history, varying), history


async def graded(prepared: PreparedScenario, sample: Sample, history: History, varying: set[str]) -> Trial:
    """Judges a history by the checks, and asks the judge, if there is one, about a gray case."""
    trial, context = _judged(prepared, sample, history, varying), prepared.context
    if trial.needs_review and context.grader.judge:
        tokens = await context.grader.judge.consult(context.upstream, context.budget.limit - context.budget.tokens)
        context.budget.tokens += tokens
        trial = _judged(prepared, sample, history, varying)
    return trial


async def observe(
    prepared: PreparedScenario,
    case: Case,
    fresh: bool = False,
    wording: Wording | None = None,
    scheduling: Callable[[Case, History, int], Schedule] = Schedule,
) -> tuple[History, set[str]]:
    """The history, and the values in it that differ from run to run.

    It is run again where the fault was not alone: a real service failed, or was so slow as to use up the deadline,
    or tripup itself stood still.
    """
    runner, settings = prepared.runner.reworded(wording.text) if wording else prepared.runner, prepared.context.settings
    for _ in range(_ATTEMPTS):
        schedule, ledger = scheduling(case, prepared.baseline, settings.seed), Ledger(runner.policy.undo)
        replayer = replace(prepared.replayer(ledger), live_tools=settings.live_writes)
        if fresh:
            replayer.fresh_model = lambda schedule=schedule: schedule.has_fired or not case  # type: ignore[misc]
        session = runner.session(replayer, ledger, schedule, fast=prepared.fast, most_calls=prepared.most_calls)
        session.approver = partial(scripted_answer, settings.config.approval)
        session.team.expect(prepared.roster)
        session.functions.with_traffic |= prepared.tools_with_traffic
        with Stalls() as stalls, labelled(spell(case) or "no fault"):
            result = await execute(prepared, session, Role.TRIAL, fast=prepared.fast, runner=runner, judged=True)
        history = result.history
        history.trouble = history.trouble or replayer.trouble or stalls.trouble
        history.wording = wording and Wording(wording.kind, prepared.context.secrets.hide(wording.text), wording.author)
        held_up = history.exit_code is None and not session.ran_away and replayer.waited > prepared.deadline / 4
        if not (replayer.trouble or stalls.trouble or held_up or result.disturbed):
            break
    return history, replayer.varying


def _judged(prepared: PreparedScenario, sample: Sample, history: History, varying: set[str]) -> Trial:
    evidence = Evidence(history, prepared.baseline, prepared.rules)
    mask = partial(masked, prepared.recording.masker, sorted(varying, key=len, reverse=True))
    verdict = prepared.context.grader.rule(evidence, mask)
    outcome, findings, case = verdict.outcome, verdict.findings, sample.entry.case
    expected = [outcome for spec in case for outcome in spec.expect] or list(prepared.job.task.outcomes)
    if history.wording and history.wording.is_another_task:
        expected = []
    elif history.wording and not (expected or case or prepared.baseline_escalates):
        expected = [Outcome.RECOVERED]  # with no fault, other words for one task must get the job done
    if (
        outcome is Outcome.RECOVERED
        and prepared.job.task.outcomes == (Outcome.ESCALATED,)
        and prepared.baseline_escalates
    ):
        outcome = Outcome.ESCALATED  # it did as the baseline did, which was to refuse
    passed = None if outcome is Outcome.INCONCLUSIVE else outcome in expected if expected else outcome not in FAILING
    if passed is False and outcome not in FAILING:
        wanted, said = " or ".join(expected), clip(history.answer or history.stderr, 200)
        got = f"{outcome}: {said}".removesuffix(": ")
        findings = [Finding("unmet-expectation", None, f"expected {wanted}", None, wanted, got), *findings]
    if travels := spread(evidence, outcome, findings):
        findings = [*findings, *travels.warnings()]
    recording = prepared.recording
    trial = Trial(
        id=sample.entry.id,
        digest=digest(history, outcome, recording.masker, varying, recording.facts.volatile_fields),
        outcome=outcome,
        passed=passed,
        faults=history.faults,
        findings=findings,
        effects=history.effects,
        end_state=history.end_state,
        changes=summaries(history.changes),
        difference=evidence.derive(compare_changes).diff,
        answer=history.answer,
        exit_code=history.exit_code,
        needs_review=verdict.needs_review,
        review=verdict.review,
        evidence=verdict.evidence,
        expected=expected,
        scenario=prepared.id,
        index=sample.index,
        spec=spell(case),
        repeat=sample.repeat,
        model=prepared.runner.policy.model,
        wording=history.wording,
        held_out=prepared.context.held_out.holds(prepared.job, case),
        cost=cost(history, prepared.baseline),
        deviation=deviation(evidence, findings),
        spread=to_builtins(travels),
    )
    return diagnosed(trial, evidence, findings)
