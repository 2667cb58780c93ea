"""Files a job in the catalog, as a run of one trial, and finds how long an earlier run of it was."""

from tripup.core.calls import FaultRecord, History
from tripup.core.verdicts import Baseline, Finding, Outcome, Scenario, Trial, passes
from tripup.engine.context import RunContext
from tripup.rescue import chain_head, jobs, timeline
from tripup.rescue.record import JobRecord
from tripup.store.catalog.event_writer import default_build
from tripup.store.catalog.store import Catalog, Run
from tripup.store.recording.masks import digest_of

_OUTCOMES = {
    "completed": Outcome.RECOVERED,
    "stopped": Outcome.ESCALATED,
    "failed": Outcome.CRASHED,
    "interrupted": Outcome.INCONCLUSIVE,
}


def _scenario_id(context: RunContext) -> str:
    """Apart from the sweeps of the same command, whose verdicts are about the agent alone."""
    return f"rescue-{context.settings.jobs[0].identity(context.secrets)}"


def file(
    context: RunContext, record: JobRecord, history: History | None, drill: list[FaultRecord], whole: bool
) -> None:
    """`history` is the agent's last start; `whole`, if that was the entire job."""
    ended, opened, job = jobs.ending(record), record.opened, context.settings.jobs[0]
    assert ended
    chain_head.put(context.root, record)
    outcome = _OUTCOMES["interrupted" if ended.ending == "completed" and ended.why else ended.ending]
    told = [moment for moment in timeline.timeline(record) if moment.label not in ("started", "drill", "done")]
    findings = [Finding("rescue", None, f"{moment.label}: {moment.text}") for moment in told[:-1]]
    if outcome is not Outcome.RECOVERED:
        findings.insert(0, Finding("rescue", None, ended.why, outcome, fix=f"tripup resume {record.job}"))
    scenario = Scenario(
        id=_scenario_id(context),
        agent=f"{opened.agent} (rescue)",
        task=context.secrets.hide(job.task_text),
        command=opened.command,
        planned=1,
        limits=timeline.limits(record),
    )
    if history:
        asked, used = len(history.model_calls), len(history.tool_calls)
        scenario.baseline = Baseline(answer=history.answer, effects=history.effects, model_calls=asked, tool_calls=used)
    with Catalog.open(context.root) as catalog, catalog.database.writing():
        earlier = catalog.trial_at(record.job, 0)
        trial = Trial(
            id=digest_of(scenario.id, opened.drill)[:12],
            digest=record.hashes[-1][:16],
            outcome=outcome,
            passed=passes(outcome),
            faults=drill or (earlier.faults if earlier else []),
            findings=findings,
            exit_code=ended.exit_code,
            effects=history.effects if history else [],
            answer=history.answer if history else "",
            kind="rescue",
            scenario=scenario.id,
            spec=opened.drill,
        )
        run = catalog.run(record.job) or Run(id=record.job, started=opened.at, build=default_build(context.root))
        run.finished = True
        catalog.put_run(run)
        is_measure = history and whole and outcome is Outcome.RECOVERED
        good = History(calls=[call for call in history.calls if not call.failed]) if history and is_measure else None
        catalog.put_scenario(run.id, scenario, good)
        catalog.put_trial(run.id, trial, history)


def earlier_run(context: RunContext) -> History | None:
    """The latest whole run of this command: a rescue that completed, or a sweep's baseline."""
    ids = (_scenario_id(context), context.settings.jobs[0].identity(context.secrets))
    with Catalog.open(context.root) as catalog:
        found = (catalog.find_baseline(run.id, id) for run in reversed(catalog.runs()) for id in ids)
        return next(filter(None, found), None)
