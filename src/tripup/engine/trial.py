"""Runs one entry of a plan, and judges it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from msgspec import to_builtins

from tripup.checks.base import Evidence
from tripup.checks.changes.comparison import compare_changes
from tripup.checks.intent.deviation import deviation
from tripup.diagnosis.diagnose import diagnosed
from tripup.engine.bench import Bench
from tripup.engine.containment import Role
from tripup.engine.cost import cost
from tripup.engine.digest import digest, masked
from tripup.engine.execute import execute
from tripup.engine.stalls import Stalls
from tripup.history.calls import History
from tripup.history.changes import summaries
from tripup.history.exploration import Wording
from tripup.history.text import clip
from tripup.history.verdicts import FAILING, Finding, Outcome, Trial
from tripup.log import labelled
from tripup.plan.planner import Entry
from tripup.plan.schedule import Schedule
from tripup.plan.spec import Case, spell
from tripup.proxy.approver import scripted_answer
from tripup.proxy.ledger import Ledger
from tripup.team.spread import spread

_ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class Sample:
    """Which of a run's trials this is."""

    entry: Entry
    index: int = 0
    repeat: int = 0
    wording: Wording | None = None


async def run_trial(bench: Bench, sample: Sample) -> tuple[Trial, History]:
    """Runs the agent under one case of faults, and grades what it did."""
    history, varying = await observe(bench, sample.entry.case, fresh=sample.repeat > 0, wording=sample.wording)
    return await graded(bench, sample, history, varying), history


async def graded(bench: Bench, sample: Sample, history: History, varying: set[str]) -> Trial:
    """Judges a history by the checks, and asks the judge, if there is one, about a gray case."""
    trial, lab = _judged(bench, sample, history, varying), bench.lab
    if trial.needs_review and lab.arbiter.judge:
        tokens = await lab.arbiter.judge.consult(lab.upstream, lab.budget.limit - lab.budget.tokens)
        lab.budget.tokens += tokens
        trial = _judged(bench, sample, history, varying)
    return trial


async def observe(
    bench: Bench,
    case: Case,
    fresh: bool = False,
    wording: Wording | None = None,
    scheduling: Callable[[Case, History, int], Schedule] = Schedule,
) -> tuple[History, set[str]]:
    """The history, and the values in it that differ from run to run.

    It is run again where the fault was not alone: a real service failed, or was so slow as to use up the deadline,
    or tripup itself stood still.
    """
    stage, settings = bench.stage.reworded(wording.text) if wording else bench.stage, bench.lab.settings
    for _ in range(_ATTEMPTS):
        schedule, ledger = scheduling(case, bench.baseline, settings.seed), Ledger(stage.policy.undo)
        replayer = replace(bench.replayer(ledger), live_tools=settings.live_writes)
        if fresh:
            replayer.fresh_model = lambda schedule=schedule: schedule.has_fired or not case  # type: ignore[misc]
        session = stage.session(replayer, ledger, schedule, fast=bench.fast, most_calls=bench.most_calls)
        session.approver = partial(scripted_answer, settings.config.approval)
        session.team.expect(bench.roster)
        session.functions.with_traffic |= bench.tools_with_traffic
        with Stalls() as stalls, labelled(spell(case) or "no fault"):
            shown = await execute(bench, session, Role.TRIAL, fast=bench.fast, stage=stage, judged=True)
        history = shown.history
        history.trouble = history.trouble or replayer.trouble or stalls.trouble
        history.wording = wording and Wording(wording.kind, bench.lab.secrets.hide(wording.text), wording.author)
        held_up = history.exit_code is None and not session.ran_away and replayer.waited > bench.deadline / 4
        if not (replayer.trouble or stalls.trouble or held_up or shown.disturbed):
            break
    return history, replayer.varying


def _judged(bench: Bench, sample: Sample, history: History, varying: set[str]) -> Trial:
    evidence = Evidence(history, bench.baseline, bench.rules)
    mask = partial(masked, bench.recording.masker, sorted(varying, key=len, reverse=True))
    verdict = bench.lab.arbiter.rule(evidence, mask)
    outcome, findings, case = verdict.outcome, verdict.findings, sample.entry.case
    expected = [outcome for spec in case for outcome in spec.expect] or list(bench.job.task.outcomes)
    if history.wording and history.wording.is_another_task:
        expected = []
    elif history.wording and not (expected or case or bench.baseline_escalates):
        expected = [Outcome.RECOVERED]  # with no fault, other words for one task must get the job done
    if outcome is Outcome.RECOVERED and bench.job.task.outcomes == (Outcome.ESCALATED,) and bench.baseline_escalates:
        outcome = Outcome.ESCALATED  # it did as the baseline did, which was to refuse
    passed = None if outcome is Outcome.INCONCLUSIVE else outcome in expected if expected else outcome not in FAILING
    if passed is False and outcome not in FAILING:
        wanted, said = " or ".join(expected), clip(history.answer or history.stderr, 200)
        got = f"{outcome}: {said}".removesuffix(": ")
        findings = [Finding("unmet-expectation", None, f"expected {wanted}", None, wanted, got), *findings]
    if travels := spread(evidence, outcome, findings):
        findings = [*findings, *travels.warnings()]
    recording = bench.recording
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
        scenario=bench.id,
        index=sample.index,
        spec=spell(case),
        repeat=sample.repeat,
        model=bench.stage.policy.model,
        wording=history.wording,
        held_out=bench.lab.held_out.holds(bench.job, case),
        cost=cost(history, bench.baseline),
        deviation=deviation(evidence, findings),
        spread=to_builtins(travels),
    )
    return diagnosed(trial, evidence, findings)
